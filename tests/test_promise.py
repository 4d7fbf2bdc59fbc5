"""`min_similarity` and `groups` through the explainer, against brute force and a call counter."""

import copy

import numpy as np
import pandas as pd
import pytest
from oracles import by_definition, numeric_table
from scipy.stats import sem

from cpshap import ConformalExplainer
from cpshap.explainer.methods import METHODS
from cpshap.similarity import cosine, measure

pytestmark = pytest.mark.usefixtures("short_training")
X = numeric_table(700, 8)[0].to_numpy()
FIT, POOL = X[:200], X[200:]
GROUP = np.where(POOL[:, 7] > 0.5, "hard", "easy")


def model(cells):
    tangled = np.sin(cells[:, :3].prod(axis=1) + cells[:, 3:7].sum(axis=1))
    return cells[:, :7].sum(axis=1) / 7 + tangled * np.where(cells[:, 7] > 0.5, 2, 0.3)


TRUE = by_definition(model, POOL)


def fitted(function=model, **options):
    options = {"method": "best", "baseline": 0.0} | options
    return ConformalExplainer(function, 0.8, progress=False, **options).fit(FIT)


@pytest.fixture(scope="module")
def explainer(short_training):
    return fitted()


def failures(explainer, rows, true, threshold, groups):
    """How many rows are below the threshold or outside their interval, in each group."""
    result = explainer.explain(rows, threshold, groups)
    found = measure(explainer.similarity)(result.values, true)
    fails = (found < result.lower - 1e-9) | (found > result.upper + 1e-9)
    if threshold is not None:
        assert (result.lower >= threshold).all()  # So a row below the threshold fails.
    assert result.recomputed.mean() < 0.7  # Giving every row the reference would keep any promise.
    return pd.Series(fails).groupby(np.zeros(len(rows)) if groups is None else groups).sum()


def assert_promise_is_kept(explainer, threshold, true=TRUE, groups=None):
    """Count the failures among the calibration rows themselves, which leaves no room for chance.

    At 80%, a fifth of 100 rows may fail. One of them is the new row, so 19 of the 99 others may.
    """
    held = np.arange(99)
    if groups is not None:
        held = np.concatenate([np.flatnonzero(groups == label)[:99] for label in set(groups)])
        groups = groups[held]
    explainer = copy.copy(explainer).calibrate(POOL[held], groups)
    assert (failures(explainer, POOL[held], true[held], threshold, groups) <= 19).all()
    explainer.confidence = 0.75  # The same count must catch a rule that allows a quarter.
    assert (failures(explainer, POOL[held], true[held], threshold, groups) > 19).any()


@pytest.mark.parametrize("threshold", [None, 0.95])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_the_promise(explainer, method, threshold):
    assert_promise_is_kept(explainer.with_method(method), threshold)


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({"similarity": "positive2"}, 1),
        ({"similarity": "spearman"}, 0.9),
        ({"explainer": np.sin}, 0.95),
        ({"steps": False}, 0.9),
    ],
)
def test_other_similarities_and_explainers_keep_it(options, threshold):
    assert_promise_is_kept(fitted(method="kernel", **options), threshold)


def test_it_is_kept_over_a_background():
    true = np.mean([by_definition(model, POOL, row) for row in FIT[:4]], axis=0)
    explainer = fitted(baseline=None, background=FIT[:4], method="adaptive")
    assert_promise_is_kept(explainer, 0.95, true=true)


@pytest.mark.parametrize("threshold", [None, 0.95])
def test_it_is_kept_within_each_group(explainer, threshold):
    assert_promise_is_kept(explainer.with_method("baseline"), threshold, groups=GROUP)


@pytest.mark.parametrize("steps", [True, False])
def test_a_lax_threshold_spends_what_is_left_on_better_lower_ends(steps):
    explainer = fitted(method="kernel", steps=steps)
    assert_promise_is_kept(explainer, -0.5)
    explainer.calibrate(POOL[:99])
    plain, asked = (explainer.explain(POOL, threshold).lower for threshold in (None, -0.5))
    assert np.median(asked) > np.median(plain) - 0.05


