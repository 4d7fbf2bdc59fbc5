# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Trust or recompute
#
# You have a thousand predictions to explain, and each explanation should have a
# {term}`cosine similarity` of at least 0.99 with the true values. Which fast explanations can you
# hand over, and which must you compute the slow way? {cite:t}`alkhatib2024` leave such decisions to
# future work, in their Section 6.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will:
# - turn a predicted similarity into a decision, with a {term}`conformal p-value`;
# - prove what that decision promises, and see what it does not;
# - compare it with keeping everything, and with guessing.
# :::
#
# ## One argument
#
# The *threshold* $\tau$ is the lowest similarity that you will accept. Call a row *bad* if its fast
# values have a true similarity $y<\tau$. We want to deliver few bad rows, without paying for the slow
# {term}`reference values` of every row.
#
# We start by fitting and calibrating the method `best` of [Chapter 14](14_tighter.py) on Abalone. The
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
# The first line is the price, and the second line is the share of bad rows that remain. The explainer
# makes a promise about the second line. At the default {term}`confidence` of $c=95\%$, on average at
# most $1-c=5\%$ of the delivered rows are bad. One test set can land a few points to either side of
# 5%, and we will measure that spread below.
#
# ## A p-value for "this row is bad"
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
# $$ (eq-15-trust)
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
# $$ (eq-15-p-value)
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
# Our few lines keep the same rows as `explain`.
#
# ## The promise
#
# The mistake that we fear is to keep a bad row. The theorem says that this mistake is rare.
#
# :::{prf:theorem} Few delivered rows are bad
# :label: thm-trust
# Fix the explainer, the judge and $\tau$ without looking at the calibration rows. If those rows and
# the new row are {term}`exchangeable <exchangeability>`, then
#
# $$
# P(y<\tau \text{ and } q\le 1-c)\le 1-c .
# $$
# :::
#
# :::{prf:proof}
# Put the new row with the calibration rows, making $n+1$ rows. Let each row take a turn as the new
# one, with the other $n$ rows as its calibration rows. Call a row a *slip* if it is bad and the rule
# keeps it on its turn. We must show that the real new row is a slip with probability at most $1-c$.
#
# **There are few slips.** If there are any slips, take one with the lowest trust score, and look at
# its p-value {eq}`eq-15-p-value`. The 1 in the numerator counts this slip. The rest of the numerator
# counts every other slip, because each of them is bad and has a trust score at least as high. So the
# numerator is at least the number of slips.
#
# The rule keeps this row, so its $q$ is at most $1-c$, and its numerator is at most $(n+1)(1-c)$.
# Hence there are at most $(n+1)(1-c)$ slips.
#
# **The new row is not special.** The turns treat all the rows alike. By exchangeability, every row has
# the same chance of being a slip. That chance is the expected number of slips divided by $n+1$, which
# is at most $1-c$.
# :::
#
# A recomputed row has similarity 1, so the only bad rows that we deliver are slips. Their expected
# share of any batch is therefore at most $1-c$, as promised.
#
# The proof allows tied scores, and it never assumes that the judge is any good. A poor judge makes the
# rule keep fewer rows, which costs time but does not break the promise.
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
steps = np.arange(950, 1000) / 1000
keeps = np.array(
    [calibration.accepts(test_forecast, step, confidence) for step in steps]
)
slips = keeps & (true_similarity < steps[:, None])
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
    pd.DataFrame({"step": steps, "y": 1 - steps, "note": notes})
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
# ## Two other rules
#
# The p-value is not the only way to decide. Here are two other rules.
#
# **The lower end.** Keep a row when the lower end of its interval is at or above $\tau$. If such a row
# is bad, its true similarity lies outside its interval. By {prf:ref}`thm-coverage`, that happens to at
# most 5% of rows, so this rule makes the same promise as the p-value.
#
# But the lower end is wasteful. The interval's 5% must cover every kind of miss, even a row that is
# better than predicted. The p-value spends the whole 5% on the one mistake that matters here.
#
# **Selection.** {prf:ref}`thm-trust` counts the slips as a share of *all* rows. So if 10 rows of 100
# are kept, 5 of those 10 may be bad. {cite:t}`jin2023` make a stricter promise: on average, at most
# $1-c$ of the *kept* rows are bad.
#
# To keep that promise, they raise the p-values of a whole batch with the procedure of
# {cite:t}`benjamini1995`, and keep the rows whose raised p-value is still at most $1-c$. A row's fate
# then depends on the other rows in its batch, which is why `explain` does not use selection.
#
# The function below says which rows each of the three rules keeps. SciPy's `false_discovery_control`
# raises the p-values.

# %%
from scipy.stats import false_discovery_control


