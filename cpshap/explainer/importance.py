"""Each player's mean absolute value over a batch, with an interval.

Errors do not cancel in such a mean: noise makes a small value larger, and a surrogate can overrate
one feature in every row. So the audited rows, a random draw, measure how far the other rows'
values are off. This is prediction-powered inference (Angelopoulos et al., 2023).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

# A player with fewer audited values than this gets no correction, since a few would be too noisy.
FEWEST_AUDITED = 30
BAR_OVER_ERROR = 4  # Roughly, since a bar holds together with all the others of its row.


class Audited(NamedTuple):
    """What an audit knows about the mean of a batch. It has an entry for each row."""

    rough_values: np.ndarray  # What the row would have got, if it had not been drawn.
    stands_for: np.ndarray  # For how many rows its own `values` speak. That is 0 if not drawn.


@dataclass(frozen=True)
class Sizes:
    """Every value of a batch, in one line. Each array has an entry for each."""

    player: np.ndarray  # Its position among the players' names.
    size: np.ndarray  # The absolute value.
    margin: np.ndarray  # How far that may be off. For a row that was not drawn, it is its bar.
    rough_size: np.ndarray
    stands_for: np.ndarray

    def by_player(self, numbers: np.ndarray) -> np.ndarray:
        return np.bincount(self.player, numbers)

    def mean(self, numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weighted = np.multiply(weights, numbers, out=np.zeros(len(numbers)), where=weights > 0)
        return self.by_player(weighted) / self.by_player(weights)


def importance_of(sizes: Sizes, names: pd.Index, confidence: float) -> pd.DataFrame:
    has_audit = sizes.by_player(sizes.stands_for > 1) >= FEWEST_AUDITED
    weights = np.where(has_audit[sizes.player], sizes.stands_for, 1)
    rough = np.where(has_audit[sizes.player], sizes.rough_size, sizes.size)

    misses = sizes.size - rough
    correction = sizes.mean(misses, weights)
    mean = sizes.mean(rough, np.ones(len(rough))) + correction
    of_the_draw = _reach_of_the_draw(sizes, weights, misses - correction[sizes.player], confidence)
    # All rows are sampled along the same orders, so their margins may all point one way.
    below = of_the_draw + sizes.mean(np.minimum(sizes.margin, sizes.size), weights)
    above = of_the_draw + sizes.mean(sizes.margin, weights)

    ends = {"mean": mean, "lower": mean - below, "upper": mean + above}
    frame = pd.DataFrame(ends, names).clip(lower=0)
    kind = "corrected by the audit" if has_audit.all() else "an estimate"
    title = f"{100 * confidence:g}% interval, {kind}" if above.any() else "no sampling error"
    return frame.sort_values("mean", ascending=False, kind="stable").rename_axis(columns=title)


def _reach_of_the_draw(
    sizes: Sizes, weights: np.ndarray, deviations: np.ndarray, confidence: float
) -> np.ndarray:
    """How far each player's correction could be off, because other rows could have been drawn.

    A drawn row that stands for w rows, and deviates by e from the mean miss, adds w (w - 1) e^2 to
    the variance of the total. Had all rows' deviations been known, that would be about w times the
    sum of e^2 over the undrawn rows. We take the larger, with each undrawn e guessed from its bar,
    since a small draw often misses the few rows that hold most of the error.
    """
    by_the_drawn = sizes.by_player(weights * (weights - 1) * deviations**2)
    is_undrawn = (weights == 0) & np.isfinite(sizes.margin)
    guesses = np.where(is_undrawn, sizes.margin / BAR_OVER_ERROR, 0)
    by_the_undrawn = sizes.mean(weights, weights) * sizes.by_player(guesses**2)
    standard_error = np.sqrt(np.maximum(by_the_drawn, by_the_undrawn)) / sizes.by_player(weights)
    # Student's factor for the smallest draw that we accept is safe for any larger one.
    return stats.t.isf((1 - confidence) / 2, FEWEST_AUDITED - 1) * standard_error
