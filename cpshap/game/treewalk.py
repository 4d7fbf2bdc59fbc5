"""The compiled inner loop: a tree ensemble's output for many coalitions of many rows.

A masked row mixes the row with a stand-in row, so a split matters only where those two go
different ways. Each tree is therefore walked once per pair. At such a *fork*, the coalitions that
hold the feature follow the row and the others follow the stand-in. A set of 64 coalitions is the
bits of one word, so a fork costs one AND for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numba
import numpy as np
from llvmlite import ir
from numba import uint32, uint64
from numba.extending import intrinsic

from cpshap.support.compiling import compiled

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.types import Type
    from numba.core.typing import Context, Signature

# `children` is (left, right, missing), and a value goes left when it is below the threshold. A
# child or a root is twice its node's index, plus one if that is a leaf.
NODE = np.dtype(
    [("threshold", "f8"), ("feature", "u4"), ("children", "u4", 3), ("value", "f4")], align=True
)
WORD = 64


def _add_where_in_llvm(
    typing_context: Context, total: Type, bits: Type, value: Type
) -> tuple[Signature, Callable[..., None]]:
    """`total[j] += value` for each set bit j, as vector instructions that numba does not find."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        total, bits, value = arguments
        floats = ir.VectorType(ir.FloatType(), WORD)
        array_type = context.make_array(signature.args[0])
        address = builder.bitcast(array_type(context, builder, total).data, floats.as_pointer())
        # The value is put in the first lane of a vector, and copied from there to every lane.
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), WORD), None)
        in_first_lane = builder.insert_element(floats(None), value, ir.IntType(32)(0))
        old = builder.load(address, align=4)
        in_every_lane = builder.shuffle_vector(in_first_lane, in_first_lane, lane_zero)
        new = builder.fadd(old, in_every_lane)
        chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WORD))
        builder.store(builder.select(chosen, new, old), address, align=4)

    return numba.void(total, bits, value), generate


_add_where: Callable[..., None] = intrinsic(_add_where_in_llvm)


