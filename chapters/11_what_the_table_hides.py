# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the table hides
#
# You are handed a fast explanation, from a method whose intervals are narrow and cover 95% of the
# time. Can you rely on the explanation? Neither fact says so. A narrow interval can sit around a low
# similarity. And a coverage of 95% over all rows can be far lower for rows like yours.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - tell a narrow interval from a good explanation;
# - measure coverage by class, by predicted probability and among the worst explanations;
# - say how much the paper's findings depend on its kind of model;
# - choose what to report beside a mean width.
# :::
#
# Nothing here contradicts {cite:t}`alkhatib2024`. Their guarantee is true as stated, and this chapter
# is about not reading more into it, or into the widths of their Table 1.
#
# We start on Abalone, with the paper's `baseline` method and the `fit_explainer` of
# [Chapter 10](10_open_choices.py). The table `rows` has a line for each test row:
# the two ends of its interval, the true {term}`cosine similarity` of its fast explanation, and whether
# the interval covers that cosine.

# %%
import numpy as np
import pandas as pd

from cpshap.conformal import Calibration, Forecast
from cpshap.experiment import fit_explainer, prepare, record
from cpshap.similarity import cosine

splits, model = prepare("abalone")
explainer = fit_explainer(splits, model)
result = explainer.explain(splits.test)
true_values = explainer.reference(splits.test)

rows = pd.DataFrame({"lower": result.lower, "upper": result.upper})
rows["cosine"] = cosine(result.values, true_values)
rows["covered"] = rows.cosine.between(rows.lower, rows.upper)

# %% [markdown]
# ## Tight is not the same as right
#
# An interval tells you two things. Its *position* says how good the explanation is. Its {term}`width`
# says how precisely we know that. Table 1 reports only the width.
#
# To see the difference, build the worst explainer possible. It returns the {term}`reference values`
# with every sign reversed, so its cosine is always $-1$. That is very easy to predict.
#
# The cell calibrates this explainer with two classes from `cpshap`. A `Forecast` holds each row's
# predicted similarity and its {term}`difficulty`. A `Calibration` takes the forecast and the true
# similarities of the {term}`calibration rows`, and makes intervals as [the method](one_page.py) does.


# %%
def always_minus_one(count):
    return Forecast(centre=np.full(count, -1.0), difficulty=np.ones(count))


held_values = explainer.reference(splits.calibration)
held_cosines = cosine(-held_values, held_values)
calibration = Calibration(always_minus_one(len(held_values)), held_cosines)

lower, upper = calibration.interval(always_minus_one(len(rows)), 0.95)
test_cosines = cosine(-true_values, true_values)
covered = (lower <= test_cosines) & (test_cosines <= upper)
print(f"Width {np.mean(upper - lower):.3f}, coverage {covered.mean():.0%}")

# %% [markdown]
# This explainer would win on every line of Table 1. The intervals are honest, too: each one says that its
# explanation is backwards. But you learn that only from where they are, and a table of widths does not
# show it.
#
# Real explainers are not so extreme. Might a dataset's width still be a good guide to the quality of its
# explanations? For each dataset, we take the mean width of `baseline` and the mean cosine of
# {term}`FastSHAP`'s explanations. What this build did not compute comes from the {term}`recorded run`.

# %%
results = record.table("results")
results = results.query("method == 'baseline' and dataset != 'higgs'")
datasets = results.groupby("dataset")[["mean_width", "mean_cosine"]].mean()
poorest = datasets.mean_cosine.idxmin()

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report import paper, statistics
from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
ordered = datasets.sort_values("mean_cosine")
colours = np.where(ordered.index == poorest, COLOURS["prob_diff"], COLOURS["interval"])
fig, (left, right) = plt.subplots(1, 2, figsize=(6.4, 5.4), sharey=True)
left.barh(ordered.index, ordered.mean_width, color=colours)
right.barh(ordered.index, ordered.mean_cosine, color=colours)
left.set(title="What Table 1 measures", xlabel="Mean width")
right.set(title="What it hides", xlabel="Mean cosine", xlim=(None, 1))
left.margins(y=0.01)
show(
    "fig-tight-but-wrong",
    caption="Each dataset's `baseline` width and FastSHAP's mean cosine, averaged over seeds. The "
    f"datasets are sorted by cosine, and the one with the poorest explanations, {poorest}, is "
    "orange. Nothing in the left panel gives it away.",
    alt="Two bar charts over the datasets. The mean cosines fall from top to bottom. The last "
    "dataset has the lowest cosine, and a width like that of far better ones.",
)

