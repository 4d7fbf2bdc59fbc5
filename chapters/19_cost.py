# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does it cost?
#
# You have a model and some rows to explain. What will the job cost, and should you just use `shap`?
# The first half of this chapter answers that for `cpshap` with its defaults. The second half asks the
# same of the paper's method, which is fast only after it has been trained.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - estimate the model calls of a job before you run it;
# - recognise when {term}`TreeSHAP` or `shap` is the better tool;
# - compare estimators by error against time, and work out how many explanations repay a training.
# :::
#
# ## What will my job cost?
#
# We count *model calls*: one call is one row sent to the model. For a slow or paid model, the calls
# are nearly the whole cost.
#
# The job is to explain a batch of rows over a {term}`background` of 100 real rows, such that 95% of
# them have a given {term}`cosine similarity` to the true values. We measured it on twelve models with 18
# to 40 features, each treated as a {term}`black box`. Seven are made of trees. The other five are
# *smooth*: three neural networks, a support vector classifier (SVC), and a pipeline that one-hot encodes
# its columns for a network. The table gives the calls for each explained row, as a geometric mean over
# the models, which is an average that no single large figure can dominate. Multiply by your rows to get
# the bill.
#
# - **Ours** is `cpshap.explain` with its defaults ([Chapter 15](15_one_call.py)). Every call is
#   counted, set-up included. That is the training of its {term}`surrogate <surrogate model>` and, from
#   74 rows on, its {term}`audit`.
# - **shap** is `shap`'s PermutationExplainer.
# - **Best peer** is, for each model, the cheapest of six: that explainer, `shap`'s SamplingExplainer and
#   KernelExplainer, and `LeverageSHAP`, `OddSHAP` and `RegressionMSR` from `shapiq`
#   {cite:p}`muschalik2024`.
# - **Control** is our own plain sample, with no surrogate and no audit. It draws separate random
#   orders of the features for each background row, and gives every explained row the same budget.
#
# The last three have no way to know their budget. So we give each its ideal one, without charging for
# the search: the least at which 95 of 100 rows reach the cosine. In practice you would have to guess.
# Their calls a row do not depend on the size of the batch. In brackets is each figure divided by the
# best peer's.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd
from scipy.stats import gmean

from cpshap.experiment import record
from cpshap.report.style import COLOURS, say, show, table, use_book_style


def by_dataset(*sections):
    figures = pd.concat(record.recorded(f"benchmark_{name}") for name in sections)
    figures = figures.query("dataset != 'geometric mean'")
    return figures.pivot_table("value", "dataset", "measure", sort=False)


def rounded(calls):
    return f"{float(f'{calls:.2g}'):,.0f}"


use_book_style()
by_model = by_dataset("one_call", "peers")
lines = {f"Ours, batch of {n:,}": f"{n} rows" for n in (1, 20, 100, 1000, 10_000)}
lines |= {
    "shap": "PermutationExplainer",
    "Best peer": "best peer",
    "Control": "control",
}
shown = {}
for level in (0.95, 0.99):
    means = {
        label: gmean(by_model[f"{key} at {level}: calls"])
        for label, key in lines.items()
    }
    shown[f"Cosine {level}"] = {
        label: f"{rounded(calls)} ({calls / means['Best peer']:.2f})"
        for label, calls in means.items()
    }
table(pd.DataFrame(shown))


def losses(n_rows, level, rival):
    """On how many models the rival is cheaper, and by how much at most."""
    ours = by_model[f"{n_rows} rows at {level}: calls"]
    ratios = ours / by_model[f"{rival} at {level}: calls"]
    if ratios.max() <= 1:
        return "on none"
    return f"on {(ratios > 1).sum()}, by up to {ratios.max():.1f} times"


