"""The PDF of a two-page book, made of real pages with a table that is too wide for paper."""

import re

import pandas as pd
import pytest
from pypdf import PdfReader

from publishing import pdf

TOC = "root: book/intro\nparts: [{caption: Part, chapters: [{file: chapters/01_why_explain}]}]"
WIDE = pd.DataFrame(
    [[f"cell{row}x{column}x" for column in range(30)] for row in range(2)],
    index=["first-label", "second-label"],
    columns=pd.MultiIndex.from_product([["one", "two", "three"], range(10)]),
)


@pytest.fixture(scope="module")
def printed(folder, running_browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("printed")
    (root / "_toc.yml").write_text(TOC)
    (root / "_config.yml").write_text("{title: Title, author: Author}")
    for name in ("_static", "_figures", "_images", "chapters"):
        (root / name).symlink_to(folder / name)
    table = f"<div class='cell_output'><div class='book-table'>{WIDE.to_html()}</div></div>"
    link = "<a href='../cpshap.pdf' hidden data-pdf>PDF</a>"
    link += (
        "<a href='../chapters/01_why_explain.html#exercises'>There</a>"
        "<a href='#three-paths'>Here</a>"
    )
    columns = "left-column" + " " * 130 + "right-column"
    table += f"<div class='cell_output'><pre>{columns}</pre></div>"
    front = (folder / "book/intro.html").read_text(encoding="utf-8")
    (root / "book").mkdir()
    (root / "book/intro.html").write_text(
        front.replace("</section>", f"{table}{link}</section>", 1), encoding="utf-8"
    )
    return pdf.write(root, root, running_browser)


@pytest.fixture(scope="module")
def text(printed):
    return " ".join(sheet.extract_text() for sheet in PdfReader(printed).pages)


def test_a_wide_table_is_continued_with_its_labels_and_loses_no_cell(text):
    assert sorted(re.findall(r"cell\d+x\d+x", text)) == sorted(WIDE.to_numpy().flat)
    assert text.count("second-") == text.count("table, continued") + 1 > 1


def test_folded_code_leaves_a_note(text):
    assert "Folded code is not printed" in text


def test_the_contents_lead_to_the_chapters_and_no_link_to_the_server(printed):
    book = PdfReader(printed)
    targets = [link.get_object()["/Dest"][0].get_object() for link in book.pages[1].annotations]
    assert [book.get_page_number(sheet) for sheet in targets] == [
        book.get_destination_page_number(item) for item in book.outline
    ]
    links = [link.get_object() for sheet in book.pages for link in sheet.annotations or []]
    assert not [link for link in links if "127.0.0.1" in link.get("/A", {}).get("/URI", "")]


@pytest.mark.parametrize("heading", ["Exercises", "Three paths"])
def test_a_link_leads_to_its_heading_and_not_to_the_start_of_the_page(printed, heading):
    book = PdfReader(printed)
    reached = []
    for link in (link.get_object() for sheet in book.pages for link in sheet.annotations or []):
        if len(link.get("/Dest", [])) == 5:
            sheet, _, _, top, _ = link["/Dest"]

            def note(text, outer, inner, *_, top=top):
                height = inner[5] * outer[3] + outer[5]
                if 0 <= top - height < 45:
                    reached.append(text.strip())

            book.pages[book.get_page_number(sheet.get_object())].extract_text(visitor_text=note)
    assert any(text.endswith(heading) for text in reached)


def test_a_wide_result_stays_on_its_line(text):
    assert re.search(r"left-column +right-column", text)


def test_a_quiz_is_printed_with_its_answers(text):
    assert text.count("Right.") >= 3 and text.count("No. ") >= 6


def test_the_site_then_links_it(printed):
    assert "href='../cpshap.pdf'>" in (printed.parent / "book/intro.html").read_text("utf-8")
