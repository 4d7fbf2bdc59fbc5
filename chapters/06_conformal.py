# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Conformal calibration
#
# The regressor of [Chapter 5](05_predicting_error.py) predicts how good a fast explanation is, and
# is sometimes badly wrong. Can we put an error bar on its prediction that *provably* holds 95% of
# the time, while knowing nothing about the regressor or the shape of its errors?
#
# We can. Measure the regressor's errors on rows that it has never seen, sort those errors by size,
# and use one near the top of the list as the error bar. This chapter says which one, and why that
# works. The method is called *split conformal prediction* {cite:p}`papadopoulos2002,vovk2005,lei2018`:
# "split" because some rows are split off from the training rows for this purpose.
#
# :::{admonition} Objectives
# :class: tip
# In about 35 minutes, you will learn to:
#
# - turn a prediction into an interval, with a few lines of NumPy;
# - prove that the interval holds the truth as often as it promises;
# - say how far one experiment may stray from the promise.
# :::
#
# ## The idea
#
# Suppose that you have measured the regressor's error on nine rows that it never saw. A tenth row
# arrives from the same source. How likely is its error to be the largest of the ten?
#
# One in ten. Nothing sets the new row apart from the others, so it is as likely to take any place
# in their order as any other. The largest of the nine errors is therefore a bound that holds nine
# times in ten, whatever the errors' distribution.
#
# The figure draws nine errors as dots on a line. The new error must land in one of the ten gaps
# around them, and only the last gap is beyond the bound.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from cpshap.report.style import COLOURS, say, show, use_book_style

use_book_style()
nine = np.array([0.7, 1.3, 2.0, 2.6, 3.4, 4.3, 5.4, 6.8, 8.6])
edges = np.r_[0, nine, 10.6]
fig, ax = plt.subplots(figsize=(6.4, 1.7))
ax.axvspan(0, nine[-1], color=COLOURS["interval"], alpha=0.25, linewidth=0)
ax.scatter(nine, 0 * nine, 80, COLOURS["reference"], clip_on=False, zorder=3)
for middle in (edges[1:] + edges[:-1]) / 2:
    ax.text(middle, 0.22, r"$\frac{1}{10}$", ha="center", fontsize=15)
ax.text(nine[-1] / 2, 0.76, "Within the bound: 9 gaps in 10", ha="center")
ax.text(edges[-2:].mean(), 0.76, "Beyond it", ha="center")
ax.set(xlim=(0, edges[-1]), ylim=(0, 1), xticks=[], yticks=[])
ax.set_xlabel("Size of the error →", labelpad=9)
ax.spines["left"].set_visible(False)
show(
    "fig-ten-gaps",
    caption="Nine made-up errors cut the line into ten gaps. If we draw all ten errors afresh many "
    "times, the new one falls into the first gap, the second and so on equally often.",
    alt="Nine dots on a line make ten gaps, each labelled one tenth. The first nine are shaded.",
)

# %% [markdown]
# ## Scores
#
# The rows on which we measure the errors are the {term}`calibration rows`, and there are $n$ of them.
# The {term}`black box`, {term}`FastSHAP` and the {term}`similarity regressor` were all trained
# without them. Using them to set the size of the error bar is called *calibrating*.
#
# For each calibration row $i$ we pay for the {term}`reference values`, which give its true similarity
# $y_i$. We compare that with the prediction $\hat y_i$. The result is the row's
# {term}`nonconformity score`, or just *score*, which is large when the prediction is far off:
#
# $$
# \alpha_i = \lvert y_i - \hat y_i \rvert, \qquad i = 1, \dots, n.
# $$ (eq-06-score)
#
# This plainest of scores gives every row the same error bar. The paper calls it the {term}`baseline`
# method, which has nothing to do with the baseline row. [Chapter 7](07_difficulty.py) tries others.
#
# First we train FastSHAP and the regressor on the training rows, exactly as in Chapter 5.

# %%
import numpy as np

from cpshap.experiment import prepare
from cpshap.fastshap import train_fastshap
from cpshap.game import masking_game
from cpshap.regressor import predict, train_regressor
from cpshap.report.checks import agree
from cpshap.shapley import reference_values
from cpshap.similarity import cosine

splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
fastshap = train_fastshap(game, splits.train)


