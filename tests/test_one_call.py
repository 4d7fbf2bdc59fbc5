"""`explain` as a user meets it: any table, a counter in the model, and a budget."""

import re
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import Blocks, by_definition, mixed_table, numeric_table, over_background
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import cpshap
from cpshap import ConformalExplainer
from cpshap.calls.memo import Memo
from cpshap.explainer.evaluation import chance_of_so_many
from cpshap.game import masking_game
from cpshap.similarity import cosine

pytestmark = pytest.mark.usefixtures("small_surrogates")
TABLE, SCORE = numeric_table(420, 8)
X = TABLE[:400].to_numpy()
BACKGROUND = TABLE[400:410].to_numpy()


def model(cells):
    """It ignores the last column."""
    return np.tanh(cells[:, :7].sum(axis=1) / 2 + cells[:, 0] * cells[:, 1])


TRUE = np.mean([by_definition(model, X, stand_in) for stand_in in BACKGROUND], axis=0)


class Counter:
    """A model that keeps what it is sent, and raises `error` once it has been sent `fails_at`."""

    def __init__(self, function=model, fails_at=np.inf, error=TimeoutError):
        self.function = function
        self.fails_at = fails_at
        self.error = error
        self.sent = []

    def __call__(self, cells):
        self.sent.append(cells)
        if self.calls >= self.fails_at:
            self.fails_at = np.inf
            raise self.error("the model's own message")
        return self.function(cells)

    @property
    def calls(self):
        return sum(map(len, self.sent))


def explain(function=model, rows=X, **options):
    return cpshap.explain(function, rows, **{"background": BACKGROUND, "progress": False} | options)


@pytest.fixture(scope="module")
def counted(small_surrogates):
    counter = Counter()
    return counter, explain(counter, min_similarity=0.99, batch_size=500)


def test_total_calls_equal_a_counter_and_no_batch_is_too_large(counted):
    counter, result = counted
    assert result.total_calls == counter.calls
    assert max(map(len, counter.sent)) == 500


def test_only_the_checks_send_a_row_twice(counted):
    counter, _ = counted
    sent = pd.DataFrame(np.vstack(counter.sent))
    repeated = sent[sent.duplicated()].to_numpy()
    assert {tuple(row) for row in repeated} <= {tuple(row) for row in np.vstack([X, BACKGROUND])}


def test_values_sum_to_the_output_and_an_ignored_column_gets_zero(counted):
    _, result = counted
    np.testing.assert_allclose(result.values.sum(axis=1) + model(BACKGROUND).mean(), model(X))
    assert not result.values[:, -1].any()


def test_audited_rows_are_delivered_with_precise_values(counted):
    _, result = counted
    assert result.audited.sum() == 59 and result.recomputed[result.audited].all()
    assert cosine(result.values, TRUE)[result.audited].min() > 0.99


def test_the_printed_result_says_the_promise_the_audit_and_the_calls(counted):
    _, result = counted
    printed = " ".join(repr(result).split())
    assert f"{result.total_calls:,} model calls" in printed
    assert "The audit took 59 rows. On average over the audit's draw, at most 5%" in printed
    assert "With a probability of at least 80%" in explain(assurance=0.8).promise


@pytest.mark.parametrize("n_rows", [1, 30])
def test_a_small_batch_gets_precise_values_without_an_audit(n_rows):
    result = explain(rows=X[:n_rows], min_similarity=0.99)
    assert not result.audited.any() and "no audit" in result.promise
    assert (cosine(result.values, TRUE[:n_rows]) >= result.lower - 1e-9).all()
    assert result.lower.min() >= 0.99


def test_a_cosine_of_one_gets_exact_values():
    result = explain(rows=X[:5], min_similarity=1)
    assert result.exact.all()
    np.testing.assert_allclose(result.values, TRUE[:5], atol=1e-12)


