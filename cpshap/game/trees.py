"""A tree ensemble in flat arrays, which gives the outputs of masked rows, or exact values."""

import numpy as np
import pandas as pd

from cpshap.coalitions import batches
from cpshap.game import treewalk
from cpshap.game.cells import as_floats
from cpshap.game.ensembles import Ensemble
from cpshap.game.treevalues import tree_values
from cpshap.game.xgboost_trees import Tree
from cpshap.shapley import NEGLIGIBLE
from cpshap.support.compiling import in_threads

SCORES_A_BATCH = 2**17  # Small batches keep the link's temporary arrays in the processor's cache.
LEAST_PAIRS_A_BATCH = 32


class Forest:
    """An ensemble in the layout that `treewalk` reads.

    `order` maps the model's inputs to the user's columns. `anchor` is any one row. It serves to
    find the constants that the model adds to its trees.
    """

    def __init__(self, ensemble: Ensemble, order: np.ndarray, anchor: pd.DataFrame) -> None:
        self.ensemble = ensemble
        self.groups = [_flatten(trees, order) for trees in ensemble.groups]
        # Each constant is the model's raw score for the anchor, less the sum of the trees.
        row = self.cells(as_floats(anchor))
        empty_coalition = treewalk.pack(np.zeros((1, 1, 1, row.shape[1]), bool))
        itself = np.zeros((1, 1), int)
        tree_sums = [sums[0, 0, 0] for sums in self._sums(row, row, itself, empty_coalition)]
        raw_scores = ensemble.raw_scores(np.ascontiguousarray(row[:, order], ensemble.precision))
        self.constants = np.ravel(raw_scores).astype(np.float64) - tree_sums

    def cells(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers rounded to the model's precision, with NaN for those it reads as missing."""
        cells = np.array(numbers, self.ensemble.precision, order="C")
        cells[cells == self.ensemble.precision(self.ensemble.missing)] = np.nan
        # A split at infinity parts gaps from numbers, and an infinite cell goes with the numbers.
        return cells.astype(np.float64, copy=False).clip(max=np.finfo(np.float64).max)

    def outputs(
        self,
        cells: np.ndarray,
        stand_ins: np.ndarray,
        kept: np.ndarray,
        drawn: np.ndarray | None = None,
    ) -> np.ndarray:
        """The model's outputs for the masked rows, shaped (rows, stand-ins, coalitions).

        `kept` holds the coalitions, shaped (1 or rows, 1 or stand-ins, coalitions, features).
        `drawn` may name each row's own stand-ins, in place of all of them.
        """
        if drawn is None:
            drawn = np.arange(len(stand_ins))[None]
        n_coalitions = kept.shape[2]
        bits = treewalk.pack(kept)
        outputs = np.empty((len(cells), drawn.shape[1], n_coalitions))
        scores_a_pair = max(n_coalitions, treewalk.WORD)
        pairs_a_batch = max(SCORES_A_BATCH // scores_a_pair, LEAST_PAIRS_A_BATCH)

        def fill(part: slice) -> None:
            sums = self._sums(
                cells[part],
                stand_ins,
                drawn=drawn[part] if len(drawn) > 1 else drawn,
                bits=bits[part] if len(bits) > 1 else bits,
            )
            scores = np.empty((len(sums), *outputs[part].shape))
            for score, tree_sum, constant in zip(scores, sums, self.constants, strict=True):
                np.add(tree_sum[..., :n_coalitions], constant, out=score)
            outputs[part] = self.ensemble.link(np.moveaxis(scores, 0, -1))

        in_threads(fill, list(batches(len(cells), pairs_a_batch // drawn.shape[1])))
        return outputs

    def values(self, cells: np.ndarray, stand_ins: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """The exact Shapley values of a sum of trees. `owners` has each column's player."""
        assert self.ensemble.weights is not None
        values = np.zeros((len(cells), owners.max() + 1))
        for index in np.flatnonzero(self.ensemble.weights):
            nodes, roots = self.groups[index]
            trees = self.ensemble.groups[index]
            worths = np.hstack([tree.value * (tree.left < 0) for tree in trees], dtype=np.float64)
            worths *= self.ensemble.weights[index]
            found = tree_values(nodes, roots, worths, owners, cells, stand_ins)
            # Equal leaves cancel, but for rounding.
            values += np.where(abs(found) > NEGLIGIBLE * abs(worths).max(), found, 0)
        return values

    def forked(self, cells: np.ndarray, stand_ins: np.ndarray) -> np.ndarray:
        """For each row, the features on which a split sends it another way than a stand-in."""
        by_group = [
            treewalk.forked_features(nodes, roots, cells, stand_ins) for nodes, roots in self.groups
        ]
        return np.any(by_group, axis=0)

    def _sums(
        self, cells: np.ndarray, stand_ins: np.ndarray, drawn: np.ndarray, bits: np.ndarray
    ) -> list[np.ndarray]:
        return [
            treewalk.masked_sums(nodes, roots, cells, stand_ins, drawn, bits)
            for nodes, roots in self.groups
        ]


def _flatten(trees: list[Tree], order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the trees' nodes in one array of `treewalk.NODE`, and a pointer to each tree's root."""
    left = np.hstack([tree.left for tree in trees])
    right = np.hstack([tree.right for tree in trees])
    missing_goes_left = np.hstack([tree.missing_goes_left for tree in trees])
    feature = np.hstack([tree.feature for tree in trees])
    is_leaf = left < 0
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]]).astype(np.uint32)

    nodes = np.zeros(len(left), treewalk.NODE)
    nodes["feature"] = order[np.where(is_leaf, 0, feature)]
    nodes["threshold"] = np.hstack([tree.threshold for tree in trees])
    nodes["value"] = np.hstack([tree.value for tree in trees])
    children_in_tree = np.column_stack([left, right, np.where(missing_goes_left, left, right)])
    children = children_in_tree.clip(0) + np.repeat(roots, sizes)[:, None]
    pointers = (2 * np.arange(len(nodes)) + is_leaf).astype(np.uint32)
    nodes["children"] = pointers[children]
    return nodes, pointers[roots]
