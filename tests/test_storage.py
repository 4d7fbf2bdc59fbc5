"""Saved explainers open whole, run no code, and are never half written."""

import copy
import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import time
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import mixed_table, numeric_table
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from cpshap import ConformalExplainer
from cpshap.approximators.growing import GrowingSample
from cpshap.explainer import judges
from cpshap.explainer.methods import METHODS, TRAINED_METHODS
from cpshap.explainer.saved import parts

FIXTURES = Path(__file__).parent / "fixtures"
X, SCORE = numeric_table(200, 14)


@pytest.fixture(scope="module")
def explainer(short_training):
    model = XGBClassifier(n_estimators=10).fit(X, SCORE > 0)
    return ConformalExplainer(model, 0.9, random_state=3).fit(X[:120]).calibrate(X[120:150])


@pytest.fixture
def saved(explainer, tmp_path):
    path = tmp_path / "mon modèle.cpshap"
    explainer.save(path)
    return path


def rewrite(path, **arrays):
    with np.load(path) as archive:
        changed = {**archive, **arrays}
    with path.open("wb") as file:
        np.savez(file, **changed)


def fixture_model(rows):
    """The model of the files in `fixtures`. Neither may ever change."""
    points = (rows.city == "Lund") * rows.age / 30 + rows.member * (rows.plan == "l")
    return np.tanh(points - rows.spend.fillna(9) / 40 + rows.visits.astype(float).fillna(1) / 4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("with_rows", [False, True])
def test_every_method_survives_a_round_trip(explainer, method, with_rows, tmp_path):
    original = explainer.with_method(method)
    original.save(tmp_path / "saved", with_rows=with_rows)
    rows = None if with_rows else X[:120]
    loaded = ConformalExplainer.load(tmp_path / "saved", explainer.model, rows=rows)
    before, after = (found.explain(X[180:], 0.9).to_frame() for found in (original, loaded))
    assert after.equals(before) and (loaded.method, loaded.confidence) == (method, 0.9)
    assert (
        loaded.calibrate(X[170:])
        .explain(X[:40])
        .to_frame()
        .equals(original.calibrate(X[170:]).explain(X[:40]).to_frame())
    )


def test_a_seed_that_was_drawn_at_random_is_saved(explainer, saved):
    original = ConformalExplainer(explainer.model, method="adaptive", random_state=None)
    original.fit(X[:120]).calibrate(X[120:150]).save(saved)
    expected = original.explain(X[180:], 0.999).to_frame()
    assert results_after_loading(saved, explainer.model).equals(expected)


def test_a_new_process_gives_identical_results_without_the_books_tools(explainer, saved, tmp_path):
    explainer.model.save_model(tmp_path / "model.json")
    X.to_parquet(tmp_path / "rows.parquet")
    program = """
import sys, pandas, xgboost, cpshap
model = xgboost.XGBClassifier()
model.load_model("model.json")
rows = pandas.read_parquet("rows.parquet")
explainer = cpshap.ConformalExplainer.load(sys.argv[1], model, rows=rows[:120])
explainer.explain(rows, 0.9).to_frame().to_parquet("out.parquet")
assert not {"sphinx", "jupytext", "altair", "openml", "shap", "cpshap.report"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, saved], cwd=tmp_path, check=True)
    assert pd.read_parquet(tmp_path / "out.parquet").equals(explainer.explain(X, 0.9).to_frame())


@pytest.mark.parametrize("method", TRAINED_METHODS)
def test_version_1_files_still_open_and_save_again(method, tmp_path):
    loaded = ConformalExplainer.load(FIXTURES / f"version1-{method}.cpshap", fixture_model)
    rows = pd.read_csv(FIXTURES / "version1-rows.csv")
    expected = pd.read_csv(FIXTURES / "version1-results.csv").query("method == @method")
    with pytest.raises(ValueError, match="with_rows=True"):  # It holds sampled cells.
        loaded.save(tmp_path / "again")
    loaded.save(tmp_path / "again", with_rows=True)
    for opened in (loaded, ConformalExplainer.load(tmp_path / "again", fixture_model)):
        found = opened.explain(rows, min_similarity=0.9).to_frame().astype(float)
        gaps = abs(found - expected[found.columns].to_numpy(float)).max()
        # That judge splits inside the rounding error of an SVD, which differs between libraries.
        assert gaps.pop("lower") <= (1e-4 if method == "kernel" else 1e-6) and gaps.max() <= 1e-6


@pytest.mark.parametrize("case", ["wide", "tree", "log-odds"])
def test_version_1_files_of_other_games_still_open(case):
    def wide(rows):
        return np.tanh(rows.f0 * rows.f1 + rows.f2 * rows.f3 * rows.f4) + rows.f5

    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, SCORE > 0)
    path = FIXTURES / f"version1-{case}.cpshap"
    loaded = ConformalExplainer.load(path, wide if case == "wide" else tree)
    expected = pd.read_csv(FIXTURES / "version1-numeric-results.csv").query("case == @case")
    found = loaded.explain(X[190:], min_similarity=0.99).to_frame().astype(float)
    np.testing.assert_allclose(found, expected[found.columns].astype(float), 0, 1e-6)
    with pytest.raises(ValueError, match="were given to `fit`"):
        loaded.calibrate(X[:140])


@pytest.mark.parametrize("case", ["default", "adaptive", "exp_prob"])
def test_version_2_files_still_open(case):
    loaded = ConformalExplainer.load(FIXTURES / f"version2-{case}.cpshap", fixture_model)
    rows = pd.read_csv(FIXTURES / "version1-rows.csv")
    expected = pd.read_csv(FIXTURES / "version2-results.csv").query("case == @case")
    found = loaded.explain(rows, 0.995, groups=rows.member).to_frame().astype(float)
    np.testing.assert_allclose(found, expected[found.columns].astype(float), 0, 1e-6)


def reads_codes(rows):
    return np.tanh(rows.plan.cat.codes * rows.age / 90 - rows.spend.fillna(9) / 40)


def reads_names(rows):
    return reads_codes(rows) + rows.name.str.len() / 9


def reads_polars(rows):
    visits = pl.col("visits").fill_null(0)
    return rows.select((pl.col("age") * pl.col("member") + visits // 2).sqrt())


def people():
    rows = mixed_table(260)[0]
    plans = np.where(rows.index % 128 == 0, "rare", rows.plan)
    return rows.assign(
        plan=pd.Categorical(plans, ["s", "rare", "m", "l"]),
        name=[f"Person {number}" for number in range(260)],
    )


@pytest.mark.parametrize("case", ["rare-category", "background", "polars"])
def test_version_2_files_of_other_tables_still_open_and_save_again(case, tmp_path):
    model, rows, given = {
        "rare-category": (reads_codes, people(), {}),
        "background": (reads_names, people(), {"background": people()[:5]}),
        "polars": (reads_polars, pl.from_pandas(people().drop(columns="name")), {}),
    }[case]
    loaded = ConformalExplainer.load(FIXTURES / f"version2-{case}.cpshap", model, **given)
    loaded.save(tmp_path / "again", with_rows=True)
    expected = pd.read_csv(FIXTURES / "version2-other-results.csv").query("case == @case")
    for opened in (loaded, ConformalExplainer.load(tmp_path / "again", model)):
        found = opened.explain(rows[254:], 0.99).to_frame().astype(float)
        np.testing.assert_allclose(found, expected[found.columns].astype(float), 0, 1e-6)


def test_a_version_2_file_keeps_its_refusals():
    path = FIXTURES / "version2-rare-category.cpshap"
    with pytest.raises(ValueError, match="guarantee no longer holds"):
        ConformalExplainer.load(path, reads_names)
    loaded = ConformalExplainer.load(path, reads_codes, rows=people()[:200])
    with pytest.raises(ValueError, match="'rare' of column 'plan'"):
        loaded.explain(people()[256:].astype({"plan": str}))
    with pytest.raises(ValueError, match="were given to `fit`"):
        loaded.calibrate(people()[:50])
    for background, message in [
        (None, "pass `background=`"),
        (people()[1:6], "any background given"),
    ]:
        with pytest.raises(ValueError, match=message):
            path = FIXTURES / "version2-background.cpshap"
            ConformalExplainer.load(path, reads_names, background=background)


def test_a_version_2_file_keeps_the_output_that_it_was_calibrated_for():
    """That release took this model's margin for its log-odds, which are twice as large."""
    rows = X.iloc[:, :3].assign(f0=np.sign(X.f0))
    model = GradientBoostingClassifier(loss="exponential", n_estimators=150, random_state=0)
    loaded = ConformalExplainer.load(FIXTURES / "version2-margin.cpshap", model.fit(rows, X.f0 > 0))
    np.testing.assert_allclose(loaded.explain(rows).output, model.decision_function(rows), 1e-5)


def test_a_pickle_of_version_2_still_opens():
    loaded = pickle.loads((FIXTURES / "version2.pickle").read_bytes())
    found = loaded.explain(numeric_table(200, 6)[0][194:], 0.99).to_frame().astype(float)
    expected = pd.read_csv(FIXTURES / "version2-pickle-results.csv").astype(float)
    np.testing.assert_allclose(found, expected, 0, 1e-6)


@pytest.mark.parametrize("version", [2, 3])
def test_an_older_pickle_that_was_not_fitted_still_opens(version):
    loaded = pickle.loads((FIXTURES / f"version{version}-not-fitted.pickle").read_bytes())
    assert "not fitted" in repr(loaded) and b"paid" not in pickle.dumps(loaded)
    loaded.model = attrgetter("f0")
    loaded.method = "adaptive"
    assert len(loaded.fit(X[:30]).calibrate(X[30:60]).explain(X[60:62])) == 2


def edit_parts(path, change):
    """Call `change` on each stored part in the file's header."""

    def visit(item):
        if "part" in item:
            change(item)
        return item

    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes(), object_hook=visit)
    rewrite(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8))


