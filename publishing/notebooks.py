"""Write the chapters as notebooks that run in any folder and read well in any viewer."""

from __future__ import annotations

import argparse
import hashlib
import re
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from publishing import ROOT, bibliography, contents, lab_cells, repository
from publishing.listings import REMOVED
from publishing.plain_markdown import PlainMarkdown
from publishing.solutions import without_solutions

_COLLAPSED = REMOVED | {"hide-input", "hide-cell"}

_INSTALL = """\
# Install cpshap where it is missing, as on Colab. Packages that are there keep their versions.
import importlib.util
import subprocess
import sys

if not all(map(importlib.util.find_spec, ["cpshap", "vl_convert", "scikit_posthocs"])):
    package = "cpshap[book] @ {source}"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", package], check=True)
    importlib.invalidate_caches()"""

_NEEDS = (
    'This notebook needs `cpshap`: run `pip install ".[book]"` in a copy of the book\'s source. '
)
_HOW_TO_READ = (
    "Run every cell in order, also the collapsed ones: click one to see its code. Links to other "
    "chapters work when their notebooks are in this folder."
)


def generate(
    root: Path, *, solutions: bool = True, is_installed: bool = False
) -> dict[str, NotebookNode]:
    """Each chapter's notebook, without outputs, by file name.

    `is_installed` says that they will be opened where `cpshap` is, and need no word on installing.
    """
    names = contents.label_names(root)
    numbers = contents.chapter_numbers(root)
    works = bibliography.works(root / "book" / "references.bib")
    glossary = root / "book" / "glossary.md"
    definitions = glossary.read_text(encoding="utf-8") if glossary.exists() else ""
    notebooks = {}
    for chapter in sorted(root.glob("chapters/*.py")):
        notebook = jupytext.read(chapter, fmt="py:percent")
        cells = notebook.cells if solutions else without_solutions(notebook.cells)
        is_lab = chapter.stem == lab_cells.NAME
        if is_lab:
            cells = lab_cells.for_the_handout(cells)
        plain = PlainMarkdown(names, works)
        for cell in cells:
            rewrite = plain.cell if cell.cell_type == "markdown" else plain.inline
            cell.source = rewrite(cell.source)
            if not _COLLAPSED.isdisjoint(cell.metadata.get("tags", [])):
                cell.metadata["jupyter"] = {"source_hidden": True}
            if "check" in cell.metadata.get("tags", []):
                cell.source = f"# Run this cell to check your answer.\n{cell.source}"
        if chapter.stem in numbers:
            cells[0].source = cells[0].source.replace("# ", f"# {numbers[chapter.stem]}. ", 1)
        see_here = re.compile(rf" See \[[^\]]+\]\({chapter.stem}\.ipynb\)\.")
        appendix = [new_markdown_cell(see_here.sub("", t)) for t in plain.appendix(definitions)]
        opening = cells[:1] if is_lab else _with_set_up(cells[0], is_installed)
        notebook.cells = [*opening, *cells[1:], *appendix]
        # A pairing would write a student's edits back to the chapter.
        notebook.metadata.pop("jupytext", None)
        notebook.metadata["generated"] = _digest(notebook)
        notebooks[f"{chapter.stem}.ipynb"] = notebook
    return notebooks


def write(notebooks: dict[str, NotebookNode], folder: Path) -> list[Path]:
    """Write notebooks into a folder, except over files that hold someone's work. List those."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = []
    for name, notebook in notebooks.items():
        path = folder / name
        generated = _unedited(path) if path.exists() else ""
        if generated is None:
            kept.append(path)
        elif generated != notebook.metadata["generated"]:  # Otherwise its outputs can stay too.
            nbformat.write(notebook, path)
    return kept


def refresh(folder: Path, *, solutions: bool = True, is_installed: bool = True) -> None:
    """Bring a folder of notebooks up to date, and say what was left alone."""
    notebooks = generate(ROOT, solutions=solutions, is_installed=is_installed)
    kept = write(notebooks, folder)
    for path in kept:
        print(f"Kept {path}, which has been edited. Rename or delete it to get a fresh copy.")
    print(f"{len(notebooks) - len(kept)} notebooks in {folder} are up to date.")


def _with_set_up(opening: NotebookNode, is_installed: bool) -> list[NotebookNode]:
    """Put the set-up after a chapter's introduction, before its first section."""
    opening.source, *section = re.split(r"\n+(?=## )", opening.source, maxsplit=1)
    set_up = [new_markdown_cell(_NEEDS + _HOW_TO_READ)]
    if is_installed:
        set_up = [new_markdown_cell(_HOW_TO_READ)]
    elif hosted := repository.from_environment():
        install = new_code_cell(_INSTALL.format(source=hosted.pip_source))
        set_up = [new_markdown_cell(_HOW_TO_READ), install]
    return [opening, *set_up, *map(new_markdown_cell, section)]


def _digest(notebook: NotebookNode) -> str:
    # Running the last cell adds an empty one.
    sources = [cell.source for cell in notebook.cells if cell.source]
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:16]


def _unedited(path: Path) -> str | None:
    """The digest of a notebook whose cells are still as generated."""
    try:
        notebook = nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError):
        return None
    digest = _digest(notebook)
    return digest if digest == notebook.metadata.get("generated") else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--without-solutions", action="store_true")
    args = parser.parse_args()
    # Handouts travel to students' machines. The full notebooks stay in this clone.
    are_handouts = args.without_solutions
    refresh(args.folder, solutions=not are_handouts, is_installed=not are_handouts)


if __name__ == "__main__":
    main()
