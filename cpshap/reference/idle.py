"""Finding the features that a black box ignores, so that their values can be exactly zero."""

import numpy as np

from cpshap.coalitions import Game, Items, batches, take
from cpshap.shapley import NEGLIGIBLE

COALITION_CELLS = 2**26  # At once.
# A few coalitions reveal most players, so the bulk is usually evaluated once or not at all.
STAGES = (8, 72)


def worths_without(
    game: Game, items: Items, absent: np.ndarray, coalitions: np.ndarray
) -> np.ndarray:
    """The worths of the coalitions, each without the item's own `absent` features."""
    parts = batches(len(items), COALITION_CELLS // coalitions.size)
    return np.vstack([game(take(items, part), coalitions & ~absent[part, None]) for part in parts])


def idle_features(
    game: Game, items: Items, suspects: np.ndarray, coalitions: np.ndarray, worths: np.ndarray
) -> np.ndarray:
    """Those of each item's `suspects` whose removal changes none of these coalitions' worths."""
    idle = suspects.copy()
    shuffled = np.random.default_rng(0).permutation(len(coalitions))
    for stage in filter(len, np.split(shuffled, STAGES)):
        unsure = np.flatnonzero(idle.any(axis=1))
        while len(unsure):
            before = worths[unsure][:, stage]
            after = worths_without(game, take(items, unsure), idle[unsure], coalitions[stage])
            changed = abs(after - before) > NEGLIGIBLE * abs(before)
            has_changed = changed.any(axis=1)
            unsure = unsure[has_changed]
            if not len(unsure):
                break
            telling = coalitions[stage][changed[has_changed].argmax(axis=1)]
            acts = _acting_features(game, take(items, unsure), idle[unsure], telling)
            # If no single feature is to blame, none of them can be called idle.
            idle[unsure] &= ~acts & acts.any(axis=1, keepdims=True)
            unsure = unsure[idle[unsure].any(axis=1)]
    return idle


def _acting_features(
    game: Game, items: Items, suspects: np.ndarray, coalitions: np.ndarray
) -> np.ndarray:
    """Take the suspects out of each item's one coalition in turn: which ones change its worth?"""
    is_out_by_then = np.tri(game.n_features + 1, game.n_features, -1, dtype=bool)
    worths = game(items, coalitions[:, None] & ~(suspects[:, None] & is_out_by_then))
    return suspects & (abs(np.diff(worths)) > NEGLIGIBLE * abs(worths[:, 1:]))
