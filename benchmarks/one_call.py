"""What `cpshap.explain` costs with its defaults, set-up included, beside the peers' costs.

Each run is kept in the cache, so the section continues where it was interrupted.
"""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import joblib
import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor
from scipy.stats import gmean

import cpshap
from benchmarks.black_boxes import ONE_CALL_CASES, THRESHOLDS, Counted, case_name
from benchmarks.controls import plain_orders
from benchmarks.measuring import Figure, timed
from benchmarks.peers import ESTIMATORS
from benchmarks.workload import Workload
from cpshap.experiment import one_thread, record
from cpshap.experiment.jobs import cache_folder, code_digest
from cpshap.similarity import cosine

BATCHES = (1, 20, 100, 1000, 10_000)
SINGLE_ROWS = 10  # The figures for a batch of one are means over so many.
MOST_ROWS_FOR_PLAIN_ORDERS = 100
TIMED_BATCH = 1000
PEERS_TIMED_ROWS = 20
TARGETS = {
    "100 rows at 0.95": "<= 1.0",
    "100 rows at 0.99": "<= 1.0",
    "1000 rows at 0.95": "<= 0.25",
    "1000 rows at 0.99": "<= 0.3",
    "10000 rows at 0.95": "<= 0.05",
    "10000 rows at 0.99": "<= 0.2",
    "calls over plain orders": "<= 1.2",
    "time over quickest peer": "<= 1.0",
}


def one_call() -> Iterator[Figure]:
    """All calls a row over 100 background rows, against the recorded run of the section `peers`."""
    peers = _recorded_peers()
    ratios = defaultdict(list)
    for name, kind in ONE_CALL_CASES:
        case = case_name(name, kind)
        for n_rows in BATCHES:
            for threshold in THRESHOLDS:
                key = f"{n_rows} rows at {threshold}"
                found = remembered_run(name, kind, n_rows, threshold)
                for what, value in found.items():
                    yield Figure(case, f"{key}: {what}", value, TARGETS.get(what, ""))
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
        memory_before = _peak_megabytes()
        starts = range(SINGLE_ROWS if n_rows == 1 else 1)
        batches = [slice(start, start + n_rows) for start in starts]
        found = pd.DataFrame(_batch(workload, rows, threshold) for rows in batches).mean().to_dict()
        found["peak MB"] = _peak_megabytes() - memory_before
        if n_rows <= MOST_ROWS_FOR_PLAIN_ORDERS and threshold == min(THRESHOLDS):
            plain = np.mean([plain_orders(workload, rows, threshold) for rows in batches])
            found["calls over plain orders"] = found["calls"] / plain
        if n_rows == TIMED_BATCH:
            peers_ms = _quickest_peers_ms(workload, case_name(name, kind), threshold)
            found["time over quickest peer"] = found["ms"] / peers_ms
    return found


def _batch(workload: Workload, rows: slice, threshold: float) -> dict[str, float]:
    model = Counted(workload.predict)
    started = time.thread_time()
    result = cpshap.explain(
        model,
        workload.rows[rows],
        background=workload.background,
        min_similarity=threshold,
        progress=False,
    )
    seconds = time.thread_time() - started
    assert result.total_calls == model.calls
    true_values = workload.true_values[rows]
    return {
        "calls": model.calls / len(result),
        "share below": np.mean(cosine(result.values[: len(true_values)], true_values) < threshold),
        "audited rows": result.audited.sum(),
        "unsettled rows": result.unsettled.sum(),
        "ms": 1000 * seconds / len(result),
        "own ms": 1000 * (seconds - model.seconds) / len(result),
    }


def _quickest_peers_ms(workload: Workload, case: str, threshold: float) -> float:
    """For a row, the model's time included: of PermutationExplainer, or else of the best peer."""
    recorded = _recorded_peers().loc[case].dropna()
    [best] = [name for name in ESTIMATORS if f"best peer at {threshold}: is {name}" in recorded]
    times = []
    for label, name in [("PermutationExplainer", "PermutationExplainer"), ("best peer", best)]:
        run = partial(
            ESTIMATORS[name],
            Counted(workload.predict),
            background=workload.background,
            coalitions=int(recorded[f"{label} at {threshold}: budget"]),
            seed=0,
        )
        # The median leaves out the first row, for which shap compiles its code.
        seconds = [timed(run, row, repeats=1)[0] for row in workload.rows[:PEERS_TIMED_ROWS]]
        times.append(1000 * np.median(seconds))
    return min(times)


def _recorded_peers() -> pd.DataFrame:
    return record.recorded("benchmark_peers").pivot_table("value", "dataset", "measure")


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
