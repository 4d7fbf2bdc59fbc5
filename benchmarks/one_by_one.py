"""What a default `ConformalExplainer` costs, on the workloads of the section `one_call`."""

from collections.abc import Iterator

import numpy as np

from benchmarks.black_boxes import CASES, THRESHOLDS, Counted, case_name
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from cpshap import ConformalExplainer
from cpshap.conformal import SLACK
from cpshap.experiment import one_thread
from cpshap.similarity import cosine

FIT_ROWS = 1000
CALIBRATION_ROWS = 200
TEST_ROWS = 200


def one_by_one() -> Iterator[Figure]:
    """Calls to fit on 1,000 rows and calibrate on 200, and then for each of 200 new rows.

    Those are sent together, and then each alone, since every call of `explain` checks the model.
    `calibrate` is told the `min_similarity` that `explain` will be asked for, if any.
    """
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
    fitting = model.calls
    found = {"calls to fit": float(fitting)}
    for threshold in (*THRESHOLDS, None):
        model.calls = 0
        calibrated = explainer.with_method("auto").calibrate(calibration, min_similarity=threshold)
        key = threshold or "intervals"
        found[f"{key}: calls to set up"] = fitting + model.calls
        result = calibrated.explain(test, min_similarity=threshold)
        similarity = cosine(result.values, true_values)
        is_outside = (similarity < result.lower - SLACK) | (similarity > result.upper)
        found[f"{key}: calls a row"] = result.total_calls / TEST_ROWS
        alone = [calibrated.explain(row[None], min_similarity=threshold) for row in test]
        found[f"{key}: calls for a row alone"] = np.mean([one.total_calls for one in alone])
        found[f"{key}: share outside"] = is_outside.mean()
        found[f"{key}: mean cosine"] = similarity.mean()
    return found
