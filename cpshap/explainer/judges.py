"""Judges predict how similar a fast explanation is to the reference, and how hard that is."""

from dataclasses import dataclass

import numpy as np
import xgboost
from scipy.special import expit

from cpshap.approximators import probe
from cpshap.approximators.observation import Estimate, Observation
from cpshap.conformal import Forecast
from cpshap.difficulty import FLOOR, Case, Difficulty, Neighbours, difficulty_of
from cpshap.regressor import Parameters, predict, regressor_inputs, train_regressor
from cpshap.similarity import cosine, direction, to_angle

CENTRE_ROUNDS = 150
CENTRE_BOOSTER: Parameters = {
    "max_depth": 5,
    "eta": 0.08,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "min_child_weight": 5,
    "max_bin": 64,
}
ERROR_ROUNDS = 100
ERROR_BOOSTER: Parameters = {
    **CENTRE_BOOSTER,
    "max_depth": 3,
    "objective": "reg:gamma",
    "min_child_weight": 30,
}
FOLDS = 4
# Below 1, hard rows get a little less than their share, which buys narrower intervals on average.
DIFFICULTY_POWER = 0.7
SMALLEST_ANGLE = 1e-4


@dataclass(frozen=True)
class PaperJudge:
    """The paper's regressor, with one of its difficulty functions or the user's."""

    regressor: xgboost.Booster
    difficulty: str | Difficulty
    null_values: np.ndarray
    neighbours: Neighbours
    log_odds: bool
    floor: float = FLOOR

    def rate(self, observed: Observation, estimate: Estimate) -> Forecast:
        inputs = regressor_inputs(observed.inputs, estimate.values, observed.output)
        case = Case(
            inputs=observed.inputs,
            values=estimate.values,
            probability=expit(observed.output) if self.log_odds else observed.output,
            predicted=predict(self.regressor, inputs),
            null_values=self.null_values,
            neighbours=self.neighbours,
            floor=self.floor,
        )
        return Forecast(case.predicted, difficulty_of(case, self.difficulty))


def rich_features(observed: Observation, estimate: Estimate, ridge: float) -> np.ndarray:
    """The row, the explanation's length and direction, and its misfit to the probe, if any."""
    length = np.linalg.norm(estimate.values, axis=1)
    heading = direction(estimate.values)
    columns = [
        observed.inputs,
        heading,
        length,
        observed.output,
        abs(estimate.error_hints),
        abs(heading.sum(axis=1)),
        abs(heading).sum(axis=1),
        abs(heading).max(axis=1),
        np.linalg.norm(observed.inputs, axis=1),
    ]
    if len(observed.probe):
        columns.append(probe.misfit(estimate.values, observed, ridge))
    return np.column_stack(columns).astype(np.float32)


@dataclass(frozen=True)
class LearnedJudge:
    """Predict the angle, then learn the size of that prediction's out-of-fold errors.

    It works on plain arrays, so on any game: `judge(features)` gives a `Forecast`.
    """

    centres: list[xgboost.Booster]
    errors: xgboost.Booster
    power: float = DIFFICULTY_POWER
    ridge: float = probe.RIDGE

    @classmethod
    def train(cls, features: np.ndarray, true_similarity: np.ndarray) -> "LearnedJudge":
        """`features` describe each item and its fast values."""
        angle = to_angle(true_similarity)
        fold = np.random.default_rng(0).permutation(len(angle)) % FOLDS
        centres = []
        out_of_fold = np.empty(len(angle))
        for held_out in (fold == index for index in np.unique(fold)):
            rest = ~held_out if len(angle) > 1 else held_out
            centres.append(
                train_regressor(features[rest], angle[rest], CENTRE_ROUNDS, CENTRE_BOOSTER)
            )
            out_of_fold[held_out] = predict(centres[-1], features[held_out])
        error = abs(angle - out_of_fold) + SMALLEST_ANGLE
        inputs = np.column_stack([features, out_of_fold])
        return cls(centres, errors=train_regressor(inputs, error, ERROR_ROUNDS, ERROR_BOOSTER))

    def __call__(self, features: np.ndarray) -> Forecast:
        centre = np.mean([predict(booster, features) for booster in self.centres], axis=0)
        error = predict(self.errors, np.column_stack([features, centre.astype(np.float32)]))
        return Forecast(centre, error**self.power, angular=True)

    def rate(self, observed: Observation, estimate: Estimate) -> Forecast:
        return self(rich_features(observed, estimate, self.ridge))


@dataclass(frozen=True)
class QuantileJudge:
    """Conformalised quantile regression of the angle, in the form that scales the band."""

    quantiles: xgboost.Booster
    floor: float = 0.01  # Keeps the score finite where the two quantiles cross or touch.
    ridge: float = probe.RIDGE

    @classmethod
    def train(
        cls, features: np.ndarray, similarity: np.ndarray, confidence: float
    ) -> "QuantileJudge":
        parameters: Parameters = {
            **CENTRE_BOOSTER,
            "objective": "reg:quantileerror",
            "quantile_alpha": np.array([1 - confidence, 1 + confidence]) / 2,
            "min_child_weight": 30,
        }
        return cls(train_regressor(features, to_angle(similarity), CENTRE_ROUNDS, parameters))

    def rate(self, observed: Observation, estimate: Estimate) -> Forecast:
        low, high = predict(self.quantiles, rich_features(observed, estimate, self.ridge)).T
        return Forecast((low + high) / 2, np.maximum((high - low) / 2, self.floor), angular=True)


@dataclass(frozen=True)
class ProbeJudge:
    """Untrained: the angle by which the probe would correct the values."""

    floor: float = 0.05
    ridge: float = probe.RIDGE

    def rate(self, observed: Observation, estimate: Estimate) -> Forecast:
        corrected = probe.corrected(estimate.values, observed, self.ridge)
        angle = to_angle(cosine(estimate.values, corrected)) + self.floor
        return Forecast(angle, angle, angular=True)


Judge = PaperJudge | LearnedJudge | QuantileJudge | ProbeJudge
