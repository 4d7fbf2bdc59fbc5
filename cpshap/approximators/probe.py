"""The probe: a few extra model calls a row, which both test an explanation and correct it.

For exact Shapley values, the *contrast* v(S) - v(not S) is close to the values inside S minus those
outside, and equal to that when the model has no interactions of three or more features.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from cpshap.approximators.observation import Estimate, Observation
from cpshap.coalitions import draw
from cpshap.similarity import cosine

MAX_CALLS = 32
RIDGE = 1e-6


def draw_probe(n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Pairs from the Shapley kernel: 32 calls, or a quarter of all coalitions if that is fewer.

    A pair that says nothing new, because it repeats or follows from the others, is drawn again.
    """
    n_pairs = min(MAX_CALLS, 2**n_features // 4) // 2
    pairs = np.zeros((0, n_features), bool)
    while len(pairs) < n_pairs:
        drawn = draw(n_features, 1, rng)
        # A pair is stored as the one of its two coalitions that lacks the first feature.
        new_pair = drawn ^ drawn[:, :1]
        extended = np.unique(np.vstack([pairs, new_pair]), axis=0)
        full_rank = min(len(extended) + 1, n_features)
        if np.linalg.matrix_rank(signs(extended)) == full_rank:
            pairs = extended
    return pairs


def signs(pairs: np.ndarray) -> np.ndarray:
    """`signs @ values ≈ contrasts`: one equation a pair, and efficiency as the last."""
    return np.vstack([2.0 * pairs - 1, np.ones(pairs.shape[1])])


@lru_cache(maxsize=8)
def _solver(pairs: bytes, n_features: int, ridge: float) -> np.ndarray:
    """The matrix that turns unexplained contrasts into a correction that sums to zero.

    The pairs come as bytes because the cache cannot hash an array.
    """
    equations = signs(np.frombuffer(pairs, bool).reshape(-1, n_features))
    return np.linalg.pinv(equations - equations.mean(axis=1, keepdims=True), rtol=ridge).T


def corrected(values: np.ndarray, observed: Observation, ridge: float = RIDGE) -> np.ndarray:
    """The efficient values that fit the probe best and, among those, lie nearest to `values`."""
    n_features = values.shape[1]
    shortfall = observed.total - values.sum(axis=1)
    efficient = values + shortfall[:, None] / n_features
    unexplained = observed.contrasts - efficient @ signs(observed.probe).T
    return efficient + unexplained @ _solver(observed.probe.tobytes(), n_features, ridge)


def misfit(values: np.ndarray, observed: Observation, ridge: float) -> np.ndarray:
    """Several measures of how badly `values` predict the probe, shaped (rows, measures)."""
    predicted = values @ signs(observed.probe).T
    unit = _or_one(observed.spread)
    inside, outside = np.hsplit(observed.probed, 2)
    # An additive game has v(S) + v(not S) = v(all) + v(none); the rest is interaction.
    interaction = inside + outside - (observed.output + observed.base)[:, None]
    fitted = corrected(values, observed, ridge)
    from_probe_alone = corrected(0 * values, observed, ridge)
    length = _or_one(np.linalg.norm(values, axis=1))
    residual = np.linalg.norm(observed.contrasts - predicted, axis=1)
    return np.column_stack(
        [
            cosine(predicted, observed.contrasts),
            cosine(values, fitted),
            cosine(values, from_probe_alone),
            residual / unit,
            residual / length,
            np.linalg.norm(fitted, axis=1) / length,
            np.linalg.norm(interaction, axis=1) / unit,
            unit,
        ]
    )


def _or_one(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)


@dataclass(frozen=True)
class ProbeKernelShap:
    """Plain KernelSHAP on the probe's calls alone: the yardstick for what training adds."""

    VERSION: ClassVar[int] = 1

    ridge: float = RIDGE

    def __call__(self, observed: Observation) -> Estimate:
        values = corrected(np.zeros(observed.differs.shape), observed, self.ridge)
        no_hints = values[:, :0]
        return Estimate(values, error_hints=no_hints)
