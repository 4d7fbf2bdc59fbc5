"""What `Words` and `Patches` share: cut an item into segments, mask some, and call the model."""

from collections.abc import Hashable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from cpshap.calls.ledger import current_ledger
from cpshap.coalitions import Game, Items
from cpshap.game.answers import Scores
from cpshap.game.choosing import OutputChooser
from cpshap.game.outputs import Answers, Output, counted, scores_of
from cpshap.game.witnesses import WITNESSES


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmented:
    """One item, cut into the segments that are its players."""

    can_matter: np.ndarray  # A flag for each segment. One that equals its stand-in cannot.
    key: int  # Only items with equal masked copies share it.
    output: Output | None = None  # Which of the model's outputs is explained for this item.

    def __len__(self) -> int:
        return len(self.can_matter)


def spread(sizes: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of up to `count` items, from the largest to the smallest.

    The choice does not depend on the items' order.
    """
    ranks = np.linspace(0, len(sizes) - 1, min(count, len(sizes))).astype(int)
    return np.lexsort((keys, -sizes))[ranks]


Item = TypeVar("Item", bound=Segmented)
Copies = list[tuple[Item, np.ndarray]]  # Items, each with coalitions shaped (copies, features).


class SegmentGame(Game, Generic[Item]):
    """A coalition is worth the model's output on the item with all other segments masked.

    A subclass writes `listed`, `cut`, `most_copies` and `masked_batches`.
    """

    noun: str  # What an item is called in a message.
    masking_in_words: str

    def __init__(self, model: object) -> None:
        scores_of(model)  # Something that is no model is refused at once.
        self.model = model

    def listed(self, items: Items) -> list[object]:
        """The user's items as a list."""
        raise NotImplementedError

    def cut(self, item: object) -> Item:
        """One item in segments. A `ValueError` says what is wrong with it."""
        raise NotImplementedError

    def most_copies(self, item: Item) -> int:
        """How many masked copies of this item the model may be sent at once."""
        raise NotImplementedError

    def likely_cause(self, copies: Copies[Item]) -> str:
        """A sentence on why a model may fail on these copies, or an empty string."""
        return ""

    def masked_batches(self, copies: Copies[Item]) -> Iterator[Sized]:
        """The masked copies themselves, in order, and in batches for the model."""
        raise NotImplementedError

    def __call__(self, items: Items, coalitions: np.ndarray) -> np.ndarray:
        """The items may differ in size. A shorter one reads only the start of each coalition."""
        segmented = self.segmented(items)
        if segmented[0].output is None:
            segmented = self.with_outputs(segmented, target_class=None, log_odds=False)
        kept = np.broadcast_to(coalitions, (len(segmented), *coalitions.shape[-2:])).astype(bool)
        outputs = [item.output for item in segmented if item.output is not None]
        copies = [(item, own[:, : len(item)]) for item, own in zip(segmented, kept, strict=True)]
        answers = self._answers(copies, outputs[0].scores)
        scores = outputs[0].all_scores(answers).reshape(*kept.shape[:2], -1)
        worths = np.array([output.pick(own) for output, own in zip(outputs, scores, strict=True)])
        return outputs[0].checked(worths, partial(self.likely_cause, copies))

    def batch_size(self, item: Item) -> int:
        """`most_copies`, or the user's `batch_size` if that is less, but at least one."""
        most = self.most_copies(item)
        return max(min(most, current_ledger(self.model).batch_size or most), 1)

    def count_features(self, items: Items) -> np.ndarray:
        return np.array([len(item) for item in self.segmented(items)], int)

    def players(self, items: Items) -> np.ndarray:
        return np.array([item.can_matter for item in self.segmented(items)])

    def segmented(self, items: Items) -> list[Item]:
        """The items in segments. Those that have been cut already stay as they are."""
        if isinstance(items, list) and items and isinstance(items[0], Segmented):
            return items
        segmented = []
        for position, item in enumerate(self.listed(items)):
            try:
                segmented.append(self.cut(item))
            except ValueError as error:
                raise ValueError(f"The {self.noun} at position {position}: {error}") from error
        if not segmented:
            raise ValueError(f"There are no {self.noun}s.")
        return segmented

    def with_outputs(self, items: list[Item], target_class: Hashable, log_odds: bool) -> list[Item]:
        """Choose the output to explain for each item, as for the rows of a table."""
        whole = [(item, np.ones((1, len(item)), bool)) for item in items]
        keys = np.array([item.key for item in items], np.uint64)
        witnesses = spread(self.count_features(items), keys, WITNESSES)
        sample = next(self.masked_batches([whole[position] for position in witnesses]))
        choices = OutputChooser(self.model, sample).choose(target_class, log_odds)
        chosen = np.zeros(len(items), int)
        if len(choices) > 1:
            chosen = choices[0].predicted(self.model, partial(self._answers, whole))
        pairs = zip(items, chosen, strict=True)
        return [replace(item, output=choices[index]) for item, index in pairs]

    def _answers(self, copies: Copies[Item], method: Scores) -> Answers:
        for batch in self.masked_batches(copies):
            try:
                raw = counted(self.model, method)(batch)
            except Exception as error:
                # A time-out and the like have nothing to do with the copies.
                if not isinstance(error, OSError) and (cause := self.likely_cause(copies)):
                    error.add_note(cause)
                raise
            yield raw, len(batch)

    def _in_batches(self, copies: Copies[Item]) -> Iterator[Copies[Item]]:
        """The copies in order, in batches that suit the first item."""
        size = self.batch_size(copies[0][0])
        batch: Copies[Item] = []
        room = size
        for item, coalitions in copies:
            while len(coalitions):
                fitting, coalitions = coalitions[:room], coalitions[room:]
                batch.append((item, fitting))
                room -= len(fitting)
                if room == 0:
                    yield batch
                    batch = []
                    room = size
        if batch:
            yield batch
