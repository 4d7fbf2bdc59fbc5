# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Verdicts: which claims hold?
#
# [Chapter 8](08_results.py) found that our table of widths looks much like the paper's. But two tables
# can look alike and still support different conclusions, and that was only one run. So we now take the
# claims of {cite:t}`alkhatib2024` one at a time. Would someone who had only our results have made the
# same claim, whichever seed they happened to use?
#
# :::{admonition} Objectives
# :class: tip
# In about 30 minutes, you will learn to:
#
# - turn a claim into a rule that code can check;
# - say what a check of coverage can show, and what it cannot;
# - name the ways in which our experiment differs from the paper's.
# :::
#
# For each claim we write a *rule*: a test that a set of results either passes or fails. The results are
# those of Chapter 8's experiment with the {term}`seeds <seed>` 0, 1, 2 and so on, which were fixed in
# advance. Runs that this build did not compute come from the {term}`recorded run`.

# %%
import numpy as np
import pandas as pd

from cpshap.report import paper, statistics, verdicts

results = verdicts.evidence()  # a row for each dataset, seed and method
summary = verdicts.verdict_table(results)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()


def span(values, form="z.2f"):
    """The range of the values, in words."""
    low = format(min(values), form)
    high = format(max(values), form)
    return low if low == high else f"{low} to {high}"


def verdict(claim):
    return f"**Claim {claim}: {summary.verdict[claim]}.**"


# %% [markdown]
# ## The verdicts
#
# The paper compares five *methods*, each with its own {term}`difficulty`. We repeated its experiment with
# several *seeds*, each a complete run with its own random split of the rows.

# %% tags=["remove-input"]
CLAIMS = {
    1: "Fast approximations of Shapley values are not always accurate",
    2: "The 95% intervals hold an explanation's true quality as often as they promise",
    3: "Of the paper's five methods, {term}`exp_prob` ranks first for narrow intervals",
    4: "{term}`baseline`, the method that treats all rows alike, ranks second",
    5: "The five methods' widths differ by more than luck",
    6: "`exp_prob` beats {term}`prob_diff` and {term}`sim_to_null` by more than luck, but not "
    "`baseline` or {term}`knn`",
    7: "The intervals are tight enough to accept or reject an explanation",
}
SECTION_OF_CLAIM = {
    1: "accuracy",
    2: "coverage",
    3: "first-and-second-place",
    4: "first-and-second-place",
    5: "the-two-tests",
    6: "the-two-tests",
    7: "accept-or-reject",
}
lines = ["| The authors' claim | Our verdict | Holds for |", "|---|---|---|"]
for number, row in summary.iterrows():
    source = " (from their talk)" if row.source == "talk" else ""
    link = f"[{row.verdict}](#{SECTION_OF_CLAIM[number]})"
    lines.append(f"| {number}. {CLAIMS[number]}{source} | {link} | {row.holds_for} |")
say("\n".join(lines))

# %% [markdown]
# *Holds for* counts the seeds or datasets that bear the claim out.
#
# - **Reproduced** means that the claim holds every time, **partly reproduced** that it holds sometimes,
#   and **not reproduced** that it never holds.
# - **Cannot be decided here** means that we lack some of the paper's datasets, and that without them the
#   claim fails even in the paper's own table.
#
# Each verdict links to the section that has its rule and its evidence.
#
# ## Accuracy
#
# Claim 1 says that fast approximations are not always accurate, which is the reason to want intervals
# at all. **It comes from the authors' conference talk on the paper, and not from the paper itself.**
# The talk has a table of FastSHAP's accuracy on ten datasets.
#
# The talk does not name its measure of accuracy, but the same ten numbers appear in
# {cite:t}`alkhatib2023ffshap`. There they are the {term}`Spearman correlation` between FastSHAP's values
# and the {term}`reference values`. So in this section, a dataset's *accuracy* is that correlation,
# averaged over its test rows.
#
# One detail differs from [Chapter 4](04_how_wrong.py). The authors' earlier code explains the
# probabilities of both classes, and ranks the two sets of values as one list. We do the same. The two
# probabilities add up to 1, so we take class 0's values to be the negatives of class 1's.
#
# **Our rule** has two parts, and a seed must pass both.
#
# - FastSHAP is inaccurate somewhere: at least one of our accuracies is under 0.5.
# - It is inaccurate on about the same datasets as in the talk. We put the datasets in order of our
#   accuracy, and in order of the talk's. The Spearman correlation of the two orders, which we call
#   their *agreement*, must be at least 0.7.

