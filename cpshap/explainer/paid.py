"""What a `ConformalExplainer` has paid its model for, so that it need not pay again."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpshap.coalitions import batches
from cpshap.engine import Engine
from cpshap.game.rows import RowsGame
from cpshap.memo import Memo
from cpshap.progress import progress_bar
from cpshap.reference import ITEMS_A_BATCH, ReferenceValues

ROWS_AT_ONCE = 16  # Of a black box. A failure keeps the finished rows, and the memo holds the rest.


class KnownRow(NamedTuple):
    values: np.ndarray
    errors: np.ndarray
    is_exact: bool


@dataclass
class Paid:
    """The reference of the rows last given to `evaluate` or `calibrate`, and unfinished calls."""

    known: dict[int, KnownRow] = field(default_factory=dict)  # By the row's hash.
    rows: pd.DataFrame | None = None  # Some cells are hashed by identity, and so must stay alive.
    # Their threshold, and whether they were trusted. Reusing others would change a calibration.
    made_for: tuple[float | None, bool] | None = None
    memo: Memo = field(default_factory=Memo)

    def reference(
        self, engine: Engine, game: RowsGame, threshold: float | None, progress: bool
    ) -> ReferenceValues:
        """The reference of all the game's rows. Only the rows that are not known cost calls."""
        hashes = game.keys.tolist()
        wanted = (threshold, engine.trusts_reference)
        earlier = self.known if self.made_for == wanted else {}
        known = {key: earlier[key] for key in hashes if key in earlier}
        self.known = known
        self.rows = game.rows
        self.made_for = wanted
        due = np.flatnonzero([key not in known for key in hashes])
        with progress_bar(progress, "Reference values", total=len(due), unit="row") as bar:
            for part in batches(len(due), ITEMS_A_BATCH if game.is_compiled else ROWS_AT_ONCE):
                found = engine.reference(due[part], threshold)
                for position, values, errors, is_exact in zip(due[part], *found, strict=True):
                    known[hashes[position]] = KnownRow(values, errors, is_exact)
                bar.update(len(due[part]))
        rows = [known[key] for key in hashes]
        return ReferenceValues(
            values=np.array([row.values for row in rows]),
            errors=np.array([row.errors for row in rows]),
            is_exact=np.array([row.is_exact for row in rows]),
        )
