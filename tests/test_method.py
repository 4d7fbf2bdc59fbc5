"""The paper's method by itself, and beside the toolkit that calls the same parts."""

import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from oracles import Blocks, Recorder, by_definition

import cpshap.method
from cpshap import ConformalExplainer
from cpshap.coalitions import BaselineGame, Game
from cpshap.difficulty import PAPER_METHODS
from cpshap.method import Method
from cpshap.shapley import reference_values
from cpshap.similarity import cosine

pytestmark = pytest.mark.usefixtures("short_training")


def curved(rows):
    return 100 * np.tanh(rows[:, 0] * rows[:, 1] + rows.sum(axis=1) / 2)


def test_the_reference_is_exact_with_few_features_and_close_with_many():
    rows = np.random.default_rng(0).normal(size=(30, 20))
    rows[0, 3] = 0
    few = reference_values(BaselineGame(curved, np.zeros(6)), rows[:, :6])
    np.testing.assert_allclose(few, by_definition(curved, rows[:, :6]), atol=1e-9)
    blocks = Blocks(20)
    many = reference_values(BaselineGame(blocks, np.zeros(20)), rows)
    assert cosine(many, blocks.true_values(rows, np.zeros((1, 20)))).min() > 0.99
    assert many[0, 3] == 0


def test_the_intervals_cover_as_often_as_asked():
    rng = np.random.default_rng(0)
    method = Method(BaselineGame(curved, np.zeros(4))).fit(rng.normal(size=(200, 4)))
    test = rng.normal(size=(2000, 4))
    similarity = cosine(method.case(test).values, by_definition(curved, test))
    coverages = []
    for _ in range(40):
        found = method.calibrate(rng.normal(size=(99, 4)), "knn").explain(test, confidence=0.8)
        coverages.append(np.mean((found.lower <= similarity) & (similarity <= found.upper)))
    assert np.mean(coverages) == pytest.approx(0.8, abs=0.025)  # Four standard errors.


@pytest.mark.parametrize("n_features", [6, 14])
def test_the_toolkit_gives_the_same_values_and_intervals(n_features):
    """Every feature matters here. The toolkit would set an idle one's sampled value to zero."""
    rows = np.random.default_rng(0).normal(size=(330, n_features))
    rows = (rows - rows[:200].mean(axis=0)) / rows[:200].std(axis=0)
    train, held, test = rows[:200], rows[200:280], rows[280:]
    method = Method(BaselineGame(curved, np.zeros(n_features)), seed=3).fit(train)
    options = {"baseline": 0.0, "steps": False, "trust_reference": True, "random_state": 3}
    explainer = ConformalExplainer(curved, method="baseline", **options).fit(train).calibrate(held)
    for name in PAPER_METHODS:
        ours = method.calibrate(held, name).explain(test)
        theirs = explainer.with_method(name).explain(test)
        np.testing.assert_allclose(ours.values, theirs.values, atol=1e-6)
        np.testing.assert_allclose([ours.lower, ours.upper], [theirs.lower, theirs.upper], 0, 1e-6)


def test_a_new_row_costs_one_call_and_any_game_will_do():
    class Amounts(Game):
        n_features = 3

        def __call__(self, items, coalitions):
            return np.tanh((items[:, None] * coalitions).sum(axis=2))

    rows = np.random.default_rng(0).normal(size=(90, 3))
    model = Recorder(lambda cells: np.tanh(cells.sum(axis=1)))
    plain, own = (
        Method(game).fit(rows[:30]).calibrate(rows[30:60], "sim_to_null")
        for game in (BaselineGame(model, np.zeros(3)), Amounts())
    )
    model.sizes.clear()
    np.testing.assert_allclose(plain.explain(rows[60:]).lower, own.explain(rows[60:]).lower)
    assert sum(model.sizes) == 30 + 1  # And one for the base value.


def test_the_example_needs_nothing_that_it_does_not_import():
    example = doctest.DocTestParser().get_doctest(cpshap.method.__doc__, {}, "method", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_steps_out_of_order_and_bad_input_are_named():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    method = Method(BaselineGame(curved, np.zeros(3)))
    with pytest.raises(RuntimeError, match="`fit` first"):
        method.calibrate(rows)
    with pytest.raises(RuntimeError, match="then `calibrate`"):
        method.fit(rows).calibrate(rows).fit(rows).explain(rows)
    frame = pd.DataFrame(rows, columns=list("abc"))
    for call, message in [
        (lambda: method.calibrate(rows[:, :2]), r"shaped \(n, 3\)"),
        (lambda: method.calibrate(rows, "KNN"), "Unknown difficulty"),
        (lambda: method.calibrate(rows, lambda case: 1), r"returned shape \(\)"),
        (lambda: method.calibrate(rows, true_values=rows[:1]), r"shaped \(40, 3\)"),
        (lambda: method.calibrate(rows[:6]).explain(rows), "at least 19"),
        (lambda: method.fit(frame).case(frame[["b", "a", "c"]]), "those of `fit`, in order"),
        (lambda: Method(BaselineGame(np.sin, np.zeros(3))).fit(rows), "one finite number"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_importing_it_loads_only_the_short_files_at_the_top():
    code = """
import sys, cpshap.method
ours = [module for name, module in sys.modules.items() if name.startswith("cpshap.")]
assert not any(hasattr(module, "__path__") for module in ours)
assert sum(len(open(module.__file__, "rb").readlines()) for module in ours) < 1500
"""
    subprocess.run([sys.executable, "-c", code], check=True)
