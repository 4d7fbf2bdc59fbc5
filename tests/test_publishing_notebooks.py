"""Generated notebooks: handouts, plain Markdown, and the work that people do in them."""

import re

import nbformat
import pytest

from publishing import ROOT, bibliography, notebooks
from publishing.plain_markdown import PlainMarkdown
from publishing.repository import Repository
from publishing.solutions import read_folded

BIBLIOGRAPHY = r"""
@article{two, author={Bostr{\"o}m, H. and van Dam, A.}, title={T}, journal={J}, year={2024}}
@article{many, author={A. One and B. Two and C. Three}, title={U}, journal={J}, year={2020}}
"""
CHAPTER = """\
# %% [markdown]
# # Title

# %% [markdown]
# :::{exercise} Think
# :label: ex-think
# Why?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** A secret reason.

# %% [markdown]
# :::{exercise}
# :class: hard
# :label: ex-run
# Run it.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** A secret plan.

# %% tags=["solution"]
print("secret")

# %% tags=["check"]
print("marked")

# %%
print("kept")
"""
TOC = """
root: book/intro
parts:
  - {caption: A, numbered: 1, chapters: [{file: chapters/zero}]}
  - {caption: B, numbered: 1, chapters: [{file: chapters/one}]}
"""
GLOSSARY = """\
# Glossary

:::{glossary}
game
  What each {term}`coalition` is worth. See
  [Chapter 1](../chapters/zero.py).

row
  One line.
:::
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    files = {
        "_toc.yml": TOC,
        "book/references.bib": BIBLIOGRAPHY,
        "book/glossary.md": GLOSSARY,
        "chapters/one.py": CHAPTER,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def sources(root, **options):
    return [cell.source for cell in notebooks.generate(root, **options)["one.ipynb"].cells]


def test_a_handout_keeps_the_exercises_and_checks_and_loses_the_solutions(root):
    title, _, *cells = sources(root, solutions=False)
    assert title == "# 2. Title"
    assert cells == [
        "> **Exercise 2.1 (Think)**\n>\n> Why?",
        "*Your answer*",
        "> **Exercise 2.2**\n>\n> Run it.",
        "# Your answer",
        '# Run this cell to check your answer.\nprint("marked")',
        'print("kept")',
    ]
    assert "".join(sources(root)).count("secret") == 3


def test_each_solution_is_folded_with_its_check_under_its_own_exercise():
    text = "\n".join(cell.source for cell in read_folded(CHAPTER, "py:percent").cells)
    first, second = text.split("{solution-start} ")[1:]
    assert first.startswith("ex-think") and second.startswith("ex-run")
    assert re.search('"secret".*"marked".*{solution-end}.*"kept"', second, re.DOTALL)
    [check] = [cell for cell in read_folded(CHAPTER, "py:percent").cells if "marked" in cell.source]
    assert check.metadata["tags"] == ["remove-cell"]


def test_a_solution_without_an_exercise_is_refused():
    with pytest.raises(ValueError, match="must directly follow an exercise"):
        read_folded('# %%\n1\n\n# %% tags=["solution"]\n2\n', "py:percent")


@pytest.mark.parametrize(
    ("myst", "plain"),
    [
        ("{cite:t}`two`", "Boström and van Dam (2024)"),
        ("{cite:p}`many, two`", "(One et al., 2020; Boström and van Dam, 2024)"),
        ("{term}`games <game>` and {{term}}`row`", "games and row"),
        ("$$\nx\n$$ (eq-x)\n{eq}`eq-x`", "$$x \\tag{2.1}$$\n(2.1)"),
        ("[a](06_b.py#c), [d](../book/notation.md), [e](#f)", "[a](06_b.ipynb), d, e"),
        (
            ":::{prf:theorem} Cover\n:label: t\nIf $a +\nb$:\n\n$$\nc\n> d\n$$\n:::\n"
            "By {prf:ref}`t`",
            "> **Theorem 6.1 (Cover)**\n>\n> If $a + b$:\n>\n> $$c > d$$\n\nBy Theorem 6.1",
        ),
        ("`$A`\nand `$B`", "`$A`\nand `$B`"),
        (
            "::::{admonition} Aims\n:class: tip\n:::{note}\n```python\nx\n```\n:::\n::::",
            "> **Aims**\n>\n> > **Note**\n> >\n> > ```python\n> > x\n> > ```\n>",
        ),
    ],
)
def test_myst_becomes_plain_markdown(root, myst, plain):
    works = bibliography.works(root / "book/references.bib")
    assert PlainMarkdown({"eq-x": "(2.1)", "t": "Theorem 6.1"}, works).cell(myst) == plain


def test_a_notebook_names_other_chapters_theorems_and_ends_with_its_terms_and_works(root):
    other = "# %% [markdown]\n# :::{prf:theorem} Cover\n# :label: thm-c\n# :::\n"
    (root / "chapters/zero.py").write_text(other)
    text = "By {prf:ref}`thm-c`, a {term}`Game` {cite:p}`many`."
    (root / "chapters/one.py").write_text(f"# %% [markdown]\n# {text}\n")
    first, _, terms, works = sources(root)
    assert first == "By Theorem 1.1, a Game (One et al., 2020)."
    assert terms.splitlines()[2:] == [
        "- **game.** What each coalition is worth. See [Chapter 1](zero.ipynb)."
    ]
    assert works.splitlines()[2:] == [
        "- **One et al., 2020.** A. One, B. Two, and C. Three. U. *J*, 2020."
    ]


def answer(path):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[-1].source = "my_answer = 42"
    nbformat.write(notebook, path)


@pytest.mark.parametrize(
    "work",
    [
        answer,
        lambda path: nbformat.write(nbformat.v4.new_notebook(), path),
        lambda path: path.write_text('{"cells": [ cut short'),
    ],
    ids=["edited", "someone else's", "damaged"],
)
def test_a_file_that_may_hold_work_is_never_overwritten(root, work):
    path = root / "out/one.ipynb"
    notebooks.write(notebooks.generate(root), path.parent)
    work(path)
    before = path.read_bytes()
    (root / "chapters/one.py").write_text(CHAPTER.replace("Why?", "How?"))
    assert notebooks.write(notebooks.generate(root), path.parent) == [path]
    assert path.read_bytes() == before


def test_an_unedited_notebook_keeps_its_outputs_until_its_chapter_changes(root):
    path = root / "out/one.ipynb"
    notebooks.write(notebooks.generate(root), path.parent)
    ran = nbformat.read(path, as_version=4)
    ran.cells[-1].outputs = [nbformat.v4.new_output("stream", text="its output")]
    nbformat.write(ran, path)
    assert notebooks.write(notebooks.generate(root), path.parent) == []
    assert "its output" in path.read_text()
    (root / "chapters/one.py").write_text(CHAPTER.replace("Why?", "How?"))
    assert notebooks.write(notebooks.generate(root), path.parent) == []
    assert "How?" in path.read_text()


def test_the_books_notebooks_hold_no_myst_and_link_only_to_each_other():
    generated = notebooks.generate(ROOT)
    myst = r"\{(?:term|cite|eq|prf|ref|numref|doc|download)[:\w]*\}+`.*"
    myst += r"|\S \(?n\.d\.\)|`(?:eq|ex|thm|def)-.*"  # What an unknown key or label becomes.
    for name, notebook in generated.items():
        for cell in notebook.cells:
            assert re.findall(myst, cell.source) == [], name
            targets = re.findall(r"\]\((?!http)([\w./#-]+\.(?:py|md|ipynb)[^)]*)\)", cell.source)
            assert set(targets) <= set(generated), name
            if cell.cell_type == "code":
                compile(cell.source, name, "exec")
            else:
                assert ":::" not in cell.source, name


def test_no_two_works_are_cited_by_the_same_words():
    works = bibliography.works(ROOT / "book/references.bib").values()
    labels = [(work.authors, work.year) for work in works]
    assert [label for label in labels if labels.count(label) > 1] == []


def test_only_github_gets_launch_links():
    assert set(Repository("https://github.com", "a/b").launch_urls("one")) == {"Colab", "Binder"}
    assert Repository("https://git.example", "a/b").launch_urls("one") == {}