def results_after_loading(path, model):
    return ConformalExplainer.load(path, model, rows=X[:120]).explain(X[180:], 0.999).to_frame()


@pytest.mark.parametrize("method", ["best", "knn", "exp_prob", "adaptive"])
def test_no_default_of_the_code_changes_a_loaded_explainer(explainer, method, saved, monkeypatch):
    original = explainer.with_method(method)
    original.save(saved)
    before = original.explain(X[180:], 0.999).to_frame()
    for place in parts.PARTS.values():
        constructor = resolve_name(f"cpshap.{place}").__init__
        defaults = constructor.__defaults__ or ()
        doubled = [2 * value if type(value) in (int, float) else value for value in defaults]
        monkeypatch.setattr(constructor, "__defaults__", tuple(doubled))
    assert results_after_loading(saved, explainer.model).equals(before)

    def forget_a_constant(part):
        for name in ("seed", "power", "gamma", "floor"):
            part["fields"].pop(name, None)

    edit_parts(saved, forget_a_constant)
    try:
        assert not results_after_loading(saved, explainer.model).equals(before)
    except ValueError as error:
        assert "does not give the results that it gave" in str(error)


def test_fields_are_read_by_name(explainer, saved):
    edit_parts(saved, lambda part: part.update(fields=dict(reversed(part["fields"].items()))))
    expected = explainer.explain(X[180:], 0.999).to_frame()
    assert results_after_loading(saved, explainer.model).equals(expected)


