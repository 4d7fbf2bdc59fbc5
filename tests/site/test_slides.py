"""The lecture's deck, and the links from the deck and the plan to the interactive figures."""

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from publishing.browser import visit

PIECES = {
    "play the game": "fig-play-the-game",
    "which explanation is wrong?": "fig-which-is-wrong",
    "draw a calibration set": "fig-draw-a-calibration-set",
}


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 780)])
def test_clicks_go_through_the_slides_and_each_fits(browser, site, width, height):
    tab = browser.new_page(viewport={"width": width, "height": height})
    visit(tab, f"{site}slides.html")
    for slide in tab.locator(".slides > section").all():
        expect(slide).to_contain_class("present")
        assert slide.evaluate("slide => slide.scrollHeight <= Reveal.getConfig().height")
        assert slide.evaluate("slide => slide.scrollWidth <= Reveal.getConfig().width")
        for figure in (image.bounding_box() for image in slide.locator("img").all()):
            assert figure["width"] > 0.5 * width
            for text in slide.locator(
                "h2, p:not(:has(img), aside *), .math.block mjx-container > svg"
            ).all():
                box = text.bounding_box()
                is_beside = box["x"] + box["width"] <= figure["x"]
                is_above = box["y"] + box["height"] <= figure["y"]
                is_below = box["y"] >= figure["y"] + figure["height"]
                assert is_beside or is_above or is_below, text.inner_text()
        tab.mouse.click(5, 300)


def test_a_click_in_the_overview_opens_that_slide(browser, site):
    tab = browser.new_page()
    tab.goto(f"{site}slides.html")
    expect(tab.locator(".reveal")).to_contain_class("ready")
    tab.keyboard.press("Escape")
    second = tab.locator(".slides > section").nth(1)
    second.click()
    expect(tab.locator(".reveal")).not_to_contain_class("overview")
    expect(second).to_contain_class("present")


@pytest.mark.parametrize("is_served", [True, False], ids=["served", "from a file"])
def test_the_s_key_opens_notes_that_follow_the_slides(browser, site, folder, is_served):
    deck = f"{site}slides.html" if is_served else (folder / "slides.html").as_uri()
    context = browser.new_context()
    requested = []
    context.on("request", lambda request: requested.append(request.url))
    tab = context.new_page()
    visit(tab, deck)
    expect(tab.locator(".reveal")).to_contain_class("ready")
    with tab.expect_popup() as opened:
        tab.keyboard.press("s")
    shown = opened.value.locator(".speaker-controls-notes .value")
    for notes in tab.locator("aside.notes").all()[:2]:
        expect(notes).to_be_hidden()
        expect(shown).to_have_text(notes.text_content(), timeout=30_000)
        expect(shown).to_be_visible()
        tab.keyboard.press("ArrowRight")
    assert [url for url in requested if not url.startswith((deck, "data:"))] == []


def test_all_the_maths_is_drawn(browser, site):
    tab = browser.new_page()
    visit(tab, f"{site}slides.html")
    assert tab.locator(".slides .math:has(svg)").count() == tab.locator(".slides .math").count() > 0
    # MathJax draws a command that it does not know in red.
    expect(tab.locator(".slides :is([data-mjx-error], [fill=red])")).to_have_count(0)


def test_the_slides_links_lead_to_places_in_the_book(folder):
    deck = BeautifulSoup((folder / "slides.html").read_text("utf-8"), "html.parser")
    links = [link["href"].split("#") for link in deck.select(".slides a")]
    assert {anchor for _, anchor in links} >= set(PIECES.values())
    for page, anchor in links:
        assert f'id="{anchor}"' in (folder / page).read_text("utf-8")


def test_a_link_opens_the_book_beside_its_slide(browser, site):
    tab = browser.new_page()
    tab.goto(f"{site}slides.html")
    expect(tab.locator(".reveal")).to_contain_class("ready")
    slide = tab.locator(".slides > section:has(a)").first
    slide.evaluate("slide => Reveal.slide(Reveal.getIndices(slide).h)")
    with tab.expect_popup():
        slide.locator("a").click()
    expect(slide).to_contain_class("present")


@pytest.mark.parametrize(("words", "figure"), PIECES.items())
def test_the_plans_link_lands_on_the_interactive_figure(browser, site, words, figure):
    tab = browser.new_page()
    visit(tab, f"{site}book/instructors.html")
    link = tab.locator("#the-lecture").get_by_role("link", name=words).first
    visit(tab, link.evaluate("link => link.href"))
    expect(tab.locator(f"#{figure} iframe")).to_be_in_viewport(ratio=0.5)
