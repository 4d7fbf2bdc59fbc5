# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Results: the paper's table, again
#
# One dataset cannot say which {term}`difficulty` function is best, so {cite:t}`alkhatib2024` ran
# their five methods on twenty. Their Table 1 gives the mean {term}`width` of the intervals, and two
# statistical tests say which differences are too large to be luck. If we run the experiment again, with our own
# code, do we get the same table?
#
# This chapter and the next three need only [the whole method on one page](one_page.py).
#
# :::{admonition} Objectives
# :class: tip
# In about 30 minutes, you will learn to:
#
# - read our Table 1 beside the published one, and tell where each row comes from;
# - measure how well two tables of widths agree;
# - compare methods over many datasets with the Friedman and Nemenyi tests;
# - read a critical-difference diagram.
# :::
#
# ## The experiment
#
# Each dataset goes through the steps of [the whole method](one_page.py). Its training rows fit the
# {term}`black box`, {term}`FastSHAP` and the {term}`similarity regressor`. Its
# {term}`calibration rows` size the intervals for a {term}`confidence` of 95%. On its test rows, we
# measure how wide the intervals are and how often they hold the true similarity.
#
# The paper's five methods give the same explanations and the same predicted similarities. They differ only
# in which rows they call hard, and so give wider intervals. [Chapter 7](07_difficulty.py) has their formulas.
#
# | Method | The rows that it calls hard |
# |---|---|
# | `baseline` | None, since it treats all rows alike |
# | `knn` | Those far from the nearest training rows |
# | `prob_diff` | Those whose fast values suggest a probability far from the model's |
# | `exp_prob` | Those whose fast values add up to nearly zero |
# | `sim_to_null` | Those whose explanation is unlike that of a row with every feature masked |
#
# Here is the whole experiment for one dataset. It makes Abalone's line of the table.

# %%
import numpy as np
import pandas as pd

from cpshap.difficulty import PAPER_METHODS
from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.method import Method

splits, model = prepare("abalone", seed=0)
game = masking_game(model, splits.train, baseline=0.0)
fitted = Method(game, seed=0).fit(splits.train)
abalone = {}
for difficulty in PAPER_METHODS:
    found = fitted.calibrate(splits.calibration, difficulty).explain(splits.test)
    abalone[difficulty] = np.mean(found.upper - found.lower)
print(pd.Series(abalone).round(3).to_string())

# %% [markdown]
# The paper reports one run, and our table shows one too, with {term}`seed` 0.
# [Chapter 9](09_verdicts.py) compares the seeds.
#
# Most of the datasets have to be downloaded. When this book is *built*, which means that all its code
# is run to make these pages, the experiment runs on each dataset that is on the machine. The other
# results come from the {term}`recorded run`, or *the record*: the same experiment, which we ran earlier
# with several seeds and stored with the book's source.

# %%
from scipy import stats

from cpshap.experiment import record
from cpshap.report import paper, statistics, verdicts
from cpshap.report.checks import agree

published = paper.table1()
results = record.table("results", fresh_draw=True)
# The record also has Higgs, a dataset that is not in the paper's table.
results = results.query("seed == 0 and dataset != 'higgs'")
results = results[results.method.isin(published.columns)]
widths = paper.like_table1(results)  # datasets by methods
theirs = published.loc[widths.index]  # the paper's, on the same datasets
agree(pd.Series(abalone), widths.loc["abalone"], tolerance=1e-4)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, offer, say, show, table, use_book_style

use_book_style()


def spaced(name):  # so that a long name can wrap
    return name.replace("28_6", "28.6").replace("_", " ")


by_dataset = results.groupby("dataset")
origin = by_dataset.origin.first().reindex(published.index).fillna("missing")
missing = ", ".join(map(spaced, origin.index[origin == "missing"]))
notes = [
    f"Of the paper's {len(published)} datasets, this build computed "
    f"{origin.str.startswith('computed').sum()} and took {(origin == 'recorded').sum() or 'none'} "
    "from the record."
]
if missing:
    notes.append(
        f"We lack {missing}. To compare like with like, we leave it out when we "
        "compute statistics from the paper's table too."
    )
