"""What stands in for masked features when the user names nothing: real rows, or their mean."""

import numpy as np
import pandas as pd

from cpshap.coalitions import of_sizes
from cpshap.game.cells import as_floats, comparable, holds_numbers
from cpshap.game.masking import TableGame
from cpshap.game.rows import RowsGame

STAND_INS = 100
MOST_CANDIDATES = 4000
TRIALS = 128  # Each costs two model calls a candidate.
OUTPUT_WEIGHT = 0.2  # How much the base value counts, beside all the trials together.
SWEEPS = 3
RANDOM_STREAM = 7  # Other parts draw from other streams of the same seed.


def representative(table: RowsGame, seed: int) -> np.ndarray:
    """The positions of `STAND_INS` rows that give nearly the same Shapley values as all the rows.

    A random choice often misses the few rows that the model scores highly. But the values depend
    on a stand-in only through *contrasts*: the output with a coalition kept, less the output with
    its complement kept. So we measure some contrasts with each candidate as the stand-in, and
    choose the rows whose mean contrasts, and mean output, are nearest to all the candidates'.
    """
    rows = table.rows
    outputs = table.output(table.everyone)
    if len(rows) <= STAND_INS:
        return np.arange(len(rows))
    rng = np.random.default_rng([seed, RANDOM_STREAM])
    # Evenly spread over the model's outputs, so that rare outputs keep their share.
    count = min(len(rows), MOST_CANDIDATES)
    ranks = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    candidates = np.argsort(outputs, kind="stable")[ranks]
    games = [game.over(rows.iloc[candidates]) for game in table.games]
    trials_a_class = max(TRIALS // len(games), 1)
    contrasts = np.hstack([_contrasts(game, trials_a_class, rng) for game in games])
    # A candidate's traits are the numbers whose means the chosen rows must match.
    traits = np.hstack([_centred(contrasts), OUTPUT_WEIGHT * _centred(outputs[candidates, None])])
    return np.sort(candidates[_with_mean_near_zero(traits, rng)])


def _contrasts(game: TableGame, count: int, rng: np.random.Generator) -> np.ndarray:
    """For random rows and coalitions of every size, shaped (stand-ins, count)."""
    explained = game.schema.background.iloc[rng.integers(game.n_stand_ins, size=count)]
    sizes = 1 + np.arange(count) * (game.n_features - 1) // count
    kept = of_sizes(game.n_features, sizes, rng)
    pairs = np.stack([kept, ~kept], axis=1)
    outputs = game.masked_outputs(explained, pairs[:, None])
    contrasts = (outputs[..., 0] - outputs[..., 1]).T
    # A similarity ignores scale, so a row with tiny values counts as much as any other.
    typical = abs(contrasts).mean(axis=0)
    return contrasts / np.where(typical > 0, typical, 1)


def _centred(traits: np.ndarray) -> np.ndarray:
    """Less their mean, and scaled together so that a typical row has length 1."""
    centred = traits - traits.mean(axis=0)
    return centred / (np.sqrt(np.mean(np.sum(centred**2, axis=1))) or 1)


def _with_mean_near_zero(traits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Start from a random choice of rows, and swap each in turn for the best one not chosen."""
    chosen = rng.choice(len(traits), STAND_INS, replace=False)
    squared_lengths = np.sum(traits**2, axis=1)
    for place in np.tile(np.arange(STAND_INS), SWEEPS):
        others = np.delete(chosen, place)
        # What each row would add to the squared length of the others' sum.
        growth = 2 * traits @ traits[others].sum(axis=0) + squared_lengths
        growth[others] = np.inf
        if growth.min() < growth[chosen[place]]:
            chosen[place] = growth.argmin()
    return chosen


def mean_row(rows: pd.DataFrame) -> pd.DataFrame:
    """The mean of each numeric column, rounded for integers, and any other column's mode."""
    cells = [_typical(column).reset_index(drop=True) for _, column in rows.items()]
    return pd.concat(cells, axis=1).set_axis(rows.columns, axis=1)


def _typical(column: pd.Series) -> pd.Series:
    present = column.dropna()
    if holds_numbers(column):
        present = present[np.isfinite(as_floats(present))]
    if present.empty:
        return column.iloc[:1]
    cells = comparable(present)
    # The mean of equal floats can be off by a rounding error.
    if not holds_numbers(column) or cells.nunique() == 1:
        return present[cells.isin(cells.mode()[:1]).to_numpy()].iloc[:1]
    if column.dtype == object:  # Such as `Decimal`, which must stay one.
        return pd.Series([sum(present) / len(present)], dtype=object)
    mean = as_floats(present).mean()
    return pd.Series([round(mean) if column.dtype.kind in "iu" else mean]).astype(column.dtype)