# %%
talk = paper.accuracy()
# The five methods share their explanations, so any one of them will do.
one_method = results[results.method == "baseline"]
accuracy = one_method.pivot_table("spearman", index="dataset", columns="seed")
accuracy = accuracy.reindex(talk.index)
agreement = accuracy.corrwith(talk, method="spearman")  # one for each seed

passes = (accuracy.min() < 0.5) & (agreement >= 0.7)
print("Seeds that pass:", *passes.index[passes])

# %% [markdown]
# In the figure, each line is a dataset. The black mark is the talk's accuracy, and each blue dot is
# ours for one seed.

# %% tags=["hide-input"]
order = talk.sort_values().index
fig, ax = plt.subplots(figsize=(6.4, 4))
ax.scatter(
    talk[order], order, marker="|", s=220, color=COLOURS["paper"], label="The talk"
)
for number, seed in enumerate(accuracy):
    label = "Ours, a dot for each seed" if number == 0 else None
    ax.plot(accuracy[seed][order], order, "o", c=COLOURS["knn"], alpha=0.5, label=label)
ax.axvline(0.5, color=COLOURS["neutral"], linestyle="--", linewidth=1)
ax.set(xlabel="Spearman correlation with the reference values", xlim=(None, 1))
ax.grid(axis="y")
fig.legend(loc="outside upper right", ncols=2)
show(
    "fig-accuracy-seeds",
    caption="FastSHAP's accuracy on the talk's datasets, sorted by the talk's figures. The rule "
    "asks that some of our dots lie left of the dashed line at 0.5, and that our dots move to "
    "the right as the talk's marks do.",
    alt="A dot plot of ten datasets, each with the published accuracy and ours for each seed.",
)
gaps = abs(accuracy.sub(talk, axis=0))
furthest = gaps.max(axis=1).idxmax()
say(
    f"{verdict(1)} Depending on the seed, our lowest accuracy is {span(accuracy.min())}, and the "
    f"agreement with the talk is {span(agreement)}.\n\n"
    f"A single accuracy can still be far from the talk's. The largest gap is on {furthest}, where "
    f"our seeds give {span(accuracy.loc[furthest].dropna())} and the talk gives "
    f"{talk[furthest]:.2f}."
)

# %% [markdown]
# ## Coverage
#
# Claim 2 says that the intervals hold the true similarity as often as they promise. The paper rests
# this on theory, {prf:ref}`thm-coverage`, and reports no measured {term}`coverage`. But a theorem does
# not protect us from a mistake in our code, so we measure it. **Our rule** is that a seed must pass
# the first of the next two checks, and also the second if the record has resplits for that seed.
#
# ### On the test rows
#
# The test rows took no part in training or calibration. If a mistake in any step has spoiled the
# guarantee, their coverage can show it.
#
# We cannot demand 95% exactly, because one split is lucky and another is not.
# [Chapter 6](06_conformal.py#one-split-is-one-draw) showed how much luck to expect: the number of
# covered test rows has a *Beta-binomial* distribution, which depends only on how many
# {term}`calibration rows` and test rows there are. Tied scores can only raise that number.
#
# So we ask whether a coverage is too low to be bad luck. We have hundreds of results, one for each
# dataset, method and seed. Among so many, some are sure to be unlucky at the usual level of 5%. We
# therefore fail a result only if luck would give so low a coverage less than 0.005% of the time. The
# first exercise shows why we chose that level.

# %%
published = paper.table1()
in_table = results[results.dataset.isin(published.index)]  # without Higgs
coverage = in_table.coverage.round(6)  # the record keeps six digits


