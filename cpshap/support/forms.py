"""The forms in which users hold rows. We work on pandas, and give the model its own form back."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow
from pandas.api import types
from pyarrow.types import is_integer

if TYPE_CHECKING:
    import polars
    import torch

Kind = Literal["array", "tensor", "pandas", "polars", "arrow", "records"]
KINDS_BY_PACKAGE: dict[str, Kind] = {"torch": "tensor", "polars": "polars", "pyarrow": "arrow"}
COLUMNAR = ("polars", "arrow")  # Tables that lose something on their way through pandas.
SPARSE = (
    "Sparse rows are not supported. Pass them dense, and as the model a function that "
    "makes them sparse again, such as `lambda rows: model.predict_proba(csr_matrix(rows))`: "
    "XGBoost reads a sparse zero as missing, so dense rows would change its predictions."
)


def kind_of(table: object) -> Kind:
    """Which kind of table this is.

    "records" stands for all other rows with names, such as a Series or a list of dictionaries.
    """
    if isinstance(table, pd.DataFrame):
        return "pandas"
    for parent in type(table).__mro__:
        if kind := KINDS_BY_PACKAGE.get(parent.__module__.partition(".")[0]):
            return kind
    if isinstance(table, np.ndarray):
        return "array" if table.dtype.names is None else "records"
    first = table[0] if isinstance(table, list) and table else table
    # `itertuples` renames a column to _1 or _2 if its name is no identifier, which loses the name.
    if hasattr(first, "_fields") and not any(name[0] == "_" for name in first._fields):
        return "records"
    is_named = isinstance(first, pd.Series | Mapping) or hasattr(type(table), "to_pandas")
    return "records" if is_named else "array"


def is_tensor(thing: object) -> bool:
    return hasattr(thing, "detach") and kind_of(thing) == "tensor"


def as_array(numbers: Any) -> np.ndarray:
    """Like `np.asarray`, also for tensors on any device or with gradients, and lists of them."""
    if isinstance(numbers, list | tuple) and numbers and is_tensor(numbers[0]):
        return np.array([as_array(part) for part in numbers])
    if is_tensor(numbers):
        numbers = numbers.detach().cpu()
        if str(numbers.dtype) == "torch.bfloat16":  # NumPy has no such type.
            numbers = numbers.float()
        return numbers.numpy()
    return np.asarray(numbers)


def has_names(kind: Kind) -> bool:
    return kind not in ("array", "tensor")


def is_one_row(table: object) -> bool:
    """Whether this is a single row by itself: a Series, a dictionary of cells or a vector."""
    if isinstance(table, Mapping):
        return not all(types.is_list_like(cell) for cell in table.values())
    if isinstance(table, list | tuple):
        return bool(table) and not types.is_list_like(table[0])
    return len(getattr(table, "shape", ())) == 1 and (
        isinstance(table, pd.Series) or not has_names(kind_of(table))
    )


def as_frame(table: Any) -> pd.DataFrame:
    """Any table, or one row, as a DataFrame. Columns without names are called x0, x1 and so on."""
    if hasattr(type(table), "toarray"):
        raise TypeError(SPARSE)
    kind = kind_of(table)
    if kind == "tensor":
        table = as_array(table)
    if is_one_row(table):
        table = [table]
    if kind == "pandas":
        rows = table.copy(deep=False)
    elif hasattr(type(table), "to_pandas"):
        rows = pd.DataFrame(table.to_pandas())
    elif kind == "records":
        rows = pd.DataFrame(table)
    elif np.ndim(table) == 2 or np.size(table) == 0:
        rows = pd.DataFrame(table).infer_objects().add_prefix("x")
    else:
        raise ValueError(
            f"Rows must be a 2-D table (rows, features), not {np.ndim(table)}-D. For images, see "
            "`cpshap.game.Patches`."
        )
    if rows.empty:
        raise ValueError("There are no rows." if len(rows) == 0 else "There are no columns.")
    if rows.columns.has_duplicates:
        twice = list(rows.columns[rows.columns.duplicated()].unique())
        raise ValueError(f"Columns are named twice: {twice}.")
    return rows


def refuse_misaligned(labels: object, table: object, name: str) -> None:
    """Labels are paired with rows by position. Raise if their indexes suggest another pairing."""
    if not (
        isinstance(labels, pd.Series | pd.DataFrame) and isinstance(table, pd.DataFrame | pd.Series)
    ):
        return
    if table.index.has_duplicates and labels.index.equals(pd.RangeIndex(len(labels))):
        return  # Tables were stacked, and neither index names a row.
    if not labels.index.equals(table.index) and not set(labels.index).isdisjoint(table.index):
        raise ValueError(
            f"The index of `{name}` matches the rows' index only in part, or in another order. "
            f"Pass `{name}.loc[X.index]` to match by index, or `{name}.to_numpy()` to match by "
            "position."
        )


@dataclass(frozen=True)
class Form:
    """What a table loses on becoming a DataFrame, so that `restore` can put it back."""

    kind: Kind
    column_types: bytes = b""  # Of a Polars or Arrow table, in that library's own format.
    nan_columns: tuple[str, ...] = ()  # Polars columns whose gaps are NaN, and not null.
    tensor_type: str = ""
    device: str = ""

    @classmethod
    def of(cls, table: Any) -> Self:
        match kind := kind_of(table):
            case "polars":
                nan_columns = [
                    column.name
                    for column in table
                    if column.dtype.is_float() and column.is_nan().any()
                ]
                empty = table.clear().write_ipc(None).getvalue()
                return cls(kind, column_types=empty, nan_columns=tuple(nan_columns))
            case "arrow":
                return cls(kind, column_types=table.schema.serialize().to_pybytes())
            case "tensor":
                tensor_type = str(table.dtype).removeprefix("torch.")
                return cls(kind, tensor_type=tensor_type, device=str(table.device))
            case "records":
                return cls("pandas")
        return cls(kind)

    def restore(self, rows: pd.DataFrame) -> Any:
        """A copy of `rows` in this form. It is a copy because users' functions may write to it."""
        match self.kind:
            case "array":
                return rows.to_numpy(copy=True)
            case "tensor":
                return self._to_tensor(rows)
            case "polars":
                return self._to_polars(rows)
            case "arrow":
                return self._to_arrow(rows)
        return rows.copy()

    def integer_columns(self) -> list[str]:
        """A Polars or Arrow table's integer columns. pandas turns those with gaps into floats."""
        if self.kind == "polars":
            return [name for name, dtype in self._polars_schema().items() if dtype.is_integer()]
        if self.kind == "arrow":
            return [field.name for field in self._arrow_schema() if is_integer(field.type)]
        return []

    def _arrow_schema(self) -> pyarrow.Schema:
        return pyarrow.ipc.read_schema(pyarrow.py_buffer(self.column_types))

    def _polars_schema(self) -> "polars.Schema":
        import polars  # Not a dependency, but whoever passed a Polars table has it installed.

        return polars.read_ipc(io.BytesIO(self.column_types)).schema

    def _with_fractions(self, rows: pd.DataFrame) -> list[str]:
        """The integer columns that now hold fractions, such as a baseline of 0.5."""
        return [name for name in self.integer_columns() if (rows[name] % 1).any()]

    def _to_polars(self, rows: pd.DataFrame) -> "polars.DataFrame":
        import polars

        frame = polars.from_pandas(rows)
        wanted = self._polars_schema()
        for name in self._with_fractions(rows):
            wanted[name] = polars.Float64()
        gaps = [frame[name].fill_null(np.nan) for name in self.nan_columns]
        return frame.with_columns(gaps).cast(wanted)

    def _to_arrow(self, rows: pd.DataFrame) -> pyarrow.Table:
        wanted = self._arrow_schema()
        for name in self._with_fractions(rows):
            wanted = wanted.set(wanted.get_field_index(name), pyarrow.field(name, "float64"))
        return pyarrow.Table.from_pandas(rows, schema=wanted)

    def _to_tensor(self, rows: pd.DataFrame) -> "torch.Tensor":
        import torch

        dtype = getattr(torch, self.tensor_type)
        cells = np.ascontiguousarray(rows)
        if cells.dtype.kind == "f" and not dtype.is_floating_point:  # Fractions must not be cut.
            dtype = torch.get_default_dtype()
        return torch.tensor(cells, dtype=dtype, device=self.device)
