# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The lab
#
# In about two hours you will build the method of {cite:t}`alkhatib2024` yourself, on real explanations, and
# then break it. You need NumPy and nothing else. Read [the whole method on one page](one_page.py) first.
#
# Each of the seven steps asks you for a function. A check then tries your function on inputs of its own,
# and says "Right." or gives a hint. The later cells call it through `lab`, as in `lab.cosine`. That is your
# function once it is right, and ours until then, so you can skip a step and come back to it.

# %% [markdown] tags=["site-only"]
# :::{admonition} How to run it
# :class: tip
# **In this page.** Type your answer into a step's box, and press *Run* or Shift+Enter. The first run loads
# Python into your browser, which takes a few seconds. Your answers stay in this browser, also after a reload.
# Until you run a step, the output under it is that of our answers.
#
# **As a notebook.** <a href="../lab.ipynb" download>Download the handout</a>, and open it in Jupyter or Colab. It holds
# its own data.
#
# If you built this book yourself, open it with `make serve`, which adds Python to the site.
# :::

# %% [markdown]
# ## The data
#
# A model says how likely an abalone, a sea snail, is to be young. We have explained its answers twice for each
# row of the Abalone dataset {cite:p}`nash1994` (CC BY 4.0): quickly with FastSHAP, and slowly with the true Shapley
# values. The rows come in sets, and each set has these arrays, with one line for each row.
#
# | Array | Holds |
# |---|---|
# | `cells` | The row's ten features, standardised |
# | `output` | The model's probability of "young" |
# | `fast` | FastSHAP's ten values |
# | `true` | The ten true Shapley values |
# | `clues` | Two cheap numbers about the row, for step 3 |
#
# The two folded cells hold the data and the code that checks your answers. You need not read them.

# %% tags=["data", "hide-input"]
import base64
import io

import numpy as np

from cpshap.coalitions import all_coalitions
from cpshap.experiment import prepare
from cpshap.fastshap import train_fastshap
from cpshap.game import masking_game
from cpshap.shapley import exact_values

splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
fastshap = train_fastshap(game, splits.train)

# A scale that reads three standard deviations too high.
shifted = splits.test + 3 * (splits.test.columns == "Shucked weight")
sets = {
    "train": splits.train,
    "calibration": splits.calibration,
    "test": splits.test,
    "shifted": shifted,
}
arrays = {}
for name, rows in sets.items():
    arrays[f"{name}_cells"] = rows.to_numpy()
    arrays[f"{name}_output"] = game.output(rows)
    arrays[f"{name}_fast"] = fastshap.explain(game, rows)
    arrays[f"{name}_true"] = exact_values(game, rows)
coalitions = all_coalitions(game.n_features)
by_number = np.argsort(coalitions @ 2 ** np.arange(game.n_features))
arrays["worths"] = game(splits.test[:5], coalitions[by_number])

file = io.BytesIO()
arrays = {name: array.astype("float32") for name, array in arrays.items()}
np.savez_compressed(file, features=list(splits.train.columns), **arrays)
DATA = base64.b64encode(file.getvalue()).decode()

# %% tags=["tools", "hide-input"]
import base64
import copy
import io
import traceback
from types import SimpleNamespace

import numpy as np


