"""Read the trees of XGBoost, LightGBM and scikit-learn models."""

import json
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xgboost
from scipy.special import softmax

from cpshap.game import xgboost_trees
from cpshap.game.outputs import Output
from cpshap.game.xgboost_trees import Tree

if TYPE_CHECKING:
    from sklearn.ensemble import (
        BaseEnsemble,
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
    )
    from sklearn.tree import BaseDecisionTree
    from sklearn.tree._tree import Tree as SklearnTree

Link = Callable[[np.ndarray], np.ndarray]
# Objectives, by what turns their raw scores into predictions.
LOGISTIC = ("binary:logistic", "reg:logistic", "binary sigmoid:1", "log_loss")
SOFTMAX = ("multi:softprob", "multiclass")
EXPONENTIAL = ("count:poisson", "reg:gamma", "reg:tweedie", "poisson", "gamma", "tweedie")
IDENTITY = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "regression",
    "regression_l1",
    "huber",
    "quantile",
    "squared_error",
    "absolute_error",
)
LIGHTGBMS_INFINITY = 1e300  # As `dump_model` writes it.


@dataclass(frozen=True)
class Ensemble:
    """A model as `link(sum of trees + constant)`, with one list of trees for each raw score."""

    groups: list[list[Tree]]
    link: Link
    raw_scores: Callable[[np.ndarray], np.ndarray]
    precision: type[np.floating] = np.float32  # In which the model compares cells with thresholds.
    missing: float = np.nan  # A number that the model reads as a missing cell.

    @cached_property
    def weights(self) -> np.ndarray | None:
        """Each raw score's weight, if the link does no more than add them up. Else None."""
        each_alone = np.eye(len(self.groups))
        weights = self.link(each_alone)
        trials = np.random.default_rng(0).normal(scale=10, size=(8, len(self.groups)))
        return weights if np.allclose(self.link(trials), trials @ weights) else None

    @cached_property
    def checksum(self) -> int:
        """A checksum of only the splits and leaves, which a library's upgrade does not change."""
        checksum = 0
        for trees in self.groups:
            for tree in trees:
                with np.errstate(over="ignore"):
                    checksum = zlib.crc32(np.array(tree, np.float32).tobytes(), checksum)
        return checksum


def read_ensemble(model: object, output: Output) -> Ensemble | None:
    """The model's trees, or None if `treewalk` cannot reproduce the way that the model predicts."""
    # Parent classes are ignored, because a user's subclass may predict in its own way.
    package = type(model).__module__.partition(".")[0]
    name = type(model).__name__
    if package == "sklearn":
        name = name.removesuffix("Classifier").removesuffix("Regressor")
        reader = READERS.get(name)
    else:
        reader = READERS.get(package)
    if reader is None or "Rank" in name:
        return None
    ensemble = reader(model, output)
    if ensemble is None or not all(ensemble.groups):  # Every raw score needs at least one tree.
        return None
    return ensemble


