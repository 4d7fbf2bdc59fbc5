"""The paper's difficulty functions: how hard is this row's similarity to predict?

A row with twice the difficulty gets an interval twice as wide. Any positive guess keeps the
coverage, and a good one makes the intervals narrower on average. The paper compares five ways to
guess. The plainest, `baseline`, gives every row the same, and has nothing to do with the baseline
row. `knn` calls a row hard if it is far from the training rows; `knn_std` is a variant outside that
comparison. Two others read an explanation as a prediction: they take the sum of its values for
log-odds, and turn that into a probability with the logistic function.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import ThreadpoolController

from cpshap.similarity import cosine

FLOOR = 0.01  # Added so that no difficulty is zero, as in the paper's library, crepes.
GAMMA = 1.0  # Added to the KNN difficulties. The larger it is, the more alike all rows are.
K = 25  # Their number of neighbours.
_LIBRARIES = ThreadpoolController()


def prob_diff(values: np.ndarray, probability: np.ndarray, floor: float = FLOOR) -> np.ndarray:
    """Eq. 19: the gap between the model's probability and the logistic of the summed values."""
    return abs(expit(values.sum(axis=1)) - probability) + floor


def exp_prob(values: np.ndarray, floor: float = FLOOR) -> np.ndarray:
    """Eq. 18: how close the logistic of the summed values is to one half."""
    return 0.5 - abs(expit(values.sum(axis=1)) - 0.5) + floor


def sim_to_null(values: np.ndarray, null_values: np.ndarray, floor: float = FLOOR) -> np.ndarray:
    """Eq. 20: how unlike the explanation of the all-masked row each explanation is."""
    return 1 - abs(cosine(null_values[None], values)) + floor


@dataclass(frozen=True)
class Neighbours:
    """The training rows and their similarities, for the two KNN difficulties."""

    inputs: np.ndarray
    targets: np.ndarray
    k: int = K
    gamma: float = GAMMA

    def knn(self, inputs: np.ndarray) -> np.ndarray:
        """Eq. 8: gamma plus the summed distance to the k nearest rows, over its training median."""
        distance, _ = self._measure(inputs)
        typical_distance, _ = self._typical
        return self.gamma + distance / typical_distance

    def knn_std(self, inputs: np.ndarray) -> np.ndarray:
        """Eq. 13: gamma plus the spread of their similarities, over its training median."""
        _, spread = self._measure(inputs)
        _, typical_spread = self._typical
        return self.gamma + spread / typical_spread

    @cached_property
    def _index(self) -> NearestNeighbors:
        return NearestNeighbors().fit(self.inputs)

    @cached_property
    def _typical(self) -> tuple[float, float]:
        """The typical distance and the typical spread among the training rows."""
        # A training row's nearest neighbour is the row itself, which is skipped.
        distance, spread = self._measure(self.inputs, skip=int(len(self.inputs) > 1))
        return _typical_size(distance), _typical_size(spread)

    def _measure(self, inputs: np.ndarray, skip: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each row's summed distance to its neighbours, and the spread of their similarities."""
        k = min(self.k + skip, len(self.inputs))
        with _LIBRARIES.limit(limits=1, user_api="openmp"):  # More would hang a later fork.
            nearest = self._index.kneighbors(inputs, k, return_distance=False)[:, skip:]
        # The search's own distances are not used: its rounding puts duplicates slightly apart.
        distances = [np.linalg.norm(self.inputs[which] - inputs, axis=1) for which in nearest.T]
        targets = self.targets[nearest]
        # Subtracting one of the similarities gives equal ones a spread of exactly zero.
        spread = (targets - targets[:, :1]).std(axis=1)
        return np.sum(distances, axis=0), spread


def _typical_size(sizes: np.ndarray) -> float:
    """The median. Where most rows are duplicates it is zero, and the mean or 1 is used instead."""
    return float(np.median(sizes) or np.mean(sizes) or 1)


@dataclass(frozen=True)
class Case:
    """All that a difficulty function may look at."""

    inputs: np.ndarray
    """The rows as standardised numbers."""
    values: np.ndarray
    """Their fast Shapley values."""
    probability: np.ndarray
    """The black box's outputs, which in the paper are probabilities."""
    null_values: np.ndarray
    """FastSHAP's explanation of the all-masked row. With another explainer, zeros."""
    neighbours: Neighbours
    """The training rows, with the methods `knn(inputs)` and `knn_std(inputs)`."""
    floor: float = FLOOR
    """A small constant that keeps a difficulty above zero."""
    predicted: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The similarity that the regressor predicts for each row."""


Difficulty = Callable[[Case], ArrayLike]  # It returns one positive number for each row.
PAPER_METHODS = ("baseline", "knn", "prob_diff", "exp_prob", "sim_to_null")  # Those of Table 1.
DIFFICULTIES: dict[str, Difficulty] = {
    "baseline": lambda case: np.ones(len(case.values)),
    "knn": lambda case: case.neighbours.knn(case.inputs),
    "knn_std": lambda case: case.neighbours.knn_std(case.inputs),
    "prob_diff": lambda case: prob_diff(case.values, case.probability, case.floor),
    "exp_prob": lambda case: exp_prob(case.values, case.floor),
    "sim_to_null": lambda case: sim_to_null(case.values, case.null_values, case.floor),
}


def difficulty_of(case: Case, difficulty: str | Difficulty) -> np.ndarray:
    """Each row's difficulty, by one of `DIFFICULTIES` or by a function of your own."""
    if not callable(difficulty) and difficulty not in DIFFICULTIES:
        raise ValueError(f"Unknown difficulty {difficulty!r}: choose from {list(DIFFICULTIES)}.")
    function = difficulty if callable(difficulty) else DIFFICULTIES[difficulty]
    # It gets copies, since a function might change them.
    copies = {name: part.copy() for name, part in vars(case).items() if hasattr(part, "copy")}
    found = np.asarray(function(replace(case, **copies)), float)
    if found.shape != (len(case.values),):
        raise ValueError(f"`difficulty` returned shape {found.shape} for {len(case.values)} rows.")
    return found
