"""Cells tagged "solution" are folded in the book and left out of the handouts.

A cell tagged "check" follows a solution. It stays in the handouts. The site runs it and does not
show it, because it would say "Right." to a reader who has given no answer.
"""

from __future__ import annotations

import re
from itertools import groupby

import jupytext
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from publishing import lab_cells

_EXERCISE_LABEL = re.compile(r"\{exercise\}.*\n(?::\w+:.*\n)*?:label: *(\S+)")
_LEAD_IN = "**Solution.**"


def read_folded(text: str, fmt: str) -> NotebookNode:
    """Read a chapter, and fold each run of solution cells under the exercise before it."""
    notebook = jupytext.reads(text, fmt=fmt)
    lab_cells.fold_for_the_page(notebook.cells)
    cells: list[NotebookNode] = []
    for is_solution, group in groupby(notebook.cells, lambda c: _has(c, "solution", "check")):
        run = list(group)
        if is_solution:
            labels = _EXERCISE_LABEL.findall(cells[-1].source) if cells else []
            if not labels:
                raise ValueError(
                    "A solution must directly follow an exercise with a :label:. "
                    f"This one does not: {run[0].source[:80]!r}"
                )
            # The fold has a title of its own.
            run[0].source = run[0].source.removeprefix(_LEAD_IN).lstrip()
            for check in (cell for cell in run if _has(cell, "check")):
                check.metadata["tags"] = ["remove-cell"]
            start = f":::{{solution-start}} {labels[-1]}\n:class: dropdown\n:::"
            run = [new_markdown_cell(start), *run, new_markdown_cell(":::{solution-end}\n:::")]
        cells += run
    notebook.cells = cells
    return notebook


def without_solutions(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Replace each solution by one cell for the student's answer."""
    kept: list[NotebookNode] = []
    for is_solution, group in groupby(cells, lambda cell: _has(cell, "solution", "check")):
        run = list(group)
        if not is_solution:
            kept += run
        elif any(cell.cell_type == "code" for cell in run):
            kept += [new_code_cell("# Your answer"), *(cell for cell in run if _has(cell, "check"))]
        else:
            kept.append(new_markdown_cell("*Your answer*"))
    return kept


def _has(cell: NotebookNode, *tags: str) -> bool:
    return any(tag in tags for tag in cell.metadata.get("tags", []))
