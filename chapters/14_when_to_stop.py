# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Enough calls
#
# How many samples are enough? Everyone who estimates Shapley values asks this, and usually answers
# with one *budget*: the same number of model calls for every row. But some rows are easy and some are
# hard. Here each row gets model calls until its values can be trusted.
#
# The promise is that of [Chapter 14](14_when_to_stop.py). Values are *bad* if their similarity
# to the true values is below a threshold $\tau$. At a {term}`confidence` $c$, on average at most a
# share $1-c$ of the rows end with bad values.
#
# :::{admonition} Objectives
# :class: tip
# In about 40 minutes, you will:
# - see why "stop when the values settle" breaks its promise;
# - calibrate a {term}`stopping rule`, and prove that one test covers all its steps;
# - keep that promise when the reference is itself a sample;
# - count the model calls that the rule saves.
# :::
#
# ## An estimate settles
#
# We need an estimate that improves in steps, and `GrowingSample` is one. Its first step calls the
# model on a few *pairs*. A pair is a {term}`coalition` and its complement, the coalition of all the
# other features. Each later step adds pairs, so that the sample grows by about half.
#
# After each step, the sample gives an estimate of every Shapley value, and a cautious
# {term}`standard error` for that estimate. [A later section](#inside-the-growing-sample) says how.
#
# To watch the estimates improve, we need the true values. So we take 400 rows of Abalone, which has
# few enough features for exact values. Masked features come from one {term}`baseline row`.

# %%
import numpy as np

from cpshap.approximators.growing import GrowingSample
from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.reference import exact_values

splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
rows = splits.calibration[:400]
exact = exact_values(game, rows)

# %% [markdown]
# Now we run every step on every row. A `session` remembers the calls so far, and `advance` takes the
# next step for the rows that we name. We stack the results into arrays of the shape
# (rows, steps, features).

# %%
sample = GrowingSample()
session = sample.start(game, rows)
everyone = np.arange(len(rows))
steps = [session.advance(everyone) for _ in range(session.n_steps)]
values = np.stack([step.values for step in steps], axis=1)
errors = np.stack([step.errors for step in steps], axis=1)

# %% [markdown]
# For each step we want to know the cost and the quality. The cost is two calls for each pair so far,
# and one call for the unmasked row. The quality is the {term}`cosine similarity` to the exact values.

# %%
from cpshap.similarity import cosine

calls = 2 * np.array(sample.sizes(game)) + 1
similarity = cosine(values, exact[:, None])  # Shaped (rows, steps).
for step, cost in enumerate(calls):
    print(f"{cost:3d} calls: mean similarity {similarity[:, step].mean():.4f}")

# %% [markdown]
# Each line is one step, and more calls give better values on average. But the mean hides how much the
# rows differ. The figure follows two of them.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
ranked = np.argsort(np.arccos(similarity[:, :6]) @ calls[:6])
fig, axes = plt.subplots(1, 2, sharex=True)
for ax, row, title in zip(
    axes, ranked[[20, -8]], ["An easy row", "A hard row"], strict=True
):
    for feature, name in zip(
        np.argsort(-abs(exact[row])), ["knn", "best", "exp_prob"], strict=False
    ):
        ax.plot(calls, values[row, :, feature], "o-", color=COLOURS[name], markersize=4)
        ax.axhline(exact[row, feature], color=COLOURS[name], linestyle=":")
    ax.set(xscale="log", xlabel="Model calls", title=title)
    ax.set_xticks([10, 30, 100, 300], ["10", "30", "100", "300"])
axes[0].set_ylabel("Shapley value")
show(
    "fig-settling",
    caption="The estimates of each row's three largest values approach the exact values (dotted). A "
    "budget that suits the hard row is wasted on the easy one.",
    alt="Two line charts. On the left the lines are level almost at once; on the right they wander "
    "before they settle.",
)

# %% [markdown]
# ## Settled is not the same as right
#
# We want a similarity of at least $\tau=0.99$ for 95% of the rows. For a new row we have no exact
# values, so a {term}`stopping rule` must decide from the sample alone when to stop. A row that stops
# at no step gets the {term}`reference values`, which here cost a call for every coalition.
#
# We will try several rules, so we first write a function that tests one. It takes two arrays of the
# shape (rows, steps): whether the rule lets the row stop at that step, and the true similarity there.

# %%
tau = 0.99
confidence = 0.95
calls_with_reference = calls[-1] + 2**game.n_features


def outcome(may_stop, similarity):
    """The mean calls a row, and the share of rows that end with bad values."""
    stops = may_stop.any(axis=1)
    step = may_stop.argmax(axis=1)  # The first step at which each row may stop.
    cost = np.where(stops, calls[step], calls_with_reference)
    similarity_there = similarity[np.arange(len(step)), step]
    is_bad = stops & (similarity_there < tau)
    return cost.mean(), is_bad.mean()


