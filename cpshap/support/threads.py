"""Keeping NumPy's matrix products on one thread, since more make many small ones far slower."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()
_LIMITING = Lock()  # The limit is the whole process's.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _LIMITING, _LIBRARIES.limit(limits=1, user_api="blas"):
        yield
