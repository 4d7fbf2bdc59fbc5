# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the open choices change
#
# No paper can state every detail. To run the experiment of {cite:t}`alkhatib2024`, we had to settle
# several that it leaves open, and another careful reader might have settled them differently. Would
# that reader have reached the same conclusions?
#
# :::{admonition} Objectives
# :class: tip
# In about 30 minutes, you will learn to:
#
# - test a conclusion by changing one choice at a time;
# - explain how cutting intervals, and adding a constant to a difficulty, change the widths;
# - weigh the evidence on which nearest-neighbour formula the paper used;
# - tell the choices that move the widths from those that move the ranking.
# :::
#
# ## One change at a time
#
# We go through seven choices. Each time we change that one choice, and keep all the others as they were.
#
# None of the choices threatens {term}`coverage`, because calibration works for any regressor and any
# positive {term}`difficulty`. What they can change is the {term}`width` of the intervals. Three claims
# of [Chapter 9](09_verdicts.py) depend on the widths, and we test them again:
#
# - **Claim 3:** `exp_prob` has the best mean rank, and does not share first place.
# - **Claim 5:** the five methods differ significantly.
# - **Claim 6:** `exp_prob` is significantly better than `prob_diff` and `sim_to_null`, but does not
#   differ significantly from `baseline` or `knn`.
#
# We use Abalone to see how a choice works, and all the datasets to see whether it matters. The figures over
# all the datasets are mostly {term}`recorded <recorded run>`.
#
# From here on we use `ConformalExplainer`. It gives the same intervals as the `Method` of
# [Chapter 8](08_results.py#the-experiment), but has options for these choices. `fit_explainer` returns one
# that is fitted and calibrated as in the experiment. Its `explain` gives the fast values and intervals, and
# `reference` the true values. `forecast` gives each row's predicted similarity, as `centre`, and its
# `difficulty`. `with_method` makes a copy with another difficulty.

# %%
import numpy as np
import pandas as pd

from cpshap.conformal import conformal_rank
from cpshap.experiment import fit_explainer, prepare, record
from cpshap.report import paper, statistics, verdicts
from cpshap.report.checks import agree

splits, model = prepare("abalone")
explainer = fit_explainer(splits, model)  # with the method baseline
result = explainer.explain(splits.test)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
published = paper.table1()
results = record.table("results").query("dataset != 'higgs' and seed < 3")
choices = record.table("choices").query("seed < 3")
KEY = ["dataset", "seed", "method"]


def under(choice):
    """The results, with the widths that a choice changes put in their place."""
    changed = choices[choices.choice == choice].set_index(KEY).mean_width
    usual = results.set_index(KEY).mean_width
    return changed.combine_first(usual).reset_index()


def ratios(rows, over="baseline"):
    """Each method's width divided by `over`, as a geometric mean over the datasets."""
    return statistics.width_ratios(paper.like_table1(rows), over)


def show_conclusions(variants):
    """For each variant, show how many seeds pass each claim, and the mean ranks."""
    lines = {}
    mean_ranks_under = {}
    for name, rows in variants.items():
        line = {}
        for claim in (3, 5, 6):
            held = verdicts.holds(claim, rows)
            line[f"Claim {claim}"] = f"{held.sum()}/{len(held)}"
        widths = [paper.like_table1(run) for _, run in rows.groupby("seed")]
        by_seed = pd.DataFrame([statistics.mean_ranks(frame) for frame in widths])
        mean_ranks_under[name] = by_seed.mean().round(9)  # so that ties are exact
        lines[name] = line | mean_ranks_under[name].to_dict()
    ranks = pd.DataFrame(mean_ranks_under).T
    is_first = ranks.eq(ranks.min(axis=1), axis=0)
    table(pd.DataFrame(lines).T, digits=2, bold=is_first)


# %% [markdown]
# ## Cutting the intervals
#
# An interval reaches a {term}`margin` of $\alpha^* \delta$ to each side of the predicted similarity
# $\hat y$. Here $\delta$ is the row's difficulty, and $\alpha^*$ is the score that calibration picks. So
# the upper end can pass 1, although a {term}`cosine similarity` cannot. We cut off the impossible part,
# which loses no coverage. The width that is left is
#
# $$
# \min(\hat y + \alpha^* \delta,\ 1) - \max(\hat y - \alpha^* \delta,\ -1).
# $$ (eq-10-cut)
#
# The paper does not say whether it cuts. To try both ways, the function below repeats the calibration of
# [the method](one_page.py), and returns the mean width on the test rows. It cuts the intervals at
# `limit`, so `limit=np.inf` leaves them uncut. It also adds `extra` to every difficulty, which we need
# in the next section.