def bound(chance):
    """For each result, the coverage that luck falls below with this chance."""
    sizes = in_table.n_calibration, in_table.n_test
    return statistics.coverage_quantile(chance, *sizes).round(6)


failed = coverage < bound(0.00005)
print(f"{failed.sum()} of {len(in_table)} results fail")

# %% [markdown]
# The figure has a dot for each result. The grey funnel is where theory expects about 95% of the dots.
# It narrows to the right, because luck matters less on a larger dataset.

# %% tags=["hide-input"]
sizes = np.geomspace(0.9 * in_table.n_test.min(), 1.1 * in_table.n_test.max(), 20)
sizes = sizes.astype(int)
funnel_bottom = statistics.coverage_quantile(0.025, sizes, sizes)
funnel_top = statistics.coverage_quantile(0.975, sizes, sizes)
lowest_allowed = statistics.coverage_quantile(0.00005, sizes, sizes)

fig, ax = plt.subplots(figsize=(6.4, 3.6))
ax.fill_between(sizes, funnel_bottom, funnel_top, color="#E6E6E6")
ax.plot(sizes, lowest_allowed, "--", color=COLOURS["paper"], linewidth=1)
ax.plot(in_table.n_test, coverage, ".", color=COLOURS["knn"], alpha=0.4)
ax.set(xscale="log", xlabel="Test rows", ylabel="Coverage on the test rows")
ax.set_xticks([1000, 2000, 4000, 8000], ["1,000", "2,000", "4,000", "8,000"])
ax.minorticks_off()
inside = coverage.between(bound(0.025), bound(0.975)).mean()
show(
    "fig-coverage-by-size",
    caption=f"The coverage of each dataset, method and seed. The grey funnel holds {inside:.1%} of "
    "the dots. A dot under the dashed line would fail our check.",
    alt="Dots scattered about 0.95, within a funnel that narrows as test rows increase.",
)

# %% [markdown]
# ### Over resplits
#
# The first check allows for so much luck that a small mistake could pass. To average the luck away,
# we use {term}`resplits <resplit>`: pool the calibration and test rows, shuffle them,
# and deal them out again. The record has 200 resplits for each result of seeds 0 to 2.
#
# Theory says that the mean coverage over resplits is $r / (n + 1)$, where $n$ is the number of
# calibration rows and the margin comes from the $r$-th smallest score. Our mean must be within four
# {term}`standard errors <standard error>` of that value. Where scores tie, it may also be higher.
#
# This check is sharper than the first, but [sees less](06_conformal.py#one-split-is-one-draw). It would catch a
# wrong $r$, but not calibration rows that had been used in training by mistake.

# %% tags=["remove-input"]
resplit = in_table.dropna(subset="resplit_coverage")
excess = resplit.resplit_coverage - resplit.expected_coverage
in_standard_errors = excess / resplit.resplit_error
without_ties = in_standard_errors[resplit.has_ties.eq(False)]
with_ties = in_standard_errors[resplit.has_ties.eq(True)]
say(
    f"{verdict(2)} On the test rows, the coverage averages {coverage.mean():.3f}. Over resplits, "
    f"the mean coverage differs from theory by {span(without_ties, '.1f')} standard errors where "
    f"no scores tie, and by {span(with_ties, '.1f')} where some do. A negative number is a "
    "coverage below theory."
)

# %% [markdown]
# ## First and second place
#
# The paper finds that `exp_prob` gives the narrowest intervals, "followed by the baseline". It
# compares methods by their [mean rank](08_results.py#do-the-methods-differ) over the datasets.
#
# **Our rules** are that `exp_prob` has the best mean rank (claim 3), and `baseline` the second best
# (claim 4). A place that is shared with another method does not count.

# %%
widths = {seed: paper.like_table1(run) for seed, run in in_table.groupby("seed")}
ranks = pd.DataFrame([statistics.mean_ranks(widths[seed]) for seed in widths])

places = ranks.rank(axis=1)  # seeds by methods
print("Seeds with exp_prob first:", sum(places.exp_prob == 1))
print("Seeds with baseline second:", sum(places.baseline == 2))

