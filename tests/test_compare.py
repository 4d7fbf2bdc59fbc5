"""`compare`: the paper's experiment on a user's table."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from cpshap import datasets, method, shapley_values
from cpshap.datasets.loading import from_table
from cpshap.difficulty import PAPER_METHODS, exp_prob
from cpshap.experiment import compare, comparison, one_thread, run_one

pytestmark = pytest.mark.usefixtures("short_training")
ABALONE = datasets.load("abalone")
X, Y = ABALONE.features[:300], ABALONE.target[:300]
FIGURES = ["mean_width", "coverage", "mean_cosine", "spearman"]


def test_it_is_the_experiment_whatever_the_labels_and_index():
    rows = X.astype({"Sex": str}).set_axis([f"shell {row}" for row in X.index])
    found = compare(rows, np.where(Y, "young", "old"), ["knn", "baseline"], seeds=[4, 1])
    assert list(zip(found.seed, found.method, strict=True)) == [
        (seed, method) for seed in (4, 1) for method in ("knn", "baseline")
    ]
    with one_thread():
        expected = run_one(datasets.Dataset("a", X, Y, "", ""), 4, ["knn", "baseline"]).summary
    assert list(found) == list(expected) and found[FIGURES][:2].equals(expected[FIGURES])


def test_own_methods_stand_among_ours():
    def exact(model):
        return {"explainer": lambda rows: shapley_values(model, rows, baseline=0.0)}

    own = {
        "as exp_prob": {"difficulty": lambda case: exp_prob(case.values)},
        "exact": exact,
        "constant": {"similarity": lambda fast, true: np.full(len(fast), -3.0)},
    }
    found = compare(X, Y, [own, "exp_prob"]).set_index("method")[FIGURES]
    assert list(found.index) == [*own, "exp_prob"]
    assert found.loc["as exp_prob"].tolist() == found.loc["exp_prob"].tolist()
    assert found.loc["exact"].tolist() == pytest.approx([0, 1, 1, 1], abs=1e-6)
    assert found.loc["constant"].tolist() == pytest.approx([0, 1, *found.iloc[0, 2:]], abs=1e-6)


def test_the_papers_methods_and_own_difficulties_share_one_fit_outside_the_toolkit(monkeypatch):
    fits = []
    train = method.train_fastshap
    monkeypatch.setattr(method, "train_fastshap", lambda *given: fits.append(1) or train(*given))
    own = {"low is hard": {"difficulty": lambda case: (1 - case.predicted).clip(0) + 0.05}}
    entered = set()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code.co_filename))
    try:
        found = compare(X, Y, [*PAPER_METHODS, own], name="snails")
    finally:
        sys.setprofile(None)
    folders = {part for file in entered for part in Path(file).parts[-3:]}
    assert "method.py" in folders and not {"engine", "explainer"} & folders
    assert len(fits) == 1 and set(found.dataset) == {"snails"} and found.mean_width.nunique() == 6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_any_classifier_is_copied_seeded_and_explained():
    network = make_pipeline(MLPClassifier(8, max_iter=20))
    seen = []

    def exact(model):
        seen.append(model)
        return {"explainer": lambda rows: shapley_values(model, rows, baseline=0.0)}

    first = compare(X, Y, ["baseline", {"exact": exact}], model=network)
    assert isinstance(seen[0][0], MLPClassifier) and not hasattr(network[0], "coefs_")
    assert first.mean_cosine[1] == pytest.approx(1) and network[0].random_state is None
    with warnings.catch_warnings(action="error", category=UserWarning):
        compare(X.iloc[:, 1:].to_numpy(), Y, "baseline", model=LogisticRegression())
    assert first[:1].equals(compare(X, Y, "baseline", model=network))


def test_ordinary_columns_become_numbers_and_categories():
    table = pd.DataFrame(
        {
            "flag": pd.array([True, None, False, True], "boolean"),
            "count": pd.array([1, None, 3, 4], "Int64"),
            "text": ["a", None, "b", "a"],
            "code": pd.Categorical([7, 8, 7, None]),
            "day": pd.to_datetime(["2020-01-01", "2020-01-03", None, "2020-01-02"], utc=True),
            0: np.nan,
        }
    )
    many = pd.concat([table] * 30)
    found = from_table(many, pd.DataFrame({"y": [True, False] * 60}))
    numbers = [[1, 1, 0], [np.nan, np.nan, 2], [0, 3, np.nan], [1, 4, 1]]
    np.testing.assert_array_equal(found.features[["flag", "count", "day"]][:4], numbers)
    assert [list(found.features[name].cat.categories) for name in ("text", "code")] == [
        ["a", "b"],
        ["7", "8"],
    ]
    assert found.target[:2].tolist() == [1, 0] and many.equals(pd.concat([table] * 30))
    [row] = compare(many, [True, False] * 60, "baseline").itertuples()
    assert row.n_features == 8 and np.isfinite(row.mean_width)


BAD = {
    "dense 2-D": [{"X": X.Length}, {"X": sparse.csr_matrix(np.ones((300, 2)))}],
    "at least 100 rows": [{"X": X[:99], "y": Y[:99]}, {"X": X[[]]}],
    "two columns named 'Sex'": [{"X": X[["Sex", "Length", "Sex"]]}],
    "'Height' has infinite": [{"X": X.assign(Height=np.inf)}],
    "'id' has 300 labels": [{"X": X.assign(id=[f"s{row}" for row in X.index])}],
    "each of 300 rows": [{"y": Y[1:]}, {"y": "Rings"}, {"y": np.c_[Y, Y]}],
    "two classes": [{"y": X.Sex}, {"y": X.Height}, {"y": X.index < 2}, {"y": [None, *Y[1:]]}],
    "whole numbers": [{"seeds": seeds} for seeds in ([], -1, [0.5], "01", None)],
    "baseline, knn": [{"methods": ["KNN"]}],
    "empty": [{"methods": []}],
    "'knn' twice": [{"methods": ["knn", {"knn": {}}]}],
    "a name or a dictionary": [{"methods": [len]}],
    "'mine' needs a dictionary": [{"methods": {"mine": "knn"}}, {"methods": {"mine": lambda _: 1}}],
    "must be a classifier": [{"model": "forest"}, {"model": LogisticRegression}],
    "dificulty": [{"methods": ["knn", {"mine": {"dificulty": len}}]}],
}


@pytest.mark.parametrize(("message", "given"), [(m, given) for m in BAD for given in BAD[m]])
def test_bad_input_is_refused_before_any_explainer_is_trained(monkeypatch, message, given):
    monkeypatch.setattr(comparison, "outcomes_of", lambda *_: pytest.fail("A run was started."))
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**{"X": X, "y": Y} | given)
