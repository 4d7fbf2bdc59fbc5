# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The whole method on one page
#
# A fast explainer gives you an explanation in microseconds, and no sign of whether it is right. This
# page builds the method of {cite:t}`alkhatib2024`, which adds that sign: an interval for how close each
# explanation is to the true one. It assumes that you know NumPy and scikit-learn, and no other chapter.
# To run its code, [install the module](../book/intro.md#about-this-book).
#
# :::{admonition} Objectives
# :class: tip
# In about 20 minutes, you will learn to:
#
# - compute true Shapley values, and score fast ones against them;
# - predict that score for a new row, and put an interval around the prediction;
# - say what the interval promises, and what it does not.
# :::
#
# ## A model to explain
#
# Our table describes abalones, a kind of sea snail, by ten features {cite:p}`nash1994`. The label says
# whether an abalone is young. `split` shuffles the rows into three parts: 60% to *train* on, 20% to
# *calibrate* on and 20% to *test* on. It also standardises the columns, so a row of zeros is the average
# abalone. The model to explain, or *black box*, is XGBoost's probability of "young".

# %%
import numpy as np
from xgboost import XGBClassifier, XGBRegressor

from cpshap.datasets import load, split

splits = split(load("abalone"), seed=0)
train = splits.train.to_numpy()
calibration = splits.calibration.to_numpy()
test = splits.test.to_numpy()
model = XGBClassifier(n_jobs=1).fit(train, splits.y_train)


def black_box(rows):
    return model.predict_proba(rows)[:, 1]


# %% [markdown]
# ## The true values are slow
#
# To explain a row, we ask what the black box would say if it knew only some of the row's features. Such
# a set $S$ is a *coalition*. We keep its features, set the others to their average of zero, and call
# the black box's output $v(S)$.
#
# Now reveal the $d$ features one at a time, in a random order. The *Shapley value* $\phi_j$ of feature $j$ is
# the average change in the output at the moment when $j$ is revealed. As a sum over the coalitions $S$
# that could have come before it, that is
#
# $$
# \phi_j = \sum_{S \not\ni j} \frac{v(S \cup \{j\}) - v(S)}{d \binom{d - 1}{|S|}}.
# $$ (eq-page-shapley)
#
# The denominator makes the average: $j$ is equally likely to come in any of the $d$ places, and each of
# the $\binom{d - 1}{|S|}$ coalitions of that size is equally likely to be the one before it.
#
# In code, a coalition is a row of ten zeros and ones, and multiplying by it masks the other features.
# `coalitions` lists all 1,024. The ones with feature $j$ come in the same order as the ones without it,
# so subtracting the two halves gives every $v(S \cup \{j\}) - v(S)$ at once.

# %%
from itertools import product

from scipy.special import comb

d = train.shape[1]
coalitions = np.array(list(product([0, 1], repeat=d)))


def true_values(rows):
    v = np.array([black_box(row * coalitions) for row in rows], float)
    values = np.empty(rows.shape)
    for j in range(d):
        has_j = coalitions[:, j] == 1
        sizes = coalitions[~has_j].sum(axis=1)
        changes = v[:, has_j] - v[:, ~has_j]
        values[:, j] = (changes / (d * comb(d - 1, sizes))).sum(axis=1)
    return values


# %% [markdown]
# That takes 1,024 calls of the model for every row, and each further feature doubles it.
#
# ## The fast values may be wrong
#
# *FastSHAP* {cite:p}`jethani2022` is a neural network that is trained once to guess a row's Shapley values.
# We take it ready-made, and tell it what to explain: our black box, with zeros for masked features. That
# pair is called a *game*.

# %%
from cpshap.coalitions import BaselineGame
from cpshap.fastshap import train_fastshap

game = BaselineGame(black_box, baseline=np.zeros(d))
fastshap = train_fastshap(game, train, seed=0)


def fast_values(rows):
    return fastshap.explain(game, rows)