# %% [markdown]
# To compare like with like, we compute the paper's mean ranks from just the datasets that all our
# seeds have. In the figure they are the black marks, and each dot is our mean rank for one seed.

# %%
shared = pd.concat(widths, axis=1).dropna().index  # the datasets in every seed
their_ranks = statistics.mean_ranks(published.loc[shared])

# %% tags=["hide-input"]
order = their_ranks.sort_values().index
fig, ax = plt.subplots(figsize=(6.4, 3.4))
ax.plot(their_ranks[order], order, "k|", markersize=26, label="Paper, same datasets")
for place, method in enumerate(order):
    heights = place + np.linspace(-0.2, 0.2, len(ranks))
    ax.scatter(ranks[method], heights, color=COLOURS[method], alpha=0.8)
ax.set(xlabel="Mean rank (1 is narrowest)", xlim=(1, 5), ylim=(4.6, -0.6))
ax.legend(loc="upper right", markerscale=0.6)
show(
    "fig-ranks-by-seed",
    caption="Each method's mean rank, with a dot for each seed. Where two methods' dots cover the "
    "same range, a change of seed can reverse their order.",
    alt="A dot plot. Three methods overlap near rank 2, and two lie near rank 4.",
)

# %% tags=["remove-input"]
say(
    f"{verdict(3)} Averaged over the seeds, `exp_prob` has a mean rank of "
    f"{ranks.exp_prob.mean():.2f}, against {ranks.knn.mean():.2f} for `knn` and "
    f"{ranks.baseline.mean():.2f} for `baseline`. The three are close, and the authors do not "
    "claim that the differences between them are significant."
)
whole_table = statistics.mean_ranks(published)
second_place = (
    f"{verdict(4)} In the paper's whole table of {len(published)} datasets, `baseline` is ahead of "
    f"`knn` by only {whole_table.knn - whole_table.baseline:.3f} of a rank."
)
if len(shared) < len(published):
    second_place += (
        " Leave out Numerai28.6, which the record lacks, and the paper's own table puts `knn` "
        f"ahead, at {their_ranks.knn:.2f} against {their_ranks.baseline:.2f}. So even the paper's "
        "exact widths would fail our rule on these datasets, and our result cannot count against "
        "the claim."
    )
say(second_place)

# %% [markdown]
# ## The two tests
#
# Claims 5 and 6 are the conclusions of the paper's two statistical tests, which
# [Chapter 8](08_results.py#do-the-methods-differ) explained. **Our rules** are the same tests. As in the
# paper, a difference is *significant* if its p-value is below 0.05.
#
# - **Claim 5** holds if the {term}`Friedman test` finds a significant difference among the five methods.
# - **Claim 6** holds if the {term}`Nemenyi test` finds `exp_prob` significantly better than `prob_diff`
#   and `sim_to_null`, and finds no significant difference between `exp_prob` and `baseline` or `knn`.

# %%
tables = {"Paper": published.loc[shared]}
tables |= {f"Seed {seed}": widths[seed] for seed in widths}

nemenyi = {name: statistics.nemenyi(frame).exp_prob for name, frame in tables.items()}
p_values = pd.DataFrame(nemenyi).T.drop(columns="exp_prob")
p_values["Friedman"] = [statistics.friedman(frame).p_value for frame in tables.values()]

# %% [markdown]
# Each line below tests one table of widths: first the paper's, on our datasets, and then ours for each
# seed. The column *Friedman* is that test's p-value. Each other column is the Nemenyi p-value for
# `exp_prob` against the method that it names. Significant p-values are in bold.

# %% tags=["hide-input"]
shown = p_values.map(lambda p: f"{p:.3f}" if p >= 0.001 else "<0.001")
shown = shown[["Friedman", "sim_to_null", "prob_diff", "knn", "baseline"]]
table(shown.rename_axis("p-value"), bold=p_values < 0.05)

