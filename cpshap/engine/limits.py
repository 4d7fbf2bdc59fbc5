"""What calibration finds, and how that decides where an item stops and what is said about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from cpshap.conformal import SLACK, Calibration, Forecast, check_confidence
from cpshap.engine.explanations import Quality
from cpshap.engine.walk import RatedValues
from cpshap.similarity import Measure, to_angle
from cpshap.stopping import StoppingRule, first_step_stretch, reaches, stretched_similarity
from cpshap.stopping.bars import multiplier_of, scores_where_rows_stop
from cpshap.stopping.precision import needs_exact_values

STRANGE_FACTOR = 2
HARMLESS_SHARE_OF_ANGLE = 0.5


@dataclass(frozen=True)
class Trace:
    """Some items that took every step. Each array is shaped (items, steps).

    Where an item has no more steps, its doubt is infinite and its similarity is 1.
    """

    doubts: np.ndarray
    """How far off each step's values may be, as an angle."""
    similarities: np.ndarray
    """Their lowest similarity to the true values that the reference makes plausible."""
    calls: np.ndarray
    """The model calls up to and with each step."""
    bar_scores: np.ndarray
    """The largest error among each step's values, in scales. It is NaN where there is no step."""

    @cached_property
    def largest_doubt(self) -> float:
        known = self.doubts[np.isfinite(self.doubts)]
        return known.max() if len(known) else np.inf

    def has_enough_items(self, confidence: float) -> bool:
        level = check_confidence(confidence)
        return len(self.doubts) >= level / (1 - level)

    def predicted(self, rated: RatedValues) -> np.ndarray:
        """A forecast angle is too kind to a measure that moves in jumps, so the trace checks it."""
        return np.minimum(rated.forecast.similarity, self.mean_similarity(rated.doubt))

    def mean_similarity(self, doubt: np.ndarray) -> np.ndarray:
        """The mean similarity that these items had at such a doubt."""
        doubts, means = self._similarity_by_doubt
        return np.interp(doubt, doubts, means) if len(doubts) else np.ones(len(doubt))

    @cached_property
    def _similarity_by_doubt(self) -> tuple[np.ndarray, np.ndarray]:
        is_step = np.isfinite(self.doubts)
        doubts, places, counts = np.unique(
            self.doubts[is_step], return_inverse=True, return_counts=True
        )
        means = np.bincount(places, self.similarities[is_step]) / counts
        return doubts, isotonic_regression(means, weights=counts, increasing=False).x


@dataclass(frozen=True)
class Evidence:
    """What the calibration items showed. It serves any confidence."""

    # For intervals. Each item has the plausible similarity that is farthest from its forecast.
    first_step: Calibration
    lowest_similarity: np.ndarray  # For thresholds: each item's lowest plausible one at that step.
    trace: Trace
    first_bar_scores: np.ndarray  # For error bars.


