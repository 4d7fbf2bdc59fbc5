"""What older files did differently, as subclasses of today's parts.

`upgrade` is the migration from format version 3. It also meets these parts, since version 3 could
save an explainer from a file of version 1 or 2 again.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import xgboost
from scipy.special import logit

from cpshap.approximators.growing import GrowingSample, OrderSession
from cpshap.approximators.steps import Probe, Session, Step
from cpshap.coalitions import Game, Items
from cpshap.conformal import Calibration, Forecast
from cpshap.engine.explanations import Quality
from cpshap.engine.limits import Evidence, Limits, Trace
from cpshap.engine.walk import RatedValues
from cpshap.game.answers import Read
from cpshap.game.choosing import OutputChooser
from cpshap.game.outputs import Output
from cpshap.game.surrogate_trees import Trees
from cpshap.similarity import Measure

VERSION_1_CUT = 1e-12
ONE_PASS_ERROR = 1.5


def upgrade(tag: str, stored: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A stored part's tag and fields, as they are today."""
    match tag:
        case "training rows" if "everything" in stored:  # It also had three subsets.
            stored = {"hashes": stored["everything"]}
        case "growing sample":
            if stored.pop("has_proportional_errors", False):
                tag = "growing sample of version 2"
        case "surrogate" if "booster" in stored:  # There was only one kind.
            stored["imitator"] = Trees(stored.pop("booster"), stored.pop("category_ranks"))
        case "difference sample" if "first_orders" in stored:  # Every draw was an order.
            stored["first_draws"] = stored.pop("first_orders")
            stored["last_draws"] = stored.pop("last_orders")
        case "trace":
            stored = vars(trace_of(**stored))
        case "evidence":
            stored = vars(evidence_of(**stored))
        case "limits":
            if stored.pop("has_older_intervals", False):
                tag = "limits of version 2"
                stored["evidence"] = stored["evidence"] or no_evidence()
        case "state":
            stored["settings"].setdefault("players", None)
    return tag, stored


def trace_of(
    doubts: np.ndarray,
    similarities: np.ndarray,
    calls: np.ndarray | None = None,
    bar_scores: np.ndarray | None = None,
) -> Trace:
    """Scores of NaN make the error bars infinite."""
    return Trace(
        doubts=doubts,
        similarities=similarities,
        calls=np.zeros(doubts.shape, int) if calls is None else calls,
        bar_scores=np.full(doubts.shape, np.nan) if bar_scores is None else bar_scores,
    )


def evidence_of(
    first_step: Calibration,
    lowest_similarity: np.ndarray,
    trace: Trace | None,
    first_bar_scores: np.ndarray | None = None,
) -> Evidence:
    return Evidence(
        first_step=first_step,
        lowest_similarity=lowest_similarity,
        trace=trace or trace_of(np.zeros((0, 1)), np.zeros((0, 1))),
        first_bar_scores=np.zeros(0) if first_bar_scores is None else first_bar_scores,
    )


def no_evidence() -> Evidence:
    """Over a background, version 2 kept nothing about single calibration rows."""
    nothing = np.zeros(0)
    return evidence_of(Calibration(Forecast(nothing, nothing), nothing), nothing, trace=None)


@dataclass(frozen=True)
class LimitsOfVersion2(Limits):
    """Under a threshold, their intervals are the step's own, and may reach below it."""

    def at(self, confidence: float) -> Self:
        if confidence != self.confidence and not len(self.evidence.lowest_similarity):
            raise ValueError(
                f"It was saved for a `confidence` of {self.confidence}: call `calibrate`."
            )
        return super().at(confidence)

    def can_reach(self, threshold: float, measure: Measure) -> bool:
        return True

    def quality(self, rated: RatedValues, threshold: float | None, least: float) -> Quality:
        if threshold is None or self.rule is None:
            return super().quality(rated, None, least)
        lower = self.rule.lower(rated.doubt).clip(min=least)
        return Quality(rated.forecast.similarity.clip(lower, 1), lower, np.ones(len(lower)))

    def if_cut_short(self, rated: RatedValues, threshold: float, least: float) -> Quality:
        """There may be no trace to bound it by, so nothing is claimed."""
        lowest = np.full(len(rated.which), least)
        return Quality(lowest, lowest, upper=np.ones(len(lowest)))

    def bar_multiplier(self, threshold: float | None) -> float:
        return np.inf


@dataclass(frozen=True)
class SampleOfVersion2(GrowingSample):
    """It was calibrated with the errors of one pass in proportion to the values."""

    def start(
        self, game: Game, items: Items, prior: np.ndarray | None = None, probe: Probe | None = None
    ) -> Session:
        if game.n_stand_ins > 1:
            return _ProportionalSession(self, game, items)
        return super().start(game, items, prior, probe)


class _ProportionalSession(OrderSession):
    def take_step(self, which: np.ndarray, index: int) -> Step:
        values, errors = super().take_step(which, index)
        if self.sizes[index] == 1:
            errors = ONE_PASS_ERROR * abs(values) / np.sqrt(self.batch.n_stand_ins)
        return Step(values, errors)


class ChooserOfVersion3(OutputChooser):
    """It read scores by position, and let the sample decide whether probabilities sum to 1."""

    VERSION = 3

    def names_in(self, raw: object) -> list[Any]:
        return []

    def by_logarithm(self, output: Output) -> Output:
        width = self.found.shape[1]
        if width > 1 and self.sums_to_one():
            return replace(output, read=partial(_rescaled, output.read, np.log, 0))
        read = partial(_rescaled, output.read, logit, 0)
        return replace(output, read=read, is_one_against_all=width > 1)


class ChooserOfVersion2(ChooserOfVersion3):
    """It took whatever `predict_proba` returns for probabilities, and matched margins loosely."""

    VERSION = 2

    def probabilities_or_raw_scores(self, output: Output) -> Output:
        return output

    def are_the_probabilities(self, numbers: np.ndarray) -> bool:
        return np.allclose(numbers, self.found, atol=1e-5)


class ChooserOfVersion1(ChooserOfVersion2):
    """It cut the probabilities to get finite log-odds, except for a plain XGBoost classifier."""

    VERSION = 1

    def by_margin(self, output: Output) -> Output | None:
        if type(self.model) is xgboost.XGBClassifier and self.model.objective == "binary:logistic":
            return super().by_margin(output)
        return replace(output, read=partial(_rescaled, output.read, np.log, VERSION_1_CUT))


CHOOSERS = {
    chooser.VERSION: chooser
    for chooser in (ChooserOfVersion1, ChooserOfVersion2, ChooserOfVersion3, OutputChooser)
}


def _rescaled(read: Read, scale: np.ufunc, cut: float, raw: object, n_rows: int) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return scale(read(raw, n_rows).clip(cut, 1 - cut))
