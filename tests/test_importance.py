"""`Result.importance` and its interval, against brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles import Blocks, by_definition

import cpshap
from cpshap.game import Patches, Words

pytestmark = pytest.mark.usefixtures("small_surrogates")
TABLE = np.random.default_rng(0).normal(size=(308, 10))
BACKGROUND = TABLE[300:]
MODEL = Blocks(10)
SPREAD = np.vstack([TABLE[:200] / 2, 2 * TABLE[200:300]])
BATCHES = {
    "plain": (TABLE[:300], {}),
    "groups": (SPREAD, {"groups": np.repeat(["calm", "wild", "tiny"], [200, 90, 10])}),
    "one row many times": (np.vstack([TABLE[:200], np.tile(2 * TABLE[200], (100, 1))]), {}),
    "too small for an audit": (TABLE[:20], {}),
}


def explain(rows, **options):
    return cpshap.explain(MODEL, rows, background=BACKGROUND, progress=False, **options)


def share_inside(results, true_means):
    tables = [result.importance().loc[result.players()] for result in results]
    return np.mean([(each.lower <= true_means) & (true_means <= each.upper) for each in tables])


@pytest.mark.parametrize("case", BATCHES)
def test_the_interval_holds_the_true_mean(case):
    rows, options = BATCHES[case]
    true_means = abs(MODEL.true_values(rows, BACKGROUND)).mean(axis=0)
    results = [explain(rows, random_state=seed, **options) for seed in range(6)]
    assert share_inside(results, true_means) >= 0.95
    table = results[0].importance()
    assert list(table) == ["mean", "lower", "upper"] and table["mean"].is_monotonic_decreasing
    assert (table.upper - table.lower).mean() < true_means.mean()
    assert ("estimate" in table.columns.name) == (case == "too small for an audit")


def test_the_audit_corrects_values_that_are_all_too_small():
    """The cosine ignores their scale, so nothing else would notice."""
    true_means = abs(MODEL.true_values(TABLE[:300], BACKGROUND)).mean(axis=0)
    results = []
    for seed in range(4):
        result = explain(TABLE[:300], random_state=seed)
        rough = 0.4 * result.rough_values
        values = np.where(result.audited[:, None], result.values, rough)
        results.append(replace(result, values=values, rough_values=rough))
    assert share_inside(results, true_means) >= 0.9
    uncorrected = [replace(result, rough_values=result.values) for result in results]
    assert share_inside(uncorrected, true_means) < 0.5


def test_a_part_of_a_result_has_its_own_means():
    result = explain(SPREAD)
    true = abs(MODEL.true_values(SPREAD, BACKGROUND))
    for part in (slice(0, 220), slice(280, 300)):
        assert share_inside([result[part]], true[part].mean(axis=0)) >= 0.9
    assert "estimate" in result[280:].importance().columns.name
    with pytest.raises(ValueError, match="no rows"):
        result[:0].importance()


def test_exact_values_have_exact_means_under_any_names():
    rows = pd.DataFrame(TABLE[:30, :3], columns=["lower", "mean", "upper"])
    result = cpshap.explain(lambda some: some @ [1, 0, -3], rows, baseline=0.0, progress=False)
    expected = abs(rows * [1, 0, 3]).mean()[["upper", "lower", "mean"]]
    for _, column in result.importance().items():
        pd.testing.assert_series_equal(column, expected, check_names=False, check_index_type=False)


def test_texts_are_averaged_by_word_over_its_places():
    worths = {"good": 2, "bad": -3, "film": 0.5}

    def model(texts):
        return np.array([sum(map(worths.get, text.split())) for text in texts], float)

    texts = ["good film", "bad bad film", "film good bad film"]
    table = cpshap.explain(Words(model), texts, progress=False).importance()
    assert list(table.index) == ["bad", "good", "film"]
    np.testing.assert_allclose(table, [[3] * 3, [2] * 3, [0.5] * 3])


def test_the_interval_holds_where_the_audited_items_are_exact():
    """No margin of theirs then hides a draw that missed the few items with large errors."""
    rng = np.random.default_rng(1)
    images = rng.random((300, 3, 3))
    weights = rng.normal(0, 0.7, size=(3, 3))

    def model(some):
        return np.tanh((some.reshape(-1, 3, 3) * weights).sum(axis=(1, 2)))

    true_means = abs(by_definition(model, images.reshape(300, 9))).mean(axis=0)
    game = Patches(model, segments=np.arange(10, 19).reshape(3, 3), stand_in=0.0)
    results = [cpshap.explain(game, images, random_state=n, progress=False) for n in range(30)]
    assert set(results[0].importance().index) == set(range(10, 19))
    assert share_inside(results, true_means) >= 0.94
