"""The reference against brute force and shap."""

import numpy as np
import pytest
import shap
from oracles import Blocks, brute_force, by_definition, numeric_table
from xgboost import XGBClassifier

from cpshap.calls.batch import Batch
from cpshap.coalitions import Game
from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.reference import Reference, exact_values
from cpshap.sampling import PairedSample
from cpshap.similarity import cosine


def boosted(d, unused=0):
    rows, score = numeric_table(600, d)
    seen = rows.copy()
    seen.iloc[:, d - unused :] = 0.0
    return rows, XGBClassifier(n_estimators=30).fit(seen, score > 0)


@pytest.mark.parametrize("compiled", [True, False])
def test_few_features_are_exact(compiled):
    rows, model = boosted(7, unused=1)
    game = masking_game(model, rows, "mean", compiled=compiled)
    values = Reference(game)(rows[:4])
    for i, found in enumerate(values):
        expected = brute_force(
            lambda masked: model.predict_proba(masked)[:, 1], rows.iloc[[i]], game.schema.background
        )
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert (values[:, -1] == 0).all()


@pytest.mark.parametrize("d", [4, 7, 8])
def test_a_sample_of_every_coalition_is_exact(d):
    rows, model = boosted(d)
    game = masking_game(model, rows, "mean")
    sampled = Reference(game, n_coalitions=2**d)(rows[:20])
    np.testing.assert_allclose(sampled, exact_values(game, rows[:20]), atol=1e-8)


def test_exact_values_equal_shaps_kernel_explainer():
    rows, model = boosted(8)
    game = masking_game(model, rows, "mean")
    peer = shap.KernelExplainer(
        lambda x: model.predict_proba(x)[:, 1], game.schema.background.values
    )
    expected = peer.shap_values(rows.values[:5], nsamples=2**8, l1_reg=False, silent=True)
    np.testing.assert_allclose(Reference(game)(rows[:5]), expected, atol=1e-6)


def test_sampled_values_converge_to_treeshap_on_log_odds():
    rows, model = boosted(25)
    game = masking_game(model, rows, "mean", log_odds=True)
    peer = shap.TreeExplainer(model, game.schema.background, feature_perturbation="interventional")
    expected = peer.shap_values(rows[:100])

    def error(reference):
        gap = np.linalg.norm(reference(rows[:100]) - expected, axis=1)
        return np.mean(gap / np.linalg.norm(expected, axis=1))

    assert error(Reference(game)) < 0.05
    assert error(Reference(game, n_coalitions=2**15)) < error(Reference(game, n_coalitions=512)) / 4


@pytest.mark.parametrize("compiled", [True, False])
def test_sampled_values_keep_the_axioms_and_ignore_their_neighbours(compiled):
    rows, model = boosted(18, unused=4)
    game = masking_game(model, rows, "mean", compiled=compiled)
    some = rows[:12].assign(f0=game.schema.background.f0[0])
    values = Reference(game)(some)
    assert (values[:, 0] == 0).all() and (values[:, -4:] == 0).all() and values[:, 3].all()
    totals = model.predict_proba(some)[:, 1] - model.predict_proba(game.schema.background)[0, 1]
    np.testing.assert_allclose(values.sum(axis=1), totals, atol=1e-6)
    alone = Reference(game)
    one_by_one = np.vstack([alone(some.iloc[[i]]) for i in reversed(range(12))])[::-1]
    np.testing.assert_allclose(one_by_one, values, rtol=0, atol=1e-12)


def test_a_black_box_reveals_its_players():
    def model(rows):  # f0 and f1 cancel when masked together; f3 to f7 matter only as a team.
        return rows[:, 0] - rows[:, 1] + rows[:, 3:8].prod(axis=1) * (1 - rows[:, 8])

    game = masking_game(model, np.ones((1, 20)), baseline=0.0)
    values = Reference(game)(game.schema.conform(np.ones((1, 20))))
    assert np.flatnonzero(values).tolist() == [0, 1, 3, 4, 5, 6, 7, 8]


