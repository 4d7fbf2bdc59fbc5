"""Read and change an XGBoost booster's trees. Only this module knows the layout of its JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xgboost
from threadpoolctl import ThreadpoolController

from cpshap.regressor import ONE_THREAD

# XGBoost ignores `ONE_THREAD` while it reads a model or sorts cells into bins.
on_one_thread = partial(ThreadpoolController().limit, limits=1, user_api="openmp")


class Tree(NamedTuple):
    """Each array has one entry for each node. A cell goes left if it is below the threshold."""

    left: np.ndarray  # The position of the left child, or -1 for a leaf.
    right: np.ndarray
    missing_goes_left: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray  # Read only at a leaf.


@dataclass(frozen=True)
class BoosterTrees:
    """A booster's trees, in the order in which they were grown."""

    objective: str
    groups: list[list[Tree]]  # One for each raw score: there may be one a class.


def read_trees(booster: xgboost.Booster, rounds: int) -> BoosterTrees | None:
    """The trees of the first `rounds` rounds of boosting.

    The result is None unless the booster is a plain sum of trees that split on numbers and have
    one value in each leaf.
    """
    learner = _as_json(booster)["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        return None
    forest = learner["gradient_booster"]["model"]
    n_trees = forest["iteration_indptr"][rounds]
    score_indices = forest["tree_info"]
    groups: list[list[Tree]] = [[] for _ in range(max(score_indices, default=0) + 1)]
    for tree, score_index in zip(forest["trees"][:n_trees], score_indices, strict=False):
        splits_categories = any(tree["split_type"])
        has_vector_leaves = int(tree["tree_param"]["size_leaf_vector"]) > 1
        if splits_categories or has_vector_leaves:
            return None
        threshold_or_value = np.array(tree["split_conditions"], np.float32)
        groups[score_index].append(
            Tree(
                left=np.array(tree["left_children"]),
                right=np.array(tree["right_children"]),
                missing_goes_left=np.array(tree["default_left"]),
                feature=np.array(tree["split_indices"]),
                threshold=threshold_or_value,
                value=threshold_or_value,
            )
        )
    return BoosterTrees(objective=learner["objective"]["name"], groups=groups)


def with_split_points(
    booster: xgboost.Booster, change: Callable[[np.ndarray], np.ndarray]
) -> xgboost.Booster:
    """A copy of the booster with other split points, and the same leaves.

    `change` is called once, on the split points of all the trees in single precision, and returns
    as many new ones. They are ordered by tree, then by node. Saved files rely on that order.
    """
    model = _as_json(booster)
    splits = [
        (tree["split_conditions"], node)
        for tree in model["learner"]["gradient_booster"]["model"]["trees"]
        for node, left_child in enumerate(tree["left_children"])
        if left_child >= 0
    ]
    old_points = np.array([conditions[node] for conditions, node in splits], np.float32)
    new_points = change(old_points)
    for (conditions, node), point in zip(splits, new_points.tolist(), strict=True):
        conditions[node] = point
    return booster_from(json.dumps(model).encode())


def booster_from(saved: bytes) -> xgboost.Booster:
    with on_one_thread():
        return xgboost.Booster(ONE_THREAD, model_file=bytearray(saved))


def returns_labels(booster: xgboost.Booster) -> bool:
    """Whether the booster's `predict` gives each row's class, and no score for each class."""
    return '"multi:softmax"' in booster.save_config()


def _as_json(booster: xgboost.Booster) -> dict[str, Any]:
    return json.loads(booster.save_raw("json"))