# %% [markdown]
# We score a row's fast values $\hat\phi$ by their *similarity* to the true ones. It is the cosine of the
# angle between the two lists of numbers:
#
# $$
# y = \frac{\hat\phi \cdot \phi}{\lVert\hat\phi\rVert \, \lVert\phi\rVert}.
# $$ (eq-page-cosine)
#
# It is 1 if they give the features the same shares, 0 if they are unrelated, and −1 if they are opposite.


# %%
def similarity(rows):
    fast = fast_values(rows)
    true = true_values(rows)
    lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(true, axis=1)
    return (fast * true).sum(axis=1) / lengths


y_train = similarity(train)
print(f"median {np.median(y_train):.2f}, worst {y_train.min():.2f}")

# %% [markdown]
# Most of the fast explanations are good, and some are far off. We want to know which, for a new row.
# But `similarity` needs the true values, which are what we hoped to avoid.
#
# ## Step 1: predict the similarity
#
# So we train one more model, a *regressor*, to *predict* the similarity, from three things that are cheap to get: the
# row, its fast values and the black box's output. We write $\hat y$ for its prediction.


# %%
def clues(rows):
    return np.column_stack([rows, fast_values(rows), black_box(rows)])


settings = dict(n_estimators=600, max_depth=3, learning_rate=0.1, reg_lambda=0)
regressor = XGBRegressor(n_jobs=1, **settings).fit(clues(train), y_train)

# %% [markdown]
# ## Step 2: measure its errors
#
# That prediction can be wrong too. To learn by how much, we pay for true values once more, on the $n$
# calibration rows, which none of our models has seen. Each of them gets a *score*, which is the
# prediction's error divided by the row's *difficulty* $\delta$:
#
# $$
# \alpha = \frac{\lvert y - \hat y \rvert}{\delta}.
# $$ (eq-page-score)
#
# A difficulty is any positive guess at how large the error will be. With 1 for every row, all the
# intervals get the same margin. We use the paper's best guess, `exp_prob`, which calls a row hard if its
# fast values add up to nearly zero. Their sum is the gap between the row's output and the average abalone's.
# Where that gap is small, the values tend to be small too, and a small error then changes the cosine a lot.
# `expit` is the logistic function, which is one half at zero.

# %%
from scipy.special import expit


def difficulty(rows):
    total = fast_values(rows).sum(axis=1)
    return 0.5 - abs(expit(total) - 0.5) + 0.01  # The 0.01 keeps it above zero.


errors = abs(similarity(calibration) - regressor.predict(clues(calibration)))
scores = errors / difficulty(calibration)

# %% [markdown]
# Now choose a *confidence* $c$, such as 0.95. Sort the scores from the smallest, and let $\alpha^*$ be the
# one in place $r$, where the brackets mean rounding up:
#
# $$
# r = \lceil (n + 1)\,c \rceil.
# $$ (eq-page-rank)

# %%
rank = int(np.ceil((len(scores) + 1) * 0.95))
alpha_star = np.sort(scores)[rank - 1]
print(f"score number {rank} of {len(scores)} is {alpha_star:.3f}")

# %% [markdown]
# Why that one? Suppose that a new row comes from the same source as the calibration rows. Then nothing
# sets its score apart from theirs, and it is equally likely to take any of the $n + 1$ places in their
# order. With nine calibration scores, for example, the new score is the largest of the ten only one time in ten.
#
# If the new score takes one of the first $r$ places, it is no larger than $\alpha^*$. The chance of that is
# $r / (n + 1)$, and we chose $r$ to make this at least $c$. This argument is *conformal prediction*. It
# never assumes that FastSHAP, the regressor or the difficulty is any good.
#
# ## Step 3: give each new row an interval
#
# A score of at most $\alpha^*$ means an error of at most $\alpha^* \delta$. So for a new row,
#
# $$
# \Pr\big(\, \lvert y - \hat y \rvert \le \alpha^* \delta \,\big) \ge c.
# $$ (eq-page-guarantee)
#
# The interval is therefore $\hat y \pm \alpha^* \delta$, cut to the range of a cosine. It needs no true values.

