"""How large a surrogate a job repays, by an estimate of the calls that its rows will then take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from cpshap.approximators.difference import DifferenceSample
from cpshap.explainer.with_surrogate import LEAST_DOUBT_OVER_ANGLE
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import ImitatedGame
from cpshap.game.surrogate_training import Training
from cpshap.reference import FEWEST_ORDERS
from cpshap.reference.orders import calls_an_order
from cpshap.reference.refining import UNSEEN_SHARE
from cpshap.similarity import to_angle

# The most calls that training may take. The power is below 1 because they help less and less.
CALLS_FOR_ONE_ROW = 2500
CALLS_POWER = 0.6
MOST_CALLS = 10**6
FEWEST_CALLS = 200  # Even if that is more than the share of `max_calls`.
# The first stage is not judged by what it saves, since it is also the search for rare effects.
MOST_FIRST_CALLS = 8000
GROWTHS = np.array([1, 2, 3, 4])  # A later stage multiplies the calls by one of these.
USUAL_POWER = 0.16  # The surrogate's error is expected to fall as the calls to this power.
# The estimate misses much of what is gained where a class is rare. So training is taken to be free
# until it costs this share of the later calls.
NEGLIGIBLE_SHARE = 0.05
PILOT_ROWS = 32
PILOTS_ERROR = 0.3  # Only the length of their values is wanted.
# Values that cannot be told from zero are given up in the end, so their cost has a limit.
LARGEST_NOISE = 5
LARGEST_SPAN = 500
USUAL_THRESHOLD = 0.95
STRICT_THRESHOLD = 0.99
REFERENCES_ERROR_OVER_ANGLE = 0.45  # About where a reference stops.


def most_training_calls(n_rows: float) -> int:
    return min(int(CALLS_FOR_ONE_ROW * n_rows**CALLS_POWER), MOST_CALLS)


@dataclass(frozen=True)
class Demand:
    """What a surrogate will be used for."""

    threshold: float
    n_rows: int
    # The rows that will get the reference, and those that take steps. An audited one does both.
    n_references: int
    n_stepping: int

    @property
    def angle(self) -> float:
        """The allowed angle to the true values. A threshold of 1 is planned as a strict one."""
        return float(to_angle(self.threshold if self.threshold < 1 else STRICT_THRESHOLD))

    @property
    def most_calls(self) -> int:
        """For training. Up to a point, a stricter threshold allows more."""
        angle = to_angle(min(self.threshold, STRICT_THRESHOLD))
        strictness = float(to_angle(USUAL_THRESHOLD) / angle)
        return most_training_calls(self.n_rows * strictness**2)


class Pilot(NamedTuple):
    """What the surrogate alone tells of a few rows, in units of the length of their values."""

    noise: np.ndarray  # The expected error of one draw.
    spans: np.ndarray

    @classmethod
    def of(cls, game: ImitatedGame, seed: int) -> "Pilot":
        rows = np.unique(np.linspace(0, len(game.everyone) - 1, PILOT_ROWS).astype(int))
        session = DifferenceSample(seed, own_error=PILOTS_ERROR).start(game, rows)
        lengths = norm(session.estimate(session.batch.everyone, n_draws=0).values, axis=1)
        lengths[lengths == 0] = np.inf
        noise = np.sqrt(session.variance_of_one_draw(session.batch.everyone, n_draws=0).sum(axis=1))
        return cls(
            noise=(noise / lengths).clip(max=LARGEST_NOISE),
            spans=(game.known_span(rows) / lengths).clip(max=LARGEST_SPAN),
        )

    def expected_copies(self, game: RowsGame, demand: Demand, fall: float = 1) -> float:
        """All the masked copies after training, if the noise were multiplied by `fall`."""
        d = game.n_features

        def copies(draws: np.ndarray, calls_a_draw: int) -> float:
            each = draws.clip(min=0) * calls_a_draw
            return float(each.clip(max=2.0**d * game.n_stand_ins).mean())

        noise = fall * self.noise
        # To be safe, every row is taken to go on to its last step. Step zero is worth some draws.
        last_error = LEAST_DOUBT_OVER_ANGLE * demand.angle
        draws = (noise / last_error) ** 2 - DifferenceSample.shrinkage
        # A reference needs orders for its noise and for its unseen error: about the larger number.
        error = REFERENCES_ERROR_OVER_ANGLE * demand.angle
        orders = np.hypot((noise / error) ** 2, UNSEEN_SHARE * self.spans / error)
        for_a_reference = copies(orders.clip(min=FEWEST_ORDERS), calls_an_order(d))
        return demand.n_references * for_a_reference + demand.n_stepping * copies(draws, d)


class Stage(NamedTuple):
    game: ImitatedGame
    expected_copies: float  # That the job will take, if this surrogate is the last.


def growing_surrogates(
    game: RowsGame, codebook: Codebook, demand: Demand, seed: int, most_calls: float
) -> Iterator[Stage]:
    """Ever better surrogates, while the next should repay its calls or costs next to nothing."""
    training = Training(game, codebook, seed)
    most_calls = min(most_calls, demand.most_calls, training.most_copies)
    size = int(np.clip(most_calls, FEWEST_CALLS, MOST_FIRST_CALLS))
    training.grow(size)
    power = USUAL_POWER
    while True:
        imitated = ImitatedGame(game, training.surrogate, codebook)
        pilot = Pilot.of(imitated, seed)
        yield Stage(imitated, pilot.expected_copies(game, demand))

        growths = GROWTHS[GROWTHS * size <= max(most_calls, size)]
        later_calls = [pilot.expected_copies(game, demand, fall) for fall in growths**-power]
        training_calls = np.maximum(growths * size, NEGLIGIBLE_SHARE * later_calls[0])
        growth = int(growths[np.argmin(training_calls + later_calls)])
        if growth == 1:
            return
        size *= growth
        training.grow(size)
        before = training.held_out_error(imitated.surrogate)
        after = training.held_out_error(training.surrogate)
        measured_power = np.log(before / after) / np.log(growth) if before and after else 0
        power = (power + measured_power) / 2  # One stage measures it only roughly.