# %%
def mean_width(explainer, limit=1, extra=0):
    held = explainer.calibration_  # the calibration rows' truths and predictions
    errors = abs(held.true_similarity - held.forecast.centre)
    scores = np.sort(errors / (held.forecast.difficulty + extra))
    alpha_star = scores[conformal_rank(len(scores), 0.95) - 1]

    new = explainer.forecast(splits.test)
    margin = alpha_star * (new.difficulty + extra)
    lower = np.clip(new.centre - margin, -limit, limit)
    upper = np.clip(new.centre + margin, -limit, limit)
    return np.mean(upper - lower)


agree(mean_width(explainer), np.mean(result.upper - result.lower))

# %% tags=["remove-input"]
uncut = under("uncut")
size = ratios(verdicts.evidence(recompute=False), over=published.baseline).baseline
growth = ratios(uncut, over=paper.like_table1(results).baseline).baseline
say(
    f"On Abalone, {np.mean(result.upper == 1):.0%} of the `baseline` intervals are cut at 1. Their "
    f"mean width is {mean_width(explainer):.3f} with the cut, and "
    f"{mean_width(explainer, limit=np.inf):.3f} without it.\n\n"
    "[Chapter 8](08_results.py#how-close-are-we) found that, over the datasets, our `baseline` "
    f"widths are {size:.2f} times the paper's. That is with the cut. Without it our intervals would be "
    f"{growth - 1:.0%} wider than they are, and so further from the paper's. Comparisons like this one led us to "
    "cut."
)
cut_ratios = ratios(results)
uncut_ratios = ratios(uncut)
say(
    "The cut does not treat all methods alike, because "
    "width that a method spends above 1 is not counted against it. With the cut, `prob_diff`'s "
    f"intervals are {cut_ratios.prob_diff:.2f} times as wide as `baseline`'s, and without it "
    f"{uncut_ratios.prob_diff:.2f} times. For `exp_prob`, the same ratio goes from "
    f"{cut_ratios.exp_prob:.2f} to {uncut_ratios.exp_prob:.2f}."
)

# %% [markdown]
# ## The constant in the difficulty
#
# A {term}`nonconformity score` is an error divided by a difficulty, so a difficulty must not be zero.
# We therefore add a constant of 0.01 to `prob_diff`, `exp_prob` and `sim_to_null`. In `knn`, the
# constant is called $\gamma$, and we set it to 1.
#
# This looks like a technicality, but the constant sets how much the difficulties can differ. Take two
# rows whose difficulties are 0 and 0.1 before the constant is added. With a constant of 0.0001, the
# second row's margin is a thousand times the first's. With a constant of 1, it is only 1.1 times.
#
# Both extremes have a cost. With a tiny constant, a row that is wrongly called easy gets a huge score.
# Enough such rows raise $\alpha^*$, and so widen every interval. With a large constant, all rows have
# nearly the same difficulty, and the method turns into `baseline`.
#
# Here is `prob_diff` on Abalone, with four constants. Its difficulties already include our 0.01, so we
# subtract that.

# %%
prob_diff = explainer.with_method("prob_diff")
constants = [0.0001, 0.01, 0.1, 1]
for constant in constants:
    ratio = mean_width(prob_diff, extra=constant - 0.01) / mean_width(explainer)
    print(f"With {constant:g}: {ratio:.2f} times baseline's width")

# %% [markdown]
# The figure does the same for every method, on all the datasets. The height of a curve is the method's
# width divided by `baseline`'s, so a method saves width where its curve is below 1.


# %% tags=["hide-input"]
def draw_curves(ax, name, values, our_value, methods):
    """Plot each method's width ratio against its constant, and return the ratios."""
    by_value = {}
    for value in values:
        rows = results if value == our_value else under(f"{name}={value:g}")
        by_value[value] = ratios(rows)
    curves = pd.DataFrame(by_value).T
    for method in methods:
        ax.plot(curves[method], "o-", color=COLOURS[method], label=method)
    ax.axhline(1, color=COLOURS["baseline"], linewidth=1)
    ax.axvline(our_value, color=COLOURS["neutral"], linestyle=":", linewidth=1.5)
    ax.set_xscale("log")
    ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.minorticks_off()
    return curves


