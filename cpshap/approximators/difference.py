"""The surrogate's Shapley values, plus a sample of the difference between it and the model.

Shapley values add up over games, so the model's values are the surrogate's plus the difference's.
The surrogate's cost no model call. The difference is small, so few draws estimate its values, and
their number does not grow with the background. Chapter 15 builds this by hand.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cpshap.approximators.draws import Orders, SingleCopies
from cpshap.approximators.steps import Probe, Session, Step
from cpshap.approximators.surrogate_values import SurrogateValues, draw_stand_ins
from cpshap.calls.batch import Batch
from cpshap.coalitions import Game, Items, batches
from cpshap.game.surrogate import ImitatedGame, Imitation
from cpshap.reference import FEWEST_ORDERS, MOST_CALLS
from cpshap.reference.orders import RunningMean, calls_an_order

RANDOM_STREAM = 9  # Other parts draw from other streams of the same seed.
WORTHS_AT_ONCE = 2**20
COALITION_CELLS = 2**23
SHARE_OF_EXACT = 0.5  # The sample ends before it costs this share of the exact values.
# How the difference's noise is guessed, before any draw has measured it.
NOISE_OVER_MISS = 2.3  # The length of one draw's error, over the surrogate's typical miss.
GUESS_WEIGHT = 4  # The guess counts as so many draws.
SHORTFALL_WEIGHT = 0.3  # How much it counts that the surrogate's values miss their known sum.
EVEN_SHARE = 0.5  # Of the draws go to all stand-ins alike, in case the guess is wrong.
GOLDEN_STEP = (5**0.5 - 1) / 2  # Its multiples, less their whole part, spread evenly over 0 to 1.
# The surrogate's own values are a sample too. It grows until its error is this share of the
# difference's, but it may take only so many orders for each of the difference's draws.
SURROGATES_ERROR_SHARE = 0.5
SURROGATES_ORDERS_A_DRAW = 50


@dataclass(frozen=True)
class DifferenceSample:
    """The approximator for a table's game that has a surrogate."""

    VERSION: ClassVar[int] = 1

    seed: int = 0
    first_draws: int = 2  # With 0, the first step is the surrogate's values alone.
    last_draws: int = 4096
    growth: float = 1.4
    shrinkage: float = 20.0  # The mean of m draws is multiplied by m / (m + shrinkage).
    # An error of the surrogate's own values that is good enough, as a share of their length.
    own_error: float = 0
    # Step zero's errors are only guessed, so they are raised by this share. It fades with m.
    caution: float = 0
    by_orders: bool = True  # The kind of draw.

    @classmethod
    def for_reference(cls, seed: int, n_features: int) -> "DifferenceSample":
        """A reference must not lean towards the surrogate, or it would hide the steps' errors."""
        return cls(
            seed=seed,
            first_draws=FEWEST_ORDERS,
            last_draws=MOST_CALLS // calls_an_order(n_features),
            shrinkage=0,
        )

    @property
    def kind_of_draws(self) -> type[Orders] | type[SingleCopies]:
        return Orders if self.by_orders else SingleCopies

    def sizes(self, game: Game) -> list[int]:
        """The draws that an item has had after each step."""
        d = game.n_features
        exact_calls = 2**d * game.n_stand_ins if d > 1 else 0
        affordable = SHARE_OF_EXACT * exact_calls / self.kind_of_draws.calls_a_draw(d)
        sizes = []
        size = self.first_draws
        while size <= min(self.last_draws, affordable):
            sizes.append(size)
            size = max(size + 2, round(size * self.growth))
        return sizes

    def n_steps(self, game: Game) -> int:
        return len(self.sizes(game))

    def start(
        self, game: Game, items: Items, prior: np.ndarray | None = None, probe: Probe | None = None
    ) -> "DifferenceSession":
        return DifferenceSession(self, game, items)


