"""What the peers cost over a background, when each is told its best budget for nothing.

A peer passes at a budget if 95 of the first 100 rows reach the cosine. Its cost is the mean number
of rows that it sent to the model there, by a counter. Every estimate is kept in the cache.
"""

import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import shap
import shapiq

from benchmarks.black_boxes import ONE_CALL_CASES, THRESHOLDS, Counted, case_name
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from cpshap.experiment import one_thread
from cpshap.experiment.jobs import cache_folder
from cpshap.game import masking_game
from cpshap.reference import Reference
from cpshap.similarity import cosine
from cpshap.support.files import atomic_write

ROWS = 100
MAY_FAIL = 5
GROWTH = 2**0.25  # From one budget to the next.

# (model, row, background, coalitions, seed) -> the row's values. A coalition is one call for each
# background row.
Estimator = Callable[[Counted, np.ndarray, np.ndarray, int, int], np.ndarray]


def peers() -> Iterator[Figure]:
    """The peers' calls a row over 100 background rows, for 95% of rows at a cosine."""
    for name, kind in ONE_CALL_CASES:
        case = case_name(name, kind)
        with one_thread():
            search = Search(case, Workload.of(name, kind))
            found = {threshold: search.costs(threshold) for threshold in THRESHOLDS}
        for threshold, costs in found.items():
            for label, cost in costs.items():
                yield Figure(case, f"{label} at {threshold}: calls", cost.calls)
                yield Figure(case, f"{label} at {threshold}: own ms", 1000 * cost.own_seconds)
                yield Figure(case, f"{label} at {threshold}: budget", cost.budget)
            yield Figure(case, f"best peer at {threshold}: is {costs['best peer'].estimator}", 1)


def _permutation(
    model: Counted, row: np.ndarray, background: np.ndarray, coalitions: int, seed: int
) -> np.ndarray:
    masker = shap.maskers.Independent(background, max_samples=len(background))
    peer = shap.PermutationExplainer(model, masker, seed=seed)
    return peer(row[None], max_evals=coalitions, silent=True).values[0]


def _kernel(
    model: Counted, row: np.ndarray, background: np.ndarray, coalitions: int, seed: int
) -> np.ndarray:
    np.random.seed(seed)  # noqa: NPY002 (shap draws from the global state)
    peer = shap.KernelExplainer(model, background)
    model.calls = 0  # All rows could share the background's outputs.
    return peer.shap_values(row, nsamples=coalitions, l1_reg=False, silent=True)


def _sampling(
    model: Counted, row: np.ndarray, background: np.ndarray, coalitions: int, seed: int
) -> np.ndarray:
    """It draws a stand-in for each call. Half of its calls go to the least certain features."""
    np.random.seed(seed)  # noqa: NPY002 (shap draws from the global state)
    peer = shap.SamplingExplainer(model, background)
    model.calls = 0  # All rows could share the background's outputs.
    n_samples = coalitions * len(background) // 2  # Each is two calls.
    return peer.shap_values(
        row, nsamples=n_samples, min_samples_per_feature=n_samples // (2 * len(row)), silent=True
    )


def _shapiq(
    name: str, model: Counted, row: np.ndarray, background: np.ndarray, coalitions: int, seed: int
) -> np.ndarray:
    def game(kept: np.ndarray) -> np.ndarray:
        copies = np.where(kept[:, None], row, background)
        return model(copies.reshape(-1, len(row))).reshape(len(kept), -1).mean(axis=1)

    peer = getattr(shapiq.approximator, name)(len(row), index="SV", random_state=seed)
    return peer.approximate(coalitions, game).get_n_order_values(1)


def _own_orders(
    model: Counted, row: np.ndarray, background: np.ndarray, coalitions: int, seed: int
) -> np.ndarray:
    """The control: our plain sample, in which each background row has its own orders."""
    game = masking_game(model, background, background=background)
    model.reset()
    return Reference(game, seed, coalitions)(game.schema.conform(row))[0]