# %%
predicted = regressor.predict(clues(test))
margin = alpha_star * difficulty(test)
lower = (predicted - margin).clip(-1, 1)
upper = (predicted + margin).clip(-1, 1)

# %% [markdown]
# That is the whole method. Only to check it do we compute the test rows' true similarities. The
# *coverage* is the share of the intervals that hold theirs.

# %%
y_test = similarity(test)
is_covered = (lower <= y_test) & (y_test <= upper)
print(f"coverage {is_covered.mean():.1%}, mean width {np.mean(upper - lower):.2f}")

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, show, use_book_style

use_book_style()
fig, (first, second, third) = plt.subplots(3, figsize=(6.4, 7.6))
fig.get_layout_engine().set(hspace=0.08)
first.scatter(regressor.predict(clues(train)), y_train, 6, COLOURS["neutral"], lw=0)
first.axline((0, 0), slope=1, color="black", lw=1)
first.set_title("1. Training rows: learn to predict the similarity")
first.set(xlabel="Predicted similarity", ylabel="True similarity")

second.hist(scores, bins=50, color=COLOURS["neutral"])
second.axvline(alpha_star, color="black")
second.annotate(
    r"  $\alpha^*$: 95% of scores are to its left",
    xy=(alpha_star, 0.8),
    xycoords=("data", "axes fraction"),
)
second.set_title("2. Calibration rows: score the errors")
second.set(xlabel="Score", ylabel="Rows")

shown = np.argsort(predicted[:100])
places = np.arange(len(shown))
truth = y_test[shown]
inside = is_covered[shown]
third.vlines(places, lower[shown], upper[shown], color=COLOURS["interval"], lw=2.5)
third.scatter(places[inside], truth[inside], 10, "black", zorder=3)
third.scatter(places[~inside], truth[~inside], 45, "#CC3311", marker="X", zorder=3)
third.set_title("3. New rows: give each an interval")
third.set(xlabel="The first 100 test rows, by predicted similarity", xticks=[])
third.set_ylabel("Similarity")
show(
    "fig-three-steps",
    caption="The three steps, each on rows of its own. The first flatters the regressor, which has seen "
    "these rows, and that is why the second needs others. In the last, each bar is an interval. A dot is a true "
    "similarity inside its interval, and a cross is one outside. In real use you see only the bars.",
    alt="A scatter plot of true against predicted similarity, a histogram of scores with a line near its "
    "right end, and a hundred intervals, nearly all of which hold a dot.",
)

# %% [markdown]
# ## What it does not promise
#
# - **The 95% is an average**, over new rows and over draws of the calibration rows. One test set can get a little more
#   or less, and one kind of row can get much less.
# - **An interval is honest, but need not be useful.** A poor regressor or difficulty keeps the coverage, and
#   pays in width. Nor does the method improve an explanation: it only says how far to trust it.
# - **New rows must be like the calibration rows.** If the data shift, or the model changes, the argument
#   about places in an order no longer applies.
#
# With more than a dozen features, the true values are estimated from a sample of the coalitions, and the
# other steps stay the same.
#
# ## The same, from the module
#
# `cpshap.method` does these three steps for any function of a table of numbers, and gives the same intervals.

# %%
from cpshap.method import Method
from cpshap.report.checks import agree

method = Method(game, seed=0).fit(train).calibrate(calibration, difficulty="exp_prob")
found = method.explain(test, confidence=0.95)
agree([lower, upper], [found.lower, found.upper])

# %% [markdown]
# The chapters get the black box's outputs in a quicker way, which rounds differently and so trains a slightly
# different network. Their figures for Abalone therefore differ a little from these.
#
# Next, see [which of the paper's claims held](09_verdicts.py#the-verdicts) when we repeated its experiment. Or take
# the steps slowly, from [Chapter 1](01_why_explain.py).
