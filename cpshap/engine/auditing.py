"""Calibrating for one threshold, with a finer reference for the few items that decide the limit.

A reference's error counts against an item, so a rough one lowers the limit, and every later item
pays for that. A fine one for all the audited items would cost more than it saves.
"""

import numpy as np

from cpshap.coalitions import Items, take
from cpshap.engine.core import Engine
from cpshap.engine.evidence import Notes
from cpshap.engine.limits import Limits
from cpshap.reference import ReferenceValues
from cpshap.similarity import from_angle, to_angle
from cpshap.stopping import scores_at
from cpshap.stopping.audit import AuditSize

FINER_ANGLE = 0.5  # Of the threshold's.
MOST_ROUNDS = 4


def audit(
    engine: Engine,
    items: Items,
    reference: ReferenceValues,
    size: AuditSize,
    threshold: float,
    least_doubt: float,
) -> Limits:
    """The limits from these items, whose `reference` is precise enough for the threshold."""
    is_traced = np.ones(len(items), bool)
    # Kept, so that they can be compared with each finer reference in turn.
    steps = list(
        engine.calibration_steps(items, is_traced, most_steps=None, least_doubt=least_doubt)
    )
    reference = reference.take(np.arange(len(items)))  # A copy.
    finer_threshold = float(from_angle(FINER_ANGLE * np.asarray(to_angle(threshold))))
    is_fine = reference.is_exact | (finer_threshold == threshold)
    notes = Notes(engine.measure, reference, is_traced, steps)
    for _ in range(MOST_ROUNDS):
        trace = notes.trace()
        scores = scores_at(trace.doubts, trace.similarities, threshold)
        lowest = np.argsort(scores, kind="stable")[: size.rank]
        deciding = lowest[np.isfinite(scores[lowest]) & ~is_fine[lowest]]
        if not len(deciding):
            break
        is_fine[deciding] = True
        finer = engine.reference(take(items, deciding), finer_threshold)
        # It may be no better, if the calls have run out.
        is_better = _length(finer.errors) < _length(reference.errors[deciding])
        width = finer.values.shape[1]
        reference.values[deciding[is_better], :width] = finer.values[is_better]
        reference.errors[deciding[is_better], :width] = finer.errors[is_better]
        notes = Notes(engine.measure, reference, is_traced, steps)
    return engine.limits_from(
        notes, size.rule_confidence, wants_steps=True, least_doubt=least_doubt
    )


def _length(errors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(errors, axis=1)
