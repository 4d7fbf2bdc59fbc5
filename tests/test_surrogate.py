"""The surrogate's kind and size suit the job, and its draws are unbiased, against brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles import Blocks, Boxes, by_definition, mixed_table, over_background
from scipy.special import expit

import cpshap
from cpshap import ConformalExplainer
from cpshap.approximators.difference import DifferenceSample
from cpshap.explainer.sizing import Demand, growing_surrogates
from cpshap.game.building import Table
from cpshap.game.codebook import Codebook
from cpshap.game.surrogate import ImitatedGame
from cpshap.game.surrogate_network import Network
from cpshap.game.surrogate_training import Training
from cpshap.game.surrogate_trees import Trees
from cpshap.similarity import cosine

TABLE = np.random.default_rng(0).normal(size=(620, 9))
ROWS = TABLE[:600]
BACKGROUND = TABLE[600:]
STEPPED = Boxes((1, {0: 0, 1: -0.5}), (0.7, {2: 0.3}), (0.5, {3: 0, 4: 0, 5: -1}))


def smooth(cells):
    """It ignores the last column."""
    return expit(cells[:, :8] @ np.linspace(-1, 1, 8) + cells[:, 0] * cells[:, 1] / 2)


def stages(model, n_rows, threshold=0.95):
    """The calls that training has taken after each stage, and the last surrogate."""
    sent = []

    def counted(cells):
        sent.append(len(cells))
        return model(cells)

    game = Table.read(counted, ROWS, background=BACKGROUND).game
    codebook = Codebook.learn(game.rows, game.schema.background)
    demand = Demand(threshold, n_rows, n_references=59, n_stepping=n_rows)
    sent.clear()
    found = [(sum(sent), stage) for stage in growing_surrogates(game, codebook, demand, 0, 70_000)]
    return [calls for calls, _ in found], found[-1][1].game.surrogate


@pytest.mark.parametrize(("model", "kind"), [(smooth, Network), (STEPPED, Trees)])
def test_the_kind_suits_the_model_and_an_easy_model_gets_one_stage(model, kind):
    calls, surrogate = stages(model, n_rows=500)
    assert isinstance(surrogate.imitator, kind) and len(calls) == 1
    assert surrogate.idle[-1] and not surrogate.idle[:6].any()


def test_a_harder_job_repays_more_training():
    easy, _ = stages(Blocks(9), n_rows=100, threshold=0.9)
    hard, _ = stages(Blocks(9), n_rows=10_000, threshold=0.999)
    assert 3 * easy[-1] < hard[-1] <= 70_000


def test_training_stops_early_where_more_calls_teach_nothing():
    def noisy(cells):
        return cells[:, 0] + np.sin(1000 * cells @ np.arange(1, 10)) / 10

    calls, _ = stages(noisy, n_rows=160)
    assert len(calls) > 1 and calls[-1] < 35_000


@pytest.mark.parametrize("is_probability", [False, True])
def test_the_networks_gradients_are_those_of_its_loss(is_probability):
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in [(10, 4), (5, 3), (4, 1)]]
    nudges = [1e-6 * rng.normal(size=layer.shape) for layer in layers]
    target = rng.random(len(BACKGROUND))

    def loss(sign):
        nudged = [layer + sign * nudge for layer, nudge in zip(layers, nudges, strict=True)]
        found = Network(nudged, is_probability).predict(BACKGROUND / 9)
        if is_probability:
            return -np.sum(target * np.log(found) + (1 - target) * np.log1p(-found))
        return np.sum((found - target) ** 2) / 2

    gradients = Network(layers, is_probability)._gradients(BACKGROUND / 9, target)
    change = sum(np.sum(slope * nudge) for slope, nudge in zip(gradients, nudges, strict=True))
    assert change == pytest.approx((loss(1) - loss(-1)) / 2, rel=1e-5)


@pytest.mark.parametrize("kind", [Trees, Network])
@pytest.mark.parametrize("by_orders", [False, True])
def test_draws_correct_a_poor_surrogate_within_their_errors(kind, by_orders):
    game = Table.read(smooth, ROWS[:10], background=BACKGROUND).game
    codebook = Codebook.learn(game.rows, game.schema.background)
    training = Training(game, codebook, seed=0)
    training.kinds = [kind]
    training.grow(60)
    idle = np.arange(9) == 8
    imitated = ImitatedGame(game, replace(training.surrogate, idle=idle), codebook)
    true = np.mean([by_definition(smooth, ROWS[:10], stand_in) for stand_in in BACKGROUND], axis=0)
    samples = [DifferenceSample(seed, 200, shrinkage=0, by_orders=by_orders) for seed in range(10)]
    steps = [sample.start(imitated, game.everyone).advance(game.everyone) for sample in samples]
    misses = np.array([step.values - true for step in steps])
    errors = np.array([step.errors for step in steps])
    assert np.linalg.norm(misses) < 1.3 * np.linalg.norm(errors) < 0.3 * np.linalg.norm([true] * 10)
    # Ten samples leave a third of the error, unless they share a bias.
    assert np.linalg.norm(misses.mean(axis=0)) < 0.5 * np.linalg.norm(misses) / np.sqrt(10)


def smooth_on_any_cells(rows):
    by_city = rows.city.map({"Oslo": 1, "Malmö": -1, "Lund": 2}).astype(float).fillna(0)
    spend = rows.spend.fillna(90) - rows.age
    return expit(by_city * rows.member + spend / 30 + rows.visits.astype(float).fillna(0) / 4 - 1)


def test_a_network_reads_text_and_gaps_and_its_file_holds_no_cell(tmp_path):
    rows = mixed_table(260)[0]
    background = rows[:8]
    explainer = ConformalExplainer(smooth_on_any_cells, background=background, progress=False)
    explainer.fit(rows[:200]).calibrate(rows[200:250]).save(tmp_path / "saved")
    new = rows[250:255]
    result = explainer.explain(new)
    true = over_background(smooth_on_any_cells, new, background)
    assert cosine(result.values, true).min() > 0.98 and not result.values[:, 1].any()

    with np.load(tmp_path / "saved") as archive:
        header = archive["header"].tobytes().decode()
        numbers = np.hstack([archive[name].ravel() for name in archive if name != "header"])
    assert "surrogate network" in header and "Oslo" not in header
    telling = [*rows.spend.dropna(), rows.spend[:200].mean()]
    assert not np.isin(np.float32(telling), numbers.astype(np.float32)).any()
    given = {"rows": rows[:200], "background": background}
    loaded = ConformalExplainer.load(tmp_path / "saved", smooth_on_any_cells, **given)
    pd.testing.assert_frame_equal(loaded.explain(new).to_frame(), result.to_frame())


def test_a_network_serves_300_columns_as_named_players_and_several_classes():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(110, 300))).add_prefix("x")
    weights = np.random.default_rng(1).normal(size=(300, 3)) / 17
    players = {f"block {first}": list(table.columns[first::10]) for first in range(10)}
    result = cpshap.explain(
        lambda rows: rows.to_numpy() @ weights,
        table[:100],
        background=table[100:],
        players=players,
        target_class="predicted",
        progress=False,
    )
    by_column = (table[:100] - table[100:].mean()).to_numpy() * weights.T[result.target_class]
    true = by_column.reshape(100, 30, 10).sum(axis=1)
    assert np.mean(cosine(result.values, true) >= 0.95) >= 0.95
    assert not result.recomputed.all()


def test_rows_far_more_doubtful_than_any_calibration_row_take_steps():
    def levelling_off(cells):
        return np.tanh(cells[:, 0] + cells[:, 1] / 2) + cells[:, 2:] @ np.linspace(0, 0.2, 7)

    explainer = ConformalExplainer(levelling_off, background=BACKGROUND, progress=False)
    explainer.fit(ROWS[:200]).calibrate(ROWS[200:260], min_similarity=0.95)
    wild = ROWS[260:280] + 100 * np.eye(9)[0]
    true = np.mean([by_definition(levelling_off, wild, other) for other in BACKGROUND], axis=0)
    assert np.mean(cosine(explainer.explain(wild).values, true) < 0.95) > 0.3
    assert np.mean(cosine(explainer.explain(wild, 0.95).values, true) < 0.95) <= 0.1


@pytest.mark.filterwarnings("error")
def test_a_wild_cell_raises_no_warning():
    rows = ROWS[:5] * [1, 1, 1, 1, 1, 1, 1e-200, 1, 1e300]
    result = cpshap.explain(smooth, rows, background=rows[::-1], progress=False)
    np.testing.assert_allclose(result.values.sum(axis=1) + result.base_value, smooth(rows))
