"""Exact values for sums of trees: `cpshap.explain`, checks included, beside two exact peers."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from itertools import product

import numpy as np
import pandas as pd
import shap
from lightgbm import LGBMRegressor
from sklearn.base import RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor
from woodelf import WoodelfExplainer
from xgboost import XGBRegressor

import cpshap
from benchmarks.measuring import Figure, timed
from cpshap import datasets
from cpshap.experiment import one_thread

DATASETS = ("heloc", "bank32nh", "elevators")
MODELS = {
    "XGBoost": XGBRegressor(n_jobs=1),
    "LightGBM": LGBMRegressor(n_jobs=1, verbose=-1),
    "forest": RandomForestRegressor(10, random_state=0),  # Fully grown.
}
BATCHES = (1, 1000)
BACKGROUND_ROWS = 100
# Each peer with its options. On a deep forest, `shap`'s values may fail its own check.
PEERS = {
    "TreeExplainer": (shap.TreeExplainer, {"check_additivity": False}),
    "WOODELF": (WoodelfExplainer, {}),
}
TARGETS = {
    "XGBoost, 1000 rows: speed over TreeExplainer": ">= 10",
    "XGBoost, 1000 rows: speed over WOODELF": ">= 2",
    "forest, 1000 rows: speed over TreeExplainer": ">= 1",
}


def trees() -> Iterator[Figure]:
    """Seconds on one thread over 100 background rows. Each includes reading the model."""
    for name, kind in product(DATASETS, MODELS):
        splits = datasets.split(datasets.load(name), seed=0)
        model = clone(MODELS[kind]).fit(splits.train, splits.y_train)
        for n_rows in BATCHES:
            with one_thread():
                found = _compare(model, splits.test[:n_rows], splits.train[:BACKGROUND_ROWS])
            for what, value in found.items():
                measure = f"{kind}, {n_rows} rows: {what}"
                yield Figure(name, measure, value, TARGETS.get(measure, ""))


def _compare(
    model: RegressorMixin, rows: pd.DataFrame, background: pd.DataFrame
) -> dict[str, float]:
    def by_peer(name: str) -> np.ndarray:
        peer, options = PEERS[name]
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # Progress bars.
            return peer(model, background).shap_values(rows, **options)

    ours, result = timed(lambda: cpshap.explain(model, rows, background=background, progress=False))
    assert result.exact.all()
    found = {"seconds": ours}
    for name in PEERS:
        seconds, values = timed(by_peer, name, repeats=1)
        found[f"speed over {name}"] = seconds / ours
        found[f"largest gap to {name}"] = abs(values - result.values).max()
    return found
