# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own similarity, explainer and difficulty
#
# You may have an explainer already, and no wish to change it. You may care about an explanation's
# three main reasons, and not about its cosine. Or you may have an idea for narrower intervals. Does
# the guarantee survive such changes?
#
# It does. The method has three parts that you can replace:
#
# - the *similarity*, which says how close a row's fast values are to its true Shapley values;
# - the *explainer*, which gives the fast values;
# - the {term}`difficulty`, which gives some rows wider intervals than others.
#
# The proof of {prf:ref}`thm-coverage` never looks inside these parts. It needs only that they are fixed
# before calibration, and that they treat each row by itself. The paper, too, allows any fast explainer
# and leaves the similarity to the user ({cite:t}`alkhatib2024`, §4.1). This chapter replaces each part
# in turn.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - say which errors each of four similarities notices, and write a fifth;
# - put intervals on an explainer of your own, from a few hundred rows;
# - write a difficulty, and rank it against the paper's on tables of your own.
# :::
#
# ## Other similarities
#
# What will you do with an explanation? A letter to a customer may name the three main reasons for a
# decision. An analyst may rank the features, and a report may quote the values themselves. Each use
# needs something different to be right, and a high cosine promises none of the three.
#
# We already have the {term}`cosine similarity`, for an explanation's direction, and the
# {term}`Spearman correlation`, for the order of its values. We add one similarity for the largest values,
# and one for the values themselves.
#
# We try them on Abalone's test rows. The fast values $\hat\phi$ come from the method `kernel` of
# [Chapter 13](13_tighter.py), which is quick to fit. The true values $\phi$ are the
# {term}`reference values`, which are exact for a table with so few features. `fit_explainer` returns a
# `ConformalExplainer` that is fitted and calibrated, by default for the cosine.

# %%
import numpy as np

from cpshap import similarity
from cpshap.experiment import fit_explainer, prepare
from cpshap.report.checks import agree

splits, model = prepare("abalone")
for_cosine = fit_explainer(splits, model, method="kernel")
fast_values = for_cosine.explain(splits.test).values
true_values = for_cosine.reference(splits.test)

# %% [markdown]
# ### The largest values
#
# Take the $k$ features whose values are largest in size, whatever their signs, and call that set
# $T_k(\phi)$. *Top-$k$ agreement* is the share of those features that the fast values also put in
# their top $k$:
#
# $$
# y_{\text{top}}=\frac{\big|\,T_k(\hat\phi)\cap T_k(\phi)\,\big|}{k}.
# $$ (eq-18-top)
#
# The numerator counts the features that are in both sets, so the order within a set does not matter.
# For $k=3$, the agreement can only be 0, 1/3, 2/3 or 1. The last line of the code compares our version
# with the one in `cpshap`.


# %%
def top_three(row):
    largest_first = np.argsort(-abs(row), kind="stable")
    return set(largest_first[:3])


pairs = zip(fast_values, true_values, strict=True)
n_shared = [len(top_three(fast) & top_three(true)) for fast, true in pairs]
top3 = np.array(n_shared) / 3
agree(top3, similarity.top_k(fast_values, true_values, k=3))

# %% [markdown]
# ### The values themselves
#
# None of the three similarities so far notices if every value is twice too large. To see such an
# error of scale, we need the distance between the two explanations, $\lVert\hat\phi-\phi\rVert$. Here
# $\lVert\cdot\rVert$ is a vector's length: the square root of the sum of its squares.
#
# That distance is never more than the sum of the two explanations' lengths. So we divide by the sum,
# which gives a number between 0 and 1. We subtract the number from 1, so that higher is better:
#
# $$
# y_{\text{distance}}=1-\frac{\lVert\hat\phi-\phi\rVert}{\lVert\hat\phi\rVert+\lVert\phi\rVert}.
# $$ (eq-18-distance)
#
# We call this the *distance similarity*. It is 1 only when the two explanations are equal.

# %%
from numpy.linalg import norm

gap = norm(fast_values - true_values, axis=1)
both_lengths = norm(fast_values, axis=1) + norm(true_values, axis=1)
distance = 1 - gap / both_lengths
agree(distance, similarity.distance(fast_values, true_values))

# %% [markdown]
# ### What each similarity notices
#
# Let us make up a true explanation with six features, and spoil it in four ways.

