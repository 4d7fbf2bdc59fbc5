"""A cheap imitation of a game whose worths are probabilities.

The logistic function makes features interact even when their log-odds simply add up. So the proxy
imitates the log-odds, by single and pairwise effects, and passes them through that function. It
costs no model calls, so a large sample gives its Shapley values. The Gaussian process then has only
what the proxy misses left to explain.

A pair's two log-odds are `even + odd` and `even - odd`. Single effects make up the odd part, and
pairwise effects the even part.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cpshap.approximators.gaussian_process import inverses, times
from cpshap.sampling import PairedSample

FREE_PAIRS_A_PAIR = 16  # The proxy's own sample is so many times the paid one, or the features.
LEVEL_VARIANCE = 10  # Of the even part's constant, which is left almost free.
EFFICIENCY_WEIGHT = 1e4  # Of the pair of everyone and no one, beside 1 for all the others.
LARGEST_LOG_ODDS = 60  # Its exponential must fit in single precision.
RANDOM_STREAM = 6


class Proxy(NamedTuple):
    contrasts: np.ndarray  # (items, pairs): the proxy's, on the paid pairs.
    held_out_contrasts: np.ndarray  # The same, each with its own pair's influence taken out.
    values: np.ndarray  # (items, features): its Shapley values.
    variance: np.ndarray  # Of those, which come from a sample too.


def fit_proxy(
    signs: np.ndarray,
    shares: np.ndarray,
    even: np.ndarray,
    single_effects: np.ndarray,
    odd_without_own_pull: np.ndarray,
    *,
    ridge: float,
    most_pairs: int,
    seed: int,
) -> Proxy:
    """The caller has fitted the odd part. `shares` says how much each feature has mattered."""
    n_pairs, d = signs.shape

    # Kernel ridge regression of the even part. The square holds every product of two features.
    weighted = signs * shares[:, None]
    squares = (shares**2).sum(axis=1)[:, None, None]
    covariance = (weighted @ signs.T) ** 2 - squares + LEVEL_VARIANCE
    inverse = inverses(covariance + ridge * np.eye(n_pairs))
    coefficients = times(inverse, even)
    fitted_even = even - ridge * coefficients
    held_out_even = even - coefficients / inverse.diagonal(axis1=1, axis2=2)
    level = LEVEL_VARIANCE * coefficients.sum(axis=1, keepdims=True)
    pairwise_effects = (weighted.mT * coefficients[:, None]) @ weighted * (1 - np.eye(d))

    # KernelSHAP on the proxy, in single precision for speed.
    n_free = min(FREE_PAIRS_A_PAIR * max(n_pairs, d), most_pairs)
    free_signs, solver = _free_sample(d, n_free, seed)
    free_even = np.vecdot(free_signs @ pairwise_effects.astype(np.float32), free_signs)
    free_odd = times(free_signs, single_effects.astype(np.float32))
    free_contrasts = _contrast(free_even + level.astype(np.float32), free_odd)
    values = times(solver, free_contrasts)
    variance = times(solver**2, (free_contrasts - times(free_signs, values)) ** 2)
    has_every_pair = len(free_signs) == 2 ** (d - 1)

    return Proxy(
        contrasts=_contrast(fitted_even, times(signs, single_effects)),
        held_out_contrasts=_contrast(held_out_even, odd_without_own_pull),
        values=values,
        variance=np.zeros_like(variance) if has_every_pair else variance,
    )


def _contrast(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
    """logistic(even + odd) - logistic(even - odd), in a form that keeps its digits near 0 and 1."""
    exp_even = np.exp(even.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    exp_odd = np.exp(odd.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    return (exp_odd - 1 / exp_odd) / (exp_even + 1 / exp_even + exp_odd + 1 / exp_odd)


@lru_cache(maxsize=32)
def _free_sample(d: int, n_pairs: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Signs of many pairs, and the matrix that turns their contrasts into KernelSHAP's values."""
    pairs, weights = PairedSample(d, np.random.default_rng([seed, RANDOM_STREAM])).grow(n_pairs)
    signs = np.vstack([np.ones(d), 2.0 * pairs - 1])
    weighted = signs.T * np.append(EFFICIENCY_WEIGHT, weights)
    solver = np.linalg.solve(weighted @ signs, weighted)
    return signs.astype(np.float32), solver.astype(np.float32)