notes.append(
    "[About this build](build_info.py#this-build-against-the-record) checks the build against "
    "the record, and the page on [the datasets](datasets.py) says how to get more."
)
if origin.str.contains("fresh").any():
    notes.append(
        "Waveform is a [fresh draw](09_verdicts.py#every-deviation-from-the-paper) here, so the "
        "next chapters' numbers for seed 0 differ a little, which can be enough to change the winner."
    )
say(" ".join(notes))

# %% [markdown]
# ## Table 1
#
# Each column is a method, and each number is the mean width of its intervals on a dataset's test rows.
# Smaller is better. Each dataset has two lines. The first is ours, labelled *computed* or *recorded*
# by where it came from, and the second is the paper's. The narrowest of each line is in bold. Ours
# are compared before rounding, so of two that look equal, only one may be bold.

# %% tags=["hide-input"]
lines = {}
for name in published.index:
    lines[name, origin[name]] = widths.reindex(published.index).loc[name]
    lines[name, "paper"] = published.loc[name]
both = pd.DataFrame(lines).T.rename(index=spaced, level=0)
table(both, bold=both.eq(both.min(axis=1), axis=0))

paper_width = published.reset_index().melt("dataset", None, "method", "paper_width")
rows = results.rename(columns={"mean_width": "width"}).merge(paper_width, "right")
columns = ["dataset", "method", "width", "paper_width", "coverage", "origin"]
text = rows[columns].fillna({"origin": "missing"}).round(6).to_csv(index=False)
say(f"The same table, with coverage, as a file: {offer('table1.csv', text)}.")

# %% [markdown]
# A narrow interval is worth nothing if it misses, so we add a table that the paper does not have.
# Under each method's name is its {term}`coverage`: the share of test rows whose interval holds the
# true similarity. Each should be near 0.95.
#
# The column *Cosine* says how good the fast explanations themselves are. It is the mean
# {term}`cosine similarity` between FastSHAP's values and the true {term}`reference values`, and is the
# same for all five methods.

# %% tags=["hide-input"]
ours = results.pivot(index="dataset", columns="method", values="coverage")
ours = ours.assign(Cosine=by_dataset.mean_cosine.first())
ours = ours.loc[widths.index, ["Cosine", *widths]]
table(ours.rename(spaced).rename_axis(index=None, columns=None), {"Cosine": 2})

# %% tags=["remove-input"]
coverage = results.groupby("method").coverage.mean()
say(
    "Averaged over the datasets, coverage lies between "
    f"{coverage.min():.3f} and {coverage.max():.3f} for every "
    f"method, against a target of 0.95. Single results run from {results.coverage.min():.3f} to "
    f"{results.coverage.max():.3f}: [Chapter 6](06_conformal.py) shows why one split scatters.\n\n"
    f"The mean cosine runs from {ours.Cosine.min():z.2f} on {ours.Cosine.idxmin()} to "
    f"{ours.Cosine.max():.2f} on {ours.Cosine.idxmax()}. Table 1 cannot show this, "
    "and [Chapter 11](11_what_the_table_hides.py) takes up that point."
)

# %% [markdown]
# ## How close are we?
#
# We cannot expect the same digits, since our random splits and our networks are not the authors'.
# We can ask two looser questions. Are our widths of the same size? And are they wide on the same
# datasets? We ask both of the `baseline` column. So that one lucky run does not decide the answers,
# here we average each of our widths over all the seeds of the record.
#
# For size, take the ratio of our width $W_e$ to the paper's $W'_e$ on each dataset $e$. An ordinary
# mean of ratios would mislead: "twice as wide" and "half as wide" should cancel, but 2 and 0.5
# average to 1.25. Their logarithms do cancel. So we average the logarithms over the $D$ datasets, and
# then undo the logarithm. The result is called the *geometric mean*:
#
# $$
# \text{size} = \exp\Bigl(\frac{1}{D}\sum_{e=1}^{D} \log \frac{W_e}{W'_e}\Bigr).
# $$ (eq-08-ratio)
#
# A size of 1 means that our widths are, on the whole, as large as the paper's.
#
# For the second question, put the datasets in order of width, once by our column and once by the
# paper's. The {term}`Spearman correlation` compares the two orders. It
# is 1 if they are the same, and near 0 if they are unrelated.

# %%
seeds = verdicts.evidence(recompute=False)  # the record, with all its seeds
W = paper.like_table1(seeds).baseline  # averaged over the seeds
W_paper = published.baseline[W.index]
size = np.exp(np.log(W / W_paper).mean())
order = W.rank().corr(W_paper.rank())
print(f"Size {size:.2f}, correlation {order:.2f}")

