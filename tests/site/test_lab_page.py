"""The lab, done in its page in Chromium with every other host blocked."""

import runpy

import pytest
from playwright.sync_api import expect

from publishing import ROOT, audit
from publishing.browser import visit

ANSWERS = runpy.run_path(str(ROOT / "tests/lab_answers.py"))
PATIENCE = 120_000


@pytest.fixture
def tab(browser, site):
    tab, faults = audit.open_page(browser, site, "chapters/lab")
    yield tab
    assert faults == []


def step_of(tab, number):
    return tab.locator(".lab-step").nth(number - 1)


def run(tab, number, answer=None):
    """What appears under the editor."""
    step = step_of(tab, number)
    if answer is not None:
        step.locator("textarea").fill(answer)
    step.get_by_role("button", name="Run").click()
    expect(step.get_by_role("status")).to_have_text("Done.", timeout=PATIENCE)
    return step.locator(".lab-output").inner_text()


def test_it_is_solved_wrongly_and_then_rightly_and_survives_a_reload(tab):
    loaded = "performance.getEntriesByType('resource').map(entry => entry.name).join()"
    assert "lab.ipynb" not in tab.evaluate(loaded) and tab.workers == []
    expect(tab.locator(".tag_answer .cell_input:visible")).to_have_count(0)
    last = tab.locator(".cell_output pre").last
    from_the_build = last.inner_text()
    last.evaluate("output => output.textContent = ''")
    for number, right in enumerate(ANSWERS["RIGHT"], start=1):
        *mistake, hint = next(one for one in ANSWERS["WRONG"] if one[0] == number)
        said = run(tab, number, ANSWERS["wrong"](*mistake))
        assert "Not yet." in said and hint in said
        said = run(tab, number, right)
        assert "Right." in said and "Not yet." not in said
    assert last.inner_text() == from_the_build

    visit(tab, tab.url)
    assert [box.input_value() for box in tab.locator(".lab-step textarea").all()] == ANSWERS[
        "RIGHT"
    ]


def test_an_error_shows_its_line(tab):
    said = run(tab, 2, "x = 1\ny = x / 0")
    assert '"step 2", line 2' in said and "y = x / 0" in said and "ZeroDivisionError" in said
    assert '"step 2", line 3' in run(tab, 2, "\n\ndef cosine(fast true):")
    said = run(tab, 2, "def cosine(a, b):\n    print('<b>')\n    return a @ b\nlab.check('cosine')")
    assert "line 3: return a @ b" in said and "<b>" in said


def test_an_endless_loop_in_an_earlier_step_is_stopped_and_named(tab):
    step_of(tab, 1).locator("textarea").fill("while True:\n    print('again')")
    step = step_of(tab, 2)
    step.get_by_role("button", name="Run").click()
    expect(step.get_by_role("status")).to_have_text("Running step 1…", timeout=PATIENCE)
    step.get_by_role("button", name="Stop").click()
    expect(step.get_by_role("status")).to_contain_text("Stopped in step 1")
    assert "Right." in run(tab, 1, ANSWERS["RIGHT"][0])


def test_the_keyboard_alone_does_a_step_on_a_dark_phone(tab):
    assert audit.faults_on(tab, "phone") == []
    step = step_of(tab, 2)
    step.locator("textarea").focus()
    tab.keyboard.press("ControlOrMeta+A")
    tab.keyboard.type("def cosine(a, b):\nc = (a * a).sum(1) * (b * b).sum(1)\n")
    tab.keyboard.type("return (a * b).sum(1) / c ** 0.5\n")
    tab.keyboard.press("Backspace")
    tab.keyboard.type("lab.check('cosine')")
    tab.keyboard.press("Shift+Enter")
    expect(step.locator(".lab-output")).to_contain_text("Right.", timeout=PATIENCE)
    tab.keyboard.press("Tab")
    expect(step.get_by_role("button")).to_be_focused()
    assert audit.faults_on(tab, "phone") == []


def test_without_the_runtime_it_says_what_to_do(browser, folder):
    tab = browser.new_page()
    tab.goto((folder / "chapters/lab.html").as_uri())
    step_of(tab, 1).get_by_role("button", name="Run").click()
    expect(step_of(tab, 1).get_by_role("status")).to_contain_text("make serve")
