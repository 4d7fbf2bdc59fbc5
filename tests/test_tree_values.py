"""A sum of trees gets exact values by formula, against brute force and `shap`."""

import numpy as np
import pytest
import shap
from lightgbm import LGBMClassifier, LGBMRegressor
from oracles import by_definition, numeric_table, shapley_of
from scipy.special import logit
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

import cpshap
from cpshap import ConformalExplainer
from cpshap.game import masking_game
from cpshap.reference import Reference

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
TABLE, SCORE = numeric_table(400, 6)
WHOLE = TABLE.to_numpy()
GAPPY = np.where(np.random.default_rng(1).random(WHOLE.shape) < 0.15, np.nan, WHOLE)
TARGETS = {"number": SCORE, "two": SCORE > 0, "three": np.digitize(SCORE, [-1, 1])}
LOG_ODDS = {"log_odds": True}
SUMS = {
    "xgboost": (XGBRegressor(n_estimators=9), "number", {}),
    "xgboost log-odds": (XGBClassifier(n_estimators=9), "two", LOG_ODDS),
    "log-odds of class 0": (XGBClassifier(n_estimators=9), "two", LOG_ODDS | {"target_class": 0}),
    "lightgbm": (LGBMRegressor(n_estimators=9, verbose=-1), "number", {}),
    "lightgbm log-odds": (LGBMClassifier(n_estimators=9, verbose=-1), "two", LOG_ODDS),
    "histogram": (HistGradientBoostingRegressor(max_iter=9), "number", {}),
    "histogram log-odds": (HistGradientBoostingClassifier(max_iter=9), "two", LOG_ODDS),
    "classic": (GradientBoostingRegressor(n_estimators=9), "number", {}),
    "classic log-odds": (GradientBoostingClassifier(n_estimators=9), "two", LOG_ODDS),
    "tree": (DecisionTreeClassifier(random_state=0), "two", {}),
    "extra trees": (ExtraTreesRegressor(5, random_state=0), "number", {}),
    "forest": (RandomForestClassifier(5, random_state=0), "three", {"target_class": 2}),
}


def explain(model, rows, **options):
    return cpshap.explain(model, rows, progress=False, **options)


def output_of(model, target_class=1, log_odds=False):
    if not hasattr(model, "predict_proba"):
        return model.predict
    link = logit if log_odds else np.asarray
    return lambda rows: link(model.predict_proba(rows)[:, target_class].astype(float))


def brute_force(predict, rows, background):
    return np.mean([by_definition(predict, rows, stand_in) for stand_in in background], axis=0)


@pytest.mark.parametrize("n_stand_ins", [1, 7])
@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize("name", SUMS)
def test_every_sum_of_trees_equals_brute_force_without_a_coalition(name, n_rows, n_stand_ins):
    model, target, options = SUMS[name]
    table = WHOLE if name.startswith("classic") else GAPPY
    model.fit(table, TARGETS[target])
    rows = table[:n_rows]
    background = table[-n_stand_ins:]
    true = brute_force(output_of(model, **options), rows, background)
    result = explain(model, rows, background=background, **options)
    assert result.exact.all() and not result.errors.any() and (result.calls == 1).all()
    assert "exact" in result.promise
    np.testing.assert_allclose(result.values, true, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "target", "options"),
    [
        (XGBClassifier(n_estimators=9), "two", {}),
        (XGBClassifier(n_estimators=9), "three", LOG_ODDS | {"target_class": 1}),
        (XGBRegressor(n_estimators=9, objective="count:poisson"), "three", {}),
    ],
)
def test_an_output_that_is_no_sum_does_not_get_the_formula(model, target, options):
    model.fit(WHOLE, TARGETS[target])
    result = explain(model, WHOLE[:9], background=WHOLE[-3:], **options)
    true = brute_force(output_of(model, **options), WHOLE[:9], WHOLE[-3:])
    np.testing.assert_allclose(result.values, true, atol=1e-4)


def test_each_row_may_explain_its_own_class():
    forest = RandomForestClassifier(5, random_state=0).fit(WHOLE, TARGETS["three"])
    result = explain(forest, WHOLE[:30], background=WHOLE[-4:], target_class="predicted")
    by_class = [brute_force(output_of(forest, label), WHOLE[:30], WHOLE[-4:]) for label in range(3)]
    true = np.array(by_class)[forest.predict(WHOLE[:30]), np.arange(30)]
    np.testing.assert_allclose(result.values, true, atol=1e-9)


