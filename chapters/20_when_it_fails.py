# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When the guarantee fails
#
# You calibrated a `ConformalExplainer` at 95%, and the check on your test rows agreed. Months later,
# someone finds that the intervals keep missing for one kind of row. Was {prf:ref}`thm-coverage` wrong?
#
# It was not, but [what is promised](12_own_model.py#what-is-promised) has two pieces of small print. One
# is about groups of rows, and the other is about data that changes. This chapter runs into each problem,
# and shows what to do about it.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - give each group of rows its own guarantee, and say which groups you can use;
# - detect that a change in the data has broken the guarantee, and restore it.
# :::
#
# ## A quantile for each group
#
# A {term}`coverage` of 95% is an average, and
# [Chapter 11](11_what_the_table_hides.py#coverage-is-an-average) finds groups of rows that get far less.
# For groups that you can recognise in advance, the repair is to calibrate each by itself. This is called
# {term}`Mondrian calibration` {cite:p}`vovk2012,bostrom2020`, after the painter who divided his canvases
# into boxes.
#
# Recall the method of [Chapter 6](06_conformal.py). Each row has a predicted similarity $\hat y$ and a
# {term}`difficulty` $\delta$. Its {term}`score <nonconformity score>` is the size of the prediction's
# error, divided by the difficulty. The *quantile* is a score near the top of those of the
# {term}`calibration rows`, and an interval covers its row exactly when the row's score is at most the quantile.
#
# Now take only the $n_g$ calibration rows in group $g$. At a {term}`confidence` $c$, the group's
# quantile $\alpha^*_g$ is the $\lceil (n_g+1)c\rceil$-th smallest of their scores. A new row in that
# group gets the interval
#
# $$
# \hat y\pm\alpha^*_g\,\delta .
# $$ (eq-20-mondrian)
#
# A new row of group $g$ is {term}`exchangeable <exchangeability>` with the calibration rows of group $g$.
# So the theorem applies within the group, and every group's coverage is at least $c$.
#
# Let us try it on Abalone, with the paper's method {term}`baseline`. `fit_explainer` returns a
# `ConformalExplainer` that is fitted and calibrated. We put the calibration rows and the test rows in one
# pool, and compute every row's score. `forecast` holds each row's $\hat y$, as `centre`, and its $\delta$,
# as `difficulty`.

# %%
import numpy as np
import pandas as pd

from cpshap.experiment import fit_explainer, prepare
from cpshap.similarity import cosine

splits, model = prepare("abalone")
explainer = fit_explainer(splits, model)

# %%
pool = pd.concat([splits.calibration, splits.test])
n = len(splits.calibration)
is_calibration = np.arange(len(pool)) < n
is_test = ~is_calibration

true_similarity = cosine(explainer.explain(pool).values, explainer.reference(pool))
forecast = explainer.forecast(pool)
scores = abs(true_similarity - forecast.centre) / forecast.difficulty

# %% [markdown]
# Our two groups are the classes that the model predicts: 0 for an old animal and 1 for a young one. The
# function `mondrian` returns the two groups' quantiles.

# %%
from cpshap.conformal import conformal_rank


def quantile(scores):
    rank = conformal_rank(len(scores), 0.95)
    return np.sort(scores)[rank - 1]


def mondrian(scores, groups):
    return np.array([quantile(scores[groups == group]) for group in (0, 1)])


# %%
predicted_class = model.predict(pool)
quantiles = mondrian(scores[is_calibration], predicted_class[is_calibration])
print(f"Quantile of the rows predicted old:   {quantiles[0]:.3f}")
print(f"Quantile of the rows predicted young: {quantiles[1]:.3f}")

# %% [markdown]
# The rows that are predicted old need a much larger quantile. A single quantile for all rows would be
# too small for them, and larger than the others need.
#
# A `ConformalExplainer` calibrates in this way when you give it `groups`, with one label for each row, and
# `cpshap.explain` takes `groups` too. We check that the intervals have the same lower ends as {eq}`eq-20-mondrian`.

# %%
from cpshap.report.checks import agree

margin = quantiles[predicted_class] * forecast.difficulty
lower = (forecast.centre - margin).clip(-1, 1)

explainer.calibrate(splits.calibration, groups=predicted_class[is_calibration])
result = explainer.explain(splits.test, groups=predicted_class[is_test])
agree(lower[is_test], result.lower)

