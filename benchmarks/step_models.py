"""Models whose outputs move in steps and whose class is rare, with their exact values.

A few masked copies then carry a row's whole value, and a small sample often sees none of them.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import joblib
import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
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
    "rule": TREE,
}
RULES_CUTS = np.array([1, 1, 0])  # It fires if the first three columns are above these.
RULES_COLUMNS = 15


@dataclass(frozen=True)
class StepModel:
    model: ClassifierMixin
    background: np.ndarray
    rows: np.ndarray  # Batches are drawn from these.
    true_values: np.ndarray

    @classmethod
    def of(cls, case: str) -> Self:
        model = clone(MODELS[case])
        background, rows = _fit_rule(model) if case == "rule" else _fit_on_data(model, case)
        remembered = joblib.Memory(cache_folder(), verbose=0).cache(_exact, ignore=["model"])
        return cls(model, background, rows, remembered(model, case, rows, background))

    def hidden(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(rows)[:, 1]


def _fit_on_data(model: ClassifierMixin, case: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the background and the rows to explain."""
    splits = datasets.split(datasets.load(case.partition(",")[0]), seed=0)
    columns = slice(BOOSTERS_COLUMNS if isinstance(model, XGBClassifier) else None)
    train = splits.train.to_numpy()[:, columns]
    model.fit(train, splits.y_train)
    return train[:BACKGROUND_ROWS], splits.test.to_numpy()[:POOL_ROWS, columns]


def _fit_rule(tree: ClassifierMixin) -> tuple[np.ndarray, np.ndarray]:
    """A tree learns the rule exactly from the corners of a cube around its cuts."""
    corners = np.tile(list(product([-1, 1], repeat=len(RULES_CUTS))), (tree.min_samples_leaf, 1))
    train = np.zeros((len(corners), RULES_COLUMNS))
    train[:, : len(RULES_CUTS)] = RULES_CUTS + corners
    tree.fit(train, (corners > 0).all(axis=1))
    table = np.random.default_rng(0).normal(size=(2 * POOL_ROWS, RULES_COLUMNS))
    rows, others = np.split(table, [POOL_ROWS])
    # It fires for no stand-in, so that many rows' true values are all zero.
    return others[~tree.predict(others)][:BACKGROUND_ROWS], rows


def _exact(model: object, case: str, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """`case` stands for the model in the cache's key."""
    game = masking_game(model, rows, background=background)
    frame = game.schema.conform(rows)
    return game.by_formula(frame) if game.has_formula else exact_values(game, frame)
