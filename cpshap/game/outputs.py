"""Which of a model's outputs is explained: its method, its scale and its class.

This is the same for tables, texts and images. A *row* here is any one input of the model.
"""

from collections.abc import Callable, Hashable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xgboost
from numpy.typing import ArrayLike
from scipy.special import expit, logit, logsumexp, softmax

from cpshap.calls.ledger import current_ledger
from cpshap.game import steadiness, xgboost_trees
from cpshap.game.answers import (
    WRAP,
    Scores,
    as_matrix,
    by_name,
    has_labelled_scores,
    named_scores,
    rounding_of,
)
from cpshap.game.keys import key_of

# Sends some rows to one of the model's methods. For each batch it gives the answer and the size.
Ask = Callable[[Scores], Iterator[tuple[ArrayLike, int]]]
# The options that make each library's `predict` return its margins: the raw sums of its trees.
MARGINS: dict[str, dict[str, bool | str]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}
MOST_CLASSES_LISTED = 30  # In a message.
ROUNDED_SUM = 0.02  # Probabilities in half precision, or to two decimals, sum to 1 within this.
# A saved explainer keeps the definition of its output that it was calibrated with:
# - Version 4 reads scores that have names by those names.
# - Version 3 reads them by position. It tells raw scores from probabilities.
# - Version 2 takes whatever `predict_proba` returns for probabilities, and uses a looser tolerance
#   to decide whether a margin gives those probabilities.
# - Version 1 is like version 2, but takes log-odds from probabilities that are clipped at
#   `VERSION_1_CUT`, unless the model is a plain binary XGBoost classifier.
OUTPUT_VERSION = 4
VERSION_1_CUT = 1e-12


def library(model: object) -> str:
    """The package that a model's class comes from, looking through a user's subclass."""
    names = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    return next((name for name in names if name in (*MARGINS, "torch")), names[0])


def inner_model(model: Any, step: int) -> object:
    """The first (0) or last (-1) step of a pipeline, also inside a search or a bound method."""
    while True:
        if isinstance(getattr(model, "steps", None), list):
            working = [part for _, part in model.steps if not isinstance(part, str | None)]
            inner = working[step] if working else None  # The others are "passthrough".
        else:
            inner = getattr(model, "best_estimator_", getattr(model, "__self__", None))
        if inner is None:
            return model
        model = inner


def scores_of(model: Any) -> tuple[Scores, str]:
    """The model's method for its scores or predictions, and a noun for what the method returns."""
    if library(model) == "torch":
        raise TypeError("Wrap a torch module in a function from rows to outputs.")
    if isinstance(model, xgboost.Booster):
        if xgboost_trees.returns_labels(model):
            raise ValueError("This booster returns labels. Train it with `multi:softprob`.")
        return partial(_ask_booster, model), "prediction"
    if hasattr(model, "predict_proba"):
        return model.predict_proba, "probability"
    if hasattr(model, "decision_function"):
        last = inner_model(model, -1)
        is_pairwise = getattr(last, "decision_function_shape", None) == "ovo"
        if is_pairwise and len(getattr(last, "classes_", ())) > 2:
            raise ValueError(
                "This model scores pairs of classes: use `decision_function_shape='ovr'`."
            )
        return model.decision_function, "decision score"
    if hasattr(model, "predict"):
        if _classes(model) or hasattr(inner_model(model, -1), "cluster_centers_"):
            raise ValueError(f"This model returns only labels, which are not scores. {WRAP}")
        return model.predict, "prediction"
    if not callable(model):
        raise TypeError(f"A {type(model).__name__} has no `predict` and is not a function.")
    return model, "output"


def counted(model: object, method: Scores) -> Scores:
    """One of the model's methods, with the rows that it is sent charged to the ledger."""

    def send(rows: Sized) -> ArrayLike:
        with current_ledger(model).sending(len(rows)):
            return method(rows)

    return send


