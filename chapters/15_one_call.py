# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # One call
#
# You have a slow model and a batch of customers to explain today. [The paper's method](one_page.py)
# asks two things of you. It needs the slow {term}`reference values` of hundreds of rows before it explains the first.
# And it needs {term}`calibration rows` from the same source as the customers, which you must take on
# trust. Can we do without both?
#
# We can, with two ideas. A *surrogate* imitates the model, and does most of the work for all the rows
# at once. An *audit* calibrates on a random draw of the very rows that we are explaining. Together
# they are `cpshap.explain`.
#
# :::{admonition} Objectives
# :class: tip
# In about 30 minutes, you will learn to:
#
# - train a surrogate on masked rows, and correct its Shapley values with a small sample;
# - prove that an audit keeps the promise for any batch, whatever its source;
# - turn a promise "on average" into one "with this probability".
#
# This chapter uses the {term}`stopping rule` of [Chapter 14](14_when_to_stop.py).
# :::
#
# ## The job
#
# We explain 600 rows of Abalone over a {term}`background` of 50 rows. The model is XGBoost, but we
# treat it as a {term}`black box`: all that we may do is call `predict`, and each row that we send it
# is one {term}`call <model call>`. Only to check our work do we read its trees, for the exact values.

# %%
import numpy as np

import cpshap
from cpshap.experiment import prepare

splits, model = prepare("abalone")
predict = model.get_booster().inplace_predict
batch = splits.test[:600].to_numpy()
background = splits.train[:50].to_numpy()
true_values = cpshap.shapley_values(model, batch, background=background)

# %% [markdown]
# ## A surrogate
#
# Every estimator of Shapley values asks the model about *masked copies*. A copy keeps some cells of
# the row, and takes the others from a {term}`stand-in`, which is one of the background's rows. The
# usual estimators start afresh for each row. Yet every copy, of whichever row, tells us about one
# and the same model.
#
# So we pool them. Each of 20,000 copies takes a random row, a random stand-in, and a random share of
# the row's cells. We call the model once on each, and fit trees to its answers. Those trees are the
# {term}`surrogate <surrogate model>`.

# %%
from xgboost import XGBRegressor

rng = np.random.default_rng(0)
rows = rng.choice(batch, size=20_000)
stand_ins = rng.choice(background, size=20_000)
is_kept = rng.random(rows.shape) < rng.random((20_000, 1))
copies = np.where(is_kept, rows, stand_ins)
surrogate = XGBRegressor(objective="reg:logistic").fit(copies, predict(copies))

# %% [markdown]
# The surrogate is ours, so we may ask it as often as we like. Its Shapley values cost no call to the
# model. They are our *step zero*, and we measure them by their {term}`cosine similarity` to the true
# values.

# %%
from cpshap.similarity import cosine

step_zero = cpshap.shapley_values(surrogate, batch, background=background)
similarity = cosine(step_zero, true_values)
print(f"{len(copies) / len(batch):.0f} calls a row")
print(f"mean cosine {similarity.mean():.3f}, lowest {similarity.min():.3f}")

# %% [markdown]
# Unlike the paper's {term}`judge`, or our network in {term}`best`, the surrogate needed no reference
# values. But some rows are still far from the truth, and they need a correction.
#
# ## Sample only the difference
#
# Shapley values add up: if one model is the sum of two others, its values are the sum of theirs. Write
# the model $f$ as the surrogate $g$ plus the difference $f-g$. Then
#
# $$
# \phi(f)=\phi(g)+\phi(f-g).
# $$ (eq-15-split)
#
# We have the first term, so we need to sample only the second. One sample is an *order*. We start
# from a random stand-in, put in the row's cells one by one in a random order, and note how much each
# cell changes the output. On average over stand-ins and orders, those changes are the Shapley values
# ([Chapter 2](02_shapley_value.py)).


# %%
def along_one_order(function):
    copies = np.tile(rng.choice(background), (len(batch), 1))
    changes = np.zeros(batch.shape)
    before = function(copies)
    for feature in rng.permutation(batch.shape[1]):
        copies[:, feature] = batch[:, feature]
        after = function(copies)
        changes[:, feature] = after - before
        before = after
    return changes


# %% [markdown]
# An order costs about one call for each feature, however large the background is. We take 256 orders
# of the difference and, to compare, 256 of the model itself.


# %%
def difference(copies):
    return predict(copies) - surrogate.predict(copies)


