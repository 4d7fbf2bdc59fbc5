"""The built book, served under a sub-path and opened in headless Chromium."""

import os
import re
import zipfile
from functools import cache
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from publishing import ROOT, audit, contents
from publishing.browser import visit

PAGES = list(contents.pages(ROOT))
CHAPTERS = [page for page in PAGES if page.startswith("chapters/")]
LESSONS = [page for page in CHAPTERS if page.removeprefix("chapters/")[0].isdigit()]
COURSE = LESSONS[:8]
INTERACTIVE = [page for page in LESSONS if page[9:11] in ("02", "06", "07")]


@cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@pytest.mark.parametrize("page", PAGES)
def test_page_has_no_fault(browser, site, page):
    tab, faults = audit.open_page(browser, site, page)
    for screen in audit.SCREENS:
        faults += audit.faults_on(tab, screen)
    figures = tab.main_frame.child_frames
    for figure in figures:
        faults += audit.dead_controls(figure)
    assert faults == []
    assert figures or page not in INTERACTIVE


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(folder, page):
    path = folder / f"{page}.html"
    broken = []
    for link in parsed(path).select("a[href]:not([hidden])"):
        url = urlsplit(link["href"])
        if url.scheme:
            continue
        target = (path.parent / unquote(url.path)).resolve() if url.path else path
        found = target.is_relative_to(folder) and target.is_file()
        if not found or (url.fragment and not parsed(target).find(id=unquote(url.fragment))):
            broken.append(link["href"])
    assert broken == []


@pytest.mark.parametrize("page", CHAPTERS)
def test_chapter_offers_its_notebook(folder, page):
    link = parsed(folder / f"{page}.html").select_one("a.btn-download-notebook-button")
    notebook = nbformat.read(folder / "chapters" / link["href"], as_version=4)
    nbformat.validate(notebook)
    title = parsed(folder / f"{page}.html").select_one("article h1").text.rstrip("#")
    assert notebook.cells[0].source.split()[1] == title.split()[0]


