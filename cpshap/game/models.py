"""Calling a user's model: with its own columns, in its own order, and with errors that help."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from cpshap.calls.ledger import current_ledger, within_budget
from cpshap.coalitions import batches
from cpshap.game.answers import Scores
from cpshap.game.cells import as_floats, comparable, is_number
from cpshap.game.outputs import MARGINS, Answers, Output, inner_model, library, scores_of
from cpshap.game.schema import Schema, require_columns
from cpshap.support.forms import COLUMNAR

NAME_ATTRIBUTES = ("feature_names_in_", "feature_names_", "feature_names", "feature_name")


def model_columns(model: object) -> pd.Index | None:
    """The names of the columns that the model was fitted on, if it kept them."""
    for holder in (model, inner_model(model, 0)):
        if library(holder) == "statsmodels":
            return _statsmodels_columns(holder)
        # A transformer may call the few columns that it selects its `feature_names`.
        is_transformer = hasattr(holder, "transform") and not hasattr(holder, "predict")
        for attribute in NAME_ATTRIBUTES[:1] if is_transformer else NAME_ATTRIBUTES:
            names = _names_in(holder, attribute)
            if names:
                # CatBoost and LightGBM number the columns of an array.
                numbered = all(name in (f"{j}", f"Column_{j}") for j, name in enumerate(names))
                return None if numbered and library(holder) != "xgboost" else pd.Index(names)
    return None


def _names_in(holder: object, attribute: str) -> list[str]:
    """The names that an attribute holds, or that a method returns. Empty if there are none."""
    names = getattr(holder, attribute, ())
    if callable(names):
        names = names()
    if np.ndim(names) != 1:
        return []
    return [str(name) for name in np.asarray(names)]


def _statsmodels_columns(results: Any) -> pd.Index | None:
    """The columns of a statsmodels model that was fitted on a frame, which it reads by position.

    A model with a formula finds its columns by name, so it needs no particular order.
    """
    model = getattr(results, "model", results)
    fitted_on = model.data.orig_exog
    if isinstance(fitted_on, pd.DataFrame) and not getattr(model, "formula", None):
        return fitted_on.columns.map(str)
    return None


@dataclass(frozen=True)
class Caller:
    """A model and the way it takes rows."""

    model: Any
    schema: Schema

    @cached_property
    def order(self) -> np.ndarray:
        """For each of the model's inputs, its position among the user's columns."""
        names = self.schema.background.columns
        known = model_columns(self.model)
        if known is None:
            return np.arange(len(names))
        # XGBoost joins the levels of a name with spaces, and LightGBM makes spaces underscores.
        spelled = pd.Index([str(name) for name in names])
        if not spelled.isin(known).all():
            spelled = pd.Index(
                [" ".join(map(str, name)) if type(name) is tuple else str(name) for name in names]
            )
        if not spelled.isin(known).all():
            underscored = pd.Index(
                [name if name in known else re.sub(r"\s", "_", name) for name in spelled]
            )
            spelled = underscored.where(underscored.isin(known), spelled)
        require_columns(spelled, known, "that the model was fitted on")
        return spelled.get_indexer(known)

    @cached_property
    def takes(self) -> str:
        """The kind of table that the model is given: that of `fit`, unless it needs another."""
        model = self.model
        schema = self.schema
        if model_columns(model) is not None:
            keeps_polars = schema.form.kind == "polars" and library(model) not in MARGINS
            return "polars" if keeps_polars else "pandas"
        is_named = all(isinstance(name, str) for name in schema.background.columns)
        if hasattr(model, "n_features_in_") and is_named and schema.is_numeric:
            return "array"  # The model kept no names, so it was fitted on an array.
        return schema.form.kind

    def prepared(self, rows: pd.DataFrame) -> Any:
        """A copy of `rows` as the model takes them."""
        if self.takes == "pandas":
            return rows.take(self.order, axis=1)
        if self.takes == "array":
            # CatBoost refuses an integer category that became a float.
            keeps_types = library(self.model) == "catboost" and rows.dtypes.nunique() > 1
            return (rows.astype(object) if keeps_types else rows).to_numpy(copy=True)
        table = self.schema.form.restore(rows)
        return table if self.takes == "tensor" else self.selected(table)

    def selected(self, table: Any) -> Any:
        """A Polars or Arrow table with its columns in the model's order."""
        names = self.schema.background.columns[self.order].tolist()
        return table[names] if self.takes == "polars" else table.select(names)

    def accepted(self, sample: pd.DataFrame) -> Any:
        """The first batch of `sample` as the model takes it. If it does not, the error says why."""
        scores, _ = scores_of(self.model)
        sample = sample.iloc[: current_ledger(self.model).batch_size]
        self.ask(scores, sample)
        return self.prepared(sample)

    def ask(self, method: Scores, rows: pd.DataFrame) -> ArrayLike:
        """Call one of the model's methods on `rows`.

        If the model is not fitted, or fails because of one cell, a `ValueError` says so. The
        model's other errors are raised unchanged.
        """
        try:
            with current_ledger(self.model).sending(len(rows)), np.errstate(divide="ignore"):
                return method(self.prepared(rows))
        except (OSError, MemoryError):  # Such as a time-out, which no cell causes.
            raise
        except Exception as error:
            if isinstance(error, NotFittedError) or "no trained model" in str(error):
                raise ValueError("The model is not fitted yet: call its `fit` first.") from None
            with within_budget():
                if culprit := self._blame(method, rows):
                    raise ValueError(f"The model refuses {culprit}. It said: {error}") from error
            raise

    def _blame(self, method: Scores, rows: pd.DataFrame) -> str | None:
        """Find a cell that the model fails on, by putting cells into a background row."""
        background = self.schema.background

        def fails(cells: pd.Series) -> bool:
            trial = background.iloc[np.zeros(len(cells), int)].reset_index(drop=True)
            if isinstance(cells.dtype, pd.CategoricalDtype):
                # Drop the new categories that only other cells have: the model may refuse those.
                cells = self.schema.cast(cells.astype(object))
            trial[cells.name] = cells.reset_index(drop=True)
            return refuses(trial)

        def refuses(some: pd.DataFrame) -> bool:
            with current_ledger(self.model).sending(len(some)):
                try:
                    method(self.prepared(some))
                except Exception:  # Any model may refuse in any way.
                    return True
            return False

        # The search costs calls. No cell is to blame if the model fails on anything, or no longer.
        harmless = background.iloc[:1, 0]
        if fails(harmless) or not refuses(rows):
            return None
        for name, column in rows.items():
            cells = column[~comparable(column).duplicated().to_numpy()]
            if fails(cells):
                while len(cells) > 1:
                    half = cells.iloc[: len(cells) // 2]
                    cells = half if fails(half) else cells.iloc[len(half) :]
                # A model that fails now and then would otherwise get an innocent cell blamed.
                is_guilty = fails(cells) and not fails(harmless)
                return f"the value {cells.tolist()[0]!r} in column {name!r}" if is_guilty else None
        return None


@dataclass(frozen=True)
class Predictor(Caller):
    """From rows to the one number for each that the Shapley values share out."""

    output: Output
    span: float = 0  # The range of that number over a sample of the fitted rows.

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        numbers = self.output.pick(self.scores(rows))
        return self.output.checked(numbers, lambda: self._likely_cause(rows[~np.isfinite(numbers)]))

    def scores(self, rows: pd.DataFrame) -> np.ndarray:
        """The model's scores for every class, shaped (rows, classes)."""
        return self.output.all_scores(self._answers(rows, self.output.scores))

    def predicted(self, rows: pd.DataFrame) -> np.ndarray:
        """The position of each row's predicted class."""
        return self.output.predicted(self.model, partial(self._answers, rows))

    def tolerance(self, outputs: np.ndarray) -> float:
        return self.output.tolerance(outputs, self.span)

    def same(self, found: np.ndarray, expected: np.ndarray) -> bool:
        return bool(abs(found - expected).max() <= self.tolerance(expected))

    def _answers(self, rows: pd.DataFrame, method: Scores) -> Answers:
        size = current_ledger(self.model).batch_size or len(rows)
        for part in batches(len(rows), size):
            some = rows if len(rows) <= size else rows.iloc[part]
            yield self.ask(method, some), len(some)

    def _likely_cause(self, rows: pd.DataFrame) -> str:
        """A sentence on why the outputs for these rows may not be finite, or an empty string."""
        for name, column in rows.items():
            if is_number(column.dtype) and np.isinf(as_floats(column)).any():
                return f"Column {name!r} has infinite cells."
            if self.takes in COLUMNAR and column.isna().any():
                gap = "NaN" if name in self.schema.form.nan_columns else "null"
                return f"Column {name!r} has gaps, which all reach the model as {gap}."
        return ""