def log_odds_of(logits: np.ndarray, column: int) -> np.ndarray:
    """The log-odds of the class in `column` against all the other classes.

    If there is only one logit a row, it is the log-odds of the second of two classes.
    """
    if logits.shape[-1] == 1:
        return logits[..., 0] if column else -logits[..., 0]
    return logits[..., column] - logsumexp(np.delete(logits, column, axis=-1), axis=-1)


@dataclass(frozen=True)
class Output:
    """The one number a row that is explained: the model's score for one of its classes."""

    scores: Scores
    noun: str  # What the number is, such as "probability" or "log-odds".
    classes: list[Hashable]  # For a model without any, its outputs' names or positions.
    column: int  # The position of the explained class in `classes`.
    rounding: float  # See `rounding_of`.
    has_labels: bool
    is_one_against_all: bool  # Each score is its class's log-odds, whatever the others are.

    @classmethod
    def choices(
        cls, model: object, sample: Sized, target_class: Hashable, log_odds: bool, version: int
    ) -> list["Output"]:
        """The output to explain, or with `target_class="predicted"` one for each class.

        `sample` is a few rows, as the model takes them. For `version`, see `OUTPUT_VERSION`.
        """
        scores, noun = scores_of(model)
        raw = counted(model, scores)(sample)
        labels = _classes(model)
        names: list[Hashable] = []
        if has_labelled_scores(raw):
            noun = "probability"
        has_labels = bool(labels) or has_labelled_scores(raw)
        if version >= 4 and (named := named_scores(raw, len(sample))) is not None:
            names = labels if set(labels) == set(named.columns) else list(named.columns)
            raw = named[names]
            scores = partial(by_name, scores, names)
        found = as_matrix(raw, len(sample))
        rounding = rounding_of(raw)
        _refuse_several_labels(model, sample, found)
        classes = labels or names or list(range(found.shape[1]))
        if not has_labels and target_class not in classes:  # A column may also go by its position.
            by_position: dict[Hashable, Hashable] = dict(enumerate(classes))
            target_class = by_position.get(target_class, target_class)
        columns = _explained_columns(target_class, classes, found, has_classes=bool(labels))
        is_one_against_all = False
        if noun == "probability" and version >= 3:
            scores, noun = _probabilities_or_raw_scores(model, scores, sample, found)
        if log_odds:
            if noun != "probability":
                raise ValueError(
                    f"`log_odds` needs a classifier's probabilities, but this gives its {noun}."
                )
            scores, is_one_against_all = _logits(model, scores, sample, found, rounding, version)
            noun = "log-odds"
        return [
            cls(
                scores=scores,
                noun=noun,
                classes=classes,
                column=column,
                rounding=rounding,
                has_labels=has_labels,
                is_one_against_all=is_one_against_all,
            )
            for column in columns
        ]

    def __str__(self) -> str:
        if len(self.classes) == 1:
            return f"the {self.noun}"
        if self.has_labels:
            return f"the {self.noun} of class {self.classes[self.column]!r}"
        return f"the {self.noun} in column {self.classes[self.column]!r}"

    @cached_property
    def key(self) -> np.uint64:
        """It is added to a copy's key, since each class and scale has outputs of its own."""
        return np.uint64(key_of(str(self).encode()))

    def all_scores(self, ask: Ask) -> np.ndarray:
        """The model's scores for every class, shaped (rows, classes)."""
        return np.vstack([as_matrix(raw, n_rows) for raw, n_rows in ask(self.scores)])

    def checked(self, numbers: np.ndarray, likely_cause: Callable[[], str]) -> np.ndarray:
        """The picked `numbers`, if they are finite. `likely_cause` may add a sentence if not."""
        if self.noun == "log-odds" and np.isinf(numbers).any():
            raise ValueError(
                "The model gives a probability of exactly 0 or 1, whose log-odds are infinite, and "
                "it has no margin to use instead. Explain the probability: `log_odds=False`."
            )
        if not np.isfinite(numbers).all():
            problem = "The model returned NaN or infinity, for an input or a masked copy of it."
            raise ValueError(f"{problem} {likely_cause()}".strip())
        return numbers

    def tolerance(self, outputs: np.ndarray, span: float = 0) -> float:
        is_probability = self.noun == "probability"
        return steadiness.tolerance(
            outputs, span=span, rounding=self.rounding, is_probability=is_probability
        )

    def predicted(self, model: Any, ask: Ask) -> np.ndarray:
        """The position in `classes` of each row's predicted class."""
        if _classes(model) and hasattr(model, "predict"):
            answers, sizes = zip(*ask(model.predict), strict=True)
            labels = [label for answer in answers for label in np.ravel(answer).tolist()]
            known = {label: position for position, label in enumerate(self.classes)}
            # Labels are also matched as text: CatBoost may predict "True" for the class True.
            known |= {str(label): position for label, position in known.items()}
            positions = np.array([known.get(label, known.get(str(label), -1)) for label in labels])
            if len(positions) == sum(sizes) and (positions >= 0).all():
                return positions
        # There are no labels, or `predict` gives raw scores in their place.
        scores = self.all_scores(ask)
        if scores.shape[1] > 1:
            return scores.argmax(axis=1)
        border = 0.5 if self.noun == "probability" else 0
        return (scores[:, 0] > border).astype(int)

    def pick(self, scores: np.ndarray) -> np.ndarray:
        """The explained number from `scores`, whose last axis runs over classes."""
        if scores.shape[-1] < len(self.classes) and self.noun == "probability":
            return scores[..., 0] if self.column else 1 - scores[..., 0]
        if self.is_one_against_all:
            return scores[..., self.column]
        if self.noun == "log-odds" or scores.shape[-1] < len(self.classes):
            return log_odds_of(scores, self.column)
        return scores[..., self.column]


