"""The code that a reader copies from a chapter. `make test-listings` also executes it."""

import importlib
import re

import pytest

from publishing import ROOT, listings

CHAPTERS = listings.CHAPTERS
API = "".join((ROOT / f"book/{page}.md").read_text(encoding="utf-8") for page in ("api", "parts"))
AUTODOC = re.compile(r"\.\. (auto\w+|currentmodule):: *([\w.]+).*\n((?: +\S.*\n)*)")


def documented(page):
    """The dotted names that a page's autodoc directives show."""
    names, module = set(), ""
    for directive, name, options in AUTODOC.findall(page):
        if directive == "currentmodule":
            module = name
        elif directive != "automodule":
            names.add(name if name.startswith("cpshap.") else f"{module}.{name}")
        else:
            module = name
            if members := re.search(r":members:(.*(?:\n +[^:\s].*)*)", options):
                listed = members[1].replace(",", " ").split() or public(name)
                names.update(f"{name}.{member}" for member in listed)
    return names


def public(name):
    module = importlib.import_module(name)
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == name]
    return getattr(module, "__all__", [key for key in own if not key.startswith("_")])


def undocumented(code, names):
    used = (name for name in listings.imported_names(code) if name.startswith("cpshap."))
    return sorted(one for one in used if not any(f"{one}.".startswith(f"{n}.") for n in names))


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_copied_code_defines_every_name_before_it_is_used(chapter):
    assert listings.faults(chapter) == []


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_visible_code_uses_only_documented_names(chapter):
    visible = listings.script(chapter, "unfolded")
    assert undocumented(visible, documented(API)) == []


def test_an_undocumented_name_is_found_however_it_is_imported():
    page = ".. automodule:: cpshap.a\n   :members: b,\n      c\n\n.. autoclass:: cpshap.D\n"
    code = "import cpshap\nfrom cpshap import a\nfrom cpshap.a import bb as x\n"
    code += "cpshap.D.load(a.b, a.c, x(), a.e.f)"
    assert undocumented(code, documented(page)) == ["cpshap.a.bb", "cpshap.a.e.f"]


PLANTED = {
    "unfolded cells: Undefined name `os`": '# %% tags=["hide-input"]\nimport os\n# %%\nos.sep',
    "solved cells: Undefined name `z`": '# %% tags=["hide-input"]\nz=1\n# %% tags=["solution"]\nz',
    "page cells: Undefined name `x`": '# %% tags=["remove-input"]\nx=1\n# %% tags=["hide-cell"]\nx',
    "page cells: Undefined name `y`": "# %%\nf = lambda: y\n# %%\nf()\n# %%\ny = 1",
    "page cells: Undefined name `display`": "# %%\ndisplay(1)",
    "`cpshap.report.style.say` needs": "# %%\nfrom cpshap.report import style\nstyle.say('')",
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found(tmp_path, fault):
    (tmp_path / "one.py").write_text(PLANTED[fault])
    assert any(fault in found for found in listings.faults(tmp_path / "one.py"))


def test_running_finds_what_names_cannot_show(tmp_path):
    chapter = tmp_path / "one.py"
    chapter.write_text('# %%\nx = []\n# %% tags=["hide-input"]\nx.append(1)\n# %%\nx[0]\n')
    [failure] = listings.run(chapter)
    assert listings.faults(chapter) == []
    assert failure.startswith("solved") and "IndexError" in failure
