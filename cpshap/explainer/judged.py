"""A trained method, as the engine's step zero: fast values, and a forecast of their quality."""

from dataclasses import dataclass

import numpy as np

from cpshap.approximators.observation import Estimate, FastApproximator, Observation
from cpshap.approximators.own import OwnExplainer
from cpshap.approximators.steps import Probe
from cpshap.calls.batch import Batch
from cpshap.coalitions import everyone_and_no_one, with_complements
from cpshap.engine.walk import FastValues
from cpshap.explainer.judges import Judge
from cpshap.game.encoding import Encoder
from cpshap.game.rows import RowsGame

NOTICEABLE = 1e-6  # Of a row's worths: above what rounding in single precision can do.
PAIRS_TO_ASK_AGAIN = 2  # Of the probe, when the model's calls are dear.


def encoded(game: RowsGame, positions: np.ndarray, encode: Encoder) -> np.ndarray:
    """The rows as numbers and, where each has a class of its own, that class."""
    inputs = encode(game.rows_at(positions))
    if game.has_choice:
        inputs = np.hstack([inputs, np.eye(len(game.games))[game.chosen[positions]]])
    return inputs


def observe(game: RowsGame, batch: Batch, encode: Encoder, probe: np.ndarray) -> Observation:
    """What is cheap to know about a batch of the game's rows. `probe` may have no pairs."""
    probed = np.zeros((len(batch.everyone), 0))
    if len(probe):
        probed = batch(batch.everyone, with_complements(probe))
    return Observation(
        positions=batch.items,
        inputs=encoded(game, batch.items, encode),
        differs=game.schema.differs(game.rows_at(batch.items)),
        output=batch.output(batch.everyone),
        base=batch.base(batch.everyone),
        probe=probe,
        probed=probed,
    )


def estimate_by(
    approximator: FastApproximator | OwnExplainer, game: RowsGame, observed: Observation
) -> Estimate:
    """Our approximators read the observation. A user's own reads the rows themselves."""
    if not isinstance(approximator, OwnExplainer):
        return approximator(observed)
    values = approximator.values(game.rows.iloc[observed.positions], game.schema)
    return Estimate(values, error_hints=values[:, :0])


@dataclass(frozen=True)
class JudgedApproximator:
    """A fast approximator, its judge, and what the two need to look at a row."""

    encode: Encoder
    probe: np.ndarray  # One coalition of each pair that is evaluated for every row.
    approximator: FastApproximator | OwnExplainer
    judge: Judge
    idle: np.ndarray  # Features that never mattered in training, so that no part knows them.

    def fast_values(self, game: RowsGame, batch: Batch) -> FastValues:
        observed = observe(game, batch, self.encode, self.probe)
        estimate = estimate_by(self.approximator, game, observed)
        forecast = self.judge.rate(observed, estimate)
        is_unfamiliar = self._has_idle_feature_at_work(game, batch, observed)
        is_ours = not isinstance(self.approximator, OwnExplainer)
        return FastValues(
            values=estimate.values,
            forecast=forecast,
            is_unfamiliar=is_unfamiliar,
            # A user's own values are replaced only if they ask for a `min_similarity`.
            needs_reference=is_unfamiliar & is_ours,
            probe=Probe(observed.probe, observed.probed),
        )

    def _has_idle_feature_at_work(
        self, game: RowsGame, batch: Batch, observed: Observation
    ) -> np.ndarray:
        """Flip the idle features in coalitions whose worths are known: does any worth change?"""
        found = np.zeros(len(observed.output), bool)
        suspects = np.flatnonzero((observed.differs & self.idle).any(axis=1))
        if batch.knows_players and len(suspects):
            suspects = suspects[(batch.players(suspects) & self.idle).any(axis=1)]
        if not len(suspects):
            return found
        pairs = self.probe if game.is_compiled else self.probe[:PAIRS_TO_ASK_AGAIN]
        coalitions = np.vstack([with_complements(pairs), everyone_and_no_one(batch.n_features)])
        inside, outside = (side[:, : len(pairs)] for side in np.hsplit(observed.probed, 2))
        known = np.column_stack([inside, outside, observed.output, observed.base])[suspects]
        change = abs(batch(suspects, coalitions ^ self.idle) - known).max(axis=1)
        size = np.ptp(known, axis=1) + np.minimum(abs(known).max(axis=1), 1)
        found[suspects] = change > NOTICEABLE * size
        return found
