"""The slow Shapley values: exact, or a large sample that knows its own standard errors.

It builds on the paper's `cpshap.shapley`, and adds backgrounds, errors and progress bars.

- `regression`, with `idle`: the sample against one baseline row.
- `orders`: the sample over a background.
- `refining`: growing a sample until it is precise enough for a promise.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from cpshap import shapley
from cpshap.calls.batch import Batch
from cpshap.calls.ledger import within_budget
from cpshap.calls.progress import progress_bar
from cpshap.coalitions import Game, Items, batches, take
from cpshap.reference.orders import OrderSample, calls_an_order, coalitions_a_pass
from cpshap.reference.refining import IsPrecise, Refinement, Sample
from cpshap.reference.regression import RegressionSample
from cpshap.shapley import doubling, exact_values, sample_sizes, settled_values

__all__ = ["Precision", "Reference", "ReferenceValues", "exact_values"]

ITEMS_A_BATCH = 256
ITEMS_A_FORMULA = 1024
# The rest are for `refine`, whose samples can be much larger.
ITEMS_A_REFINED_BATCH = 64
FEWEST_PASSES = 4  # Fewer would often stop on a spread that is small by chance.
FEWEST_ORDERS = 16  # Likewise, for a reference that samples single orders beside a surrogate.
MOST_CALLS = 2**21  # For one item.
MOST_COALITIONS = 2**18
# Against one baseline row, about so many coalitions weigh as much in the values as one order does.
COALITIONS_LIKE_AN_ORDER = 16

Start = Callable[[Batch, np.ndarray], Sample]  # On a batch's items at these positions.


@dataclass(frozen=True)
class Precision:
    """When the reference is exact, and how large its sample is when it is not."""

    max_exact_features: int = shapley.MAX_EXACT_FEATURES
    first_coalitions: int = shapley.FIRST_COALITIONS
    max_coalitions: int = shapley.MAX_COALITIONS
    tolerance: float = shapley.TOLERANCE
    max_passes: int = 64  # Over a background. It counts if it allows more than `max_coalitions`.


class ReferenceValues(NamedTuple):
    """The reference for some items."""

    values: np.ndarray
    """Shaped (items, features)."""
    errors: np.ndarray
    """The standard error of each value, which is zero if it is exact."""
    is_exact: np.ndarray
    """One flag an item."""

    @classmethod
    def zeros(cls, n_items: int, n_features: int) -> "ReferenceValues":
        """Arrays to fill in."""
        shape = (n_items, n_features)
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(n_items, bool))

    def take(self, which: np.ndarray) -> "ReferenceValues":
        """The same for the items at these positions."""
        return ReferenceValues(self.values[which], self.errors[which], self.is_exact[which])


class Reference:
    """Call it on items for their Shapley values: exact where that is cheap, and else sampled.

    They are exact up to 12 features. They are also exact for a compiled sum of trees, unless
    `uses_formula` is false.

    The sample is KernelSHAP's, in pairs. It starts at 1,024 coalitions (16 a feature, if that is
    more) and doubles until an item's values move by less than 5% of their length, up to 65,536.
    Over a background, each of its rows gets its own orders of the features, which double likewise.
    Each item stops by itself, so its values do not depend on the items beside it. With
    `n_coalitions`, every item gets that many instead, for each background row.
    """

    def __init__(
        self,
        game: Game,
        seed: int = 0,
        n_coalitions: int | None = None,
        precision: Precision | None = None,
        uses_formula: bool = True,
    ) -> None:
        self.game = game
        self.seed = seed
        self.n_coalitions = n_coalitions
        self.precision = precision or Precision()
        d = game.n_features
        if n_coalitions is not None and n_coalitions < 2 * d:
            raise ValueError(f"{d} features need at least {2 * d} coalitions, not {n_coalitions}.")
        self.uses_formula = uses_formula and game.has_formula and n_coalitions is None
        has_few_features = d <= self.precision.max_exact_features
        self.is_exact = d <= 1 or self.uses_formula or (has_few_features and n_coalitions is None)
        self._items_a_batch = ITEMS_A_FORMULA if self.uses_formula else ITEMS_A_BATCH
        self._uses_orders = game.n_stand_ins > 1
        # A sample's size is counted in passes over a background, and else in pairs.
        self._coalitions_a_unit = coalitions_a_pass(d) if self._uses_orders else 2

    def __call__(self, items: Items, progress: bool = False) -> np.ndarray:
        return self._settled(items, progress, with_errors=False).values

    @property
    def can_be_exact(self) -> bool:
        """Whether exact values cost no more than a refined sample may."""
        return self.is_exact or 2**self.game.n_features <= self._most_coalitions_to_refine()

    @property
    def least_calls(self) -> int:
        """What `refine` costs for an item whose first sample is precise enough."""
        coalitions = 2**self.game.n_features
        if not self.is_exact:
            coalitions = min(coalitions, self._first_size_to_refine() * self._coalitions_a_unit)
        return coalitions * self.game.n_stand_ins

    def of(self, game: Game) -> "Reference":
        """The same reference for another game."""
        return Reference(game, self.seed, self.n_coalitions, self.precision, self.uses_formula)

    def with_errors(self, items: Items, progress: bool = False) -> ReferenceValues:
        """The same values as a call gives, with their standard errors."""
        return self._settled(items, progress, with_errors=True)

    def refine(
        self, items: Items, is_precise: IsPrecise, progress: bool = False
    ) -> ReferenceValues:
        """Double each item's sample until `is_precise(values, errors)` is true for it.

        The errors also allow for a rare effect that the sample has not met. An item gets exact
        values once the next sample would cost over half as much. It stops short at 2,097,152 model
        calls (or 64 passes, if that is more), or at 262,144 coalitions. With `n_coalitions`,
        nothing is refined. If the calls allowed run out, every item keeps its latest sample.
        Without one, its errors are infinite.
        """
        if self.n_coalitions is not None:
            return self.with_errors(items, progress)
        found = self.refinement(items, is_precise, progress)
        return ReferenceValues(found.values, found.errors, found.is_exact)

    def refinement(
        self, items: Items, is_precise: IsPrecise, progress: bool, start: Start | None = None
    ) -> Refinement:
        """The work of `refine`. `start` may begin another sample, to try before exact values.

        :meta private:
        """
        found = Refinement.begin(len(items), self.game.n_features)
        if self.is_exact and start is None:
            with within_budget():
                for some in _in_batches(len(items), self._items_a_batch, progress):
                    found.put_exact(some, self._exact_values(take(items, some)))
            return found
        order_calls = calls_an_order(self.game.n_features)
        if start is None and not self._uses_orders:
            order_calls = COALITIONS_LIKE_AN_ORDER
        with within_budget():
            for some in _in_batches(len(items), ITEMS_A_REFINED_BATCH, progress):
                batch = Batch(self.game, take(items, some))
                sample = (start or self._doubling_sample)(batch, batch.everyone)
                rough = found.grow(some, batch, sample, is_precise, order_calls)
                if self.can_be_exact:
                    for one in rough[:, None]:  # One by one, in case the calls run out.
                        found.put_exact(one, self._exact_values(take(items, one)))
        return found

    def _settled(self, items: Items, progress: bool, with_errors: bool) -> ReferenceValues:
        found = ReferenceValues.zeros(len(items), self.game.n_features)
        found.is_exact[:] = self.is_exact
        for positions in _in_batches(len(items), self._items_a_batch, progress):
            some = take(items, positions)
            if self.is_exact:
                found.values[positions] = self._exact_values(some)
            else:
                found.values[positions], found.errors[positions] = self._sample(some, with_errors)
        return found

    def _sample(self, items: Items, with_errors: bool) -> tuple[np.ndarray, np.ndarray]:
        """The settled values and, if they are wanted, their standard errors."""
        sample = self._new_sample(self.game, items)
        errors = np.zeros((len(items), self.game.n_features))

        def grow(which: np.ndarray, size: int) -> np.ndarray:
            values = sample.grow(which, size)
            if with_errors:
                errors[which] = sample.errors(which)
            return values

        sizes = self._sizes_to_settle()
        return settled_values(grow, errors.shape, sizes, self.precision.tolerance), errors

    def _exact_values(self, items: Items) -> np.ndarray:
        return self.game.by_formula(items) if self.uses_formula else exact_values(self.game, items)

    def _new_sample(self, game: Game, items: Items) -> OrderSample | RegressionSample:
        kind = OrderSample if self._uses_orders else RegressionSample
        return kind(game, items, self.seed)

    def _doubling_sample(self, batch: Batch, which: np.ndarray) -> Sample:
        half_of_all = 2**self.game.n_features // 2
        most = half_of_all if self.can_be_exact else self._most_coalitions_to_refine()
        sizes = doubling(self._first_size_to_refine(), most // self._coalitions_a_unit)
        return _GrownInTurn(self._new_sample(batch, which), sizes)

    def _first_size(self) -> int:
        coalitions = self.precision.first_coalitions
        if self._uses_orders:
            return ceil(coalitions / (self._coalitions_a_unit * self.game.n_stand_ins))
        return max(coalitions, shapley.FIRST_COALITIONS_A_FEATURE * self.game.n_features) // 2

    def _first_size_to_refine(self) -> int:
        return max(self._first_size(), FEWEST_PASSES) if self._uses_orders else self._first_size()

    def _sizes_to_settle(self) -> list[int]:
        if self.n_coalitions is not None:
            return [self.n_coalitions // self._coalitions_a_unit]
        precision = self.precision
        most = precision.max_coalitions // (self._coalitions_a_unit * self.game.n_stand_ins)
        if self._uses_orders:
            return doubling(self._first_size(), max(self._first_size(), most, precision.max_passes))
        return sample_sizes(self.game.n_features, precision.first_coalitions, 2 * most)

    def _most_coalitions_to_refine(self) -> int:
        """For each background row."""
        most = min(MOST_CALLS // self.game.n_stand_ins, MOST_COALITIONS)
        return max(most, self.precision.max_passes * self._coalitions_a_unit)


class _GrownInTurn:
    """A plain sample, which takes the next of its sizes at each step."""

    def __init__(self, sample: OrderSample | RegressionSample, sizes: list[int]) -> None:
        self.sample = sample
        self.sizes = iter(sizes)
        self.n_steps = len(sizes)

    def advance(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.sample.grow(which, next(self.sizes)), self.sample.errors(which)


def _in_batches(n_items: int, size: int, progress: bool) -> Iterator[np.ndarray]:
    """The items' positions, a batch at a time, under a progress bar."""
    with progress_bar(progress, "Reference values", total=n_items, unit="row") as bar:
        for part in batches(n_items, size):
            positions = np.arange(n_items)[part]
            yield positions
            bar.update(len(positions))
