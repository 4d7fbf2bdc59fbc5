"""Training a surrogate: call the model on masked rows at random, and fit trees to its outputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xgboost

from cpshap.calls.ledger import within_budget
from cpshap.coalitions import batches
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import Surrogate, leeway, ranked
from cpshap.game.xgboost_trees import on_one_thread
from cpshap.regressor import ONE_THREAD

RANDOM_STREAM = 8  # Other parts draw from other streams of the same seed.
COPIES_AT_ONCE = 2**16
# The size of a job's surrogate. The power is below 1 because more calls help less and less.
CALLS_FOR_ONE_ROW = 2500
CALLS_POWER = 0.6
MOST_TRAINING_CALLS = 10**6
MOST_CELLS = 2**25  # Bounds the memory that a wide table takes.
FEWEST_CALLS = 200
EVEN_SHARE = 0.5  # Of the copies take any stand-in alike.
NARROWEST = 1e-6  # Probabilities in a narrower range are lost in single precision, unless rescaled.
HELD_OUT_SHARE = 0.05
# Copies on which ignored features are looked for: few at first, since most features show at once.
IDLE_STAGES = (4, 32, 1024)
TELLING_COPIES = 4
# `max_delta_step` keeps the first trees from overshooting where a class is rare.
TREES = {"max_depth": 6, "eta": 0.35, "min_child_weight": 5, "lambda": 30, "max_delta_step": 2}
ROUNDS_A_ROOT_CALL = 1.0  # The number of trees is this times the root of the calls.
MOST_ROUNDS = 300


def calls_to_train(n_rows: float) -> int:
    """How many model calls to spend on a surrogate that will serve so many rows."""
    return min(int(CALLS_FOR_ONE_ROW * n_rows**CALLS_POWER), MOST_TRAINING_CALLS)


@dataclass(frozen=True)
class Copies:
    """Masked copies. Each array has an entry for each copy."""

    row: np.ndarray
    stand_in: np.ndarray
    kept: np.ndarray

    @classmethod
    def draw(
        cls, game: RowsGame, count: int, rng: np.random.Generator, chances: np.ndarray | None = None
    ) -> Self:
        """Each copy keeps a share of its features that is itself uniform, as along an order."""
        shares = rng.random((count, 1), np.float32)
        return cls(
            row=np.sort(rng.integers(len(game.rows), size=count)),
            stand_in=rng.choice(game.n_stand_ins, size=count, p=chances),
            kept=rng.random((count, game.n_features), np.float32) < shares,
        )

    def take(self, which: np.ndarray | slice) -> "Copies":
        return Copies(self.row[which], self.stand_in[which], self.kept[which])

    def outputs(self, game: RowsGame) -> np.ndarray:
        at_once = min(COPIES_AT_ONCE, MOST_CELLS // game.rows.shape[1])
        parts = (self.take(part) for part in batches(len(self.row), at_once))
        return np.hstack([game.copy_outputs(part.row, part.stand_in, part.kept) for part in parts])


def train_surrogate(game: RowsGame, codebook: Codebook, n_calls: int, seed: int) -> Surrogate:
    """Spend about `n_calls`, and a few more to find the features that the model ignores."""
    rng = np.random.default_rng([seed, RANDOM_STREAM])
    n_calls = max(min(n_calls, MOST_CELLS // game.rows.shape[1]), FEWEST_CALLS)
    copies = Copies.draw(game, n_calls, rng, _stand_in_chances(game))
    outputs = copies.outputs(game)
    shuffled = rng.permutation(n_calls)
    copies = copies.take(shuffled)
    outputs = outputs[shuffled]
    idle = np.zeros(game.n_features, bool)
    with within_budget():
        idle = _idle_features(game, copies, outputs)

    row_codes = codebook(game.rows).astype(np.float32)
    stand_in_codes = codebook(game.schema.background).astype(np.float32)
    to_columns = game.schema.players.to_columns
    codes = np.where(
        to_columns(copies.kept), row_codes[copies.row], stand_in_codes[copies.stand_in]
    )
    category_ranks = _category_ranks(codebook, codes, outputs)
    codes = ranked(codes, category_ranks)
    codes[:, to_columns(idle)] = 0
    inputs = np.column_stack([codes, game.chosen[copies.row].astype(np.float32)])

    is_probability = bool(0 <= outputs.min() and outputs.max() <= 1 and np.ptp(outputs) > NARROWEST)
    offset = 0.0 if is_probability else float(outputs.mean())
    unit = 1.0 if is_probability else float(outputs.std()) or 1.0
    n_held_out = int(HELD_OUT_SHARE * n_calls)
    target = (outputs - offset) / unit
    booster = _boost(inputs[n_held_out:], target[n_held_out:], is_probability)
    predicted = offset + unit * booster.inplace_predict(inputs[:n_held_out]).astype(np.float64)
    mean_square_miss = np.mean((outputs[:n_held_out] - predicted) ** 2)
    return Surrogate(
        booster=booster,
        is_probability=is_probability,
        offset=offset,
        unit=unit,
        typical_miss=float(
            np.sqrt(mean_square_miss / np.mean(leeway(predicted, is_probability) ** 2))
        ),
        idle=idle,
        category_ranks=category_ranks,
    )


def _stand_in_chances(game: RowsGame) -> np.ndarray:
    """Unusual stand-ins get more copies. Where a class is rare, they decide every row's values."""
    outputs = np.array([each.stand_in_outputs for each in game.games])
    oddness = abs(outputs - np.median(outputs, axis=1, keepdims=True)).sum(axis=0)
    even = np.full(game.n_stand_ins, 1 / game.n_stand_ins)
    return EVEN_SHARE * even + (1 - EVEN_SHARE) * oddness / oddness.sum() if oddness.any() else even