# %% [markdown]
# The figure shows the same comparison, with a dot for each dataset. A dot on the diagonal line is a
# perfect match, and a dot above it is a dataset where our intervals are wider. Both axes are
# logarithmic, so equal distances from the line mean equal ratios.

# %% tags=["hide-input"]
ratio = W / W_paper
ends = np.array([0.7, 1.4]) * np.percentile([W, W_paper], [0, 100])
fig, ax = plt.subplots(figsize=(6.4, 4.2))
ax.fill_between(ends, ends / 2, ends * 2, color="#EEEEEE", label="Within a factor of 2")
ax.plot(ends, ends, color=COLOURS["neutral"], linewidth=1)
ax.scatter(W_paper, W, 45, COLOURS["baseline"], zorder=3)
for name, shift in [(ratio.idxmax(), (-12, 9)), (ratio.idxmin(), (7, -4))]:
    ax.annotate(name, (W_paper[name], W[name]), shift, textcoords="offset points")
ticks = [0.02, 0.05, 0.1, 0.2, 0.5]
ax.set(
    xscale="log", yscale="log", xlabel="The paper's mean width", ylabel="Our mean width"
)
ax.set_xticks(ticks, map(str, ticks))
ax.set_yticks(ticks, map(str, ticks))
ax.set(xlim=ends, ylim=ends)
ax.minorticks_off()
ax.legend(loc="lower right")
show(
    "fig-widths-against-paper",
    caption="The `baseline` width of each dataset, ours against the paper's. Ours are "
    "averaged over seeds, so they differ from the one run of our Table 1. In the grey band, "
    "neither is more than twice the other. The dots furthest above and below the line are named.",
    alt="A scatter plot of our widths against the paper's, with a diagonal line in a grey band.",
)

# %% tags=["remove-input"]
say(
    f"**Our `baseline` widths are {size:.2f} times the paper's,** and the two orders of the "
    f"datasets have a correlation of {order:.2f}. But on single datasets the ratio runs from "
    f"{ratio.min():.2f} to {ratio.max():.2f}. The tables agree as a whole, and not number by number."
)

# %% [markdown]
# The paper's own question is how much width a difficulty saves. For that, go back to Table 1 and
# divide each width by the `baseline` width on the same line. A ratio of 0.90 means intervals that are
# 10% narrower than `baseline`'s.
#
# The next table sums up each method's ratios over the datasets in two ways. *Mean* is their geometric
# mean. *Median* is the middle ratio, which a few unusual datasets cannot sway.

# %% tags=["hide-input"]
gains = {}
for name, frame in {"Ours": widths, "Paper": theirs}.items():
    gains[f"{name}, mean"] = statistics.width_ratios(frame)
    gains[f"{name}, median"] = frame.div(frame.baseline, axis=0).median()
gains = pd.DataFrame(gains).drop("baseline")
table(gains.rename_axis("Width over baseline's"), digits=2)
means = gains[["Ours, mean", "Paper, mean"]]
best, worst = (
    [f"`{name}` at {means.loc[name, column]:.2f}" for column, name in names.items()]
    for names in (means.idxmin(), means.idxmax())
)
say(
    f"By the mean, the best method is {best[0]} for us, and {best[1]} for the paper. The worst is "
    f"{worst[0]} for us, and {worst[1]} for the paper. So a good difficulty saves a little width, "
    "and one that does not follow the real error costs a lot."
)

# %% [markdown]
# ## Do the methods differ?
#
# Some method has to come first, even if all five are equally good. To rule out luck, the paper
# uses two tests that {cite:t}`demsar2006` recommends.
#
# Both start by turning widths into *ranks*. On each dataset, the narrowest method gets rank 1 and the
# widest gets rank 5. Methods that tie share their places: two that tie for first both get 1.5. Every
# dataset then has an equal vote, whatever the size of its widths.
#
# A method's *mean rank* is the average of its ranks over the datasets. It would be 1 for a method that
# always wins, and 5 for one that always loses. Here are ours and the paper's.

# %%
ranks = widths.rank(axis=1)
mean_ranks = ranks.mean()
pd.DataFrame({"Ours": mean_ranks, "Paper": theirs.rank(axis=1).mean()}).round(2)

