"""Explanations with their intervals, and the ways to look at them."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpshap.conformal import SLACK
from cpshap.engine import Explanations
from cpshap.explainer.promise import Promise
from cpshap.game.cells import as_floats, comparable, holds_numbers
from cpshap.game.rows import RowsGame

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure

PREVIEW_ROWS = 8
LINE_WIDTH = 80


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `explain` and `ConformalExplainer.explain` return. Each array has one entry a row.

    Attributes:
        values: The Shapley values, shaped (rows, input columns), in the column order given to
            `fit`. Each row sums to `output - base_value`, unless a user's `explainer` made it.
        base_value: The model's mean output over the background. It is one number, or with
            `target_class="predicted"` one a row.
        output: The model's output.
        similarity: The predicted similarity between `values` and the true values.
        lower: The lower end of the interval for that similarity. With `min_similarity` it is at
            least that, unless the row is `unsettled`.
        upper: Its upper end.
        recomputed: True where `values` are the reference itself.
        exact: True where that reference is exact, so that the similarity is 1.
        unsettled: True where the reference reached its cap on calls before it could vouch for
            `min_similarity`: two values nearly tie, or the similarity is too strict for so many
            features, or for `max_calls`. `lower` is what can be vouched for.
        data: The explained rows.
        confidence: The intervals' confidence.
        measure: The name of the similarity.
        min_similarity: The similarity that was asked for, if any.
        calls: The masked copies that each row's values took. The model is not sent those that
            repeat, and the audit takes more.
        total_calls: All the rows that the model was sent, for these rows and for any set-up and
            checks, and in any batch that failed. Compiled trees need only the checks.
        audited: True for the rows that `cpshap.explain` drew for its audit.
        method: The method that made the values.
        promise: What was promised about them, in words.
        target_class: The class, or the position of the output, that each row's values explain.
        subject: The explained output and the game, in words.
        compared_with: What the similarity is to, in words: the true values, or the reference.
    """

    values: np.ndarray
    base_value: float | np.ndarray
    output: np.ndarray
    similarity: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    recomputed: np.ndarray
    exact: np.ndarray
    unsettled: np.ndarray
    data: pd.DataFrame
    confidence: float
    measure: str
    min_similarity: float | None
    calls: np.ndarray
    total_calls: int
    audited: np.ndarray
    method: str
    promise: str
    target_class: np.ndarray
    subject: str
    compared_with: str

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        table = self._preview().to_string(max_cols=12, line_width=LINE_WIDTH)
        return f"{fill(self._title(), LINE_WIDTH)}\n{table}"

    def _repr_html_(self) -> str:
        cell = '<td style="padding:0 0.5em;text-align:right;white-space:nowrap">'
        table = self._preview().to_html(border=0).replace("<td>", cell)
        # The classes stop MathJax from reading dollar signs in the user's names.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._title())}</p>'
            f'<div tabindex="0" style="overflow-x:auto">{table}</div></div>'
        )

    def to_frame(self) -> pd.DataFrame:
        """The values under the input's names and index, then the four columns about quality.

        If an input column has the name of one of those four, the latter gains an underscore.
        """
        frame = pd.DataFrame(self.values, self.data.index, self.data.columns.to_flat_index())
        quality = {}
        for name in ("similarity", "lower", "upper", "recomputed"):
            label = name
            while label in frame.columns:
                label += "_"
            quality[label] = getattr(self, name)
        return pd.concat([frame, pd.DataFrame(quality, frame.index)], axis=1)

    def to_shap(self) -> shap.Explanation:
        """A `shap.Explanation`, for `shap.plots.waterfall`, `beeswarm` and the rest.

        Its `data` are numbers, with codes for text, and its `display_data` are the cells.
        """
        import shap

        numbers = [
            as_floats(column)
            if column.dtype.kind == "b" or holds_numbers(column)
            else np.where(column.isna(), np.nan, pd.factorize(comparable(column), sort=True)[0])
            for _, column in self.data.items()
        ]
        cells = self.data.astype(object).where(self.data.notna(), np.nan).to_numpy()
        is_numeric = all(holds_numbers(column) for _, column in self.data.items())
        return shap.Explanation(
            self.values,
            base_values=np.full(len(self), self.base_value),
            data=np.column_stack(numbers),
            display_data=None if is_numeric else np.frompyfunc(_label, 1, 1)(cells),
            feature_names=[_no_maths(str(name)) for name in self.data.columns],
        )

    def plot(self, row: int = 0, max_features: int = 10) -> Figure:
        """Draw the largest values of the row at position `row`, above its interval."""
        import matplotlib.pyplot as plt

        values = self.values[row]
        base_value = np.full(len(self), self.base_value)[row]
        shown = np.argsort(-abs(values), kind="stable")[:max_features][::-1]
        heights = [0.6 + 0.3 * len(shown), 0.4]
        figure, (bars, band) = plt.subplots(
            2, figsize=(6.4, 1.6 + sum(heights)), height_ratios=heights, layout="constrained"
        )
        labels = [f"{self.data.columns[j]} = {_cell(self.data.iat[row, j])}" for j in shown]
        colours = np.where(values[shown] > 0, "#004488", "#D55E00")
        bars.barh(np.arange(len(shown)), values[shown], color=colours)
        bars.set_yticks(np.arange(len(shown)), labels, parse_math=False)
        bars.axvline(0, color="#555555", linewidth=1)
        bars.locator_params(axis="x", nbins=5)
        bars.set_xlabel("Shapley value")
        bars.set_title(f"Output {self.output[row]:.3g}, base value {base_value:.3g}")
        lower = self.lower[row]
        upper = self.upper[row]
        band.plot([lower, upper], [0, 0], color="#6699CC", linewidth=9, solid_capstyle="butt")
        band.plot(self.similarity[row], 0, "o", color="black")
        span = np.clip(2 * (1 - lower), 0.05, 2)
        band.set(xlim=(1 - 1.02 * span, 1 + 0.02 * span), yticks=[])
        band.set_xlabel(f"Similarity to {self.compared_with} ({self.measure})")
        places = _decimals(self.lower[[row]])
        interval = f"{100 * self.confidence:g}% interval: {lower:.{places}f} to {upper:.{places}f}"
        if self.unsettled[row]:
            interval = f"Unsettled. {interval}"
        band.set_title("Recomputed: the exact values" if self.exact[row] else interval)
        return figure

    def _preview(self) -> pd.DataFrame:
        """The first rows as text, with their quality in front."""
        frame = self.to_frame().head(PREVIEW_ROWS)
        places = _decimals(self.lower[:PREVIEW_ROWS])
        quality = frame.iloc[:, -4:-1].map(lambda number: f"{number:.{places}f}")
        values = frame.iloc[:, :-4].map("{:z.3g}".format)
        classes = pd.Series(self.target_class[:PREVIEW_ROWS], frame.index, name="class")
        own = [classes] if np.ndim(self.base_value) else []
        if self.unsettled.any():
            own.insert(0, pd.Series(self.unsettled[:PREVIEW_ROWS], frame.index, name="unsettled"))
        return pd.concat([quality, frame.iloc[:, -1], *own, values], axis=1)

    def _title(self) -> str:
        return (
            f"Shapley values of {len(self):,} {'row' if len(self) == 1 else 'rows'}, by the method "
            f"{self.method!r} and {self.total_calls:,} model calls. They explain {self.subject}."
            + ("" if np.ndim(self.base_value) else f" Base value {self.base_value:.4g}.")
            + f" {self.promise}"
            + (f" The first {PREVIEW_ROWS}:" if len(self) > PREVIEW_ROWS else "")
        )