# %%
made_up = np.array([0.40, -0.20, 0.10, 0.09, 0.01, -0.01])
spoiled = {
    "All values halved": made_up / 2,
    "Largest value doubled": made_up * [2, 1, 1, 1, 1, 1],
    "Largest sign flipped": made_up * [-1, 1, 1, 1, 1, 1],
    "Third and fourth swapped": made_up[[0, 1, 3, 2, 4, 5]],
}

# %% [markdown]
# Each line of the table compares one spoiled explanation with the true one. Each column is a
# similarity, under its name in `cpshap`. A bold entry is a perfect 1, so that similarity has not
# noticed the error.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
spoiled_rows = np.array(list(spoiled.values()))
noticed = pd.DataFrame(index=list(spoiled))
for name in ["distance", "top3", "cosine", "spearman"]:
    measure = similarity.measure(name)
    noticed[name] = measure(spoiled_rows, made_up[None])
table(noticed, 4, bold=noticed > 1 - 1e-9)

# %% [markdown]
# Only the distance similarity notices that the values were halved. Top-3 agreement forgives the flipped
# sign, although that reverses the main reason. Yet it punishes the swap of two nearly equal values,
# which the cosine hardly feels. No similarity is best for every use.

# %% tags=["remove-input"]
is_close = similarity.cosine(fast_values, true_values) >= 0.98
say(
    f"The similarities differ on real explanations too. Of the {is_close.sum()} test rows with a "
    f"cosine of at least 0.98, {np.mean(top3[is_close] < 1):.0%} have a wrong feature in their top "
    "three."
)

# %% [markdown]
# ### A guarantee for any of them
#
# So put the guarantee on the similarity that you care about, by passing its name as `similarity=`. The
# fast values stay the same. The {term}`judge`, which is the part that predicts each row's similarity,
# now learns to predict the one that you named. Calibration measures the judge's errors, as before.
#
# If no built-in similarity suits you, pass a function. It takes the fast values and the true values, as
# two arrays with a line for each row. It returns one number for each row, which is at most 1, and higher
# when the two explanations are closer.
#
# Suppose that your readers look only at which way each feature pushes. Then we can score the share of
# features whose sign is right. We weight each feature by the size of its true value, so that a wrong
# sign matters more on an important feature.


# %%
def right_signs(fast, true):
    is_right = np.sign(fast) == np.sign(true)
    weights = abs(true) + 1e-9  # Defined even if all of a row's values are zero.
    return np.average(is_right, weights=weights, axis=1)


for_top3 = fit_explainer(splits, model, method="kernel", similarity="top3")
for_signs = fit_explainer(splits, model, method="kernel", similarity=right_signs)

# %% [markdown]
# The method `evaluate` computes the true values of the test rows, and checks the 95% intervals against
# them. Each line of the table is its report for one similarity: the intervals' {term}`coverage` and mean
# {term}`width`, and the mean of the rows' true similarities.

# %% tags=["hide-input"]
reports = {
    "cosine": for_cosine.evaluate(splits.test),
    "top3": for_top3.evaluate(splits.test),
    "right_signs": for_signs.evaluate(splits.test),
}
headers = {
    "coverage": "Coverage",
    "mean_width": "Mean width",
    "mean_similarity": "Mean similarity",
}
table(pd.DataFrame(reports).T[list(headers)].rename(columns=headers))

# %% [markdown]
# Each coverage is near 95%, give or take
# [the luck of one split](06_conformal.py#one-split-is-one-draw), although `cpshap` knows nothing about
# what our function means. Do not compare the widths with one another, because each similarity has its own
# scale.
#
# The intervals for top-3 agreement are wide, since one wrong feature moves it by a third. For a
# similarity with so few possible values, a threshold is more useful than an interval. With
# `min_similarity=1` ([Chapter 14](14_when_to_stop.py)), you ask for all three features to be right. A
# letter of reasons also needs the right signs, and
# [Chapter 12](12_own_model.py#reasons-for-a-refusal) has a similarity for that.
#
# ## Your own explainer
#
# We now go back to the cosine, and replace the explainer. An explainer is any function that takes rows
# and returns their fast values, one for each row and feature.
#
# We use Waveform, whose 40 features are too many for exact values. So its reference values are
# estimated from a large sample, and we take them for the true values. As in the paper, we explain
# XGBoost's probability, and a masked feature takes its value from a {term}`baseline row` of zeros.

