"""The lab's one source, as the cells of its page and of its handout.

| Tag | The cell | On the page | In the handout |
|---|---|---|---|
| `data` | Makes the text `DATA`, with `cpshap` | Folded | Replaced by that text |
| `tools` | Defines `lab` | Folded | Collapsed |
| `answer` | Starts the student's function | An editor | As it is |
| `ours` | Has our function | Folded | Collapsed |
| `lab-check` | Checks the student's | Not shown | Collapsed |
| `site-only` | Says how to run the page | Shown | Left out |

The page runs the handout's cells, in `book/_static/lab.js`.
"""

from __future__ import annotations

from functools import cache

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

NAME = "lab"

_TITLES = {
    "data": "The data",
    "tools": "The code of the checks",
    "ours": "Our answer. Run it, and read it only if you are stuck",
    "lab-check": "Run this cell to check your answer",
}


def fold_for_the_page(cells: list[NotebookNode]) -> None:
    for cell in cells:
        tags = cell.metadata.get("tags", [])
        if "ours" in tags:
            tags.append("hide-input")
            prompts = {"code_prompt_show": "Show our answer", "code_prompt_hide": "Hide our answer"}
            cell.metadata["mystnb"] = prompts
        if "lab-check" in tags:
            tags.append("remove-cell")


def for_the_handout(cells: list[NotebookNode]) -> list[NotebookNode]:
    """The cells, such that they need NumPy alone."""
    kept = []
    for cell in cells:
        tags = cell.metadata.get("tags", [])
        if "data" in tags:
            cell = new_code_cell(f'DATA = "{_data_from(cell.source)}"', metadata=cell.metadata)
        for tag in _TITLES.keys() & tags:
            # Jupyter shows a collapsed cell's first line. Colab collapses a cell that has a title.
            cell.source = f"# @title {_TITLES[tag]}\n{cell.source}"
            cell.metadata["cellView"] = "form"
        if "site-only" not in tags:
            kept.append(cell)
    return kept


@cache
def _data_from(code: str) -> str:
    names: dict[str, object] = {}
    exec(code, names)
    return str(names["DATA"])
