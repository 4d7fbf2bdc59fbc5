"""`ConformalExplainer`: fast Shapley values for one model, with a guarantee on their quality."""

import copy
import os
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import IO, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cpshap.approximators.difference import DifferenceSample
from cpshap.calls.cache import FilePath, check_cache
from cpshap.calls.ledger import Ledger, working
from cpshap.calls.progress import counting_calls
from cpshap.coalitions import batches
from cpshap.conformal import Calibration, Forecast, check_confidence
from cpshap.difficulty import Case
from cpshap.engine import Engine, Explanations, Limits
from cpshap.engine.core import ITEMS_A_BATCH, check_threshold
from cpshap.explainer.evaluation import report_on
from cpshap.explainer.fitted import Fitted
from cpshap.explainer.groups import Members, members_of, require_calibrated, require_enough
from cpshap.explainer.guards import UsedRows
from cpshap.explainer.promise import Promise
from cpshap.explainer.result import Result, result_of
from cpshap.explainer.saved import archive, pickles
from cpshap.explainer.saved.proofs import ResultProof
from cpshap.explainer.saved.state import State, from_state, to_state
from cpshap.explainer.settings import Settings
from cpshap.explainer.subject import subject_of_rows
from cpshap.explainer.untrained import column_order
from cpshap.explainer.with_surrogate import least_doubt_for
from cpshap.game.masking import TableGame
from cpshap.game.players import NamedPlayers
from cpshap.game.rows import RowsGame
from cpshap.game.xgboost_trees import on_one_thread
from cpshap.reference import ReferenceValues
from cpshap.similarity import Similarity, measure
from cpshap.support.files import atomic_write
from cpshap.support.forms import is_one_row

NOT_FITTED = "Call `fit` first, and then `calibrate`."
USUAL_COSINE = 0.99  # A reference that is not refined for a threshold can judge about this.
SEED_OFFSET_TO_EVALUATE = 3  # Past the seeds of the steps and of the reference.


@dataclass(frozen=True)
class CalibrationRows:
    """The rows of `calibrate`. They are kept so that `with_method` can reuse their reference."""

    game: RowsGame
    reference: ReferenceValues
    members: Members
    threshold: float | None  # If the reference was refined for one.


