"""The steps that an item takes: any fast values, and then an approximator's steps.

Calibration and delivery both go through `walk`. The guarantee needs a new item to meet exactly the
steps and doubts that the calibration items met, so there must be no second loop.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cpshap.approximators.steps import Approximator, Probe, Session
from cpshap.calls.batch import Batch
from cpshap.conformal import Forecast
from cpshap.similarity import Measure
from cpshap.stopping import DOUBT_OVER_ANGLE, SMALLEST_DOUBT, forecast_doubt, sample_doubt
from cpshap.stopping.bars import scales_of

# A judge of rankings may report no doubt at all for values that are not exact.
LEAST_ANGLE_FOR_BARS = 0.05


@dataclass(frozen=True)
class FastValues:
    """What step zero gives: a trained explainer's values, and a judge's forecast for them."""

    values: np.ndarray
    forecast: Forecast
    is_unfamiliar: np.ndarray  # Items so unlike the training items that the forecast is void.
    needs_reference: np.ndarray  # Items whose values are void too.
    probe: Probe | None = None
    standard_errors: np.ndarray | None = None  # If the explainer has any.


StepZero = Callable[[Batch], FastValues]


@dataclass(frozen=True)
class RatedValues:
    """Some items after one step. Each array has an entry for each of `which`."""

    step: int  # Counted from 0.
    which: np.ndarray  # The items' positions in the batch.
    values: np.ndarray
    forecast: Forecast
    doubt: np.ndarray
    scales: np.ndarray  # The unit of each value's error bar. It is infinite if the doubt is.
    needs_reference: np.ndarray  # These items leave the loop, whatever the limits say.
    standard_errors: np.ndarray | None = None  # A sample's.

    @property
    def has_forecast(self) -> np.ndarray:
        """Where the forecast is void, the doubt is infinite, so that no limit stops the item."""
        return np.isfinite(self.doubt)


def walk(
    batch: Batch,
    step_zero: StepZero | None,
    approximator: Approximator,
    measure: Measure,
    stops: Callable[[RatedValues], np.ndarray],
    most_steps: int | None = None,
    least_doubt: float = 0,
    needs_an_effect: bool = False,
) -> Iterator[tuple[RatedValues, np.ndarray]]:
    """Take the batch through its steps. Yield each step, with a flag for each item that stops.

    An item whose doubt is below `least_doubt` has no further step, even if it may not stop. With
    `needs_an_effect`, nor has one whose worths are all equal so far: only the reference knows when
    to give up on it.
    """
    if most_steps == 0:
        return
    fast = None if step_zero is None else step_zero(batch)
    n_steps = approximator.n_steps(batch) + (fast is not None)
    if n_steps == 0:  # The reference is as cheap as a step.
        yield _without_values(batch), np.zeros(len(batch.everyone), bool)
        return
    if most_steps is not None:
        n_steps = min(n_steps, most_steps)

    session: Session | None = None
    going_on = batch.everyone
    for step in range(n_steps):
        if step == 0 and fast is not None:
            rated = _from_fast_values(batch, fast)
        else:
            session = session or _start(approximator, batch, fast)
            rated = _from_session(session, step, going_on, measure)
        has_stopped = stops(rated) & ~rated.needs_reference
        yield rated, has_stopped
        goes_on = ~has_stopped & ~rated.needs_reference & (rated.doubt >= least_doubt)
        if needs_an_effect:
            goes_on &= batch.span(going_on) > 0
        going_on = going_on[goes_on]
        if not len(going_on):
            return


def never(rated: RatedValues) -> np.ndarray:
    """For `stops`: every item takes every step."""
    return np.zeros(len(rated.which), bool)


def where(flags: np.ndarray) -> Callable[[RatedValues], np.ndarray]:
    """For `stops`: the flagged items of the batch take only their first step."""
    return lambda rated: flags[rated.which]


def _start(approximator: Approximator, batch: Batch, fast: FastValues | None) -> Session:
    if fast is None:
        return approximator.start(batch, batch.everyone)
    return approximator.start(batch, batch.everyone, prior=fast.values, probe=fast.probe)


def _from_fast_values(batch: Batch, fast: FastValues) -> RatedValues:
    doubt = forecast_doubt(fast.forecast)
    errors = fast.standard_errors
    if errors is None:  # The doubt is then shared evenly among the values.
        typical_value = np.sqrt(np.mean(fast.values**2, axis=1, keepdims=True))
        angle = doubt.clip(LEAST_ANGLE_FOR_BARS, np.pi)[:, None]
        errors = np.broadcast_to(angle * typical_value, fast.values.shape)
    return RatedValues(
        step=0,
        which=batch.everyone,
        values=fast.values,
        forecast=fast.forecast,
        doubt=np.where(fast.is_unfamiliar, np.inf, doubt),
        scales=np.where(fast.is_unfamiliar[:, None], np.inf, scales_of(fast.values, errors)),
        needs_reference=fast.needs_reference,
        standard_errors=fast.standard_errors,
    )


def _from_session(session: Session, step: int, which: np.ndarray, measure: Measure) -> RatedValues:
    values, errors = session.advance(which)
    doubt = sample_doubt(values, errors, measure)
    return RatedValues(
        step=step,
        which=which,
        values=values,
        forecast=_forecast_from(doubt),
        doubt=doubt,
        scales=scales_of(values, session.errors_for_bars(which, errors)),
        needs_reference=np.zeros(len(which), bool),
        standard_errors=errors,
    )


def _without_values(batch: Batch) -> RatedValues:
    """The only step of a game so small that every item will get exact values."""
    n_items = len(batch.everyone)
    return RatedValues(
        step=0,
        which=batch.everyone,
        values=np.zeros((n_items, batch.n_features)),
        forecast=_forecast_from(np.full(n_items, SMALLEST_DOUBT)),  # A similarity of 1.
        doubt=np.full(n_items, np.inf),
        scales=np.full((n_items, batch.n_features), np.inf),
        needs_reference=np.ones(n_items, bool),
    )


def _forecast_from(doubt: np.ndarray) -> Forecast:
    """The forecast that a sample's doubt amounts to."""
    angle = (doubt / DOUBT_OVER_ANGLE).clip(max=np.pi)
    return Forecast(centre=angle, difficulty=angle, angular=True)