def test_it_is_kept_for_new_rows_and_a_rule_for_a_quarter_is_caught():
    explainer = fitted(method="adaptive", steps=True)
    rng = np.random.default_rng(0)
    shares = {0.8: [], 0.75: []}
    for _ in range(60):
        held, new = np.split(rng.permutation(len(POOL))[:299], [99])
        explainer.calibrate(POOL[held])
        for confidence, found in shares.items():
            explainer.confidence = confidence
            found.append(failures(explainer, POOL[new], TRUE[new], 0.9, None).item() / len(new))
    print({confidence: np.mean(found) for confidence, found in shares.items()})
    assert np.mean(shares[0.8]) <= 0.2 + 4 * sem(shares[0.8])
    assert np.mean(shares[0.75]) > 0.2 + 4 * sem(shares[0.75])


def test_the_prediction_of_a_jumping_measure_is_right_on_average():
    explainer = fitted(method="adaptive", similarity="positive4").calibrate(POOL[:250])
    result = explainer.explain(POOL[250:], min_similarity=1)
    found = measure("positive4")(result.values, TRUE[250:])
    stopped = ~result.recomputed
    assert (found[stopped] < 1).sum() > 20 and (result.similarity[stopped] < 1).all()
    assert result.similarity[stopped].mean() == pytest.approx(found[stopped].mean(), abs=0.03)


def test_groups_repair_the_coverage_of_rows_that_the_judge_cannot_tell_apart(explainer):
    plain = explainer.with_method("baseline").calibrate(POOL[:250])
    true = cosine(plain.explain(POOL).values, TRUE)
    worst = np.where(true < np.quantile(true, 0.15), "worst", "rest")
    grouped = plain.with_method("baseline").calibrate(POOL[:250], worst[:250])
    rows = POOL[250:][worst[250:] == "worst"]
    assert plain.evaluate(rows).coverage < 0.6
    assert grouped.evaluate(rows, ["worst"] * len(rows)).at["worst", "coverage"] > 0.65


@pytest.mark.parametrize(
    "options", [{}, {"method": "adaptive"}, {"baseline": None}, {"method": "best", "steps": False}]
)
@pytest.mark.parametrize("d", [8, 14])
def test_calls_equal_a_counter_inside_the_model_whatever_rows_come_along(options, d, tmp_path):
    rows, counted = np.hstack([X, X[::-1, : d - 8]])[:260], []

    def counting(cells):
        counted.append(len(cells))
        return model(cells)

    explainer = ConformalExplainer(counting, 0.8, progress=False, **{"baseline": 0.0} | options)
    labels = np.arange(260) % 2
    explainer.fit(rows[:200]).calibrate(rows[200:240], labels[200:240]).save(tmp_path / "saved")
    counted.clear()
    result = explainer.explain(rows[240:], 0.998, labels[240:])
    assert result.total_calls == sum(counted)
    # The first two calls check that the model is unchanged, and that our outputs are its own.
    # The model is spared the copies that repeat, which are many once a row gets exact values.
    assert sum(counted[2:]) <= result.calls.sum() < 3 * sum(counted[2:]) and counted[1] == 20
    assert len(set(result.calls)) > 1 or result.recomputed.all()
    loaded = ConformalExplainer.load(tmp_path / "saved", counting, rows=rows[:200])
    for i in range(4):
        alone = loaded.explain(rows[[240 + i]], 0.998, labels[[240 + i]])
        assert alone.calls == result.calls[i] and alone.recomputed == result.recomputed[i]
        np.testing.assert_allclose(alone.values[0], result.values[i], atol=1e-9)
    redone = rows[240:][result.recomputed]
    if len(redone):
        expected = explainer.reference(redone, 0.998)
        np.testing.assert_allclose(result.values[result.recomputed], expected, atol=1e-9)


def test_bad_groups_name_the_cause(explainer):
    explainer = explainer.with_method("kernel").calibrate(POOL[:99], GROUP[:99])
    shuffled = pd.Series(GROUP[:9]).iloc[::-1]
    frame = pd.DataFrame(POOL[:9])
    partly = pd.Series(GROUP[:9], range(5, 14))
    for attempt, message in [
        (lambda: explainer.calibrate(POOL[:30], ["a"] * 28 + ["few"] * 2), "'few' is too small"),
        (lambda: explainer.explain(POOL[:2], groups=["easy", "new"]), "'new' is unknown"),
        (lambda: explainer.explain(POOL[:2]), "Pass `groups`"),
        (lambda: explainer.explain(POOL[:2], groups=["easy"]), "each of the 2 rows"),
        (lambda: explainer.explain(POOL[:2], groups=["easy", None]), "position 1"),
        (lambda: explainer.explain(frame, groups=shuffled), "another order"),
        (lambda: explainer.explain(frame, groups=partly), "only in part"),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()