# %%
splits, model = prepare("waveform_5000")
predict = model.get_booster().inplace_predict
n_features = splits.train.shape[1]
baseline_row = np.zeros((1, n_features))

# %% [markdown]
# ### Three familiar explainers
#
# The first explainer is {term}`KernelSHAP` from the library `shap`, with only 128 sampled
# {term}`coalitions <coalition>` for each row.

# %%
import shap

np.random.seed(0)  # shap samples with NumPy's global generator.
kernel_shap = shap.KernelExplainer(predict, baseline_row)


def few_samples(rows):
    cells = rows.to_numpy()
    return kernel_shap.shap_values(cells, nsamples=128, l1_reg=False, silent=True)


# %% [markdown]
# The second is *leave one out*. It masks one feature at a time, and gives that feature the amount by
# which the prediction falls.


# %%
def leave_one_out(rows):
    prediction = predict(rows)
    values = np.zeros(rows.shape)
    for feature in range(n_features):
        masked = rows.to_numpy(copy=True)
        masked[:, feature] = 0
        values[:, feature] = prediction - predict(masked)
    return values


# %% [markdown]
# The third is {term}`TreeSHAP` as it is usually called, with nothing but the model.

# %%
familiar = {
    "KernelSHAP, 128 samples": few_samples,
    "Leave one out": leave_one_out,
    "TreeSHAP, as usual": shap.TreeExplainer(model).shap_values,
}

# %% [markdown]
# ### Intervals for each explainer
#
# Pass your function to a `ConformalExplainer` as `explainer=`. You get your function's values back
# unchanged, and with them an interval for each row's cosine.
#
# There is now no explainer to train, so `fit` trains only the judge. The judge sees each row and its
# fast values. It also sees how well those values predict the model on a few masked copies of the row,
# which are the {term}`probe`. We use 300 rows to fit, 200 to calibrate and 200 to test.
#
# :::{warning}
# `explainer=function` is dear to set up, because every row of `fit` and `calibrate` needs its reference
# values. For a black box over a {term}`background`, that can be
# [millions of model calls](19_cost.py#rows-that-arrive-one-by-one).
# :::

# %%
from cpshap import ConformalExplainer


def with_intervals(explainer):
    conformal = ConformalExplainer(
        model, baseline=0.0, explainer=explainer, steps=False
    )
    conformal.fit(splits.train[:300])
    conformal.calibrate(splits.calibration[:200])
    return conformal


# %% [markdown]
# `steps=False` makes calibration quicker, and suits us because we want only intervals. Leave it out if
# you will ask for a `min_similarity`. A doubtful row then gets more model calls
# [step by step](14_when_to_stop.py), instead of the whole reference at once.

# %%
test_rows = splits.test[:200]
results = {}
for name, explainer in familiar.items():
    conformal = with_intervals(explainer)
    results[name] = conformal.explain(test_rows)
true_values = conformal.reference(test_rows)

# %% [markdown]
# The intervals did not need the test rows' true values. We computed those in the last line only to
# check the intervals, which the figure does row by row.

# %% tags=["hide-input"]
fig, axes = plt.subplots(3, figsize=(6.4, 6.2), sharex=True, sharey=True)
places = np.arange(len(test_rows))
lower_ends = pd.Series(dtype=float)
for ax, (name, result) in zip(axes.flat, results.items(), strict=True):
    true_cosine = similarity.cosine(result.values, true_values)
    is_covered = (result.lower <= true_cosine) & (true_cosine <= result.upper)
    order = np.argsort(result.lower)
    lower = result.lower[order]
    upper = result.upper[order]
    ax.fill_between(places, lower, upper, color=COLOURS["interval"], alpha=0.5, lw=0)
    colours = np.where(is_covered[order], "black", COLOURS["best"])
    ax.scatter(places, true_cosine[order], s=5, c=colours)
    ax.set(title=f"{name}: coverage {is_covered.mean():.1%}")
    lower_ends[name] = np.median(result.lower)
fig.supxlabel("Test rows, sorted by their interval's lower end", fontsize=12)
fig.supylabel("Cosine to the true values", fontsize=12)
show(
    "fig-audit",
    caption="Three explainers of one model. The blue band is made of the rows' 95% "
    "intervals. Each dot is a row's true cosine, and is orange if its interval misses.",
    alt="Three panels of dots inside blue bands, which differ in height and in width.",
)

