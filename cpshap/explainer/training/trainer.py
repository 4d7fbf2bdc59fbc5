"""From the name of a method to its trained parts. A part that methods share is trained once."""

from functools import cached_property

import numpy as np
import xgboost

from cpshap.approximators.observation import Observation
from cpshap.approximators.own import OwnExplainer
from cpshap.approximators.probe import RIDGE
from cpshap.difficulty import Neighbours
from cpshap.explainer import judges
from cpshap.explainer.judged import JudgedApproximator
from cpshap.explainer.methods import TRAINED_METHODS, ApproximatorKind, Method, check_method
from cpshap.explainer.settings import Settings
from cpshap.explainer.sizing import (
    STRICT_THRESHOLD,
    Demand,
    growing_surrogates,
    most_training_calls,
)
from cpshap.explainer.training import approximators
from cpshap.explainer.training.approximators import TrainedApproximator
from cpshap.explainer.training.data import TrainingData
from cpshap.game.surrogate import Surrogate
from cpshap.regressor import regressor_inputs, train_regressor
from cpshap.similarity import measure

CALIBRATION_ROWS = 200  # A guess, for sizing the surrogate.
TRAIN = {
    "fastshap": approximators.fastshap,
    "guided": approximators.guided,
    "kernel": approximators.kernel,
}


class Trainer:
    """It trains nothing until it is asked for a method."""

    def __init__(self, data: TrainingData, settings: Settings) -> None:
        self.data = data
        self.measure = measure(settings.similarity)
        self.own_explainer = None
        if settings.explainer is not None:
            self.own_explainer = OwnExplainer(settings.explainer)
        self.own_difficulty = settings.difficulty
        self._approximators: dict[ApproximatorKind, TrainedApproximator] = {}
        self._paper_regressors: dict[ApproximatorKind, xgboost.Booster] = {}

    @cached_property
    def surrogate(self) -> Surrogate:
        """Nothing tells what it will be asked, so it is sized for as many rows as `fit` has."""
        data = self.data
        n_calibration_rows = min(len(data.rows), CALIBRATION_ROWS)
        n_rows = len(data.rows) + n_calibration_rows
        demand = Demand(
            STRICT_THRESHOLD, n_rows, n_references=n_calibration_rows, n_stepping=n_rows
        )
        most_calls = most_training_calls(len(data.rows))
        *_, last = growing_surrogates(
            data.game, data.codebook, demand, data.reference.seed, most_calls
        )
        return last.game.surrogate

    def train(self, name: str, confidence: float) -> JudgedApproximator | None:
        """The method's step zero. The user's own `explainer` and `difficulty` replace its parts.

        `adaptive` has no step zero, unless the user's own `explainer` gives it one.
        """
        if check_method(name) in TRAINED_METHODS:
            return self._train(TRAINED_METHODS[name], confidence)
        if self.own_explainer is None:
            if self.own_difficulty is not None:
                raise ValueError(
                    f"The method {name!r} has no trained judge to take a `difficulty`."
                )
            return None
        if self.own_difficulty is not None:
            return self._train(TRAINED_METHODS["baseline"], confidence)
        # The user's values, under a judge that needs no training either.
        return JudgedApproximator(
            encode=self.data.encode,
            probe=self.data.probe,
            approximator=self.own_explainer,
            judge=judges.ProbeJudge(),
            idle=np.zeros(self.data.games[0].n_features, bool),
        )

    def _train(self, method: Method, confidence: float) -> JudgedApproximator:
        if self.own_explainer is not None:
            method = method._replace(approximator="own")
        observed = self.data.with_probe if method.has_probe else self.data.without_probe
        trained = self._approximator(method.approximator)
        return JudgedApproximator(
            encode=self.data.encode,
            probe=observed.probe,
            approximator=trained.approximator,
            judge=self._judge(method, trained, observed.take(trained.example_rows), confidence),
            idle=trained.idle,
        )

    def _approximator(self, kind: ApproximatorKind) -> TrainedApproximator:
        if kind not in self._approximators:
            if self.own_explainer is not None:
                self._approximators[kind] = approximators.own(self.data, self.own_explainer)
            else:
                self._approximators[kind] = TRAIN[kind](self.data)
        return self._approximators[kind]

    def _judge(
        self, method: Method, trained: TrainedApproximator, examples: Observation, confidence: float
    ) -> judges.Judge:
        estimate = trained.example_estimate
        similarity = self.measure(estimate.values, self.data.reference_values[trained.example_rows])
        if self.own_difficulty is None and method.judge in ("learned", "quantile"):
            features = judges.rich_features(examples, estimate, RIDGE)
            if method.judge == "learned":
                return judges.LearnedJudge.train(features, similarity)
            return judges.QuantileJudge.train(features, similarity, confidence)
        if method.approximator not in self._paper_regressors:
            inputs = regressor_inputs(examples.inputs, estimate.values, examples.output)
            self._paper_regressors[method.approximator] = train_regressor(inputs, similarity)
        return judges.PaperJudge(
            regressor=self._paper_regressors[method.approximator],
            difficulty=method.judge if self.own_difficulty is None else self.own_difficulty,
            null_values=trained.null_values,
            neighbours=Neighbours(examples.inputs, similarity),
            log_odds=self.data.games[0].predict.output.noun == "log-odds",
        )
