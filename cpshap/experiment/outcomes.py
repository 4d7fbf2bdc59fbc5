"""The methods on one split: the paper's through `cpshap.method`, and ours through the toolkit."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from cpshap.coalitions import BaselineGame, Game
from cpshap.conformal import Forecast
from cpshap.coverage import Trial
from cpshap.datasets import Splits
from cpshap.difficulty import Difficulty, difficulty_of
from cpshap.game import TableGame, TreeGame, masking_game
from cpshap.method import Method
from cpshap.shapley import reference_values
from cpshap.similarity import cosine, measure

if TYPE_CHECKING:
    from cpshap.explainer import ConformalExplainer

CONFIDENCE = 0.95


class Outcome(NamedTuple):
    """What a method gave for the test rows."""

    name: str
    values: np.ndarray
    true_values: np.ndarray
    output: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    trial: Trial
    # Processor time. A method does not pay for the training that it shares with an earlier one.
    added_fit_seconds: float
    explain_seconds: float
    reference_seconds: float


class Stopwatch:
    def __init__(self) -> None:
        self.last = time.thread_time()

    def lap(self) -> float:
        """The processor seconds since the last lap."""
        started, self.last = self.last, time.thread_time()
        return self.last - started


def by_the_paper(
    splits: Splits, model: object, seed: int, difficulties: Mapping[str, str | Difficulty]
) -> Iterator[Outcome]:
    """FastSHAP and the regressor are trained once, and each difficulty gets a calibration."""
    watch = Stopwatch()
    game = paper_game(model, splits.train)
    true_values = reference_values(game, splits.test, seed)
    reference_seconds = watch.lap()
    method = Method(game, seed).fit(splits.train)
    calibration_values = reference_values(game, splits.calibration, seed)
    for name, difficulty in difficulties.items():
        method.calibrate(splits.calibration, difficulty, true_values=calibration_values)
        fit_seconds = watch.lap()
        found = method.explain(splits.test, CONFIDENCE)
        explain_seconds = watch.lap()
        case = method.case(splits.test)
        assert method.calibration is not None
        forecast = Forecast(case.predicted, difficulty_of(case, difficulty))
        yield Outcome(
            name=name,
            values=found.values,
            true_values=true_values,
            output=case.probability,
            lower=found.lower,
            upper=found.upper,
            trial=Trial(method.calibration, forecast, cosine(found.values, true_values)),
            added_fit_seconds=fit_seconds,
            explain_seconds=explain_seconds,
            reference_seconds=reference_seconds,
        )
        watch.lap()


def paper_game(model: object, rows: pd.DataFrame) -> Game:
    """The paper's game of a classifier: a masked feature is 0, the standardised rows' mean.

    Trees are compiled, which gives the same worths far sooner.
    """
    game = masking_game(model, rows, baseline=0.0)
    if isinstance(game, TreeGame):
        return game
    return BaselineGame(partial(_predict, game, rows.columns), np.zeros(rows.shape[1]))


def _predict(game: TableGame, columns: pd.Index, cells: np.ndarray) -> np.ndarray:
    return game.predict(pd.DataFrame(cells, columns=columns, copy=False))


def by_the_toolkit(
    splits: Splits, model: object, seed: int, methods: Sequence[str], **options: object
) -> Iterator[Outcome]:
    """Later methods reuse what the first has computed. `options` go to `ConformalExplainer`."""
    watch = Stopwatch()
    explainer = fit_explainer(splits, model, methods[0], seed, **options)
    fit_seconds = watch.lap()
    true_values = explainer.reference(splits.test)
    reference_seconds = watch.lap()
    for name in methods:
        if name != explainer.method:
            explainer = explainer.with_method(name)
            fit_seconds = watch.lap()
        result = explainer.explain(splits.test)
        explain_seconds = watch.lap()
        true_similarity = measure(explainer.similarity)(result.values, true_values)
        yield Outcome(
            name=name,
            values=result.values,
            true_values=true_values,
            output=result.output,
            lower=result.lower,
            upper=result.upper,
            trial=Trial(explainer.calibration_, explainer.forecast(splits.test), true_similarity),
            added_fit_seconds=fit_seconds,
            explain_seconds=explain_seconds,
            reference_seconds=reference_seconds,
        )
        watch.lap()


def make_explainer(model: object, method: str, seed: int, **options: Any) -> "ConformalExplainer":
    """The experiment's settings, then `options`. Zero is the training mean after standardising."""
    from cpshap.explainer import ConformalExplainer  # Only now: the paper's methods need none.

    usual: dict[str, Any] = {"steps": False, "progress": False, "random_state": seed}
    usual["trust_reference"] = True  # The paper takes its sampled reference for the true values.
    usual |= {} if "background" in options else {"baseline": 0.0}
    return ConformalExplainer(model, method=method, **usual | options)


def fit_explainer(
    splits: Splits, model: object, method: str = "baseline", seed: int = 0, **options: object
) -> "ConformalExplainer":
    """An explainer in the paper's game, fitted and calibrated. `options` go to its constructor."""
    explainer = make_explainer(model, method, seed, **options)
    return explainer.fit(splits.train).calibrate(splits.calibration)