# %% [markdown]
# If the $M = 5$ methods were equally good, each dataset would rank them at random. The mean rank $R_u$
# of every method $u$ would then be near the middle rank, $\bar R = (M + 1)/2 = 3$. The
# {term}`Friedman test` {cite:p}`friedman1937` adds up the squared distances from the middle, and scales
# the sum to give one number, its *statistic* $\chi^2$ ("chi squared"):
#
# $$
# \chi^2 = \frac{M - 1}{M} \cdot \frac{D}{V} \sum_{u=1}^{M} (R_u - \bar R)^2 .
# $$ (eq-08-friedman)
#
# Here $V$ is the variance of all the ranks in the table. Without ties it is the variance of the numbers
# 1 to 5, which is 2. A mean of $D$ random ranks has variance $V/D$, so the factor $D/V$ measures each
# squared distance against what luck would give. The mean ranks always add up to the same total, so
# only $M - 1$ of them are free to move. The factor $(M - 1)/M$ allows for that.
#
# How large can luck make $\chi^2$? With random ranks, it is distributed nearly as a sum of $M - 1$
# squared standard normal numbers (normal, with mean 0 and variance 1), so it is about 4 on average.
# That is called the *chi-squared distribution with $M - 1$ degrees of freedom*.
#
# The *p-value* is the chance that random ranks give a statistic at least as large as ours. If it is
# below 0.05, luck is a poor explanation, and we call the difference *significant*. In SciPy, `sf`
# gives the chance of exceeding a value.

# %%
D, M = ranks.shape
spread = ((mean_ranks - (M + 1) / 2) ** 2).sum()
chi_squared = (M - 1) / M * D / ranks.to_numpy().var() * spread
p_value = stats.chi2.sf(chi_squared, M - 1)

agree([chi_squared, p_value], statistics.friedman(widths))

# %% tags=["remove-input"]
their_test = statistics.friedman(theirs)


def in_words(chance):
    return "below one in a million" if chance < 1e-6 else f"of {chance:.6f}"


say(
    f"We get $\\chi^2 = {chi_squared:.1f}$, with a p-value {in_words(p_value)}, so the methods "
    f"{'differ significantly' if p_value < 0.05 else 'do not differ significantly'}. The paper's "
    f"table gives $\\chi^2 = {their_test.statistic:.1f}$, with a p-value "
    f"{in_words(their_test.p_value)}."
)

# %% [markdown]
# ## Which methods differ?
#
# The Friedman test does not say which methods stand out. We could test each pair, but five methods
# make ten pairs. If each test raises a false alarm 5% of the time, the chance that at least one does
# is far above 5%.
#
# The {term}`Nemenyi test` {cite:p}`nemenyi1963` allows for that. Imagine $M$ equally good methods, and
# look at the gap between the best and the worst of their mean ranks. The {term}`critical difference`,
# CD, is the gap that luck exceeds only 5% of the time:
#
# $$
# \mathrm{CD} = Q \sqrt{\frac{M (M + 1)}{12 D}}.
# $$ (eq-08-critical)
#
# The square root is the scale on which luck moves mean ranks apart, and it shrinks as datasets are
# added. It is $\sqrt{V/D}$, made a little larger because one method's gain in rank is another's loss.
# $Q$ says how many such units apart the best and the worst can fall. Draw $M$ standard normal numbers,
# and subtract the smallest from the largest: $Q$ is the value that this stays below 95% of the time.
# SciPy has it under the name `studentized_range`. There `ppf` gives a quantile, and `np.inf` says
# that the numbers' variance is known and not estimated.
#
# Two methods differ significantly when their mean ranks are more than CD apart.

# %%
Q = stats.studentized_range.ppf(0.95, M, np.inf)
critical = Q * np.sqrt(M * (M + 1) / (12 * D))
print(f"Critical difference: {critical:.2f}")
agree(critical, statistics.critical_difference(widths))

# %% [markdown]
# A *critical-difference diagram* shows all ten comparisons at once. Its axis is the mean rank, so the
# best method is on the left. Each method is a dot on that axis, with a line that leads to its name.
# The ruler underneath is one critical difference long. A thick black bar joins methods that are
# closer together than that. A bar does not say that two methods are equal. It says that these datasets
# are too few to tell them apart, so their order may be luck.

# %% tags=["hide-input"]
from scikit_posthocs import critical_difference_diagram