of_difference = np.array([along_one_order(difference) for _ in range(256)])
of_model = np.array([along_one_order(predict) for _ in range(256)])

# %% [markdown]
# The mean of a few orders is noisy, and adding it to step zero can do more harm than good. So we
# *shrink* it towards zero: we divide the sum of $m$ orders by $m+20$, and not by $m$. That is as if
# we had already seen 20 orders which found no difference. As $m$ grows, the shrinking fades.
#
# Each number of orders in `sizes` is one *step*.

# %%
sizes = np.array([0, 2, 4, 8, 16, 32, 64, 128, 256])
steps = np.array([step_zero + of_difference[:m].sum(axis=0) / (m + 20) for m in sizes])
similarities = cosine(steps, true_values).T  # Shaped (rows, steps).
for m, mean in zip(sizes, similarities.mean(axis=0), strict=True):
    print(f"{m:3} orders: mean cosine {mean:.4f}")

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
some = sizes[1:]
estimates = {
    "No surrogate": [of_model[:m].mean(axis=0) for m in some],
    "Surrogate, not shrunk": [step_zero + of_difference[:m].mean(axis=0) for m in some],
    "Surrogate, shrunk": steps[1:],
}
errors = {
    name: 1 - cosine(np.array(values), true_values).mean(axis=1)
    for name, values in estimates.items()
}
fig, ax = plt.subplots()
styles = {"neutral": "s-", "knn": "^-", "best": "o-"}
for (name, error), (colour, style) in zip(errors.items(), styles.items(), strict=True):
    ax.plot(some, error, style, color=COLOURS[colour], label=name)
ax.axhline(1 - similarity.mean(), color="black", linestyle=":", label="Step zero")
ax.set(xscale="log", yscale="log", xlabel="Orders", ylabel="Error (1 − mean cosine)")
ax.set_xticks(some, some)
ax.minorticks_off()
fig.legend(loc="outside upper center", ncols=2)
show(
    "fig-surrogate",
    caption="Error against orders, on logarithmic axes. Sampling only the difference lowers the "
    "whole curve. Without shrinking, the first steps are worse than step zero.",
    alt="Three falling curves. The one without a surrogate is highest. The shrunk one starts level "
    "with step zero and stays lowest, and the unshrunk one joins it from above.",
)

# %% tags=["remove-input"]
gain = np.exp(np.log(errors["No surrogate"] / errors["Surrogate, not shrunk"]).mean())
say(
    "Compare the two curves that are not shrunk. At the same number of orders, the error of “Surrogate, "
    f"not shrunk” is about {gain:.0f} times smaller than that of “No surrogate”. "
    "Once these two errors are small, twice the orders roughly halve them, so that is also the factor by which the surrogate saves calls. "
    "{cite:t}`witter2025` correct a tree model's Shapley values with a sample in the same way, "
    "and fit the trees anew for each row. Here one surrogate serves the whole batch."
)

# %% [markdown]
# ## The audit
#
# How many steps does each row need? Say that we want a cosine of $\tau=0.995$ for 95% of the rows.
# A row with less is *bad*. We use the [stopping rule](14_when_to_stop.py#calibrate-the-limit) of
# Chapter 14: a row stops at its first {term}`doubt` below a limit, and its score is its lowest doubt at a
# bad new low. The limit is the $j$-th lowest score of $n$ calibration rows, and we call $j$ the *rank*.
#
# Our doubt is a simple one. It falls as the orders grow. And it is larger for a row whose values are
# all small, since the same error changes their direction more.

# %%
tau = 0.995
lengths = np.linalg.norm(steps, axis=2).T
doubts = 1 / (lengths * np.sqrt(sizes + 20))
is_bad = similarities < tau
is_new_low = doubts <= np.minimum.accumulate(doubts, axis=1)
scores = np.where(is_new_low & is_bad, doubts, np.inf).min(axis=1)

# %% [markdown]
# Now comes the second idea. We take no rows from elsewhere to calibrate on. We draw them at random
# from the batch, and call them the *audit*. In real use, only the audited rows get reference values,
# so only their scores are known. They are delivered with those values, and so they are not bad.
#
# The next function returns the share of the whole batch that ends up bad, for one audit.


# %%
def share_bad(audited, rank):
    limit = np.sort(scores[audited])[rank - 1]
    stops = doubts < limit
    is_first_stop = stops & (stops.cumsum(axis=1) == 1)
    ends_bad = (is_first_stop & is_bad).any(axis=1)
    ends_bad[audited] = False
    return ends_bad.mean()