def _boost(inputs: np.ndarray, target: np.ndarray, is_probability: bool) -> xgboost.Booster:
    parameters = {
        **TREES,
        "objective": "reg:logistic" if is_probability else "reg:squarederror",
        **ONE_THREAD,
    }
    # With this weight the trees' penalties mean the same, however rare a class is.
    spread = np.mean(target * (1 - target) + target.var() / 10) if is_probability else 1
    weight = 1 / spread if spread > 0 else 1  # The only rare outputs may have been held out.
    with on_one_thread():
        data = xgboost.QuantileDMatrix(inputs, target, weight=np.full(len(target), weight))
    rounds = min(round(ROUNDS_A_ROOT_CALL * len(target) ** 0.5), MOST_ROUNDS)
    return xgboost.train(parameters, data, rounds).reset()


def _category_ranks(
    codebook: Codebook, codes: np.ndarray, outputs: np.ndarray
) -> list[np.ndarray | None]:
    found: list[np.ndarray | None] = []
    for column, known, is_ordered in zip(codes.T, codebook.known, codebook.is_ordered, strict=True):
        if is_ordered:
            found.append(None)
            continue
        means = (
            pd.Series(outputs).groupby(column).mean().reindex(np.arange(len(known), dtype=float))
        )
        found.append(means.fillna(outputs.mean()).rank(method="first").to_numpy())
    return found


def _idle_features(game: RowsGame, copies: Copies, outputs: np.ndarray) -> np.ndarray:
    """The features that change no output when they are switched between row and stand-in.

    Trees would find some small effect in them, and then their values would not be exactly zero.
    """
    predict = game.games[0].predict
    tolerance = predict.tolerance(outputs)

    def changes(which: np.ndarray, switched: np.ndarray) -> np.ndarray:
        some = copies.take(which)
        after = replace(some, kept=some.kept ^ switched).outputs(game)
        return abs(after - outputs[which]) > tolerance

    idle = np.ones(game.n_features, bool)
    for size in IDLE_STAGES:
        stage = np.arange(min(size, len(outputs) // 4))
        while idle.any() and (has_changed := changes(stage, idle)).any():
            # Switch the suspects one by one, on a few of the copies that changed.
            telling = stage[has_changed][:TELLING_COPIES]
            suspects = np.eye(game.n_features, dtype=bool)[idle]
            trials = changes(telling.repeat(len(suspects)), np.tile(suspects, (len(telling), 1)))
            acts = trials.reshape(len(telling), -1).any(axis=0)
            if not acts.any():  # No single feature is to blame, so none can be called idle.
                return np.zeros_like(idle)
            idle[idle] = ~acts
    return idle