def test_several_columns_may_be_one_player():
    tree = DecisionTreeRegressor(random_state=0).fit(GAPPY, SCORE)
    players = {"a": [0, 3], "b": [1, 2, 5]}
    result = explain(tree, GAPPY[:5], background=GAPPY[-4:], players=players)
    for row, values in zip(GAPPY, result.values, strict=False):

        def worth(kept, row=row):
            by_column = np.array(kept)[[0, 1, 1, 0, 2, 1]]
            return tree.predict(np.where(by_column, row, GAPPY[-4:])).mean()

        np.testing.assert_allclose(values, shapley_of(worth, 3), atol=1e-9)


def test_many_rows_stand_ins_and_columns_equal_shap_from_every_entry_point():
    table, score = numeric_table(1500, 30)
    model = XGBRegressor(n_estimators=10).fit(table, score)
    rows = table[:1100]
    background = table[-300:]
    masker = shap.maskers.Independent(background, max_samples=300)
    true = shap.TreeExplainer(model, masker).shap_values(rows)
    options = {"background": background, "progress": False}
    for found in [
        explain(model, rows, background=background).values,
        cpshap.shapley_values(model, rows, **options),
        ConformalExplainer(model, method="adaptive", **options).fit(rows).reference(rows),
        Reference(masking_game(model, rows, background=background))(rows),
    ]:
        np.testing.assert_allclose(found, true, atol=1e-6)


def test_a_way_through_more_players_than_a_word_has_bits():
    """The tree says whether all 90 cells are zero, so the stand-in's ones share the whole gain."""
    table = np.vstack([np.eye(90), np.zeros(90)])
    tree = DecisionTreeRegressor().fit(table, ~table.any(axis=1))
    assert tree.get_depth() == 90
    stand_in = 1.0 * (np.arange(90) >= 10)
    np.testing.assert_allclose(
        explain(tree, table[-1:], baseline=stand_in).values[0], stand_in / 80
    )


def test_leaves_that_cancel_give_exactly_zero():
    tree = DecisionTreeRegressor(random_state=0).fit(WHOLE, 0.3 * (WHOLE[:, :3] > 0).all(axis=1))
    misses = WHOLE[WHOLE[:, 0] < -0.1]
    assert not explain(tree, misses[:50], background=misses[50:]).values.any()


def test_the_papers_reference_stays_a_sample():
    table, score = numeric_table(60, 14)
    model = XGBRegressor(n_estimators=10).fit(table, score)
    options = {"method": "adaptive", "baseline": 0.0, "progress": False}
    trusted = ConformalExplainer(model, trust_reference=True, **options).fit(table).reference(table)
    sample = Reference(masking_game(model, table, 0.0), uses_formula=False)(table)
    exact = cpshap.shapley_values(model, table, baseline=0.0, progress=False)
    assert np.array_equal(trusted, sample) and abs(sample - exact).max() > 1e-4


@pytest.mark.parametrize("cell", [np.inf, -np.inf, 1e305])
@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=20, verbose=-1),
        LGBMClassifier(n_estimators=20, verbose=-1),
        HistGradientBoostingRegressor(max_iter=20),
    ],
)
def test_an_infinite_cell_goes_with_the_numbers_at_a_split_that_parts_off_the_gaps(model, cell):
    table = WHOLE[:, :3].copy()
    table[:, 1] = np.where(table[:, 1] > 0.5, np.nan, np.arange(400) % 3)
    model.fit(table, (table[:, 0] > 0) * np.isnan(table[:, 1]))
    rows = np.vstack([table[:5], [-1, cell, 0]])
    background = np.vstack([[[-1, 0, 0]] * 16, table[:30]])
    result = explain(model, rows, background=background)
    assert result.method == "compiled trees"
    true = brute_force(output_of(model), rows, background)
    np.testing.assert_allclose(result.values, true, atol=1e-5)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "histogram", "extra trees"])
def test_a_large_offset_in_the_target_keeps_the_formula(name):
    model = SUMS[name][0].fit(WHOLE, 1e4 + SCORE)
    result = explain(model, WHOLE[:9], background=WHOLE[-3:])
    assert (result.calls == 1).all()
    true = brute_force(model.predict, WHOLE[:9], WHOLE[-3:])
    np.testing.assert_allclose(result.values, true, atol=5e-3 if name == "xgboost" else 1e-9)
