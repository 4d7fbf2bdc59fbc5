"""Fetch datasets into the data folder. Nothing else in the package touches the network.

The `openml` client sets no time-out and makes folders in the user's home when it is imported. So
it runs in a worker process, which can be killed and can be given a temporary home.
"""

import io
import logging
import os
import sys
import tempfile
import time
import urllib.request
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

from cpshap.calls.progress import progress_bar
from cpshap.datasets.catalogue import CATALOGUE, Entry, entry
from cpshap.datasets.loading import REVIEWS, data_file, load, review_sentences, tidy, tidy_reviews
from cpshap.support.files import atomic_write

TIMEOUT = 120.0  # Seconds for one try, unless CPSHAP_DOWNLOAD_TIMEOUT says otherwise.
PAUSES = (0.0, 1.0, 2.0, 4.0)  # Seconds before each try. The last asks for ARFF, not Parquet.
REVIEWS_URL = "https://archive.ics.uci.edu/static/public/331/sentiment+labelled+sentences.zip"
# The identifier columns of MagicTelescope and Telco, in case OpenML does not mark them as such.
_IDENTIFIERS = ["ID", "customerID"]


def download(
    names: Sequence[str] | None = None, server: str | None = None, timeout: float | None = None
) -> dict[str, str]:
    """Download the datasets that the data folder lacks, and check those that it has.

    Args:
        names: The datasets. By default, the whole catalogue and "review_sentences".
        server: The address of an OpenML API, ending in `/api/v1/xml`. By default
            `CPSHAP_OPENML_SERVER`, or else the one that `openml` is configured with.
        timeout: Seconds after which a try is given up. A dataset gets at most four tries.

    Returns:
        What went wrong, by dataset. A failure leaves no file behind and stops no other dataset.
    """
    if names is None:
        names = [*CATALOGUE, REVIEWS]
    paths = {name: data_file(name) for name in names}
    # The worker process cannot see a server that the caller has set in `openml.config`.
    openml = sys.modules.get("openml")
    configured_server = openml.config.server if openml else None
    server = server or os.environ.get("CPSHAP_OPENML_SERVER") or configured_server
    failures = {}
    with tempfile.TemporaryDirectory(prefix="cpshap-") as scratch:
        client = _Client(server=server, timeout=_timeout(timeout), scratch=scratch)
        try:
            for name in progress_bar(True, "Downloading", iterable=paths, unit="dataset"):
                try:
                    _provide(name, paths[name], client)
                except (OSError, RuntimeError, ValueError) as error:
                    failures[name] = str(error)
        finally:
            client.stop()
    return failures


def _timeout(timeout: float | None) -> float:
    given = (os.environ.get("CPSHAP_DOWNLOAD_TIMEOUT") or TIMEOUT) if timeout is None else timeout
    seconds = float(pd.to_numeric(given, errors="coerce"))
    if not 0 < seconds < float("inf"):
        name = "The time-out (CPSHAP_DOWNLOAD_TIMEOUT)"
        raise ValueError(f"{name} must be a positive number of seconds, not {given!r}.")
    return seconds


def _provide(name: str, path: Path, client: "_Client") -> None:
    """Download a dataset to `path`, or check the file that is already there."""
    if os.path.lexists(path):
        # Loading raises an error for a damaged file. Deleting that file is left to the user.
        if name == REVIEWS:
            review_sentences()
        else:
            load(name)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path.parent} is read-only. Set CPSHAP_DATA to another folder.")
    if name == REVIEWS:
        where = os.environ.get("CPSHAP_REVIEWS_URL") or REVIEWS_URL
        answer = client.fetch(where)
    else:
        where = f"OpenML dataset {entry(name).openml_id}"
        answer = client.fetch(entry(name))
    if isinstance(answer, str):
        raise RuntimeError(f"Could not fetch {where}. {answer}")
    try:
        table = tidy_reviews(answer) if name == REVIEWS else tidy(answer, entry(name))
    except ValueError as error:
        raise ValueError(f"{where} is not the expected {name}: {error}") from error
    with atomic_write(path) as file:
        table.to_parquet(file, index=False)


