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
# It was not, but it has two pieces of small print. First, the {term}`coverage` is an average over all
# rows, so one group of rows can get less. Second, new rows must be
# {term}`exchangeable <exchangeability>` with the {term}`calibration rows`, and they stop being so when
# the data changes. This chapter runs into each problem, and shows what to do about it.
#
# :::{admonition} Objectives
# :class: tip
# In about 35 minutes, you will learn to:
#
# - give each group of rows its own guarantee, and say which groups you can use;
# - detect that a change in the data has broken the guarantee, and restore it;
# - say why such a change does not affect `cpshap.explain`.
# :::
#
# ## A quantile for each group
#
# [Chapter 11](11_what_the_table_hides.py#coverage-is-an-average) found groups of rows that are covered
# far less than 95% of the time. For groups that you can recognise in advance, the repair is to calibrate
# each by itself. This is called
# {term}`Mondrian calibration` {cite:p}`vovk2012,bostrom2020`, after the painter who divided his canvases
# into boxes.
#
# Recall the method of [Chapter 6](06_conformal.py). Each row has a predicted similarity $\hat y$ and a
# {term}`difficulty` $\delta$. Its {term}`score <nonconformity score>` is the size of the prediction's
# error, divided by the difficulty. The *quantile* is a score near the top of the calibration rows'
# scores, and an interval covers its row exactly when the row's score is at most the quantile.
#
# Now take only the $n_g$ calibration rows in group $g$. At a {term}`confidence` $c$, the group's
# quantile $\alpha^*_g$ is the $\lceil (n_g+1)c\rceil$-th smallest of their scores. A new row in that
# group gets the interval
#
# $$
# \hat y\pm\alpha^*_g\,\delta .
# $$ (eq-20-mondrian)
#
# A new row of group $g$ is exchangeable with the calibration rows of group $g$. So the theorem applies
# within the group, and every group's coverage is at least $c$.
#
# Let us try it on Abalone, with the paper's method {term}`baseline`. We put the calibration rows and the
# test rows in one pool, and compute every row's score. `forecast` holds each row's $\hat y$, as `centre`,
# and its $\delta$, as `difficulty`.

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
# A `ConformalExplainer` calibrates in this way when you give it `groups`, with one label for each row.
# We check that its intervals have the same lower ends as {eq}`eq-20-mondrian`.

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
    f"{one_quantile.min():.1%} of the time. Calibrating by predicted class brings both "
    f"predicted classes to at least {by_predicted[predicted_groups].min():.1%}. The "
    f"price is intervals that are {growth['By predicted class']:.2f} times as wide.\n\n"
    "Calibrating by predicted class promises nothing to the true classes, and one of "
    f"them gets {by_predicted[true_groups].min():.1%}. Calibrating by true class "
    "protects both true classes, but needs each new row's true class. Taking the "
    "larger of the two quantiles protects them without that knowledge, with intervals "
    f"{growth['Larger true-class quantile']:.2f} times as wide as those from one quantile."
)

# %% [markdown]
# ## When the rows change
#
# Uneven coverage does not contradict the theorem, whose average still holds. The second problem is
# worse. A `ConformalExplainer` is calibrated once, and then explains rows that arrive later. Those rows
# may come from another distribution than the calibration rows did. We call that a *shift*, and a gradual
# shift is also known as *drift*.
#
# After a shift, the new rows are not exchangeable with the calibration rows, and the explainer's
# guarantee is void. That goes for its intervals, and also for its promise of a `min_similarity`
# ([Chapter 14](14_when_to_stop.py)).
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
    f"[`evaluate`](12_own_model.py#checking-it) does. {verdict}\n\n"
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
# We start from the light calibration rows again. The light test rows arrive first, and after them come
# all the heavy rows of the pool.

# %%
old_scores = scores[is_light & is_calibration]
light_scores = scores[is_light & is_test]
new_scores = np.append(light_scores, scores[is_heavy])
first_heavy = len(light_scores)

once = covered_once(old_scores, new_scores)
rolling = covered_rolling(old_scores, new_scores)


# %% tags=["hide-input"]
def running_coverage(is_covered, span):
    return pd.Series(is_covered).rolling(span).mean()


def draw_coverage(once, rolling, span):
    fig, ax = plt.subplots()
    for is_covered, label, colour in [
        (once, "Calibrated once", COLOURS["baseline"]),
        (rolling, "Rolling calibration", COLOURS["knn"]),
    ]:
        ax.plot(running_coverage(is_covered, span), color=colour, label=label)
    ax.axhline(0.95, color="black", linewidth=1, linestyle=":")
    ax.set_xlabel("New rows, in order of arrival")
    ax.set_ylabel(f"Coverage of the last {span} rows")
    fig.legend(loc="outside upper center", ncols=2)
    return ax