class Lab:
    """The data, the checks, and the function to use for each step."""

    def __init__(self, data):
        self._arrays = dict(np.load(io.BytesIO(base64.b64decode(data))))
        self.features = self._arrays["features"].tolist()

    def rows(self, name, part=slice(None)):
        kinds = ["cells", "output", "fast", "true"]
        arrays = {kind: self._arrays[f"{name}_{kind}"][part] for kind in kinds}
        rows = SimpleNamespace(**{kind: a.astype(float) for kind, a in arrays.items()})
        length = np.linalg.norm(rows.fast, axis=1)
        rows.clues = np.column_stack([np.log(length), rows.output])
        return rows

    def game(self, row):
        """The function v of one of the first five test rows."""
        worths = self._arrays["worths"][row]
        return lambda coalition: float(worths[sum(2 ** int(j) for j in set(coalition))])

    def check(self, name, ours, hint_for):
        """Try the student's function `name`, and keep it if `hint_for` has no hint."""
        yours = globals().get(name)
        setattr(self, name, ours)

        def call(*arguments):
            result = yours(*map(copy.deepcopy, arguments))
            if result is None:
                raise NotImplementedError
            return np.squeeze(np.asarray(result, float))

        try:
            if not callable(yours):
                raise NotImplementedError
            hint = hint_for(call)
        except NotImplementedError:
            hint = f"Write the function `{name}`, and make it `return` its result."
        except Exception as error:
            hint = self._describe(error, yours)
        if hint:
            print(f"Not yet. {hint}\nUntil it is right, `lab.{name}` is ours.")
        else:
            print(f"Right. `lab.{name}` is now yours.")
            setattr(self, name, call)

    def compare(self, name, ours, cases, mistakes, otherwise):
        """Check against `ours`. `mistakes` gives the hint for each usual wrong answer."""

        def gives_the_same(yours, other):
            pairs = [(yours(*case), np.squeeze(other(*case))) for case in cases]
            return all(a.shape == b.shape and np.allclose(a, b) for a, b in pairs)

        def hint_for(yours):
            if gives_the_same(yours, ours):
                return None
            for hint, mistake in mistakes.items():
                if gives_the_same(yours, mistake):
                    return hint
            found, wanted = yours(*cases[0]).shape, np.shape(ours(*cases[0]))
            if found != wanted:
                return (
                    f"Our test should give the shape {wanted}, and yours has {found}."
                )
            return otherwise

        self.check(name, ours, hint_for)

    @staticmethod
    def _describe(error, function):
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == file]
        place = f", on line {own[-1].lineno}: {own[-1].line}" if own else ""
        return f"Trying it gave an error{place}\n{type(error).__name__}: {error}"


lab = Lab(DATA)

# %%
import numpy as np

train = lab.rows("train")
calibration = lab.rows("calibration")
test = lab.rows("test")
print(train.fast.shape, calibration.fast.shape, test.fast.shape)

# %% [markdown]
# ## Step 1: Shapley values
#
# The features are numbered from 0 to $d - 1$, and a *coalition* $S$ is a set of them. The function `v` takes a
# coalition, such as `{0, 2}` or `(0, 2)`, and gives the model's output when it knows only those features.
# Feature $j$'s Shapley value is a weighted sum of what it adds to each coalition without it:
#
# $$
# \phi_j = \sum_{S \not\ni j} \frac{v(S \cup \{j\}) - v(S)}{d \binom{d - 1}{|S|}}.
# $$
#
# Return all $d$ values, in a list or an array. `combinations(others, size)` goes through the coalitions of one
# size, from the empty one at size 0, and `comb(n, k)` is $\binom{n}{k}$.

# %% tags=["answer"]
from itertools import combinations
from math import comb


def shapley_values(v, d):
    pass


# %% tags=["ours"]
def our_shapley_values(v, d):
    from itertools import combinations
    from math import comb

    values = np.zeros(d)
    for j in range(d):
        others = [k for k in range(d) if k != j]
        for size in range(d):
            for S in combinations(others, size):
                values[j] += (v({*S, j}) - v(S)) / (d * comb(d - 1, size))
    return values


