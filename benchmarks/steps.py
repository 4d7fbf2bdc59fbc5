"""The promise of `cpshap.explain` on step-like models, in small batches, against exact values."""

from collections.abc import Iterator
from itertools import product

import joblib
import numpy as np
import pandas as pd

import cpshap
from benchmarks.measuring import Figure
from benchmarks.step_models import MODELS, StepModel
from cpshap.experiment import one_thread
from cpshap.experiment.jobs import cache_folder, code_digest
from cpshap.similarity import cosine

BATCHES = (1, 10, 100, 235)
FEWEST_ROWS = 200
FEWEST_SEEDS = 10
ROUNDING = 1e-7
TARGETS = {"outside bars": "<= 0.05", "below lower": "<= 0.05"}


def steps() -> Iterator[Figure]:
    """Shares of rows, and calls a row, with default settings. Each batch has a seed of its own."""
    remembered = joblib.Memory(cache_folder(), verbose=0).cache(_run)
    for case, way, n_rows in product(MODELS, ("read", "hidden"), BATCHES):
        for what, value in remembered(code_digest(_run), case, way, n_rows).items():
            yield Figure(case, f"{way}, {n_rows} rows: {what}", value, TARGETS.get(what, ""))


def _run(code: str, case: str, way: str, n_rows: int) -> dict[str, float]:
    """`code` is only for the cache's key."""
    with one_thread():
        job = StepModel.of(case)
        seeds = range(max(FEWEST_SEEDS, FEWEST_ROWS // n_rows))
        by_row = pd.concat([_batch(job, way, n_rows, seed) for seed in seeds])
    by_batch = by_row.groupby("seed")[list(TARGETS)].mean()  # A batch's rows share their orders.
    noise = by_batch.sem().add_suffix(", standard error")
    return by_row.drop(columns="seed").mean().dropna().to_dict() | noise.to_dict()


def _batch(job: StepModel, way: str, n_rows: int, seed: int) -> pd.DataFrame:
    drawn = np.arange(seed * n_rows, (seed + 1) * n_rows) % len(job.rows)
    true_values = job.true_values[drawn]
    model = job.model if way == "read" else job.hidden
    result = cpshap.explain(
        model, job.rows[drawn], background=job.background, random_state=seed, progress=False
    )
    is_zero = ~true_values.any(axis=1)
    return pd.DataFrame(
        {
            "seed": seed,
            "outside bars": (abs(result.values - true_values) > result.errors + ROUNDING).any(1),
            "below lower": cosine(result.values, true_values) < result.lower - ROUNDING,
            "unsettled": result.unsettled,
            "zeros": is_zero,
            "exact": result.exact,
            "calls": result.total_calls / n_rows,
            "copies for a row of zeros": np.where(is_zero, result.calls, np.nan),
            "copies for another row": np.where(is_zero, np.nan, result.calls),
        }
    )
