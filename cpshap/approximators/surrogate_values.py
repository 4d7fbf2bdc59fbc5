"""The surrogate's own Shapley values, from random orders. They cost time, but no model call.

In one *pass*, every stand-in takes an order of the features and its reverse. Where a class is rare,
a few stand-ins cause nearly all the error, so the pass has some extra turns for such stand-ins.
"""

from math import ceil

import numpy as np

from cpshap.approximators.steps import Step
from cpshap.coalitions import batches
from cpshap.game.surrogate import Imitation
from cpshap.reference.orders import RunningMean, along_orders, gains_along

RANDOM_STREAM = 10  # Other parts draw from other streams of the same seed.
FIRST_ORDERS = 375
FIRST_ORDERS_FOR_A_GOAL = 100  # Where it is known what error is good enough.
GROWTH = 4  # Walking the trees takes longer than a few more passes, so the sample grows in leaps.
EXTRA_TURNS = 0.25  # For each stand-in.
WORTHS_AT_ONCE = 2**19
COALITION_CELLS = 2**23


def draw_stand_ins(weights: np.ndarray, tickets: np.ndarray) -> np.ndarray:
    """For each item, the stand-ins that tickets from 0 to 1 draw, in proportion to `weights`."""
    ends = weights.cumsum(axis=1)
    return np.array([np.searchsorted(row, tickets * row[-1]) for row in ends])


class SurrogateValues:
    """The passes that each item has had so far."""

    def __init__(self, imitation: Imitation, seed: int, good_enough: float) -> None:
        """`good_enough` is an error that needs no more passes, as a share of the values."""
        self.good_enough = good_enough
        self.imitation = imitation
        self.seed = seed
        self.n_extra = int(EXTRA_TURNS * imitation.n_stand_ins)
        self.n_turns = imitation.n_stand_ins + self.n_extra
        self.passes = RunningMean(len(imitation.outputs), imitation.n_features)

    def refined(self, which: np.ndarray, allowed_error: np.ndarray, most_orders: float) -> Step:
        """Add to each item's passes until its errors' length is allowed, up to `most_orders`."""
        self._grow(which[self.passes.counts[which] == 0])
        while True:
            errors = self.passes.standard_errors(which)
            values = self.passes.mean(which)
            enough = np.maximum(allowed_error, self.good_enough * np.linalg.norm(values, axis=1))
            is_rough = np.linalg.norm(errors, axis=1) > enough
            can_grow = GROWTH * self.passes.counts[which] * self.n_turns <= most_orders
            if not (is_rough & can_grow).any():
                return Step(values, errors)
            self._grow(which[is_rough & can_grow])

    def _grow(self, which: np.ndarray) -> None:
        d = self.imitation.n_features
        first_orders = FIRST_ORDERS_FOR_A_GOAL if self.good_enough else FIRST_ORDERS
        first_passes = max(ceil(first_orders / self.n_turns), 2)
        before = self.passes.counts[which]
        for n_before in np.unique(before).tolist():
            some = which[before == n_before]
            passes = range(n_before, max(GROWTH * n_before, first_passes))
            for part in batches(len(passes), COALITION_CELLS // (2 * d * d * self.n_turns)):
                self.passes.add(some, self._values_by_pass(some, passes[part]))

    def _values_by_pass(self, which: np.ndarray, passes: range) -> np.ndarray:
        """An unbiased estimate from each pass, shaped (items, passes, features)."""
        imitation = self.imitation
        d = imitation.n_features
        rng = np.random.default_rng([self.seed, RANDOM_STREAM, passes.start])
        values = np.zeros((len(which), len(passes), d))
        for turns in batches(self.n_turns, COALITION_CELLS // (2 * d * d * len(passes))):
            n_turns = len(range(self.n_turns)[turns])
            places = rng.random((n_turns, len(passes), d)).argsort(axis=-1)
            coalitions = along_orders(places)
            worths_an_item = coalitions[..., 0].size + self.n_turns
            for part in batches(len(which), WORTHS_AT_ONCE // worths_an_item):
                stand_ins, weights = self._turns(which[part])
                worths = imitation.against(which[part], stand_ins[:, turns], coalitions)
                gains = gains_along(places, worths, imitation.outputs[which[part]])
                values[part] += np.einsum("it,itpj->ipj", weights[:, turns], gains)
        return np.where(imitation.surrogate.idle, 0, values)

    def _turns(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each turn's stand-in and weight. A stand-in's turns share its part of the mean."""
        n_stand_ins = self.imitation.n_stand_ins
        tickets = (np.arange(self.n_extra) + 0.5) / max(self.n_extra, 1)
        extra = draw_stand_ins(self.imitation.expected_misses(which) ** 2, tickets)
        everyone = np.tile(np.arange(n_stand_ins), (len(which), 1))
        stand_ins = np.hstack([everyone, extra])
        n_turns = np.array([np.bincount(row)[row] for row in stand_ins])
        return stand_ins, 1 / (n_stand_ins * n_turns)
