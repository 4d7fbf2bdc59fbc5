"""Measures that are too slow for every build, and so are only recorded."""

import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

from cpshap.conformal import Calibration, Forecast
from cpshap.coverage import Trial
from cpshap.datasets import Dataset, split
from cpshap.difficulty import FLOOR, GAMMA, PAPER_METHODS, difficulty_of
from cpshap.experiment import measures
from cpshap.experiment.comparison import fitted_copy
from cpshap.experiment.measures import DIFFICULTY_METHODS, THRESHOLDS, Rows, width_and_coverage
from cpshap.experiment.outcomes import CONFIDENCE, fit_explainer, paper_game
from cpshap.experiment.runs import Run, black_box, outcomes_of, run_one, summarise
from cpshap.method import Method
from cpshap.regressor import regressor_inputs
from cpshap.shapley import reference_values
from cpshap.similarity import cosine

GUESSES = 20
# Each has its default settings. XGBoost is the control, since the cap on rows changes results too.
BLACK_BOXES = {"XGBoost": XGBClassifier, "forest": RandomForestClassifier, "network": MLPClassifier}
MOST_ROWS_FOR_BLACK_BOXES = 3000
LARGEST_EXPONENT = 100  # Prevents overflow. An interval spans [-1, 1] at far smaller exponents.


def paper_methods(dataset: Dataset, seed: int) -> dict[str, pd.DataFrame]:
    return {"seeds": run_one(dataset, seed, PAPER_METHODS).summary}


def black_boxes(dataset: Dataset, seed: int) -> dict[str, pd.DataFrame]:
    """The paper's five methods for other kinds of model, on a sample of each dataset's rows."""
    if len(dataset.target) > MOST_ROWS_FOR_BLACK_BOXES:
        features, _, target, _ = train_test_split(
            dataset.features,
            dataset.target,
            train_size=MOST_ROWS_FOR_BLACK_BOXES,
            stratify=dataset.target,
            random_state=seed,
        )
        dataset = replace(dataset, features=features.reset_index(drop=True), target=target)
    splits = split(dataset, seed)
    summaries = []
    for name, kind in BLACK_BOXES.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = fitted_copy(kind(), splits, seed)
        outcomes = list(outcomes_of(splits, model, seed, PAPER_METHODS).values())
        summary = summarise(dataset, seed, splits, outcomes).summary
        accuracy = model.score(splits.test, splits.y_test)
        summaries.append(summary.assign(black_box=name, accuracy=accuracy))
    return {"black_boxes": pd.concat(summaries, ignore_index=True)}


def study(dataset: Dataset, seed: int) -> dict[str, pd.DataFrame]:
    """Five tables that share one fit of every method."""
    run = run_one(dataset, seed, measures.RECORDED_METHODS)
    tables = {
        "forms": _forms(run),
        "decisions": _decisions(run),
        "worst_tenth": _worst_tenth(run),
        "controls": _controls(run, seed),
        "explainers": _explainers(run, dataset, seed),
    }
    key = {"dataset": dataset.name, "seed": seed}
    return {name: pd.DataFrame({**key, **row} for row in rows) for name, rows in tables.items()}


def _forms(run: Run) -> Rows:
    """The paper's six KNN difficulties, and Eq. 20 as printed and as its prose describes it."""

    def pooled_difficulty(method: str) -> np.ndarray:
        return run.trials[method].pooled().forecast.difficulty

    distance = pooled_difficulty("knn") - GAMMA
    spread = pooled_difficulty("knn_std") - GAMMA
    unlike_null = pooled_difficulty("sim_to_null") - FLOOR
    forms = {
        ("Eq. 20", FLOOR): unlike_null + FLOOR,
        ("Eq. 20, prose", FLOOR): 1 - unlike_null + FLOOR,
    }
    for gamma in (0.01, 0.1, 0.5, 1):
        exp_distance = np.exp(np.minimum(gamma * distance, LARGEST_EXPONENT))
        exp_spread = np.exp(np.minimum(gamma * spread, LARGEST_EXPONENT))
        forms |= {
            ("Eq. 8", gamma): gamma + distance,
            ("Eq. 9", gamma): exp_distance,
            ("Eq. 13", gamma): gamma + spread,
            ("Eq. 14", gamma): exp_spread,
            ("Eq. 15", gamma): gamma + distance + spread,
            ("Eq. 16", gamma): exp_distance + exp_spread,
        }
    for (form, constant), difficulty in forms.items():
        trial = measures.with_difficulty(run.trials["baseline"], difficulty)
        yield {"form": form, "constant": constant, **width_and_coverage(trial)}


def _decisions(run: Run) -> Rows:
    """The shares of test rows whose interval lies wholly above, or wholly below, a threshold."""
    for method in (*PAPER_METHODS, "best"):
        trial = run.trials[method]
        lower, upper = trial.calibration.interval(trial.forecast, CONFIDENCE)
        for threshold in THRESHOLDS:
            yield {
                "method": method,
                "threshold": threshold,
                "accepted": np.mean(lower >= threshold),
                "rejected": np.mean(upper < threshold),
                "bad": np.mean(trial.true_similarity < threshold),
            }


def _worst_tenth(run: Run) -> Rows:
    """Coverage of the tenth of the test rows that each method explains worst."""
    for method, trial in run.trials.items():
        is_worst = pd.Series(trial.true_similarity).rank(method="first", pct=True) <= 0.1
        yield {"method": method, "coverage": trial.covered(CONFIDENCE)[is_worst].mean()}