class DifferenceSession(Session):
    def __init__(self, settings: DifferenceSample, game: Game, items: Items) -> None:
        self.settings = settings
        self.sizes = settings.sizes(game)
        super().__init__(game, items, len(self.sizes))
        self.imitation = _imitation_of(self.batch)
        self.surrogate_values = SurrogateValues(self.imitation, settings.seed, settings.own_error)
        self.players = self.batch.players(self.batch.everyone)
        self.sampled = RunningMean(len(items), game.n_features)

    def take_step(self, which: np.ndarray, index: int) -> Step:
        n_before = self.sizes[index - 1] if index else 0
        self._add_draws(which, range(n_before, self.sizes[index]))
        return self.estimate(which, self.sizes[index])

    def estimate(self, which: np.ndarray, n_draws: int) -> Step:
        """The values of items that have had so many draws. With none, this is step zero."""
        weight = n_draws + self.settings.shrinkage
        factor = 1 + self.settings.caution * self.settings.shrinkage / weight
        variance = factor**2 * self.variance_of_one_draw(which, n_draws) / weight
        of_surrogate = self.surrogate_values.refined(
            which,
            allowed_error=SURROGATES_ERROR_SHARE * np.sqrt(variance.sum(axis=1)),
            most_orders=SURROGATES_ORDERS_A_DRAW * weight,
        )
        values = (of_surrogate.values + self.sampled.sums[which] / weight) * self.players[which]
        variance = (variance + of_surrogate.errors**2) * self.players[which]
        # The values must sum to the output less the base value. The least certain make it up.
        shortfall = self.batch.output(which) - self.batch.base(which) - values.sum(axis=1)
        is_certain = ~variance.any(axis=1, keepdims=True)
        shares = _as_shares(np.where(is_certain, self.players[which], variance))
        values = values + shortfall[:, None] * shares
        variance = variance + SHORTFALL_WEIGHT * shortfall[:, None] ** 2 * shares
        return Step(values, np.sqrt(variance))

    def _add_draws(self, which: np.ndarray, numbers: range) -> None:
        """Each stand-in of a draw is picked by a *ticket*: a number from 0 to 1."""
        d = self.batch.n_features
        n_stand_ins = self.batch.n_stand_ins
        first_ticket = np.random.default_rng([self.settings.seed, RANDOM_STREAM]).random()
        rng = np.random.default_rng([self.settings.seed, RANDOM_STREAM, numbers.stop])
        for some in batches(len(numbers), COALITION_CELLS // (2 * d * d)):
            n_draws = len(numbers[some])
            draws = self.settings.kind_of_draws(n_draws, d, rng)
            n_before = numbers[some].start * draws.n_picks // n_draws
            tickets = (first_ticket + GOLDEN_STEP * (n_before + np.arange(draws.n_picks))) % 1
            worths_an_item = n_draws * draws.calls_a_draw(d) + n_stand_ins
            for part in batches(len(which), WORTHS_AT_ONCE // worths_an_item):
                chances = _chances(self.imitation.expected_misses(which[part]))
                stand_ins = draw_stand_ins(chances, tickets)
                # A stand-in that is drawn twice as often counts half as much.
                weights = 1 / (n_stand_ins * np.take_along_axis(chances, stand_ins, axis=1))
                found = draws.estimates(self.batch, self.imitation, which[part], stand_ins, weights)
                self.sampled.add(which[part], found)

    def variance_of_one_draw(self, which: np.ndarray, n_draws: int) -> np.ndarray:
        """A guess from the surrogate's misses, which the draws' own scatter then outweighs."""
        misses = self.imitation.expected_misses(which)
        mean_square_miss = np.mean(misses**2 / _chances(misses), axis=1) / misses.shape[1]
        in_play = self.players[which] & ~self.imitation.surrogate.idle
        guess = NOISE_OVER_MISS**2 * mean_square_miss[:, None] * _as_shares(in_play)
        if n_draws == 0:
            return guess
        return (GUESS_WEIGHT * guess + self.sampled.scatter(which)) / (GUESS_WEIGHT + n_draws - 1)


def _imitation_of(batch: Batch) -> Imitation:
    """The surrogate on the batch's items.

    A batch's items are positions in its game, which may be a batch again. So we follow those
    positions inwards until we reach the table's own game.
    """
    game: Game = batch
    positions = batch.everyone
    while isinstance(game, Batch):
        positions = game.items[positions]
        game = game.game
    if not isinstance(game, ImitatedGame):
        raise TypeError("A `DifferenceSample` needs a game that has a surrogate.")
    return game.imitation(positions)


def _chances(misses: np.ndarray) -> np.ndarray:
    """Each stand-in's chance to be drawn. Draws go where the surrogate is most likely off."""
    even = np.ones_like(misses)
    return _as_shares(EVEN_SHARE * _as_shares(even) + (1 - EVEN_SHARE) * _as_shares(misses))


def _as_shares(weights: np.ndarray) -> np.ndarray:
    """Each row divided by its sum. A row of zeros stays so."""
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)
