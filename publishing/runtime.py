"""Add Python for the browser to a built site, so that the lab runs in its page."""

from __future__ import annotations

import argparse
import hashlib
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from publishing import ROOT

FOLDER = "_runtime"  # In the site. `book/_static/lab-worker.js` looks there.
DOWNLOADS = ROOT / "_build" / "downloads"

# NumPy's wheel must be for the Python and the platform of this Pyodide.
_PYODIDE = "pyodide-314.0.8.tgz"
_NUMPY = "numpy-2.6.0-cp314-cp314-pyemscripten_2026_0_wasm32.whl"
_COMMANDS = {
    _PYODIDE: "npm pack --silent pyodide@314.0.8".split(),
    _NUMPY: [
        sys.executable,
        *"-m pip download --quiet --no-deps --only-binary=:all: numpy==2.6.0".split(),
        *"--python-version 3.14 --platform pyemscripten_2026_0_wasm32".split(),
    ],
}
_SHA256 = {
    _PYODIDE: "9a52704e0ae5b07aaacb8e4fed9f1658e8024694a078695ea45ac79dee4cefcb",
    _NUMPY: "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc",
}
_PYODIDE_FILES = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)


def add_to(site: Path) -> None:
    folder = site / FOLDER
    folder.mkdir(exist_ok=True)
    with tarfile.open(_fetched(_PYODIDE)) as package:
        for name in _PYODIDE_FILES:
            (folder / name).write_bytes(package.extractfile(f"package/{name}").read())
    shutil.copy(_fetched(_NUMPY), folder / "numpy.zip")


def _fetched(name: str) -> Path:
    """The path of a pinned file, which is downloaded only once."""
    path = DOWNLOADS / name
    if not path.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        program, *arguments = _COMMANDS[name]
        if not (found := shutil.which(program)):
            raise SystemExit(f"The lab's runtime needs {program}, which comes with Node.js.")
        if subprocess.run([found, *arguments], cwd=DOWNLOADS, stdout=subprocess.DEVNULL).returncode:
            raise SystemExit(f"Could not download {name}. Is there a network?")
    if hashlib.sha256(path.read_bytes()).hexdigest() != _SHA256[name]:
        raise SystemExit(f"{path} is not the pinned file. Delete it, and try again.")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    site = parser.parse_args().site
    if not (site / "index.html").exists():
        parser.error(f"there is no book in {site}")
    add_to(site)


if __name__ == "__main__":
    main()
