"""The reference as the engine uses it: refined for a promise, and honest about what it is worth."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from cpshap.approximators.steps import Approximator
from cpshap.bars import multiplier_for_a_reference, scales_of
from cpshap.batch import Batch
from cpshap.conformal import SLACK
from cpshap.engine.explanations import Explanations, Quality
from cpshap.engine.limits import one_sided
from cpshap.ledger import OutOfCallsError
from cpshap.reference import (
    FEWEST_ORDERS,
    FEWEST_PASSES,
    IsPrecise,
    Precision,
    Reference,
    ReferenceValues,
    exact_values,
)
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
    # Its steps replace the plain sample, unless that is trusted.
    sampler: Approximator | None = None

    def reference(
        self, batch: Batch, which: np.ndarray, threshold: float | None, progress: bool = False
    ) -> ReferenceValues:
        reference = Reference(batch, self.seed, self.n_coalitions, self.precision, not self.is_trusted)
        if self.is_trusted:
            values = reference(which, progress)
            is_exact = np.full(len(which), reference.is_exact)
            return ReferenceValues(values, errors=np.zeros_like(values), is_exact=is_exact)
        is_precise = partial(self.is_precise, threshold=threshold)
        if self.sampler is not None:
            return _by_steps(self.sampler, batch, which, is_precise, reference.can_be_exact)
        if threshold is None:
            return reference.with_errors(which, progress)
        return reference.refine(which, is_precise, progress)

    def is_precise(
        self, values: np.ndarray, errors: np.ndarray, threshold: float | None
    ) -> np.ndarray:
        """Which items' samples need no more calls."""
        if threshold is None:
            allowed = self.precision.tolerance * np.linalg.norm(values, axis=1)
            return np.linalg.norm(errors, axis=1) <= allowed
        return self._settles(vouched_similarity(self.measure, values, errors), threshold)

    def recompute(
        self, batch: Batch, which: np.ndarray, threshold: float | None, confidence: float
    ) -> Explanations:
        """The reference for these items, with what it can vouch for.

        An item for which there were no calls left is not `recomputed`. Its players share the total
        evenly, and nothing is claimed about that.
        """
        values, errors, is_exact = self.reference(batch, which, threshold)
        has_values = np.isfinite(errors).all(axis=1)
        found = Explanations.zeros(*values.shape)
        found.values[:] = values
        found.standard_errors[has_values] = errors[has_values]
        found.recomputed[:] = has_values
        found.exact[:] = is_exact
        found.put_quality(np.arange(len(which)), Quality.perfect(len(which)))
        if not has_values.all():
            self._claim_nothing(found, batch, which, np.flatnonzero(~has_values))
        sampled = np.flatnonzero(has_values & ~is_exact)
        if self.is_trusted or not len(sampled):
            return found
        values = values[sampled]
        errors = errors[sampled]
        multiplier = multiplier_for_a_reference(batch.n_features, self._draws(batch), confidence)
        found.errors[sampled] = multiplier * scales_of(values, errors)
        vouched = vouched_similarity(self.measure, values, errors)
        lower = (vouched - SLACK).clip(min=self.measure.lowest)
        if threshold is not None:
            is_settled = self._settles(vouched, threshold)
            found.unsettled[sampled] = ~is_settled
            lower = np.where(is_settled, np.maximum(lower, threshold), lower)
        predicted = shaken_similarities(self.measure, values, values, errors).mean(axis=1)
        found.put_quality(sampled, one_sided(predicted, lower))
        return found

    def _claim_nothing(
        self, found: Explanations, batch: Batch, which: np.ndarray, unpaid: np.ndarray
    ) -> None:
        totals = batch.output(which[unpaid]) - batch.base(which[unpaid])
        found.values[unpaid] = totals[:, None] / batch.n_features
        found.errors[unpaid] = np.inf
        found.unsettled[unpaid] = True
        found.similarity[unpaid] = self.measure.lowest
        found.lower[unpaid] = self.measure.lowest

    def _draws(self, batch: Batch) -> int:
        """The fewest independent draws from which a refined reference has its standard errors."""
        if self.sampler is not None:
            return FEWEST_ORDERS
        return FEWEST_PASSES if batch.n_stand_ins > 1 else self.precision.first_coalitions // 2

    def _settles(self, vouched: np.ndarray, threshold: float) -> np.ndarray:
        return reaches(vouched, threshold) & (not needs_exact_values(self.measure, threshold))


def needs_exact_values(measure: Measure, threshold: float) -> bool:
    """A sample can get a ranking exactly right, but not a direction or a distance."""
    return threshold == 1 and measure.name in ("cosine", "distance")


def _by_steps(
    sampler: Approximator,
    batch: Batch,
    which: np.ndarray,
    is_precise: IsPrecise,
    can_be_exact: bool,
) -> ReferenceValues:
    """Take steps until each item is precise enough. If the steps end first, try exact values.

    When calls run out, every item keeps its latest step. Without one, its errors are infinite.
    """
    found = ReferenceValues.zeros(len(which), batch.n_features)
    found.errors[:] = np.inf
    session = sampler.start(batch, which)
    rough = np.arange(len(which))
    with suppress(OutOfCallsError):
        for _ in range(session.n_steps):
            values, errors = session.advance(rough)
            found.values[rough] = values
            found.errors[rough] = errors
            rough = rough[~is_precise(values, errors)]
            if not len(rough):
                break
        if can_be_exact:
            for item in rough:
                found.values[item] = exact_values(batch, which[[item]])
                found.errors[item] = 0
                found.is_exact[item] = True
    return found
