"""Shapley values against one baseline row, by KernelSHAP on pairs of coalitions.

Given that the values sum to the output less the base value, a pair says one thing: its *contrast*
v(S) - v(not S) is close to the values inside S less those outside.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from cpshap.batch import ROUNDING
from cpshap.coalitions import Game, Items, PairedSample, batches, take, with_complements
from cpshap.reference.idle import idle_features, worths_without

PAIRS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Design:
    """The pairs of a sample, which all items share."""

    signs: np.ndarray  # (pairs, features): +1 inside the coalition, and -1 outside.
    weights: np.ndarray
    unseen_shares: np.ndarray  # See `PairedSample`.

    def weighted_signs(self, part: slice) -> np.ndarray:
        return self.signs[part] * self.weights[part, None]

    def parts(self) -> list[slice]:
        return list(batches(len(self.signs), PAIRS_AT_ONCE))

    @cached_property
    def gram(self) -> np.ndarray:
        gram = sum(self.weighted_signs(part).T @ self.signs[part] for part in self.parts())
        # The ridge only matters when a very small sample cannot tell two features apart.
        return gram + ROUNDING * np.eye(self.signs.shape[1])


@lru_cache(maxsize=64)
def _design(n_features: int, seed: int, sizes: tuple[int, ...]) -> Design:
    """The sample after growing to each of these numbers of pairs in turn."""
    sample = PairedSample(n_features, np.random.default_rng(seed))
    pairs, weights = zip(*(sample.grow(size) for size in sizes), strict=True)
    signs = 2 * np.vstack(pairs).astype(np.int8) - 1
    return Design(signs, weights[-1], sample.unseen_shares)


class RegressionSample:
    """The contrasts that each item has had so far. All items grow through the same sizes."""

    def __init__(self, game: Game, items: Items, seed: int) -> None:
        self.game = game
        self.items = items
        self.seed = seed
        self.outputs = game.output(items)
        self.totals = self.outputs - game.base(items)
        self.players = game.players(items)
        self.idle = np.zeros_like(self.players)  # Possible players that were seen to do nothing.
        self.values = np.zeros(self.players.shape)
        self.contrasts = [np.zeros(0)] * len(items)
        self.sizes: list[tuple[int, ...]] = [()] * len(items)

    def grow(self, which: np.ndarray, n_pairs: int) -> np.ndarray:
        """Bring these items, which have had equally many pairs, to `n_pairs`: their values."""
        sizes = (*self.sizes[which[0]], n_pairs)
        for item in which:
            self.sizes[item] = sizes
        playing = which[self.players[which].any(axis=1)]
        if len(playing):
            design = _design(self.game.n_features, self.seed, sizes)
            self._evaluate_new_pairs(playing, design)
            self._solve(playing, design)
        return self.values[which]

    def errors(self, which: np.ndarray) -> np.ndarray:
        """The standard errors of the values, from how far the contrasts miss the fit."""
        errors = np.zeros((len(which), self.game.n_features))
        has_players = self.players[which].any(axis=1)
        playing = which[has_players]
        if not len(playing):
            return errors
        design = _design(self.game.n_features, self.seed, self.sizes[playing[0]])
        n_pairs, d = design.signs.shape
        contrasts = self._contrasts_of(playing)
        solver = np.linalg.inv(_with_efficiency(design.gram))[:-1, :-1]
        variance = np.zeros((len(playing), d))
        for part in design.parts():
            misses = contrasts[:, part] - self.values[playing] @ design.signs[part].T
            influence = design.weighted_signs(part) @ solver  # Of each contrast on each value.
            variance += (misses**2 * design.unseen_shares[part]) @ influence**2
        # Fitting d - 1 free values has made the misses smaller than they would be on new pairs.
        variance *= n_pairs / max(n_pairs - (d - 1), 1)
        errors[has_players] = np.sqrt(variance)
        return errors * (self.players & ~self.idle)[which]

    def _evaluate_new_pairs(self, which: np.ndarray, design: Design) -> None:
        n_known = len(self.contrasts[which[0]])
        some = take(self.items, which)
        for part in batches(len(design.signs) - n_known, PAIRS_AT_ONCE):
            coalitions = with_complements(design.signs[n_known:][part] > 0)
            if self.idle[which].any():
                worths = worths_without(self.game, some, self.idle[which], coalitions)
            else:
                worths = self.game(some, coalitions)
            is_first = n_known == 0 and part.start == 0
            if is_first and not self.game.knows_players:
                self._find_idle_features(which, coalitions, worths)
            inside, outside = np.hsplit(worths, 2)
            for item, new in zip(which, inside - outside, strict=True):
                self.contrasts[item] = np.append(self.contrasts[item], new)

    def _find_idle_features(
        self, which: np.ndarray, coalitions: np.ndarray, worths: np.ndarray
    ) -> None:
        everyone = np.ones(self.game.n_features, bool)
        self.idle[which] = idle_features(
            self.game,
            take(self.items, which),
            suspects=self.players[which],
            coalitions=np.vstack([coalitions, everyone]),
            worths=np.column_stack([worths, self.outputs[which]]),
        )

    def _solve(self, which: np.ndarray, design: Design) -> None:
        """Least squares for each item over its own players, with values that sum to its total."""
        contrasts = self._contrasts_of(which)
        moments = np.sum(
            [contrasts[:, part] @ design.weighted_signs(part) for part in design.parts()], axis=0
        )
        for item, moment in zip(which, moments, strict=True):
            active = np.flatnonzero(self.players[item] & ~self.idle[item])
            if len(active):
                system = _with_efficiency(design.gram[active][:, active])
                wanted = np.append(moment[active], self.totals[item])
                self.values[item, active] = np.linalg.solve(system, wanted)[:-1]

    def _contrasts_of(self, which: np.ndarray) -> np.ndarray:
        return np.array([self.contrasts[item] for item in which])


def _with_efficiency(gram: np.ndarray) -> np.ndarray:
    """The normal equations, with a last row and column that fix the sum of the values."""
    system = np.ones((len(gram) + 1, len(gram) + 1))
    system[:-1, :-1] = gram
    system[-1, -1] = 0
    return system
