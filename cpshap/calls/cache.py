"""`cache=`: a file of the model outputs that have been paid for, by a hash of what was sent.

It is an SQLite database, so a killed process or a second one cannot corrupt it. Each line of its
one table holds the outputs of one batch, and the number of the run that paid for them.
"""

import os
import secrets
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

FilePath = str | os.PathLike[str]
TABLE = "cpshap_outputs_1"  # Raise the number when a key changes its meaning.
ENTRY = np.dtype([("key", "<u8"), ("output", "<f8")])
SECONDS_TO_WAIT = 60  # For another process that is writing.


class Hits(NamedTuple):
    outputs: np.ndarray  # NaN where the file has none.
    must_check: np.ndarray  # True for the sample that the live model must confirm.


class Cache:
    """The file as one run uses it. A run is one call of `explain`, `fit` or another method."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).expanduser().absolute()
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"`cache` is {self.path}, whose folder does not exist.")
        if self.path.exists() and not self.path.is_file():
            raise ValueError(f"The cache {self.path} must be an ordinary file.")
        self._run = secrets.randbits(63)
        self._unwritten: list[bytes] = []
        self._n_hits: Counter[int] = Counter()  # By the earlier run that paid for them.
        self._keys, self._outputs, self._runs = self._read()

    def recall(self, keys: np.ndarray, is_whole: np.ndarray) -> Hits:
        """The outputs of earlier runs. `is_whole` flags the copies in which nothing is masked.

        Every whole item must be checked. So must the hits numbered 0, 1, 4, 9 and so on, which
        spreads the checks over the run. They are numbered for each earlier run by itself, since
        any one of those may have had another model.
        """
        if not len(self._keys):
            return Hits(np.full(len(keys), np.nan), np.zeros(len(keys), bool))
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        is_hit = self._keys[places] == keys
        must_check = is_hit & is_whole
        masked = np.flatnonzero(is_hit & ~is_whole)
        runs = self._runs[places[masked]]
        for run in np.unique(runs).tolist():
            hits = masked[runs == run]
            numbers = self._n_hits[run] + np.arange(len(hits))
            must_check[hits] = np.sqrt(numbers) % 1 == 0
            self._n_hits[run] += len(hits)
        return Hits(np.where(is_hit, self._outputs[places], np.nan), must_check)

    def confirm(self, stored: np.ndarray, live: np.ndarray, tolerance: float) -> None:
        """Refuse the file if the model disagrees with it, and take back what this run wrote."""
        worst = abs(live - stored).argmax()
        if abs(live[worst] - stored[worst]) <= tolerance:
            return
        with self._opened() as database:
            database.execute(f"DELETE FROM {TABLE} WHERE run = ?", [self._run])
        raise ValueError(
            f"The cache {self.path} is for another model, or the model has changed: it holds "
            f"{stored[worst]:.7g} where the model now gives {live[worst]:.7g}. The file is as it "
            "was. Name a new one, or delete it."
        )

    def add(self, keys: np.ndarray, outputs: np.ndarray, is_whole: np.ndarray) -> None:
        """Write them at once, unless nothing is masked in any of them.

        A run begins with the unmasked items, and those may show that this is another model. So they
        wait for the first masked copies. Nothing is lost by that, since every run asks about them.
        """
        self._unwritten.append(np.rec.fromarrays([keys, outputs], dtype=ENTRY).tobytes())
        if is_whole.all():
            return
        # Level 0 adds only a checksum. SQLite itself does not notice a changed byte in a value.
        entries = zlib.compress(b"".join(self._unwritten), level=0)
        with self._opened() as database:
            database.execute(f"INSERT INTO {TABLE} VALUES (?, ?)", [self._run, entries])
        self._unwritten = []

    def _read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every entry's key, output and run, in the order of the keys."""
        with self._opened() as database:
            if self.path.stat().st_size == 1:  # SQLite would take it for empty, and write over it.
                raise sqlite3.DatabaseError("it is not a database")
            if database.execute("SELECT 1 FROM sqlite_master WHERE name != ?", [TABLE]).fetchall():
                raise sqlite3.DatabaseError("it is a database of another kind")
            database.execute(f"CREATE TABLE IF NOT EXISTS {TABLE} (run INTEGER, entries BLOB)")
            lines = database.execute(f"SELECT run, entries FROM {TABLE}").fetchall()
            batches = [zlib.decompress(entries) for _, entries in lines]
            runs = np.array([run for run, _ in lines], np.int64)
        entries = np.frombuffer(b"".join(batches), ENTRY)
        runs = runs.repeat([len(batch) // ENTRY.itemsize for batch in batches])
        order = np.argsort(entries["key"])
        return entries["key"][order], entries["output"][order], runs[order]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """One transaction. No connection stays open, so the model may start threads or fork."""
        try:
            with closing(sqlite3.connect(self.path, SECONDS_TO_WAIT)) as database, database:
                yield database
        except sqlite3.OperationalError as error:  # Such as a full disk.
            raise OSError(f"Cannot use the cache {self.path}: {error}.") from error
        except (sqlite3.Error, zlib.error, TypeError, ValueError) as error:
            raise ValueError(
                f"{self.path} is not a cache, or is damaged ({error}). Name another file."
            ) from error


def check_cache(path: object, random_state: int | None) -> None:
    """`path` is the user's option `cache`."""
    if path is None:
        return
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f'`cache` must be the path of a file, such as "calls.cache", not {path!r}.')
    if random_state is None:
        raise ValueError(
            "`cache` needs a `random_state`. With None, a repeated call would ask about other "
            "masked copies, and find little in the file."
        )
