"""The account of one piece of work: what the model has been sent, and what it may still be sent.

An entry point opens a `Ledger`. The code that calls the model finds it with `current_ledger`, so
the many layers in between need not pass it along.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from typing import Self

from cpshap.calls.cache import Cache, FilePath, check_cache
from cpshap.calls.memo import Memo
from cpshap.calls.progress import counting_calls, report_calls

BATCH_SIZE = 4096
NOTHING_KEPT = (
    'cpshap has kept none of the outputs so far. With `cache="calls.cache"` it keeps them in that '
    "file, and a repeated call pays only for the rest."
)


class OutOfCalls(BaseException):
    """The next model calls would pass the ledger's ceiling, so none of them was made.

    It is a signal and no error, so a handler of the model's errors must not catch it.
    """


def within_budget() -> AbstractContextManager[None]:
    """The work inside ends quietly at the first model call that the ledger refuses."""
    return suppress(OutOfCalls)


@dataclass
class Ledger:
    model: object
    batch_size: int | None = None  # The most rows in one call.
    ceiling: float = inf  # `calls` never passes it.
    cache: Cache | None = None
    advice: str = ""  # A note for the model's errors.
    calls: int = 0  # The rows asked about so far, of the model or of the cache.
    spared: int = 0  # Those of them that the cache answered.
    refusals: int = 0  # How often the ceiling has refused calls.
    copies_wanted: int = 0  # Masked copies, of which `new_copies` were not in the memo.
    new_copies: int = 0
    memo: Memo = field(default_factory=Memo)

    @property
    def calls_made(self) -> int:
        return self.calls - self.spared

    @property
    def calls_left(self) -> float:
        return max(self.ceiling - self.calls, 0)

    @property
    def share_new(self) -> float:
        return self.new_copies / self.copies_wanted if self.copies_wanted else 1

    def require(self, n_rows: int) -> None:
        if n_rows > self.calls_left:
            self.refusals += 1
            raise OutOfCalls

    def spare(self, n_rows: int) -> None:
        """They count towards the ceiling all the same, so that a repeated job has the same plan."""
        self.calls += n_rows
        self.spared += n_rows

    @contextmanager
    def sending(self, n_rows: int) -> Iterator[None]:
        """Every call of the model is made inside this."""
        self.require(n_rows)
        self.calls += n_rows
        report_calls(n_rows)
        try:
            yield
        except BaseException as error:
            if self.advice and self.advice not in getattr(error, "__notes__", ()):
                error.add_note(self.advice)
            raise

    @contextmanager
    def opened(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    @contextmanager
    def allowing(self, calls: float) -> Iterator[None]:
        """Lower the ceiling for a while, so that one stage leaves calls for the next."""
        ceiling = self.ceiling
        self.ceiling = min(ceiling, self.calls + calls)
        try:
            yield
        finally:
            self.ceiling = ceiling


_current: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


def current_ledger(model: object) -> Ledger:
    """The open ledger if it is this model's. Else a blank one, which nobody reads.

    A user's function may itself call cpshap on another model, whose calls are not this work's.
    """
    ledger = _current.get()
    return ledger if ledger is not None and ledger.model is model else Ledger(model)


@contextmanager
def working(
    model: object,
    *,
    progress: bool,
    cache: FilePath | None,
    random_state: int | None,
    batch_size: int | None = None,
    ceiling: float = inf,
) -> Iterator[Ledger]:
    """Open a ledger for one call of the user's, with its options, and show its count."""
    check_cache(cache, random_state)
    ledger = Ledger(model, batch_size=batch_size, ceiling=ceiling, advice=NOTHING_KEPT)
    if cache is not None:
        ledger.cache = Cache(cache)
        ledger.batch_size = batch_size or BATCH_SIZE  # A failure loses the batch that it is in.
        ledger.advice = f"The model's earlier outputs are in {cache}. Repeat the call to go on."
    with counting_calls(progress), ledger.opened():
        yield ledger
