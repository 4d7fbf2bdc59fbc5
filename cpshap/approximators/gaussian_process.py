"""A Gaussian process over contrasts, whose own Shapley values are known exactly.

A coalition is a vector of `signs`: +1 for a feature inside it, and -1 outside. Its *contrast*,
v(S) - v(not S), is a sum of terms, one for each set of an odd number of features. The process gives
each term a random size, larger for the features that have mattered so far. Plain KernelSHAP keeps
the single features alone, and sees the other terms as noise.

"The growing sample" in CONTRIBUTING.md derives it, under the names used here. Each item has a
process of its own, so the first axis of most arrays is the item.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# Gauss-Legendre quadrature for the mean of a function over -1 to 1.
NODES, _LENGTHS = np.polynomial.legendre.leggauss(6)
NODE_WEIGHTS = _LENGTHS / 2
LARGEST_RATE = 0.6  # Keeps the integrands smooth enough for so few nodes.
EFFICIENCY_NOISE = 1e-9  # Next to none: the values must sum to the first contrast.


@dataclass(frozen=True)
class Kernel:
    """How large each item's terms are expected to be, before any model call."""

    singles: np.ndarray  # (items, features): the variance of each feature's own term.
    rates: np.ndarray  # (items, features): how readily each feature joins an interaction.
    prior: np.ndarray  # (items, features): the direction of the fast values, or zeros.
    interaction: float
    trust: float
    noise: float


class Fit(NamedTuple):
    values: np.ndarray  # (items, features)
    misses: np.ndarray  # (items, pairs): by how much the other pairs mispredict each contrast.


class GaussianProcess:
    """`signs` is shaped (pairs, features). The first pair is everyone and no one."""

    def __init__(self, kernel: Kernel, signs: np.ndarray) -> None:
        # An additive term is its own Shapley value, so one array serves in both covariances.
        along_prior = signs @ kernel.prior[..., None]
        additive = signs * kernel.singles[:, None]
        additive += kernel.trust * along_prior * kernel.prior[:, None]

        agreement = (signs * kernel.rates[:, None]) @ signs.T
        noise = np.diag([EFFICIENCY_NOISE] + [kernel.noise] * (len(signs) - 1))
        joint = _sinh(agreement) - agreement
        covariance = additive @ signs.T + kernel.interaction * joint + noise
        cross = additive + kernel.interaction * joint_cross(kernel.rates, signs)
        before = kernel.singles + kernel.trust * kernel.prior**2
        before += kernel.interaction * joint_variance(kernel.rates)

        self.inverse = inverses(covariance)
        self.precision = self.inverse.diagonal(axis1=1, axis2=2)
        self.gain = self.inverse @ cross  # (items, pairs, features)
        self.unknown = (before - (self.gain * cross).sum(axis=1)).clip(min=0)

    def fit(self, contrasts: np.ndarray) -> Fit:
        values = times(self.gain.mT, contrasts)
        misses = times(self.inverse, contrasts) / self.precision
        return Fit(values, misses)

    def variance(self, misses: np.ndarray) -> np.ndarray:
        """Of each value. The kernel says how much is unknown, and the misses set its scale."""
        scale = np.mean(misses**2 * self.precision, axis=1, keepdims=True)
        return scale * self.unknown


def joint_cross(rates: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The interactions' covariance between each contrast and each value."""
    rates = rates[:, None]
    slopes = np.tanh(rates)
    height = np.cosh(rates).prod(axis=2, keepdims=True)
    scaled = NODES[:, None] * slopes  # x * slopes at each node x: (items, nodes, features)
    # The product of 1 + scaled * signs over all the features, as a sum of logarithms.
    even_part = np.log1p(-(scaled**2)).sum(axis=2) / 2
    products = np.exp(signs @ np.arctanh(scaled).mT + even_part[:, None])  # (items, pairs, nodes)
    # A feature's own factor is divided out: s / (1 + a s) = (s - a) / (1 - a^2) for a sign s.
    weights = height * slopes * NODE_WEIGHTS[:, None] / (1 - scaled**2)
    return signs * (products @ weights - rates) - products @ (weights * scaled)


def joint_variance(rates: np.ndarray) -> np.ndarray:
    """The interactions' variance of each value. It is the same integral, taken twice."""
    slopes = np.tanh(rates)
    height = np.cosh(rates).prod(axis=1, keepdims=True)
    factors = 1 + np.outer(NODES, NODES).reshape(-1, 1) * slopes[:, None]
    products_of_others = factors.prod(axis=2, keepdims=True) / factors
    mean_product = np.outer(NODE_WEIGHTS, NODE_WEIGHTS).ravel() @ products_of_others
    return height * slopes * mean_product - rates


def _sinh(numbers: np.ndarray) -> np.ndarray:
    """By way of `exp`, which NumPy computes several times faster."""
    growth = np.exp(numbers)
    return (growth - 1 / growth) / 2


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each item's matrix, or one for all, times the item's vector."""
    return (matrices @ vectors[..., None])[..., 0]


def inverses(matrices: np.ndarray) -> np.ndarray:
    """Of positive definite matrices, by their Cholesky factors: twice as fast as `inv`."""
    inverse_factors = np.array([lapack.dtrtri(lapack.dpotrf(one.T)[0])[0] for one in matrices])
    return inverse_factors @ inverse_factors.mT
