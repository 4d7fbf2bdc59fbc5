"""Games, and the coalitions that they are asked about.

To explain a row, we ask what the black box would say if it knew only some of the row's features.
Those features are a *coalition*, which we write as one boolean for each feature. The answer is the
coalition's *worth*, and a *game* gives every coalition its worth.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

Items = Any  # The user's own: a DataFrame, an array or a list, with one item a row.
CELLS_AT_ONCE = 2**21  # Of masked rows. It only bounds the memory.


class Game:
    """A function from items and coalitions to worths. Subclass it for images, text or anything.

    Set `n_features` and write `__call__`. Items are a DataFrame, an array or a list.

    If items differ in their number of features, as sentences do, write `count_features` in place
    of setting `n_features`. `cpshap.explain` then calls it on items of one size at a time.
    """

    n_features: int
    baseline: np.ndarray | float = 0.0  # The row whose cells replace masked ones.

    def __call__(self, items: Items, coalitions: np.ndarray) -> np.ndarray:
        """The worths, shaped (items, coalitions).

        `coalitions` is shaped (coalitions, features), or (items, coalitions, features) when each
        item has its own.
        """
        raise NotImplementedError

    def output(self, items: Items) -> np.ndarray:
        """Each item's worth with every feature present."""
        return np.asarray(self(items, np.ones((1, self.n_features), bool)))[:, 0]

    def base(self, items: Items) -> np.ndarray:
        """Each item's *base value*: its worth with no feature present."""
        return np.asarray(self(items, np.zeros((1, self.n_features), bool)))[:, 0]

    def players(self, items: Items) -> np.ndarray:
        """True for each feature that may move an item's worth. The others' values are zero."""
        return np.ones((len(items), self.n_features), bool)

    # The paper needs no more, so on a first reading skip to `BaselineGame`. The rest is for the
    # toolkit: items of several sizes, and a *background* of many baseline rows, or *stand-ins*.

    n_stand_ins = 1  # A worth is the mean of this many model calls, one for each background row.
    knows_players = False  # Whether `players` is exact, and not just an upper bound.
    has_formula = False  # Whether `by_formula` works.

    def count_features(self, items: Items) -> np.ndarray:
        """How many features each item has."""
        if not hasattr(self, "n_features"):
            raise TypeError(
                f"{type(self).__name__} must set `n_features` or write `count_features`."
            )
        return np.full(len(items), self.n_features)

    def of_size(self, n_features: int) -> Self:
        """This game, for its items that have so many features."""
        if getattr(self, "n_features", None) == n_features:
            return self
        sized = copy.copy(self)
        sized.n_features = n_features
        return sized

    def by_stand_in(self, items: Items, coalitions: np.ndarray) -> np.ndarray:
        """The worths against each background row alone, shaped (items, stand-ins, coalitions).

        Each background row has its own coalitions: they are (stand-ins, coalitions, features).
        """
        if self.n_stand_ins > 1:
            raise TypeError("A game with several stand-ins must write `by_stand_in`.")
        return np.asarray(self(items, coalitions[0]))[:, None]

    def against(self, items: Items, stand_ins: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """Like `by_stand_in`, but against only some background rows. A surrogate needs this.

        `stand_ins` holds their positions for each item, shaped (items, stand-ins).
        """
        raise NotImplementedError

    def by_formula(self, items: Items) -> np.ndarray:
        """The exact Shapley values, for a game that can work them out with no coalition."""
        raise NotImplementedError

    def in_parts(self, size: int) -> Iterator[tuple[slice, "Game"]]:
        """The game over each run of at most `size` background rows, with their positions.

        This bounds the memory that a large background takes. A small one may stay whole.
        """
        yield slice(None), self

    @property
    def calls_for_both_ends(self) -> int:
        """The model calls that `output` and `base` together cost for one item."""
        return 2 * self.n_stand_ins

    def known_span(self, items: Items) -> np.ndarray:
        """A range that each item's worths are known to cover, before any sample."""
        return np.zeros(len(items))


class BaselineGame(Game):
    """The paper's game: a coalition keeps its own cells of a row, and the baseline gives the rest.

    Its worth is what `function` returns for that masked row. The function takes a 2-D array of
    rows, and returns one number for each.

    >>> game = BaselineGame(lambda rows: rows.prod(axis=1), baseline=np.ones(2))
    >>> game(np.array([[2.0, 3.0]]), all_coalitions(2))
    array([[1., 2., 3., 6.]])
    """

    def __init__(self, function: Callable[[np.ndarray], ArrayLike], baseline: ArrayLike) -> None:
        self.function = function
        self.baseline = np.array(baseline, float).ravel()
        self.n_features = len(self.baseline)

    def __call__(self, items: Items, coalitions: np.ndarray) -> np.ndarray:
        rows = np.asarray(items, float)
        if rows.shape[1:] != (self.n_features,):
            raise ValueError(f"The rows must be shaped (n, {self.n_features}), not {rows.shape}.")
        kept = np.broadcast_to(coalitions, (len(rows), *coalitions.shape[-2:]))
        worths = np.empty(kept.shape[:2])
        for part in batches(len(rows), CELLS_AT_ONCE // (kept.shape[1] * self.n_features)):
            masked = np.where(kept[part], rows[part, None], self.baseline)
            outputs = np.asarray(self.function(masked.reshape(-1, self.n_features)))
            if outputs.size != worths[part].size or not np.isfinite(outputs).all():
                raise ValueError("The function must return one finite number for each row.")
            worths[part] = outputs.reshape(worths[part].shape)
        return worths

    def base(self, items: Items) -> np.ndarray:
        """It is the same for all rows, so one call will do."""
        return self.output(np.atleast_2d(self.baseline)).repeat(len(items))

    def players(self, items: Items) -> np.ndarray:
        """Masking a cell that equals the baseline's changes nothing."""
        return np.asarray(items, float) != self.baseline


def take(items: Items, which: np.ndarray | slice) -> Items:
    """Items by position."""
    if isinstance(items, list | tuple):
        return [items[position] for position in np.arange(len(items))[which]]
    return items.iloc[which] if hasattr(items, "iloc") else items[which]


def batches(count: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, count, size))


def all_coalitions(n_features: int) -> np.ndarray:
    """Every coalition. Row `k` holds the features whose bits are set in `k`."""
    bits = (np.arange(2**n_features)[:, None] >> np.arange(n_features)) & 1
    return bits == 1


def everyone_and_no_one(n_features: int) -> np.ndarray:
    """The two coalitions whose worths are the output and the base value."""
    return np.repeat([[True], [False]], n_features, axis=1)


def size_probabilities(n_features: int) -> np.ndarray:
    """How often KernelSHAP and FastSHAP draw each size of coalition, from 1 to `n_features - 1`.

    This is the *Shapley kernel*. It favours the very small coalitions and the very large.
    """
    sizes = np.arange(1, n_features)
    weights = 1 / (sizes * (n_features - sizes))
    return weights / weights.sum()


def of_sizes(n_features: int, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One uniformly drawn coalition for each of `sizes`."""
    return rng.permuted(np.arange(n_features) < sizes[:, None], axis=1)


def draw(n_features: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Independent draws from the kernel."""
    sizes = 1 + rng.choice(n_features - 1, count, p=size_probabilities(n_features))
    return of_sizes(n_features, sizes, rng)


def with_complements(coalitions: np.ndarray) -> np.ndarray:
    """The coalitions, followed by their complements."""
    return np.concatenate([coalitions, ~coalitions], axis=-2)
