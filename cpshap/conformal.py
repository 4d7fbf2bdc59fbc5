"""Split conformal prediction: from a predicted similarity to an interval that holds.

Each of n calibration rows has a *score*: the regressor's error, over the row's difficulty. If a new
row is exchangeable with them, its score is equally likely to take any of the n + 1 places in their
order. So it stays within the r-th smallest score, the *margin*, with a probability of at least
r / (n + 1). That is the whole guarantee, and it holds however poor the regressor is.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from numbers import Real

import numpy as np
from crepes import ConformalRegressor

from cpshap.similarity import from_angle, to_angle

SLACK = 1e-9  # Keeps a row whose score ties with the quantile inside, despite rounding.


def check_confidence(confidence: float) -> Fraction:
    """The confidence as the decimal that was typed, so that (9 + 1) * 0.9 is exactly 9."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(
            f"`confidence` must lie strictly between 0 and 1, such as 0.95, not {confidence!r}."
        )
    return Fraction(str(confidence)).limit_denominator(10**9)


def conformal_rank(n: int, confidence: float) -> int:
    """Which of `n` calibration scores, counted from the smallest, bounds the intervals.

    >>> conformal_rank(99, 0.9)
    90
    """
    level = check_confidence(confidence)
    rank = ceil((n + 1) * level)
    if rank > n:
        needed = ceil(level / (1 - level))
        raise ValueError(
            f"A confidence of {confidence} needs at least {needed} calibration rows, not {n}."
        )
    return rank


@dataclass(frozen=True)
class Forecast:
    """A predicted similarity for each row, and the difficulty that scales its interval.

    If `angular`, both are on the scale of the angle, `arccos(similarity)`. The paper's never are.
    """

    centre: np.ndarray
    difficulty: np.ndarray
    angular: bool = False

    def __post_init__(self) -> None:
        if not (np.isfinite(self.difficulty) & (self.difficulty > 0)).all():
            raise ValueError("Every difficulty must be positive and finite.")
        if not np.isfinite(self.centre).all():
            raise ValueError("Every predicted similarity must be finite.")

    @property
    def similarity(self) -> np.ndarray:
        return self.to_similarity(self.centre)

    def from_similarity(self, similarity: np.ndarray | float) -> np.ndarray:
        return to_angle(similarity) if self.angular else np.asarray(similarity)

    def to_similarity(self, scaled: np.ndarray) -> np.ndarray:
        return from_angle(scaled) if self.angular else scaled

    def trust(self, threshold: float) -> np.ndarray:
        """How many difficulties each prediction lies on the good side of `threshold`."""
        lead = (self.centre - self.from_similarity(threshold)) / self.difficulty
        return -lead if self.angular else lead

    def interval(self, margin: float, bounds: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, `margin` difficulties from the centre, cut to `bounds`."""
        ends = [self.centre + side * margin * self.difficulty for side in (-1, 1)]
        lower, upper = np.sort(self.to_similarity(np.array(ends)), axis=0)
        return (lower - SLACK).clip(*bounds), (upper + SLACK).clip(*bounds)

    def take(self, which: np.ndarray) -> "Forecast":
        return Forecast(self.centre[which], self.difficulty[which], self.angular)

    @staticmethod
    def join(parts: "list[Forecast]") -> "Forecast":
        centre, difficulty = np.hstack([(part.centre, part.difficulty) for part in parts])
        return Forecast(centre, difficulty, parts[0].angular)


@dataclass(frozen=True)
class Calibration:
    """The forecasts for the calibration rows, and their true similarities."""

    forecast: Forecast
    true_similarity: np.ndarray

    @property
    def residuals(self) -> np.ndarray:
        return self.forecast.from_similarity(self.true_similarity) - self.forecast.centre

    @property
    def scores(self) -> np.ndarray:
        return abs(self.residuals) / self.forecast.difficulty

    def margin(self, confidence: float) -> float:
        """The score that a new row's stays within, with probability `confidence`.

        It is the r-th smallest of `scores`, where r is the `conformal_rank`. Like the paper, we let
        the library crepes find it: as the upper end for a prediction of 0 and a difficulty of 1.
        """
        n = len(self.true_similarity)
        # crepes rounds in floating point, so aim it at the middle of the exact rank's range.
        level = (conformal_rank(n, confidence) - 0.5) / (n + 1)
        regressor = ConformalRegressor().fit(self.residuals, sigmas=self.forecast.difficulty)
        return float(regressor.predict_int(np.zeros(1), sigmas=np.ones(1), confidence=level)[0, 1])

    def interval(
        self, new: Forecast, confidence: float, bounds: tuple[float, float] = (-1.0, 1.0)
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends for new rows, cut to `bounds`."""
        return new.interval(self.margin(confidence), bounds)

    # The paper ends with the interval. These two go on to a decision about a row.

    def p_values(self, new: Forecast, threshold: float) -> np.ndarray:
        """Each new row's conformal p-value for "its similarity is below `threshold`"."""
        bad = np.sort(self.forecast.trust(threshold)[self.true_similarity < threshold])
        as_trusted = len(bad) - np.searchsorted(bad, new.trust(threshold) - SLACK)
        return (1 + as_trusted) / (len(self.true_similarity) + 1)

    def accepts(self, new: Forecast, threshold: float, confidence: float) -> np.ndarray:
        """Rows to keep: on average, at most `1 - confidence` of all rows are kept and bad."""
        n = len(self.true_similarity)
        return self.p_values(new, threshold) <= (n + 1 - conformal_rank(n, confidence)) / (n + 1)
