"""The code that a reader copies from a chapter, and whether it runs.

A reader copies every cell on the page, or only the unfolded ones, or those and the solutions.
"""

from __future__ import annotations

import argparse
import ast
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import jupytext

from publishing import ROOT, lab_cells
from publishing.environment import anchor_folders

# The lab is done in its page or its handout, and not copied.
CHAPTERS = sorted(path for path in ROOT.glob("chapters/*.py") if path.stem != lab_cells.NAME)
REMOVED = frozenset({"remove-input", "remove-cell", "check"})
FOLDED = frozenset({"hide-input", "hide-cell", "solution"})
# Each listing, and the tags of the cells that it lacks.
LISTINGS = {
    "page": REMOVED,
    "unfolded": REMOVED | FOLDED,
    "solved": REMOVED | (FOLDED - {"solution"}),
}
EXECUTED = ("page", "solved")  # A chapter ends with its exercises, so "solved" covers "unfolded".

_NEED_IPYTHON = {"say", "show", "show_interactive", "table", "display"}
_DISPLAY_MODULES = ("cpshap.report.style", "cpshap.report.interactive", "IPython")


def cells(chapter: Path, without: frozenset[str]) -> list[str]:
    """The chapter's code cells that have none of these tags."""
    return [
        cell.source
        for cell in jupytext.read(chapter, fmt="py:percent").cells
        if cell.cell_type == "code" and without.isdisjoint(cell.metadata.get("tags", []))
    ]


def script(chapter: Path, listing: str) -> str:
    return "\n\n".join(cells(chapter, LISTINGS[listing])) + "\n"


def faults(chapter: Path) -> list[str]:
    """What would stop a listing, found without running it."""
    found = [
        f"{listing} cells: {fault}"
        for listing, without in LISTINGS.items()
        for fault in _undefined_names(cells(chapter, without))
    ]
    for name in sorted(imported_names(script(chapter, "unfolded"))):
        if name.startswith(_DISPLAY_MODULES) and name.rpartition(".")[2] in _NEED_IPYTHON:
            found.append(f"unfolded cells: `{name}` needs IPython")
    return found


def imported_names(code: str) -> set[str]:
    """The full dotted name of everything that the code imports and uses, with its attributes."""
    tree = ast.parse(code)
    origins = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            origins |= {one.asname or one.name: f"{node.module}.{one.name}" for one in node.names}
        elif isinstance(node, ast.Import):
            for one in node.names:
                top = one.name.partition(".")[0]
                origins[one.asname or top] = one.name if one.asname else top

    def used(node: ast.AST) -> Iterable[str]:
        root = node
        attributes = ""
        while isinstance(root, ast.Attribute):
            root, attributes = root.value, f".{root.attr}{attributes}"
        if not isinstance(root, ast.Name):
            for child in ast.iter_child_nodes(root):
                yield from used(child)
        elif root.id in origins:
            yield origins[root.id] + attributes

    return set(used(tree))


def _undefined_names(sources: list[str]) -> list[str]:
    """Check the code up to each cell, since a function may be called before a later cell runs."""
    with tempfile.TemporaryDirectory() as folder:
        for number, code in enumerate(accumulate(f"{source}\n" for source in sources)):
            Path(folder, f"{number:03}.py").write_text(code, encoding="utf-8")
        ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--exit-zero"]
        options = ["--select=F821", "--ignore-noqa", "--output-format=json"]
        report = subprocess.run([*ruff, *options, folder], check=True, capture_output=True).stdout
    return list(dict.fromkeys(finding["message"] for finding in json.loads(report)))


def run(chapter: Path) -> list[str]:
    """Execute the listings as plain scripts in an empty folder, and list those that fail."""
    failures = []
    for listing in EXECUTED:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "copied.py")
            path.write_text(script(chapter, listing), encoding="utf-8")
            done = subprocess.run(
                [sys.executable, path],
                cwd=folder,
                env=os.environ | {"MPLBACKEND": "agg", "TQDM_DISABLE": "1", "PYTHONUTF8": "1"},
                capture_output=True,
                encoding="utf-8",
            )
        if done.returncode:
            failures.append(f"{listing} cells failed:\n{done.stderr}")
    return failures


def main() -> None:
    chapters = {path.stem: path for path in CHAPTERS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, every chapter")
    parser.add_argument("--run", action="store_true", help="also execute the listings")
    args = parser.parse_args()
    if unknown := set(args.names) - set(chapters):
        parser.error(f"no chapter {', '.join(sorted(unknown))}; choose from {', '.join(chapters)}")
    anchor_folders(ROOT)
    failed = False
    for name in args.names or chapters:
        found = faults(chapters[name]) + (run(chapters[name]) if args.run else [])
        print(f"{name}:", *found or ["ok"], sep="\n  " if found else " ", flush=True)
        failed |= bool(found)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
