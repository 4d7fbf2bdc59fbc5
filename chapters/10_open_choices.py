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
# In about 35 minutes, you will learn to:
#
# - test a conclusion by changing one choice at a time;
# - explain how cutting intervals, and adding a constant to a difficulty, change the widths;
# - weigh the evidence on which form of KNN the paper used;
# - tell the choices that move the widths from those that move the ranking.
# :::
#
# ## One change at a time
#
# We try seven choices. None of them threatens {term}`coverage`, because calibration works for any
# regressor and any positive {term}`difficulty`. What they can change is the {term}`width` of the
# intervals, and with it three of the claims of [Chapter 9](09_verdicts.py): that `exp_prob` ranks first
# (claim 3), that the five methods differ (5), and that `exp_prob` beats just `prob_diff` and
# `sim_to_null` (6).
#
# Abalone shows how a choice works, and the other datasets show whether it matters.

# %%
import numpy as np
import pandas as pd

from cpshap.conformal import conformal_rank
from cpshap.experiment import fit_explainer, prepare, record
from cpshap.report import paper, statistics, verdicts
from cpshap.report.checks import agree

splits, model = prepare("abalone")
explainer = fit_explainer(splits, model)
result = explainer.explain(splits.test)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
published = paper.table1()
results = record.table("results").query("dataset != 'higgs' and seed < 3")
choices = record.table("choices").query("seed < 3")
KEY = ["dataset", "seed", "method"]
tried = {}


def under(choice):
    """The results, with the widths that a choice changes put in their place."""
    changed = choices[choices.choice == choice].set_index(KEY).mean_width
    return changed.combine_first(results.set_index(KEY).mean_width).reset_index()


def ratios(rows, over="baseline"):
    return statistics.width_ratios(statistics.width_table(rows), over)


def conclusions(variants):
    """Show the seeds for which each claim holds, and the mean ranks."""
    shown = {}
    for name, rows in variants.items():
        by_seed = [statistics.width_table(run) for _, run in rows.groupby("seed")]
        tried[name] = pd.DataFrame(map(statistics.mean_ranks, by_seed)).mean().round(9)
        holds = {f"Claim {claim}": verdicts.holds(claim, rows) for claim in (3, 5, 6)}
        counts = {claim: f"{held.sum()}/{len(held)}" for claim, held in holds.items()}
        shown[name] = counts | tried[name].to_dict()
    ranks = pd.DataFrame(tried).T
    table(pd.DataFrame(shown).T, digits=2, bold=ranks.eq(ranks.min(axis=1), axis=0))


# %% [markdown]
# ## Cutting the intervals
#
# A {term}`cosine similarity` cannot exceed 1, but the interval $\hat y \pm \alpha^* \delta$ can.
# Cutting off the impossible part loses no coverage, and leaves a width of
#
# $$
# \min(\hat y + \alpha^* \delta,\ 1) - \max(\hat y - \alpha^* \delta,\ -1).
# $$ (eq-10-cut)
#
# The function below calibrates a method and measures its mean width. It can skip the cut, and it can
# add something to every difficulty, which we need in the next section.


# %%
def mean_width(explainer, limit=1, extra=0):
    held, new = explainer.calibration_, explainer.forecast(splits.test)
    errors = abs(held.true_similarity - held.forecast.centre)
    scores = np.sort(errors / (held.forecast.difficulty + extra))
    quantile = scores[conformal_rank(len(scores), 0.95) - 1]
    reach = quantile * (new.difficulty + extra)
    ends = np.clip([new.centre - reach, new.centre + reach], -limit, limit)
    return np.mean(ends[1] - ends[0])


agree(mean_width(explainer), np.mean(result.upper - result.lower))

# %% tags=["remove-input"]
uncut = under("uncut")
size = ratios(verdicts.evidence(recompute=False), published.baseline).baseline
growth = ratios(uncut, statistics.width_table(results).baseline).baseline
say(
    f"On Abalone, {np.mean(result.upper == 1):.0%} of the `baseline` intervals reach 1. Their mean "
    f"width is {mean_width(explainer):.3f} with the cut and {mean_width(explainer, np.inf):.3f} "
    f"without.\n\nOver the datasets, our cut widths are {size:.2f} times the paper's "
    f"([Chapter 8](08_results.py#how-close-are-we)). Uncut, they would be {growth - 1:.0%} wider. "
    "Comparisons like this one led us to cut."
)

