"""What each setting of the growing sample is worth: the calls for one promise, with it changed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.black_boxes import CASES, THRESHOLDS, hidden_model
from benchmarks.measuring import Figure
from cpshap import ConformalExplainer, datasets
from cpshap.approximators.growing import GrowingSample
from cpshap.batch import Batch
from cpshap.datasets import Dataset
from cpshap.experiment import CONFIDENCE
from cpshap.experiment.jobs import run_tasks
from cpshap.reference import Reference
from cpshap.similarity import cosine, measure
from cpshap.stopping import StoppingRule, sample_doubt

# Each turns a part off or, if the sample cannot do without it, halves or doubles it.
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
SEEDS = (0, 1)
ROWS = slice(200, 400)  # Of the calibration split. The benchmark of calls uses none of them.
RESPLITS = 200
CALIBRATION_ROWS = 139  # Of those, in each resplit.
TRUE_COALITIONS = 2**15


def ablation() -> Iterator[Figure]:
    """Calls a row with one setting changed, over the calls with the default settings."""
    runs = []
    for name, kind in CASES:
        tasks = [(datasets.load(name), seed, {"kind": kind}) for seed in SEEDS]
        runs += run_tasks(_ratios, tasks, jobs=1, progress=False)
    for (setting, threshold), ratios in pd.DataFrame(runs).items():
        label = f"{setting}={CHANGES[setting]:g} at {threshold}"
        yield Figure("geometric mean", label, gmean(ratios))
        yield Figure("largest", label, ratios.max())


def _ratios(data: Dataset, seed: int, kind: str) -> dict[tuple[str, float], float]:
    splits, predict = hidden_model(data, seed, kind)
    rows = splits.calibration[ROWS]
    best = ConformalExplainer(predict, baseline=0.0, steps=False, random_state=seed, progress=False)
    best.fit(splits.train[:1000]).calibrate(splits.calibration[:19])
    true_values = Reference(best.game_, seed + 1, TRUE_COALITIONS)(rows)
    counted = Batch(best.game_, rows)
    Reference(counted, seed)(counted.everyone)

    def calls(sample: GrowingSample, prior: np.ndarray | None) -> np.ndarray:
        session = sample.start(best.game_, rows, prior)
        doubts = []
        similarities = []
        costs = []
        for _ in range(session.n_steps):
            values, errors = session.advance(counted.everyone)
            doubts.append(sample_doubt(values, errors, measure("cosine")))
            similarities.append(cosine(values, true_values))
            costs.append(session.calls)
        costs.append(session.calls + counted.calls)
        return _mean_calls(*map(np.column_stack, (doubts, similarities, costs)))

    default = GrowingSample(seed=seed)
    usual = calls(default, prior=None)
    found = {}
    for setting, value in CHANGES.items():
        changed = replace(default, **{setting: value})
        if setting == "trust":  # It acts only where there are fast values.
            fast_values = best.explain(rows).values
            ratios = calls(changed, fast_values) / calls(default, fast_values)
        else:
            ratios = calls(changed, prior=None) / usual
        found |= {(setting, level): ratio for level, ratio in zip(THRESHOLDS, ratios, strict=True)}
    return found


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
