"""Slow, obvious answers that share no code with cpshap."""

from functools import partial
from itertools import combinations, product
from math import factorial

import numpy as np
import pandas as pd


def masked_frame(row, baseline, coalitions):
    """One masked copy of a one-row frame for each coalition, built cell by cell."""
    return pd.DataFrame(
        {
            name: pd.Series(
                [(row if kept[j] else baseline)[name].iloc[0] for kept in coalitions],
                dtype=row[name].dtype,
            )
            for j, name in enumerate(row.columns)
        }
    )


def brute_force(predict, row, baseline):
    """Shapley's formula, term by term, for one-row frames."""
    d = row.shape[1]
    subsets = [frozenset(c) for size in range(d + 1) for c in combinations(range(d), size)]
    outputs = predict(masked_frame(row, baseline, [[j in s for j in range(d)] for s in subsets]))
    worth = dict(zip(subsets, np.asarray(outputs, float), strict=True))
    return np.array(
        [
            sum(
                factorial(len(s)) * factorial(d - len(s) - 1) * (worth[s | {j}] - worth[s])
                for s in subsets
                if j not in s
            )
            / factorial(d)
            for j in range(d)
        ]
    )


def over_background(predict, rows, background):
    """The values in shap's game: the mean of those against each background row."""
    pairs = [
        [brute_force(predict, rows.iloc[[i]], background.iloc[[b]]) for b in range(len(background))]
        for i in range(len(rows))
    ]
    return np.mean(pairs, axis=1)


def by_definition(predict, rows, baseline=0.0):
    """Shapley's formula again, for many rows of an array at once."""
    d = rows.shape[1]
    ids = np.arange(2**d)
    masks = (ids[:, None] >> np.arange(d)) & 1 == 1
    copies = np.where(masks, rows[:, None], baseline).reshape(-1, d)
    worth = np.reshape(predict(copies), (len(rows), -1)).astype(float)
    weight = np.array([factorial(k) * factorial(d - k - 1) / factorial(d) for k in range(d)])
    without = [ids[~masks[:, j]] for j in range(d)]
    gains = [
        (worth[:, s + 2**j] - worth[:, s]) @ weight[masks[s].sum(1)] for j, s in enumerate(without)
    ]
    return np.column_stack(gains)


class Blocks:
    """A model that sums a few functions, each of a few columns. The blocks overlap.

    Shapley values add up over games, so brute force on each block gives the whole model's.
    """

    def __init__(self, n_features, width=8):
        starts = np.linspace(0, n_features - width, 3).astype(int)
        self.blocks = [np.arange(start, start + width) for start in starts]
        self.weights = np.random.default_rng(0).normal(size=(3, width))

    def part(self, index, cells):
        return np.tanh(cells @ self.weights[index] / 2 + cells[:, 0] * cells[:, 1] / 2)

    def __call__(self, cells):
        return sum(self.part(index, cells[:, own]) for index, own in enumerate(self.blocks))

    def true_values(self, rows, background):
        values = np.zeros(rows.shape)
        for index, own in enumerate(self.blocks):
            for stand_in in background:
                values[:, own] += by_definition(
                    partial(self.part, index), rows[:, own], stand_in[own]
                )
        return values / len(background)


def numeric_table(n, d, seed=0):
    """Rows, and a score with interactions among their first four columns."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, d))).add_prefix("f")
    score = rows.f0 * rows.f1 + np.sin(2 * rows.f2) + rows.f3 + rng.normal(0, 0.3, n)
    return rows, score


def mixed_table(n, seed=0):
    """Text, category, boolean, nullable and plain columns, some with gaps, and a label."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "city": pd.Series(rng.choice(["Oslo", "Malmö", "Lund"], n, p=[0.5, 0.3, 0.2])),
            "plan": pd.Categorical(rng.choice(["s", "m", "l"], n), ["s", "m", "l"], ordered=True),
            "member": rng.random(n) < 0.3,
            "visits": pd.array(rng.poisson(3, n), "Int64"),
            "age": rng.integers(18, 80, n),
            "spend": rng.gamma(2, 20, n),
        }
    )
    score = (rows.city == "Lund") * rows.age / 30 + rows.member - rows.spend / 40
    label = (score + rows.visits.astype(float) / 4 + rng.normal(0, 0.3, n) > 0.3).astype(int)
    for name in ("city", "visits", "spend"):
        rows.loc[rng.random(n) < 0.08, name] = np.nan
    return rows, label


def shapley_of(worth, n_players):
    """Shapley's formula for a function from one tuple of flags to a number."""
    coalitions = list(product([False, True], repeat=n_players))
    worths = {kept: float(worth(kept)) for kept in coalitions}
    values = np.zeros(n_players)
    for kept in coalitions:
        for j in (j for j in range(n_players) if not kept[j]):
            weight = factorial(sum(kept)) * factorial(n_players - sum(kept) - 1)
            gain = worths[(*kept[:j], True, *kept[j + 1 :])] - worths[kept]
            values[j] += weight * gain / factorial(n_players)
    return values


class Recorder:
    """A model that keeps the size of each batch that it is sent, and can be made to fail."""

    def __init__(self, model, fails_after=np.inf):
        self.model = model
        self.fails_after = fails_after
        self.sizes = []

    def __call__(self, items):
        self.sizes.append(len(items))
        if sum(self.sizes) > self.fails_after:
            raise ConnectionError("The model is down.")
        return self.model(items)


class Boxes:
    """A model that adds up a few boxes, each with a worth: a step function, like a tree.

    A box is `(worth, {column: cut})`, and a row is in it if those cells are above their cuts.
    """

    def __init__(self, *boxes):
        self.boxes = boxes

    def __call__(self, cells):
        return sum(self.part(worth, cuts, cells[:, list(cuts)]) for worth, cuts in self.boxes)

    def part(self, worth, cuts, cells):
        return worth * (cells > list(cuts.values())).all(axis=1).astype(float)

    def true_values(self, rows, background):
        values = np.zeros(rows.shape)
        for worth, cuts in self.boxes:
            own = list(cuts)
            for stand_in in background:
                values[:, own] += by_definition(
                    partial(self.part, worth, cuts), rows[:, own], stand_in[own]
                )
        return values / len(background)
