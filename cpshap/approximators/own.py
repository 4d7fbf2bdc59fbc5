"""The approximator that a user already runs, with checks on what it returns."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from cpshap.game.schema import Schema
from cpshap.game.steadiness import unlike_parts
from cpshap.similarity import direction

TRIAL_ROWS = 24
NOISE_FACTOR = 3  # Another batch may move the values this many times as far as sampling does,
SHARE_OF_LENGTH = 1e-3  # and by this share of their length.
# When columns count as swapped: see `refuse_swapped`.
ROWS_TO_TELL = 30
GAIN_IF_SWAPPED = 0.5
SHORTFALL_IF_SWAPPED = 0.75


@dataclass(frozen=True)
class OwnExplainer:
    VERSION: ClassVar[int] = 1

    function: Callable[[Any], Any]  # From the user's form of rows to any table of values.

    def values(self, rows: pd.DataFrame, schema: Schema) -> np.ndarray:
        found = self.function(schema.form.restore(rows))
        is_explanation = hasattr(found, "feature_names")  # shap's
        names = found.feature_names if is_explanation else getattr(found, "columns", None)
        values = np.array(found.values if is_explanation else found, float)
        players = schema.players.names
        if values.shape != (len(rows), len(players)):
            each = "player" if schema.named_players else "column"
            raise ValueError(
                f"`explainer` returned shape {values.shape} for rows of shape {rows.shape}. It "
                f"must return one value for each row and {each}, of which there are "
                f"{len(players)}, for one class."
            )
        if names is not None and set(names) == set(players) and list(names) != players:
            raise ValueError(f"`explainer` returned the columns {list(names)}, not {players}.")
        if not np.isfinite(values).all():
            name = players[np.isfinite(values).all(axis=0).argmin()]
            raise ValueError(f"`explainer` returned NaN or infinity for column {name!r}.")
        return values

    def refuse_batch_dependence(
        self, rows: pd.DataFrame, outputs: np.ndarray, schema: Schema
    ) -> None:
        """Calibration says nothing about values that change with the rows beside them."""
        rows = rows[:TRIAL_ROWS]
        together = self.values(rows, schema)
        # An explainer may sample. The same batch in reverse shows how much that moves its values.
        noise = np.linalg.norm(self.values(rows[::-1], schema)[::-1] - together)
        parts = unlike_parts(outputs[:TRIAL_ROWS])
        apart = np.vstack([self.values(rows.iloc[part], schema) for part in parts])
        change = np.linalg.norm(apart - together[np.hstack(parts)])
        if change > NOISE_FACTOR * noise + SHARE_OF_LENGTH * np.linalg.norm(together):
            raise ValueError(
                "The values that `explainer` gives a row depend on the other rows in its batch, so "
                "no calibration can hold for them. Give it a fixed background of its own."
            )


def refuse_swapped(values: np.ndarray, reference: np.ndarray, names: list[Hashable]) -> None:
    """Refuse values that fit the reference far better with their columns in another order."""
    # Entry (i, j) is what column i adds to the mean cosine, if it is taken for feature j.
    fit = direction(values).T @ direction(reference) / len(values)
    match = linear_sum_assignment(fit, maximize=True)[1]
    shortfall_as_given = 1 - np.trace(fit)
    shortfall_if_matched = 1 - np.trace(fit[:, match])
    # How much more each column is like its match than like its own feature, over the rows.
    alike = direction(values.T) @ direction(reference.T).T
    gains = alike[np.arange(len(match)), match] - np.maximum(alike.diagonal(), 0)
    is_much_better = shortfall_if_matched < SHORTFALL_IF_SWAPPED * shortfall_as_given
    if len(values) >= ROWS_TO_TELL and gains.max() > GAIN_IF_SWAPPED and is_much_better:
        column = gains.argmax()
        raise ValueError(
            f"`explainer` seems to return its columns in another order: its values for "
            f"{names[column]!r} fit those of {names[match[column]]!r}. Keep the order of `fit`."
        )
