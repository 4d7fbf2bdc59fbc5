"""Explained texts."""

from __future__ import annotations

from collections.abc import Hashable
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import east_asian_width

import numpy as np

from cpshap.explainer.views.view import LOWERS, RAISES, View, by_item, no_maths
from cpshap.game.words import Text

if TYPE_CHECKING:
    import shap
    from matplotlib.axes import Axes

LETTERS_A_LINE = 58  # In a typewriter's font, which makes a word's width easy to know.
INCHES_A_LINE = 0.32
FONT_SIZE = 12
STRONGEST_COLOUR = 0.55  # Black letters can still be read on it.
LONGEST_LABEL = 24


class Box(NamedTuple):
    """A player's text, or one line of it, and where that goes."""

    player: int
    text: str
    line: int
    start: int


class TextView(View):
    noun = "text"
    items: list[Text]

    @property
    def data(self) -> list[str]:
        return [text.whole for text in self.items]

    def players(self, item: int, n_players: int) -> list[Hashable]:
        return list(self.items[item].pieces)

    def labels(self, item: int, n_players: int) -> list[str]:
        """A word that occurs twice also gets its position."""
        pieces = self.items[item].pieces
        labels = []
        for position, piece in enumerate(pieces):
            label = " ".join(piece.split())
            if len(label) > LONGEST_LABEL:
                label = label[: LONGEST_LABEL - 1] + "…"
            labels.append(f"{label} [{position}]" if pieces.count(piece) > 1 else label)
        return labels

    def picture_height(self, item: int) -> float:
        return INCHES_A_LINE * _n_lines(_boxes(self.items[item]))

    def draw(self, axes: Axes, item: int, values: np.ndarray, is_certain: np.ndarray) -> None:
        boxes = _boxes(self.items[item])
        strengths = STRONGEST_COLOUR * abs(values) / (abs(values).max() or 1)
        for box in boxes:
            colour = RAISES if values[box.player] > 0 else LOWERS
            frame = {
                "boxstyle": "square,pad=0.15",
                "facecolor": (colour, strengths[box.player]),
                "edgecolor": "none" if is_certain[box.player] else "black",
                "linestyle": ":",
            }
            axes.text(
                box.start,
                box.line,
                box.text,
                bbox=frame,
                family="monospace",
                size=FONT_SIZE,
                verticalalignment="center",
                parse_math=False,
            )
        axes.set(xlim=(0, LETTERS_A_LINE), ylim=(_n_lines(boxes) - 0.5, -0.5))
        axes.axis("off")

    def to_shap(self, values: np.ndarray, base_values: np.ndarray) -> shap.Explanation:
        """Its `data` are each text's pieces, with what follows them, so that they join up.

        Each text has its own `feature_names`, so that `shap` averages by word and not by position.
        """
        import shap

        tokens = [np.array(_tokens(text), object) for text in self.items]
        words = by_item([np.array(list(map(no_maths, text.pieces)), object) for text in self.items])
        return shap.Explanation(
            values,
            base_values=base_values,
            data=by_item(tokens),
            display_data=words,
            feature_names=words,
        )


def _tokens(text: Text) -> list[str]:
    tokens = [piece + gap for piece, gap in zip(text.pieces, text.gaps[1:], strict=True)]
    return [text.gaps[0] + first for first in tokens[:1]] + tokens[1:]


def _boxes(text: Text) -> list[Box]:
    boxes = []
    line = 0
    start = 0
    for player, token in enumerate(_tokens(text)):
        letters_a_line = LETTERS_A_LINE * len(token) // max(_width(token), 1)
        for part in wrap(token, max(letters_a_line, 1)):
            if start + _width(part) > LETTERS_A_LINE:
                line += 1
                start = 0
            boxes.append(Box(player, part, line, start))
            start += _width(part) + 1
    return boxes


def _width(text: str) -> int:
    """In Latin letters. A Chinese character, or an emoji, takes the room of two."""
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _n_lines(boxes: list[Box]) -> int:
    return boxes[-1].line + 1 if boxes else 0
