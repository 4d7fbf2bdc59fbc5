"""Calibrating for one threshold, with a finer reference for the few items that decide the limit.

A reference's error counts against an item, so a rough one lowers the limit, and every later item
pays for that. A fine one for all the audited items would cost more than it saves.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cpshap.audit import AuditSize
from cpshap.coalitions import Items, take
from cpshap.engine.core import Engine
from cpshap.engine.evidence import Notes
from cpshap.engine.limits import Limits
from cpshap.engine.walk import RatedValues, never
from cpshap.reference import ReferenceValues
from cpshap.similarity import from_angle, to_angle
from cpshap.stopping import scores_at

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
    steps = list(_every_step(engine, items, least_doubt))
    reference = reference.take(np.arange(len(items)))  # A copy.
    finer_threshold = float(from_angle(FINER_ANGLE * np.asarray(to_angle(threshold))))
    is_fine = reference.is_exact | (finer_threshold == threshold)
    notes = _compared(engine, steps, reference)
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
        notes = _compared(engine, steps, reference)
    limits = Limits.of(
        notes.evidence(), size.rule_confidence, wants_steps=True, trusts_reference=False
    )
    return replace(limits, measure=engine.measure.name, least_doubt=least_doubt)


# The items' positions, their values after one step, and their calls so far.
TakenStep = tuple[np.ndarray, RatedValues, np.ndarray]


def _every_step(engine: Engine, items: Items, least_doubt: float) -> Iterator[TakenStep]:
    for positions, batch in engine.batches(items):
        for rated, _ in engine.walk(batch, stops=never, least_doubt=least_doubt):
            yield positions[rated.which], rated, batch.calls[rated.which]


def _compared(engine: Engine, steps: list[TakenStep], reference: ReferenceValues) -> Notes:
    notes = Notes(engine.measure, reference, is_traced=np.ones(len(reference.values), bool))
    for positions, rated, calls in steps:
        notes.add(positions, rated, calls)
    return notes


def _length(errors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(errors, axis=1)
