"""What a job has paid for. It outlives a failure, and a repeated call goes on from it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cpshap.audit import AuditSize
from cpshap.engine import Explanations, Limits
from cpshap.explainer.groups import Members
from cpshap.explainer.with_surrogate import Steps
from cpshap.game.cells import cell_hashes
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import Surrogate
from cpshap.game.surrogate_training import Copies
from cpshap.ledger import Ledger
from cpshap.similarity import Similarity

JOBS_KEPT = 4
COPIES_TO_KNOW_A_MODEL_BY = 64


@dataclass(frozen=True)
class Request:
    """The options of `explain` that decide its values."""

    min_similarity: float
    confidence: float
    assurance: float | None
    similarity: str | Similarity
    random_state: int | None


class Plan(NamedTuple):
    surrogate_calls: int
    audit_sizes: list[AuditSize | None]  # For each group.


class Rule(NamedTuple):
    """What one group's audit found, and the steps that it holds for."""

    limits: Limits
    steps: Steps
    calls_a_row: float  # Expected.


@dataclass
class Work:
    seed: int
    found: Explanations
    # One flag a row.
    is_done: np.ndarray
    is_audited: np.ndarray
    is_cut_short: np.ndarray  # By `max_calls`.
    plan: Plan | None = None
    surrogate: Surrogate | None = None
    # By the group's position. None if the calls ran out before the audit had its reference.
    rules: dict[int, Rule | None] = field(default_factory=dict)

    @classmethod
    def begin(cls, game: RowsGame, random_state: int | None) -> Self:
        seed = np.random.default_rng().integers(2**32) if random_state is None else random_state
        return cls(
            seed=int(seed),
            found=Explanations.zeros(*game.rows.shape),
            is_done=np.zeros(len(game.rows), bool),
            is_audited=np.zeros(len(game.rows), bool),
            is_cut_short=np.zeros(len(game.rows), bool),
        )


@dataclass(frozen=True, eq=False)
class Identity:
    """What makes two calls the same job.

    The model is known by its outputs. The user may have wrapped it anew to mend the failure, and
    the same object may have been refitted.
    """

    request: Request
    game: RowsGame
    members: Members
    outputs: np.ndarray

    @classmethod
    def of(cls, request: Request, game: RowsGame, members: Members) -> Self:
        copies = Copies.draw(game, COPIES_TO_KNOW_A_MODEL_BY, np.random.default_rng(0))
        everyone = game.everyone
        outputs = np.hstack([game.output(everyone), game.base(everyone), copies.outputs(game)])
        return cls(request, game, members, outputs)

    def matches(self, other: "Identity") -> bool:
        ours = self.game
        theirs = other.game
        return (
            self.request == other.request
            and ours.is_compiled == theirs.is_compiled
            and np.array_equal(ours.chosen, theirs.chosen)
            and _have_equal_cells(ours.rows, theirs.rows)
            and _have_equal_cells(ours.schema.background, theirs.schema.background)
            and list(self.members) == list(other.members)
            and all(map(np.array_equal, self.members.values(), other.members.values()))
            and ours.games[0].predict.same(self.outputs, other.outputs)
        )


def _have_equal_cells(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    return np.array_equal(cell_hashes(a), cell_hashes(b))


@dataclass(frozen=True, eq=False)
class Unfinished:
    identity: Identity
    ledger: Ledger
    work: Work


_unfinished: deque[Unfinished] = deque(maxlen=JOBS_KEPT)
_lock = Lock()


@contextmanager
def resumable(request: Request, game: RowsGame, members: Members, ledger: Ledger) -> Iterator[Work]:
    """The work of an earlier attempt at this job, or new work. It is kept if the job fails."""
    identity = Identity.of(request, game, members)
    with _lock:
        earlier = next((job for job in _unfinished if job.identity.matches(identity)), None)
        if earlier is not None:
            _unfinished.remove(earlier)
    if earlier is None:
        work = Work.begin(game, request.random_state)
    else:
        work = earlier.work
        ledger.calls += earlier.ledger.calls
        ledger.memo = earlier.ledger.memo
    try:
        yield work
    except BaseException as error:
        with _lock:
            _unfinished.append(Unfinished(identity, ledger, work))
        error.add_note(
            f"cpshap has kept the work of {ledger.calls:,} model calls. To go on from it, call "
            "`explain` again in this Python process, with the same rows and options."
        )
        raise
