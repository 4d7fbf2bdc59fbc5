"""The record: how it is written, what it holds, and how a build mixes it with what it computes."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cpshap import datasets
from cpshap.__main__ import main
from cpshap.difficulty import PAPER_METHODS
from cpshap.experiment import jobs, record, reproduce
from cpshap.experiment.measures import RECORDED_METHODS

ABALONE = datasets.load("abalone")
KEY = ["dataset", "seed"]


def cut(rows, **changes):
    return replace(
        ABALONE, features=ABALONE.features[:rows], target=ABALONE.target[:rows], **changes
    )


def run(folder, *arguments, seeds="0"):
    return main(["record", "--out", str(folder), "--jobs", "1", "--seeds", *seeds, *arguments])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def first(tmp_path_factory, short_training):
    """A record of two small datasets, one of them generated, and the cache that it left."""
    folder, cache = tmp_path_factory.mktemp("mon relevé"), tmp_path_factory.mktemp("cache")
    at_hand = {
        "abalone": cut(200, digest="a"),
        "electricity": cut(500, name="electricity", digest="e", source="fresh draw"),
    }
    with pytest.MonkeyPatch.context() as patch:
        use(patch, at_hand, cache)
        (folder / "benchmark_game.csv").write_text("kept")
        assert run(folder) == 0
    return folder, at_hand, cache


def use(patch, at_hand, cache):
    patch.setenv("CPSHAP_CACHE", str(cache))
    patch.setattr(datasets, "at_hand", lambda: list(at_hand))
    patch.setattr(datasets, "load", at_hand.get)
    patch.setattr(record.cpuinfo, "get_cpu_info", dict)  # It takes a second.


@pytest.fixture
def at_hand(first, monkeypatch):
    use(monkeypatch, copy := dict(first[1]), first[2])
    return copy


@pytest.fixture
def folder(first, at_hand, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "FOLDER", shutil.copytree(first[0], tmp_path / "record"))
    record._computed.cache_clear()
    yield record.FOLDER
    record._computed.cache_clear()


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(jobs, "_work", lambda *_: pytest.fail("A run was started."))


def test_a_second_run_gives_the_same_record_from_the_cache(folder, no_work):
    before = contents(folder)
    assert run(folder) == 0
    assert contents(folder) == before and before["benchmark_game.csv"] == b"kept"


def test_one_section_is_redone_alone(folder):
    before = contents(folder)
    assert run(folder, "--only", "seeds", seeds="0123") == 0
    changed = {name for name, content in contents(folder).items() if before.get(name) != content}
    assert changed == {"seeds.csv", "provenance.csv"}
    expected = reproduce(["abalone", "electricity"], [3], jobs=1, progress=False)
    pd.testing.assert_frame_equal(record.recorded("seeds"), expected, rtol=1e-5)
    seeds = record.recorded("provenance").set_index("section").seeds
    assert (seeds["results"], seeds["seeds"]) == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "seeds", "electricity", "message"),
    [
        ([], "0", None, "'results' would lose runs of electricity"),
        (["--only", "shift"], "0", None, "'shift' would lose runs of electricity"),
        ([], "1", {}, "would lose runs of abalone, electricity (seeds 0)"),
        ([], "0", {"digest": "other"}, "another copy of electricity"),
        (["--only", "studies"], "0", {"digest": "other", "source": "data folder"}, "another copy"),
        (["--only", "result"], "0", {}, "Choose from: results, seeds"),
    ],
)
def test_nothing_is_lost_or_mixed(
    folder, at_hand, no_work, capsys, arguments, seeds, electricity, message
):
    before, data = contents(folder), at_hand.pop("electricity")
    if electricity is not None:
        at_hand["electricity"] = replace(data, **electricity)
    assert run(folder, *arguments, seeds=seeds) == 1
    assert message in capsys.readouterr().err and contents(folder) == before


@pytest.mark.parametrize("out", ["results.csv", "results.csv/inside", "."])
def test_a_bad_folder_is_refused_before_any_work(at_hand, no_work, tmp_path, capsys, out):
    (tmp_path / "results.csv").write_text("my,own\n1,2\n")
    assert run(tmp_path / out, seeds="7") == 1
    assert str(tmp_path / out) in capsys.readouterr().err
    assert contents(tmp_path) == {"results.csv": b"my,own\n1,2\n"}


def test_a_build_recomputes_what_is_at_hand_and_labels_every_row(folder, at_hand):
    del at_hand["abalone"]
    assert set(record.table("results").origin) == {"recorded"}
    results = record.table("results", fresh_draw=True)
    assert results.origin.tolist() == [
        origin for origin in ("recorded", "computed (fresh draw)") for _ in RECORDED_METHODS
    ]
    assert np.allclose(results.mean_width, record.recorded("results").mean_width, rtol=1e-5)
    assert set(record.table("forms").origin) == {"recorded"}
    with pytest.raises(FileNotFoundError, match="no table 'form'.*forms"):
        record.table("form")


def test_the_studies_agree_with_the_results_where_they_overlap():
    results = record.recorded("results").query("seed == 0 and dataset != 'higgs'")
    by_method = results.set_index(["method", "dataset"])
    forms = record.recorded("forms").set_index(["form", "constant", "dataset"]).sort_index()
    for form, method in [(("Eq. 8", 1), "knn"), (("Eq. 13", 1), "knn_std")]:
        assert np.allclose(forms.mean_width[form], by_method.mean_width[method].sort_index())
    explainers = record.recorded("explainers").set_index(["explainer", "dataset"])
    assert np.allclose(explainers.mean_cosine["best"], by_method.mean_cosine["best"])
    for name, other, matched in [
        ("controls", "trust", "kept"),
        ("worst_tenth", "groups", "coverage"),
    ]:
        rows = record.recorded(other)
        rows = rows[rows.group == "worst tenth"] if "group" in rows else rows
        key = [column for column in record.recorded(name) if not column.startswith(matched)]
        # A learned judge magnifies the rounding of whichever processor recorded a section.
        both = record.recorded(name).merge(rows, on=key).query("method != 'best'")
        assert both.dataset.nunique() == 19
        assert np.allclose(both[f"{matched}_x"], both[f"{matched}_y"])


def test_a_guess_keeps_the_promise_by_keeping_rows_at_random():
    controls = record.recorded("controls").set_index(["rule", "dataset", "method", "threshold"])
    guess, bad = controls.loc["guess"], controls.loc["keep_all"].kept_and_bad
    assert np.allclose(guess.kept_and_bad, guess.kept * bad, atol=0.005)
    assert guess.kept_and_bad[bad > 0.1].mean() == pytest.approx(0.05, abs=0.003)


def test_the_record_has_ten_seeds_of_the_papers_methods_on_the_same_data():
    rows = pd.concat(map(record.recorded, ["results", "seeds"]))
    rows = rows[rows.method.isin(PAPER_METHODS) & (rows.dataset != "higgs")]
    assert not rows.duplicated([*KEY, "method"]).any() and len(rows) == 19 * 10 * 5
    assert (
        set(rows.seed) == set(record.SEEDS) and rows.groupby("dataset").digest.nunique().max() == 1
    )


@pytest.mark.parametrize(("text", "seeds"), [("", (0,)), ("2, 0 2", (2, 0))])
def test_the_builds_seeds_come_from_the_environment(monkeypatch, text, seeds):
    monkeypatch.setenv("CPSHAP_SEEDS", text)
    assert record.build_seeds() == seeds
