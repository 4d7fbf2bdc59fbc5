"""The error bars hold for all of a row's values at once, against brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import Blocks, by_definition, numeric_table
from scipy.special import expit
from scipy.stats import sem
from xgboost import XGBClassifier

import cpshap
from cpshap import ConformalExplainer
from cpshap.engine import Engine
from cpshap.explainer.methods import METHODS
from cpshap.game import masking_game
from cpshap.reference import ReferenceValues
from cpshap.similarity import same_reasons, top_k
from cpshap.stopping import bars

X = numeric_table(700, 7)[0].to_numpy()
CONFIDENCE = 0.8
N_CALIBRATION = 99
N_RESPLITS = 30


def model(rows):
    return expit(
        rows[:, 0] * rows[:, 1] + np.sin(2 * rows[:, 2]) + rows[:, 3:] @ [1, 0.5, 0.2, 0.1]
    )


def is_covered(result, truths):
    return (abs(result.values - truths) <= result.errors + 1e-7).all(axis=1)


def coverages(explainer, background, min_similarity, n_resplits=N_RESPLITS):
    """One for each resplit."""
    rows = X[300:]
    truths = np.mean([by_definition(model, rows, stand_in) for stand_in in background], axis=0)
    rng = np.random.default_rng(0)
    found = []
    for _ in range(n_resplits):
        held, test = np.split(rng.permutation(len(rows)), [N_CALIBRATION])
        result = explainer.calibrate(rows[held]).explain(rows[test], min_similarity)
        found.append(is_covered(result, truths[test]).mean())
    return np.array(found)


@pytest.fixture(scope="module")
def fitted(short_training):
    explainer = ConformalExplainer(model, CONFIDENCE, baseline=0.0, steps=False, progress=False)
    return explainer.fit(X[:300])


@pytest.mark.parametrize("method", [name for name in METHODS if name != "auto"])
def test_joint_coverage_over_resplits_is_the_confidence(fitted, method):
    found = coverages(fitted.with_method(method), [0.0], min_similarity=None)
    assert abs(found.mean() - CONFIDENCE) <= 4 * sem(found)


def test_that_check_catches_bars_for_a_lower_confidence(fitted, monkeypatch):
    def too_short(scores, confidence):
        return bars.multiplier_of(scores, confidence - 0.05)

    monkeypatch.setattr("cpshap.engine.limits.multiplier_of", too_short)
    found = coverages(fitted.with_method("kernel"), [0.0], min_similarity=None)
    assert CONFIDENCE - found.mean() > 4 * sem(found)


@pytest.mark.parametrize(
    ("method", "n_stand_ins", "threshold"),
    [
        ("exp_prob", 1, 0.99),
        ("best", 1, 0.998),
        ("adaptive", 3, 0.998),
        ("surrogate", 1, 0.99),
        ("surrogate", 3, 0.99),
    ],
)
def test_joint_coverage_holds_wherever_a_row_stops(method, n_stand_ins, threshold, short_training):
    background = X[:n_stand_ins]
    explainer = ConformalExplainer(
        model, CONFIDENCE, method=method, background=background, progress=False
    )
    found = coverages(explainer.fit(X[:300]), background, threshold, n_resplits=12)
    assert CONFIDENCE - 4 * sem(found) <= found.mean() < 0.95
    assert len(np.unique(explainer.explain(X[300:], threshold).calls)) > 1


def test_a_sampled_references_bars_hold():
    """A booster's probability gets the reference with the fewest passes, and no calibration."""
    rows, score = numeric_table(150, 14)
    trees = XGBClassifier(n_estimators=20).fit(rows.to_numpy(), score > 0)
    rows = rows.to_numpy()
    result = cpshap.explain(trees, rows[:100], background=rows[-10:], progress=False)
    exact = cpshap.explain(trees, rows[:100], background=rows[-10:], min_similarity=1)
    assert exact.exact.all() and not result.exact.any()
    assert is_covered(result, exact.values).mean() >= 0.95


def test_an_audits_bars_hold_for_the_audited_rows_and_the_others(small_surrogates):
    rows = numeric_table(500, 14)[0].to_numpy()
    blocks = Blocks(14)
    result = cpshap.explain(blocks, rows, background=rows[:5], progress=False)
    covered = is_covered(result, blocks.true_values(rows, rows[:5]))
    assert covered[result.audited].mean() >= 0.95 and covered[~result.audited].mean() >= 0.92
    assert result.certain_signs().any() and not result.certain_signs().all()


def test_bars_hold_for_equal_rows_whose_reference_flatters_them_by_its_standard_error():
    game = masking_game(model, X, baseline=0.0)
    rows = game.schema.conform(np.tile(X[0], (30, 1)))
    engine = Engine(game)
    fast = engine.explain(rows, engine.calibrate(rows, steps=False)).values
    true = by_definition(model, rows.to_numpy())
    halfway = ReferenceValues((fast + true) / 2, abs(fast - true) / 2, np.zeros(30, bool))
    found = engine.explain(rows, engine.calibrate(rows, steps=False, reference=halfway))
    assert abs(fast - true).max() > 1e-3 and is_covered(found, true).all()


def test_a_new_confidence_changes_the_bars(fitted):
    explainer = fitted.with_method("kernel").calibrate(X[300:500])
    before = explainer.explain(X[500:]).errors
    explainer.confidence = 0.99
    assert (explainer.explain(X[500:]).errors > before).all()


def test_the_score_covers_every_step_at_which_a_nearby_limit_would_stop():
    doubts = np.array(
        [[0.9, 0.5, 0.3, 0.1], [0.2, 0.1, np.inf, np.inf], [0.9, 0.8, np.inf, np.inf]]
    )
    scores = np.array([[9.0, 2, 3, 8], [1, 7, 0, 0], [6, 4, 0, 0]])
    found = bars.scores_where_rows_stop(scores, doubts, lowest_limit=0.4, highest_limit=0.6)
    assert list(found) == [3, 1, 4]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([None, 1, -1]))
def test_the_top_is_certain_just_if_no_values_within_the_bars_disagree(seed, k, sign):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=4)
    errors = rng.exponential(0.15, 4)
    nearest_to_zero = np.clip(0, values - errors, values + errors)
    corners = np.array(
        list(product(*zip(values - errors, values + errors, nearest_to_zero, strict=True)))
    )
    ours = np.broadcast_to(values, corners.shape)
    agreement = top_k(ours, corners, k) if sign is None else same_reasons(ours, corners, k, sign)
    assert bars.certain_top(values, errors, k, sign) == (agreement == 1).all()
