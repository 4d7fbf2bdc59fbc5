"""Texts, against brute force."""

import io
import pickle
import re
from itertools import compress, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import Recorder, shapley_of
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cpshap
from cpshap.game import Words
from cpshap.similarity import cosine

ADJECTIVES = {"superb": 4, "good": 2, "dull": -1, "awful": -4, "[MASK]": 0.3}
MODIFIERS = {"very": 1.5, "not": -0.7}
VOCABULARY = ["superb", "good", "dull", "awful", "very", "not", "soup", "wine"]


def sentiment(texts):
    pairs = (pairwise(["", *text.split()]) for text in texts)
    return expit([sum(MODIFIERS.get(a, 1) * ADJECTIVES.get(b, 0) for a, b in own) for own in pairs])


def true_values(pieces, model=sentiment):
    return shapley_of(lambda kept: model([" ".join(compress(pieces, kept))])[0], len(pieces))


def explain(game, texts, **options):
    return cpshap.explain(game, texts, progress=False, **options)


def sentences(count, longest):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(VOCABULARY, n)) for n in rng.integers(longest + 1, size=count)]


@pytest.fixture(scope="module")
def batch():
    texts = sentences(300, longest=11)
    return texts, [true_values(text.split()) for text in texts]


def test_sentences_of_any_lengths_get_their_exact_values(batch):
    texts, truths = (some[:40] for some in batch)
    result = explain(Words(sentiment), texts, min_similarity=1)
    assert {0, 1, 11} <= {len(values) for values in result.values}
    for row, (text, truth) in enumerate(zip(texts, truths, strict=True)):
        np.testing.assert_allclose(result.values[row], truth, atol=1e-12)
        assert result.players(row) == text.split() and not result.errors[row].any()
    assert result.data == texts


@pytest.mark.parametrize("count", [70, 300], ids=["no audit", "audit"])
def test_the_promise_and_the_bars_hold_and_every_call_is_counted(batch, count):
    texts, truths = (some[:count] for some in batch)
    model = Recorder(sentiment)
    result = explain(Words(model), texts, batch_size=50)
    rows = list(zip(result.values, result.errors, truths, strict=True))
    assert np.mean([cosine(values, truth.round(12)) < 0.95 for values, _, truth in rows]) <= 0.07
    assert np.mean([np.all(abs(v - truth) <= bars + 1e-12) for v, bars, truth in rows]) >= 0.92
    assert result.audited.any() == (count == 300) and not result.exact.all()
    assert result.total_calls == sum(model.sizes) and max(model.sizes) <= 50


def test_an_empty_text_has_no_values():
    result = explain(Words(sentiment), ["", " \n"])
    assert result.values.shape == (2, 0) and result.exact.all()
    np.testing.assert_array_equal(result.output, [0.5, 0.5])
    assert "none" in repr(result)


def test_own_segments_and_an_own_stand_in():
    passages = ["not", "good soup", "very awful wine"]
    expected = true_values(passages)
    for game, item in [
        (Words(sentiment), passages),
        (Words(sentiment, segments=str.splitlines), "\n".join(passages)),
    ]:
        np.testing.assert_allclose(explain(game, [item]).values[0], expected, atol=1e-12)

    def worth(kept):
        return sentiment([" ".join(np.where(kept, passages, "[MASK]"))])[0]

    masked = explain(Words(sentiment, stand_in="[MASK]"), [passages])
    np.testing.assert_allclose(masked.values[0], shapley_of(worth, 3), atol=1e-12)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("ab ,\n\té", max_size=9), st.sampled_from([str.split, re.compile(r"\w+").findall]))
def test_the_explained_output_is_that_of_the_text_to_the_letter(text, segments):
    def model(texts):
        return [sum(place * ord(letter) for place, letter in enumerate(one, 1)) for one in texts]

    result = explain(Words(model, segments=segments), [text])
    assert result.output[0] == model([text])[0]


def test_a_pipelines_predicted_class_is_explained():
    texts = sentences(200, longest=6)
    labels = np.array(["bad", "mixed", "good"])[np.digitize(sentiment(texts), [0.3, 0.7])]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    result = explain(Words(model), pd.Series(texts[:12]), target_class="predicted")
    assert list(result.target_class) == list(model.predict(texts[:12]))
    for text, label, values in zip(texts, result.target_class, result.values, strict=False):
        column = list(model.classes_).index(label)
        expected = true_values(text.split(), lambda some, c=column: model.predict_proba(some)[:, c])
        np.testing.assert_allclose(values, expected, atol=1e-12)


