"""What is known about rows without their reference values, and an approximator's estimate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Observation:
    positions: np.ndarray  # Of the rows, in their game.
    inputs: np.ndarray  # The encoded rows.
    differs: np.ndarray  # Which features are not every stand-in's.
    output: np.ndarray
    base: np.ndarray
    probe: np.ndarray  # One coalition of each probed pair, shaped (pairs, features).
    probed: np.ndarray  # The worths of those, then of their complements.

    @property
    def total(self) -> np.ndarray:
        """What each row's values must sum to."""
        return self.output - self.base

    @cached_property
    def contrasts(self) -> np.ndarray:
        """v(S) - v(not S) for each probed pair, and the total as the last."""
        return np.column_stack([np.subtract(*np.hsplit(self.probed, 2)), self.total])

    @cached_property
    def spread(self) -> np.ndarray:
        """The typical size of a row's contrasts: a unit for its values that costs no more calls."""
        worths = np.column_stack([self.probed, self.output, self.base])
        # The variance of equal numbers can come out as a rounding error, and must be zero.
        variance = np.where(np.ptp(worths, axis=1) > 0, worths.var(axis=1), 0)
        return np.sqrt(np.mean(self.contrasts**2, axis=1) + variance)

    def take(self, which: np.ndarray) -> "Observation":
        by_row = ("positions", "inputs", "differs", "output", "base", "probed")
        return replace(self, **{name: getattr(self, name)[which] for name in by_row})


@dataclass(frozen=True)
class Estimate:
    values: np.ndarray
    error_hints: np.ndarray  # By-products of the approximator, shaped (rows, hints).


class FastApproximator(Protocol):
    """It gives values at once, from what has been observed, with no further model call."""

    def __call__(self, observed: Observation) -> Estimate: ...