# %% [markdown]
# ### Which groups can you use?
#
# There are two conditions. You must fix the rule that forms the groups before you look at the
# calibration scores. And you must know a new row's group at the time when you explain it.
#
# - **Anything computed from the row** will do: a feature, the predicted class, a range of the model's
#   probability, or a range of the predicted similarity.
# - **The true class** works only if you know it when you explain, as in a review of past decisions.
#   Grouping by the predicted class guarantees nothing for the true classes.
# - **The true similarity** never works. If you knew it, you would need no interval.
#
# You can still protect the true classes without knowing a new row's class, if you know the classes of
# the calibration rows. Compute each true class's quantile, and give every new row the larger of the two.
# Whichever class the row is in, its interval is then at least as wide as that class needs.
#
# That makes four ways to calibrate. The next function takes the positions in the pool of some
# calibration rows, `held`, and of some test rows, `new`. For each way, it returns the quantile that each
# test row gets.

# %%
true_class = np.concatenate([splits.y_calibration, splits.y_test])


def four_ways(held, new):
    by_predicted_class = mondrian(scores[held], predicted_class[held])
    by_true_class = mondrian(scores[held], true_class[held])
    return {
        "One quantile": np.full(len(new), quantile(scores[held])),
        "By predicted class": by_predicted_class[predicted_class[new]],
        "By true class": by_true_class[true_class[new]],
        "Larger true-class quantile": np.full(len(new), by_true_class.max()),
    }


# %% [markdown]
# One split would leave too much to luck. So we {term}`resplit` the pool 1,000 times: we shuffle it, and
# deal it out again into calibration rows and test rows.

# %%
rng = np.random.default_rng(0)
resplits = [np.split(rng.permutation(len(pool)), [n]) for _ in range(1000)]

# %% [markdown]
# Each line of the table is one way to calibrate, averaged over the resplits. The first four columns are
# the coverage within a group of test rows, in bold where theory promises at least 0.95. The last column
# is the intervals' mean {term}`width`, over all the test rows.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
groups = {
    "Predicted old": predicted_class == 0,
    "Predicted young": predicted_class == 1,
    "Truly old": true_class == 0,
    "Truly young": true_class == 1,
}
outcomes = []
for held, new in resplits:
    centre = forecast.centre[new]
    for way, row_quantiles in four_ways(held, new).items():
        is_covered = scores[new] <= row_quantiles
        outcome = {"way": way}
        for group, is_member in groups.items():
            outcome[group] = is_covered[is_member[new]].mean()
        margin = row_quantiles * forecast.difficulty[new]
        lower = (centre - margin).clip(-1, 1)
        upper = (centre + margin).clip(-1, 1)
        outcome["Mean width"] = np.mean(upper - lower)
        outcomes.append(outcome)
means = pd.DataFrame(outcomes).groupby("way", sort=False).mean().rename_axis(None)

predicted_groups = ["Predicted old", "Predicted young"]
true_groups = ["Truly old", "Truly young"]
is_promised = pd.DataFrame(False, means.index, means.columns)
is_promised.loc["By predicted class", predicted_groups] = True
is_promised.loc[["By true class", "Larger true-class quantile"], true_groups] = True
table(means, bold=is_promised)

# %% tags=["remove-input"]
one_quantile = means.loc["One quantile", list(groups)]
by_predicted = means.loc["By predicted class"]
growth = means["Mean width"] / means.loc["One quantile", "Mean width"]
say(
    f"With one quantile, the group “{one_quantile.idxmin()}” is covered only "
    f"{one_quantile.min():.1%} of the time. Calibrating by predicted class repairs that, with "
    f"intervals that are {growth['By predicted class']:.2f} times as wide, but it leaves one of "
    f"the true classes at {by_predicted[true_groups].min():.1%}. Protecting both true classes "
    f"without knowing them takes intervals {growth['Larger true-class quantile']:.2f} times as wide."
)

# %% [markdown]
# ## When the rows change
#
# Uneven coverage does not contradict the theorem, whose average still holds. The second problem is
# worse. A `ConformalExplainer` is calibrated once, and then explains rows that arrive later. Those rows
# may come from another distribution than the calibration rows did. We call that a *shift*.
#
# After a shift, the new rows are not exchangeable with the calibration rows, and the guarantee is void.
# That goes for the intervals, and also for a `min_similarity`. The {term}`stopping rule` has a safeguard,
# which gives more steps to a row whose {term}`doubt` is far above that of any calibration row. But a
# shift can make rows wrong without making them look doubtful, so the safeguard is no guarantee.
#
# `cpshap.explain` does not have this problem, because it calibrates afresh on each batch, by an
# {term}`audit`. The rest of this chapter is for rows that arrive one by one.
#
# ### A constructed shift
#
# Abalone has no dates, so we construct a shift. Imagine that we calibrated in a season when the boats
# brought in only light animals, of at most the mean weight. Then the catch turns heavy. The model, its
# fast values and the predicted similarities all stay as they were.
#
# We calibrate on light rows, without groups. Then `evaluate` checks the intervals, first on other light
# rows and then on heavy ones. Last, we calibrate again on heavy rows, and repeat the second check.

# %%
is_heavy = pool["Whole weight"].to_numpy() > 0  # Zero is the training mean.
is_light = ~is_heavy