# %% [markdown]
# The usual rule stops once the values have settled. Call the angle between one step's values and the
# previous step's values the *move*. We can accept an error as large as the angle $\arccos\tau$, so it
# seems fair to stop at the first move that is smaller than that angle.

# %%
moves = np.full(similarity.shape, np.inf)  # No row may stop at its first step.
moves[:, 1:] = np.arccos(cosine(values[:, 1:], values[:, :-1]))
mean_calls, share_bad = outcome(moves < np.arccos(tau), similarity)
print(f"{mean_calls:.0f} calls a row, and {share_bad:.1%} of the rows end bad")

# %% [markdown]
# More than 5% of the rows end bad, so this rule breaks the promise. There are two reasons.
#
# - Consecutive steps share most of their coalitions, so they can share their error. The values then
#   hardly move, although they are wrong.
# - The rule looks again and again, and stops at the first small move. One small move may be luck.
#
# A stricter limit on the move would help, but how strict? The {term}`calibration rows` can tell us.
#
# ## Calibrate the limit
#
# A *doubt* is any number that guesses how wrong a row's values are at a step. The move is one doubt.
# The standard errors give another: we compare the length of the vector of standard errors with the
# length of the vector of values, and turn that ratio into an angle.

# %%
error_lengths = np.linalg.norm(errors, axis=2)
value_lengths = np.linalg.norm(values, axis=2)
doubts = np.arctan2(error_lengths, value_lengths)  # Shaped (rows, steps).

# %% [markdown]
# Write $u_k$ for a row's doubt at step $k$, and $y_k$ for its true similarity there. The rule stops
# the row at the first step with $u_k<\lambda$. Our task is to choose the limit $\lambda$.
#
# Call a step a *new low* if its doubt is lower than the doubt of every earlier step. Whatever the limit
# is, a row can stop only at a new low. At any other step, an earlier doubt was at least as low, and
# would have stopped the row already. Here is a made-up row:
#
# | Step $k$ | Doubt $u_k$ | New low? | Similarity $y_k$ | Bad? |
# |---|---|---|---|---|
# | 1 | 0.30 | Yes | 0.950 | Yes |
# | 2 | 0.20 | Yes | 0.980 | Yes |
# | 3 | 0.25 | No | 0.970 | Yes |
# | 4 | 0.10 | Yes | 0.995 | No |
#
# A limit above 0.20 stops this row at step 1 or 2, with bad values. A limit of 0.20 or less is safe
# for this row. We call 0.20 the row's *score*. In general, the score is the lowest doubt among the
# row's bad new lows,
#
# $$
# s=\min\{u_k : k \text{ is a new low},\ y_k<\tau\},
# $$ (eq-stopping-score)
#
# or infinity if the row has no bad record.
#
# A row can end bad only if its score is below the limit. So we want a limit with at most a share $1-c$
# of the scores below it. We sort the scores of the $n$ calibration rows, and take the $j$-th smallest
# as $\lambda$, with $j=\lfloor(n+1)(1-c)\rfloor$. The next cell does so, with our first 200 rows as
# the calibration rows.


# %%
def calibrated_limit(doubts, similarity):
    lowest_so_far = np.minimum.accumulate(doubts, axis=1)
    is_record = doubts <= lowest_so_far
    is_bad = similarity < tau
    scores = np.where(is_record & is_bad, doubts, np.inf).min(axis=1)
    j = int((len(scores) + 1) * (1 - confidence))
    return np.sort(scores)[j - 1]


limit = calibrated_limit(doubts[:200], similarity[:200])
print(f"Stop at the first doubt below {limit:.3f}")

# %% [markdown]
# This one limit serves every step of every new row, and it keeps the promise.
#
# :::{prf:theorem} One test covers every step
# :label: thm-stopping
# Fix the steps, the doubt and $\tau$ without looking at the calibration rows. If those rows and the
# new row are {term}`exchangeable <exchangeability>`, the values delivered for the new row have a
# similarity below $\tau$ with probability at most $1-c$.
# :::
#
# :::{prf:proof}
# **A row that ends bad has a score below the limit.** The reference has similarity 1, so the row must
# have stopped at a step $k$ with $y_k<\tau$. There $u_k<\lambda$, and no earlier doubt was below
# $\lambda$. So step $k$ is a bad new low, and the row's score has $s\le u_k<\lambda$.
#
# **A score below the limit is rare.** The limit is the $j$-th smallest calibration score. So if the new
# row has $s<\lambda$, fewer than $j$ of the other $n$ scores are at or below $s$. Call such a score
# *low*. Of any $n+1$ scores, tied or not, at most $j$ are low: once the scores are sorted, each one
# after the first $j$ has at least $j$ others at or below it.
#
# Every score is the same function of its own row, so the $n+1$ scores are exchangeable, and each has
# the same chance of being low. For the new row, that chance is at most $j/(n+1)\le 1-c$.
# :::
#
# The proof never counts the steps, so looking often needs no correction. Nor does the proof assume
# that the doubt is a good guess.
#
# The steps need not all be samples, either. We can put any fast explanation before them, as a *step
# zero*, with a {term}`judge`'s predicted angle as its doubt. With step zero and no other step, we are
# back at Chapter 14's choice: trust the fast values, or recompute.
#
# In `cpshap`, `StoppingRule` calibrates a limit for each of many thresholds at once. We check its
# limit for our threshold against our own.

