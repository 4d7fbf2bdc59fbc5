"""The masking game: a coalition keeps its features of a row and takes a stand-in's for the rest.

Its worth is the model's mean output over the background's rows, of which the paper has one.
A feature is a column or, with `players=`, several columns.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpshap.calls.asking import Question, answer
from cpshap.calls.ledger import current_ledger
from cpshap.calls.progress import report_calls
from cpshap.coalitions import Game, batches
from cpshap.game.cells import as_floats
from cpshap.game.ensembles import read_ensemble
from cpshap.game.keys import cell_hashes, columns_key
from cpshap.game.models import Predictor

if TYPE_CHECKING:
    from cpshap.game.trees import Forest

CELLS_A_BATCH = 2_000_000
OUTPUTS_AT_ONCE = 2**22
COMPILED_ROUNDING = 1e-5  # Of a probability: the compiled path adds leaves in single precision.


class TableGame(Game):
    """The general path: build masked copies of the rows and call the model on them in batches."""

    def __init__(self, predict: Predictor) -> None:
        self.predict = predict
        self.schema = predict.schema
        self.n_stand_ins, self.n_columns = self.schema.background.shape
        self.n_features = len(self.schema.players)

    def __call__(self, rows: pd.DataFrame, coalitions: np.ndarray) -> np.ndarray:
        kept = np.asarray(coalitions, bool)
        kept = kept[:, None] if kept.ndim == 3 else kept[None, None]
        totals = np.zeros((len(rows), kept.shape[2]))
        # A pair is a row with a stand-in, and has one output for each coalition.
        pairs_at_once = OUTPUTS_AT_ONCE // max(kept.shape[2], 1)
        for _, game in self.in_parts(pairs_at_once):
            for part in batches(len(rows), pairs_at_once // game.n_stand_ins):
                some = rows if len(totals[part]) == len(rows) else rows.iloc[part]
                outputs = game.masked_outputs(some, kept[part] if len(kept) > 1 else kept)
                totals[part] += outputs.sum(axis=1)
        return totals / self.n_stand_ins

    def by_stand_in(self, rows: pd.DataFrame, coalitions: np.ndarray) -> np.ndarray:
        return self.masked_outputs(rows, np.asarray(coalitions, bool)[None])

    def against(
        self, rows: pd.DataFrame, stand_ins: np.ndarray, coalitions: np.ndarray
    ) -> np.ndarray:
        return self.masked_outputs(rows, coalitions[None], stand_ins)

    def in_parts(self, size: int) -> Iterator[tuple[slice, "TableGame"]]:
        if self.n_stand_ins <= size:
            yield slice(None), self
            return
        for part in batches(self.n_stand_ins, size):
            yield part, self.over(self.schema.background.iloc[part])

    def over(self, background: pd.DataFrame) -> "TableGame":
        """The same game over other stand-ins."""
        return TableGame(replace(self.predict, schema=self.schema.over(background)))

    def output(self, rows: pd.DataFrame) -> np.ndarray:
        # As masked copies that keep everything, so that a check of these outputs covers the game.
        everyone = np.ones((1, 1, 1, self.n_features), bool)
        return self._over_one_row.masked_outputs(rows, everyone)[:, 0, 0]

    @cached_property
    def baseline(self) -> np.ndarray:  # type: ignore[override]
        """For `cpshap.method`, which takes tables of numbers. A background gives its mean."""
        return as_floats(self.schema.background).mean(axis=0)

    @cached_property
    def stand_in_outputs(self) -> np.ndarray:
        return self.output(self.schema.background)

    @cached_property
    def base_value(self) -> float:
        return float(self.stand_in_outputs.mean())

    def known_span(self, rows: pd.DataFrame) -> np.ndarray:
        return np.full(len(rows), np.ptp(self.stand_in_outputs))

    def base(self, rows: pd.DataFrame) -> np.ndarray:
        return np.full(len(rows), self.base_value)

    def players(self, rows: pd.DataFrame) -> np.ndarray:
        return self.schema.differs(rows)

    def tolerance(self, outputs: np.ndarray) -> float:
        """How far rounding may put these outputs from the model's own."""
        return self.predict.tolerance(outputs)

    def masked_outputs(
        self, rows: pd.DataFrame, kept: np.ndarray, drawn: np.ndarray | None = None
    ) -> np.ndarray:
        """The model's outputs, shaped (rows, stand-ins, coalitions).

        `kept` is (rows, stand-ins, coalitions, features). Its first two axes may have length 1.
        `drawn` may name each row's own stand-ins, in place of all of them.
        """
        n_stand_ins = self.n_stand_ins if drawn is None else drawn.shape[1]
        outputs = np.empty((len(rows), n_stand_ins, kept.shape[2]))
        kept = np.broadcast_to(kept, (*outputs.shape, self.n_features))
        flat = outputs.reshape(-1)
        for part in batches(len(flat), CELLS_A_BATCH // self.n_columns):
            row, place, coalition = np.unravel_index(
                np.arange(*part.indices(len(flat))), outputs.shape
            )
            flat[part] = self.copy_outputs(
                rows.iloc[row[0] : row[-1] + 1],
                row=row - row[0],
                stand_in=place if drawn is None else drawn[row, place],
                kept=kept[row, place, coalition],
            )
        return outputs

    def copy_outputs(
        self, rows: pd.DataFrame, row: np.ndarray, stand_in: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """The outputs of masked copies, each with its own row, stand-in and coalition.

        The model is sent only those that differ from each other and from what it was sent lately.
        """
        ledger = current_ledger(self.predict.model)
        kept = self.schema.players.to_columns(kept)
        hashes = np.where(kept, cell_hashes(rows)[row], self._stand_in_hashes[stand_in])

        def in_batches(positions: np.ndarray) -> list[np.ndarray]:
            size = ledger.batch_size or len(positions)
            return [positions[part] for part in batches(len(positions), size)]

        def send(batch: np.ndarray) -> np.ndarray:
            return self.predict(self._masked(rows, row[batch], stand_in[batch], kept[batch]))

        question = Question(
            keys=hashes.sum(axis=1) + self._columns_key + self.predict.output.key,
            is_whole=np.all(kept, axis=1),
            in_batches=in_batches,
            send=send,
            tolerance=self.tolerance,
        )
        return answer(question, ledger)

    @cached_property
    def _stand_in_hashes(self) -> np.ndarray:
        return cell_hashes(self.schema.background)

    @cached_property
    def _columns_key(self) -> np.uint64:
        return np.uint64(columns_key(self.schema.background))

    @cached_property
    def _over_one_row(self) -> "TableGame":
        return self.over(self.schema.background.iloc[:1])

    def _masked(
        self, rows: pd.DataFrame, row: np.ndarray, stand_in: np.ndarray, kept: np.ndarray
    ) -> pd.DataFrame:
        background = self.schema.background
        dtypes = {*rows.dtypes, *background.dtypes}
        dtype = rows.dtypes.iloc[0]
        if len(dtypes) == 1 and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            own, other = (np.ascontiguousarray(frame) for frame in (rows, background))
            cells = np.where(kept, own.take(row, axis=0), other.take(stand_in, axis=0))
            return pd.DataFrame(cells, columns=rows.columns, copy=False)
        columns = []
        for position, (name, column) in enumerate(rows.items()):
            filler = background[name]
            if isinstance(column.dtype, pd.CategoricalDtype):  # The rows may add categories.
                filler = filler.cat.set_categories(column.cat.categories)
            taken = np.where(kept[:, position], row, len(rows) + stand_in)
            cells = pd.concat([column, filler], ignore_index=True)
            columns.append(pd.Series(cells.array.take(taken), dtype=cells.dtype, copy=False))
        return pd.concat(columns, axis=1).set_axis(rows.columns, axis=1)


class TreeGame(TableGame):
    """The compiled path: the same game, read off the trees without building a masked row."""

    knows_players = True

    def __init__(self, predict: Predictor, forest: "Forest") -> None:
        super().__init__(predict)
        self.forest = forest
        self.has_formula = forest.ensemble.weights is not None
        self.stand_ins = self._cells(self.schema.background)

    def by_formula(self, rows: pd.DataFrame) -> np.ndarray:
        return self.forest.values(self._cells(rows), self.stand_ins, self.schema.players.owners)

    def over(self, background: pd.DataFrame) -> "TreeGame":
        return TreeGame(super().over(background).predict, self.forest)

    def players(self, rows: pd.DataFrame) -> np.ndarray:
        forked = self.forest.forked(self._cells(rows), self.stand_ins)
        return self.schema.players.in_any_column(forked)

    def tolerance(self, outputs: np.ndarray) -> float:
        is_probability = self.predict.output.noun == "probability"
        outputs = np.append(outputs, self.stand_in_outputs)  # One row alone would have no range.
        return max(super().tolerance(outputs), COMPILED_ROUNDING * is_probability)

    def masked_outputs(
        self, rows: pd.DataFrame, kept: np.ndarray, drawn: np.ndarray | None = None
    ) -> np.ndarray:
        kept = self.schema.players.to_columns(kept)
        outputs = self.forest.outputs(self._cells(rows), self.stand_ins, kept, drawn)
        report_calls(outputs.size)
        return outputs

    def has_the_models_trees(self) -> bool:
        """False once the model has been refitted, however few outputs that changes."""
        ensemble = read_ensemble(self.predict.model, self.predict.output)
        return ensemble is not None and ensemble.checksum == self.forest.ensemble.checksum

    def _cells(self, rows: pd.DataFrame) -> np.ndarray:
        return self.forest.cells(as_floats(rows))
