# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When to stop
#
# You have a thousand predictions to explain, and each explanation should have a
# {term}`cosine similarity` of at least 0.99 with the true values. Some rows are easy and some are hard.
# How much work does each one need? {cite:t}`alkhatib2024` leave such decisions to future work, in their
# Section 6.
#
# We start with a single decision for each row: trust its fast values, or compute them again the slow
# way. Then we put cheaper steps between those two, and let each row stop as soon as it can be trusted.
#
# :::{admonition} Objectives
# :class: tip
# In about 40 minutes, you will learn to:
#
# - turn a predicted similarity into a decision, with a {term}`conformal p-value`;
# - see why "stop when the values settle" promises nothing;
# - calibrate a {term}`stopping rule`, and prove that one test covers all its steps;
# - allow for the error of a reference that is itself a sample.
# :::
#
# ## Trust or recompute
#
# The *threshold* $\tau$ is the lowest similarity that you will accept. Call a row *bad* if its values
# have a true similarity $y<\tau$. We want to deliver few bad rows, without paying for the slow
# {term}`reference values` of every row.
#
# We fit and calibrate the method `best` of [Chapter 13](13_tighter.py) on Abalone. The
# option `steps=False` leaves the explainer two choices for a row: keep the fast values, or recompute
# the row and deliver its reference values. We also compute the reference values of every test row,
# but only to check the explainer's choices.

# %%
import numpy as np

from cpshap.experiment import fit_explainer, prepare
from cpshap.similarity import cosine

splits, model = prepare("abalone")
explainer = fit_explainer(splits, model, method="best", steps=False)
true_values = explainer.reference(splits.test)

# %% [markdown]
# Suppose that we hand over the fast values of every test row. How many of those rows are bad?

# %%
tau = 0.99
fast_values = explainer.explain(splits.test).values
true_similarity = cosine(fast_values, true_values)
print(f"Bad rows: {np.mean(true_similarity < tau):.1%}")

# %% [markdown]
# That is the share of bad rows if we do nothing. Now we give `explain` the threshold, as the argument
# `min_similarity`. The explainer chooses which rows to recompute, without seeing their true values,
# and marks those rows in `result.recomputed`.

# %%
result = explainer.explain(splits.test, min_similarity=tau)
delivered_similarity = cosine(result.values, true_values)
share_bad = np.mean(delivered_similarity < tau)
print(f"Recomputed rows: {result.recomputed.mean():.1%}")
print(f"Bad rows delivered: {share_bad:.1%}")

# %% [markdown]
# The first line is the price, and the second line is the share of bad rows that remain. This whole
# chapter is about one *promise* for the second line: at a {term}`confidence` $c$, on average at most a
# share $1-c$ of the rows end bad. The default is $c=95\%$, and one test set can land a few points to
# either side of 5% [by chance](06_conformal.py#one-split-is-one-draw).
#
# ### A p-value for "this row is bad"
#
# How does `explain` choose? First it ranks the rows by how safe they look. For each row, the
# {term}`judge` gives a predicted similarity $\hat y$. It also gives a {term}`difficulty` $\delta$,
# which says how far off that prediction is likely to be. A row looks safe if $\hat y$ is above the
# threshold by many times $\delta$. That number of times is the row's *trust score*:
#
# $$
# t=\frac{\hat y-\tau}{\delta}
# \quad\text{or}\quad
# t=\frac{\arccos\tau-\hat\theta}{\delta}.
# $$ (eq-14-trust)
#
# The second form is for a judge that predicts the angle $\hat\theta$ between the fast and the true
# values, as the judge of `best` does. A small angle is good, so the subtraction is reversed.
#
# We compute the trust scores of the {term}`calibration rows` and of the test rows. A *forecast* holds
# the judge's two numbers for each row: `centre` is $\hat\theta$, and `difficulty` is $\delta$.


# %%
def trust_score(forecast):
    return (np.arccos(tau) - forecast.centre) / forecast.difficulty


calibration = explainer.calibration_
test_forecast = explainer.forecast(splits.test)
calibration_trust = trust_score(calibration.forecast)
test_trust = trust_score(test_forecast)

