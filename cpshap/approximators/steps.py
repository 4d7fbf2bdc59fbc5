"""What the engine asks of an approximator: values and standard errors, step after step."""

from typing import NamedTuple, Protocol

import numpy as np

from cpshap.calls.batch import Batch
from cpshap.coalitions import Game, Items


class Step(NamedTuple):
    """What one step gives. Both are shaped (items, features)."""

    values: np.ndarray
    """The Shapley values so far."""
    errors: np.ndarray
    """Their standard errors, which must be finite. The guarantee holds however rough they are."""


class Probe(NamedTuple):
    """Pairs of coalitions whose worths have been paid for already."""

    pairs: np.ndarray  # One coalition of each pair, shaped (pairs, features).
    worths: np.ndarray  # (items, 2 * pairs): of those coalitions, then of their complements.


class Session:
    """Some items on their way through an approximator's steps. Each goes at its own pace.

    A subclass writes `take_step`, and asks `self.batch` for worths so that the calls are counted.
    """

    def __init__(self, game: Game, items: Items, n_steps: int) -> None:
        self.batch = Batch(game, items)
        self.n_steps = n_steps
        self.steps_taken = np.zeros(len(items), int)

    @property
    def calls(self) -> np.ndarray:
        """The model calls that each item has cost so far."""
        return self.batch.calls.copy()

    def advance(self, which: np.ndarray) -> Step:
        """Give the items at these positions their next step."""
        which = self.batch.everyone[which]
        taken = self.steps_taken[which]
        if (taken == self.n_steps).any():
            raise ValueError(f"Item {which[taken.argmax()]} has had all its {self.n_steps} steps.")
        values = np.empty((len(which), self.batch.n_features))
        errors = np.empty_like(values)
        for index in np.unique(taken).tolist():
            is_due = taken == index
            values[is_due], errors[is_due] = self.take_step(which[is_due], index)
            self.steps_taken[which[is_due]] = index + 1
        return Step(values, errors)

    def take_step(self, which: np.ndarray, index: int) -> Step:
        """Step number `index`, from 0, for items that have had all the earlier ones."""
        raise NotImplementedError

    def errors_for_bars(self, which: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The latest step's `errors`, or steadier ones. One that is too small harms the bars."""
        return errors


class Approximator(Protocol):
    """An estimator that improves step by step. An item's steps must not depend on other items."""

    def n_steps(self, game: Game) -> int:
        """How many steps an item of this game can take. With none, it gets the reference."""

    def start(
        self, game: Game, items: Items, prior: np.ndarray | None = None, probe: Probe | None = None
    ) -> Session:
        """Begin on these items. `prior` holds fast values; it and `probe` may be ignored."""
