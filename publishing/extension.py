"""The book's Sphinx extension, loaded by `_config.yml`."""

from __future__ import annotations

import importlib
import os
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from pybtex.plugin import register_plugin
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx_exercise.nodes import solution_node

from publishing import bibliography, buttons, downloads, figures, lab_cells
from publishing.environment import anchor_folders


def setup(app: Sphinx) -> None:
    app.add_directive("book-figure", figures.BookFigure)
    app.add_directive("book-downloads", downloads.BookDownloads)
    register_plugin("pybtex.style.formatting", "author_year", bibliography.AuthorYear)
    app.connect("builder-inited", _prepare_kernels)
    app.connect("env-get-outdated", _every_page)
    app.connect("doctree-resolved", figures.insert_pictures)
    app.connect("doctree-resolved", _unlink_solution_titles)
    app.connect("config-inited", buttons.link_repository)
    # After the theme has made its list of buttons (500), and before it fills it (501).
    app.connect("html-page-context", buttons.offer_notebook, priority=500)
    app.connect("html-page-context", _add_the_labs_editors)
    app.connect("html-page-context", _drop_thebe)
    app.connect("build-finished", downloads.write)


def _prepare_kernels(app: Sphinx) -> None:
    anchor_folders(Path(app.srcdir))
    folder = Path(app.outdir, figures.FOLDER)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ.update(CPSHAP_FIGURES=str(folder), TQDM_DISABLE="1")
    # On a new machine, matplotlib would announce its font cache in the first chapter's output.
    importlib.import_module("matplotlib.font_manager")


def _every_page(app: Sphinx, env: BuildEnvironment, *_: set[str]) -> list[str]:
    """Sphinx sees no change in cpshap or the data, and forgets the warnings of unchanged pages."""
    return sorted(env.found_docs)


def _unlink_solution_titles(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """A click on a link in the bar of a fold makes sphinx-togglebutton toggle the wrong fold."""
    for solution in doctree.findall(solution_node):
        title = solution.children[0]
        title[:] = [nodes.Text(title.astext())]


def _add_the_labs_editors(app: Sphinx, page: str, *_: object) -> None:
    if page == f"chapters/{lab_cells.NAME}":
        app.add_css_file("lab.css")
        app.add_js_file("lab.js", loading_method="defer")


def _drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Jupyter Book always loads Thebe, which is unused here and raises an error on every page."""
    context["script_files"] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body')}"
    ]
