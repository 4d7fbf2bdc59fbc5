"""Cells of any kind as numbers that a surrogate can read. The model never sees these."""

from dataclasses import dataclass, replace
from datetime import date
from numbers import Number
from typing import Self

import numpy as np
import pandas as pd

from cpshap.game.cells import as_quantities, as_text, has_order
from cpshap.game.encoding import Encoder

FARTHEST = 100  # In standard deviations. A network says nothing useful beyond it.


@dataclass(frozen=True)
class Codebook:
    """A number or a time becomes its rank among the known cells. Other cells are just numbered.

    Trees that split on such codes hold no cell of the table, and lose no digit to single precision.
    """

    known: list[pd.Index]  # Each column's different cells, sorted.
    is_ordered: list[bool]
    has_gaps: list[bool]
    encoder: Encoder  # For a network, which needs the numbers themselves and not their ranks.

    @classmethod
    def learn(cls, rows: pd.DataFrame, background: pd.DataFrame) -> Self:
        """The same rows always give the same codebook, so a saved file need not hold it."""
        known = []
        is_ordered = []
        all_cells = []
        for name, column in rows.items():
            by_order = all(has_order(cells) for cells in (column, background[name]))
            both = [_sortable(cells, by_order) for cells in (column, background[name])]
            all_cells.append(both[0].append(both[1]))
            known.append(all_cells[-1].dropna().unique().sort_values())
            is_ordered.append(by_order)
        encoder = replace(
            Encoder.learn(pd.DataFrame(dict(enumerate(all_cells)))), farthest=FARTHEST
        )
        return cls(known, is_ordered, has_gaps=rows.isna().any().tolist(), encoder=encoder)

    def standardised(self, rows: pd.DataFrame) -> np.ndarray:
        columns = zip(rows.items(), self.is_ordered, strict=True)
        cells = [_sortable(column, is_ordered) for (_, column), is_ordered in columns]
        return self.encoder(pd.DataFrame(dict(enumerate(cells))))

    def codes(self, rows: pd.DataFrame) -> np.ndarray:
        """The codes, with NaN for a gap, an unknown category, or text among numbers."""
        codes = np.empty(rows.shape)
        for position, (_, column) in enumerate(rows.items()):
            known = self.known[position]
            cells = _sortable(column, self.is_ordered[position])
            if self.is_ordered[position]:
                found = np.searchsorted(known.to_numpy(), cells.to_numpy())
            else:
                found = known.get_indexer(cells)
            codes[:, position] = np.where(cells.isna() | (found < 0), np.nan, found)
        return codes

    def has_new_cell(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row, whether it has a cell out of range, an unknown category or a first gap."""
        found = np.zeros(len(rows), bool)
        for position, (_, column) in enumerate(rows.items()):
            known = self.known[position]
            cells = _sortable(column, self.is_ordered[position])
            if self.is_ordered[position]:
                is_known = (cells >= known.min()) & (cells <= known.max())
            else:
                is_known = cells.isin(known)
            found |= ~is_known & ~(cells.isna() & self.has_gaps[position])
        return found


def _sortable(column: pd.Series, by_order: bool) -> pd.Index:
    if not by_order:
        return pd.Index(as_text(column), object)
    if column.dtype == object:
        is_quantity = [isinstance(cell, Number | date) for cell in column]
        column = column.where(is_quantity, None)
    return pd.Index(as_quantities(column))
