"""The check that a model gives an item the same output every time, and in any batch."""

from collections.abc import Callable

import numpy as np

# How far rounding may move an output: see `tolerance`.
SHARE_OF_SPAN = 1e-5
SHARE_OF_SIZE = 1e-6
LARGEST_SHARE_OF_SPAN = 1e-2
DOUBLE_ROUNDING = 1e-14
SHARE_OF_A_PROBABILITY = 1e-3


def tolerance(outputs: np.ndarray, *, span: float, rounding: float, is_probability: bool) -> float:
    """How far rounding may move these outputs, in another batch or on another machine.

    `span` is the range of the model's outputs elsewhere, and `rounding` the relative error of the
    precision that it returns.
    """
    span = max(span, np.ptp(outputs))
    size = 1.0 if is_probability else abs(outputs).max()
    # The model may compute in single precision, whatever it returns, and that error grows with
    # the outputs' size. The cap keeps the tolerance small beside the outputs' range, even
    # when a large constant is added to them all.
    from_the_size = min(SHARE_OF_SIZE * size, LARGEST_SHARE_OF_SPAN * span)
    last_digits = max(4 * rounding, DOUBLE_ROUNDING) * size
    return SHARE_OF_SPAN * span + from_the_size + last_digits


def unlike_parts(outputs: np.ndarray) -> list[np.ndarray]:
    """Positions in up to three batches, split by output so that each is unlike the whole."""
    order = np.argsort(outputs)[::-1]
    return [part for part in np.split(order, [1, len(order) // 3 + 1]) if len(part)]


def refuse_unsteady(
    ask: Callable[[np.ndarray], np.ndarray],
    outputs: np.ndarray,
    *,
    parts: list[np.ndarray],
    by_chance: float,
    by_batch: float,
) -> float:
    """Ask about some items again, in the same batch and in others.

    `ask` takes positions among the items, and gave `outputs` for all of them at once. An output
    may move `by_chance` if the same batch is sent again, and `by_batch` in another batch. The
    result is the most that one did move in another batch.
    """
    allowed = np.full(len(outputs), by_chance)
    if 0 <= outputs.min() and outputs.max() <= 1:
        # Where a model is sure, its randomness shows only in the relative change of a probability.
        allowed = allowed.clip(max=SHARE_OF_A_PROBABILITY * outputs + DOUBLE_ROUNDING)
    if (abs(ask(np.arange(len(outputs))) - outputs) > allowed).any():
        raise ValueError(
            "The model gives different outputs for the same batch. Turn off its randomness, such "
            "as dropout, by putting a network in evaluation mode."
        )
    in_parts = np.hstack([ask(part) for part in parts])
    moved = float(abs(in_parts - outputs[np.hstack(parts)]).max())
    if moved > by_batch:
        raise ValueError(
            f"The model's output for a row depends on the other rows in its batch, by {moved:.3g}, "
            "so masked copies would change each other. Fit any scaling or ranking beforehand, make "
            "it ignore any padding, and put a network in evaluation mode."
        )
    return moved
