"""The explained rows of a table."""

from __future__ import annotations

from collections.abc import Hashable, Sized
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpshap.explainer.views.view import View, no_maths
from cpshap.game.cells import as_floats, comparable, holds_numbers, is_number
from cpshap.game.players import Players

if TYPE_CHECKING:
    import shap

MOST_CELLS_SHOWN = 3  # Of a player that has several columns.


class TableView(View):
    noun = "row"

    def __init__(self, rows: pd.DataFrame, named_players: dict[Hashable, list[Hashable]]) -> None:
        super().__init__(rows, as_given=rows)
        self._named_players = named_players

    @cached_property
    def _players(self) -> Players:
        return Players(self._named_players, self.items.columns)

    def columns(self, width: int) -> list[Hashable]:
        return list(self._players.names)

    def numbered_players(self, n_players: np.ndarray) -> tuple[np.ndarray, pd.Index]:
        names = pd.Index(self._players.names, tupleize_cols=False)
        return np.tile(np.arange(len(names)), len(n_players)), names

    def labels(self, item: int, n_players: int) -> list[str]:
        pairs = zip(
            self._players.names, self._cells_by_player(self.items.iloc[[item]]), strict=True
        )
        return [f"{name} = {_text(cells.iloc[0])}" for name, cells in pairs]

    def to_shap(self, values: np.ndarray, base_values: np.ndarray) -> shap.Explanation:
        """Its `data` are numbers, with codes for text, and its `display_data` are the cells."""
        import shap

        columns = self._cells_by_player(self.items)
        cells = np.column_stack([own.astype(object).where(own.notna(), np.nan) for own in columns])
        is_numeric = all(holds_numbers(column) for column in columns)
        return shap.Explanation(
            values,
            base_values=base_values,
            data=np.column_stack([_as_numbers(column) for column in columns]),
            display_data=None if is_numeric else np.frompyfunc(_for_shap, 1, 1)(cells),
            feature_names=[no_maths(str(name)) for name in self._players.names],
        )

    def _cells_by_player(self, rows: pd.DataFrame) -> list[pd.Series]:
        """Each player's column or, if it has several, a short text about them."""
        found = []
        for player in range(len(self._players)):
            own = rows.iloc[:, self._players.owners == player]
            found.append(own.iloc[:, 0] if own.shape[1] == 1 else _summaries(own))
        return found


def _summaries(columns: pd.DataFrame) -> pd.Series:
    """For one-hot columns, the name of the one that is on. For others, the first few cells."""
    is_on = columns.isin([1]).to_numpy(bool)
    if columns.isin([0, 1]).all(axis=None) and (is_on.sum(axis=1) <= 1).all():
        names = np.array([str(name) for name in columns])
        return pd.Series(np.where(is_on.any(axis=1), names[is_on.argmax(axis=1)], "none"))
    more = ", …" if columns.shape[1] > MOST_CELLS_SHOWN else ""
    rows = columns.iloc[:, :MOST_CELLS_SHOWN].itertuples(index=False)
    return pd.Series([", ".join(map(_text, cells)) + more for cells in rows])


def _as_numbers(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype) and is_number(column.cat.categories.dtype):
        return as_floats(column.astype(object))
    if column.dtype.kind == "b" or holds_numbers(column):
        return as_floats(column)
    return np.where(column.isna(), np.nan, pd.factorize(comparable(column), sort=True)[0])


def _text(cell: object) -> str:
    if isinstance(cell, Sized) and pd.api.types.is_list_like(cell):
        return f"{len(cell)} items"
    if pd.isna(cell):
        return "missing"
    return f"{cell:.4g}" if isinstance(cell, float | np.floating) else str(cell)


def _for_shap(cell: object) -> object:
    if type(cell) in (int, float):
        return cell
    return no_maths(_text(cell) if pd.api.types.is_list_like(cell) else str(cell))
