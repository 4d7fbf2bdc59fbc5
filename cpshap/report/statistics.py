"""Compare methods over datasets by their ranks, as Demšar (2006) recommends and the paper does.

`widths` is always a frame with a row for each dataset and a column for each method. Less is better.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scikit_posthocs import posthoc_nemenyi_friedman
from scipy import stats

from cpshap.conformal import conformal_rank

LEVEL = 0.05
MIN_DATASETS = 5  # Both tests use large-sample distributions, which say little about fewer.


class TooFewDatasets(ValueError):
    """A test was asked of a table that is too short for it."""


class Friedman(NamedTuple):
    statistic: float
    p_value: float


def width_table(results: pd.DataFrame, methods: Sequence[str] | None = None) -> pd.DataFrame:
    """`widths` from rows of results, averaged over seeds.

    It has every dataset and, unless you name some `methods`, every method, in the rows' order.
    """
    means = results.groupby(["dataset", "method"]).mean_width.mean().unstack()
    columns = results.method.unique() if methods is None else methods
    return means.reindex(index=results.dataset.unique(), columns=columns).rename_axis(columns=None)


def mean_ranks(widths: pd.DataFrame) -> pd.Series:
    """Each method's rank within a dataset, averaged. The narrowest has rank 1, and ties share."""
    return checked(widths, "A mean rank", needed=1).rank(axis=1).mean()


def width_ratios(widths: pd.DataFrame, over: str | pd.Series = "baseline") -> pd.Series:
    """The geometric mean over datasets of each method's width, divided by that of `over`.

    `over` names a column, or gives a width for each dataset.
    """
    divisors = widths[over] if isinstance(over, str) else over.loc[widths.index]
    ratios = checked(widths.div(divisors, axis=0), "A ratio", needed=1)
    if not (np.isfinite(ratios) & (ratios > 0)).all(axis=None):
        raise ValueError("A geometric mean needs widths that are positive and finite.")
    return np.exp(np.log(ratios).mean())


def rank_correlation(ours: pd.Series, theirs: pd.Series) -> float:
    """Spearman's correlation over the datasets that both have."""
    shared = pd.DataFrame({"ours": ours, "theirs": theirs}).dropna()
    return float(checked(shared, "A rank correlation").corr("spearman").iloc[0, 1])


def friedman(widths: pd.DataFrame) -> Friedman:
    """Do the methods' mean ranks differ by more than chance? Corrected for ties."""
    checked(widths, "The Friedman test")
    if widths.shape[1] < 3:
        raise ValueError(f"The Friedman test needs at least 3 methods, not {widths.shape[1]}.")
    if (widths.nunique(axis=1) == 1).all():  # The correction for ties would divide 0 by 0.
        return Friedman(statistic=0.0, p_value=1.0)
    widths_by_method = widths.to_numpy().T
    statistic, p_value = stats.friedmanchisquare(*widths_by_method)
    return Friedman(statistic=float(statistic), p_value=float(p_value))


def nemenyi(widths: pd.DataFrame) -> pd.DataFrame:
    """The p-value for each pair of methods, allowing for the number of pairs."""
    return posthoc_nemenyi_friedman(checked(widths, "The Nemenyi test"))


def critical_difference(widths: pd.DataFrame, level: float = LEVEL) -> float:
    """The gap between two mean ranks beyond which the Nemenyi test tells them apart."""
    n_datasets, n_methods = checked(widths, "The critical difference").shape
    spread = np.sqrt(n_methods * (n_methods + 1) / (12 * n_datasets))
    return float(stats.studentized_range.ppf(1 - level, n_methods, np.inf) * spread)


def coverage_quantile(level: float, n_calibration: ArrayLike, n_test: ArrayLike) -> np.ndarray:
    """The `level` quantile, over random splits, of the test coverage at 95% confidence.

    There is one quantile for each pair of sizes. Without ties, the number of covered test rows is
    Beta-binomial. Ties can only raise that number.
    """
    sizes, which = np.unique(np.c_[n_calibration, n_test], axis=0, return_inverse=True)
    quantiles = []
    for calibration_size, test_size in sizes.tolist():
        rank = conformal_rank(calibration_size, 0.95)
        n_covered = np.arange(test_size + 1)
        chances = stats.betabinom.pmf(n_covered, n=test_size, a=rank, b=calibration_size + 1 - rank)
        quantiles.append(np.searchsorted(chances.cumsum(), level) / test_size)
    return np.array(quantiles)[which]


def checked(widths: pd.DataFrame, purpose: str, needed: int = MIN_DATASETS) -> pd.DataFrame:
    """`widths` itself, if it is complete and has enough datasets for `purpose`."""
    if len(widths) < needed:
        noun = "datasets" if needed > 1 else "dataset"
        raise TooFewDatasets(
            f"{purpose} needs at least {needed} {noun}, and this table has "
            f"{len(widths)}. `python -m cpshap download` fetches more."
        )
    gaps = widths.index[widths.isna().any(axis=1)]
    if len(gaps):
        raise ValueError(f"Some methods have no width on: {', '.join(map(str, gaps))}.")
    return widths