@dataclass
class _Client:
    """One worker process, started when first needed and again after it stalls or dies."""

    server: str | None
    timeout: float
    scratch: str
    worker: ProcessPoolExecutor | None = None

    def fetch(self, source: Entry | str) -> pd.DataFrame | str:
        """The table, or why the last try failed."""
        pauses = list(PAUSES)
        answer: pd.DataFrame | str = ""
        while pauses and isinstance(answer, str):
            time.sleep(pauses.pop(0))
            is_last_try = not pauses
            try:
                if self.worker is None:
                    self.worker = ProcessPoolExecutor(max_workers=1)
                    self.worker.submit(_configure, self.server, self.scratch).result()
                attempt = self.worker.submit(_fetch, source, as_arff=is_last_try)
                answer = attempt.result(self.timeout)
            except (TimeoutError, RuntimeError) as error:  # A RuntimeError means the worker died.
                self.stop()
                pauses = pauses[-1:]  # After a stall, only the last try is worth the wait.
                answer = str(error) or (
                    f"It did not arrive within {self.timeout:g} seconds. "
                    "On a slow connection, raise CPSHAP_DOWNLOAD_TIMEOUT."
                )
        return answer

    def stop(self) -> None:
        if self.worker is not None:
            self.worker.shutdown(kill_workers=True)
            self.worker = None


def _configure(server: str | None, scratch: str) -> None:
    """In the worker: import `openml` without leaving a trace outside `scratch`."""
    os.environ["OPENML_CACHE_DIR"] = scratch
    if sys.platform == "linux":
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "openml")
    else:
        settings = Path("~/.openml")
    if not settings.expanduser().is_dir():
        os.environ.update(HOME=scratch, USERPROFILE=scratch, XDG_CONFIG_HOME=scratch)
    logging.disable(logging.WARNING)  # `openml` warns of every uncompressed answer.
    import openml

    openml.config.server = server or openml.config.server
    openml.config.set_retry_policy("human", n_retries=1)  # One request for each of our tries.


def _fetch(source: Entry | str, as_arff: bool) -> pd.DataFrame | str:
    """In the worker: the table, or the text of the error that stopped it.

    An error is not raised, since unpickling one of `openml`'s would import `openml` in the caller.
    """
    os.environ["OPENML_SKIP_PARQUET"] = str(as_arff)
    try:
        return _reviews(source) if isinstance(source, str) else _from_openml(source)
    except Exception as error:
        one_line = " ".join(str(error).split())
        return f"{type(error).__name__}: {one_line[:400]}"


def _from_openml(dataset: Entry) -> pd.DataFrame:
    import openml

    found = openml.datasets.get_dataset(dataset.openml_id, download_data=True)
    table = pd.DataFrame(found.get_data(include_row_id=True, include_ignore_attribute=True)[0])
    target = table.pop(found.default_target_attribute or table.columns[-1])
    # Identifiers are dropped only if there are too many columns: Mozilla4's `id` is a feature.
    if table.shape[1] > dataset.features:
        unused = [found.row_id_attribute, *(found.ignore_attribute or []), *_IDENTIFIERS]
        table = table.loc[:, ~table.columns.isin(unused)]
    return pd.concat([table, target], axis=1)


def _reviews(url: str) -> pd.DataFrame:
    with urllib.request.urlopen(url) as answer:
        archive = zipfile.ZipFile(io.BytesIO(answer.read()))
    rows = []
    for source, stem in {"amazon": "amazon_cells", "imdb": "imdb", "yelp": "yelp"}.items():
        # Split as bytes and with no CSV reader: sentences hold U+0085 and unmatched quotes.
        lines = archive.read(f"sentiment labelled sentences/{stem}_labelled.txt").splitlines()
        cells = (line.decode().rsplit("\t", 1) for line in lines if line.strip())
        rows += [(source, sentence.strip(), int(label)) for sentence, label in cells]
    return pd.DataFrame(rows, columns=["source", "sentence", "label"])
