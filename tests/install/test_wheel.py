"""The wheel, with no extras and the oldest pandas, outside the checkout."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from publishing import ROOT, listings

CORE = ["conformal", "splits", "result", "inputs"]  # The last three are where pandas matters.


@pytest.fixture(scope="module")
def user(new_environment, old_pandas, origin, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    # By way of the source archive, as a release is built.
    subprocess.run([sys.executable, "-m", "build", "-o", dist, origin], check=True)
    environment = new_environment("pytest", pandas=old_pandas)
    before = environment.versions()
    environment.run("-m", "pip", "install", *dist.glob("*.whl"))
    assert [line.partition("=")[0] for line in environment.versions() ^ before] == ["cpshap"]
    return environment


def test_it_is_the_wheel_on_the_old_pandas_without_ipython(user):
    code = "import cpshap, pandas, importlib.util as u\n"
    code += "print(cpshap.__file__, pandas.__version__, u.find_spec('IPython'), sep='\\n')"
    path, version, ipython = user.run("-c", code).splitlines()
    assert path.startswith(str(user.folder)) and version.startswith("2.2.") and ipython == "None"


def test_the_readmes_example_runs(user):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (user.work / "example.py").write_text("\n".join(examples))
    assert user.run("example.py").strip()


def test_the_experiment_runs_on_abalone(user):
    user.run("-m", "cpshap", "reproduce", "--datasets", "abalone", "--jobs", "1", "--out", "r.csv")
    results = pd.read_csv(user.work / "r.csv")
    assert len(results) == 5 and results.coverage.between(0.9, 0.99).all()


def test_the_own_model_chapter_runs_as_a_plain_script(user):
    code = listings.script(ROOT / "chapters/12_own_model.py", "unfolded")
    assert "ConformalExplainer(" in code
    (user.work / "own_model.py").write_text(code)
    user.run("own_model.py")


def test_the_core_tests_pass(user):
    shutil.copytree(ROOT / "tests", user.work / "tests")
    user.run("-m", "pytest", "--quiet", *(f"tests/test_{name}.py" for name in CORE))