def examples(rows):
    fast_values = fastshap.explain(game, rows)
    inputs = np.column_stack([rows, fast_values, game.output(rows)])
    return inputs, cosine(fast_values, reference_values(game, rows))


train_inputs, y_train = examples(splits.train)
regressor = train_regressor(train_inputs, y_train)

# %% [markdown]
# Neither has seen the calibration rows. We compute each of those rows' true similarity $y_i$, its
# prediction $\hat y_i$, and its score.

# %%
calibration_inputs, y_calibration = examples(splits.calibration)
predicted_calibration = predict(regressor, calibration_inputs)
scores = abs(y_calibration - predicted_calibration)

# %% [markdown]
# ## The quantile
#
# Choose a {term}`confidence` $c$: the share of new rows for which the error bar should hold. The
# paper uses 0.95. We want a bound $\alpha^*$ that a new row's score stays within that often.
#
# The $n$ scores cut the line into $n + 1$ gaps, and a new score is equally likely to land in each. So
# we need a share $c$ of the gaps, counted from the left. The number of gaps must be whole, so we
# round up, which is written $\lceil \cdot \rceil$:
#
# $$
# r = \lceil (n + 1)\,c \rceil.
# $$ (eq-06-quantile)
#
# The first $r$ gaps end at the $r$-th smallest score, and that score is our bound $\alpha^*$. With
# nine scores and $c = 0.9$, we get $r = 9$: the largest of the nine, as before.
#
# We call $\alpha^*$ the *conformal quantile*. An ordinary quantile, as in Chapter 5, would take in a
# share $c$ of the $n$ scores. The "+ 1" makes room for the new row as well.
#
# With few rows, $r$ can be larger than $n$. Ask for $c = 0.95$ from nine scores, and $r = 10$, but
# there is no tenth score. We would need all ten gaps, and the last one has no end. So when $r > n$,
# the bound $\alpha^*$ is *infinite*: there are too few rows to promise anything at that confidence.

# %%
from math import ceil


def conformal_quantile(scores, confidence):
    rank = ceil((len(scores) + 1) * confidence)
    return np.sort(scores)[rank - 1] if rank <= len(scores) else np.inf


alpha_star = conformal_quantile(scores, 0.95)

# %% [markdown]
# The histogram counts the calibration rows at each score, on a logarithmic axis so that single rows
# show. The vertical line is $\alpha^*$, and the scores beyond it are orange.

# %% tags=["hide-input"]
n = len(scores)
r = ceil((n + 1) * 0.95)
step = alpha_star / 10
bins = step * np.arange(ceil(scores.max() / step) + 1)
fig, ax = plt.subplots(figsize=(6.4, 3.4))
for which, colour, label in [
    (scores <= alpha_star, COLOURS["interval"], "at or below"),
    (scores > alpha_star, COLOURS["best"], "above"),
]:
    # The quantile is a bin's right edge, and belongs to that bin.
    counted = f"{which.sum()} scores {label} " + r"$\alpha^*$"
    ax.hist(
        (scores[which] - 1e-12).clip(0), bins, color=colour, log=True, label=counted
    )
ax.axvline(alpha_star, color="black", linewidth=1.5)
label = rf"  $\alpha^*$ = {alpha_star:.3f}"
ax.text(alpha_star, 0.55, label, transform=ax.get_xaxis_transform())
ax.yaxis.set_major_formatter("{x:g}")
ax.set(xlabel=r"Score $|y - \hat y|$", ylabel="Calibration rows (log scale)")
ax.legend()
show(
    "fig-scores",
    caption=f"The {n} calibration scores. At 95% confidence the bound is number {r}, counted from "
    "the smallest. How far the tail reaches beyond it makes no difference.",
    alt="A histogram of scores that falls steeply from zero into a long tail. A vertical line "
    "marks the conformal quantile, with about one score in twenty to its right.",
)

# %% [markdown]
# ## The interval
#
# A new row has a prediction $\hat y$, but we do not know its true similarity $y$. Its score is at most
# $\alpha^*$ exactly when $y$ is within $\alpha^*$ of $\hat y$. That distance is the *margin*, and the
# error bar is the *interval* between these two ends:
#
# $$
# \begin{aligned}
# \text{lower} &= \hat y - \alpha^*, \\
# \text{upper} &= \hat y + \alpha^*.
# \end{aligned}
# $$ (eq-06-interval)
#
# A cosine lies between $-1$ and 1, so we cut the interval to that range. This removes only impossible
# values, and turns an infinite margin into the interval from $-1$ to 1.
#
# Notice that {eq}`eq-06-interval` needs no reference values for the new row. We compute them for the
# test rows only to see whether the method worked.

