"""Check a calibration against theory, by splitting its rows and the test rows again at random."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cpshap.conformal import Calibration, Forecast, conformal_rank

STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Trial:
    """A calibration, with the forecasts and true similarities of some test rows."""

    calibration: Calibration
    forecast: Forecast
    true_similarity: np.ndarray

    def covered(self, confidence: float) -> np.ndarray:
        lower, upper = self.calibration.interval(self.forecast, confidence, (-np.inf, 1))
        return (lower <= self.true_similarity) & (self.true_similarity <= upper)

    def pooled(self) -> Calibration:
        """One calibration that holds the calibration rows, followed by the test rows."""
        forecast = Forecast.join([self.calibration.forecast, self.forecast])
        true_similarity = np.append(self.calibration.true_similarity, self.true_similarity)
        return Calibration(forecast, true_similarity)

    def resplits(self, count: int, seed: int = 0) -> Iterator["Trial"]:
        """Trials of the same sizes, with the rows shuffled between calibration and test."""
        pool = self.pooled()
        n_calibration = len(self.calibration.true_similarity)
        rng = np.random.default_rng(seed)
        for _ in range(count):
            shuffled = rng.permutation(len(pool.true_similarity))
            held, test = np.split(shuffled, [n_calibration])
            calibration = Calibration(pool.forecast.take(held), pool.true_similarity[held])
            yield Trial(calibration, pool.forecast.take(test), pool.true_similarity[test])


@dataclass(frozen=True)
class CoverageCheck:
    mean: float
    standard_error: float
    expected: float
    has_ties: bool

    @property
    def passes(self) -> bool:
        """Whether the mean coverage is within four Monte Carlo standard errors of the expected.

        Tied scores may push coverage higher, so with ties only too low a coverage fails.
        """
        excess = self.mean - self.expected
        allowed = STANDARD_ERRORS * self.standard_error
        return excess >= -allowed and (self.has_ties or excess <= allowed)


def check_coverage(trial: Trial, confidence: float, count: int = 200) -> CoverageCheck:
    """Mean coverage over resplits, beside the `ceil((n + 1) c) / (n + 1)` that theory expects."""
    n = len(trial.calibration.true_similarity)
    coverages = np.array([resplit.covered(confidence).mean() for resplit in trial.resplits(count)])
    scores = trial.pooled().scores
    return CoverageCheck(
        mean=float(coverages.mean()),
        standard_error=float(coverages.std(ddof=1) / np.sqrt(count)),
        expected=conformal_rank(n, confidence) / (n + 1),
        has_ties=len(np.unique(scores)) < len(scores),
    )
