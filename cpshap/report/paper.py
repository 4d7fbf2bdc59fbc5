"""The published figures that the book compares itself with.

A. Alkhatib, H. Boström and U. Johansson, "Estimating Quality of Approximated Shapley Values Using
Conformal Prediction", COPA 2024, PMLR 230:158-174,
https://proceedings.mlr.press/v230/alkhatib24a.html. The numbers are theirs; the names of datasets
and methods are ours.
"""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cpshap.report.statistics import width_table


def table1() -> pd.DataFrame:
    """The paper's Table 1: mean interval widths at 95% confidence, datasets by methods."""
    return pd.read_csv(Path(__file__).with_name("paper_table1.csv"), index_col="dataset")


def like_table1(results: pd.DataFrame, methods: Sequence[str] | None = None) -> pd.DataFrame:
    """Our mean widths on the datasets of Table 1, in its order, and by default for its methods."""
    published = table1()
    widths = width_table(results, list(published.columns) if methods is None else methods)
    return widths.loc[published.index[published.index.isin(widths.index)]]


def accuracy() -> pd.Series:
    """FastSHAP's accuracy by dataset, from the authors' conference talk.

    The talk does not name the measure. The same ten numbers are Spearman correlations with the
    reference values in Alkhatib and Boström's FF-SHAP paper (SCAI 2024).
    """
    return pd.read_csv(Path(__file__).with_name("paper_accuracy.csv"), index_col="dataset").spearman