@pytest.mark.parametrize("max_calls", [900, 5000, 15_000])
def test_max_calls_is_kept_and_what_is_claimed_holds(batch, max_calls):
    texts, truths = batch
    model = Recorder(sentiment)
    with pytest.warns(UserWarning, match="max_calls"):
        result = explain(Words(model), texts, max_calls=max_calls, min_similarity=0.99)
    assert result.total_calls == sum(model.sizes) <= max_calls and result.unsettled.any()
    similarity = [
        cosine(v, truth.round(12)) for v, truth in zip(result.values, truths, strict=True)
    ]
    assert np.mean(similarity < result.lower - 1e-9) <= 0.07
    totals = [values.sum() for values in result.values]
    np.testing.assert_allclose(totals, result.output - result.base_value, atol=1e-9)


def test_users_text_stays_text():
    texts = [r"<img src=x> $\frac$ not good", "superb"]
    result = explain(Words(sentiment), texts)
    figure = result.plot(0)
    figure.savefig(io.BytesIO())  # Drawing is what would choke on the dollar signs.
    assert [word.get_text() for word in figure.axes[0].texts] == texts[0].split()
    explanation = result.to_shap()
    assert "".join(explanation.data[0]) == texts[0]
    pages = [shap.plots.text(some, display=False) for some in (explanation, explanation[0])]
    assert all("good" in page and "<img" not in page for page in [*pages, result._repr_html_()])


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["good", "word " * 513], {}, "position 1: it has 513 players, and the limit is 512"),
        (["good", None], {}, "position 1: it is None"),
        ([], {}, "no texts"),
        (["good", "このスープはとても冷たくて残念でした"], {}, "position 1: .* `segments=`"),
        (["ซุปนี้เย็นมากและไม่อร่อยเลย"], {}, "`segments=`"),
        (["ｺﾉｴｲｶﾞﾊﾄﾃﾓｵﾓｼﾛｶｯﾀ"], {}, "`segments=`"),
        (np.array([["good but cold"]]), {}, "`segments=`"),
        ([["good but cold"], ["dull soup"]], {}, "`segments=`"),
        (pd.DataFrame({"review": ["good"]}), {}, "one column"),
        (["good"], {"background": ["soup"]}, "`stand_in=`"),
    ],
)
def test_bad_input_is_refused_before_any_call(texts, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        explain(Words(pytest.fail), texts, **options)


def test_pieces_that_are_not_the_texts_and_a_random_model_are_refused():
    with pytest.raises(ValueError, match="returned 'good', which is not the next piece"):
        explain(Words(sentiment, segments=lambda text: text.lower().split()), ["Good soup"])
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="evaluation mode"):
        explain(Words(lambda texts: rng.random(len(texts))), ["good soup", "dull wine"])


def test_many_short_texts_do_not_shorten_the_bars_of_a_few_long_ones():
    rng = np.random.default_rng(0)
    texts = [" ".join([*rng.choice(VOCABULARY, 2), f"no{i}"]) for i in range(970)]
    texts += [" ".join(rng.choice(VOCABULARY, 9)) for _ in range(30)]
    truths = np.array([true_values(text.split()) for text in texts[970:]])
    covered = []
    for seed in range(4):
        long = explain(Words(sentiment), texts, min_similarity=0.8, random_state=seed)[970:]
        assert long.errors[~long.exact].all()
        covered.append((abs(long.values - truths) <= long.errors + 1e-12).all(axis=1))
    # The audit draws only about three long texts, so they can be promised no more than this.
    assert np.mean(covered) >= 0.6


def test_a_series_keeps_its_index_and_the_result_does_not_keep_the_model():
    texts = pd.Series(["good soup", "very dull wine", "awful"], index=[2, 0, 1])
    result = pickle.loads(pickle.dumps(explain(Words(lambda some: sentiment(some)), texts)))
    assert list(result[texts.str.contains("dull")].to_frame().index) == [0]
    with pytest.raises(ValueError, match="another order"):
        result[texts.sort_index().str.contains("good")]
    with pytest.raises(ValueError, match="another order"):
        explain(Words(sentiment), texts, groups=texts.sort_index().str.len())