# %% [markdown]
# We take $n=99$ and $j=5$, so that $j/(n+1)=5\%$, and repeat the audit 10,000 times. To see what the
# random draw is for, we also calibrate on 99 rows that are unlike the rest: those for which step zero
# is best. That could happen by accident, with last year's rows or the top of a sorted file.

# %%
draws = [rng.choice(len(batch), 99, replace=False) for _ in range(10_000)]
shares = np.array([share_bad(audited, rank=5) for audited in draws])
easiest = np.argsort(-similarity)[:99]
print(f"Random audits:    {shares.mean():.1%} bad, on average")
print(f"The easiest rows: {share_bad(easiest, rank=5):.1%} bad")

# %% [markdown]
# On average the random audits keep the promise, and the easiest rows break it. The average is a
# little under 5% because the 99 audited rows are never bad.
#
# :::{prf:theorem} An audit keeps the promise for its own batch
# :label: thm-audit
# Take any batch of $N$ rows. Fix the surrogate, the steps with their random orders, the doubt and
# $\tau$. Then draw $n<N$ of the rows at random, give them their true values, and take the $j$-th lowest of their scores as the limit. On
# average over the draw, the share of the batch that ends up bad is at most $j/(n+1)$.
# :::
#
# :::{prf:proof}
# Before the draw, each row's score is a fixed number. After it, draw one more row at random from the
# rest. The $n+1$ rows are equally likely to have come in any order, so their scores are
# {term}`exchangeable <exchangeability>`. By the proof of {prf:ref}`thm-stopping`, the extra row ends up bad with
# probability at most $j/(n+1)$.
#
# The extra row is a random one of the unaudited rows. So that probability is the expected share of
# bad rows among them. No audited row is bad, so the share of the whole batch is no larger.
# :::
#
# The proof says nothing about where the rows came from. They may be sorted, repeated, or pooled from
# two countries. Exchangeability was an assumption about the world, and now we *make* it true, by
# drawing. The surrogate may even be trained on the batch itself, as ours was.
#
# One thing must not happen. The scores have to be fixed *before* the draw, so the audit may set the
# limit, and nothing else. A surrogate that was trained further on the audited rows would do better on
# them than on the others, and the limit would be too lax.
#
# ## Assurance
#
# The theorem is about the average audit, and you will run only one. The figure shows how the 10,000
# audits differ, with $j=5$ and with the stricter $j=2$.

# %% tags=["hide-input"]
stricter = np.array([share_bad(audited, rank=2) for audited in draws])
fig, ax = plt.subplots(figsize=(6.4, 3.2))
bins = 100 * np.arange(0, shares.max() * len(batch) + 4, 3) / len(batch)
for found, rank, colour in [(shares, 5, "knn"), (stricter, 2, "best")]:
    label = f"j = {rank}"
    ax.hist(100 * found, bins, color=COLOURS[colour], alpha=0.6, label=label)
ax.axvline(5, color="black", linestyle=":")
ax.set(xlabel="Rows that end up bad (%)", ylabel="Audits")
ax.legend()
show(
    "fig-audits",
    caption=f"The share of bad rows after each of 10,000 audits. With $j=5$, "
    f"{np.mean(shares > 0.05):.1%} of the audits leave more than 5% (dotted). With $j=2$, "
    f"{np.mean(stricter > 0.05):.1%} do.",
    alt="Two overlapping histograms. The one for the lower rank lies further to the left.",
)

# %% [markdown]
# We can bound the chance of such an unlucky audit before we draw. Let $K$ be the most bad rows that
# we allow, here 5% of 600, or 30.
#
# :::{prf:theorem} Assurance
# :label: thm-assurance
# In the setting of {prf:ref}`thm-audit`, mark any $K+j$ of the $N$ rows, and let $H$ be the number of
# marked rows among $n$ drawn at random. More than $K$ rows end up bad with probability at most
# $P(H<j)$.
# :::
#
# :::{prf:proof}
# $H$ has the same distribution whichever rows we mark. So mark the $K+j$ rows with the lowest scores,
# breaking ties in any fixed way. Suppose that the audit
# draws at least $j$ of them. Then the limit is the score of a marked row, so only marked rows have a
# score below it. A row that ends up bad must be unaudited, and score below the limit. At most $K$
# marked rows are unaudited, so at most $K$ rows end up bad. More than $K$
# therefore needs $H<j$.
# :::
#
# The count $H$ has the *hypergeometric* distribution, which SciPy knows.