def test_compiled_trees_get_precise_values_for_the_calls_of_the_checks():
    trees = XGBClassifier(n_estimators=10).fit(X, SCORE[:400] > 0)
    result = explain(trees)
    true = [by_definition(lambda x: trees.predict_proba(x)[:, 1], X[:9], b) for b in BACKGROUND]
    np.testing.assert_allclose(result.values[:9], np.mean(true, axis=0), atol=1e-6)
    assert result.method == "compiled trees" and not result.audited.any()
    assert result.total_calls < 10_000 < result.calls.sum()


def mixed_model(rows):
    rows = rows.to_pandas() if isinstance(rows, pl.DataFrame) else rows
    by_city = rows.city.map({"Oslo": 1, "Malmö": -1, "Lund": 3}).astype(float).fillna(0)
    visits = rows.visits.astype(float).fillna(9)
    return 1e6 + by_city * rows.age + 20 * (rows.plan == "m") * rows.member + visits**2


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_text_categories_gaps_and_a_large_output(form):
    rows = mixed_table(305)[0]
    result = explain(mixed_model, form(rows[:300]), background=form(rows[300:]))
    true = over_background(mixed_model, rows[:12], rows[300:])
    assert cosine(result.values[:12], true).mean() > 0.99
    assert result.recomputed.mean() < 0.3
    assert not result.to_frame()["spend"].any()


def test_one_row_may_be_a_series_in_any_order():
    rows = mixed_table(6)[0]
    result = explain(mixed_model, rows.iloc[0][::-1], background=rows[1:])
    true = over_background(mixed_model, rows[:1], rows[1:])
    assert cosine(result.to_frame()[rows.columns].to_numpy(), true) > 0.95


def test_each_row_may_explain_its_own_class():
    sent = []

    class Classifier(LogisticRegression):
        def predict_proba(self, rows):
            sent.append(len(rows))
            return super().predict_proba(rows)

        def predict(self, rows):
            sent.append(len(rows))
            return super().predict(rows)

    classifier = Classifier().fit(X, np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-0.5, 0.5]))
    result = explain(classifier, target_class="predicted", batch_size=50)
    assert result.total_calls == sum(sent) and max(sent) == 50
    for label in range(3):
        is_own = classifier.predict(X) == label

        def probability(cells, label=label):
            return classifier.predict_proba(cells)[:, label]

        true = np.mean([by_definition(probability, X[is_own], b) for b in BACKGROUND], axis=0)
        assert cosine(result.values[is_own], true).mean() > 0.97


def test_cells_that_only_look_alike_are_not_taken_for_repeats():
    rows = pd.DataFrame(
        {"code": pd.Series([1, "1", None, "None"], dtype=object), "key": 2**60 + np.arange(4)}
    )

    def reads_closely(some):
        return some.code.map(lambda cell: isinstance(cell, str)) + 10 * (some.key % 8)

    values = cpshap.shapley_values(reads_closely, rows, background=rows[:2], progress=False)
    np.testing.assert_allclose(values[:, 0], [-0.5, 0.5, -0.5, 0.5])
    np.testing.assert_allclose(values[:, 1], [-5, 5, 15, 25])
    keys = rows[["key"]].assign(other=1.0)
    found = explain(lambda some: some.key % 8, keys, background=keys[:1])
    assert found.values[:, 0].tolist() == [0, 1, 2, 3]


def test_long_vectors_inside_cells_are_told_apart():
    cells = [{"vector": np.eye(2000)[place]} for place in (900, 901)]
    rows = pd.DataFrame({"cell": cells, "other": 0.0})
    game = masking_game(
        lambda some: [cell["vector"].argmax() for cell in some.cell], rows, background=rows[:1]
    )
    assert game.output(rows).tolist() == [900, 901]


def test_a_column_of_gaps_takes_the_backgrounds_type():
    rows = mixed_table(6)[0]
    blank = rows[:1].assign(city=np.nan).iloc[:, ::-1]
    result = explain(mixed_model, blank, background=rows[1:], min_similarity=1)
    true = over_background(mixed_model, rows[:1].assign(city=rows.city[:1].mask([True])), rows[1:])
    np.testing.assert_allclose(result.values, true[:, ::-1], atol=1e-6)