# %%
test_inputs, y_test = examples(splits.test)
predicted = predict(regressor, test_inputs)
lower = (predicted - alpha_star).clip(-1, 1)
upper = (predicted + alpha_star).clip(-1, 1)

# %% [markdown]
# The paper calibrates with the library `crepes` {cite:p}`bostrom2022`, which gives the same intervals
# as our few lines. [Chapter 7](07_difficulty.py) checks them against `cpshap`'s too.

# %%
from crepes import ConformalRegressor

calibrated = ConformalRegressor().fit(y_calibration - predicted_calibration)
ends = calibrated.predict_int(predicted, confidence=0.95, y_min=-1, y_max=1)
agree(ends, np.column_stack([lower, upper]))

# %% [markdown]
# Two numbers judge a set of intervals. An interval *covers* its row if it holds the row's true
# similarity, and the {term}`coverage` is the share of rows that are covered. Confidence is what we ask
# for, and coverage is what we get.
#
# Coverage alone is easy: the interval from $-1$ to 1 always covers, and tells us nothing. So we also
# report the mean {term}`width`, the upper end minus the lower. At the same coverage, narrower is better.

# %%
covered = (lower <= y_test) & (y_test <= upper)
print(f"coverage {covered.mean():.1%}")
print(f"mean width {np.mean(upper - lower):.3f}")

# %% [markdown]
# The mean width is less than $2\alpha^*$, because many intervals are cut off at 1. The coverage is
# not exactly 95%, and [we will see](#one-split-is-one-draw) that the difference is luck.
#
# A higher confidence takes $\alpha^*$ from further up the sorted scores, and so widens the intervals.
# The last few percentage points cost the most, because they must allow for the regressor's rare large
# errors.

# %%
for confidence in (0.5, 0.8, 0.9, 0.95, 0.99):
    margin = conformal_quantile(scores, confidence)
    print(f"confidence {confidence:.0%}: margin {margin:.3f}")

# %% [markdown]
# ## Why it works
#
# The opening argument rested on "nothing sets the new row apart". The precise name for that is
# {term}`exchangeability`.
#
# :::{prf:definition} Exchangeability
# :label: def-exchangeability
# Random rows $x_1, \dots, x_{n+1}$ are *exchangeable* if every reordering of them has the same
# joint distribution. In other words, any given rows are as likely to arrive in one order as in
# another.
# :::
#
# Independent draws from one population are exchangeable. So are rows dealt from a shuffled table,
# like cards from a pack, although a card that has been dealt cannot come again. Last year's rows and
# this year's usually are not: if prices have risen, the dearest rows tend to come last.
#
# :::{prf:theorem} Coverage
# :label: thm-coverage
# Fix the black box, the explainer, the reference, the regressor and the formula for the score, so
# that a row's score depends on that row alone. Given these, let the $n$ calibration rows and a new
# row be exchangeable, and let $r = \lceil (n+1)c \rceil \le n$. Then the new row's score
# $\alpha_{n+1}$ is within the bound, and so its interval covers, with probability
#
# $$
# \Pr(\alpha_{n+1} \le \alpha^*) \ge \tfrac{r}{n+1} \ge c.
# $$
#
# If there is no chance of a *tie*, in which two scores are equal, then this probability is exactly
# $r/(n+1)$, which is less than $c + 1/(n+1)$.
# :::
#
# So the interval covers at least as often as we asked and, without ties, hardly more often. The proof
# is the argument of the ten gaps, told with enough care to allow for ties.
#
# :::{prf:proof}
# Call one of the $n + 1$ scores *low* if fewer than $r$ of the others are strictly smaller than it.
#
# *The new row is covered exactly when its score is low.* It is covered when
# $\alpha_{n+1} \le \alpha^*$. That fails exactly when the $r$-th smallest calibration score is
# strictly below $\alpha_{n+1}$, which is to say, when at least $r$ of them are.
#
# *At least $r$ scores are low.* Sort all $n + 1$, breaking ties in any way. Each of the first $r$
# has at most $r - 1$ scores before it, so it is low. Without ties, each later one has at least $r$
# strictly smaller scores, so exactly $r$ are low.
#
# *Every score has the same chance of being low.* One fixed function turns each row into its score,
# so the scores are exchangeable, as the rows are. And the definition of "low" treats them all
# alike.
#
# The expected number of low scores is the sum of each score's chance of being low. Those $n + 1$
# chances are equal, and the number of low scores is always at least $r$. Hence
#
# $$
# (n + 1) \Pr(\alpha_{n+1} \text{ is low}) \ge r,
# $$
#
# with equality if there are no ties. Divide by $n + 1$ to get the chance of being covered. Finally,
# rounding up adds less than 1, so $r/(n+1)$ is at least $c$ and less than $c + 1/(n+1)$.
# :::
#
# The proof never asks whether the regressor is any good. A poor one has large scores and so gives
# wide intervals, but they cover just as often. Ties, which duplicate rows produce, can only raise the
# coverage.
#
# The proof also shows what went wrong in Chapter 5. The regressor was fitted to the training rows, so
# their scores tend to be smaller than a new row's. They are not exchangeable with it.
#
# ## One split is one draw
#
# The probability in {prf:ref}`thm-coverage` is an average over all the calibration sets that we might
# have drawn, as well as over new rows. One calibration set happens to hold many large scores, and gives
# a generous $\alpha^*$. Another holds few, and gives a stingy one. The test rows add luck of their own.
#
# To see how much luck there is, put the calibration and test scores in one pool, shuffle them, and
# deal them out again into calibration and test rows. We call that a {term}`resplit`. Nothing has to be
# retrained, since no model was trained on any of these rows. In the code, `held` is a resplit's
# calibration scores and `new` is its test scores.