# %% [markdown]
# How high a trust score is high enough? The $n$ calibration rows can tell us, because we know which of
# them are bad. Take a new row with the trust score $t$, and count the calibration rows that are bad
# although they look at least as safe. If there are hardly any, we can keep the new row.
#
# The p-value of {cite:t}`jin2023` turns that count into a share. It adds one above and below the line,
# for the new row itself:
#
# $$
# q=\frac{1+\#\{i : y_i<\tau \text{ and } t_i\ge t\}}{n+1}.
# $$ (eq-14-p-value)
#
# Here $\#$ means "the number of", and $y_i$ and $t_i$ belong to calibration row $i$. We keep the new
# row's fast values when $q\le 1-c$.
#
# For example, suppose that 20 of 99 calibration rows are bad, and that 3 of those 20 look at least as
# safe as the new row. Then $q=(1+3)/100=0.04$, so we keep the new row. Notice that we divide by all
# the rows, and not only by the bad ones.
#
# The next cell computes $q$ for every test row, and compares our decisions with those of `explain`.

# %%
from cpshap.report.checks import agree

confidence = 0.95
n = len(calibration_trust)
trust_of_bad_rows = calibration_trust[calibration.true_similarity < tau]
counts = np.array([np.sum(trust_of_bad_rows >= t) for t in test_trust])
q = (1 + counts) / (n + 1)
kept = q <= 1 - confidence
agree(kept, ~result.recomputed)

# %% [markdown]
# Our few lines keep the same rows as `explain`. We prove below that this rule keeps the promise.
#
# In the figure below, each dot is a test row, and the rows under the dashed line are bad. Move the
# threshold, and watch the share kept and the share that is kept and bad.

# %% tags=["hide-input"]
import altair as alt
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.interactive import show_interactive
from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
thresholds = np.arange(950, 1000) / 1000
keeps = np.array(
    [calibration.accepts(test_forecast, at, confidence) for at in thresholds]
)
slips = keeps & (true_similarity < thresholds[:, None])
fates = ["Kept, good", "Kept, bad", "Recomputed"]
dots = pd.DataFrame(
    {
        "predicted": test_forecast.similarity.clip(0.9, 0.9999).round(5),
        "actual": true_similarity.clip(0.9, 0.9999).round(5),
        "fates": ["".join(map(str, row)) for row in np.where(keeps, slips, 2).T],
    }
)
notes = [
    f"Kept {keep.mean():.0%}; kept and bad {slip.mean():.1%}"
    for keep, slip in zip(keeps, slips, strict=True)
]

slider = alt.param(
    name="tau",
    value=tau,
    bind=alt.binding_range(min=0.95, max=0.999, step=0.001, name="Threshold"),
)
# A reversed log scale of 1 - similarity spreads out the rows near 1.
scale = alt.Scale(
    type="log", domain=[0.0001, 0.1], reverse=True, nice=False, clamp=True
)
axis = alt.Axis(
    values=[0.1, 0.01, 0.001, 0.0001], labelExpr="format(1 - datum.value, '.4~f')"
)
points = (
    alt.Chart(dots)
    .transform_calculate(
        x="1 - datum.predicted",
        y="1 - datum.actual",
        fate=f"{fates}[toNumber(split(datum.fates, '')[round(1000 * tau) - 950])]",
    )
    .mark_point(filled=True, size=24, opacity=0.75)
    .encode(
        x=alt.X("x:Q", scale=scale, axis=axis, title="Predicted similarity"),
        y=alt.Y("y:Q", scale=scale, axis=axis, title="True similarity"),
        color=alt.Color("fate:N", legend=alt.Legend(title=None, offset=28)).scale(
            domain=fates, range=[COLOURS["knn"], COLOURS["best"], "#BBBBBB"]
        ),
    )
)
chosen = alt.Chart(
    pd.DataFrame({"step": thresholds, "y": 1 - thresholds, "note": notes})
).transform_filter("abs(datum.step - tau) < 0.0005")
line = chosen.mark_rule(strokeDash=[5, 3]).encode(y="y:Q")
note = chosen.mark_text(align="left").encode(
    x=alt.value(6), y=alt.value(-10), text="note:N"
)
show_interactive(
    "fig-threshold",
    (points + line + note).properties(height=300).add_params(slider),
    caption="Abalone's test rows, on axes that stretch the similarities near 1; rows beyond an axis "
    "sit at its edge. Raising the threshold (dashed) makes more rows bad, and the rule recomputes "
    "more of them. This is one split, and the promise of 5% is about the average.",
    alt="A scatter plot of true against predicted similarity, with a slider for the threshold. "
    "Rows are coloured as kept and good, kept and bad, or recomputed.",
)

