"""`cpshap.explain` without its audit, and without its surrogate too, to show what each buys."""

from collections.abc import Iterator

import numpy as np

from benchmarks.black_boxes import ONE_CALL_CASES, Counted, case_name
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from cpshap.approximators.difference import DifferenceSample
from cpshap.calls.ledger import Ledger
from cpshap.engine import Engine
from cpshap.experiment import one_thread
from cpshap.explainer.untrained import game_without_fit
from cpshap.explainer.with_surrogate import for_training_rows
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import ImitatedGame, Surrogate
from cpshap.game.surrogate_network import Network
from cpshap.game.surrogate_training import KINDS, Training
from cpshap.similarity import cosine

ROWS = 1000
THRESHOLD = 0.95
MAY_FAIL = 0.05
BUDGETS = np.geomspace(1000, 256_000, 17).astype(int)


def surrogate_alone() -> Iterator[Figure]:
    """One surrogate for 1,000 rows, at the least budget that brings 95% of them to 0.95.

    If no budget does, the figures are for the largest.
    """
    for name, kind in ONE_CALL_CASES:
        with one_thread():
            calls, share_below = _least_budget(Workload.of(name, kind))
        yield Figure(case_name(name, kind), "calls", calls / ROWS)
        yield Figure(case_name(name, kind), "share below", share_below)


def _least_budget(workload: Workload) -> tuple[int, float]:
    model = Counted(workload.predict)
    judged = np.arange(len(workload.true_values))
    with Ledger(model).opened():
        game, codebook = _game(model, workload, slice(ROWS))
        model.reset()  # A peer need not check the model.
        training = Training(game, codebook, seed=0)
        for budget in BUDGETS:
            training.kinds = list(KINDS)
            training.grow(budget)
            imitated = ImitatedGame(game, training.surrogate, codebook)
            values, _ = DifferenceSample().start(imitated, judged).estimate(judged, n_draws=0)
            share_below = np.mean(cosine(values, workload.true_values) < THRESHOLD)
            if share_below <= MAY_FAIL:
                break
    return model.calls, share_below


def plain_orders(workload: Workload, rows: slice, threshold: float) -> float:
    """The calls a row with no surrogate and no audit, under our own rule for stopping a sample."""
    model = Counted(workload.predict)
    with Ledger(model).opened():
        game, codebook = _game(model, workload, rows)
        one_layer = np.zeros((game.n_features + 2, 1), np.float32)  # With a bias and the class.
        always_zero = Surrogate(
            imitator=Network([one_layer], is_probability=False),
            is_probability=False,
            offset=0,
            unit=1,
            typical_miss=0,
            idle=np.zeros(game.n_features, bool),
        )
        imitated = ImitatedGame(game, always_zero, codebook)
        for_training_rows(Engine(game), imitated, threshold).recompute(game.everyone, threshold)
    return model.calls / len(game.everyone)


def _game(model: Counted, workload: Workload, rows: slice) -> tuple[RowsGame, Codebook]:
    game = game_without_fit(
        model,
        workload.rows[rows],
        background=workload.background,
        baseline=None,
        players=None,
        target_class=None,
        log_odds=False,
    )
    return game, Codebook.learn(game.rows, game.schema.background)