step_runs = record.recorded("benchmark_steps")
step_calls = step_runs.query("measure == 'hidden, 10 rows: calls'").value
text_calls = (
    record.recorded("text_runs")
    .query("threshold == 0.95")
    .groupby("method")
    .calls.mean()
)
texts_ratio = (
    text_calls["cpshap"] / text_calls.drop(["cpshap", "cpshap, no audit"]).min()
)
dear = by_dataset("dear_options").iloc[0]
say(
    "These figures are **recorded**, by `python -m benchmarks --only peers one_call`. The more rows "
    "share our set-up, the less each one costs. Models differ widely, so take the table as a first guess. "
    "The progress bar of `explain` shows your job's expected total as soon as the first surrogate is "
    "trained, and `max_calls` caps it.\n\n"
    "We do not always win, and some jobs cost far more than the table says.\n\n"
    f"- **A single row** has nothing to share. Of the {len(by_model)} models at 0.95, the best peer is "
    f"cheaper {losses(1, 0.95, 'best peer')}, and the control {losses(1, 0.95, 'control')}.\n"
    f"- **At 0.99** the control is the stronger rival. For 100 rows it is cheaper "
    f"{losses(100, 0.99, 'control')}, and for 1,000 rows {losses(1000, 0.99, 'control')}.\n"
    "- **A rare class** shows up only in a large sample. On the "
    "[hard cases of Chapter 15](15_one_call.py#rows-with-no-audit), a batch of 10 rows at 0.95 took "
    f"from {rounded(step_calls.min())} to {rounded(step_calls.max())} calls a row.\n"
    "- **A ranking that must be exactly right** has near ties to settle. The "
    "[four reasons](12_own_model.py#reasons-for-a-refusal) of 200 rows of Heloc took "
    f"{rounded(dear['reasons: calls a row'])} calls a row.\n"
    f"- **Texts and images** have no surrogate. On [short sentences](17_images_and_text.py#text) at 0.95 we take "
    f"{texts_ratio:.1f} times the calls of the best peer. On a [photograph](17_images_and_text.py#images), "
    "`shap`'s PartitionExplainer is far cheaper, but is not always good enough."
)

# %% [markdown]
# ### What the audit costs, and what it buys
#
# None of those peers shares work between rows. One that does is our own surrogate with **no audit**: train it,
# take its Shapley values, and stop. The next table is for 1,000 rows at 0.95. It gets
# its ideal budget too, up to about 250 calls a row. "Below" is the share of rows that miss the cosine,
# which should be at most 5%. It is measured on 400 rows, against a sample that is far more precise than
# the audit's. A model with no kind after its dataset's name is XGBoost.

# %% tags=["hide-input"]
alone = by_dataset("surrogate_alone")
ours = by_model["1000 rows at 0.95: calls"]
columns = {
    "Ours: calls": ours,
    "Ours: below (%)": 100 * by_model["1000 rows at 0.95: share below"],
    "No audit: calls": alone["calls"],
    "No audit: below (%)": 100 * alone["share below"],
}
side_by_side = pd.DataFrame(columns).sort_values("Ours: calls").rename_axis(None)
side_by_side = side_by_side.rename(lambda name: name.replace("_customer_churn", ""))
table(side_by_side, dict(zip(columns, [0, 1, 1, 1], strict=True)))
passes = alone["share below"] <= 0.05
savings = (ours / alone["calls"])[passes]
failures = alone["share below"][~passes]
say(
    "**Recorded** by `python -m benchmarks --only surrogate_alone`. "
    f"On {passes.sum()} of the {len(alone)} models the surrogate alone is enough, and takes from "
    f"{savings.min():.1f} to {savings.max():.0f} times fewer calls than we do. On the other "
    f"{len(failures)} it leaves {failures.min():.0%} to {failures.max():.0%} of the rows below the cosine, "
    "with no sign that anything is wrong. Nor does anything tell it its budget. So on most models "
    "our extra calls buy only the knowledge that the values are good. On the hardest, they also buy "
    "the good values."
)

# %% [markdown]
# ### Time and memory
#
# Calls are not seconds. "Our time" in the next table leaves out the model's own. It is for each row on
# one core, as a mean over the models. "Memory" is the most that any model's job added to the process.

