"""The game on one table's rows, in which each row may explain a class of its own."""

import copy
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from cpshap.coalitions import Game
from cpshap.game.cells import row_hashes
from cpshap.game.keys import row_keys
from cpshap.game.masking import TableGame, TreeGame

# It is given one class's game, the rows that play it, and their places among the rows asked about.
Question = Callable[[TableGame, pd.DataFrame, np.ndarray | slice], np.ndarray]


class RowsGame(Game):
    """Its items are positions in `rows`. With a game for each class, a row plays its own."""

    def __init__(self, games: Sequence[TableGame], rows: pd.DataFrame) -> None:
        self.games = games
        self.rows = rows
        self.schema = games[0].schema
        self.n_features = games[0].n_features
        self.n_stand_ins = games[0].n_stand_ins
        self.knows_players = all(game.knows_players for game in games)
        self.has_formula = all(game.has_formula for game in games)
        self.is_compiled = all(isinstance(game, TreeGame) for game in games)
        self.everyone = np.arange(len(rows))
        self.has_choice = len(games) > 1
        self.chosen = np.zeros(len(rows), int)  # Each row's game.
        if self.has_choice:
            self.chosen = games[0].predict.predicted(rows)
        self._output = self._ask(self.everyone, lambda game, some, _: game.output(some))
        self._base = np.array([game.base_value for game in games])[self.chosen]
        # The stand-ins' outputs show these, and the copies that train a surrogate may widen them.
        self.spans = np.array([np.ptp(game.stand_in_outputs) for game in games])[self.chosen]

    def __call__(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        if coalitions.ndim == 2:
            return self._ask(which, lambda game, some, _: game(some, coalitions))
        return self._ask(which, lambda game, some, places: game(some, coalitions[places]))

    def by_stand_in(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        return self._ask(which, lambda game, some, _: game.by_stand_in(some, coalitions))

    def against(
        self, which: np.ndarray, stand_ins: np.ndarray, coalitions: np.ndarray
    ) -> np.ndarray:
        return self._ask(
            which, lambda game, some, places: game.against(some, stand_ins[places], coalitions)
        )

    def by_formula(self, which: np.ndarray) -> np.ndarray:
        return self._ask(which, lambda game, some, _: game.by_formula(some))

    def copy_outputs(self, which: np.ndarray, stand_in: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The outputs of masked copies, each with its own row, stand-in and coalition."""
        outputs = np.empty(len(which))
        for index, game in enumerate(self.games):
            is_own = self.chosen[which] == index
            if is_own.any():
                positions, row = np.unique(which[is_own], return_inverse=True)
                rows = self.rows_at(positions)
                outputs[is_own] = game.copy_outputs(rows, row, stand_in[is_own], kept[is_own])
        np.maximum.at(self.spans, which, abs(outputs - self._output[which]))
        return outputs

    def in_parts(self, size: int) -> Iterator[tuple[slice, "RowsGame"]]:
        for by_class in zip(*(game.in_parts(size) for game in self.games), strict=True):
            stand_ins, games = zip(*by_class, strict=True)
            part = copy.copy(self)
            part.games = games
            part.n_stand_ins = games[0].n_stand_ins
            yield stand_ins[0], part

    def output(self, which: np.ndarray) -> np.ndarray:
        return self._output[which]

    def base(self, which: np.ndarray) -> np.ndarray:
        return self._base[which]

    @property
    def calls_for_both_ends(self) -> int:
        """One for the output, and one to choose the class. All rows share the base value."""
        return 1 + self.has_choice

    def known_span(self, which: np.ndarray) -> np.ndarray:
        return self.spans[which]

    def players(self, which: np.ndarray) -> np.ndarray:
        return self._ask(which, lambda game, some, _: game.players(some))

    @property
    def keys(self) -> np.ndarray:
        """A number for each row, which only equal rows share."""
        return row_keys(self.rows)

    @property
    def checksum(self) -> int:
        """Of the rows. Unlike `keys`, it is the same in every process."""
        return zlib.crc32(row_hashes(self.rows).tobytes())

    def with_own_rows(self) -> "RowsGame":
        """The same game on a copy of the rows, which the user's later edits cannot reach."""
        other = copy.copy(self)
        other.rows = self.rows.copy()
        return other

    def rows_at(self, which: np.ndarray) -> pd.DataFrame:
        # Slicing a frame takes longer than explaining one row of a compiled model.
        return self.rows if np.array_equal(which, self.everyone) else self.rows.iloc[which]

    def _ask(self, which: np.ndarray, question: Question) -> np.ndarray:
        """Ask each class's game about its own rows, and put the answers in the order of `which`."""
        if not self.has_choice or not len(which):
            return question(self.games[0], self.rows_at(which), slice(None))
        chosen = self.chosen[which]
        order = []
        answers = []
        for index in np.unique(chosen):
            places = np.flatnonzero(chosen == index)
            order.append(places)
            answers.append(question(self.games[index], self.rows_at(which[places]), places))
        return np.concatenate(answers)[np.argsort(np.concatenate(order))]
