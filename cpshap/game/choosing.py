"""Choosing which of a model's outputs is explained: its method, its class and its scale."""

from collections.abc import Hashable, Iterator, Sized
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from cpshap.game.answers import (
    WRAP,
    Read,
    Scores,
    as_matrix,
    by_name,
    has_labelled_scores,
    named_scores,
    rounding_of,
)
from cpshap.game.outputs import (
    MARGINS,
    Output,
    counted,
    inner_model,
    labels_of,
    library,
    scores_of,
)

MOST_CLASSES_LISTED = 30  # In a message.
ROUNDED_SUM = 0.02  # Probabilities in half precision, or to two decimals, sum to 1 within this.
SINGLE_SUM = 1e-6  # Those in single precision do within this.


class OutputChooser:
    """It learns what the model returns from `sample`: a few rows, as the model takes them."""

    # A saved explainer keeps the chooser that it was calibrated with. If a change here would give
    # some model another output, raise this, and keep the former behaviour in `saved/older.py`.
    VERSION = 4

    def __init__(self, model: Any, sample: Sized) -> None:
        self.model = model
        self.sample = sample
        self.labels = labels_of(model)
        self.scores, self.noun = scores_of(model)
        raw = counted(model, self.scores)(sample)
        self.is_labelled = has_labelled_scores(raw)
        self.names = self.names_in(raw)
        self.read: Read = partial(by_name, self.names) if self.names else as_matrix
        self.found = self.read(raw, len(sample))
        self.rounding = rounding_of(named_scores(raw, len(sample)) if self.names else raw)

    def choose(self, target_class: Hashable, log_odds: bool) -> list[Output]:
        """The output to explain, or with `target_class="predicted"` one for each class."""
        self._refuse_several_labels()
        classes = self.labels or self.names or list(range(self.found.shape[1]))
        output = Output(
            scores=self.scores,
            read=self.read,
            noun="probability" if self.is_labelled else self.noun,
            classes=classes,
            rounding=self.rounding,
            has_labels=bool(self.labels) or self.is_labelled,
        )
        if self.names and not output.has_labels and target_class not in [*classes, "predicted"]:
            # The column goes by its position, so the model must keep to one order.
            output = replace(output, read=partial(by_name, self.names, in_order=True))
            if all(isinstance(name, str) for name in classes):
                by_position: dict[Hashable, Hashable] = dict(enumerate(classes))
                target_class = by_position.get(target_class, target_class)
        columns = self._explained_columns(target_class, classes)
        if output.noun == "probability":
            output = self.probabilities_or_raw_scores(output)
        if log_odds and output.noun != "probability":
            raise ValueError(
                f"`log_odds` needs a classifier's probabilities, but this gives its {output.noun}."
            )
        if log_odds:
            output = replace(self.by_margin(output) or self.by_logarithm(output), noun="log-odds")
        return [replace(output, column=column) for column in columns]

    def names_in(self, raw: object) -> list[Hashable]:
        """The scores' names, if they have any, and if possible in the order of the classes."""
        named = named_scores(raw, len(self.sample))
        if named is None:
            return []
        by_text = {str(name): name for name in named.columns}
        if by_text.keys() == set(map(str, self.labels)):
            return [by_text[str(label)] for label in self.labels]
        return list(named.columns)

    def probabilities_or_raw_scores(self, output: Output) -> Output:
        """Under a raw or custom objective, `predict_proba` returns no probabilities."""
        if margin := self._booster_margin():
            with suppress(TypeError):  # A search does not pass the options on.
                if np.array_equal(self._ask(margin)[:, -1], self.found[:, -1]):
                    return replace(output, scores=margin, read=as_matrix, noun="raw score")
        is_outside = (abs(self.found - 0.5) > 0.5 + ROUNDED_SUM).any()
        return replace(output, noun="raw score") if is_outside else output

    def by_margin(self, output: Output) -> Output | None:
        """The log-odds from a method of the model's own, if one reproduces its probabilities.

        That is the better way, since a probability near 1 has lost its log-odds to rounding.
        """
        for margin in self._margins():
            with suppress(TypeError, ValueError), np.errstate(all="ignore"):
                logits = self._ask(margin)
                if logits.shape[1] == 1:
                    logits = np.hstack([0 * logits, logits])
                from_margin = replace(output, scores=margin, read=as_matrix)
                if self.are_the_probabilities(softmax(logits, axis=1)):
                    return from_margin
                if logits.shape[1] > 2 and self.are_the_probabilities(expit(logits)):
                    return replace(from_margin, is_one_against_all=True)
        return None

    def are_the_probabilities(self, numbers: np.ndarray) -> bool:
        # A relative tolerance compares on the log scale, where 1e-7 is far from 1e-14.
        return np.allclose(numbers, self.found, rtol=1e-3, atol=4 * self.rounding)

    def by_logarithm(self, output: Output) -> Output:
        """The log-odds of each class, worked out from the probabilities."""
        read = partial(_log_odds, output.read, max(SINGLE_SUM, 4 * self.rounding))
        return replace(output, read=read, is_one_against_all=self.found.shape[1] > 1)

    def sums_to_one(self) -> bool:
        return np.allclose(self.found.sum(axis=1), 1, atol=ROUNDED_SUM)

    def _ask(self, method: Scores) -> np.ndarray:
        return as_matrix(counted(self.model, method)(self.sample), len(self.sample))

    def _refuse_several_labels(self) -> None:
        """Raise unless the model's scores are for classes, of which each row has exactly one."""
        labels = self.labels
        width = self.found.shape[1]
        is_one_score_for_two_classes = width == 1 and len(labels) == 2
        if labels and width != len(labels) and not is_one_score_for_two_classes:
            raise ValueError(f"The model gives {width} scores for the classes {labels}. {WRAP}")
        # A one-against-all classifier's scores do not sum to 1 either, but it predicts one label.
        if labels and width > 1 and not self.sums_to_one() and hasattr(self.model, "predict"):
            predicted = np.asarray(counted(self.model, self.model.predict)(self.sample))
            if predicted.size > len(self.found) and np.isin(predicted, [0, 1]).all():
                raise ValueError(f"The model's outputs are for {width} labels, not classes. {WRAP}")

    def _explained_columns(self, target_class: Hashable, classes: list[Hashable]) -> list[int]:
        listed = str(classes)
        if len(classes) > MOST_CLASSES_LISTED:
            listed = f"[{classes[0]!r}, {classes[1]!r}, ..., {classes[-1]!r}]"
        if target_class is None:
            width = self.found.shape[1]
            if width == 1 or (width == 2 and (self.labels or self.sums_to_one())):
                return [len(classes) - 1]
            raise ValueError(
                f"Name the class or output to explain: `target_class` in {listed}, or 'predicted'."
            )
        if target_class in classes:
            return [classes.index(target_class)]
        if target_class == "predicted" and len(classes) > 1:
            return list(range(len(classes)))
        raise ValueError(f"`target_class` is {target_class!r}, not one of {listed}.")

    def _booster_margin(self) -> Scores | None:
        """The method that gives the raw scores, if the model ends in a booster."""
        options = MARGINS.get(library(inner_model(self.model, -1)))
        return partial(self.model.predict, **options) if options else None

    def _margins(self) -> Iterator[Scores]:
        """The methods that may give the model's log-odds, the most precise first."""
        if margin := self._booster_margin():
            yield margin
        if hasattr(self.model, "decision_function"):
            yield self.model.decision_function
            yield partial(_twice_the_decision, self.model)
        if hasattr(self.model, "predict_log_proba"):
            yield self.model.predict_log_proba


def _twice_the_decision(model: Any, rows: Sized) -> np.ndarray:
    """Boosting with the exponential loss learns half the log-odds."""
    return 2 * model.decision_function(rows)


def _log_odds(read: Read, slack: float, raw: object, n_rows: int) -> np.ndarray:
    """log(p / (1 - p)). Where a row sums to 1, its other classes give 1 - p with more digits."""
    probabilities = read(raw, n_rows).clip(0, 1)
    width = probabilities.shape[1]
    is_largest = np.arange(width) == probabilities.argmax(axis=1, keepdims=True)
    others = probabilities.sum(axis=1, where=~is_largest, keepdims=True)
    adds_up = (width > 1) & (abs(probabilities.sum(axis=1, keepdims=True) - 1) <= slack)
    with np.errstate(divide="ignore"):
        return np.log(probabilities / np.where(is_largest & adds_up, others, 1 - probabilities))
