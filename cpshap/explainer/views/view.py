"""The explained items of any game. Subclasses know more about theirs."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from cpshap.coalitions import Items, take
from cpshap.conformal import SLACK

if TYPE_CHECKING:
    import shap
    from matplotlib.axes import Axes

# The warm one raises, as in `shap`. A colour-blind reader can tell them apart.
RAISES = "#D55E00"
LOWERS = "#0072B2"


class OneItem(NamedTuple):
    """What a plot shows of one item of a `Result`."""

    position: int
    values: np.ndarray
    errors: np.ndarray
    is_certain: np.ndarray  # Whether a value is known to be positive, negative or exactly zero.
    output: float
    base_value: float
    confidence: float
    similarity: float
    lower: float
    upper: float
    similarity_label: str
    is_exact: bool
    is_unsettled: bool


class View:
    noun = "item"

    def __init__(self, items: Items, as_given: object) -> None:
        """`as_given` is what the user passed. If it has an index, that labels the items."""
        self.items = items
        self.index = pd.RangeIndex(len(items))
        if isinstance(as_given, pd.DataFrame | pd.Series):
            self.index = as_given.index

    @property
    def data(self) -> Items:
        """The items as the user knows them."""
        return self.items

    def take(self, positions: np.ndarray) -> Self:
        fewer = copy.copy(self)
        fewer.items = take(self.items, positions)
        fewer.index = self.index[positions]
        return fewer

    def columns(self, width: int) -> list[Hashable]:
        """A heading for each place in the items' values, of which there are up to `width`."""
        return list(range(width))

    def players(self, item: int, n_players: int) -> list[Hashable]:
        """The names of one item's players."""
        return self.columns(n_players)

    def numbered_players(self, n_players: np.ndarray) -> tuple[np.ndarray, pd.Index]:
        """Each value's position among the different names of all the players, and those names."""
        names = [name for item, n in enumerate(n_players) for name in self.players(item, n)]
        return pd.Index(names, object).factorize()

    def labels(self, item: int, n_players: int) -> list[str]:
        """The same as text for a plot."""
        return [f"player {name}" for name in self.players(item, n_players)]

    def picture_height(self, item: int) -> float:
        """The inches that `draw` needs. An item without a picture needs none."""
        return 0

    def draw(self, axes: Axes, item: int, values: np.ndarray, is_certain: np.ndarray) -> None:
        """Draw the item itself, coloured by its values. `is_certain` is about their signs."""
        raise NotImplementedError

    def to_shap(self, values: np.ndarray, base_values: np.ndarray) -> shap.Explanation:
        import shap

        return shap.Explanation(values, base_values=base_values)


def by_item(arrays: list[np.ndarray]) -> np.ndarray:
    """One matrix if the arrays are equally long, and else an array that holds each of them."""
    if len({len(array) for array in arrays}) == 1:
        return np.array(arrays)
    return np.fromiter(arrays, object, count=len(arrays))


def padded(arrays: np.ndarray) -> np.ndarray:
    """What `by_item` made, as a matrix with NaN after the end of each shorter array."""
    if arrays.ndim == 2:
        return arrays
    matrix = np.full((len(arrays), max(map(len, arrays), default=0)), np.nan)
    for line, array in zip(matrix, arrays, strict=True):
        line[: len(array)] = array
    return matrix


def decimals_for(lower: np.ndarray) -> int:
    """Enough decimals that the lower ends below 1 are not printed as 1, slack aside."""
    gap = np.min(1 - lower[lower < 1 - 2 * SLACK], initial=1)
    return int(np.clip(1 - np.floor(np.log10(gap)), 3, 9))


def no_maths(text: str) -> str:
    """Matplotlib reads text between two dollar signs as maths, also across a name and its value."""
    return text.replace("$", r"\$")
