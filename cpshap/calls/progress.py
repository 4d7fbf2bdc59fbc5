"""Progress bars, which `TQDM_DISABLE=1` turns off."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import RLock
from typing import TypedDict, Unpack

from tqdm import tqdm

QUIET_SECONDS = 2  # Work that is over sooner shows no count of calls.


class _Bar(tqdm):
    """A plain bar starts a thread that outlives it, and fixes how `multiprocessing` starts."""

    monitor_interval = 0


_Bar.set_lock(RLock())


@dataclass
class _Tally:
    calls: int = 0
    bars: list[tqdm] = field(default_factory=list)  # The last one opened shows the calls.


_tally: ContextVar[_Tally | None] = ContextVar("tally", default=None)


class _BarOptions(TypedDict, total=False):
    """The options that are passed on to tqdm."""

    iterable: Iterable[object]
    total: int
    unit: str
    initial: int
    bar_format: str
    delay: float
    leave: bool


def progress_bar(shown: bool, description: str, **options: Unpack[_BarOptions]) -> tqdm:
    # Passing `disable=False` would overrule the environment variable.
    hidden = {} if shown else {"disable": True}
    # Bars share one line, since notebooks garble a second line.
    bar = _Bar(desc=description, position=0, miniters=0, **options, **hidden)
    if (tally := _tally.get()) is not None:
        tally.bars.append(bar)
    return bar


@contextmanager
def counting_calls(shown: bool) -> Iterator[None]:
    """Show a running count of model calls. It moves even while one row takes minutes."""
    token = _tally.set(_Tally())
    layout = "{desc}: {elapsed}{postfix}"
    try:
        with progress_bar(shown, "Working", bar_format=layout, delay=QUIET_SECONDS, leave=False):
            yield
    finally:
        _tally.reset(token)


def report_calls(count: int) -> None:
    """Add to the count that this thread is showing, if any."""
    if (tally := _tally.get()) is None:
        return
    tally.calls += count
    tally.bars = [bar for bar in tally.bars if not bar.disable]  # Closing a bar disables it.
    if tally.bars:
        tally.bars[-1].set_postfix_str(f"{tally.calls:,} model calls", refresh=False)
        tally.bars[-1].update(0)