ESTIMATORS: dict[str, Estimator] = {
    "PermutationExplainer": _permutation,
    "SamplingExplainer": _sampling,
    "LeverageSHAP": partial(_shapiq, "LeverageSHAP"),
    "KernelExplainer": _kernel,
    "OddSHAP": partial(_shapiq, "OddSHAP"),
    "RegressionMSR": partial(_shapiq, "RegressionMSR"),
    "control": _own_orders,
}
REGRESSIONS = ("LeverageSHAP", "KernelExplainer", "OddSHAP", "RegressionMSR")


class Cost(NamedTuple):
    """The means for one row."""

    estimator: str
    budget: int
    calls: float
    own_seconds: float


class Search:
    """The search for each estimator's least budget on one workload."""

    def __init__(self, case: str, workload: Workload) -> None:
        self.workload = workload
        versions = f"shap{shap.__version__}-shapiq{shapiq.__version__}"
        self.path = cache_folder() / f"peers-over-a-background-{case}-{versions}"
        self.known = pickle.loads(self.path.read_bytes()) if self.path.exists() else {}
        self.latest_cosine = np.zeros(ROWS)

    def costs(self, threshold: float) -> dict[str, Cost]:
        n_stand_ins, d = self.workload.background.shape
        one_pass = 2 * d + 1
        by_orders = [one_pass * passes for passes in _growing(first=1, below=1000)]
        permutation = self.cheapest([(n, "PermutationExplainer") for n in by_orders], threshold)
        control = self.cheapest([(n, "control") for n in by_orders], threshold)
        assert permutation is not None and control is not None
        # The others send one row for each coalition and stand-in, so larger budgets cannot win.
        most = permutation.calls / n_stand_ins
        trials = [(n, "SamplingExplainer") for n in _growing(first=8, below=most)]
        trials += [(n, name) for n in _growing(first=d + 2, below=most) for name in REGRESSIONS]
        return {
            "best peer": self.cheapest(sorted(trials), threshold) or permutation,
            "PermutationExplainer": permutation,
            "control": control,
        }

    def cheapest(self, trials: list[tuple[int, str]], threshold: float) -> Cost | None:
        """The first trial that passes. Each is a budget and the name of an estimator."""
        for budget, name in trials:
            if self.passes(name, budget, threshold):
                runs = pd.DataFrame([self.known[name, budget, row] for row in range(ROWS)])
                return Cost(name, budget, runs["calls"].mean(), runs["own_seconds"].median())
        return None

    def passes(self, name: str, budget: int, threshold: float) -> bool:
        """Known rows go first, and then the hard ones, so that a failure shows early."""
        is_new = [(name, budget, row) not in self.known for row in range(ROWS)]
        n_failed = 0
        for row in np.lexsort((self.latest_cosine, is_new)).tolist():
            if is_new[row]:
                self.known[name, budget, row] = self._run(name, budget, row)
            values = self.known[name, budget, row]["values"]
            self.latest_cosine[row] = cosine(values, self.workload.true_values[row])
            n_failed += not self.latest_cosine[row] >= threshold
            if n_failed > MAY_FAIL:
                break
        with atomic_write(self.path) as file:
            pickle.dump(self.known, file)
        return n_failed <= MAY_FAIL

    def _run(self, name: str, budget: int, row: int) -> dict[str, object]:
        workload = self.workload
        model = Counted(workload.predict)
        started = time.thread_time()
        with warnings.catch_warnings(action="ignore"):
            values = ESTIMATORS[name](model, workload.rows[row], workload.background, budget, row)
        own_seconds = time.thread_time() - started - model.seconds
        return {"values": values, "calls": model.calls, "own_seconds": own_seconds}


def _growing(first: int, below: float) -> list[int]:
    sizes: list[int] = []
    for step in count():
        size = round(first * GROWTH**step)
        if size >= below:
            break
        if size not in sizes:
            sizes.append(size)
    return sizes
