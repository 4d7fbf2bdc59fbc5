"""The check that we explain the model's own outputs.

On its way to the model a row is converted, given the dtypes of `fit` and stripped of its index, and
on the compiled path it never reaches the model at all. Any of that could change its output. So
every call also gives the model the user's untouched rows, and compares.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cpshap.calls.ledger import current_ledger
from cpshap.coalitions import batches
from cpshap.game.keys import require_content
from cpshap.game.masking import CELLS_A_BATCH, TableGame
from cpshap.game.models import Predictor
from cpshap.game.outputs import counted
from cpshap.game.rows import RowsGame
from cpshap.game.steadiness import refuse_unsteady, unlike_parts
from cpshap.support.forms import COLUMNAR, Form, kind_of

READS_THE_INDEX = (
    "The model reads the index of its rows, and a masked copy of a row has none. Move what it "
    "reads into a column, such as with `X.reset_index()`, and let the model take it from there."
)


def checked_game(games: Sequence[TableGame], table: Any) -> RowsGame:
    """The game on the user's `table`, on a path that gives each row the model's own output."""
    predict = games[0].predict
    rows = predict.schema.conform(table)
    refuse_uncacheable(predict.model, rows, predict.schema.background)
    scores = _own_scores(predict, table, rows)
    game = RowsGame(games, rows)
    by_class = np.array([each.predict.output.pick(scores) for each in games])
    own = by_class[game.chosen, game.everyone]
    if game.is_compiled and _differing(game, own).any():
        game = RowsGame([TableGame(each.predict) for each in games], rows)
    if _differing(game, own).any():
        raise ValueError(_why_outputs_differ(game, own, table))
    return game


def refuse_uncacheable(model: object, *tables: pd.DataFrame) -> None:
    if current_ledger(model).cache is not None:
        for rows in tables:
            require_content(rows)


def check_steadiness(predict: Predictor, rows: pd.DataFrame) -> None:
    """The game needs a row's output to depend on that row's cells alone."""
    outputs = predict(rows)
    tolerance = predict.tolerance(outputs)
    refuse_unsteady(
        lambda positions: predict(rows.iloc[positions]),
        outputs,
        parts=unlike_parts(outputs),
        by_chance=tolerance,
        by_batch=tolerance,
    )
    try:
        without_index = predict(rows.reset_index(drop=True))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(READS_THE_INDEX) from error
    if not predict.same(without_index, outputs):
        raise ValueError(READS_THE_INDEX)


def _own_scores(predict: Predictor, table: Any, rows: pd.DataFrame) -> np.ndarray:
    """The model's scores for `table` as the user gave it, or else for the conformed `rows`."""
    batch_size = current_ledger(predict.model).batch_size or CELLS_A_BATCH // rows.shape[1]
    parts = list(batches(len(rows), batch_size))
    if untouched := _untouched_batches(predict, table, parts):
        scores = counted(predict.model, predict.output.scores)
        try:
            with np.errstate(divide="ignore"):
                return np.vstack(
                    [predict.output.read(scores(some), len(some)) for some in untouched]
                )
        except (OSError, MemoryError):
            raise
        except Exception:
            # The model may need the dtypes of `fit`, such as categories in place of text. Then the
            # table has no scores of its own. But if it has those dtypes, the error is real.
            if kind_of(table) in COLUMNAR and Form.of(table) == predict.schema.form:
                raise
    return np.vstack([predict.scores(rows.iloc[part]) for part in parts])


def _untouched_batches(predict: Predictor, table: Any, parts: list[slice]) -> list[Any]:
    """The table with nothing changed but the order of its columns.

    There are no batches if conforming changes nothing either, or if the table is of another kind
    than `fit` got, such as a dictionary.
    """
    schema = predict.schema
    kind = kind_of(table)
    if kind in COLUMNAR and kind == predict.takes:
        return [predict.selected(table[part]) for part in parts]
    if kind == "tensor" == predict.takes and table.ndim == 2 and Form.of(table) != schema.form:
        return [table[part].clone() for part in parts]
    if kind == schema.form.kind and schema.retyped(arranged := schema.arranged(table)):
        return [predict.prepared(arranged.iloc[part]) for part in parts]
    return []


def _differing(game: RowsGame, own: np.ndarray) -> np.ndarray:
    ours = game.output(game.everyone)
    return ~(abs(ours - own) <= game.games[0].tolerance(ours))


def _why_outputs_differ(game: RowsGame, own: np.ndarray, table: Any) -> str:
    differing = _differing(game, own)
    first = differing.argmax()
    predict = game.games[game.chosen[first]].predict
    schema = predict.schema
    row = game.rows.iloc[[first]]
    if not predict.same(predict(row.reset_index(drop=True)), predict(row)):
        return READS_THE_INDEX
    retyped = schema.retyped(schema.arranged(table))
    if retyped:
        cause = (
            f"The columns {retyped} have other dtypes or categories than `fit` was given, and the "
            "model tells the two apart. Give them the same, or call `fit` on rows like these."
        )
    elif schema.form.kind in COLUMNAR:
        cause = (
            "Masked copies are made in pandas, which keeps neither the difference between NaN and "
            "null nor very large integers beside gaps. Fill such gaps first."
        )
    else:
        cause = "A row's output must depend on its own cells alone, and be the same every time."
    ours = game.output(game.everyone)
    return (
        f"For {differing.sum()} of these {len(own)} rows, the output that would be explained is "
        f"not the model's own: {ours[first]:.7g} against {own[first]:.7g} at position {first}. "
        f"{cause}"
    )
