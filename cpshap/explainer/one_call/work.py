"""What a job is asked for, and what it has paid for so far."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, Self

import numpy as np

from cpshap.audit import AuditSize
from cpshap.engine import Explanations, Limits
from cpshap.explainer.settings import seed_from
from cpshap.explainer.with_surrogate import Steps
from cpshap.game.items import ItemsGame
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import Surrogate
from cpshap.similarity import Similarity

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


class Findings(NamedTuple):
    """What one group's audit found, and the steps that it holds for."""

    limits: Limits
    steps: Steps
    expected_calls_a_row: float


@dataclass
class Work:
    seed: int
    found: Explanations
    # One flag a row.
    is_done: np.ndarray
    is_audited: np.ndarray
    is_cut_short: np.ndarray  # By `max_calls`.
    plan: Plan | None = None
    shrunk_to_fit: float = inf  # The `max_calls` that made the plan smaller, if one did.
    surrogate: Surrogate | None = None
    n_groups_past_their_audit: int = 0
    findings: dict[int, Findings] = field(default_factory=dict)  # By the group's position.

    @classmethod
    def begin(cls, game: JobGame, random_state: int | None) -> Self:
        n_rows = len(game.everyone)
        return cls(
            seed=seed_from(random_state),
            found=Explanations.zeros(n_rows, game.count_features(game.everyone).max()),
            is_done=np.zeros(n_rows, bool),
            is_audited=np.zeros(n_rows, bool),
            is_cut_short=np.zeros(n_rows, bool),
        )
