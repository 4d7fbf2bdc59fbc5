"""The few rows on which a model is checked at `fit`, and later checked for having changed."""

import numpy as np
import pandas as pd

from cpshap.game.cells import as_floats, comparable, is_number

WITNESSES = 128
FEW_VALUES = 24  # A numeric column with no more than these may hold codes.


def witnesses(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows most likely to show a fault: those with gaps, rare values and extremes.

    The columns take turns to choose a row. Rows from all over the table fill any places left.
    """
    picks_by_column = [_telling_positions(column) for _, column in rows.items()]
    n_turns = max(len(picks) for picks in picks_by_column)
    picked = []
    for turn in range(n_turns):
        picked += [picks[turn] for picks in picks_by_column if turn < len(picks)]
    evenly_spread = np.linspace(len(rows) - 1, 0, WITNESSES)
    positions = pd.unique(np.append(picked, evenly_spread).astype(int))
    return rows.iloc[positions[:WITNESSES]]


def _telling_positions(column: pd.Series) -> list[int]:
    """The positions of the column's first gap, and of its extremes or its rarest values."""
    codes, values = pd.factorize(comparable(column))
    first_gap = np.flatnonzero(codes < 0)[:1]
    if is_number(column.dtype) and len(values) > FEW_VALUES:
        numbers = as_floats(column)
        return [*first_gap, int(np.nanargmax(numbers)), int(np.nanargmin(numbers))]
    present = pd.Series(codes)[codes >= 0]
    # Codes are numbered in the order of their first appearance, so a code indexes this.
    first_positions = present.index[~present.duplicated()]
    rarest_codes = np.argsort(np.bincount(present), kind="stable")[:FEW_VALUES]
    return [*first_gap, *first_positions[rarest_codes]]
