"""What voids the guarantee is noticed: a changed model or setting, reused or unfamiliar rows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from oracles import by_definition, numeric_table
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from cpshap import ConformalExplainer
from cpshap.explainer.guards import UsedRows

pytestmark = pytest.mark.usefixtures("short_training")
X, SCORE = numeric_table(600, 5)
LINEAR = LinearRegression().fit(X, SCORE)


def ready(model, rows=X, **options):
    options = {"method": "adaptive", "progress": False} | options
    return ConformalExplainer(model, **options).fit(rows[:200]).calibrate(rows[200:260])


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(random_state=0),
        XGBRegressor(n_estimators=1, base_score=0),
        LGBMRegressor(n_estimators=1, min_child_samples=1, boost_from_average=False, verbose=-1),
        HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=1),
    ],
)
def test_a_refit_that_shows_on_no_known_row_is_noticed(model, tmp_path):
    rows = pd.concat([X.clip(upper=1), X[:9].assign(f0=50), X[:9].assign(f0=60)])
    model.fit(rows, (rows.f0 == 50) * 1.0 - (rows.f0 == 60))
    (explainer := ready(model, rows)).save(tmp_path / "saved")
    before = model.predict(rows[:600])
    model.fit(rows, (rows.f0 == 50) * 2.0 - 2 * (rows.f0 == 60))
    np.testing.assert_allclose(model.predict(rows[:600]), before, atol=1e-12)
    with pytest.raises(ValueError, match="guarantee no longer holds"):
        explainer.explain(X)
    with pytest.raises(ValueError, match="guarantee no longer holds"):
        ConformalExplainer.load(tmp_path / "saved", model, rows=rows[:200])


def test_a_model_that_keeps_a_log_has_not_changed():
    class Logging(LinearRegression):
        def predict(self, rows):
            self.sizes_ = [*getattr(self, "sizes_", []), len(rows)]
            return super().predict(rows)

    np.testing.assert_allclose(ready(Logging().fit(X, SCORE)).explain(X).output, LINEAR.predict(X))


def test_a_change_that_shows_on_one_fit_row_is_noticed():
    gappy = X.assign(f0=X.f0.mask(X.index == 7))
    model = make_pipeline(SimpleImputer(), LinearRegression()).fit(gappy, SCORE)
    settings = {"fill": 0.0}
    explainers = ready(model, gappy), ready(lambda rows: rows.f0.fillna(settings["fill"]), gappy)
    model[0].statistics_[0] = settings["fill"] = 9.0
    for explainer in explainers:
        with pytest.raises(ValueError, match="guarantee no longer holds"):
            explainer.explain(X[300:])


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (make_pipeline(SimpleImputer(), LinearRegression()), {"linearregression__positive": True}),
        (XGBRegressor(n_estimators=5), {"n_jobs": 1, "learning_rate": 0.9}),
        (LGBMRegressor(n_estimators=5, verbose=-1), {"n_jobs": 1}),
        (DecisionTreeRegressor(max_depth=3), {"max_depth": 9}),
    ],
)
def test_a_setting_that_changes_no_prediction_is_no_refit(model, setting):
    explainer = ready(model.fit(X, SCORE))
    before = explainer.explain(X[300:310]).to_frame()
    model.set_params(**setting)
    assert explainer.explain(X[300:310]).to_frame().equals(before)


@pytest.mark.parametrize(
    "repeat",
    [
        lambda rows: pd.concat([rows, rows]),
        lambda rows: rows.sample(300, replace=True, random_state=0),
        lambda rows: pd.concat([rows, *[rows[rows.f0 > 0]] * 5]),
    ],
)
def test_fit_rows_are_refused_however_fit_repeated_them(repeat, tmp_path):
    explainer = ConformalExplainer(LINEAR, method="adaptive").fit(repeat(X[:400]))
    with pytest.raises(ValueError, match="were given to `fit`"):
        explainer.calibrate(X[:60])
    assert len(explainer.calibrate(X[400:]).calibration_.scores) == 200


@pytest.mark.parametrize("with_rows", [False, True])
def test_a_loaded_explainer_refuses_fit_rows(with_rows, tmp_path):
    explainer = ConformalExplainer(LINEAR, method="adaptive").fit(X[:400])
    explainer.calibrate(X[400:]).save(tmp_path / "saved", with_rows=with_rows)
    loaded = ConformalExplainer.load(
        tmp_path / "saved", LINEAR, rows=None if with_rows else X[:400]
    )
    loaded.calibrate(X[400:])
    with pytest.raises(ValueError, match="were given to `fit`"):
        loaded.calibrate(X[:20])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("baseline", 0.0),
        ("similarity", "top2"),
        ("method", "best"),
        ("background", X),
        ("steps", False),
    ],
)
def test_a_setting_changed_after_fit_is_refused_until_the_next_fit(name, value):
    explainer = ready(LINEAR)
    setattr(explainer, name, value)
    with pytest.raises(ValueError, match=f"`{name}` has changed"):
        explainer.explain(X)
    assert len(explainer.fit(X[:30]).calibrate(X[30:50]).explain(X[:2])) == 2


def test_records_that_repeat_by_nature_can_calibrate():
    for rows in (X[:60].sample(300, replace=True, random_state=0), X.round(1)[["f0"]].values):
        rows = rows.reset_index(drop=True) if isinstance(rows, pd.DataFrame) else rows
        assert len(ready(lambda some: some.sum(axis=1), rows).calibration_.scores) == 60


COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(0.7, size=(1400, 6)))


@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
@pytest.mark.parametrize("width", [2, 4, 6])
def test_fresh_counts_are_accepted_after_a_fit_on_distinct_rows(form, width):
    counts = COUNTS.iloc[:, :width]
    explainer = ConformalExplainer(lambda rows: rows.prod(axis=1), method="adaptive", baseline=0)
    explainer.fit(form(counts[:1000].drop_duplicates()))
    for size in (19, 400):
        assert len(explainer.calibrate(form(counts[-size:])).calibration_.scores) == size


@pytest.mark.parametrize("case", ["one common row", "one-hot"])
def test_fresh_rows_of_columns_that_go_together_are_accepted_after_a_fit_on_distinct_rows(case):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 5)) * (rng.random((2000, 1)) < 0.7)
    if case == "one-hot":
        rows = np.hstack([np.eye(4)[rng.integers(4, size=2000)] for _ in range(2)])
    rows = pd.DataFrame(rows)
    UsedRows.take(rows[:1000].drop_duplicates()).refuse_in(rows[1000:], used_by="fit")
    with pytest.raises(ValueError, match="were given to `fit`"):
        UsedRows.take(rows[:1000]).refuse_in(rows[:1000], used_by="fit")


def test_a_quarter_of_the_calibration_rows_may_not_come_from_fit():
    explainer = ConformalExplainer(lambda rows: rows[:, 0], method="adaptive").fit(X.values[:200])
    with pytest.raises(ValueError, match="25 of these 100 rows were given to `fit`"):
        explainer.calibrate(X.values[175:275])


@pytest.mark.parametrize(("n_used", "n_new"), [(30, 300), (300, 300), (300, 30)])
@pytest.mark.parametrize("n_different", [300, 3000])
def test_fresh_draws_from_a_table_with_whole_duplicates_raise_no_alarm(n_used, n_new, n_different):
    rng = np.random.default_rng(0)
    records = rng.normal(size=(n_different, 3))
    for _ in range(100):
        used = UsedRows.take(pd.DataFrame(rng.choice(records, n_used)))
        used.refuse_in(pd.DataFrame(rng.choice(records, n_new)), used_by="fit")
    with pytest.raises(ValueError, match="were given to `fit`"):
        UsedRows.take(pd.DataFrame(records[:n_used])).refuse_in(pd.DataFrame(records[:30]), "fit")


def test_shuffled_fit_rows_without_labels_or_rare_cells_are_refused():
    pixels = np.random.default_rng(0).integers(0, 4, size=(400, 16))
    explainer = ConformalExplainer(lambda rows: rows[:, 0], method="adaptive", baseline=0)
    with pytest.raises(ValueError, match="40 of these 40 rows were given to `fit`"):
        explainer.fit(pixels).calibrate(pixels[::-10])


def test_a_changed_confidence_takes_effect(tmp_path):
    explainer = ready(LINEAR, method="best")
    explainer.save(tmp_path / "saved")
    loaded = ConformalExplainer.load(tmp_path / "saved", LINEAR, rows=X[:200])
    explainer.confidence = loaded.confidence = 0.5
    expected = ready(LINEAR, method="best", confidence=0.5).explain(X[:50], 0.999).to_frame()
    for changed in (explainer, loaded):
        assert changed.explain(X[:50], 0.999).to_frame().equals(expected)


def test_a_confidence_may_rise_as_far_as_the_calibration_rows_allow(tmp_path):
    rows = numeric_table(1300, 8)[0]

    def model(some):
        return np.tanh(some.f0 * some.f1 * some.f2) + some.sum(axis=1)

    def calibrated(confidence, **options):
        explainer = ConformalExplainer(model, confidence, method="adaptive", baseline=0, **options)
        return explainer.fit(rows[:50]).calibrate(rows[50:1250])

    explainer = calibrated(0.9)
    explainer.save(tmp_path / "saved")
    loaded = ConformalExplainer.load(tmp_path / "saved", model, rows=rows[:50])
    explainer.confidence = loaded.confidence = 0.999
    # Only 500 rows took every step, which is too few for this confidence. So rows skip the steps.
    without_steps = calibrated(0.999, steps=False).explain(rows[1250:], 0.9)
    assert 0 < without_steps.recomputed.sum() < 50
    for raised in (explainer, loaded):
        found = raised.explain(rows[1250:], 0.9)
        assert np.array_equal(found.values, without_steps.values)
        assert np.array_equal(found.calls, without_steps.calls) and (found.lower >= 0.9).all()
    with_steps = explainer.calibrate(rows[50:1250]).explain(rows[1250:], 0.9)
    assert with_steps.calls.mean() < without_steps.calls.mean()


@pytest.mark.parametrize("error", [TimeoutError, RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("fails_for_good", [False, True])
def test_a_failing_model_raises_its_own_error_and_changes_nothing(error, fails_for_good):
    calls_left = [np.inf]

    def service(rows):
        calls_left[0] -= 1
        if calls_left[0] == -1 or (fails_for_good and calls_left[0] < 0):
            raise error("busy")
        return rows.f0 * rows.f1

    explainer = ready(service, method="kernel", baseline=0.0)
    before = explainer.explain(X[300:320]).to_frame()
    for step in (explainer.fit, explainer.calibrate, explainer.explain):
        for succeeding_calls in range(4):
            calls_left[0] = succeeding_calls
            with pytest.raises(error) as raised:
                step(X[400:])
            assert str(raised.value) == "busy"
    calls_left[0] = np.inf
    assert explainer.explain(X[300:320]).to_frame().equals(before)


@pytest.mark.parametrize("method", ["best", "baseline", "kernel"])
@pytest.mark.parametrize("varied", [False, True])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_feature_that_first_matters_now_keeps_its_effect(method, varied, is_compiled):
    rows = X.assign(flag=np.where(X.index >= 580, 9.0, X.f4.clip(-1, 1) * varied))
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    tree.fit(rows.values, X.f0 + X.f1 + 50 * (rows.flag > 5))
    explainer = ready(
        tree if is_compiled else tree.predict, rows.values, method=method, baseline=0.0
    )
    result = explainer.explain(rows.values[570:])
    assert result.recomputed.tolist() == [False] * 10 + [True] * 20
    expected = by_definition(tree.predict, rows.values[580:])
    np.testing.assert_allclose(result.values[10:], expected, atol=1e-4)


@pytest.mark.parametrize("method", ["surrogate", "best"])
@pytest.mark.parametrize("new_cell", [9.0, np.nan])
def test_an_idle_feature_that_now_acts_only_with_another_is_noticed(method, new_cell):
    def model(rows):
        return rows[:, :4].sum(axis=1) + 40 * ~(rows[:, 4] < 5) * (rows[:, 2] > 1)

    explainer = ready(model, X.values, method=method)
    rows = X.values[300:320].copy()
    assert not explainer.explain(rows).values[:, 4].any()
    rows[:, 4] = new_cell
    result = explainer.explain(rows)
    assert result.recomputed.all() and result.values[:, 4].all()