@compiled
def _walk(
    nodes: np.ndarray, roots: np.ndarray, row: np.ndarray, stand_in: np.ndarray, scratch: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row's forks, as (feature, branch), and its reachable leaves, as (node, branch).

    Branch 0 is every tree's root. Fork `f` opens branch `2f + 1` for the row and `2f + 2` for the
    stand-in. The walk is breadth first, and writes every entry before a counter decides whether
    to keep it: with no jumps to mispredict it is several times faster than a recursion.
    """
    # Splits wait in the first third of `scratch`, leaves go to the second and forks to the last.
    third = uint64(len(scratch) // 3)
    head = uint64(0)  # The waiting splits are `scratch[head:tail]`.
    tail = uint64(0)
    leaf_end = third
    n_forks = uint64(0)
    for root in roots:
        is_leaf = uint64(root & 1)
        at = leaf_end if is_leaf else tail
        scratch[at, 0] = root >> 1
        scratch[at, 1] = 0
        leaf_end = leaf_end + is_leaf
        tail = tail + (is_leaf ^ uint64(1))
    while head < tail:
        node = nodes[scratch[head, 0]]
        branch = uint64(scratch[head, 1])
        head += uint64(1)
        cell = row[node.feature]
        other = stand_in[node.feature]
        # The index is 0 for left, 1 for right and 2 for NaN, which alone differs from itself.
        row_child = node.children[uint64((cell >= node.threshold) + 2 * (cell != cell))]
        stand_in_child = node.children[uint64((other >= node.threshold) + 2 * (other != other))]

        # Write a fork, which is kept only if the two children differ.
        is_fork = uint64(row_child != stand_in_child)
        row_branch = n_forks + n_forks + uint64(1)
        at = third + third + n_forks
        scratch[at, 0] = node.feature
        scratch[at, 1] = branch
        n_forks += is_fork

        # Write the row's child, among the leaves or the waiting splits. It is always kept.
        is_leaf = uint64(row_child & 1)
        at = tail + is_leaf * (leaf_end - tail)
        scratch[at, 0] = row_child >> 1
        scratch[at, 1] = branch + is_fork * (row_branch - branch)
        leaf_end = leaf_end + is_leaf
        tail = tail + (is_leaf ^ uint64(1))

        # Write the stand-in's child, which is kept only at a fork.
        is_leaf = uint64(stand_in_child & 1)
        at = tail + is_leaf * (leaf_end - tail)
        scratch[at, 0] = stand_in_child >> 1
        scratch[at, 1] = row_branch + uint64(1)
        leaf_end = leaf_end + (is_leaf & is_fork)
        tail = tail + (~is_leaf & is_fork)
    forks = scratch[third + third :][:n_forks]
    leaves = scratch[third:leaf_end]
    return forks, leaves


@compiled
def masked_sums(
    nodes: np.ndarray,
    roots: np.ndarray,
    rows: np.ndarray,
    stand_ins: np.ndarray,
    drawn: np.ndarray,
    bits: np.ndarray,
) -> np.ndarray:
    """Sum the trees' leaves for each row, drawn stand-in and coalition.

    `drawn` holds positions in `stand_ins`, shaped (1 or rows, drawn). `bits` holds the
    coalitions, shaped (1 or rows, 1 or drawn, words, features).
    """
    words = bits.shape[2]
    n_drawn = drawn.shape[1]
    sums = np.zeros((len(rows), n_drawn, words, WORD), np.float32)
    scratch = np.empty((3 * (len(nodes) + 2), 2), np.uint32)
    # For each branch, the coalitions that reach it. They all reach branch 0.
    reach = np.empty(len(nodes) + 1, np.uint64)
    reach[0] = ~np.uint64(0)
    for row in range(len(rows)):
        for place in range(n_drawn):
            stand_in = stand_ins[drawn[row % len(drawn), place]]
            forks, leaves = _walk(nodes, roots, rows[row], stand_in, scratch)
            for word in range(words):
                holders_by_feature = bits[row % bits.shape[0], place % bits.shape[1], word]
                total = sums[row, place, word]
                for fork in range(len(forks)):
                    arriving = reach[forks[fork, 1]]
                    holders = holders_by_feature[forks[fork, 0]]
                    reach[uint32(2 * fork + 1)] = arriving & holders
                    reach[uint32(2 * fork + 2)] = arriving & ~holders
                for leaf in range(len(leaves)):
                    _add_where(total, reach[leaves[leaf, 1]], nodes[leaves[leaf, 0]].value)
    return sums.reshape(len(rows), n_drawn, words * WORD)


@compiled
def forked_features(
    nodes: np.ndarray, roots: np.ndarray, rows: np.ndarray, stand_ins: np.ndarray
) -> np.ndarray:
    """Which features each row forks on: no other feature can change its output."""
    forked = np.zeros(rows.shape, np.bool_)
    scratch = np.empty((3 * (len(nodes) + 2), 2), np.uint32)
    for row in range(len(rows)):
        for stand_in in stand_ins:
            forks, _ = _walk(nodes, roots, rows[row], stand_in, scratch)
            for feature in forks[:, 0]:
                forked[row, feature] = True
    return forked


def pack(coalitions: np.ndarray) -> np.ndarray:
    """Pack booleans shaped (..., coalitions, features) into bits, shaped (..., words, features)."""
    *outer_shape, n_coalitions, n_features = coalitions.shape
    n_words = -(-n_coalitions // WORD)  # Rounded up.
    padded = np.zeros((*outer_shape, n_features, n_words * WORD), bool)
    padded[..., :n_coalitions] = coalitions.swapaxes(-1, -2)
    words = np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)
    return np.ascontiguousarray(words.swapaxes(-1, -2))