# %%
from scipy.stats import hypergeom

for rank in (5, 2):
    bound = hypergeom.cdf(rank - 1, len(batch), 30 + rank, 99)
    print(f"j = {rank}: at most {bound:.1%} of audits leave more than 30 bad rows")

# %% [markdown]
# The shares in the figure's caption are close to these bounds, up to the noise of the repeats. One
# minus the bound is the *assurance*. It costs calls, because it takes a lower rank or a larger
# audit, and either one lowers the limit.
#
# ## The short way
#
# `cpshap.explain` does all of this. Here we ask that the promise hold for this batch in at least nine
# audits out of ten.

# %%
result = cpshap.explain(
    predict, batch, background=background, min_similarity=tau, assurance=0.9
)
below = np.mean(cosine(result.values, true_values) < tau)
print(f"{result.total_calls / len(batch):,.0f} calls a row, with all set-up")
print(f"{result.audited.sum()} rows audited, {below:.1%} below {tau}")

# %% [markdown]
# It differs from our version in three main ways.
#
# - **The surrogate suits the model and the job.** Trees imitate a smooth model poorly, such as a network.
#   So `explain` tries both trees and a small network, and keeps the one that predicts held-out copies
#   better. The training goes on for as long as it should save more calls than it takes.
# - **The doubt comes from standard errors.** At step zero they are guessed from the surrogate's errors
#   on held-out copies. Later they are measured, from the spread of the row's sample.
# - **The audited rows do not get exact values.** They get the surrogate's values plus a fresh sample of
#   the difference, which is not shrunk. That sample grows until its errors are small beside the
#   threshold, and what error remains
#   [counts against the row](14_when_to_stop.py#when-the-reference-is-a-sample).
#
# The theorems assume that the audited rows' true scores are known. Ours are cautious estimates from
# samples, and the few rows that decide the limit get larger samples, which depends on the draw. So we check the whole function against
# exact values. Each line of the next table is for one batch of 500 rows, explained at a cosine of 0.99
# with many seeds. The rows are from Heloc, a dataset of loans, with 14 columns and 20 stand-ins.
#
# - *Sorted* has the rows whose output is nearest to the base value last. They tend to be the hard ones.
# - In *two sources*, the second half is not Heloc at all, but wide random noise.
# - *With assurance* is the sorted batch again, with `assurance=0.9`.
#
# "Mean" and "Worst" are the share of bad rows, over the seeds. "Unlucky" is the share of seeds with
# more than 5% bad rows. "Importance" is the share of the intervals of
# [`result.importance()`](12_own_model.py#one-call) that miss their true mean.

# %% tags=["hide-input"]
from cpshap.experiment import record

checked = record.recorded("benchmark_audits")
checked = checked.pivot_table("value", "dataset", "measure", sort=False)
headers = {
    "mean share below": "Mean (%)",
    "largest share below": "Worst (%)",
    "share of audits over 5%": "Unlucky (%)",
    "importances outside": "Importance (%)",
}
shown = 100 * checked[list(headers)].rename(columns=headers, index=str.capitalize)
table(shown.rename_axis(index=None, columns=None), 1)
say(
    f"These figures are **recorded**, from {checked['audits'].min():.0f} seeds a line, by "
    f"`python -m benchmarks --only audits`. The largest mean is {shown['Mean (%)'].max():.1f}%, where 5% is "
    "allowed. Each allowance for error is on the safe side, and `explain` keeps a part of the 5% for rows "
    "that `max_calls` may cut short. With so much room to spare, `assurance` changes little here."
)

