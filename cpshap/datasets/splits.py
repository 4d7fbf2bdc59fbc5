"""Split a dataset 60/20/20 and turn it into the standardised matrix that the models see."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from cpshap.datasets.loading import Dataset

# XGBoost refuses these three characters in the names of columns.
_XGBOOST_SAFE = str.maketrans({"[": "(", "]": ")", "<": " lt "})


@dataclass(frozen=True, eq=False)
class Splits:
    """Three float64 tables with the same columns, indexed by the dataset's row numbers."""

    train: pd.DataFrame
    calibration: pd.DataFrame
    test: pd.DataFrame
    y_train: np.ndarray
    y_calibration: np.ndarray
    y_test: np.ndarray


def split(dataset: Dataset, seed: int, shuffle: bool = True) -> Splits:
    """Split into training, calibration and test rows, then encode and standardise.

    The split is shuffled and stratified by class. With `shuffle=False` the three parts follow
    one another in the file's order, and `seed` has no effect. Every statistic comes from the
    training rows, so calibration and test rows stay exchangeable, and a row of zeros is the
    training mean.
    """

    def cut(rows: np.ndarray, share: float) -> list[np.ndarray]:
        classes = dataset.target[rows] if shuffle else None
        return train_test_split(
            rows, train_size=share, shuffle=shuffle, stratify=classes, random_state=seed
        )

    train, rest = cut(np.arange(len(dataset.target)), 0.6)
    calibration, test = cut(rest, 0.5)
    encoded = pd.concat([_encode(column, train) for _, column in dataset.features.items()], axis=1)
    table = _standardise(encoded, train).rename(columns=lambda name: name.translate(_XGBOOST_SAFE))
    return Splits(
        train=table.iloc[train],
        calibration=table.iloc[calibration],
        test=table.iloc[test],
        y_train=dataset.target[train],
        y_calibration=dataset.target[calibration],
        y_test=dataset.target[test],
    )


def _encode(column: pd.Series, train: np.ndarray) -> pd.DataFrame:
    """One column as numbers. A missing cell, or a label unseen in training, gives zeros."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64").fillna(0.0).to_frame()
    cells = column.astype(object).to_frame()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(cells.iloc[train])
    labels = encoder.categories_[0]
    names = [f"{column.name}={label}" for label in labels]
    one_hot = pd.DataFrame(encoder.transform(cells), index=column.index, columns=names)
    return one_hot.loc[:, pd.notna(labels)]


def _standardise(table: pd.DataFrame, train: np.ndarray) -> pd.DataFrame:
    cells = table.to_numpy()
    scaled = StandardScaler().fit(cells[train]).transform(cells)
    # Rounding can leave a constant column slightly off zero, but it must equal the zero baseline.
    is_constant = np.ptp(cells[train], axis=0) == 0
    scaled[:, is_constant] = 0.0
    return pd.DataFrame(scaled, index=table.index, columns=table.columns)