fig, (left, right) = plt.subplots(1, 2, sharey=True, width_ratios=[3, 2])
three_methods = ["prob_diff", "exp_prob", "sim_to_null"]
draw_curves(left, "constant", constants, our_value=0.01, methods=three_methods)
gammas = [0.01, 0.1, 1, 10]
by_gamma = draw_curves(right, "gamma", gammas, our_value=1, methods=["knn"]).knn
left.set(xlabel="Added constant", ylabel="Width over baseline's")
right.set(xlabel=r"$\gamma$")
fig.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1.4)
show(
    "fig-constants",
    caption="Each method's width over `baseline`'s, as a geometric mean over the datasets. The "
    "dotted lines mark the constants that we chose. On the left, three methods approach "
    "`baseline` as their constant grows. On the right, `knn` is narrowest at "
    f"$\\gamma = {by_gamma.idxmin():g}$, where it is {by_gamma.min():.2f} times as wide as "
    "`baseline`.",
    alt="Two panels of curves. All but exp_prob's start well above a ratio of 1, and all end near it.",
)

# %% [markdown]
# ### What the cut and the constants change
#
# The table has a line for each choice, from the first three seeds. A line that starts with *Constant*
# changes the constant of `prob_diff`, `exp_prob` and `sim_to_null` together. A line that starts with
# $\gamma$ changes only `knn`.
#
# - Under each **claim** is the number of seeds for which it holds. "2/3" means two seeds of three.
# - Under each **method** is its mean rank, averaged over the seeds. A rank of 1 is the narrowest, and
#   the best of each line is in bold.

# %% tags=["hide-input"]
show_conclusions(
    {"Our choices": results, "Uncut": under("uncut")}
    | {f"Constant {value}": under(f"constant={value}") for value in (0.0001, 0.1, 1)}
    | {f"γ = {value}": under(f"gamma={value}") for value in (0.01, 0.1, 10)}
)

# %% [markdown]
# The cut moves the mean ranks only a little, but the constants change the conclusions.
# A small $\gamma$ puts `knn` far behind `exp_prob`, and a
# large $\gamma$ puts it ahead. A constant of 1 makes the methods so alike that claim 6 no longer holds.
# So a ranking of difficulty functions is also a ranking of the constants that they were given.
#
# If you want to tune a constant, do it by cross-validation within the training rows. This table was measured on the test rows,
# so picking its best line would flatter the result.
#
# ## Which KNN?
#
# The paper's review of earlier work lists six formulas for a *k-nearest-neighbours* (KNN) difficulty
# {cite:p}`papadopoulos2011`. They are made from two measurements of a row's nearest training rows:
#
# - the **distance** $\lambda$ says how far away those neighbours are;
# - the **spread** $s$ says how much the neighbours' true similarities differ from each other.
#
# Each measurement is divided by its median over the training rows, so it is about 1 for a typical row.
# A formula either adds it to a constant, or puts it in an exponent. The equation numbers are the
# paper's, and $\gamma$ and $\rho$ are constants.
#
# | Uses | Added | In an exponent |
# |---|---|---|
# | Distance | Eq. 8: $\gamma + \lambda$ | Eq. 9: $e^{\gamma\lambda}$ |
# | Spread | Eq. 13: $\gamma + s$ | Eq. 14: $e^{\gamma s}$ |
# | Both | Eq. 15: $\gamma + \lambda + s$ | Eq. 16: $e^{\gamma\lambda} + e^{\rho s}$ |
#
# The paper says that its experiment used the distance, which points to Eq. 8 or Eq. 9. Our `knn` is
# Eq. 8. `cpshap` also has Eq. 13, under the name `knn_std`. Does any of the six reproduce the KNN column
# of the paper's Table 1?
#
# That column has a pattern to look for: KNN is far narrower than `baseline` on some datasets, and wider
# on others. The right formula should gain and lose on the same datasets. So on each dataset we take the
# *width ratio*: a formula's width divided by `baseline`'s. We recorded the widths of each formula for
# one seed, with four values of $\gamma$ and with $\rho = \gamma$.

