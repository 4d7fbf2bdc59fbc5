"""What each setting of the growing sample is worth: the calls and the error, with it changed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.black_boxes import CASES, THRESHOLDS, hidden_model
from benchmarks.measuring import Figure
from cpshap import ConformalExplainer, datasets
from cpshap.approximators.growing import GrowingSample
from cpshap.approximators.steps import Approximator, Session
from cpshap.calls.batch import Batch
from cpshap.coalitions import Game, Items
from cpshap.datasets import Dataset
from cpshap.engine import Engine
from cpshap.experiment import CONFIDENCE
from cpshap.experiment.jobs import run_tasks
from cpshap.reference import Reference
from cpshap.similarity import to_angle
from cpshap.stopping import StoppingRule

# Each turns a part off or, if the sample cannot do without it, gives it a far other value.
CHANGES = {
    "first_pairs": 32,
    "last_pairs": 256,
    "growth": 2.0,
    "candidates": 1,
    "order": 0.75,
    "interaction": 0.0,
    "trust": 0.0,
    "noise": 1e-9,
    "floor": 0.0,
    "refit_pairs": 0,
    "caution": 0.0,
    "last_chance": 1.0,
    "proxy_pairs": 0,
    "proxy_ridge": 1e-6,
}
NARROW_CASES = (
    ("abalone", "XGBoost"),
    ("electricity", "XGBoost"),
    ("magic_telescope", "XGBoost"),
    ("magic_telescope", "network"),
)
SEEDS = (0, 1)
ROWS = slice(200, 400)  # Of the calibration split. The benchmark of calls uses none of them.
RESPLITS = 200
CALIBRATION_ROWS = 139  # Of those, in each resplit.
TRUE_COALITIONS = 2**15


def ablation() -> Iterator[Figure]:
    """Calls for a promise, and errors, with one setting changed, over those of the defaults."""
    return _ablate(CASES)


def ablation_narrow() -> Iterator[Figure]:
    """The same on tables of few columns, where the steps see a good part of all the coalitions."""
    return _ablate(NARROW_CASES)


def _ablate(cases: Iterable[tuple[str, str]]) -> Iterator[Figure]:
    runs = []
    for name, kind in cases:
        tasks = [(datasets.load(name), seed, {"kind": kind}) for seed in SEEDS]
        runs += run_tasks(_ratios, tasks, jobs=1, progress=False)
    for (setting, figure), ratios in pd.DataFrame(runs).items():
        label = f"{setting}={CHANGES[setting]:g}: {figure}"
        yield Figure("geometric mean", label, gmean(ratios))
        yield Figure("largest", label, ratios.max())


def _ratios(data: Dataset, seed: int, kind: str) -> dict[tuple[str, str], float]:
    splits, predict = hidden_model(data, seed, kind)
    rows = splits.calibration[ROWS]
    best = ConformalExplainer(
        predict, method="best", baseline=0.0, steps=False, random_state=seed, progress=False
    )
    best.fit(splits.train[:1000]).calibrate(splits.calibration[:19])
    fast_values = best.explain(rows).values
    engine = Engine(best.game_, seed=seed + 1, reference_coalitions=TRUE_COALITIONS)
    true_values = engine.reference(rows)
    counted = Batch(best.game_, rows)
    Reference(counted, seed)(counted.everyone)

    def figures(sample: Approximator) -> pd.Series:
        trace = replace(engine, approximator=sample).trace(rows, true_values)
        costs = np.column_stack([trace.calls, trace.calls[:, -1] + counted.calls])
        calls = _mean_calls(trace.doubts, trace.similarities, costs)
        labels = [f"calls at {threshold}" for threshold in THRESHOLDS]
        angles = to_angle(trace.similarities).mean(axis=0)
        return pd.Series([*calls, angles[0], angles[-1]], [*labels, "first error", "last error"])

    default = GrowingSample(seed=seed)
    usual = figures(default)
    found = {}
    for setting, value in CHANGES.items():
        changed = replace(default, **{setting: value})
        if setting == "trust":  # It acts only where there are fast values.
            ratios = figures(Helped(changed, fast_values)) / figures(Helped(default, fast_values))
        else:
            ratios = figures(changed) / usual
        found |= {(setting, figure): ratio for figure, ratio in ratios.items()}
    return found


@dataclass(frozen=True)
class Helped:
    """The growing sample, started from these fast values."""

    sample: GrowingSample
    fast_values: np.ndarray

    def n_steps(self, game: Game) -> int:
        return self.sample.n_steps(game)

    def start(self, game: Game, items: Items) -> Session:
        return self.sample.start(game, items, prior=self.fast_values)


def _mean_calls(doubts: np.ndarray, similarities: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each threshold, over resplits. `costs` ends in a column for rows that never stop."""
    rng = np.random.default_rng(0)
    spent = np.zeros((RESPLITS, len(THRESHOLDS)))
    for resplit in range(RESPLITS):
        held, new = np.split(rng.permutation(len(doubts)), [CALIBRATION_ROWS])
        rule = StoppingRule.calibrate(doubts[held], similarities[held], CONFIDENCE)
        for column, threshold in enumerate(THRESHOLDS):
            stops = np.column_stack([rule.stops(doubts[new], threshold), np.ones(len(new), bool)])
            spent[resplit, column] = costs[new, stops.argmax(axis=1)].mean()
    return spent.mean(axis=0)