# %%
from cpshap.report.checks import agree
from cpshap.stopping import StoppingRule

rule = StoppingRule.calibrate(doubts[:200], similarity[:200], confidence=confidence)
agree(limit, rule.limits[rule.thresholds == tau], tolerance=1e-3)

# %% [markdown]
# The two limits differ only by rounding. Now we test the theorem on three kinds of doubt:
#
# - **One budget** knows nothing about the row, and just falls with each step. All rows then stop at
#   the same step.
# - **Last move** is the move, which broke the promise when we guessed its limit.
# - **Standard errors** is the doubt that we have just calibrated.
#
# We {term}`resplit` the 400 rows 500 times. Each time, 200 rows calibrate a limit for each kind of
# doubt, and the other 200 rows test that limit.

# %%
same_for_all = np.broadcast_to(1 / calls, doubts.shape)
kinds = {"One budget": same_for_all, "Last move": moves, "Standard errors": doubts}
rng = np.random.default_rng(0)
outcomes = []
for _ in range(500):
    held, test = np.split(rng.permutation(len(rows)), 2)
    for name, doubt in kinds.items():
        may_stop = doubt[test] < calibrated_limit(doubt[held], similarity[held])
        mean_calls, share_bad = outcome(may_stop, similarity[test])
        outcomes.append((name, mean_calls, share_bad))

# %% [markdown]
# The table gives the calls for a test row, and the share of test rows that end bad. Each figure is a
# mean over the resplits.

# %% tags=["hide-input"]
found = pd.DataFrame(outcomes, columns=["Doubt", "Calls a row", "Bad (%)"])
found = found.groupby("Doubt", sort=False).mean() * [1, 100]
table(found, 1)

# %% tags=["remove-input"]
cost_of = found["Calls a row"]
say(
    "With a calibrated limit, every kind of doubt ends with at most 5% bad rows, up to the noise of "
    "the resplits. The choice of doubt only sets the cost: the standard errors take "
    f"{cost_of['Standard errors']:.0f} calls a row, the last move takes {cost_of['Last move']:.0f}, "
    f"and one budget takes {cost_of['One budget']:.0f}."
)

# %% [markdown]
# ## The short way
#
# `ConformalExplainer` takes these steps for you when you give `explain` a `min_similarity`. The method
# `"best"` uses its trained fast values as step zero. The method `"adaptive"` has no step zero, so it
# is the rule that we have just built by hand. We calibrate `"adaptive"` on 200 rows, and explain 300
# test rows. `result.calls` holds the model calls of each row.

# %%
from cpshap import ConformalExplainer

explainer = ConformalExplainer(model, method="adaptive", baseline=0.0, progress=False)
explainer.fit(splits.train)
explainer.calibrate(splits.calibration[:200])
result = explainer.explain(splits.test[:300], min_similarity=tau)
print(f"Fewest calls: {result.calls.min():.0f}")
print(f"Median calls: {np.median(result.calls):.0f}")
print(f"Most calls:   {result.calls.max():.0f}")

