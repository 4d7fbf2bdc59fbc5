"""How alike two explanations are, row by row. Every measure is at most 1, which is best.

The paper uses `cosine`, and leaves the choice to the user. The others are such choices.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import rankdata

Similarity = Callable[[np.ndarray, np.ndarray], np.ndarray]


def direction(values: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A zero row stays zero."""
    length = np.linalg.norm(values, axis=-1, keepdims=True)
    return values / np.where(length > 0, length, 1)


def cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosine of the angle: 1 for two zero rows, 0 if only one is zero.

    >>> cosine(np.array([[3.0, 4.0], [0.0, 0.0]]), np.array([[4.0, 3.0], [0.0, 0.0]]))
    array([0.96, 1.  ])
    """
    both_zero = ~np.any(a, axis=-1) & ~np.any(b, axis=-1)
    return np.where(both_zero, 1.0, (direction(a) * direction(b)).sum(axis=-1).clip(-1, 1))


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The rank correlation of the signed values, with ties sharing their mean rank."""
    middle = (a.shape[-1] + 1) / 2
    return cosine(rankdata(a, axis=-1) - middle, rankdata(b, axis=-1) - middle)


def top_k(a: np.ndarray, b: np.ndarray, k: int) -> np.ndarray:
    """The share of the `k` largest values, by size, that belong to the same features.

    Ties go to the earlier column.
    """
    in_a = among_largest(abs(a), k)
    in_b = among_largest(abs(b), k)
    return (in_a & in_b).sum(axis=-1) / min(k, a.shape[-1])


def among_largest(values: np.ndarray, k: int) -> np.ndarray:
    """Whether each value is one of the `k` largest in its row. Ties go to the earlier column."""
    return rankdata(-values, method="ordinal", axis=-1) <= k


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One minus the relative distance `|a - b| / (|a| + |b|)`, which also sees errors of scale.

    >>> distance(np.array([[3.0, 0.0]]), np.array([[1.0, 0.0]]))
    array([0.5])
    """
    gap = np.linalg.norm(a - b, axis=-1)
    length_a = np.linalg.norm(a, axis=-1)
    length_b = np.linalg.norm(b, axis=-1)
    return (1 - gap / np.where(gap > 0, length_a + length_b, 1)).clip(0, 1)


def same_reasons(a: np.ndarray, b: np.ndarray, k: int, sign: int = 1) -> np.ndarray:
    """The share that agree among the `k` largest positive values, or with `sign=-1` negative ones.

    A row with fewer such values has fewer reasons. The share is 1 only if the two sets are equal.

    >>> fast = np.array([[3, 2, -9], [3, 0, -9]])
    >>> same_reasons(fast, np.array([[1, 2, 0], [3, 2, 0]]), k=2)
    array([1. , 0.5])
    """
    in_a = among_largest(sign * a, k) & (sign * a > 0)
    in_b = among_largest(sign * b, k) & (sign * b > 0)
    n_shared = (in_a & in_b).sum(axis=-1)
    n_reasons = np.maximum(in_a.sum(axis=-1), in_b.sum(axis=-1))
    return np.where(n_reasons > 0, n_shared / np.maximum(n_reasons, 1), 1.0)


def to_angle(similarity: np.ndarray | float) -> np.ndarray:
    """The arccosine, continued in a straight line for measures that go below -1."""
    return np.arccos(np.clip(similarity, -1, 1)) + np.maximum(-1 - similarity, 0)


def from_angle(angle: np.ndarray) -> np.ndarray:
    """The inverse of `to_angle`."""
    return np.cos(np.clip(angle, 0, np.pi)) - np.maximum(angle - np.pi, 0)


@dataclass(frozen=True)
class Measure:
    """A similarity with its name and its lowest value. Calling it checks what it returns."""

    name: str
    function: Similarity
    lowest: float

    def __call__(self, fast: np.ndarray, true: np.ndarray) -> np.ndarray:
        found = np.asarray(self.function(fast.copy(), true.copy()), float)
        if found.shape != fast.shape[:-1]:
            raise ValueError(f"`similarity` returned shape {found.shape} for {len(fast)} rows.")
        is_valid = np.isfinite(found) & (found <= 1 + 1e-6)
        wrong = found[~is_valid]
        if wrong.size:
            raise ValueError(f"`similarity` must be finite and at most 1, but returned {wrong[0]}.")
        return np.minimum(found, 1)


def measure(similarity: str | Similarity) -> Measure:
    """A measure by its name, or from a function `(fast, true) -> one number a row`."""
    if callable(similarity):
        return Measure("own", similarity, lowest=-np.inf)
    named = {
        "cosine": Measure("cosine", cosine, lowest=-1.0),
        "spearman": Measure("spearman", spearman, lowest=-1.0),
        "distance": Measure("distance", distance, lowest=0.0),
    }
    if similarity in named:
        return named[similarity]
    if match := re.fullmatch(r"(top|positive|negative)([1-9]\d*)", str(similarity)):
        kind = match[1]
        k = int(match[2])
        if kind == "top":
            return Measure(similarity, partial(top_k, k=k), lowest=0.0)
        sign = -1 if kind == "negative" else 1
        return Measure(similarity, partial(same_reasons, sign=sign, k=k), lowest=0.0)
    raise ValueError(
        f"Unknown similarity {similarity!r}: choose from {list(named)}; 'top3', 'positive3' or "
        "'negative3', for any k; or a function."
    )