# %%
n, pool = len(scores), np.append(scores, abs(y_test - predicted))
rng = np.random.default_rng(0)

coverages = np.empty(5000)
for i in range(len(coverages)):
    held, new = np.split(pool[rng.permutation(len(pool))], [n])
    coverages[i] = np.mean(new <= conformal_quantile(held, 0.95))

# %% [markdown]
# Theory says exactly how these coverages are spread, if there are no ties. It takes the two kinds of
# luck in turn.
#
# **The luck of the calibration rows.** Once $\alpha^*$ is fixed, it covers some share of all future
# rows. That share differs from one calibration set to the next. For independent rows it follows a
# *Beta distribution* {cite:p}`angelopoulos2023`. That is a family of curves between 0 and 1, made for
# describing an uncertain share. Two numbers pick one curve from the family. Here they are the number
# of gaps within the bound, $r$, and the number beyond it, $n + 1 - r$. This curve has the mean
# $r/(n+1)$, and narrows as $n$ grows.
#
# **The luck of the test rows.** Each of the $n_\text{test}$ test rows is then a toss of a coin, whose
# chance of "covered" is that share. For a known chance, the number $K$ of covered rows would be
# binomial. When the chance is itself drawn from a Beta distribution, $K$ is called *Beta-binomial*:
#
# $$
# K \sim \operatorname{BetaBin}(n_\text{test}, r, n + 1 - r).
# $$ (eq-06-beta-binomial)
#
# Read $\sim$ as "has the distribution". The coverage is $K / n_\text{test}$. Nothing about snails or
# Shapley values appears in {eq}`eq-06-beta-binomial`, only numbers of rows. That is because $K$
# depends only on the order of the scores. A shuffle makes every order equally likely, as independent
# draws do, so the same distribution holds for resplits.

# %%
from scipy.stats import betabinom

r, n_test = ceil((n + 1) * 0.95), len(y_test)
theory = betabinom(n_test, r, n + 1 - r)
low, high = np.array(theory.interval(0.95)) / n_test

# %% tags=["remove-input"]
standard_error = coverages.std() / np.sqrt(len(coverages))
gap = abs(coverages.mean() - r / (n + 1))
say(
    f"Theory says that about 19 splits in 20 cover between {low:.1%} and {high:.1%}, and "
    f"{np.mean((low <= coverages) & (coverages <= high)):.0%} of our resplits do. Our original split "
    f"covered {covered.mean():.1%}, and {np.mean(coverages >= covered.mean()):.1%} of the resplits "
    "cover at least as much.\n\n"
    "So one split says little about whether a calibration is right, and the mean over resplits says a "
    f"lot. That mean is {coverages.mean():.2%}, and the theorem says $r/(n+1)$ = {r}/{n + 1} = "
    f"{r / (n + 1):.2%}. Even a mean has a little luck left in it. Its typical error, called its "
    "*standard error*, is the standard deviation of the coverages divided by the square root of their "
    f"number. Our mean is {gap / standard_error:.1f} standard errors from the theorem's, and luck "
    "seldom gives more than three."
)
assert theory.ppf(0.001) <= covered.sum() <= theory.ppf(0.999)

