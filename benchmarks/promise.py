"""The promise of `min_similarity` above 12 features, judged against every coalition."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from benchmarks.measuring import Figure
from cpshap import ConformalExplainer, Result, datasets
from cpshap.datasets import Dataset
from cpshap.experiment.jobs import run_tasks
from cpshap.game import masking_game
from cpshap.reference import exact_values
from cpshap.similarity import measure

DATASET = "heloc"
# Features and background rows. Exact values for 20 features cost a million calls for each of those.
GAMES = ((14, 1), (14, 100), (20, 1), (20, 10))
PROMISES = {
    "cosine": (0.95, 0.99, 0.999),
    "spearman": (0.95,),
    "distance": (0.95,),
    "top5": (1,),
}
METHODS = ("best", "adaptive")
FIT_ROWS = 600
POOL_ROWS = 400  # Each resplit calibrates on half of them, and explains the rest.
RESPLITS = 4
ROUNDING = 1e-9


def promise() -> Iterator[Figure]:
    """Shares of rows below the promise and outside the interval, for XGBoost on Heloc's columns."""
    for n_features, n_stand_ins in GAMES:
        task = (datasets.load(DATASET), 0, {"n_features": n_features, "n_stand_ins": n_stand_ins})
        [means] = run_tasks(_outcomes, [task], jobs=1, progress=False)
        for (method, asked), figures in means.iterrows():
            case = f"{n_features} features over {n_stand_ins}"
            for label, value in figures.items():
                yield Figure(case, f"{method}, {asked}: {label}", value)


def _outcomes(data: Dataset, seed: int, n_features: int, n_stand_ins: int) -> pd.DataFrame:
    splits = datasets.split(data, seed)
    train = splits.train.iloc[:, :n_features]
    pool = splits.test.iloc[:POOL_ROWS, :n_features]
    model = XGBClassifier(n_jobs=1).fit(train, splits.y_train)
    background = train[-n_stand_ins:]
    true_values = exact_values(masking_game(model, train, background=background), pool)
    rng = np.random.default_rng(seed)
    lines = []
    for name, thresholds in PROMISES.items():
        options = {"similarity": name, "background": background, "progress": False}
        fitted = ConformalExplainer(model, **options).fit(train[:FIT_ROWS])
        for explainer in [fitted.with_method(method) for method in METHODS]:
            for _ in range(RESPLITS):
                held, new = np.split(rng.permutation(POOL_ROWS), 2)
                explainer.calibrate(pool.iloc[held])
                for threshold in (None, *thresholds):
                    result = explainer.explain(pool.iloc[new], threshold)
                    key = {"method": explainer.method, "asked": f"{name} {threshold or 'interval'}"}
                    lines.append(key | _figures(result, true_values[new], threshold))
    return pd.DataFrame(lines).groupby(["method", "asked"], sort=False).mean()


def _figures(result: Result, true_values: np.ndarray, threshold: float | None) -> dict[str, float]:
    similarity = measure(result.measure)(result.values, true_values)
    is_outside = (similarity < result.lower - ROUNDING) | (similarity > result.upper + ROUNDING)
    return {
        "below": np.nan if threshold is None else np.mean(similarity < threshold - ROUNDING),
        "outside": is_outside.mean(),
        "outside and recomputed": np.mean(is_outside & result.recomputed),
        "recomputed": result.recomputed.mean(),
        "unsettled": result.unsettled.mean(),
        "calls": result.calls.mean(),
    }
