"""`shapley_values`: the reference for a user's rows, with no training and no calibration."""

import numpy as np

from cpshap.calls.ledger import Ledger
from cpshap.calls.progress import counting_calls
from cpshap.game.agreement import checked_game
from cpshap.game.building import Table
from cpshap.game.players import NamedPlayers
from cpshap.game.rows import RowsGame
from cpshap.reference import Reference
from cpshap.support.forms import as_frame, has_names, is_one_row, kind_of

FEWEST_ROWS_FOR_A_MEAN = 24


def shapley_values(
    model: object,
    X: object,
    *,
    background: object = None,
    baseline: object = None,
    players: NamedPlayers | None = None,
    target_class: object = None,
    log_odds: bool = False,
    reference_coalitions: int | None = None,
    random_state: int = 0,
    progress: bool = True,
) -> np.ndarray:
    """The reference values of `X`, with no training. For a tree ensemble they are compiled.

    Give `background`, the rows to compare with, or a `baseline`. The options are
    `ConformalExplainer`'s, but `baseline="mean"` is the mean of `X`, which then needs 24 rows.
    """
    with counting_calls(progress), Ledger(model).opened():
        game = game_without_fit(
            model,
            X,
            background=background,
            baseline=baseline,
            players=players,
            target_class=target_class,
            log_odds=log_odds,
        )
        values = Reference(game, random_state, reference_coalitions)(game.everyone)
    return values[:, game.schema.players.in_order_of(column_order(X, game))]


def column_order(X: object, game: RowsGame) -> np.ndarray:
    """The positions of the columns of `X` in the game, which may have the background's order."""
    if game.schema.is_frame and has_names(kind_of(X)):
        return game.rows.columns.get_indexer(as_frame(X).columns)
    return np.arange(game.rows.shape[1])


def game_without_fit(
    model: object,
    X: object,
    *,
    background: object,
    baseline: object,
    players: NamedPlayers | None,
    target_class: object,
    log_odds: bool,
) -> RowsGame:
    """The checked game on `X`, where no rows of `fit` can give a default background."""
    if background is None and baseline is None:
        raise ValueError(
            "Say what these rows are compared with: pass `background=`, such as 100 of the "
            "model's training rows, or one `baseline=` row. For texts or images, give "
            "`cpshap.explain` a `cpshap.game.Words(model)` or `cpshap.game.Patches(model)`."
        )
    if isinstance(baseline, str) and baseline == "mean":
        if len(as_frame(X)) < FEWEST_ROWS_FOR_A_MEAN:
            raise ValueError("These are too few rows to take a mean of: pass `background=`.")
    # A lone row, such as a Series, has lost its table's form and dtypes, and a column of gaps
    # has lost its own. The background has them.
    uses_backgrounds_form = background is not None and (
        is_one_row(X) or (kind_of(X) == kind_of(background) and as_frame(X).isna().all().any())
    )
    table = Table.read(
        model,
        background if uses_backgrounds_form else X,
        baseline=baseline,
        background=background,
        players=players,
        target_class=target_class,
        log_odds=log_odds,
    )
    return checked_game(table.games, X) if uses_backgrounds_form else table.game
