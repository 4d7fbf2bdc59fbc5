"""How a chapter shows things: one look for figures, tables and computed prose.

IPython is imported on use, so that scripts can take the colours without it.
"""

from __future__ import annotations

import html
import io
import os
import re
from collections.abc import Hashable, Mapping
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.figure import Figure

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
COLOURS = {
    "baseline": "#555555",
    "knn": "#0072B2",
    "knn_std": "#56B4E9",
    "prob_diff": "#E69F00",
    "exp_prob": "#009E73",
    "sim_to_null": "#CC79A7",
    "learned": "#332288",
    "cqr": "#999933",
    "probe": "#882255",
    "kernel": "#44AA99",
    "best": "#D55E00",
    "reference": "#004488",
    "approximation": "#DDAA33",
    "paper": "#000000",
    "interval": "#6699CC",
    "neutral": "#999999",
}

_DPI = 200


def use_book_style() -> None:
    """Set matplotlib's defaults: large type on white, legible on a phone and in dark mode."""
    cycle = ["knn", "prob_diff", "exp_prob", "sim_to_null", "best", "knn_std", "baseline"]
    plt.rcParams.update(
        {
            "figure.figsize": (6.4, 3.6),
            "figure.facecolor": "white",
            "figure.constrained_layout.use": True,
            "figure.titlesize": 13,
            "font.size": 12,
            "axes.titlesize": 12,
            "axes.titlelocation": "left",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.edgecolor": "#555555",
            "axes.axisbelow": True,
            "axes.prop_cycle": cycler(color=[COLOURS[name] for name in cycle]),
            "grid.color": "#E3E3E3",
            "xtick.labelsize": 11,
            "ytick.labelsize": 11,
            "legend.fontsize": 11,
            "legend.frameon": False,
            "lines.linewidth": 2,
            "lines.markersize": 5,
            "image.cmap": "cividis",
        }
    )


def say(markdown: str) -> None:
    """Show a paragraph of Markdown, so that prose can hold computed numbers."""
    _display({"text/markdown": markdown})


def table(
    frame: pd.DataFrame | pd.Series,
    digits: int | Mapping[Hashable, int] = 3,
    *,
    bold: pd.DataFrame | None = None,
) -> None:
    """Show a table. Where it does not fit, it scrolls under its header and its index.

    `digits` is the number of decimals, for all columns or by column. `bold` is a boolean frame,
    matched by label, that marks cells to stress. An unnamed integer index is left out.
    """
    frame = pd.DataFrame(frame)
    stressed = np.zeros(frame.shape, dtype=bool)
    if bold is not None:
        stressed = bold.reindex(index=frame.index, columns=frame.columns).eq(True).to_numpy()
    cells = np.empty(frame.shape, dtype=object)
    for j, (column, values) in enumerate(frame.items()):
        places = digits if isinstance(digits, int) else digits.get(column, 3)
        for i, value in enumerate(values):
            text = _cell_text(value, places)
            cells[i, j] = f"<b>{text}</b>" if stressed[i, j] else text
    shown = pd.DataFrame(cells, index=frame.index, columns=frame.columns)
    shown = shown.rename(index=_escape, columns=_escape).rename_axis(
        index=[_escape(name) for name in frame.index.names],
        columns=[_escape(name) for name in frame.columns.names],
    )
    counts_rows = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    if not counts_rows and frame.index.nlevels == frame.columns.nlevels == 1:
        # pandas would spend a second header row on the name of the index.
        shown = shown.rename_axis(index=None, columns=shown.index.name)
    numeric = all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    with pd.option_context("display.max_colwidth", None):
        markup = shown.to_html(
            escape=False, border=0, index=not counts_rows, classes="numbers" if numeric else None
        )
    wrapped = f'<div class="book-table" tabindex="0" style="overflow-x:auto">{markup}</div>'
    _display({"text/html": wrapped, "text/plain": frame.to_string()})


def show(name: str, *, caption: str, alt: str, figure: Figure | None = None) -> None:
    """Show and close a figure, by default the current one.

    `name` labels it for cross-references and for reuse. `caption` is Markdown that says what to
    see; `alt` describes the picture to someone who cannot see it.
    """
    if figure is None and not plt.get_fignums():
        raise ValueError(f"There is no figure to show as {name!r}: draw first, without plt.show().")
    figure = figure or plt.gcf()
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI, bbox_inches="tight", metadata={"Description": alt})
    plt.close(figure)
    if not place_in_book(name, ".png", png.getvalue(), caption=caption, alt=alt):
        size = {"image/png": {"width": round(100 * figure.get_figwidth()), "alt": alt}}
        _display({"image/png": png.getvalue(), "text/plain": alt}, size)
        say(f"**Figure.** {caption}")


def place_in_book(name: str, suffix: str, content: bytes, *, caption: str, alt: str) -> bool:
    """Hand a figure to the book's build. Return False when no book is being built."""
    if not re.fullmatch(r"fig(-[a-z0-9]+)+", name):
        raise ValueError(f"A figure's name looks like 'fig-two-words', not {name!r}.")
    if not (caption.strip() and alt.strip()):
        raise ValueError(f"{name} needs both a caption and alt text.")
    folder = os.environ.get("CPSHAP_FIGURES")
    if not folder:
        return False
    Path(folder, name + suffix).write_bytes(content)
    quoted_alt = " ".join(alt.split()).replace("'", "''")
    caption = " ".join(caption.split())
    say(f":::{{book-figure}} {name}\n:name: {name}\n:alt: '{quoted_alt}'\n\n{caption}\n:::")
    return True


def offer(name: str, content: str) -> str:
    """Add a file with this content to the book, and return Markdown that links to the file.

    When no book is being built, nothing is written and the Markdown only names the file.
    """
    folder = os.environ.get("CPSHAP_FIGURES")
    if not folder:
        return f"`{name}` (on the book's site)"
    Path(folder, name).write_text(content, encoding="utf-8", newline="")
    return f'<a href="../{Path(folder).name}/{name}" download>{name}</a>'


def _cell_text(value: object, places: int) -> str:
    if pd.isna(value) is True:
        return "&ndash;"
    if isinstance(value, float | np.floating):
        return f"{value:z.{places}f}"
    return html.escape(str(value))


def _escape(label: Hashable) -> Hashable:
    return html.escape(label) if isinstance(label, str) else label


def _display(bundle: Mapping[str, object], metadata: Mapping[str, object] | None = None) -> None:
    from IPython.display import display

    display(bundle, metadata=metadata, raw=True)
