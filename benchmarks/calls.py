"""Model calls a row for one promise: 95% of rows at a given cosine, from a black box.

The peers, and each case of ours, continue where they were interrupted.
"""

import pickle
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import shap
import shapiq
from scipy.stats import gmean

from benchmarks.black_boxes import CASES, THRESHOLDS, Counted, Predict, case_name, hidden_model
from benchmarks.measuring import Figure
from cpshap import ConformalExplainer, datasets
from cpshap.conformal import conformal_rank
from cpshap.datasets import Dataset
from cpshap.engine import Engine
from cpshap.experiment import CONFIDENCE, one_thread
from cpshap.experiment.jobs import cache_folder, run_tasks
from cpshap.explainer.settings import Settings
from cpshap.similarity import cosine
from cpshap.support.files import atomic_write

METHODS = ("best", "no steps", "adaptive")
TARGETS = {
    "best at 0.95": "<= 0.6",
    "best at 0.99": "<= 1.0",
    "adaptive at 0.95": "<= 1.0",
    "adaptive at 0.99": "<= 1.2",
}
FIT_ROWS = 1000
CALIBRATION_ROWS = 200
TEST_ROWS = 300
SMALLEST_BUDGET = 16


def calls() -> Iterator[Figure]:
    """Model calls a row for 95% of rows at a cosine, against the best peer's best single budget."""
    ratios = defaultdict(list)
    for name, kind in CASES:
        data = datasets.load(name)
        case = case_name(name, kind)
        found, truth = run_tasks(_ours, [(data, 0, {"kind": kind})], jobs=1, progress=False)[0]
        yield from (Figure(case, measure, value) for measure, value in found.items())
        splits, predict = hidden_model(data, 0, kind)
        rows = splits.calibration[:CALIBRATION_ROWS].to_numpy()
        peers = Peers(f"{name}-{kind}-{data.digest}", predict, rows, truth)
        for threshold in THRESHOLDS:
            with one_thread():
                peer, budget = peers.cheapest(threshold)
            seconds = np.mean([peers.known[peer, budget, row][1] for row in range(len(rows))])
            yield Figure(case, f"peer at {threshold}: calls", budget)
            yield Figure(case, f"peer at {threshold}: is {peer}", 1)
            yield Figure(case, f"peer at {threshold}: ms with the model", 1000 * seconds)
            for method in METHODS:
                key = f"{method} at {threshold}"
                ratios[key].append(found[f"{key}: calls"] / budget)
                saved = budget - found[f"{key}: calls"]
                # The peer is not charged for finding its budget.
                ahead = found[f"{method}: calls to set up"] / saved if saved > 0 else np.inf
                yield Figure(case, f"{key}: ahead from row", np.ceil(ahead))
            change = found[f"best at {threshold}: calls"] / found[f"no steps at {threshold}: calls"]
            yield Figure(case, f"best at {threshold}: calls over no steps", change, "<= 1.1")
    for key, each in ratios.items():
        yield Figure("geometric mean", f"{key}: calls over peer", gmean(each), TARGETS.get(key, ""))


def _ours(data: Dataset, seed: int, kind: str) -> tuple[dict[str, float], np.ndarray]:
    """Our figures on the test rows, and the calibration rows' reference values."""
    splits, predict = hidden_model(data, seed, kind)
    held = splits.calibration[:CALIBRATION_ROWS]
    test = splits.test[:TEST_ROWS]
    model = Counted(predict)
    found = {}
    truth = None
    for method in METHODS:
        model.reset()
        if method != "no steps":
            explainer = ConformalExplainer(model, method=method, baseline=0.0, progress=False)
            explainer.fit(splits.train[:FIT_ROWS])
            fitting = model.calls
            model.reset()
        else:  # `best` with `steps=False`. Training ignores that setting, and is not paid twice.
            explainer.steps = False
            explainer._fitted = replace(explainer._fitted, settings=Settings.of(explainer))
        explainer.calibrate(held)
        found[f"{method}: calls to fit"] = fitting
        found[f"{method}: calls to set up"] = fitting + model.calls
        truth = explainer.reference(test) if truth is None else truth
        for threshold in THRESHOLDS:
            key = f"{method} at {threshold}"
            model.reset()
            started = time.thread_time()
            result = explainer.explain(test, min_similarity=threshold)
            own_seconds = time.thread_time() - started - model.seconds
            found[f"{key}: own ms"] = 1000 * own_seconds / len(test)
            found[f"{key}: model ms"] = 1000 * model.seconds / len(test)
            found[f"{key}: calls"] = result.calls.mean()
            found[f"{key}: share below"] = np.mean(cosine(result.values, truth) < threshold)
    truth = explainer.reference(held)
    return found | _one_budget(explainer, held), truth