# %% tags=["hide-input"]
others = {
    f"{n_rows:,} at {level}": {
        "Our time (ms)": by_model[f"{n_rows} rows at {level}: own ms"].mean(),
        "Memory (MB)": by_model[f"{n_rows} rows at {level}: peak MB"].max(),
    }
    for level in (0.95, 0.99)
    for n_rows in (100, 1000, 10_000)
}
table(pd.DataFrame(others).T.rename_axis("Rows, cosine"), 0)
times = by_model.filter(like="time over quickest peer").stack()
wide = by_dataset("widths").loc[["smooth table", "stepped table"], "ms a row"]
say(
    f"**Recorded** on {step_runs.hardware.iloc[0]}. These models are quick, so they are a hard test of "
    "our own time. With the model's time included, 1,000 rows take us from "
    f"{times.min():.1f} to {times.max():.1f} times as long as the quicker of PermutationExplainer and the "
    f"best peer. We finish first in {(times < 1).sum()} of the {len(times)} jobs.\n\n"
    "Our time grows with the width of the table. On two made-up models with 300 columns, a batch of 300 "
    f"rows took {wide.min():.0f} and {wide.max():.0f} ms a row."
)

# %% [markdown]
# ### Rows that arrive one by one
#
# An audit needs the whole batch at hand. Otherwise use a `ConformalExplainer`
# ([Chapter 12](12_own_model.py#rows-that-arrive-one-by-one)), which pays for its set-up once. Here it
# has its default method, and eight of the same models: six of XGBoost and two networks. It is fitted on 1,000 rows and
# calibrated on 200, and `calibrate` is told the `min_similarity` to come. The last line asks for no
# threshold, and gives each row fast values with an interval. Its set-up is the dearest, because narrow
# intervals need the most precise reference values.
#
# Each call of `explain` first checks that the model has not changed, which takes 128 model calls. So the
# table gives a row's calls twice: when it is sent alone, and when 200 rows are sent together. In
# brackets is the range over the models.

# %% tags=["hide-input"]
one_by_one = by_dataset("one_by_one")


def with_range(calls):
    return f"{rounded(gmean(calls))} ({rounded(calls.min())} to {rounded(calls.max())})"


asked = {"0.95": "Cosine 0.95", "0.99": "Cosine 0.99", "intervals": "Intervals"}
lines = {
    label: {
        "Set-up (thousands of calls)": with_range(
            one_by_one[f"{key}: calls to set up"] / 1000
        ),
        "Calls, alone": with_range(one_by_one[f"{key}: calls for a row alone"]),
        "Calls, together": with_range(one_by_one[f"{key}: calls a row"]),
        "Outside interval": f"{one_by_one[f'{key}: share outside'].mean():.1%}",
    }
    for key, label in asked.items()
}
table(pd.DataFrame(lines).T)
say(
    "**Recorded** by `python -m benchmarks --only one_by_one dear_options`. The calls are geometric means "
    "over the models, so the two columns differ by more than the check's 128. If you pass no `background=`, choosing one adds 256 calls for each row of `fit`, up "
    "to 4,000 rows.\n\n"
    "With [an explainer of your own](18_open_parts.py#intervals-for-each-explainer) there is no surrogate, "
    "and every row of `fit` needs reference values too. On Heloc that set-up took "
    f"{dear['own explainer: calls to set up'] / 1e6:.0f} million calls."
)

