"""Find what a reader would trip over in a built page."""

from __future__ import annotations

from io import BytesIO

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, ConsoleMessage, FloatRect, Frame, Page, Response, Route
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from publishing.browser import script, unfold, visit

# A width in pixels and a colour scheme.
SCREENS = {"desktop": (1280, "light"), "phone": (390, "dark")}

# The theme animates changes of size and colour, and book.js answers them a frame later.
_SETTLE = """async () => {
  for (let frame = 0; frame < 4; frame++) {
    await new Promise(requestAnimationFrame);
    document.getAnimations().forEach((animation) => animation.cancel());
  }
}"""
_MOVE = """control => {
  const { type, value, min, max, selectedIndex, length } = control;
  if (type === "range") control.value = value === min ? max : min;
  else if (type === "select-one") control.selectedIndex = (selectedIndex + 1) % length;
  else return control.click();
  for (const name of ["input", "change"]) control.dispatchEvent(new Event(name, { bubbles: true }));
}"""

# A flow root keeps the layout that a scrolling box has, and cuts nothing off.
_UNCUT = """div.math { overflow: visible !important; }
div.math mjx-container { overflow: visible !important; display: flow-root !important; }"""
_AROUND_AN_EQUATION = 12  # Pixels above and below it.
_VISIBLE_CHANGE = 8  # Of 255 shades of grey. It is low, because a finer screen loses more.


def open_page(browser: Browser, site: str, page: str) -> tuple[Page, list[str]]:
    """Open a page with its solutions unfolded. Other hosts are blocked.

    The list gathers failed requests and script errors for as long as the page is open.
    """
    tab = browser.new_page()
    faults: list[str] = []

    def block(route: Route) -> None:
        faults.append(f"request outside the site: {route.request.url}")
        route.abort()

    def check(response: Response) -> None:
        if response.status >= 400:
            faults.append(f"missing: {response.url}")

    def log(message: ConsoleMessage) -> None:
        if message.type == "error" and "Failed to load" not in message.text:  # `check` has those.
            faults.append(f"logged error: {message.text}")

    tab.route(lambda url: not url.startswith(site), block)
    tab.on("response", check)
    tab.on("pageerror", lambda error: faults.append(f"script error: {error.message}"))
    tab.on("console", log)
    visit(tab, f"{site}{page}.html")
    unfold(tab)
    return tab, faults


def faults_on(tab: Page, screen: str) -> list[str]:
    """Show an open page on one of the `SCREENS`, and list the faults that can be seen there."""
    width, scheme = SCREENS[screen]
    tab.set_viewport_size({"width": width, "height": 900})
    tab.emulate_media(color_scheme=scheme)
    tab.evaluate(_SETTLE)
    faults = tab.evaluate(script("audit.js"))
    if screen == "phone":
        faults += _equations_cut_off(tab)
    return [f"{fault} ({screen})" for fault in faults]


def _equations_cut_off(tab: Page) -> list[str]:
    """A bracket can reach outside its box, so only the pixels tell whether all of it is shown."""

    def pixels(clip: FloatRect, style: str = "") -> np.ndarray:
        picture = Image.open(BytesIO(tab.screenshot(clip=clip, style=style)))
        return np.asarray(picture.convert("L"), int)

    faults = []
    for number, equation in enumerate(tab.locator("div.math mjx-container:visible").all(), 1):
        equation.evaluate("box => box.scrollIntoView({block: 'center', behavior: 'instant'})")
        tab.evaluate(_SETTLE)
        clip = equation.bounding_box()
        clip["y"] -= _AROUND_AN_EQUATION
        clip["height"] += 2 * _AROUND_AN_EQUATION
        if abs(pixels(clip) - pixels(clip, _UNCUT)).max() > _VISIBLE_CHANGE:
            faults.append(f"part of an equation is cut off: number {number} from the top")
    tab.evaluate("scrollTo({top: 0, behavior: 'instant'})")
    return faults


def dead_controls(frame: Frame) -> list[str]:
    """Move each control of an interactive figure, and list those that change nothing."""
    controls = frame.locator("#controls select, #controls input:not([type=radio]:checked)")
    dead = (
        []
        if controls.count() or frame.locator("#buttons button").count()
        else ["the figure has no control"]
    )
    # Vega draws only on frames that are in view.
    frame.frame_element().scroll_into_view_if_needed()
    for control in controls.element_handles():
        before = frame.inner_html("#chart")
        control.evaluate(_MOVE)
        try:
            changed = "before => document.getElementById('chart').innerHTML !== before"
            frame.wait_for_function(changed, arg=before, timeout=5000)
        except PlaywrightTimeout:
            dead.append(f"control {control.get_attribute('name')} changes nothing")
    return dead
