"""Any game on one batch of its items, with its calls counted and its worths remembered."""

import zlib
from collections.abc import Iterator
from itertools import product

import numpy as np

from cpshap.calls.asking import Question, answer
from cpshap.calls.batch import checked_worths
from cpshap.calls.ledger import Ledger
from cpshap.coalitions import Game, Items, batches, everyone_and_no_one, take
from cpshap.game import steadiness
from cpshap.game.answers import rounding_of
from cpshap.game.players import MOST_PLAYERS
from cpshap.game.segments import SegmentGame, spread

# A coalition's key is its item's key plus one of these for each player that it keeps.
PLAYER_KEYS = np.random.default_rng(0).integers(2**64, size=MOST_PLAYERS, dtype=np.uint64)
TRIAL_ITEMS = 4
# A network in half precision rounds coarsely, and differently in batches of other shapes.
SHARE_OF_SPAN_BY_BATCH = 1e-2
LARGEST_OVER_SEEN = 100  # Rounding is taken to move no output more than this many times as far.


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
        self._keys_with_output = keys
        self._batch_sizes = np.full(len(items), ledger.batch_size) // self.n_stand_ins
        if isinstance(game, SegmentGame):
            self._keys_with_output = keys + np.array([item.output.key for item in items])
            # One batch of ours is then one of the model's, so a failure loses no more than that.
            self._batch_sizes = np.array([game.batch_size(item) for item in items])
        by_size = {size: np.flatnonzero(self.sizes == size) for size in set(self.sizes.tolist())}
        self._can_matter = np.zeros((len(items), self.sizes.max()), bool)
        for size, which in by_size.items():
            self._can_matter[which, :size] = game.of_size(size).players(take(items, which))
        self._batch_tolerance = 0.0
        self._rounding = 0.0  # The rounding of the numbers that a user's own game has returned.
        self._check_steadiness()
        self._output = np.empty(len(items))
        self._base = np.empty(len(items))
        for worths, is_kept in [(self._output, True), (self._base, False)]:
            for size, which in by_size.items():
                worths[which] = self(which, np.full((1, size), is_kept))[:, 0]

    def __call__(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        worths = answer(self._question(which, coalitions), self.ledger)
        return worths.reshape(len(which), coalitions.shape[-2])

    def by_stand_in(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        if self.n_stand_ins == 1:
            return super().by_stand_in(which, coalitions)
        worths = np.empty((len(which), *coalitions.shape[:2]))
        self.ledger.require(worths.size)
        game = self.game.of_size(coalitions.shape[-1])
        for some, part in self._batches(which, coalitions.shape[1]):
            with self.ledger.sending(worths[some, :, part].size):
                found = game.by_stand_in(take(self.items, which[some]), coalitions[:, part])
            worths[some, :, part] = checked_worths(found, worths[some, :, part].shape)
        return worths

    @property
    def checksum(self) -> int:
        """Of the items. The keys of a user's own items may differ between processes."""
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

    def _question(self, which: np.ndarray, coalitions: np.ndarray) -> Question:
        """Its copies are the first item under each coalition, then the second, and so on."""
        n_coalitions, d = coalitions.shape[-2:]
        kept = np.broadcast_to(coalitions, (len(which), n_coalitions, d))
        # A player that cannot matter does not change the key.
        player_keys = PLAYER_KEYS[:d] * self._can_matter[which, :d]
        keys = self._keys_with_output[which, None] + (coalitions @ player_keys[..., None])[..., 0]

        def in_rectangles(positions: np.ndarray) -> Iterator[np.ndarray]:
            """A game takes as many coalitions for each item, so a batch has a line for each."""
            positions = np.sort(positions)
            item = positions // n_coalitions
            counts = np.bincount(item)[item]
            for count in np.unique(counts).tolist():
                lines = positions[counts == count].reshape(-1, count)
                for some, part in self._batches(which[lines[:, 0] // n_coalitions], count):
                    yield lines[some, part]

        def send(batch: np.ndarray) -> np.ndarray:
            item, coalition = np.divmod(batch, n_coalitions)
            return self._send(which[item[:, 0]], kept[item, coalition])

        return Question(
            keys=keys.ravel(),
            is_whole=kept.all(axis=2).ravel(),
            in_batches=in_rectangles,
            send=send,
            tolerance=lambda outputs: max(self._tolerance(outputs), self._batch_tolerance),
            calls_a_copy=self.n_stand_ins,
        )

    def _batches(self, which: np.ndarray, n_coalitions: int) -> Iterator[tuple[slice, slice]]:
        """Slices of the items and of their coalitions, within the items' batch size."""
        most = int(self._batch_sizes[which].min(initial=self._batch_sizes.max()))
        return product(batches(len(which), most // n_coalitions), batches(n_coalitions, most))

    def _send(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """`coalitions` is shaped (items, coalitions, features)."""
        n_items, n_coalitions, d = coalitions.shape
        items = take(self.items, which)
        if isinstance(self.game, SegmentGame):  # It charges the ledger itself.
            return self.game(items, coalitions)
        are_shared = (coalitions == coalitions[0]).all()
        with self.ledger.sending(n_items * n_coalitions * self.n_stand_ins):
            worths = self.game.of_size(d)(items, coalitions[0] if are_shared else coalitions)
        checked = checked_worths(worths, (n_items, n_coalitions))
        self._rounding = rounding_of(worths)
        return checked

    def _tolerance(self, outputs: np.ndarray) -> float:
        if isinstance(self.game, SegmentGame):
            return self.items[0].output.tolerance(outputs)
        return steadiness.tolerance(outputs, span=0, rounding=self._rounding, is_probability=False)

    def _check_steadiness(self) -> None:
        """Try a few items, whole and masked, first in one batch and then each copy by itself."""
        candidates = self.everyone
        if not isinstance(self.game, SegmentGame):  # It takes items of one size at a time.
            candidates = np.flatnonzero(self.sizes == self.sizes.max())
        which = candidates[spread(self.sizes[candidates], self.keys[candidates], TRIAL_ITEMS)]
        is_even = np.arange(self.sizes.max()) % 2 == 0
        coalitions = np.vstack([everyone_and_no_one(len(is_even)), is_even, ~is_even])
        question = self._question(which, coalitions)
        copies = np.arange(len(question.keys))
        outputs = question.live(copies)
        by_chance = self._tolerance(outputs)
        by_batch = by_chance + SHARE_OF_SPAN_BY_BATCH * np.ptp(outputs)
        moved = steadiness.refuse_unsteady(
            question.live,
            outputs,
            parts=list(copies[:, None]),
            by_chance=by_chance,
            by_batch=by_batch,
        )
        # The cache is held to this, so a precise model gets a strict check.
        self._batch_tolerance = float(np.clip(LARGEST_OVER_SEEN * moved, by_chance, by_batch))
