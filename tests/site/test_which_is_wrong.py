"""The game "Which explanation is wrong?", played in Chromium."""

import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from publishing.browser import visit

PAGE = "chapters/07_difficulty"
GAMES = 5
NUMBER = r"-?\d\.\d+"

# What each drawn mark stands for, as a screen reader is told it.
_MARKS = """(chart, kind) => [...chart.querySelectorAll(`[aria-roledescription="${kind}"]`)].map(
  (mark) => Object.fromEntries(
    mark.getAttribute("aria-label").replaceAll("−", "-").split("; ").map((one) => one.split(": "))
  )
)"""


def open_game(browser, site, **screen):
    tab = browser.new_page(**screen)
    tab.route(lambda url: not url.startswith(site), lambda route: route.abort())
    visit(tab, f"{site}{PAGE}.html")
    frame = tab.locator("iframe[title^='A game']")
    frame.scroll_into_view_if_needed()
    return tab, frame.content_frame


def drawn(game):
    """The bars of each kind, with a line for X and one for Y; the intervals; and the dots."""
    bars = game.locator("#chart").evaluate(_MARKS, "bar")
    values = {
        kind: np.reshape(
            [float(bar["Shapley value"]) for bar in bars if bar.get("kind") == kind], (2, -1)
        )
        for kind in ("Fast", "True")
    }
    similarity = "Similarity to the true values"
    ends = [[float(bar[similarity]), float(bar["upper"])] for bar in bars if "upper" in bar]
    dots = [float(dot[similarity]) for dot in game.locator("#chart").evaluate(_MARKS, "circle")]
    return values["Fast"], values["True"], np.ravel(ends), dots


def spoken(game):
    return [float(one) for one in re.findall(NUMBER, game.locator("#readout").inner_text())]


def test_a_whole_game_by_keyboard_keeps_a_true_score(browser, site):
    tab, game = open_game(browser, site)
    readout, scores, seen = game.locator("#readout"), [0, 0], set()
    game.get_by_role("button", name="X is wrong").focus()
    for turn in range(10):
        has_help = turn >= 5
        expect(readout).to_contain_text(re.compile(f"Round {turn + 1} of 10.*Which is wrong"))
        fast, true, ends, dots = drawn(game)
        assert (fast.shape, true.size, dots, len(ends)) == ((2, 10), 0, [], 4 * has_help)
        if has_help:
            assert spoken(game) == pytest.approx(ends, abs=0.001)
        seen.add(fast.tobytes())

        pick = turn % 2
        for key in ["Tab"] * pick + ["Enter"]:
            tab.keyboard.press(key)
        expect(readout).to_contain_text("similarity is")
        same, true, _, dots = drawn(game)
        lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(true, axis=1)
        cosines = (fast * true).sum(axis=1) / lengths
        assert np.array_equal(same, fast)
        assert spoken(game) == pytest.approx(cosines, abs=0.003)
        assert dots == pytest.approx(cosines, abs=0.003)
        assert min(dots) <= 0.9 <= max(dots)

        wrong = cosines.argmin()
        scores[has_help] += int(pick == wrong)
        expect(readout).to_contain_text(
            f"{'Yes' if pick == wrong else 'No'}, {'XY'[wrong]} is wrong."
        )
        expect(readout).to_contain_text(
            f"Score: {scores[0]} of {min(turn + 1, 5)} without intervals, "
            f"{scores[1]} of {max(turn - 4, 0)} with."
        )
        for key in ["Tab"] * (2 - pick) + ["Space", "Shift+Tab", "Shift+Tab"]:
            tab.keyboard.press(key)

    expect(readout).to_contain_text(re.compile("Round 1 of 10.*0 of 0 without intervals, 0 of 0"))
    assert len(seen | {drawn(game)[0].tobytes()}) == 11


def test_on_a_phone_a_round_can_be_neither_skipped_nor_answered_twice(browser, site):
    phone = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}
    _, game = open_game(browser, site, **phone)
    readout = game.locator("#readout")
    game.get_by_role("button", name="Next").click(force=True)
    game.get_by_role("button", name="X is wrong").click()
    expect(readout).to_contain_text(re.compile("Round 1 of 10.*similarity is"))
    answered = readout.inner_text()
    for side in "XY":
        game.get_by_role("button", name=f"{side} is wrong").click(force=True)
    assert readout.inner_text() == answered
    assert game.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")


def test_picking_the_lower_interval_scores_what_the_page_says(browser, site, folder):
    _, game = open_game(browser, site)
    readout, wins = game.locator("#readout"), []
    for turn in range(GAMES * 10):
        expect(readout).to_contain_text(re.compile(f"Round {turn % 10 + 1} of 10.*Which is wrong"))
        ends = drawn(game)[2]
        side = "Y" if len(ends) and ends[2] < ends[0] else "X"
        game.get_by_role("button", name=f"{side} is wrong").press("Enter")
        expect(readout).to_contain_text("similarity is")
        if len(ends):
            wins.append("Yes, " in readout.inner_text())
        game.get_by_role("button", name="Next").press("Enter")

    chapter = (folder / f"{PAGE}.html").read_text(encoding="utf-8")
    prose = BeautifulSoup(chapter, "html.parser").text
    score = f"{sum(wins)} of the {len(wins)} rounds"
    assert f"wins {score}" in prose
    expect(game.locator("#chart")).to_contain_text(score)

    wrong, good, rate = re.search(r"(\d+) wrong and (\d+) good .*? wins (\d+%)", prose).groups()
    pairs = int(wrong) * int(good)
    expect(game.locator("#chart")).to_contain_text(f"{rate} of all {pairs:,} possible pairs")
