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
# Much of the spread between stand-ins is real, and only about this share of it is the orders'.
ORDERS_SHARE_OF_SPREAD = 0.7


def coalitions_a_pass(n_features: int) -> int:
    """For each background row: the coalitions along one order, and their complements."""
    return 2 * (n_features - 1)


def calls_an_order(n_features: int) -> int:
    """Along one order and its reverse, and for the stand-in itself."""
    return coalitions_a_pass(n_features) + 1


class RunningMean:
    """For each item, the mean of some independent estimates of its values."""

    def __init__(self, n_items: int, n_features: int) -> None:
        self.counts = np.zeros(n_items, int)
        self.sums = np.zeros((n_items, n_features))
        self.sums_of_squares = np.zeros_like(self.sums)

    def add(self, which: np.ndarray, estimates: np.ndarray) -> None:
        """`estimates` is shaped (items, estimates, features)."""
        self.counts[which] += estimates.shape[1]
        self.sums[which] += estimates.sum(axis=1)
        self.sums_of_squares[which] += (estimates**2).sum(axis=1)

    def mean(self, which: np.ndarray) -> np.ndarray:
        return self.sums[which] / self.counts[which, None]

    def scatter(self, which: np.ndarray) -> np.ndarray:
        """The sum of the estimates' squared distances from their mean."""
        return (self.sums_of_squares[which] - self.sums[which] * self.mean(which)).clip(min=0)

    def standard_errors(self, which: np.ndarray) -> np.ndarray:
        counts = self.counts[which, None]
        return np.sqrt(self.scatter(which) / (counts * (counts - 1)))


class OrderSample:
    """The passes that each item has had so far."""

    def __init__(self, game: Game, items: Items, seed: int) -> None:
        self.game = game
        self.items = items
        self.seed = seed
        self.passes = RunningMean(len(items), game.n_features)
        self.variance_between_stand_ins = np.zeros_like(self.passes.sums)  # In the first pass.

    def grow(self, which: np.ndarray, n_passes: int) -> np.ndarray:
        """Bring these items, which have had equally many passes, to `n_passes`: their values."""
        some = take(self.items, which)
        new_passes = range(self.passes.counts[which[0]], n_passes)
        cells_a_pass = 2 * self.game.n_stand_ins * self.game.n_features**2
        for part in batches(len(new_passes), CELLS_OF_PASSES // cells_a_pass):
            by_pass, squares = _values_by_pass(self.game, some, self.seed, new_passes[part])
            if new_passes[part].start == 0:
                self.variance_between_stand_ins[which] = (squares - by_pass[:, 0] ** 2).clip(min=0)
            self.passes.add(which, by_pass)
        return self.passes.mean(which)

    def errors(self, which: np.ndarray) -> np.ndarray:
        """The standard errors of the values, from the spread between the passes.

        One pass has no such spread, so its errors are guessed from that between the stand-ins.
        """
        if self.passes.counts[which[0]] == 1:
            return self.guessed_errors(which)
        return self.passes.standard_errors(which)

    def guessed_errors(self, which: np.ndarray) -> np.ndarray:
        n_orders = self.game.n_stand_ins * self.passes.counts[which, None]
        return ORDERS_SHARE_OF_SPREAD * np.sqrt(self.variance_between_stand_ins[which] / n_orders)


def _values_by_pass(
    game: Game, items: Items, seed: int, passes: range
) -> tuple[np.ndarray, np.ndarray]:
    """An unbiased, efficient estimate from each pass, shaped (items, passes, features).

    The second array is for the first of these passes: the mean square of the stand-ins' estimates.
    """
    shape = (game.n_stand_ins, game.n_features)
    draws = [np.random.default_rng([seed, RANDOM_STREAM, index]).random(shape) for index in passes]
    places = np.stack(draws, axis=1).argsort(axis=-1)  # (stand-ins, passes, features)
    outputs = game.output(items)
    cells_a_stand_in = 2 * len(passes) * game.n_features**2
    totals = np.zeros((len(items), len(passes), game.n_features))
    squares = np.zeros((len(items), game.n_features))
    for stand_ins, over_some in game.in_parts(COALITION_CELLS // cells_a_stand_in):
        coalitions = along_orders(places[stand_ins])
        for part in batches(len(items), WORTHS_AT_ONCE // coalitions[..., 0].size):
            worths = over_some.by_stand_in(take(items, part), coalitions)
            gains = gains_along(places[stand_ins], worths, outputs[part])
            totals[part] += gains.sum(axis=1)
            squares[part] += (gains[:, :, 0] ** 2).sum(axis=1)
    if not game.knows_players:  # A black box can round the same row differently in two batches.
        players = game.players(items)
        totals = np.where(players[:, None], totals, 0.0)
        squares = np.where(players, squares, 0.0)
    return totals / game.n_stand_ins, squares / game.n_stand_ins


def along_orders(places: np.ndarray) -> np.ndarray:
    """The coalitions that these orders need, shaped (stand-ins, coalitions, features).

    `places` is each feature's place in each stand-in's order, shaped (stand-ins, passes, features).
    """
    n_stand_ins, _, d = places.shape
    # The first 1, 2, ..., d - 1 features of each order. Their complements are the reverse order's.
    beginnings = (places[:, :, None] < np.arange(1, d)[:, None]).reshape(n_stand_ins, -1, d)
    nobody = np.zeros((n_stand_ins, 1, d), bool)
    return np.concatenate([nobody, with_complements(beginnings)], axis=1)


def gains_along(places: np.ndarray, worths: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """What each feature adds, as the mean over an order and its reverse.

    `worths` are those of `along_orders(places)`, for each item. The result is shaped (items,
    stand-ins, passes, features).
    """
    n_stand_ins, n_passes, d = places.shape
    by_side = worths[..., 1:].reshape(len(worths), n_stand_ins, 2, n_passes, d - 1)
    # v(S) - v(not S) along each order, from nobody to everyone.
    contrasts = np.empty((len(worths), n_stand_ins, n_passes, d + 1))
    np.subtract(by_side[:, :, 0], by_side[:, :, 1], out=contrasts[..., 1:-1])
    contrasts[..., -1] = outputs[:, None, None] - worths[..., :1]
    contrasts[..., 0] = -contrasts[..., -1]
    gains = np.diff(contrasts).reshape(len(worths), -1) / 2
    # Where each feature's gain stands, once an item's gains are laid out in one line.
    positions = places + d * np.arange(n_stand_ins * n_passes).reshape(n_stand_ins, -1, 1)
    return gains.take(positions, axis=1)