def _logistic(margin: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # NumPy's exp is several times faster than SciPy's expit.
        odds_against = np.exp(-margin)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _link(objective: str, n_scores: int, output: Output) -> Link | None:
    """The function from raw scores to the explained output, or None for an unknown objective."""
    if output.noun == "log-odds":
        return output.pick if objective in LOGISTIC + SOFTMAX else None
    if objective in LOGISTIC and n_scores == 1:
        if output.column or len(output.classes) == 1:
            return lambda scores: _logistic(scores[..., 0])
        # Class 0's log-odds are class 1's, negated.
        return lambda scores: _logistic(-scores[..., 0])
    if objective in SOFTMAX or (objective == "log_loss"):
        return lambda scores: output.pick(softmax(scores, axis=-1))
    if objective in EXPONENTIAL:
        return lambda scores: np.exp(output.pick(scores))
    return output.pick if objective in IDENTITY else None


def _at_most(thresholds: np.ndarray) -> np.ndarray:
    """Turn `x <= threshold` into the walk's `x < threshold`."""
    return np.nextafter(np.asarray(thresholds, np.float64), np.inf)


def _read_xgboost(model: xgboost.Booster | xgboost.XGBModel, output: Output) -> Ensemble | None:
    if isinstance(model, xgboost.Booster):
        booster = model
        stopped_early = False
        missing = np.nan
    else:
        booster = model.get_booster()
        # The scikit-learn wrappers stop at early stopping's best round; a bare booster does not.
        stopped_early = hasattr(booster, "best_iteration")
        missing = np.nan if model.missing is None else model.missing
    rounds = booster.best_iteration + 1 if stopped_early else booster.num_boosted_rounds()
    boosted = xgboost_trees.read_trees(booster, rounds)
    if boosted is None:
        return None
    link = _link(boosted.objective, len(boosted.groups), output)
    if link is None:
        return None
    return _xgboost_ensemble(booster, rounds, boosted, link, missing)


def ensemble_of_booster(booster: xgboost.Booster) -> Ensemble:
    """The trees of a booster of our own, which predicts one number or one probability."""
    rounds = booster.num_boosted_rounds()
    boosted = xgboost_trees.read_trees(booster, rounds)
    assert boosted is not None

    def link(scores: np.ndarray) -> np.ndarray:
        return _logistic(scores[..., 0]) if boosted.objective in LOGISTIC else scores[..., 0]

    return _xgboost_ensemble(booster, rounds, boosted, link, missing=np.nan)


def _xgboost_ensemble(
    booster: xgboost.Booster,
    rounds: int,
    boosted: xgboost_trees.BoosterTrees,
    link: Link,
    missing: float,
) -> Ensemble:
    raw_scores = partial(
        booster.inplace_predict,
        predict_type="margin",
        iteration_range=(0, rounds),
        validate_features=False,
    )
    return Ensemble(boosted.groups, link, raw_scores, missing=missing)


def _read_lightgbm(model: Any, output: Output) -> Ensemble | None:
    booster = getattr(model, "booster_", model)
    try:
        dump = booster.dump_model()
    except json.JSONDecodeError:  # LightGBM does not escape a backslash or a tab in a name.
        return None
    trees = []
    for tree_info in dump["tree_info"]:
        tree = _lightgbm_tree(tree_info["tree_structure"])
        if tree is None:
            return None
        trees.append(tree)
    n_scores = dump["num_tree_per_iteration"]
    objective = dump.get("objective", "").split(" num_class")[0]
    link = _link(objective, n_scores, output)
    if link is None or dump["average_output"]:
        return None
    groups = [trees[score_index::n_scores] for score_index in range(n_scores)]
    raw_scores = partial(booster.predict, raw_score=True)
    return Ensemble(groups, link, raw_scores, precision=np.float64)


class _Node(NamedTuple):
    """One node of a `Tree`. The defaults are those of a leaf."""

    left: int = -1
    right: int = -1
    missing_goes_left: bool = False
    feature: int = 0
    threshold: float = 0.0
    value: float = 0.0


def _lightgbm_tree(root: dict[str, Any]) -> Tree | None:
    """LightGBM's nested nodes, numbered breadth first. None if the walk cannot follow them."""
    nodes = []
    queue = [root]
    for node in queue:  # Each split adds its children to the queue.
        if "leaf_value" in node:
            if "leaf_coeff" in node:  # The leaf is a linear model.
                return None
            nodes.append(_Node(value=node["leaf_value"]))
            continue
        if node["decision_type"] != "<=" or node["missing_type"] == "Zero":
            return None
        if node["missing_type"] == "NaN":
            missing_goes_left = node["default_left"]
        else:  # A column that had no gaps in training reads a gap as zero.
            missing_goes_left = node["threshold"] >= 0
        nodes.append(
            _Node(
                left=len(queue),
                right=len(queue) + 1,
                missing_goes_left=missing_goes_left,
                feature=node["split_feature"],
                threshold=node["threshold"],
            )
        )
        queue += [node["left_child"], node["right_child"]]
    thresholds = np.array([node.threshold for node in nodes])
    thresholds[abs(thresholds) == LIGHTGBMS_INFINITY] *= np.inf
    return Tree(
        left=np.array([node.left for node in nodes]),
        right=np.array([node.right for node in nodes]),
        missing_goes_left=np.array([node.missing_goes_left for node in nodes]),
        feature=np.array([node.feature for node in nodes]),
        threshold=_at_most(thresholds),
        value=np.array([node.value for node in nodes]),
    )


def _sklearn_tree(tree: "SklearnTree", values: np.ndarray) -> Tree:
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        missing_goes_left=tree.missing_go_to_left,
        feature=tree.feature,
        threshold=_at_most(tree.threshold),
        value=values,
    )