# %% [markdown]
# ## Which should you use?
#
# | Your situation | Use |
# |---|---|
# | A sum of trees: a forest, a boosted regressor, or a booster's log-odds for two classes | `cpshap.explain` or TreeSHAP. Both are exact, fast and untrained |
# | A booster's probability, roughly | [TreeSHAP, rescaled](13_tighter.py#on-trees-try-treeshap-first) to add up to the probability |
# | A booster's probability, closely | `cpshap.explain`, which reads the trees and needs almost no calls |
# | One row, no need for a promise, and a budget that you trust | `shap`'s SamplingExplainer, which is most often the best peer above |
# | Any other model, and a batch of rows | `cpshap.explain(model, X, background=rows)` |
# | Rows that arrive one by one | `ConformalExplainer` |
#
# `cpshap` reads the trees of XGBoost, LightGBM, and scikit-learn's trees, forests and gradient
# boosters, on numeric columns. It treats CatBoost and pipelines as black boxes.
#
# For a sum of trees it works out exact values leaf by leaf. Many rows pass and fail the same splits on the
# way to a leaf, and so share one calculation. That is the idea of the library WOODELF {cite:p}`nadel2026`.
# The table compares `cpshap.explain` with it, and with `shap`'s TreeExplainer. Each figure is the peer's
# time divided by ours, so below 1 the peer is faster.

# %% tags=["hide-input"]
tree_runs = record.recorded("benchmark_trees")
pattern = r"(?P<model>\w+), (?P<rows>\d+) rows: speed over (?P<peer>\w+)"
speeds = tree_runs.join(tree_runs.measure.str.extract(pattern)).dropna(subset="peer")
speeds["job"] = speeds.model + speeds.rows.map({"1": ", 1 row", "1000": ", 1,000 rows"})
speeds = speeds.pivot_table("value", "job", "peer", aggfunc="median", sort=False)
table(speeds.rename_axis(index=None, columns=None), 1)
say(
    "**Recorded** by `python -m benchmarks --only trees`, as medians over three datasets, with 100 "
    "background rows and one thread. The forest is fully grown. Our time includes the checks of the "
    "model, which are most of it for one row."
)

# %% [markdown]
# ## The paper's method: where the time goes
#
# The rest of this chapter is about the paper's setting. One {term}`baseline row` stands in for the
# masked features, a network is trained to give fast values, and we count seconds.
#
# Every estimator pays for evaluations of the {term}`masking game`: the model's output for one row under
# one {term}`coalition`. Abalone's ten features have so few coalitions that nothing is slow. So we
# switch to Waveform, whose 40 features have about a million million.
#
# The times below are processor times on one thread, measured in this build by the function `timed`.
# They will differ on your machine, but their ratios should differ less.

# %%
import time
from functools import partial

import numpy as np
import shap

from cpshap.experiment import fit_explainer, one_thread, prepare
from cpshap.game import masking_game
from cpshap.reference import Reference
from cpshap.similarity import cosine

splits, model = prepare("waveform_5000")
rows = splits.test[:100]
few = splits.test[:10]


# %%
def timed(work, *arguments, **options):
    """The processor seconds that a call takes on one thread, and its result."""
    with one_thread():
        started = time.thread_time()
        result = work(*arguments, **options)
        return time.thread_time() - started, result


# %% [markdown]
# `cpshap` plays the game in two ways. The *general path* builds masked copies of a row and calls
# the model, so it works for anything. The *compiled path* reads a tree ensemble directly, and one walk
# through each tree serves every coalition. That is what lets this book compute reference values for
# every row of every dataset. Most models have no such shortcut, so we keep both prices in view.

# %%
compiled = masking_game(model, splits.train, baseline=0.0)
general = masking_game(model, splits.train, baseline=0.0, compiled=False)

# %% [markdown]
# ### Error against time
#
# We measure error as one minus the {term}`cosine similarity` to a very long run of
# {term}`KernelSHAP`, and time as seconds a row. KernelSHAP has a dial, the number of coalitions
# $m$, so it traces a curve. The function `point` gives the time and the error of one setting.

# %%
true_values = Reference(compiled, seed=1, n_coalitions=2**16)(rows)


def point(estimate, some):
    """Seconds a row and mean error of `estimate`, on the first rows of the test set."""
    seconds, values = timed(estimate, some)
    return seconds / len(some), 1 - cosine(values, true_values[: len(some)]).mean()


