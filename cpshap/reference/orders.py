"""Shapley values over a background, from random orders of the features.

In one *pass*, each background row adds the features in an order of its own, and then in reverse.
The values are a mean over those rows, so their errors cancel; with shared orders they add up.
"""

import numpy as np

from cpshap.coalitions import Game, Items, batches, take, with_complements

RANDOM_STREAM = 4  # Other parts draw from other streams of the same seed.
# Cells of coalitions in memory at once: the first bounds the passes, the second the stand-ins.
CELLS_OF_PASSES = 2**24
COALITION_CELLS = 2**24
WORTHS_AT_ONCE = 2**20
ONE_PASS_ERROR = 1.5  # One pass shows no spread. Its error is guessed as this x |value| / sqrt(B).


def coalitions_a_pass(n_features: int) -> int:
    """For each background row: the coalitions along one order, and their complements."""
    return 2 * (n_features - 1)


class OrderSample:
    """The passes that each item has had so far, as running sums."""

    def __init__(self, game: Game, items: Items, seed: int) -> None:
        self.game = game
        self.items = items
        self.seed = seed
        self.sums = np.zeros((len(items), game.n_features))
        self.sums_of_squares = np.zeros_like(self.sums)
        self.n_passes = np.zeros(len(items), int)

    def grow(self, which: np.ndarray, n_passes: int) -> np.ndarray:
        """Bring these items, which have had equally many passes, to `n_passes`: their values."""
        some = take(self.items, which)
        new_passes = range(self.n_passes[which[0]], n_passes)
        cells_a_pass = 2 * self.game.n_stand_ins * self.game.n_features**2
        for part in batches(len(new_passes), CELLS_OF_PASSES // cells_a_pass):
            by_pass = _values_by_pass(self.game, some, self.seed, new_passes[part])
            self.sums[which] += by_pass.sum(axis=1)
            self.sums_of_squares[which] += (by_pass**2).sum(axis=1)
        self.n_passes[which] = n_passes
        return self.sums[which] / n_passes

    def errors(self, which: np.ndarray) -> np.ndarray:
        """The standard errors of the values, from the spread between the passes."""
        n_passes = self.n_passes[which[0]]
        mean = self.sums[which] / n_passes
        if n_passes == 1:
            return ONE_PASS_ERROR * abs(mean) / np.sqrt(self.game.n_stand_ins)
        variance = (self.sums_of_squares[which] / n_passes - mean**2).clip(min=0)
        return np.sqrt(variance / (n_passes - 1))


def _values_by_pass(game: Game, items: Items, seed: int, passes: range) -> np.ndarray:
    """An unbiased, efficient estimate from each pass, shaped (items, passes, features)."""
    shape = (game.n_stand_ins, game.n_features)
    draws = [np.random.default_rng([seed, RANDOM_STREAM, index]).random(shape) for index in passes]
    places = np.stack(draws, axis=1).argsort(axis=-1)  # (stand-ins, passes, features)
    outputs = game.output(items)
    cells_a_stand_in = 2 * len(passes) * game.n_features**2
    totals = np.zeros((len(items), len(passes), game.n_features))
    for stand_ins, part in game.in_parts(COALITION_CELLS // cells_a_stand_in):
        totals += _summed_gains(part, items, outputs, places[stand_ins])
    values = totals / (2 * game.n_stand_ins)
    if game.knows_players:
        return values
    # A black box can round the same row differently in two batches.
    return np.where(game.players(items)[:, None], values, 0.0)


def _summed_gains(game: Game, items: Items, outputs: np.ndarray, places: np.ndarray) -> np.ndarray:
    """What each feature adds, summed over the stand-ins and over an order and its reverse.

    `places` is each feature's place in each stand-in's order, shaped (stand-ins, passes, features).
    """
    n_stand_ins, n_passes, d = places.shape
    # The first 1, 2, ..., d - 1 features of each order. Their complements are the reverse order's.
    beginnings = (places[:, :, None] < np.arange(1, d)[:, None]).reshape(n_stand_ins, -1, d)
    nobody = np.zeros((n_stand_ins, 1, d), bool)
    coalitions = np.concatenate([nobody, with_complements(beginnings)], axis=1)
    # Where each feature's gain stands, once an item's gains are laid out in one line.
    positions = places + d * np.arange(n_stand_ins * n_passes).reshape(n_stand_ins, -1, 1)
    sums = np.empty((len(items), n_passes, d))
    for part in batches(len(items), WORTHS_AT_ONCE // coalitions[..., 0].size):
        some = take(items, part)
        worth = game.by_stand_in(some, coalitions)
        by_side = worth[..., 1:].reshape(len(some), n_stand_ins, 2, n_passes, d - 1)
        # v(S) - v(not S) along each order, from nobody to everyone.
        contrasts = np.empty((len(some), n_stand_ins, n_passes, d + 1))
        np.subtract(by_side[:, :, 0], by_side[:, :, 1], out=contrasts[..., 1:-1])
        contrasts[..., -1] = outputs[part, None, None] - worth[..., :1]
        contrasts[..., 0] = -contrasts[..., -1]
        gains = np.diff(contrasts).reshape(len(some), -1)
        sums[part] = gains.take(positions, axis=1).sum(axis=1)
    return sums
