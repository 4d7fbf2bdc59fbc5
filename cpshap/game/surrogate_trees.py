"""Boosted trees as a surrogate's `Imitator`. They suit models whose output moves in steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xgboost

from cpshap.game.codebook import Codebook
from cpshap.game.ensembles import ensemble_of_booster
from cpshap.game.surrogate import CLASS, Inputs
from cpshap.game.xgboost_trees import on_one_thread
from cpshap.regressor import ONE_THREAD

if TYPE_CHECKING:
    from cpshap.game.trees import Forest

# `max_delta_step` keeps the first trees from overshooting where a class is rare.
TREES = {"max_depth": 6, "eta": 0.4, "min_child_weight": 5, "lambda": 30, "max_delta_step": 2}
BINS = 128  # For each column. More take longer, and hardly fit better.
ROUNDS_A_ROOT_EXAMPLE = 0.65
MOST_ROUNDS = 300


@dataclass(frozen=True)
class Trees:
    booster: xgboost.Booster
    # Each column's categories in the order of their mean output, so that one split can part the
    # high ones from the low ones. Ordered columns have None. The class, last, has no entry.
    category_ranks: list[np.ndarray | None]

    @staticmethod
    def read(codebook: Codebook, rows: pd.DataFrame, is_class: np.ndarray) -> Inputs:
        return Inputs(
            numbers=np.column_stack([codebook.codes(rows), is_class.argmax(axis=1)]),
            owners=np.append(np.arange(rows.shape[1]), CLASS),
        )

    @classmethod
    def train(
        cls, codebook: Codebook, inputs: np.ndarray, target: np.ndarray, is_probability: bool
    ) -> Self:
        category_ranks = [
            None if is_ordered else _ranks_by_mean(column, len(known), target)
            for column, known, is_ordered in zip(
                inputs.T[:-1], codebook.known, codebook.is_ordered, strict=True
            )
        ]
        # With this weight the trees' penalties mean the same, however rare a class is. The
        # variance keeps it finite for outputs that are all 0 or 1.
        spread = np.mean(target * (1 - target) + target.var() / 10) if is_probability else 1
        weight = 1 / spread if spread > 0 else 1  # The only rare outputs may have been held out.
        with on_one_thread():
            data = xgboost.QuantileDMatrix(
                _ranked(inputs, category_ranks),
                target,
                weight=np.full(len(target), weight),
                max_bin=BINS,
            )
        objective = "reg:logistic" if is_probability else "reg:squarederror"
        rounds = min(round(ROUNDS_A_ROOT_EXAMPLE * len(target) ** 0.5), MOST_ROUNDS)
        parameters = {**TREES, **ONE_THREAD, "objective": objective, "max_bin": BINS}
        return cls(xgboost.train(parameters, data, rounds).reset(), category_ranks)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        ranked = _ranked(inputs, self.category_ranks)
        return self.booster.inplace_predict(ranked, validate_features=False)

    def predict_masked(
        self, rows: np.ndarray, stand_ins: np.ndarray, kept: np.ndarray, drawn: np.ndarray
    ) -> np.ndarray:
        ranks = self.category_ranks
        return self._forest.outputs(
            _ranked(rows, ranks), _ranked(stand_ins, ranks), kept[None], drawn
        )

    @cached_property
    def _forest(self) -> "Forest":
        from cpshap.game.trees import Forest  # Only now, because it loads numba.

        n_inputs = self.booster.num_features()
        anchor = pd.DataFrame(np.zeros((1, n_inputs)))
        return Forest(ensemble_of_booster(self.booster), np.arange(n_inputs), anchor)


def _ranks_by_mean(codes: np.ndarray, n_categories: int, target: np.ndarray) -> np.ndarray:
    means = pd.Series(target).groupby(codes).mean().reindex(np.arange(n_categories, dtype=float))
    return means.fillna(target.mean()).rank(method="first").to_numpy()


def _ranked(inputs: np.ndarray, category_ranks: list[np.ndarray | None]) -> np.ndarray:
    inputs = inputs.copy()
    for column, ranks in zip(inputs.T[:-1], category_ranks, strict=True):
        if ranks is not None:
            is_known = ~np.isnan(column)
            column[is_known] = ranks[column[is_known].astype(int)]
    return inputs
