"""`cache=`: a repeated call gives the same result for fewer calls, and never another model's."""

import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from oracles import Recorder, numeric_table

import cpshap
from cpshap import ConformalExplainer
from cpshap.coalitions import Game
from cpshap.game import Patches, Words, masking_game

pytestmark = pytest.mark.usefixtures("small_surrogates")
X = numeric_table(310, 8)[0].to_numpy()
BACKGROUND = X[300:]
TEXTS = [" ".join(f"{cell:.1f}" for cell in row[: 3 + n % 6]) for n, row in enumerate(X[:100])]


def model(cells):
    return np.tanh(cells.sum(axis=1) / 2 + cells[:, 0] * cells[:, 1])


def text_model(texts):
    return np.tanh([sum(map(float, text.split())) for text in texts])


class Amounts(Game):
    n_features = 8

    def __init__(self, function):
        self.function = function

    def __call__(self, items, coalitions):
        masked = np.asarray(items, float)[:, None] * coalitions
        return self.function(masked.reshape(-1, 8)).reshape(len(items), -1)


# For each kind of input: a model, and the arguments of `explain` for it.
KINDS = {
    "table": (model, lambda f: dict(model=f, X=X[:100], background=BACKGROUND)),
    "texts": (text_model, lambda f: dict(model=Words(f), X=TEXTS)),
    "images": (
        lambda images: model(images.reshape(-1, 8)),
        lambda f: dict(model=Patches(f, grid=(2, 4)), X=X[:100].reshape(-1, 2, 4)),
    ),
    "any game": (model, lambda f: dict(model=Amounts(f), X=X[:100].tolist())),
}
CHECKS = 1400  # No job here takes more calls for its checks and its sample of the hits.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mes appels ?#.cache"


def explain(function=model, rows=X[:20], **options):
    return cpshap.explain(function, rows, **{"background": BACKGROUND, "progress": False} | options)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), atol=1e-12, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.2, 0.9])
def test_after_a_failure_only_the_missing_calls_are_paid_for(kind, share, path):
    function, arguments = KINDS[kind]
    options = {"batch_size": 200, "progress": False}
    whole = cpshap.explain(**arguments(function), **options)
    failing = Recorder(function, fails_after=share * whole.total_calls)
    with pytest.raises(ConnectionError, match="Repeat the call"):
        cpshap.explain(**arguments(failing), cache=path, **options)
    mended = Recorder(function)
    result = cpshap.explain(**arguments(mended), cache=path, **options)
    assert_same(result, whole)
    assert result.total_calls == sum(mended.sizes) < (1 - share) * whole.total_calls + CHECKS


@pytest.mark.filterwarnings("ignore:`max_calls")
def test_hits_count_towards_max_calls_so_the_plan_replays(path):
    options = {"rows": X[:100], "min_similarity": 0.999, "max_calls": 30_000}
    first, second = (explain(cache=path, **options) for _ in range(2))
    assert first.unsettled.any() and second.total_calls < CHECKS
    assert_same(second, first)
    assert_same(first, explain(**options))


