# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # An error bar on every value
#
# A similarity judges an explanation as a whole. But whoever reads the chart asks about its parts.
# Does this feature really push the prediction up? Is that one really the most important? A cosine of
# 0.95 answers neither question. This chapter puts an {term}`error bar` on every value, with the same
# kind of guarantee as our intervals have.
#
# :::{admonition} Objectives
# :class: tip
# In about 20 minutes, you will learn to:
#
# - tell bars that hold one at a time from bars that hold all at once;
# - make a bar short where a value is well known, without losing the guarantee;
# - read off which signs, and which top features, are certain.
# :::
#
# ## Values with standard errors
#
# We explain XGBoost on Abalone, over a {term}`background` of 100 rows. The table has few enough columns
# that we can compute the true values, and check everything against them. Of our 500 rows, the first 250
# are the {term}`calibration rows`, and the others are the test rows.

# %%
import numpy as np

from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.reference import exact_values

splits, model = prepare("abalone")
background = splits.train[:100]
rows = splits.calibration[:500]
held = np.arange(250)
test = np.arange(250, 500)
game = masking_game(model, rows, background=background)
true_values = exact_values(game, rows)

# %% [markdown]
# Our estimates are the first step of the growing sample from [Chapter 14](14_when_to_stop.py). Over a
# background, that step is simple. Against each background row, it adds the features in one random order
# and then in reverse, and it averages what each feature adds. The scatter among those results gives each
# value a {term}`standard error`, which is a rough guess at how far off the value is.

# %%
from cpshap.approximators.growing import GrowingSample

sample = GrowingSample().start(game, rows)
values, standard_errors = sample.advance(np.arange(len(rows)))
misses = abs(values - true_values)

# %% [markdown]
# ## An interval for each feature
#
# A year before the paper, {cite:t}`alkhatib2023` put a conformal interval around each feature's value.
# Here is the simplest form of that idea. Feature $j$ has its own
# {term}`nonconformity scores <nonconformity score>`: its errors $|\hat\phi_{ij}-\phi_{ij}|$ on the
# calibration rows $i$. Their conformal quantile, as in [Chapter 6](06_conformal.py), is the length of
# that feature's bar, to either side of the value.

# %%
from cpshap.conformal import conformal_rank


def quantile(scores, confidence=0.95):
    rank = conformal_rank(len(scores), confidence)
    return np.sort(scores, axis=0)[rank - 1]


is_inside = misses[test] <= quantile(misses[held])
print(f"values inside their bar:       {is_inside.mean():.1%}")
print(f"rows with every value inside:  {is_inside.all(axis=1).mean():.1%}")

# %% [markdown]
# Each bar keeps its promise of about 95%. A reader, however, takes in all of a row's bars at once, and
# picks out what looks interesting. What matters then is the second number, the *joint coverage*: the
# share of rows for which **every** bar holds. With $d$ bars that can each fail in 5% of rows, it
# may be as low as $1-0.05\,d$.
#
# ## One score for the row
#
# The repair is to give each row a single score: its largest error. If that is within a limit, then so are
# all its errors. {prf:ref}`thm-coverage` holds for any score, so a new row's largest error is within the
# quantile with a probability of at least 95%.
#
# We will judge bars by how many signs they make *certain*. A value's sign is certain if its bar does
# not cross zero.

# %%
width = quantile(misses[held].max(axis=1))


def report(bars):
    joint = (misses[test] <= bars).all(axis=1).mean()
    certain = (abs(values[test]) > bars).sum(axis=1).mean()
    print(f"joint coverage {joint:.1%}, {certain:.1f} certain signs a row")


report(width)

# %% [markdown]
# The joint coverage is repaired, but all the bars now have one width, which the noisiest values of the
# noisiest rows decide. A small value that is known well is swallowed by a bar that it does not need.
#
# ## A scale for each value
#
# [Chapter 7](07_difficulty.py) met the same problem, and divided each score by a {term}`difficulty`. Here
# each value gets its own, which we call its *scale* $\sigma_{ij}$. A row's score is its largest error,
# counted in scales, and a bar is $\alpha^*$ scales long:
#
# $$
# \begin{gathered}
# \alpha_i=\max_j\,\frac{|\hat\phi_{ij}-\phi_{ij}|}{\sigma_{ij}}, \\
# \text{bar}_j=\alpha^*\,\sigma_j ,
# \end{gathered}
# $$ (eq-16-score)
#
# where $\alpha^*$ is the conformal quantile of the scores. We call it the *multiplier*.
#
# The standard error $s_{ij}$ is the natural scale, with one weakness. It is an estimate itself, and is
# now and then tiny by chance. Dividing by it then gives the row a huge score, and a few such rows
# lengthen everyone's bars. So we mix a tenth of the row's mean variance into each variance:
#
# $$
# \sigma_{ij}^2=0.9\,s_{ij}^2+0.1\cdot\frac1d\sum_{k} s_{ik}^2 .
# $$ (eq-16-scale)

