"""The outputs that a model has given lately, by a hash of the row that it was sent."""

from typing import NamedTuple

import numpy as np

LONGEST_RUN = 2**20
CAPACITY = 2**23  # Outputs, at 16 bytes each. Beyond this the oldest are forgotten.


class Run(NamedTuple):
    keys: np.ndarray  # Sorted.
    outputs: np.ndarray


class Memo:
    """A dictionary from hashes to numbers, for whole arrays at a time.

    Python's own would take six times the memory. This one is a list of sorted runs, oldest first.
    Runs of about equal length are merged, so that there are never many to search.
    """

    def __init__(self) -> None:
        self._runs: list[Run] = []

    def recall(self, keys: np.ndarray) -> np.ndarray:
        """The output for each key, or NaN if it is unknown."""
        outputs = np.full(len(keys), np.nan)
        for run in self._runs:
            places = np.searchsorted(run.keys, keys).clip(max=len(run.keys) - 1)
            is_here = run.keys[places] == keys
            outputs[is_here] = run.outputs[places[is_here]]
        return outputs

    def add(self, keys: np.ndarray, outputs: np.ndarray) -> None:
        if not len(keys):
            return
        runs = self._runs
        while runs and len(runs[-1].keys) <= min(2 * len(keys), LONGEST_RUN - len(keys)):
            last = runs.pop()
            keys = np.concatenate([last.keys, keys])
            outputs = np.concatenate([last.outputs, outputs])
        order = np.argsort(keys, kind="stable")
        runs.append(Run(keys[order], outputs[order]))
        while sum(len(run.keys) for run in runs[1:]) > CAPACITY:
            runs.pop(0)
