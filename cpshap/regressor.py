"""The similarity regressor: it predicts how near a row's fast values are to the true ones.

The paper calls it A, and uses gradient boosting with 600 trees.
"""

from collections.abc import Mapping

import numpy as np
import xgboost

from cpshap.coalitions import Items
from cpshap.shapley import NEGLIGIBLE

Parameters = Mapping[str, float | str | np.ndarray]  # XGBoost's, under its own names.

N_TREES = 600
# The paper gives no other settings. These are the defaults of scikit-learn's gradient boosting.
TREES: Parameters = {"max_depth": 3, "eta": 0.1, "lambda": 0}
ONE_THREAD = {"nthread": 1}  # More would grow other trees on each machine, and hang a later fork.


def regressor_inputs(rows: Items, values: np.ndarray, output: np.ndarray) -> np.ndarray:
    """What the regressor sees of a row: its cells, its fast values and the black box's output."""
    return np.column_stack([rows, values, output])


def train_regressor(
    inputs: np.ndarray, target: np.ndarray, n_trees: int = N_TREES, trees: Parameters = TREES
) -> xgboost.Booster:
    """Boosted trees that predict `target`, which in the paper is the true similarity."""
    # A zero's rounding error changes with the batch and the processor, so no split may fall in it.
    # Moving all such numbers to one place ensures that, and `predict` then needs no care.
    inputs = np.where(abs(inputs) < NEGLIGIBLE, -NEGLIGIBLE, inputs)
    data = xgboost.DMatrix(inputs, target, nthread=1)
    regressor = xgboost.train({**ONE_THREAD, "seed": 0, **trees}, data, n_trees)
    return regressor.reset()  # This frees the training data.


def predict(regressor: xgboost.Booster, inputs: np.ndarray) -> np.ndarray:
    """The regressor's prediction for each line of `inputs`."""
    return regressor.inplace_predict(inputs, validate_features=False).astype(np.float64)
