"""The game, the reference and `explain` against their peers, all on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import shap
import shapiq
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from xgboost import XGBClassifier

from benchmarks.measuring import COALITIONS, DATASETS, Figure, timed
from cpshap.coalitions import draw, with_complements
from cpshap.experiment import fit_explainer, prepare
from cpshap.experiment.jobs import one_thread
from cpshap.game import Game, masking_game
from cpshap.reference import Reference

PEER_ROWS = 40
OUR_ROWS = 1000
SEEDS = 10


def game() -> Iterator[Figure]:
    """Masked evaluations a second. The peer is not charged for building its masked copies."""
    for name in DATASETS:
        splits, model = prepare(name)
        compiled = masking_game(model, splits.train, 0.0)
        rows = splits.test[:100]
        kept = with_complements(draw(rows.shape[1], COALITIONS // 2, np.random.default_rng(0)))
        copies = (rows.to_numpy(np.float32)[:, None] * kept).reshape(-1, rows.shape[1])
        with one_thread():
            ours, worth = timed(compiled, rows, kept)
            peer, expected = timed(model.get_booster().inplace_predict, copies)
        yield Figure(name, "masked evaluations a second", worth.size / ours)
        yield Figure(name, "game over inplace_predict", peer / ours, ">= 20")
        gap = abs(worth.ravel() - expected).max()
        yield Figure(name, "largest gap between the two", gap, "<= 1e-05")


def reference() -> Iterator[Figure]:
    """Rows a second and error, at 4,096 coalitions. The truth is a run with 64 times as many."""
    for name in DATASETS:
        splits, model = prepare(name)
        compiled = masking_game(model, splits.train, 0.0)
        rows = splits.test[:OUR_ROWS]
        few = splits.test[:PEER_ROWS]
        truth = Reference(compiled, SEEDS, 64 * COALITIONS)(few)
        tree_shap = shap.TreeExplainer(model, 0 * few[:1], feature_perturbation="interventional")
        with one_thread():
            ours = timed(_our_values, compiled, rows)[0] / len(rows)
            # All rows share our sample, so its error is averaged over several seeds.
            error = np.mean([_error(_our_values(compiled, few, s), truth) for s in range(SEEDS)])
            yield Figure(name, "reference rows a second", 1 / ours)
            for peer, estimate in {"shap": _shap_values, "shapiq": _shapiq_values}.items():
                seconds, values = timed(estimate, model, few)
                fast, close = (">= 200", "<= 1") if peer == "shap" else ("", "")
                yield Figure(name, f"reference over {peer}", seconds / len(few) / ours, fast)
                yield Figure(name, f"our error over {peer}'s", error / _error(values, truth), close)
            exact = partial(tree_shap.shap_values, check_additivity=False)
            tree = timed(exact, rows)[0] / len(rows)
        yield Figure(name, "reference over TreeSHAP (log-odds)", tree / ours)


def boosters() -> Iterator[Figure]:
    """The compiled game over each library's own prediction of the masked copies, on Bank32nh."""
    splits = prepare("bank32nh")[0]
    train = splits.train.to_numpy()
    rows = splits.test[:25]
    kept = with_complements(draw(rows.shape[1], COALITIONS // 2, np.random.default_rng(0)))
    copies = (rows.to_numpy()[:, None] * kept).reshape(-1, rows.shape[1])
    for model in (
        LGBMClassifier(n_jobs=1, verbose=-1),
        HistGradientBoostingClassifier(random_state=0),
        GradientBoostingClassifier(max_features="sqrt", random_state=0),
    ):
        with one_thread():
            compiled = masking_game(model.fit(train, splits.y_train), splits.train, 0.0)
            ours, worth = timed(compiled, rows, kept)
            peer, expected = timed(model.predict_proba, copies)
        name = type(model).__name__.removesuffix("Classifier")
        yield Figure("bank32nh", f"game over {name}'s predict", peer / ours, ">= 10")
        gap = abs(worth.ravel() - expected[:, 1]).max()
        yield Figure("bank32nh", f"largest gap to {name}", gap, "<= 1e-05")


def explain() -> Iterator[Figure]:
    """The median time of `explain` on one row, with XGBoost and one baseline row."""
    for name in ("churn", "bank32nh"):
        splits, model = prepare(name)
        with one_thread():
            explainer = fit_explainer(splits, model, "best")
            times = [
                timed(explainer.explain, splits.test[i : i + 1], repeats=1)[0] for i in range(200)
            ]
        yield Figure(name, "milliseconds for one row", 1000 * np.median(times), "<= 4")


def _our_values(game: Game, rows: pd.DataFrame, seed: int = 0) -> np.ndarray:
    return Reference(game, seed, COALITIONS)(rows)


def _shap_values(model: XGBClassifier, rows: pd.DataFrame) -> np.ndarray:
    np.random.seed(0)  # noqa: NPY002 (shap draws from the global state)
    peer = shap.KernelExplainer(model.get_booster().inplace_predict, np.zeros((1, rows.shape[1])))
    return peer.shap_values(rows.to_numpy(), nsamples=COALITIONS, l1_reg=False, silent=True)


def _shapiq_values(model: XGBClassifier, rows: pd.DataFrame) -> np.ndarray:
    predict = model.get_booster().inplace_predict
    peer = shapiq.KernelSHAP(rows.shape[1], pairing_trick=True, random_state=0)
    return np.array(
        [
            peer.approximate(COALITIONS, lambda kept, x=x: predict(kept * x)).get_n_order_values(1)
            for x in rows.to_numpy()
        ]
    )


def _error(values: np.ndarray, truth: np.ndarray) -> float:
    return np.mean(np.linalg.norm(values - truth, axis=1) / np.linalg.norm(truth, axis=1))