def _classes(model: object) -> list[Hashable]:
    classes = getattr(model, "classes_", None)  # CatBoost's regressor has an empty one.
    return [] if classes is None else np.asarray(classes, dtype=object).tolist()


def _ask_booster(booster: xgboost.Booster, rows: object) -> np.ndarray:
    return booster.predict(xgboost.DMatrix(rows, enable_categorical=True))


def _sums_to_one(found: np.ndarray) -> bool:
    return np.allclose(found.sum(axis=1), 1, atol=ROUNDED_SUM)


def _refuse_several_labels(model: object, sample: Sized, found: np.ndarray) -> None:
    """Raise unless the model's scores are for classes, of which each row has exactly one."""
    labels = _classes(model)
    width = found.shape[1]
    is_one_score_for_two_classes = width == 1 and len(labels) == 2
    if labels and width != len(labels) and not is_one_score_for_two_classes:
        raise ValueError(f"The model gives {width} scores for the classes {labels}. {WRAP}")
    # A one-against-all classifier's scores do not sum to 1 either, but it predicts one label.
    if labels and width > 1 and not _sums_to_one(found) and hasattr(model, "predict"):
        predicted = np.asarray(counted(model, model.predict)(sample))
        if predicted.size > len(found) and np.isin(predicted, [0, 1]).all():
            raise ValueError(f"The model's outputs are for {width} labels, not classes. {WRAP}")


def _explained_columns(
    target_class: Hashable, classes: list[Hashable], found: np.ndarray, has_classes: bool
) -> list[int]:
    if target_class is None:
        width = found.shape[1]
        if width == 1 or (width == 2 and (has_classes or _sums_to_one(found))):
            return [len(classes) - 1]
        raise ValueError(
            f"Name the class or output to explain: `target_class` in {_listed(classes)}, or "
            "'predicted'."
        )
    if target_class in classes:
        return [classes.index(target_class)]
    if target_class == "predicted" and len(classes) > 1:
        return list(range(len(classes)))
    raise ValueError(f"`target_class` is {target_class!r}, not one of {_listed(classes)}.")