# %% [markdown]
# Resplits have a blind spot: shuffling makes any scores exchangeable. Had we trained the regressor on
# the calibration rows by mistake, a resplit would deal their small scores to both sides, and the mean
# would still be right. Only the original split would show the mistake, by covering far less than
# theory allows. So we look at both.
#
# ## Draw a calibration set
#
# Every calibration row costs a slow explanation, so how many do we need? Try it below. One *draw* is
# one resplit of the pool, with as many calibration rows as you choose, at 95% confidence. The number
# of test rows is the same for every choice.
#
# Each draw adds one to the bar at its coverage, and a triangle points to the latest. The curve is the
# height that {eq}`eq-06-beta-binomial` expects of each bar after that many draws, and the dashed line
# is 95%. Press *Start again*, and draw a few sets one at a time. Then draw hundreds, and change the
# number of calibration rows.

# %% tags=["hide-input"]
from functools import partial

import altair as alt

from cpshap.report.interactive import Button, show_interactive

SIZES = [19, 39, 99, 199, 799]  # For each, r / (size + 1) is exactly 95%.
MOST_DRAWS = 500
ROWS_A_BAR = 7  # One bar gathers draws that missed 0 to 6 test rows, the next 7 to 13.


def law_of(size):
    rank = ceil((size + 1) * 0.95)
    return betabinom(n_test, rank, size + 1 - rank)


