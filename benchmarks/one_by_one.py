"""What a default `ConformalExplainer` costs, on the workloads of the section `one_call`."""

from collections.abc import Iterator

import numpy as np

from benchmarks.black_boxes import CASES, THRESHOLDS, Counted, case_name
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from cpshap import ConformalExplainer
from cpshap.experiment import one_thread
from cpshap.similarity import cosine

FIT_ROWS = 1000
CALIBRATION_ROWS = 200
TEST_ROWS = 200


def one_by_one() -> Iterator[Figure]:
    """Calls to fit on 1,000 rows and calibrate on 200, and then for each of 200 new rows."""
    for name, kind in CASES:
        with one_thread():
            found = _figures(Workload.of(name, kind))
        yield from (Figure(case_name(name, kind), label, value) for label, value in found.items())


def _figures(workload: Workload) -> dict[str, float]:
    ends = np.cumsum([TEST_ROWS, CALIBRATION_ROWS, FIT_ROWS])
    test, calibration, training, _ = np.split(workload.rows, ends)
    true_values = workload.true_values[:TEST_ROWS]
    model = Counted(workload.predict)
    explainer = ConformalExplainer(model, background=workload.background, progress=False)
    explainer.fit(training)
    found = {"calls to fit": float(model.calls)}
    explainer.calibrate(calibration)
    found["calls to set up"] = model.calls
    fast = explainer.explain(test)
    similarity = cosine(fast.values, true_values)
    found["step zero: mean cosine"] = similarity.mean()
    found["step zero: coverage"] = np.mean((fast.lower <= similarity) & (similarity <= fast.upper))
    for threshold in THRESHOLDS:
        result = explainer.explain(test, min_similarity=threshold)
        is_below = cosine(result.values, true_values) < threshold
        found[f"a row at {threshold}: calls"] = result.total_calls / TEST_ROWS
        found[f"a row at {threshold}: share below"] = is_below.mean()
    return found