def sent_copies(text, **options):
    copies = set()

    def model(texts):
        copies.update(texts)
        return [len(one) for one in texts]

    explain(Words(model, **options), [text])
    return copies


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a b", {}, {"a b", "a", "b", ""}),
        ("a\n\tb", {}, {"a\n\tb", "a\n\t", "\n\tb", "\n\t"}),
        ("a b\n", {}, {"a b\n", "a\n", "b\n", "\n"}),
        ("a ", {"segments": list}, {"a ", "a", " ", ""}),
        ("this is his", {"segments": lambda _: ["his"]}, {"this is his", "this is"}),
        ("there the", {"segments": lambda _: ["the"]}, {"there the", "there"}),
        ("to be to", {"segments": lambda text: text.split()[:1]}, {"to be to", "be to"}),
        ("undo", {"segments": lambda _: ["un", "do"]}, {"undo", "un", "do", ""}),
        ("汤 很冷", {}, {"汤 很冷", "汤", "很冷", ""}),
        (
            "a\n\nb",
            {"segments": str.splitlines, "stand_in": "_"},
            {"a\n\nb", "_\n\nb", "a\n\n_", "_\n\n_"},
        ),
    ],
)
def test_a_masked_copy_lacks_its_own_pieces_and_nothing_else(text, options, expected):
    assert sent_copies(text, **options) == expected


@pytest.mark.parametrize(("text", "pieces"), [("no soup no", ["no"]), ("xab yab", ["ab"])])
def test_pieces_that_fit_in_two_places_are_refused(text, pieces):
    with pytest.raises(ValueError, match="more than one place"):
        sent_copies(f"oh {text}", segments=lambda _: pieces)


@pytest.mark.parametrize(
    "form",
    [pa.array, lambda texts: pa.chunked_array([texts]), pl.Series, np.array, iter],
    ids=["Arrow", "chunked", "Polars", "NumPy", "iterator"],
)
def test_texts_may_come_in_any_column(form):
    result = explain(Words(sentiment), form(["not good", "very dull wine"]))
    np.testing.assert_allclose(result.values[1], true_values(["very", "dull", "wine"]), atol=1e-12)


def test_a_model_that_cannot_take_an_empty_text_gets_advice():
    def strict(texts):
        return [1 / len(text) for text in texts]

    with pytest.raises(ZeroDivisionError, match="stand_in="):  # `match` also reads the notes.
        explain(Words(strict), ["good soup"])
    with pytest.raises(ValueError, match="NaN .*stand_in="):
        explain(Words(lambda texts: [len(text) or np.nan for text in texts]), ["good soup"])
    result = explain(Words(strict, stand_in="_"), ["good soup"])
    assert result.values.sum() == pytest.approx(1 / 9 - 1 / 3)


@pytest.mark.parametrize("second", ["soup $\\bad$", "soup $\\bad$ wine"])
def test_shap_averages_by_word_and_reads_none_as_maths(second):
    def tone(texts):
        return [2 * text.count("good") - 3 * text.count("bad") for text in texts]

    explanation = explain(Words(tone), ["good soup", second]).to_shap()
    overall = explanation.mean(0)
    by_word = dict(zip(overall.feature_names, overall.values, strict=True))
    assert [by_word["good"], by_word["soup"]] == pytest.approx([2, 0])
    for plot, some in [
        (shap.plots.bar, overall),
        (shap.plots.bar, explanation[1]),
        (shap.plots.waterfall, explanation[1]),
    ]:
        plt.figure()
        plot(some, show=False)
        plt.savefig(io.BytesIO())
        plt.close()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_notebook_gets_another_script_as_text(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "IPython.display.display", lambda bundle, raw: shown.append(bundle["image/svg+xml"])
    )
    figure = explain(Words(sentiment), ["冷たい <スープ>"]).plot(0)
    figure.canvas.draw()
    figure._ipython_display_()
    plt.close()
    assert shown[0].count(">冷たい</text>") == shown[0].count(">&lt;スープ&gt;</text>") == 2
