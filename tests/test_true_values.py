"""Above 12 features, the promise and `lower` hold against brute force, not only the reference."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from oracles import Blocks, by_definition

from cpshap import ConformalExplainer, shapley_values
from cpshap.similarity import measure

pytestmark = pytest.mark.usefixtures("short_training")
GAMES = [(14, 1), (14, 4), (20, 1), (20, 4)]  # Features and background rows.
PROMISES = [
    ("cosine", 0.95),
    ("cosine", 0.99),
    ("cosine", 0.999),
    ("spearman", 0.95),
    ("distance", 0.97),
    ("top5", 1),
]
ROUNDING = 1e-9


def table(n_features):
    return np.random.default_rng(0).normal(size=(400, n_features))


@cache
def calibrated(n_features, n_stand_ins, similarity, **options):
    """The explainer, its 59 calibration rows, and their true values."""
    model = Blocks(n_features)
    rows = table(n_features)
    background = rows[:n_stand_ins]
    explainer = ConformalExplainer(
        model, 0.9, method="adaptive", similarity=similarity, background=background, **options
    )
    held = rows[100:159]
    return explainer.fit(rows[:100]).calibrate(held), held, model.true_values(held, background)


def failures(result, true):
    found = measure(result.measure)(result.values, true)
    return (found < result.lower - ROUNDING) | (found > result.upper + ROUNDING)


@pytest.mark.parametrize(("similarity", "threshold"), PROMISES)
@pytest.mark.parametrize(("n_features", "n_stand_ins"), GAMES)
def test_the_promise_and_lower_hold(n_features, n_stand_ins, similarity, threshold):
    explainer, rows, true = calibrated(n_features, n_stand_ins, similarity)
    result = explainer.explain(rows, threshold)
    # At 90%, 5 of the 59 calibration rows may fail. The reference's error can tip one more.
    assert failures(result, true).sum() <= 6
    assert not failures(result, true)[result.recomputed].any()
    assert failures(explainer.explain(rows), true).sum() <= 6
    assert np.array_equal(result.lower < threshold, result.unsettled)
    assert np.array_equal(result.similarity == 1, result.exact)
    np.testing.assert_allclose(result.values[result.exact], true[result.exact], atol=ROUNDING)


def test_on_average_the_references_error_adds_no_failures():
    counts = []
    for game, (similarity, threshold) in product(GAMES, PROMISES):
        explainer, rows, true = calibrated(*game, similarity)
        counts.append([failures(explainer.explain(rows, t), true).sum() for t in (None, threshold)])
    assert (np.mean(counts, axis=0) <= 5).all()


@pytest.mark.parametrize(("similarity", "threshold"), [("cosine", 0.9999), ("top5", 1)])
def test_taking_the_reference_for_the_truth_is_caught(similarity, threshold):
    explainer, rows, true = calibrated(20, 4, similarity, trust_reference=True)
    result = explainer.explain(rows, threshold)
    assert failures(result, true)[result.recomputed].any()
    assert "to the reference" in " ".join(repr(result).split())


@pytest.mark.parametrize("n_features", [14, 20])
def test_the_defaults_keep_it_for_new_rows(n_features):
    model = Blocks(n_features)
    rows = table(n_features)
    explainer = ConformalExplainer(model).fit(rows[:150]).calibrate(rows[150:250])
    true = model.true_values(rows[250:], explainer.background_)
    # With 100 calibration rows, hardly one split in a hundred leaves 15% of new rows failing.
    allowed = 0.15 * 150
    for threshold in (None, 0.95, 0.999):
        result = explainer.explain(rows[250:], threshold)
        assert failures(result, true).sum() <= allowed and not result.unsettled.any()
        assert not failures(result, true)[result.recomputed].any()
    assert result.recomputed.any() and (result.upper > result.lower)[~result.exact].all()


@pytest.mark.parametrize("n_stand_ins", [1, 4])
def test_the_reference_is_refined_as_far_as_the_promise_needs(n_stand_ins):
    calls = []
    blocks = Blocks(20)

    def counting(cells):
        calls.append(len(cells))
        return blocks(cells)

    rows = table(20)
    explainer = ConformalExplainer(counting, method="adaptive", background=rows[:n_stand_ins])
    explainer.fit(rows[:100])
    true = blocks.true_values(rows[100:120], rows[:n_stand_ins])
    costs = []
    for threshold in (0.95, 0.999, 0.9999):
        calls.clear()
        values = explainer.reference(rows[100:120], threshold)
        assert (measure("cosine")(values, true) >= threshold).all()
        costs.append(sum(calls))
    assert costs[0] < costs[1] / 2 < costs[2] / 4


def test_calibrating_for_a_strict_threshold_lets_more_rows_stop():
    model = Blocks(20)
    rows = table(20)
    explainer = ConformalExplainer(model, 0.9, method="adaptive", background=rows[:2])
    explainer.fit(rows[:100])
    shares = [
        explainer.calibrate(rows[100:200], min_similarity=named).explain(rows[200:240], 0.997)
        for named in (None, 0.997)
    ]
    assert shares[1].recomputed.mean() < shares[0].recomputed.mean()


@pytest.mark.parametrize("steps", [True, False])
def test_equal_rankings_count_as_a_spearman_of_1(steps):
    rows = table(20).argsort(axis=1) - 9.5  # No two values of a row nearly tie.
    options = {"similarity": "spearman", "baseline": 0.0, "steps": steps}
    explainer = ConformalExplainer(lambda x: x.sum(axis=1), method="adaptive", **options)
    result = explainer.fit(rows[:30]).calibrate(rows[30:60]).explain(rows[60:70], 1)
    assert not result.unsettled.any() and result.calls.max() < 5000
    assert (np.argsort(result.values) == np.argsort(rows[60:70])).all()


@pytest.mark.parametrize("similarity", ["cosine", "distance"])
def test_only_exact_values_meet_a_similarity_of_1(similarity):
    def rare(cells):
        fires = (cells[:, :5] > 0.5).all(axis=1) & (cells[:, 5:10] < 0.5).all(axis=1)
        return cells.sum(axis=1) / 100 + 50 * fires

    rows = np.random.default_rng(0).uniform(1, 2, (62, 16))
    explainer = ConformalExplainer(rare, method="adaptive", similarity=similarity, baseline=0.0)
    result = explainer.fit(rows[:30]).calibrate(rows[30:60]).explain(rows[60:], 1)
    assert result.exact.all()
    np.testing.assert_allclose(result.values, by_definition(rare, rows[60:]), atol=ROUNDING)


@pytest.mark.parametrize("steps", [True, False])
def test_no_row_stops_where_most_that_could_are_bad(steps):
    explainer, rows, _ = calibrated(20, 4, "cosine", steps=steps)
    assert explainer.explain(rows, 0.9995).recomputed.all()


def test_an_explainer_that_has_learned_the_references_errors_is_seen_through():
    model = Blocks(20)
    rows = table(20)

    def parrot(some):
        return shapley_values(model, some, baseline=0.0, progress=False)

    explainer = ConformalExplainer(model, 0.9, baseline=0.0, explainer=parrot)
    result = explainer.fit(rows[:60]).calibrate(rows[100:159]).explain(rows[100:159])
    assert failures(result, model.true_values(rows[100:159], np.zeros((1, 20)))).sum() <= 6


def test_with_a_fixed_reference_the_promise_is_about_that():
    explainer, rows, _ = calibrated(20, 4, "cosine", reference_coalitions=80)
    result = explainer.explain(rows, 0.999)
    assert result.recomputed.any() and not (result.unsettled | result.exact).any()
    assert failures(result, explainer.reference(rows)).sum() <= 5


def test_a_tie_that_the_cap_cannot_settle_is_said():
    def model(cells):
        return np.tanh(cells[:, :10].sum(axis=1) / 3)

    rows = table(20)
    options = {"similarity": "top1", "baseline": 0.0, "steps": False}
    explainer = ConformalExplainer(model, method="adaptive", **options)
    explainer.fit(rows[:100]).calibrate(rows[100:120])
    new = rows[120:122].clip(-1, 1)
    new[:, :2] = [[2, 2], [4, 2]]
    true = by_definition(model, new[:, :10])
    assert true[0, 0] == pytest.approx(true[0, 1])
    result = explainer.explain(new, min_similarity=1)
    assert result.unsettled.tolist() == [True, False] and result.lower.tolist() == [0, 1]
    assert "in 1 of the rows. They are marked `unsettled`" in " ".join(repr(result).split())
    titles = [result.plot(row).axes[1].get_title() for row in (0, 1)]
    assert [title.startswith("Unsettled") for title in titles] == [True, False]