# %% [markdown]
# Each choice gets a table like the next. It counts the seeds for which each claim holds, here out of
# the first three. Then it gives each method's mean rank, with the best in bold.

# %% tags=["hide-input"]
conclusions({"Our choices": results, "Uncut": under("uncut")})

# %% tags=["remove-input"]
cut_gain, uncut_gain = ratios(results), ratios(uncut)
say(
    "The cut is not neutral between methods, because it forgives any width that is spent above 1. "
    f"Relative to `baseline`, the width of `exp_prob` goes from {cut_gain.exp_prob:.2f} with the cut "
    f"to {uncut_gain.exp_prob:.2f} without, and that of `prob_diff` from {cut_gain.prob_diff:.2f} to "
    f"{uncut_gain.prob_diff:.2f}."
)

# %% [markdown]
# ## The constant in the difficulty
#
# A {term}`nonconformity score` divides by the difficulty, which therefore must not be zero. We add
# 0.01 to `prob_diff`, `exp_prob` and `sim_to_null`. In `knn`, the constant $\gamma = 1$ does the same
# job.
#
# This looks like a technicality, but it is a dial. With a tiny constant, a row that is wrongly
# called easy gets a huge score, and enough such rows widen every interval. With a large one, all
# rows have nearly the same difficulty, and the method turns into `baseline`. Here is `prob_diff` on
# Abalone.

# %%
constants, other = [0.0001, 0.01, 0.1, 1], explainer.with_method("prob_diff")
for constant in constants:
    relative = mean_width(other, extra=constant - 0.01) / mean_width(explainer)
    print(f"With {constant:g}: {relative:.2f} times baseline's width")

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True, width_ratios=[3, 2])
dials = [
    (
        "constant",
        "Added constant",
        constants,
        0.01,
        ["prob_diff", "exp_prob", "sim_to_null"],
    ),
    ("gamma", r"$\gamma$", [0.01, 0.1, 1, 10], 1, ["knn"]),
]
curves = {}
for ax, (name, label, values, our_value, methods) in zip(axes, dials, strict=True):
    curves[name] = pd.DataFrame(
        {
            v: ratios(results if v == our_value else under(f"{name}={v:g}"))
            for v in values
        }
    ).T
    for method in methods:
        ax.plot(curves[name][method], "o-", color=COLOURS[method], label=method)
    ax.axhline(1, color=COLOURS["baseline"], linewidth=1)
    ax.axvline(our_value, color=COLOURS["neutral"], linestyle=":", linewidth=1.5)
    ax.set(xscale="log", xlabel=label)
    ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.minorticks_off()
axes[0].set_ylabel("Width over baseline's")
fig.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1.4)
show(
    "fig-constants",
    caption="Width over `baseline`'s, as a geometric mean over the datasets. The dotted lines mark "
    "our choices. The three on the left approach `baseline` as the constant grows. `knn` is "
    f"narrowest at $\\gamma = {curves['gamma'].knn.idxmin():g}$, where it is "
    f"{curves['gamma'].knn.min():.2f} times as wide as `baseline`.",
    alt="Two panels of curves. All but exp_prob's start well above a ratio of 1, and all end near it.",
)

# %% tags=["hide-input"]
conclusions(
    {"Our choices": results}
    | {f"Constant {value}": under(f"constant={value}") for value in (0.0001, 0.1, 1)}
    | {f"γ = {value}": under(f"gamma={value}") for value in (0.01, 0.1, 10)}
)

