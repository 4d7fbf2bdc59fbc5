"""What a default file holds in place of the user's cells, and how `rows=` brings them back.

Whatever was made from the rows of `fit` is either made again, or stored as a pointer into them:

| In the explainer                            | In the file                                |
|---------------------------------------------|--------------------------------------------|
| The dtypes, the encoder, the mean row       | Nothing                                    |
| The default background, `knn`'s neighbours  | Their positions in the rows                |
| A cell of `baseline=`, a group's label      | Its place in the rows, if it occurs there  |
| A judge's split points, a network's knots   | Their ranks among the rows' numbers        |
"""

import hashlib
import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost

from cpshap.explainer.judged import JudgedApproximator, encoded
from cpshap.explainer.judges import PaperJudge
from cpshap.game.cells import as_floats, comparable, holds_numbers
from cpshap.game.encoding import Encoder
from cpshap.game.rows import RowsGame
from cpshap.game.xgboost_trees import with_split_points

Change = Callable[[np.ndarray], np.ndarray]


def checksum(*tables: pd.DataFrame) -> str:
    """One for all the rows in their order. It confirms no row to anyone who lacks the others."""
    digest = hashlib.sha256()
    for column in (column for rows in tables for _, column in rows.items()):
        # Spelled out here, because pandas's own hashes change with its version and dtypes.
        is_missing = column.isna().to_numpy()
        digest.update(is_missing.tobytes())
        present = column[~is_missing]
        if isinstance(present.dtype, pd.CategoricalDtype):
            present = present.astype(present.dtype.categories.dtype)
        if holds_numbers(present):
            digest.update((as_floats(present) + 0.0).astype("<f8").tobytes())
        else:
            digest.update(json.dumps([str(cell) for cell in comparable(present)]).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Place:
    """Where a cell stands in the rows of `fit`."""

    row: int
    column: int


def place_of(cell: object, rows: pd.DataFrame, columns: range) -> object:
    """The cell's first `Place` in these columns, or the cell itself if it is not the table's."""
    wanted = comparable(pd.Series([cell], dtype=object)).dropna().tolist()
    for column in columns:
        matches = comparable(rows.iloc[:, column]).astype(object).isin(wanted).to_numpy()
        if matches.any():
            return Place(int(matches.argmax()), column)
    return cell


def cell_at(place: object, rows: pd.DataFrame) -> Hashable:
    """The inverse of `place_of`."""
    if not isinstance(place, Place):
        return place
    return rows.iloc[[place.row], place.column].tolist()[0]


@dataclass(frozen=True)
class BlankedApproximator:
    """A trained method with blanks where it had numbers or text of the rows.

    Trees split at values that they saw in training, and a quantile is often one row's own. Such a
    number is stored as its rank among all the numbers that can be computed from the rows.
    """

    judged: JudgedApproximator
    ranks: list[np.ndarray]  # One array for each booster or set of knots; -1 where not blanked.
    neighbours: np.ndarray | None  # The positions of the rows that the paper's judge keeps.

    @classmethod
    def of(cls, judged: JudgedApproximator, game: RowsGame) -> Self:
        """`game` is on the rows of `fit`."""
        inputs = encoded(game, game.everyone, judged.encode)
        numbers = _sorted_numbers(game, inputs)
        ranks = []

        def blank(points: np.ndarray) -> np.ndarray:
            nearest = np.searchsorted(numbers, points).clip(max=len(numbers) - 1)
            occurs_in_rows = numbers[nearest] == points
            ranks.append(np.where(occurs_in_rows, nearest, -1))
            return np.where(occurs_in_rows, 0, points)

        judged = _with_points(judged, blank)
        neighbours = None
        if isinstance(judged.judge, PaperJudge):
            positions = {row.tobytes(): position for position, row in enumerate(inputs)}
            kept = judged.judge.neighbours.inputs
            neighbours = np.array([positions[row.tobytes()] for row in kept], int)
            judged = _with_neighbours(judged, inputs[:0])
        no_encoder = Encoder(levels=[], has_gaps=[], mean=np.zeros(0), scale=np.zeros(0))
        return cls(replace(judged, encode=no_encoder), ranks, neighbours)

    def filled(self, game: RowsGame) -> JudgedApproximator:
        judged = replace(self.judged, encode=Encoder.learn(game.rows))
        inputs = encoded(game, game.everyone, judged.encode)
        numbers = _sorted_numbers(game, inputs)
        waiting = iter(self.ranks)

        def fill(points: np.ndarray) -> np.ndarray:
            ranks = next(waiting)
            return np.where(ranks >= 0, numbers.take(ranks, mode="clip"), points)

        judged = _with_points(judged, fill)
        return (
            judged if self.neighbours is None else _with_neighbours(judged, inputs[self.neighbours])
        )


def _sorted_numbers(game: RowsGame, inputs: np.ndarray) -> np.ndarray:
    """The rows' cells, encoded cells and outputs, in the single precision that trees split in."""
    cells = [as_floats(column) for _, column in game.rows.items() if holds_numbers(column)]
    numbers = np.concatenate([*cells, inputs.ravel(), game.output(game.everyone)])
    with np.errstate(over="ignore"):
        return np.sort(numbers[~np.isnan(numbers)].astype(np.float32))


def _with_neighbours(judged: JudgedApproximator, inputs: np.ndarray) -> JudgedApproximator:
    assert isinstance(judged.judge, PaperJudge)
    neighbours = replace(judged.judge.neighbours, inputs=inputs)
    return replace(judged, judge=replace(judged.judge, neighbours=neighbours))


def _with_points(judged: JudgedApproximator, change: Change) -> JudgedApproximator:
    """Apply `change` to the knots and to each booster's split points, always in the same order."""
    approximator: Any = judged.approximator  # Naming the network's class would load torch.
    if hasattr(approximator, "knots"):
        approximator = replace(approximator, knots=change(approximator.knots))
    boosters: dict[str, Any] = {}
    for field in fields(judged.judge):
        part = getattr(judged.judge, field.name)
        if isinstance(part, xgboost.Booster):
            boosters[field.name] = with_split_points(part, change)
        elif isinstance(part, list):
            boosters[field.name] = [with_split_points(one, change) for one in part]
    return replace(judged, approximator=approximator, judge=replace(judged.judge, **boosters))
