"""Numbers by which `load` checks that it has rebuilt the explainer that was saved.

A row's output or values would tell of that row, so each number here blends several rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpshap.calls.batch import Batch
from cpshap.engine.walk import never
from cpshap.explainer.fitted import Fitted
from cpshap.explainer.guards import CHANGED
from cpshap.game.masking import TreeGame
from cpshap.game.rows import RowsGame
from cpshap.stopping import SMALLEST_DOUBT, forecast_doubt

BLENDS = 4
POOLS = 5  # The example rows are averaged in so many small pools.
EXAMPLE_ROWS = 2 * POOLS
NEXT_STEP_COLUMNS = BLENDS + 1  # A summary ends in so many about the step after the first.
REPEATS = 5  # A user's `explainer` may sample, so it is run often enough to see how far it strays.


def blends(numbers: np.ndarray) -> np.ndarray:
    """A few weighted sums along the last axis. A change in any one number shows in them."""
    angles = np.outer(np.arange(numbers.shape[-1]) + 1, np.arange(BLENDS) + 1)
    return numbers @ np.cos(angles)


@dataclass(frozen=True)
class ModelSignature:
    """What `load` recognises the model by. Another model is unlikely to have the same."""

    outputs: np.ndarray  # Blends of the model's outputs on the witnesses.
    trees: int | None  # Their checksum, on the compiled path.

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        game = fitted.games[0]
        trees = game.forest.ensemble.checksum if isinstance(game, TreeGame) else None
        return cls(blends(fitted.fingerprint.outputs), trees)

    def check(self, fitted: Fitted) -> None:
        found = self.of(fitted)
        outputs = fitted.fingerprint.outputs
        allowed = fitted.games[0].predict.tolerance(outputs) * np.sqrt(len(outputs))
        has_other_trees = None not in (found.trees, self.trees) and found.trees != self.trees
        if has_other_trees or abs(found.outputs - self.outputs).max() > allowed:
            raise ValueError(CHANGED)


@dataclass(frozen=True)
class ResultProof:
    n_rows: int  # How many of the witnesses were explained.
    summary: np.ndarray  # See `summarise`.
    noise: np.ndarray  # How far each column of it strays between runs.

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        repeats = 1 if fitted.settings.explainer is None else REPEATS
        runs = np.array([_summary(fitted, EXAMPLE_ROWS) for _ in range(repeats)])
        return cls(EXAMPLE_ROWS, runs.mean(axis=0), np.ptp(runs, axis=0).max(axis=0))

    def check(self, fitted: Fitted, name: str, only_first_step: bool) -> None:
        size = abs(self.summary)
        allowed = 1e-3 * size.max(axis=0) + 1e-6 * size.max() + 2 * self.noise
        is_off = abs(_summary(fitted, self.n_rows) - self.summary) > allowed
        if only_first_step:
            is_off = is_off[:, :-NEXT_STEP_COLUMNS]
        # Another machine's rounding may tip one row over a split of the judge's trees.
        if is_off.any(axis=1).sum() > 1:
            raise ValueError(
                f"{name} does not give the results that it gave when it was saved, so the "
                "guarantee no longer holds. Check the functions and any background given to "
                "`load`, or fit again."
            )


def summarise(
    values: np.ndarray, quality: list[np.ndarray], next_values: np.ndarray, next_doubt: np.ndarray
) -> np.ndarray:
    """For each pool of rows, the means of these numbers about their first two steps."""
    by_row = np.column_stack([blends(values), *quality, blends(next_values), next_doubt])
    pools = np.array_split(by_row, min(POOLS, len(by_row)))
    return np.array([pool.mean(axis=0) for pool in pools])


def _summary(fitted: Fitted, n_rows: int) -> np.ndarray:
    """It depends on every part that calibration relied on."""
    game = RowsGame(fitted.games, fitted.fingerprint.rows[:n_rows])
    engine = fitted.engine(game)
    steps = engine.walk(Batch(engine.game, game.everyone), stops=never, most_steps=2)
    first, *later = (rated for rated, _ in steps)
    next_values = first.values.copy()
    next_doubt = np.full(len(game.rows), SMALLEST_DOUBT)
    for rated in later:
        next_values[rated.which] = rated.values
        next_doubt[rated.which] = rated.doubt
    # The measure may be the user's, so it is tried on some other values too.
    similarity = engine.measure(first.values, first.values + np.roll(first.values, 1, axis=1))
    forecast = first.forecast
    quality = [forecast.centre, forecast.difficulty, forecast_doubt(forecast), similarity]
    return summarise(first.values, quality, next_values, next_doubt)