# %% tags=["remove-input"]
correlation = statistics.rank_correlation(datasets.mean_width, datasets.mean_cosine)
paper_widths = paper.table1().baseline
n_wider = (datasets.mean_width > datasets.mean_width[poorest]).sum()
say(
    "Width is some guide to quality. The {term}`Spearman correlation` between the two panels is "
    f"{correlation:.2f}, where $-1$ would mean that a narrower width always goes with a higher "
    "cosine. We should expect such a link: a cosine that stays near 1 has little room to vary, so "
    "it is easy to predict.\n\n"
    "But the guide is not safe, because a cosine that stays low is easy to predict too. On "
    f"{poorest}, FastSHAP's mean cosine is {datasets.mean_cosine[poorest]:z.2f}, where 0 means no "
    f"relation to the reference. Yet the mean width is only {datasets.mean_width[poorest]:.2f}, and "
    f"the paper's is {paper_widths[poorest]:.2f}. Of the other {len(datasets) - 1} datasets, "
    f"{n_wider} have wider intervals, although their explanations are better."
)

# %% [markdown]
# ## Coverage is an average
#
# Now for the second fact, the 95%. The guarantee is one of {term}`marginal coverage`, which means that
# it is an average over all rows. Divide the rows into groups. Say that group $G$ holds a share $\pi_G$
# of the rows, and that its own {term}`coverage` is $C_G$. The overall coverage is then
#
# $$
# C = \sum_G \pi_G \, C_G .
# $$ (eq-11-average)
#
# Calibration holds $C$ at 95%, and does not control the separate $C_G$. One group can fall short if
# another makes up for it. For example, if nine tenths of the rows are covered 99% of the time, the last
# tenth needs only 59%.
#
# A cleverer calibration cannot remove this problem. Without further assumptions, no useful method can
# promise 95% for every kind of row {cite:p}`barber2021`. So we measure the groups, and we try three ways
# to form them.
#
# ### By class
#
# The function `by_group` takes a group label for each test row. For each group it gives the coverage,
# the number of rows, and a {term}`standard error`. The standard error is how far luck typically moves
# the coverage of a group of that size, if its true coverage is 95%. A coverage within two standard
# errors of 95% may well be luck. The luck of the calibration rows adds to that, and moves all groups together.
#
# Our first groups are Abalone's two classes, the young and the old snails.


# %%
def by_group(labels):
    groups = rows.groupby(labels, observed=True)
    found = pd.DataFrame({"coverage": groups.covered.mean(), "rows": groups.size()})
    found["standard error"] = np.sqrt(0.95 * 0.05 / found.rows)
    return found.round(3)


by_group(np.where(splits.y_test == 1, "young", "old"))

# %% tags=["remove-input"]
say(
    f"Weighted by their shares of the rows, the two coverages average to {rows.covered.mean():.1%}. "
    "That is Abalone's overall coverage, which is above 95% by the [luck of this split]"
    "(06_conformal.py#one-split-is-one-draw).\n\n"
    "Abalone's classes are of nearly equal size, so neither could fall far without pulling the "
    "average down. A rare class has no such protection, and it is often the one that you want "
    "explained: the defect, the illness, the customer who leaves."
)

# %% [markdown]
# ### By predicted probability
#
# You do not know a new row's class, but you do know the probability that the {term}`black box` predicts
# for it. So if some range of probabilities were covered badly, you could recognise those rows and take
# more care with them. We cut the probabilities into three bands.

# %%
BANDS = ["below 0.1", "0.1 to 0.9", "above 0.9"]
edges = [-np.inf, 0.1, 0.9, np.inf]
by_group(pd.cut(result.output, edges, right=False, labels=BANDS))

# %% [markdown]
# The bands are not covered equally. `baseline` gives every row the same {term}`margin`, so it covers
# more in a band where the similarity is easy to predict, and less where it is hard.
#
# ### Among the worst explanations
#
# The intervals exist to warn us about poor explanations, so how well do they cover those? Sort the test
# rows by their true cosine, and call the lowest tenth of them the *worst tenth*.

# %%
is_worst = rows.cosine.rank(method="first", pct=True) <= 0.1
by_group(np.where(is_worst, "worst tenth", "the rest"))

