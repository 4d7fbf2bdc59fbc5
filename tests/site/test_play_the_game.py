"""Chapter 2's game, played in a browser, shows what the model itself says."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.reference import exact_values
from publishing import audit

ROUNDING = 6e-4  # The figure shows three decimals.


class Snail:
    """The chapter's snail and its game, computed afresh."""

    def __init__(self):
        splits, self.model = prepare("abalone")
        chances = self.model.predict_proba(splits.test)[:, 1]
        row = splits.test.iloc[[abs(chances - 0.8).argmin()]]
        self.names, self.x = list(row.columns), row.to_numpy()
        self.shapley = exact_values(masking_game(self.model, splits.train, baseline=0.0), row)[0]

    def worth(self, present):
        return float(self.model.predict_proba(self.x * present)[0, 1])

    def payouts(self, turns):
        assert sorted(turns) == list(range(1, len(self.names) + 1))
        return np.array([self.worth(turns <= turn) - self.worth(turns < turn) for turn in turns])


@pytest.fixture(scope="module")
def snail():
    return Snail()


@pytest.fixture(scope="module")
def frame(running_browser, site):
    """One page serves all the tests, which each play their own part or start again."""
    tab, faults = audit.open_page(running_browser, site, "chapters/02_shapley_value")
    [frame] = tab.main_frame.child_frames
    frame.frame_element().scroll_into_view_if_needed()
    yield frame
    tab.context.close()
    assert faults == []


def column(frame, field, names):
    """The numbers that the chart prints beside the features, in the order of `names`."""
    cells = frame.locator(f".mark-text text[aria-label*='{field}: ']").evaluate_all(
        "cells => cells.map(cell => [cell.getAttribute('aria-label'), cell.textContent])"
    )
    found = {re.search(r"feature: ([^;]+)", label)[1]: text for label, text in cells}
    return np.array([float(found[name].replace("\N{MINUS SIGN}", "-")) for name in names])


def readout(frame):
    """The coalition's worth and the largest gap, as they are announced."""
    return [float(number) for number in re.findall(r"\d\.\d+", frame.inner_text("#readout"))]


def press(frame, label, orders):
    frame.get_by_role("button", name=label).press("Enter")
    expect(frame.locator("#chart")).to_contain_text(f"Average payout over {orders:,} order")


def test_ticking_by_keyboard_shows_each_worth_and_marginal_contribution(frame, snail):
    boxes = [frame.get_by_role("checkbox", name=name) for name in snail.names]
    present = np.array([box.is_checked() for box in boxes])
    assert not present.any()
    boxes[0].focus()
    for j in range(len(boxes)):
        frame.page.keyboard.press("Space")
        frame.page.keyboard.press("Tab")
        present[j] = not present[j]
        title = frame.get_by_text(f"Worth with {present.sum()} of {len(boxes)} ticked")
        shown = float(title.text_content().split(": ")[1])
        assert shown == readout(frame)[0] == pytest.approx(snail.worth(present), abs=ROUNDING)
        alone = np.eye(len(boxes), dtype=bool)
        adds = [snail.worth(present | one) - snail.worth(present & ~one) for one in alone]
        assert column(frame, "adds", snail.names) == pytest.approx(adds, abs=ROUNDING)
    expect(frame.get_by_role("button", name="Add one order")).to_be_focused()


def test_the_averages_are_those_of_the_orders_and_reach_the_shapley_values(frame, snail):
    press(frame, "Add one order", 1)
    first_turns = column(frame, "turn", snail.names)
    paid = []
    for orders in (1, 2, 3):
        paid.append(snail.payouts(column(frame, "turn", snail.names)))
        averages = column(frame, "average", snail.names)
        assert averages == pytest.approx(np.mean(paid, axis=0), abs=ROUNDING)
        press(frame, "Add one order", orders + 1)

    press(frame, "Add ten", 14)
    for orders in (*range(114, 1000, 100), 1000):
        press(frame, "Add 100", orders)
    expect(frame.get_by_role("button", name="Add ten")).to_be_disabled()
    gap = abs(column(frame, "average", snail.names) - snail.shapley).max()
    assert gap < 0.04 < abs(paid[0] - snail.shapley).max()
    assert readout(frame)[1] == pytest.approx(gap, abs=2 * ROUNDING)

    press(frame, "Start again", 0)
    press(frame, "Add one order", 1)
    turns = column(frame, "turn", snail.names)
    assert (turns != first_turns).any()
    assert column(frame, "average", snail.names) == pytest.approx(
        snail.payouts(turns), abs=ROUNDING
    )


def test_starting_again_clears_the_ticks_and_the_orders(frame, snail):
    for name in snail.names[:3]:
        frame.get_by_role("checkbox", name=name).check()
    frame.get_by_role("button", name="Add ten").press("Enter")
    press(frame, "Start again", 0)
    expect(frame.get_by_role("checkbox", checked=True)).to_have_count(0)
    expect(frame.locator("#readout")).to_contain_text("No orders yet.")
    assert readout(frame) == pytest.approx([snail.worth(False)], abs=ROUNDING)
    press(frame, "Add 100", 100)