# %% [markdown]
# ### Is the judge any use?
#
# Keeping many rows does not show that the judge is good: perhaps hardly any row was bad. So we compare
# the p-value with three other rules.
#
# - **Keep all** never recomputes a row.
# - **Guess** uses the p-value with random trust scores, so it recomputes rows at random.
# - **Lower end** keeps a row when the lower end of its interval is at or above $\tau$. If such a row is
#   bad, its true similarity lies outside its interval. By {prf:ref}`thm-coverage`, that happens to at
#   most 5% of rows, so this rule keeps the promise too.
#
# The table is for `best` at a threshold of 0.99. It gives the share of test rows that keep their fast
# values, and the share that are kept and bad. The figures are means over the datasets of the
# {term}`recorded run`, for one seed, so a share of bad rows can pass 5% a little by chance.

# %% tags=["hide-input"]
from cpshap.experiment import record

lower_end = record.recorded("trust").query("rule == 'lower_end' and seed == 0")
runs = pd.concat([record.recorded("controls"), lower_end]).query("method == 'best'")
means = runs.groupby(["threshold", "rule"])[["kept", "kept_and_bad"]].mean()
at_99 = means.loc[0.99]
at_90 = means.loc[0.9]
names = {
    "keep_all": "Keep all",
    "guess": "Guess",
    "lower_end": "Lower end",
    "p_value": "P-value",
}
overview = 100 * at_99.loc[list(names)].rename(names).rename_axis("Rule")
table(overview.set_axis(["Kept (%)", "Kept and bad (%)"], axis=1), 1)

# %% tags=["remove-input"]
say(
    f"Guessing can keep only {at_99.kept.guess:.0%} of the rows, and the p-value keeps "
    f"{at_99.kept.p_value:.0%}. The gap between those two shares is what the judge is worth. At a lax "
    "threshold the credit goes to the fast values instead: at 0.9, only "
    f"{at_90.kept_and_bad.keep_all:.1%} of the rows are bad to begin with.\n\n"
    "The lower end is wasteful. An interval's 5% must cover every kind of miss, even a row that is "
    "better than predicted. The p-value spends the whole 5% on the one mistake that matters here."
)

# %% [markdown]
# ## Steps in between
#
# With only two choices, a row that is a little doubtful pays for the whole reference. It would be
# cheaper to improve the row's values in *steps*, and to stop as soon as they are good enough.
#
# `GrowingSample` is an estimate that improves in steps. Its first step calls the model on a few
# {term}`pairs <paired sampling>`, each a {term}`coalition` with its complement. Each later step adds
# pairs, so that the sample grows by about half. After each step, it estimates every Shapley value, and
# gives that estimate a cautious {term}`standard error`. It resembles {term}`KernelSHAP`, but also fits
# the joint effects of features, which KernelSHAP treats as noise.
#
# To watch the estimates improve, we take 400 rows of Abalone and compute their exact values. Masked
# features come from one {term}`baseline row`.

# %%
from cpshap.game import masking_game
from cpshap.reference import exact_values

game = masking_game(model, splits.train, baseline=0.0)
rows = splits.calibration[:400]
exact = exact_values(game, rows)

# %% [markdown]
# Now we run every step on every row. A `session` remembers the calls so far, and `advance` takes the
# next step for the rows that we name. We stack the results into arrays of the shape
# (rows, steps, features).

# %%
from cpshap.approximators.growing import GrowingSample

