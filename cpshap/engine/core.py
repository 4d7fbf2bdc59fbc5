"""The `Engine`: calibrate the steps of an approximator on a game, and then explain new items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral, Real

import numpy as np

from cpshap.approximators.growing import GrowingSample
from cpshap.approximators.steps import Approximator
from cpshap.calls.batch import Batch
from cpshap.calls.ledger import within_budget
from cpshap.coalitions import Game, Items, batches, take
from cpshap.conformal import Forecast, conformal_rank
from cpshap.engine.evidence import Notes, TakenStep, items_to_trace
from cpshap.engine.explanations import Explanations
from cpshap.engine.limits import Limits, Trace
from cpshap.engine.source import ReferenceSource
from cpshap.engine.walk import RatedValues, StepZero, never, walk, where
from cpshap.reference import Precision, ReferenceValues
from cpshap.similarity import Measure, Similarity, from_angle, measure

ITEMS_A_BATCH = 2048
# Step zero was trained on the reference of the engine's seed, and has learned some of its errors.
# Only a sample from another seed can show them. The growing sample takes the seed in between.
FRESH_SEED_OFFSET = 2

Stops = Callable[[RatedValues], np.ndarray]  # A flag for each item that takes no further step.


@dataclass(frozen=True)
class Engine:
    """Shapley values for the items of any game, with the guarantees of `ConformalExplainer`.

    Args:
        game: Its items may differ in their number of features.
        approximator: It gives the steps. The default is a `GrowingSample` with this seed.
        similarity: As in `ConformalExplainer`.
        step_zero: A function from a batch to fast values, which come before the approximator's.
        seed: For the reference, and for the default approximator.
        reference_coalitions: As in `ConformalExplainer`.
        precision: When the reference is exact, and when it has settled.
        trust_reference: As in `ConformalExplainer`.
        sampler: An unbiased approximator whose steps make the reference, in place of the plain
            sample. It must share no random numbers with `approximator`.
    """

    game: Game
    approximator: Approximator | None = None
    similarity: str | Similarity = "cosine"
    step_zero: StepZero | None = None
    seed: int = 0
    reference_coalitions: int | None = None
    precision: Precision = Precision()
    trust_reference: bool = False
    sampler: Approximator | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise ValueError(f"`seed` must be an integer from 0, not {self.seed!r}.")
        steps = self.approximator
        seed = self._source.seed
        if isinstance(steps, GrowingSample) and steps.shares_orders_with(self.game, seed):
            raise ValueError(
                "With these seeds the steps would repeat the reference's own sample, and look "
                "better than they are. Give the approximator and the engine the same seed."
            )

    @cached_property
    def measure(self) -> Measure:
        return measure(self.similarity)

    @property
    def trusts_reference(self) -> bool:
        """Whether the guarantee is about the reference as it is, and not the true values."""
        return self.trust_reference or self.reference_coalitions is not None

    def calibrate(
        self,
        items: Items,
        confidence: float = 0.95,
        *,
        steps: bool = True,
        reference: ReferenceValues | None = None,
        least_doubt: float = 0,
        min_similarity: float | None = None,
    ) -> Limits:
        """Compare the steps with the reference, on items like those to explain.

        Without `steps`, only the first is calibrated, and a doubtful item will get the reference
        at once. Pass the items' `reference` if you have it already, or want a refined one.
        `least_doubt` saves calls: an item whose doubt is below it has no further step. With
        `min_similarity`, the few items that decide its limit get a finer reference.
        """
        conformal_rank(len(items), confidence)  # Too few items are refused before any call.
        most_steps = None if steps else 1
        is_traced = items_to_trace(len(items), confidence) if steps else np.ones(len(items), bool)
        notes = self._take_notes(items, reference, is_traced, most_steps, least_doubt)
        if min_similarity is not None:
            notes = notes.sharpened(
                lambda which, finer: self.reference(take(items, which), finer),
                min_similarity,
                confidence,
            )
        limits = Limits.of(
            notes.evidence(),
            confidence,
            wants_steps=steps,
            trusts_reference=self.trusts_reference,
        )
        return replace(limits, measure=self.measure.name, least_doubt=least_doubt)

    def explain(
        self, items: Items, limits: Limits, min_similarity: float | None = None
    ) -> Explanations:
        """Each item's first step or, with `min_similarity`, the first step that can be trusted.

        An item that stops at no step gets the reference, refined as far as that similarity needs.
        """
        if not isinstance(limits, Limits):
            raise TypeError(f"`limits` must be what `calibrate` returned, not {limits!r}.")
        if limits.measure not in (None, self.measure.name):
            raise ValueError(
                f"These limits are for the similarity {limits.measure!r}, and this engine's is "
                f"{self.measure.name!r}. Limits hold only for the engine that calibrated them."
            )
        if limits.trusts_reference != self.trusts_reference:
            raise ValueError("These limits were calibrated with another `trust_reference`.")
        check_threshold(min_similarity, self.measure)
        found = Explanations.zeros(len(items), self._width(items))
        for positions, batch in self._batches(items):
            found.put(positions, self._deliver(batch, limits, min_similarity))
        return found

    def recompute(
        self, items: Items, min_similarity: float, confidence: float = 0.95
    ) -> Explanations:
        """The reference for every item, refined as far as that similarity needs.

        This needs no calibration. A higher `confidence` takes a larger sample, and gives longer
        error bars. An item for which there are too few calls left gets the steps that they pay for,
        with no claim about those.
        """
        check_threshold(min_similarity, self.measure)
        found = Explanations.zeros(len(items), self._width(items))
        for positions, batch in self._batches(items):
            part = self._source.recompute(batch, batch.everyone, min_similarity, confidence)
            if not part.recomputed.all():
                self._give_unclaimed_steps(part, batch)
            found.put(positions, _with_ends_and_calls(part, batch))
        return found

    def trace(self, items: Items, reference: ReferenceValues | None = None) -> Trace:
        """Take these items through every step, as calibration does."""
        return self._take_notes(items, reference, np.ones(len(items), bool), None).trace()

    def forecast(self, items: Items) -> Forecast:
        """The predicted similarity of each item's first step, before any calibration."""
        order = []
        parts = []
        for positions, batch in self._batches(items):
            [(rated, _)] = self.walk(batch, stops=never, most_steps=1)
            order.append(positions)
            parts.append(rated.forecast)
        return Forecast.join(parts).take(np.argsort(np.concatenate(order)))

    def reference(
        self,
        items: Items,
        min_similarity: float | None = None,
        progress: bool = False,
        confidence: float = 0.95,
    ) -> ReferenceValues:
        """The slow values, with their standard errors.

        A sample grows until its errors are 5% of the values' length or, with `min_similarity`,
        until it can vouch for that similarity to the true values at this `confidence`.
        """
        check_threshold(min_similarity, self.measure)
        found = ReferenceValues.zeros(len(items), self._width(items))
        for positions, game in self._by_size(items):
            batch = Batch(game, take(items, positions))
            part = self._source.reference(batch, min_similarity, confidence, progress)
            found.values[positions, : game.n_features] = part.values
            found.errors[positions, : game.n_features] = part.errors
            found.is_exact[positions] = part.is_exact
        return found

    def walk(
        self,
        batch: Batch,
        stops: Stops,
        most_steps: int | None = None,
        least_doubt: float = 0,
        needs_an_effect: bool = False,
    ) -> Iterator[tuple[RatedValues, np.ndarray]]:
        return walk(
            batch,
            self.step_zero,
            self.approximator or GrowingSample(seed=self.seed),
            self.measure,
            stops,
            most_steps,
            least_doubt,
            needs_an_effect=needs_an_effect and not self.trusts_reference,
        )

    def _calibration_steps(
        self, items: Items, is_traced: np.ndarray, most_steps: int | None, least_doubt: float
    ) -> Iterator[TakenStep]:
        """Give every item its first step, and the traced items all of theirs."""
        for positions, batch in self._batches(items):
            stops = where(~is_traced[positions])
            for rated, _ in self.walk(batch, stops, most_steps, least_doubt, needs_an_effect=True):
                yield TakenStep(positions[rated.which], rated, calls=batch.calls[rated.which])

    def _take_notes(
        self,
        items: Items,
        reference: ReferenceValues | None,
        is_traced: np.ndarray,
        most_steps: int | None,
        least_doubt: float = 0,
    ) -> Notes:
        if reference is None:
            reference = self.reference(items)
        if len(reference.values) != len(items):
            raise ValueError(f"`reference` is for {len(reference.values)} items, not {len(items)}.")
        steps = list(self._calibration_steps(items, is_traced, most_steps, least_doubt))
        return Notes(self.measure, reference, is_traced, steps)

    def _give_unclaimed_steps(self, found: Explanations, batch: Batch) -> None:
        """For items without a reference. With a sampler, only the free first step is taken."""
        most_steps = None if self.sampler is None else 1
        with within_budget():
            for rated, _ in self.walk(batch, where(found.recomputed), most_steps):
                takes = ~found.recomputed[rated.which] & ~rated.needs_reference
                predicted = from_angle(rated.doubt[takes]).clip(min=self.measure.lowest)
                found.values[rated.which[takes]] = rated.values[takes]
                found.similarity[rated.which[takes]] = predicted

    def _deliver(self, batch: Batch, limits: Limits, threshold: float | None) -> Explanations:
        """Each item keeps the step at which it stops. The others get the reference."""
        found = Explanations.zeros(len(batch.everyone), batch.n_features)
        is_pending = np.ones(len(batch.everyone), bool)
        multiplier = limits.bar_multiplier(threshold)
        taken = []
        with within_budget():
            for rated, has_stopped in self._walk_under(limits, batch, threshold):
                taken.append(rated)
                stopped = rated.which[has_stopped]
                quality = limits.quality(rated, threshold, self.measure.lowest)
                found.values[stopped] = rated.values[has_stopped]
                found.errors[stopped] = _bars(multiplier, rated.scales[has_stopped])
                found.put_quality(stopped, quality.take(has_stopped))
                is_pending[stopped] = False
        if is_pending.any():
            pending = np.flatnonzero(is_pending)
            found.put(pending, self._source.recompute(batch, pending, threshold, limits.confidence))
        if threshold is not None and found.unsettled.any():
            self._fall_back(found, taken, limits, threshold)
        return _with_ends_and_calls(found, batch)

    def _walk_under(
        self, limits: Limits, batch: Batch, threshold: float | None
    ) -> Iterator[tuple[RatedValues, np.ndarray]]:
        """Each step, with a flag for each item that the limits let keep it."""
        most_steps = limits.most_steps
        stops: Stops = partial(limits.stops, threshold=threshold)
        if threshold is not None and not limits.can_reach(threshold, self.measure):
            # With a sampler the first step is free, and the items may need it if calls run out.
            most_steps = 0 if self.sampler is None else 1
            stops = never
        steps = self.walk(batch, stops, most_steps, limits.least_doubt, needs_an_effect=True)
        for rated, has_stopped in steps:
            if threshold is not None and not self.trusts_reference:
                # No step can vouch for an item that has shown no effect.
                has_stopped = has_stopped & (batch.span(rated.which) > 0)
            yield rated, has_stopped

    def _fall_back(
        self, found: Explanations, taken: list[RatedValues], limits: Limits, threshold: float
    ) -> None:
        """An unsettled item keeps its latest step, unless its reference got further."""
        reference_errors = np.linalg.norm(found.standard_errors, axis=1)
        has_no_reference = ~found.recomputed
        multiplier = limits.bar_multiplier_if_cut_short()
        for rated in taken:
            is_better = has_no_reference[rated.which]
            if rated.standard_errors is not None:
                is_better |= (
                    np.linalg.norm(rated.standard_errors, axis=1) < reference_errors[rated.which]
                )
            keeps = found.unsettled[rated.which] & is_better
            if keeps.any():
                items = rated.which[keeps]
                quality = limits.if_cut_short(rated, threshold, self.measure.lowest)
                found.values[items] = rated.values[keeps]
                found.errors[items] = _bars(multiplier, rated.scales[keeps])
                found.put_quality(items, quality.take(keeps))
                found.standard_errors[items] = 0
                found.recomputed[items] = False

    @cached_property
    def _source(self) -> ReferenceSource:
        return ReferenceSource(
            measure=self.measure,
            seed=self.seed if self.trusts_reference else self.seed + FRESH_SEED_OFFSET,
            n_coalitions=self.reference_coalitions,
            precision=self.precision,
            is_trusted=self.trusts_reference,
            sampler=self.sampler,
        )

    def _width(self, items: Items) -> int:
        return int(np.max(self.game.count_features(items), initial=0))

    def _by_size(self, items: Items) -> Iterator[tuple[np.ndarray, Game]]:
        """The positions of the items of each size, with the game for that size."""
        sizes = np.asarray(self.game.count_features(items))
        for size in np.unique(sizes).tolist():
            yield np.flatnonzero(sizes == size), self.game.of_size(size)

    def _batches(self, items: Items) -> Iterator[tuple[np.ndarray, Batch]]:
        for positions, game in self._by_size(items):
            for part in batches(len(positions), ITEMS_A_BATCH):
                yield positions[part], Batch(game, take(items, positions[part]))


def check_threshold(min_similarity: float | None, measure: Measure) -> None:
    if min_similarity is None:
        return
    if not (isinstance(min_similarity, Real) and measure.lowest <= min_similarity <= 1):
        raise ValueError(
            f"`min_similarity` must be from {measure.lowest:g} to 1, not {min_similarity!r}."
        )


def _bars(multiplier: float, scales: np.ndarray) -> np.ndarray:
    """A bar is infinite if either of its factors is, even where the other is zero."""
    bars = np.full(scales.shape, np.inf)
    return np.multiply(multiplier, scales, out=bars, where=np.isfinite(multiplier + scales))


def _with_ends_and_calls(found: Explanations, batch: Batch) -> Explanations:
    return replace(
        found,
        base_value=batch.base(batch.everyone),
        output=batch.output(batch.everyone),
        calls=batch.calls,
    )
