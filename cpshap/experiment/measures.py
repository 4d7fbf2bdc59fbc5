"""Everything that the book reports about one dataset and seed, as small tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from cpshap.coverage import Trial, check_coverage
from cpshap.datasets import CATALOGUE, Dataset, split
from cpshap.difficulty import FLOOR, GAMMA
from cpshap.experiment.outcomes import CONFIDENCE
from cpshap.experiment.runs import Run, black_box, run_one
from cpshap.game import masking_game
from cpshap.shapley import reference_values
from cpshap.similarity import cosine

Rows = Iterator[Mapping[str, object]]  # The rows of a table, each by column name.
DIFFICULTY_METHODS = ("baseline", "knn", "knn_std", "prob_diff", "exp_prob", "sim_to_null")
RECORDED_METHODS = (*DIFFICULTY_METHODS, "learned", "cqr", "probe", "kernel", "best")
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
NOISY_COALITIONS = 256
NOISE_ROWS = 500


def measure(dataset: Dataset, seed: int) -> dict[str, pd.DataFrame]:
    """The tables by name. Higgs, which is not in Table 1, gets only results, timings and noise."""
    in_table1 = CATALOGUE[dataset.name].in_table1
    run = run_one(dataset, seed, RECORDED_METHODS if in_table1 else ["baseline"])
    key = {"dataset": dataset.name, "seed": seed}
    tables = {
        "results": run.summary.join(pd.DataFrame(_resplits(run))),
        "timings": run.seconds,
        "noise": pd.DataFrame([key | _reference_noise(dataset, seed)]),
    }
    if in_table1:
        more = {"choices": _choices(run), "groups": _groups(run), "trust": _trust(run)}
        for name, rows in more.items():
            tables[name] = pd.DataFrame({**key, **row} for row in rows)
    return tables


def width_and_coverage(trial: Trial, bounds: tuple[float, float] = (-1, 1)) -> dict[str, float]:
    lower, upper = trial.calibration.interval(trial.forecast, CONFIDENCE, bounds)
    return {"mean_width": np.mean(upper - lower), "coverage": trial.covered(CONFIDENCE).mean()}


def _reference_noise(dataset: Dataset, seed: int) -> dict[str, float]:
    """The mean `1 - cos` between two references with different seeds, on some test rows."""
    splits = split(dataset, seed)
    game = masking_game(black_box(splits), splits.train, baseline=0.0)
    rows = splits.test[:NOISE_ROWS]

    def noise(n_coalitions: int | None) -> float:
        first = reference_values(game, rows, seed, n_coalitions)
        second = reference_values(game, rows, seed + 1, n_coalitions)
        return 1 - cosine(first, second).mean()

    return {"converged": noise(None), "noisy": noise(NOISY_COALITIONS)}


def _resplits(run: Run) -> Rows:
    for trial in run.trials.values():
        check = check_coverage(trial, CONFIDENCE)
        yield {
            "resplit_coverage": check.mean,
            "resplit_error": check.standard_error,
            "expected_coverage": check.expected,
            "has_ties": check.has_ties,
            "coverage_holds": check.passes,
        }


def _choices(run: Run) -> Rows:
    """The choices that the paper leaves open and that can be tried without new training."""
    for method in DIFFICULTY_METHODS:
        trial = run.trials[method]
        uncut = width_and_coverage(trial, bounds=(-np.inf, np.inf))
        yield {"choice": "uncut", "method": method, **uncut}
        if method == "baseline":
            continue
        # Every other difficulty has a constant added to it, which is swapped for other constants.
        if method.startswith("knn"):
            name = "gamma"
            default = GAMMA
            alternatives = (0.01, 0.1, 10.0)
        else:
            name = "constant"
            default = FLOOR
            alternatives = (0.0001, 0.1, 1.0)
        difficulty = trial.pooled().forecast.difficulty
        for constant in alternatives:
            shifted = with_difficulty(trial, difficulty + (constant - default))
            yield {
                "choice": f"{name}={constant:g}",
                "method": method,
                **width_and_coverage(shifted),
            }


def with_difficulty(trial: Trial, difficulty: np.ndarray) -> Trial:
    """The same trial with other difficulties: the calibration rows', then the test rows'."""
    held, test = np.split(difficulty, [len(trial.calibration.true_similarity)])
    forecast = replace(trial.calibration.forecast, difficulty=held)
    calibration = replace(trial.calibration, forecast=forecast)
    return Trial(calibration, replace(trial.forecast, difficulty=test), trial.true_similarity)


def _groups(run: Run) -> Rows:
    """Coverage within groups of test rows, about which the guarantee says nothing."""
    is_minority = run.label == np.bincount(run.label).argmin()
    bands = ["below 0.1", "0.1 to 0.9", "above 0.9"]
    for method in ("baseline", "exp_prob", "best"):
        trial = run.trials[method]
        lower, upper = trial.calibration.interval(trial.forecast, CONFIDENCE)
        rows = pd.DataFrame({"coverage": trial.covered(CONFIDENCE), "mean_width": upper - lower})
        rows["mean_cosine"] = trial.true_similarity
        is_worst = rows.mean_cosine.rank(method="first", pct=True) <= 0.1
        groupings = {
            "class": np.where(is_minority, "minority", "majority"),
            "probability": np.take(bands, np.digitize(run.output, [0.1, 0.9])),
            "quality": np.where(is_worst, "worst tenth", "the rest"),
        }
        for grouping, labels in groupings.items():
            for group, members in rows.groupby(labels):
                key = {"method": method, "grouping": grouping, "group": group, "n": len(members)}
                yield key | members.mean().to_dict()


def _trust(run: Run) -> Rows:
    """Three rules for keeping fast values.

    The columns `kept` and `kept_and_bad` are both shares of all the test rows.
    """
    for method in ("baseline", "best"):
        trial = run.trials[method]
        calibration = trial.calibration
        forecast = trial.forecast
        lower, _ = calibration.interval(forecast, CONFIDENCE)
        for threshold in THRESHOLDS:
            adjusted = false_discovery_control(calibration.p_values(forecast, threshold))
            rules = {
                "p_value": calibration.accepts(forecast, threshold, CONFIDENCE),
                "lower_end": lower >= threshold,
                "selection": adjusted <= 1 - CONFIDENCE,
            }
            for rule, kept in rules.items():
                yield {
                    "method": method,
                    "threshold": threshold,
                    "rule": rule,
                    "kept": kept.mean(),
                    "kept_and_bad": np.mean(kept & (trial.true_similarity < threshold)),
                }