# %% [markdown]
# A ranking of difficulty functions is thus also a ranking of their constants. To tune one, use
# training rows: picking the best line of this table would be tuning on the test rows.
#
# ## Which KNN?
#
# The paper's background gives six KNN difficulties {cite:p}`papadopoulos2011`. They use $\lambda$,
# how *far away* a row's nearest training rows are, or $s$, how much those rows' *similarities vary*.
# Both are divided by their training median.
#
# | Uses | Added | In an exponent |
# |---|---|---|
# | Distance | Eq. 8: $\gamma + \lambda$ | Eq. 9: $e^{\gamma\lambda}$ |
# | Spread | Eq. 13: $\gamma + s$ | Eq. 14: $e^{\gamma s}$ |
# | Both | Eq. 15: $\gamma + \lambda + s$ | Eq. 16: $e^{\gamma\lambda} + e^{\rho s}$ |
#
# The paper says that its experiment used the distance, so Eq. 8 or 9. Our `knn` is Eq. 8, and
# `knn_std` is Eq. 13. Does any of the six give the paper's KNN column?
#
# That column has a fingerprint: it is far narrower than `baseline` on some datasets, and wider on
# others. So we divide by `baseline` on each dataset, and correlate our ratios with the paper's. We
# recorded each form for one seed, with four values of $\gamma$ and with $\rho = \gamma$.

# %%
published, first = paper.table1(), record.recorded("results").query("seed == 0")
forms = record.recorded("forms")
ours = forms.pivot(index="dataset", columns=["form", "constant"], values="mean_width")
ours = ours.div(statistics.width_table(first).baseline[ours.index], axis=0)
theirs = published.div(published.baseline, axis=0).loc[ours.index]

knn = ours.loc[:, ~ours.columns.get_level_values("form").str.contains("20")]
match = knn.corrwith(theirs.knn, method="spearman")
match.unstack(sort=False).round(2)

# %% tags=["hide-input"]
error = abs(np.log(knn.div(theirs.knn, axis=0))).mean()
closest = error.idxmin()
fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(6.4, 3.7))
for ax, form in zip(axes, [("Eq. 8", 1), closest], strict=True):
    ax.axline((1, 1), slope=1, color=COLOURS["neutral"], linewidth=1)
    ax.scatter(theirs.knn, knn[form], color=COLOURS["knn"], zorder=3)
    ax.set_title(f"{form[0]}, γ = {form[1]:g}")
axes[0].set_ylabel("Our width over baseline's")
fig.supxlabel("The paper's KNN width over its baseline's", fontsize=12)
show(
    "fig-which-knn",
    caption="What KNN gains on each dataset, with our `knn` on the left and the nearest form "
    "on the right. A form that gave the paper's column would lie on the line.",
    alt="Two scatter plots of our width ratios against the paper's, scattered about a diagonal.",
)
say(
    f"None gives the paper's column. The nearest, {closest[0]} with "
    f"$\\gamma = {closest[1]:g}$, is off by {np.expm1(error.min()):.0%} on a typical dataset. "
    f"Our `knn` is off by {np.expm1(error['Eq. 8', 1]):.0%}, and no difficulty at all by "
    f"{np.expm1(abs(np.log(theirs.knn)).mean()):.0%}. The best of {len(match)} tries is "
    "flattered by chance, so it is only a clue. The authors' code would settle it."
)

# %% [markdown]
# ## Which way round is similarity to null?
#
# The paper's prose calls a row *easier* when its explanation is unlike $\phi_\text{null}$. Its Eq. 20,
# $1 - \lvert\cos\rvert$, makes that row *harder*. We follow the equation. For the same seed, we also
# recorded the $\lvert\cos\rvert$ that the prose suggests.

# %% tags=["hide-input"]
readings = pd.DataFrame(
    {
        "Paper's column": theirs.sim_to_null,
        "The equation": ours["Eq. 20", 0.01],
        "The prose": ours["Eq. 20, prose", 0.01],
    }
)
found = {"Mean": np.exp(np.log(readings).mean()), "Median": readings.median()}
found["Correlation"] = readings.corrwith(theirs.sim_to_null, method="spearman")
table(pd.DataFrame(found).rename_axis("Width over baseline's"), digits=2)
nearer = abs(np.log(found["Mean"] / found["Mean"].iloc[0])).iloc[1:].idxmin()
say(
    f"{nearer} comes nearer to the size of the paper's column. Neither reading is narrower than "
    "`baseline`, so the conflict does not touch the paper's conclusion about this method."
)

