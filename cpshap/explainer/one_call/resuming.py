"""Keeping a failed job in memory, and finding it again when the call is repeated."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from cpshap.coalitions import Items
from cpshap.explainer.groups import Members
from cpshap.explainer.one_call.work import JobGame, Request, Work
from cpshap.game.cells import row_keys
from cpshap.game.items import ItemsGame
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate_training import Copies
from cpshap.ledger import Ledger
from cpshap.memo import Memo
from cpshap.progress import report_calls

JOBS_KEPT = 4
ROUNDING = 1e-5  # Of the worths of a game that is no table's, relative to the largest.
COPIES_TO_KNOW_A_MODEL_BY = 64
# A job that `max_calls` made smaller is planned anew, once the calls left are this many times that.
GROWTH_TO_PLAN_ANEW = 2


@dataclass(eq=False)
class Attempts:
    """All the attempts at one job so far. The first three fields say which job it is."""

    request: Request
    keys: np.ndarray  # One for each row.
    members: Members
    rows: Items  # Some keys are made from an object's identity, so the rows must stay alive.
    calls: int = 0
    memo: Memo = field(default_factory=Memo)
    # These are None until an attempt has got through the checks of the model.
    game: JobGame | None = None
    outputs: np.ndarray | None = None
    work: Work | None = None

    def is_for(self, request: Request, keys: np.ndarray, members: Members) -> bool:
        return (
            self.request == request
            and np.array_equal(self.keys, keys)
            and list(self.members) == list(members)
            and all(map(np.array_equal, self.members.values(), members.values()))
        )

    def work_on(self, game: JobGame, ledger: Ledger) -> Work:
        """The earlier attempts' work if it was for this model and background, and else new work.

        The model is known by its outputs. The user may have wrapped it anew to mend the failure,
        and the same object may have been refitted.
        """
        outputs = _telling_outputs(game)
        if self._was_for(game, outputs):
            ledger.memo = self.memo
            if isinstance(game, RowsGame) and isinstance(self.game, RowsGame):
                game.spans = self.game.spans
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

    def _was_for(self, game: JobGame, outputs: np.ndarray) -> bool:
        if self.game is None or self.outputs is None or type(self.game) is not type(game):
            return False
        if not all(map(np.array_equal, _traits(self.game), _traits(game))):
            return False
        if isinstance(game, ItemsGame):
            return abs(outputs - self.outputs).max() <= ROUNDING * abs(outputs).max()
        return game.games[0].predict.same(outputs, self.outputs)


_unfinished: deque[Attempts] = deque(maxlen=JOBS_KEPT)
_lock = Lock()


@contextmanager
def attempt_at(
    request: Request, rows: Items, keys: np.ndarray, members: Members, ledger: Ledger
) -> Iterator[Attempts]:
    """Charge the ledger with any earlier attempts at this job. Keep the job if this one fails."""
    with _lock:
        attempts = next((job for job in _unfinished if job.is_for(request, keys, members)), None)
        if attempts is None:
            attempts = Attempts(request=request, keys=keys, members=members, rows=rows)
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


def _traits(game: JobGame) -> list[np.ndarray]:
    """What two games must have in common, apart from their outputs, to be the same game."""
    if isinstance(game, ItemsGame):
        return [game.sizes]
    return [
        np.array(game.is_compiled),
        game.chosen,
        game.keys,
        row_keys(game.schema.background),
        game.schema.players.owners,
    ]


def _telling_outputs(game: JobGame) -> np.ndarray:
    """Every row's output and base value, and the outputs of some masked copies."""
    rng = np.random.default_rng(0)
    if isinstance(game, ItemsGame):
        # We cannot look into the items of every game, so each is known by a masked copy too.
        masked = [
            game(np.flatnonzero(game.sizes == size), rng.random((1, size)) < 0.5)[:, 0]
            for size in np.unique(game.sizes)
        ]
    else:
        masked = [Copies.draw(game, COPIES_TO_KNOW_A_MODEL_BY, rng).outputs(game)]
    return np.hstack([game.output(game.everyone), game.base(game.everyone), *masked])
