"""When has a row had enough model calls? One conformal test answers for all the steps at once.

Each step gives a row new values and a *doubt*: a rough guess at their angle to the true ones. The
row stops at its first doubt below a limit. Calibration sets the limit, so a poor guess costs calls
and never the promise. Chapter 14 has the proof.

Beside this rule, `bars` gives each value an error bar, `audit` sizes a calibration on the batch
itself, `shaking` finds what a similarity could be when the values have errors, and `precision` says
when a reference may stop.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpshap.conformal import SLACK, Forecast, conformal_rank
from cpshap.similarity import Similarity, from_angle, to_angle
from cpshap.stopping.shaking import SHAKES, shaken_similarities

# Hundredths, finer steps near 1, and the fractions that top-k agreement takes.
THRESHOLDS = np.unique(
    [step / 100 for step in range(-100, 101)]
    + [step / 1000 for step in range(950, 1000)]
    + [0.9995, 0.9999]
    + [shared / k for k in range(1, 11) for shared in range(k)]
)
TIE = 1e-6  # Doubts this close, relatively, differ by rounding alone and count as equal.
SMALLEST_DOUBT = 1e-6
DOUBT_OVER_ANGLE = 2  # A sample's doubt is cautious: about twice its real error.
LEAST_SHORTFALL = 0.01  # Taken off a similarity that the paper's regressor predicts.
# Under a measure that moves in jumps, shakes of many strengths tell the rows apart. A little of the
# plain angle is added for the rows that no shake changes.
STRENGTHS = np.geomspace(0.4, 2.5, SHAKES)
PLAIN_SHARE = 0.05


def reaches(similarity: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """Whether it is at least the threshold. Equal rankings can correlate a rounding below 1."""
    return similarity >= threshold - SLACK


def sample_doubt(values: np.ndarray, errors: np.ndarray, measure: Similarity) -> np.ndarray:
    """The typical angle by which errors of these standard sizes turn each row's values."""
    doubt = np.arctan2(np.linalg.norm(errors, axis=1), np.linalg.norm(values, axis=1))
    if getattr(measure, "name", None) != "cosine":
        shaken = shaken_similarities(measure, values, values, errors, STRENGTHS)
        doubt = PLAIN_SHARE * doubt + to_angle(shaken).mean(axis=1)
    return np.maximum(doubt, SMALLEST_DOUBT)


def forecast_doubt(forecast: Forecast) -> np.ndarray:
    """A judge's predicted angle, raised to be as cautious as a sample's doubt."""
    if forecast.angular:
        return np.maximum(forecast.centre, 0) + forecast.difficulty
    # The paper's difficulties have no unit, and its regressor may predict a perfect similarity.
    return DOUBT_OVER_ANGLE * to_angle(np.minimum(forecast.centre, 1) - LEAST_SHORTFALL)


@dataclass(frozen=True)
class StoppingRule:
    """A limit on the doubt for each threshold."""

    thresholds: np.ndarray
    limits: np.ndarray
    stretch: float  # At the confidence, no step's true angle exceeds this many times its doubt.

    @classmethod
    def calibrate(cls, doubts: np.ndarray, similarities: np.ndarray, confidence: float) -> Self:
        """Both arrays are shaped (rows, steps). A row that stops at no step gets the reference.

        >>> doubts = np.column_stack([np.arange(21, 40), np.arange(1, 20)]) / 100
        >>> rule = StoppingRule.calibrate(doubts, np.cos(doubts), 0.95)
        >>> rule.stops(np.array([0.1, 0.2]), 0.99)
        array([ True, False])
        """
        n = len(doubts)
        rank = conformal_rank(n, confidence)
        scores = [scores_at(doubts, similarities, threshold) for threshold in THRESHOLDS]
        limits = np.sort(scores, axis=1)[:, n - rank]
        stretch = np.sort((to_angle(similarities) / doubts).max(axis=1, initial=0))[rank - 1]
        return cls(THRESHOLDS, limits=limits * (1 - TIE), stretch=float(stretch) * (1 + TIE))

    def stops(self, doubt: np.ndarray, threshold: float) -> np.ndarray:
        """Which rows stop here. On average at most `1 - confidence` end below `threshold`.

        A threshold between two of `thresholds` is treated as the higher one.
        """
        return doubt < self.limits[np.searchsorted(self.thresholds, threshold)]

    def nearby_limits(
        self, doubts: np.ndarray, similarities: np.ndarray, threshold: float, confidence: float
    ) -> tuple[float, float]:
        """The range in which the limit would lie, if one more row had joined the calibration.

        The arguments are those of `calibrate`. One row moves the limit by at most one rank.
        """
        threshold = self.thresholds[np.searchsorted(self.thresholds, threshold)]
        scores = np.sort(scores_at(doubts, similarities, threshold)) * (1 - TIE)
        padded = np.concatenate([[0], scores, [np.inf]])
        limits_place = 1 + len(scores) - conformal_rank(len(scores), confidence)
        return padded[limits_place - 1], padded[limits_place + 1]

    def lower(self, doubt: np.ndarray) -> np.ndarray:
        """A lower bound on the similarity, which holds at the confidence for all steps at once."""
        return stretched_similarity(doubt, self.stretch)


def first_step_stretch(
    doubts: np.ndarray, similarities: np.ndarray, threshold: float, confidence: float
) -> float:
    """For a lower bound above the threshold, when the threshold is so lax that it rejects no row.

    Every row then stops at its first step, and fewer fail than the confidence allows. At the
    confidence, a row both meets the threshold and has an angle of at most this many times its
    doubt. For a stricter threshold there is no such bound, and the result is infinite.
    """
    threshold = THRESHOLDS[np.searchsorted(THRESHOLDS, threshold)]
    can_miss = np.isfinite(scores_at(doubts, similarities, threshold))
    stretches = np.where(can_miss, np.inf, to_angle(similarities[:, 0]) / doubts[:, 0])
    return np.sort(stretches)[conformal_rank(len(doubts), confidence) - 1] * (1 + TIE)


def stretched_similarity(doubt: np.ndarray, stretch: float) -> np.ndarray:
    """The similarity at an angle of `stretch` times the doubt."""
    angle = np.full(doubt.shape, np.inf)
    np.multiply(stretch, doubt, out=angle, where=np.isfinite(doubt))
    return from_angle(angle) - SLACK


def scores_at(doubts: np.ndarray, similarities: np.ndarray, threshold: float) -> np.ndarray:
    """Each row's lowest doubt at a new low where its values are not good enough."""
    # Under any limit, a row can stop only at a *new low*: a doubt lower than all its earlier ones.
    at_the_start = np.full(len(doubts), np.inf)
    lowest_before = np.minimum.accumulate(np.column_stack([at_the_start, doubts[:, :-1]]), axis=1)
    can_stop = doubts < lowest_before
    return doubts.min(axis=1, where=can_stop & ~reaches(similarities, threshold), initial=np.inf)
