"""The user's columns: their names and types, and the checks on new rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.api.extensions import ExtensionDtype

from cpshap.game.cells import as_floats, comparable, is_number
from cpshap.game.players import MOST_PLAYERS, Players, checked_players
from cpshap.support.forms import Form, as_frame, has_names, kind_of


@dataclass(frozen=True)
class Schema:
    """The columns that `fit` saw. The `background` rows carry their names and dtypes.

    `read` makes the whole table the background. `over` then replaces that background with the
    stand-ins, which are the rows that masked features take their cells from.
    """

    background: pd.DataFrame
    form: Form
    named_players: dict[Hashable, list[Hashable]] = field(default_factory=dict)

    @classmethod
    def read(cls, table: object, names: pd.Index | None = None) -> "Schema":
        """A schema whose background is all of `table`. Columns without names take `names`."""
        rows = as_frame(table)
        form = Form.of(table)
        if names is not None and not has_names(form.kind):
            if len(names) != rows.shape[1]:
                raise ValueError(
                    f"These rows have {rows.shape[1]} columns; the model takes {len(names)}."
                )
            rows = rows.set_axis(names, axis=1)
            form = Form("pandas")
        return cls(rows.copy(), form)

    def with_players(self, players: object) -> Self:
        """`players` is the user's option of that name."""
        schema = replace(self, named_players=checked_players(players, self.background.columns))
        if len(schema.players) > MOST_PLAYERS:
            raise ValueError(
                f"There are {len(schema.players)} features; the limit is {MOST_PLAYERS}. With "
                "`players=`, several columns count as one."
            )
        return schema

    @cached_property
    def players(self) -> Players:
        return Players(self.named_players, self.background.columns)

    def over(self, background: pd.DataFrame) -> Self:
        return replace(self, background=background.reset_index(drop=True).copy())

    @property
    def is_frame(self) -> bool:
        return has_names(self.form.kind)

    @cached_property
    def is_numeric(self) -> bool:
        return all(is_number(dtype) for dtype in self._dtypes)

    def arranged(self, table: object) -> pd.DataFrame:
        """`table` with the fitted columns in their order, and with its own dtypes."""
        names = self.background.columns
        rows = as_frame(table)
        if not (self.is_frame and has_names(kind_of(table))):
            if rows.shape[1] != len(names):
                raise ValueError(f"These rows have {rows.shape[1]} columns; fit had {len(names)}.")
            return rows.set_axis(names, axis=1)
        # Plain tuples equal the names of a MultiIndex, so even equal names are set again.
        if rows.columns.equals(names):
            return rows.set_axis(names, axis=1)
        require_columns(rows.columns, names, "given to fit")
        return rows.take(rows.columns.get_indexer(names), axis=1).set_axis(names, axis=1)

    def conform(self, table: object) -> pd.DataFrame:
        """`table` with the fitted columns, order and dtypes, or an error that says why not."""
        rows = self.arranged(table)
        for name in self.retyped(rows):
            rows[name] = self.cast(rows[name])
        return rows

    def retyped(self, rows: pd.DataFrame) -> list[Hashable]:
        """The names of the columns whose dtype is not the fitted one."""
        pairs = zip(rows.columns, rows.dtypes.tolist(), self._dtypes, strict=True)
        return [name for name, found, wanted in pairs if not _same_dtype(found, wanted)]

    def cast(self, column: pd.Series) -> pd.Series:
        """Give `column` its fitted dtype, unless that would cut off fractions or gaps."""
        return _cast(column, like=self.background[column.name])

    def differs(self, rows: pd.DataFrame) -> np.ndarray:
        """Which players have a cell that differs from some background row's. Gaps are equal."""
        cells = self._cells(rows)
        return self.players.in_any_column(~_equal(cells, self._stand_ins[:1]) | self._varies)

    def _cells(self, rows: pd.DataFrame) -> np.ndarray:
        if self._compares_as_floats:
            return as_floats(rows)
        columns = [comparable(column).to_numpy(object) for _, column in rows.items()]
        cells = np.column_stack(columns)
        return np.where(pd.isna(cells), np.array(None), cells)

    @cached_property
    def _compares_as_floats(self) -> bool:
        """That is quick, but it would take large integers such as IDs for their neighbours."""
        return self.is_numeric and not (abs(as_floats(self.background)) >= 2**53).any()

    @cached_property
    def _stand_ins(self) -> np.ndarray:
        return self._cells(self.background)

    @cached_property
    def _varies(self) -> np.ndarray:
        """For each column, whether the background rows differ from one another in it."""
        return _equal(self._stand_ins, self._stand_ins[:1]).mean(axis=0) < 1

    @cached_property
    def _dtypes(self) -> list[np.dtype | ExtensionDtype]:
        return self.background.dtypes.tolist()


def _equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a == b) | (pd.isna(a) & pd.isna(b))


def _same_dtype(found: np.dtype | ExtensionDtype, wanted: np.dtype | ExtensionDtype) -> bool:
    if found != wanted:
        return False
    if isinstance(found, pd.CategoricalDtype) and isinstance(wanted, pd.CategoricalDtype):
        # Categories compare equal in any order, but a model may read their codes.
        return found.categories.equals(wanted.categories)
    return True


def require_columns(found: pd.Index, wanted: pd.Index, origin: str) -> None:
    """Raise unless the names match in some order. `origin` says where `wanted` comes from."""
    missing = wanted.difference(found, sort=False)
    extra = found.difference(wanted, sort=False)
    faults = []
    if len(missing):
        faults.append(f"missing {list(missing)}")
    if len(extra):
        faults.append(f"extra {list(extra)}")
    if faults:
        raise ValueError(f"The columns are not those {origin}: {'; '.join(faults)}.")


def _cast(column: pd.Series, like: pd.Series) -> pd.Series:
    dtype = like.dtype
    present = column.dropna()
    if is_number(dtype):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        _refuse(column[numbers.isna() & column.notna()], "numbers")
        if types.is_float_dtype(dtype):
            return numbers.astype(dtype)
        try:
            with np.errstate(invalid="ignore"):
                cast = numbers.astype(dtype)
        except (TypeError, ValueError):  # An integer column that now has fractions or gaps.
            return numbers.astype(float)
        lossless = np.array_equal(as_floats(cast), as_floats(numbers), equal_nan=True)
        return cast if lossless else numbers.astype(float)
    if types.is_bool_dtype(dtype) and not isinstance(dtype, pd.CategoricalDtype):
        _refuse(present[~present.astype(object).isin([True, False])], "True and False")
        has_gaps = len(present) < len(column)
        return column.astype("boolean" if has_gaps else dtype)
    known = dtype.categories if isinstance(dtype, pd.CategoricalDtype) else like.dropna()
    if len(known) and types.infer_dtype(known) == "string":
        _refuse(present[[not isinstance(cell, str) for cell in present]], "text")
    if not isinstance(dtype, pd.CategoricalDtype):
        return column.astype(dtype).where(column.notna())
    if is_number(known.dtype):
        _refuse(present[[isinstance(cell, str) for cell in present]], "numbers")
    new = pd.Index(present.astype(object).unique()).difference(known, sort=False)
    levels = known.append(new) if len(new) else known
    return column.astype(object).astype(pd.CategoricalDtype(levels, dtype.ordered))


def _refuse(strays: pd.Series, kind: str) -> None:
    if len(strays):
        raise ValueError(
            f"Column {strays.name!r} held {kind} at fit, but now has {strays.tolist()[0]!r}."
        )