# %% [markdown]
# ## Rows with no audit
#
# A batch of fewer than 74 rows is too small to repay an audit. Each of its rows gets a precise sample, as
# an audited row does. So does every row of a booster whose trees we can read, since its samples cost no
# model call. No theorem covers these rows, so the printed promise calls itself an estimate.
#
# With standard errors alone, that estimate would be poor. Take a model that says 1 for a rare class, and else 0.
# If one order in a hundred meets that class, then 16 orders will probably meet none. Their spread is zero,
# and so is the standard error, although the values are wrong.
#
# So the sample also allows for what it has not seen. Let $R$ be the range of all the model's outputs for
# this row so far. One more order might show a jump of $R$, which would move the mean of $m$ orders by about
# $R/m$. We count a share of that as a further standard error, the *allowance* for rare effects. Where
# effects are common, a row's values are not much smaller than $R$, and the allowance soon stops mattering.
# Where they are rare, the values are far smaller than $R$, and the sample must grow to hundreds of orders.
#
# If a long sample has seen no effect at all, the row's true values may be zero, or their effects too rare
# to find. We stop there, claim nothing, and mark the row {term}`unsettled`.
#
# The next table checks this on hard cases: trees, small forests and boosters for datasets with a rare class,
# and made-up rules. Each is a black box, explained at the default cosine of 0.95 in batches of 1, 10, 100 and
# 235 rows. The two larger sizes have an audit, whose rows get the same kind of sample. Each figure is a share of rows, for the worst of the four sizes.
#
# - **Outside**: an exact value lies outside its {term}`error bar`. This should be at most 5%.
# - **Below**: the similarity to the exact values is below the row's promised `lower` end. This should be at most 5% too.
# - **Unsettled**: nothing was promised. **Zeros**: the exact values are all zero. Ideally, only
#   such rows are unsettled.

# %% tags=["hide-input"]
steps_run = record.recorded("benchmark_steps")
parts = steps_run.measure.str.extract(r"(?P<way>\w+), \d+ rows: (?P<figure>.+)")
worst = steps_run.join(parts).pivot_table(
    "value", ["way", "dataset"], "figure", aggfunc="max", sort=False
)
headers = {
    "outside bars": "Outside (%)",
    "below lower": "Below (%)",
    "unsettled": "Unsettled (%)",
    "zeros": "Zeros (%)",
}
shown = 100 * worst.loc["hidden", list(headers)].rename(columns=headers)
table(shown.rename_axis(index=None, columns=None), 1)
when_read = worst.loc["read", ["outside bars", "below lower"]].max(axis=None)
say(
    "These figures are **recorded** by `python -m benchmarks --only steps`, from at least 200 rows and ten "
    "seeds for each size. The same run also lets `cpshap` read each model's trees. The boosters' probabilities "
    f"are then sampled, with at most {when_read:.1%} of rows outside or below, and the others get exact values."
)

# %% [markdown]
# ## Limits
#
# Chapter 12 says [what the promise does and does not cover](12_own_model.py#what-is-promised). These
# limits belong to the surrogate.
#
# - A row's values depend a little on the rest of its batch, through the surrogate.
# - A model that neither kind of surrogate imitates well costs more calls, though the promise holds.
#   [Chapter 19](19_cost.py) gives the costs, and compares them with those of `shap`.
# - The model's calls do not grow with the background, but our own time does, since the surrogate is
#   asked about every stand-in.
#
# ## Summary
#
# - One surrogate, fitted to masked copies of all the rows, gives step zero with no reference values.
# - Later steps sample only the difference between the model and the surrogate.
# - A random draw from the batch is exchangeable with the rest of it, so the promise needs no
#   assumption about the data. A lower rank or a larger audit buys assurance.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-15-size
# A batch has 10,000 rows, and at most 500 may be bad. With $j=5$, how many rows must you audit for an
# assurance of 90%? How many for a batch of a million rows, with the same 5%?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Find the least $n$ with $P(H<5)\le 0.1$. It hardly depends on the batch's size, so a
# large batch makes the audit cheap for each row.

# %% tags=["solution"]
candidates = np.arange(5, 400)
for n_batch in (10_000, 1_000_000):
    chances = hypergeom.cdf(4, n_batch, n_batch // 20 + 5, candidates)
    print(f"{n_batch:>9,} rows: audit {candidates[chances <= 0.1][0]}")

# %% [markdown]
# :::{exercise}
# :label: ex-15-again
# A colleague dislikes the limit that one audit gave, because it makes the job dear. They run five
# audits and keep the one with the highest limit. Is the promise kept? Try it with `draws`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. The audit that is kept is no longer a random draw: it is the one that saw the fewest
# hard rows. Choose the seed before you look.

# %% tags=["solution"]
limits = np.array([np.sort(scores[audited])[4] for audited in draws])
highest = limits.reshape(-1, 5).argmax(axis=1)
kept = shares.reshape(-1, 5)[np.arange(len(highest)), highest]
print(f"One audit: {shares.mean():.1%} bad. The best of five: {kept.mean():.1%}.")
