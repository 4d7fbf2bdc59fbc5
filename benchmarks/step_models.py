"""Models whose outputs move in steps and whose class is rare, with their exact values.

A few masked copies then carry a row's whole value, and a small sample often sees none of them.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from cpshap import datasets
from cpshap.experiment.jobs import cache_folder
from cpshap.game import masking_game
from cpshap.reference import exact_values

BACKGROUND_ROWS = 100
POOL_ROWS = 470
TREE = DecisionTreeClassifier(max_depth=6, min_samples_leaf=3, random_state=0)
FOREST = RandomForestClassifier(10, max_depth=6, min_samples_leaf=3, random_state=0)
BOOSTER = XGBClassifier(n_estimators=30, n_jobs=1)
BOOSTERS_COLUMNS = 16  # Its probability has no formula, so its exact values take every coalition.
MODELS = {
    "mc1, tree": TREE,
    "pc2, tree": TREE,
    "sick, tree": TREE,
    "satellite, forest": FOREST,
    "pc2, forest": FOREST,
    "mc1, booster": BOOSTER,
    "satellite, booster": BOOSTER,
    "one rule": DecisionTreeRegressor(random_state=0),
    "three rules": DecisionTreeRegressor(random_state=0),
}
# A rule is its worth, and the cut that each of its columns must be above.
RULES = {
    "one rule": [(1, {0: 1, 1: 1, 2: 0})],
    "three rules": [(1, {0: 1.2, 1: 1.2}), (1, {2: 1, 3: 1, 4: 0.5}), (0.1, {5: 1})],
}
RULES_COLUMNS = 15


@dataclass(frozen=True)
class StepModel:
    model: BaseEstimator
    background: np.ndarray
    rows: np.ndarray  # Batches are drawn from these.
    true_values: np.ndarray

    @classmethod
    def of(cls, case: str) -> Self:
        model = clone(MODELS[case])
        background, rows = (_fit_rules if case in RULES else _fit_on_data)(model, case)
        remembered = joblib.Memory(cache_folder(), verbose=0).cache(_exact, ignore=["model"])
        return cls(model, background, rows, remembered(model, case, rows, background))

    def hidden(self, rows: np.ndarray) -> np.ndarray:
        if is_classifier(self.model):
            return self.model.predict_proba(rows)[:, 1]
        return self.model.predict(rows)


def _fit_on_data(model: BaseEstimator, case: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the background and the rows to explain."""
    splits = datasets.split(datasets.load(case.partition(",")[0]), seed=0)
    columns = slice(BOOSTERS_COLUMNS if isinstance(model, XGBClassifier) else None)
    train = splits.train.to_numpy()[:, columns]
    model.fit(train, splits.y_train)
    return train[:BACKGROUND_ROWS], splits.test.to_numpy()[:POOL_ROWS, columns]


def _fit_rules(tree: BaseEstimator, case: str) -> tuple[np.ndarray, np.ndarray]:
    """A tree learns the rules exactly, from the corners of a cube around their cuts."""
    cuts = {column: cut for _, own in RULES[case] for column, cut in own.items()}
    corners = np.array(list(product([-1, 1], repeat=len(cuts))))
    train = np.zeros((len(corners), RULES_COLUMNS))
    train[:, list(cuts)] = list(cuts.values()) + corners
    outputs = sum(worth * (corners[:, list(own)] > 0).all(axis=1) for worth, own in RULES[case])
    tree.fit(train, outputs)
    table = np.random.default_rng(0).normal(size=(2 * POOL_ROWS, RULES_COLUMNS))
    rows, others = np.split(table, 2)
    # The hardest case: no stand-in gives away a rule that is worth 1.
    return others[tree.predict(others) < 1][:BACKGROUND_ROWS], rows


def _exact(model: object, case: str, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """`case` stands for the model in the cache's key."""
    game = masking_game(model, rows, background=background)
    frame = game.schema.conform(rows)
    return game.by_formula(frame) if game.has_formula else exact_values(game, frame)
