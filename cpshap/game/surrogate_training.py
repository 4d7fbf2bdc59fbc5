"""Training a surrogate: call the model on masked rows at random, and imitate its outputs."""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from cpshap.calls.ledger import within_budget
from cpshap.coalitions import batches
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import Imitator, Surrogate, kept_inputs, leeway, marked
from cpshap.game.surrogate_network import Network
from cpshap.game.surrogate_trees import Trees

RANDOM_STREAM = 8  # Other parts draw from other streams of the same seed.
COPIES_AT_ONCE = 2**16
MOST_CELLS = 2**25  # Bounds the memory that a wide table takes.
EVEN_SHARE = 0.5  # Of the copies take any stand-in alike.
NARROWEST = 1e-6  # Probabilities in a narrower range are lost in single precision, unless rescaled.
HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 4000
KINDS: tuple[type[Imitator], ...] = (Trees, Network)
CLOSE_SECOND = 1.2  # A kind is tried again on more copies if its error is within this factor.
# Copies on which ignored features are looked for: few at first, since most features show at once.
IDLE_STAGES = (4, 32, 1024)
TELLING_COPIES = 4


@dataclass(frozen=True)
class Copies:
    """Masked copies. Each array has an entry for each copy."""

    row: np.ndarray
    stand_in: np.ndarray
    kept: np.ndarray

    @classmethod
    def draw(cls, game: RowsGame, count: int, rng: np.random.Generator) -> Self:
        """Each copy keeps a share of its features that is itself uniform, as along an order."""
        shares = rng.random((count, 1), np.float32)
        return cls(
            row=rng.integers(len(game.rows), size=count),
            stand_in=rng.choice(game.n_stand_ins, size=count, p=_stand_in_chances(game)),
            kept=rng.random((count, game.n_features), np.float32) < shares,
        )

    def take(self, which: np.ndarray | slice) -> "Copies":
        return Copies(self.row[which], self.stand_in[which], self.kept[which])

    def followed_by(self, more: "Copies") -> "Copies":
        return Copies(*map(np.concatenate, zip(astuple(self), astuple(more), strict=True)))

    def outputs(self, game: RowsGame) -> np.ndarray:
        at_once = min(COPIES_AT_ONCE, MOST_CELLS // game.rows.shape[1])
        parts = (self.take(part) for part in batches(len(self.row), at_once))
        return np.hstack([game.copy_outputs(part.row, part.stand_in, part.kept) for part in parts])


class Training:
    """The copies that have been paid for, and the best surrogate that they give."""

    surrogate: Surrogate  # After the first `grow`.

    def __init__(self, game: RowsGame, codebook: Codebook, seed: int) -> None:
        self.game = game
        self.codebook = codebook
        self.rng = np.random.default_rng([seed, RANDOM_STREAM])
        self.most_copies = MOST_CELLS // len(codebook.encoder.owners)
        self.copies = Copies.draw(game, 0, self.rng)
        self.outputs = np.zeros(0)
        self.idle = np.ones(game.n_features, bool)
        self.kinds = list(KINDS)

    def grow(self, n_copies: int) -> None:
        """Bring the copies to this number. Train each kind anew, and keep the best."""
        more = Copies.draw(self.game, n_copies - len(self.outputs), self.rng)
        self.outputs = np.append(self.outputs, more.outputs(self.game))
        self.copies = self.copies.followed_by(more)
        suspects = self.idle
        self.idle = np.zeros_like(suspects)  # In case the calls run out.
        with within_budget():
            self.idle = _idle_features(self.game, self.copies, self.outputs, suspects)

        surrogates = [self._trained(kind) for kind in self.kinds]
        errors = np.array([self.held_out_error(each) for each in surrogates])
        self.surrogate = surrogates[errors.argmin()]
        is_close = errors <= CLOSE_SECOND * errors.min()
        self.kinds = [kind for kind, stays in zip(self.kinds, is_close, strict=True) if stays]

    def held_out_error(self, surrogate: Surrogate) -> float:
        """Its root mean square error on the latest copies, which no surrogate has learned from."""
        misses = self.outputs[self._held_out] - self._predicted(surrogate)
        return float(np.sqrt(np.mean(misses**2)))

    @property
    def _held_out(self) -> slice:
        return slice(-min(int(HELD_OUT_SHARE * len(self.outputs)), MOST_HELD_OUT), None)

    def _trained(self, kind: type[Imitator]) -> Surrogate:
        outputs = self.outputs
        lowest, highest = float(outputs.min()), float(outputs.max())
        is_probability = 0 <= lowest and highest <= 1 and highest - lowest > NARROWEST
        offset = 0.0 if is_probability else float(outputs.mean())
        unit = 1.0 if is_probability else float(outputs.std()) or 1.0
        examples = slice(self._held_out.start)
        imitator = kind.train(
            self.codebook,
            self._inputs(kind, self.copies.take(examples)),
            target=(outputs[examples] - offset) / unit,
            is_probability=is_probability,
        )
        surrogate = Surrogate(
            imitator=imitator,
            is_probability=is_probability,
            offset=offset,
            unit=unit,
            typical_miss=np.nan,
            idle=self.idle,
        )
        mean_square_leeway = np.mean(leeway(self._predicted(surrogate), is_probability) ** 2)
        miss = self.held_out_error(surrogate) / np.sqrt(mean_square_leeway)
        return replace(surrogate, typical_miss=float(miss))

    def _predicted(self, surrogate: Surrogate) -> np.ndarray:
        held_out = self.copies.take(self._held_out)
        return surrogate.predict(self._inputs(type(surrogate.imitator), held_out))

    def _inputs(self, kind: type[Imitator], copies: Copies) -> np.ndarray:
        """The copies as this kind reads them, with zeros for the idle features."""
        game = self.game
        rows, owners = kind.read(self.codebook, game.rows, marked(game, game.chosen))
        any_class = marked(game, np.zeros(game.n_stand_ins, int))
        stand_ins, _ = kind.read(self.codebook, game.schema.background, any_class)
        inputs = np.where(
            kept_inputs(game, copies.kept, owners),
            rows.astype(np.float32)[copies.row],
            stand_ins.astype(np.float32)[copies.stand_in],
        )
        inputs[:, ~kept_inputs(game, ~self.idle, owners)] = 0
        return inputs


def _stand_in_chances(game: RowsGame) -> np.ndarray:
    """Unusual stand-ins get more copies. Where a class is rare, they decide every row's values."""
    outputs = np.array([each.stand_in_outputs for each in game.games])
    oddness = abs(outputs - np.median(outputs, axis=1, keepdims=True)).sum(axis=0)
    even = np.full(game.n_stand_ins, 1 / game.n_stand_ins)
    return EVEN_SHARE * even + (1 - EVEN_SHARE) * oddness / oddness.sum() if oddness.any() else even


def _idle_features(
    game: RowsGame, copies: Copies, outputs: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Those of the `suspects` that change no output when switched between row and stand-in.

    A surrogate would find some small effect in them, and their values would not be exactly zero.
    """
    predict = game.games[0].predict
    tolerance = predict.tolerance(outputs)

    def changes(which: np.ndarray, switched: np.ndarray) -> np.ndarray:
        some = copies.take(which)
        after = replace(some, kept=some.kept ^ switched).outputs(game)
        return abs(after - outputs[which]) > tolerance

    idle = suspects.copy()
    for size in IDLE_STAGES:
        stage = np.arange(min(size, len(outputs) // 4))
        while idle.any() and (has_changed := changes(stage, idle)).any():
            # Switch the suspects one by one, on a few of the copies that changed.
            telling = stage[has_changed][:TELLING_COPIES]
            singles = np.eye(game.n_features, dtype=bool)[idle]
            trials = changes(telling.repeat(len(singles)), np.tile(singles, (len(telling), 1)))
            acts = trials.reshape(len(telling), -1).any(axis=0)
            if not acts.any():  # No single feature is to blame, so none can be called idle.
                return np.zeros_like(idle)
            idle[idle] = ~acts
    return idle