def _controls(run: Run, seed: int) -> Rows:
    """Compare keeping rows by the method's p-values with two controls.

    One control takes its p-values from random forecasts. The other keeps every row.
    """
    rng = np.random.default_rng(seed)

    def random_forecast(count: int) -> Forecast:
        return Forecast(centre=rng.random(count), difficulty=np.ones(count))

    def with_random_forecasts(trial: Trial) -> Trial:
        calibration_truth = trial.calibration.true_similarity
        calibration = Calibration(random_forecast(len(calibration_truth)), calibration_truth)
        test_forecast = random_forecast(len(trial.true_similarity))
        return Trial(calibration, test_forecast, trial.true_similarity)

    def accepted(trial: Trial, threshold: float) -> np.ndarray:
        return trial.calibration.accepts(trial.forecast, threshold, CONFIDENCE)

    for method in ("baseline", "best"):
        trial = run.trials[method]
        guesses = [with_random_forecasts(trial) for _ in range(GUESSES)]
        for threshold in THRESHOLDS:
            is_bad = trial.true_similarity < threshold
            rules = {
                "p_value": accepted(trial, threshold),
                "guess": np.array([accepted(guess, threshold) for guess in guesses]),
                "keep_all": np.ones(len(is_bad), bool),
            }
            for rule, kept in rules.items():
                yield {
                    "method": method,
                    "threshold": threshold,
                    "rule": rule,
                    "kept": kept.mean(),
                    "kept_and_bad": np.mean(kept & is_bad),
                }


def _explainers(run: Run, dataset: Dataset, seed: int) -> Rows:
    """Accuracy and processor time, beside shap's TreeSHAP rescaled to probabilities."""
    import shap  # Slow to import, and needed nowhere else in the experiment.

    splits = split(dataset, seed)
    zeros = np.zeros((1, splits.test.shape[1]))
    tree_shap = shap.TreeExplainer(black_box(splits), zeros, model_output="probability")
    started = time.thread_time()
    values = tree_shap.shap_values(splits.test, check_additivity=False)
    spent = time.thread_time() - started
    seconds_a_row = {"tree_shap": spent / len(values)}
    cosines_by_explainer = {"tree_shap": cosine(values, run.reference)}
    seconds_by_method = run.seconds.set_index("method").explain_seconds_a_row
    for name, method in {"fastshap": "baseline", "kernel": "kernel", "best": "best"}.items():
        seconds_a_row[name] = seconds_by_method[method]
        cosines_by_explainer[name] = run.trials[method].true_similarity
    for name, cosines in cosines_by_explainer.items():
        yield {
            "explainer": name,
            "mean_cosine": cosines.mean(),
            "fifth_percentile": np.quantile(cosines, 0.05),
            **{f"below_{level}": np.mean(cosines < level) for level in (0.9, 0.95, 0.99)},
            "seconds_a_row": seconds_a_row[name],
            "reference_seconds_a_row": run.seconds.reference_seconds_a_row.iloc[0],
        }


def shift(dataset: Dataset, seed: int) -> dict[str, pd.DataFrame]:
    """The scores of the method `best` when the rows are split in the file's order, not at random.

    Every fifth row is used. The table has the calibration rows, followed by the test rows.
    """
    features = dataset.features[::5].reset_index(drop=True)
    every_fifth = replace(dataset, features=features, target=dataset.target[::5])
    splits = split(every_fifth, seed, shuffle=False)
    explainer = fit_explainer(splits, black_box(splits), "best", seed)
    cosines = cosine(explainer.explain(splits.test).values, explainer.reference(splits.test))
    pooled = Trial(explainer.calibration_, explainer.forecast(splits.test), cosines).pooled()
    period = np.repeat(["calibration", "test"], [len(splits.calibration), len(splits.test)])
    columns = {"period": period, "score": pooled.scores, "cosine": pooled.true_similarity}
    return {"shift": pd.DataFrame({"dataset": dataset.name, "seed": seed} | columns)}


def retrain(dataset: Dataset, seed: int) -> dict[str, pd.DataFrame]:
    """The paper's open choices that need new training: the scale, the reference and the booster."""
    log_odds = run_one(dataset, seed, DIFFICULTY_METHODS, log_odds=True)
    noisy = run_one(
        dataset, seed, DIFFICULTY_METHODS, reference_coalitions=measures.NOISY_COALITIONS
    )
    variants = {
        "log_odds": log_odds.trials,
        "noisy_reference": noisy.trials,
        "classic_boosting": _classic_trials(dataset, seed),
    }
    rows = pd.DataFrame(
        {"dataset": dataset.name, "seed": seed, "choice": choice, "method": method}
        | width_and_coverage(trial)
        | {"mean_cosine": trial.true_similarity.mean()}
        for choice, trials in variants.items()
        for method, trial in trials.items()
    )
    return {"retrained": rows}


def _classic_trials(dataset: Dataset, seed: int) -> dict[str, Trial]:
    """Each difficulty's trial, with scikit-learn's gradient boosting to predict the similarity."""
    splits = split(dataset, seed)
    game = paper_game(black_box(splits), splits.train)
    method = Method(game, seed).fit(splits.train)
    parts = (splits.train, splits.calibration, splits.test)
    cases = [method.case(rows) for rows in parts]
    inputs = [regressor_inputs(case.inputs, case.values, case.probability) for case in cases]
    truths = [
        cosine(case.values, reference_values(game, rows, seed))
        for case, rows in zip(cases, parts, strict=True)
    ]
    classic = GradientBoostingRegressor(n_estimators=600, random_state=seed)
    classic.fit(inputs[0], truths[0])

    def forecast(part: int, name: str) -> Forecast:
        return Forecast(classic.predict(inputs[part]), difficulty_of(cases[part], name))

    return {
        name: Trial(Calibration(forecast(1, name), truths[1]), forecast(2, name), truths[2])
        for name in DIFFICULTY_METHODS
    }