explainer.calibrate(pool[is_light & is_calibration])
before = explainer.evaluate(pool[is_light & is_test])
after = explainer.evaluate(pool[is_heavy & is_test])

explainer.calibrate(pool[is_heavy & is_calibration])
repaired = explainer.evaluate(pool[is_heavy & is_test])

# %% [markdown]
# Each line of the table is one of the three checks. **Coverage** and **Mean width** describe the
# intervals. **Mean cosine** describes the fast values: it is their mean similarity to the
# {term}`reference values`.

# %% tags=["hide-input"]
checks = {
    "Before the shift": before,
    "After the shift": after,
    "After recalibrating": repaired,
}
headers = {
    "coverage": "Coverage",
    "mean_width": "Mean width",
    "mean_cosine": "Mean cosine",
}
table(pd.DataFrame(checks).T[list(headers)].rename(columns=headers))

# %% tags=["remove-input"]
verdict = (
    "Here even that check misses the shift, and its verdict `holds` is still 1."
    if after.holds
    else "Here that check finds more misses than luck explains, and its verdict `holds` is 0."
)
say(
    f"The shift takes the coverage from {before.coverage:.1%} to {after.coverage:.1%}. "
    "The explainer's `explain` gives no warning of this, because it does not compute "
    "the true similarities. You find out only by paying for reference values, as "
    f"[`evaluate`](12_own_model.py#rows-that-arrive-one-by-one) does. {verdict}\n\n"
    f"Calibrating on heavy rows brings the coverage to {repaired.coverage:.1%}. This "
    "is one split of a few hundred rows, so it can be a few points from 95%. Nothing "
    "was retrained, so the mean cosine is no better. The intervals cover again because "
    f"they are now {repaired.mean_width / after.mean_width:.1f} times as wide."
)

# %% [markdown]
# ### Recalibrate as you go
#
# In practice nobody announces a shift, so you must keep computing the reference values of some new rows.
# Each such row gives a new score, and those scores can keep the calibration fresh. Take the quantile
# from only the latest 200 scores, which we call the *window*. This is *rolling calibration*.
#
# The two functions below take the scores of the calibration rows, and the scores of new rows in their
# order of arrival. They say whether each new row was covered. The first function calibrates once. The
# second calibrates again for each row, on the window just before it.


# %%
def covered_once(old_scores, new_scores):
    return new_scores <= quantile(old_scores)


def covered_rolling(old_scores, new_scores, window=200):
    history = list(old_scores)
    is_covered = []
    for score in new_scores:
        is_covered.append(score <= quantile(history[-window:]))
        history.append(score)
    return np.array(is_covered)


# %% [markdown]
# After a single shift, the guarantee returns once the window holds only rows from after it. A shorter
# window gets there sooner, but its quantile is less steady.
#
# These functions have a score for every new row, and paying for all those reference values would defeat
# the purpose of a fast explainer. You would compute them for a random sample, such as one row in twenty.
# The window would then take twenty times as long to fill with new scores.
#
# ### A real shift
#
# The dataset Electricity holds half-hourly records of a power market, in time order
# {cite:p}`harries1999`. The experiment of [Chapter 8](08_results.py) shuffles its rows before it splits
# them, which makes them exchangeable. But a model in real use cannot shuffle the future into its past.
#
# So we split Electricity by time instead. We trained on the first 60% of the period, calibrated the
# method {term}`best` on the next 20%, and tested on the last 20%. To save time we kept only every fifth
# row, which still visits every time of day. The rows' scores are **recorded**: this page reads them from
# the {term}`recorded run`.

# %%
from cpshap.experiment import record

market = record.recorded("shift")
past = market[market.period == "calibration"]
future = market[market.period == "test"]
market_once = covered_once(past.score, future.score.to_numpy())
market_rolling = covered_rolling(past.score, future.score.to_numpy())
print(f"Coverage, calibrated once:     {market_once.mean():.1%}")
print(f"Coverage, rolling calibration: {market_rolling.mean():.1%}")

# %% tags=["remove-input"]
from cpshap.report.statistics import coverage_quantile

low = coverage_quantile(0.025, len(past), len(future))[0]
high = coverage_quantile(0.975, len(past), len(future))[0]
verdict = (
    "Our coverage is below that range, so the time order has cost more than luck "
    "explains."
    if market_once.mean() < low
    else "Our coverage is not below that range. A shift removes the guarantee, but "
    "need not lower the coverage."
)
say(
    "Could luck explain the coverage of calibrating once? If the rows were exchangeable, "
    f"it would lie between {low:.1%} and {high:.1%} in 19 splits out of 20. "
    f"{verdict}\n\n"
    "The fast values themselves are good in both periods. Their mean cosine is "
    f"{past.cosine.mean():.3f} on the calibration rows and {future.cosine.mean():.3f} "
    "on the test rows. The figure shows when the intervals missed."
)