def _listed(classes: list[Hashable]) -> str:
    if len(classes) <= MOST_CLASSES_LISTED:
        return str(classes)
    return f"[{classes[0]!r}, {classes[1]!r}, ..., {classes[-1]!r}]"


def _booster_margin(model: Any) -> Scores | None:
    """The method that gives the raw scores, if the model ends in a booster."""
    options = MARGINS.get(library(inner_model(model, -1)))
    return partial(model.predict, **options) if options else None


def _probabilities_or_raw_scores(
    model: object, scores: Scores, sample: Sized, found: np.ndarray
) -> tuple[Scores, str]:
    """Like `scores_of`, given that `scores`, such as `predict_proba`, gave `found` for `sample`.

    Under a raw or custom objective, `predict_proba` returns raw scores instead of probabilities.
    """
    if margin := _booster_margin(model):
        with suppress(TypeError):  # A search does not pass the options on.
            raw = as_matrix(counted(model, margin)(sample), len(sample))
            if np.array_equal(raw[:, -1], found[:, -1]):
                return margin, "raw score"
    is_outside = (abs(found - 0.5) > 0.5 + ROUNDED_SUM).any()
    return scores, "raw score" if is_outside else "probability"


def _logits(
    model: object,
    scores: Scores,
    sample: Sized,
    probabilities: np.ndarray,
    rounding: float,
    version: int,
) -> tuple[Scores, bool]:
    """The method that gives logits, and whether each logit is one class's against all the others.

    The model's own margin is preferred, provided that it reproduces the model's probabilities.
    Logits that are computed from probabilities lose large log-odds to rounding.
    """
    is_plain_xgboost = type(model) is xgboost.XGBClassifier and model.objective == "binary:logistic"
    if version == 1 and not is_plain_xgboost:
        return partial(_from_probabilities, np.log, scores, VERSION_1_CUT), False
    # A relative tolerance compares on the log scale, where 1e-7 is far from 1e-14.
    agree = partial(np.allclose, rtol=1e-3, atol=4 * rounding)
    if version < 3:
        agree = partial(np.allclose, atol=1e-5)
    for margin in _margins(model):
        with suppress(TypeError, ValueError), np.errstate(all="ignore"):
            logits = as_matrix(counted(model, margin)(sample), len(sample))
            if logits.shape[1] == 1:
                logits = np.hstack([0 * logits, logits])
            if agree(softmax(logits, axis=1), probabilities):
                return margin, False
            if logits.shape[1] > 2 and agree(expit(logits), probabilities):
                return margin, True
    if probabilities.shape[1] > 1 and _sums_to_one(probabilities):
        return partial(_from_probabilities, np.log, scores, 0), False
    return partial(_from_probabilities, logit, scores, 0), probabilities.shape[1] > 1


def _margins(model: object) -> Iterator[Scores]:
    """The methods that may give the model's log-odds, the most precise first."""
    if margin := _booster_margin(model):
        yield margin
    if hasattr(model, "decision_function"):
        yield model.decision_function
        yield partial(_twice_the_decision, model)
    if hasattr(model, "predict_log_proba"):
        yield model.predict_log_proba


def _twice_the_decision(model: Any, rows: Sized) -> np.ndarray:
    """Boosting with the exponential loss learns half the log-odds."""
    return 2 * model.decision_function(rows)


def _from_probabilities(
    scale: Callable[[np.ndarray], np.ndarray], scores: Scores, cut: float, rows: Sized
) -> np.ndarray:
    """The model's probabilities, kept `cut` away from 0 and 1, and then put on another scale."""
    probabilities = as_matrix(scores(rows), len(rows))
    with np.errstate(divide="ignore"):
        return scale(probabilities.clip(cut, 1 - cut))
