"""The experiment: for each dataset and seed, one black box, explained by several methods."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from cpshap import datasets
from cpshap.coverage import Trial
from cpshap.datasets import Splits, split
from cpshap.experiment.jobs import run_tasks
from cpshap.explainer import ConformalExplainer
from cpshap.explainer.methods import PAPER_METHODS, check_method
from cpshap.similarity import cosine, measure, spearman

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Run:
    """One dataset and seed. `summary` has a row for each method."""

    summary: pd.DataFrame
    trials: dict[str, Trial]
    output: np.ndarray  # The black box's probability for each test row.
    label: np.ndarray
    reference: np.ndarray  # The test rows' reference values.
    seconds: pd.DataFrame  # Processor time; the only part that differs between two runs.


def black_box(splits: Splits) -> XGBClassifier:
    """XGBoost with default settings. One thread, so that every machine grows the same trees."""
    model = XGBClassifier(n_jobs=1).fit(splits.train, splits.y_train)
    return model.set_params(n_jobs=None)


def prepare(name: str = "abalone", seed: int = 0) -> tuple[Splits, XGBClassifier]:
    """A dataset's standardised splits and its black box, as the experiment makes them."""
    splits = split(datasets.load(name), seed)
    return splits, black_box(splits)


def make_explainer(model: object, method: str, seed: int, **options: Any) -> ConformalExplainer:
    """The experiment's settings, then `options`. Zero is the training mean after standardising."""
    usual: dict[str, Any] = {"steps": False, "progress": False, "random_state": seed}
    usual["trust_reference"] = True  # The paper takes its sampled reference for the true values.
    usual |= {} if "background" in options else {"baseline": 0.0}
    return ConformalExplainer(model, method=method, **usual | options)


def fit_explainer(
    splits: Splits, model: object, method: str = "baseline", seed: int = 0, **options: object
) -> ConformalExplainer:
    """An explainer in the paper's game, fitted and calibrated. `options` go to its constructor."""
    return (
        make_explainer(model, method, seed, **options)
        .fit(splits.train)
        .calibrate(splits.calibration)
    )


def run_one(dataset: datasets.Dataset, seed: int, methods: Sequence[str], **options: object) -> Run:
    """Evaluate `methods` on the test rows. `options` go to `ConformalExplainer`."""
    splits = split(dataset, seed)
    model = black_box(splits)
    explainer = None
    trials = {}
    summary = []
    seconds = []
    for method in methods:
        started = time.thread_time()
        if explainer is None:
            explainer = fit_explainer(splits, model, method, seed, **options)
            fit_seconds = time.thread_time() - started
            started = time.thread_time()
            reference = explainer.reference(splits.test)
            reference_seconds = time.thread_time() - started
        else:  # Later methods reuse what the first one has computed.
            explainer = explainer.with_method(method)
            fit_seconds = time.thread_time() - started
        started = time.thread_time()
        result = explainer.explain(splits.test)
        explain_seconds = time.thread_time() - started

        similarity = measure(explainer.similarity)
        truth = similarity(result.values, reference)
        trials[method] = Trial(explainer.calibration_, explainer.forecast(splits.test), truth)
        # The authors' accuracy table ranks both classes' values together; class 0's are negated.
        values_of_both_classes = np.hstack([result.values, -result.values])
        reference_of_both_classes = np.hstack([reference, -reference])
        key = {"dataset": dataset.name, "seed": seed, "method": method}
        figures = {
            "mean_width": np.mean(result.upper - result.lower),
            "coverage": np.mean((result.lower <= truth) & (truth <= result.upper)),
            "mean_cosine": cosine(result.values, reference).mean(),
            "spearman": spearman(values_of_both_classes, reference_of_both_classes).mean(),
            "spearman_one_class": spearman(result.values, reference).mean(),
        }
        about_the_data = {
            "n_calibration": len(splits.calibration),
            "n_test": len(splits.test),
            "n_features": splits.test.shape[1],
            "digest": dataset.digest,
        }
        times = {
            "added_fit_seconds": fit_seconds,
            "explain_seconds_a_row": explain_seconds / len(result),
            "reference_seconds_a_row": reference_seconds / len(result),
        }
        summary.append(key | figures | about_the_data)
        seconds.append(key | times)
    return Run(
        summary=pd.DataFrame(summary),
        trials=trials,
        output=result.output,
        label=splits.y_test,
        reference=reference,
        seconds=pd.DataFrame(seconds),
    )


def reproduce(
    names: Sequence[str] | None = None,
    seeds: Sequence[int] = (0,),
    methods: Sequence[str] = PAPER_METHODS,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """One row for each dataset, seed and method. By default, every dataset at hand."""
    settings = {"methods": tuple(check_method(method) for method in dict.fromkeys(methods))}
    loaded = [datasets.load(name) for name in dict.fromkeys(names or datasets.at_hand())]
    tasks = [(dataset, seed, settings) for dataset in loaded for seed in dict.fromkeys(seeds)]
    runs = run_tasks(run_one, tasks, jobs, scheduler, progress)
    return pd.concat([run.summary for run in runs], ignore_index=True)
