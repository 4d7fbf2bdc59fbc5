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
USUAL_CONFIDENCE = 0.95  # The one that `CAUTION` is for.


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


def vouched_similarity(
    measure: Similarity, values: np.ndarray, errors: np.ndarray, confidence: float
) -> np.ndarray:
    """An estimate of the similarity to the true values that a sample has, at this confidence.

    The chance of a larger error falls at least exponentially, so the caution grows with the
    logarithm of the risk.
    """
    caution = 1 + (CAUTION - 1) * np.log(1 - confidence) / np.log(1 - USUAL_CONFIDENCE)
    return shaken_similarities(measure, values, values, errors, caution).min(axis=1)


class Range(NamedTuple):
    lowest: np.ndarray
    highest: np.ndarray


def plausible_similarity(
    measure: Similarity, fast: np.ndarray, reference: np.ndarray, errors: np.ndarray
) -> Range:
    """Where the similarity of `fast` to the true values may lie, given the reference's errors.

    The reference's error acts on the measured angle in two ways. It adds a *bias*, since two
    independent errors add up, and a *spread* around that. We take the true angle to be at
    most the measured one plus the spread, and at least the measured one less both. The spread is
    only a quartile's: calibration averages over many rows, so it needs no bound for each. A row
    without errors has its measured similarity alone.
    """
    measured = measure(fast, reference)
    bias = np.zeros(len(measured))
    spread = np.zeros(len(measured))
    angle = to_angle(measured)
    rough = np.flatnonzero(errors.any(axis=1))
    if len(rough):
        shaken = shaken_similarities(measure, fast[rough], reference[rough], errors[rough])
        low, middle, high = np.quantile(to_angle(shaken), [0.25, 0.5, 0.75], axis=1)
        bias[rough] = np.maximum(middle - angle[rough], 0)
        spread[rough] = np.maximum(high - middle, middle - low)
    # Going to an angle and back would round a similarity such as 4/5 off its threshold.
    return Range(
        lowest=np.where(spread > 0, from_angle(angle + spread), measured),
        highest=np.where(spread + bias > 0, from_angle(angle - spread - bias), measured),
    )
