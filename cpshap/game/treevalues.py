"""Exact Shapley values for a sum of trees, one leaf at a time.

A row or a stand-in is *astray* on a player if one of that player's cells turns off the way to a
leaf. A masked copy reaches the leaf only if it takes each such player from the other of the two. So
a row and a stand-in are *partners* there if no player has both astray. Say that the stand-in is
astray on p players, and the row on q. Then each of the p gains (p - 1)! q! / (p + q)! of the leaf's
worth, and each of the q loses p! (q - 1)! / (p + q)! of it.

Rows that are astray on the same players form a *group*, whose shares are worked out once. That is
the idea of WOODELF (Nadel and Wettenstein, 2026). A set of stand-ins is the bits of a few words.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64
from scipy.special import beta

from cpshap.coalitions import batches
from cpshap.game.treewalk import WORD, pack
from cpshap.support.compiling import compiled

ROWS_AT_ONCE = 1024
WORDS = 2  # Of stand-ins at once. The loops are much quicker for knowing this when compiled.


class Path(NamedTuple):
    """The way from a root to one node. Each array has an entry for each depth, from 0 at the root.

    The different players on the way have a *slot* each, in the order in which they were met.
    """

    n_slots: np.ndarray
    players: np.ndarray  # By slot.
    stand_ins_astray: np.ndarray  # By slot, a set of stand-ins.
    n_groups: np.ndarray  # A group is dropped once it has no partner.
    rows: np.ndarray  # Group after group.
    starts: np.ndarray  # By group, where its rows begin. One more says where the last group's end.
    partners: np.ndarray  # By group, a set of stand-ins.
    is_astray: np.ndarray  # By group and slot.

    @classmethod
    def at_the_root(cls, depth: int, n_slots: int, n_rows: int, n_stand_ins: int) -> "Path":
        """All rows are one group there, and every stand-in is its partner."""
        path = cls(
            n_slots=np.zeros(depth + 1, int),
            players=np.zeros((depth + 1, n_slots), np.uint32),
            stand_ins_astray=np.zeros((depth + 1, n_slots, WORDS), np.uint64),
            n_groups=np.ones(depth + 1, int),
            rows=np.zeros((depth + 1, n_rows + 1), np.uint32),
            starts=np.zeros((depth + 1, n_rows + 1), np.uint32),
            partners=np.zeros((depth + 1, n_rows + 1, WORDS), np.uint64),
            is_astray=np.zeros((depth + 1, n_rows + 1, n_slots), bool),
        )
        path.rows[0, :n_rows] = np.arange(n_rows)
        path.starts[0, 1] = n_rows
        path.partners[0, 0] = pack(np.arange(WORDS * WORD)[:, None] < n_stand_ins)[:, 0]
        return path


def tree_values(
    nodes: np.ndarray,
    roots: np.ndarray,
    worths: np.ndarray,
    owners: np.ndarray,
    rows: np.ndarray,
    stand_ins: np.ndarray,
) -> np.ndarray:
    """The values of the trees' sum, shaped (rows, players).

    The trees are in the layout of `treewalk`. `worths` has each leaf's value at its node's index,
    and `owners` has each column's player.
    """
    values = np.zeros((len(rows), owners.max() + 1))
    depth = _deepest(nodes, roots)
    n_slots = min(depth, values.shape[1])
    counts = np.arange(n_slots + 1)
    gain = beta(counts.clip(min=1)[:, None], counts + 1)  # (p - 1)! q! / (p + q)! at [p, q].
    for part in batches(len(rows), ROWS_AT_ONCE):
        columns = np.ascontiguousarray(rows[part].T)
        for some in batches(len(stand_ins), WORDS * WORD):
            others = np.ascontiguousarray(stand_ins[some].T)
            path = Path.at_the_root(depth, n_slots, columns.shape[1], others.shape[1])
            _add_trees(nodes, roots, worths, owners, columns, others, gain, path, values[part])
    return values / len(stand_ins)


@compiled
def _deepest(nodes: np.ndarray, roots: np.ndarray) -> int:
    deepest = 0
    waiting = [(root, 0) for root in roots]
    while waiting:
        pointer, depth = waiting.pop()
        deepest = max(deepest, depth)
        if not pointer & 1:
            for side in (0, 1):
                waiting.append((nodes[pointer >> 1].children[side], depth + 1))
    return deepest


@compiled
def _add_trees(
    nodes: np.ndarray,
    roots: np.ndarray,
    worths: np.ndarray,
    owners: np.ndarray,
    columns: np.ndarray,
    stand_in_columns: np.ndarray,
    gain: np.ndarray,
    path: Path,
    values: np.ndarray,
) -> None:
    """Visit, depth first, every node at which some row has a partner."""
    # Each entry is a split, the side to take from it, and the depth at which that arrives.
    waiting = [(root >> 1, side, 1) for root in roots if not root & 1 for side in (0, 1)]
    while waiting:
        index, side, depth = waiting.pop()
        split = nodes[index]
        slot = _enter(path, depth, owners[split.feature])
        for position, flag in enumerate(_turns_off(split, side, stand_in_columns[split.feature])):
            bit = uint64(flag) << uint64(position % WORD)
            path.stand_ins_astray[depth, slot, position // WORD] |= bit
        _regroup(path, depth, slot, _turns_off(split, side, columns[split.feature]))
        child = split.children[side]
        if child & 1:
            _add_leaf(path, depth, worths[child >> 1], gain, values)
        elif path.n_groups[depth]:
            waiting.append((child >> 1, 0, depth + 1))
            waiting.append((child >> 1, 1, depth + 1))


@compiled
def _turns_off(split: np.record, side: int, cells: np.ndarray) -> np.ndarray:
    """For each cell, whether the split sends it to the other side. Left is 0, and right is 1."""
    threshold = split.threshold
    is_right_side = side == 1
    gap_turns_off = split.children[2] != split.children[side]
    flags = np.empty(len(cells), np.bool_)
    for position, cell in enumerate(cells):
        goes_right = cell >= threshold
        flags[position] = gap_turns_off if np.isnan(cell) else goes_right != is_right_side
    return flags


@compiled
def _enter(path: Path, depth: int, player: int) -> int:
    """Take over the slots from the depth above. Return this player's, which may be new."""
    n_slots = path.n_slots[depth - 1]
    own = n_slots
    path.stand_ins_astray[depth] = 0
    for slot in range(n_slots):
        path.players[depth, slot] = path.players[depth - 1, slot]
        for word in range(WORDS):
            path.stand_ins_astray[depth, slot, word] = path.stand_ins_astray[depth - 1, slot, word]
        if path.players[depth, slot] == player:
            own = slot
    path.players[depth, own] = player
    path.n_slots[depth] = max(n_slots, own + 1)
    return own