# %% tags=["remove-input"]
say(
    f"{verdict(5)} This does not show that any {{term}}`difficulty` function helps. The Friedman "
    "test would also find a difference if one method were much worse than the other four.\n\n"
    f"{verdict(6)} The second half of this claim is easy to overlook. `baseline` treats all rows "
    "alike, and the test cannot tell `exp_prob` from it. So, as the authors report, their test does "
    "not show that the best difficulty function is better than having none."
)

# %% [markdown]
# ## Accept or reject
#
# Claim 7 comes from the paper's abstract, which suggests that the intervals are tight enough for a user
# to trust or reject an explanation. The paper leaves the test of that to future work, so we have to make
# one up.
#
# Suppose that you need a {term}`cosine similarity` of at least 0.9, and call that your *threshold*. An
# interval that lies wholly above the threshold *accepts* its explanation. One that lies wholly below
# *rejects* it. In both cases the interval *decides*. An interval from 0.8 to 1 does not decide, because
# the truth could be on either side.
#
# **Our rule** is that claim 7 holds on a dataset if `exp_prob`'s intervals decide more than half of its
# test rows, at the threshold of 0.9. These results are recorded, for one seed. The record has other
# thresholds too, and the cell counts the datasets that would pass at each.

# %%
from cpshap.experiment import record

decisions = record.recorded("decisions").query("method == 'exp_prob'")
decisions = decisions.assign(decided=decisions.accepted + decisions.rejected)
passing = (decisions.decided > 0.5).groupby(decisions.threshold).sum()
passing.to_frame("Datasets that pass").T

# %% [markdown]
# So the answer depends on how good you need an explanation to be. The figure looks closer at the
# threshold of 0.9. Each bar is a dataset, and shows the shares of its test rows that are accepted and
# rejected. The rest of its rows are undecided.

# %% tags=["hide-input"]
at_threshold = decisions.query("threshold == 0.9").set_index("dataset")
at_threshold = at_threshold.sort_values("decided")
fig, ax = plt.subplots(figsize=(6.4, 5.2))
colours = [COLOURS["knn"], COLOURS["prob_diff"]]
at_threshold[["accepted", "rejected"]].plot.barh(
    stacked=True, ax=ax, color=colours, width=0.8
)
ax.axvline(0.5, color=COLOURS["paper"], linestyle="--", linewidth=1)
ax.set(xlim=(0, 1), xlabel="Share of test rows", ylabel="")
ax.legend(loc="lower right")
show(
    "fig-accept-or-reject",
    caption="What `exp_prob`'s intervals decide at a threshold of 0.9, in the recorded run. A "
    "dataset passes our rule if its bar crosses the dashed line.",
    alt="Stacked bars for each dataset, from almost empty to full. Most long bars are of one colour.",
)
mixed = at_threshold[at_threshold.bad.between(0.1, 0.9)]
say(
    f"{verdict(7)} The very longest bars are each nearly of one colour. They belong to datasets "
    "where nearly every explanation is good, or nearly every one is poor, so the decision is "
    "easy.\n\n"
    f"You need help most where good and poor explanations are mixed. On {len(mixed)} datasets, at "
    "least a tenth of the explanations are truly above the threshold, and at least a tenth are "
    f"below it. On the median one of these, the intervals decide only {mixed.decided.median():.0%} "
    "of the rows. [Chapter 14](14_when_to_stop.py) builds a method for just this decision."
)

# %% [markdown]
# ## Every deviation from the paper
#
# We wrote our own code from the published description, and had none of the authors' code for this
# paper. This list has every place where we know that we differ from them, or had to guess. Where a
# verdict is less than "reproduced", the cause may be here. The page
# [The paper, section by section](../book/paper.md) says where the book treats each part of the paper.

# %% tags=["remove-input"]
from cpshap import difficulty, fastshap
from cpshap.datasets import CATALOGUE
from cpshap.reference import Precision