class ConformalExplainer:
    """Fast Shapley values, each with an interval for its similarity to the slow, true ones.

    For a new row that is exchangeable with the calibration rows, the interval holds the
    similarity with probability at least `confidence`. That is an average over rows, for this
    model and this background.

    Args:
        model: A fitted scikit-learn, XGBoost, LightGBM or CatBoost model or `Pipeline`, or a
            function from rows to outputs. A classifier is explained through `predict_proba`, or
            its `decision_function` if it has none.
        confidence: The coverage to guarantee, strictly between 0 and 1.
        method: `"auto"` takes `"surrogate"` for a black box, and `"best"` for compiled trees or
            your own `explainer` or `difficulty`; `method_` says which. The others are
            `"adaptive"`, which needs no training; the paper's `"baseline"`, `"knn"`, `"prob_diff"`,
            `"exp_prob"` and `"sim_to_null"`; and `"knn_std"`, `"learned"`, `"cqr"`, `"probe"` and
            `"kernel"`.
        similarity: `"cosine"`, `"spearman"` or `"distance"`; agreement on the k largest values by
            size (`"top3"`) or of one sign (`"positive4"`, `"negative4"`); or a function
            `(fast, true)` that gives one number a row, at most 1 and higher when they are closer.
        target_class: The class, or the output column, to explain. With two classes it defaults
            to the second; with more it must be given. `"predicted"` takes each row's own class.
        background: The rows over which a masked feature is averaged, all of them, as in `shap`.
            The default is 100 of the rows given to `fit`, chosen to stand for all of them.
        baseline: In place of a background, the one row, or one number, that stands in for masked
            features, as in the paper. `"mean"` takes each column's mean, or mode if not numeric.
        players: Columns to mask together and to give one value, such as
            `{"contract": ["monthly", "yearly"]}`. An array's columns go by position. These players
            come first in the result, and each other column follows as a player of its own.
        explainer: A function from rows to their fast values, in place of the method's own. Its
            values are returned unchanged, unless `min_similarity` finds them doubtful.
        difficulty: A function from a `Case` to one positive number a row. The paper's judge then
            uses it, in place of the method's own judge.
        log_odds: Explain a classifier's log-odds instead of its probability.
        steps: Under `min_similarity`, give a doubtful row more calls step by step. If False, it
            gets the reference at once, and `calibrate` is quicker.
        reference_coalitions: Make the reference an estimate from this many coalitions a row and
            background row, instead of exact or converged values. The guarantee is then about that.
        trust_reference: Take a sampled reference for the true values, as the paper does. By
            default its standard error counts against each row, and it is refined where needed.
        cache: The path of a file that keeps the model's outputs, as in `cpshap.explain`. A method
            that fails can then be called again, and `calibrate` finds what `evaluate` paid for.
        random_state: The seed. No global random state is read or changed.
        progress: Show progress bars, and a count of model calls during any long call.
    """

    def __init__(
        self,
        model: object,
        confidence: float = 0.95,
        *,
        method: str = "auto",
        similarity: str | Similarity = "cosine",
        target_class: object = None,
        background: object = None,
        baseline: object = None,
        players: NamedPlayers | None = None,
        explainer: Callable[[Any], Any] | None = None,
        difficulty: Callable[[Case], np.ndarray] | None = None,
        log_odds: bool = False,
        steps: bool = True,
        reference_coalitions: int | None = None,
        trust_reference: bool = False,
        cache: FilePath | None = None,
        random_state: int | None = 0,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.confidence = confidence
        self.method = method
        self.similarity = similarity
        self.target_class = target_class
        self.background = background
        self.baseline = baseline
        self.players = players
        self.explainer = explainer
        self.difficulty = difficulty
        self.log_odds = log_odds
        self.steps = steps
        self.reference_coalitions = reference_coalitions
        self.trust_reference = trust_reference
        self.cache = cache
        self.random_state = random_state
        self.progress = progress
        check_confidence(confidence)
        Settings.of(self)  # Bad settings are refused at once.
        check_cache(cache, random_state)
        self._fitted: Fitted | None = None
        self._limits: dict[Hashable, Limits] = {}  # By group.
        self._calibration_rows: CalibrationRows | None = None
        self._pickled: pickles.PickledFit | None = None  # See `_open_any_pickle`.

    def __repr__(self) -> str:
        stage = "calibrated" if self._limits else "fitted" if self._fitted else "not fitted"
        if self._pickled is not None:
            stage = "from a pickle, and not yet used"
        method = repr(self.method)
        if self.method == "auto" and self._fitted:
            method = f"{self._fitted.method!r} (chosen by 'auto')"
        return (
            f"<ConformalExplainer of a {type(self.model).__name__}: method {method}, "
            f"confidence {self.confidence}, {stage}>"
        )

    def fit(self, X: object) -> Self:
        """Train the explainer and its judge on rows like those to explain; drop any calibration.

        `X` is a pandas or Polars DataFrame, an Arrow table, a 2-D array or a tensor, of at most 512
        features. A thousand rows are a good start. `"surrogate"` calls the model on masked copies
        of them, `"adaptive"` only takes its background from them, and the other methods compute
        every row's reference values.
        """
        if is_one_row(X):
            raise ValueError("`fit` needs a 2-D table (rows, features), not one row or column.")
        confidence = self._checked_confidence()
        with self._working():
            self._fitted = Fitted.train(Settings.of(self), X, confidence, self.progress)
        self._limits = {}
        self._calibration_rows = None
        self._pickled = None
        return self

    def calibrate(
        self, X: object, groups: ArrayLike | None = None, *, min_similarity: float | None = None
    ) -> Self:
        """Calibrate on rows that neither `fit` nor the model has seen: 19 or more at 95%.

        With `groups`, one label a row, every guarantee holds within each group. Each group then
        needs that many rows, and `explain` needs the labels of its rows.

        Where these rows' reference is a sample, it is fine enough to judge a cosine of about 0.99.
        If you know which `min_similarity` you will ask `explain` for, name it here too. A lower one
        makes calibration cheaper, and a higher one spares new rows the reference. The guarantee
        holds either way.
        """
        fitted = self._checked_fit()
        check_threshold(min_similarity, measure(self.similarity))
        with self._working():
            game = fitted.game_on(X)
            members = members_of(groups, X, len(game.rows))
            require_enough(members, self.confidence)
            fitted.training_rows.refuse_in(game.rows, used_by="fit")
            game = game.with_own_rows()
            reference = fitted.engine(game).reference(game.everyone, min_similarity, self.progress)
            self._calibrate_on(CalibrationRows(game, reference, members, min_similarity))
        return self

    def explain(
        self, X: object, min_similarity: float | None = None, groups: ArrayLike | None = None
    ) -> Result:
        """Fast values for `X`, with intervals. A row's result does not depend on the other rows.

        With `min_similarity`, a doubtful row gets more model calls until it can be trusted, and at
        last the reference. On average, at most `1 - confidence` of the delivered rows are below it,
        apart from any rows that the result marks as `unsettled`.
        """
        self._require_calibration()
        with self._working() as ledger:
            game = self._checked_fit().game_on(X)
            members = members_of(groups, X, len(game.rows))
            return self._explain(game, members, min_similarity, ledger, column_order(X, game))

    def reference(self, X: object, min_similarity: float | None = None) -> np.ndarray:
        """The slow values: exact for a sum of trees or up to 12 features, and else sampled.

        A sample grows until its errors are 5% of the values' length or, with `min_similarity`,
        until it vouches for that similarity to the true values. `explain` gives those values to a
        row that it recomputes.
        """
        with self._working():
            game = self._checked_fit().game_on(X)
            engine = self._engine_as_calibrated(game)
            if min_similarity is None:
                engine = replace(engine, sampler=None)  # The same values under every method.
            confidence = self._checked_confidence()
            found = engine.reference(game.everyone, min_similarity, confidence=confidence)
        return found.values[:, game.schema.players.in_order_of(column_order(X, game))]

    def evaluate(
        self, X: object, groups: ArrayLike | None = None, min_similarity: float | None = None
    ) -> pd.Series | pd.DataFrame:
        """Check the intervals, or the promise of `min_similarity`, on held-out rows.

        The report has `coverage`, `mean_width`, `mean_similarity`, `mean_cosine` and `rows`, and
        with `min_similarity` also `share_below` and `mean_calls`. Its verdict is `holds`, which is
        false (0) if `p_value` is at most 0.01. That is the exact chance of so many rows outside
        their intervals, if these rows are like the calibration rows.

        The rows of `fit` are refused, and so are those of `calibrate` except after `load`, since no
        file holds them. A row whose values are a sampled reference is scored against a second,
        independent sample.

        With `groups` the report is a DataFrame, with a line for each group and one for
        `"all rows"`. The p-values then allow for the number of groups.
        """
        self._require_calibration()
        fitted = self._checked_fit()
        with self._working() as ledger:
            game = fitted.game_on(X)
            members = members_of(groups, X, len(game.rows))
            fitted.training_rows.refuse_in(game.rows, used_by="fit")
            if self._calibration_rows is not None:
                UsedRows.take(self._calibration_rows.game.rows).refuse_in(game.rows, "calibrate")
            as_fitted = np.arange(game.rows.shape[1])
            result = self._explain(game, members, min_similarity, ledger, as_fitted)
            reference = self._reference_to_score(result, game)
        return report_on(result, reference, measure(self.similarity), members, self._limits)

    def forecast(self, X: object) -> Forecast:
        """The judge's prediction and difficulty for each row, before any calibration."""
        fitted = self._checked_fit()
        with self._working():
            game = fitted.game_on(X)
            return fitted.engine(game).forecast(game.everyone)

    def with_method(self, method: str) -> Self:
        """A copy that uses another method on the same rows, and reuses the work that they share."""
        fitted = self._checked_fit()
        if fitted.trainer is None:
            raise RuntimeError("The loaded file has no training rows: call `fit` first.")
        fitted.check_model()
        other = copy.copy(self)
        other.method = method
        other._limits = {}
        with self._working():
            other._fitted = fitted.trained_for(Settings.of(other), self._checked_confidence())
            if self._calibration_rows is not None:
                other._calibrate_on(self._calibration_rows)
        return other

    def save(self, path: str | os.PathLike[str], *, with_rows: bool = False) -> None:
        """Write the calibrated explainer to a file, without the model or your functions.

        By default the file holds no cell of your table, and `load` needs the rows of `fit` again.
        With `with_rows=True` it holds those rows and any background, and so stands alone. A
        `baseline=` row from outside the rows of `fit` is a setting, and is always written.
        """
        self._require_calibration()
        fitted = self._checked_fit()
        with counting_calls(self.progress):
            fitted.check_model()
            state = replace(self._state(with_rows), result_proof=ResultProof.of(fitted))
        with atomic_write(path) as file:
            archive.write(file, state, fitted.settings.name_of)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        model: object,
        *,
        rows: object = None,
        background: object = None,
        explainer: Callable[[Any], Any] | None = None,
        similarity: Similarity | None = None,
        difficulty: Callable[[Case], np.ndarray] | None = None,
        cache: FilePath | None = None,
        progress: bool = True,
    ) -> Self:
        """Open a saved explainer, given again what the file leaves out. It runs no code from it.

        `rows` are those that `fit` was given, in the same order. They, and any `background`, are
        needed unless the file was saved `with_rows`. Your own functions are always needed.
        """
        given = {
            "rows": rows,
            "background": background,
            "explainer": explainer,
            "similarity": similarity,
            "difficulty": difficulty,
        }
        with open(path, "rb") as file:
            self = cls._read(file, str(path), model, given, progress)
        check_cache(cache, self.random_state)
        self.cache = cache
        return self

    @property
    def method_(self) -> str:
        """The method in use. It differs from `method` only if that is `"auto"`."""
        return self._opened_fit().method

    @property
    def background_(self) -> pd.DataFrame | np.ndarray:
        """The rows whose cells replace masked features (a DataFrame if columns have names)."""
        schema = self.game_.schema
        return (
            schema.background.copy() if schema.is_frame else schema.background.to_numpy(copy=True)
        )

    @property
    def baseline_(self) -> pd.DataFrame | np.ndarray:
        """With `baseline=`, the one row of `background_`."""
        if self.game_.n_stand_ins > 1:
            raise AttributeError(
                'There are many stand-ins: see `background_`, or pass `baseline="mean"`.'
            )
        return self.background_

    @property
    def game_(self) -> TableGame:
        """The masking game, of the first explained class. A `TreeGame` is on the compiled path."""
        return self._opened_fit().games[0]

    @property
    def calibration_(self) -> Calibration:
        """The calibration rows' forecasts, true similarities and scores, group after group.

        Where the reference is sampled, each similarity has been moved away from its forecast, to
        allow for the reference's error.
        """
        self._require_calibration()
        parts = [limits.evidence.first_step for limits in self._limits.values()]
        similarities = np.hstack([part.true_similarity for part in parts])
        if not len(similarities):
            raise AttributeError("The loaded file kept nothing about single calibration rows.")
        return Calibration(Forecast.join([part.forecast for part in parts]), similarities)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        with on_one_thread():  # Copying a booster reads it anew.
            vars(other).update(copy.deepcopy(vars(self), memo))
        return other

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the settings and any fit, but none of our inner classes."""
        state = vars(self).copy()
        state.update(_fitted=None, _limits={}, _calibration_rows=None)
        if self._fitted is not None:
            pickled = pickles.pack(self._checked_fit(), self._state(with_rows=True))
            state |= pickled["settings"] | {"_pickled": pickled}
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(pickles.upgraded(state))

    def _state(self, with_rows: bool) -> State:
        self._update_limits()
        return to_state(self._checked_fit(), self._limits, self._checked_confidence(), with_rows)

    @classmethod
    def _read(
        cls,
        file: IO[bytes],
        name: str,
        model: object,
        given: dict[str, object],
        progress: bool,
        objects: dict[str, object] | None = None,
    ) -> Self:
        """Pickles of versions 2 and 3 call this by name, with these arguments."""
        given = {option: found for option, found in given.items() if found is not None}
        state = archive.read(file, name, given | (objects or {}))
        with counting_calls(progress):
            fitted, limits = from_state(state, name, model, given, progress)
        self = cls(confidence=state.confidence, progress=progress, **vars(fitted.settings))
        self._fitted = fitted
        self._limits = limits
        return self

    def _working(self) -> AbstractContextManager[Ledger]:
        return working(
            self.model, progress=self.progress, cache=self.cache, random_state=self.random_state
        )

    def _checked_confidence(self) -> float:
        return float(check_confidence(self.confidence))

    def _open_any_pickle(self) -> None:
        """Rebuilding a fit calls the model, so unpickling leaves it until the fit is needed."""
        if (pickled := self._pickled) is not None:
            self._fitted, self._limits = pickles.unpack(pickled, self.progress)
            self._pickled = None

    def _opened_fit(self) -> Fitted:
        self._open_any_pickle()
        if self._fitted is None:
            raise RuntimeError(NOT_FITTED)
        return self._fitted

    def _checked_fit(self) -> Fitted:
        fitted = self._opened_fit()
        fitted.settings.require_unchanged_in(self)
        return fitted

    def _require_calibration(self) -> None:
        self._open_any_pickle()
        if not self._limits:
            step = "`calibrate`" if self._fitted else "`fit` and then `calibrate`"
            raise RuntimeError(f"Call {step} first, calibrating on rows that `fit` has not seen.")

    def _update_limits(self) -> None:
        """The user may have set another `confidence` since `calibrate`. No model is called."""
        confidence = self._checked_confidence()
        self._limits = {label: limits.at(confidence) for label, limits in self._limits.items()}

    def _engine_as_calibrated(self, game: RowsGame, seed_offset: int = 0) -> Engine:
        """Limits hold only for an engine that trusts the reference as far as they did."""
        engine = self._checked_fit().engine(game, seed_offset)
        if any(limits.trusts_reference for limits in self._limits.values()):
            return replace(engine, trust_reference=True)
        return engine

    def _reference_to_score(self, result: Result, game: RowsGame) -> np.ndarray:
        """At least as fine as the usual reference, which `calibrate` can then find in a cache."""
        threshold = result.min_similarity
        if threshold is not None and result.measure == "cosine" and threshold <= USUAL_COSINE:
            threshold = None  # The usual reference is the finer one.
        engine = self._engine_as_calibrated(game)
        values = engine.reference(game.everyone, threshold, self.progress).values
        sampled = np.flatnonzero(result.recomputed & ~result.exact)
        if len(sampled) and not engine.trusts_reference:  # A sample would agree with itself.
            independent = self._engine_as_calibrated(game, SEED_OFFSET_TO_EVALUATE)
            values[sampled] = independent.reference(sampled, threshold, self.progress).values
        return values

    def _calibrate_on(self, rows: CalibrationRows) -> None:
        fitted = self._checked_fit()
        engine = fitted.engine(rows.game)
        confidence = self._checked_confidence()
        least_doubt = 0.0
        # The steps of this sample would otherwise go on far beyond any need.
        if isinstance(fitted.steps, DifferenceSample):
            threshold = USUAL_COSINE if rows.threshold is None else rows.threshold
            least_doubt = least_doubt_for(threshold)
        self._limits = {
            label: engine.calibrate(
                members,
                confidence,
                steps=self.steps,
                reference=rows.reference.take(members),
                least_doubt=least_doubt,
            )
            for label, members in rows.members.items()
        }
        self._calibration_rows = rows

    def _explain(
        self,
        game: RowsGame,
        by_group: Members,
        min_similarity: float | None,
        ledger: Ledger,
        columns: np.ndarray,
    ) -> Result:
        """`columns` holds the positions of the game's columns, in the order of the result."""
        self._update_limits()
        limits = self._limits
        fitted = self._checked_fit()
        engine = self._engine_as_calibrated(game)
        require_calibrated(by_group, limits)
        found = Explanations.zeros(len(game.rows), game.n_features)
        for label, members in by_group.items():
            # In parts, so that the working memory does not grow with the rows.
            for part in batches(len(members), ITEMS_A_BATCH):
                some = members[part]
                found.put(some, engine.explain(some, limits[label], min_similarity))
        promise = Promise(
            confidence=self.confidence,
            measure=engine.measure.name,
            min_similarity=min_similarity,
            is_by_group=None not in by_group,  # The label of rows without `groups`.
            is_about_reference=engine.trusts_reference,
        )
        return result_of(
            found,
            subject_of_rows(game, columns),
            promise,
            fitted.method,
            total_calls=ledger.calls_made,
            audited=np.zeros(len(game.rows), bool),
        )
