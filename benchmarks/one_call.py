"""What `cpshap.explain` costs with its defaults, set-up included, beside the peers' costs.

Each run is kept in the cache, so the section continues where it was interrupted.
"""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

import joblib
import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from scipy.stats import gmean

import cpshap
from benchmarks.black_boxes import CASES, THRESHOLDS, Counted, case_name
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from cpshap.experiment import one_thread, record
from cpshap.experiment.jobs import cache_folder, code_digest
from cpshap.similarity import cosine
from cpshap.stopping.audit import audit_size

FIRST_AUDITED = next(n_rows for n_rows in count(1) if audit_size(n_rows, confidence=0.95))
BATCHES = (1, 10, 100, FIRST_AUDITED - 1, FIRST_AUDITED, 1000, 10_000)
TARGETS = {
    "100 rows at 0.95": "<= 1.0",
    "100 rows at 0.99": "<= 1.0",
    "1000 rows at 0.95": "<= 0.25",
    "1000 rows at 0.99": "<= 0.3",
    "10000 rows at 0.95": "<= 0.05",
    "10000 rows at 0.99": "<= 0.2",
}


def one_call() -> Iterator[Figure]:
    """All calls a row over 100 background rows, against the recorded run of the section `peers`."""
    peers = record.recorded("benchmark_peers").pivot_table("value", "dataset", "measure")
    ratios = defaultdict(list)
    for name, kind in CASES:
        case = case_name(name, kind)
        for n_rows in BATCHES:
            for threshold in THRESHOLDS:
                key = f"{n_rows} rows at {threshold}"
                found = remembered_run(name, kind, n_rows, threshold)
                yield from (Figure(case, f"{key}: {what}", value) for what, value in found.items())
                peer = peers.at[case, f"best peer at {threshold}: calls"]
                ratios[key].append(found["calls"] / peer)
    for key, each in ratios.items():
        yield Figure("geometric mean", f"{key}: calls over peer", gmean(each), TARGETS.get(key, ""))


def remembered_run(name: str, kind: str, n_rows: int, threshold: float) -> dict[str, float]:
    remembered = joblib.Memory(cache_folder(), verbose=0).cache(_in_a_new_process)
    return remembered(code_digest(_run), name, kind, n_rows, threshold)


def _in_a_new_process(
    code: str, name: str, kind: str, n_rows: int, threshold: float
) -> dict[str, float]:
    """Then the peak of its memory is this run's. `code` is only for the cache's key."""
    with ProcessPoolExecutor(1) as worker:
        return worker.submit(_run, name, kind, n_rows, threshold).result()


def _run(name: str, kind: str, n_rows: int, threshold: float) -> dict[str, float]:
    with one_thread():
        workload = Workload.of(name, kind)
        background = workload.background
        # This loads the compiled code, which takes the same time and memory for any job.
        cpshap.explain(workload.predict, background[:1], background=background[1:9], progress=False)
        model = Counted(workload.predict)
        memory_before = _peak_megabytes()
        started = time.thread_time()
        result = cpshap.explain(
            model,
            workload.rows[:n_rows],
            background=background,
            min_similarity=threshold,
            progress=False,
        )
        own_seconds = time.thread_time() - started - model.seconds
    assert result.total_calls == model.calls
    true_values = workload.true_values[:n_rows]
    return {
        "calls": model.calls / n_rows,
        "share below": np.mean(cosine(result.values[: len(true_values)], true_values) < threshold),
        "audited rows": result.audited.sum(),
        "unsettled rows": result.unsettled.sum(),
        "own ms": 1000 * own_seconds / n_rows,
        "peak MB": _peak_megabytes() - memory_before,
    }


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
