"""The promise of `explain` over repeated audits, against brute force."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from oracles import by_definition
from scipy.stats import binom, sem

import cpshap
from cpshap.coalitions import Game
from cpshap.engine import Engine
from cpshap.explainer.one_call import job
from cpshap.explainer.sizing import Stage
from cpshap.explainer.with_surrogate import for_training_rows
from cpshap.game.building import Table
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import ImitatedGame
from cpshap.game.surrogate_training import Training
from cpshap.similarity import cosine, measure
from cpshap.stopping import StoppingRule
from cpshap.stopping.audit import AuditSize, audit_size, chance_of_too_many

pytestmark = pytest.mark.usefixtures("small_surrogates")
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(300, 8))
BACKGROUND = RNG.normal(size=(8, 8))
THRESHOLD = 0.95
CONFIDENCE = 0.8
AUDITS = 10


def model(cells):
    return np.tanh(cells[:, :6].sum(axis=1) / 2) + np.sin(2 * cells[:, 6] * cells[:, 7]) / 2


def true_values(rows):
    return np.mean([by_definition(model, rows, stand_in) for stand_in in BACKGROUND], axis=0)


def audited(rows, seed, **options):
    options = {"background": BACKGROUND, "confidence": CONFIDENCE} | options
    return cpshap.explain(model, rows, random_state=seed, progress=False, **options)


def shares_below(rows, **options):
    true = true_values(rows)
    results = [audited(rows, seed, **options) for seed in range(AUDITS)]
    # Giving every row the reference would keep any promise.
    assert np.mean([result.recomputed for result in results]) < 0.4
    return np.array([np.mean(cosine(result.values, true) < THRESHOLD) for result in results])


def is_kept(shares):
    return shares.mean() <= 1 - CONFIDENCE + 2 * sem(shares)


BATCHES = {
    "sorted": ROWS[np.argsort(abs(ROWS[:, 6] * ROWS[:, 7]))],  # The hard rows come last.
    "two sources": np.vstack([ROWS[:200] / 3, 1 + 2 * ROWS[200:]]),
    "one hard row many times": np.vstack([ROWS[:200], np.tile(2 * ROWS[200], (100, 1))]),
}


@pytest.mark.parametrize("case", BATCHES)
def test_the_promise_holds_for_any_batch(case):
    shares = shares_below(BATCHES[case])
    assert is_kept(shares) and shares.max() > 0


class ZeroMasking(Game):
    """Its audited items get exact values, so nothing cautious hides a rank that is too high."""

    n_features = 8

    def __call__(self, items, coalitions):
        return model((items[:, None] * coalitions).reshape(-1, 8)).reshape(len(items), -1)


def unaudited_shares_below():
    true = by_definition(model, ROWS)
    shares = []
    for seed in range(60):
        options = {"min_similarity": 0.97, "confidence": CONFIDENCE, "random_state": seed}
        result = cpshap.explain(ZeroMasking(), ROWS, progress=False, **options)
        shares.append(np.mean(cosine(result.values, true)[~result.audited] < 0.97))
    return np.array(shares)


def test_the_audit_fails_as_many_rows_as_its_rank_says_and_a_doubled_rank_is_caught(monkeypatch):
    size = audit_size(len(ROWS), CONFIDENCE)
    shares = unaudited_shares_below()
    assert abs(shares.mean() - size.rank / (size.n_rows + 1)) < 3 * sem(shares)
    assert is_kept(shares)
    doubled = property(lambda size: 1 - 2 * size.rank / (size.n_rows + 1))
    monkeypatch.setattr(AuditSize, "rule_confidence", doubled)
    assert not is_kept(unaudited_shares_below())


def trained(game, codebook, n_copies):
    training = Training(game, codebook, seed=0)
    training.grow(n_copies)
    return training.surrogate


def test_a_surrogate_that_learns_from_the_audit_is_caught(monkeypatch):
    n_audited = audit_size(len(ROWS), CONFIDENCE).n_rows

    def on_the_audited_rows(game, codebook, demand, seed, most_calls):
        rows = game.rows.iloc[job.draw_audit(game, game.everyone, n_audited, seed)]
        yield Stage(
            ImitatedGame(game, trained(RowsGame(game.games, rows), codebook, 6000), codebook), 0
        )

    monkeypatch.setattr(job, "growing_surrogates", on_the_audited_rows)
    assert not is_kept(shares_below(BATCHES["sorted"]))


def test_the_reference_shares_no_error_with_the_steps():
    """Otherwise the two would agree better with each other than with the true values."""
    game = Table.read(model, ROWS, background=BACKGROUND).game
    codebook = Codebook.learn(game.rows, game.schema.background)
    imitated = ImitatedGame(game, trained(game, codebook, 2000), codebook)
    true = true_values(ROWS[:50])
    agreements = []
    for seed in range(12):
        engine = for_training_rows(Engine(game, seed=seed), imitated, THRESHOLD)
        like_the_reference = replace(engine.sampler, seed=engine.approximator.seed)
        steps, reference = (
            sample.start(imitated, np.arange(50)).advance(np.arange(50)).values - true
            for sample in (like_the_reference, engine.sampler)
        )
        agreements.append(cosine(steps.ravel(), reference.ravel()))
    # Their errors would also agree if both leaned towards the surrogate.
    assert abs(np.mean(agreements)) < 0.15


def test_with_assurance_hardly_any_audit_breaks_it():
    shares = shares_below(BATCHES["sorted"], assurance=0.99)
    assert (shares <= 1 - CONFIDENCE).all()
    assert shares.mean() < 0.7 * shares_below(BATCHES["sorted"]).mean()


def test_each_group_has_the_promise_to_itself():
    rows = BATCHES["two sources"]
    groups = np.repeat(["calm", "wild", "tiny"], [200, 90, 10])
    true = true_values(rows)
    results = [audited(rows, seed, groups=groups) for seed in range(AUDITS)]
    is_below = np.array([cosine(result.values, true) < THRESHOLD for result in results])
    assert is_kept(is_below[:, groups == "wild"].mean(axis=1))
    for result in results:
        assert result.audited[:200].any() and result.audited[200:290].any()
        assert result.recomputed[290:].all() and not result.audited[290:].any()


@pytest.mark.parametrize(
    "options",
    [
        {"similarity": "top2", "min_similarity": 1},
        {"similarity": "distance", "min_similarity": 0.85},
        {"background": None, "baseline": BACKGROUND[0]},
    ],
)
def test_other_promises_and_one_baseline_row(options):
    true = by_definition(model, ROWS, BACKGROUND[0]) if "baseline" in options else true_values(ROWS)
    similarity = measure(options.get("similarity", "cosine"))
    results = [audited(ROWS, seed, **options) for seed in range(4)]
    assert all((result.lower >= result.min_similarity).all() for result in results)
    assert not all(result.recomputed.all() for result in results)
    assert is_kept(np.mean([similarity(r.values, true) < r.lower - 1e-9 for r in results], axis=1))


@pytest.mark.filterwarnings("ignore:`max_calls")
def test_the_bounds_hold_when_the_calls_run_out():
    true = true_values(ROWS)
    results = [audited(ROWS, seed, min_similarity=0.995, max_calls=25_000) for seed in range(6)]
    assert all(result.unsettled.mean() > 0.5 for result in results)
    assert all(np.median(result.lower) > 0.3 for result in results)  # Not the trivial bound.
    assert is_kept(np.mean([cosine(r.values, true) < r.lower for r in results], axis=1))


def test_the_chance_of_too_many_is_that_of_every_possible_draw():
    n_batch, n_audited, rank, allowed = 14, 5, 2, 3
    draws = np.array(list(combinations(range(n_batch), n_audited)))  # A row's score is its number.
    unaudited_below_the_limit = draws[:, rank - 1] - (rank - 1)
    found = chance_of_too_many(n_batch, n_audited, rank, may_fail=Fraction(allowed, n_batch))
    assert found == pytest.approx(np.mean(unaudited_below_the_limit > allowed))


@pytest.mark.parametrize("assurance", [0.8, 0.9, 0.97])
def test_assurance_holds_at_its_stated_rate_and_no_higher(assurance):
    """The worst case: every row is bad at its only step, so every row that stops fails."""
    n_batch, n_draws = 1000, 600
    doubts = np.linspace(0.01, 0.5, n_batch)[:, None]
    size = audit_size(n_batch, 0.95, assurance)
    rng = np.random.default_rng(0)
    n_kept = 0
    for _ in range(n_draws):
        audit, rest = np.split(rng.permutation(n_batch), [size.n_rows])
        rule = StoppingRule.calibrate(doubts[audit], 0 * doubts[audit], size.rule_confidence)
        n_kept += rule.stops(doubts[rest, 0], 0.95).sum() <= 0.05 * n_batch
    fewest, most = binom.interval(0.999, n_draws, assurance)
    assert fewest <= n_kept <= most


@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.95, 0.99, 0.999])
@pytest.mark.parametrize("n_batch", [1, 100, 240, 1000, 10**4, 10**6])
def test_an_audit_allows_no_more_failures_than_the_confidence(n_batch, confidence):
    size = audit_size(n_batch, confidence)
    if size is None:
        assert n_batch < 5 / (1 - confidence)
    else:
        assert (size.rank + 1) / (size.n_rows + 1) <= 1 - confidence + 1e-12
        assert size.n_rows <= 0.7 * n_batch
