"""The growing sample against brute force, and the stopping rule's promise over resplits."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cpshap.approximators.growing import GrowingSample
from cpshap.coalitions import Game, all_coalitions, with_complements
from cpshap.conformal import Forecast
from cpshap.explainer.saved.older import SampleOfVersion2
from cpshap.similarity import cosine, measure
from cpshap.stopping import StoppingRule, forecast_doubt, sample_doubt

SAMPLE = GrowingSample()


def bumpy(cells):
    return expit(cells.sum(-1) + 2 * np.sin(cells * np.roll(cells, 1, -1) + cells[..., :1]).sum(-1))


class Masked(Game):
    """Masked features take a stand-in's cells. It remembers what it was asked."""

    def __init__(self, model, stand_ins):
        self.model, self.stand_ins, self.asked = model, stand_ins, []
        self.n_stand_ins, self.n_features = stand_ins.shape

    def __call__(self, items, coalitions):
        self.asked.append((len(items), coalitions))
        return self.by_stand_in(items, coalitions[None]).mean(axis=1)

    def by_stand_in(self, items, coalitions):
        cells = np.asarray(items)[:, None, None]
        return self.model(np.where(coalitions, cells, self.stand_ins[:, None]))

    def players(self, items):
        return (np.asarray(items)[:, None] != self.stand_ins).any(axis=1)


def play(d, n, model=bumpy, n_stand_ins=1):
    rng = np.random.default_rng(0)
    stand_ins = rng.normal(size=(n_stand_ins, d)) * (n_stand_ins > 1)
    return Masked(model, stand_ins), rng.normal(size=(n, d))


def brute_force(game, items):
    """The mean gain of each feature over every order."""
    worth = game(items, all_coalitions(game.n_features))
    orders = np.array(list(permutations(range(game.n_features))))
    after = np.cumsum(1 << orders, axis=1)
    weights = np.zeros((worth.shape[1], game.n_features))
    np.add.at(weights, (after, orders), 1)
    np.add.at(weights, (after - (1 << orders), orders), -1)
    return worth @ weights / len(orders)


def run(game, items, sample=SAMPLE, **given):
    """Values and errors, each shaped (items, steps, features)."""
    session, everyone = sample.start(game, items, **given), np.arange(len(items))
    return np.stack([session.advance(everyone) for _ in range(sample.n_steps(game))], axis=2)


@pytest.fixture(scope="module")
def traced():
    game, items = play(8, 600)
    return *run(game, items), brute_force(game, items)


def trace(traced, name):
    values, errors, truth = traced
    steps, by = range(values.shape[1]), measure(name)
    doubts = [sample_doubt(values[:, step], errors[:, step], by) for step in steps]
    return np.column_stack(doubts), np.column_stack([by(values[:, s], truth) for s in steps])