def three_rules(calibration, forecast):
    lower, _ = calibration.interval(forecast, confidence)
    p_values = calibration.p_values(forecast, tau)
    return {
        "Lower end": lower >= tau,
        "Selection": false_discovery_control(p_values) <= 1 - confidence,
        "P-value": p_values <= 1 - confidence,
    }


# %% [markdown]
# Each promise is about an average, so one test set cannot check it. We {term}`resplit` the rows 300
# times: we pool the calibration and test rows, and deal them out again at random. For each resplit and
# each rule, we note three shares.

# %%
from cpshap.coverage import Trial

trial = Trial(calibration, test_forecast, true_similarity)
outcomes = []
for resplit in trial.resplits(300):
    is_bad = resplit.true_similarity < tau
    for rule, is_kept in three_rules(resplit.calibration, resplit.forecast).items():
        is_slip = is_kept & is_bad
        bad_of_kept = is_slip.sum() / max(is_kept.sum(), 1)
        outcomes.append((rule, is_kept.mean(), is_slip.mean(), bad_of_kept))

# %% [markdown]
# The table gives the mean of each share over the resplits:
#
# - **Kept** is the share of test rows that keep their fast values. More is cheaper.
# - **Bad, of all** is the slips as a share of all test rows. The lower end and the p-value promise at
#   most 5% here.
# - **Bad, of kept** is the slips as a share of the kept rows. Only selection promises at most 5% here.

# %% tags=["hide-input"]
columns = ["Rule", "Kept (%)", "Bad, of all (%)", "Bad, of kept (%)"]
shares = 100 * pd.DataFrame(outcomes, columns=columns).set_index("Rule")
mean_shares = shares.groupby("Rule", sort=False).mean()
table(mean_shares, 1)

# %% tags=["remove-input"]
kept_by = mean_shares["Kept (%)"]
low, high = shares.loc["P-value", "Bad, of all (%)"].quantile([0.025, 0.975])
say(
    f"For the same promise, the p-value keeps {kept_by['P-value']:.0f}% of the rows and the lower "
    f"end keeps {kept_by['Lower end']:.0f}%. Selection keeps {kept_by['Selection']:.0f}%, under its "
    "stricter promise.\n\n"
    "A single split can be far from these means. With the p-value, 95% of the resplits deliver "
    f"between {low:.1f}% and {high:.1f}% bad rows. The split that we began with gave {share_bad:.1%}."
)

# %% [markdown]
# ## Is the judge any use?
#
# Keeping many rows does not show that the judge is good: perhaps hardly any row was bad. So we compare
# the judge with two controls that know nothing about the rows.
#
# - **Keep all** never recomputes a row.
# - **Guess** uses the p-value with random trust scores, so it recomputes rows at random. The theorem
#   holds for these scores too.
# - **Judge** uses the p-value with the trust scores of `best`, as above.
#
# Each line of the table is one threshold and one of these rules. The columns mean the same as in the
# last table. The figures are means over the datasets of the {term}`recorded run`, for one seed, so a
# share of bad rows can pass 5% a little by chance.

# %% tags=["hide-input"]
from cpshap.experiment import record

controls = record.recorded("controls").query("method == 'best'")
names = {"keep_all": "Keep all", "guess": "Guess", "p_value": "Judge"}
order = pd.MultiIndex.from_product([[0.99, 0.95, 0.9], names])
means = controls.groupby(["threshold", "rule"])[["kept", "kept_and_bad"]].mean()
overview = 100 * means.loc[order].set_axis(["Kept (%)", "Bad, of all (%)"], axis=1)
table(overview.set_axis([f"{at}, {names[rule]}" for at, rule in order]), 1)

# %% tags=["remove-input"]
strict = means.loc[0.99]
lax = means.loc[0.9]
say(
    f"At a threshold of 0.99, keeping all rows delivers {strict.kept_and_bad.keep_all:.0%} bad rows. "
    f"To bring that down to about 5%, guessing can keep only {strict.kept.guess:.0%} of the rows. "
    f"The judge can keep {strict.kept.p_value:.0%}. The gap between those two shares is what the "
    "judge is worth.\n\n"
    f"At a threshold of 0.9, the judge keeps {lax.kept.p_value:.1%} of the rows. But only "
    f"{lax.kept_and_bad.keep_all:.1%} of the rows are bad to begin with, so here the credit goes to "
    "the fast values, and not to the judge."
)