@compiled
def _regroup(path: Path, depth: int, slot: int, turns_off: np.ndarray) -> None:
    """Part each group into the rows that are now astray at this slot, and those that are not."""
    above = uint64(depth - 1)  # An unsigned index is quicker, since it cannot count from the end.
    here = uint64(depth)
    n_slots = path.n_slots[above]
    new = uint64(0)
    for old in range(path.n_groups[above]):
        was_astray = slot < n_slots and path.is_astray[above, old, slot]
        for is_astray in (False, True):
            if was_astray and not is_astray:
                continue
            any_partner = uint64(0)
            for word in range(WORDS):
                lost = path.stand_ins_astray[here, slot, word] if is_astray else uint64(0)
                path.partners[here, new, word] = path.partners[above, old, word] & ~lost
                any_partner |= path.partners[here, new, word]
            if not any_partner:
                continue
            end = uint64(path.starts[here, new])
            for place in range(path.starts[above, old], path.starts[above, old + 1]):
                # Every row is written, and only a member is kept: an `if` would be much slower.
                row = path.rows[above, place]
                path.rows[here, end] = row
                end += uint64((was_astray | turns_off[row]) == is_astray)
            if end > path.starts[here, new]:
                for earlier in range(n_slots):
                    path.is_astray[here, new, earlier] = path.is_astray[above, old, earlier]
                path.is_astray[here, new, slot] = is_astray
                new += uint64(1)
                path.starts[here, new] = end
    path.n_groups[here] = new


@compiled
def _add_leaf(path: Path, depth: int, worth: float, gain: np.ndarray, values: np.ndarray) -> None:
    """Share out the leaf's worth, for each group that has a partner there."""
    n_slots = path.n_slots[depth]
    astray = path.stand_ins_astray[depth]
    by_count = np.zeros((n_slots + 1, WORDS), np.uint64)  # At p, those astray on p players.
    by_count[0] = ~uint64(0)
    for slot in range(n_slots):
        for p in range(slot, -1, -1):
            for word in range(WORDS):
                by_count[p + 1, word] |= by_count[p, word] & astray[slot, word]
                by_count[p, word] &= ~astray[slot, word]

    shares = np.empty(n_slots)
    players = path.players[depth]
    rows = path.rows[depth]
    for group in range(path.n_groups[depth]):
        q = 0
        for slot in range(n_slots):
            q += path.is_astray[depth, group, slot]
            shares[slot] = 0
        loss = 0.0
        for p in range(n_slots + 1 - q):
            for word in range(WORDS):
                alike = path.partners[depth, group, word] & by_count[p, word]
                if alike:
                    loss += gain[q, p] * _count(alike)  # A loss is a gain with the roles swapped.
                    for slot in range(n_slots):
                        shares[slot] += gain[p, q] * _count(alike & astray[slot, word])
        for slot in range(n_slots):
            share = worth * (-loss if path.is_astray[depth, group, slot] else shares[slot])
            if share:
                for place in range(path.starts[depth, group], path.starts[depth, group + 1]):
                    values[rows[place], players[slot]] += share


@compiled
def _count(bits: np.uint64) -> int:
    """How many are set. The compiler makes one instruction of this loop."""
    count = 0
    while bits:
        bits &= bits - uint64(1)
        count += 1
    return count
