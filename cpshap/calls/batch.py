"""A game together with some of its items, and what each has cost and shown so far."""

import copy
from collections.abc import Iterator
from math import prod

import numpy as np

from cpshap.coalitions import Game, Items, take
from cpshap.shapley import NEGLIGIBLE


class Batch(Game):
    """It is a game itself, whose items are positions in `items`. All have as many features."""

    calls_for_both_ends = 0  # They are paid for once, when the batch is made.

    def __init__(self, game: Game, items: Items) -> None:
        self.game = game
        self.items = items
        self.n_features = game.n_features
        self.n_stand_ins = game.n_stand_ins
        self.knows_players = game.knows_players
        self.has_formula = game.has_formula
        self.everyone = np.arange(len(items))
        self.calls = np.full(len(items), game.calls_for_both_ends)
        self._output = checked_worths(game.output(items), (len(items),))
        self._base = checked_worths(game.base(items), (len(items),))
        self._lowest = np.minimum(self._output, self._base)
        self._highest = np.maximum(self._output, self._base)

    def __call__(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        worths = self.game(take(self.items, which), coalitions)
        return self._noted(which, worths, coalitions.shape[-2:-1], calls_a_worth=self.n_stand_ins)

    def by_stand_in(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        worths = self.game.by_stand_in(take(self.items, which), coalitions)
        return self._noted(which, worths, coalitions.shape[:2])

    def against(
        self, which: np.ndarray, stand_ins: np.ndarray, coalitions: np.ndarray
    ) -> np.ndarray:
        worths = self.game.against(take(self.items, which), stand_ins, coalitions)
        return self._noted(which, worths, coalitions.shape[:2])

    def by_formula(self, which: np.ndarray) -> np.ndarray:
        return self.game.by_formula(take(self.items, which))

    def in_parts(self, size: int) -> Iterator[tuple[slice, Game]]:
        for stand_ins, game in self.game.in_parts(size):
            part = copy.copy(self)  # A shallow copy, so that it notes in the same arrays.
            part.game = game
            part.n_stand_ins = game.n_stand_ins
            yield stand_ins, part

    def output(self, which: np.ndarray) -> np.ndarray:
        return self._output[which]

    def base(self, which: np.ndarray) -> np.ndarray:
        return self._base[which]

    def players(self, which: np.ndarray) -> np.ndarray:
        return self.game.players(take(self.items, which))

    def known_span(self, which: np.ndarray) -> np.ndarray:
        return self.game.known_span(take(self.items, which))

    def span(self, which: np.ndarray) -> np.ndarray:
        """The range of each item's worths so far, or the known span if that is larger.

        It is 0 while no feature has shown an effect.
        """
        span = np.maximum(self._highest[which] - self._lowest[which], self.known_span(which))
        return np.where(span > NEGLIGIBLE * abs(self._highest[which]), span, 0)

    def _noted(
        self, which: np.ndarray, worths: np.ndarray, shape: tuple[int, ...], calls_a_worth: int = 1
    ) -> np.ndarray:
        """The checked worths, of which each item must have this `shape`."""
        worths = checked_worths(worths, (len(which), *shape))
        by_item = worths.reshape(len(which), prod(shape))
        np.add.at(self.calls, which, calls_a_worth * prod(shape))
        np.minimum.at(self._lowest, which, by_item.min(axis=1, initial=np.inf))
        np.maximum.at(self._highest, which, by_item.max(axis=1, initial=-np.inf))
        return worths


def checked_worths(worths: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    worths = np.asarray(worths, float)
    if worths.shape != shape:
        raise ValueError(
            "The game must return a row for each item and a column for each coalition. "
            f"Its worths have the shape {worths.shape}, where {shape} was expected."
        )
    if not np.isfinite(worths).all():
        raise ValueError(
            "The game returned NaN or infinity. Every coalition needs a worth, also the empty one."
        )
    return worths
