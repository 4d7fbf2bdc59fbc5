"""The check of each lab exercise accepts right answers in any form, and only those."""

import re
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path

import jupytext
import numpy as np
import pytest

from cpshap.report.checks import agree, check

ROOT = Path(__file__).parents[1]

# See exercise_answers/__init__.py for what these files hold.
FILES = sorted(ROOT.glob("tests/exercise_answers/chapter_*.py"))
ANSWERS = [import_module(f"exercise_answers.{file.stem}") for file in FILES]
RIGHT = [answer for chapter in ANSWERS for answer in chapter.RIGHT]
WRONG = [answer for chapter in ANSWERS for answer in chapter.WRONG]
UNREADABLE = [answer for chapter in ANSWERS for answer in chapter.UNREADABLE]
LABELS = sorted({label for label, *_ in RIGHT + WRONG})


@cache
def cells_of(number):
    return jupytext.read(next(ROOT.glob(f"chapters/{number}_*.py"))).cells


def source_of(label, tag):
    """The code with `tag` between an exercise and the next."""
    found, is_ours = [], False
    for cell in cells_of(label.split("-")[1]):
        if "{exercise}" in cell.source:
            is_ours = f":label: {label}\n" in cell.source
        elif is_ours and cell.cell_type == "code" and tag in cell.metadata.get("tags", []):
            found.append(cell.source)
    assert found, f"{label} has no {tag} cell"
    return "\n".join(found)


@pytest.fixture(scope="module")
def chapter(small_surrogates):
    """The names that a chapter's unfolded cells define."""

    @cache
    def run(number):
        names = {}
        for cell in cells_of(number):
            if cell.cell_type == "code" and not cell.metadata.get("tags"):
                exec(cell.source, names)
        return names

    return run


@pytest.fixture
def verdict(chapter, capsys):
    def said(label, answer):
        if isinstance(answer, tuple):
            solution = source_of(label, "solution")
            assert answer[0] in solution
            answer = solution.replace(*answer)
        exec(f"{answer}\n{source_of(label, 'check')}", dict(chapter(label.split("-")[1])))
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


def test_every_exercise_of_the_lab_plan_is_checked():
    plan = (ROOT / "book/instructors.md").read_text(encoding="utf-8")
    assigned = set(re.findall(r"ex-\d\d-[a-z-]+", plan))
    assert assigned and assigned <= set(LABELS)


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