def draws_of(size):
    shuffler = np.random.default_rng(size)
    deals = (shuffler.permutation(pool) for _ in range(MOST_DRAWS))
    missed = pd.Series(
        np.sum(deal[-n_test:] > conformal_quantile(deal[:size], 0.95)) for deal in deals
    )
    coverage = 1 - missed / n_test
    columns = {"size": size, "draw": missed.index + 1, "bar": missed // ROWS_A_BAR}
    return pd.DataFrame(columns).assign(
        coverage=coverage,
        mean=coverage.expanding().mean(),
        lowest=coverage.cummin(),
        highest=coverage.cummax(),
    )


def chances_of(size, bars):
    most_covered = n_test - ROWS_A_BAR * bars
    law = law_of(size)
    chance = law.cdf(most_covered) - law.cdf(most_covered - ROWS_A_BAR)
    return pd.DataFrame({"size": size, "bar": bars, "chance": chance})


drawn = pd.concat(map(draws_of, SIZES))
every_bar = np.arange(drawn.bar.max() + 1)
chances = pd.concat(chances_of(size, every_bar) for size in SIZES)

choice = alt.binding_radio(options=SIZES, name="Calibration rows")
size = alt.param(name="size", value=99, bind=choice)
draws = alt.param(name="draws", value=100)
line_of_latest = f"indexof({SIZES}, size) * {MOST_DRAWS} + max(draws, 1) - 1"
latest = alt.param(name="latest", expr=f"data('drawn')[{line_of_latest}]")

bar_width = ROWS_A_BAR / n_test
x_scale = alt.Scale(domain=[1 - len(every_bar) * bar_width, 1], nice=False)
ticks = np.arange(50, 101, 5) / 100
x_axis = alt.Axis(format=".0%", values=ticks, labelFlush=False, grid=False)
across = partial(
    alt.X, title=f"Coverage on {n_test} test rows", scale=x_scale, axis=x_axis
)
height = alt.Y("height:Q", title="Draws", axis=alt.Axis(tickMinStep=1, format="d"))
as_csv = alt.DataFormat(type="csv", parse=dict.fromkeys(drawn, "number"))
records = alt.InlineData(drawn.round(6).to_csv(index=False), as_csv, name="drawn")
so_far = alt.Chart(records).transform_filter(
    "datum.size == size && datum.draw <= draws"
)
pile = (
    so_far.transform_aggregate(height="count()", groupby=["bar"])
    .transform_calculate(
        left=f"1 - (datum.bar + 1) * {bar_width}", right=f"1 - datum.bar * {bar_width}"
    )
    .mark_rect(color=COLOURS["interval"], stroke="white", strokeWidth=0.5)
    .encode(x=across("left:Q"), x2="right:Q", y=height, y2=alt.datum(0))
)
expected = (
    alt.Chart(chances)
    .transform_filter("datum.size == size")
    .transform_calculate(
        middle=f"1 - (datum.bar + 0.5) * {bar_width}", height="datum.chance * draws"
    )
    .mark_line(color="black", interpolate="monotone")
    .encode(x=across("middle:Q"), y=height)
)
pointer = (
    so_far.transform_filter("datum.draw == draws")
    .mark_point(shape="triangle-down", size=150, filled=True, opacity=1)
    .encode(x=across("coverage:Q"), y=alt.value(-8), color=alt.value(COLOURS["best"]))
)
promise = (
    alt.Chart(pd.DataFrame({"coverage": [0.95], "height": [5]}))
    .mark_rule(color="black", strokeDash=[5, 4], strokeWidth=1.5)
    .encode(x=across("coverage:Q"))
)
# An invisible point keeps the axis 5 draws high, so that one draw does not fill it.
headroom = promise.mark_point(opacity=0, aria=False).encode(y=height)

chart = alt.layer(pile, expected, promise, headroom, pointer, height=220)
can_draw = f"draws < {MOST_DRAWS}"
show_interactive(
    "fig-draw-a-calibration-set",
    chart.add_params(size, draws, latest),
    buttons=[
        Button("Draw one", {"draws": "draws + 1"}, can_draw),
        Button("Draw 20", {"draws": f"min(draws + 20, {MOST_DRAWS})"}, can_draw),
        Button(f"Draw all {MOST_DRAWS}", {"draws": f"{MOST_DRAWS}"}, can_draw),
        Button("Start again", {"draws": "0"}, "draws > 0"),
    ],
    readout="draws == 0 ? 'No draws yet.' : "
    "'With ' + size + ' calibration rows, draw ' + draws + ' covered ' "
    "+ format(latest.coverage, '.1%') + '. So far the mean is ' "
    "+ format(latest.mean, '.1%') + ', the lowest ' + format(latest.lowest, '.1%') "
    "+ ' and the highest ' + format(latest.highest, '.1%') + '.'",
    caption="The coverages of real resplits pile up under the Beta-binomial curve. More calibration "
    f"rows make the pile narrower, and leave its mean at 95%. The {MOST_DRAWS} draws of each size "
    "were dealt beforehand, so starting again replays them.",
    alt="A histogram of coverage under a theoretical curve, with buttons that add draws and a choice "
    "of the number of calibration rows. It is wide and lopsided for few rows, and narrow for many.",
)

# %% tags=["remove-input"]
under_90 = {size: law_of(size).cdf(ceil(0.9 * n_test) - 1) for size in SIZES}
say(
    "In practice you calibrate only once, and live with that one draw. More calibration rows do not "
    "raise the mean coverage. They make it less likely that your one draw is a bad one. By "
    "{eq}`eq-06-beta-binomial`, the chance of covering less than 90% of the test rows is "
    f"{under_90[19]:.1%} with 19 calibration rows, {under_90[99]:.1%} with 99, and "
    f"{under_90[199]:.1%} with 199."
)

# %% [markdown]
# ## Limits
#
# - **The promise is an average over rows.** This is called {term}`marginal coverage`. It does not
#   give each row, or each kind of row, a 95% chance. The misses may all fall on the
#   worst explanations: see [Chapter 11](11_what_the_table_hides.py).
# - **It needs exchangeability.** [Chapter 20](20_when_it_fails.py) shows what a shift in the data
#   does. Even our own split bends the rule slightly. It is not a plain shuffle: it gives the training,
#   calibration and test rows the same *class balance*, that is, the same share of young snails.
# - **Calibration rows must not be used for anything else.** If you try several regressors and keep
#   the one with the smallest calibration scores, those scores are partly small by luck, and a new
#   row's will tend to be larger.
#
# ## Summary
#
# - Score each calibration row by its error, and take the $\lceil (n+1)c \rceil$-th smallest score
#   as the margin.
# - If the rows are exchangeable, the interval covers with probability at least $c$, for any
#   regressor.
# - The coverage of one split varies around that, by a known Beta-binomial distribution. More
#   calibration rows make it vary less.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask="A row gets the interval from 0.2 to 0.5. What is it an interval for?",
        right="The cosine between its fast and true values.",
        because="It bounds one number for the whole explanation. This one says that the "
        "explanation is probably poor.",
        wrong={
            "The Shapley value of each of its features.": "The scores are errors in predicting "
            "the similarity. They say nothing about any one feature.",
            "The probability that the snail is young.": "That is the black box's output. We "
            "calibrated the similarity regressor, and not the black box.",
        },
    ),
    Question(
        ask="We calibrate at 95% confidence. What does the theorem promise?",
        right="At least 95% are covered, on average.",
        because="This is marginal coverage: an average over rows and calibration sets. One calibration set, or one kind of row, can get less.",
        wrong={
            "Every kind of row has a 95% chance of being covered.": "The 95% is an average over "
            "all rows. The misses can gather on one kind, such as the poorest explanations.",
            "At least 95% of the explanations are good.": "The promise is that the intervals hold "
            "the true similarities, however low those are.",
            "At least 95% of future rows are covered, even if the data shifts.": "The proof needs "
            "the new row to be exchangeable with the calibration rows. A shift breaks that.",
        },
    ),
    Question(
        ask=f"A friend repeats this chapter with another split, and covers 94% of the {n_test} "
        "test rows. What should they conclude?",
        right="That is ordinary luck.",
        because=f"Theory gives a coverage of 94% or less to {theory.cdf(0.94 * n_test):.0%} of "
        "splits of this size.",
        wrong={
            "The theorem has failed, or the code has a bug.": "The theorem is about the mean over "
            f"splits. Of our own resplits, {np.mean(coverages < 0.95):.0%} fell short of 95%.",
            "Their regressor is worse than ours.": "A worse regressor gives wider intervals, and "
            "the same spread of coverages.",
            "They should try splits until one reaches 95%.": "That would only pick lucky test "
            "rows, and the reported coverage would flatter the intervals.",
        },
    ),
    Question(
        ask="You train a much more accurate regressor, and calibrate it at 95%. What happens on "
        "average?",
        right="The intervals narrow, and the coverage stays.",
        because="The scores shrink, and the margin shrinks with them. It is still the score with "
        "the same rank, and that rank alone sets the coverage.",
        wrong={
            "The coverage rises, and the width stays.": "That would happen if you kept the old "
            "margin. Calibrating finds a new, smaller one.",
            "The intervals narrow, and the coverage rises.": "Calibration spends the whole gain "
            "on width. The coverage is r / (n + 1) for any regressor.",
        },
    ),
    Question(
        ask="You use 799 calibration rows in place of 99, at 95% confidence. What do you gain?",
        right="A coverage that depends less on luck.",
        because="The pile of coverages narrows around 95%, so your one draw is likely to be near it.",
        wrong={
            "A higher mean coverage.": "The mean is 95% at both sizes: 95 gaps in 100, or 760 in "
            "800.",
            "Intervals that shrink towards a width of zero.": "The margin settles at the size "
            "that holds 95% of the regressor's errors. Calibrating does not reduce those errors.",
            "A guarantee, which small sets do not have.": "The theorem holds exactly for 99 "
            "rows too. It does not wait for a large sample.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-06-fewest
# With too few calibration rows, [the quantile](#the-quantile) $\alpha^*$ is infinite. What is the
# smallest number of rows that makes it finite at 95% confidence? At 99%? Put the two numbers, in that
# order, in a list called `fewest`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** We need $r \le n$. As $n$ is a whole number, that is the same as $(n+1)c \le n$, or
# $n \ge c/(1-c)$. With exactly that many rows, $\alpha^*$ is the largest score. With one fewer, it is
# infinite.

# %% tags=["solution"]
fewest = [19, 99]

for rows, c in zip(fewest, (0.95, 0.99), strict=True):
    enough = conformal_quantile(scores[:rows], c)
    too_few = conformal_quantile(scores[: rows - 1], c)
    print(f"{c:.0%}: {rows} rows give {enough:.3f}, one fewer {too_few}")


# %% tags=["check", "hide-input"]
def check_fewest():
    from cpshap.report.checks import check, equals, numbers

    def given():
        answer = fewest
        if hasattr(answer, "keys") and any("99" in str(key) for key in answer.keys()):
            # Labelled by confidence, in any spelling.
            labels = sorted(answer.keys(), key=lambda label: "99" in str(label))
            answer = [answer[label] for label in labels]
        return numbers(answer, "fewest", 2)

    check(
        {
            "Give the number for 95% first. Which confidence needs more rows?": lambda: (
                given()[0] <= given()[1]
            ),
            "Find the first n with (n + 1) c ≤ n.": lambda: equals(
                given(), [c / (1 - c) for c in (0.95, 0.99)]
            ),
        },
        confirmed="Those are the first sizes at which the quantile is finite.",
    )


check_fewest()

# %% [markdown]
# :::{exercise}
# :label: ex-06-plus-one
# Does the "+ 1" matter? Resplit `pool` 2,000 times, each time with only 19 calibration scores `held`,
# and the rest as test scores. Find each resplit's coverage with two bounds:
# `conformal_quantile(held, 0.95)`, and the ordinary `np.quantile(held, 0.95)`. Store the first bound's
# mean coverage as `conformal`, and the second's as `plain`. Each is one number, a share or a
# percentage.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** It does. The conformal quantile misses 5% of the rows, as it promises. The ordinary
# quantile misses nearly twice as many.

# %% tags=["solution"]
coverage_pairs = []
for _ in range(2000):
    held, new = np.split(rng.permutation(pool), [19])
    bounds = conformal_quantile(held, 0.95), np.quantile(held, 0.95)
    coverage_pairs.append([np.mean(new <= bound) for bound in bounds])

conformal, plain = np.mean(coverage_pairs, axis=0)
print(f"conformal {conformal:.1%}, plain {plain:.1%}")


# %% tags=["check", "hide-input"]
def check_plus_one():
    from cpshap.report.checks import check, shares

    # Of 19 scores, `np.quantile` falls a tenth of the way from the 18th to the 19th. Those
    # cover 18/20 and 19/20, and with this pool's long tail it covers about 0.912. The ranges
    # allow for the luck of 2,000 resplits, and for rounding.
    check(
        {
            "For `conformal`, average the share of test rows that are covered.": lambda: (
                abs(shares(conformal, "conformal") - 0.95) < 0.011
            ),
            "For `plain`, take `np.quantile` of just 19 rows in each resplit.": lambda: (
                abs(shares(plain, "plain") - 0.912) < 0.013
            ),
        },
        confirmed="Only the conformal quantile reaches 95% with so few rows.",
    )


check_plus_one()

# %% [markdown]
# :::{exercise}
# :label: ex-06-useless
# Replace the regressor by one that guesses a random number between 0 and 1 for each row, and
# calibrate it at 95% confidence. Cut its intervals to the range from $-1$ to 1, as before. Store the
# test rows' coverage as `random_coverage`, a share or a percentage, and their mean width as
# `random_width`. Which of the two suffers?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Only the width. The scores are still exchangeable, so the coverage stays near 95%. But
# the scores are now large, and the intervals too wide to be of any use.

# %% tags=["solution"]
margin = conformal_quantile(abs(y_calibration - rng.random(n)), 0.95)
guess = rng.random(n_test)
random_coverage = np.mean(abs(y_test - guess) <= margin)
widths = (guess + margin).clip(-1, 1) - (guess - margin).clip(-1, 1)
random_width = widths.mean()
print(f"coverage {random_coverage:.1%}, mean width {random_width:.2f}")


# %% tags=["check", "hide-input"]
def check_random_guesses():
    from cpshap.report.checks import check, numbers, shares

    def width():
        found = numbers(random_width, "random_width")
        return found / 100 if found > 10 else found  # So large a width is a percentage.

    # The margin is near 0.9, and the cut at 1 takes about 0.4 off the width of 1.8. Luck
    # takes the coverage or the width outside these ranges less than once in a million tries.
    check(
        {
            "A new regressor needs a new quantile, at 95%, from its own scores.": lambda: (
                0.85 < shares(random_coverage, "random_coverage") < 0.995
            ),
            "Use random guesses for the calibration rows and the test rows.": lambda: (
                width() > 0.6
            ),
            "Cut both ends to [-1, 1], then take the upper minus the lower.": lambda: (
                1.2 <= width() <= 1.6
            ),
        },
        confirmed="Random guesses keep the coverage, and pay for it in width.",
    )


check_random_guesses()
