"""What a similarity could be, when one of the two explanations is known only up to its errors.

A measure may be any function, so there is no formula. Instead we *shake* the values: add random
errors of the given standard sizes, and measure again. The shakes are the same for every row, so a
row's result does not depend on the rows beside it.
"""

from typing import NamedTuple

import numpy as np

from cpshap.coalitions import batches
from cpshap.similarity import Similarity, from_angle, to_angle

SHAKES = 48
CELLS_AT_ONCE = 2**15
# Errors are enlarged before we vouch for a similarity. They are estimates themselves, and a sample
# that has missed a rare, large effect also underrates its error.
CAUTION = 1.5


def shaken_similarities(
    measure: Similarity,
    fast: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    strengths: np.ndarray | float = 1,
) -> np.ndarray:
    """The similarity of `fast` to each shake of `values`, shaped (rows, shakes).

    `strengths` multiplies the errors. It is one number, or one for each shake.
    """
    n_rows, d = values.shape
    shakes = np.random.default_rng(0).standard_normal((SHAKES, d)) * np.reshape(strengths, (-1, 1))
    found = np.empty((n_rows, SHAKES))
    for part in batches(n_rows, CELLS_AT_ONCE // d):
        shaken = (values[part, None] + errors[part, None] * shakes).reshape(-1, d)
        found[part] = measure(fast[part].repeat(SHAKES, axis=0), shaken).reshape(-1, SHAKES)
    return found


def vouched_similarity(measure: Similarity, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A similarity to the true values that a sampled reference is all but sure to have."""
    return shaken_similarities(measure, values, values, errors, CAUTION).min(axis=1)


class Range(NamedTuple):
    lowest: np.ndarray
    highest: np.ndarray


def plausible_similarity(
    measure: Similarity, fast: np.ndarray, reference: np.ndarray, errors: np.ndarray
) -> Range:
    """Where the similarity of `fast` to the true values may lie, given the reference's errors.

    The range holds the measured similarity and the middle half of the shaken ones. For a row
    without errors, it is the measured similarity alone.
    """
    measured = measure(fast, reference)
    found = Range(measured.copy(), measured.copy())
    rough = np.flatnonzero(errors.any(axis=1))
    if len(rough):
        shaken = shaken_similarities(measure, fast[rough], reference[rough], errors[rough])
        low, high = np.quantile(shaken, [0.25, 0.75], axis=1, method="nearest")
        lowest = np.minimum(low, measured[rough])
        # Shaking adds to the reference's error. Taking that error away could do as much good.
        mirrored = from_angle(2 * to_angle(measured[rough]) - to_angle(lowest))
        found.lowest[rough] = lowest
        found.highest[rough] = np.max([high, mirrored, measured[rough]], axis=0)
    return found
