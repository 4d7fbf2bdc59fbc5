"""Rows that no audit checks claim only what their samples show, against brute force."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from oracles import Blocks, Boxes

import cpshap
from cpshap import ConformalExplainer
from cpshap.coalitions import Game
from cpshap.engine import Engine
from cpshap.game.codebook import Codebook
from cpshap.game.surrogate_trees import Trees
from cpshap.similarity import cosine
from cpshap.stopping.audit import audit_size

TABLE = np.random.default_rng(0).normal(size=(1100, 15))
ROWS = TABLE[:1000]
BACKGROUND = TABLE[1000:]
RULE = Boxes((1, {0: 1, 1: 1, 2: 0}))  # It fires for no stand-in.
STEPS = Boxes((1, {0: 1.2, 1: 1.2}), (1, {2: 1, 3: 1, 4: 0.5}), (0.1, {5: 1}))
SMOOTH = Blocks(15)
FIRST_AUDITED = 74


def explain(model, rows, **options):
    return cpshap.explain(model, rows, **{"background": BACKGROUND, "progress": False} | options)


@cache
def true_values(model):
    return model.true_values(ROWS[:240], BACKGROUND)


def failing_shares(model, n_rows, run=explain):
    """Of 240 rows in batches of this size: those outside their bars, and those below `lower`."""
    outside = []
    below = []
    for seed, some in enumerate(np.split(np.arange(240), 240 // n_rows)):
        true = true_values(model)[some]
        result = run(model, ROWS[some], random_state=seed)
        outside.append((abs(result.values - true) > result.errors + 1e-9).any(axis=1))
        below.append(cosine(result.values, true) < result.lower - 1e-9)
    return np.mean(outside), np.mean(below)


def by_plain_passes(model, rows, random_state):
    """As compiled trees are sampled, with no surrogate."""
    game = cpshap.game.masking_game(model, rows, background=BACKGROUND)
    return Engine(game, seed=random_state).recompute(game.schema.conform(rows), 0.95)


CASES = [(RULE, 10, explain), (STEPS, 10, explain), (RULE, 10, by_plain_passes)]


@pytest.mark.parametrize(("model", "n_rows", "run"), [*CASES, (RULE, 120, explain)])
def test_a_rare_class_keeps_the_bars_and_the_similarity(model, n_rows, run):
    assert max(failing_shares(model, n_rows, run)) <= 0.05


def test_an_effect_that_showed_only_in_the_surrogates_training_is_allowed_for():
    """It takes one stand-in and one coalition in twelve. The other effect shows in every order."""
    model = Boxes((1, {0: 1, 1: 1, 2: 1}), (0.01, {5: 0}))
    background = -abs(BACKGROUND)
    background[0, :2] = 2
    row = np.array([[0, 0, 2, 0, 0, 1] + [0] * 9], float)
    true = model.true_values(row, background)
    results = [explain(model, row, background=background, random_state=seed) for seed in range(20)]
    assert np.mean([cosine(result.values, true) < result.lower for result in results]) <= 0.25


def test_zeros_are_not_claimed_for_a_row_whose_training_copies_showed_an_effect():
    seldom_fires = np.flatnonzero(np.isclose(abs(true_values(RULE)).max(axis=1), 2 / 300))[:20]
    results = [explain(RULE, ROWS[[row]], random_state=int(row)) for row in seldom_fires]
    assert len(results) == 20
    assert all(result.values.any() or result.unsettled[0] for result in results)


def test_standard_errors_alone_are_caught(monkeypatch):
    monkeypatch.setattr("cpshap.reference.refining.UNSEEN_SHARE", 1e-9)
    assert failing_shares(STEPS, 10)[0] > 0.05


@pytest.mark.parametrize("n_rows", [30, 240])
def test_rows_of_zeros_claim_nothing_and_cost_no_more_than_others(n_rows):
    is_zero = ~true_values(RULE)[:n_rows].any(axis=1)
    result = explain(RULE, ROWS[:n_rows])
    zeros = result[is_zero]
    assert len(zeros) > n_rows / 5 and not zeros.values.any()
    assert zeros.unsettled.all() and (zeros.lower == -1).all() and np.isinf(zeros.errors).all()
    assert not zeros.certain_signs().any() and "`unsettled`" in result.promise
    assert "no masked copy changed the output" in result.promise
    assert result.unsettled[~is_zero].mean() < 0.05
    assert zeros.calls.max() <= 1.5 * result.calls[~is_zero & result.recomputed].mean()


def test_a_row_whose_effects_cancel_is_given_up_far_below_the_cap():
    result = explain(lambda cells: cells @ np.arange(15), BACKGROUND.mean(axis=0, keepdims=True))
    assert result.unsettled[0] and result.calls[0] < 100_000
    assert (abs(result.values) <= result.errors).all()


def test_a_surrogate_is_trained_although_its_only_rare_output_was_held_out():
    table = pd.DataFrame(ROWS[:, :-1])
    trees = Trees.train(Codebook.learn(table, table), ROWS, np.zeros(len(ROWS)), True)
    assert trees.predict(ROWS).max() < 1e-3


def test_a_row_with_no_player_is_exactly_zero_without_a_sample():
    result = explain(SMOOTH, ROWS[:2], background=None, baseline=ROWS[0])
    assert result.exact.tolist() == [True, False] and result.calls[0] == 1
    assert not result.values[0].any() and not result.unsettled.any()


def test_any_game_that_shows_nothing_claims_nothing_unless_it_is_exact():
    class Lock(Game):
        """Only one coalition opens it."""

        n_features = 18

        def __call__(self, items, coalitions):
            opens = (coalitions == (np.arange(18) < 7)).all(axis=-1)
            return np.broadcast_to(opens, (len(items), coalitions.shape[-2]))

    sampled, exact = (
        cpshap.explain(Lock(), ["key"], min_similarity=asked, progress=False) for asked in (0.9, 1)
    )
    assert sampled.unsettled[0] and np.isinf(sampled.errors).all() and sampled.calls[0] < 2**14
    assert exact.exact[0] and (exact.values[0, :7] > 0).all()


@pytest.mark.parametrize("method", ["adaptive", "surrogate"])
def test_a_calibrated_step_that_saw_nothing_is_not_kept(method):
    explainer = ConformalExplainer(RULE, method=method, background=BACKGROUND, progress=False)
    explainer.fit(ROWS[300:400]).calibrate(ROWS[400:430], min_similarity=0.9)
    result = explainer.explain(ROWS[:30], min_similarity=0.9)
    is_zero = ~true_values(RULE)[:30].any(axis=1)
    assert result.unsettled[is_zero].all() and np.isinf(result.errors[is_zero]).all()


@pytest.mark.parametrize("stricter", [{"confidence": 0.9999}, {"assurance": 0.999}])
def test_a_higher_level_buys_a_better_sample(stricter):
    usual = explain(SMOOTH, ROWS[:40], min_similarity=0.997)  # The least sample is too rough.
    surer = explain(SMOOTH, ROWS[:40], min_similarity=0.997, **stricter)
    true = true_values(SMOOTH)[:40]
    errors = [np.mean(1 - cosine(result.values, true)) for result in (usual, surer)]
    assert not surer.audited.any() and errors[1] < errors[0] / 2


def test_the_promise_says_where_it_is_an_estimate():
    assert "an estimate" in explain(SMOOTH, ROWS[:2]).promise
    assert "probability of at least 90%" in explain(SMOOTH, ROWS[:2], assurance=0.9).promise
    assert "estimate" not in explain(SMOOTH, ROWS[:FIRST_AUDITED]).promise
    groups = np.arange(FIRST_AUDITED + 3) < 3
    mixed = explain(SMOOTH, ROWS[: len(groups)], groups=groups).promise
    assert "The audit took 59 rows" in mixed and "For 3 rows in groups with no audit" in mixed


def test_the_last_batch_without_an_audit_costs_about_what_the_first_with_one_does():
    assert audit_size(FIRST_AUDITED, 0.95) and not audit_size(FIRST_AUDITED - 1, 0.95)
    smaller, larger = (explain(SMOOTH, ROWS[:n]) for n in (FIRST_AUDITED - 1, FIRST_AUDITED))
    assert smaller.total_calls < 1.3 * larger.total_calls


def test_the_audits_draw_depends_on_the_rows_and_repeats_for_the_same_ones():
    class Sum(Game):
        n_features = 3

        def __call__(self, items, coalitions):
            return (items[:, None, :3] * coalitions).sum(axis=-1)

    for model, options in [(lambda x: x[:, 0], {"baseline": 0.0}), (Sum(), {})]:
        monday, again, tuesday = (
            cpshap.explain(model, rows, progress=False, **options).audited
            for rows in (ROWS[:200], ROWS[:200].copy(), ROWS[200:400])
        )
        assert (monday == again).all() and (monday & tuesday).sum() < 0.6 * monday.sum()