# %% [markdown]
# ## How much time does it save?
#
# The alternative to our rule is to compute the reference values of every row. Against that, each kept
# row saves the time of one reference. But every row, kept or not, first pays for its fast values. So
# the share of time saved is
#
# $$
# \text{share kept}-\frac{\text{fast time}}{\text{reference time}} ,
# $$ (eq-15-saved)
#
# where both times are for one row. The figure applies this formula to each dataset of the recorded
# run. The models there are trees, for which `cpshap` has quick compiled code, so the reference time
# is unusually short.

# %% tags=["hide-input"]
timings = record.recorded("timings").query("method == 'best'")
overhead = timings.explain_seconds_a_row / timings.reference_seconds_a_row
judged = controls.query("rule == 'p_value'")
share_kept = judged.pivot(index="threshold", columns="dataset", values="kept")
saved = 100 * (
    share_kept - overhead.groupby(timings.dataset).median()[share_kept.columns]
)

fig, ax = plt.subplots()
ax.plot(1 - saved.index, saved, color=COLOURS["neutral"], linewidth=0.8)
ax.plot(1 - saved.index, saved.median(axis=1), "o-", c=COLOURS["best"], label="Median")
ax.axhline(0, color="black", linewidth=0.8)
ax.set(xscale="log", xlim=(0.6, 0.008), ylim=(-60, 105))
ax.set(xlabel="Threshold", ylabel="Time saved (%)")
ax.set_xticks([0.5, 0.1, 0.05, 0.01], ["0.5", "0.9", "0.95", "0.99"])
ax.minorticks_off()
fig.legend(loc="outside upper right")
show(
    "fig-time-saved",
    caption="Recorded time saved by `best`, not counting its training. Grey lines are single "
    f"datasets. The median saving falls from {saved.loc[0.9].median():.0f}% at a threshold of 0.9 to "
    f"{saved.loc[0.99].median():.0f}% at 0.99. Below zero, computing the reference for every row is "
    "quicker. Any loss above 60% is cut off.",
    alt="Lines of time saved against the threshold, level at first and falling towards 0.99.",
)

# %% [markdown]
# A strict threshold eats the saving, because a row that is only a little doubtful pays for the whole
# reference. [The next chapter](16_enough_calls.py) adds cheaper steps between the fast values and the
# reference.
#
# ## Limits
#
# - The promise is an average over new rows and over calibration sets. It does not say that a given
#   kept row is good with probability 95%.
# - The rule lets up to 5% of the rows be bad. If under 5% of the calibration rows are bad, the rule
#   keeps every row, even one that the judge expects to be bad. Raise the confidence if that is too
#   lax for you.
# - The theorem needs a threshold that you chose before you looked at the calibration results.
# - With `min_similarity`, a kept row's `result.lower` is $\tau$, which only repeats the promise. It is
#   higher than $\tau$ only when the threshold is so lax that every row is kept. For the ordinary
#   interval, call `explain` without a threshold.
# - With many features, the reference values are themselves an estimate.
#   [The next chapter](16_enough_calls.py#when-the-reference-is-a-sample) allows for their error.
#
# ## Summary
#
# - The p-value $q$ counts the calibration rows that are bad and look at least as safe as the new row.
# - Keep the rows with $q\le 1-c$, and recompute the rest. Then on average at most a share $1-c$ of the
#   delivered rows are bad.
# - Any judge keeps that promise. A good judge keeps more rows.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-15-all-kept
# If few enough calibration rows are bad, the rule keeps every new row. How many bad calibration rows
# can there be at most? What is the highest threshold at which our explainer has so few?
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
# :label: ex-15-lower-end
# Show that the p-value keeps every row that the lower end keeps. Recall from
# [Chapter 6](06_conformal.py) that a calibration row's score $\alpha_i$ is the error of its prediction
# divided by its difficulty. An interval reaches $\alpha^*$ difficulties to each side of the
# prediction, where $\alpha^*$ is the $r$-th smallest score and $r=\lceil(n+1)c\rceil$.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Take a new row that the lower end keeps. Its prediction is at least $\alpha^*$
# difficulties on the good side of the threshold, so $t\ge\alpha^*$.
#
# Now take a calibration row that this new row's p-value counts. The calibration row is bad, so its
# true similarity lies beyond the threshold, and $\alpha_i>t_i$. It also has $t_i\ge t$. Together,
# these give $\alpha_i>\alpha^*$.
#
# At most $n-r$ scores are above the $r$-th smallest, so the p-value counts at most $n-r$ rows. Hence
# $q\le(n+1-r)/(n+1)\le 1-c$, and the p-value keeps the new row. The test rows bear this out:

# %% tags=["solution"]
safe = explainer.explain(splits.test).lower >= tau
print(f"The lower end keeps {safe.sum()} rows.")
print(f"The p-value keeps {kept[safe].sum()} of them, and {kept[~safe].sum()} more.")
