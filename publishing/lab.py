"""Start JupyterLab on the chapters. Other arguments go to JupyterLab.

A reader gets generated notebooks in `notebooks/`. An author gets the scripts' own pairs.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from jupyterlab.labapp import LabApp
from jupytext.cli import jupytext

from publishing import ROOT, notebooks
from publishing.environment import anchor_folders

# Its page_config.json turns the MyST extension off, which would number every equation again.
_READER_CONFIG = Path(__file__).with_name("jupyter")


def pair(script: Path) -> None:
    """Sync a script with its notebook: the one that was edited last wins."""
    content = script.read_bytes()
    before = script.stat()
    if status := jupytext(["--sync", "--quiet", str(script)]):
        raise SystemExit(status)
    if script.read_bytes() == content:
        # Jupytext touches the script, and make would rebuild the book. It also refuses to open a
        # notebook that is newer than its script.
        for path in (script, script.with_suffix(".paired.ipynb")):
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--edit", action="store_true", help="open the pairs, to change the book")
    args, others = parser.parse_known_args()
    anchor_folders(ROOT)
    os.chdir(ROOT)
    folder = "chapters" if args.edit else "notebooks"
    if args.edit:
        for script in sorted(ROOT.glob("chapters/*.py")):
            pair(script)
    else:
        notebooks.refresh(Path(folder))
        paths = [str(_READER_CONFIG), os.environ.get("JUPYTER_CONFIG_PATH")]
        os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, paths))
    LabApp.launch_instance([f"--LabApp.default_url=/lab/tree/{folder}", *others])


if __name__ == "__main__":
    main()