# %% [markdown]
# ## Three choices that need new training
#
# ### Probability or log-odds
#
# The paper's `exp_prob` and `prob_diff` pass the sum of the fast values through the logistic function
# $\sigma$. That is the natural step if the values explain {term}`log-odds`. We explain the
# probability, as the authors' earlier code does {cite:p}`alkhatib2023ffshap`.
#
# On either scale, {term}`local accuracy` fixes the sum: it is the model's output minus the
# {term}`base value`. So we can see what the scale does to `exp_prob` without training anything.

# %%
from scipy.special import expit

from cpshap.game import masking_game

for scale, log_odds in [("probability", False), ("log-odds", True)]:
    game = masking_game(model, splits.train, baseline=0.0, log_odds=log_odds)
    total = game.output(splits.test) - game.base_value
    difficulty = 0.5 - abs(expit(total) - 0.5) + 0.01
    print(f"{scale:12} from {difficulty.min():.2f} to {difficulty.max():.2f}")

# %% [markdown]
# On the probability scale the sum lies between $-1$ and $1$, so `exp_prob` can vary by less than a
# factor of two. It is a mild change to `baseline`, which can neither gain nor lose much. On log-odds
# it can vary fifty-fold, and is a different method in all but name.
#
# ### Histogram or classic boosting
#
# Our {term}`similarity regressor` sorts each input into bins before it grows its trees, which makes
# it fast. Classic gradient boosting {cite:p}`friedman2001` tries every possible split. We repeat the
# experiment with scikit-learn's `GradientBoostingRegressor` and the same 600 trees.
#
# ### Noise in the reference
#
# With many features, the {term}`reference values` are themselves estimates. In the paper and in this
# experiment, the guarantee is about similarity to *those* values, errors included. To measure the
# noise, we compute the reference twice with different seeds, and see
# how far the two are from a cosine of 1. Abalone's reference is exact,
# so here we force it to sample.

# %%
from cpshap.reference import Reference
from cpshap.similarity import cosine

for count in [32, 64, 256]:
    twice = [Reference(explainer.game_, seed, count)(splits.test) for seed in (0, 1)]
    print(f"{count:3} coalitions: mean 1 - cosine = {1 - cosine(*twice).mean():.4f}")

# %% tags=["remove-input"]
noise = record.table("noise").query("dataset != 'higgs'")
worst = noise.groupby("dataset")[["converged", "noisy"]].max()
say(
    f"Over the datasets, two runs of our reference differ by at most {worst.converged.max():.4f}. "
    f"With only 256 {{term}}`coalitions <coalition>` they differ by up to {worst.noisy.max():.3f}, "
    f"on {worst.noisy.idxmax()}. We repeat the experiment with that noisy reference."
)

# %% [markdown]
# ### What the three change

# %% tags=["hide-input"]
retrained = record.recorded("retrained")
control = first.merge(retrained[["dataset", "seed"]].drop_duplicates())
labels = {
    "log_odds": "Log-odds",
    "classic_boosting": "Classic boosting",
    "noisy_reference": "Noisy reference",
}
variants = {
    label: retrained[retrained.choice == choice] for choice, label in labels.items()
}
say(
    "Retraining is slow, so **these results are all recorded**, for one seed and the "
    f"{control.dataset.nunique()} datasets of at most 10,000 rows. Fewer datasets make the tests less "
    "sensitive. The fair comparison is therefore with the first line: our usual choices, recorded on "
    "the same datasets and seed."
)
conclusions({"Control": control} | variants)

# %% tags=["remove-input"]
unit = statistics.width_table(control).baseline
sizes = {label: ratios(rows, unit).baseline for label, rows in variants.items()}
say(
    f"Classic boosting multiplies the `baseline` width by {sizes['Classic boosting']:.2f}, and the "
    f"noisy reference by {sizes['Noisy reference']:.2f}. Log-odds is another game, with other Shapley "
    f"values. There `exp_prob` is {ratios(variants['Log-odds']).exp_prob:.2f} times as wide as "
    f"`baseline`, against {ratios(control).exp_prob:.2f} on probabilities."
)

# %% [markdown]
# ## All the choices together

# %% tags=["hide-input"]
ranks = pd.DataFrame(tried).T
fig, ax = plt.subplots(figsize=(6.4, 5.2))
for method, marker in zip(ranks, "so^Dv", strict=True):
    ax.plot(ranks[method], ranks.index, marker, ms=7, c=COLOURS[method], label=method)
