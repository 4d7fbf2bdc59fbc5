"""Sizing the surrogate and the audits to the job, and to the calls that are allowed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpshap.approximators.difference import DifferenceSample
from cpshap.explainer.one_call.games import PRECISION
from cpshap.game.items import ItemsGame
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate_training import MOST_TRAINING_CALLS, calls_to_train
from cpshap.reference import Reference
from cpshap.reference.orders import calls_an_order
from cpshap.similarity import Similarity, measure, to_angle
from cpshap.stopping.audit import AuditSize, audit_size
from cpshap.stopping.precision import needs_exact_values

# `calls_to_train` is for the usual threshold. A stricter one makes every row dearer, and so repays
# a better surrogate, up to a point.
USUAL_THRESHOLD = 0.95
STRICTEST_THRESHOLD = 0.99
# Under `max_calls`, the most that a stage may take of the calls that are left when it begins.
SURROGATES_SHARE = 0.3
SURROGATES_SHARE_WITHOUT_CLAIMS = 0.8
AUDITS_REFERENCE_SHARE = 0.4
AUDITS_REFERENCE_SHARE_AT_MOST = 0.7  # If some audited rows would otherwise have no reference.
AUDITS_STEPS_SHARE = 0.3

JobGame = RowsGame | ItemsGame  # In both, an item is a position in the user's batch.


@dataclass(frozen=True)
class Request:
    """The options of `explain` that decide how the values are made."""

    min_similarity: float
    confidence: float
    assurance: float | None
    similarity: str | Similarity
    random_state: int | None

    @property
    def confidence_a_row(self) -> float:
        """For a row that gets the reference, which no audit checks.

        If each fails with this small a chance, then by Markov's inequality the share that fail
        passes `1 - confidence` with a chance of at most `1 - assurance`.
        """
        return 1 - (1 - self.confidence) * (1 - (self.assurance or 0))


class Plan(NamedTuple):
    surrogate_calls: int
    audit_sizes: list[AuditSize | None]  # For each group.


def plan_for(request: Request, game: JobGame, group_sizes: list[int], calls: float) -> Plan:
    if game.is_compiled:
        return Plan(surrogate_calls=0, audit_sizes=[None] * len(group_sizes))
    has_surrogate = not isinstance(game, ItemsGame)
    angle = to_angle(min(request.min_similarity, STRICTEST_THRESHOLD))
    equivalent_rows = len(game.everyone) * float(to_angle(USUAL_THRESHOLD) / angle) ** 2
    wanted = calls_to_train(equivalent_rows) if has_surrogate else 0
    surrogate_calls = int(min(wanted, SURROGATES_SHARE * calls))

    calls_an_audit = AUDITS_REFERENCE_SHARE_AT_MOST * (calls - surrogate_calls) / len(group_sizes)
    most_rows = calls_an_audit / least_reference_calls(game)
    if needs_exact_values(measure(request.similarity), request.min_similarity):
        most_rows = 0
    sizes = [audit_size(n, request.confidence, request.assurance, most_rows) for n in group_sizes]
    plan = Plan(surrogate_calls, sizes)

    has_no_audit = all(size is None for size in sizes)
    if has_surrogate and has_no_audit and least_calls(plan, game, group_sizes) > calls:
        # Few rows can get any claim, so the values may as well be good.
        surrogate_calls = int(min(SURROGATES_SHARE_WITHOUT_CLAIMS * calls, MOST_TRAINING_CALLS))
    return Plan(surrogate_calls, sizes)


def least_calls(plan: Plan, game: JobGame, group_sizes: list[int]) -> int:
    """For the surrogate, and for the smallest reference of each row that must have one."""
    if game.is_compiled:
        return 0
    pairs = zip(group_sizes, plan.audit_sizes, strict=True)
    n_references = sum(n_rows if size is None else size.n_rows for n_rows, size in pairs)
    return plan.surrogate_calls + n_references * least_reference_calls(game)


def least_reference_calls(game: JobGame) -> int:
    """For one row. A narrow game has no sample, and gets exact values, whose two ends are known."""
    if isinstance(game, ItemsGame):
        sizes, counts = np.unique(game.sizes, return_counts=True)
        references = [Reference(game.of_size(size), precision=PRECISION) for size in sizes.tolist()]
        return int(np.average([each.least_calls for each in references], weights=counts))
    d = game.n_features
    orders = DifferenceSample.for_reference(seed=0, n_features=d).sizes(game)
    return orders[0] * calls_an_order(d) if orders else max((2**d - 2) * game.n_stand_ins, 1)