# %%
seed_0 = record.recorded("results").query("seed == 0")
baseline_widths = paper.like_table1(seed_0).baseline
forms = record.recorded("forms")
widths = forms.pivot(index="dataset", columns=["form", "constant"], values="mean_width")
our_ratios = widths.div(baseline_widths[widths.index], axis=0)

published = paper.table1()
paper_ratios = published.div(published.baseline, axis=0).loc[widths.index]

# %% [markdown]
# In the next table, each line is a formula and each column is a value of $\gamma$. Each number is the
# {term}`Spearman correlation`, over the datasets, between that formula's width ratios and the paper's.
# A correlation of 1 would be a perfect match of the pattern.

# %%
formulas = ["Eq. 8", "Eq. 9", "Eq. 13", "Eq. 14", "Eq. 15", "Eq. 16"]
knn_ratios = our_ratios[formulas]
match = knn_ratios.corrwith(paper_ratios.knn, method="spearman")
match.unstack().loc[formulas].rename_axis(index=None, columns="γ").round(2)

# %% [markdown]
# A correlation compares only the order of the datasets, and the ratios should have the right size too.
# So we also measure a formula's *mismatch*. On each dataset, we take our width ratio and the paper's,
# and divide the larger by the smaller. If the geometric mean of those numbers is 1.2, the mismatch is
# 20%.

# %% tags=["hide-input"]
log_mismatch = abs(np.log(knn_ratios.div(paper_ratios.knn, axis=0))).mean()
mismatch = np.expm1(log_mismatch)
baseline_mismatch = np.expm1(abs(np.log(paper_ratios.knn)).mean())
our_knn = ("Eq. 8", 1)
nearest = mismatch.idxmin()

fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(6.4, 3.7))
for ax, (formula, gamma) in zip(axes, [our_knn, nearest], strict=True):
    ax.axline((1, 1), slope=1, color=COLOURS["neutral"], linewidth=1)
    ours = knn_ratios[formula, gamma]
    ax.scatter(paper_ratios.knn, ours, color=COLOURS["knn"], zorder=3)
    ax.set_title(f"{formula}, γ = {gamma:g}")
axes[0].set_ylabel("Our width over baseline's")
fig.supxlabel("The paper's KNN width over its baseline's", fontsize=12)
show(
    "fig-which-knn",
    caption="Our width ratios against the paper's, with a dot for each dataset. On the left is our "
    "`knn`, and on the right the formula with the smallest mismatch. If a formula reproduced the "
    "paper's column, its dots would lie on the line.",
    alt="Two scatter plots of our width ratios against the paper's, scattered about a diagonal.",
)
say(
    f"No formula reproduces the paper's column. The nearest is {nearest[0]} with "
    f"$\\gamma = {nearest[1]:g}$, whose mismatch is {mismatch[nearest]:.0%}. Our `knn` has a "
    f"mismatch of {mismatch[our_knn]:.0%}. For comparison, giving every row the same difficulty has "
    f"one of {baseline_mismatch:.0%}.\n\n"
    f"We made {len(match)} tries, and the best of so many is partly lucky. So the nearest formula "
    "is only a clue. The authors' code would settle the question."
)

# %% [markdown]
# ## Which way round is similarity to null?
#
# `sim_to_null` takes the cosine between a row's fast explanation and the *null explanation*
# $\phi_\text{null}$, which is that of the row with every feature masked. The paper can be read in two
# ways. Suppose that a row's explanation is unlike $\phi_\text{null}$, so that the cosine is near 0.
#
# - **The equation,** Eq. 20, gives a difficulty of $1 - \lvert\cos\rvert$. That makes the row *hard*.
# - **The prose** calls the row *easy*, which suggests a difficulty of $\lvert\cos\rvert$.
#
# We follow the equation, and we recorded both readings for one seed. The table compares their width
# ratios with those of this method's column in the paper's Table 1. *Mean* is the geometric mean of the
# ratios over the datasets, and *Median* is the middle one. *Correlation* is their Spearman correlation
# with the paper's ratios.

