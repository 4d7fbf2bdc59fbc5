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
    margin: np.ndarray  # How far that may be off.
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
    # The correction varies with the draw. A row that stands for itself alone adds nothing to that.
    squares = weights * (weights - 1) * (misses - correction[sizes.player]) ** 2
    # A few rows may hold most of the error, and a small draw often misses them. Their bars tell.
    undrawn = (weights == 0) & np.isfinite(sizes.margin)
    by_bars = np.where(undrawn, sizes.margin / BAR_OVER_ERROR, 0) ** 2
    rows_a_drawn_row = sizes.mean(weights, weights)
    variance = np.maximum(sizes.by_player(squares), sizes.by_player(by_bars) * rows_a_drawn_row)
    standard_error = np.sqrt(variance) / sizes.by_player(weights)
    of_the_draw = stats.t.isf((1 - confidence) / 2, FEWEST_AUDITED - 1) * standard_error
    # All rows are sampled along the same orders, so their margins may all point one way.
    below = of_the_draw + sizes.mean(np.minimum(sizes.margin, sizes.size), weights)
    above = of_the_draw + sizes.mean(sizes.margin, weights)

    ends = {"mean": mean, "lower": mean - below, "upper": mean + above}
    frame = pd.DataFrame(ends, names).clip(lower=0)
    kind = "corrected by the audit" if has_audit.all() else "an estimate"
    title = f"{100 * confidence:g}% interval, {kind}" if above.any() else "no sampling error"
    return frame.sort_values("mean", ascending=False, kind="stable").rename_axis(columns=title)