# %% [markdown]
# The easiest row stops long before the hardest, and no row had a budget fixed in advance.
#
# With `min_similarity`, `result.lower` repeats the promise. It is $\tau$ for a row that stopped at a
# step, and 1 for a row that got exact values.
#
# `explain` adds one safeguard, for a threshold that the steps seldom reach. If most of the calibration
# rows that would stop are bad, `explain` sends every row to the reference. That amounts to a lower
# limit, which can only help the promise.
#
# To explain a batch of rows with your own model, see [Chapter 15](15_one_call.py). There,
# `cpshap.explain(model, X, background=rows)` calibrates this same stopping rule on a random draw from
# the batch itself. It masks features with a {term}`background` of many rows, and a surrogate model
# gives step zero.
#
# ## When the reference is a sample
#
# Our argument used exact values twice: to know each calibration row's $y_k$, and to say that a
# recomputed row has similarity 1. Above 12 features the reference is a sample, unless the model is a sum of
# trees. A sample has an error of its own. That error hardly matters when we ask for a cosine of 0.95. When we ask for 0.999, or for the
# right five largest features, the reference itself can miss.
#
# So the reference also reports a standard error for each of its values. Those errors include an
# [allowance for rare effects](15_one_call.py#rows-with-no-audit) that the sample has not met. To see what errors of those
# sizes could do, we *shake* the reference values: we add random errors of those sizes, and measure the
# similarity again. We do so 48 times. Shaking works for any measure of similarity, and `explain` uses
# it in three ways.
#
# 1. **The reference's error counts against a calibration row.** The shakes give 48 angles between the
#    row's estimate and its reference. We take the distance from their median to the farther of their
#    two quartiles, and add that distance to the measured angle. A rough reference thus makes the row
#    look worse, and the limit stricter.
# 2. **A recomputed row's reference is refined.** We shake the reference with one and a half times its
#    standard errors, or more at a confidence above 95%. If any shake has a similarity below $\tau$ to the unshaken values, we double the
#    sample and try again. Once the sample would cost over half as much as exact values, the row gets
#    exact values.
# 3. **A near tie is reported.** If the fifth and sixth largest values are almost equal, no sample may
#    be able to say which is larger. So the doubling ends at a cap on calls. The row is then marked
#    `unsettled`, and its `lower` is the least similarity among the shakes. The cap is about two million
#    calls over a background, and an eighth of that against one baseline row.
#
# A calibration row's reference also uses new coalitions, and not those of training. Otherwise a
# trained explainer would share the reference's errors, and would look better than it is.
#
# Standard errors are only estimates, so all this is a precaution and not a theorem. We therefore check
# it on four games whose exact values we can still compute. The games use the first 14 or the first 20
# columns of Heloc, with one baseline row or with a background.
#
# Each line of the table names a similarity and a threshold, or says "interval" where we asked for no
# threshold. [Chapter 18](18_open_parts.py) explains the similarities. In short, `spearman` compares
# ranks, `distance` also sees errors of scale, and a `top5` of 1 means the same five largest features.
# The columns are shares of the explained rows:
#
# - **Outside**: the true similarity is not between the row's `lower` and `upper`. This share should be
#   at most 5%.
# - **Recomputed**: the row went on to the reference.
# - **Unsettled**: the row's reference could not vouch for the threshold, here because of the cap on calls.
#
# Each figure is a mean over the four games, the methods `best` and `adaptive`, and four resplits. The
# figures are recorded, by `python -m benchmarks --only promise`.

# %% tags=["hide-input"]
from cpshap.experiment import record

checked = record.recorded("benchmark_promise")
names = checked.measure.str.extract(r"(?P<method>\w+), (?P<asked>.+): (?P<figure>.+)")
checked = checked.join(names)
means = checked.pivot_table("value", "asked", "figure", sort=False)
headers = {
    "outside": "Outside (%)",
    "recomputed": "Recomputed (%)",
    "unsettled": "Unsettled (%)",
}
shares = 100 * means[list(headers)].rename(columns=headers)
table(shares.rename_axis(index="Promise", columns=None), 1)

# %% tags=["remove-input"]
outside = checked.query("figure == 'outside'").value
reference_missed = checked.query("figure == 'outside and recomputed'").value.mean()
say(
    f"The largest mean share outside is {shares['Outside (%)'].max():.1f}%. For a single game and "
    f"method, the largest is {outside.max():.1%}; four resplits leave about a point of noise in such "
    "a share. The refined reference itself seldom misses: rows that were recomputed and still fell "
    f"outside make up {reference_missed:.2%} of all rows."
)

# %% [markdown]
# A strict threshold sends many rows to the reference. One reason is that the calibration rows' own
# reference values are too rough to show that a step reached so high a similarity.
# `calibrate(X, min_similarity=0.999)` refines the calibration rows' reference values too.
#
# ## Against the best single budget
#
# Does stopping save calls, compared with the estimators of other libraries? We call those estimators
# our *peers*. They are `shap`'s KernelExplainer, and `LeverageSHAP`, `OddSHAP` and `RegressionMSR`
# from `shapiq` 1.8 {cite:p}`muschalik2024`.
#
# The benchmark has eight models: six are XGBoost, and two are neural networks. Every estimator sees
# the model as a black box, and masks features with **one baseline row**. The promise is a cosine of
# 0.95, or of 0.99, for 95% of the rows.
#
# - **Our calls** are those of `ConformalExplainer`, with the method `best` or `adaptive`. We fit it on
#   1,000 rows and calibrate it on 200. We report its mean calls over 300 test rows.
# - **A peer's calls** are one budget for all rows. We raise the budget by factors of $\sqrt2$, until
#   one of the peers keeps the promise on the same 200 calibration rows. That peer is the *best peer*
#   for this model and threshold.
#
# All the figures in this section are recorded, by `python -m benchmarks --only calls`. The plot also
# shows `best` with `steps=False`, which is the rule of Chapter 14.

# %% tags=["hide-input"]
recorded = record.recorded("benchmark_calls").query("dataset != 'geometric mean'")
figures = recorded.pivot_table("value", "dataset", "measure", sort=False)
marks = {
    "best": ("best", "o", "best"),
    "adaptive": ("adaptive", "s", "knn"),
    "peer": ("Best peer", "D", "paper"),
    "no steps": ("best, no steps", "x", "neutral"),
}
fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(6.4, 4.2))
for ax, level in zip(axes, [0.95, 0.99], strict=True):
    for key, (label, marker, colour) in marks.items():
        cost = figures[f"{key} at {level}: calls"]
        ax.plot(cost, figures.index, marker, color=COLOURS[colour], label=label)
    ax.set(xscale="log", xlabel="Model calls a row", title=f"Cosine {level}")
