"""The eight models on which calls are counted, each hidden behind a plain function."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neural_network import MLPClassifier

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
THRESHOLDS = (0.95, 0.99)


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
    network = MLPClassifier((64, 64), early_stopping=True, random_state=seed)
    network.fit(splits.train.to_numpy(), splits.y_train)
    return splits, lambda rows: network.predict_proba(np.asarray(rows))[:, 1]
