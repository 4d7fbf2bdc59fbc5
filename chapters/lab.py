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
# Each of the seven steps asks you for a function. Under it stands a line such as `lab.check("cosine")`, which
# tries your function on inputs of its own, and says "Right." or gives a hint.
#
# The later steps call `lab.cosine` in place of `cosine`. That is your function if it is right, and
# ours if it is not, so you can skip a step and come back to it.

# %% [markdown] tags=["site-only"]
# :::{admonition} How to run it
# :class: tip
# **In this page.** Type your answer into a step's box, and press *Run* or Shift+Enter. That runs the lab from
# the top to the end of that step. The first run loads Python into your browser, which takes a few seconds.
# Until you run a step, the output under it is that of our answers.
#
# Use `print` to look at anything. Enter indents for you, and Tab leaves the box. Your answers stay in this
# browser. To get a box's starting code back, empty it and reload.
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
# values. The rows come in sets, and each set has these arrays, with one entry for each row.
#
# | Array | Holds |
# |---|---|
# | `features` | The row's ten features, standardised |
# | `output` | The model's probability of "young" |
# | `fast` | FastSHAP's ten values |
# | `true` | The ten true Shapley values |
# | `clues` | Two cheap numbers about the row, for step 3 |
#
# The two folded cells below hold the data and make `lab`. You need not read them, but in a notebook you must run them.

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
    arrays[f"{name}_features"] = rows.to_numpy()
    arrays[f"{name}_output"] = game.output(rows)
    arrays[f"{name}_fast"] = fastshap.explain(game, rows)
    arrays[f"{name}_true"] = exact_values(game, rows)
coalitions = all_coalitions(game.n_features)
by_number = np.argsort(coalitions @ 2 ** np.arange(game.n_features))
arrays["worths"] = game(splits.test[:5], coalitions[by_number])

file = io.BytesIO()
arrays = {name: array.astype("float32") for name, array in arrays.items()}
np.savez_compressed(file, names=list(splits.train.columns), **arrays)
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
        self._steps = {}
        self.names = self._arrays["names"].tolist()

    def rows(self, name, part=slice(None)):
        kinds = ["features", "output", "fast", "true"]
        arrays = {kind: self._arrays[f"{name}_{kind}"][part] for kind in kinds}
        rows = SimpleNamespace(**{kind: a.astype(float) for kind, a in arrays.items()})
        length = np.linalg.norm(rows.fast, axis=1)
        rows.clues = np.column_stack([np.log(length), rows.output])
        return rows

    def game(self, row):
        """The function v of one of the first five test rows."""
        worths = self._arrays["worths"][row]
        return lambda coalition: float(worths[sum(2 ** int(j) for j in set(coalition))])

    def add_step(self, name, ours, hint_for):
        """`hint_for` takes the student's function, and returns None if it is right."""
        step = SimpleNamespace(ours=ours, hint_for=hint_for, tried=None, is_right=False)
        self._steps[name] = step

    def check(self, name):
        step = self._steps[name]
        step.tried = globals().get(name)
        try:
            hint = step.hint_for(_giving_arrays(step.tried))
        except NotImplementedError:
            hint = f"Write the function {name}, and make it return its result."
        except Exception as error:
            hint = _describe(error, step.tried)
        step.is_right = not hint
        if hint:
            print(f"Not yet. {hint}\nUntil it is right, lab.{name} is ours.")
        else:
            print(f"Right. lab.{name} is now yours.")

    def whose(self, name):
        """Either "yours" or "ours". A function that is new since its check is checked."""
        if globals().get(name) is not self._steps[name].tried:
            self.check(name)
        return "yours" if self._steps[name].is_right else "ours"

    def __getattr__(self, name):
        if name.startswith("_") or name not in self._steps:
            raise AttributeError(f"The lab has no {name}.")
        step = self._steps[name]
        return _giving_arrays(step.tried) if self.whose(name) == "yours" else step.ours


def _giving_arrays(function):
    """The function, on copies of its positional arguments, and returning an array.

    It raises NotImplementedError if the student's function is missing or returns nothing.
    """

    def call(*arguments, **named):
        copies = map(copy.deepcopy, arguments)
        result = function(*copies, **named) if callable(function) else None
        if result is None:
            raise NotImplementedError
        return np.squeeze(np.asarray(result, float))

    return call


def _describe(error, function):
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == file]
    place = f", on line {own[-1].lineno}: {own[-1].line}" if own else "."
    return f"Trying it gave an error{place}\n{type(error).__name__}: {error}"


