"""Rows as standardised numbers, for the networks and regressors. The model never sees these."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpshap.game.cells import as_quantities, as_text, has_order

MAX_LEVELS = 24
FARTHEST = 1e6  # In standard deviations: keeps a wild cell within single precision.
INFINITE = 10.0  # Where an infinite cell is put, in standard deviations.


@dataclass(frozen=True)
class Encoder:
    """Turns rows into standardised inputs.

    A column of numbers or times gives one input, and any other column is one-hot encoded. A column
    that had gaps in training gets one more input, which marks its gaps.
    """

    levels: list[list[str] | None]  # Each column's commonest values, or None for a number.
    has_gaps: list[bool]
    mean: np.ndarray
    scale: np.ndarray
    farthest: float = FARTHEST

    @classmethod
    @np.errstate(over="ignore")  # A wild cell's square may be too large.
    def learn(cls, rows: pd.DataFrame) -> "Encoder":
        """The same rows always give the same encoder, so a saved file need not hold it."""
        levels = [None if has_order(column) else _commonest(column) for _, column in rows.items()]
        has_gaps = rows.isna().any().tolist()
        raw = np.ma.masked_invalid(_expand(rows, levels, has_gaps))
        varies = (raw.max(axis=0) > raw.min(axis=0)).filled(False)
        scale = np.where(varies, raw.std(axis=0).filled(1), 1)
        mean = raw.mean(axis=0).filled(0)
        return cls(levels=levels, has_gaps=has_gaps, mean=mean, scale=scale)

    @property
    def owners(self) -> np.ndarray:
        """For each encoded input, the position of the column that it came from."""
        widths = np.array([1 if known is None else len(known) for known in self.levels])
        return np.repeat(np.arange(len(widths)), widths + self.has_gaps)

    @np.errstate(all="ignore")  # What is not finite is mended here.
    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        standard = (_expand(rows, self.levels, self.has_gaps) - self.mean) / self.scale
        finite = np.nan_to_num(standard, nan=0, posinf=INFINITE, neginf=-INFINITE)
        return finite.clip(-self.farthest, self.farthest)


def _commonest(column: pd.Series) -> list[str]:
    counts = as_text(column).value_counts().sort_index()  # Ties stay in alphabetical order.
    counts = counts.sort_values(ascending=False, kind="stable")
    repeated = counts.index[counts > 1]  # Nothing can be learned from a name that one row has.
    return repeated[:MAX_LEVELS].tolist() or [""]  # Every column needs an input.


def _expand(rows: pd.DataFrame, levels: list[list[str] | None], has_gaps: list[bool]) -> np.ndarray:
    """The rows' inputs, before they are standardised."""
    if not any(has_gaps) and all(known is None for known in levels):
        cells = rows.to_numpy()
        if cells.dtype.kind in "iuf":
            return np.ascontiguousarray(cells, np.float64)
    blocks = []
    for (_, column), known, flagged in zip(rows.items(), levels, has_gaps, strict=True):
        if known is not None:
            codes = pd.Index(known, dtype=object).get_indexer(as_text(column))
            blocks.append(codes[:, None] == np.arange(len(known)))
        else:
            blocks.append(as_quantities(column))
        if flagged:
            blocks.append(column.isna().to_numpy())
    return np.column_stack(blocks).astype(np.float64, copy=False)
