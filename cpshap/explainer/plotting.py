"""`Result.plot`: one item's picture, its largest values with their error bars, and its interval."""

import io
import warnings
from contextlib import nullcontext
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Patch

from cpshap.explainer.views.view import LOWERS, RAISES, OneItem, View, decimals_for

# In inches.
WIDTH = 6.4
HEIGHT_A_BAR = 0.3
LEAST_HEIGHT_OF_THE_BARS = 0.6
HEIGHT_OF_THE_BAND = 0.4
HEIGHT_OF_THE_LABELS = 1.9
_without_warnings = partial(warnings.catch_warnings, action="ignore", category=UserWarning)


class AnyScriptFigure(Figure):
    """For letters that Matplotlib's font lacks. A notebook gets them as text, in its own fonts."""

    def draw(self, renderer: RendererBase) -> None:
        """A notebook also makes a drawing that nobody sees, and that needs no warning."""
        with nullcontext() if self.canvas.is_saving() else _without_warnings():
            super().draw(renderer)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        drawing = io.StringIO()
        picture = io.BytesIO()  # For a notebook that is not trusted, and so shows no SVG.
        with plt.rc_context({"svg.fonttype": "none"}), _without_warnings():
            self.savefig(drawing, format="svg")
            self.savefig(picture, format="png")
        display({"image/svg+xml": drawing.getvalue(), "image/png": picture.getvalue()}, raw=True)


def plot_item(view: View, item: OneItem, max_features: int) -> Figure:
    labels = view.labels(item.position, len(item.values))
    shown = np.argsort(-abs(item.values), kind="stable")[:max_features][::-1]
    heights = [LEAST_HEIGHT_OF_THE_BARS + HEIGHT_A_BAR * len(shown), HEIGHT_OF_THE_BAND]
    charts_height = HEIGHT_OF_THE_LABELS + sum(heights)
    picture_height = view.picture_height(item.position)
    names = [*map(str, view.players(item.position, len(item.values))), *labels]
    figure = plt.figure(
        figsize=(WIDTH, picture_height + charts_height),
        layout="constrained",
        FigureClass=Figure if _has_every_letter("".join(names)) else AnyScriptFigure,
    )
    if picture_height:
        # Two parts, so that the picture has the full width, whatever the bars' labels take.
        parts = figure.add_gridspec(2, height_ratios=[picture_height, charts_height])
        above = figure.add_subfigure(parts[0])
        below = figure.add_subfigure(parts[1])
        view.draw(above.add_subplot(), item.position, item.values, item.is_certain)
        bars, band = below.subplots(2, height_ratios=heights)
    else:
        bars, band = figure.subplots(2, height_ratios=heights)
    _draw_bars(bars, item, labels, shown)
    is_marked = ~item.is_certain if picture_height else ~item.is_certain[shown]
    if is_marked.any():
        key = Patch(facecolor="white", edgecolor="#555555", hatch="///", label="Sign not certain")
        bars.legend(handles=[key], loc="best", frameon=False, fontsize=10)
    _draw_band(band, item)
    return figure


def _has_every_letter(text: str) -> bool:
    """Whether both fonts of the figure have them. A text's picture uses the typewriter's."""
    fonts = [get_font(findfont(FontProperties(family=name))) for name in (None, ["monospace"])]
    letters = {ord(letter) for letter in text if not letter.isspace()}
    return all(letters <= font.get_charmap().keys() for font in fonts)


def _draw_bars(axes: Axes, item: OneItem, labels: list[str], shown: np.ndarray) -> None:
    """`shown` holds the positions of the players to draw, from the bottom up."""
    values = item.values[shown]
    errors = item.errors[shown]
    is_certain = item.is_certain[shown]
    places = np.arange(len(shown))
    colours = np.where(values > 0, RAISES, LOWERS)
    fills = np.where(is_certain, colours, "white")
    hatches = [None if certain else "///" for certain in is_certain]
    if len(shown):
        axes.barh(places, values, color=fills, edgecolor=colours, hatch=hatches)
    axes.set_yticks(places, [labels[player] for player in shown], parse_math=False)
    axes.axvline(0, color="#555555", linewidth=1)
    axes.locator_params(axis="x", nbins=5)
    axes.use_sticky_edges = False

    label = "Shapley value"
    if not np.isfinite(errors).all():
        label += " (its errors are unknown)"
    elif errors.any():
        axes.errorbar(values, places, xerr=errors, fmt="none", color="#222222", capsize=3)
        label += f", with {100 * item.confidence:g}% joint error bars"
    axes.set_xlabel(label)

    title = f"Output {item.output:.3g}, base value {item.base_value:.3g}"
    if len(others := np.delete(item.values, shown)):
        title += f"\nNot shown: {len(others)} more, adding up to {others.sum():+z.3g}"
    axes.set_title(title)


def _draw_band(axes: Axes, item: OneItem) -> None:
    lower = item.lower
    upper = item.upper
    axes.plot([lower, upper], [0, 0], color="#6699CC", linewidth=9, solid_capstyle="butt")
    axes.plot(item.similarity, 0, "o", color="black")
    span = np.clip(2 * (1 - lower), 0.05, 2)
    axes.set(xlim=(1 - 1.02 * span, 1 + 0.02 * span), yticks=[])
    axes.set_xlabel(item.similarity_label)
    places = decimals_for(np.array([lower]))
    interval = f"{100 * item.confidence:g}% interval: {lower:.{places}f} to {upper:.{places}f}"
    if item.is_unsettled:
        interval = f"Unsettled. {interval}"
    axes.set_title("Recomputed: the exact values" if item.is_exact else interval)
