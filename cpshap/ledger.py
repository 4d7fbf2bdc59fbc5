"""The account of one piece of work: what the model has been sent, and what it may still be sent.

An entry point opens a `Ledger`. The code that calls the model finds it with `current_ledger`, so
the many layers in between need not pass it along.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from typing import Self

from cpshap.memo import Memo
from cpshap.progress import report_calls


class OutOfCallsError(Exception):
    """The next model calls would pass the ledger's ceiling, so none of them was made."""


@dataclass
class Ledger:
    model: object
    batch_size: int | None = None  # The most rows in one call.
    ceiling: float = inf  # `calls` never passes it.
    calls: int = 0  # The rows sent so far, also in calls that failed.
    refusals: int = 0  # How often the ceiling has refused calls.
    copies_wanted: int = 0  # Masked copies, of which `copies_sent` were not repeats.
    copies_sent: int = 0
    memo: Memo = field(default_factory=Memo)

    @property
    def calls_left(self) -> float:
        return max(self.ceiling - self.calls, 0)

    @property
    def share_sent(self) -> float:
        return self.copies_sent / self.copies_wanted if self.copies_wanted else 1

    def require(self, n_rows: int) -> None:
        if n_rows > self.calls_left:
            self.refusals += 1
            raise OutOfCallsError

    def charge(self, n_rows: int) -> None:
        self.require(n_rows)
        self.calls += n_rows
        report_calls(n_rows)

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
    """The open ledger if it is this model's, and else a blank one."""
    ledger = _current.get()
    return ledger if ledger is not None and ledger.model is model else Ledger(model)