precision = Precision()
inferred = sum(not entry.id_confirmed for entry in CATALOGUE.values())
in_chapter_8 = record.table("results", fresh_draw=True).query("seed == 0")
effect = "This build has the paper's copy."
if in_chapter_8.origin.str.contains("fresh").any():
    fresh = paper.like_table1(in_chapter_8)
    effect = (
        f"In this build, `{statistics.mean_ranks(fresh).idxmin()}` ranks first at seed 0 with the "
        f"fresh draw, and `{statistics.mean_ranks(widths[0]).idxmin()}` with the paper's copy. The "
        "Nemenyi p-value for `exp_prob` against `baseline` is "
        f"{statistics.nemenyi(fresh).exp_prob.baseline:.3f} with the first, and "
        f"{p_values.baseline['Seed 0']:.3f} with the second."
    )
say(f"""
**The data**

1. **Numerai28.6 is missing from the record.** A build that has downloaded it adds it, for the seeds
   that the build computes. Of Higgs, which only claim 1 uses, the record has part of the rows and
   three seeds.
2. **The record was made from [public copies](datasets.py) of the datasets.** The paper takes its data
   from the website OpenML, and we could not compare our copies with the files there. OpenML often
   has several versions of a dataset. For {inferred} datasets, we inferred the version from the name.
3. **Chapter 8 may use a fresh draw of Waveform.** That dataset is made by a formula with random
   noise. A build that lacks the paper's copy makes new rows by the same formula, for Chapter 8's tables.
   The verdicts always use the paper's copy. {effect}
4. **Every dataset is split into 60% training, 20% calibration and 20% test rows.** The rows are
   shuffled, and each part gets the same share of each class. The paper uses these sizes for most
   datasets, and does not give the sizes for the others.

**Where we do something else**

5. **The reference is exact for up to {precision.max_exact_features} features,** where each category
   of a categorical column counts as one feature. With more, it is {{term}}`KernelSHAP` with
   {{term}}`paired sampling`, in what [Chapter 3](03_approximating.py) calls the original form. The
   paper names the unbiased form of {{cite:t}}`covert2021`, and links to Covert's package. But that
   package's main function is the form that we use, and the authors' earlier code calls it for what it
   names "unbiased" values {{cite:p}}`alkhatib2023ffshap`, so this is probably no deviation. Both forms approach the same
   values as the sample grows.
6. **We chose how the reference samples, and when it stops.** Each size of coalition gets its share
   of the sample, and all rows use the same coalitions. The sample doubles until a row's values
   change by less than {precision.tolerance:.0%} of their length, or until it has
   {precision.max_coalitions:,} coalitions.
7. **The {{term}}`similarity regressor` uses [histogram boosting](05_predicting_error.py#gradient-boosting).**
   It has the paper's 600 trees, with scikit-learn's default depth and
   learning rate. The paper says only "gradient-boosting regressors".
8. **We add {difficulty.FLOOR:g} to `exp_prob`, `prob_diff` and `sim_to_null`** (the paper's Eqs. 18
   to 20), so that no difficulty is zero.

**Where the paper leaves a choice**

9. **The {{term}}`masking game` is played on the probability,** and not on the log-odds. Where a
   dataset lacks a number, we put in a zero before standardising. Both choices follow the authors'
   earlier code {{cite:p}}`alkhatib2023ffshap`.
10. **FastSHAP's network follows that code too.** It has two hidden layers of {fastshap.WIDTH} units,
    and its values are shifted to have the right sum. Ours explains class 1 alone, and learns from
    a fixed pool of {fastshap.POOL:,} coalitions. We set {fastshap.DEVELOPMENT_SHARE:.0%} of the
    training rows aside, and stop training when the loss on them no longer falls.
11. **Intervals are cut to $[-1, 1]$,** the range of a cosine.
12. **`knn` is the paper's Eq. 8,** with $k = {difficulty.K}$ neighbours and the constant
    $\\gamma = {difficulty.GAMMA:g}$. The paper says that it uses the distance to the neighbours, but
    not in which formula.
13. **`sim_to_null` follows the paper's Eq. 20,** although the paper's prose says the opposite.
14. **We give a cosine to explanations that are all zeros,** for which the formula has none. It is 1
    if both the fast and the reference values are all zeros, and 0 if only one of the two is.
""")