ax.axhline(ranks.index.get_loc("Control") - 0.5, color=COLOURS["baseline"], linewidth=1)
ax.set(xlim=(1, 5), xticks=range(1, 6), xlabel="Mean rank (1 is narrowest)")
ax.invert_yaxis()
ax.grid(axis="y")
fig.legend(loc="outside upper center", ncols=5, columnspacing=0.6, handletextpad=0)
show(
    "fig-choices-ranks",
    caption="The five methods' mean ranks under the choices of the tables above. Compare the lines above the rule with "
    "the top one. Those below it are recorded on the smaller datasets: compare them with the control.",
    alt="A dot plot with a line for each choice and a marker for each method's mean rank.",
)


# %% tags=["remove-input"]
def tally(is_extreme):
    """Who holds a place alone, and how often it is shared."""
    alone = is_extreme[is_extreme.sum(axis=1) == 1].sum().sort_values(ascending=False)
    counts = [f"`{method}` on {count}" for method, count in alone.items() if count]
    ties = len(is_extreme) - alone.sum()
    return ", ".join(counts) + f", and is shared on {ties}" * bool(ties)


say(
    f"Of the {len(ranks)} lines, first place goes to {tally(ranks.eq(ranks.min(axis=1), axis=0))}. "
    f"Last place goes to {tally(ranks.eq(ranks.max(axis=1), axis=0))}."
)

# %% [markdown]
# ## Limits
#
# - We changed one choice at a time. Choices can interact: the best constant on log-odds need not be
#   the best on probabilities.
# - With one seed or three, a small change of rank may be chance.
# - Other choices remain untested, among them the number of neighbours and FastSHAP's architecture.
# - That a choice brings us closer to the paper's table does not prove that the authors made it.
#
# ## Summary
#
# - The order of the first three methods turns on small choices, as it does on the seed.
# - No form of KNN that we tried gives the paper's column.
# - A width means little without its details. When you report one, state the scale, the constant and
#   whether you cut.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-10-scale
# Adding a constant to every difficulty changes the widths. What does *multiplying* every difficulty
# by 100 do? Answer from {eq}`eq-10-cut`, then check on Abalone.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Nothing. Every score, and so $\alpha^*$, is divided by 100, and the product
# $\alpha^* \delta$ stays the same. Only the ratios between difficulties matter. That is why a
# constant is large or small only in relation to the values that it is added to.

# %% tags=["solution"]
from dataclasses import replace

held, new = other.calibration_, other.forecast(splits.test)
old, bigger = (replace(f, difficulty=100 * f.difficulty) for f in (held.forecast, new))
agree(replace(held, forecast=old).interval(bigger, 0.95), held.interval(new, 0.95))

# %% [markdown]
# :::{exercise}
# :label: ex-10-base
# On log-odds, it would seem more right to add the base value before applying $\sigma$, so that
# `prob_diff` compares two probabilities. What would that method then be?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** It would be `baseline`. By local accuracy, the base value plus the sum of the values
# is the model's log-odds, so the two probabilities are equal on every row. Only the constant is left.

# %% tags=["solution"]
game = masking_game(model, splits.train, baseline=0.0, log_odds=True)
values = Reference(game)(splits.test[:100])
gap = expit(game.base_value + values.sum(axis=1)) - result.output[:100]
print(f"Largest difference: {abs(gap).max():.6f}")

# %% [markdown]
# :::{exercise}
# :label: ex-10-fingerprint
# Take the fingerprint of the other three methods. Under our choices, how well do their gains on each
# dataset correlate with the paper's?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** A low correlation has two possible causes. Our method may differ from the authors', or
# its gains may be so small that they are mostly noise. The spread of the ratios helps to tell which.

# %% tags=["solution"]
widths = statistics.width_table(results)
gains = widths.div(widths.baseline, axis=0)[["prob_diff", "exp_prob", "sim_to_null"]]
found = {"Correlation": gains.corrwith(theirs[gains.columns], method="spearman")}
table(pd.DataFrame(found | {"Lowest": gains.min(), "Highest": gains.max()}), digits=2)
