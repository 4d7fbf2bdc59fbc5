"""The boosted trees that judges are made of."""

from collections.abc import Mapping

import numpy as np
import xgboost

from cpshap.game.xgboost_trees import ONE_THREAD
from cpshap.reference.exact import ROUNDING

Parameters = Mapping[str, float | str | np.ndarray]  # XGBoost's, under its own names.


def boost(
    inputs: np.ndarray, target: np.ndarray, rounds: int, parameters: Parameters
) -> xgboost.Booster:
    # A zero's rounding error changes with the batch and the processor, so no split may fall in it.
    inputs = np.where(abs(inputs) < ROUNDING, -ROUNDING, inputs)
    data = xgboost.DMatrix(inputs, target, nthread=1)
    return xgboost.train(ONE_THREAD | {"seed": 0, **parameters}, data, rounds).reset()


def predict(booster: xgboost.Booster, inputs: np.ndarray) -> np.ndarray:
    return booster.inplace_predict(inputs, validate_features=False).astype(np.float64)
