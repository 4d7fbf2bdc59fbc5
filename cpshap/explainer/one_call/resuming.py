"""Keeping a failed job in memory, and finding it again when the call is repeated."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
import pandas as pd

from cpshap.explainer.groups import Members
from cpshap.explainer.one_call.work import Request, Work
from cpshap.game.cells import cell_hashes
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate_training import Copies
from cpshap.ledger import Ledger
from cpshap.memo import Memo
from cpshap.progress import report_calls

JOBS_KEPT = 4
COPIES_TO_KNOW_A_MODEL_BY = 64
# A job that was made smaller to fit `max_calls` is planned anew if it gets this many times as many.
GROWTH_TO_PLAN_ANEW = 2


@dataclass(eq=False)
class Attempts:
    """All the attempts at one job so far. The first three fields say which job it is."""

    request: Request
    rows: pd.DataFrame
    members: Members
    calls: int = 0
    memo: Memo = field(default_factory=Memo)
    # These are None until an attempt has got through the checks of the model.
    game: RowsGame | None = None
    outputs: np.ndarray | None = None
    work: Work | None = None

    def is_for(self, request: Request, rows: pd.DataFrame, members: Members) -> bool:
        return (
            self.request == request
            and _have_equal_cells(self.rows, rows)
            and list(self.members) == list(members)
            and all(map(np.array_equal, self.members.values(), members.values()))
        )

    def work_on(self, game: RowsGame, ledger: Ledger) -> Work:
        """The earlier attempts' work if it was for this model and background, and else new work.

        The model is known by its outputs. The user may have wrapped it anew to mend the failure,
        and the same object may have been refitted.
        """
        outputs = _telling_outputs(game)
        if self._was_for(game, outputs):
            ledger.memo = self.memo
        elif self.game is not None:
            ledger.calls -= self.calls  # They were another job's.
            self.work = None
        work = self.work
        if work is None or ledger.calls_left > GROWTH_TO_PLAN_ANEW * work.shrunk_to_fit:
            work = Work.begin(game, self.request.random_state)
        self.game = game
        self.outputs = outputs
        self.work = work
        self.memo = ledger.memo
        return work

    def _was_for(self, game: RowsGame, outputs: np.ndarray) -> bool:
        return (
            self.game is not None
            and self.outputs is not None
            and self.game.is_compiled == game.is_compiled
            and np.array_equal(self.game.chosen, game.chosen)
            and _have_equal_cells(self.game.rows, game.rows)
            and _have_equal_cells(self.game.schema.background, game.schema.background)
            and game.games[0].predict.same(outputs, self.outputs)
        )


_unfinished: deque[Attempts] = deque(maxlen=JOBS_KEPT)
_lock = Lock()


@contextmanager
def attempt_at(
    request: Request, rows: pd.DataFrame, members: Members, ledger: Ledger
) -> Iterator[Attempts]:
    """Charge the ledger with any earlier attempts at this job. Keep the job if this one fails."""
    with _lock:
        attempts = next((job for job in _unfinished if job.is_for(request, rows, members)), None)
        if attempts is None:
            attempts = Attempts(request, rows, members)
        else:
            _unfinished.remove(attempts)
    ledger.calls = attempts.calls
    report_calls(attempts.calls)
    try:
        yield attempts
    except BaseException as error:
        # A `ValueError` in the first checks is a refusal of the input: there is no job to keep.
        if attempts.work is not None or attempts.calls or not isinstance(error, ValueError):
            attempts.calls = ledger.calls
            with _lock:
                _unfinished.append(attempts)
            error.add_note(
                f"cpshap has kept this job, which has taken {ledger.calls:,} model calls. To go "
                "on, call `explain` again in this Python process, with the same rows and options. "
                "To start afresh, change `random_state`."
            )
        raise


def _telling_outputs(game: RowsGame) -> np.ndarray:
    copies = Copies.draw(game, COPIES_TO_KNOW_A_MODEL_BY, np.random.default_rng(0))
    return np.hstack([game.output(game.everyone), game.base(game.everyone), copies.outputs(game)])


def _have_equal_cells(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    return np.array_equal(cell_hashes(a), cell_hashes(b))
