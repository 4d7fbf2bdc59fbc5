"""The reference as the engine uses it: refined for a promise, and honest about what it is worth."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cpshap.approximators.steps import Approximator
from cpshap.calls.batch import Batch
from cpshap.conformal import SLACK
from cpshap.engine.explanations import Explanations, Quality
from cpshap.engine.limits import one_sided
from cpshap.reference import FEWEST_ORDERS, FEWEST_PASSES, Precision, Reference, ReferenceValues
from cpshap.reference.refining import Refinement
from cpshap.similarity import Measure
from cpshap.stopping.bars import multiplier_for_a_reference, scales_of
from cpshap.stopping.precision import is_precise_enough, settles
from cpshap.stopping.shaking import shaken_similarities, vouched_similarity


@dataclass(frozen=True)
class ReferenceSource:
    """It gives the values that calibration compares with, and that doubtful items get."""

    measure: Measure
    seed: int
    n_coalitions: int | None
    precision: Precision
    is_trusted: bool  # If so, a sample counts as the truth: it has no errors, and is not refined.
    # Its steps replace the plain sample, unless that is trusted.
    sampler: Approximator | None = None

    def reference(
        self, batch: Batch, threshold: float | None, confidence: float, progress: bool
    ) -> ReferenceValues:
        """For calibration. A sample that has seen no effect is taken to be right: all zeros."""
        found = self._refined(batch, batch.everyone, threshold, confidence, progress)
        return ReferenceValues(found.values, found.errors, found.is_exact)

    def recompute(
        self, batch: Batch, which: np.ndarray, threshold: float | None, confidence: float
    ) -> Explanations:
        """The reference for these items, with what it can vouch for at this confidence.

        Nothing is claimed of a sample that has seen no effect. Nor of an item for which there were
        no calls left: it is not `recomputed`, and its players share the total evenly.
        """
        refined = self._refined(batch, which, threshold, confidence)
        has_values = np.isfinite(refined.errors).all(axis=1)
        totals = batch.output(which) - batch.base(which)
        found = Explanations.zeros(*refined.values.shape)
        found.values[:] = refined.values
        found.values[~has_values] = totals[~has_values, None] / batch.n_features
        found.standard_errors[has_values] = refined.errors[has_values]
        found.recomputed[:] = has_values
        found.exact[:] = refined.is_exact
        # This is right for exact or trusted values. The other items' is replaced below.
        found.put_quality(np.arange(len(which)), Quality.perfect(len(which)))
        if self.is_trusted:
            return found

        is_unknown = refined.has_seen_nothing
        found.errors[is_unknown] = np.inf
        found.unsettled[is_unknown] = threshold is not None
        found.similarity[is_unknown] = self.measure.lowest
        found.lower[is_unknown] = self.measure.lowest

        sampled = np.flatnonzero(~refined.is_exact & ~is_unknown)
        if not len(sampled):
            return found
        values = refined.values[sampled]
        errors = refined.errors[sampled]
        # The whole of the unseen error may fall on any one value.
        scales = np.maximum(scales_of(values, errors), refined.unseen[sampled, None])
        multiplier = multiplier_for_a_reference(batch.n_features, self._draws(batch), confidence)
        found.errors[sampled] = multiplier * scales
        vouched = vouched_similarity(self.measure, values, errors, confidence)
        lower = (vouched - SLACK).clip(min=self.measure.lowest)
        if threshold is not None:
            is_settled = settles(self.measure, vouched, threshold)
            found.unsettled[sampled] = ~is_settled
            # Sampling stops as soon as it passes, so claim the threshold and no more.
            lower = np.where(is_settled, threshold, lower)
        predicted = shaken_similarities(self.measure, values, values, errors).mean(axis=1)
        found.put_quality(sampled, one_sided(predicted, lower))
        return found

    def _plain(self, batch: Batch) -> Reference:
        """A trusted reference reproduces the paper, so it skips the formula for trees."""
        return Reference(
            batch, self.seed, self.n_coalitions, self.precision, uses_formula=not self.is_trusted
        )

    def _refined(
        self,
        batch: Batch,
        which: np.ndarray,
        threshold: float | None,
        confidence: float,
        progress: bool = False,
    ) -> Refinement:
        reference = self._plain(batch)
        if self.is_trusted:
            values = reference(which, progress)
            return Refinement(
                values,
                errors=np.zeros_like(values),
                is_exact=np.full(len(which), reference.is_exact),
                unseen=np.zeros(len(which)),
            )
        is_precise = partial(
            is_precise_enough, self.measure, threshold, confidence, self.precision.tolerance
        )
        start = None if self.sampler is None or batch.has_formula else self.sampler.start
        return reference.refinement(which, is_precise, progress, start)

    def _draws(self, batch: Batch) -> int:
        """The fewest independent draws from which a refined reference has its standard errors."""
        if self.sampler is not None:
            return FEWEST_ORDERS
        return FEWEST_PASSES if batch.n_stand_ins > 1 else self.precision.first_coalitions // 2
