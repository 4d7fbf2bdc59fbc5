"""The rows of `fit`, and what is known about them. Every method draws on the same."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from cpshap.approximators.observation import Observation
from cpshap.approximators.probe import draw_probe
from cpshap.calls.batch import Batch
from cpshap.explainer.judged import observe
from cpshap.game.codebook import Codebook
from cpshap.game.encoding import Encoder
from cpshap.game.masking import TableGame
from cpshap.game.rows import RowsGame
from cpshap.reference import Reference

# A row's budget on a black box with a background. The guarantee rests on the calibration rows'
# reference, so training can make do with a rougher one.
TRAINING_CALLS = 3360


class Stream(IntEnum):
    """Each part draws random numbers of its own, apart from the reference's too."""

    PROBE = 1
    GUIDED = 3  # FastSHAP has 2.


@dataclass
class TrainingData:
    """Each property is computed once, when first read. Most of them call the model."""

    games: list[TableGame]
    rows: pd.DataFrame
    reference: Reference
    progress: bool

    def rng(self, stream: Stream) -> np.random.Generator:
        return np.random.default_rng([self.reference.seed, stream])

    @cached_property
    def game(self) -> RowsGame:
        return RowsGame(self.games, self.rows)

    @cached_property
    def encode(self) -> Encoder:
        return Encoder.learn(self.rows)

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook.learn(self.rows, self.games[0].schema.background)

    @cached_property
    def probe(self) -> np.ndarray:
        return draw_probe(self.games[0].n_features, self.rng(Stream.PROBE))

    @cached_property
    def with_probe(self) -> Observation:
        return self._observe(self.probe)

    @cached_property
    def without_probe(self) -> Observation:
        return self._observe(self.probe[:0])

    @cached_property
    def reference_values(self) -> np.ndarray:
        game = self.game
        reference = self.reference.of(game)
        affordable = max(TRAINING_CALLS // game.n_stand_ins, 2 * game.n_features)
        is_dear = not game.is_compiled and game.n_stand_ins > 1 and 2**game.n_features > affordable
        if is_dear and reference.n_coalitions is None:
            reference = Reference(game, reference.seed, n_coalitions=affordable)
        return reference(game.everyone, self.progress)

    def _observe(self, probe: np.ndarray) -> Observation:
        return observe(self.game, Batch(self.game, self.game.everyone), self.encode, probe)
