"""The README's and the API page's examples run, and the README's figures are the record's."""

import re

import numpy as np
import pandas as pd
import pytest
import shap
from scipy.stats import gmean

from cpshap.experiment.record import recorded
from cpshap.report import paper, statistics, verdicts
from cpshap.similarity import cosine
from publishing import ROOT

SHOWN = ["baseline", "learned", "probe", "best"]


def figures():
    """Each passage of the README that holds figures, as the record would have it."""
    evidence, published = verdicts.evidence(recompute=False), paper.table1().baseline
    ours = paper.like_table1(evidence)
    holds_for = verdicts.verdict_table(evidence).holds_for.str.replace("seeds", "runs")
    found = {
        "coverage": f"keep their promise in {holds_for[2]}, and are "
        f"{statistics.width_ratios(ours, published).baseline:.2f} times as wide as the paper's.",
        "winner": f"Its winner comes first in {holds_for[3]}.",
        "decisions": f"reject most explanations on {holds_for[7]}.",
    }
    widths = paper.like_table1(results := recorded("results"), SHOWN)
    means = results[results.dataset.isin(widths.index)].groupby("method").mean(numeric_only=True)
    ratios = statistics.width_ratios(widths)
    found["learned"] = f"hard gives {ratios.learned:.2f} of the width"
    found["probe"] = f"more model calls gives {ratios.probe:.2f}."
    found["best"] = f"from {means.mean_cosine.baseline:.2f} to {means.mean_cosine.best:.2f}"
    boxes = recorded("black_boxes").groupby("black_box").mean_cosine.median()
    found["black boxes"] = (
        f"similarity is {boxes.XGBoost:.2f} for XGBoost, {boxes.forest:.2f} for the forest and "
        f"{boxes.network:.2f} for the network"
    )
    runs = pd.concat(map(recorded, ["benchmark_one_call", "benchmark_peers"]))
    by_model = runs.query("dataset != 'geometric mean'").pivot_table("value", "dataset", "measure")
    calls = by_model.filter(like=": calls").apply(gmean)
    lines = {"1 row": "1 rows"} | {f"{n:,} rows": f"{n} rows" for n in (100, 1000, 10_000)}
    lines |= {"The best peer": "best peer", "PermutationExplainer": "PermutationExplainer"}
    for label, key in lines.items():
        found[label] = f"{label} |"
        for level in (0.95, 0.99):
            ours = calls[f"{key} at {level}: calls"]
            ratio = ours / calls[f"best peer at {level}: calls"]
            found[label] += f" {float(f'{ours:.2g}'):,.0f} ({ratio:.2f}) |"
    alone = recorded("benchmark_surrogate_alone").query("measure == 'share below'").value
    found["no audit"] = f"good enough on {(alone <= 0.05).sum()} of the {len(alone)} models"
    times = recorded("benchmark_widths").pivot_table("value", "dataset", "measure")["ms a row"]
    found["wide"] = f"about {times.filter(like='table').max() / 1000:.1f} s at 300"
    dear = recorded("benchmark_dear_options").set_index("measure").value
    found["reasons"] = f"took {dear['reasons: calls a row'].round(-4):,.0f} calls a row"
    found["own explainer"] = f"took {dear['own explainer: calls to set up'] / 1e6:.0f} million"
    return found


def test_the_figures_are_the_records():
    words = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert [text for text in figures().values() if " ".join(text.split()) not in words] == []


def test_the_sizes_are_the_modules():
    def lines(*patterns):
        files = [file for pattern in patterns for file in ROOT.glob(f"cpshap/{pattern}")]
        return sum(len(file.read_text(encoding="utf-8").splitlines()) for file in files)

    method = lines("*.py")
    book = lines("datasets/*.py", "experiment/*.py", "report/*.py")
    stated = re.findall(r"about\s([\d,]+000|[\d,]+00)\b", (ROOT / "README.md").read_text("utf-8"))
    found = [int(number.replace(",", "")) for number in stated[:3]]
    assert found == pytest.approx([method, lines("**/*.py") - method - book, book], rel=0.1)


def run_examples(page):
    """The names that each of the page's Python blocks defines, when it runs by itself."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names := {})
        yield names


@pytest.mark.parametrize("page", ["README.md", "book/api.md"])
def test_the_first_example_agrees_with_the_model_and_with_shap(page):
    names = next(run_examples(page))
    model, result = names["model"], names["result"]
    predict = getattr(model, "decision_function", model.predict)
    assert np.allclose(result.values.sum(axis=1) + result.base_value, predict(result.data))
    peer = shap.PermutationExplainer(predict, names["X"][:100], seed=0)
    precise = peer(result.data[:5], max_evals=250, silent=True).values
    assert np.median(cosine(result.values[:5], precise)) >= result.min_similarity


def test_the_examples_for_texts_and_images_explain_their_models():
    _, texts, images = run_examples("book/api.md")
    probabilities = texts["model"].predict_proba(texts["result"].data)[:, 1]
    scores = images["model"].decision_function(images["digits"].data[:3]).max(axis=1)
    for result, expected in [(texts["result"], probabilities), (images["result"], scores)]:
        assert np.allclose([values.sum() for values in result.values] + result.base_value, expected)