def result_of(
    found: Explanations,
    game: RowsGame,
    promise: Promise,
    method: str,
    *,
    total_calls: int,
    audited: np.ndarray,
) -> Result:
    """The engine's explanations of the game's rows, with what a reader needs to know about them."""
    outputs = [each.predict.output for each in game.games]
    classes = np.array([output.classes[output.column] for output in outputs])
    explained = str(outputs[0])
    if game.has_choice:
        explained = f"the {outputs[0].noun} of each row's predicted class"
    against = "one baseline row" if game.n_stand_ins == 1 else f"{game.n_stand_ins} background rows"
    return Result(
        values=found.values,
        base_value=found.base_value if game.has_choice else game.games[0].base_value,
        output=found.output,
        similarity=found.similarity,
        lower=found.lower,
        upper=found.upper,
        recomputed=found.recomputed,
        exact=found.exact,
        unsettled=found.unsettled,
        data=game.rows,
        confidence=promise.confidence,
        measure=promise.measure,
        min_similarity=promise.min_similarity,
        calls=found.calls,
        total_calls=total_calls,
        audited=audited,
        method=method,
        promise=promise.in_words(len(found.values), n_unsettled=found.unsettled.sum()),
        target_class=classes[game.chosen],
        subject=f"{explained}, against {against}",
        compared_with=promise.compared_with,
    )


def _decimals(lower: np.ndarray) -> int:
    """Enough decimals that the lower ends below 1 are not printed as 1, slack aside."""
    gap = np.min(1 - lower[lower < 1 - 2 * SLACK], initial=1)
    return int(np.clip(1 - np.floor(np.log10(gap)), 3, 9))


def _cell(cell: object) -> str:
    if isinstance(cell, Sized) and pd.api.types.is_list_like(cell):
        return f"{len(cell)} items"
    if pd.isna(cell):
        return "missing"
    return f"{cell:.4g}" if isinstance(cell, float | np.floating) else str(cell)


def _label(cell: object) -> object:
    if type(cell) in (int, float):
        return cell
    return _no_maths(_cell(cell) if pd.api.types.is_list_like(cell) else str(cell))


def _no_maths(text: str) -> str:
    """Matplotlib reads text between two dollar signs as maths, also across a name and its value."""
    return text.replace("$", r"\$")
