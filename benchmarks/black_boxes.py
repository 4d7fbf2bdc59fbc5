"""The models on which calls are counted, each hidden behind a plain function."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from cpshap import datasets
from cpshap.datasets import Dataset, Splits
from cpshap.experiment import black_box

Predict = Callable[[ArrayLike], np.ndarray]
CASES = (
    *((name, "XGBoost") for name in ("churn", "bank32nh", "heloc", "jm1", "satellite")),
    ("waveform_5000", "XGBoost"),
    ("churn", "network"),
    ("heloc", "network"),
)
# No setting of `explain` was chosen with these in view. Keep it so.
HELD_OUT_CASES = (("higgs", "network"), ("elevators", "forest"))
ONE_CALL_CASES = (
    *CASES,
    ("waveform_5000", "SVC"),
    ("telco_customer_churn", "pipeline"),
    *HELD_OUT_CASES,
)
THRESHOLDS = (0.95, 0.99)
SVC_ROWS = 1000


class Counted:
    """A model that counts the rows that it is sent, and the seconds that it takes."""

    def __init__(self, predict: Predict) -> None:
        self._predict = predict
        self.reset()

    def reset(self) -> None:
        self.calls = 0
        self.seconds = 0.0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        started = time.thread_time()
        outputs = self._predict(rows)
        self.seconds += time.thread_time() - started
        self.calls += len(rows)
        return outputs


def case_name(dataset: str, kind: str) -> str:
    return dataset if kind == "XGBoost" else f"{dataset}, {kind}"


def hidden_model(data: Dataset, seed: int, kind: str) -> tuple[Splits, Predict]:
    """A plain function of rows, so that nobody can read the model."""
    splits = datasets.split(data, seed)
    if kind == "XGBoost":
        trees = black_box(splits).get_booster()
        return splits, lambda rows: trees.inplace_predict(np.asarray(rows))
    if kind == "SVC":
        return splits, _support_vector_scores(splits)
    model = MLPClassifier((64, 64), early_stopping=True, random_state=seed)
    if kind == "forest":
        model = RandomForestClassifier(30, max_depth=10, random_state=seed)
    if kind == "pipeline":
        splits = _with_numbered_categories(splits, data.features)
        is_category = (data.features.dtypes == "category").to_list()
        one_hot = (OneHotEncoder(sparse_output=False), is_category)
        model = make_pipeline(make_column_transformer(one_hot, remainder=StandardScaler()), model)
    model.fit(splits.train.to_numpy(), splits.y_train)
    return splits, lambda rows: model.predict_proba(np.asarray(rows))[:, 1]


def _support_vector_scores(splits: Splits) -> Predict:
    """An SVC's `decision_function` as a matrix product, which is several times quicker."""
    gamma = 1 / splits.train.shape[1]
    model = SVC(gamma=gamma).fit(splits.train[:SVC_ROWS].to_numpy(), splits.y_train[:SVC_ROWS])

    def scores(rows: ArrayLike) -> np.ndarray:
        parts = np.array_split(np.asarray(rows), 1 + len(np.asarray(rows)) // 512)
        kernels = (rbf_kernel(part, model.support_vectors_, gamma) for part in parts)
        return np.hstack([kernel @ model.dual_coef_[0] for kernel in kernels]) + model.intercept_

    return scores


def _with_numbered_categories(splits: Splits, features: pd.DataFrame) -> Splits:
    """The same rows with the table's own columns. The peers take numbers, and no text."""
    numbered = features.apply(
        lambda column: column.cat.codes if column.dtype == "category" else column.fillna(0)
    ).astype(float)
    return Splits(
        train=numbered.loc[splits.train.index],
        calibration=numbered.loc[splits.calibration.index],
        test=numbered.loc[splits.test.index],
        y_train=splits.y_train,
        y_calibration=splits.y_calibration,
        y_test=splits.y_test,
    )
