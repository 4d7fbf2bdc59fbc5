"""The boosted trees that judges are made of."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import xgboost

from cpshap.reference.exact import ROUNDING

FEW_ROWS = 4  # Up to here, calling XGBoost costs more than walking its trees in NumPy.


def boost(inputs: np.ndarray, target: np.ndarray, rounds: int, **settings: Any) -> xgboost.Booster:
    # A zero's rounding error changes with the batch and the processor, so no split may fall in it.
    inputs = np.where(abs(inputs) < ROUNDING, -ROUNDING, inputs)
    # One thread gives the same trees on any machine; prediction may use them all.
    data = xgboost.DMatrix(inputs, target, nthread=1)
    booster = xgboost.train({"nthread": 1, "seed": 0, **settings}, data, rounds).reset()
    booster.set_param({"nthread": 0})
    return booster


def predict(booster: xgboost.Booster, inputs: np.ndarray) -> np.ndarray:
    return booster.inplace_predict(inputs, validate_features=False).astype(np.float64)


class Committee:
    """Several regressors of as many trees each. It gives their predictions, one row for each."""

    def __init__(self, boosters: list[xgboost.Booster]) -> None:
        self.boosters = boosters

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if len(inputs) > FEW_ROWS or np.isnan(inputs).any():
            return np.array([predict(booster, inputs) for booster in self.boosters])
        nodes, left, feature, number = self._trees
        cells, rows = inputs.astype(np.float32), np.arange(len(inputs))[:, None, None]
        while (is_split := left[nodes] > nodes).any():
            goes_right = cells[rows, feature[nodes]] >= number[nodes]
            nodes = np.where(is_split, left[nodes] + goes_right, nodes)
        # Added in XGBoost's order and precision, so that a row gets the same alone as in a batch.
        sums = np.broadcast_to(number[nodes], (len(inputs), *nodes.shape[-2:])).cumsum(axis=-1)
        return sums[..., -1].T.astype(np.float64)

    @cached_property
    def _trees(self) -> tuple[np.ndarray, ...]:
        """Roots by booster, then each node's left child, feature, and threshold or leaf."""
        trees = []
        for booster in self.boosters:
            learner = json.loads(booster.save_raw("json"))["learner"]
            start = np.ravel(json.loads(learner["learner_model_param"]["base_score"]))
            keys = ("left_children", "split_indices", "split_conditions")
            grown = learner["gradient_booster"]["model"]["trees"]
            trees += [([-1], [0], start), *([tree[key] for key in keys] for tree in grown)]
        left, feature, number = map(np.hstack, zip(*trees, strict=True))
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        by_booster = roots.reshape(len(self.boosters), -1)
        return by_booster, left + roots.repeat(sizes), feature, number.astype(np.float32)
