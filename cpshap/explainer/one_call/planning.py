"""Sizing the audits to the job, and sharing out the calls that are allowed."""

from dataclasses import dataclass

import numpy as np

from cpshap.approximators.difference import DifferenceSample
from cpshap.explainer.one_call.games import PRECISION
from cpshap.explainer.sizing import Demand
from cpshap.game.items import ItemsGame
from cpshap.game.rows import RowsGame
from cpshap.reference import Reference
from cpshap.reference.orders import calls_an_order
from cpshap.similarity import Similarity, measure
from cpshap.stopping.audit import AuditSize, audit_size
from cpshap.stopping.precision import needs_exact_values

# Under `max_calls`, the most that a stage may take of the calls that are left when it begins.
SURROGATES_SHARE = 0.3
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


def audit_sizes(
    request: Request, game: JobGame, group_sizes: list[int], calls: float
) -> list[AuditSize | None]:
    """For each group, if so many calls are left for all of them."""
    if game.is_compiled or needs_exact_values(measure(request.similarity), request.min_similarity):
        return [None] * len(group_sizes)
    calls_an_audit = AUDITS_REFERENCE_SHARE_AT_MOST * calls / len(group_sizes)
    most_rows = calls_an_audit / least_reference_calls(game)
    return [audit_size(n, request.confidence, request.assurance, most_rows) for n in group_sizes]


def demand_of(request: Request, game: JobGame, group_sizes: list[int], calls: float) -> Demand:
    pairs = list(zip(group_sizes, audit_sizes(request, game, group_sizes, calls), strict=True))
    return Demand(
        threshold=request.min_similarity,
        n_rows=sum(group_sizes),
        n_references=sum(n_rows if size is None else size.n_rows for n_rows, size in pairs),
        n_stepping=sum(n_rows for n_rows, size in pairs if size is not None),
    )


def least_reference_calls(game: JobGame) -> int:
    """For one row. A narrow game has no sample, and gets exact values, whose two ends are known."""
    if isinstance(game, ItemsGame):
        sizes, counts = np.unique(game.sizes, return_counts=True)
        references = [Reference(game.of_size(size), precision=PRECISION) for size in sizes.tolist()]
        return int(np.average([each.least_calls for each in references], weights=counts))
    d = game.n_features
    orders = DifferenceSample.for_reference(seed=0, n_features=d).sizes(game)
    return orders[0] * calls_an_order(d) if orders else max((2**d - 2) * game.n_stand_ins, 1)