# %% tags=["remove-input"]
missed = rows[~rows.covered]
n_below = (missed.cosine < missed.lower).sum()
say(
    f"The intervals miss {len(missed)} test rows in all, and {is_worst[missed.index].sum()} of "
    "those are in the worst tenth.\n\n"
    "A miss can hurt you only if the explanation is *worse* than its interval says. That is the "
    f"case for {n_below} of the {len(missed)} misses. In the others, the explanation is better."
)

# %% [markdown]
# The low coverage of the worst tenth is not a fault in the calibration. Unlike the other groups, this one
# is chosen by the very number that we are trying to predict. To pick the lowest cosines is to pick many
# rows that turned out worse than predicted. Even the best possible intervals would usually cover less
# here, as the last exercise shows.
#
# It is still worth knowing. "95% coverage" does not mean that 95% of the poor explanations are covered.
#
# ## On all the datasets
#
# The experiment measures the same groups on every dataset. We look at `baseline`, and at `exp_prob`,
# which the paper ranks first. The rarer of a dataset's two classes is called the *minority*, and the
# other the *majority*.
#
# Each dataset was run with several seeds. To get one coverage for a group, we add up its covered rows
# over the seeds, and divide by its total number of rows.

# %%
groups = record.table("groups").query("method in ['baseline', 'exp_prob']")
groups = groups.assign(covered=groups.coverage * groups.n)  # n is the group's size
pooled = groups.groupby(["method", "group", "dataset"]).agg(
    covered=("covered", "sum"),
    rows=("n", "sum"),
    rows_per_seed=("n", "mean"),
)
pooled["coverage"] = pooled.covered / pooled.rows

# %% [markdown]
# The figure has a line for each of the seven groups, and a dot for each dataset and method. In its
# labels, *p* is the predicted probability. A dot left of the dashed line is a group that is covered less
# than 95% of the time.

# %% tags=["hide-input"]
FEWEST_ROWS = 30
LABELS = {
    "majority": "Majority class",
    "minority": "Minority class",
    **{band: f"p {band}" for band in BANDS},
    "the rest": "The better nine tenths",
    "worst tenth": "The worst tenth",
}
heights = [0, 1, 2.4, 3.4, 4.4, 5.8, 6.8]  # with a gap between groupings
fig, ax = plt.subplots(figsize=(6.4, 5))
for method, shift in [("baseline", -0.17), ("exp_prob", 0.17)]:
    colour = COLOURS[method]
    for group, height in zip(LABELS, heights, strict=True):
        points = pooled.loc[method, group]
        faces = np.where(points.rows_per_seed < FEWEST_ROWS, "#FFFFFF", colour)
        y = np.full(len(points), height + shift)
        ax.scatter(points.coverage, y, s=28, c=faces, edgecolor=colour, alpha=0.7)
    ax.scatter([], [], color=colour, label=method)
ax.axvline(0.95, color=COLOURS["paper"], linestyle="--", linewidth=1)
ax.set_yticks(heights, LABELS.values())
ax.set(xlabel="Coverage within the group")
ax.invert_yaxis()
ax.grid(axis="y")
fig.legend(loc="outside upper right", ncols=2)
show(
    "fig-coverage-groups",
    caption="Coverage within groups, on each dataset. The dashed line is the 95% that holds over "
    f"all rows. A hollow dot is a group with fewer than {FEWEST_ROWS} test rows in an average run, "
    "so its coverage is uncertain.",
    alt="A strip plot of coverage for seven groups. Most dots lie near 0.95, with some stragglers "
    "to the left. Those for the worst tenth spread far to the left.",
)

# %% tags=["remove-input"]
coverage = pooled.coverage.unstack("dataset")
medians = coverage.median(axis=1).unstack("method")
of_baseline = coverage.loc["baseline"]
minority_is_lower = of_baseline.loc["minority"] < of_baseline.loc["majority"]
minority = pooled.loc["baseline", "minority"]
sizeable = minority[minority.rows_per_seed >= FEWEST_ROWS].coverage
largest_change = abs(medians.exp_prob - medians.baseline).max()
seed_0 = paper.like_table1(record.recorded("results").query("seed == 0"))
worst_tenth = record.recorded("worst_tenth").groupby("method").coverage.median()
worst_tenth = worst_tenth[seed_0.columns]
say(
    "Take `baseline` first.\n\n"
    "- **By class.** The minority is covered less than the majority on "
    f"{minority_is_lower.sum()} of the {len(minority_is_lower)} datasets. Leaving out the hollow "
    f"dots, its lowest coverage is {sizeable.min():.0%}, on {sizeable.idxmin()}.\n"
    "- **By predicted probability.** In the band from 0.1 to 0.9, where the black box is unsure, "
    f"the median coverage over the datasets is {medians.baseline['0.1 to 0.9']:.1%}.\n"
    "- **Among the worst explanations.** In the worst tenth, the median coverage is only "
    f"{medians.baseline['worst tenth']:.0%}.\n\n"
    "No other method of the paper removes the problem. In each of the seven groups, `exp_prob`'s median coverage is "
    f"within {100 * largest_change:.1f} percentage points of `baseline`'s. Of all five methods, "
    f"`{worst_tenth.idxmax()}` covers the worst tenth best, and its median is still only "
    f"{worst_tenth.max():.0%} in one seed of the recorded run. Its intervals are "
    f"{statistics.width_ratios(seed_0)[worst_tenth.idxmax()]:.2f} times as wide as `baseline`'s."
)

