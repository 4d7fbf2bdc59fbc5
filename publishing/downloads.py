"""What the site offers besides its pages: slides, notebooks, handouts and a PDF."""

from __future__ import annotations

import zipfile
from pathlib import Path

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective

from publishing import lab_cells, notebooks, slides

PDF = "cpshap.pdf"
_LINKS = {
    "slides.html": "Slides",
    "handouts.zip": "Handouts, without solutions",
    "notebooks.zip": "Notebooks, with solutions",
    PDF: "The book as a PDF",
}
# The PDF is printed from the finished site, and only where there is a Chromium.
_UNTIL_PRINTED = " hidden data-pdf"


class BookDownloads(SphinxDirective):
    """Links to all of them."""

    def run(self) -> list[nodes.Node]:
        up = "../" * self.env.docname.count("/")
        links = [
            f'<a href="{up}{file}"{_UNTIL_PRINTED if file == PDF else ""}>{text}</a>'
            for file, text in _LINKS.items()
        ]
        return [nodes.raw("", f'<p class="downloads">{" ".join(links)}</p>', format="html")]


def write(app: Sphinx, error: Exception | None) -> None:
    """Add all but the PDF to the site, straight from the sources, so with nobody's answers."""
    if error:
        return
    root = Path(app.srcdir)
    site = Path(app.outdir)
    for name, solutions in (("handouts", False), ("notebooks", True)):
        generated = notebooks.generate(root, solutions=solutions)
        with zipfile.ZipFile(site / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file, notebook in generated.items():
                archive.writestr(f"{name}/{file}", nbformat.writes(notebook))
        if not solutions and (lab := generated.get(f"{lab_cells.NAME}.ipynb")):
            nbformat.write(lab, site / "lab.ipynb")  # To download, and for its page to run.
        if solutions:  # Where the theme's download button looks.
            folder = site / "_sources" / "chapters"
            folder.mkdir(parents=True, exist_ok=True)
            for file, notebook in generated.items():
                nbformat.write(notebook, folder / file)
    if "book/instructors" in app.env.found_docs:  # A preview of one chapter lacks their figures.
        try:
            slides.write(root, site)
        except LookupError as missing:
            logging.getLogger(__name__).warning(str(missing))


def reveal_pdf(site: Path) -> None:
    """Show the links to the PDF, once it is in the site."""
    for page in site.glob("book/*.html"):
        text = page.read_text(encoding="utf-8")
        if _UNTIL_PRINTED in text:
            # The site's tests may be reading the page.
            draft = page.with_suffix(".draft")
            draft.write_text(text.replace(_UNTIL_PRINTED, ""), encoding="utf-8")
            draft.replace(page)