# %% tags=["lab-check"]
def _check():
    def without_weights(v, d):
        everyone = [{j for j in range(d) if n >> j & 1} for n in range(2**d)]
        return np.array([sum(v(S | {j}) - v(S) for S in everyone) for j in range(d)])

    def without_the_empty(v, d):
        return our_shapley_values(v, d) - [(v({j}) - v(())) / d for j in range(d)]

    def without_the_largest(v, d):
        last = [v(range(d)) - v(set(range(d)) - {j}) for j in range(d)]
        return our_shapley_values(v, d) - np.array(last) / d

    lab.compare(
        "shapley_values",
        our_shapley_values,
        cases=[(lab.game(0), 4), (lab.game(1), 5), (lab.game(2), 10)],
        mistakes={
            "Divide each change by its weight's denominator.": without_weights,
            "The empty coalition counts too: start at size 0.": without_the_empty,
            "Go up to the coalition of all d - 1 others.": without_the_largest,
            "The denominator has a factor d.": lambda v, d: (
                d * our_shapley_values(v, d)
            ),
        },
        otherwise="Try `lambda S: len(S) ** 2` with d = 3. Each value should be 3.",
    )


_check()

# %% [markdown]
# `lab.game(0)` is the `v` of the first test row. It looks up the model's real output for any of the 1,024
# coalitions. Here are that row's values from the formula, beside the true and the fast ones in our data.

# %%
values = lab.shapley_values(lab.game(0), 10)
print(f"{'':15} formula    true    fast")
for name, *three in zip(lab.features, values, test.true[0], test.fast[0], strict=True):
    print(f"{name:15}" + "".join(f"{number:8.3f}" for number in three))

# %% [markdown]
# The first two columns should be equal. The third took one call of the model in place of 1,024.
#
# ## Step 2: the cosine
#
# A row's *similarity* $y$ is the cosine between its fast values $\hat\phi$ and its true values $\phi$: their dot
# product, divided by both their lengths.
#
# $$
# y = \frac{\hat\phi \cdot \phi}{\lVert\hat\phi\rVert \, \lVert\phi\rVert}.
# $$
#
# `fast` and `true` are arrays with a line for each row. Return one cosine for each row.
# `np.linalg.norm(fast, axis=1)` gives the length of each line.


# %% tags=["answer"]
def cosine(fast, true):
    pass


# %% tags=["ours"]
def our_cosine(fast, true):
    lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(true, axis=1)
    return (fast * true).sum(axis=1) / lengths


# %% tags=["lab-check"]
def _check():
    def by_whole_tables(fast, true):
        return (fast * true).sum(axis=1) / np.linalg.norm(fast) / np.linalg.norm(true)

    lab.compare(
        "cosine",
        our_cosine,
        cases=[tuple(np.random.default_rng(0).normal(size=(2, 7, 10)))],
        mistakes={
            "Divide by both lengths.": lambda fast, true: (fast * true).sum(axis=1),
            "Each row has lengths of its own: pass `axis=1`.": by_whole_tables,
        },
        otherwise="The lines [3, 4] and [4, 3] should give 24 / 25.",
    )


_check()

# %%
y_train = lab.cosine(train.fast, train.true)
y_calibration = lab.cosine(calibration.fast, calibration.true)
y_test = lab.cosine(test.fast, test.true)
print(f"median {np.median(y_train):.2f}, worst {y_train.min():.2f}")
print(f"{np.mean(y_train < 0.9):.0%} of the training rows are below 0.9")

# %% [markdown]
# ## Step 3: predict the similarity
#
# A new row has no true values, so we must predict its similarity from cheap *clues*. We give you two:
# the logarithm of the length of its fast values, since short explanations are often poor, and the model's output.
#
# Fit a straight line, $\hat y = w_0 + w_1 \, \text{clue}_1 + w_2 \, \text{clue}_2$, to the training rows by least
# squares, and return its prediction for each new row. `np.linalg.lstsq(A, y, rcond=None)[0]` gives the weights `w`
# for which `A @ w` is closest to `y`. To get a $w_0$, put a column of ones beside the clues, with
# `np.column_stack`.


# %% tags=["answer"]
def predict(train_clues, train_y, new_clues):
    pass


# %% tags=["ours"]
def our_predict(train_clues, train_y, new_clues):
    def with_ones(clues):
        return np.column_stack([np.ones(len(clues)), clues])

    weights = np.linalg.lstsq(with_ones(train_clues), train_y, rcond=None)[0]
    return with_ones(new_clues) @ weights