# %% [markdown]
# We trace three curves: our KernelSHAP on each of the two paths, and the one in the `shap` library.

# %%
predict = model.get_booster().inplace_predict
peer = shap.KernelExplainer(predict, np.zeros((1, rows.shape[1])))
np.random.seed(0)  # noqa: NPY002 (shap draws from the global state)
curves = {"compiled": [], "general": [], "shap": []}
for m in (128, 512, 2048, 8192):
    curves["compiled"].append(point(Reference(compiled, 0, m), rows))
    curves["general"].append(point(Reference(general, 0, m), few))
    by_shap = partial(peer.shap_values, nsamples=m, l1_reg=False, silent=True)
    curves["shap"].append(point(by_shap, few.to_numpy()))

# %% [markdown]
# A trained explainer has no dial, so it is a single point. We time two, intervals included:
# {term}`FastSHAP` with the paper's `baseline` method, and `best`, the explainer of
# [Chapter 13](13_tighter.py), which evaluates 32 coalitions of each row. With one baseline row,
# as here, each coalition is one model call.

# %%
training = {}
explainers = {}
points = {}
for method in ("baseline", "best"):
    training[method], explainers[method] = timed(fit_explainer, splits, model, method)
    seconds, result = timed(explainers[method].explain, splits.test)
    error = 1 - cosine(result.values[: len(rows)], true_values).mean()
    points[method] = seconds / len(result), error
reference = point(explainers["best"].reference, rows)

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6.4, 5.2))
for name, label, colour, style in [
    ("compiled", "KernelSHAP, compiled", COLOURS["reference"], "o-"),
    ("general", "KernelSHAP, general", COLOURS["interval"], "o--"),
    ("shap", "KernelSHAP in shap", COLOURS["neutral"], "o:"),
]:
    ax.plot(*np.transpose(curves[name]), style, color=colour, label=label)
for found, label, colour, marker in [
    (reference, "Our reference", COLOURS["reference"], "*"),
    (points["baseline"], "FastSHAP", COLOURS["approximation"], "s"),
    (points["best"], "best", COLOURS["best"], "D"),
]:
    ax.plot(
        *found, marker, color=colour, label=label, markersize=14 if marker == "*" else 9
    )
ax.set(xscale="log", yscale="log", xlabel="Seconds a row", ylabel="Error (1 − cosine)")
ax.grid()
fig.legend(loc="outside lower center", ncols=2)
show(
    "fig-cost",
    caption="Error against time on Waveform, in this build. Lower and further left is better. "
    "Along each curve the number of coalitions rises from 128 to 8,192. Training time is not "
    "included.",
    alt="Three falling curves for KernelSHAP on logarithmic axes, and single points for FastSHAP, "
    "the best explainer and the reference.",
)

# %% tags=["remove-input"]
say(
    f"FastSHAP answers in {1e6 * points['baseline'][0]:.0f} microseconds with an error of "
    f"{points['baseline'][1]:.3f}, and `best` in {1e6 * points['best'][0]:.0f} with "
    f"{points['best'][1]:.3f}. Our reference, which adds coalitions until a row's values settle, "
    f"needs {1e6 * reference[0]:,.0f} microseconds for {reference[1]:.4f}. Of these, only KernelSHAP can buy a smaller "
    "error with more time. On the general path each row also has a fixed cost: finding the features "
    "that do not matter, so that they get exactly zero."
)

# %% [markdown]
# ### When is the training repaid?
#
# Fitting and calibrating take the time $T_{\text{fit}}$, once. After that, a row's fast values take
# $T_{\text{fast}}$, where its {term}`reference values` would take $T_{\text{ref}}$. So each row saves
# the difference, and the training has been repaid after
#
# $$
# \frac{T_{\text{fit}}}{T_{\text{ref}} - T_{\text{fast}}}
# $$ (eq-19-break-even)
#
# explanations. We call that number the *break-even*.

