"""The game of a text, whose players are its words or any other pieces of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import pyarrow

from cpshap.coalitions import Items
from cpshap.game.keys import key_of
from cpshap.game.pieces import gaps_around, joined, words_of
from cpshap.game.players import MOST_PLAYERS
from cpshap.game.segments import Copies, Segmented, SegmentGame

TEXTS_A_BATCH = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Text(Segmented):
    whole: str
    pieces: list[str]
    gaps: list[str]  # What stands before each piece and, as the last, after them all.

    def masked(self, kept: np.ndarray, stand_in: str) -> str:
        """With every piece kept, this is the whole text to the letter."""
        # The ends of the text count as white space, so a line break marks each for a while.
        gaps = ["\n" + self.gaps[0], *self.gaps[1:]]
        gaps[-1] += "\n"
        parts = gaps[:1]
        for piece, gap, is_kept in zip(self.pieces, gaps[1:], kept.tolist(), strict=True):
            if is_kept or not piece:
                parts += (piece, gap)
            elif stand_in:
                parts += (stand_in, gap)
            else:
                parts[-1] = joined(parts[-1], gap)
        return "".join(parts)[1:-1]


class Words(SegmentGame[Text]):
    """The game of a text model, with words as players. Give it to `cpshap.explain`.

    The items are strings, of any lengths up to 512 players. An item may also be a list of strings,
    such as passages: those are then its players, and the model gets them joined by spaces. An empty
    text has no players, and so gets no values.

    Args:
        model: A function from a list of strings to one output for each, or to a row of class
            scores for each; a scikit-learn `Pipeline` that takes strings; or a Hugging Face
            pipeline made with `top_k=None`. It is sent up to 256 strings at once.
        segments: A function from a text to its players, as pieces of that text in order, such as
            `str.splitlines`. The default splits at white space, and refuses a text in a script
            without spaces, such as Japanese. Whatever stands between the pieces is never masked,
            but a deleted piece takes one space with it.
        stand_in: What replaces a masked piece, such as `"[MASK]"`. By default it is deleted.
    """

    noun = "text"

    def __init__(
        self,
        model: object,
        *,
        segments: Callable[[str], Iterable[str]] = words_of,
        stand_in: str = "",
    ) -> None:
        super().__init__(model)
        if not callable(segments):
            raise TypeError(
                "`segments` must be a function from a text to its pieces. To give the pieces "
                "themselves, make each item a list of strings."
            )
        if not isinstance(stand_in, str):
            raise TypeError(f"`stand_in` must be text, such as '[MASK]', not {stand_in!r}.")
        self.segments = segments
        self.stand_in = stand_in
        fate = f"replaced by {stand_in!r}" if stand_in else "deleted"
        self.masking_in_words = f"masked text {fate}"

    def listed(self, items: Items) -> list[object]:
        if hasattr(items, "columns") or isinstance(items, Mapping):
            raise TypeError("`Words` takes a list of texts, or one column of a table.")
        if isinstance(items, str):
            return [items]
        listed = [item.as_py() if isinstance(item, pyarrow.Scalar) else item for item in items]
        is_a_table = len(listed) > 1 or getattr(items, "ndim", 1) == 2
        if is_a_table and all(_is_list_of_strings(item) and len(item) == 1 for item in listed):
            raise ValueError(
                "Each item is a list of one string, and so would be one player. Pass the texts "
                "themselves, such as `np.ravel(texts)`, and `segments=` will cut them into words."
            )
        return listed

    def cut(self, item: object) -> Text:
        if isinstance(item, str):
            whole = str(item)
            pieces = list(self.segments(whole))
        elif _is_list_of_strings(item):
            pieces = [str(piece) for piece in np.asarray(item, object)]
            whole = " ".join(pieces)
        else:
            raise ValueError(f"it is {item!r:.80}, and not a string or a list of strings.")
        if len(pieces) > MOST_PLAYERS:
            raise ValueError(
                f"it has {len(pieces):,} players, and the limit is {MOST_PLAYERS}. Cut it into "
                "larger pieces, such as sentences, with `segments=`."
            )
        gaps = gaps_around(pieces, whole)
        return Text(
            whole=whole,
            pieces=pieces,
            gaps=gaps,
            can_matter=np.array([piece not in ("", self.stand_in) for piece in pieces], bool),
            key=key_of(repr([pieces, gaps, self.stand_in]).encode()),
        )

    def most_copies(self, item: Text) -> int:
        return TEXTS_A_BATCH

    def likely_cause(self, copies: Copies[Text]) -> str:
        if self.stand_in or all(own.any(axis=1).all() for _, own in copies):
            return ""
        return (
            "One of these texts had every word deleted. If the model cannot take an empty text, "
            'let `Words` replace words instead, such as with `stand_in="[MASK]"`.'
        )

    def masked_batches(self, copies: Copies[Text]) -> Iterator[list[str]]:
        for batch in self._in_batches(copies):
            yield [text.masked(kept, self.stand_in) for text, own in batch for kept in own]


def _is_list_of_strings(item: object) -> TypeGuard[Sequence[str]]:
    if isinstance(item, str):
        return False
    return isinstance(item, Sequence | np.ndarray) and all(isinstance(one, str) for one in item)
