"""The game over a background: the default's accuracy, and the reference against shap."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import shap
from xgboost import XGBClassifier

from benchmarks.measuring import Figure, timed
from cpshap import ConformalExplainer, shapley_values
from cpshap.experiment import one_thread, prepare
from cpshap.game import masking_game
from cpshap.reference import Reference
from cpshap.similarity import cosine

DATASETS = (
    *("abalone", "churn", "elevators", "heloc"),
    *("jm1", "magic_telescope", "phoneme", "telco_customer_churn"),
)
STAND_IN_DATASETS = (*DATASETS, "mc1", "pc2", "satellite")
SEEDS = range(5)
ORDERS = 60_000  # Over all the background rows, for each explained row.
TEST_ROWS = 40
REAL_ROWS = 100
GOAL = 0.999


def stand_ins() -> Iterator[Figure]:
    """Mean cosines of the true values over 100 rows to those over all of the training rows.

    XGBoost, on 40 test rows. Each figure is the mean over five seeds of the choice of rows.
    """
    found = {}
    for name in STAND_IN_DATASETS:
        splits, model = prepare(name)
        train = splits.train
        true_values = partial(_values_over, model, splits.test[:TEST_ROWS])
        whole_table = true_values(train)
        chosen = [_default_background(model, train, seed) for seed in SEEDS]
        drawn = [train.sample(REAL_ROWS, random_state=seed) for seed in SEEDS]
        default = [cosine(true_values(rows), whole_table).mean() for rows in chosen]
        at_random = [cosine(true_values(rows), whole_table).mean() for rows in drawn]
        mean_row = shapley_values(model, splits.test[:TEST_ROWS], baseline=0.0, progress=False)
        found[name] = {
            "the default": np.mean(default),
            "the default, worst seed": np.min(default),
            "100 rows at random": np.mean(at_random),
            "the mean row": cosine(mean_row, whole_table).mean(),
        }
        yield from (Figure(name, label, value) for label, value in found[name].items())
    table = pd.DataFrame(found)
    for label, values in table.iterrows():
        is_default = label == "the default"
        yield Figure("mean", str(label), values.mean(), ">= 0.97" if is_default else "")
        yield Figure("lowest", str(label), values.min(), ">= 0.94" if is_default else "")


def _default_background(model: XGBClassifier, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    explainer = ConformalExplainer(model, method="adaptive", random_state=seed, progress=False)
    return explainer.fit(rows).background_


def _values_over(model: XGBClassifier, rows: pd.DataFrame, background: pd.DataFrame) -> np.ndarray:
    """A few stand-ins decide a rare class's values, so even a whole table gets several passes."""
    passes = int(np.clip(ORDERS // len(background), 1, 24))
    game = masking_game(model, rows, background=background)
    return Reference(game, seed=len(background), n_coalitions=2 * rows.shape[1] * passes)(rows)


def background() -> Iterator[Figure]:
    """Time and calls to a mean cosine of 0.999 over 100 rows, on a grid of ratio √2."""
    for name in ("churn", "bank32nh", "heloc"):
        splits, model = prepare(name)
        rows = splits.test[:8]
        real = splits.train[:REAL_ROWS]
        d = splits.test.shape[1]
        game = masking_game(model, splits.train, background=real)
        truth = Reference(game, 99, 400 * d)(rows)
        predict = model.get_booster().inplace_predict
        peer = shap.KernelExplainer(predict, real.to_numpy())
        np.random.seed(0)  # noqa: NPY002 (shap draws from the global state)
        by_shap = partial(peer.shap_values, rows.to_numpy(), l1_reg=False, silent=True)
        with one_thread():
            seconds, count = _first_to_reach(
                lambda n, g=game, r=rows: Reference(g, 0, n)(r), truth, 2 * d
            )
            slow, slow_count = _first_to_reach(lambda n, f=by_shap: f(nsamples=n), truth, 8 * d)
        calls = count // (2 * d - 2) * (2 * d - 2) + 1
        yield Figure(name, "our calls a row", calls * REAL_ROWS)
        yield Figure(name, "our calls over shap's", calls / slow_count, "<= 0.5")
        yield Figure(name, "our speed over shap's", slow / seconds, ">= 100")


def _first_to_reach(
    estimate: Callable[[int], np.ndarray], truth: np.ndarray, count: float
) -> tuple[float, int]:
    while True:
        seconds, values = timed(estimate, round(count), repeats=1)
        if cosine(values, truth).mean() >= GOAL:
            return seconds, round(count)
        count *= 2**0.5