# %%
variance = standard_errors**2
scales = np.sqrt(0.9 * variance + 0.1 * variance.mean(axis=1, keepdims=True))
scores = (misses / scales).max(axis=1)
multiplier = quantile(scores[held])
bars = multiplier * scales[test]
print(f"multiplier {multiplier:.1f}")
report(bars)

# %% [markdown]
# Nothing here assumes that the standard errors are right, or that the errors are normal. If the
# standard errors are half of what they should be, the multiplier doubles.
#
# One split's coverage [strays by chance](06_conformal.py#one-split-is-one-draw), so the table averages
# the three kinds of bar over 200 {term}`resplits <resplit>`. *Joint* is the joint coverage, *Signs* the
# certain signs of a row, and *Length* how far a bar reaches to each side, on average.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
rng = np.random.default_rng(0)
outcomes = []
for _ in range(200):
    first, rest = np.split(rng.permutation(len(rows)), [len(held)])
    kinds = {
        "Each feature alone": quantile(misses[first]),
        "One width": quantile(misses[first].max(axis=1)),
        "Scaled": quantile(scores[first]) * scales[rest],
    }
    for kind, lengths in kinds.items():
        outcomes.append(
            {
                "Bars": kind,
                "Joint": (misses[rest] <= lengths).all(axis=1).mean(),
                "Signs": (abs(values[rest]) > lengths).sum(axis=1).mean(),
                "Length": np.mean(lengths),
            }
        )
means = pd.DataFrame(outcomes).groupby("Bars", sort=False).mean()
table(means, {"Joint": 3, "Signs": 1, "Length": 4})
n_right = (values * true_values > 0).sum(axis=1).mean()
say(
    "The last two kinds keep the joint promise. At that same coverage, scaled bars make "
    f"{means.Signs['Scaled']:.1f} of a row's {values.shape[1]} signs certain, and bars of one width "
    f"{means.Signs['One width']:.1f}. Against the true values, {n_right:.1f} of the estimated signs are "
    "right. So “not certain” does not mean wrong."
)

# %% tags=["hide-input"]
gains = (abs(values[test]) > bars).sum(axis=1) - (abs(values[test]) > width).sum(axis=1)
row = np.argmax(gains == 2)
example = values[test][row]
fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(6.4, 4.2))
for ax, (title, own_bars) in zip(
    axes, {"One width": width, "Scaled": bars[row]}.items(), strict=True
):
    is_certain = abs(example) > own_bars
    colours = np.where(example > 0, "#D55E00", "#0072B2")
    ax.barh(
        rows.columns,
        example,
        xerr=own_bars,
        color=np.where(is_certain, colours, "white"),
        edgecolor=colours,
        hatch=["" if certain else "///" for certain in is_certain],
        capsize=3,
    )
    ax.plot(true_values[test][row], rows.columns, "o", color="black", ms=4)
    ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
    ax.set(title=f"{title}: {is_certain.sum()} certain", xlabel="Shapley value")
axes[0].invert_yaxis()
show(
    "fig-feature-intervals",
    caption="One test row's estimates under two kinds of error bar. Orange raises the output "
    "and blue lowers it. The dots are the true values, and an estimate is hatched if its error bar "
    "crosses zero. We chose the first row in which "
    "scaling makes two more signs certain.",
    alt="Two bar charts of the same values. On the left all error bars are equally long. On the "
    "right they are short for small values and longer for large ones, so fewer values are hatched. "
    "Positive values are orange, and negative ones blue.",
)

# %% [markdown]
# ## The short way
#
# Every `Result` has these bars, as `errors`. The method `"adaptive"` starts with the step that we took
# by hand, so its bars must be ours.

# %%
from cpshap import ConformalExplainer
from cpshap.report.checks import agree

explainer = ConformalExplainer(model, method="adaptive", background=background)
explainer.fit(splits.train).calibrate(rows.iloc[held])
result = explainer.explain(rows.iloc[test])
agree(result.errors, bars, tolerance=1e-4)