# %% tags=["lab-check"]
def _check():
    def through_zero(clues, y, new):
        return new @ np.linalg.lstsq(clues, y, rcond=None)[0]

    def on_training_rows(clues, y, new):
        return our_predict(clues, y, clues)

    rng = np.random.default_rng(0)
    lab.compare(
        "predict",
        our_predict,
        cases=[(rng.random((30, 2)), rng.random(30), rng.random((8, 2)))],
        mistakes={
            "Your line has no w0. Add a column of ones.": through_zero,
            "Predict for `new_clues`, and not for the training rows.": on_training_rows,
        },
        otherwise="Put the ones in the same place for the training and the new clues.",
    )


_check()

# %%
predicted_calibration = lab.predict(train.clues, y_train, calibration.clues)
predicted_test = lab.predict(train.clues, y_train, test.clues)
errors = abs(y_calibration - predicted_calibration)
print(f"mean error {errors.mean():.3f}, largest {errors.max():.3f}")
print(f"with no clues it would be {abs(y_calibration - y_train.mean()).mean():.3f}")

# %% [markdown]
# The line is a crude regressor. That will cost us width, but not the guarantee.
#
# ## Step 4: the conformal quantile
#
# For now, a calibration row's *score* is the size of its error. Given $n$ scores and a *confidence* $c$, return
# the $r$-th smallest score, where $r = \lceil (n + 1)\,c \rceil$ and the brackets mean rounding up. If $r$ is
# larger than $n$, there are too few scores to promise anything, so return `np.inf`.


# %% tags=["answer"]
def conformal_quantile(scores, confidence):
    pass


# %% tags=["ours"]
def our_conformal_quantile(scores, confidence):
    rank = int(np.ceil((len(scores) + 1) * confidence))
    if rank > len(scores):
        return np.inf
    return np.sort(scores)[rank - 1]


