"""The lab's one source, as the cells of its page and of its handout.

| Tag | The cell | On the page | In the handout |
|---|---|---|---|
| `data` | Makes the text `DATA`, with `cpshap` | Folded | Replaced by that text |
| `tools` | Defines `lab` | Folded | Collapsed |
| `answer` | Starts the student's function | An editor | As it is |
| `ours` | Has our function | Folded | Added to `tools` |
| `lab-check` | Defines a step's check | Not shown | Added to `tools` |
| `site-only` | Says how to run the page | Shown | Left out |

The page runs the handout's cells, in `book/_static/lab.js`. It pairs the untagged code cells with
the page's by position, so each of them must print something.
"""

from __future__ import annotations

from functools import cache

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

NAME = "lab"

_TITLES = {"data": "The data", "tools": "The checks, and our answers"}


def fold_for_the_page(cells: list[NotebookNode]) -> None:
    for cell in cells:
        tags = cell.metadata.get("tags", [])
        if "answer" in tags:  # So the page's outputs are those of our answers.
            tags.append("skip-execution")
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
        tags = set(cell.metadata.get("tags", []))
        if "data" in tags:
            cell = new_code_cell(f'DATA = "{_data_from(cell.source)}"', metadata=cell.metadata)
        if "tools" in tags:
            tools = cell
        for tag in tags & _TITLES.keys():
            # Jupyter shows a collapsed cell's first line. Colab collapses a cell that has a title.
            cell.source = f"# @title {_TITLES[tag]}\n{cell.source}"
            cell.metadata["cellView"] = "form"
        if tags & {"ours", "lab-check"}:  # Then a student can skip any step.
            tools.source += f"\n\n\n{cell.source}"
        elif "site-only" not in tags:
            kept.append(cell)
    return kept


@cache
def _data_from(code: str) -> str:
    names: dict[str, object] = {}
    exec(code, names)
    return str(names["DATA"])