def _one_budget(explainer: ConformalExplainer, rows: pd.DataFrame) -> dict[str, float]:
    """Our sample under the peers' test, which shows what is left for the stopping rule to gain."""
    trace = Engine(explainer.game_, trust_reference=True).trace(rows)
    rank = conformal_rank(len(rows), CONFIDENCE)
    found = {}
    for threshold in THRESHOLDS:
        passes = np.sum(trace.similarities >= threshold, axis=0) >= rank
        if passes.any():
            found[f"one budget at {threshold}: calls"] = trace.calls[0, passes.argmax()]
    return found


def _shap(predict: Predict, row: np.ndarray, budget: int, seed: int) -> np.ndarray:
    np.random.seed(seed)  # noqa: NPY002 (shap draws from the global state)
    peer = shap.KernelExplainer(predict, np.zeros((1, len(row))))
    return peer.shap_values(row, nsamples=budget, l1_reg=False, silent=True)


def _shapiq(name: str, predict: Predict, row: np.ndarray, budget: int, seed: int) -> np.ndarray:
    peer = getattr(shapiq.approximator, name)(len(row), index="SV", random_state=seed)
    return peer.approximate(budget, lambda kept: predict(kept * row)).get_n_order_values(1)


PEERS = {
    "LeverageSHAP": partial(_shapiq, "LeverageSHAP"),
    "KernelExplainer": _shap,
    "OddSHAP": partial(_shapiq, "OddSHAP"),
    "RegressionMSR": partial(_shapiq, "RegressionMSR"),
}


class Peers:
    """The peers on one case's calibration rows. Every estimate is kept in the cache."""

    def __init__(self, case: str, predict: Predict, rows: np.ndarray, truth: np.ndarray) -> None:
        self.predict = predict
        self.rows = rows
        self.truth = truth
        self.path = cache_folder() / f"peers-{case}-shapiq{shapiq.__version__}"
        self.known = pickle.loads(self.path.read_bytes()) if self.path.exists() else {}
        self.latest = {peer: np.zeros(len(rows)) for peer in PEERS}

    def cheapest(self, threshold: float) -> tuple[str, int]:
        """The first peer to pass, as the budget grows by a factor of √2."""
        budgets = (2 * round(SMALLEST_BUDGET / 2 * 2 ** (step / 2)) for step in count())
        return next((p, b) for b in budgets for p in PEERS if self.passes(p, b, threshold))

    def passes(self, peer: str, budget: int, threshold: float) -> bool:
        """The same conformal test as ours. Hard rows go first, so that a failure shows early."""
        allowed = len(self.rows) - conformal_rank(len(self.rows), CONFIDENCE)
        is_new = [(peer, budget, row) not in self.known for row in range(len(self.rows))]
        for row in np.lexsort((sum(self.latest.values()), is_new)).tolist():
            if is_new[row]:
                started = time.process_time()
                with warnings.catch_warnings(action="ignore"):
                    values = PEERS[peer](self.predict, self.rows[row], budget, row)
                self.known[peer, budget, row] = values, time.process_time() - started
            self.latest[peer][row] = cosine(self.known[peer, budget, row][0], self.truth[row])
            allowed -= not self.latest[peer][row] >= threshold
            if allowed < 0:
                break
        with atomic_write(self.path) as file:
            pickle.dump(self.known, file)
        return allowed >= 0