fig, axes = plt.subplots(2, figsize=(6.4, 6.2))
fig.get_layout_engine().set(hspace=0.08)
for ax, title, frame in zip(
    axes, ["Ours", "The paper's"], [widths, theirs], strict=True
):
    drawn = critical_difference_diagram(
        statistics.mean_ranks(frame),
        statistics.nemenyi(frame),
        ax=ax,
        label_fmt_left="{label} {rank:.2f} ",
        label_fmt_right=" {rank:.2f} {label}",
        color_palette={method: COLOURS[method] for method in frame},
        marker_props={"s": 45, "clip_on": False},
        crossbar_props={"linewidth": 4, "solid_capstyle": "round"},
        text_h_margin=0.25,
    )
    plt.setp(drawn["labels"], color="black")
    ruler = ax.get_ylim()[0] - 0.9
    ax.plot([1, 1 + critical], [ruler, ruler], "k|-", linewidth=1, markersize=8)
    ax.text(1 + critical, ruler, f"  critical difference {critical:.2f}", va="center")
    ax.spines["top"].set(visible=True, bounds=(1, M))
    ax.set(xticks=range(1, M + 1), xlim=(0.75, M + 0.25), ylim=(ruler - 0.4, 0))
    ax.set_title(f"{title}: mean rank over {D} datasets", loc="center", weight="bold")
show(
    "fig-critical-difference",
    caption="Our mean ranks and the paper's, on the same datasets. A thick bar joins methods "
    "that the Nemenyi test cannot tell apart.",
    alt="Two rank axes from 1 to 5, ours above the paper's. From best to worst, our order is "
    f"{', '.join(mean_ranks.sort_values().index)}. The paper's is "
    f"{', '.join(statistics.mean_ranks(theirs).sort_values().index)}.",
)


# %% tags=["remove-input"]
def reading(frame):
    first = statistics.mean_ranks(frame).idxmin()
    beaten = [
        f"`{name}`" for name, p in statistics.nemenyi(frame)[first].items() if p < 0.05
    ]
    return f"`{first}` ranks first, and the test separates it from {' and '.join(beaten) or 'none'}"


say(f"In the paper's table, {reading(theirs)}. In ours, {reading(widths)}.")

# %% [markdown]
# ## Limits
#
# - Ranks ignore size. A win by 0.001 counts as much as a win by 0.5, so read the diagram together
#   with the width ratios.
# - The tests assume that the datasets were drawn at random from the problems that you care about. But
#   they are a chosen collection, and some are related: jm1, mc1 and pc2 all describe software defects.
# - The Nemenyi test's view of two methods depends on which others are in the table. Add a method
#   that falls between the two, and their ranks move further apart.
#
# ## Summary
#
# - Our widths are of the paper's size, and wide on the same datasets. Single numbers differ.
# - The Friedman test asks whether any methods differ, and the Nemenyi test asks which. Both use only
#   ranks.
# - This is one seed, and methods that are close can change places when the seed changes.
#   [Chapter 9](09_verdicts.py) asks which of the paper's claims survive that.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