@pytest.mark.parametrize("page", LESSONS)
def test_a_handout_numbers_things_as_its_page_does(folder, page):
    with zipfile.ZipFile(folder / "handouts.zip") as handouts:
        name = page.replace("chapters/", "handouts/")
        cells = nbformat.reads(handouts.read(f"{name}.ipynb").decode(), as_version=4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    soup = parsed(folder / f"{page}.html")
    numbered = soup.select(".admonition-title .caption-number")
    assert re.findall(r"> \*\*(\w+ \d+\.\d+)", prose) == [one.text.strip() for one in numbered]
    equations = [one for one in soup.select(".eqno") if not one.find_parent(class_="solution")]
    assert re.findall(r"\\tag\{(.*?)\}", prose) == [one.text.strip("()#") for one in equations]


@pytest.mark.parametrize("page", ["book/intro", "book/instructors"])
def test_the_site_links_its_downloads(folder, page):
    links = {link["href"] for link in parsed(folder / f"{page}.html").select(".downloads a")}
    assert links >= {"../slides.html", "../handouts.zip", "../cpshap.pdf"}


def test_the_bibliography_lists_each_work_under_the_words_that_cite_it(folder):
    listed = {
        entry["id"]: entry.select_one(".label").text.strip("[]")
        for entry in parsed(folder / "book/bibliography.html").select("div.citation")
    }
    assert list(listed.values()) == sorted(listed.values(), key=lambda x: x.lower().split(", "))
    citations = parsed(folder / "chapters/02_shapley_value.html").select(
        "a[href*='bibliography.html#']"
    )
    assert citations
    for citation in citations:
        authors, year = listed[citation["href"].partition("#")[2]].split(", ")
        assert authors in citation.parent.text and year in citation.text


@pytest.mark.parametrize("page", CHAPTERS)
def test_launch_links_appear_only_in_the_workflow(folder, page):
    links = parsed(folder / f"{page}.html").select("a[href*='colab.'], a[href*='mybinder.']")
    assert len(links) == (2 if os.environ.get("GITHUB_REPOSITORY") else 0)


@pytest.mark.parametrize("page", LESSONS)
def test_lesson_has_two_to_four_exercises_with_folded_solutions(folder, page):
    soup = parsed(folder / f"{page}.html")
    assert 2 <= len(soup.select("div.exercise")) == len(soup.select("div.solution.dropdown")) <= 4


@pytest.mark.parametrize("page", COURSE)
def test_a_quiz_has_one_right_answer_a_question_and_says_why_for_each(folder, page):
    questions = parsed(folder / f"{page}.html").select(".quiz-question")
    assert 3 <= len(questions) <= 5
    for question in questions:
        replies = [option.p.text.split() for option in question.select("details")]
        assert sorted(reply[0] for reply in replies)[-2:] == ["No.", "Right."]
        assert len(replies) >= 3 and min(map(len, replies)) > 5


def test_a_quiz_is_answered_by_keyboard_on_a_dark_phone(browser, site):
    tab = browser.new_page(viewport={"width": 390, "height": 700}, color_scheme="dark")
    visit(tab, f"{site}chapters/06_conformal.html")
    options = tab.locator(".quiz-question").first.locator("details")
    expect(options.locator("p:visible")).to_have_count(0)
    options.first.locator("summary").focus()
    for opened, option in enumerate(options.all(), start=1):
        expect(option.locator("summary")).to_be_focused()
        tab.keyboard.press("Enter")
        expect(options.locator("p:visible")).to_have_count(opened)
        tab.keyboard.press("Tab")
    expect(options.get_by_text("Right.", exact=True)).to_be_visible()
    ground = tab.locator(".text_html:has(.quiz)")
    expect(ground).to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_a_tap_on_the_words_of_a_solutions_bar_unfolds_that_solution_alone(browser, site):
    tab = browser.new_page()
    visit(tab, f"{site}chapters/02_shapley_value.html")
    solution = tab.locator("div.solution").nth(1)
    folded = solution.bounding_box()["height"]
    solution.get_by_text("Exercise 2.2").first.click(position={"x": 160, "y": 12})
    expect(solution).not_to_contain_class("toggle-hidden")
    expect(tab.locator("div.solution:not(.toggle-hidden)")).to_have_count(1)
    assert solution.bounding_box()["height"] > folded + 20


def test_on_a_phone_a_wide_table_scrolls_under_its_header_and_labels(browser, site):
    tab = browser.new_page(viewport={"width": 390, "height": 500})
    visit(tab, f"{site}chapters/08_results.html")
    frame = tab.locator(".book-table", has=tab.locator("tbody tr:nth-child(19)")).first
    frame.scroll_into_view_if_needed()
    number = frame.locator("td").last
    expect(number).not_to_be_in_viewport()
    frame.evaluate("frame => frame.scrollTo(9999, 9999)")
    header = frame.locator("thead th", has_text="sim_to_null").last
    dataset = frame.locator("tbody th[rowspan]").or_(frame.locator("tbody:not(:has([rowspan])) th"))
    for part in (header, dataset.last, number):
        expect(part).to_be_in_viewport(ratio=0.9)


def test_the_root_leads_to_the_front_page(browser, site):
    tab = browser.new_page()
    tab.goto(site, wait_until="commit")
    tab.wait_for_url(f"{site}book/intro.html")


@pytest.mark.parametrize(
    ("word", "page"), [("Nemenyi", "08_results"), ("quantile", "06_conformal")]
)
def test_search_finds_a_word_and_shows_it_in_prose(browser, site, word, page):
    tab = browser.new_page()
    tab.goto(f"{site}search.html?q={word}")
    expect(tab.locator(".search-summary")).to_contain_text("finished", timeout=60_000)
    tab.wait_for_load_state("networkidle")
    hit = tab.locator("#search-results li", has=tab.locator(f"a[href*='{page}']")).first
    expect(hit.locator(".context")).to_be_visible(timeout=30_000)
    snippets = tab.locator("#search-results .context").all_inner_texts()
    assert [
        text for text in snippets if re.search(r"\\[a-z(\[]|plt\.|ax\.|Show the code", text)
    ] == []


def test_search_shows_a_term_of_the_glossary_with_its_definition(browser, site):
    tab = browser.new_page()
    tab.goto(f"{site}search.html?q=FastSHAP")
    snippets = tab.locator("#search-results li:has(a[href*='glossary']) .context")
    expect(snippets.first).to_be_visible(timeout=60_000)
    tab.wait_for_load_state("networkidle")
    assert all("FastSHAP: A neural network" in text for text in snippets.all_inner_texts())
