"""The reference as the engine uses it: refined for a promise, and honest about what it is worth."""

from dataclasses import dataclass

import numpy as np

from cpshap.batch import Batch
from cpshap.conformal import SLACK
from cpshap.engine.explanations import Explanations, Quality
from cpshap.engine.limits import one_sided
from cpshap.reference import Precision, Reference, ReferenceValues
from cpshap.shaking import shaken_similarities, vouched_similarity
from cpshap.similarity import Measure
from cpshap.stopping import reaches


@dataclass(frozen=True)
class TruthSource:
    """It gives the values that calibration compares with, and that doubtful items get."""

    measure: Measure
    seed: int
    n_coalitions: int | None
    precision: Precision
    is_trusted: bool  # If so, a sample counts as the truth: it has no errors, and is not refined.

    def reference(
        self, batch: Batch, which: np.ndarray, threshold: float | None, progress: bool = False
    ) -> ReferenceValues:
        reference = Reference(batch, self.seed, self.n_coalitions, self.precision)
        if self.is_trusted:
            values = reference(which, progress)
            is_exact = np.full(len(which), reference.is_exact)
            return ReferenceValues(values, errors=np.zeros_like(values), is_exact=is_exact)
        if threshold is None:
            return reference.with_errors(which, progress)

        def is_precise(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
            return self._settles(vouched_similarity(self.measure, values, errors), threshold)

        return reference.refine(which, is_precise, progress)

    def recompute(
        self, batch: Batch, which: np.ndarray, threshold: float | None, into: Explanations
    ) -> None:
        """Fill in the reference for these items, which stopped at no step."""
        reference = self.reference(batch, which, threshold)
        into.values[which] = reference.values
        into.recomputed[which] = True
        into.exact[which] = reference.is_exact
        into.put_quality(which, Quality.perfect(len(which)))
        if self.is_trusted or reference.is_exact.all():
            return
        sampled = which[~reference.is_exact]
        values, errors, _ = reference.take(~reference.is_exact)
        vouched = vouched_similarity(self.measure, values, errors)
        lower = (vouched - SLACK).clip(min=self.measure.lowest)
        if threshold is not None:
            is_settled = self._settles(vouched, threshold)
            into.unsettled[sampled] = ~is_settled
            lower = np.where(is_settled, np.maximum(lower, threshold), lower)
        predicted = shaken_similarities(self.measure, values, values, errors).mean(axis=1)
        into.put_quality(sampled, one_sided(predicted, lower))

    def needs_exact_values(self, threshold: float) -> bool:
        """A sample can get a ranking exactly right, but not a direction or a distance."""
        return threshold == 1 and self.measure.name in ("cosine", "distance")

    def _settles(self, vouched: np.ndarray, threshold: float) -> np.ndarray:
        return reaches(vouched, threshold) & (not self.needs_exact_values(threshold))
