"""The experiment: for each dataset and seed, one black box, explained by several methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from cpshap import datasets
from cpshap.coverage import Trial
from cpshap.datasets import Splits, split
from cpshap.difficulty import DIFFICULTIES, PAPER_METHODS, Difficulty
from cpshap.experiment.jobs import run_tasks
from cpshap.experiment.outcomes import Outcome, by_the_paper, by_the_toolkit
from cpshap.similarity import cosine, spearman


@dataclass(frozen=True)
class Run:
    """One dataset and seed. `summary` has a row for each method."""

    summary: pd.DataFrame
    trials: dict[str, Trial]
    output: np.ndarray  # The black box's output for each test row.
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


def run_one(dataset: datasets.Dataset, seed: int, methods: Sequence[str], **options: object) -> Run:
    """Evaluate `methods` on the test rows. With `options`, all go through `ConformalExplainer`."""
    splits = split(dataset, seed)
    outcomes = outcomes_of(splits, black_box(splits), seed, methods, options=options)
    return summarise(dataset, seed, splits, [outcomes[name] for name in methods])


def outcomes_of(
    splits: Splits,
    model: object,
    seed: int,
    methods: Sequence[str],
    own_difficulties: Mapping[str, Difficulty] | None = None,
    options: Mapping[str, object] | None = None,
) -> dict[str, Outcome]:
    """By the name of each method, and of each of the user's difficulties."""
    difficulties: dict[str, str | Difficulty] = {}
    if not options:
        difficulties = {name: name for name in methods if name in DIFFICULTIES}
    others = [name for name in methods if name not in difficulties]
    difficulties |= own_difficulties or {}
    found = list(by_the_paper(splits, model, seed, difficulties)) if difficulties else []
    if others:
        found += by_the_toolkit(splits, model, seed, others, **(options or {}))
    return {outcome.name: outcome for outcome in found}


def summarise(dataset: datasets.Dataset, seed: int, splits: Splits, outcomes: list[Outcome]) -> Run:
    summary = []
    seconds = []
    for outcome in outcomes:
        values = outcome.values
        true_values = outcome.true_values
        similarity = outcome.trial.true_similarity
        # The authors' accuracy table ranks both classes' values together; class 0's are negated.
        of_both_classes = [np.hstack([one, -one]) for one in (values, true_values)]
        key = {"dataset": dataset.name, "seed": seed, "method": outcome.name}
        figures = {
            "mean_width": np.mean(outcome.upper - outcome.lower),
            "coverage": np.mean((outcome.lower <= similarity) & (similarity <= outcome.upper)),
            "mean_cosine": cosine(values, true_values).mean(),
            "spearman": spearman(*of_both_classes).mean(),
            "spearman_one_class": spearman(values, true_values).mean(),
            "n_calibration": len(splits.calibration),
            "n_test": len(splits.test),
            "n_features": splits.test.shape[1],
            "digest": dataset.digest,
        }
        times = {
            "added_fit_seconds": outcome.added_fit_seconds,
            "explain_seconds_a_row": outcome.explain_seconds / len(values),
            "reference_seconds_a_row": outcome.reference_seconds / len(values),
        }
        summary.append(key | figures)
        seconds.append(key | times)
    return Run(
        summary=pd.DataFrame(summary),
        trials={outcome.name: outcome.trial for outcome in outcomes},
        output=outcomes[0].output,
        label=splits.y_test,
        reference=outcomes[0].true_values,
        seconds=pd.DataFrame(seconds),
    )


def check_name(method: str) -> str:
    """The toolkit knows every method, but it is loaded only for those beyond the paper."""
    if method in PAPER_METHODS:
        return method
    from cpshap.explainer.methods import check_method

    return check_method(method)


def reproduce(
    names: Sequence[str] | None = None,
    seeds: Sequence[int] = (0,),
    methods: Sequence[str] = PAPER_METHODS,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """One row for each dataset, seed and method. By default, every dataset at hand."""
    settings = {"methods": tuple(check_name(method) for method in dict.fromkeys(methods))}
    loaded = [datasets.load(name) for name in dict.fromkeys(names or datasets.at_hand())]
    tasks = [(dataset, seed, settings) for dataset in loaded for seed in dict.fromkeys(seeds)]
    runs = run_tasks(run_one, tasks, jobs, scheduler, progress)
    return pd.concat([run.summary for run in runs], ignore_index=True)