def killed_after(calls, path):
    counter = Recorder(model)

    def dying(cells):
        if sum(counter.sizes) > calls:
            os.kill(os.getpid(), signal.SIGKILL)
        return counter(cells)

    explain(dying, cache=path, batch_size=200)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_a_killed_process_and_two_at_once_leave_a_good_file(path):
    whole = explain(batch_size=200)
    fork = multiprocessing.get_context("fork")
    calls = 0.8 * whole.total_calls
    children = [fork.Process(target=killed_after, args=(calls / n, path)) for n in (1, 2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert {child.exitcode for child in children} <= {0, -signal.SIGKILL}
    result = explain(cache=path, batch_size=200)
    assert_same(result, whole)
    assert result.total_calls < 0.2 * whole.total_calls + CHECKS


def only_on_masked_copies(cells):
    is_whole = (cells[:, None] == X).all(axis=2).any(axis=1)
    return model(cells) + 0.01 * ~is_whole


@pytest.mark.parametrize(
    ("other", "rows"),
    [
        (lambda cells: model(cells) + 1e-3, X[:20]),
        (lambda cells: model(cells) + (cells == X[7]).all(axis=1), X[:20]),
        (only_on_masked_copies, X[:20]),
        (lambda cells: -model(cells), X[20:40]),
    ],
    ids=["a little", "on one row", "on masked copies", "with other rows"],
)
def test_another_model_is_refused_and_the_file_is_left_as_it_was(other, rows, path):
    explain(cache=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="is for another model"):
        explain(other, rows, cache=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["texts", "images", "any game"])
def test_another_model_of_any_game_is_refused(kind, path):
    function, arguments = KINDS[kind]
    cpshap.explain(**arguments(function), cache=path, progress=False)
    with pytest.raises(ValueError, match="is for another model"):
        cpshap.explain(**arguments(lambda x: function(x) + 1e-3), cache=path, progress=False)


def test_a_late_mismatch_takes_back_what_the_run_wrote(path):
    def lines():
        with closing(sqlite3.connect(path)) as database:
            return list(database.iterdump())

    def changed(texts):
        return text_model(texts) + [1 < len(text.split()) < 6 and "1" in text for text in texts]

    cpshap.explain(Words(text_model), ["1 2 3 4 5 6"], cache=path)
    before = lines()
    with pytest.raises(ValueError, match="is for another model"):
        cpshap.explain(Words(changed), ["7 8", "1 2 3 4 5 6"], cache=path)
    assert lines() == before


def test_entries_go_by_content_and_not_by_position(path):
    def explained(items):
        return cpshap.explain(Amounts(model), items, cache=path, progress=False)

    first = explained(X[:20])
    second = explained(np.vstack([X[20:21], X[:20][::-1]]))
    np.testing.assert_allclose(second.values[1:], first.values[::-1], atol=1e-12)
    assert second.total_calls < first.total_calls / 5
    reversed_cells = X[:20, ::-1]
    assert_same(explained(reversed_cells), cpshap.explain(Amounts(model), reversed_cells))


def test_classes_and_columns_names_have_entries_of_their_own(path):
    def by_name(rows):
        return np.column_stack([rows.a + 2 * rows.b, rows.a * rows.b])

    for names in ("ab", "ba"):
        rows = pd.DataFrame([[1.0, 3.0]], columns=list(names))
        for target in (0, 1):
            options = {"background": None, "baseline": 0.0, "target_class": target}
            found = explain(by_name, rows, cache=path, **options)
            assert_same(found, explain(by_name, rows, **options))


def test_the_file_holds_no_cell(path):
    rows = pd.DataFrame({"name": [f"Person {n}" for n in range(30)], "pay": X[:30, 0]})
    explain(lambda some: some.name.str.len() * some.pay, rows, background=rows[:5], cache=path)
    content = path.read_bytes()
    assert b"Person" not in content and not any(pay.tobytes() in content for pay in X[:30, 0])


def flipped(content):
    middle = len(content) // 2 + 100
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        flipped,
        lambda content: content[: len(content) // 2],
        lambda _: b"my notes\n",
        lambda _: b"1",
    ],
)
def test_a_damaged_file_is_refused_before_any_call_and_is_not_touched(damage, path):
    explain(cache=path)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(ValueError, match="is not a cache, or is damaged"):
        explain(pytest.fail, cache=path)
    assert path.read_bytes() == damaged


def test_what_cannot_be_cached_is_refused_before_any_call(path):
    with closing(sqlite3.connect(path.with_name("shop.db"))) as database:
        database.execute("CREATE TABLE orders (price)")
    own = pd.DataFrame({"thing": [object(), object()], "size": [1, 2]})
    with_background = masking_game(model, X, background=BACKGROUND)
    for call, message in [
        (lambda: explain(pytest.fail, cache=path, random_state=None), "needs a `random_state`"),
        (lambda: ConformalExplainer(model, cache=path, random_state=None), "needs a `random_s"),
        (lambda: explain(pytest.fail, cache=True), "must be the path"),
        (lambda: explain(pytest.fail, cache=path.parent), "ordinary file"),
        (lambda: explain(pytest.fail, cache=path / "no" / "file"), "does not exist"),
        (lambda: explain(pytest.fail, cache=path.with_name("shop.db")), "of another kind"),
        (lambda: explain(pytest.fail, own, background=own, cache=path), "by its content"),
        (lambda: cpshap.explain(Amounts(pytest.fail), [object()], cache=path), "by its content"),
        (lambda: cpshap.explain(with_background, X, cache=path), "own background"),
    ]:
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
            call()


@pytest.mark.parametrize("method", ["surrogate", "adaptive"])
def test_a_new_explainer_replays_fit_and_calibrate(method, path):
    def calibrated(function, cache):
        explainer = ConformalExplainer(function, method=method, cache=cache, progress=False)
        return explainer.fit(X[:120, :5]).calibrate(X[120:150, :5])

    counter = Recorder(model)
    whole = calibrated(counter, None)
    calls = sum(counter.sizes)
    with pytest.raises(ConnectionError):
        calibrated(Recorder(model, fails_after=0.8 * calls), path)
    mended = Recorder(model)
    explainer = calibrated(mended, path)
    assert sum(mended.sizes) < 0.2 * calls + 4096 + 2 * CHECKS
    assert_same(*(each.explain(X[200:220, :5], 0.99) for each in (explainer, whole)))


def test_calibrate_finds_what_evaluate_paid_for(path):
    counter = Recorder(model)
    explainer = ConformalExplainer(counter, background=BACKGROUND, steps=False, cache=path)
    explainer.fit(X[:100]).calibrate(X[100:130]).evaluate(X[200:300], min_similarity=0.99)
    counter.sizes.clear()
    explainer.calibrate(X[200:300])
    assert sum(counter.sizes) < CHECKS