# %% tags=["hide-input"]
readings = pd.DataFrame(
    {
        "Paper's column": paper_ratios.sim_to_null,
        "The equation": our_ratios["Eq. 20", 0.01],
        "The prose": our_ratios["Eq. 20, prose", 0.01],
    }
)
means = np.exp(np.log(readings).mean())
comparison = {
    "Mean": means,
    "Median": readings.median(),
    "Correlation": readings.corrwith(paper_ratios.sim_to_null, method="spearman"),
}
table(pd.DataFrame(comparison).rename_axis("Width over baseline's"), digits=2)
distance = abs(np.log(means / means["Paper's column"]))
nearer = distance.drop("Paper's column").idxmin()
say(
    f"{nearer} gives ratios nearer to the paper's. But both readings have a mean above 1, so both "
    "are wider than `baseline`. Whichever the authors meant, their conclusion about this method "
    "stands."
)

# %% [markdown]
# ## Three choices that need new training
#
# So far we have changed only the difficulty or the cut, so every trained model could stay as it was. The
# last three choices change what the models learn. We describe them first, and then test them together.
#
# ### Probability or log-odds
#
# `exp_prob` and `prob_diff` add up a row's fast values, and pass the sum through the logistic function
# $\sigma$. That function turns {term}`log-odds` into a probability, so the step is natural if the values
# explain the model's log-odds. Ours explain its probability, as the authors' earlier code does
# {cite:p}`alkhatib2023ffshap`.
#
# We can see what this choice of scale does to `exp_prob` before we train anything. On either scale,
# {term}`local accuracy` says that the values add up to the model's output minus the {term}`base value`.
# The cell puts that sum into `exp_prob`'s formula, and prints the lowest and highest difficulty among
# Abalone's test rows.

# %%
from scipy.special import expit

from cpshap.game import masking_game

for scale, log_odds in [("probability", False), ("log-odds", True)]:
    game = masking_game(model, splits.train, baseline=0.0, log_odds=log_odds)
    total = game.output(splits.test) - game.base_value
    difficulty = 0.5 - abs(expit(total) - 0.5) + 0.01
    print(f"{scale:12} from {difficulty.min():.2f} to {difficulty.max():.2f}")

# %% [markdown]
# On the probability scale the sum lies between $-1$ and $1$, so the hardest row's difficulty is less than
# twice the easiest row's. `exp_prob` is then a mild change to `baseline`, and can neither gain nor lose
# much. On log-odds, one difficulty can be fifty times another. The formula is the same, but it makes a
# very different method.
#
# ### Histogram or classic boosting
#
# Our {term}`similarity regressor` uses *histogram boosting*. It sorts each input into bins, and its trees
# split only between bins, which makes it fast. *Classic* gradient boosting {cite:p}`friedman2001` tries
# every possible split. The paper does not say which it uses. So we repeat the experiment with the
# classic kind, scikit-learn's `GradientBoostingRegressor`, and the same 600 trees.
#
# ### Noise in the reference
#
# With many features, the {term}`reference values` are themselves estimated from a sample of
# {term}`coalitions <coalition>`. In the paper and in this experiment, an interval is for the similarity
# to *those* estimates, errors included. So the size of the sample might matter.
#
# To measure the noise, we compute the reference twice with different seeds, and take the cosine between
# the two results for each row. The *noise* is 1 minus the mean of those cosines, so it is 0 if the two
# always agree. Abalone has few enough features for an exact reference, so here we force it to sample.

# %%
from cpshap.reference import Reference
from cpshap.similarity import cosine

for count in [32, 64, 256]:
    once = Reference(explainer.game_, seed=0, n_coalitions=count)(splits.test)
    again = Reference(explainer.game_, seed=1, n_coalitions=count)(splits.test)
    print(f"{count:3} coalitions: noise {1 - cosine(once, again).mean():.4f}")

# %% tags=["remove-input"]
noise = record.table("noise").query("dataset != 'higgs'")
largest = noise.groupby("dataset")[["converged", "noisy"]].max()
say(
    "Our usual reference samples until its values settle, and its noise is at most "
    f"{largest.converged.max():.4f} on any dataset. If it stops at 256 coalitions, the noise reaches "
    f"{largest.noisy.max():.3f}, on {largest.noisy.idxmax()}. We repeat the experiment with that "
    "*noisy reference*."
)

# %% [markdown]
# ### What the three change

