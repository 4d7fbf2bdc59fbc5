"""Choosing pairs of coalitions that are unlike each other, so that each one says something new."""

from functools import lru_cache

import numpy as np

from cpshap.coalitions import of_sizes
from cpshap.sampling import pair_sizes

RANDOM_STREAM = 5


def spread_pairs(given: np.ndarray, count: int, candidates: int, seed: int) -> np.ndarray:
    """One coalition of each pair: the `given` ones, then `count` others. No pair comes twice.

    Each new pair is the one among `candidates` random ones that overlaps least with the earlier.
    """
    return _spread_pairs(given.tobytes(), given.shape[1], count, candidates, seed)


@lru_cache(maxsize=32)
def _spread_pairs(given: bytes, d: int, count: int, candidates: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, RANDOM_STREAM])
    sizes, sides, unused = pair_sizes(d)
    # Each size is due again after a fixed wait, so the sizes keep their proportions at every step.
    waits = np.sqrt(sizes * (d - sizes)) / sides
    due = rng.random(len(sizes)) * waits

    known = np.frombuffer(given, bool).reshape(-1, d)
    signs = np.vstack([2.0 * known - 1, np.zeros((count, d))])
    for index in range(len(signs)):
        if index >= len(known):
            size = sizes[np.where(unused > 0, due, np.inf).argmin()]
            signs[index] = _least_alike(signs[:index], size, candidates, rng)
        size = int(d - abs(signs[index].sum())) // 2
        if size:  # The pair of everyone and no one has no turn.
            unused[size - 1] -= 1
            due[size - 1] += waits[size - 1]
    return signs > 0


def _least_alike(
    earlier: np.ndarray, size: int, candidates: int, rng: np.random.Generator
) -> np.ndarray:
    """The signs of a coalition of this size that is in none of the `earlier` pairs."""
    d = earlier.shape[1]
    while True:
        drawn = 2.0 * of_sizes(d, np.full(candidates, size), rng) - 1
        is_new = abs(drawn @ earlier.T).max(axis=1) < d
        if is_new.any():
            overlaps = (drawn - drawn.mean(axis=1, keepdims=True)) @ earlier.T
            return drawn[np.where(is_new, (overlaps**2).sum(axis=1), np.inf).argmin()]
