"""The engine of the method `"surrogate"`: its step zero, its later steps and its reference."""

from dataclasses import replace
from functools import partial

import numpy as np

from cpshap.approximators.difference import DifferenceSample
from cpshap.approximators.growing import GrowingSample
from cpshap.calls.batch import Batch
from cpshap.coalitions import Game
from cpshap.conformal import Forecast
from cpshap.engine import Engine
from cpshap.engine.core import FRESH_SEED_OFFSET
from cpshap.engine.walk import FastValues
from cpshap.game.surrogate import ImitatedGame
from cpshap.similarity import Measure, to_angle
from cpshap.stopping import sample_doubt

# Steps end at this share of the angle that the threshold allows. Few limits are lower.
LEAST_DOUBT_OVER_ANGLE = 0.55
LEAST_DOUBT_FOR_A_RANKING = 0.003  # A ranking can be asked to be exactly right: an angle of zero.
OWN_ERROR_OVER_ANGLE = 0.33  # Sampling the surrogate's values further would only cost time.
# See `DifferenceSample.caution`. Without it, the first steps' rough doubts would set a low limit.
CAUTION = 0.5
ANGLE_OVER_DOUBT = 0.9  # The surrogate's errors are a fair guess, and not a cautious one.
# The pairs of copies in which idle features are switched. Calibration covers rows like those of
# `fit`. In a row unlike them, such a feature may act, and perhaps only together with another.
PAIRS_FOR_A_USUAL_ROW = 4
PAIRS_FOR_A_NEW_CELL = 64

Steps = DifferenceSample | GrowingSample


def steps_for(game: Game, seed: int, measure: Measure) -> Steps:
    """Against one baseline row, the Gaussian process corrects step zero with far fewer calls.

    Single copies leave as much noise in a small value as in a large one. The cosine does not mind
    that, but a ranking does.
    """
    if game.n_stand_ins == 1:
        return GrowingSample(seed=seed)
    return DifferenceSample(seed=seed, by_orders=measure.name != "cosine")


def affordable_steps(steps: Steps, game: Game, calls: float) -> Steps:
    """Only the steps that so many calls an item pay for, or two pairs for each feature."""
    if isinstance(steps, GrowingSample):
        return replace(steps, last_pairs=int(min(steps.last_pairs, calls / 2)))
    most_draws = calls / steps.kind_of_draws.calls_a_draw(game.n_features)
    return replace(steps, last_draws=int(min(steps.last_draws, most_draws)))


def for_training_rows(plain: Engine, game: ImitatedGame, threshold: float) -> Engine:
    """The engine for the very rows that the surrogate was trained on."""
    steps = steps_for(game, plain.seed, plain.measure)
    engine = replace(plain, game=game, approximator=steps, sampler=_sampler(game, plain.seed))
    if isinstance(steps, GrowingSample):
        return replace(engine, step_zero=partial(_step_zero, plain.measure, plain.seed))
    # A first step of no draws is step zero, and the later steps then reuse its passes.
    own_error = OWN_ERROR_OVER_ANGLE * float(to_angle(threshold))
    steps = replace(steps, first_draws=0, own_error=own_error, caution=CAUTION)
    return replace(engine, approximator=steps)


def for_new_rows(plain: Engine, game: ImitatedGame) -> Engine:
    """The engine for other rows, in which a feature that the surrogate ignores may matter."""
    return replace(
        plain,
        game=game,
        step_zero=partial(_checked_step_zero, game, plain.measure, plain.seed),
        sampler=None if game.n_stand_ins == 1 else _sampler(game, plain.seed),
    )


def least_doubt_for(threshold: float) -> float:
    return max(LEAST_DOUBT_OVER_ANGLE * float(to_angle(threshold)), LEAST_DOUBT_FOR_A_RANKING)


def _sampler(game: Game, seed: int) -> DifferenceSample:
    """The surrogate makes the reference cheaper too."""
    return DifferenceSample.for_reference(seed + FRESH_SEED_OFFSET, game.n_features)


def _step_zero(measure: Measure, seed: int, batch: Batch) -> FastValues:
    session = DifferenceSample(seed).start(batch, batch.everyone)
    values, errors = session.estimate(batch.everyone, n_draws=0)
    no_one = np.zeros(len(values), bool)
    doubt = sample_doubt(values, errors, measure).clip(max=np.pi)
    # The engine takes centre plus difficulty for the doubt, so the two share it between them.
    forecast = Forecast(ANGLE_OVER_DOUBT * doubt, (1 - ANGLE_OVER_DOUBT) * doubt, angular=True)
    return FastValues(
        values, forecast, is_unfamiliar=no_one, needs_reference=no_one, standard_errors=errors
    )


def _checked_step_zero(game: ImitatedGame, measure: Measure, seed: int, batch: Batch) -> FastValues:
    is_unfamiliar = _has_idle_feature_at_work(game, batch)
    fast = _step_zero(measure, seed, batch)
    return replace(fast, is_unfamiliar=is_unfamiliar, needs_reference=is_unfamiliar)


def _has_idle_feature_at_work(game: ImitatedGame, batch: Batch) -> np.ndarray:
    found = np.zeros(len(batch.everyone), bool)
    suspects = np.flatnonzero((batch.players(batch.everyone) & game.surrogate.idle).any(axis=1))
    if len(suspects):
        is_new = game.codebook.has_new_cell(game.rows_at(batch.items[suspects]))
        n_pairs = np.where(is_new, PAIRS_FOR_A_NEW_CELL, PAIRS_FOR_A_USUAL_ROW)
        for count in np.unique(n_pairs).tolist():
            some = suspects[n_pairs == count]
            found[some] = _switching_changes_an_output(game, batch, some, count)
    return found


def _switching_changes_an_output(
    game: ImitatedGame, batch: Batch, which: np.ndarray, n_pairs: int
) -> np.ndarray:
    """Switch the idle features in copies that keep from none of the row's cells to all of them."""
    rng = np.random.default_rng(0)
    kept = rng.random((n_pairs, batch.n_features)) < np.linspace(0, 1, n_pairs)[:, None]
    stand_ins = np.tile(rng.integers(batch.n_stand_ins, size=n_pairs), (len(which), 1))
    worths = batch.against(which, stand_ins, np.stack([kept, kept ^ game.surrogate.idle], axis=1))
    change = abs(worths[..., 0] - worths[..., 1]).max(axis=1)
    # Each row's own worths set the tolerance, so that the rows beside it do not.
    return change > [game.games[0].tolerance(own) for own in worths]