# %% tags=["hide-input"]
retrained = record.recorded("retrained")
control = seed_0.merge(retrained[["dataset", "seed"]].drop_duplicates())
labels = {
    "log_odds": "Log-odds",
    "classic_boosting": "Classic boosting",
    "noisy_reference": "Noisy reference",
}
variants = {
    label: retrained[retrained.choice == choice] for choice, label in labels.items()
}
say(
    "Retraining is slow, so **these results are all recorded**, for one seed and for the "
    f"{control.dataset.nunique()} datasets of at most 10,000 rows. With fewer datasets the tests "
    "are less able to find a difference, so do not compare this table with the earlier one. "
    "Compare each line with the first, *Control*, which has our usual choices on the same datasets "
    "and seed."
)
show_conclusions({"Control": control} | variants)

# %% tags=["remove-input"]
control_widths = paper.like_table1(control).baseline
classic = ratios(variants["Classic boosting"], over=control_widths).baseline
noisy = ratios(variants["Noisy reference"], over=control_widths).baseline
say(
    "Claim 3 fails even in the control, where `exp_prob` shares first place with `baseline`.\n\n"
    "Classic boosting and the noisy reference reorder the three leading methods, but change the "
    f"widths little. With classic boosting, `baseline`'s intervals are {classic:.2f} times as wide "
    f"as in the control. With the noisy reference, they are {noisy:.2f} times as wide.\n\n"
    "The scale matters far more. On log-odds, `exp_prob` falls to last place. Its intervals are "
    f"{ratios(variants['Log-odds']).exp_prob:.2f} times as wide as `baseline`'s on that scale, "
    f"against {ratios(control).exp_prob:.2f} times on probabilities."
)

# %% [markdown]
# ## Limits
#
# - We changed one choice at a time, but choices can interact. For example, the best constant on log-odds
#   need not be the best on probabilities.
# - We used one seed or three, so a small change of rank may be chance.
# - Other choices remain untested, such as the number of neighbours and the size of FastSHAP's network.
# - A choice may bring us closer to the paper's table, and still not be the one that the authors made.
#
# ## Summary
#
# - The order of `exp_prob`, `knn` and `baseline` depends on small choices, as it does on the seed.
# - The scale is a large choice: `exp_prob` does well on probabilities, and badly on log-odds.
# - No KNN formula that we tried reproduces the paper's column.
# - When you report a width, say which scale you explained, which constant you added to the difficulty,
#   and whether you cut the intervals.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-10-base
# `prob_diff` compares $\sigma$ of the sum of the values with the model's probability. If the values
# explain log-odds, it would seem more right to add the base value to their sum before applying $\sigma$.
# What would the method then be?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** It would be `baseline`. By local accuracy, the base value plus the sum of the values is
# the model's log-odds, and $\sigma$ turns that into the model's probability. So the difference is zero
# on every row, and every difficulty is just the added constant.

# %% tags=["solution"]
game = masking_game(model, splits.train, baseline=0.0, log_odds=True)
values = Reference(game)(splits.test[:100])
from_values = expit(game.base_value + values.sum(axis=1))
from_model = result.output[:100]
print(f"Largest difference: {abs(from_values - from_model).max():.6f}")

# %% [markdown]
# :::{exercise}
# :label: ex-10-fingerprint
# We asked whether KNN gains and loses on the same datasets for us as in the paper. Ask the same of
# `prob_diff`, `exp_prob` and `sim_to_null`, under our usual choices. For each, what is the Spearman
# correlation between our width ratios and `paper_ratios`?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The table gives each correlation, and then our lowest and highest width ratio over the
# datasets. Those two help to interpret a low correlation. If the ratios are all near 1, their order may
# be mostly noise. If they vary widely, our method is more likely to differ from the authors'.

# %% tags=["solution"]
three_methods = ["prob_diff", "exp_prob", "sim_to_null"]
usual = paper.like_table1(record.table("results").query("seed < 3"))
usual_ratios = usual.div(usual.baseline, axis=0)[three_methods]
answer = {
    "Correlation": usual_ratios.corrwith(
        paper_ratios[three_methods], method="spearman"
    ),
    "Lowest": usual_ratios.min(),
    "Highest": usual_ratios.max(),
}
print(pd.DataFrame(answer).round(2))
