"""Checks of a chapter's code and of a student's answers. Each check prints what it found."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MOST_DECIMALS = 6  # An answer with more is not taken for a rounded one.


def agree(ours: ArrayLike, theirs: ArrayLike, tolerance: float = 1e-6) -> None:
    """Print the largest difference between two results. Raise if it is above `tolerance`."""
    gap = np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).max()
    if not gap <= tolerance:
        raise AssertionError(f"They differ by {gap:.2g}, where {tolerance:g} is allowed.")
    print(f"They agree: the largest difference is {gap:.1g}.")


class Unreadable(Exception):
    """An answer is in a form that its check cannot judge. The message says what form it wants."""


def check(conditions: Mapping[str, Callable[[], ArrayLike]], confirmed: str = "") -> None:
    """Print the hint (the key) of the first condition that an answer fails, or "Right."

    `confirmed` follows "Right.", and says what was found. Read the answer inside each condition,
    with `numbers`, `shares` or `result_of`: an answer of the wrong form then gets no hint.

    >>> check({"Count again.": lambda: 2 + 2 == 5})
    Not yet. Count again.
    >>> check({"Count again.": lambda: numbers("four", "total") == 4})
    Cannot read this answer yet. `total` should be one number.
    """
    for hint, condition in conditions.items():
        try:
            if not np.all(condition()):
                print(f"Not yet. {hint}")
                return
        except NameError as error:
            print(f"Not answered yet: define `{error.name}`, then run this cell again.")
            return
        except Unreadable as error:
            print(f"Cannot read this answer yet. {error}")
            return
        except Exception as error:  # An answer can be of any type or shape.
            print(f"Cannot read this answer yet. Give it the form that is asked for ({error}).")
            return
    print(f"Right. {confirmed}".strip())


def numbers(
    answer: object, name: str, count: int = 1, labels: Sequence[object] | None = None
) -> np.ndarray:
    """The `count` numbers of an answer: a number, list, array, Series or dictionary.

    Booleans count as 0 and 1. An answer that has the `labels`, or is numbered from 0, is put in
    their order.

    >>> numbers({"b": 2, "a": True}, "values", 2, labels=["a", "b"])
    array([1., 2.])
    """
    if isinstance(answer, Mapping):
        answer = pd.Series(answer)
    if isinstance(answer, pd.DataFrame):
        answer = answer.squeeze()
    if isinstance(answer, pd.Series):
        for order in (labels, range(count)):
            if order is not None and set(answer.index) == set(order):
                answer = answer.loc[list(order)]
                break
    wanted = "one number" if count == 1 else f"{count} numbers, in a list, an array or a Series"
    try:
        found = np.ravel(np.asarray(answer, float))
    except (TypeError, ValueError):
        raise Unreadable(f"`{name}` should be {wanted}.") from None
    if answer is None or len(found) != count:
        raise Unreadable(f"`{name}` should be {wanted}.")
    return found


def shares(answer: object, name: str, count: int = 1) -> np.ndarray:
    """Like `numbers`, for shares from 0 to 1, which may also be given as percentages.

    >>> shares([90, 95], "coverage", 2), shares("0.5%", "miss")
    (array([0.9 , 0.95]), array([0.005]))
    """
    if isinstance(answer, str | list | tuple):
        texts = [answer] if isinstance(answer, str) else answer
        if all(isinstance(text, str) and text.endswith("%") for text in texts):
            return numbers([text.removesuffix("%") for text in texts], name, count) / 100
    found = numbers(answer, name, count)
    return found / 100 if found.max() > 1 else found


def result_of(function: object, name: str, *arguments: object) -> object:
    """What a student's function returns for these arguments."""
    if not callable(function):
        raise Unreadable(f"`{name}` should be a function.")
    try:
        return function(*arguments)
    except Exception as error:
        raise Unreadable(f"Calling `{name}` raised {error!r}.") from None


def equals(found: np.ndarray, expected: ArrayLike, fewest_decimals: int = 2) -> bool:
    """Whether the numbers are `expected`, perhaps rounded to `fewest_decimals` or more.

    >>> equals(np.array([0.667, 0.167]), [2 / 3, 1 / 6])
    True
    >>> equals(np.array([0.7]), [2 / 3])
    False
    """
    for decimals in range(fewest_decimals, MOST_DECIMALS):
        if np.allclose(found, np.round(found, decimals), rtol=0, atol=1e-12):
            break
    else:
        decimals = MOST_DECIMALS
    rounding_error = 0.51 * 10.0**-decimals  # Just over half a unit in the last decimal.
    return bool(np.allclose(found, expected, rtol=1e-6, atol=rounding_error))
