"""Labels that sort rows into groups, each with a calibration of its own."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpshap.conformal import conformal_rank
from cpshap.support.forms import refuse_misaligned

# Positions of rows by label. Without groups, the label is None.
Members = dict[Hashable, np.ndarray]


def members_of(groups: ArrayLike | None, table: object, n_rows: int) -> Members:
    """`table` is the rows as the user gave them."""
    if groups is None:
        return {None: np.arange(n_rows)}
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"`groups` must hold one label for each of the {n_rows} rows.")
    refuse_misaligned(groups, table, "groups")
    # By way of a Series, because NumPy turns dates into integers when it makes them objects.
    cells = pd.Series(groups if isinstance(groups, list | tuple) else np.asarray(groups))
    codes, labels = pd.factorize(cells.astype(object))
    if (codes < 0).any():
        raise ValueError(f"`groups` has no label for the row at position {codes.argmin()}.")
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    return {label: np.flatnonzero(codes == code) for code, label in enumerate(plain)}


def require_enough(members: Members, confidence: float) -> None:
    for label, positions in members.items():
        try:
            conformal_rank(len(positions), confidence)
        except ValueError as error:
            where = "" if label is None else f"The group {label!r} is too small. "
            raise ValueError(f"{where}{error}") from None


def require_calibrated(members: Members, known: Collection[Hashable]) -> None:
    for label in (label for label in members if label not in known):
        if label is None:
            raise ValueError(f"Pass `groups`: the calibration is for the groups {list(known)}.")
        among = "had no `groups`" if None in known else f"knows {list(known)}"
        raise ValueError(f"The group {label!r} is unknown: `calibrate` {among}.")
