"""Shapley's formula over every coalition."""

import numpy as np
from scipy.special import comb

from cpshap.batch import ROUNDING
from cpshap.coalitions import Game, Items, all_coalitions, batches, take

WORTHS_AT_ONCE = 2**22


def exact_values(game: Game, items: Items) -> np.ndarray:
    """Shapley's formula over every coalition."""
    d = game.n_features
    coalitions = all_coalitions(d)
    others = coalitions.sum(axis=1, keepdims=True) - coalitions
    weights = np.where(coalitions, 1, -1) / (d * comb(d - 1, np.arange(d)))[others]
    values = np.empty((len(items), d))
    for part in batches(len(items), WORTHS_AT_ONCE // len(coalitions)):
        worth = game(take(items, part), coalitions)
        found = (worth - worth[:, :1]) @ weights
        is_rounding = abs(found) <= ROUNDING * abs(worth).max(axis=1, keepdims=True)
        values[part] = np.where(is_rounding, 0.0, found)
    return np.where(game.players(items), values, 0.0)
