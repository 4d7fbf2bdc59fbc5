"""Keys: numbers that only equal content shares, by which the memo and the cache know an input."""

import hashlib
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from cpshap.coalitions import Items
from cpshap.support.forms import as_array, is_tensor

SPELLED_BY_REPR = {
    *(NoneType, bool, int, float, complex, Decimal, Fraction, str, bytes, UUID),
    *(date, datetime, time, timedelta, pd.Timestamp, pd.Timedelta, pd.Period, pd.Interval),
    *(type(pd.NA), type(pd.NaT)),
}
DEEPEST = 20  # Of containers in containers. One that holds itself has no end.


class NoContentError(TypeError):
    """An object of the user's own, which can be told from another by its identity alone."""

    def __init__(self, thing: object) -> None:
        super().__init__(
            f"`cache` knows an input by its content, and cannot read a {type(thing).__name__}. "
            "Use numbers, text, arrays, and lists or dictionaries of them, or leave out `cache`."
        )


def key_of(*contents: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"\0".join(contents)).digest()[:8])


def cell_hashes(rows: pd.DataFrame) -> np.ndarray:
    """A hash of each cell with its column. A row's sum of them differs if any cell does."""
    dtype = rows.dtypes.iloc[0]
    if rows.dtypes.nunique() == 1 and _is_plain_number(dtype):
        hashes = pd.util.hash_array(rows.to_numpy().ravel()).reshape(rows.shape)
    else:
        hashes = np.column_stack([_column_hashes(column) for _, column in rows.items()])
    # Hashing again with the column's position keeps two columns from cancelling out.
    positions = np.arange(rows.shape[1], dtype=np.uint64)
    return pd.util.hash_array((hashes + positions).ravel()).reshape(rows.shape)


def row_keys(rows: pd.DataFrame) -> np.ndarray:
    """A key for each row. It holds in another process only if `require_content` passes."""
    return cell_hashes(rows).sum(axis=1)


def columns_key(rows: pd.DataFrame) -> int:
    """Of what a model can read besides the cells: the columns' names, types and categories."""
    kinds = [[repr(dtype), *getattr(dtype, "categories", ())] for dtype in rows.dtypes]
    return key_of(repr([list(rows.columns), kinds]).encode())


def require_content(rows: pd.DataFrame) -> None:
    """Raise if a cell is keyed by its identity, which means nothing in a later call."""
    for _, column in rows.items():
        if not _is_plain_number(column.dtype):
            _spelled(list(column))


def item_keys(items: Items) -> np.ndarray:
    """A key for each item of any game, or a `NoContentError`."""
    if isinstance(items, pd.DataFrame | pd.Series):  # A game may read the index and the names.
        frame = pd.DataFrame(items)
        columns = columns_key(frame)
        items = [(columns, line) for line in frame.itertuples(name=None)]
    if not (type(items) in (list, tuple, np.ndarray) or is_tensor(items)):
        raise NoContentError(items)
    return np.array([key_of(_spelled(item).encode()) for item in items], np.uint64)


def position_keys(n_items: int) -> np.ndarray:
    """For items that we cannot look into, and must therefore take to be all different."""
    return pd.util.hash_array(np.arange(1, n_items + 1))


def _is_plain_number(dtype: np.dtype | ExtensionDtype) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8


def _column_hashes(column: pd.Series) -> np.ndarray:
    if _is_plain_number(column.dtype):
        return pd.util.hash_array(column.to_numpy())
    return pd.util.hash_array(np.array(list(map(_content_or_identity, column)), object))


def _content_or_identity(cell: object) -> str:
    try:
        return _spelled(cell)
    except NoContentError:
        return f"{id(cell)} {cell!r}"  # A column may make its cells anew, and so reuse an `id`.


def _spelled(thing: Any, depth: int = 0) -> str:
    """Its content as text, which differs for 1, 1.0 and "1".

    Types must match exactly, since a subclass may hold more than we would read.
    """
    kind = type(thing)
    is_named_tuple = hasattr(kind, "_fields") and not hasattr(thing, "__dict__")
    if kind in SPELLED_BY_REPR or isinstance(thing, Enum | PurePath):
        return f"{kind.__name__} {thing!r}"
    if is_tensor(thing) or kind is np.ndarray or isinstance(thing, np.generic):
        array = as_array(thing)
        if not array.dtype.hasobject:
            return f"{kind.__name__} {array.dtype} {array.shape} {key_of(array.tobytes())}"
        parts = array.tolist()
    elif kind in (list, tuple, dict) or is_named_tuple:
        parts = list(thing.items() if kind is dict else thing)
    else:
        raise NoContentError(thing)
    if depth > DEEPEST:
        raise NoContentError(thing)
    return f"{kind.__name__} {[_spelled(part, depth + 1) for part in parts]}"