@pytest.fixture
def new_sample(monkeypatch):
    """Call it for a later release, whose growing sample takes other steps."""

    def release():
        monkeypatch.setattr(GrowingSample, "VERSION", GrowingSample.VERSION + 1)
        monkeypatch.setattr(GrowingSample, "sizes", lambda self, game: [3, 5])

    return release


def test_when_the_later_steps_are_gone_a_doubtful_row_gets_the_reference(
    explainer, saved, new_sample
):
    plain = explainer.explain(X[150:])
    threshold = np.median(plain.similarity).round(2)
    before = explainer.explain(X[150:], threshold)
    stopped_at_once = before.calls == plain.calls
    assert stopped_at_once.any() and (~stopped_at_once & ~before.recomputed).any()
    new_sample()
    loaded = ConformalExplainer.load(saved, explainer.model, rows=X[:120])
    loaded.save(saved)
    for opened in (loaded, ConformalExplainer.load(saved, explainer.model, rows=X[:120])):
        assert opened.explain(X[150:]).to_frame().equals(plain.to_frame())
        assert np.array_equal(opened.explain(X[150:], threshold).recomputed, ~stopped_at_once)
    again = loaded.calibrate(X[120:150]).explain(X[150:], threshold)
    assert (~again.recomputed & (again.calls > plain.calls)).any()


@pytest.mark.parametrize("case", ["default", "adaptive"])
def test_a_version_2_file_outlives_its_steps(case, new_sample):
    rows = pd.read_csv(FIXTURES / "version1-rows.csv")
    path = FIXTURES / f"version2-{case}.cpshap"
    before = ConformalExplainer.load(path, fixture_model).explain(rows, groups=rows.member)
    new_sample()
    loaded = ConformalExplainer.load(path, fixture_model)
    after = loaded.explain(rows, groups=rows.member)
    if case == "adaptive":  # Its first step was the sample's too.
        assert after.exact.all()
    else:
        assert after.to_frame().equals(before.to_frame())
    strict = loaded.explain(rows, 0.9999, groups=rows.member)
    assert (strict.recomputed | (strict.calls == before.calls)).all() and strict.recomputed.any()


