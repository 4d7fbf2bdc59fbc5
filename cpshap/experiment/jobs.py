"""Run one function over dataset and seed pairs: cached, in parallel, and the same every time."""

import hashlib
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from cpshap import network
from cpshap.calls.progress import progress_bar
from cpshap.datasets import Dataset
from cpshap.support.compiling import without_threads
from cpshap.support.files import atomic_write

Outcome = TypeVar("Outcome")
Task = tuple[Dataset, int, Mapping[str, object]]  # The dataset, the seed and the settings.
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "xgboost", "torch", "numba", "crepes")
RECORD = Path(__file__).parent / "recorded"
PACKAGE = Path(__file__).parents[1]


class Call(NamedTuple, Generic[Outcome]):
    """The arguments of `_work`, which a worker is sent for one task."""

    function: Callable[..., Outcome]
    code: str  # The sender's `code_digest`, which the worker's must equal.
    position: int  # Of the task in its list, since tasks finish in any order.
    task: Task


def cache_folder() -> Path:
    return Path(os.environ.get("CPSHAP_CACHE") or ".cache").expanduser()


def writable_folder(folder: Path) -> Path:
    """Make the folder and try it, so that a bad one is found before a run and not after."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write into the folder {folder}: {error.strerror}.") from None
    return folder


def library_versions() -> dict[str, str]:
    import xgboost  # Asked directly, because it may be installed as xgboost or as xgboost-cpu.

    return {name: xgboost.__version__ if name == "xgboost" else version(name) for name in LIBRARIES}


def code_digest(function: Callable[..., object]) -> str:
    """A hash of the package's code and tables, except the record, and of `function`'s own file."""
    in_package = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.csv")], key=Path.as_posix)
    files = [file for file in in_package if file.parent != RECORD]
    files.append(Path(inspect.getfile(function)))
    source = [(file.name, file.read_text(encoding="utf-8")) for file in files]
    return hashlib.sha256(repr(source).encode()).hexdigest()[:16]


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on how threads split them, so every job gets exactly one."""
    with network.training_mode(), threadpool_limits(1), without_threads():
        yield


def run_tasks(
    function: Callable[..., Outcome],
    tasks: Sequence[Task],
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> list[Outcome]:
    """`function(dataset, seed, **settings)` for each task, in order.

    Only this process reads data or writes the cache, so workers need no shared disk. Each outcome
    is cached as it arrives, under a key made of the data, the settings and the code.
    """
    code = code_digest(function)
    common = (function.__name__, code, library_versions())
    paths = []
    for dataset, seed, settings in tasks:
        key = joblib.hash(repr((common, dataset.digest, settings)))
        paths.append(cache_folder() / f"{dataset.name}-{seed}-{key}")

    outcomes: dict[int, Outcome] = {}
    for index, path in enumerate(paths):
        cached = _recall(path)
        if cached is not None:
            outcomes[index] = cached

    # The largest dataset goes first, so that no worker is left alone with it at the end.
    sizes = [len(dataset.target) for dataset, _, _ in tasks]
    waiting = sorted(set(range(len(tasks))) - set(outcomes), key=lambda index: -sizes[index])
    if waiting:
        writable_folder(cache_folder())
        calls = [Call(function, code, position=index, task=tasks[index]) for index in waiting]
        finished = _on_cluster(calls, scheduler) if scheduler else _on_this_machine(calls, jobs)
        with progress_bar(
            progress, "Experiment", unit="run", total=len(tasks), initial=len(outcomes)
        ) as bar:
            for index, outcome in finished:
                with atomic_write(paths[index]) as file:
                    pickle.dump(outcome, file)
                outcomes[index] = outcome
                bar.update()
    return [outcomes[index] for index in range(len(tasks))]


def _recall(path: Path) -> Any:
    try:
        return pickle.loads(path.read_bytes())
    except Exception:  # Absent or damaged, in whatever way: compute it again.
        return None


def _work(
    function: Callable[..., Outcome], code: str, position: int, task: Task
) -> tuple[int, Outcome]:
    if code_digest(function) != code:
        raise RuntimeError("cpshap changed during the run, or a worker has another version of it.")
    dataset, seed, settings = task
    with one_thread():
        return position, function(dataset, seed, **settings)


def _on_this_machine(calls: list[Call[Outcome]], jobs: int | None) -> Iterator[tuple[int, Outcome]]:
    workers = min(jobs or joblib.cpu_count(), len(calls))
    parallel = joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)
    return parallel(joblib.delayed(_work)(*call) for call in calls)


def _on_cluster(calls: list[Call[Outcome]], scheduler: str) -> Iterator[tuple[int, Outcome]]:
    """Use Dask's own client, because joblib's Dask backend waits for ever if a worker fails."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ValueError('A scheduler needs the cluster extra: pip install ".[cluster]"') from None
    with Client(scheduler) as client:
        futures = [client.submit(_work, *call, pure=False) for call in calls]
        for future in as_completed(futures):
            yield future.result()
