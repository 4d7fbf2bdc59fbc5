"""The Gaussian process against its derivation in chapter 16, with every term listed."""

import numpy as np
from oracles import by_definition

from cpshap.approximators.gaussian_process import GaussianProcess, Kernel
from cpshap.coalitions import all_coalitions

D = 7
RNG = np.random.default_rng(0)
SINGLES, RATES, PRIOR = RNG.uniform(0.05, 0.5, (3, D))
KERNEL = Kernel(SINGLES[None], RATES[None], PRIOR[None], interaction=0.7, trust=2.0, noise=0.01)
SIGNS = np.vstack([np.ones(D), RNG.permutation(2.0 * all_coalitions(D)[1:60] - 1)[:20]])
CONTRASTS = RNG.normal(size=len(SIGNS))

SETS = all_coalitions(D)[all_coalitions(D).sum(axis=1) % 2 == 1]
SHARES = SETS / SETS.sum(axis=1, keepdims=True)


def terms(signs):
    return np.where(SETS, signs[:, None], 1).prod(axis=2)


def test_each_term_is_shared_equally_among_its_features():
    sizes = RNG.normal(size=len(SETS))
    values = by_definition(lambda kept: terms(2 * kept - 1) @ sizes / 2, np.ones((1, D)))
    np.testing.assert_allclose(values[0], sizes @ SHARES)


def test_values_variances_and_misses_are_those_of_the_listed_terms():
    alone = SETS * (SETS.sum(axis=1, keepdims=True) == 1)
    joint = np.cosh(RATES).prod() * np.where(SETS, np.tanh(RATES), 1).prod(axis=1) - alone @ RATES
    of_terms = np.diag(alone @ SINGLES + 0.7 * joint) + 2.0 * np.outer(alone @ PRIOR, alone @ PRIOR)
    seen = terms(SIGNS)
    covariance = seen @ of_terms @ seen.T + np.diag([0] + [0.01] * 20)
    cross = seen @ of_terms @ SHARES
    unknown = SHARES.T @ of_terms @ SHARES - cross.T @ np.linalg.solve(covariance, cross)

    process = GaussianProcess(KERNEL, SIGNS)
    values, misses = process.fit(CONTRASTS[None])
    np.testing.assert_allclose(values[0], cross.T @ np.linalg.solve(covariance, CONTRASTS), 1e-6)
    np.testing.assert_allclose(process.unknown[0], unknown.diagonal(), 1e-6)
    for pair in range(len(SIGNS)):
        rest = np.arange(len(SIGNS)) != pair
        weights = np.linalg.solve(covariance[rest][:, rest], covariance[rest, pair])
        assert np.isclose(misses[0, pair], CONTRASTS[pair] - weights @ CONTRASTS[rest], 1e-6)