def test_tiny_outputs():
    result = explain(lambda cells: 1e-50 * (1 + model(cells)))
    assert cosine(result.values, TRUE).mean() > 0.95


@pytest.mark.parametrize("function", [lambda x: np.ones(len(x)), lambda x: 1.0 * (x[:, 0] > 0)])
@pytest.mark.parametrize("n_features", [1, 3])
def test_constant_and_hard_outputs_on_few_features(function, n_features):
    rows = X[:, :n_features]
    background = BACKGROUND[:, :n_features]
    result = explain(function, rows, background=background)
    true = np.mean([by_definition(function, rows, b) for b in background], axis=0)
    np.testing.assert_allclose(result.values, true, atol=1e-6)


def test_a_repeated_row_is_paid_for_once():
    once = explain(rows=X[:20])
    thrice = explain(rows=np.tile(X[:20], (3, 1)))
    assert np.array_equal(thrice.values[:20], thrice.values[40:])
    assert not thrice.calls[20:].any() and thrice.total_calls < 2 * once.total_calls


@pytest.mark.parametrize("max_calls", [2400, 6000, 40_000, 70_000])
@pytest.mark.parametrize("n_rows", [100, 400])
def test_max_calls_is_never_exceeded_and_the_warning_comes_early(max_calls, n_rows):
    counter = Counter()
    warned_at = []
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: warned_at.append((counter.calls, str(message)))
        result = explain(counter, X[:n_rows], min_similarity=0.9995, max_calls=max_calls)
    assert 0.6 * max_calls < result.total_calls == counter.calls <= max_calls
    [(calls, message)] = warned_at
    assert f"`max_calls={max_calls}`" in message and calls < 0.85 * max_calls
    assert "`max_calls` could not vouch" in result.promise
    assert result.unsettled.any() and (result.lower[result.unsettled] < 0.9995).all()
    similarity = cosine(result.values, TRUE[:n_rows])
    assert np.mean(similarity < result.lower) <= 0.05 and similarity.mean() > 0.7
    np.testing.assert_allclose(result.values.sum(axis=1) + result.base_value, model(X[:n_rows]))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("n_rows", [100, 400])
def test_enough_calls_settle_every_row_without_a_warning(n_rows):
    free = explain(rows=X[:n_rows], min_similarity=0.99)
    capped = explain(rows=X[:n_rows], min_similarity=0.99, max_calls=round(1.5 * free.total_calls))
    assert not capped.unsettled.any()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("n_features", "options"), [(4, {}), (8, {"baseline": 0.0})])
def test_a_narrow_game_is_priced_at_its_exact_values(n_features, options):
    def narrow(cells):
        return np.tanh(cells.sum(axis=1))

    options = {"background": None if options else BACKGROUND[:, :n_features]} | options
    free = explain(narrow, X[:, :n_features], **options)
    capped = explain(narrow, X[:, :n_features], max_calls=2 * free.total_calls, **options)
    assert capped.audited.any() and not capped.unsettled.any()


def test_a_passing_error_starts_no_search_for_a_cell_to_blame():
    counter = Counter(fails_at=5000, error=RuntimeError)
    with pytest.raises(RuntimeError, match="the model's own message"):
        explain(counter, batch_size=500, random_state=7)
    assert counter.calls <= 5000 + 2 * 500 + 1


def test_the_expected_total_is_shown_early_and_is_about_right(monkeypatch):
    counter = Counter()
    shown = []
    monkeypatch.setattr(
        "tqdm.tqdm.set_description", lambda _, text: shown.append((counter.calls, text))
    )
    total = explain(counter, min_similarity=0.99, progress=True).total_calls
    outlooks = [
        (calls, int(found[1].replace(",", "")))
        for calls, text in shown
        if (found := re.search(r", expecting about ([\d,]+) calls in all", text))
    ]
    assert any(text.startswith("Auditing 59 rows, expecting") for _, text in shown)
    assert outlooks[0][0] < total / 3
    assert (
        total / 2 < [expected for calls, expected in outlooks if calls < total / 2][-1] < 2 * total
    )
    assert outlooks[-1][1] == pytest.approx(total, rel=0.3)


