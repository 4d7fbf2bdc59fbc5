"""Noting how each step of the calibration items compares with their reference."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from cpshap.conformal import Calibration, Forecast, conformal_rank
from cpshap.engine.limits import Evidence, Trace
from cpshap.engine.walk import RatedValues
from cpshap.reference import ReferenceValues
from cpshap.similarity import Measure, from_angle, to_angle
from cpshap.stopping import scores_at
from cpshap.stopping.bars import largest_misses
from cpshap.stopping.shaking import Range, plausible_similarity

# A traced item takes every step. More than these would hardly sharpen the stopping rule.
ITEMS_TO_TRACE = 500
FAILURES_TO_TRACE = 10  # At a high confidence, enough items that so many may fail.
FINER_ANGLE = 0.5  # Of the threshold's.
MOST_ROUNDS = 4


def items_to_trace(n_items: int, confidence: float) -> np.ndarray:
    """A flag for each calibration item. The choice is random, in case the items are sorted."""
    wanted = max(ITEMS_TO_TRACE, FAILURES_TO_TRACE / (1 - confidence))
    return np.random.default_rng(0).permutation(n_items) < wanted


class TakenStep(NamedTuple):
    """One step of some of the calibration items."""

    positions: np.ndarray  # Among all of those items.
    rated: RatedValues
    calls: np.ndarray  # Up to and with this step.


class Notes:
    """The steps arrive a batch at a time. Each list here has an array for each step."""

    def __init__(
        self,
        measure: Measure,
        reference: ReferenceValues,
        is_traced: np.ndarray,
        steps: list[TakenStep],
    ) -> None:
        self.measure = measure
        self.reference = reference
        self.is_traced = is_traced
        self.steps = steps
        self.doubts: list[np.ndarray] = []
        self.lowest: list[np.ndarray] = []
        self.bar_scores: list[np.ndarray] = []
        self.calls: list[np.ndarray] = []
        # The interval is about the first step alone.
        self.first_positions: list[np.ndarray] = []
        self.first_forecasts: list[Forecast] = []
        self.first_highest = np.ones(len(is_traced))
        for step in steps:
            self._add(*step)

    def _add(self, positions: np.ndarray, rated: RatedValues, calls: np.ndarray) -> None:
        """Note one step of the items at these positions."""
        n_items = len(self.is_traced)
        if rated.step == len(self.doubts):
            self.doubts.append(np.full(n_items, np.inf))
            self.lowest.append(np.ones(n_items))
            self.bar_scores.append(np.full(n_items, np.nan))
            self.calls.append(np.zeros(n_items, int))
        plausible = self._plausible_similarity(positions, rated)
        self.doubts[rated.step][positions] = rated.doubt
        self.lowest[rated.step][positions] = plausible.lowest
        self.bar_scores[rated.step][positions] = self._bar_scores(positions, rated)
        self.calls[rated.step][positions] = calls
        if rated.step == 0:
            self.first_positions.append(positions)
            self.first_forecasts.append(rated.forecast)
            self.first_highest[positions] = plausible.highest

    def sharpened(
        self,
        reference_for: Callable[[np.ndarray, float], ReferenceValues],
        threshold: float,
        confidence: float,
    ) -> "Notes":
        """The same steps, with a finer reference for the few items that decide this limit.

        A reference's error counts against an item, so a rough one lowers the limit, and every later
        item pays for that. A fine one for all the items would cost more than it saves.
        `reference_for` takes positions and the similarity to refine for.
        """
        traced = np.flatnonzero(self.is_traced)
        n_deciding = len(traced) + 1 - conformal_rank(len(traced), confidence)
        finer_threshold = float(from_angle(FINER_ANGLE * np.asarray(to_angle(threshold))))
        reference = self.reference.take(np.arange(len(self.is_traced)))  # A copy.
        is_fine = reference.is_exact | (finer_threshold == threshold)
        notes = self
        for _ in range(MOST_ROUNDS):
            trace = notes.trace()
            scores = scores_at(trace.doubts, trace.similarities, threshold)
            lowest = np.argsort(scores, kind="stable")[:n_deciding]
            due = traced[lowest[np.isfinite(scores[lowest]) & ~is_fine[traced[lowest]]]]
            if not len(due):
                break
            is_fine[due] = True
            values, errors, _is_exact = reference_for(due, finer_threshold)
            # It may be no better, if the calls have run out.
            is_better = norm(errors, axis=1) < norm(reference.errors[due], axis=1)
            reference.values[due[is_better], : values.shape[1]] = values[is_better]
            reference.errors[due[is_better], : values.shape[1]] = errors[is_better]
            notes = Notes(self.measure, reference, self.is_traced, self.steps)
        return notes

    def trace(self) -> Trace:
        return Trace(
            doubts=np.column_stack(self.doubts)[self.is_traced],
            similarities=np.column_stack(self.lowest)[self.is_traced],
            calls=np.maximum.accumulate(np.column_stack(self.calls), axis=1)[self.is_traced],
            bar_scores=np.column_stack(self.bar_scores)[self.is_traced],
        )

    def evidence(self) -> Evidence:
        order = np.argsort(np.concatenate(self.first_positions))
        forecast = Forecast.join(self.first_forecasts).take(order)
        # The reference's error counts against an item, on whichever side it does more harm.
        if_lowest = Calibration(forecast, self.lowest[0])
        if_highest = Calibration(forecast, self.first_highest)
        is_low = if_lowest.scores >= if_highest.scores
        return Evidence(
            first_step=Calibration(forecast, np.where(is_low, self.lowest[0], self.first_highest)),
            lowest_similarity=self.lowest[0],
            trace=self.trace(),
            first_bar_scores=self.bar_scores[0],
        )

    def _bar_scores(self, positions: np.ndarray, rated: RatedValues) -> np.ndarray:
        """Without a forecast, there is no score.

        The reference's standard errors count against the step. Many rows may be all but equal, and
        a reference that flattered one of them would flatter them all.
        """
        d = rated.values.shape[1]
        values, errors, _ = self.reference.take(positions)
        scores = largest_misses(rated.values, rated.scales, values[:, :d], margins=errors[:, :d])
        return np.where(rated.has_forecast, scores, np.nan)

    def _plausible_similarity(self, positions: np.ndarray, rated: RatedValues) -> Range:
        """An item that gets the reference in place of these values counts as perfect."""
        found = Range(np.ones(len(positions)), np.ones(len(positions)))
        has_values = ~rated.needs_reference
        if has_values.any():
            d = rated.values.shape[1]
            reference = self.reference.take(positions[has_values])
            found.lowest[has_values], found.highest[has_values] = plausible_similarity(
                self.measure,
                fast=rated.values[has_values],
                reference=reference.values[:, :d],
                errors=reference.errors[:, :d],
            )
        return found
