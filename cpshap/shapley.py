"""The slow Shapley values, which the paper treats as the truth: the *reference*.

With few features, Shapley's formula gives them exactly. With more there are too many coalitions,
and KernelSHAP estimates them from a sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import comb

from cpshap.coalitions import (
    Game,
    Items,
    all_coalitions,
    batches,
    take,
    with_complements,
)
from cpshap.sampling import PairedSample

MAX_EXACT_FEATURES = 12
FIRST_COALITIONS = 1024
FIRST_COALITIONS_A_FEATURE = 16
MAX_COALITIONS = 65_536
TOLERANCE = 0.05  # Values have settled once they move by less than this share of their length.
NEGLIGIBLE = 1e-12  # A number this small, relative to its neighbours, is a rounding error.
# These three only bound the memory.
ROWS_AT_ONCE = 256
PAIRS_AT_ONCE = 2**15
WORTHS_AT_ONCE = 2**22


def reference_values(
    game: Game, rows: Items, seed: int = 0, n_coalitions: int | None = None
) -> np.ndarray:
    """Exact values for up to 12 features, and else KernelSHAP's, from a sample that has settled.

    With `n_coalitions`, they are KernelSHAP's from that many, whatever the number of features.
    """
    d = game.n_features
    if d == 1 or (d <= MAX_EXACT_FEATURES and n_coalitions is None):
        return exact_values(game, rows)
    sizes = sample_sizes(d) if n_coalitions is None else [n_coalitions // 2]
    values = np.empty((len(rows), d))
    for part in batches(len(rows), ROWS_AT_ONCE):
        sample = KernelShap(game, take(rows, part), seed)
        values[part] = settled_values(sample.grow, values[part].shape, sizes)
    return values


def exact_values(game: Game, items: Items) -> np.ndarray:
    """Shapley's formula: a feature's value is the weighted mean of what it adds to a coalition.

    Joining s others has the weight s! (d - s - 1)! / d!, which is 1 / (d * comb(d - 1, s)).
    """
    d = game.n_features
    coalitions = all_coalitions(d)
    # A worth counts for each feature inside its coalition, and against each feature outside.
    n_others = coalitions.sum(axis=1, keepdims=True) - coalitions
    weights = np.where(coalitions, 1, -1) / (d * comb(d - 1, np.arange(d)))[n_others]
    values = np.empty((len(items), d))
    for part in batches(len(items), WORTHS_AT_ONCE // len(coalitions)):
        worths = game(take(items, part), coalitions)
        found = (worths - worths[:, :1]) @ weights
        is_rounding = abs(found) <= NEGLIGIBLE * abs(worths).max(axis=1, keepdims=True)
        values[part] = np.where(is_rounding, 0.0, found)
    return np.where(game.players(items), values, 0.0)


def settled_values(
    grow: Callable[[np.ndarray, int], np.ndarray],
    shape: tuple[int, ...],
    sizes: list[int],
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """Take a sample through its sizes. Each row stops as soon as its own values hardly move.

    `grow(which, size)` gives the values of the rows at those positions, from a sample that large.
    """
    values = np.zeros(shape)
    moving = np.arange(len(values))
    for size in sizes:
        if not len(moving):
            break
        before = values[moving]
        values[moving] = grow(moving, size)
        change = np.linalg.norm(values[moving] - before, axis=1)
        moving = moving[change > tolerance * np.linalg.norm(values[moving], axis=1)]
    return values


def sample_sizes(
    n_features: int, first: int = FIRST_COALITIONS, most: int = MAX_COALITIONS
) -> list[int]:
    """The numbers of pairs that KernelSHAP's sample goes through. Each is twice the last."""
    first_pairs = max(first, FIRST_COALITIONS_A_FEATURE * n_features) // 2
    most_pairs = min(most, 2**n_features) // 2  # There are no more pairs than that.
    return [*doubling(first_pairs, most_pairs - 1), most_pairs]


