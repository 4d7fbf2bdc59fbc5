"""Several columns as one player, so that a coalition keeps or masks them together."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
from pandas.api.types import is_integer, is_integer_dtype, is_list_like

NamedPlayers = Mapping[Hashable, Iterable[Hashable]]  # The user's `players=`.
MOST_PLAYERS = 512  # In a row, a text, an image or any other item.


def checked_players(players: object, columns: pd.Index) -> dict[Hashable, list[Hashable]]:
    """Each named player's columns, by their names, or an error that names the faulty one."""
    if players is None:
        return {}
    if not isinstance(players, Mapping):
        raise TypeError(
            "`players` maps each player's name to its columns, such as "
            f'{{"contract": ["monthly", "yearly"]}}. It cannot be {players!r}.'
        )
    checked = {}
    owner_of: dict[Hashable, Hashable] = {}
    for player, given in players.items():
        is_one_column = not is_list_like(given) or (isinstance(given, tuple) and given in columns)
        entries = [given] if is_one_column else given
        checked[player] = [_column_named(entry, columns, player) for entry in entries]
        if not checked[player]:
            raise ValueError(f"The player {player!r} has no columns.")
        for column in checked[player]:
            if column in owner_of:
                raise ValueError(
                    f"`players` names the column {column!r} twice: in {owner_of[column]!r} and in "
                    f"{player!r}. A column belongs to one player."
                )
            owner_of[column] = player
    for column in columns:
        if column in checked and column not in owner_of:
            raise ValueError(
                f"A player and a column outside all players are both called {column!r}. "
                "Rename the player, or add that column to it."
            )
    return checked


def _column_named(entry: object, columns: pd.Index, player: Hashable) -> Hashable:
    for column in columns:
        if isinstance(entry, Hashable) and column == entry:
            return column
    is_position = is_integer(entry) and not is_integer_dtype(columns)
    if is_position and entry in range(len(columns)):
        return columns[entry]
    raise ValueError(f"The player {player!r} names the column {entry!r}, which the rows lack.")


class Players:
    """The named players come first. Each other column follows, as a player of its own."""

    def __init__(self, named: Mapping[Hashable, list[Hashable]], columns: pd.Index) -> None:
        self.named = named
        self.owners = np.full(len(columns), -1)  # Each column's player.
        for owner, own in enumerate(named.values()):
            self.owners[columns.get_indexer_for(own)] = owner
        is_alone = self.owners < 0
        self.owners[is_alone] = len(named) + np.arange(is_alone.sum())
        self.names = [*named, *columns[is_alone]]

    def __len__(self) -> int:
        return len(self.names)

    def in_order_of(self, column_order: np.ndarray) -> np.ndarray:
        """The players' positions, as they would be listed for the columns in another order."""
        return pd.unique(np.append(np.arange(len(self.named)), self.owners[column_order]))

    def to_columns(self, flags: np.ndarray) -> np.ndarray:
        """From a flag for each player, on the last axis, to one for each column."""
        return flags[..., self.owners] if self.named else flags

    def in_any_column(self, flags: np.ndarray) -> np.ndarray:
        """From a flag for each column, on the last axis, to one for each player."""
        return flags @ np.eye(len(self), dtype=bool)[self.owners] if self.named else flags