# %% [markdown]
# A trained explainer, such as FastSHAP, measures no standard errors. All the values of a row then get one
# scale, which is larger if the {term}`judge` has more {term}`doubt` about the row. The first values of a
# {term}`surrogate <surrogate model>` have no measured standard errors either, so a row that stops early in
# `cpshap.explain` has bars that are all about equally long.
#
# ### What is certain?
#
# Whenever all of a row's bars hold, so does anything that follows from them. You may therefore ask any
# number of questions, even after looking at the chart, and the promise of 95% covers all the answers
# together.
#
# - `certain_signs()` flags each value whose bar stays clear of zero. A value of exactly 0 has no sign, and
#   is never flagged. We count the flags one row at a time, which also works for texts of different lengths.
# - `certain_top(k)` flags each row in which the `k` largest values would stay the largest, wherever the
#   true values lie within their bars. With `sign=1` it does so for the `k` largest positive values.


# %%
def certainties(result):
    n_certain = [row.sum() for row in result.certain_signs()]
    print(f"certain signs a row  {np.mean(n_certain):.1f}")
    print(f"top feature certain  {result.certain_top(1).mean():.0%} of rows")


certainties(result)

# %% [markdown]
# `certain_top` is for ranking the values of a result that was made for the cosine. It needs all of a row's
# bars at once, so it is strict and cautious, and leaves many right rankings unflagged. For the reasons in a letter,
# [ask for them directly](12_own_model.py#reasons-for-a-refusal) instead.
#
# ### Rows that stop at different steps
#
# If too little is certain, ask for a higher similarity. Doubtful rows then get more model calls, and their
# bars shrink.

# %%
strict = explainer.explain(rows.iloc[test], min_similarity=0.998)
certainties(strict)
strict_misses = abs(strict.values - true_values[test])
is_covered = (strict_misses <= strict.errors + 1e-6).all(axis=1)
print(f"joint coverage       {is_covered.mean():.1%}")

# %% [markdown]
# Each row has stopped at a step of its own, and its bars must hold *there*. So each calibration row is
# scored at the step where the {term}`stopping rule` would stop it.
#
# That needs one more precaution. The calibration rows also set the stopping rule, so the rule may suit
# them a little better than it suits a new row. Had the new row been among them, the rule could have come
# out with the next lower or the next higher score as its limit, and no further. So we try those two rules as well, and keep
# each calibration row's worst score. That can only lengthen the bars.
#
# A row that stops at no step gets the {term}`reference values`, as do the audited rows of
# [`cpshap.explain`](15_one_call.py). If those values are exact, the bars are zero. If they are a sample,
# there is nothing better to calibrate it against, and its multiplier comes from theory: each of the $d$
# values is allowed a $d$-th of the failures, and the standard errors are enlarged for safety.
#
# ## On larger models
#
# The next table is **recorded** by `python -m benchmarks --only bars`. It runs `cpshap.explain` on 1,000
# rows of each of the black boxes of [Chapter 19](19_cost.py), and compares 400 of the rows with a far
# more precise sample. We set our bars against three plainer kinds, which are given every advantage: their
# widths are chosen in hindsight, from the true values.
#
# - *One width* is the least width that covers as many rows as our bars do.
# - *One width for each row* also covers as many rows, but grows with the length of the row's explanation.
# - *One width, covering 95%* covers just 95% of the rows.
#
# Each number is our count of certain signs divided by that kind's count, as a geometric mean over the
# models. Above 1, our bars say more.

# %% tags=["hide-input"]
from cpshap.experiment import record

recorded = record.recorded("benchmark_bars").pivot_table("value", "dataset", "measure")
ratios = recorded.loc["geometric mean"]
rivals = {
    "one width": "One width",
    "one width a row": "One width for each row",
    "one width at 95%": "One width, covering 95%",
}
gains = {
    f"Cosine {level}": [ratios[f"ours over {rival} at {level}"] for rival in rivals]
    for level in (0.95, 0.99)
}
table(pd.DataFrame(gains, index=list(rivals.values())), digits=2)

