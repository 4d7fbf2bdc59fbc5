"""A call leaves nothing behind in the user's process, and needs nothing of it."""

import copy
import gc
import os
import pickle
import pickletools
import shutil
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import Recorder, numeric_table

import cpshap
from cpshap import ConformalExplainer

pytestmark = pytest.mark.usefixtures("small_surrogates")
X = numeric_table(200, 5)[0]


def model(rows):
    return np.tanh(rows.f0 * rows.f1 + 2 * rows.f2 + rows.f4)


@pytest.fixture
def explainer():
    unfitted = ConformalExplainer(Recorder(model), background=X[:5], progress=False)
    return unfitted.fit(X[:100]).calibrate(X[100:130])


def test_a_failure_names_the_cache_and_leaves_nothing_behind():
    options = {"background": X[:5], "progress": False}
    before = cpshap.explain(model, X, **options)
    failing = Recorder(model, fails_after=before.total_calls / 2)
    with pytest.raises(ConnectionError, match="cache="):  # `match` also reads the notes.
        cpshap.explain(failing, X, **options)
    watch = weakref.ref(failing)
    del failing
    gc.collect()
    assert watch() is None
    after = cpshap.explain(model, X, **options)
    assert after.total_calls == before.total_calls and (after.values == before.values).all()


def test_pickling_and_copying_call_no_model(explainer):
    expected = explainer.explain(X[130:], 0.99).to_frame()
    explainer.model.sizes.clear()
    twice_pickled = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(explainer))))
    copies = [twice_pickled, copy.deepcopy(explainer), copy.copy(explainer)]
    assert repr(copies) and not any(each.model.sizes for each in copies)
    for each in copies:
        pd.testing.assert_frame_equal(each.explain(X[130:], 0.99).to_frame(), expected)


def test_a_pickle_of_a_changed_model_opens_and_refuses_to_explain(explainer):
    explainer.model.model = first_column
    opened = pickle.loads(pickle.dumps(explainer))
    assert opened.model.model is first_column
    with pytest.raises(ValueError, match="has been refitted"):
        opened.explain(X[130:])
    assert len(opened.fit(X[:50]).calibrate(X[50:80]).explain(X[130:])) == 70


def first_column(rows):
    return rows.f0


def test_a_pickle_names_no_inner_class(explainer):
    for each in (explainer, ConformalExplainer(model)):
        texts = {text for _, text, _ in pickletools.genops(pickle.dumps(each, protocol=2))}
        ours = {text for text in texts if isinstance(text, str) and text.startswith("cpshap")}
        assert ours == {"cpshap.explainer.interface ConformalExplainer"}


def test_values_follow_the_given_columns_from_every_entry_point(explainer):
    rows = X[130:140]
    options = {"background": X[:5], "progress": False}
    for values_of in [
        lambda some: explainer.explain(some).values,
        lambda some: explainer.explain(some).errors,
        explainer.reference,
        lambda some: cpshap.shapley_values(model, some, **options),
        lambda some: cpshap.explain(model, some, min_similarity=1, **options).values,
    ]:
        reordered = values_of(rows.iloc[:, [2, 0, 1, 4, 3]])
        np.testing.assert_allclose(reordered, values_of(rows)[:, [2, 0, 1, 4, 3]], atol=1e-12)
    backwards = X[130:].iloc[:, ::-1]
    assert explainer.explain(backwards).players() == list(backwards.columns)
    pd.testing.assert_series_equal(explainer.evaluate(backwards), explainer.evaluate(X[130:]))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="It needs a named pipe.")
def test_a_pipe_is_written_through_and_not_replaced(explainer, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    file = tmp_path / "file"
    reader = threading.Thread(target=lambda: file.write_bytes(pipe.read_bytes()), daemon=True)
    reader.start()
    explainer.save(pipe, with_rows=True)
    assert pipe.is_fifo()
    reader.join()
    loaded = ConformalExplainer.load(file, explainer.model)
    assert (loaded.explain(X[130:]).values == explainer.explain(X[130:]).values).all()


def test_damage_to_the_zip_directory_is_refused_or_harmless(explainer, tmp_path):
    path = tmp_path / "saved"
    explainer.save(path, with_rows=True)
    content = path.read_bytes()
    start = content.index(b"PK\x01\x02")
    errors = []
    for place in range(start, start + 24):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x61]) + content[place + 1 :])
        try:
            ConformalExplainer.load(path, explainer.model)
        except ValueError as error:
            errors.append(str(error))
    assert len(errors) > 12 and all("is damaged" in error for error in errors)


JOBS = """
import copy, multiprocessing, threading, numpy as np, cpshap
import cpshap.fastshap, cpshap.approximators.guided, cpshap.explainer.sizing
cpshap.fastshap.MAX_EPOCHS = 1
cpshap.approximators.guided.MIN_STEPS = 2
cpshap.explainer.sizing.CALLS_FOR_ONE_ROW = 200
X = np.random.default_rng(0).normal(size=(1500, 16))
def model(cells): return 1 / (1 + np.exp(cells[:, :3].prod(axis=1)))
def job(methods=("surrogate", "best", "knn")):
    cpshap.explain(model, X[:20], background=X[:20])
    for method in methods:
        explainer = cpshap.ConformalExplainer(model, method=method, baseline=0.0, steps=False)
        copy.deepcopy(explainer.fit(X[:60]).calibrate(X[60:80])).explain(X)
"""


def run(code, environment, folder=None):
    """In a new process, with a thread for each core."""
    kept = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    kept = {name: value for name, value in kept.items() if "CACHE" not in name}
    command = [sys.executable, "-c", JOBS + code]
    subprocess.run(command, env=kept | environment, cwd=folder, check=True, capture_output=True)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")
def test_a_forked_process_can_explain_after_its_parent_has():
    code = """
job(methods=())
assert multiprocessing.get_start_method(allow_none=True) is None
job()
assert threading.active_count() == 1
child = multiprocessing.get_context("fork").Process(target=job, daemon=True)
child.start()
child.join(timeout=120)
assert child.exitcode == 0
"""
    run(code, {})


def test_an_install_and_a_home_that_cannot_be_written_to(tmp_path):
    """Plain files stand where cache folders would go, since permissions do not stop root."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cpshap.__file__).parent, tmp_path / "cpshap", ignore=ignored)
    for marker in (tmp_path / "cpshap").rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    code = f"assert cpshap.__file__.startswith({str(tmp_path)!r}); job(methods=())"
    run(code, {"HOME": str(tmp_path / "home")}, folder=tmp_path)