sample = GrowingSample()
session = sample.start(game, rows)
everyone = np.arange(len(rows))
steps = [session.advance(everyone) for _ in range(session.n_steps)]
values = np.stack([step.values for step in steps], axis=1)
errors = np.stack([step.errors for step in steps], axis=1)

# %% [markdown]
# Each step has a cost and a quality. The cost is two calls for each pair so far, and one call for the
# unmasked row. The quality is the similarity to the exact values. The figure follows two of the rows.

# %%
calls = 2 * np.array(sample.sizes(game)) + 1
similarity = cosine(values, exact[:, None])  # Shaped (rows, steps).

# %% tags=["hide-input"]
ranked = np.argsort(np.arccos(similarity[:, :6]) @ calls[:6])
fig, axes = plt.subplots(1, 2, sharex=True)
for ax, row, title in zip(
    axes, ranked[[20, -8]], ["An easy row", "A hard row"], strict=True
):
    for feature, name in zip(
        np.argsort(-abs(exact[row])),
        ["learned", "sim_to_null", "exp_prob"],
        strict=False,
    ):
        ax.plot(calls, values[row, :, feature], "o-", color=COLOURS[name], markersize=4)
        ax.axhline(exact[row, feature], color=COLOURS[name], linestyle=":")
    ax.set(xscale="log", xlabel="Model calls", title=title)
    ax.set_xticks([10, 30, 100, 300], ["10", "30", "100", "300"])
axes[0].set_ylabel("Shapley value")
show(
    "fig-settling",
    caption="The estimates of each row's three largest values approach the exact values (dotted). A "
    "number of calls that suits the hard row is wasted on the easy one.",
    alt="Two line charts. On the left the lines are level almost at once; on the right they wander "
    "before they settle.",
)

# %% [markdown]
# ### Settled is not the same as right
#
# For a new row we have no exact values, so a {term}`stopping rule` must decide from the sample alone
# when to stop. A row that stops at no step gets the reference values, which here cost a call for every
# coalition.
#
# We will try several rules, so we first write a function that tests one. It takes two arrays of the
# shape (rows, steps): whether the rule lets the row stop at that step, and the true similarity there.

# %%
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
# A stricter limit on the move would help, but how strict? Again the calibration rows can tell us.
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
# or infinity if the row has no bad new low.
#
# A row can end bad only if its score is below the limit. So we want a limit with at most a share $1-c$
# of the scores below it. We sort the scores of the $n$ calibration rows, and take the $j$-th smallest
# as $\lambda$, with $j=\lfloor(n+1)(1-c)\rfloor$. The next cell does so, with our first 200 rows as
# the calibration rows.


# %%
def calibrated_limit(doubts, similarity):
    lowest_so_far = np.minimum.accumulate(doubts, axis=1)
    is_new_low = doubts <= lowest_so_far
    is_bad = similarity < tau
    scores = np.where(is_new_low & is_bad, doubts, np.inf).min(axis=1)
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
# *small*. Of any $n+1$ scores, tied or not, at most $j$ are small: once the scores are sorted, each one
# after the first $j$ has at least $j$ others at or below it.
#
# Every score is the same function of its own row, so the $n+1$ scores are exchangeable, and each has
# the same chance of being small. For the new row, that chance is at most $j/(n+1)\le 1-c$.
# :::
#
# The proof never counts the steps, so looking often needs no correction. Nor does the proof assume
# that the doubt is a good guess. A poor doubt costs calls, but does not break the promise.
#
# The theorem also covers the p-value. Let the fast values be the only step, and let a row's doubt be
# minus its trust score. The count in {eq}`eq-14-p-value` is then the number of calibration scores at or
# below the new row's doubt. So $q\le 1-c$ says that there are fewer than $j$ of those, which means that
# the doubt is below $\lambda$.
#
# In `cpshap`, `StoppingRule` calibrates a limit for each of many thresholds at once. We check its limit
# for our threshold against our own.

# %%
from cpshap.stopping import StoppingRule

rule = StoppingRule.calibrate(doubts[:200], similarity[:200], confidence=confidence)
agree(limit, rule.limits[rule.thresholds == tau], tolerance=1e-3)

