"""The experiment's results, and the cache and workers that must not change them."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

from cpshap import datasets
from cpshap.__main__ import main
from cpshap.difficulty import PAPER_METHODS
from cpshap.experiment import jobs, reproduce, run_one

ABALONE = datasets.load("abalone")
SMALL = replace(ABALONE, features=ABALONE.features[:300], target=ABALONE.target[:300], digest="s")
TASKS = [(SMALL, seed, {"methods": ("knn", "best")}) for seed in (0, 1, 2)]
COUNTER = """
calls = []

def count(dataset, seed, factor=1):
    calls.append(seed)
    return {"rows": len(dataset.target) * factor + seed}
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CPSHAP_CACHE", str(tmp_path / "mémoire cache"))
    return tmp_path / "mémoire cache"


@pytest.fixture(scope="module")
def expected():
    with jobs.one_thread():
        return summaries([run_one(data, seed, **settings) for data, seed, settings in TASKS])


@pytest.fixture
def counter(tmp_path, monkeypatch):
    (tmp_path / "counter.py").write_text(COUNTER)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("counter")
    del sys.modules["counter"]


def summaries(runs):
    return pd.concat([run.summary for run in runs], ignore_index=True)


def test_the_command_writes_the_papers_five_methods(tmp_path, capsys):
    out = tmp_path / "mes résultats" / "table.csv"
    assert main(["reproduce", "--datasets", "abalone", "--out", str(out)]) == 0
    results = pd.read_csv(out)
    assert tuple(results.method) == PAPER_METHODS and "abalone" in capsys.readouterr().out
    assert (results.n_calibration + results.n_test).eq(1671).all()
    assert results.coverage.between(0.91, 0.99).all() and results.mean_cosine.between(0.85, 1).all()
    assert results.mean_width.between(0.05, 0.6).all() and results.spearman.between(0.7, 1).all()
    pd.testing.assert_frame_equal(reproduce(["abalone", "abalone"]), results)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--datasets", "abalon"], "abalone, ada_prior"), (["--methods", "KNN"], "baseline, knn")],
)
def test_an_unknown_name_lists_the_known_ones_and_keeps_the_old_file(
    tmp_path, capsys, arguments, message
):
    out = tmp_path / "table.csv"
    out.write_text("old")
    assert main(["reproduce", *arguments, "--out", str(out)]) == 1
    assert message in capsys.readouterr().err
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]


def test_a_damaged_data_file_stops_the_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "churn.parquet").write_bytes(b"PAR1")
    monkeypatch.setenv("CPSHAP_DATA", str(tmp_path))
    assert main(["reproduce", "--out", str(tmp_path / "table.csv")]) == 1
    assert "churn.parquet" in capsys.readouterr().err


def test_a_method_does_not_depend_on_the_methods_beside_it(expected):
    with jobs.one_thread():
        reordered = run_one(SMALL, 0, ["best", "knn"]).summary
    assert reordered[::-1].reset_index(drop=True).equals(expected[:2])


def test_the_cache_is_keyed_on_data_settings_and_code(counter, tmp_path, monkeypatch):
    def computes(data=SMALL, seed=0, **settings):
        counter.calls.clear()
        [found] = jobs.run_tasks(counter.count, [(data, seed, settings)], 1)
        assert found == {"rows": len(data.target) * settings.get("factor", 1) + seed}
        return bool(counter.calls)

    module = tmp_path / "module"
    for folder in ("report", "recorded"):
        (module / folder).mkdir(parents=True)
    monkeypatch.setattr(jobs, "PACKAGE", module)
    monkeypatch.setattr(jobs, "RECORD", module / "recorded")
    assert computes() and not computes()
    assert computes(seed=1) and computes(factor=2) and computes(ABALONE)
    for source in ("conformal.py", "report/style.py", "report/table.csv", counter.__file__):
        (module / source).write_text("# edited")
        assert computes() and not computes()
    (module / "recorded" / "results.csv").write_text("written from the cache")
    assert not computes()


@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_cache_entry_cut_short_is_recomputed(counter, cache, share):
    first = jobs.run_tasks(counter.count, [(SMALL, 0, {})], 1)
    [entry] = cache.iterdir()
    os.truncate(entry, int(share * entry.stat().st_size))
    assert jobs.run_tasks(counter.count, [(SMALL, 0, {})], 1) == first and counter.calls == [0, 0]


def test_two_jobs_in_another_order_give_the_same_results(expected):
    assert summaries(jobs.run_tasks(run_one, TASKS[::-1], 2)[::-1]).equals(expected)


def test_a_killed_run_keeps_what_it_finished(expected, cache):
    program = "from test_experiment import *; jobs.run_tasks(run_one, TASKS, 1)"
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parent) as child:
        while child.poll() is None and not list(cache.glob("abalone-*")):
            time.sleep(0.01)
        child.kill()
    finished = {path: path.stat().st_mtime_ns for path in cache.glob("abalone-*")}
    assert child.returncode == -signal.SIGKILL and 0 < len(finished) < len(TASKS)
    assert summaries(jobs.run_tasks(run_one, TASKS, 1)).equals(expected)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_a_cluster_needs_no_shared_disk(expected, cache, tmp_path):
    elsewhere = tmp_path / "absent"
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(tmp_path / "dask"),
        env={"CPSHAP_DATA": str(elsewhere), "CPSHAP_CACHE": str(elsewhere)},
    ) as cluster:
        runs = jobs.run_tasks(run_one, TASKS, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= len(TASKS)
    assert summaries(runs).equals(expected)
    assert len(list(cache.iterdir())) == len(TASKS) and not elsewhere.exists()
