"""Error bars that hold for all of a row's values at once, and what they make certain.

Each value has a *scale*: a guess at its error. A row's *score* is its largest error, counted in
scales. Calibration finds the *multiplier* that most rows' scores stay within, and a bar is that
many scales long. A poor guess makes the bars longer, and never less safe. Chapter 16 builds this by
hand.
"""

from math import ceil

import numpy as np
from scipy import stats

from cpshap.conformal import check_confidence
from cpshap.similarity import among_largest
from cpshap.stopping import TIE
from cpshap.stopping.shaking import CAUTION

# A standard error can be tiny by chance, and one such value would decide its row's score. So this
# share of each variance is replaced by the mean of the row's variances.
POOLED_SHARE = 0.1
LEAST_SCALE = 1e-6  # Of the length of a row's values: no scale is below this.


def scales_of(values: np.ndarray, standard_errors: np.ndarray) -> np.ndarray:
    """All three are shaped (rows, features)."""
    variance = standard_errors**2
    pooled = (1 - POOLED_SHARE) * variance + POOLED_SHARE * variance.mean(axis=1, keepdims=True)
    return np.sqrt(pooled) + LEAST_SCALE * np.linalg.norm(values, axis=1, keepdims=True)


def largest_misses(
    values: np.ndarray, scales: np.ndarray, true_values: np.ndarray, margins: np.ndarray | float = 0
) -> np.ndarray:
    """Each row's score: its largest error, counted in scales. `margins` are added to the errors.

    >>> values, true_values = np.array([[1.0, 2.0]]), np.array([[1.2, 2.5]])
    >>> largest_misses(values, np.array([[0.1, 0.5]]), true_values).round(3)
    array([2.])
    """
    misses = abs(values - true_values) + margins
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(misses > 0, misses / scales, 0).max(axis=1, initial=0)


def multiplier_of(scores: np.ndarray, confidence: float) -> float:
    """A new row's score stays within this, with probability `confidence`.

    A row that is sure to get the reference has the score NaN. It is left out, since many such rows
    would shorten the others' bars. If too few are left for the quantile, their largest score is
    taken. A new row then fails only by beating every calibration row, which has a chance of at most
    1 / (n + 1), where n counts the rows that were left out too.
    """
    scores = np.sort(scores[~np.isnan(scores)])
    if not len(scores):
        return np.inf
    rank = ceil((len(scores) + 1) * check_confidence(confidence))
    return float(scores[min(rank, len(scores)) - 1]) * (1 + TIE)


def scores_where_rows_stop(
    scores: np.ndarray, doubts: np.ndarray, lowest_limit: float, highest_limit: float
) -> np.ndarray:
    """Each row's worst score among the steps at which a limit in this range would stop it.

    `scores` and `doubts` are shaped (rows, steps). A row that never stops counts its last step.
    """
    steps = np.arange(doubts.shape[1])
    own_last_step = (np.isfinite(doubts) * steps).max(axis=1, keepdims=True)
    lowest_so_far = np.minimum.accumulate(doubts, axis=1)

    def stop_under(limit: float) -> np.ndarray:
        n_steps_passed = (lowest_so_far >= limit).sum(axis=1, keepdims=True)
        return np.minimum(n_steps_passed, own_last_step)

    may_stop = (stop_under(highest_limit) <= steps) & (steps <= stop_under(lowest_limit))
    return np.fmax.reduce(scores, axis=1, where=may_stop, initial=np.nan)


def multiplier_for_a_reference(n_features: int, n_draws: int, confidence: float) -> float:
    """No calibration can check a reference, so its bars rest on its standard errors.

    Each value gets an equal share of the allowed misses, as in Bonferroni's method. Its error is
    taken to be normal but underrated by `CAUTION` or, if that is worse, to follow Student's t for a
    mean of `n_draws` draws.
    """
    tail = (1 - confidence) / (2 * n_features)
    return max(CAUTION * stats.norm.isf(tail), stats.t.isf(tail, n_draws - 1))


def certain_top(values: np.ndarray, bars: np.ndarray, k: int, sign: int | None = None) -> bool:
    """Whether any values within one row's bars would have the same `k` largest.

    With a `sign`, only values of that sign count, so there may be fewer than `k`.

    >>> values, bars = np.array([5.0, -3.0, 2.5]), np.full(3, 0.5)
    >>> certain_top(values, bars, k=1), certain_top(values, bars, k=2)
    (True, False)
    >>> certain_top(values, bars, k=2, sign=1)
    True
    """
    sizes = abs(values) if sign is None else sign * values
    is_top = among_largest(sizes, k)
    if sign is not None:
        is_top &= sizes > 0
    weakest_inside = np.min((sizes - bars)[is_top], initial=np.inf)
    strongest_outside = np.max((sizes + bars)[~is_top], initial=-np.inf)
    if sign is None:
        return bool(weakest_inside > strongest_outside)
    # While there is room for one more, any value of that sign would get in.
    to_get_in = weakest_inside if is_top.sum() == k else 0
    return bool(weakest_inside > 0 and to_get_in > strongest_outside)
