"""The job on which the one call and its peers are compared: a black box, a background and rows."""

from dataclasses import dataclass
from typing import Self

import joblib
import numpy as np
import pandas as pd

from benchmarks.black_boxes import Predict, hidden_model
from cpshap import datasets
from cpshap.experiment import black_box
from cpshap.experiment.jobs import cache_folder
from cpshap.game import masking_game
from cpshap.reference import Reference

BACKGROUND_ROWS = 100
MOST_ROWS = 10_000
JUDGED_ROWS = 400  # The first so many rows get true values.
TRUTH_ERROR = 0.015  # A tenth of the angle that a cosine of 0.99 allows.
TRUTH_SEED = 99


@dataclass(frozen=True)
class Workload:
    predict: Predict
    background: np.ndarray
    rows: np.ndarray  # In random order, and all different. A batch is the first so many.
    true_values: np.ndarray

    @classmethod
    def of(cls, name: str, kind: str) -> Self:
        data = datasets.load(name)
        splits, predict = hidden_model(data, seed=0, kind=kind)
        background = splits.train[:BACKGROUND_ROWS]
        others = [splits.train[BACKGROUND_ROWS:], splits.calibration, splits.test]
        rows = _distinct_rows(pd.concat(others).to_numpy())
        judged = pd.DataFrame(rows[:JUDGED_ROWS], columns=background.columns)
        # For the true values alone we may read the trees, which is much quicker.
        model = black_box(splits) if kind == "XGBoost" else predict
        remembered = joblib.Memory(cache_folder(), verbose=0).cache(_true_values, ignore=["model"])
        true_values = remembered(model, kind, judged, background)
        return cls(predict, background.to_numpy(), rows, true_values)


def _distinct_rows(table: np.ndarray) -> np.ndarray:
    """A repeated row would cost us nothing, so there are none.

    Where the table is too short, it is filled up with rows that have one cell of another row.
    """
    rng = np.random.default_rng(0)
    rows = np.unique(table, axis=0)
    while (n_missing := MOST_ROWS - len(rows)) > 0:
        new = rng.choice(table, n_missing)
        columns = rng.integers(table.shape[1], size=n_missing)
        donors = rng.integers(len(table), size=n_missing)
        new[np.arange(n_missing), columns] = table[donors, columns]
        rows = np.unique(np.vstack([rows, new]), axis=0)
    return rng.permutation(rows)[:MOST_ROWS]


def _true_values(
    model: object, kind: str, rows: pd.DataFrame, background: pd.DataFrame
) -> np.ndarray:
    """Plain orders, with no surrogate. `kind` stands for the model in the cache's key."""

    def is_precise(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(errors, axis=1) <= TRUTH_ERROR * np.linalg.norm(values, axis=1)

    game = masking_game(model, rows, background=background)
    return Reference(game, TRUTH_SEED).refine(rows, is_precise).values
