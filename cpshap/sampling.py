"""Which coalitions KernelSHAP asks about. The rest of the method can be read without this file.

Independent draws from the kernel would repeat the few very small coalitions again and again. This
sample gives each size its share exactly, and deals out the coalitions of a size like cards.
"""

from itertools import combinations
from math import comb

import numpy as np

from cpshap.coalitions import of_sizes, size_probabilities

LISTABLE = 20_000  # Up to this many coalitions of one size are shuffled, and so never repeat.


def pair_sizes(n_features: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sizes that a pair's smaller coalition can have, with two numbers for each.

    The first is how many sizes of coalition such pairs cover: two, or one at half size. The second
    is how many such pairs there are, cut off where no sample could use them up. With 4 features,
    4 pairs have the sizes 1 and 3, and 3 pairs have the size 2 twice:

    >>> pair_sizes(4)
    (array([1, 2]), array([2, 1]), array([4, 3]))
    """
    sizes = np.arange(1, n_features // 2 + 1)
    sides = np.where(2 * sizes == n_features, 1, 2)
    coalitions = np.array([min(comb(n_features, size), 2**40) for size in sizes.tolist()])
    return sizes, sides, coalitions * sides // 2


class PairedSample:
    """A growing sample of pairs, each a coalition and its complement, named by the smaller one.

    Each size gets its share of the kernel exactly, and a size with few coalitions is listed in
    full as soon as that share covers it. A sample as large as the game is the game.
    """

    def __init__(self, n_features: int, rng: np.random.Generator) -> None:
        self.n_features = n_features
        self.rng = rng
        self.sizes, sides, self.available = pair_sizes(n_features)
        self.shares = size_probabilities(n_features)[self.sizes - 1] * sides
        self.counts = np.zeros(len(self.sizes), int)
        self.drawn_sizes = np.zeros(0, int)
        self._listed: dict[int, np.ndarray] = {}

    @property
    def unseen_shares(self) -> np.ndarray:
        """For each pair so far, the share of its size's pairs that is left out: for error bars."""
        is_listed = self.available <= LISTABLE  # The other sizes are drawn with replacement.
        return np.where(is_listed, 1 - self.counts / self.available, 1)[self.drawn_sizes - 1]

    def grow(self, n_pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """Extend the sample to `n_pairs`. Return the new pairs, and the weights of all so far."""
        counts = self._allocate(n_pairs)
        new = [
            self._next(size, start, stop)
            for size, start, stop in zip(self.sizes.tolist(), self.counts, counts, strict=True)
        ]
        self.drawn_sizes = np.append(self.drawn_sizes, np.repeat(self.sizes, counts - self.counts))
        self.counts = counts
        return np.concatenate(new), (self.shares / counts)[self.drawn_sizes - 1]

    def _allocate(self, n_pairs: int) -> np.ndarray:
        """Hand out pairs in proportion to the shares, at least one to each size."""
        counts = np.maximum(self.counts, 1)
        while (spare := min(n_pairs, self.available.sum()) - counts.sum()) > 0:
            is_open = counts < self.available  # The sizes that still have unused pairs.
            shares = self.shares * is_open
            # What each size lacks of its share, if the open sizes also had the spare pairs.
            owed = np.maximum(shares / shares.sum() * (spare + counts[is_open].sum()) - counts, 0)
            extra = np.floor(owed * spare / owed.sum()).astype(int)
            if not extra.any():
                extra[owed.argmax()] = 1
            counts = np.minimum(counts + extra, self.available)
        return counts

    def _next(self, size: int, start: int, stop: int) -> np.ndarray:
        if self.available[size - 1] > LISTABLE:
            return of_sizes(self.n_features, np.full(stop - start, size), self.rng)
        if size not in self._listed:
            # At half size, a pair's two coalitions are both in the list. Its first half has those
            # with feature 0, which is one of every pair. At other sizes nothing is cut off.
            members = np.array(list(combinations(range(self.n_features), size)))
            self._listed[size] = self.rng.permutation(members[: self.available[size - 1]])
        coalitions = np.zeros((stop - start, self.n_features), bool)
        np.put_along_axis(coalitions, self._listed[size][start:stop], True, axis=1)
        return coalitions