# %%
break_even = {
    method: training[method] / (reference[0] - points[method][0])
    for method in explainers
}

# %% tags=["remove-input"]
labelled = len(splits.train) + len(splits.calibration)
say(
    f"Here the paper's method took {training['baseline']:.0f} seconds to set up and breaks even "
    f"after about {round(break_even['baseline'], -2):,.0f} explanations. `best` took "
    f"{training['best']:.0f} seconds and needs about {round(break_even['best'], -2):,.0f}.\n\n"
    f"There is a floor under these numbers. Setting up computes the reference for {labelled:,} "
    "training and calibration rows, so it cannot pay before you have explained about that many. "
    "The slower the model, the more the reference dominates the set-up, and the closer the "
    "break-even comes to that floor."
)

# %% tags=["remove-input"]
timings = record.table("timings").query("method == 'baseline' and seed == 0")
saving = timings.reference_seconds_a_row - timings.explain_seconds_a_row
repaid = (timings.added_fit_seconds / saving)[saving > 0]
say(
    "In the experiment's own timings, the paper's method is quicker than the compiled reference on "
    f"{'every dataset' if len(repaid) == len(saving) else f'all but {len(saving) - len(repaid)} of the datasets'}. There its median break-even is about "
    f"{repaid.median() / 1000:,.0f} thousand rows. XGBoost is a good "
    "test bed because the truth is cheap, and for the same reason it is not where the method is "
    "needed."
)

# %% [markdown]
# ## Limits
#
# - The table of calls is for 100 background rows and 18 to 40 features, from one seed. Its line for a
#   single row rests on ten rows a model. Our settings were chosen on ten of the models, and the network
#   for Higgs and the forest were kept out of that. Where a dataset has fewer than 10,000 different rows, we made
#   more by swapping one cell between rows.
# - A peer's budget comes from a grid, and may be a fifth higher than it needs. For PermutationExplainer
#   and the control the grid is coarser at first, since they take whole passes over the background.
# - We and the control send the model no masked copy twice, and PermutationExplainer skips some
#   repeats. The other peers send them all, which counts most where columns have few values.
# - Times measured in a build are single runs, and the general path and `shap` get few rows. Read
#   the figure in factors of two.
# - The break-even counts time alone, and the fast values are also less accurate.
# - A retrained model needs a new explainer and a new calibration, so the training must be repaid
#   within one model's lifetime.
# - The `knn` difficulty compares each row with every training row, so its time can grow with the
#   square of their number. Every other step grows linearly.
#
# ## Summary
#
# - For a thousand rows or more, `cpshap.explain` needs a small part of the calls of the best peer. For a
#   few rows it has no such lead. A surrogate with no audit is cheaper still, but can fail without a sign.
# - Training cannot pay until you explain about as many rows as it used, and with a quick tree
#   model it takes many more.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-19-slow-model
# A model takes one millisecond a call, whatever the batch. The reference makes 2,048 calls a row
# and `best` makes 33. You fit and calibrate on 2,000 rows, and the rest of the training takes ten
# seconds. Use {eq}`eq-19-break-even` to find the break-even.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The set-up makes both kinds of call on each of its rows. The answer is barely above
# the 2,000 rows of the floor.

# %% tags=["solution"]
slow = 2048e-3
fast = 33e-3
print(f"{(2000 * (slow + fast) + 10) / (slow - fast):,.0f} explanations")

# %% [markdown]
# :::{exercise}
# :label: ex-19-slope
# Sampling theory says that an estimate's squared error falls as $1/m$. For small angles, one minus
# the cosine is half a squared error. What slope should it have against $m$ on logarithmic axes?
# Check on the compiled curve.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** About $-1$. It can be steeper at the start, where there are barely more pairs of
# coalitions than features.

# %% tags=["solution"]
errors = np.transpose(curves["compiled"])[1]
print("Slopes between the points:", (np.diff(np.log(errors)) / np.log(4)).round(2))
