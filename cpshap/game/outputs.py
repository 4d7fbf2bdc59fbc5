"""A model's methods, and the one number a row that is explained. `choosing` picks that number.

This is the same for tables, texts and images. A *row* here is any one input of the model.
"""

from collections.abc import Callable, Hashable, Iterator, Sized
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xgboost
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from cpshap.calls.ledger import current_ledger
from cpshap.game import steadiness, xgboost_trees
from cpshap.game.answers import (
    WRAP,
    Read,
    Scores,
)
from cpshap.game.keys import key_of

# For each batch, what the model returned and its size. One at a time: a model may reuse its array.
Answers = Iterator[tuple[ArrayLike, int]]
# The options that make each library's `predict` return its margins: the raw sums of its trees.
MARGINS: dict[str, dict[str, bool | str]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}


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
        if labels_of(model) or hasattr(inner_model(model, -1), "cluster_centers_"):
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
    read: Read  # From what `scores` returns to a matrix with a column for each class.
    noun: str  # What the number is, such as "probability" or "log-odds".
    classes: list[Hashable]  # For a model without any, its outputs' names or positions.
    rounding: float  # See `rounding_of`.
    has_labels: bool
    column: int = 0  # The position of the explained class in `classes`.
    is_one_against_all: bool = False  # Each score is its class's log-odds, whatever the others are.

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

    def all_scores(self, answers: Answers) -> np.ndarray:
        """From what `scores` returned, the scores for every class, shaped (rows, classes)."""
        return np.vstack([self.read(raw, n_rows) for raw, n_rows in answers])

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

    def predicted(self, model: Any, ask: Callable[[Scores], Answers]) -> np.ndarray:
        """The position in `classes` of each row's predicted class. `ask` runs a method on them."""
        if labels_of(model) and hasattr(model, "predict"):
            answers = [(np.ravel(raw).tolist(), size) for raw, size in ask(model.predict)]
            labels = [label for some, _ in answers for label in some]
            known = {label: position for position, label in enumerate(self.classes)}
            # Labels are also matched as text: CatBoost may predict "True" for the class True.
            known |= {str(label): position for label, position in known.items()}
            positions = np.array([known.get(label, known.get(str(label), -1)) for label in labels])
            if len(positions) == sum(size for _, size in answers) and (positions >= 0).all():
                return positions
        # There are no labels, or `predict` gives raw scores in their place.
        scores = self.all_scores(ask(self.scores))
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


def labels_of(model: object) -> list[Hashable]:
    classes = getattr(model, "classes_", None)  # CatBoost's regressor has an empty one.
    return [] if classes is None else np.asarray(classes, dtype=object).tolist()


def _ask_booster(booster: xgboost.Booster, rows: object) -> np.ndarray:
    return booster.predict(xgboost.DMatrix(rows, enable_categorical=True))
