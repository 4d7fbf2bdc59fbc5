"""Users' rows and settings: each gives the right values, or an error that names the cause."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import brute_force, mixed_table, numeric_table
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from cpshap import ConformalExplainer
from cpshap.approximators.probe import draw_probe
from cpshap.explainer.methods import METHODS

pytestmark = pytest.mark.usefixtures("short_training")
X, SCORE = numeric_table(200, 5)
MIXED, LABEL = mixed_table(260)


def ready(model, rows, **options):
    explainer = ConformalExplainer(model, progress=False, **{"baseline": "mean"} | options)
    return explainer.fit(rows[:120]).calibrate(rows[120:180])


def pipeline(handle_unknown="ignore", first=None):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown=handle_unknown), ["city", "plan", "member"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["visits", "age", "spend"]),
    )
    return make_pipeline(FunctionTransformer(first), columns, LogisticRegression()).fit(
        MIXED, LABEL
    )


def assert_sound(result, outputs):
    assert np.isfinite(result.to_frame().astype(float)).all(axis=None)
    assert (result.lower <= result.upper).all()
    np.testing.assert_allclose(result.values.sum(axis=1) + result.base_value, outputs, 1e-6, 1e-6)


@pytest.fixture(scope="module")
def linear():
    return ready(LinearRegression().fit(X, SCORE), X)


@pytest.fixture(scope="module")
def mixed():
    return ready(pipeline(), MIXED)


def test_a_linear_model_gets_its_known_values(linear):
    expected = (X[180:] - X[:120].mean()) * linear.model.coef_
    np.testing.assert_allclose(linear.reference(X[180:]), expected)
    assert_sound(linear.explain(X[180:]), linear.model.predict(X[180:]))


def test_columns_are_matched_by_name(mixed):
    rows = MIXED[180:]
    expected = mixed.explain(rows).to_frame()
    found = mixed.explain(rows.iloc[:, ::-1]).to_frame()
    pd.testing.assert_frame_equal(found, expected, check_like=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X.drop(columns="f2"), r"missing \['f2'\]"),
        (X.assign(target=1), r"extra \['target'\]"),
        (pd.concat([X, X.f1], axis=1), r"twice: \['f1'\]"),
        (X.assign(f3=np.inf), "value inf in column 'f3'"),
        (X.assign(f3="1,5"), "'f3' held numbers at fit, but now has '1,5'"),
        (X.assign(f3=np.nan), "value nan in column 'f3'"),
        (X[:0], "no rows"),
        (np.zeros((2, 3, 5)), "not 3-D"),
        (np.zeros((2, 4)), "4 columns; fit had 5"),
    ],
)
def test_bad_rows_name_the_cause(linear, rows, message):
    with pytest.raises(ValueError, match=message):
        linear.explain(rows)


def test_an_array_takes_the_models_names(linear):
    found = ready(linear.model, X.values).explain(X[180:].iloc[:, ::-1])
    assert found.players() == list(X)[::-1]
    assert_sound(found, linear.model.predict(X[180:]))


def test_a_repeated_index_is_kept(mixed):
    rows = MIXED.iloc[[200, 201, 200]].astype({"age": float, "plan": str})
    frame = mixed.explain(rows, min_similarity=0.99).to_frame()
    assert list(frame.index) == [200, 201, 200]
    np.testing.assert_allclose(*frame.loc[200].to_numpy(float))


def test_a_function_may_write_to_its_rows():
    def model(rows):
        rows["f0"] *= 2
        rows["product"] = rows.f0 * rows.f1
        return rows["product"]

    assert_sound(ready(model, X).explain(X[180:]), (2 * X.f0 * X.f1)[180:])


def test_fit_checks_the_columns_against_the_models(linear):
    with pytest.raises(ValueError, match=r"model was fitted on: extra \['target'\]"):
        ConformalExplainer(linear.model).fit(X.assign(target=1))


def test_a_pipeline_receives_its_dtypes_and_equals_brute_force():
    received = set()

    def spy(rows):
        received.add(tuple(rows.dtypes))
        return rows

    model = pipeline(first=spy)
    explainer = ready(model, MIXED)
    rows = MIXED[180:].loc[lambda rows: rows.isna().any(axis=1)][:5]
    result = explainer.explain(rows)
    assert received == {tuple(MIXED.dtypes)}
    assert list(result.to_frame())[:6] == list(MIXED)
    assert_sound(result, model.predict_proba(rows)[:, 1])
    for i, found in enumerate(explainer.reference(rows)):
        expected = brute_force(
            lambda masked: model.predict_proba(masked)[:, 1], rows.iloc[[i]], explainer.baseline_
        )
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_rows_that_went_through_a_csv_file_give_the_same_result(mixed, tmp_path):
    MIXED[180:].to_csv(tmp_path / "rows.csv", index=False)
    again = pd.read_csv(tmp_path / "rows.csv")
    assert not again.dtypes.equals(MIXED.dtypes)
    np.testing.assert_allclose(mixed.explain(again).values, mixed.explain(MIXED[180:]).values)


def test_fractions_and_gaps_in_an_integer_column_are_not_cut_off(mixed):
    rows = MIXED[180:183].assign(age=[30.9, np.nan, 41.0])
    assert_sound(mixed.explain(rows), mixed.model.predict_proba(rows)[:, 1])


def test_xgboost_with_native_categories_equals_brute_force():
    rows = MIXED.astype({"city": "category"})
    model = XGBClassifier(n_estimators=10, enable_categorical=True).fit(rows, LABEL)
    explainer = ready(model, rows)
    row = rows.iloc[[200]]
    expected = brute_force(lambda some: model.predict_proba(some)[:, 1], row, explainer.baseline_)
    reordered = row.assign(plan=row.plan.cat.reorder_categories(["l", "s", "m"]))
    np.testing.assert_allclose(explainer.reference(reordered)[0], expected, atol=1e-7)
    with pytest.raises(ValueError, match="'xl' in column 'plan'"):
        explainer.explain(rows[200:203].assign(plan=["s", "xl", "m"]))


@pytest.mark.parametrize("column", ["city", "plan"])
def test_a_new_category_works_if_the_model_accepts_it(mixed, column):
    rows = MIXED[180:184].astype({column: object})
    rows.loc[182, column] = "Åre"
    assert_sound(mixed.explain(rows), mixed.model.predict_proba(rows)[:, 1])
    with pytest.raises(ValueError, match=f"'Åre' in column '{column}'"):
        ready(pipeline("error"), MIXED).explain(rows)


@pytest.mark.parametrize("d", [5, 15])
def test_gaps_and_constant_columns_get_finite_values_and_exact_zeros(d):
    rows, score = numeric_table(200, d)
    rows = rows.assign(empty=np.nan, constant=0.1, f0=rows.f0.mask(rows.f1 > 1))
    model = XGBClassifier(n_estimators=10).fit(rows, score > 0)
    explainer = ready(model, rows)
    new = rows[180:].assign(f3=explainer.baseline_.f3[0])
    result = explainer.explain(new)
    assert_sound(result, model.predict_proba(new)[:, 1])
    for values in (result.values, explainer.reference(new)):
        assert (values[:, [3, -2, -1]] == 0).all() and values[:, 2].any()


def test_an_unused_feature_gets_exactly_zero_from_the_default_explainer():
    values = ready(lambda rows: rows.f0 * rows.f1, X).explain(X[180:]).values
    assert values[:, :2].all() and not values[:, 2:].any()


def test_the_baseline_row_gets_zeros(mixed):
    result = mixed.explain(mixed.baseline_)
    assert_sound(result, [result.base_value])
    assert not result.values.any() and not mixed.reference(mixed.baseline_).any()


@pytest.mark.parametrize("d", [5, 15])
def test_a_constant_model_gets_zeros(d):
    rows = numeric_table(200, d)[0]
    explainer = ready(lambda some: np.full(len(some), 0.3), rows)
    result = explainer.explain(rows[180:])
    assert_sound(result, np.full(20, 0.3))
    assert not result.values.any() and explainer.evaluate(rows[180:]).coverage == 1


def test_three_classes_need_a_name():
    model = LogisticRegression().fit(X, np.take(["low", "mid", "top"], np.digitize(SCORE, [-1, 1])))
    for target_class in (None, "high"):
        with pytest.raises(ValueError, match=r"\['low', 'mid', 'top'\]"):
            ready(model, X, target_class=target_class)
    result = ready(model, X, target_class="low").explain(X[180:])
    assert_sound(result, model.predict_proba(X[180:])[:, 0])


def test_a_classifier_without_probabilities_uses_its_decision_function():
    model = RidgeClassifier().fit(X.values, SCORE > 0)
    assert_sound(ready(model, X).explain(X[180:]), model.decision_function(X.values[180:]))


def test_a_torch_network_works_through_a_function():
    network = torch.nn.Linear(5, 1)
    rows = X.to_numpy(np.float32, copy=True)
    explainer = ready(lambda array: network(torch.from_numpy(array)), rows)
    expected = network(torch.from_numpy(rows[180:])).detach()[:, 0]
    assert_sound(explainer.explain(X.values[180:]), expected)
    with pytest.raises(TypeError, match="Wrap a torch module"):
        ready(network, rows)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_the_output_does_not_matter(scale):
    def quality(factor):
        return (
            ready(lambda rows: factor * rows.f0 * np.exp(rows.f1), X).evaluate(X[180:]).mean_cosine
        )

    assert quality(scale) == pytest.approx(quality(1), abs=0.01)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "not fitted"),
        (XGBClassifier(), "not fitted"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "not fitted"),
        (lambda rows: rows.f0.where(rows.f0 < 1), "returned NaN"),
        (lambda rows: np.where(rows.f0 > 0, "yes", "no"), "must return numbers"),
        (lambda rows: np.zeros(3), r"returned shape \(3,\)"),
        (lambda rows: np.random.default_rng().random(len(rows)), "different outputs"),
    ],
)
def test_a_bad_model_names_the_cause(model, message):
    with pytest.raises(ValueError, match=message):
        ready(model, X)


@pytest.mark.parametrize(("n_rows", "d"), [(1, 3), (3, 2), (30, 1)])
def test_tiny_tables_work_with_every_method(n_rows, d):
    rows = X.values[:, :d]

    def model(array):
        return np.tanh(array.sum(axis=1))

    explainer = ConformalExplainer(model, progress=False).fit(rows[:n_rows]).calibrate(rows[50:69])
    for method in METHODS:
        assert_sound(explainer.with_method(method).explain(rows[[99]]), model(rows[[99]]))


def test_one_row_may_be_a_series(mixed):
    expected = mixed.explain(MIXED.iloc[[200]]).to_frame()
    pd.testing.assert_frame_equal(mixed.explain(MIXED.iloc[200]).to_frame(), expected)


def test_calibration_needs_enough_rows_and_a_failure_loses_nothing(linear):
    explainer = linear.with_method("best")
    for count in (19, 48):
        before = explainer.calibrate(X[120 : 120 + count]).explain(X[180:]).lower
    with pytest.raises(ValueError, match="19 calibration rows, not 6"):
        explainer.calibrate(X[120:126])
    np.testing.assert_array_equal(explainer.explain(X[180:]).lower, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"confidence": bad}, "between 0 and 1") for bad in (95, 0, 1, "0.9")),
        ({"method": "fast"}, "baseline, knn"),
        ({"similarity": "top0"}, "spearman"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        ConformalExplainer(np.sum, **options)


@pytest.mark.parametrize("bad", [90, -2, np.nan])
def test_a_threshold_outside_the_range_is_refused(linear, bad):
    with pytest.raises(ValueError, match="from -1 to 1"):
        linear.explain(X, min_similarity=bad)


@pytest.mark.parametrize("rows", [MIXED[:120], MIXED[:120].sample(30, random_state=0), MIXED])
def test_training_rows_cannot_calibrate(mixed, rows):
    with pytest.raises(ValueError, match="were given to `fit`"):
        mixed.calibrate(rows.iloc[:, ::-1].reset_index(drop=True))


@pytest.mark.parametrize("unique_share", [0.0, 0.2])
def test_natural_duplicates_can_calibrate(unique_share):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 2, (200, 3)) + (rng.random((200, 1)) < unique_share) * X.values[:, :3]
    explainer = ready(lambda array: array.prod(axis=1), rows)
    assert len(explainer.calibration_.true_similarity) == 60
    with pytest.raises(ValueError, match="were given to `fit`"):
        explainer.calibrate(rows[:120])


def test_a_missing_step_is_named(linear):
    explainer = ConformalExplainer(linear.model, progress=False)
    for step in (explainer.calibrate, explainer.explain, explainer.reference):
        with pytest.raises(RuntimeError, match="Call `fit`"):
            step(X)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="Call `calibrate`"):
            explainer.fit(X[:120]).explain(X)
        explainer.calibrate(X[120:])


def test_a_refitted_model_voids_the_guarantee():
    model = XGBClassifier(n_estimators=10).fit(X, SCORE > 0)
    explainer = ready(model, X)
    model.fit(X[:190], SCORE[:190] > 0)
    with pytest.raises(ValueError, match="guarantee no longer holds"):
        explainer.explain(X)


def test_a_large_offset_does_not_hide_a_refit():
    model = LinearRegression().fit(X, SCORE + 1e9)
    explainer = ready(model, X)
    model.fit(X[:50], SCORE[:50] + 1e9)
    with pytest.raises(ValueError, match="guarantee no longer holds"):
        explainer.explain(X)


def test_five_hundred_features_work_and_more_than_the_limit_are_refused():
    rows = np.random.default_rng(0).normal(size=(30, 513))
    with pytest.raises(ValueError, match="limit is 512"):
        ConformalExplainer(np.sum).fit(rows)
    rows, weights = rows[:, :500], np.arange(500) % 3
    explainer = ConformalExplainer(lambda array: array @ weights, 0.5, baseline="mean", steps=False)
    explainer.fit(rows[:4]).calibrate(rows[4:7])
    expected = (rows[[9]] - explainer.baseline_) * weights
    np.testing.assert_allclose(explainer.reference(rows[[9]]), expected, atol=1e-7)
    assert_sound(explainer.explain(rows[9:]), rows[9:] @ weights)


@pytest.mark.parametrize("method", ["best", "baseline"])
def test_a_seed_repeats_and_global_random_state_is_left_alone(linear, method):
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()

    before = states()
    first, again, other = (
        ready(linear.model, X, method=method, random_state=seed).explain(X).to_frame()
        for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other) and states() == before


@pytest.mark.parametrize(("d", "calls"), [(1, 0), (2, 0), (3, 2), (5, 8), (7, 32), (100, 32)])
def test_the_probe_keeps_to_its_budget(d, calls):
    for seed in range(10):
        pairs = draw_probe(d, np.random.default_rng(seed))
        equations = np.vstack([pairs, np.ones(d)])
        assert 2 * len(pairs) == calls and np.linalg.matrix_rank(equations) == min(
            calls // 2 + 1, d
        )


def test_explaining_makes_no_more_model_calls_than_stated():
    rows, calls = numeric_table(400, 8)[0], []

    def model(some):
        calls.append(len(some))
        return np.tanh(some.sum(axis=1))

    explainer = ready(model, rows)
    for method, extra in {"baseline": 0, "learned": 0, "probe": 32, "best": 32}.items():
        sibling = explainer.with_method(method)
        calls.clear()
        sibling.explain(rows[200:])
        assert calls[:2] == [120, 200]  # The witnesses, and the user's own rows.
        assert sum(calls[2:]) == 200 * (1 + extra)