def test_a_network_of_another_version_is_refused(explainer, saved, monkeypatch):
    monkeypatch.setattr("cpshap.approximators.guided.ProbeNetwork.VERSION", 2)
    with pytest.raises(ValueError, match="version 1 of the probe network, and this cpshap has 2"):
        ConformalExplainer.load(saved, explainer.model, rows=X[:120])


@pytest.mark.parametrize("case", ["best", "adaptive", "surrogate"])
def test_version_3_files_still_open(case):
    rows = mixed_table(260)[0]
    given = {"rows": rows[:200]} if case != "adaptive" else {}
    loaded = ConformalExplainer.load(FIXTURES / f"version3-{case}.cpshap", fixture_model, **given)
    expected = pd.read_csv(FIXTURES / "version3-results.csv").query("case == @case")
    found = loaded.explain(rows[250:], 0.99).to_frame().astype(float)
    np.testing.assert_allclose(found, expected[found.columns].astype(float), 0, 1e-6)
    with pytest.raises(ValueError, match="were given to `fit`"):
        loaded.calibrate(rows[:50])


def fixture_tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, SCORE > 0)


def fires_for_few(rows):
    return np.maximum(rows.f0 - 1, 0) * (1 + np.tanh(rows.sum(axis=1)))


@pytest.mark.parametrize("name", ["version3-tree", "version3-zeros", "version4-zeros"])
def test_files_keep_their_fast_values_intervals_and_bars(name):
    """In version 3, a tree's reference was a sample, and rows with no effect took every step."""
    model = fixture_tree() if name.endswith("tree") else fires_for_few
    result = ConformalExplainer.load(FIXTURES / f"{name}.cpshap", model).explain(X[190:])
    found = np.column_stack([result.values, result.errors, result.lower, result.upper])
    np.testing.assert_allclose(found, np.loadtxt(FIXTURES / f"{name}.txt"), 0, 1e-6)


def test_a_change_in_the_code_is_noticed_on_loading(explainer, saved, monkeypatch):
    predict = judges.predict
    monkeypatch.setattr(judges, "predict", lambda *arguments: 1.1 * predict(*arguments))
    with pytest.raises(ValueError, match="does not give the results that it gave"):
        ConformalExplainer.load(saved, explainer.model, rows=X[:120])


@pytest.mark.parametrize("copier", [lambda e: pickle.loads(pickle.dumps(e)), copy.deepcopy])
def test_a_copy_gives_the_same_results(explainer, copier):
    assert (
        copier(explainer).explain(X, 0.99).to_frame().equals(explainer.explain(X, 0.99).to_frame())
    )
    fitted = copier(ConformalExplainer(explainer.model, method="adaptive").fit(X[:120]))
    assert len(fitted.calibrate(X[120:180]).explain(X[180:])) == 20


def test_a_pickle_holds_cells_that_a_file_cannot(tmp_path):
    rows = X.iloc[:60, :3].assign(key=[UUID(int=n) for n in range(60)], odd=Fraction(1, 3))
    original = ConformalExplainer(attrgetter("f0"), method="adaptive")
    original.fit(rows[:30]).calibrate(rows[30:])
    copied = pickle.loads(pickle.dumps(original))
    pd.testing.assert_frame_equal(copied.background_, original.background_)
    with pytest.raises(TypeError, match="convert Fraction cells"):
        original.save(tmp_path / "saved", with_rows=True)


def test_a_deep_copy_loses_nothing_and_has_a_model_of_its_own(explainer):
    original = copy.deepcopy(explainer)
    twin = copy.deepcopy(original)
    original.model.fit(X, SCORE < 0)
    expected = explainer.with_method("kernel").explain(X[180:], 0.99).to_frame()
    assert twin.with_method("kernel").explain(X[180:], 0.99).to_frame().equals(expected)


@pytest.mark.parametrize("baseline", [None, 0.0])
@pytest.mark.parametrize("method", ["kernel", "surrogate"])
def test_threads_get_the_single_threaded_result(explainer, saved, method, baseline):
    """Each has rows of its own, which stop at different steps, and its own count of calls."""

    def hidden(rows):
        return explainer.model.predict_proba(rows)[:, 1]

    model = hidden if method == "surrogate" else explainer.model
    original = ConformalExplainer(model, 0.8, baseline=baseline, method=method)
    original.fit(X[:120]).calibrate(X[120:160]).save(saved)
    batches = [X[start : start + 10] for start in range(160, 200, 10)]
    expected = [original.explain(rows, 0.99) for rows in batches]
    assert not all(result.recomputed.all() for result in expected)
    loaded = ConformalExplainer.load(saved, model, rows=X[:120])
    start = threading.Barrier(len(batches))

    def call(rows):
        start.wait()
        return loaded.explain(rows, 0.99)

    with ThreadPoolExecutor(len(batches)) as pool:
        for found, alone in zip(pool.map(call, batches), expected, strict=True):
            assert found.to_frame().equals(alone.to_frame())
            assert method == "kernel" or found.total_calls == alone.total_calls


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has other permissions")
def test_saving_over_a_file_respects_its_permissions(explainer, saved):
    saved.chmod(0o600)
    explainer.save(saved)
    assert saved.stat().st_mode & 0o777 == 0o600
    saved.chmod(0o400)
    with pytest.raises(PermissionError, match="read-only"):
        explainer.save(saved)