# %% tags=["lab-check"]
def _check():
    def at_rank(rank_for, beyond=np.inf, order=np.sort):
        def wrong(scores, c):
            rank = int(rank_for(len(scores), c))
            return order(scores)[rank - 1] if rank <= len(scores) else beyond

        return wrong

    def right(n, c):
        return np.ceil((n + 1) * c)

    rng = np.random.default_rng(0)
    sizes = [(100, 0.95), (40, 0.9), (31, 0.75), (30, 0.95), (12, 0.6), (9, 0.95)]
    lab.compare(
        "conformal_quantile",
        our_conformal_quantile,
        cases=[(rng.random(n), c) for n, c in sizes],
        mistakes={
            "That is the ordinary quantile. Take the r-th smallest.": np.quantile,
            "Count the new row too: n + 1.": at_rank(lambda n, c: np.ceil(n * c)),
            "Round up, and not down.": at_rank(lambda n, c: (n + 1) * c // 1, 0),
            "The r-th smallest is at index r - 1.": at_rank(
                lambda n, c: right(n, c) + 1
            ),
            "Sort the scores first.": at_rank(right, order=np.asarray),
        },
        otherwise="With the scores 1 to 9, a confidence of 0.75 should give 8, and "
        "0.95 should give `np.inf`.",
    )


_check()

# %%
margin = lab.conformal_quantile(errors, 0.95)
print(f"margin {margin:.3f}")

# %% [markdown]
# ## Step 5: the interval and its coverage
#
# Write two functions. `interval` returns the pair `lower, upper`: each prediction minus and plus the `margin`, cut
# to the range of a cosine with `np.clip`. The margin may be one number, or one for each row.
# `coverage` returns the share of rows, from 0 to 1, whose `y` lies between its two ends or on one of them.


# %% tags=["answer"]
def interval(predicted, margin):
    pass


def coverage(lower, upper, y):
    pass


# %% tags=["ours"]
def our_interval(predicted, margin):
    return np.clip(predicted - margin, -1, 1), np.clip(predicted + margin, -1, 1)


def our_coverage(lower, upper, y):
    return np.mean((lower <= y) & (y <= upper))


# %% tags=["lab-check"]
def _check():
    predicted = np.array([0.9, -0.8, 0.3, 1.5, -1.6])
    lab.compare(
        "interval",
        our_interval,
        cases=[(predicted, 0.3), (predicted, np.linspace(0.1, 0.5, 5))],
        mistakes={"Cut both ends to -1 and 1.": lambda y, m: (y - m, y + m)},
        otherwise="A straight line can predict 1.5, so cut both ends at both -1 and 1.",
    )
    y = np.array([-0.5, 0, 0.5, 0.7, 1, 1.5, 2])
    lab.compare(
        "coverage",
        our_coverage,
        cases=[(np.zeros(7), np.ones(7), y)],
        mistakes={
            "A `y` on an end counts too.": lambda a, b, y: np.mean((a < y) & (y < b)),
            "Give a share, and not a count.": lambda a, b, y: sum((a <= y) & (y <= b)),
        },
        otherwise="Test both ends, join the tests with `&`, and take the mean.",
    )


_check()

# %%
lower, upper = lab.interval(predicted_test, margin)
print(f"coverage {lab.coverage(lower, upper, y_test):.1%}")
print(f"mean width {np.mean(upper - lower):.3f}")

# %% [markdown]
# One test set lands a point or two to either side of 95%, by luck.
#
# ## Step 6: a difficulty, and a contest
#
# So far every row has the same margin. A *difficulty* is a positive guess at how large a row's error will be. Each
# score is divided by its row's difficulty, and each new row's margin is multiplied by its own. Any guess keeps the
# coverage, and a good guess makes the intervals narrower on average.
#
# Invent one. `rows` has the arrays `cells`, `output`, `fast` and `clues`, but not `true`, and `predicted` holds those
# rows' predicted similarities. Return a positive number for each row, which must not depend on the other rows
# that are passed with it. You may use anything that you learn from `train`.
#
# The narrowest mean width wins. For a start, ask which rows have room for a large error.


# %% tags=["answer"]
def difficulty(rows, predicted):
    pass


# %% tags=["ours"]
def our_difficulty(rows, predicted):
    # A small error can turn a short explanation far.
    return 1 / (np.linalg.norm(rows.fast, axis=1) + 0.1)


# %% tags=["lab-check"]
def _check():
    def hint_for(yours):
        def on(name, part):
            rows = lab.rows(name, part)
            known = lab.rows("train")
            y = our_cosine(known.fast, known.true)
            del rows.true
            return yours(rows, our_predict(known.clues, y, rows.clues)), len(rows.fast)

        for name in ["calibration", "test"]:
            whole, n_rows = on(name, slice(None))
            if whole.shape != (n_rows,):
                return f"Return one number for each row. Yours has the shape {whole.shape}."
            if not np.all(np.isfinite(whole) & (whole > 0)):
                return "Every number must be positive. A prediction can be above 1."
            some, _ = on(name, slice(None, None, -9))
            if some.shape != whole[::-9].shape or not np.allclose(some, whole[::-9]):
                return "Use each row alone, and no mean or array of the other new rows."

    lab.check("difficulty", our_difficulty, hint_for)


_check()

# %% [markdown]
# One split would crown a lucky winner. So the contest pools the calibration and test rows, deals them into two halves 200
# times, and takes the means. Your rivals are no difficulty at all, and the paper's best one, `exp_prob`. The last line is yours.

# %%
y = np.concatenate([y_calibration, y_test])
predicted = np.concatenate([predicted_calibration, predicted_test])


def contest(name, function):
    parts = [(calibration, predicted_calibration), (test, predicted_test)]
    hardness = np.concatenate([function(*part) for part in parts])
    scores = abs(y - predicted) / hardness
    rng = np.random.default_rng(0)
    results = []
    for _ in range(200):
        held, new = np.array_split(rng.permutation(len(y)), 2)
        margins = lab.conformal_quantile(scores[held], 0.95) * hardness[new]
        lower, upper = lab.interval(predicted[new], margins)
        results.append([lab.coverage(lower, upper, y[new]), np.mean(upper - lower)])
    share, width = np.mean(results, axis=0)
    print(f"{name:15} coverage {share:.1%}  width {width:.4f}")


def exp_prob(rows, predicted):
    logistic = 1 / (1 + np.exp(-rows.fast.sum(axis=1)))
    return 0.5 - abs(logistic - 0.5) + 0.01


contest("none", lambda rows, predicted: np.ones(len(predicted)))
contest("exp_prob", exp_prob)
contest("lab.difficulty", lab.difficulty)

# %% [markdown]
# The widths differ, and the coverage does not. Try a few ideas. But notice that you are then choosing by the very rows that
# judge you, so your best width is a little flattered. A fair trial would need fresh rows.
#
# ## Step 7: put it together, and break it
#
# Now write the whole method as one function, with no difficulty. It gets three sets of rows, and returns the pair
# `lower, upper` for the `new` ones at a confidence of 0.95. Build it from your earlier functions, or from `lab.cosine`
# and the others. The new rows have no `true`.


# %% tags=["answer"]
def method(train, calibration, new):
    pass


# %% tags=["ours"]
def our_method(train, calibration, new):
    y_train = our_cosine(train.fast, train.true)
    y_calibration = our_cosine(calibration.fast, calibration.true)
    scores = abs(y_calibration - our_predict(train.clues, y_train, calibration.clues))
    margin = our_conformal_quantile(scores, 0.95)
    return our_interval(our_predict(train.clues, y_train, new.clues), margin)


# %% tags=["lab-check"]
def _check():
    new = lab.rows("shifted", slice(20))
    del new.true
    lab.compare(
        "method",
        our_method,
        cases=[(lab.rows("train", slice(300)), lab.rows("test", slice(100)), new)],
        mistakes={
            "Score the calibration rows, and not the training rows.": (
                lambda train, calibration, new: our_method(train, train, new)
            ),
            "Fit the line to the training rows, and not to the calibration rows.": (
                lambda train, calibration, new: our_method(
                    calibration, calibration, new
                )
            ),
        },
        otherwise="Use only the three arguments, and no array from an earlier step. "
        "A score is the size of an error, so it is never negative.",
    )


_check()

# %% [markdown]
# The guarantee assumed that new rows come from the same source as the calibration rows. Suppose that the scale for the
# snails' meat breaks, and reads far too high. The set `"shifted"` holds the test rows as that scale would report them, with
# their fast and true values computed again. We give your method the sound rows, and then the shifted ones. Last, we
# calibrate on half of the shifted rows and explain the other half.


# %%
def trial(name, calibration, new):
    lower, upper = lab.method(lab.rows("train"), calibration, new)
    share = lab.coverage(lower, upper, lab.cosine(new.fast, new.true))
    print(f"{name:13} coverage {share:5.1%}  width {np.mean(upper - lower):.2f}")


trial("sound", lab.rows("calibration"), lab.rows("test"))
trial("shifted", lab.rows("calibration"), lab.rows("shifted"))
even = lab.rows("shifted", slice(0, None, 2))
odd = lab.rows("shifted", slice(1, None, 2))
trial("recalibrated", even, odd)

# %% [markdown]
# On the shifted rows the promise fails, by far more than luck could explain. Nothing in the intervals warns you: they are even narrower
# than before. Calibrating on rows like the new ones restores the coverage, and the wider intervals then say
# how little is known.
#
# You have built the whole method. [Chapter 6](06_conformal.py) proves its guarantee, and
# [Chapter 20](20_when_it_fails.py) meets a real shift.
