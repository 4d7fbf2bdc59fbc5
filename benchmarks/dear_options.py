"""Two uses that cost a black box far more calls than the defaults do."""

from collections.abc import Iterator

import cpshap
from benchmarks.black_boxes import Counted
from benchmarks.measuring import Figure
from benchmarks.one_by_one import CALIBRATION_ROWS, FIT_ROWS
from benchmarks.workload import Workload
from cpshap.experiment import one_thread

DATASET = "heloc"
ROWS = 200


def dear_options() -> Iterator[Figure]:
    """Each row's four reasons exactly right, and intervals for an explainer of the user's own."""
    with one_thread():
        workload = Workload.of(DATASET, "XGBoost")
        options = {"background": workload.background, "progress": False}
        reasons = cpshap.explain(
            workload.predict,
            workload.rows[:ROWS],
            similarity="positive4",
            min_similarity=1,
            **options,
        )
        model = Counted(workload.predict)
        # The set-up goes to the reference values, whatever the explainer says.
        explainer = cpshap.ConformalExplainer(model, explainer=lambda rows: rows, **options)
        explainer.fit(workload.rows[:FIT_ROWS]).calibrate(workload.rows[-CALIBRATION_ROWS:])
    yield Figure(DATASET, "reasons: calls a row", reasons.total_calls / ROWS)
    yield Figure(DATASET, "own explainer: calls to set up", model.calls)
