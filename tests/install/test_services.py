"""What Colab, Binder and a student do with the published notebooks, against a local git URL."""

import json
import re
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager

import nbformat
import pytest
from jupyterlab.commands import get_app_dir
from playwright.sync_api import expect

from publishing import ROOT, notebooks
from publishing.browser import chromium

PATIENCE = 180_000  # ms


@pytest.fixture
def published(origin, monkeypatch):
    """The notebooks as the workflow generates them."""
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=origin, text=True)
    monkeypatch.setenv("GITHUB_SERVER_URL", f"file://localhost{origin.parents[1]}")
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/project")
    monkeypatch.setenv("GITHUB_SHA", commit.strip())
    return notebooks.generate(ROOT, solutions=False)


@contextmanager
def jupyterlab(environment, notebook):
    """Open a notebook of the work folder in the environment's JupyterLab, which has no add-ons."""
    token, home = secrets.token_hex(), environment.folder / "jupyter"
    settings = home / "lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # Render the cells that are out of view too.
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    folders = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen(
        [environment.python, "-m", "jupyterlab", f"--app-dir={get_app_dir()}", *options],
        cwd=environment.work,
        env=environment.variables | folders | {"JUPYTER_TOKEN": token},
    )
    try:
        deadline = time.monotonic() + 120
        while not list(home.glob("jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        url = json.loads(next(home.glob("jpserver-*.json")).read_text())["url"]
        with chromium() as browser:
            tab = browser.new_page(viewport={"width": 1280, "height": 1000})
            tab.set_default_timeout(PATIENCE)
            tab.goto(f"{url}lab/tree/{notebook}?token={token}")
            tab.get_by_text("| Idle").wait_for()
            yield tab
    finally:
        server.terminate()
        server.wait()


def test_a_student_installs_from_git_as_on_colab_reads_a_handout_and_checks_an_answer(
    new_environment, old_pandas, published
):
    student = new_environment("jupyterlab", book=True, pandas=old_pandas)
    before = student.versions()
    nbformat.write(published["02_shapley_value.ipynb"], student.work / "handout.ipynb")
    with jupyterlab(student, "handout.ipynb") as tab:
        tab.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        assert tab.locator("[data-mime-type$='stderr']").all_inner_texts() == []
        verdict = tab.locator(".jp-OutputArea-output").last
        expect(verdict).to_contain_text("Not answered yet")

        prose = "\n".join(tab.locator(".jp-RenderedMarkdown").all_inner_texts())
        assert re.findall(r".*(?:\$|:::|\}`|\\[a-z]+).*", prose) == []
        assert "Exercise 2.3" in prose
        formula = tab.locator("blockquote mjx-container[display]", has=tab.locator("mjx-munder"))
        expect(formula.first).to_be_visible()
        expect(formula.locator("mjx-c.mjx-c3E")).to_have_count(0)  # The sign ">".
        expect(tab.locator("mjx-merror")).to_have_count(0)

        game = tab.frame_locator("iframe.interactive")
        tab.locator("iframe.interactive").scroll_into_view_if_needed()
        expect(game.locator("#chart[data-ready]")).to_be_attached(timeout=PATIENCE)
        game.get_by_role("button", name="Add ten").click()
        expect(game.locator("#readout")).to_contain_text("After 10 orders")
        option = tab.locator(".quiz-option").first
        expect(option.locator("p")).to_be_hidden()
        option.locator("summary").click()
        expect(option.locator("p")).to_be_visible()

        answer = tab.locator(".jp-CodeCell .cm-content", has_text="# Your answer").last
        young = "splits.train[splits.y_train == 1].mean().to_numpy()"
        for baseline, expected in (("b", "Not yet."), (young, "Right.")):
            answer.fill(f"against_young = shapley_values(masking(x, {baseline}))  # Your answer")
            for _ in ("the answer", "its check"):
                tab.keyboard.press("Shift+Enter")
            expect(verdict).to_contain_text(expected, timeout=PATIENCE)
    assert [line.partition("=")[0] for line in student.versions() ^ before] == ["cpshap"]


def test_on_binder_a_notebook_finds_cpshap_and_its_record(new_environment, origin, published):
    binder = new_environment(book=True)
    clone = shutil.copytree(origin, binder.work / "clone")
    # torch is there already, so its index is not needed.
    requirements = clone / "binder/requirements.txt"
    lines = requirements.read_text().splitlines()
    requirements.write_text("\n".join(line for line in lines if "index-url" not in line))
    binder.run("-m", "pip", "install", "--requirement", requirements, cwd=clone)
    set_up = next(cell for cell in published["08_results.ipynb"].cells if cell.cell_type == "code")
    assert "pip" in set_up.source
    code = "from cpshap.experiment import record; print(record.recorded('results').dataset[0])"
    before = binder.versions()
    assert binder.run("-c", f"{set_up.source}\n{code}").strip() == "abalone"
    assert binder.versions() == before
