"""Reading what a model returns: numbers in any container, with or without names."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api import types

from cpshap.game.cells import NUMBER_OBJECTS
from cpshap.support.forms import as_array, as_frame, is_tensor

Scores = Callable[[Any], ArrayLike]  # A model's method, which takes a batch in the user's form.
Read = Callable[[Any, int], np.ndarray]  # From its answer for so many rows to a matrix.
WRAP = "Pass a function that returns the one number a row that you want explained."
EVERY_LABEL = (
    "The model must return a score for every label, and the same labels each time. Give a Hugging "
    "Face pipeline `top_k=None`."
)


def as_matrix(raw: Any, n_rows: int) -> np.ndarray:
    """What a model returned, checked and shaped (rows, outputs)."""
    if isinstance(raw, list) and len(raw) and as_array(raw[0]).ndim == 2:
        raise ValueError(f"This model predicts {len(raw)} labels at once. {WRAP}")
    outputs = as_array(raw)
    if n_rows == 1 and outputs.ndim < 2:  # A batch of one may come back squeezed.
        outputs = outputs.reshape(1, -1)
    if outputs.dtype.kind not in "biuf" and types.infer_dtype(outputs) not in NUMBER_OBJECTS:
        raise ValueError(f"The model must return numbers, not {outputs.dtype} values. {WRAP}")
    if outputs.ndim not in (1, 2) or len(outputs) != n_rows or not outputs.size:
        raise ValueError(f"The model returned shape {outputs.shape} for {n_rows} rows.")
    return outputs.reshape(n_rows, -1).astype(np.float64)


def rounding_of(raw: Any) -> float:
    """The relative error of one rounding, in the precision that a model returned."""
    first = raw[0] if isinstance(raw, list | tuple) else raw
    if is_tensor(first):
        import torch

        return torch.finfo(first.dtype).eps if first.is_floating_point() else 0.0
    dtype = np.asarray(raw).dtype
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def has_labelled_scores(raw: Any) -> bool:
    """Whether it has Hugging Face's form: lists of dictionaries with a `label` and a `score`."""
    while isinstance(raw, list) and raw:
        raw = raw[0]
    return isinstance(raw, Mapping) and {"label", "score"} <= raw.keys()


def named_scores(raw: Any, n_rows: int) -> pd.DataFrame | None:
    """The scores under their names, or None if they have no names that tell them apart."""
    if has_labelled_scores(raw):
        by_row = raw if isinstance(raw, list) and isinstance(raw[0], list) else [raw]
        if len(by_row) != n_rows or isinstance(raw, Mapping):
            raise ValueError(EVERY_LABEL)
        raw = [{one["label"]: one["score"] for one in row} for row in by_row]
        if any(row.keys() != raw[0].keys() for row in raw):
            raise ValueError(EVERY_LABEL)
    elif n_rows == 1 and isinstance(raw, pd.Series | dict) and len(raw) > 1:  # Squeezed.
        raw = [raw]
    if isinstance(raw, list) and raw and isinstance(raw[0], Mapping):
        # They often come with the likeliest first, so only their sorted order is always the same.
        return pd.DataFrame(raw, columns=sorted(raw[0], key=str))
    if isinstance(raw, list) and raw and isinstance(raw[0], pd.Series):
        return pd.DataFrame(raw)
    if isinstance(raw, pd.DataFrame):
        return None if raw.columns.has_duplicates else raw
    return as_frame(raw) if hasattr(raw, "columns") else None  # Polars or Arrow.


def by_name(names: list[Hashable], raw: Any, n_rows: int, in_order: bool = False) -> np.ndarray:
    """Like `as_matrix`, with a column for each of `names`. `in_order` refuses any other order."""
    named = named_scores(raw, n_rows)
    if named is None:
        return as_matrix(raw, n_rows)
    if set(named.columns) != set(names):
        raise ValueError(f"{EVERY_LABEL} It gave {names}, and then {list(named.columns)}.")
    if in_order and list(named.columns) != names:
        raise ValueError(f"The model's columns change places. Give `target_class` one of {names}.")
    return as_matrix(named[names], n_rows)
