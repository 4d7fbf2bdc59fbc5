"""The deck's Markdown, and its agreement with the lecture plan and with Chapter 2's band."""

import ast
import re
from itertools import groupby, permutations

import numpy as np
import pytest
from bs4 import BeautifulSoup

from publishing import ROOT, slides


def rendered(source):
    return BeautifulSoup(slides.deck(source, ROOT), "html.parser").select(".slides > section")


@pytest.fixture(scope="module")
def lecture():
    return rendered(slides.FIGURE.sub("", (ROOT / "book/slides.md").read_text(encoding="utf-8")))


def test_notes_are_kept_apart_from_what_the_class_sees():
    [slide] = rendered("## Title\n\nShown.\n\nNotes: Said.\n\nSaid *too*.\n")
    assert slide.select_one("aside.notes").extract().text.split() == ["Said.", "Said", "too."]
    assert slide.text.split() == ["Title", "Shown."]


def test_markdown_leaves_maths_as_it_is():
    [slide] = rendered(r"Take $a^*<b^*$." "\n\n" r"$$\{c\}\,d$$")
    assert slide.text.split() == ["Take", r"\(a^*<b^*\).", r"\[\{c\}\,d\]"]


def test_every_slide_has_notes_that_place_it_in_the_plan_and_in_its_order(lecture):
    page = (ROOT / "book/instructors.md").read_text(encoding="utf-8")
    plan = page.partition("## The lecture")[2].partition("\n## ")[0]
    minutes = []
    for slide in lecture:
        start = re.match(r"Minutes (\S+)\. \w", slide.aside.text)
        assert start, slide.text
        minutes.append(start[1])
    assert [span for span, _ in groupby(minutes)] == re.findall(r"^\| (\d\S+)", plan, re.MULTILINE)


def test_the_bands_tables_are_chapter_twos_game(lecture):
    chapter = (ROOT / "chapters/02_shapley_value.py").read_text(encoding="utf-8")
    earnings = ast.literal_eval(re.search(r"^earnings = (\{[^}]*\})", chapter, re.MULTILINE)[1])
    players = max(earnings, key=len)
    paid = {}
    for order in permutations(players):
        so_far = [earnings[tuple(sorted(order[:count]))] for count in range(len(order) + 1)]
        paid[", ".join(order)] = [np.diff(so_far)[order.index(who)] for who in players]
    paid["Average"] = list(np.mean(list(paid.values()), axis=0))
    worths = {", ".join(line_up) or "Nobody": [worth] for line_up, worth in earnings.items()}
    typed = {}
    for row in (row for slide in lecture for row in slide.select("tbody tr") if "£" in row.text):
        label, *pounds = (cell.text for cell in row.select("td"))
        typed[label, len(pounds)] = [int(amount.removeprefix("£")) for amount in pounds]
    expected = [*worths.items(), *paid.items()]
    assert typed == {(label, len(pounds)): pounds for label, pounds in expected}