# %% [markdown]
# ### Which doubt?
#
# We test the theorem on three kinds of doubt:
#
# - **One budget** knows nothing about the row, and just falls with each step. All rows then stop at
#   the same step, and so get the same number of calls.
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
cheapest = found["Calls a row"].idxmin()
say(
    "With a calibrated limit, every kind of doubt ends with at most 5% bad rows, up to the noise of "
    "the resplits. The choice of doubt only sets the cost, and here the cheapest is "
    f"“{cheapest}”."
)

# %% [markdown]
# ## The short way
#
# `ConformalExplainer` takes these steps for you when you give `explain` a `min_similarity`, unless you
# passed `steps=False`. The method `"adaptive"` is the rule that we have just built by hand. The method
# `"best"` puts its fast values before the samples, as a {term}`step zero` whose doubt comes from the
# judge. We calibrate `"adaptive"` on 200 rows, and explain 300 test rows. `result.calls` holds the model
# calls of each row.

# %%
from cpshap import ConformalExplainer

adaptive = ConformalExplainer(model, method="adaptive", baseline=0.0, progress=False)
adaptive.fit(splits.train)
adaptive.calibrate(splits.calibration[:200])
result = adaptive.explain(splits.test[:300], min_similarity=tau)
print(f"Fewest calls: {result.calls.min():.0f}")
print(f"Median calls: {np.median(result.calls):.0f}")
print(f"Most calls:   {result.calls.max():.0f}")

# %% [markdown]
# The easiest row stops long before the hardest, and no row had a budget fixed in advance. Does that save
# calls on wider tables too?

# %% tags=["remove-input"]
from scipy.stats import gmean

recorded = record.recorded("benchmark_calls").query("dataset != 'geometric mean'")
at_each = recorded.pivot_table("value", "dataset", "measure")
no_steps = at_each["best at 0.99: calls"] / at_each["no steps at 0.99: calls"]
stopping = at_each["adaptive at 0.99: calls"] / at_each["one budget at 0.99: calls"]
n_too_hard = stopping.isna().sum()
stopping = stopping.dropna()
say(
    f"We **recorded** the calls of {len(at_each)} black boxes with 21 to 40 features, at a threshold of "
    "0.99, with `python -m benchmarks --only calls`. As a geometric mean over the models, `best` with "
    f"steps took {gmean(no_steps):.0%} of the calls that it took without them.\n\n"
    "Most of that gain comes from the growing sample, and not from stopping each row separately. On "
    f"{len(stopping)} of the models, one budget for all rows could keep the promise too. There `adaptive` "
    f"took {gmean(stopping):.0%} of that budget's calls, and was the dearer of the two on "
    f"{(stopping > 1).sum()}. On the remaining {n_too_hard} models, even the last step was too small a "
    "budget. Many rows then pay for the reference, and another library's estimator with a larger budget "
    "was cheaper than ours. "
    "[Chapter 19](19_cost.py) says what to expect a whole job to cost."
)

# %% [markdown]
# ## When the reference is a sample
#
# Our argument used exact values twice: to know each calibration row's $y_k$, and to say that a
# recomputed row has similarity 1. Above 12 features the reference is a sample, unless the model is a sum
# of trees, and a sample has an error of its own. That error hardly matters when we ask for a cosine of
# 0.95. When we ask for 0.999, or for the right five largest features, the reference itself can miss.
#
# So the reference also reports a standard error for each of its values. To see what errors of those
# sizes could do, we *shake* the reference values: we add random errors of those sizes, and measure the
# similarity again. Shaking works for [any measure of similarity](18_open_parts.py#other-similarities),
# and `explain` uses it in three ways.
#
# 1. **The reference's error counts against a calibration row.** We add the spread of the shaken angles
#    to the row's measured angle. A rough reference thus makes the row look worse, and the limit
#    stricter. So for a very strict threshold, pass `min_similarity` to `calibrate` as well, which makes
#    the calibration rows' reference values more precise.
# 2. **A recomputed row's reference is refined.** We shake it harder than its standard errors call for.
#    If any shake has a similarity below $\tau$ to the unshaken values, we double the sample and try
#    again. Once the sample would cost over half as much as exact values, the row gets exact values.
# 3. **A near tie is reported.** If the fifth and sixth largest values are almost equal, no sample may
#    be able to say which is larger. So the doubling ends at a cap on calls. The row is then marked
#    {term}`unsettled`, and its `lower` is the least similarity among the shakes.
#
# Standard errors are only estimates, so all this is a precaution and not a theorem. We therefore check
# it on four games whose exact values we can still compute. The games use the first 14 or the first 20
# columns of Heloc, with one baseline row or with a {term}`background`. We ask the methods `best` and
# `adaptive` for several similarities and thresholds, and count the rows that are *outside*: their true
# similarity is not between their `lower` and `upper`. At most 5% should be.