ax.invert_yaxis()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
show(
    "fig-calls",
    caption="Recorded calls for the same promise, on a log scale; farther left is cheaper. Each line "
    "is a model, named after its dataset. Without steps, every doubtful row pays for the whole "
    "reference.",
    alt="Two dot plots with a line for each model. Our two methods lie mostly to the left of the best "
    "peer, and the method without steps mostly far to its right.",
)

# %% [markdown]
# ### Where we win, and where we lose
#
# For each model, we divide our calls by the best peer's calls. A *ratio* below 1 means that we are
# cheaper. The table has a line for each of our methods at each threshold.
#
# - **Mean ratio** is the geometric mean over all eight models. In a geometric mean, a ratio of 2 and a
#   ratio of 1/2 cancel.
# - **Worst ratio** is the largest of the eight.
# - **Models lost** counts the models on which the peer is cheaper.
# - **Bad** is the share of test rows that end below the threshold, as a mean over the models. It
#   should be at most 5%, but can exceed that by chance.

# %% tags=["hide-input"]
from scipy.stats import gmean

ratios_of = {}
summary = {}
for level in (0.95, 0.99):
    for method in ("best", "adaptive"):
        key = f"{method} at {level}"
        ratios = figures[f"{key}: calls"] / figures[f"peer at {level}: calls"]
        ratios_of[key] = ratios
        summary[key] = {
            "Mean ratio": gmean(ratios),
            "Worst ratio": ratios.max(),
            "Models lost": (ratios > 1).sum(),
            "Bad (%)": 100 * figures[f"{key}: share below"].mean(),
        }
summary = pd.DataFrame(summary).T
table(summary, {"Mean ratio": 2, "Worst ratio": 2, "Models lost": 0, "Bad (%)": 1})


# %% tags=["remove-input"]
def listed(names):
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


for level in (0.95, 0.99):
    sentences = [f"**At a cosine of {level}.**"]
    for method in ("best", "adaptive"):
        ratios = ratios_of[f"{method} at {level}"]
        lost = ratios.index[ratios > 1]
        if len(lost):
            sentences.append(
                f"A peer is cheaper than `{method}` on {len(lost)} of the {len(ratios)} models: "
                f"{listed(lost)}. At worst, `{method}` makes {ratios.max() - 1:.0%} more calls "
                "than the peer."
            )
        else:
            sentences.append(
                f"`{method}` is cheaper than every peer on all {len(ratios)} models."
            )
    say(" ".join(sentences))

# %% [markdown]
# ### The estimator, or the stopping?
#
# We differ from the peers in two ways: we have another estimator, the growing sample, and we stop each
# row separately. To tell the two apart, we treat the growing sample as a peer. It gets one budget for
# all rows: the first of its steps that keeps the promise on the calibration rows.

# %% tags=["remove-input"]
stopping = ratios_of["adaptive at 0.99"]
one_budget = figures["one budget at 0.99: calls"] / figures["peer at 0.99: calls"]
left_out = one_budget.index[one_budget.isna()]
one_budget = one_budget.dropna()
stopping_there = stopping[one_budget.index]
say(
    f"At a cosine of 0.99, there is such a step for {len(one_budget)} of the {len(stopping)} models. "
    f"On those models, the growing sample with one budget has a mean ratio of {gmean(one_budget):.2f}. "
    f"Stopping each row separately, as `adaptive` does, has a mean ratio of "
    f"{gmean(stopping_there):.2f}, and is dearer than one budget on "
    f"{(stopping_there > one_budget).sum()} of them. So the estimator earns much of our gain."
)
if len(left_out):
    n_lost = (stopping[left_out] > 1).sum()
    say(
        f"Those two means flatter us, because they leave out {listed(left_out)}. There, even our "
        "last step is not good enough as one budget, and a peer is cheaper than `adaptive` on "
        f"{'each' if n_lost == len(left_out) else n_lost} of the models left out. Over all "
        f"{len(stopping)} models, the mean ratio of `adaptive` is {gmean(stopping):.2f}."
    )

# %% [markdown]
# ### What the ratios leave out
#
# The ratios count only the calls for explaining. They leave out the calls for setting up, and they
# leave out time. The next table has both.
#
# - **Set-up** is the model calls for fitting and calibrating, in millions, as a median over the
#   models. Nearly all are for reference values.
# - **Rows to repay** is how many rows we must explain before the calls saved equal the set-up. It is
#   also a median over the models, and a model on which the peer is cheaper counts as "never".
# - **Our time** is the processor time that `explain` spends outside the model, on its own arithmetic.
# - **Model's time** is the processor time inside the model. Both times are in milliseconds a row, as
#   means over the models.

