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
# In about 20 minutes, you will:
# - turn a predicted similarity into a decision, with a {term}`conformal p-value`;
# - prove what that decision promises, and see what it does not;
# - compare it with keeping everything, and with guessing.
# :::
#
# ## One argument
#
# Give `explain` a threshold $\tau$. With `steps=False`, it keeps the fast values where it can, and
# delivers the {term}`reference values` for the other rows. We use the method `best` from
# [Chapter 14](14_tighter.py), on Abalone.

# %%
import numpy as np

from cpshap.experiment import fit_explainer, prepare
from cpshap.similarity import cosine

splits, model = prepare("abalone")
explainer = fit_explainer(splits, model, method="best", steps=False)
true_values = explainer.reference(splits.test)

# %%
tau, confidence = 0.99, 0.95
truth = cosine(explainer.explain(splits.test).values, true_values)
result = explainer.explain(splits.test, min_similarity=tau)
below = np.mean(cosine(result.values, true_values) < tau)
print(f"Keeping every row: {np.mean(truth < tau):.1%} below {tau}")
print(f"Recomputing {result.recomputed.mean():.1%}: {below:.1%} below it")

# %% [markdown]
# Call a row *bad* if its fast values have a similarity $y<\tau$. At a {term}`confidence` of 95%, the
# promise is that on average at most 5% of the delivered rows are bad. One test set can land
# a few points to either side, and we will measure that spread below.
#
# ## A p-value for "this row is bad"
#
# First we rank the rows by how safe they look. The *trust score* $t$ counts how many
# {term}`difficulties <difficulty>` the prediction lies on the good side of the threshold:
#
# $$
# t=\frac{\hat y-\tau}{\delta}
# \quad\text{or}\quad
# t=\frac{\arccos\tau-\hat\theta}{\delta}.
# $$ (eq-15-trust)
#
# The second form is for a {term}`judge` that predicts the angle, as `best`'s does.
#
# How high a score is high enough? Among the $n$ {term}`calibration rows` we know which are bad. If
# hardly any row managed to be bad and to look as safe as the new one, we can keep the new one. The
# p-value of {cite:t}`jin2023` counts those rows, and adds one for the new row itself:
#
# $$
# q=\frac{1+\#\{i : y_i<\tau \text{ and } t_i\ge t\}}{n+1}.
# $$ (eq-15-p-value)
#
# We keep the fast values when $q\le 1-c$. Notice that we divide by all the calibration rows, and not
# only by the bad ones.

# %%
from cpshap.report.checks import agree

calibration, new = explainer.calibration_, explainer.forecast(splits.test)
known, n = calibration.forecast, len(calibration.true_similarity)

trust_known = (np.arccos(tau) - known.centre) / known.difficulty
trust = (np.arccos(tau) - new.centre) / new.difficulty
is_bad = calibration.true_similarity < tau
q = (1 + (trust_known[is_bad] >= trust[:, None]).sum(axis=1)) / (n + 1)
kept = q <= 1 - confidence
agree(kept, ~result.recomputed)

# %% [markdown]
# ## The promise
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
# Put the new row with the calibration rows, making $n+1$. Call any of them a *slip* if it is bad,
# and at most $(n+1)(1-c)$ bad rows, itself included, have a trust score at least as high as its own.
# For a bad new row, that count is the numerator of $q$. So the new row is bad and kept exactly when
# it is a slip.
#
# If there are any slips, take one with the lowest score. Every slip is bad and scores at least as
# high, so every slip is in that row's count. Hence there are at most $(n+1)(1-c)$ slips.
#
# The definition treats all the rows alike. By exchangeability, each has the same chance of being a
# slip, which is the expected number of slips divided by $n+1$. That is at most $1-c$.
# :::
#
# A recomputed row has similarity 1, so the only bad rows delivered are those that were kept. Their
# expected share of any batch is therefore at most $1-c$. The proof allows ties, and asks nothing of
# the judge: a poor judge costs time, because fewer rows are kept.
#
# Move the threshold and watch what gives way.

