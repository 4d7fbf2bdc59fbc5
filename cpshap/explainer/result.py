"""Explanations with their intervals, and the ways to look at them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from html import escape
from numbers import Integral
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from cpshap.coalitions import Items
from cpshap.engine import Explanations
from cpshap.explainer.importance import Audited, Sizes, importance_of
from cpshap.explainer.promise import Promise
from cpshap.explainer.subject import Subject
from cpshap.explainer.views.table import TableView
from cpshap.explainer.views.view import OneItem, View, by_item, decimals_for, padded
from cpshap.stopping import bars
from cpshap.support.forms import refuse_misaligned

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure

LINE_WIDTH = 80
PREVIEW_ROWS = 8
PREVIEW_PLAYERS = 2  # Of an item that is no row of a table.


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `explain` and `ConformalExplainer.explain` return. Each array has one entry a row.

    A *row* is one explained item: a row of a table, a text or an image. `result[3]`,
    `result[:10]` and `result[mask]` are results of fewer rows, taken by position.

    Attributes:
        values: The Shapley values. `values[i]` has one for each player of row `i`, and sums to
            `output - base_value` unless a user's `explainer` made it. If all rows have as many
            players, this is a matrix, and else an array of arrays. A table's players are any named
            in `players=`, and then its other columns in their order.
        errors: The error bars, shaped like `values`. For a share `confidence` of the rows, on
            average, every true value of the row lies within `values - errors` and
            `values + errors`. They are 0 for exact values, and infinite if nothing is known.
        base_value: The model's output with every player masked, which for a table is its mean
            output over the background. It is one number for a table and one class, and else one a
            row.
        output: The model's output.
        similarity: The predicted similarity between `values` and the true values.
        lower: The lower end of the interval for that similarity. With `min_similarity` it is at
            least that, unless the row is `unsettled`.
        upper: Its upper end.
        recomputed: True where `values` are the reference itself.
        exact: True where that reference is exact, so that the similarity is 1.
        unsettled: True where the reference could not vouch for `min_similarity`: the values
            cannot be told from zero, two nearly tie, or the similarity is too strict for so many
            features or for `max_calls`. `lower` is what can be vouched for.
        confidence: The confidence of the intervals and the error bars.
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
    errors: np.ndarray
    base_value: float | np.ndarray
    output: np.ndarray
    similarity: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    recomputed: np.ndarray
    exact: np.ndarray
    unsettled: np.ndarray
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
    view: View  # The explained items, and how to show them.
    has_choice: bool  # Whether each row's own predicted class is explained.
    n_explained: int  # In all, before any indexing.
    # For `importance`. The first two are shaped like `values`.
    margins: np.ndarray  # How far each value by itself may be off.
    rough_values: np.ndarray  # This and the next are those of an `Audited`.
    stands_for: np.ndarray

    @property
    def data(self) -> Items:
        """What was explained, as a DataFrame of rows or a list of texts or images."""
        return self.view.data

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: int | slice | ArrayLike) -> Result:
        positions = self._positions(which)
        by_row = {
            name: field[positions]
            for name, field in vars(self).items()
            if isinstance(field, np.ndarray)
        }
        if len(positions) and self.values.dtype == object:
            by_row["values"] = by_item(list(by_row["values"]))
            by_row["errors"] = by_item(list(by_row["errors"]))
        return replace(self, view=self.view.take(positions), **by_row)

    def __repr__(self) -> str:
        table = self._preview().to_string(max_cols=12, line_width=LINE_WIDTH)
        return f"{fill(self._summary(), LINE_WIDTH)}\n{table}"

    def _repr_html_(self) -> str:
        cell = '<td style="padding:0 0.5em;text-align:right;white-space:nowrap">'
        table = self._preview().to_html(border=0).replace("<td>", cell)
        # The classes stop MathJax from reading dollar signs in the user's names.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._summary())}</p>'
            f'<div tabindex="0" style="overflow-x:auto">{table}</div></div>'
        )

    def players(self, row: int = 0) -> list[Hashable]:
        """The players of that row, in the order of its values: column names, words or patches."""
        return self.view.players(row, len(self.values[row]))

    def certain_signs(self) -> np.ndarray:
        """True for each value whose error bar stays clear of zero. A value of 0 has no sign.

        It is shaped like `values`, so for texts of different lengths it is an array of arrays.
        """
        if self.values.ndim == 2:
            return abs(self.values) > self.errors
        rows = zip(self.values, self.errors, strict=True)
        return by_item([abs(values) > errors for values, errors in rows])

    def certain_top(self, k: int = 1, sign: int | None = None) -> np.ndarray:
        """True for each row whose `k` largest values belong to the right players, given its bars.

        By default they are the largest by size, as in `similarity="top3"`. With `sign=1` or
        `sign=-1` they are the row's *reasons*: up to `k` of its largest positive, or negative,
        values. Their order among themselves is not part of the claim.
        """
        if not (isinstance(k, Integral) and k >= 1):
            raise ValueError(f"`k` must be a whole number from 1, not {k!r}.")
        if sign not in (None, 1, -1):
            raise ValueError(f"`sign` must be 1, -1 or None, not {sign!r}.")
        rows = zip(self.values, self.errors, strict=True)
        is_clear = np.array([bars.certain_top(*row, k=k, sign=sign) for row in rows], bool)
        return is_clear | self.exact

    def importance(self) -> pd.DataFrame:
        """Each player's mean absolute value over these rows, largest first.

        The columns are `mean`, `lower` and `upper`. The interval is for what the true values of
        these very rows would give, at `confidence`, and for each player by itself. The mean of a
        word, or of a patch's label, is over the places where it occurs.

        The audited rows correct the mean of a player that has at least 30 values among them, unless
        `max_calls` cut a row short. Any other interval comes from the values' own errors, and its
        heading calls it an estimate.
        """
        if not len(self):
            raise ValueError("There are no rows to take a mean over.")
        n_players = np.array([len(values) for values in self.values])
        player, names = self.view.numbered_players(n_players)
        sizes = Sizes(
            player=player,
            size=abs(np.concatenate(self.values)),
            margin=np.concatenate(self.margins),
            rough_size=abs(np.concatenate(self.rough_values)),
            stands_for=self.stands_for.repeat(n_players),
        )
        return importance_of(sizes, names, self.confidence)

    def to_frame(self) -> pd.DataFrame:
        """The values under their players' names, then the four columns about quality.

        A DataFrame or Series keeps its index. If a player has the name of one of the four, the
        latter gains an underscore. The values of texts, images and other items go by position, with
        NaN after the end of a shorter item.
        """
        frame = pd.DataFrame(padded(self.values))
        names = self.view.columns(frame.shape[1])
        frame = frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
        quality = {}
        for name in ("similarity", "lower", "upper", "recomputed"):
            label = name
            while label in frame.columns:
                label += "_"
            quality[label] = getattr(self, name)
        return pd.concat([frame, pd.DataFrame(quality)], axis=1).set_axis(self.view.index)

    def to_shap(self) -> shap.Explanation:
        """A `shap.Explanation`, for the plots of `shap`.

        Rows of a table suit `shap.plots.waterfall`, `beeswarm` and the rest. Their `data` are
        numbers, with codes for text, and their `display_data` are the cells. Texts suit
        `shap.plots.text`. Images suit `shap.plots.image`, with each patch's value spread evenly
        over its pixels.
        """
        return self.view.to_shap(self.values, np.full(len(self), self.base_value))

    def plot(self, row: int = 0, max_features: int = 10) -> Figure:
        """Draw the largest values of the row at that position, with error bars, and its interval.

        Above them, a text is shown with coloured words, and an image with a heat map. Orange raises
        the output and blue lowers it. A value whose sign is not certain is hatched, or as a word
        has a dotted frame.
        """
        from cpshap.explainer.plotting import plot_item  # Only now, because it loads Matplotlib.

        item = OneItem(
            position=row,
            values=self.values[row],
            errors=self.errors[row],
            is_certain=self[row].certain_signs()[0] | (self.errors[row] == 0),
            output=self.output[row],
            base_value=np.full(len(self), self.base_value)[row],
            confidence=self.confidence,
            similarity=self.similarity[row],
            lower=self.lower[row],
            upper=self.upper[row],
            similarity_label=f"Similarity to {self.compared_with} ({self.measure})",
            is_exact=self.exact[row],
            is_unsettled=self.unsettled[row],
        )
        return plot_item(self.view, item, max_features)

    def _summary(self) -> str:
        noun = self.view.noun + ("" if self.n_explained == 1 else "s")
        is_a_part = len(self) != self.n_explained
        count = f"{len(self):,} of {self.n_explained:,}" if is_a_part else f"{len(self):,}"
        sentences = [
            f"Shapley values of {count} {noun}, by the method {self.method!r} and "
            f"{self.total_calls:,} model calls{' for the whole batch' if is_a_part else ''}.",
            f"They explain {self.subject}.",
        ]
        if not np.ndim(self.base_value):
            sentences.append(f"Base value {self.base_value:.4g}.")
        sentences.append(self.promise)
        if len(self) > PREVIEW_ROWS:
            sentences.append(f"The first {PREVIEW_ROWS}:")
        return " ".join(sentences)

    def _preview(self) -> pd.DataFrame:
        """The first items, with their quality in front."""
        first = self[:PREVIEW_ROWS]
        frame = first.to_frame()
        places = decimals_for(first.lower)
        parts = [frame.iloc[:, -4:-1].map(lambda number: f"{number:.{places}f}"), frame.iloc[:, -1]]
        if self.unsettled.any():
            parts.append(pd.Series(first.unsettled, frame.index, name="unsettled"))
        if self.has_choice:
            parts.append(pd.Series(first.target_class, frame.index, name="class"))
        if isinstance(self.view, TableView):
            parts.append(frame.iloc[:, :-4].map("{:z.3g}".format))
        else:
            largest = [self._largest_values(row) for row in range(len(first))]
            parts.append(pd.Series(largest, frame.index, name="largest values"))
        return pd.concat(parts, axis=1)

    def _largest_values(self, row: int) -> str:
        values = self.values[row]
        labels = self.view.labels(row, len(values))
        largest = np.argsort(-abs(values), kind="stable")[:PREVIEW_PLAYERS]
        return ", ".join(f"{labels[one]} {values[one]:+z.2g}" for one in largest) or "none"

    def _positions(self, which: int | slice | ArrayLike) -> np.ndarray:
        if isinstance(which, pd.Series) and which.dtype.kind == "b":
            refuse_misaligned(which, pd.DataFrame(index=self.view.index), "mask")
        if isinstance(which, str | tuple):
            raise TypeError(
                f"A result is indexed by positions of rows, not {which!r}. For one player's "
                "values, use `result.to_frame()` or `result.values`."
            )
        return np.atleast_1d(np.arange(len(self))[which])  # type: ignore[index]


def result_of(
    found: Explanations,
    subject: Subject,
    promise: Promise,
    method: str,
    *,
    total_calls: int,
    audited: np.ndarray,
    for_importance: Audited | None = None,
) -> Result:
    """The engine's explanations, with what a reader needs to know about them."""
    is_without_effect = found.unsettled & found.recomputed & np.isinf(found.errors).any(axis=1)
    values = subject.as_the_user_gets(found.values)
    # A bar holds together with all of its row's, so a sample's standard error gives a shorter one.
    is_sample = found.recomputed[:, None] & np.isfinite(found.errors)
    by_itself = stats.norm.isf((1 - promise.confidence) / 2) * found.standard_errors
    return Result(
        values=values,
        errors=subject.as_the_user_gets(found.errors),
        base_value=found.base_value if subject.base_value is None else subject.base_value,
        output=found.output,
        similarity=found.similarity,
        lower=found.lower,
        upper=found.upper,
        recomputed=found.recomputed,
        exact=found.exact,
        unsettled=found.unsettled,
        confidence=promise.confidence,
        measure=promise.measure,
        min_similarity=promise.min_similarity,
        calls=found.calls,
        total_calls=total_calls,
        audited=audited,
        method=method,
        promise=promise.in_words(
            n_rows=len(found.values),
            n_unsettled=found.unsettled.sum(),
            n_without_effect=is_without_effect.sum(),
            noun=subject.view.noun,
        ),
        target_class=subject.target_class,
        subject=subject.in_words,
        compared_with=promise.compared_with,
        view=subject.view,
        has_choice=subject.has_choice,
        n_explained=len(found.values),
        margins=subject.as_the_user_gets(np.where(is_sample, by_itself, found.errors)),
        rough_values=subject.as_the_user_gets(for_importance.rough_values)
        if for_importance
        else values,
        stands_for=for_importance.stands_for if for_importance else np.ones(len(values)),
    )