# %% [markdown]
# ## Other black boxes
#
# Every line of Table 1 explains one kind of model, XGBoost. Would the paper have found the same with
# another? We **recorded** its five methods for two more, both from scikit-learn and with their default
# settings: a *random forest*, which averages 100 deep trees, and a neural network with one hidden layer.
# You can do the same with `model=` in `compare` ([Chapter 18](18_open_parts.py)).

# %% tags=["remove-input"]
from cpshap.experiment.studies import MOST_ROWS_FOR_BLACK_BOXES

n_datasets = record.recorded("black_boxes").dataset.nunique()
say(
    f"The study has one seed, and takes at most {MOST_ROWS_FOR_BLACK_BOXES:,} rows of each of the "
    f"{n_datasets} datasets. Fewer rows make FastSHAP worse, so we ran XGBoost again on "
    "the same rows. Compare the two new models with that run, and not with Table 1.\n\n"
    "The table has a column for each model. Its first three lines are medians over the datasets: the model's accuracy on the test rows, "
    "FastSHAP's mean cosine, and the mean width of `baseline`. The coverage is a mean over the datasets "
    "and the five methods. The last five lines give each method's mean rank, where 1 is the narrowest."
)

# %% tags=["hide-input"]
boxes = record.recorded("black_boxes")
by_model = {}
for kind, runs in boxes.groupby("black_box", sort=False):
    typical = runs[runs.method == "baseline"].median(numeric_only=True)
    by_model[kind] = {
        "Accuracy": typical.accuracy,
        "Mean cosine": typical.mean_cosine,
        "Width": typical.mean_width,
        "Coverage": runs.coverage.mean(),
        **statistics.mean_ranks(paper.like_table1(runs)).add_prefix("Rank of "),
    }
by_model = pd.DataFrame(by_model)
table(by_model, digits=2)

# %% tags=["remove-input"]
cosines = boxes.query("method == 'baseline'").pivot_table(
    "mean_cosine", index="dataset", columns="black_box"
)
n_poor = (cosines < 0.9).sum()
network_widths = paper.like_table1(boxes.query("black_box == 'network'"))
network_ranks = statistics.mean_ranks(network_widths)
winners = by_model.filter(like="Rank of", axis=0).idxmin().str.removeprefix("Rank of ")
assert list(winners) == ["exp_prob", "exp_prob", "knn"]
assert statistics.nemenyi(network_widths).knn.exp_prob > 0.05
say(
    f"- **The guarantee does not depend on the model.** The coverage is from "
    f"{by_model.loc['Coverage'].min():.1%} to {by_model.loc['Coverage'].max():.1%}.\n"
    "- **The problem is smaller for both new models, but it remains.** FastSHAP does better on the "
    f"network than on XGBoost for {(cosines.network > cosines.XGBoost).sum()} of the {len(cosines)} "
    f"datasets. On Abalone the problem nearly vanishes, with a mean cosine of {cosines.network.abalone:.3f}. "
    f"Still, the mean cosine is below 0.9 on {n_poor.network} datasets for the network, against "
    f"{n_poor.forest} for the forest and {n_poor.XGBoost} for XGBoost. A likely reason is that FastSHAP is "
    "itself a smooth network. It cannot follow the steps of trees, which a forest partly averages out.\n"
    "- **The winner may depend on the model.** The paper's winner, `exp_prob`, also comes first for the "
    f"forest. For the network, `knn` does, with a mean rank of {network_ranks.knn:.1f} against "
    f"{network_ranks.exp_prob:.1f}. The Nemenyi test cannot tell those two apart, so one seed does not "
    "settle this."
)

