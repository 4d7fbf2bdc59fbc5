"""Any game on one batch of its items, with its calls counted and its worths remembered."""

import zlib
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from cpshap.batch import checked_worths
from cpshap.coalitions import MOST_PLAYERS, Game, Items, batches, everyone_and_no_one, take
from cpshap.game.segments import SegmentGame
from cpshap.ledger import Ledger

# A coalition's key in the memo is its item's key plus one of these for each player that it keeps.
PLAYER_KEYS = np.random.default_rng(0).integers(2**64, size=MOST_PLAYERS, dtype=np.uint64)
ITEMS_TO_ASK_AGAIN = 4
# How far a worth may move when it is asked again. A network in half precision rounds coarsely.
SHARE_OF_SPAN = 1e-2
SHARE_OF_SIZE = 1e-3


def position_keys(n_items: int) -> np.ndarray:
    """For items that we cannot look into, and must therefore take to be all different."""
    return pd.util.hash_array(np.arange(1, n_items + 1))


class ItemsGame(Game):
    """Its items are positions in `items`. It does for any game what `RowsGame` does for a table.

    `keys` has a number for each item, which only equal items share.
    """

    is_compiled = False

    def __init__(self, game: Game, items: Items, keys: np.ndarray, ledger: Ledger) -> None:
        self.game = game
        self.items = items
        self.keys = keys
        self.ledger = ledger
        self.n_stand_ins = game.n_stand_ins
        self.knows_players = game.knows_players
        self.everyone = np.arange(len(items))
        self.sizes = np.asarray(game.count_features(items))
        if self.sizes.max() > MOST_PLAYERS:
            raise ValueError(
                f"The item at position {self.sizes.argmax()} has {self.sizes.max():,} players, and "
                f"the limit is {MOST_PLAYERS}."
            )
        self._can_matter = np.zeros((len(items), self.sizes.max()), bool)
        ends = np.empty((len(items), 2))
        for size in np.unique(self.sizes).tolist():
            which = np.flatnonzero(self.sizes == size)
            self._can_matter[which, :size] = game.of_size(size).players(take(items, which))
            ends[which] = self(which, everyone_and_no_one(size))
        self._output = ends[:, 0]
        self._base = ends[:, 1]
        self._refuse_unsteady(SHARE_OF_SPAN * np.ptp(ends) + SHARE_OF_SIZE * abs(ends).max())

    def __call__(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        keys = self._memo_keys(which, coalitions)
        different, firsts, places = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        worths = self.ledger.memo.recall(different)
        must_ask = np.zeros(keys.shape, bool)
        must_ask.flat[firsts[np.isnan(worths)]] = True
        self.ledger.require(must_ask.sum() * self.n_stand_ins)
        self.ledger.copies_wanted += must_ask.size
        self.ledger.copies_sent += must_ask.sum()

        kept = np.broadcast_to(coalitions, (*keys.shape, coalitions.shape[-1]))
        places = places.reshape(keys.shape)
        for due in self._in_rectangles(must_ask):
            found = self._ask(which[due[0].ravel()], kept[due])
            worths[places[due]] = found
            self.ledger.memo.add(keys[due].ravel(), found.ravel())
        return worths[places]

    def by_stand_in(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        worths = np.empty((len(which), *coalitions.shape[:2]))
        self.ledger.require(worths.size)
        game = self.game.of_size(coalitions.shape[-1])
        for some, part in self._batches(len(which), coalitions.shape[1]):
            self.ledger.charge(worths[some, :, part].size)
            items = take(self.items, which[some])
            found = game.by_stand_in(items, coalitions[:, part])
            worths[some, :, part] = checked_worths(found, worths[some, :, part].shape)
        return worths

    @property
    def checksum(self) -> int:
        """Of the items. Those that we cannot look into differ only in their outputs."""
        is_ours = isinstance(self.game, SegmentGame)
        return zlib.crc32((self.keys if is_ours else self._output).tobytes())

    def count_features(self, which: np.ndarray) -> np.ndarray:
        return self.sizes[which]

    def output(self, which: np.ndarray) -> np.ndarray:
        return self._output[which]

    def base(self, which: np.ndarray) -> np.ndarray:
        return self._base[which]

    def players(self, which: np.ndarray) -> np.ndarray:
        return self._can_matter[which, : self.n_features]

    def _memo_keys(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """Shaped (items, coalitions). A player that cannot matter does not change the key."""
        d = coalitions.shape[-1]
        player_keys = PLAYER_KEYS[:d] * self._can_matter[which, :d]
        return self.keys[which, None] + (coalitions @ player_keys[..., None])[..., 0]

    def _in_rectangles(self, must_ask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Indices of the flagged entries, in batches of items that need equally many coalitions."""
        counts = must_ask.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            columns = np.nonzero(must_ask[alike])[1].reshape(len(alike), count)
            for some, part in self._batches(len(alike), count):
                yield alike[some, None], columns[some, part]

    def _batches(self, n_items: int, n_coalitions: int) -> Iterator[tuple[slice, slice]]:
        """Slices of the items and of their coalitions, within the ledger's batch size."""
        assert self.ledger.batch_size is not None
        most = self.ledger.batch_size // self.n_stand_ins
        return product(batches(n_items, most // n_coalitions), batches(n_coalitions, most))

    def _ask(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """`coalitions` is shaped (items, coalitions, features)."""
        n_items, n_coalitions, d = coalitions.shape
        self.ledger.charge(n_items * n_coalitions * self.n_stand_ins)
        are_shared = (coalitions == coalitions[0]).all()
        game = self.game.of_size(d)
        worths = game(take(self.items, which), coalitions[0] if are_shared else coalitions)
        return checked_worths(worths, (n_items, n_coalitions))

    def _refuse_unsteady(self, allowed_change: float) -> None:
        """Ask again about a few items, each by itself."""
        for item in self.everyone[:ITEMS_TO_ASK_AGAIN]:
            again = self._ask(np.array([item]), np.ones((1, 1, self.sizes[item]), bool))[0, 0]
            if abs(again - self._output[item]) > allowed_change:
                raise ValueError(
                    f"The output for the item at position {item} was {self._output[item]:.7g}, "
                    f"and {again:.7g} when asked again by itself. It must not depend on chance or "
                    "on the rest of the batch: put a network in evaluation mode."
                )