# %% [markdown]
# Two things are not on the list because the paper does specify them, in its Section 4.2. A masked
# feature is set to zero after standardising, and the null explanation $\phi_\text{null}$ is that of
# the row with every feature masked.
#
# [Chapter 10](10_open_choices.py) changes several of our choices, to see which of them matter.
#
# ## Limits
#
# - Our splits are random, so they say nothing about data that changes over time.
#   [Chapter 20](20_when_it_fails.py) looks at that case.
# - All the seeds use the same datasets. They show how a verdict depends on chance in the experiment,
#   and not how it would fare on other data.
# - A verdict is a coarse summary. The more seeds we run, the harder it is to pass every time. And the
#   cut-offs in the rules for claims 1, 2 and 7 are our own. So read the count and the evidence, as well
#   as the verdict.
# - We made two choices after seeing results. In cutting the intervals and in setting `knn`'s constant
#   $\gamma$, we took the option that came closer to the paper's table in early trials. That favours
#   agreement with the paper.
#
# ## Summary
#
# - The intervals cover as promised, but how often they let you accept or reject an explanation depends on
#   the dataset and the threshold.
# - `exp_prob`, `knn` and `baseline` are close, and one run cannot put them in order.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-09-four
# Our check on the test rows fails a result only if it is among the unluckiest 0.005%. Why not the
# usual 5%? Suppose that the code is right, and that we check 950 independent results. At each of the
# two levels, what is the chance that at least one result fails?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** At a level of 5%, one result passes with a chance of 0.95, so all of them pass with a
# chance of $0.95^{950}$. Correct code would nearly always fail somewhere. At 0.005%, it fails about one
# time in twenty, which is the usual rate of false alarms for a single test.

# %% tags=["solution"]
for level in (0.05, 0.00005):
    all_pass = (1 - level) ** 950
    print(f"Level {level:.3%}: at least one fails {1 - all_pass:.1%} of the time")

# %% [markdown]
# :::{exercise}
# :label: ex-09-bootstrap
# How firmly does the paper's own table support claims 3 and 4? Draw 20 of its datasets at random *with
# replacement*, so that a dataset may be drawn more than once, and compute the mean ranks. Do that 1,000
# times. How often is `exp_prob` first, and how often is `baseline` second?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Each draw imitates another collection of datasets like the paper's. So the two shares
# suggest how often even a faultless repeat of the experiment, on new datasets, would confirm each claim.

# %% tags=["solution"]
chosen = np.random.default_rng(0).integers(20, size=(1000, 20))
paper_ranks = published.rank(axis=1).to_numpy()  # datasets by methods
drawn_ranks = paper_ranks[chosen].mean(axis=1)  # draws by methods
drawn_places = pd.DataFrame(drawn_ranks, columns=published.columns).rank(axis=1)
print(f"exp_prob first: {np.mean(drawn_places.exp_prob == 1):.0%}")
print(f"baseline second: {np.mean(drawn_places.baseline == 2):.0%}")

# %% [markdown]
# :::{exercise}
# :label: ex-09-ourselves
# How well do we reproduce ourselves? `tables` holds the paper's widths and each seed's. Take the
# `baseline` column of each. Compute the Spearman correlation between each pair of seeds, and between
# each seed and the paper.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The correlations between our seeds are a yardstick. We cannot expect to agree with the
# paper better than we agree with our own reruns. The cell prints the lowest and the highest correlation
# of each kind.

# %% tags=["solution"]
columns = pd.DataFrame({name: frame.baseline for name, frame in tables.items()})
correlations = columns.corr("spearman")
with_paper = correlations["Paper"].drop("Paper")
between_seeds = correlations.drop(index="Paper", columns="Paper").to_numpy()
each_pair_once = np.triu_indices_from(between_seeds, 1)
between_seeds = between_seeds[each_pair_once]
print(f"Between seeds:  {between_seeds.min():.2f} to {between_seeds.max():.2f}")
print(f"With the paper: {with_paper.min():.2f} to {with_paper.max():.2f}")
