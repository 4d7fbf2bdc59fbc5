"""Quiz questions as plain HTML folds, which need no script and work in any notebook viewer."""

import html
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from IPython.display import display

# Styles are inline, because a notebook has no style sheet of ours. They inherit the page's colours.
_OPTION = "margin:0.4em 0;padding:0.4em 0.7em;border:1px solid #8888;border-radius:6px"
_VERDICT = "margin:0.5em 0 0.2em;padding-left:0.7em;border-left:4px solid {colour}"


@dataclass(frozen=True, kw_only=True)
class Question:
    """A question, its right answer and why, and each wrong answer with why it is wrong.

    The texts are plain, but for `code` between backticks.
    """

    ask: str
    right: str
    because: str
    wrong: Mapping[str, str]


def quiz(*questions: Question) -> None:
    """Show the questions. Choosing an answer unfolds whether it is right, and why."""
    blocks = "".join(_as_html(number, one) for number, one in enumerate(questions, start=1))
    bundle = {
        "text/html": f'<div class="quiz tex2jax_ignore mathjax_ignore">{blocks}</div>',
        "text/plain": "\n".join(question.ask for question in questions),
    }
    display(bundle, raw=True)


def _as_html(number: int, question: Question) -> str:
    options = {question.right: _option(question.right, "Right.", question.because, "#228833")}
    for answer, why in question.wrong.items():
        options[answer] = _option(answer, "No.", why, "#D55E00")
    # Sorting by a hash hides which answer is right. Digits are left out of the hash, so that the
    # order stays the same when a build computes other numbers.
    order = sorted(options, key=lambda answer: zlib.crc32(re.sub(r"\d", "", answer).encode()))
    return (
        '<div class="quiz-question" style="margin:0 0 1.4em">'
        f'<p style="margin:0 0 0.4em"><b>{number}.</b> {_marked_up(question.ask)}</p>'
        f"{''.join(options[answer] for answer in order)}</div>"
    )


def _option(answer: str, verdict: str, why: str, colour: str) -> str:
    return (
        f'<details class="quiz-option" style="{_OPTION}">'
        f'<summary style="display:list-item;cursor:pointer">{_marked_up(answer)}</summary>'
        f'<p style="{_VERDICT.format(colour=colour)}"><b>{verdict}</b> {_marked_up(why)}</p>'
        "</details>"
    )


def _marked_up(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))