# %% tags=["remove-input"]
# ruff: noqa: NPY002 (shap can be seeded only through NumPy's global generator)
from cpshap.report.statistics import coverage_quantile

low = coverage_quantile(0.005, n_calibration=200, n_test=200)[0]
high = coverage_quantile(0.995, n_calibration=200, n_test=200)[0]
say(
    "All three explainers have the same guarantee of 95%, and their coverages differ by luck. "
    "With only 200 rows to calibrate and 200 to test, 99 splits in 100 give a "
    f"coverage between {low:.1%} and {high:.1%}.\n\n"
    "The explainers differ in how much their intervals promise. The median lower end "
    f"is {lower_ends.max():.3f} for “{lower_ends.idxmax()}”, and only "
    f"{lower_ends.min():.3f} for “{lower_ends.idxmin()}”. A poor explainer gets "
    "intervals that are lower, but that hold just as often."
)

# %% [markdown]
# The usual TreeSHAP falls well short of a cosine of 1, but it has made no mistake. It gives the exact Shapley values of
# another game, which is on the {term}`log-odds` and does not use our baseline row. Its intervals say
# how far that game's answer is from ours. So choose the game that you mean before you blame an
# explainer. Rescaled to the probability, TreeSHAP comes close to our game's values, and
# [on trees you should try it first](13_tighter.py#on-trees-try-treeshap-first).
#
# ## Your own difficulty, on your own tables
#
# A difficulty is a guess at how far off a row's predicted similarity will be
# ([Chapter 7](07_difficulty.py)). To write one, take a `Case` and return one positive number for each
# row. The `Case` holds the rows as `inputs`, their fast values as `values`, the model's outputs as
# `probability`, and the predicted similarities as `predicted`.
#
# Here is an idea. When all of a row's values are small, its explanation is a short vector, and a small
# error can change its direction a lot. So we call a row hard if its explanation is short. The added 0.1
# keeps the difficulty finite when the length is zero.


# %%
def short_is_hard(case):
    length = norm(case.values, axis=1)
    return 1 / (length + 0.1)


# %% [markdown]
# You could pass this function to a `ConformalExplainer` as `difficulty=`. But first, is the idea any
# good? `compare` runs the paper's experiment on any table with two classes. It splits the rows, trains
# XGBoost and {term}`FastSHAP`, and tests each method's intervals, as [Chapter 8](08_results.py) does.
#
# One table settles nothing, so five small ones from scikit-learn will play the part of yours. We take at
# most 600 rows of each, to save time. Their targets are numbers or numbered classes, and we make two classes by
# cutting those at their mean. We name three of the paper's methods. Our own
# is a dictionary from its name to its options, which are those of `ConformalExplainer`.

# %%
import pandas as pd
from sklearn import datasets

from cpshap import compare

ours = {"short_is_hard": {"difficulty": short_is_hard}}
methods = ["baseline", "knn", "exp_prob", ours]
runs = []
for name in ["breast_cancer", "diabetes", "digits", "iris", "wine"]:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    runs.append(compare(X[:600], y[:600] > y.mean(), methods, name=name))

# %% [markdown]
# The rest is [Chapter 8](08_results.py#do-the-methods-differ)'s: a table of mean widths, each method's mean rank, the Friedman
# test of whether the ranks differ at all, and the Nemenyi test of each pair. The last lines draw the
# critical-difference diagram. To see it in a notebook of your own, type `figure`.

# %%
from matplotlib.figure import Figure
from scikit_posthocs import critical_difference_diagram

from cpshap.report import statistics

widths = statistics.width_table(pd.concat(runs))
ranks = statistics.mean_ranks(widths)
p_value = statistics.friedman(widths).p_value
print(widths.round(2), f"Friedman test: p = {p_value:.3f}", sep="\n")

figure = Figure(figsize=(6.4, 2.2))
axes = figure.subplots()
diagram = critical_difference_diagram(ranks, statistics.nemenyi(widths), ax=axes)

