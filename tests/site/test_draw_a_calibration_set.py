"""Chapter 6's calibration sets: the pile, the curve and the sentence agree with other sources."""

import re
from collections import Counter
from math import comb

import numpy as np
import pytest
from playwright.sync_api import expect

from publishing import audit

TEST_ROWS, ROWS_A_BAR, MOST_DRAWS = 836, 7, 500


@pytest.fixture(scope="module")
def tab(running_browser, site):
    tab, faults = audit.open_page(running_browser, site, "chapters/06_conformal")
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture
def figure(tab):
    frame = tab.locator("#fig-draw-a-calibration-set iframe").element_handle()
    frame.scroll_into_view_if_needed()
    return frame.content_frame()


def said(figure, size, draws):
    """The latest, mean, lowest and highest coverage in percent, once that draw is shown."""
    readout = figure.locator("#readout")
    expect(readout).to_contain_text(f"With {size} calibration rows, draw {draws} covered")
    return [float(number) for number in re.findall(r"([\d.]+)%", readout.inner_text())]


def pile(figure):
    """Each bar's draws and its height in pixels. Bars are numbered from 100% leftwards."""
    bars = figure.eval_on_selector_all(
        ".mark-rect.role-mark path",
        "bars => bars.map(bar => [bar.getAttribute('aria-label'), bar.getBBox().height])",
    )
    draws, pixels = {}, {}
    for label, height in bars:
        right = float(re.search(r"right: ([\d.]+)", label)[1])
        bar = round((1 - right) * TEST_ROWS / ROWS_A_BAR)
        draws[bar], pixels[bar] = int(re.search(r"Draws: (\d+)", label)[1]), height
    return draws, pixels


def curve(figure):
    """The curve's height in pixels over each bar."""
    path = figure.get_attribute(".mark-line.role-mark path", "d")
    down = [float(piece.split(",")[-1]) for piece in re.split("[MCL]", path)[1:]]
    floor = figure.eval_on_selector(
        ".mark-rect.role-mark path", "bar => bar.getBBox().y + bar.getBBox().height"
    )
    return floor - np.array(down[::-1])


def chance_of_missing(missed, size):
    """By counting orders: the share with this many test scores above the bound."""
    rank = (size + 1) * 95 // 100
    below = comb(TEST_ROWS - missed + rank - 1, rank - 1)
    above = comb(missed + size - rank, size - rank)
    return below * above / comb(TEST_ROWS + size, size)


def test_draws_made_by_keyboard_pile_up_where_they_are_said_to(tab, figure):
    figure.get_by_role("radio", name="99", exact=True).press("ArrowLeft")
    figure.get_by_role("button", name="Start again").press("Enter")
    expect(figure.locator("#readout")).to_have_text("No draws yet.")
    assert pile(figure) == ({}, {})

    coverages = []
    for draws in range(1, 9):
        figure.get_by_role("button", name="Draw one").press("Space")
        latest, *so_far = said(figure, 39, draws)
        coverages.append(latest)
        expected = [np.mean(coverages), min(coverages), max(coverages)]
        assert so_far == pytest.approx(expected, abs=0.1)
    missed = [round((1 - coverage / 100) * TEST_ROWS) for coverage in coverages]
    assert pile(figure)[0] == Counter(rows // ROWS_A_BAR for rows in missed)

    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    said(figure, 39, 28)
    assert sum(pile(figure)[0].values()) == 28


@pytest.mark.parametrize("size", [19, 39, 99, 199, 799])
def test_a_full_pile_follows_the_exact_curve_and_the_text(tab, figure, size):
    figure.get_by_role("radio", name=str(size), exact=True).check()
    figure.get_by_role("button", name="Draw all").press("Enter")
    _, mean, _, _ = said(figure, size, MOST_DRAWS)
    assert mean == pytest.approx(95, abs=1)
    expect(figure.get_by_role("button", name="Draw one")).to_be_disabled()

    (draws, pixels), heights = pile(figure), curve(figure)
    assert sum(draws.values()) == MOST_DRAWS
    chances = np.array([chance_of_missing(missed, size) for missed in range(TEST_ROWS + 1)])
    by_bar = chances[: ROWS_A_BAR * len(heights)].reshape(-1, ROWS_A_BAR).sum(axis=1)
    pixels_a_draw = sum(pixels.values()) / MOST_DRAWS
    np.testing.assert_allclose(heights / pixels_a_draw, MOST_DRAWS * by_bar, atol=0.05)

    # Kolmogorov and Smirnov's distance, which luck exceeds once in a thousand.
    seen = np.array([draws.get(bar, 0) for bar in range(len(heights))]) / MOST_DRAWS
    assert abs(np.cumsum(seen - by_bar)).max() < 1.95 / np.sqrt(MOST_DRAWS)

    if size in (19, 99, 199):
        under_90 = chances[TEST_ROWS // 10 + 1 :].sum()
        sentence = tab.locator("p", has_text="the chance of covering less than 90%")
        expect(sentence).to_contain_text(re.compile(rf"{under_90:.1%} with {size}\b"))