# %% tags=["hide-input"]
running = pd.Series(market_once).rolling(200).mean()
running_with_window = pd.Series(market_rolling).rolling(200).mean()
fig, ax = plt.subplots()
ax.plot(running, color=COLOURS["baseline"], label="Calibrated once")
ax.plot(running_with_window, color=COLOURS["knn"], label="Rolling calibration")
ax.axhline(0.95, color="black", linewidth=1, linestyle=":")
ax.set(xlabel="New rows, in order of arrival", ylabel="Coverage of the last 200 rows")
fig.legend(loc="outside upper center", ncols=2)
show(
    "fig-electricity-shift",
    caption=f"Electricity's {len(future):,} test rows in time order, from the recorded "
    "run. The dotted line is 95%. Calibrated once, the coverage of 200 consecutive "
    f"rows moves between {running.min():.1%} and {running.max():.1%}.",
    alt="Two lines of coverage over time. The line for rolling calibration stays "
    "nearer to 95%, and the other falls far below it for a while.",
)

# %% [markdown]
# Rolling calibration does well here, but without a guarantee. A market keeps changing, and each record
# resembles the one before it. So we cannot assume that a window is exchangeable with the next row.
#
# Two other methods, which are not in `cpshap`, do promise something under a shift. *Weighted
# calibration* keeps the guarantee if you know how much more or less likely each kind of row has become
# {cite:p}`tibshirani2019`. *Adaptive conformal inference* raises the confidence after each miss, and
# lowers it a little after each covered row. Its coverage reaches the target in the long run, under any
# shift {cite:p}`gibbs2021`.
#
# ## Limits
#
# - Mondrian coverage is still an average, within each group. No useful method can promise coverage for
#   every single row without further assumptions {cite:p}`barber2021`.
# - At 95%, each group needs at least 19 calibration rows, and a few hundred for a steady quantile. A rare
#   class may not have so many.
# - Our two shifts are only examples. How far the coverage falls depends on the shift, the method and the
#   rows. Even another choice of rows from Electricity gives another coverage.
# - Calibrating again repairs the intervals, and not the fast values. If the intervals become too wide,
#   call `fit` on recent rows, and then `calibrate`. If the model is retrained, you must always do both.
#
# ## Summary
#
# - A quantile for each group gives every group its own guarantee, if the groups are fixed in advance and
#   known when you explain.
# - A shift voids the guarantee of a `ConformalExplainer`, without warning. Keep running `evaluate` on a
#   random sample of new rows, and calibrate again on recent ones.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-20-weight
# Could Mondrian calibration have prepared us for the constructed shift? Use light and heavy rows as the
# two groups, and find each group's coverage over the `resplits`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Yes, provided that there are enough heavy calibration rows. If each group is covered 95%
# of the time, then so is any mix of the groups. So the guarantee survives a shift that changes only how
# common each group is.

# %% tags=["solution"]
weight_group = is_heavy.astype(int)
light_covered = []
heavy_covered = []
for held, new in resplits:
    by_weight = mondrian(scores[held], weight_group[held])
    is_covered = scores[new] <= by_weight[weight_group[new]]
    light_covered.extend(is_covered[is_light[new]])
    heavy_covered.extend(is_covered[is_heavy[new]])
print(f"Coverage of light rows: {np.mean(light_covered):.1%}")
print(f"Coverage of heavy rows: {np.mean(heavy_covered):.1%}")

# %% [markdown]
# :::{exercise}
# :label: ex-20-alarm
# You check the intervals of 100 new rows, and raise an alarm if too many of them miss. Without a shift,
# at most 1% of such checks may raise the alarm. How many misses should you allow, if the coverage is
# exactly 95%? How likely is one check to catch the constructed shift?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Without a shift, each of the 100 rows misses with probability 5%, so the number of misses
# has a binomial distribution. We allow as many as its 99% quantile. After the shift, a row misses with
# probability `1 - after.coverage` instead.
#
# A real calibration's coverage is not exactly 95%, so false alarms are somewhat more common than the
# binomial distribution says. The verdict of `evaluate` allows for that luck too.

# %% tags=["solution"]
from scipy.stats import binom

allowed = int(binom.ppf(0.99, n=100, p=0.05))
chance = binom.sf(allowed, n=100, p=1 - after.coverage)
print(f"Raise the alarm at more than {allowed} misses.")
print(f"The chance of catching our shift is {chance:.1%}.")

# %% [markdown]
# ## Closing words
#
# A fast explanation may be wrong without showing it. The paper's idea is to pay for the slow answer on a
# few rows, and let those rows say how far to trust the rest. Our intervals, stopping rules and audits all
# rest on that idea. So when you are next handed a fast explanation, ask how good it is, and on which rows
# that was measured.
