"""A surrogate: a small model that imitates the user's on masked rows, and costs no model call."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from cpshap.coalitions import batches
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame

LEEWAY_POWER = 0.75
LEAST_PROBABILITY = 1e-7
ALONG_THE_WAY = np.linspace(0.1, 0.9, 5)
SINGLE_ROUNDING = 1e-5  # Of a prediction, which is added up in single precision.
INPUTS_AT_ONCE = 2**18
CLASS = -1  # The owner of an input that tells which class is explained.


class Inputs(NamedTuple):
    """Some rows, as one kind of imitator reads them."""

    numbers: np.ndarray  # (rows, inputs)
    owners: np.ndarray  # For each input, the position of the table's column, or `CLASS`.


class Imitator(Protocol):
    """What the two kinds have in common: see `surrogate_trees` and `surrogate_network`."""

    @staticmethod
    def read(codebook: Codebook, rows: pd.DataFrame, is_class: np.ndarray) -> Inputs:
        """`is_class` marks each row's explained class, and is shaped (rows, classes)."""

    @classmethod
    def train(
        cls, codebook: Codebook, inputs: np.ndarray, target: np.ndarray, is_probability: bool
    ) -> Self:
        """It will ignore any input that is zero throughout."""

    def predict(self, inputs: np.ndarray) -> np.ndarray: ...

    def predict_masked(
        self, rows: np.ndarray, stand_ins: np.ndarray, kept: np.ndarray, drawn: np.ndarray
    ) -> np.ndarray:
        """For each row, drawn stand-in and coalition.

        `drawn` holds each row's positions in `stand_ins`. `kept` is shaped (drawn, coalitions,
        inputs).
        """


@dataclass(frozen=True)
class Surrogate:
    # It also covers the codebook, and how `approximators/difference.py` makes step zero.
    VERSION: ClassVar[int] = 1

    imitator: Imitator
    is_probability: bool
    # The output is `offset + unit * the imitator's prediction`.
    offset: float
    unit: float
    typical_miss: float  # Its root mean square error on held-out calls, in units of `leeway`.
    idle: np.ndarray  # Features that the model was seen to ignore. The imitator ignores them too.

    def as_outputs(self, predicted: np.ndarray) -> np.ndarray:
        return self.offset + self.unit * predicted.astype(np.float64)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.as_outputs(self.imitator.predict(inputs))


def leeway(outputs: np.ndarray, is_probability: bool) -> np.ndarray:
    """The relative size of a surrogate's errors. A probability near 0 or 1 cannot be far off."""
    if not is_probability:
        return np.ones_like(outputs)
    return (outputs * (1 - outputs) + LEAST_PROBABILITY) ** LEEWAY_POWER


def kept_inputs(game: RowsGame, coalitions: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The inputs that each coalition takes from the row. The class always comes from there."""
    return game.schema.players.to_columns(coalitions)[..., owners] | (owners == CLASS)


def marked(game: RowsGame, classes: np.ndarray) -> np.ndarray:
    """The `is_class` for rows that explain these classes."""
    return classes[:, None] == np.arange(len(game.games))


class ImitatedGame(RowsGame):
    """The model's game on some rows, which also knows the surrogate's on the same rows."""

    def __init__(self, game: RowsGame, surrogate: Surrogate, codebook: Codebook) -> None:
        # Take over all that `game` knows, since `RowsGame.__init__` would call the model again.
        vars(self).update(vars(game))
        self.surrogate = surrogate
        self.codebook = codebook
        by_class = [
            self._read(self.schema.background, np.full(self.n_stand_ins, index))
            for index in range(len(self.games))
        ]
        self.stand_ins = by_class[0]  # Any will do, since a masked copy has the row's class.
        self.stand_in_outputs = np.array([surrogate.predict(each.numbers) for each in by_class])

    def imitation(self, which: np.ndarray) -> "Imitation":
        classes = self.chosen[which]
        return Imitation(self, self._read(self.rows_at(which), classes).numbers, classes)

    def _read(self, rows: pd.DataFrame, classes: np.ndarray) -> Inputs:
        return self.surrogate.imitator.read(self.codebook, rows, marked(self, classes))


class Imitation:
    """The surrogate's masking game on a few rows. Its items are positions among those."""

    def __init__(self, game: ImitatedGame, inputs: np.ndarray, classes: np.ndarray) -> None:
        self.surrogate = game.surrogate
        self.n_features = game.n_features
        self.n_stand_ins = game.n_stand_ins
        self.rounding = SINGLE_ROUNDING * self.surrogate.unit
        self._game = game
        self._classes = classes
        self._inputs = inputs
        self.outputs = self.surrogate.predict(inputs)
        # What each item's Shapley values sum to.
        self.totals = self.outputs - game.stand_in_outputs.mean(axis=1)[classes]

    def against(
        self, which: np.ndarray, stand_ins: np.ndarray, coalitions: np.ndarray
    ) -> np.ndarray:
        """As in `Game`."""
        predicted = self.surrogate.imitator.predict_masked(
            self._inputs[which],
            self._game.stand_ins.numbers,
            kept=kept_inputs(self._game, coalitions, self._game.stand_ins.owners),
            drawn=stand_ins,
        )
        return self.surrogate.as_outputs(predicted)

    def copy_outputs(
        self, which: np.ndarray, stand_ins: np.ndarray, coalitions: np.ndarray
    ) -> np.ndarray:
        """For each item and each of its `stand_ins`, which has just one of the `coalitions`."""
        others, owners = self._game.stand_ins
        kept = kept_inputs(self._game, coalitions, owners)
        outputs = np.empty(stand_ins.shape)
        for part in batches(len(which), INPUTS_AT_ONCE // kept.size):
            copies = np.where(kept, self._inputs[which[part], None], others[stand_ins[part]])
            predicted = self.surrogate.predict(copies.reshape(-1, len(owners)))
            outputs[part] = predicted.reshape(copies.shape[:2])
        return outputs

    def expected_misses(self, which: np.ndarray) -> np.ndarray:
        """How far off the surrogate is between each item and each stand-in: (items, stand-ins)."""
        miss = self.surrogate.typical_miss
        if not self.surrogate.is_probability:
            return np.full((len(which), self.n_stand_ins), miss)
        # The masked copies have, roughly, the log-odds that lie between the two ends'.
        at_row = _log_odds(self.outputs[which])[:, None]
        at_stand_in = _log_odds(self._game.stand_in_outputs)[self._classes[which]]
        between = (expit(share * at_row + (1 - share) * at_stand_in) for share in ALONG_THE_WAY)
        squares = sum(leeway(outputs, is_probability=True) ** 2 for outputs in between)
        return miss * np.sqrt(squares / len(ALONG_THE_WAY))


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return logit(probability.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
