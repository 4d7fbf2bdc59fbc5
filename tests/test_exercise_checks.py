"""The check of each exercise accepts right answers in any form, and only those."""

import copy
import re
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path
from symtable import symtable
from types import CodeType, FunctionType

import jupytext
import numpy as np
import pytest

from cpshap import ConformalExplainer
from cpshap.method import Method
from cpshap.report.checks import agree, check

ROOT = Path(__file__).parents[1]

# See exercise_answers/__init__.py for what these files hold.
FILES = sorted(ROOT.glob("tests/exercise_answers/chapter_*.py"))
ANSWERS = [import_module(f"exercise_answers.{file.stem}") for file in FILES]
RIGHT = [answer for chapter in ANSWERS for answer in chapter.RIGHT]
WRONG = [answer for chapter in ANSWERS for answer in chapter.WRONG]
UNREADABLE = [answer for chapter in ANSWERS for answer in chapter.UNREADABLE]
NAMES = {label: names for chapter in ANSWERS for label, names in chapter.NAMES.items()}
LABELS = sorted(NAMES)
JUNK = object()


@cache
def cells_of(number):
    return jupytext.read(next(ROOT.glob(f"chapters/{number}_*.py"))).cells


def tagged(number, tag):
    """Each code cell with `tag`, after the label of the exercise that it follows."""
    label = None
    for cell in cells_of(number):
        if "{exercise}" in cell.source:
            label = re.search(r":label: (\S+)", cell.source)[1]
        elif cell.cell_type == "code" and tag in cell.metadata.get("tags", []):
            yield label, cell.source


def number_of(label):
    return label.split("-")[1]


def source_of(label, tag):
    found = [source for its, source in tagged(number_of(label), tag) if its == label]
    assert found, f"{label} has no {tag} cell"
    return "\n".join(found)


@cache
def defined_in(number):
    """The names that any cell of a chapter defines, folded or not."""
    code = "\n".join(cell.source for cell in cells_of(number) if cell.cell_type == "code")
    symbols = symtable(code, number, "exec").get_symbols()
    return {name.get_name() for name in symbols if name.is_assigned() or name.is_imported()}


def read_by(thing, names):
    """The global names that the student's functions in `thing` read, directly or in turn."""
    found, waiting = set(), [thing]
    while waiting:
        match waiting.pop():
            case FunctionType() as function if function.__globals__ is names:
                waiting.append(function.__code__)
            case CodeType() as code:
                new = set(code.co_names) - found
                found |= new
                waiting += [*code.co_consts, *map(names.get, new)]
            case list() | tuple() | set() as several:
                waiting += several
    return found


@pytest.fixture(scope="module")
def one_fit():
    """Chapter 7's check fits a `Method` of its own, which comes out the same each time."""
    fit, fits = Method.fit, {}

    def fit_once(method, rows):
        key = method.seed, np.asarray(rows).tobytes(), method.game.output(rows).tobytes()
        if key not in fits:
            fits[key] = fit(method, rows)
        vars(method).update(copy.copy(vars(fits[key])), calibration=None)
        return method

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Method, "fit", fit_once)
        yield


@pytest.fixture(scope="module")
def chapter(small_surrogates, one_fit):
    """The names that a chapter's unfolded cells define. An answer may recalibrate an explainer."""

    @cache
    def run(number):
        names = {}
        for cell in cells_of(number):
            if cell.cell_type == "code" and not cell.metadata.get("tags"):
                exec(cell.source, names)
        return names

    return lambda number: {
        name: copy.copy(value) if isinstance(value, ConformalExplainer) else value
        for name, value in run(number).items()
    }


@pytest.fixture
def verdict(chapter, capsys):
    """What a check says once the student has answered, and has used every other name again."""

    def said(label, answer):
        if isinstance(answer, tuple):
            solution = source_of(label, "solution")
            assert answer[0] in solution
            answer = solution.replace(*answer)
        names = chapter(number_of(label))
        exec(answer, names)
        kept = NAMES[label] | read_by([names.get(name) for name in NAMES[label]], names)
        others = (defined_in(number_of(label)) | set(names)) - kept - {"__builtins__"}
        names.update(dict.fromkeys(others, JUNK))
        before = dict(names)
        capsys.readouterr()

        exec(source_of(label, "check"), names)

        changed = [name for name in names if names[name] is not before.get(name)]
        assert [name for name in changed if not name.startswith("check_")] == []
        printed = capsys.readouterr().out
        return " ".join(re.search(r"^(Right|Not |Cannot read).*", printed, re.M | re.S)[0].split())

    return said


@pytest.mark.parametrize("label", LABELS)
def test_the_solution_passes_and_a_blank_does_not(verdict, label):
    assert verdict(label, source_of(label, "solution")).startswith("Right. ")
    assert verdict(label, "").startswith("Not answered yet: define `")


@pytest.mark.parametrize(("label", "answer"), RIGHT)
def test_a_right_answer_passes_however_it_is_written(verdict, label, answer):
    assert verdict(label, answer).startswith("Right. ")


@pytest.mark.parametrize(("label", "answer", "hint"), WRONG)
def test_a_plausible_mistake_gets_its_hint(verdict, label, answer, hint):
    said = verdict(label, answer)
    assert said.startswith("Not yet.") and hint in said


@pytest.mark.parametrize(("label", "answer", "form"), UNREADABLE)
def test_an_unreadable_answer_is_told_the_form(verdict, label, answer, form):
    said = verdict(label, answer)
    assert said.startswith("Cannot read this answer yet.") and form in said


@pytest.mark.parametrize(("answers", "fewest"), [(RIGHT, 3), (WRONG, 1), (UNREADABLE, 1)])
def test_every_check_is_tried_on_each_kind_of_answer(answers, fewest):
    counts = Counter(label for label, *_ in answers)
    assert [label for label in LABELS if counts[label] < fewest] == []


def test_every_check_of_a_chapter_has_answers_here():
    numbers = [file.name[:2] for file in ROOT.glob("chapters/[0-9][0-9]_*.py")]
    assert {label for number in numbers for label, _ in tagged(number, "check")} == set(LABELS)


@pytest.mark.parametrize("label", LABELS)
def test_the_exercise_states_the_names_that_its_check_reads(label):
    cells = cells_of(number_of(label))
    exercise = next(cell.source for cell in cells if f":label: {label}\n" in cell.source)
    assert [name for name in NAMES[label] if not re.search(rf"`{name}[`(]", exercise)] == []


@pytest.mark.parametrize("start", [500, 700, 900, 1100, 1300])
def test_the_fault_of_chapter_12_breaks_the_guarantee_on_any_rows(chapter, start):
    names, solution = chapter("12"), source_of("ex-12-shift", "solution")
    assert "500:700" in solution
    exec(solution.replace("500:700", f"{start}:{start + 200}"), names)
    before, after = names["before"], names["after"]
    assert not before["holds"] and before["coverage"] < 0.7
    assert after["coverage"] > 0.8 and after["mean_width"] > before["mean_width"]


def test_an_answer_that_breaks_its_check_gets_no_hint(capsys):
    check({"Add the third.": lambda: np.ones(2) == np.ones(3)})
    said = capsys.readouterr().out
    assert said.startswith("Cannot read") and "third" not in said


def test_agree_prints_the_gap(capsys):
    agree([1, 2], [1, 2.01], tolerance=0.1)
    assert "0.01" in capsys.readouterr().out


@pytest.mark.parametrize("other", [2.01, np.nan])
def test_agree_refuses_a_gap_or_a_nan(other):
    with pytest.raises(AssertionError, match="differ"):
        agree([1, 2], [1, other])
