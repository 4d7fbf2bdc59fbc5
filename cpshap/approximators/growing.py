"""The growing sample: Shapley values from coalitions that are added step by step.

Against one baseline row, a step adds pairs of coalitions: see `pairs`. Over a background, it adds
passes of orders, like those of the reference. "The growing sample" in CONTRIBUTING.md derives the
estimate from pairs, and says what each setting is worth.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cpshap.approximators.pairs import PairSession
from cpshap.approximators.settings import SampleSettings
from cpshap.approximators.steps import Probe, Session, Step
from cpshap.coalitions import Game, Items
from cpshap.reference.orders import OrderSample

FEWEST_FEATURES_FOR_PAIRS = 5  # With fewer, exact values cost hardly more than a step.
# The steps end before they cost this share of the exact values.
SHARE_OF_EXACT_IN_PAIRS = 0.6
SHARE_OF_EXACT_IN_PASSES = 0.5
SEED_OFFSET = 1  # From the reference's seed, or the two would share their errors.


@dataclass(frozen=True)
class GrowingSample(SampleSettings):
    """An approximator that needs no training. Chapter 14 shows it at work."""

    VERSION: ClassVar[int] = 1

    def sizes(self, game: Game) -> list[int]:
        """The pairs, or over a background the passes, that an item has had after each step."""
        d = game.n_features
        if game.n_stand_ins > 1:
            smallest_step = 1
            wanted = max(self.last_orders // game.n_stand_ins, 2)
            affordable = SHARE_OF_EXACT_IN_PASSES * 2**d / (2 * max(d, 1))
        elif d >= FEWEST_FEATURES_FOR_PAIRS:
            smallest_step = max(min(self.first_pairs, d // 2), d // 8)
            wanted = max(self.last_pairs, 2 * d)
            affordable = SHARE_OF_EXACT_IN_PAIRS * 2**d / 2
        else:
            return []
        sizes = []
        size = smallest_step
        while size <= min(wanted, affordable):
            sizes.append(size)
            size = max(size + smallest_step, round(size * self.growth))
        return sizes

    def n_steps(self, game: Game) -> int:
        """How many steps an item of this game can take."""
        return len(self.sizes(game))

    def shares_orders_with(self, game: Game, reference_seed: int) -> bool:
        """Whether the steps would repeat the sample of a reference with this seed."""
        return game.n_stand_ins > 1 and self.seed + SEED_OFFSET == reference_seed

    def start(
        self, game: Game, items: Items, prior: np.ndarray | None = None, probe: Probe | None = None
    ) -> Session:
        """`prior` holds fast values, and `probe` the `(pairs, worths)` already paid for."""
        if game.n_stand_ins > 1:
            return OrderSession(self, game, items)
        return PairSession(self, self.sizes(game), game, items, prior, probe)


class OrderSession(Session):
    def __init__(self, settings: GrowingSample, game: Game, items: Items) -> None:
        self.sizes = settings.sizes(game)
        super().__init__(game, items, len(self.sizes))
        self.sample = OrderSample(self.batch, self.batch.everyone, settings.seed + SEED_OFFSET)

    def take_step(self, which: np.ndarray, index: int) -> Step:
        values = self.sample.grow(which, self.sizes[index])
        return Step(values, self.sample.errors(which))

    def errors_for_bars(self, which: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The variance between a few passes is noisy, so average it with that between stand-ins."""
        return np.sqrt((errors**2 + self.sample.guessed_errors(which) ** 2) / 2)
