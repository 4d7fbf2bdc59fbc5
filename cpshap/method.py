"""The paper's method from end to end: its Algorithm 1, and the steps before and after it.

A. Alkhatib, H. Boström and U. Johansson, "Estimating Quality of Approximated Shapley Values Using
Conformal Prediction", COPA 2024.

FastSHAP explains a row at once, but it may be wrong. We measure how right it is by the
similarity between its values and the slow, true ones. A regressor learns to predict that
similarity, and conformal prediction turns the prediction into an interval that holds as often as
you ask. A new row then costs one call of the black box, which can be any function:

>>> import numpy as np
>>> from cpshap.coalitions import BaselineGame
>>> from cpshap.method import Method
>>> def black_box(rows):
...     return np.tanh(rows[:, 0] * rows[:, 1] + rows[:, 2])
>>> game = BaselineGame(black_box, baseline=np.zeros(3))
>>> train, calibration, test = np.random.default_rng(0).normal(size=(3, 500, 3))
>>> method = Method(game).fit(train).calibrate(calibration)
>>> found = method.explain(test, confidence=0.95)

Only to check the intervals do we need the test rows' true values. About 95% of them hold:

>>> from cpshap.shapley import reference_values
>>> from cpshap.similarity import cosine
>>> true_similarity = cosine(found.values, reference_values(game, test))
>>> is_covered = (found.lower <= true_similarity) & (true_similarity <= found.upper)
>>> bool(0.9 < is_covered.mean() < 0.99)
True
"""

from typing import NamedTuple, Self

import numpy as np

from cpshap.coalitions import Game, Items
from cpshap.conformal import Calibration, Forecast
from cpshap.difficulty import Case, Difficulty, Neighbours, difficulty_of
from cpshap.fastshap import train_fastshap
from cpshap.regressor import predict, regressor_inputs, train_regressor
from cpshap.shapley import reference_values
from cpshap.similarity import cosine


class Explanation(NamedTuple):
    """Fast values for some rows, and how far to trust each row's."""

    values: np.ndarray
    """FastSHAP's, shaped (rows, features)."""
    predicted: np.ndarray
    """Their predicted similarity to the true values."""
    lower: np.ndarray
    """The lower end of the interval for that similarity."""
    upper: np.ndarray
    """Its upper end."""


class Method:
    """Call `fit`, `calibrate` and `explain`, each on rows that the steps before it have not seen.

    Rows are a table of numbers, standardised as in the paper. `seed` fixes every random choice.
    """

    def __init__(self, game: Game, seed: int = 0) -> None:
        self.game = game
        self.seed = seed
        self.calibration: Calibration | None = None

    def fit(self, rows: Items) -> Self:
        """Train FastSHAP, and then the regressor that predicts its similarity to the truth.

        Both learn from the same rows. That may flatter FastSHAP, but calibration corrects for it.
        """
        self.fastshap = train_fastshap(self.game, rows, self.seed)
        values = self.fastshap.explain(self.game, rows)
        similarity = cosine(values, reference_values(self.game, rows, self.seed))
        inputs = regressor_inputs(rows, values, self.game.output(rows))
        self.regressor = train_regressor(inputs, similarity)
        self.neighbours = Neighbours(np.array(rows, float), similarity)  # For the KNN difficulty.
        self.columns = list(getattr(rows, "columns", ()))
        self.calibration = None  # An earlier one would no longer hold.
        return self

    def calibrate(
        self,
        rows: Items,
        difficulty: str | Difficulty = "baseline",
        true_values: np.ndarray | None = None,
    ) -> Self:
        """Score the regressor's errors. A row's score is its error over its difficulty.

        `difficulty` is a function of a `Case`, or the name of one of the paper's. The default is 1
        for every row. Call this again to try another, and pass the rows' `true_values` so that they
        are computed only once.
        """
        if true_values is None:
            true_values = reference_values(self.game, rows, self.seed)
        case = self.case(rows)
        if np.shape(true_values) != case.values.shape:
            raise ValueError(f"`true_values` must be shaped {case.values.shape}, like the rows.")
        forecast = Forecast(case.predicted, difficulty_of(case, difficulty))
        self.calibration = Calibration(forecast, true_similarity=cosine(case.values, true_values))
        self.difficulty = difficulty
        return self

    def explain(self, rows: Items, confidence: float = 0.95) -> Explanation:
        """Each interval is the predicted similarity, give or take a margin times the difficulty.

        The margin is the calibration score that a share `confidence` of new rows stay within, if
        they are exchangeable with the calibration rows. No true values are needed here.
        """
        if self.calibration is None:
            raise RuntimeError("Call `fit` and then `calibrate` first.")
        case = self.case(rows)
        forecast = Forecast(case.predicted, difficulty_of(case, self.difficulty))
        lower, upper = forecast.interval(self.calibration.margin(confidence), bounds=(-1, 1))
        return Explanation(case.values, case.predicted, lower, upper)

    def case(self, rows: Items) -> Case:
        """All that is cheap to know about these rows, which is what a difficulty may look at."""
        if not hasattr(self, "regressor"):
            raise RuntimeError("Call `fit` first.")
        if self.columns and list(getattr(rows, "columns", self.columns)) != self.columns:
            raise ValueError(f"The columns must be those of `fit`, in order: {self.columns}.")
        output = self.game.output(rows)
        values = self.fastshap.explain(self.game, rows, output)
        baseline = np.broadcast_to(self.game.baseline, self.game.n_features)
        return Case(
            inputs=np.asarray(rows, float),
            values=values,
            probability=output,
            predicted=predict(self.regressor, regressor_inputs(rows, values, output)),
            null_values=self.fastshap.null_values(baseline),
            neighbours=self.neighbours,
        )