def resplit(doubts, similarities, threshold, calibrate=StoppingRule.calibrate):
    """By resplit, the shares that end below the threshold, below their bound, and stop at all."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(100):
        held, test = np.split(rng.permutation(len(doubts)), [99])
        rule = calibrate(doubts[held], similarities[held], 0.9)
        stops = rule.stops(doubts[test], threshold)
        stopped, at = stops.any(axis=1), (test, stops.argmax(axis=1))
        misses = similarities[at] < threshold, similarities[at] < rule.lower(doubts[at])
        shares.append([np.mean(stopped & event) for event in (*misses, True)])
    return np.array(shares).T


def keeps_promise(shares):
    return shares.mean() <= 0.1 + 4 * shares.std() / np.sqrt(len(shares))


def unbounded(fast, true):
    return 1 - 8 * np.linalg.norm(fast - true, axis=1)


@pytest.mark.parametrize(
    ("name", "threshold"),
    [("cosine", 0.9), ("cosine", 0.9725), ("spearman", 0.8), ("top2", 1), (unbounded, -1.5)],
)
def test_the_promise_and_the_lower_bound_hold_over_resplits(traced, name, threshold):
    below, under_bound, stopped = resplit(*trace(traced, name), threshold)
    assert keeps_promise(below) and keeps_promise(under_bound)
    assert stopped.mean() > 0.3


def test_the_rule_uses_its_allowance(traced):
    assert resplit(*trace(traced, "cosine"), 0.9)[0].mean() > 0.085


def test_a_limit_calibrated_on_one_step_alone_is_caught(traced):
    def faulty(doubts, similarities, confidence):
        return StoppingRule.calibrate(doubts[:, 3:4], similarities[:, 3:4], confidence)

    assert not keeps_promise(resplit(*trace(traced, "cosine"), 0.9, faulty)[0])


def test_tied_doubts_keep_the_promise_and_stopping_on_a_tie_is_caught(traced):
    def faulty(*arguments):
        rule = StoppingRule.calibrate(*arguments)
        return replace(rule, limits=rule.limits * 1.001)

    similarities = trace(traced, "cosine")[1]
    doubts = np.broadcast_to(np.arange(similarities.shape[1], 0.0, -1), similarities.shape)
    assert keeps_promise(resplit(doubts, similarities, 0.8)[0])
    assert not keeps_promise(resplit(doubts, similarities, 0.8, faulty)[0])


def test_a_rule_worked_by_hand():
    # The second row's bad step follows a lower doubt, so no limit can stop it there.
    doubts = np.array([[0.9, 0.45678], [0.1, 0.2], [0.7, 0.6]])
    rule = StoppingRule.calibrate(doubts, np.array([[0, 0.5], [1, 0], [0.6, 1]]), 0.75)
    new = np.array([0.45677, 0.45678, 0.8, 5, np.inf])
    assert rule.stops(new, 0.9).tolist() == [True, False, False, False, False]
    assert rule.stops(new, 0.5001).tolist() == [True, False, False, False, False]
    assert rule.stops(new, 0.5).tolist() == [True, True, True, False, False]
    assert rule.stops(new, -3).tolist() == [True, True, True, True, False]
    assert rule.stretch == pytest.approx(np.pi / 2 / 0.2, rel=1e-5)
    assert rule.lower(np.array([0.1, np.inf])) == pytest.approx([np.cos(np.pi / 4), -np.inf], 1e-5)


def test_a_doubt_that_ties_with_the_limit_but_for_rounding_does_not_stop():
    rule = StoppingRule.calibrate(np.full((19, 1), 0.15), np.zeros((19, 1)), 0.95)
    assert rule.stops(np.array([0.15 - 1e-12, 0.149]), 0.9).tolist() == [False, True]


def test_doubts_are_positive_even_for_perfect_rows():
    zeros = np.zeros((2, 3))
    for name in ("cosine", "top1"):
        assert (sample_doubt(zeros, zeros, measure(name)) > 0).all()
    for angular in (False, True):
        assert (forecast_doubt(Forecast(np.array([-0.2, 1.2]), np.ones(2), angular)) > 0).all()


def test_the_values_approach_brute_force_and_the_doubt_follows_their_error(traced):
    doubts, similarities = trace(traced, "cosine")
    angles = np.arccos(similarities)
    assert (np.diff(angles.mean(axis=0)) < 0).all()
    assert np.corrcoef(doubts.ravel(), angles.ravel())[0, 1] > 0.6


@pytest.mark.parametrize("model", [bumpy, lambda cells: 1e6 * bumpy(cells) - 7])
def test_a_sample_of_nearly_every_pair_gives_nearly_exact_values(model):
    game, items = play(7, 30, model)
    pairs = all_coalitions(7)[1:60]  # The sample adds three of the four that are left.
    probe = pairs, game(items, with_complements(pairs))
    values = run(game, items, replace(SAMPLE, last_pairs=3, growth=99), probe=probe)[0]
    assert cosine(values[:, 0], brute_force(game, items)).mean() > 0.99


@pytest.mark.parametrize("n_stand_ins", [1, 5])
def test_values_are_efficient_zero_for_non_players_and_their_rows_own(n_stand_ins):
    game, items = play(9, 12, n_stand_ins=n_stand_ins)
    game.stand_ins[:, 3] = items[:, 3] = 0
    items[0] = game.stand_ins[0]
    together = run(game, items)
    totals = game.output(items) - game.base(items)
    assert np.allclose(together[0].sum(axis=2), totals[:, None], atol=1e-12)
    assert np.isfinite(together).all() and not together[..., 3].any()
    session, which = SAMPLE.start(game, pd.DataFrame(items)), np.arange(12)
    for step in range(SAMPLE.n_steps(game)):
        which = which[1:]
        assert np.allclose(session.advance(which), together[:, which, step], atol=1e-12)


@pytest.mark.parametrize("n_stand_ins", [1, 5])
def test_each_item_goes_at_its_own_pace(n_stand_ins):
    game, items = play(9, 12, n_stand_ins=n_stand_ins)
    together = run(game, items)
    session = SAMPLE.start(game, items)
    taken = np.zeros(12, int)
    for which in (np.arange(6), np.arange(6, 12), np.arange(3), np.arange(12)[::-1]):
        assert np.allclose(session.advance(which), together[:, which, taken[which]], atol=1e-12)
        taken[which] += 1
    assert (session.calls[:3] > session.calls[3]).all()
    with pytest.raises(ValueError, match="Item 7 has had all its"):
        for _ in range(session.n_steps):
            session.advance(np.array([7]))


@pytest.mark.parametrize("n_stand_ins", [1, 5])
def test_the_steps_are_those_of_their_version(n_stand_ins):
    """Saved rules were calibrated on these steps. To change them, raise `GrowingSample.VERSION`."""
    pinned = np.load(Path(__file__).parent / f"fixtures/growing-sample-{SAMPLE.VERSION}.npz")
    game, items = play(11, 4, n_stand_ins=n_stand_ins)
    as_in_version_2 = SampleOfVersion2(**vars(SAMPLE))
    found = run(game, items, as_in_version_2, prior=items * (np.arange(4) % 2)[:, None])
    np.testing.assert_allclose(found, pinned[f"over {n_stand_ins}"], rtol=1e-3, atol=1e-6)
    doubts = [sample_doubt(*found[:, :, 0], measure(name)) for name in ("cosine", "distance")]
    np.testing.assert_allclose(doubts, pinned[f"doubts over {n_stand_ins}"], rtol=1e-3)


def test_a_step_pays_only_for_open_items_and_never_twice_for_a_pair():
    game, items = play(8, 5)
    pairs = all_coalitions(8)[[1, 6, 7, 200]]
    session = SAMPLE.start(game, items, probe=(pairs, game(items, with_complements(pairs))))
    for _ in range(SAMPLE.n_steps(game)):
        session.advance(np.array([1, 3]))
    counts, coalitions = zip(*game.asked, strict=True)
    assert set(counts[3:]) == {2}
    assert len(np.unique(np.vstack(coalitions), axis=0)) == 10 + 2 * SAMPLE.sizes(game)[-1]
    assert len(np.vstack(coalitions)) == 10 + 2 * SAMPLE.sizes(game)[-1]


def test_good_fast_values_help_the_first_step():
    game, items = play(8, 50, lambda cells: cells.sum(-1) + 0.2 * cells[..., :3].prod(-1))
    truth = brute_force(game, items)
    alone, helped = (cosine(run(game, items, prior=p)[0, :, 0], truth) for p in (None, truth))
    assert 1 - helped.mean() < (1 - alone.mean()) / 5


def test_over_a_background_the_errors_are_standard_errors():
    game, items = play(8, 5, n_stand_ins=6)
    # All items share their orders, so the average must be over seeds.
    runs = [run(game, items, GrowingSample(seed))[:, :, -2] for seed in range(40)]
    values, errors = np.stack(runs, axis=1)
    actual = values - brute_force(game, items)
    assert np.linalg.norm(actual) == pytest.approx(np.linalg.norm(errors), rel=0.1)


@pytest.mark.parametrize("n_stand_ins", [1, 24])
def test_the_steps_cost_less_than_exact_values(n_stand_ins):
    for d in range(1, 14):
        sizes = SAMPLE.sizes(play(d, 1, n_stand_ins=n_stand_ins)[0])
        assert sizes or d < 5
        assert 2 * max(sizes, default=0) * (d if n_stand_ins > 1 else 1) < 2**d


def test_512_features():
    game, items = play(512, 1, lambda cells: cells[..., :20].sum(-1))
    session = SAMPLE.start(game, items)
    values = [session.advance(np.array([0]))[0] for _ in range(5)][-1]
    assert cosine(values, items * (np.arange(512) < 20)) > 0.99