# %% tags=["hide-input"]
plt.setp(diagram["labels"], color="black")
plt.setp([*axes.lines, *axes.collections], color=COLOURS["neutral"])
plt.setp(diagram["crossbars"], color="black", linewidth=4)
axes.spines["top"].set_visible(True)
show(
    "fig-own-ranks",
    figure=figure,
    caption="Each method's mean rank over the five tables, with the best on the left. A thick bar "
    "joins methods that the Nemenyi test cannot tell apart.",
    alt=f"A rank axis. From best to worst: {', '.join(ranks.sort_values().index)}.",
)

# %% tags=["remove-input"]
verdict = "differ by more than chance" if p_value < 0.05 else "could differ by chance"
say(
    f"Our difficulty has a mean rank of {ranks.short_is_hard:.1f} among {len(ranks)} methods, and "
    f"{statistics.width_ratios(widths).short_is_hard:.2f} times the width of `baseline` as a geometric "
    f"mean. The Friedman test says that the ranks {verdict}. With so few tables, two methods must be "
    f"{statistics.critical_difference(widths):.1f} ranks apart before the Nemenyi test tells them "
    "apart.\n\n"
    "For a real study, take more tables and pass `seeds=range(10)`. More difficulties cost almost "
    "nothing, since they share one training. To try another black box, pass any unfitted classifier, "
    "such as `model=MLPClassifier()`."
)

# %% [markdown]
# ## Limits
#
# - A guarantee is about one similarity. If you calibrate for two at 95%, their intervals may miss on
#   different rows. So you can be sure only of 90% for the two together.
# - Every similarity here is one number for a whole explanation. For an error bar on each value, see
#   `result.errors` in [Chapter 16](16_error_bars.py).
# - Where two true values nearly tie, a tiny error changes their order, and so changes Spearman's
#   correlation or top-$k$ agreement. If the reference is a sample, its own noise can do that too.
# - Your functions must not change after calibration. A saved file leaves them out, so you must give the
#   same ones to `load`.
# - `fit` refuses an explainer whose values have the wrong shape, hold NaN, depend on the other rows in
#   the batch, or plainly have their columns in another order. It does not refuse one that explains the
#   wrong class. You will see that only from very low intervals.
#
# ## Summary
#
# - `similarity=`, `explainer=` and `difficulty=` each take a plain function, and the guarantee holds
#   whichever you give. A poor explainer or difficulty makes the intervals lower or wider.
# - Choose the similarity from the use: the direction, the order, the main reasons or the values.
# - `compare` tests your idea against the paper's methods, on your tables and for your kind of model.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-18-scale
# Suppose that the fast values are the true values times a positive number $a$. What is the distance
# similarity of {eq}`eq-18-distance`, and for which $a$ is it at least 0.9? What do the cosine,
# Spearman's correlation and top-3 agreement give?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The distance is $|a-1|\,\lVert\phi\rVert$, and the two lengths add up to
# $(a+1)\,\lVert\phi\rVert$. So the distance similarity is $1-|a-1|/(a+1)$. That is at least 0.9 from
# $a=9/11$ to $a=11/9$.
#
# The other three similarities stay at 1, because a positive multiplier changes neither the direction
# nor the order of the values.

# %% [markdown]
# :::{exercise}
# :label: ex-18-noise
# Use `with_intervals` on an explainer that returns random numbers. Before you run it, predict its
# coverage, and where its intervals will lie.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The guarantee holds for this explainer too, so the coverage is 95% on average. One
# split with 200 rows can be several points from that, as we saw above.
#
# A random direction has a cosine near zero with the true values. So the intervals lie around zero, and
# correctly report that the values are worthless.

# %% tags=["solution"]
rng = np.random.default_rng(0)


def random_values(rows):
    return rng.normal(size=rows.shape)


for_noise = with_intervals(random_values)
coverage = for_noise.evaluate(test_rows).coverage
result = for_noise.explain(test_rows)
print(f"Coverage: {coverage:.1%}")
print(f"Median lower end: {np.median(result.lower):.2f}")
print(f"Median upper end: {np.median(result.upper):.2f}")

# %% [markdown]
# :::{exercise}
# :label: ex-18-choosing
# A colleague calibrates fifty explainers on the same 200 rows, and keeps the one with the narrowest
# intervals. Does the guarantee hold for that explainer?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. The guarantee is for an explainer that was fixed before calibration, and this one was
# chosen with the calibration rows. It won partly by being lucky on those rows, so its intervals tend to
# be too narrow. Calibrate the winner again on fresh rows, and the guarantee returns.
