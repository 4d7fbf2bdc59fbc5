"""The eight models on which calls are counted, each hidden behind a plain function."""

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


def hidden_model(data: Dataset, seed: int, kind: str) -> tuple[Splits, Predict]:
    """A plain function of rows, so that nobody can read the model."""
    splits = datasets.split(data, seed)
    if kind == "XGBoost":
        trees = black_box(splits).get_booster()
        return splits, lambda rows: trees.inplace_predict(np.asarray(rows))
    network = MLPClassifier((64, 64), early_stopping=True, random_state=seed)
    network.fit(splits.train.to_numpy(), splits.y_train)
    return splits, lambda rows: network.predict_proba(np.asarray(rows))[:, 1]