# %% tags=["hide-input"]
costs = {}
for level in (0.95, 0.99):
    for method in ("best", "adaptive"):
        key = f"{method} at {level}"
        costs[key] = {
            "Set-up (millions)": figures[f"{method}: calls to set up"].median() / 1e6,
            "Rows to repay": figures[f"{key}: ahead from row"].median(),
            "Our time (ms)": figures[f"{key}: own ms"].mean(),
            "Model's time (ms)": figures[f"{key}: model ms"].mean(),
        }
costs = pd.DataFrame(costs).T
table(costs, dict(zip(costs, [1, 0, 2, 2], strict=True)))

# %% tags=["remove-input"]
repay = costs["Rows to repay"]
say(
    f"For the median model, the set-up pays for itself after {round(repay.min(), -2):,.0f} to "
    f"{round(repay.max(), -2):,.0f} rows, depending on the method and the threshold. This comparison "
    "charges the peer nothing for finding its budget. In practice, finding that budget would take "
    "the same calibration rows and their reference values.\n\n"
    "The two times show that calls are not seconds. These models are so quick that our own "
    "arithmetic takes longer than the calls. Saving calls saves time when the model is slow."
)

# %% [markdown]
# ## Inside the growing sample
#
# The promise does not depend on this section, but the cost does. The section is about the game with
# one baseline row. Over a background, the steps simply average random orders of the features.
#
# KernelSHAP fits one effect for each feature, and treats every interaction between features as noise.
# The growing sample expects interactions. It treats the size of each interaction as random, and
# expects larger sizes among the features that have mattered so far. It then asks which Shapley values
# are most likely, given the calls that it has made. A model of that kind is called a *Gaussian
# process*.
#
# ::::{admonition} The derivation, in the names of `cpshap/approximators/gaussian_process.py`
# :class: dropdown
# **Contrasts.** Write a coalition as a vector of `signs`, $z_j=+1$ if feature $j$ is inside it and
# $-1$ if not. Its `contrast` is $v(S)-v(\bar S)$. Any function of the signs can be written as a
# sum of their products, with one coefficient $a_T$ for each set $T$ of features. Going from $S$ to
# $\bar S$ negates every sign, so the products of an even number of signs cancel in a contrast:
#
# $$
# \mathtt{contrast}(z)=\sum_{T\text{ odd}} a_T\prod_{j\in T} z_j .
# $$ (eq-14-terms)
#
# In Shapley's formula, $v(S)$ and $v(\bar S)$ have opposite weights, so the values depend on the
# contrasts alone. With every sign $+1$, the term for $T$ adds $a_T$ to $v(N)-v(\emptyset)$. By
# symmetry, the features of $T$ share that equally:
#
# $$
# \phi_j=\sum_{T\ni j} a_T\,/\,|T| .
# $$ (eq-14-shares)
#
# **Before any call.** Take the $a_T$ to be independent and normal, with mean zero. Both
# {eq}`eq-14-terms` and {eq}`eq-14-shares` are linear in them, so contrasts and values are jointly
# normal. We need three things: the `covariance` between two contrasts, the `cross` covariance between
# a contrast and a value, and the variance of a value `before` any call. For coalitions with the signs
# $z$ and $z'$, independence makes the first of these
#
# $$
# \sum_{T\text{ odd}}\operatorname{Var}(a_T)\prod_{j\in T}z_jz'_j .
# $$ (eq-14-covariance)
#
# Each of the three has a part for single features, and a part for interactions.
#
# **The additive part.** Feature $j$'s own term has the variance $\mathtt{singles}_j$. If there are
# fast values, we add one more additive term along their direction `prior`, with the variance `trust`.
# In an additive term, each feature's coefficient is its Shapley value. So the covariance between the
# contrast at $z$ and $\phi_j$ is
#
# $$
# \begin{aligned}
# &\mathtt{additive}_j(z)=\mathtt{singles}_j\,z_j\\
# &\quad+\mathtt{trust}\,(z\cdot\mathtt{prior})\,\mathtt{prior}_j .
# \end{aligned}
# $$
#
# It adds $\mathtt{additive}(z)\cdot z'$ to the covariance of the contrasts at $z$ and $z'$, and
# $\mathtt{singles}_j+\mathtt{trust}\,\mathtt{prior}_j^2$ to the variance of $\phi_j$.
#
# **The interactions.** There are too many sets $T$ to list, so we choose variances whose sum has a
# closed form. Give each feature a rate, and let
# $\mathtt{agreement}=\sum_j \mathtt{rates}_j\,z_jz'_j$. For a sign $s$, we have
# $e^{rs}=\cosh r\,(1+s\tanh r)$. Each $z_jz'_j$ is a sign, so
#
# $$
# \begin{aligned}
# &e^{\mathtt{agreement}}=\mathtt{height}\\
# &\quad\times\prod_j\,(1+\mathtt{slopes}_j\,z_jz'_j),
# \end{aligned}
# $$
#
# where $\mathtt{slopes}_j=\tanh\mathtt{rates}_j$ and $\mathtt{height}=\prod_j\cosh\mathtt{rates}_j$.
# Multiplying out gives one term for every set $T$, and $\sinh$ keeps the odd ones. We subtract
# `agreement`, which is most of the single features' terms, since those have their own part:
#
# $$
# \mathtt{joint}=\sinh(\mathtt{agreement})-\mathtt{agreement}
# $$
#
# Matching this to {eq}`eq-14-covariance` gives $a_T$ the variance
# $\mathtt{height}\prod_{j\in T}\mathtt{slopes}_j$, less $\mathtt{rates}_j$
# if $T$ is the single feature $j$. All of this part is multiplied by the setting `interaction`.
#
# **Its share of the values.** For odd $|T|$, the fraction $1/|T|$ is the mean of $x^{|T|-1}$ over
# $x$ from $-1$ to $1$. For even $|T|$ that mean is zero. This turns the sum over all the sets that
# hold $j$ into the mean of one product:
#
# $$
# \begin{aligned}
# &\mathtt{joint\_cross}_j=\mathtt{height}\;\mathtt{slopes}_j\,z_j\\
# &\quad\times\operatorname*{mean}_x\prod_{i\ne j}(1+x\,\mathtt{slopes}_i\,z_i)\\
# &\quad-\mathtt{rates}_j\,z_j .
# \end{aligned}
# $$
#
# The code takes that mean as a weighted average at six values of $x$, the `NODES`.
# A value's own variance has $1/|T|^2$ in place of $1/|T|$,
# so `joint_variance` is the same expression with $xx'$ for $x$, a mean over both, and every sign $+1$.
#
# **After the calls.** Let `covariance` be the matrix for the pairs that we have evaluated, and
# `inverse` its inverse. A little `noise` is added to its diagonal, except for the pair of everyone and
# no one, whose contrast the values must sum to. Conditioning a normal distribution
# on the contrasts gives
#
# $$
# \begin{aligned}
# \mathtt{gain}&=\mathtt{inverse}\;\mathtt{cross},\\
# \mathtt{values}&=\mathtt{gain}^\top\mathtt{contrasts},\\
# \mathtt{unknown}_j&=\mathtt{before}_j-\mathtt{gain}_j\cdot\mathtt{cross}_j .
# \end{aligned}
# $$
#
# **The size of the errors.** `unknown` is each value's remaining variance, but only up to a `scale`,
# since we made up the sizes of the terms. The contrasts tell us that scale. With `precision` the
# diagonal of `inverse`, a standard identity says by how much each contrast is missed when it is
# predicted from all the others. The division is entry by entry:
#
# $$
# \mathtt{misses}=\frac{\mathtt{inverse}\;\mathtt{contrasts}}{\mathtt{precision}} .
# $$
#
# The process expects a miss to have the variance $1/\mathtt{precision}$. So `scale` is the mean of
# $\mathtt{misses}^2\times\mathtt{precision}$, and a value's variance is
# $\mathtt{scale}\times\mathtt{unknown}$.
#
# **Learning what matters.** The rest is in `pairs.py`. A feature's `importance` is the root of its
# squared value plus its variance, from the last fit. Its `shares` are its part of the total
# importance, after a `floor` is added. The `singles` are in proportion to the squared shares, and the
# `rates` are `order` times the shares, up to 0.6. A process that was shaped on few pairs fits them too
# well, so `caution` enlarges the early errors. `last_chance` shrinks those of the last step, so that
# fewer rows go on to the reference.
#
# **Probabilities.** The logistic function makes features interact even when their log-odds add up.
# So `proxy.py` fits single and pairwise effects to the log-odds, and passes them through that
# function. This proxy costs no calls, so its Shapley values come from a large sample. The process is
# then fitted to what the proxy misses, and the two sets of values are added. Each row keeps that
# result unless its variance is over three times the plain one's. The allowance is there because that
# variance also counts how far the proxy has bent towards each pair. Whenever a proxy is tried, the
# importance is learned from the log-odds too.
# ::::
#
# The sample has many settings. The derivation names most of them, and these are the others:
#
# - `first_pairs`, `last_pairs` and `growth` say how many pairs each step has.
# - `candidates` is the number of random pairs drawn for each new pair. The sample takes the candidate
#   that is least like its earlier pairs.
# - `refit_pairs` matters while the sample has fewer pairs than this. A step then learns each feature's
#   importance again, up to three more times.
# - `proxy_pairs` is the size of the proxy's own sample, and `proxy_ridge` is a penalty on the proxy's
#   effects.
#
# What is each setting worth? Each line of the two tables below changes one setting from its default to
# another value. We divide the result with the change by the result with the defaults, so a figure
# above 1 means that the default does better.
#
# - **Calls at 0.95** and **Calls at 0.99** compare the calls for a promise of that cosine.
# - **First error** and **Last error** compare the mean angle to the true values, at the first step and
#   at the last step.
#
# The first table is for the eight models above, whose data are wide: 21 to 40 features. The second is
# for four models whose data are narrow: 10 to 14 features. Each figure is a geometric mean over the
# models and two seeds, on rows that the benchmark above does not use. The figures are recorded, by
# `python -m benchmarks --only ablation ablation_narrow`.

