"""The game over a background: given rows as in shap, or by default rows chosen from the table."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shap
from oracles import mixed_table, numeric_table, over_background
from xgboost import XGBClassifier

from cpshap import ConformalExplainer, shapley_values
from cpshap.explainer import sizing
from cpshap.game import masking_game
from cpshap.reference import Reference
from cpshap.similarity import cosine

pytestmark = pytest.mark.usefixtures("short_training")
X, SCORE = numeric_table(400, 5)
MODEL = XGBClassifier(n_estimators=20).fit(X, SCORE > 0)


def default_background(model, rows, **options):
    return ConformalExplainer(model, method="adaptive", **options).fit(rows).background_


@pytest.mark.parametrize("model", [MODEL, MODEL.predict_proba])
def test_every_background_row_counts_as_in_shaps_exact_explainer(model):
    masker = shap.maskers.Independent(X[:150], max_samples=150)
    expected = shap.ExactExplainer(lambda rows: MODEL.predict_proba(rows)[:, 1], masker)(X[300:303])
    found = shapley_values(model, X[300:303], background=X[:150].iloc[:, ::-1])
    np.testing.assert_allclose(found, expected.values, atol=1e-6)


def test_a_background_of_mixed_columns_equals_brute_force():
    def model(rows):
        return np.tanh((rows.city == "Lund") * rows.age / 30 + rows.member * rows.spend.fillna(9))

    rows = mixed_table(40)[0]
    expected = over_background(model, rows[:2], rows[30:34])
    np.testing.assert_allclose(
        shapley_values(model, rows[:2], background=rows[30:34]), expected, atol=1e-12
    )


@pytest.mark.parametrize("compiled", [True, False])
def test_the_sampled_reference_converges_to_treeshap_and_keeps_the_axioms(compiled):
    rows, score = numeric_table(400, 16)
    model = XGBClassifier(n_estimators=20).fit(rows.assign(f15=0), score > 0)
    game = masking_game(model, rows, background=rows[:30], log_odds=True, compiled=compiled)
    values = Reference(game)(rows[50:60])
    peer = shap.TreeExplainer(model, rows[:30], feature_perturbation="interventional")
    assert cosine(values, peer.shap_values(rows[50:60])).min() > 0.999 and not values[:, 15].any()
    totals = model.predict(rows[50:60], output_margin=True) - peer.expected_value
    np.testing.assert_allclose(values.sum(axis=1), totals, atol=1e-4)
    np.testing.assert_allclose(Reference(game)(rows[53:54])[0], values[3], atol=1e-12)


def test_the_default_is_a_hundred_different_rows_of_the_table():
    rows = mixed_table(300)[0].assign(number=range(300))
    background = default_background(lambda some: some.age * some.member, rows)
    assert background.number.nunique() == 100
    pd.testing.assert_frame_equal(background, rows.iloc[background.number].reset_index(drop=True))


def test_a_category_that_only_the_background_has_is_kept_in_training():
    rows = X[:60].assign(plan=pd.Categorical(["a", "b"] * 30))
    seen = set()

    def model(some):
        seen.update(some.plan.astype(object))
        return some.f0 + 5 * (some.plan == "old")

    ConformalExplainer(model, method="kernel", background=rows[:3].assign(plan="old")).fit(rows)
    assert seen == {"a", "b", "old"}


def test_a_small_table_is_its_own_background():
    pd.testing.assert_frame_equal(default_background(MODEL, X[:70]), X[:70])


@pytest.mark.parametrize("n_rows", [1000, 9000])
def test_the_default_stands_for_the_table_far_better_than_a_random_choice(n_rows):
    """The exact values of an additive model are known, and rare flags carry most of them."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(n_rows, 3)), rng.random((n_rows, 5)) < 0.02])
    weights = np.array([1, 1, 1, 90, 90, 90, 90, 90])

    def error(background):
        return np.linalg.norm((background.mean(axis=0) - rows.mean(axis=0)) * weights)

    at_random = np.median([error(rng.permutation(rows)[:100]) for _ in range(50)])
    assert error(default_background(lambda some: some @ weights, rows)) < at_random / 3


def test_the_base_value_is_near_the_mean_output_when_columns_go_together():
    height = np.random.default_rng(0).normal(170, 10, 2000)
    rows = pd.DataFrame(
        {"height": height, "reach": height + X.f0.sample(2000, replace=True, random_state=0).values}
    )

    def is_odd(some):
        return 1.0 * (abs(some.reach - some.height) > 2)

    assert abs(is_odd(default_background(is_odd, rows)).mean() - is_odd(rows).mean()) <= 0.01


def test_a_fit_on_a_black_box_costs_what_the_api_page_says():
    rows, calls = numeric_table(150, 20)[0].to_numpy(), []

    def model(cells):
        calls.append(len(cells))
        return cells.sum(axis=1)

    ConformalExplainer(model).fit(rows)
    choosing = 256 * len(rows)
    assert choosing < sum(calls) < 1.1 * choosing + sizing.CALLS_FOR_ONE_ROW * len(rows) ** 0.6
    calls.clear()
    ConformalExplainer(model, method="best").fit(rows)
    probe_and_reference = (1 + 32 * 100 + 2 * 20 * 100) * len(rows)
    assert 0.75 < sum(calls) / (choosing + probe_and_reference) < 1  # Less the repeats.


def test_a_background_in_parts_gives_the_same_values_and_calls(monkeypatch):
    rows = numeric_table(60, 14)[0]

    def values(width):
        def model(some):
            calls.append(len(some))
            return np.tanh(some.f0 * some.f1 + some.sum(axis=1))

        calls, table = [], rows.iloc[:, :width]
        return shapley_values(model, table[:3], background=table[10:]), sum(calls)

    whole = values(5), values(14)
    monkeypatch.setattr("cpshap.game.masking.OUTPUTS_AT_ONCE", 7 * 2**5)
    monkeypatch.setattr("cpshap.reference.orders.COALITION_CELLS", 7 * 2 * 14**2)
    for (expected, expected_calls), (found, calls) in zip(whole, map(values, (5, 14)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assert calls == expected_calls


@pytest.mark.skipif(sys.platform != "linux", reason="The peak is read in Linux's units")
def test_a_large_background_takes_little_memory_and_shows_its_calls():
    program = """
import numpy as np, cpshap, cpshap.calls.progress
cpshap.calls.progress.QUIET_SECONDS = 0
rows = np.random.default_rng(0).normal(size=(3001, 300)).astype("float32")
values = cpshap.shapley_values(
    lambda some: some[:, 0], rows[0], background=rows[1:], reference_coalitions=600
)
assert np.isclose(values[0, 0], rows[0, 0] - rows[1:, 0].mean(), atol=1e-5)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True, env={}
    )
    assert int(done.stdout) < 600_000  # Kilobytes. The coalitions alone would take 540,000 at once.
    assert done.stderr.count("model calls") > 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": 0.0, "background": X}, "not both"),
        ({"baseline": X[:2]}, "`background=` for many"),
        ({"baseline": "median"}, "not 'median'"),
        ({"background": X.drop(columns="f1")}, r"missing \['f1'\]"),
        ({}, "pass `background=`"),
        ({"baseline": "mean"}, "too few rows"),
    ],
)
def test_a_bad_background_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        shapley_values(MODEL, X[:3], **options)
