"""Checks on the two things that void the guarantee: a changed model, and reused rows."""

import pickle
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from cpshap.game.cells import row_hashes
from cpshap.game.masking import TableGame, TreeGame

CHANGED = (
    "This is not the model that the explainer was fitted for, or it has been refitted, so the "
    "guarantee no longer holds. Call `fit` and `calibrate` again."
)
# The p-value below which rows count as reused. Duplicates are not independent, so false alarms
# are more common than this, but they stay under 0.1%.
SIGNIFICANT = 1e-6


@dataclass
class Fingerprint:
    """The model's outputs on the witnesses, as they were at `fit`."""

    rows: pd.DataFrame
    outputs: np.ndarray
    passed_as: int | None = None  # The checksum of a compiled model's pickle, when it last passed.

    @classmethod
    def take(cls, game: TableGame, rows: pd.DataFrame) -> Self:
        return cls(rows, game.predict(rows))

    def check(self, game: TableGame) -> None:
        pickled = None
        if isinstance(game, TreeGame):
            # Such a model's pickle holds all of it, and is much quicker to get than its trees.
            pickled = _checksum_of_pickle(game.predict.model)
            if pickled is not None and pickled == self.passed_as:
                return
            if not game.has_the_models_trees():
                raise ValueError(CHANGED)
        if not game.predict.same(game.predict(self.rows), self.outputs):
            raise ValueError(CHANGED)
        self.passed_as = pickled


def _checksum_of_pickle(model: object) -> int | None:
    try:
        return zlib.crc32(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError, TypeError):  # It holds a lambda, for example.
        return None


@dataclass(frozen=True)
class UsedRows:
    """Hashes by which the rows of `fit`, or of `calibrate`, are known when they come again."""

    hashes: np.ndarray

    @classmethod
    def take(cls, rows: pd.DataFrame) -> Self:
        hashes = row_hashes(rows)
        labels = pd.util.hash_array(rows.index.to_flat_index().map(str).to_numpy(object))
        # The same cells under the same label are a resampled copy, which counts once.
        is_resampled = pd.Index(hashes ^ labels).duplicated()
        return cls(np.sort(hashes[~is_resampled]))

    def refuse_in(self, rows: pd.DataFrame, used_by: str) -> None:
        """Refuse `rows` if they are the used rows, or repeat them more often than by chance.

        The repeats must beat two baselines. One is how often the used rows repeat each other. The
        other, in case their duplicates were dropped, is the repeats once each column is shuffled.
        """
        hashes = row_hashes(rows)
        repeats = np.isin(hashes, self.hashes)
        beats_duplicates = _is_more_often(repeats, pd.Index(self.hashes).duplicated(keep=False))
        shuffled = row_hashes(_with_shuffled_columns(rows))
        beats_shuffling = _is_more_often(self._first_matches(hashes), self._first_matches(shuffled))
        is_the_same_table = np.array_equal(self.take(rows).hashes, self.hashes)
        if is_the_same_table or (beats_duplicates and beats_shuffling):
            raise ValueError(
                f"{repeats.sum()} of these {len(rows)} rows were given to `{used_by}`. Use rows "
                "that neither the explainer nor the model has seen."
            )

    def _first_matches(self, hashes: np.ndarray) -> np.ndarray:
        """True at the first occurrence of each hash that matches a used row."""
        return np.isin(hashes, self.hashes) & ~pd.Index(hashes).duplicated()


def _with_shuffled_columns(rows: pd.DataFrame) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = [
        column.sample(frac=1, random_state=rng, ignore_index=True) for _, column in rows.items()
    ]
    return pd.concat(columns, axis=1)


def _is_more_often(flags: np.ndarray, others: np.ndarray) -> bool:
    counts = [[np.sum(some), np.sum(~some)] for some in (flags, others)]
    return fisher_exact(counts, alternative="greater").pvalue < SIGNIFICANT
