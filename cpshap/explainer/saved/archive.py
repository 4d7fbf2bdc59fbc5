"""The saved form of an explainer: a NumPy archive of plain arrays, with a JSON header.

The header is `{"format", "version", "state"}`. In `state`, one of our `parts` is an object
`{"part", "version", "fields"}`, and anything else that JSON lacks is an object `{"kind", "data"}`.
Nothing is pickled, and loading builds only what this file and `parts` name.
"""

import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow
import xgboost

from cpshap.explainer.saved import older, parts, version1, version2
from cpshap.explainer.saved.state import State
from cpshap.game.xgboost_trees import booster_from

FORMAT = "cpshap explainer"
VERSION = 4
TEXT_CELLS: dict[str, Callable[[str], object]] = {
    "Timestamp": pd.Timestamp,
    "Timedelta": pd.Timedelta,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda text: pd.Timedelta(text).to_pytimedelta(),
    "Decimal": Decimal,
    "UUID": UUID,
}


def write(file: IO[bytes], state: State, name_of: Callable[[object], str]) -> None:
    """`name_of` names each object that a file cannot hold, such as a user's function, or raises.

    `read` must be given those objects again, under their names.
    """
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "state": _encode(state, arrays, name_of)}
    np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read(file: IO[bytes], name: str, given: Mapping[str, object]) -> State:
    """The state in today's form, whichever version wrote it. `given` holds `load`'s arguments."""
    try:
        arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        if arrays.zip and (damaged := arrays.zip.testzip()):
            raise ValueError(f"{damaged} fails its checksum.")
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT:
            raise ValueError(header["format"])
        version = header["version"]
        state: Any = _decode(header["state"], arrays, given) if version <= VERSION else None
    except parts.OtherVersionError as error:
        raise ValueError(
            f"{name} holds {error}. Open it with the cpshap that saved it, or fit again."
        ) from None
    except Exception as error:  # Damage shows as almost any error, from zipfile, NumPy or XGBoost.
        raise ValueError(f"{name} is not a saved explainer, or is damaged or cut short.") from error
    if version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, and this cpshap reads up to version {VERSION}. "
            "Upgrade cpshap to open a newer file."
        )
    if version == 1:
        state = version1.upgrade(state)
    if version <= 2:
        state = version2.upgrade(state, name, given)
    return state


def _encode(item: object, arrays: dict[str, Any], name_of: Callable[[object], str]) -> object:
    def tagged(kind: str, data: object) -> dict[str, object]:
        return {"kind": kind, "data": _encode(data, arrays, name_of)}

    match item:
        case np.generic() if item.dtype.kind not in "Mm":
            return item.item()
        case None | bool() | int() | float() | str():
            return item
        case bytes():
            return tagged("bytes", item.hex())
        case list():
            return [_encode(element, arrays, name_of) for element in item]
        case tuple():
            return tagged("tuple", list(item))
        case dict():
            return tagged("dict", [list(pair) for pair in item.items()])
        case np.ndarray() if item.dtype != object:
            name = f"array{len(arrays)}"
            arrays[name] = item
            return tagged("array", name)
        case np.ndarray():
            return tagged("objects", item.tolist())
        case pyarrow.ChunkedArray():
            table = pyarrow.table({"cells": item})
            sink = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_stream(sink, table.schema) as out:
                out.write_table(table)
            return tagged("arrow", np.frombuffer(sink.getvalue(), np.uint8))
        case xgboost.Booster():
            return tagged("booster", np.frombuffer(item.save_raw("ubj"), np.uint8))
        case pd.DataFrame():
            columns = [_cells_and_dtype(column) for _, column in item.items()]
            return tagged("frame", [list(item.columns), columns])
        case pd.CategoricalDtype():
            return tagged(
                "categories", [list(item.categories), item.categories.dtype, item.ordered]
            )
        case pd.DatetimeTZDtype():  # Arrow names any library's time zone in the standard way.
            zone = pyarrow.array(pd.Series([], dtype=item)).type.tz
            return f"datetime64[{item.unit}, {zone}]"
        case pd.Period():
            return tagged("period", [item.ordinal, item.freqstr])
        case np.dtype() | pd.api.extensions.ExtensionDtype():
            return str(item)
        case pd.Interval():
            return tagged("interval", [item.left, item.right, item.closed])
        case pd.api.typing.NAType() | pd.api.typing.NaTType():
            return None
        case date() | time() | timedelta() | Decimal() | UUID() if (
            type(item).__name__ in TEXT_CELLS
        ):
            return tagged(type(item).__name__, str(item))
    if part := parts.describe(item):
        tag, version, by_name = part
        encoded = {name: _encode(value, arrays, name_of) for name, value in by_name.items()}
        return {"part": tag, "version": version, "fields": encoded}
    return tagged("function", name_of(item))


def _cells_and_dtype(column: pd.Series) -> list[object]:
    if isinstance(column.dtype, pd.ArrowDtype):  # Not all of these can be rebuilt from a name.
        return [pyarrow.table({"cells": column})["cells"], None]
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return [column.to_numpy(), column.dtype]
    return [column.tolist(), column.dtype]


def _decode(item: Any, arrays: Mapping[str, np.ndarray], functions: Mapping[str, object]) -> Any:
    if isinstance(item, list):
        return [_decode(element, arrays, functions) for element in item]
    if not isinstance(item, dict):
        return item
    if "part" in item:
        by_name = {name: _decode(one, arrays, functions) for name, one in item["fields"].items()}
        tag, by_name = older.upgrade(item["part"], by_name)
        return parts.build(tag, item["version"], by_name)
    kind = item["kind"]
    data = _decode(item["data"], arrays, functions)
    match kind:
        case "function":
            return functions.get(data)
        case "tuple":
            return tuple(data)
        case "dict":
            return dict(data)
        case "array":
            return arrays[data]
        case "bytes":
            return bytes.fromhex(data)
        case "objects":
            return np.array(data, object)
        case "arrow":
            return pd.arrays.ArrowExtensionArray(pyarrow.ipc.open_stream(data).read_all()["cells"])
        case "booster":
            return booster_from(data.tobytes())
        case "frame":
            columns = [pd.Series(cells, dtype=dtype) for cells, dtype in data[1]]
            return pd.concat(columns, axis=1).set_axis(pd.Index(data[0]), axis=1)
        case "categories":
            return pd.CategoricalDtype(pd.Index(data[0], dtype=data[1]), data[2])
        case "period":
            return pd.Period(ordinal=data[0], freq=data[1])
        case "interval":
            return pd.Interval(*data)
    if kind in TEXT_CELLS:
        return TEXT_CELLS[kind](data)
    if kind in version1.KINDS:
        return version1.build(kind, data)
    return version2.build(kind, data)
