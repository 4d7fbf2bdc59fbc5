"""From a model, rows and a choice of background to the games that explain them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from cpshap.coalitions import Game
from cpshap.game.agreement import check_steadiness, checked_game, refuse_uncacheable
from cpshap.game.background import mean_row, representative
from cpshap.game.choosing import OutputChooser
from cpshap.game.ensembles import read_ensemble
from cpshap.game.masking import TableGame, TreeGame
from cpshap.game.models import Caller, Predictor, model_columns
from cpshap.game.players import NamedPlayers
from cpshap.game.rows import RowsGame
from cpshap.game.schema import Schema
from cpshap.game.witnesses import witnesses

TRIAL_STAND_INS = 16  # The compiled path is tried against the model over so many at most.


@dataclass(frozen=True)
class Table:
    """A user's rows, checked, with a game for each explained class."""

    game: RowsGame
    witnesses: pd.DataFrame
    stand_in_positions: np.ndarray | None  # In `rows`, if we chose the background.

    @property
    def rows(self) -> pd.DataFrame:
        return self.game.rows

    @property
    def games(self) -> list[TableGame]:
        return list(self.game.games)

    @classmethod
    def read(
        cls,
        model: object,
        table: object,
        *,
        baseline: object = None,
        background: object = None,
        target_class: object = None,
        log_odds: bool = False,
        players: NamedPlayers | None = None,
        compiled: bool = True,
        seed: int = 0,
    ) -> "Table":
        refuse_game(model)
        if baseline is not None and background is not None:
            raise ValueError("Give `baseline` (one row) or `background` (many), not both.")
        schema = Schema.read(table, model_columns(model)).with_players(players)
        rows = schema.background
        refuse_uncacheable(model, rows)
        sample = witnesses(rows)
        games = general_games(model, schema.over(rows[:1]), sample, target_class, log_odds)
        check_steadiness(games[0].predict, sample)

        def over(stand_ins: pd.DataFrame) -> list[TableGame]:
            general = [game.over(stand_ins) for game in games]
            return [compile_if_faithful(game, sample) for game in general] if compiled else general

        if baseline is None and background is None:
            stand_in_positions = representative(RowsGame(over(sample), rows), seed)
            stand_ins = rows.iloc[stand_in_positions]
        else:
            stand_in_positions = None
            stand_ins = named_stand_ins(schema, baseline, background)
            games[0].predict(stand_ins)  # If the model refuses one of their cells, this names it.
        checked = checked_game(over(stand_ins), table)
        # The stand-ins may have added a category to a column, which every row must then have.
        sample = checked.games[0].schema.conform(sample)
        return cls(checked.with_own_rows(), sample, stand_in_positions)


def masking_game(
    model: object,
    rows: object,
    baseline: object = None,
    *,
    background: object = None,
    target_class: object = None,
    log_odds: bool = False,
    players: NamedPlayers | None = None,
    compiled: bool = True,
) -> TableGame:
    """The game of `model` on tables like `rows`, compiled where that changes no output.

    The options are `ConformalExplainer`'s. Call the game as `game(rows, coalitions)`, on a
    DataFrame that `game.schema.conform` returned or that is like `rows`. It also has
    `output(rows)`, `base_value` and `n_features`.
    """
    game, *more = Table.read(
        model,
        rows,
        baseline=baseline,
        background=background,
        target_class=target_class,
        log_odds=log_odds,
        players=players,
        compiled=compiled,
    ).games
    if more:
        raise ValueError("A masking game is for one class: name it in `target_class`.")
    return game


def refuse_game(model: object) -> None:
    """A game can be called, so it would otherwise be taken for a model that is a function."""
    if isinstance(model, Game):
        raise TypeError("This is a game, and not a model. Give it to `cpshap.explain`.")


def named_stand_ins(schema: Schema, baseline: object, background: object) -> pd.DataFrame:
    """The rows that the user asked for. `schema` still has the whole table as its background."""
    if background is not None:
        return schema.conform(background)
    if isinstance(baseline, str):
        if baseline != "mean":
            raise ValueError(f'`baseline` is a row, a number or "mean", not {baseline!r}.')
        return mean_row(schema.background).round(dict.fromkeys(schema.form.integer_columns(), 0))
    row = np.full(schema.background.shape[1], baseline) if np.isscalar(baseline) else baseline
    stand_ins = schema.conform(row)
    if len(stand_ins) != 1:
        raise ValueError(
            f"`baseline` is one row, not {len(stand_ins)}. Use `background=` for many."
        )
    return stand_ins


def general_games(
    model: object,
    schema: Schema,
    sample: pd.DataFrame,
    target_class: object,
    log_odds: bool,
    chooser: type[OutputChooser] = OutputChooser,
) -> list[TableGame]:
    """A game on the general path for each explained class. `sample` shows what the model gives."""
    games = []
    accepted = Caller(model, schema).accepted(sample)
    for output in chooser(model, accepted).choose(target_class, log_odds):
        predict = Predictor(model, schema, output)
        games.append(TableGame(replace(predict, span=np.ptp(predict(sample)))))
    return games


def compile_if_faithful(game: TableGame, sample: pd.DataFrame) -> TableGame:
    """The compiled game if the trees can be read and it agrees with `game`, else `game`."""
    predict = game.predict
    background = game.schema.background
    fits_in_floats = all(is_numeric_dtype(dtype) for dtype in background.dtypes)
    if not fits_in_floats or (ensemble := read_ensemble(predict.model, predict.output)) is None:
        return game
    from cpshap.game.trees import Forest  # Only now, because it loads numba.

    compiled = TreeGame(predict, Forest(ensemble, predict.order, background.iloc[:1]))
    few = background[:TRIAL_STAND_INS]
    shares = np.linspace(0, 1, max(TRIAL_STAND_INS // len(few), 4))
    trials = np.random.default_rng(0).random((len(shares), game.n_features)) < shares[:, None]
    found, expected = (
        np.append(each.over(few)(sample, trials), each.output(background))
        for each in (compiled, game)
    )
    return compiled if abs(found - expected).max() <= compiled.tolerance(expected) else game
