"""The pieces of a text, and the gaps between them."""

import re
import unicodedata

# The scripts that put no spaces between words, as Unicode's names of letters call them.
UNSPACED = re.compile("CJK|HIRAGANA|KATAKANA|THAI|LAO|KHMER|MYANMAR|TIBETAN|JAVANESE|BALINESE|^YI")
LETTERS_A_WORD = 4  # In those scripts, a text's words are hardly ever longer on average.


def words_of(text: str) -> list[str]:
    """The text split at white space, if that parts its words."""
    words = text.split()
    if not text.isascii() and sum(map(_is_unspaced, text)) > LETTERS_A_WORD * len(words):
        raise ValueError(
            "its script has no spaces between words. Pass a tokenizer as `segments=`, or "
            "`segments=list` for single characters, or `segments=str.split` if it is cut already."
        )
    return words


def gaps_around(pieces: list[str], text: str) -> list[str]:
    """What stands before each piece and, as the last, after them all.

    A piece may occur in several places, such as "his" in "this is his". So the pieces are first
    sought as whole words. Wherever they are found, they must be in the only places that they fit.
    """
    for as_words in (True, False):
        gaps = _earliest_gaps(pieces, text, as_words)
        if len(gaps) <= len(pieces):  # Some piece was not found.
            continue
        skips_no_word = not any(letter.isalnum() for gap in gaps[:-1] for letter in gap)
        if as_words and skips_no_word:
            return gaps
        from_the_end = _earliest_gaps([piece[::-1] for piece in pieces[::-1]], text[::-1], as_words)
        if _letters_in(gaps) != _letters_in(from_the_end)[::-1]:
            raise ValueError(
                "`segments` leaves out parts of it, and its pieces fit in more than one place. "
                "Let it return those parts too."
            )
        return gaps
    raise ValueError(
        f"`segments` returned {pieces[len(gaps)]!r}, which is not the next piece of that text. It "
        "must return pieces of the text itself, unchanged and in order."
    )


def joined(before: str, after: str) -> str:
    """The two gaps around a deleted piece as one, less any space that the piece leaves over."""
    if after[:1] == " " and before[-1:].isspace():
        return before + after[1:]
    if before[-1:] == " " and after[:1].isspace():
        return before[:-1] + after
    return before + after


def _is_unspaced(letter: str) -> bool:
    return letter.isalpha() and bool(UNSPACED.search(unicodedata.name(letter, "")))


def _earliest_gaps(pieces: list[str], text: str, as_words: bool) -> list[str]:
    """The gaps if each piece takes its first place. They end early at a piece that has none."""
    gaps: list[str] = []
    end = 0
    for piece in pieces:
        start = text.find(piece, end) if isinstance(piece, str) else -1
        while as_words and start >= 0 and _is_part_of_a_word(text, start, start + len(piece)):
            start = text.find(piece, start + 1)
        if start < 0:
            return gaps
        gaps.append(text[end:start])
        end = start + len(piece)
    return [*gaps, text[end:]]


def _is_part_of_a_word(text: str, start: int, end: int) -> bool:
    return any(0 < cut < len(text) and text[cut - 1 : cut + 1].isalnum() for cut in (start, end))


def _letters_in(gaps: list[str]) -> list[int]:
    """For each gap. An empty piece can move through white space, which changes nothing."""
    return [sum(not letter.isspace() for letter in gap) for gap in gaps]