def _compare(name, ours, cases, mistakes, otherwise=None):
    """Add a step whose answer must equal `ours`. `mistakes` has usual ones, by their hints."""

    def equal(found, wanted):
        return found.shape == np.shape(wanted) and np.allclose(found, wanted)

    def example(case):
        shown = ", ".join(str(np.asarray(one).tolist()) for one in case)
        return f"{name}({shown}) should give {np.round(ours(*case), 3).tolist()}"

    def hint_for(yours):
        results = []
        failure = None
        for case in cases:
            try:
                results.append((case, yours(*case)))
            except NotImplementedError:
                raise
            except Exception as error:
                failure = failure or (case, error)
        wrong = [
            (case, found) for case, found in results if not equal(found, ours(*case))
        ]
        for hint, mistake in mistakes.items():
            if wrong and all(equal(found, mistake(*case)) for case, found in results):
                return hint
        if failure:
            case, error = failure
            advice = otherwise or f"With arrays for the lists, {example(case)}."
            return f"{_describe(error, globals()[name])}\n{advice}"
        if wrong:
            case, found = wrong[0]
            return (
                otherwise or f"{example(case)}. Yours gives {found.round(3).tolist()}."
            )

    lab.add_step(name, ours, hint_for)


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
# Return all $d$ values, in a list or an array. If `others` lists the features other than $j$, then
# `combinations(others, size)` goes through their coalitions of one size, as tuples. Size 0 gives the empty one.
# `{*S, j}` is $S \cup \{j\}$, and `comb(n, k)` is $\binom{n}{k}$.

# %% tags=["answer"]
from itertools import combinations
from math import comb


def shapley_values(v, d):
    pass  # Your code goes here.


lab.check("shapley_values")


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
def _add_the_check():
    def without_weights(v, d):
        everyone = [{j for j in range(d) if n >> j & 1} for n in range(2**d)]
        return np.array([sum(v(S | {j}) - v(S) for S in everyone) for j in range(d)])

    def without_the_empty(v, d):
        return our_shapley_values(v, d) - [(v({j}) - v(())) / d for j in range(d)]

    def without_the_largest(v, d):
        last = [v(range(d)) - v(set(range(d)) - {j}) for j in range(d)]
        return our_shapley_values(v, d) - np.array(last) / d

    _compare(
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
        otherwise="print(shapley_values(lambda S: len(S) ** 2, 3)) should show three 3s.",
    )


_add_the_check()

# %% [markdown]
# `lab.game(0)` is the `v` of the first test row. It looks up the model's real output for any of the 1,024
# coalitions. Here are that row's values from the formula, beside the true and the fast ones in our data.

# %%
values = lab.shapley_values(lab.game(0), 10)
print(f"{'':15} formula    true    fast")
for name, *three in zip(lab.names, values, test.true[0], test.fast[0], strict=True):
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
# `fast` and `true` are shaped (rows, features). Return one cosine for each row.
# `np.linalg.norm(fast, axis=1)` gives the length of each row's fast values.


# %% tags=["answer"]
def cosine(fast, true):
    pass  # Your code goes here.


lab.check("cosine")


# %% tags=["ours"]
def our_cosine(fast, true):
    lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(true, axis=1)
    return (fast * true).sum(axis=1) / lengths


# %% tags=["lab-check"]
def _add_the_check():
    def by_whole_tables(fast, true):
        return (fast * true).sum(axis=1) / np.linalg.norm(fast) / np.linalg.norm(true)

    fast = np.array([[3.0, 4], [1, 0], [2, 2]])
    true = np.array([[4.0, 3], [-2, 1], [5, 0]])
    _compare(
        "cosine",
        our_cosine,
        cases=[(fast, true), (fast.T, true.T + 1)],
        mistakes={
            "Divide by both lengths.": lambda fast, true: (fast * true).sum(axis=1),
            "Each row has lengths of its own: pass `axis=1`.": by_whole_tables,
        },
    )


_add_the_check()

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
    pass  # Your code goes here.


lab.check("predict")


# %% tags=["ours"]
def our_predict(train_clues, train_y, new_clues):
    def with_ones(clues):
        return np.column_stack([np.ones(len(clues)), clues])

    weights = np.linalg.lstsq(with_ones(train_clues), train_y, rcond=None)[0]
    return with_ones(new_clues) @ weights


# %% tags=["lab-check"]
def _add_the_check():
    def through_zero(clues, y, new):
        return new @ np.linalg.lstsq(clues, y, rcond=None)[0]

    def on_training_rows(clues, y, new):
        return our_predict(clues, y, clues)

    clues = np.array([[0.0, 1], [1, 0], [2, 2], [3, 1]])
    new = np.array([[1.0, 1], [4, 0], [0, 3]])
    _compare(
        "predict",
        our_predict,
        cases=[(clues, np.array([0.5, 0.6, 0.7, 0.9]), new)],
        mistakes={
            "Your line has no w0. Add a column of ones.": through_zero,
            "Predict for `new_clues`, and not for the training rows.": on_training_rows,
        },
    )


