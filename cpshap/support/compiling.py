"""Compiling our inner loops with numba, without a lasting effect on the user's process.

numba's own parallel loops start OpenMP, which kills any process that is forked later. So our loops
are plain ones that release the GIL, and run in threads that end with the call.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

import numba

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# One for each core, unless the environment variable of this name says otherwise.
_most_threads = ContextVar("threads", default=numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def compiled(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """The machine code is kept on disk for the next process, if some folder can be written to."""
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:
        return numba.njit(function, nogil=True)


def in_threads(work: Callable[[slice], None], parts: Sequence[slice]) -> None:
    n_threads = min(_most_threads.get(), len(parts))
    if n_threads <= 1:
        for part in parts:
            work(part)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(work, parts))


@contextmanager
def without_threads() -> Iterator[None]:
    token = _most_threads.set(1)
    try:
        yield
    finally:
        _most_threads.reset(token)
