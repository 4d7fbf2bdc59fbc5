"""Each check of the audit catches a fault planted in an otherwise clean page."""

import pytest
from PIL import Image

from publishing import audit
from publishing.browser import serve

FIGURE = "<figure><img src='{}' alt='{}' width='300'><figcaption>Caption</figcaption></figure>"
OUTPUT = "<div class='cell_output'>{}</div>"
PLANTED = {
    "maths not rendered": r"<span class='math'>\(x\)</span>",
    "error in maths": "<mjx-container><mjx-merror>x</mjx-merror></mjx-container>",
    "raw markup": "<p>See {term}`coverage`.</p>",
    "request outside the site": "<script src='/outside.js'></script>",
    "missing": "<script src='absent.js'></script>",
    "script error": "<script>undefinedFunction()</script>",
    "broken image": FIGURE.format("absent.png", "A plot"),
    "no alt text": FIGURE.format("plot.png", ""),
    "no caption": "<img src='plot.png' alt='A plot'>",
    "too wide to read": FIGURE.format("wide.png", "A plot"),
    "stderr": OUTPUT.format("<div class='stderr'>Oops</div>"),
    "traceback": OUTPUT.format("Traceback (most recent call last)"),
    "warning": OUTPUT.format("FutureWarning: soon"),
    "progress bar": OUTPUT.format("100%|###| 3/3"),
    "machine path": OUTPUT.format("Saved to /home/student/x"),
    "object's address": OUTPUT.format("&lt;Line2D at 0x7f00&gt;"),
    "overflow": "<p style='width:500px'>Wide</p>",
    "clipped equation": "<div class='math'><mjx-container style='display:block;overflow:auto'>"
    "<mjx-math style='display:block;width:500px'>x</mjx-math></mjx-container></div>",
    "part of an equation": "<div class='math' style='margin-top:50px'><mjx-container style='"
    "display:block;overflow:auto'><b style='position:relative;top:-9px'>T</b></mjx-container>",
    "table hides columns": "<div style='overflow:auto'><table width='900'><td>1</table></div>",
    "link in the bar": "<div class='dropdown'><p class='admonition-title'><a href='#'>1</a></div>",
    "a formula in a sentence": "<span class='math'><mjx-container tabindex='0'>x</mjx-container>",
    "logged error": "<script>console.error('Oops')</script>",
    "low contrast": "<p style='color:#222;background:#111'>Dim</p>",
    "dark ground": f"<div style='background:#111'>{FIGURE.format('plot.png', 'A plot')}</div>",
}


@pytest.fixture
def open_body(browser, tmp_path):
    Image.new("RGB", (100, 50)).save(tmp_path / "plot.png")
    Image.new("RGB", (2400, 50)).save(tmp_path / "wide.png")
    with serve(tmp_path) as site:

        def opened(body):
            page = f"<!doctype html><article class='bd-article'>{body}</article>"
            (tmp_path / "page.html").write_text(page)
            tab, faults = audit.open_page(browser, site, "page")
            return tab, faults + audit.faults_on(tab, "phone")

        yield opened


def test_a_clean_page_has_no_fault(open_body):
    scrolling = "<div style='overflow-x:auto'><p style='width:900px'>0.95 and/or 1/2</p></div>"
    _, faults = open_body(FIGURE.format("plot.png", "A plot") + OUTPUT.format(scrolling))
    assert faults == []


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found(open_body, fault):
    _, faults = open_body(PLANTED[fault])
    assert any(found.startswith(fault) for found in faults), faults


def test_code_that_needs_scrolling_is_a_fault_only_on_a_desktop(open_body):
    tab, faults = open_body(f"<pre style='overflow-x:auto'>{'x' * 300}</pre>")
    assert faults == [] and audit.faults_on(tab, "desktop")[0].startswith("code needs scrolling")


def test_a_slider_that_changes_nothing_is_found(open_body):
    chart = "<div id=controls><input type=range name=level></div><div id=chart data-ready></div>"
    tab, _ = open_body(f"<iframe title='A chart' srcdoc='{chart}'></iframe>")
    assert audit.dead_controls(tab.main_frame.child_frames[0]) == ["control level changes nothing"]