# %% tags=["remove-input"]
checked = record.recorded("benchmark_promise")
parts = checked.measure.str.extract(r"(?P<method>\w+), (?P<asked>.+): (?P<figure>.+)")
checked = checked.join(parts)
outside = checked.query("figure == 'outside'")
by_request = outside.groupby("asked").value.mean()
reference_missed = checked.query("figure == 'outside and recomputed'").value.mean()
say(
    f"Of the {len(by_request)} requests, the worst left {by_request.max():.1%} of the rows "
    "outside, as a mean over the games and methods. For a single game and method, the largest share was "
    f"{outside.value.max():.1%}; the four resplits of each leave about a point of noise in such a share. The "
    "refined reference itself seldom misses: rows that were recomputed and still fell outside make up "
    f"{reference_missed:.2%} of all rows. These figures are **recorded**, by "
    "`python -m benchmarks --only promise`."
)

# %% [markdown]
# ## Limits
#
# Chapter 12 says [what the promise does and does not cover](12_own_model.py#what-is-promised). These
# limits belong to the stopping rule itself.
#
# - The promise counts bad rows as a share of *all* rows. So if 10 rows of 100 keep their fast values, 5
#   of those 10 may be bad. {cite:t}`jin2023` also bound the share among the kept rows, with the procedure
#   of {cite:t}`benjamini1995`. A row's fate then depends on the other rows in its batch, which is why
#   `explain` does not use it.
# - The rule uses up its 5%. If hardly any calibration row is bad, it keeps every row's first values, even
#   those that look bad. Only a row that is far more doubtful than any calibration row takes further steps.
#   Raise the confidence if that is too lax for you.
# - With trees that `cpshap` can read, even the reference is quicker than the steps. There, pass
#   `steps=False` to `ConformalExplainer`.
# - A sampled reference knows only the coalitions that it has seen. It makes an
#   [allowance for rare effects](15_one_call.py#rows-with-no-audit), but an effect that is far larger
#   than any in the sample can escape both its values and its errors.
#
# ## Summary
#
# - To trust or recompute, count the calibration rows that are bad and look at least as safe as the new
#   row. That count gives the p-value.
# - With several steps, each calibration row gets one score: its lowest doubt at a bad new low. One limit,
#   taken from those scores, keeps the promise for all the steps.
# - A better judge, estimator or doubt saves calls. None of them is needed for the promise.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-14-all-kept
# If few enough calibration rows are bad, the p-value keeps every new row. How many bad calibration rows
# can there be at most? What is the highest threshold at which our first explainer has so few?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** A new row has the largest possible p-value when it looks less safe than every bad
# calibration row. Its numerator is then one more than the number of bad rows. So even this row is kept
# if there are at most $(n+1)(1-c)-1$ bad rows.
#
# Now sort the calibration rows by their true similarity, and let that many of the lowest be bad. The
# threshold can rise as far as the similarity of the next row.

# %% tags=["solution"]
allowed = int((n + 1) * (1 - confidence)) - 1
highest = np.sort(calibration.true_similarity)[allowed]
is_kept = calibration.accepts(test_forecast, highest, confidence)
print(f"Up to {allowed} of the {n} calibration rows can be bad.")
print(f"The highest such threshold is {highest:.3f}.")
print(f"At that threshold, the rule keeps {is_kept.mean():.0%} of the test rows.")

# %% [markdown]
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