lowest = results.loc[results.coverage.idxmin()]
quiz(
    Question(
        ask="In Table 1, one dataset has much narrower intervals than another. "
        "What does that tell you about the first dataset?",
        right="Its similarities are predicted more precisely.",
        because="A width comes mainly from the regressor's errors. It does not say whether the "
        "similarities are high or low.",
        wrong={
            "Its fast explanations are closer to the true values.": "They may be, but the "
            "width cannot show it. A narrow interval can lie around a low similarity.",
            "Its intervals miss the true similarity more often.": "Every dataset is "
            "calibrated for the same 95%, however wide its intervals have to be.",
        },
    ),
    Question(
        ask=f"Our lowest coverage is {lowest.coverage:.1%}, on {spaced(lowest.dataset)}, "
        "where we asked for 95%. What is the likeliest reason?",
        right="The luck of one split.",
        because="The theorem is about the average over calibration and test rows. Among "
        f"the {len(results)} pairs of a dataset and a method, many should fall a little short.",
        wrong={
            "A bug, since the theorem promises at least 95% every time.": "It promises 95% "
            "on average over splits. We measured one split, with a limited number of rows.",
            "The regressor is poor on that dataset.": "The theorem holds for "
            "any regressor. A poor one makes the intervals wide, and still they cover.",
        },
    ),
    Question(
        ask="The Friedman test gives a tiny p-value. What may you conclude?",
        right="The five methods are not all equally good.",
        because="Random ranks would hardly ever put the mean ranks so far from the middle. "
        "The test says no more than that.",
        wrong={
            "The method with the best mean rank beats each of the others.": "One or two "
            "poor methods are enough to make the p-value tiny. Pairs need the Nemenyi test.",
            "The differences in width are large.": "The test sees only ranks. A method "
            "that always loses by 0.001 gives a tiny p-value too.",
        },
    ),
    Question(
        ask="In a critical-difference diagram, a thick bar joins two methods. "
        "What does it mean?",
        right="These datasets cannot tell the two apart.",
        because="Their mean ranks are less than the critical difference apart. With more "
        "datasets, the same gap could become significant.",
        wrong={
            "The test has shown that the two are equally good.": "Failing to find a "
            "difference does not show that there is none. The datasets may be too few.",
            "The two give nearly the same width on every dataset.": "Each could win by "
            "far on half of the datasets, and their mean ranks would be the same.",
            "The one on the left is significantly better.": "That holds for methods that "
            "no bar joins. Under a bar, the order may be luck.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-08-datasets
# In the paper's whole table, the mean ranks of `exp_prob` and `baseline` are 0.4 apart. If that gap stayed
# the same, how many datasets would the Nemenyi test need to call it significant?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Set CD to 0.4 in {eq}`eq-08-critical`, square both sides and solve for $D$. The answer
# is large, because halving the critical difference takes four times as many datasets.

# %% tags=["solution"]
needed = np.ceil(Q**2 * M * (M + 1) / (12 * 0.4**2))
print(f"It would need {needed:.0f} datasets.")

# %% [markdown]
# :::{exercise}
# :label: ex-08-shuffle
# The Friedman statistic follows the chi-squared distribution only roughly. Check how well: shuffle the ranks within each dataset
# 10,000 times, so that no method is better than another, and count how often the test finds a
# significant difference.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** A test at 0.05 should raise a false alarm about 5% of the time.

# %% tags=["solution"]
copies = np.tile(ranks, (10_000, 1, 1))  # copies by datasets by methods
shuffled = np.random.default_rng(0).permuted(copies, axis=2)
spreads = ((shuffled.mean(axis=1) - (M + 1) / 2) ** 2).sum(axis=1)
by_chance = (M - 1) / M * D / ranks.to_numpy().var() * spreads

print(f"False alarms: {np.mean(stats.chi2.sf(by_chance, M - 1) < 0.05):.1%}")
print(f"Largest statistic by chance: {by_chance.max():.1f}")
print(f"Our statistic: {chi_squared:.1f}")

# %% [markdown]
# :::{exercise}
# :label: ex-08-wilcoxon
# Suppose that you had cared only about `exp_prob` and `baseline` from the start. For two methods,
# {cite:t}`demsar2006` recommends the *Wilcoxon signed-rank test*, `scipy.stats.wilcoxon`. It takes a
# difference for each dataset, ranks the differences by size, and asks whether the positive or the
# negative ones hold more of the high ranks than luck would give. Apply it to the logarithm of
# `exp_prob`'s width over `baseline`'s, in our table and in the paper's. Does it agree with the Nemenyi
# test, whose p-value for each pair is in `statistics.nemenyi(widths)`?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** It need not. The Wilcoxon test looks at one pair, so it makes no allowance for false
# alarms among the other nine, and it can detect a small gain that is steady. It is fair only if you
# chose the pair before you saw the table.
#
# Below, *Width ratio* is the geometric mean of `exp_prob`'s width over `baseline`'s. A test finds a
# difference where its p-value is under 0.05.

# %% tags=["solution"]
answers = {}
for label, frame in {"Ours": widths, "Paper": theirs}.items():
    log_ratio = np.log(frame.exp_prob / frame.baseline)
    nemenyi = statistics.nemenyi(frame)
    answers[label] = {
        "Width ratio": np.exp(log_ratio.mean()),
        "Wilcoxon p-value": stats.wilcoxon(log_ratio[log_ratio != 0]).pvalue,
        "Nemenyi p-value": nemenyi.loc["exp_prob", "baseline"],
    }
print(pd.DataFrame(answers).T.round(3))