def test_memory_grows_no_faster_than_the_result(monkeypatch):
    monkeypatch.setattr("cpshap.explainer.sizing.CALLS_POWER", 0.3)
    monkeypatch.setattr("cpshap.calls.memo.CAPACITY", 2**12)
    monkeypatch.setattr("cpshap.calls.memo.LONGEST_RUN", 2**12)
    peaks = []
    for n_rows in (2000, 8000):
        rows = np.random.default_rng(0).normal(size=(n_rows, 8))
        tracemalloc.start()
        explain(rows=rows, min_similarity=0.9)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 15 * 6000 * 8 * 8  # Fifteen times the added values.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": None}, "pass `background=`"),
        ({"min_similarity": 95}, "from -1 to 1"),
        ({"min_similarity": None}, "must be a number"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"assurance": 90}, "`assurance` must lie"),
        ({"max_calls": 1000}, "just to check the model"),
        ({"max_calls": "many"}, "`max_calls` must be a whole number"),
        ({"batch_size": 0}, "`batch_size` must be a whole number"),
        ({"groups": [1, 2]}, "one label for each"),
        ({"random_state": -1}, "`random_state` must be"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, message):
    counter = Counter()
    with pytest.raises(ValueError, match=message):
        explain(counter, **options)
    assert counter.calls == 0


def test_the_memo_is_a_dictionary_that_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr("cpshap.calls.memo.CAPACITY", 300)
    monkeypatch.setattr("cpshap.calls.memo.LONGEST_RUN", 64)
    keys = np.random.default_rng(0).permutation(1000).astype(np.uint64)
    memo = Memo()
    for some in np.split(keys, 100):
        memo.add(some, some / 2)
    assert np.array_equal(memo.recall(keys[-300:]), keys[-300:] / 2)
    assert np.isnan(memo.recall(keys[:600])).all()