@pytest.mark.parametrize("with_rows", [False, True])
def test_unusual_columns_survive_a_round_trip(short_training, with_rows, tmp_path):
    rows = mixed_table(90)[0]
    rows = rows.assign(
        band=pd.cut(rows.age, 3),
        day=pd.date_range("2024-01-01", periods=90, tz="Europe/Stockholm"),
        odd=pd.Series([1, "a", 2.5] * 30, dtype=object),
        flag=rows.member.astype("boolean").mask(rows.age > 70),
        price=[Decimal(age) / 4 for age in rows.age.tolist()],
        vector=list(np.random.default_rng(0).normal(size=(90, 3))),
        month=pd.period_range("2020-01", periods=90, freq="M"),
        opens=[time(age % 24) for age in rows.age],
        wait=pd.to_timedelta(rows.age, "h"),
        tags=pd.array([["a", "b"], ["c"], None] * 30, pd.ArrowDtype(pa.list_(pa.string()))),
        empty=np.float32("nan"),
    ).rename(columns={"empty": 7})

    def model(some):
        return fixture_model(some) + some.band.cat.codes + some.day.dt.day * (some.odd == 1)

    original = (
        ConformalExplainer(model, background=rows[:4], reference_coalitions=64)
        .fit(rows[:40])
        .calibrate(rows[40:])
    )
    original.save(tmp_path / "saved", with_rows=with_rows)
    given = {} if with_rows else {"rows": rows[:40], "background": rows[:4]}
    loaded = ConformalExplainer.load(tmp_path / "saved", model, **given)
    pd.testing.assert_frame_equal(loaded.background_, original.background_)
    assert loaded.explain(rows).to_frame().equals(original.explain(rows).to_frame())
    with pytest.raises(ValueError, match="were given to `fit`"):
        loaded.calibrate(rows[:40])


@pytest.mark.parametrize(
    "other", [lambda rows: rows.f0, XGBClassifier(n_estimators=11).fit(X, SCORE > 0)]
)
def test_another_model_is_refused(saved, other):
    with pytest.raises(ValueError, match="guarantee no longer holds"):
        ConformalExplainer.load(saved, other, rows=X[:120])


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.999])
def test_a_file_cut_short_is_named(explainer, saved, share):
    os.truncate(saved, int(share * saved.stat().st_size))
    with pytest.raises(ValueError, match="mon modèle.cpshap .* cut short"):
        ConformalExplainer.load(saved, explainer.model, rows=X[:120])


def test_a_newer_format_is_named(explainer, saved):
    header = json.dumps({"format": "cpshap explainer", "version": 5})
    rewrite(saved, header=np.frombuffer(header.encode(), np.uint8))
    with pytest.raises(ValueError, match="mon modèle.cpshap has format version 5"):
        ConformalExplainer.load(saved, explainer.model, rows=X[:120])


def test_loading_runs_no_pickle(explainer, saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    rewrite(saved, array0=np.array([Trap()]))
    with pytest.raises(ValueError, match="damaged"):
        ConformalExplainer.load(saved, explainer.model, rows=X[:120])
    assert not (tmp_path / "sprung").exists()


def test_a_failed_save_keeps_the_old_file(explainer, saved, monkeypatch):
    def full_disk(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", full_disk)
    with pytest.raises(OSError, match="No space"):
        explainer.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_an_older_file_claims_no_error_bars_until_it_is_calibrated():
    loaded = ConformalExplainer.load(FIXTURES / "version1-best.cpshap", fixture_model)
    rows = pd.read_csv(FIXTURES / "version1-rows.csv")
    before = loaded.explain(rows)
    assert np.isinf(before.errors).all() and not before.certain_top().any()
    loaded.confidence = 0.9  # There are only 12 rows.
    assert np.isfinite(loaded.calibrate(rows).explain(rows).errors).all()