# %% tags=["remove-input"]
by_model = recorded.drop("geometric mean")
coverages = by_model.filter(like="joint coverage")
share_certain = by_model["ours at 0.99"] / by_model["features at 0.99"]
gain, gain_by_row, gain_at_95 = pd.DataFrame(gains).prod(axis=1) ** 0.5
say(
    f"Over both cosines, our bars make {gain:.1f} times as many signs certain as one width for all rows does. "
    f"Against a width for each row, chosen in hindsight, the ratio is {gain_by_row:.1f}"
    f"{', so that rival wins' if gain_by_row < 1 else ''}. Our gain thus comes from telling rows apart, and "
    "not from telling a row's values apart. At a cosine of 0.99, our bars make from "
    f"{share_certain.min():.0%} to {share_certain.max():.0%} of the signs certain, depending on the model.\n\n"
    f"Their joint coverage ranges from {coverages.min(axis=None):.1%} to {coverages.max(axis=None):.1%}, "
    "where 95% was asked for. The audit counts its reference's errors against us, so the bars come out "
    "longer than they need be. The table's last line shows the price of that caution: against one width "
    f"that covers just 95%, our ratio falls to {gain_at_95:.1f}. But nobody knows that width without the true values, and "
    "the caution is meant for [models with a rare class](15_one_call.py#rows-with-no-audit)."
)

# %% [markdown]
# ## Related work
#
# {cite:t}`goldwasser2025` also make sure of the most important features. They test whether the top $k$
# of a sampled explanation are right, and can go on sampling until they are. Their promise is for
# **each row**, over the randomness of its sample. It needs no calibration rows, but it needs estimates
# that are unbiased and, for large samples, normal.
#
# Our promise is **over rows**: 95% of them have all their bars right, and we cannot say which. In return
# it holds for any explainer, also a trained network that samples nothing, or a sample of a few calls.
# If one decision rests on one row, theirs is the kind of promise to ask for.
#
# The intervals of {cite:t}`alkhatib2023` hold for one feature at a time. That is enough, and shorter,
# if you chose the feature before looking. {cite:t}`alkhatib2025images` use conformal prediction for
# another question: which parts of an image are enough to keep the model's prediction. That needs no
# true explanations at all.
#
# ## Limits
#
# The bars share the limits of [every promise that we make](12_own_model.py#what-is-promised), and have
# three of their own.
#
# - The bars and the similarity each have their own 95%. Both together are only sure to hold for 90%
#   of rows.
# - The promise counts all rows, and not only those that you pick. Among the rows whose top feature is
#   called certain, more than 5% may be wrong, if such rows are few.
# - Scales help only as far as the standard errors are good. Where a class is rare, a few passes over the
#   background can miss the coalitions that matter. The bars still hold, but one width may then make more
#   signs certain.
#
# ## Summary
#
# - Bars that each hold for 95% of rows do not all hold for 95% of rows. One score for the row, its
#   largest error, repairs that.
# - Counting each error in standard errors makes the bars short where the values are known well.
# - `result.errors` holds the bars, and `certain_signs` and `certain_top` read them.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-16-bonferroni
# Bonferroni's repair keeps a quantile for each feature, but allows each only a $d$-th of the failures.
# Try it with `report`. How many calibration rows would it need for 100 features?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Each feature needs the confidence $1-0.05/d$. For 100 features that is 0.9995, and a
# finite quantile then takes at least 1,999 rows. A single score for the row needs 19, whatever $d$ is.
# With few features and enough rows, as here, Bonferroni's bars can make more signs certain than ours,
# because they learn which features are noisy. But they rest on each feature's very worst errors, so one
# split's coverage strays further. An audit of 99 rows is too small for them.

# %% tags=["solution"]
d = values.shape[1]
report(quantile(misses[held], confidence=1 - 0.05 / d))

# %% [markdown]
# :::{exercise}
# :label: ex-16-poor-scale
# Shuffle all the scales, so that none says anything about its own value. Predict what happens
# to the joint coverage, and to the certain signs. Then try it.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The coverage stays near 95%, since the rows are still exchangeable. But some values now
# have scales that are far too small, so the multiplier grows, and fewer signs are certain.

# %% tags=["solution"]
shuffled = np.random.default_rng(0).permutation(scales.ravel()).reshape(scales.shape)
poor_scores = (misses / shuffled).max(axis=1)
poor_multiplier = quantile(poor_scores[held])
print(f"multiplier {poor_multiplier:.1f}")
report(poor_multiplier * shuffled[test])

# %% [markdown]
# :::{exercise}
# :label: ex-16-top
# A row has the values $0.30$, $-0.26$ and $0.10$, with the bars $0.03$, $0.02$ and $0.12$. Which signs
# are certain? Is the top feature certain? Are the top two?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The first two signs are certain. The top feature is not: its size may be as low as 0.27,
# and the second's as high as 0.28. The top two are certain as a set, because both sizes are at least
# 0.24, and the third is at most 0.22.