# %% tags=["hide-input"]
worth = {}
for width, name in {"Wide": "ablation", "Narrow": "ablation_narrow"}.items():
    lines = record.recorded(f"benchmark_{name}").query("dataset == 'geometric mean'")
    lines[["change", "figure"]] = lines.measure.str.split(": ", expand=True)
    ratios = lines.pivot_table("value", "change", "figure", sort=False)
    worth[width] = ratios.rename(columns=str.capitalize)
    changes = [change.split("=") for change in ratios.index]
    labels = [f"{key}: {getattr(sample, key):g} to {new}" for key, new in changes]
    shown = worth[width].set_axis(labels)
    table(shown.rename_axis(index=f"{width} data", columns=None), 2)

# %% tags=["remove-input"]
wide = worth["Wide"]
narrow = worth["Narrow"]
say(
    "The settings fall into five groups.\n\n"
    "- **`interaction` matters most.** If the sample expects no interactions, a cosine of 0.99 takes "
    f"{wide.at['interaction=0', 'Calls at 0.99']:.1f} times the calls on wide data.\n"
    "- **`caution`, `candidates`, `order`, `trust` and `proxy_pairs` save calls** on wide and on "
    "narrow data. `trust` acts only where there are fast values, so its line is measured with those "
    "of `best`.\n"
    "- **`first_pairs`, `last_pairs`, `growth` and `last_chance` are compromises.** Another value "
    "helps at one threshold, or on one kind of data, and hurts elsewhere.\n"
    "- **`refit_pairs` improves the first step.** Without `min_similarity`, the first step is all "
    "that `adaptive` gives a row.\n"
    "- **`floor`, `noise` and `proxy_ridge` are worth little.** Without `floor`, wide data take "
    f"{wide.at['floor=0', 'Calls at 0.99']:.2f} times the calls at 0.99, but narrow data end with "
    f"{narrow.at['floor=0', 'Last error']:.2f} times the error. `noise` and `proxy_ridge` keep two "
    "matrices safely invertible, and save a few calls in a hundred at best."
)