_add_the_check()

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
    pass  # Your code goes here.


lab.check("conformal_quantile")


# %% tags=["ours"]
def our_conformal_quantile(scores, confidence):
    rank = int(np.ceil((len(scores) + 1) * confidence))
    if rank > len(scores):
        return np.inf
    return np.sort(scores)[rank - 1]


# %% tags=["lab-check"]
def _add_the_check():
    def at_rank(rank_for, order=np.sort):
        def wrong(scores, c):
            rank = int(rank_for(len(scores), c))
            return order(scores)[rank - 1] if rank <= len(scores) else np.inf

        return wrong

    def right(n, c):
        return np.ceil((n + 1) * c)

    nine = np.array([7.0, 1, 9, 4, 2, 8, 3, 6, 5])
    tied = np.array([2.0, 1, 1, 5, 1, 3, 4])
    _compare(
        "conformal_quantile",
        our_conformal_quantile,
        cases=[*((nine, c) for c in [0.75, 0.62, 0.5, 0.85, 0.95]), (tied, 0.6)],
        mistakes={
            "That is the ordinary quantile. Take the r-th smallest.": np.quantile,
            "Count the new row too: n + 1.": at_rank(lambda n, c: np.ceil(n * c)),
            "Round up, and not down.": at_rank(lambda n, c: (n + 1) * c // 1),
            "The r-th smallest is at index r - 1.": at_rank(
                lambda n, c: right(n, c) + 1
            ),
            "Sort the scores first.": at_rank(right, order=np.asarray),
        },
    )


_add_the_check()

# %%
margin = lab.conformal_quantile(errors, 0.95)
print(f"margin {margin:.3f}")

# %% [markdown]
# Before you go on, say why it is $n + 1$ and not $n$. Which further row is being counted?
#
# ## Step 5: the interval and its coverage
#
# Write two functions. `interval` returns the pair `lower, upper`: each prediction minus and plus the `margin`, cut
# to the range of a cosine with `np.clip`. The margin may be one number, or one for each row.
# `coverage` returns the share of rows, from 0 to 1, whose `y` lies between its two ends or on one of them.


# %% tags=["answer"]
def interval(predicted, margin):
    pass  # Your code goes here.


def coverage(lower, upper, y):
    pass  # Your code goes here.


lab.check("interval")
lab.check("coverage")


# %% tags=["ours"]
def our_interval(predicted, margin):
    return np.clip(predicted - margin, -1, 1), np.clip(predicted + margin, -1, 1)


def our_coverage(lower, upper, y):
    return np.mean((lower <= y) & (y <= upper))


# %% tags=["lab-check"]
def _add_the_check():
    predicted = np.array([0.9, -0.8, 0.3, 1.5, -1.6])
    _compare(
        "interval",
        our_interval,
        cases=[(predicted, 0.3), (predicted, np.arange(1, 6) / 10)],
        mistakes={"Cut both ends to -1 and 1.": lambda y, m: (y - m, y + m)},
    )
    y = np.array([-0.5, 0, 0.5, 0.7, 1, 1.5, 2])
    ends = np.array([-0.75, -0.25, 0.25, 0.9, 0.0])
    _compare(
        "coverage",
        our_coverage,
        cases=[(np.zeros(7), np.ones(7), y), (ends, ends + 0.4, y[:5])],
        mistakes={
            "A `y` on an end counts too.": lambda a, b, y: np.mean((a < y) & (y < b)),
            "Give a share, and not a count.": lambda a, b, y: sum((a <= y) & (y <= b)),
        },
    )


_add_the_check()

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
# In this contest the narrowest mean width wins. One split would crown a lucky winner, so `contest` pools the calibration
# and test rows, deals them into two halves 200 times, and takes the means. You have two rivals: the same margin for
# all rows, and the paper's best difficulty, `exp_prob`, which calls a row hard if its fast values add up to nearly zero.


# %%
def contest(name, function):
    train, *pool = [lab.rows(one) for one in ["train", "calibration", "test"]]
    y_train = lab.cosine(train.fast, train.true)
    y = np.concatenate([lab.cosine(rows.fast, rows.true) for rows in pool])
    guesses = [lab.predict(train.clues, y_train, rows.clues) for rows in pool]
    predicted = np.concatenate(guesses)
    hardness = np.concatenate(list(map(function, pool, guesses)))
    scores = abs(y - predicted) / hardness
    rng = np.random.default_rng(0)
    results = []
    for _ in range(200):
        held, new = np.array_split(rng.permutation(len(y)), 2)
        margins = lab.conformal_quantile(scores[held], 0.95) * hardness[new]
        lower, upper = lab.interval(predicted[new], margins)
        results.append([lab.coverage(lower, upper, y[new]), np.mean(upper - lower)])
    share, width = np.mean(results, axis=0)
    print(f"{name:9} coverage {share:.1%}  width {width:.4f}")


def exp_prob(rows, predicted):
    logistic = 1 / (1 + np.exp(-rows.fast.sum(axis=1)))
    return 0.5 - abs(logistic - 0.5) + 0.01


contest("same", lambda rows, predicted: np.ones(len(predicted)))
contest("exp_prob", exp_prob)

# %% [markdown]
# Now invent your own. `rows` has the arrays `features`, `output`, `fast` and `clues`. You may not use `true`. `predicted` holds
# those rows' predicted similarities. Return a positive number for each row, which must not depend on the other rows
# that are passed with it. You may use anything that you learn from `train`.
#
# For a start, recall from step 3 which explanations are often poor. A straight line can predict more than 1, so
# `1 - predicted` is not always positive. And keep your numbers well away from zero: a row that you
# wrongly call very easy gets a huge score, which widens everyone's interval.


# %% tags=["answer"]
def difficulty(rows, predicted):
    pass  # Your code goes here.


lab.check("difficulty")


# %% tags=["ours"]
def our_difficulty(rows, predicted):
    # A small error can turn a short explanation far.
    return 1 / (np.linalg.norm(rows.fast, axis=1) + 0.1)


# %% tags=["lab-check"]
def _add_the_check():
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
                return f"Every number must be positive and finite, and one is {whole.min():.3g}."
            some, _ = on(name, slice(None, None, -9))
            if some.shape != whole[::-9].shape or not np.allclose(some, whole[::-9]):
                return "A row's number changed when we passed fewer rows with it."

    lab.add_step("difficulty", our_difficulty, hint_for)


_add_the_check()

# %%
contest(lab.whose("difficulty"), lab.difficulty)

# %% [markdown]
# The widths differ, and the coverage does not. Try a few ideas. But notice that you are then choosing by the very rows that
# judge you, so your best width is a little flattered. A fair trial would need fresh rows.
#
# ## Step 7: put it together, and break it
#
# Now write the whole method as one function, with one margin for all rows. It gets three sets of rows, and returns the pair
# `lower, upper` for the `new` ones at a confidence of 0.95. Build it from `lab.cosine`, `lab.predict`,
# `lab.conformal_quantile` and `lab.interval`. The new rows have no `true`.


# %% tags=["answer"]
def method(train, calibration, new):
    pass  # Your code goes here.


lab.check("method")


# %% tags=["ours"]
def our_method(train, calibration, new):
    y_train = our_cosine(train.fast, train.true)
    y_calibration = our_cosine(calibration.fast, calibration.true)
    scores = abs(y_calibration - our_predict(train.clues, y_train, calibration.clues))
    margin = our_conformal_quantile(scores, 0.95)
    return our_interval(our_predict(train.clues, y_train, new.clues), margin)


# %% tags=["lab-check"]
def _add_the_check():
    new = lab.rows("shifted", slice(20))
    del new.true
    _compare(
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
        otherwise="Go through steps 2 to 5 in turn, on only the three arguments. "
        "A score is abs(y - predicted). "
        "Call lab.cosine, lab.predict and so on, in case you skipped a step.",
    )


_add_the_check()

# %% [markdown]
# The guarantee assumed that new rows come from the same source as the calibration rows. Suppose that a scale
# breaks, and every "Shucked weight" reads far too high. The set `"shifted"` holds the test rows as that scale would report them, with
# their fast and true values computed again. We give your method the usual test rows, and then the shifted ones. Last, we
# calibrate on half of the shifted rows and explain the other half. Before you look, guess the coverage and the width of each.


# %%
def trial(name, calibration, new):
    lower, upper = lab.method(lab.rows("train"), calibration, new)
    share = lab.coverage(lower, upper, lab.cosine(new.fast, new.true))
    print(f"{name:13} coverage {share:5.1%}  width {np.mean(upper - lower):.2f}")


trial("usual", lab.rows("calibration"), lab.rows("test"))
trial("shifted", lab.rows("calibration"), lab.rows("shifted"))
even = lab.rows("shifted", slice(0, None, 2))
odd = lab.rows("shifted", slice(1, None, 2))
trial("recalibrated", even, odd)

# %% [markdown]
# On the shifted rows the promise fails, by far more than luck could explain. The margin is the same as before, but the line now predicts
# too high, so the intervals are cut off at 1 and look even narrower. Calibrating on rows like the new ones restores the
# coverage, at the price of wider intervals.
#
# You have built the whole method. [Chapter 6](06_conformal.py) proves its guarantee, and
# [Chapter 20](20_when_it_fails.py) meets a real shift.
