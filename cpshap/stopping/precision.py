"""When a sampled reference has had enough calls. No calibration can tell: it is the yardstick."""

import numpy as np

from cpshap.similarity import Measure
from cpshap.stopping import reaches
from cpshap.stopping.shaking import vouched_similarity


def is_precise_enough(
    measure: Measure,
    threshold: float | None,
    confidence: float,
    tolerance: float,
    values: np.ndarray,
    errors: np.ndarray,
) -> np.ndarray:
    """Whether each item can vouch for the threshold. Without one, its errors must be small."""
    if threshold is None:
        return np.linalg.norm(errors, axis=1) <= tolerance * np.linalg.norm(values, axis=1)
    return settles(measure, vouched_similarity(measure, values, errors, confidence), threshold)


def settles(measure: Measure, vouched: np.ndarray, threshold: float) -> np.ndarray:
    return reaches(vouched, threshold) & (not needs_exact_values(measure, threshold))


def needs_exact_values(measure: Measure, threshold: float) -> bool:
    """A sample can get a ranking exactly right, but not a direction or a distance."""
    return threshold == 1 and measure.name in ("cosine", "distance")