def test_a_feature_that_matters_in_few_coalitions_is_not_zeroed():
    def rule(rows):
        return 1.0 * ((rows[:, :4] > 0.5).all(1) & (rows[:, 4:8] < 0.5).all(1))

    game, ones = masking_game(rule, np.ones((1, 13)), baseline=0.0), np.ones((1, 13))
    values = Reference(game)(game.schema.conform(ones))
    assert cosine(values, by_definition(rule, ones))[0] > 0.99 and not values[0, 8:].any()


@pytest.mark.parametrize("d", [6, 14])
def test_any_game_on_any_items_has_a_reference(d):
    def model(cells):
        return np.tanh(cells.sum(axis=-1)) + cells[..., 0] * cells[..., 1] * cells[..., 2]

    class OnArrays(Game):
        n_features = d

        def __call__(self, items, coalitions):
            return model(items[:, None] * coalitions)

    items = np.random.default_rng(0).normal(size=(5, d))
    assert cosine(Reference(OnArrays())(items), by_definition(model, items)).min() > 0.995


def blocks_game(n_features, n_stand_ins):
    model = Blocks(n_features)
    table = numeric_table(30 + n_stand_ins, n_features)[0].to_numpy()
    game = masking_game(model, table, background=table[30:])
    return Batch(game, game.schema.conform(table[:30])), model.true_values(table[:30], table[30:])


@pytest.mark.parametrize(("n_features", "n_stand_ins"), [(13, 1), (20, 1), (20, 6)])
def test_the_errors_are_standard_errors(n_features, n_stand_ins):
    batch, true = blocks_game(n_features, n_stand_ins)
    # All items share their coalitions, so the average must be over seeds.
    found = [Reference(batch, seed).with_errors(batch.everyone) for seed in range(8)]
    actual = np.linalg.norm([each.values - true for each in found])
    assert actual == pytest.approx(np.linalg.norm([each.errors for each in found]), rel=0.15)
    assert np.array_equal(found[0].values, Reference(batch, 0)(batch.everyone))
    assert not found[0].is_exact.any()


@pytest.mark.parametrize("n_stand_ins", [1, 3])
def test_refining_ends_in_exact_values_where_they_are_affordable(n_stand_ins):
    batch, true = blocks_game(13, n_stand_ins)
    found = Reference(batch).refine(batch.everyone, lambda values, _: values[:, 0] > 0)
    assert 0 < found.is_exact.sum() < 30
    np.testing.assert_allclose(found.values[found.is_exact], true[found.is_exact], atol=1e-9)
    assert np.array_equal(found.errors.any(axis=1), ~found.is_exact)
    assert batch.calls.max() < 1.6 * n_stand_ins * 2**13


@pytest.mark.parametrize(("n_stand_ins", "cap"), [(1, 2**18), (20, 2**21)])
def test_refining_stops_at_its_cap(n_stand_ins, cap):
    batch, true = blocks_game(20, n_stand_ins)
    found = Reference(batch).refine(np.array([0]), lambda values, _: np.zeros(len(values), bool))
    assert cap / 2 < batch.calls[0] < 1.01 * cap and not found.is_exact[0]
    assert 0.9999 < cosine(found.values[0], true[0]) < 1


def test_two_seeds_agree_on_forty_features():
    splits, model = prepare("waveform_5000")
    game, rows = masking_game(model, splits.train, 0.0), splits.test[:200]

    def disagreement(count):
        return 1 - cosine(*(Reference(game, seed, count)(rows) for seed in (0, 1))).mean()

    assert 0 < disagreement(None) <= 0.005 < disagreement(256)


@pytest.mark.parametrize("d", [2, 6, 13, 200])
def test_a_growing_sample_has_its_size_and_the_kernels_weight(d):
    sample, pairs = PairedSample(d, np.random.default_rng(0)), []
    for wanted in (128, 256, 1024):
        new, weights = sample.grow(wanted)
        pairs.extend(new)
        assert len(pairs) == len(weights) == min(wanted, 2 ** (d - 1) - 1)
    assert len({(pair ^ pair[0]).tobytes() for pair in pairs}) == len(pairs)
    kernel = 1 / (np.arange(1, d) * np.arange(d - 1, 0, -1))
    share_of_singletons = kernel[sorted({0, d - 2})].sum() / kernel.sum()
    assert weights[np.sum(pairs, axis=1) == 1].sum() == pytest.approx(share_of_singletons)
