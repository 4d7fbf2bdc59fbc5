"""The engine on games that are no tables."""

import re

import numpy as np
import pytest
from oracles import Blocks, by_definition, numeric_table

from cpshap.approximators.growing import GrowingSample
from cpshap.coalitions import Game
from cpshap.engine import Engine
from cpshap.game import masking_game
from cpshap.similarity import cosine
from publishing import ROOT


def model(cells):
    return np.tanh(cells.sum(axis=-1) + (cells * np.roll(cells, 1, axis=-1)).sum(axis=-1) / 2)


class Series(Game):
    """An item is a list of numbers of any length, and a masked number is zero."""

    def __init__(self):
        self.asked = []

    def count_features(self, items):
        return np.array([len(item) for item in items])

    def __call__(self, items, coalitions):
        worths = model(np.array(items)[:, None] * coalitions)
        self.asked.append(worths.size)
        return worths


RNG = np.random.default_rng(0)
ITEMS = [RNG.normal(size=size).tolist() for size in [*RNG.integers(5, 10, 193), 0, 1, 2, 4, 13, 13]]
TRUE = np.zeros((len(ITEMS), 13))
for position, item in enumerate(ITEMS):
    if item:
        TRUE[position, : len(item)] = by_definition(model, np.array([item]))


@pytest.fixture(scope="module")
def limits():
    return Engine(Series()).calibrate(ITEMS, confidence=0.9)


@pytest.mark.parametrize("threshold", [None, 0.99])
def test_items_may_have_any_numbers_of_players(limits, threshold):
    game = Series()
    found = Engine(game).explain(ITEMS, limits, threshold)
    similarity = cosine(found.values, TRUE)
    # Of 199 calibration items, 19 may fail at 90%.
    assert 14 <= np.sum((similarity < found.lower - 1e-9) | (similarity > found.upper + 1e-9)) <= 19
    assert found.exact[-6:-2].all() and np.allclose(found.values[-6:-2], TRUE[-6:-2])
    assert np.allclose(found.values.sum(axis=1), found.output - found.base_value)
    assert found.calls.sum() == sum(game.asked)


def test_an_item_gets_the_same_alone_as_among_others(limits):
    engine = Engine(Series())
    together = engine.explain(ITEMS[-12:], limits, 0.99)
    for position, item in enumerate(ITEMS[-12:]):
        alone = engine.explain([item], limits, 0.99)
        assert np.allclose(alone.values[0], together.values[position, : len(item)], atol=1e-9)
        assert alone.calls[0] == together.calls[position]


def test_delivery_meets_the_steps_that_calibration_met(limits):
    engine = Engine(Series())
    trace = engine.trace(ITEMS[:100])
    found = engine.explain(ITEMS[:100], limits, 0.99)
    stops = limits.rule.stops(trace.doubts, 0.99)
    stopped = np.flatnonzero(stops.any(axis=1))
    at = (stopped, stops.argmax(axis=1)[stopped])
    assert np.array_equal(stopped, np.flatnonzero(~found.recomputed)) and len(set(at[1])) > 2
    assert np.array_equal(found.calls[stopped], trace.calls[at])
    assert np.allclose(cosine(found.values, TRUE[:100, :9])[stopped], trace.similarities[at])


def test_the_contributing_pages_approximator_and_game_keep_the_promise():
    page = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    section = page[page.index("## The module") : page.index("## Add a chapter")]
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL)), names)
    held = names["items"][:100]
    found = names["engine"].explain(held, names["limits"], 0.99)
    true = np.zeros(found.values.shape)
    for position, item in enumerate(held):
        true[position, : len(item)] = by_definition(lambda x: np.tanh(x.sum(1) / 3), item[None])
    assert np.sum(cosine(found.values, true) < 0.99) == 4  # With the new item, 5 of 101.
    assert 0 < found.recomputed.mean() < 0.9


def test_the_steps_never_repeat_the_references_sample():
    rows = numeric_table(48, 13)[0].to_numpy()
    game = masking_game(Blocks(13), rows, background=rows[:40])
    items = game.schema.conform(rows[40:])
    for seed in range(3):
        engine = Engine(game, seed=seed, reference_coalitions=2 * 24)  # Two passes, as step two.
        assert engine.trace(items).similarities.max() < 0.99999
    with pytest.raises(ValueError, match="repeat the reference's own sample"):
        Engine(game, GrowingSample(seed=1), seed=0)


def test_too_few_items_and_a_bad_threshold_cost_no_calls(limits):
    game = Series()
    with pytest.raises(ValueError, match="at least 19"):
        Engine(game).calibrate(ITEMS[:18])
    with pytest.raises(ValueError, match="`min_similarity` must be from -1 to 1"):
        Engine(game).explain(ITEMS, limits, 95)
    assert not game.asked


def test_a_newcomers_mistakes_are_named(limits):
    def returning(change):
        class Faulty(Series):
            def __call__(self, items, coalitions):
                return change(super().__call__(items, coalitions))

        return Engine(Faulty())

    engine = Engine(Series())
    for attempt, message in [
        (lambda: returning(np.transpose).calibrate(ITEMS[:40]), "a row for each item"),
        (lambda: returning(lambda worths: worths * np.nan).calibrate(ITEMS[:40]), "NaN"),
        (lambda: engine.explain(ITEMS, 0.99), "what `calibrate` returned"),
        (lambda: Engine(Series(), similarity="top2").explain(ITEMS, limits), "for the similarity"),
        (lambda: engine.calibrate(ITEMS[:20], reference=engine.reference(ITEMS)), "for 199 items"),
        (lambda: Engine(Series(), seed=None), "`seed` must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            attempt()
    as_lists = returning(np.ndarray.tolist).reference(ITEMS[:9])
    assert np.array_equal(as_lists.values, engine.reference(ITEMS[:9]).values)