# %% [markdown]
# ## What to report
#
# Width is a fair way to compare difficulty functions on the same explanations, which is how the paper
# uses it. To compare explainers or datasets, report the mean similarity beside it. Report also the
# coverage in the groups that matter to you, with each group's size.
#
# Two later chapters offer remedies for uneven coverage. If you can name the groups in advance,
# {term}`Mondrian calibration` calibrates each group separately, and so gives each its own guarantee
# ([Chapter 20](20_when_it_fails.py)). If what you fear is acting on a poor explanation,
# [Chapter 14](14_when_to_stop.py) limits that risk directly.
#
# ## Limits
#
# - We formed groups in three ways. Good coverage in these groups would not rule out poor coverage in
#   others, such as an age band or a region.
# - A small group's coverage is noisy, and the lowest of many noisy numbers is partly low by bad luck.
#   Pooling the seeds helps less than new data would, because every seed splits the same rows.
# - Which class is called 1 is arbitrary, so the bands "below 0.1" and "above 0.9" mean different things
#   on different datasets.
# - The cosine ignores the size of the values. A row whose values are all tiny can have a low cosine, and
#   yet mislead nobody. [Chapter 18](18_open_parts.py) tries other measures of similarity.
#
# ## Summary
#
# - An interval's position says how good an explanation is, and its width says how precisely we know
#   that.
# - Coverage is a weighted average over groups. A small group can be covered far less than 95% of the
#   time while the guarantee holds, and misses tend to gather among the worst explanations.
# - The guarantee holds for any black box. In our study, FastSHAP did better on a forest and on a network
#   than on XGBoost.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-11-floor
# Suppose that the overall coverage is exactly 95%. Use {eq}`eq-11-average` to find the lowest coverage
# that a group can have if it holds half of the rows, a tenth of them, or one row in fifty.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The misses are 5% of all rows. At worst they all fall in the group, where they make up a
# share $0.05 / \pi_G$ of its rows. So $C_G \ge 1 - 0.05 / \pi_G$. A group with 5% of the rows or fewer
# may never be covered at all.

# %% tags=["solution"]
for share in (0.5, 0.1, 0.02):
    lowest = max(0, 1 - 0.05 / share)
    print(f"{share:4.0%} of the rows: at least {lowest:.0%}")

# %% [markdown]
# :::{exercise}
# :label: ex-11-predicted
# In real use you cannot know which explanations are the worst, but you know which are *predicted* to be.
# The predictions are in `result.similarity`. Measure `baseline`'s coverage in the tenth of Abalone's
# test rows with the lowest predictions.
#
# Then try `knn_std` of [Chapter 10](10_open_choices.py#which-knn), which calls a row hard if its
# neighbours' similarities vary. Does it cover that tenth better, and at what width?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** `knn_std` covers these rows better, by giving them wider intervals. We can pick this group
# without knowing the true similarities. So a good difficulty can recognise it too, and move width to it
# from the easy rows.
#
# In the code, `evaluate` computes the reference values of some rows, and measures their intervals.

# %% tags=["solution"]
doubtful = result.similarity <= np.quantile(result.similarity, 0.1)
for method in ["baseline", "knn_std"]:
    found = explainer.with_method(method).evaluate(splits.test[doubtful])
    print(f"{method:9}coverage {found.coverage:.1%}, width {found.mean_width:.2f}")

# %% [markdown]
# :::{exercise}
# :label: ex-11-perfect
# Show that even perfect intervals cover less among the worst rows. Generate many predictions and, for
# each, an independent error. Let both be normal, with mean 0 and variance 1, and let the truth be their
# sum. The interval is the prediction $\pm 1.96$, which holds 95% of such errors.
#
# What is the coverage in the tenth with the lowest truth? And in the tenth with the lowest prediction?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** These intervals cover 95% whatever the prediction is, so choosing rows by the prediction
# changes nothing. Choosing them by the truth favours rows with a large negative error, and those are the
# rows that the intervals miss.

# %% tags=["solution"]
prediction, error = np.random.default_rng(0).standard_normal((2, 100_000))
truth = prediction + error
is_covered = abs(error) <= 1.96
for name, value in {"truth": truth, "prediction": prediction}.items():
    in_lowest_tenth = value <= np.quantile(value, 0.1)
    print(f"Lowest tenth by {name}: {is_covered[in_lowest_tenth].mean():.1%}")
