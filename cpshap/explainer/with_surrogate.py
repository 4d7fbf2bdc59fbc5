"""The engine of the method `"surrogate"`: its step zero, its later steps and its reference."""

from dataclasses import replace
from functools import partial

import numpy as np

from cpshap.approximators.difference import DifferenceSample
from cpshap.batch import Batch
from cpshap.engine import Engine
from cpshap.engine.core import FRESH_SEED_OFFSET
from cpshap.engine.walk import FastValues, forecast_from
from cpshap.game.surrogate import ImitatedGame
from cpshap.similarity import Measure, to_angle
from cpshap.stopping import sample_doubt

# Steps end at this share of the angle that the threshold allows. Hardly any limit is lower.
LEAST_DOUBT_OVER_ANGLE = 0.35
LEAST_DOUBT_FOR_A_RANKING = 0.003  # A ranking can be asked to be exactly right: an angle of zero.
SHARES_KEPT_IN_THE_CHECK = np.linspace(0, 1, 4)


def with_surrogate(plain: Engine, game: ImitatedGame) -> Engine:
    """The `plain` engine, whose approximator is a `DifferenceSample`, on a game that can feed it.

    The surrogate makes the reference cheaper too.
    """
    reference_seed = plain.seed + FRESH_SEED_OFFSET
    sampler = DifferenceSample.for_reference(reference_seed, game.n_features)
    return replace(plain, game=game, sampler=sampler)


def for_new_rows(plain: Engine, game: ImitatedGame) -> Engine:
    """The same for rows that the surrogate was not trained on. Its step zero checks each one."""
    step_zero = partial(_step_zero, game, plain.measure, plain.seed)
    return replace(with_surrogate(plain, game), step_zero=step_zero)


def least_doubt_for(threshold: float) -> float:
    return max(LEAST_DOUBT_OVER_ANGLE * float(to_angle(threshold)), LEAST_DOUBT_FOR_A_RANKING)


def _step_zero(game: ImitatedGame, measure: Measure, seed: int, batch: Batch) -> FastValues:
    session = DifferenceSample(seed).start(batch, batch.everyone)
    values, errors = session.estimate(batch.everyone, n_orders=0)
    is_unfamiliar = _has_idle_feature_at_work(game, batch)
    return FastValues(
        values=values,
        forecast=forecast_from(sample_doubt(values, errors, measure)),
        is_unfamiliar=is_unfamiliar,
        needs_reference=is_unfamiliar,
    )


def _has_idle_feature_at_work(game: ImitatedGame, batch: Batch) -> np.ndarray:
    """Switch the features that the surrogate ignores, in a few copies: does any output change?"""
    idle = game.surrogate.idle
    found = np.zeros(len(batch.everyone), bool)
    suspects = np.flatnonzero((batch.players(batch.everyone) & idle).any(axis=1))
    if len(suspects):
        shares = SHARES_KEPT_IN_THE_CHECK[:, None]
        rng = np.random.default_rng(0)
        kept = rng.random((len(shares), batch.n_features)) < shares
        stand_ins = np.tile(rng.integers(batch.n_stand_ins, size=len(shares)), (len(suspects), 1))
        worths = batch.against(suspects, stand_ins, np.stack([kept, kept ^ idle], axis=1))
        change = abs(worths[..., 0] - worths[..., 1]).max(axis=1)
        # Each row's own worths set the tolerance, so that the rows beside it do not.
        found[suspects] = change > [game.games[0].tolerance(own) for own in worths]
    return found