@dataclass(frozen=True)
class Limits:
    """The numbers that keep the guarantee at one confidence. `Engine.calibrate` makes them.

    They answer three questions about a new item at some step. May it stop (`stops`)? What is said
    of its similarity (`quality`)? How long are its error bars (`bar_multiplier`)?
    """

    confidence: float
    margin: float  # Of the first step's interval, in difficulties.
    rule: StoppingRule | None  # Without one, an item stops at its first step or not at all.
    evidence: Evidence
    wants_steps: bool  # Whether `calibrate` was asked for a rule.
    trusts_reference: bool  # Whether a sampled reference was taken for the true values.
    measure: str | None = None  # The similarity's name.
    least_doubt: float = 0  # An item's steps ended once its doubt was below this.
    surviving_steps: int | None = None  # Set by `load`, if a release has changed the later steps.

    @classmethod
    def of(
        cls, evidence: Evidence, confidence: float, *, wants_steps: bool, trusts_reference: bool
    ) -> Self:
        trace = evidence.trace
        rule = None
        if wants_steps and trace.has_enough_items(confidence):
            rule = StoppingRule.calibrate(trace.doubts, trace.similarities, confidence)
        return cls(
            confidence=float(confidence),
            margin=evidence.first_step.margin(confidence),
            rule=rule,
            evidence=evidence,
            wants_steps=wants_steps,
            trusts_reference=trusts_reference,
        )

    def at(self, confidence: float) -> Self:
        """The limits for another confidence, from the same evidence. It costs no model calls."""
        if confidence == self.confidence:
            return self
        new = self.of(
            self.evidence,
            confidence,
            wants_steps=self.wants_steps,
            trusts_reference=self.trusts_reference,
        )
        return replace(self, confidence=new.confidence, margin=new.margin, rule=new.rule)

    @property
    def most_steps(self) -> int | None:
        """How many steps an item may take before it gets the reference. None means no limit."""
        if self.surviving_steps is not None:
            return self.surviving_steps
        return 1 if self.rule is None else None

    def stops(self, rated: RatedValues, threshold: float | None) -> np.ndarray:
        """Which of these items may keep this step's values."""
        if threshold is None:
            return np.ones(len(rated.which), bool)
        if self.rule is not None:
            # If no calibration item failed, the rule lets any doubt stop. So we also refuse a doubt
            # that is far above all of theirs, if it is large enough to matter.
            is_strange = rated.doubt > STRANGE_FACTOR * self.evidence.trace.largest_doubt
            matters = rated.doubt > HARMLESS_SHARE_OF_ANGLE * to_angle(threshold)
            return self.rule.stops(rated.doubt, threshold) & ~(is_strange & matters)
        return self._accepts(rated.forecast, threshold) & rated.has_forecast

    def can_reach(self, threshold: float, measure: Measure) -> bool:
        """Whether any step is worth taking. If not, every item gets the reference at once."""
        return not needs_exact_values(measure, threshold) and self.stops_mostly_good(threshold)

    def stops_mostly_good(self, threshold: float) -> bool:
        """Whether most of the calibration items that would stop have reached the threshold.

        A threshold that the steps seldom reach would still let a few items stop, to use up the
        share that may fail. Most of those would be bad, so it is better that none stops.
        """
        if self.rule is None:
            stops = self._accepts(self.evidence.first_step.forecast, threshold)
            delivered = self.evidence.lowest_similarity[stops]
        else:
            trace = self.evidence.trace
            stops = self.rule.stops(trace.doubts, threshold)
            delivered = trace.similarities[stops & (stops.cumsum(axis=1) == 1)]
        return bool(2 * reaches(delivered, threshold).sum() > len(delivered))

    def quality(self, rated: RatedValues, threshold: float | None, least: float) -> Quality:
        """What is said of these items, if they stop here. `least` is the measure's minimum."""
        if threshold is None:
            return self._two_sided(rated, least)
        trace = self.evidence.trace
        lower = np.full(len(rated.which), float(threshold))
        if rated.step == 0 and trace.has_enough_items(self.confidence):
            stretch = first_step_stretch(
                trace.doubts, trace.similarities, threshold, self.confidence
            )
            lower = np.maximum(lower, stretched_similarity(rated.doubt, stretch))
        return one_sided(trace.predicted(rated).clip(min=least), lower)

    def if_cut_short(self, rated: RatedValues, threshold: float, least: float) -> Quality:
        """What can be said of items that may not stop here, but have no calls left to go on.

        The bound is the largest ratio of angle to doubt at any step of the n traced items. A new
        item passes that with a probability of at most 1 / (n + 1).
        """
        trace = self.evidence.trace
        worst_stretch = np.max(to_angle(trace.similarities) / trace.doubts)
        lower = stretched_similarity(rated.doubt, worst_stretch).clip(least, threshold - SLACK)
        return one_sided(trace.predicted(rated).clip(min=least), lower)

    def bar_multiplier(self, threshold: float | None) -> float:
        """How many scales long the error bars are, for the items that stop under this threshold.

        Had a new item joined the calibration, it could have moved the limit on the doubt by one
        rank. So each item takes its worst score over that range of limits.
        """
        if threshold is None or self.rule is None or self.surviving_steps is not None:
            return multiplier_of(self.evidence.first_bar_scores, self.confidence)
        trace = self.evidence.trace
        lowest, highest = self.rule.nearby_limits(
            trace.doubts, trace.similarities, threshold, self.confidence
        )
        scores = scores_where_rows_stop(trace.bar_scores, trace.doubts, lowest, highest)
        return multiplier_of(scores, self.confidence)

    def bar_multiplier_if_cut_short(self) -> float:
        """As in `if_cut_short`, the largest score at any step of any traced item."""
        scores = self.evidence.trace.bar_scores
        return np.inf if np.isnan(scores).all() else np.nanmax(scores)

    def mean_calls(self, threshold: float, reference_calls: np.ndarray) -> float:
        """What the traced items would cost as new items, given what their reference costs."""
        assert self.rule is not None
        trace = self.evidence.trace
        if not self.stops_mostly_good(threshold):
            return float(reference_calls.mean())
        stops = self.rule.stops(trace.doubts, threshold)
        until_the_stop = trace.calls[np.arange(len(stops)), stops.argmax(axis=1)]
        until_the_end = trace.calls[:, -1] + reference_calls
        return float(np.where(stops.any(axis=1), until_the_stop, until_the_end).mean())

    def _accepts(self, forecast: Forecast, threshold: float) -> np.ndarray:
        """Without a rule, a conformal p-value decides whether to keep the first step."""
        similarities = self.evidence.lowest_similarity + SLACK  # As in `reaches`.
        known = Calibration(self.evidence.first_step.forecast, similarities)
        return known.accepts(forecast, threshold, self.confidence)

    def _two_sided(self, rated: RatedValues, least: float) -> Quality:
        lower, upper = rated.forecast.interval(self.margin, bounds=(least, 1.0))
        return Quality(
            similarity=rated.forecast.similarity.clip(least, 1),
            lower=np.where(rated.has_forecast, lower, least),
            upper=np.where(rated.has_forecast, upper, 1),
        )


def one_sided(predicted: np.ndarray, lower: np.ndarray) -> Quality:
    """The interval from `lower` to 1, for values that are not exact.

    A prediction never reaches 1, since it is a mean that counts the few items that break the
    promise. So it is below a `lower` of 1. Any other `lower` raises it, if need be.
    """
    predicted = np.where(lower < 1, np.maximum(predicted, lower), predicted)
    return Quality(np.minimum(predicted, 1 - SLACK), lower, upper=np.ones(len(lower)))