# %% [markdown]
# ## Limits
#
# - The promise is still an average over rows. The rows that end bad are mostly rows that looked easy.
# - With trees that `cpshap` compiles, even the reference is quicker than the steps. There, pass
#   `steps=False` to `ConformalExplainer`.
# - The steps end at a few hundred pairs. Where that is too few, many rows pay for the reference, and a
#   peer with a larger budget can be far cheaper.
# - A peer's budget comes from a grid, so it may be up to $\sqrt2$ times what the peer needs. That
#   favours us in the ratios.
# - A sampled reference knows only the coalitions that it has seen. A rare effect that is far larger
#   than any in the sample can escape both its values and its errors.
# - `shapiq` has a Gaussian process of its own, ShaplEIG {cite:p}`rundel2026`, which also chooses each
#   next coalition. We have not measured it.
# - This chapter's benchmark is for one baseline row. For a background of many rows,
#   [Chapter 15](15_one_call.py) gives the method, and [Chapter 19](19_cost.py) compares its cost with
#   `shap`'s.
#
# ## Summary
#
# - Stopping when the values settle promises nothing, until the limit is calibrated.
# - Each calibration row gets one score: its lowest doubt at a bad record. One limit, taken from those
#   scores, keeps the promise for all the steps.
# - A better estimator or a better doubt saves calls. Neither is needed for the promise.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-stopping-each-step
# A colleague calibrates a separate limit for each step. At any one step, at most 5% of all rows have a
# doubt below that step's limit and bad values. A row stops at the first step whose limit it is below.
# Is the promise kept?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. Each step may stop a different 5% of the rows with bad values, and those rows add
# up. To see this, we calibrate each step alone on 200 rows, and test on the other 200.

# %% tags=["solution"]
step_limits = [
    calibrated_limit(doubts[:200, [k]], similarity[:200, [k]])
    for k in range(len(calls))
]
_, share_bad = outcome(doubts[200:] < step_limits, similarity[200:])
print(f"{share_bad:.1%} of the rows end bad, where the promise allows 5%")

# %% [markdown]
# :::{exercise}
# :label: ex-stopping-scale
# Our standard errors are only rough. What changes if every doubt is ten times too small?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Nothing changes. Every score shrinks tenfold, and so does the limit $\lambda$, so each
# row stops where it did before. Only the order of the doubts matters, across rows and across steps.
