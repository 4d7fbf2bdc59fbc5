"""Getting the outputs of masked copies: from the memo, else from the cache, else from the model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from cpshap.calls.ledger import Ledger


@dataclass(frozen=True)
class Question:
    """Some masked copies, and how to ask the model about those at any positions among them."""

    keys: np.ndarray  # A hash of each copy's content, and of which output is wanted.
    is_whole: np.ndarray  # True for a copy in which nothing is masked.
    # Splits positions into batches, which may have any shape and order.
    in_batches: Callable[[np.ndarray], Iterable[np.ndarray]]
    send: Callable[[np.ndarray], np.ndarray]  # The outputs for one batch, in its shape.
    tolerance: Callable[[np.ndarray], float]  # How far rounding may move some outputs.
    calls_a_copy: int = 1

    def live(self, positions: np.ndarray) -> np.ndarray:
        """Outputs from the model itself."""
        outputs = np.empty(len(self.keys))
        for batch in self.in_batches(positions):
            outputs[batch] = self.send(batch)
        return outputs[positions]


def answer(question: Question, ledger: Ledger) -> np.ndarray:
    """An output for each copy. Equal copies are paid for once, and known ones not at all."""
    # `keys` and `outputs` have an entry for each different copy. `places` leads from a position in
    # the question to that entry, and `a_copy_of` leads back.
    keys, places = np.unique(question.keys, return_inverse=True)
    a_copy_of = np.empty(len(keys), int)
    a_copy_of[places] = np.arange(len(places))
    outputs = ledger.memo.recall(keys)
    is_new = np.isnan(outputs)
    ledger.require(int(is_new.sum()) * question.calls_a_copy)
    ledger.copies_wanted += len(places)
    ledger.new_copies += int(is_new.sum())

    outputs[is_new] = _from_cache(question, a_copy_of[is_new], ledger)
    for batch in question.in_batches(a_copy_of[np.isnan(outputs)]):
        due = batch.ravel()
        found = question.send(batch).ravel()
        outputs[places[due]] = found
        if ledger.cache is not None:
            ledger.cache.add(question.keys[due], found, question.is_whole[due])
    ledger.memo.add(keys[is_new], outputs[is_new])
    return outputs[places]


def _from_cache(question: Question, positions: np.ndarray, ledger: Ledger) -> np.ndarray:
    """NaN where there is no output. A checked hit keeps its stored one, so a replay is exact."""
    if ledger.cache is None:
        return np.full(len(positions), np.nan)
    outputs, must_check = ledger.cache.recall(
        question.keys[positions], question.is_whole[positions]
    )
    if must_check.any():
        stored = outputs[must_check]
        live = question.live(positions[must_check])
        ledger.cache.confirm(stored, live, question.tolerance(stored))
    ledger.spare(int(np.sum(~np.isnan(outputs) & ~must_check)))
    return outputs