def doubling(first: int, last: int) -> list[int]:
    """`first`, twice that, and so on, while no larger than `last`."""
    return [first << times for times in range((last // first).bit_length())]


class KernelShap:
    """Shapley values by least squares, on one growing sample of pairs that all the rows share.

    A pair is a coalition S and its complement. Its *contrast*, v(S) - v(not S), should be close to
    the values inside S less those outside. The fit also makes a row's values sum to its *total*:
    the output less the base value.
    """

    def __init__(self, game: Game, rows: Items, seed: int) -> None:
        self.game = game
        self.rows = rows
        self.seed = seed
        self.outputs = game.output(rows)
        self.totals = self.outputs - game.base(rows)
        self.players = game.players(rows).copy()  # The other features' values stay zero.
        self.sizes: tuple[int, ...] = ()
        self.contrasts = np.zeros((len(rows), 0))
        self.values = np.zeros(self.players.shape)

    @property
    def design(self) -> "Design":
        return _design(self.game.n_features, self.seed, self.sizes)

    def grow(self, which: np.ndarray, n_pairs: int) -> np.ndarray:
        """The values of these rows from `n_pairs`. They must have been in every earlier call."""
        self.sizes += (n_pairs,)
        design = self.design
        new_pairs = design.signs[self.contrasts.shape[1] :] > 0
        new_contrasts = np.zeros((len(self.rows), len(new_pairs)))
        for part in batches(len(new_pairs), PAIRS_AT_ONCE):
            inside, outside = np.hsplit(self.worths(which, with_complements(new_pairs[part])), 2)
            new_contrasts[which, part] = inside - outside
        self.contrasts = np.hstack([self.contrasts, new_contrasts])
        self._solve(which, design)
        return self.values[which]

    def worths(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        return self.game(take(self.rows, which), coalitions)

    def _solve(self, which: np.ndarray, design: "Design") -> None:
        """The normal equations are `gram @ values = moments`, over each row's own players."""
        moments = np.zeros((len(which), self.game.n_features))
        for part in design.parts():
            moments += self.contrasts[which, part] @ design.weighted_signs(part)
        for row, own_moments in zip(which, moments, strict=True):
            players = np.flatnonzero(self.players[row])
            if len(players):
                equations = with_fixed_sum(design.gram[players][:, players])
                wanted = np.append(own_moments[players], self.totals[row])
                self.values[row, players] = np.linalg.solve(equations, wanted)[:-1]


@dataclass(frozen=True)
class Design:
    """The side of KernelSHAP's regression that is the same for every row: pairs and weights."""

    signs: np.ndarray  # (pairs, features): +1 inside the coalition, and -1 outside.
    weights: np.ndarray
    unseen_shares: np.ndarray  # See `PairedSample`.

    def parts(self) -> list[slice]:
        return list(batches(len(self.signs), PAIRS_AT_ONCE))

    def weighted_signs(self, part: slice) -> np.ndarray:
        return self.signs[part] * self.weights[part, None]

    @cached_property
    def gram(self) -> np.ndarray:
        gram = sum(self.weighted_signs(part).T @ self.signs[part] for part in self.parts())
        # The ridge only matters when a very small sample cannot tell two features apart.
        return gram + NEGLIGIBLE * np.eye(self.signs.shape[1])


@lru_cache(maxsize=64)
def _design(n_features: int, seed: int, sizes: tuple[int, ...]) -> Design:
    """The sample after growing to each of these numbers of pairs. Later rows find it cached."""
    sample = PairedSample(n_features, np.random.default_rng(seed))
    pairs, weights = zip(*(sample.grow(size) for size in sizes), strict=True)
    signs = 2 * np.vstack(pairs).astype(np.int8) - 1
    return Design(signs, weights[-1], sample.unseen_shares)


def with_fixed_sum(gram: np.ndarray) -> np.ndarray:
    """The normal equations, with a last row and column that fix the sum of the values."""
    equations = np.ones((len(gram) + 1, len(gram) + 1))
    equations[:-1, :-1] = gram
    equations[-1, -1] = 0
    return equations
