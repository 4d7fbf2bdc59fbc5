"""How many signs the error bars make certain, beside plainer bars around the same values.

Each plainer kind gets, in hindsight, the least width that covers as many rows as our bars do.
"""

from collections import defaultdict
from collections.abc import Iterator

import joblib
import numpy as np
from scipy.stats import gmean

import cpshap
from benchmarks.black_boxes import ONE_CALL_CASES, THRESHOLDS, case_name
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from cpshap.experiment import one_thread
from cpshap.experiment.jobs import cache_folder, code_digest

ROWS = 1000
CONFIDENCE = 0.95
CONTROLS = ("one width", "one width at 95%", "one width a row")
TARGETS = {"one width at 0.95": ">= 1.0", "one width at 0.99": ">= 1.4"}


def bars() -> Iterator[Figure]:
    """Certain signs a row, from `cpshap.explain` on 1,000 rows with its defaults."""
    remembered = joblib.Memory(cache_folder(), verbose=0).cache(_run)
    ratios = defaultdict(list)
    for name, kind in ONE_CALL_CASES:
        for threshold in THRESHOLDS:
            found = remembered(code_digest(_run), name, kind, threshold)
            for what, value in found.items():
                yield Figure(case_name(name, kind), f"{what} at {threshold}", value)
            for control in CONTROLS:
                ratios[f"{control} at {threshold}"].append(found["ours"] / found[control])
    for key, each in ratios.items():
        yield Figure("geometric mean", f"ours over {key}", gmean(each), TARGETS.get(key, ""))


def _run(code: str, name: str, kind: str, threshold: float) -> dict[str, float]:
    """`code` is only for the cache's key."""
    with one_thread():
        workload = Workload.of(name, kind)
        result = cpshap.explain(
            workload.predict,
            workload.rows[:ROWS],
            background=workload.background,
            min_similarity=threshold,
            confidence=CONFIDENCE,
            progress=False,
        )
    true_values = workload.true_values
    judged = result[: len(true_values)]
    values = judged.values
    misses = abs(values - true_values)
    coverage = np.mean((misses <= judged.errors).all(axis=1))
    lengths = np.linalg.norm(values, axis=1, keepdims=True)

    def certain_signs(bars: np.ndarray) -> float:
        return (abs(values) > bars).sum(axis=1).mean()

    def least_bars(scales: np.ndarray | float, wanted: float) -> np.ndarray:
        scores = (misses / scales).max(axis=1)
        return scales * np.quantile(scores, wanted, method="inverted_cdf")

    return {
        "features": values.shape[1],
        "joint coverage": coverage,
        "right signs": (values * true_values > 0).sum(axis=1).mean(),
        "ours": certain_signs(judged.errors),
        "one width": certain_signs(least_bars(1, coverage)),
        "one width at 95%": certain_signs(least_bars(1, CONFIDENCE)),
        "one width a row": certain_signs(least_bars(lengths, coverage)),
        "top feature certain": judged.certain_top().mean(),
    }
