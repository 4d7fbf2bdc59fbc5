"""The lab's handout: its data, its checks and what it shows. tests/site runs it in its page."""

import contextlib
import io
import linecache
import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from lab_answers import RIGHT, WRONG, wrong

from cpshap.experiment import prepare
from publishing import ROOT, notebooks

N_CHECKS = 8  # Step 5 has two.


@pytest.fixture(scope="module")
def handout():
    return notebooks.generate(ROOT, solutions=False)["lab.ipynb"]


def with_answers(handout, answers):
    """Each code cell's tags and source."""
    answers = iter(answers)
    cells = [cell for cell in handout.cells if cell.cell_type == "code"]
    tags = [cell.metadata.get("tags", []) for cell in cells]
    return [
        (own, next(answers, cell.source) if "answer" in own else cell.source)
        for own, cell in zip(tags, cells, strict=True)
    ]


def run(cells, names=None):
    names = {} if names is None else names
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for number, (_, source) in enumerate(cells):
            file = f"cell {number}"
            linecache.cache[file] = (0, None, source.splitlines(), file)
            exec(compile(source, file, "exec"), names)
    return printed.getvalue(), names


def test_it_is_small_and_runs_unanswered_with_numpy_alone(handout, tmp_path):
    assert len(nbformat.writes(handout)) < 1_000_000
    guard = """import sys
class OnlyNumpy:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {"numpy", *sys.stdlib_module_names}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, OnlyNumpy())"""
    script = "\n".join([guard, *(source for _, source in with_answers(handout, []))])
    (tmp_path / "lab.py").write_text(script, encoding="utf-8")
    done = subprocess.run([sys.executable, "lab.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == "" and done.stdout.count("Not yet. Write the function") == N_CHECKS


def test_the_data_are_the_models_outputs(handout):
    lab = run(with_answers(handout, []))[1]["lab"]
    _, model = prepare("abalone")
    base = model.predict_proba(np.zeros((1, 10)))[0, 1]
    for name in ("train", "calibration", "test", "shifted"):
        rows = lab.rows(name)
        assert rows.output == pytest.approx(model.predict_proba(rows.features)[:, 1], abs=1e-5)
        for values in (rows.true, rows.fast):
            assert values.sum(axis=1) == pytest.approx(rows.output - base, abs=1e-5)
    row = lab.rows("test").features[[3]]
    masked = model.predict_proba(row * np.isin(range(10), [1, 6, 9]))[0, 1]
    assert lab.game(3)({1, 6, 9}) == pytest.approx(masked, abs=1e-5)


def test_right_answers_pass_and_show_the_promise_kept_broken_and_mended(handout):
    printed, names = run(with_answers(handout, RIGHT))
    assert printed.count("Right.") == N_CHECKS and "Not yet" not in printed
    assert names["values"] == pytest.approx(names["test"].true[0], abs=1e-6)
    found = re.findall(r"(\S+) +coverage +([\d.]+)%  width ([\d.]+)", printed)
    coverage = {name: float(share) for name, share, _ in found}
    width = {name: float(size) for name, _, size in found}
    assert coverage.pop("shifted") < 70 and len(coverage) == 5
    assert all(92 < share < 98 for share in coverage.values())
    assert width["shifted"] < width["usual"] < width["recalibrated"]


@pytest.mark.parametrize(("step", "old", "new", "hint"), WRONG)
def test_a_mistake_gets_its_hint_and_the_lab_goes_on(handout, step, old, new, hint):
    answers = [*RIGHT[: step - 1], wrong(step, old, new), *RIGHT[step:]]
    printed, _ = run(with_answers(handout, answers))
    [said] = re.findall(r"Not yet\.(.*?)Until it is right", printed, re.DOTALL)
    assert hint in said and printed.count("Right.") == N_CHECKS - 1


def test_no_check_reads_a_variable_that_a_student_may_use_again(handout):
    cells = with_answers(handout, RIGHT)
    _, names = run(cells)
    visible = "\n".join(source for tags, source in cells if not tags)
    assigned = set(compile(visible, "", "exec").co_names) & set(names) - {"np", "lab"}
    assert {"train", "errors", "margin"} <= assigned
    names.update(dict.fromkeys(assigned, "junk"))
    answers = [cell for cell in cells if "answer" in cell[0]]
    assert run(answers, names)[0].count("Right.") == N_CHECKS


def test_the_contest_scores_the_latest_function_and_says_whose_it_is(handout):
    _, names = run(with_answers(handout, RIGHT))
    entry = 'contest(lab.whose("difficulty"), lab.difficulty)'
    same = "contest('same', lambda rows, predicted: 1 + 0 * predicted)"
    printed, _ = run([([], f"difficulty = lambda rows, y: 1 + 0 * y\n{entry}\n{same}")], names)
    _, yours, rival = (line.split() for line in printed.splitlines())
    assert yours == ["yours", *rival[1:]]
    printed, _ = run([([], f"difficulty = lambda rows, y: -y\n{entry}")], names)
    assert printed.splitlines()[-1].startswith("ours")
