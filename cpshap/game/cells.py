"""A table's cells as numbers, as things that can be compared, and as the hashes that files hold."""

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.api.extensions import ExtensionDtype

# What pandas infers for a column of Python objects that are all numbers.
NUMBER_OBJECTS = ("decimal", "floating", "integer", "mixed-integer-float")


def is_number(dtype: np.dtype | ExtensionDtype) -> bool:
    """Whether a dtype is for quantities. Booleans and categories are not."""
    return types.is_numeric_dtype(dtype) and not types.is_bool_dtype(dtype)


def holds_numbers(column: pd.Series) -> bool:
    """Like `is_number`, but also true of a column of objects such as `Decimal`."""
    if column.dtype == object:
        return types.infer_dtype(column) in NUMBER_OBJECTS
    return is_number(column.dtype)


def holds_times(column: pd.Series) -> bool:
    """Whether the cells are dates, moments or durations."""
    if column.dtype == object:
        return types.infer_dtype(column) in ("date", "datetime")
    return column.dtype.kind in "Mm"


def has_order(column: pd.Series) -> bool:
    return holds_numbers(column) or holds_times(column)


def as_quantities(column: pd.Series) -> np.ndarray:
    """A column that `has_order`, as numbers."""
    return as_seconds(column) if holds_times(column) else as_floats(column)


def as_text(column: pd.Series) -> pd.Series:
    """Any other column, as text by which its cells can be told apart. Gaps stay gaps."""
    return comparable(column).astype(object).map(str, na_action="ignore")


def as_floats(rows: pd.DataFrame | pd.Series) -> np.ndarray:
    cells = rows.to_numpy()
    if cells.dtype.kind in "biuf":  # Skipping `pd.isna` is several times quicker for one row.
        return cells.astype(np.float64, copy=False)
    return np.where(pd.isna(cells), np.nan, cells).astype(np.float64)


def as_seconds(column: pd.Series) -> np.ndarray:
    """Durations in seconds, and dates or moments in seconds since 1970."""
    holds_arrow_moments = isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M"
    if column.dtype == object or holds_arrow_moments:
        seconds = [np.nan if pd.isna(cell) else pd.Timestamp(cell).timestamp() for cell in column]
        return np.array(seconds)
    if column.dtype.kind == "M":
        # In seconds, since nanoseconds cannot reach a placeholder such as the year 9999.
        column = column - pd.Timestamp(0, tz=column.dt.tz).as_unit("s")
    return as_floats(column.dt.total_seconds())


def comparable(column: pd.Series) -> pd.Series:
    """The column with each vector, dictionary or bytes as text, which pandas can hash and match."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return column
    cells = [_plain(cell) for cell in column]
    return pd.Series(cells, column.index, dtype=object, name=column.name)


def _plain(cell: object) -> object:
    if isinstance(cell, tuple):  # Written as a list, since Parquet gives a tuple back as a vector.
        return str(list(cell))
    if isinstance(cell, bytes) or types.is_list_like(cell):
        # NumPy and torch would print a long vector with its middle left out.
        return str(cell.tolist() if hasattr(cell, "tolist") else cell)
    return cell


def row_hashes(rows: pd.DataFrame) -> np.ndarray:
    """A hash of each row. Saved files may hold these hashes, so the recipe must not change."""
    columns = {}
    for position, (_, column) in enumerate(rows.items()):
        if is_number(column.dtype):
            columns[position] = as_floats(column) + 0.0  # Adding zero turns -0.0 into 0.0.
        else:
            columns[position] = comparable(column).array.astype(str)
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()