ax = draw_coverage(once, rolling, span=100)
ax.axvspan(first_heavy, len(new_scores), color="#F2F2F2", zorder=0)
settled = first_heavy + 200
show(
    "fig-constructed-shift",
    caption="A constructed shift on Abalone. The rows in the shaded part are heavy, "
    "and the dotted line is 95%. From the time when the window holds only heavy rows, "
    f"rolling calibration covers {rolling[settled:].mean():.1%} of the rows. "
    f"Calibrating once covers {once[settled:].mean():.1%} of the same rows.",
    alt="Two lines of coverage start near 95% and drop at the shift. The line for "
    "rolling calibration climbs back, and the other stays low.",
)

# %% [markdown]
# While the window still holds light rows, a heavy row has no guarantee. Once the window holds only heavy
# rows, they are exchangeable with the next heavy row, and the guarantee returns.
#
# Here we computed the reference values of every new row, which would defeat the purpose of a fast
# explainer. You would compute them for a random sample, such as one row in twenty. The window would then
# take twenty times as long to fill with new scores.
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
draw_coverage(market_once, market_rolling, span=200)
running = running_coverage(market_once, span=200)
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
# ### A shift does not affect `cpshap.explain`
#
# All this trouble comes from calibrating on yesterday's rows and explaining today's. `cpshap.explain`,
# from [Chapter 15](15_one_call.py), keeps no calibration from one batch to the next. It calibrates on an
# {term}`audit`, which is a random draw from the very batch that you ask it to explain.
#
# Give it a batch of heavy animals, and it audits heavy animals. The random draw makes the audited rows
# exchangeable with the rest of the batch, however much the data has changed since yesterday. That is why
# {prf:ref}`thm-audit` holds for any batch. A small batch, or a model whose trees `cpshap` can read, gets
# no audit. Each row then gets exact values or a precise sample of its own, which does not rely on earlier
# rows either.
#
# The price is that each batch pays for its own audit, and the promise ends with that batch. So use
# `cpshap.explain` when you have the rows at hand. Use a `ConformalExplainer` when they arrive one by one,
# and keep checking it.
#
# ## Limits
#
# - Mondrian coverage is still an average, within each group. No useful method can promise coverage for
#   every single row without further assumptions {cite:p}`barber2021`.
# - The promise of `cpshap.explain` is an average too, over its batch. To have that promise within each
#   group, pass `groups=`.
# - At 95%, each group needs at least 19 calibration rows, and a few hundred for a steady quantile. A rare
#   class may not have so many.
# - Our two shifts are only examples. How far the coverage falls depends on the shift, the method and the
#   rows. Even another choice of rows from Electricity gives another coverage.
# - Calibrating again repairs the intervals, and not the fast values. If the intervals become too wide,
#   call `fit` on recent rows, and then `calibrate`. If the model is retrained, you must always do both.
#
# ## Summary
#
# - A coverage of 95% over all rows can hide a much lower coverage in one group.
# - A quantile for each group repairs that, if the groups are fixed in advance and known when you explain.
# - A shift voids the guarantee of a `ConformalExplainer`, without warning. Keep running `evaluate` on a
#   random sample of new rows, and calibrate again on recent ones.
# - `cpshap.explain` audits each batch afresh, so a shift does not affect its promise.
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
# :::{exercise}
# :label: ex-20-window
# Try windows of 20, 100 and 400 scores on the constructed shift. What share of the first 200 heavy rows
# does each cover? Why not always use a very short window?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The longest window covers least, because it is slowest to forget the light rows. But a
# very short window is unsteady. With 20 scores, the quantile is simply the largest of them, so one
# unusual row can set the width of the next 20 intervals.

# %% tags=["solution"]
for window in (20, 100, 400):
    is_covered = covered_rolling(old_scores, new_scores, window)
    just_after_shift = is_covered[first_heavy : first_heavy + 200]
    print(f"A window of {window} covers {just_after_shift.mean():.1%}.")

# %% [markdown]
# ## Closing words
#
# This book began with a model that calls a sea snail young, and with the question *why?* Shapley values
# give an answer, but are slow to compute, and a fast approximation may be wrong without showing it. The
# paper's idea is to pay for the slow answer on a few rows, and let those rows say how far to trust the
# rest. Our intervals, stopping rules and audits all rest on that idea, and all ask for the same thing:
# the rows that you check must be exchangeable with the rows that you do not. So when you are next handed
# a fast explanation, ask how good it is, and on which rows that was measured.
