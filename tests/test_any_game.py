"""`cpshap.explain` on a user's own game."""

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import Blocks, Recorder, by_definition, numeric_table, shapley_of

import cpshap
from cpshap.coalitions import Game
from cpshap.game import masking_game
from cpshap.similarity import cosine


class Amounts(Game):
    """An item is a list of numbers, and a masked number is zero."""

    calls = 0

    def count_features(self, items):
        return np.array([len(item) for item in items])

    def __call__(self, items, coalitions):
        worths = np.tanh((np.array(items)[:, None] * coalitions).sum(axis=2) / 2)
        Amounts.calls += worths.size
        return worths


def test_items_of_several_sizes_in_groups():
    rng = np.random.default_rng(0)
    items = [rng.normal(size=size) for size in rng.integers(2, 10, size=300)]
    groups = np.arange(300) < 260
    Amounts.calls = 0
    result = cpshap.explain(Amounts(), items, min_similarity=0.99, groups=groups, progress=False)
    assert result.total_calls == Amounts.calls
    assert result.audited[groups].any() and result.recomputed[~groups].all()
    truths = [shapley_of(lambda kept, x=x: np.tanh(x @ kept / 2), len(x)) for x in items]
    similarity = np.array(list(map(cosine, result.values, truths)))
    assert np.mean(similarity < 0.99) <= 0.07 and not result.recomputed.all()
    assert result.to_frame().shape == (300, 9 + 4) and len(result.plot(0).axes) == 2


def test_a_game_with_several_stand_ins():
    rows = numeric_table(260, 14)[0].to_numpy()
    blocks = Blocks(14)
    model = Recorder(blocks)
    game = masking_game(model, rows, background=rows[:4])
    result = cpshap.explain(game, game.schema.conform(rows), batch_size=500, progress=False)
    truths = blocks.true_values(rows, rows[:4])
    assert np.mean(cosine(result.values, truths) < 0.95) <= 0.07
    assert np.mean((abs(result.values - truths) <= result.errors).all(axis=1)) >= 0.92
    assert max(model.sizes) <= 500


def test_options_for_a_model_are_refused_and_so_is_a_game_as_a_model():
    with pytest.raises(ValueError, match="`log_odds` is for a model"):
        cpshap.explain(Amounts(), [[1.0, 2.0]], log_odds=True)
    with pytest.raises(TypeError, match="Give it to `cpshap.explain`"):
        cpshap.shapley_values(Amounts(), [[1.0, 2.0]], baseline=0.0)


class Threshold(Game):
    """For many items, only a few of the coalitions are worth anything."""

    n_features = 12

    def __call__(self, items, coalitions):
        return 1.0 * ((items[:, None] * coalitions).sum(axis=2) > 2.5)


def test_rare_effects_are_seen_or_at_least_not_called_certain():
    items = np.random.default_rng(0).normal(size=(400, 12))
    result = cpshap.explain(Threshold(), items, progress=False)
    truths = by_definition(lambda cells: cells.sum(axis=1) > 2.5, items).round(12)
    assert np.mean(cosine(result.values, truths) < 0.95) <= 0.07
    assert np.mean((abs(result.values - truths) <= result.errors + 1e-9).all(axis=1)) >= 0.92
    saw_nothing = ~result.exact & ~result.values.any(axis=1)
    assert saw_nothing.any() and not result.certain_signs()[saw_nothing].any()
    assert not result.certain_top()[saw_nothing].any()


class Weighted(list):
    def __init__(self, weight):
        super().__init__([1.0])
        self.weight = weight


def holding_itself(weight):
    item = {"weight": weight}
    item["self"] = item
    return item


def one_hot_tensor(weight):
    return weight * torch.eye(1, 3000).roll(1500)[0]  # Its `repr` shows only zeros.


@pytest.mark.parametrize(
    ("make", "weight_of"),
    [
        (Weighted, lambda item: item.weight),
        (holding_itself, lambda item: item["weight"]),
        (one_hot_tensor, lambda item: item.sum().item()),
        (lambda n: np.ma.array([9, 9], mask=[0, n == 1], fill_value=9), lambda item: item.count()),
    ],
)
def test_items_that_only_look_alike_are_told_apart(make, weight_of):
    class Each(Game):
        n_features = 2

        def __call__(self, items, coalitions):
            return np.array(list(map(weight_of, items)), float)[:, None] * coalitions.sum(axis=-1)

    items = [make(1), make(2)]
    np.testing.assert_allclose(cpshap.explain(Each(), items).values, [[1, 1], [2, 2]])


def test_long_tensors_inside_cells_are_told_apart():
    items = [one_hot_tensor(1), one_hot_tensor(2)]
    cells = np.empty(2, object)
    cells[0], cells[1] = items
    rows = pd.DataFrame({"cell": cells, "other": [0.0, 5.0]})
    values = cpshap.shapley_values(
        lambda some: some.other + [cell.sum().item() for cell in some.cell],
        rows,
        background=rows[:1],
    )
    np.testing.assert_allclose(values, [[0, 0], [1, 5]])