def _splits_categories(*estimators: object) -> bool:
    return any(np.any(getattr(estimator, "is_categorical_", False)) for estimator in estimators)


def _read_forest(model: "BaseDecisionTree | BaseEnsemble", output: Output) -> Ensemble | None:
    members = getattr(model, "estimators_", [model])
    if model.n_outputs_ > 1 or output.noun == "log-odds" or _splits_categories(model, members[0]):
        return None
    trees = [member.tree_ for member in members]
    trees_and_values = [(tree, output.pick(tree.value[:, 0]) / len(trees)) for tree in trees]

    def raw_scores(rows: np.ndarray) -> np.ndarray:
        return np.sum([values[tree.apply(rows)] for tree, values in trees_and_values], axis=0)

    # The root's value is subtracted, so that a large mean costs no single-precision digits.
    group = [_sklearn_tree(tree, values - values[0]) for tree, values in trees_and_values]
    return Ensemble(groups=[group], link=lambda scores: scores[..., 0], raw_scores=raw_scores)


def _read_gradient_boosting(
    model: "GradientBoostingClassifier | GradientBoostingRegressor", output: Output
) -> Ensemble | None:
    def read(tree: "SklearnTree") -> Tree:
        return _sklearn_tree(tree, tree.value[:, 0, 0] * model.learning_rate)

    groups = [[read(member.tree_) for member in members] for members in model.estimators_.T]
    link = _link(model.loss, len(groups), output)
    if link is None or model.init is not None or _splits_categories(model, model.estimators_[0, 0]):
        return None
    return Ensemble(groups, link, raw_scores=model._raw_predict)


def _read_histogram_boosting(
    model: "HistGradientBoostingClassifier | HistGradientBoostingRegressor", output: Output
) -> Ensemble | None:
    def read(nodes: np.ndarray) -> Tree:
        return Tree(
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
            right=nodes["right"].astype(int),
            missing_goes_left=nodes["missing_go_to_left"],
            feature=nodes["feature_idx"],
            threshold=_at_most(nodes["num_threshold"]),
            value=nodes["value"],
        )

    def raw_scores(rows: np.ndarray) -> np.ndarray:
        # scikit-learn would warn that the array has no column names.
        with warnings.catch_warnings(action="ignore"):
            return model._raw_predict(rows)

    trees_by_score = zip(*model._predictors, strict=True)  # The model lists them by round.
    groups = [[read(tree.nodes) for tree in trees] for trees in trees_by_score]
    link = _link(model.loss, len(groups), output)
    if link is None or _splits_categories(model):
        return None
    return Ensemble(groups, link, raw_scores, precision=np.float64)


# By the model's package, or for scikit-learn by its class without "Classifier" or "Regressor".
READERS: dict[str, Callable[[Any, Output], Ensemble | None]] = {
    "xgboost": _read_xgboost,
    "lightgbm": _read_lightgbm,
    "DecisionTree": _read_forest,
    "RandomForest": _read_forest,
    "ExtraTrees": _read_forest,
    "GradientBoosting": _read_gradient_boosting,
    "HistGradientBoosting": _read_histogram_boosting,
}
