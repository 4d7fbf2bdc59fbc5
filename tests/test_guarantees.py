"""Each guarantee over resplits, end to end, and the same checks with calibration broken."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import by_definition, numeric_table
from scipy.stats import betabinom, false_discovery_control, sem
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from xgboost import XGBClassifier

from cpshap import ConformalExplainer
from cpshap.coverage import Trial, check_coverage
from cpshap.engine.evidence import Notes
from cpshap.explainer.methods import METHODS
from cpshap.similarity import cosine, measure
from cpshap.stopping.shaking import Range

X, SCORE = numeric_table(1400, 7)
TRAIN, HELD, TEST = X[:500], X[500:699], X[699:]
LABEL = SCORE[:500] > 0
MODELS = {
    "xgboost": lambda: XGBClassifier().fit(TRAIN, LABEL),
    "random forest": lambda: RandomForestClassifier(30, random_state=0).fit(TRAIN, LABEL),
    "mlp pipeline": lambda: make_pipeline(
        StandardScaler(), MLPClassifier(16, learning_rate_init=0.02, tol=1e-2, random_state=0)
    ).fit(TRAIN, LABEL),
    "regressor": lambda: make_pipeline(PolynomialFeatures(), Ridge()).fit(TRAIN, SCORE[:500]),
    "three classes": lambda: LogisticRegression().fit(TRAIN, np.digitize(SCORE[:500], [-1, 1])),
}


def calibrated(name, **options):
    options = {"method": "best", "baseline": "mean", "steps": False, "progress": False} | options
    return ConformalExplainer(MODELS[name](), **options).fit(TRAIN).calibrate(HELD)


def trial_of(explainer):
    truth = measure(explainer.similarity)(explainer.explain(TEST).values, explainer.reference(TEST))
    return Trial(explainer.calibration_, explainer.forecast(TEST), truth)


def broken(trial):
    """As if calibrated on rows that had been seen: similarities halfway to perfect or forecast."""
    held = trial.calibration
    flattering = (
        held.true_similarity + np.maximum(held.forecast.similarity, held.true_similarity)
    ) / 2
    return replace(trial, calibration=replace(held, true_similarity=flattering.clip(-1, 1)))


@pytest.fixture(scope="module")
def explainer():
    return calibrated("xgboost")


@pytest.mark.parametrize("name", MODELS)
def test_coverage_for_each_kind_of_model(name):
    target_class = "predicted" if name == "three classes" else None
    found = calibrated(name, target_class=target_class, baseline=None, background=TRAIN[:20])
    trial = trial_of(found)
    check = check_coverage(trial, 0.95)
    print(f"{name}: {check}, mean cosine {trial.true_similarity.mean():.3f}")
    assert check.passes and check.expected == 0.95
    report = found.evaluate(TEST)
    assert report["coverage"] == pytest.approx(trial.covered(0.95).mean())
    assert report["mean_cosine"] == pytest.approx(trial.true_similarity.mean())
    assert trial.true_similarity.mean() > 0.9
    assert 0 < report["mean_width"] < 0.3


@pytest.fixture(scope="module")
def true_values(explainer):
    model = explainer.model
    return by_definition(lambda x: model.predict_proba(x)[:, 1], TEST.values, TRAIN.values.mean(0))


def delivered_intervals_cover(explainer, true_values):
    """On the untouched test rows, since resplitting would test the arithmetic alone."""
    result = explainer.explain(TEST)
    similarity = measure(explainer.similarity)(result.values, true_values)
    n_outside = np.sum((similarity < result.lower - 1e-6) | (similarity > result.upper + 1e-6))
    # A new row's score passes the 190th of 199 with a chance that is Beta(10, 190).
    return n_outside <= betabinom.ppf(0.999, len(TEST), 10, 190)


@pytest.mark.parametrize("method", METHODS)
def test_coverage_for_each_method(explainer, true_values, method):
    found = explainer.with_method(method)
    assert delivered_intervals_cover(found, true_values)
    assert check_coverage(trial_of(found), 0.95).passes


@pytest.mark.parametrize("similarity", ["spearman", "top3", "distance", "positive2", "negative2"])
def test_coverage_for_each_similarity(true_values, similarity):
    found = calibrated("xgboost", similarity=similarity)
    assert delivered_intervals_cover(found, true_values)
    assert check_coverage(trial_of(found), 0.95).passes


@pytest.mark.parametrize("method", ["baseline", "best", "adaptive", "surrogate"])
def test_a_calibration_against_flattering_values_is_caught(
    explainer, true_values, method, monkeypatch
):
    honest = Notes._plausible_similarity

    def near_the_forecast(notes, positions, rated):
        ends = honest(notes, positions, rated)
        return Range(*((end + 3 * rated.forecast.similarity) / 4 for end in ends))

    monkeypatch.setattr(Notes, "_plausible_similarity", near_the_forecast)
    assert not delivered_intervals_cover(explainer.with_method(method), true_values)


def bad_among_all(trial, threshold):
    kept = trial.calibration.accepts(trial.forecast, threshold, 0.95)
    return np.mean(kept & (trial.true_similarity < threshold))


def bad_among_selected(trial, threshold):
    kept = false_discovery_control(trial.calibration.p_values(trial.forecast, threshold)) <= 0.05
    return np.sum(kept & (trial.true_similarity < threshold)) / max(kept.sum(), 1)


@pytest.mark.parametrize("share_bad", [bad_among_all, bad_among_selected])
def test_few_kept_rows_are_bad_unless_calibration_is_broken(explainer, share_bad):
    trial = trial_of(explainer)
    threshold = np.quantile(trial.true_similarity, 0.15)
    sound = [share_bad(resplit, threshold) for resplit in trial.resplits(300)]
    faulty = [share_bad(broken(resplit), threshold) for resplit in trial.resplits(300)]
    assert 0.01 < np.mean(sound) <= 0.05 + 4 * sem(sound)
    assert np.mean(faulty) > 0.05 + 4 * sem(faulty)


def test_untrusted_rows_get_the_reference_whatever_rows_come_with_them(explainer):
    fast, reference = explainer.explain(TEST), explainer.reference(TEST)
    threshold = np.quantile(cosine(fast.values, reference), 0.3)
    result = explainer.explain(TEST, min_similarity=threshold)
    redone = result.recomputed
    assert 0.1 < redone.mean() < 0.9 and not fast.recomputed.any()
    np.testing.assert_allclose(result.values, np.where(redone[:, None], reference, fast.values))
    assert (result.lower[redone] == 1).all() and (result.lower[~redone] == threshold).all()
    assert np.mean(cosine(result.values, reference) < threshold) < 0.1
    for i in range(12):
        alone = explainer.explain(TEST.iloc[[i]], min_similarity=threshold)
        assert alone.recomputed[0] == redone[i]
        np.testing.assert_allclose(
            alone.to_frame().astype(float), result.to_frame()[i : i + 1].astype(float), 0, 1e-9
        )


@pytest.fixture(scope="module")
def wide():
    """Much of what a judge sees is zero but for rounding: no interaction, and few equations."""
    rows, score = numeric_table(460, 20)
    options = {"baseline": "mean", "log_odds": True, "steps": False, "progress": False}
    explainer = ConformalExplainer(LogisticRegression().fit(rows, score > 0), **options)
    return explainer.fit(rows[:400]).calibrate(rows[400:440]), rows[440:]


@pytest.mark.parametrize("method", METHODS)
def test_a_row_gets_the_same_interval_alone_as_in_a_batch(wide, method):
    explainer, rows = wide[0].with_method(method), wide[1]
    alone = [explainer.explain(rows.iloc[[i]]).lower[0] for i in range(len(rows))]
    np.testing.assert_allclose(alone, explainer.explain(rows).lower, rtol=0, atol=1e-9)


def test_each_step_beyond_the_paper_helps(explainer):
    baseline, probe = (explainer.with_method(name).evaluate(TEST) for name in ("baseline", "probe"))
    best = explainer.evaluate(TEST)
    assert best.mean_width < probe.mean_width < baseline.mean_width
    assert best.mean_cosine > baseline.mean_cosine == probe.mean_cosine > 0.6
