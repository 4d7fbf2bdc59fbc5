"""Whole runs: jobs, the cache, and growth with the number of rows."""

import os
import resource
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor, get_reusable_executor

from benchmarks.measuring import DATASETS, Figure, timed
from cpshap import datasets
from cpshap.difficulty import PAPER_METHODS
from cpshap.experiment import fit_explainer, prepare, reproduce, run_one
from cpshap.experiment.jobs import one_thread


def experiment() -> Iterator[Figure]:
    """The paper's five methods on three datasets and two seeds, at one thread a job."""
    cold: dict[int, list[float]] = {1: [], 2: []}
    tables = {}
    for jobs in (2, 1, 1, 2):  # In this order, a steady drift in the machine's speed cancels.
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, CPSHAP_CACHE=cache):
            arguments = (DATASETS, (0, 1), PAPER_METHODS, jobs)
            seconds, tables[jobs] = timed(reproduce, *arguments, repeats=1, clock=time.perf_counter)
            warm = timed(reproduce, *arguments, repeats=1, clock=time.perf_counter)[0]
        cold[jobs].append(seconds)
        get_reusable_executor(reuse=True).shutdown()  # Every run pays for starting its workers.
    pd.testing.assert_frame_equal(tables[1], tables[2], check_exact=True)
    one = np.mean(cold[1])
    two = np.mean(cold[2])
    yield Figure("all three", "seconds with one job", one)
    yield Figure("all three", "two jobs over one", one / two, ">= 1.7")
    yield Figure(
        "all three", "slower repeat over quicker", max(max(s) / min(s) for s in cold.values())
    )
    yield Figure("all three", "warm cache over cold", two / warm, ">= 20")


def memory() -> Iterator[Figure]:
    """The working memory of `explain`, beyond its input and its result."""
    splits, model = prepare("bank32nh")
    explainer = fit_explainer(splits, model, "best")
    for count in (100_000, 1_000_000):
        rows = splits.test.sample(count, replace=True, random_state=0)
        tracemalloc.start()
        result = explainer.explain(rows)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield Figure("bank32nh", f"working MB to explain {len(result):,} rows", (peak - kept) / 1e6)


def scale() -> Iterator[Figure]:
    """One worker's processor time and memory, on Electricity and on ten jittered copies of it."""
    costs = []
    for copies in (1, 10):
        with ProcessPoolExecutor(1) as worker:
            costs.append(worker.submit(_cost, copies).result())
    (small, _), (large, gigabytes) = costs
    for part in large:
        yield Figure("electricity", f"seconds at 10x rows, {part}", large[part])
        yield Figure("electricity", f"time at 10x rows over 1x, {part}", large[part] / small[part])
    yield Figure("electricity", "peak GB at 10x rows", gigabytes, "<= 2")


def _cost(copies: int) -> tuple[dict[str, float], float]:
    data = datasets.load("electricity")
    features = pd.concat([data.features] * copies, ignore_index=True)
    numbers = features.select_dtypes("number")
    jitter = np.random.default_rng(0).normal(0, 0.01, numbers.shape) * numbers.std().to_numpy()
    features[numbers.columns] = numbers + jitter
    larger = replace(data, features=features, target=np.tile(data.target, copies))
    with one_thread():
        started = time.thread_time()
        knn = run_one(larger, 0, [*PAPER_METHODS, "best"]).seconds.set_index("method").loc["knn"]
        seconds = time.thread_time() - started
    # The test rows are searched twice: to explain them and to keep their forecasts.
    searching = knn.added_fit_seconds + 2 * knn.explain_seconds_a_row * 0.2 * len(features)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024
    return {"in all": seconds, "KNN alone": searching}, peak * unit / 1e9