class TestRowsThatArriveOneByOne:
    @pytest.fixture
    def fitted(self):
        counter = Counter()
        explainer = ConformalExplainer(counter, background=BACKGROUND, progress=False)
        return counter, explainer.fit(X[:200])

    def test_auto_says_what_it_chose(self, fitted):
        _, explainer = fitted
        assert explainer.method_ == "surrogate" and "'surrogate' (chosen by" in repr(explainer)
        trees = XGBClassifier(n_estimators=3).fit(X, SCORE[:400] > 0)
        assert ConformalExplainer(trees, baseline=0.0).fit(X[:30]).method_ == "best"
        assert (
            ConformalExplainer(model, baseline=0.0, explainer=np.sin).fit(X[:30]).method_ == "best"
        )
        with pytest.raises(ValueError, match="takes no `explainer`"):
            ConformalExplainer(model, method="surrogate", explainer=np.sin)

    def test_earlier_calls_do_not_change_a_calibration(self):
        def calibrated(*earlier):
            explainer = ConformalExplainer(model, background=BACKGROUND, progress=False)
            explainer.fit(X[:200]).calibrate(X[200:230])
            for call in earlier:
                call(explainer)
            return explainer.calibrate(X[300:340], min_similarity=0.95).calibration_.scores

        fresh = calibrated()
        for earlier in [
            lambda explainer: explainer.evaluate(X[300:340]),
            lambda explainer: explainer.evaluate(X[300:340], min_similarity=0.999),
            lambda explainer: explainer.calibrate(X[300:340], min_similarity=0.999),
        ]:
            np.testing.assert_allclose(calibrated(earlier), fresh, atol=1e-9)

    @pytest.mark.parametrize("method", ["surrogate", "adaptive"])
    def test_evaluate_scores_a_sampled_reference_against_another_sample(self, method):
        blocks = Blocks(16)
        rows = np.random.default_rng(0).normal(size=(300, 16))
        options = {"background": rows[:5], "steps": False, "progress": False}
        explainer = ConformalExplainer(blocks, method=method, **options)
        explainer.fit(rows[:200]).calibrate(rows[200:260])
        result = explainer.explain(rows[260:], min_similarity=0.998)
        assert result.recomputed.all() and not result.exact.any()
        error = np.mean(1 - cosine(result.values, blocks.true_values(rows[260:], rows[:5])))
        report = explainer.evaluate(rows[260:], min_similarity=0.998)
        # Two independent samples of one precision are twice as far apart as each is from the truth.
        assert 1 - report["mean_similarity"] == pytest.approx(2 * error, rel=0.4)

    def test_evaluate_refuses_the_rows_of_fit_and_of_calibrate(self, fitted):
        explainer = fitted[1].calibrate(X[200:260])
        for rows, step in [(X[:60], "fit"), (X[200:260], "calibrate"), (X[230:330], "calibrate")]:
            with pytest.raises(ValueError, match=f"were given to `{step}`"):
                explainer.evaluate(rows)

    def test_the_verdict_tells_drift_from_chance(self):
        def straight_line(rows):
            """It lacks the model's product of two columns, which the drift makes large."""
            return (rows - BACKGROUND.mean(axis=0)) * (np.arange(8) < 7)

        explainer = ConformalExplainer(
            model, method="baseline", explainer=straight_line, background=BACKGROUND, progress=False
        )
        groups = ["old"] * 50 + ["new"] * 50
        explainer.fit(X[:200]).calibrate(X[200:300], groups=groups)
        rows = np.vstack([X[300:350], X[350:] * [-6, 6, 1, 1, 1, 1, 1, 1]])
        report = explainer.evaluate(rows, groups, min_similarity=0.5)
        assert report["holds"].to_dict() == {"old": True, "new": False, "all rows": False}
        true = np.mean([by_definition(model, rows, b) for b in BACKGROUND], axis=0)
        is_below = cosine(explainer.explain(rows, 0.5, groups).values, true) < 0.5
        assert report.at["all rows", "share_below"] == pytest.approx(is_below.mean(), abs=0.05)

    def test_text_in_a_column_of_numbers_is_left_to_the_model(self):
        rows = TABLE.iloc[:, :3].astype({"f0": object})

        def lenient(some):
            return pd.to_numeric(some.f0, errors="coerce").fillna(3) + some.f1 * some.f2

        explainer = ConformalExplainer(lenient, background=rows[400:405]).fit(rows[:100])
        new = rows[300:303].assign(f0=pd.Series(["n/a"] * 3, rows.index[300:303], object))
        result = explainer.calibrate(rows[100:130]).explain(new, min_similarity=1)
        np.testing.assert_allclose(result.values, over_background(lenient, new, rows[400:405]))

    def test_adaptive_tells_rows_apart_over_a_background(self):
        explainer = ConformalExplainer(model, method="adaptive", background=BACKGROUND)
        result = explainer.fit(X[:200]).calibrate(X[200:260]).explain(X[260:])
        true = cosine(result.values, TRUE[260:])
        assert pd.Series(result.similarity).corr(pd.Series(true), method="spearman") > 0.2


def test_the_verdicts_p_value_is_the_chance_under_resplitting():
    scores = np.random.default_rng(0).random((20_000, 39 + 60))
    limits = np.sort(scores[:, :39], axis=1)[:, [35]]  # Rank 36 of 39, for 90%.
    counts = (scores[:, 39:] > limits).sum(axis=1)
    for count in (0, 6, 15):
        found = chance_of_so_many(np.arange(60) < count, n_calibrated=39, confidence=0.9)
        assert found == pytest.approx(np.mean(counts >= count), abs=0.01)
