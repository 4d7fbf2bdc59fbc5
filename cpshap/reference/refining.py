"""Growing a sample until it is precise enough, with an allowance for what it has not seen.

A standard error knows only the effects that the sample has met. Where a class is rare, a few masked
copies carry a whole value, and a small sample meets none of them. One more order of the features
could still show a jump as large as the *span* of the item's worths so far, which would move a value
by that span over the number of orders. A share of that counts as one more standard error: the
*unseen* error. It shrinks faster than the others, so it costs little where effects are common.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from cpshap.calls.batch import Batch

UNSEEN_SHARE = 0.25  # `python -m benchmarks --only steps` checks it against exact values.
# A sample that cannot tell its values from zero is given up after so many orders. It gets longer if
# it has seen any effect, since rare effects look like that too at first.
PATIENCE = 150
PATIENCE_WITH_EFFECTS = 1500

IsPrecise = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (values, errors) -> a flag an item


class Sample(Protocol):
    """An unbiased sample that grows step by step."""

    n_steps: int

    def advance(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These items' values and standard errors, after one more step."""


@dataclass(frozen=True)
class Refinement:
    """What is known of some items so far. An item without any values has infinite errors."""

    values: np.ndarray
    errors: np.ndarray  # They include the unseen error.
    is_exact: np.ndarray
    unseen: np.ndarray  # One an item. It is 0 until an effect is seen.

    @classmethod
    def begin(cls, n_items: int, n_features: int) -> Self:
        return cls(
            values=np.zeros((n_items, n_features)),
            errors=np.full((n_items, n_features), np.inf),
            is_exact=np.zeros(n_items, bool),
            unseen=np.zeros(n_items),
        )

    @property
    def has_seen_nothing(self) -> np.ndarray:
        """The items that have had no sample, or one without any effect and so without a span."""
        return ~self.is_exact & (self.unseen == 0)

    def put_exact(self, positions: np.ndarray, values: np.ndarray | float) -> None:
        self.values[positions] = values
        self.errors[positions] = 0
        self.is_exact[positions] = True

    def grow(
        self,
        positions: np.ndarray,
        batch: Batch,
        sample: Sample,
        is_precise: IsPrecise,
        calls_an_order: int,
    ) -> np.ndarray:
        """Sample the batch, whose item `i` is stored here at `positions[i]`.

        Return the positions of the items that ran out of steps. One that was given up did not.
        """
        calls_before = batch.calls.copy()
        playerless = _without_any_player(batch)
        self.put_exact(positions[playerless], 0)
        rough = np.delete(batch.everyone, playerless)
        for _ in range(sample.n_steps):
            if not len(rough):
                break
            values, errors = sample.advance(rough)
            n_orders = ((batch.calls - calls_before)[rough] / calls_an_order).clip(min=1)
            span = batch.span(rough)
            unseen = UNSEEN_SHARE * span / n_orders
            # Where the model has shown no effect, a surrogate's values are only noise.
            has_effects = span > 0
            values = values * has_effects[:, None]
            errors = _with_unseen(values, errors * has_effects[:, None], unseen)
            self.values[positions[rough]] = values
            self.errors[positions[rough]] = errors
            self.unseen[positions[rough]] = unseen
            stops = has_effects & is_precise(values, errors)
            may_be_zero = np.linalg.norm(values, axis=1) <= np.linalg.norm(errors, axis=1)
            patience = np.where(has_effects, PATIENCE_WITH_EFFECTS, PATIENCE)
            is_given_up = may_be_zero & (n_orders >= patience)
            if is_given_up.any() and _accepts_a_sample(is_precise, batch.n_features):
                stops |= is_given_up
            rough = rough[~stops]
        return positions[rough]


def _accepts_a_sample(is_precise: IsPrecise, n_features: int) -> bool:
    """Whether a sample without errors would do. If not, an item must go on to exact values."""
    return bool(is_precise(np.ones((1, n_features)), np.zeros((1, n_features)))[0])


def _without_any_player(batch: Batch) -> np.ndarray:
    """The positions of such items. `players` can be slow, so only those with no span are asked."""
    suspects = np.flatnonzero(batch.span(batch.everyone) == 0)
    return suspects[~batch.players(suspects).any(axis=1)] if len(suspects) else suspects


def _with_unseen(values: np.ndarray, errors: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Spread its variance over the features that act. On the others, it would break a tie at 0."""
    acts = (values != 0) | (errors > 0)
    acts |= ~acts.any(axis=1, keepdims=True)  # If none has acted yet, any of them may.
    shares = acts / acts.sum(axis=1, keepdims=True)
    return np.sqrt(errors**2 + shares * unseen[:, None] ** 2)