# %% tags=["hide-input"]
import altair as alt
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.interactive import show_interactive
from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
steps = np.arange(950, 1000) / 1000
keeps = np.array([calibration.accepts(new, step, confidence) for step in steps])
slips = keeps & (truth < steps[:, None])
fates = ["Kept, good", "Kept, bad", "Recomputed"]
dots = pd.DataFrame(
    {
        "predicted": new.similarity.clip(0.9, 0.9999).round(5),
        "actual": truth.clip(0.9, 0.9999).round(5),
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
# **The interval's lower end.** Keep a row when its whole interval is at or above $\tau$. A row that
# is kept and bad then lies outside its interval, so {prf:ref}`thm-coverage` gives the same promise.
# But an interval spends its allowance on every kind of miss, even on rows that are better than
# predicted. The p-value spends all of it on the one mistake that matters here.
#
# **Selection.** {prf:ref}`thm-trust` counts bad rows as a share of *all* rows. If only a tenth are
# kept, half of those may be bad. {cite:t}`jin2023` make a stricter promise: on average, at most $1-c$
# of the *kept* rows are bad. They pass a batch's p-values to the procedure of
# {cite:t}`benjamini1995`. A row's fate then depends on the rows that come with it, which is why
# `explain` does not do this.
#
# To check all three, we {term}`resplit` the calibration and test rows many times.

# %%
from scipy.stats import false_discovery_control


def three_rules(calibration, new):
    adjusted = false_discovery_control(calibration.p_values(new, tau))
    return {
        "lower_end": calibration.interval(new, confidence)[0] >= tau,
        "selection": adjusted <= 1 - confidence,
        "p_value": calibration.accepts(new, tau, confidence),
    }


# %%
from cpshap.coverage import Trial

trial, outcomes = Trial(calibration, new, truth), []
for resplit in trial.resplits(300):
    for rule, keep in three_rules(resplit.calibration, resplit.forecast).items():
        slip = keep & (resplit.true_similarity < tau)
        among_kept = slip.sum() / max(keep.sum(), 1)
        outcomes.append((rule, keep.mean(), slip.mean(), among_kept))

# %% tags=["hide-input"]
columns = ["Rule", "Kept (%)", "Bad, of all (%)", "Bad, of kept (%)"]
shares = 100 * pd.DataFrame(outcomes, columns=columns).set_index("Rule")
table(shares.groupby("Rule", sort=False).mean(), 1)
low, high = shares.loc["p_value", "Bad, of all (%)"].quantile([0.025, 0.975])
say(
    "The first and last rules promise at most 5% in the middle column, and selection promises it in "
    "the right-hand one. A single split is less tidy: with the p-value, 95% of the resplits deliver "
    f"between {low:.1f}% and {high:.1f}% bad rows, and the split that we began with gave {below:.1%}."
)

# %% [markdown]
# ## Is the judge any use?
#
# A share of rows kept means little by itself. If hardly any row is bad, *keeping everything* keeps
# the promise. If some are, a *judge that guesses* keeps it too, by recomputing rows at random. Here
# are both controls beside `best`, averaged over the datasets of the {term}`recorded run` (one seed).

# %% tags=["hide-input"]
from cpshap.experiment import record

controls = record.recorded("controls").query("method == 'best'")
names = {"keep_all": "Keep all", "guess": "Guess", "p_value": "Judge"}
order = pd.MultiIndex.from_product([[0.99, 0.95, 0.9], names])
means = controls.groupby(["threshold", "rule"])[["kept", "kept_and_bad"]].mean()
overview = 100 * means.loc[order].set_axis(columns[1:3], axis=1)
table(overview.set_axis([f"{at}, {names[rule]}" for at, rule in order]), 1)
strict, lax = means.loc[0.99], means.loc[0.9]
say(
    f"At 0.99, keeping everything delivers {strict.kept_and_bad.keep_all:.0%} bad rows. Guessing "
    f"mends that by keeping only {strict.kept.guess:.0%} of the rows, and the judge keeps "
    f"{strict.kept.p_value:.0%}. That gap is what the judge is worth. At 0.9, only "
    f"{lax.kept_and_bad.keep_all:.1%} of rows are bad to begin with, so keeping "
    f"{lax.kept.p_value:.1%} is to the explainer's credit, not the judge's."
)

# %% [markdown]
# ## How much time does it save?
#
# Every row pays for its fast values, and the rows that are not kept pay for the reference as well.
# Compared with computing the reference for all of them, the share of time saved is
#
# $$
# \text{share kept}-\frac{\text{fast time}}{\text{reference time}} .
# $$ (eq-15-saved)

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
    caption="Recorded time saved by `best` on compiled trees, without training. Grey lines are "
    f"single datasets. The median falls from {saved.loc[0.9].median():.0f}% at 0.9 to "
    f"{saved.loc[0.99].median():.0f}% at 0.99. Below zero, the reference alone is quicker; "
    "larger losses are cut off.",
    alt="Lines of time saved against the threshold, level at first and falling towards 0.99.",
)

# %% [markdown]
# A strict threshold eats the saving, because a row that is only a little doubtful pays for the whole
# reference. [The next chapter](16_enough_calls.py) puts steps in between.
#
# ## Limits
#
# - The promise is an average over new rows and over calibration sets. It does not say that a given
#   kept row is good with probability 95%.
# - The rule uses its allowance. If bad rows are rarer than that, it keeps every row, even one that
#   the judge expects to be bad. Raise the confidence if that is too lax.
# - Choose the threshold before you look at the calibration results.
# - A kept row's `lower` is $\tau$, which is the promise itself. It is higher only when the threshold
#   is so lax that every row is kept. For the ordinary interval, call `explain` without a threshold.
# - With many features the reference is itself an estimate.
#   [The next chapter](16_enough_calls.py#when-the-reference-is-a-sample) allows for its error.
#
# ## Summary
#
# - The p-value counts the calibration rows that are bad and look at least as safe as the new row.
# - Keeping rows with $q\le 1-c$, and recomputing the rest, delivers on average at most $1-c$ bad rows.
# - Any judge keeps that promise. A good one keeps more rows.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-15-all-kept
# How many bad calibration rows can there be before the rule recomputes anything at all? Up to which
# threshold does that hold for our explainer?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The largest possible p-value counts every bad row. It is at most $1-c$ as long as the
# bad rows number no more than $(n+1)(1-c)-1$. The threshold can rise to the next true similarity.

# %% tags=["solution"]
allowed = int((n + 1) * (1 - confidence)) - 1
highest = np.sort(calibration.true_similarity)[allowed]
print(f"Up to {allowed} bad rows of {n}, so up to a threshold of {highest:.3f}")
print(f"There it keeps {calibration.accepts(new, highest, confidence).mean():.0%}")

# %% [markdown]
# :::{exercise}
# :label: ex-15-lower-end
# Show that the p-value keeps every row that the lower end keeps.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The lower end is at least $\tau$ only when $t\ge\alpha^*$. A bad calibration row misses its
# prediction by more than its distance to the threshold, so $\alpha_i>t_i$. If it also has
# $t_i\ge t$, then $\alpha_i>\alpha^*$. At most $n-r$ scores exceed the $r$-th smallest, so
# $q\le(n+1-r)/(n+1)\le 1-c$.

# %% tags=["solution"]
safe = explainer.explain(splits.test).lower >= tau
print(f"The lower end keeps {safe.sum()} rows.")
print(f"The p-value keeps {kept[safe].sum()} of them, and {kept[~safe].sum()} more.")
