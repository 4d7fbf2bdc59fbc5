# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Enough calls
#
# How many samples are enough? Everyone who estimates Shapley values asks this, and usually answers
# with one budget for all rows. But some rows are easy and some are hard. Here each row gets model
# calls until it can be trusted, under the promise of [Chapter 15](15_trust_or_recompute.py).
#
# :::{admonition} Objectives
# :class: tip
# In about 35 minutes, you will:
# - see why "stop when the values settle" breaks its promise;
# - calibrate a {term}`stopping rule`, and prove that one test covers all its steps;
# - keep that promise when the reference is itself a sample;
# - count the model calls that the rule saves.
# :::
#
# ## An estimate settles
#
# `GrowingSample` evaluates a few {term}`coalitions <coalition>` and their complements, then half as
# many again at each step. Where KernelSHAP fits a sum of single effects, it fits a Gaussian process
# that also expects the important features to interact. Each step gives values and cautious standard
# errors. Their size beside the values, as an angle, is the row's *doubt*.
#
# We run every step on 400 of Abalone's rows, whose exact values we can afford.

# %%
import numpy as np

from cpshap.approximators.growing import GrowingSample
from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.reference import exact_values

splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
rows = splits.calibration[:400]
exact = exact_values(game, rows)

# %%
from cpshap.similarity import cosine

sample = GrowingSample()
session = sample.start(game, rows)
everyone = np.arange(len(rows))
steps = [session.advance(everyone) for _ in range(session.n_steps)]
values, errors = np.stack(steps, axis=2)  # Each is shaped (rows, steps, features).
doubts = np.arctan2(np.linalg.norm(errors, axis=2), np.linalg.norm(values, axis=2))
similarity = cosine(values, exact[:, None])
calls = 1 + 2 * np.array(sample.sizes(game))

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
ranked = np.argsort(np.arccos(similarity[:, :6]) @ calls[:6])
fig, axes = plt.subplots(1, 2, sharex=True)
for ax, row, title in zip(
    axes, ranked[[20, -8]], ["An easy row", "A hard row"], strict=True
):
    for feature, name in zip(
        np.argsort(-abs(exact[row])), ["knn", "best", "exp_prob"], strict=False
    ):
        ax.plot(calls, values[row, :, feature], "o-", color=COLOURS[name], markersize=4)
        ax.axhline(exact[row, feature], color=COLOURS[name], linestyle=":")
    ax.set(xscale="log", xlabel="Model calls", title=title)
    ax.set_xticks([10, 30, 100, 300], ["10", "30", "100", "300"])
axes[0].set_ylabel("Shapley value")
show(
    "fig-settling",
    caption="The three largest values of two rows approach the exact ones (dotted). A budget that "
    "suits the hard row is wasted on the easy one.",
    alt="Two line charts. On the left the lines are level almost at once; on the right they wander "
    "before they settle.",
)

# %% [markdown]
# ## Settled is not the same as right
#
# We want a {term}`cosine similarity` of $\tau=0.99$ for 95% of the rows. The usual rule stops once a
# step hardly moves the values: say, by an angle below $\arccos\tau$. A row that never stops gets the
# {term}`reference values`.

# %%
tau = 0.99


def outcome(stops, which):
    """The mean calls of these rows, and the share of them that ends below tau."""
    step = np.column_stack([stops, np.ones(len(stops), bool)]).argmax(axis=1)
    cost = np.append(calls, calls[-1] + 2**game.n_features)
    is_bad = np.column_stack([similarity[which] < tau, np.zeros(len(stops), bool)])
    return cost[step].mean(), is_bad[np.arange(len(step)), step].mean()


# %%
moves = np.full(doubts.shape, np.inf)
moves[:, 1:] = np.arccos(cosine(values[:, 1:], values[:, :-1]))
spent, below = outcome(moves < np.arccos(tau), everyone)
print(f"{spent:.0f} calls a row, and {below:.1%} of rows below {tau}")

# %% [markdown]
# That is more than 5%. Two steps share most of their coalitions, so they can share their error. And
# the rule looks again and again, and stops at the first calm moment, which may be luck. A stricter
# limit would help, but how strict?
#
# ## Calibrate the limit
#
# Let a row have the doubt $u_k$ and the true similarity $y_k$ at step $k$, and stop at its first
# $u_k<\lambda$. Whatever $\lambda$ is, it can stop only at a *record*: a step whose doubt is lower
# than all before. Its score is the least doubt at which it could stop too soon,
#
# $$
# s=\min\{u_k : k \text{ is a record},\ y_k<\tau\},
# $$ (eq-stopping-score)
#
# or infinity if there is no such step. We take as $\lambda$ the $j$-th smallest score of the $n$
# {term}`calibration rows`, with $j=\lfloor(n+1)(1-c)\rfloor$.


# %%
def limit(doubts, similarity):
    is_record = doubts <= np.minimum.accumulate(doubts, axis=1)
    scores = np.where(is_record & (similarity < tau), doubts, np.inf).min(axis=1)
    return np.sort(scores)[(len(scores) + 1) // 20 - 1]  # 1 - c is one in twenty.


# %% [markdown]
# :::{prf:theorem} One test covers every step
# :label: thm-stopping
# Fix the steps, the doubt and $\tau$ without looking at the calibration rows. If those rows and the
# new row are {term}`exchangeable <exchangeability>`, the values delivered for the new row have a
# similarity below $\tau$ with probability at most $1-c$.
# :::
#
# :::{prf:proof}
# The reference has similarity 1, so a bad delivery means that the row stopped at a step with
# $y_k<\tau$. There $u_k<\lambda$, and no earlier doubt was below $\lambda$. So $k$ is a record, and
# the row's score has $s\le u_k<\lambda$.
#
# Then fewer than $j$ of the other $n$ scores are at or below $s$. Among any $n+1$ numbers, tied or
# not, that is true of at most $j$. Every score is the same function of its own row, so the scores are
# exchangeable, and the chance that the new row is one of those is at most $j/(n+1)\le 1-c$.
# :::
#
# The proof never counts the steps, so looking often needs no correction. It asks nothing of the
# doubt, either. Step zero can be any fast explanation, with a {term}`judge`'s predicted angle as its
# doubt; with no step after it, we are back at trust or recompute.
#
# `StoppingRule` finds the limits for a grid of thresholds at once.

# %%
from cpshap.report.checks import agree
from cpshap.stopping import StoppingRule

rule = StoppingRule.calibrate(doubts[:200], similarity[:200], confidence=0.95)
ours = limit(doubts[:200], similarity[:200])
agree(ours, rule.limits[rule.thresholds == tau], tolerance=1e-3)

# %% [markdown]
# Now we {term}`resplit` the rows, and calibrate three doubts on 200 of them. The first knows nothing
# about the row and just falls with each step, which gives all rows one budget.

# %%
blind = np.broadcast_to(1 / calls, doubts.shape)
kinds = {"One budget": blind, "Last move": moves, "Standard errors": doubts}
rng, outcomes = np.random.default_rng(0), []
for _ in range(500):
    held, test = np.split(rng.permutation(len(rows)), [200])
    for name, doubt in kinds.items():
        stops = doubt[test] < limit(doubt[held], similarity[held])
        outcomes.append((name, *outcome(stops, test)))

# %% tags=["hide-input"]
found = pd.DataFrame(outcomes, columns=["Doubt", "Calls a row", "Below 0.99 (%)"])
table(found.groupby("Doubt", sort=False).mean() * [1, 100], 1)

# %% [markdown]
# Calibration brings each of them to 5% or less, up to the noise of the resplits. The choice of doubt
# only sets the cost.
#
# ## The short way
#
# `explain` does all this when given `min_similarity`, and `result.calls` is what each row cost. The
# method `"adaptive"` has no step zero, so it needs no training: choose it when reference values for
# thousands of rows are out of reach.

# %%
from cpshap import ConformalExplainer

explainer = ConformalExplainer(model, method="adaptive", baseline=0.0, progress=False)
explainer.fit(splits.train).calibrate(splits.calibration[:200])
result = explainer.explain(splits.test[:300], min_similarity=tau)
print("Least, median and most calls:", np.percentile(result.calls, [0, 50, 100]))

# %% [markdown]
# `result.lower` now repeats the promise: for a row that stopped it is $\tau$, and for a row with
# exact values it is 1. `explain` adds one safeguard, for thresholds that the steps seldom reach: if
# most of the calibration rows that would stop are bad, it sends every row to the reference. That
# amounts to a lower limit, which can only help the promise.
#
# ## When the reference is a sample
#
# The proof leaned on exact values twice: to know each $y_k$, and to say that a recomputed row has
# similarity 1. Above 12 features the reference is a sample, with an error of its own. That hardly
# matters at a cosine of 0.95. At 0.999, or for the top five features, the reference itself can be
# the one that misses.
#
# So the reference also reports a {term}`standard error` for each value. To see what those errors
# could do, we *shake* the values: we add random errors of those sizes, 48 times, and measure the
# similarity each time. This works for any measure, and `explain` uses it in three ways.
#
# 1. **A calibration row's error counts against it.** We measure the gap between the median of the
#    shaken angles and the quartile farther from it, and add that gap to the row's angle. The
#    reference uses new coalitions, and not those of training. Otherwise a trained explainer would
#    share its errors, and the two would agree too well.
# 2. **A recomputed row's reference is refined.** Its sample doubles until every shake, at one and a
#    half times the errors, has a similarity of at least $\tau$ to the unshaken values. Once a sample
#    would cost over half as much as exact values, the row gets those.
# 3. **A near tie is reported.** If the fifth and sixth values are almost equal, no sample may settle
#    which is larger. At a cap on calls, the row is marked `unsettled`, and its
#    `lower` is the least similarity among the shakes. The cap is about two million calls over a
#    background, and an eighth of that against one baseline row.
#
# Standard errors are estimates, so this is a precaution and no theorem. We therefore check it against
# every coalition, on the first 14 and 20 columns of Heloc, with one baseline row and with a
# background. Each line of the table is the mean over those four games, both methods and four
# resplits. A line names the similarity and the threshold, or "interval" where none was asked for.
# [Chapter 17](17_similarities.py) explains the similarities: `distance` also sees errors of scale,
# and a `top5` of 1 means the same five largest features.
# "Outside" is the share of rows whose true similarity is outside `lower` to `upper`, which
# should be at most 5%. The figures are recorded, by `python -m benchmarks --only promise`.

# %% tags=["hide-input"]
from cpshap.experiment import record

checked = record.recorded("benchmark_promise")
names = checked.measure.str.extract(r"(?P<method>\w+), (?P<asked>.+): (?P<figure>.+)")
checked = checked.join(names)
means = checked.pivot_table("value", "asked", "figure", sort=False)
headers = {
    "outside": "Outside (%)",
    "recomputed": "Recomputed (%)",
    "unsettled": "Unsettled (%)",
}
shares = 100 * means[list(headers)].rename(columns=headers)
table(shares.rename_axis(index="Promise", columns=None), 1)
worst = checked.query("figure == 'outside'").value.max()
slips = checked.query("figure == 'outside and recomputed'").value.mean()
say(
    f"The largest share outside, for any one game and method, is {worst:.1%}. Four resplits leave "
    "about a point of noise in such a share. Rows that were recomputed and still fell outside make "
    f"up {slips:.2%} of all rows."
)

# %% [markdown]
# A strict promise sends many rows to the reference, partly because the calibration rows' own
# reference is too rough to show that a step was that good. `calibrate(X, min_similarity=0.999)`
# refines theirs too.
#
# ## Against the best single budget
#
# The peers are `shap`'s KernelExplainer and three estimators of `shapiq` 1.8
# {cite:p}`muschalik2024`: `LeverageSHAP`, `OddSHAP` and `RegressionMSR`. We raise their budget by
# factors of $\sqrt2$ until one keeps the promise on our 200 calibration rows. All see the model as a
# black box, with one {term}`baseline row`. The model is XGBoost, or a neural network where marked.
# `best` is fitted on 1,000 rows, and our calls are means over 300 test rows. The figures are
# recorded, by `python -m benchmarks --only calls`.

# %% tags=["hide-input"]
recorded = record.recorded("benchmark_calls").query("dataset != 'geometric mean'")
figures = recorded.pivot_table("value", "dataset", "measure", sort=False)
marks = {
    "best": ("best", "o", "best"),
    "adaptive": ("adaptive", "s", "knn"),
    "peer": ("Best peer", "D", "paper"),
    "no steps": ("best, no steps", "x", "neutral"),
}
fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(6.4, 4.2))
for ax, level in zip(axes, [0.95, 0.99], strict=True):
    for key, (label, marker, colour) in marks.items():
        cost = figures[f"{key} at {level}: calls"]
        ax.plot(cost, figures.index, marker, color=COLOURS[colour], label=label)
    ax.set(xscale="log", xlabel="Model calls a row", title=f"Cosine {level}")
ax.invert_yaxis()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
show(
    "fig-calls",
    caption="Calls for the same promise, on a log scale. Without steps, every doubtful row pays for "
    "the whole reference.",
    alt="Two dot plots with a line for each model. Our two methods lie mostly to the left of the best "
    "peer, and the method without steps mostly far to its right.",
)

# %% tags=["hide-input"]
from scipy.stats import gmean

summary = {}
for level in (0.95, 0.99):
    for method in ("best", "adaptive"):
        key, peer = f"{method} at {level}", figures[f"peer at {level}: calls"]
        summary[key] = {
            "Calls over the peer's": gmean(figures[f"{key}: calls"] / peer),
            "Below (%)": 100 * figures[f"{key}: share below"].mean(),
            "Ahead from row": figures[f"{key}: ahead from row"].median(),
            "Own ms": figures[f"{key}: own ms"].mean(),
            "Model's ms": figures[f"{key}: model ms"].mean(),
        }
summary = pd.DataFrame(summary).T
table(summary, dict(zip(summary, [2, 1, 0, 1, 1], strict=True)))
peer, millions = figures["peer at 0.99: calls"], figures.median() / 1e6
alone = (figures["one budget at 0.99: calls"] / peer).dropna()
paired = (figures["adaptive at 0.99: calls"] / peer)[alone.index]
dearer = [
    f"{case} ({key})"
    for key in summary.index
    for case in figures.index[np.isinf(figures[f"{key}: ahead from row"])]
]
say(
    "The first column is a geometric mean over the models, and the second may pass 5% by chance. "
    + (f"The peer is cheaper on {'; '.join(dearer)}. " if dearer else "")
    + f"The estimator earns much of the gain: at 0.99, on the {len(alone)} models where one of its "
    f"steps passes as a single budget, that costs {gmean(alone):.2f} of the peer's calls, and "
    f"stopping costs {gmean(paired):.2f}.\n\n"
    f"Setting up takes a median of {millions['best: calls to set up']:.1f} million calls for `best` "
    f"and {millions['adaptive: calls to set up']:.1f} million for `adaptive`, nearly all for "
    "reference values. The third column is the median number of rows that repays this, if the peer "
    "is told its budget for nothing. Finding that budget would take the same calibration rows."
)

# %% [markdown]
# ## Inside the growing sample
#
# The promise does not depend on this section, but the cost does. It is about the game with one baseline
# row. Over a {term}`background`, the steps simply average random orders of the features.
#
# KernelSHAP fits one effect for each feature, and treats every interaction as noise. The growing
# sample gives each interaction a random size, larger among the features that have mattered so far. It
# then asks which Shapley values are most likely after the calls that it has made. A model of that kind
# is called a *Gaussian process*.
#
# ::::{admonition} The derivation, in the names of `cpshap/approximators/gaussian_process.py`
# :class: dropdown
# **Contrasts.** Write a coalition as a vector of `signs`, $z_j=+1$ if feature $j$ is inside it and
# $-1$ if not. Its `contrast` is $v(S)-v(\bar S)$. Any function of the signs can be written as a
# sum of their products, with one coefficient $a_T$ for each set $T$ of features. Going from $S$ to
# $\bar S$ negates every sign, so the products of an even number of signs cancel in a contrast:
#
# $$
# \mathtt{contrast}(z)=\sum_{T\text{ odd}} a_T\prod_{j\in T} z_j .
# $$ (eq-16-terms)
#
# In Shapley's formula, $v(S)$ and $v(\bar S)$ have opposite weights, so the values depend on the
# contrasts alone. With every sign $+1$, the term for $T$ adds $a_T$ to $v(N)-v(\emptyset)$. By
# symmetry, the features of $T$ share that equally:
#
# $$
# \phi_j=\sum_{T\ni j} a_T\,/\,|T| .
# $$ (eq-16-shares)
#
# **Before any call.** Take the $a_T$ to be independent and normal, with mean zero. Both
# {eq}`eq-16-terms` and {eq}`eq-16-shares` are linear in them, so contrasts and values are jointly
# normal. We need three things: the `covariance` between two contrasts, the `cross` covariance between
# a contrast and a value, and the variance of a value `before` any call. For coalitions with the signs
# $z$ and $z'$, independence makes the first of these
#
# $$
# \sum_{T\text{ odd}}\operatorname{Var}(a_T)\prod_{j\in T}z_jz'_j .
# $$ (eq-16-covariance)
#
# Each of the three has a part for single features, and a part for interactions.
#
# **The additive part.** Feature $j$'s own term has the variance $\mathtt{singles}_j$. If there are
# fast values, we add one more additive term along their direction `prior`, with the variance `trust`.
# In an additive term, each feature's coefficient is its Shapley value. So the covariance between the
# contrast at $z$ and $\phi_j$ is
#
# $$
# \begin{aligned}
# &\mathtt{additive}_j(z)=\mathtt{singles}_j\,z_j\\
# &\quad+\mathtt{trust}\,(z\cdot\mathtt{prior})\,\mathtt{prior}_j .
# \end{aligned}
# $$
#
# It adds $\mathtt{additive}(z)\cdot z'$ to the covariance of the contrasts at $z$ and $z'$, and
# $\mathtt{singles}_j+\mathtt{trust}\,\mathtt{prior}_j^2$ to the variance of $\phi_j$.
#
# **The interactions.** There are too many sets $T$ to list, so we choose variances whose sum has a
# closed form. Give each feature a rate, and let
# $\mathtt{agreement}=\sum_j \mathtt{rates}_j\,z_jz'_j$. For a sign $s$, we have
# $e^{rs}=\cosh r\,(1+s\tanh r)$. Each $z_jz'_j$ is a sign, so
#
# $$
# \begin{aligned}
# &e^{\mathtt{agreement}}=\mathtt{height}\\
# &\quad\times\prod_j\,(1+\mathtt{slopes}_j\,z_jz'_j),
# \end{aligned}
# $$
#
# where $\mathtt{slopes}_j=\tanh\mathtt{rates}_j$ and $\mathtt{height}=\prod_j\cosh\mathtt{rates}_j$.
# Multiplying out gives one term for every set $T$, and $\sinh$ keeps the odd ones. We subtract
# `agreement`, which is most of the single features' terms, since those have their own part:
#
# $$
# \mathtt{joint}=\sinh(\mathtt{agreement})-\mathtt{agreement}
# $$
#
# Matching this to {eq}`eq-16-covariance` gives $a_T$ the variance
# $\mathtt{height}\prod_{j\in T}\mathtt{slopes}_j$, less $\mathtt{rates}_j$
# if $T$ is the single feature $j$. All of this part is multiplied by the setting `interaction`.
#
# **Its share of the values.** For odd $|T|$, the fraction $1/|T|$ is the mean of $x^{|T|-1}$ over
# $x$ from $-1$ to $1$. For even $|T|$ that mean is zero. This turns the sum over all the sets that
# hold $j$ into the mean of one product:
#
# $$
# \begin{aligned}
# &\mathtt{joint\_cross}_j=\mathtt{height}\;\mathtt{slopes}_j\,z_j\\
# &\quad\times\operatorname*{mean}_x\prod_{i\ne j}(1+x\,\mathtt{slopes}_i\,z_i)\\
# &\quad-\mathtt{rates}_j\,z_j .
# \end{aligned}
# $$
#
# The code takes that mean as a weighted average at six values of $x$, the `NODES`.
# A value's own variance has $1/|T|^2$ in place of $1/|T|$,
# so `joint_variance` is the same expression with $xx'$ for $x$, a mean over both, and every sign $+1$.
#
# **After the calls.** Let `covariance` be the matrix for the pairs that we have evaluated, and
# `inverse` its inverse. A little `noise` is added to its diagonal, except for the pair of everyone and
# no one, whose contrast the values must sum to. Conditioning a normal distribution
# on the contrasts gives
#
# $$
# \begin{aligned}
# \mathtt{gain}&=\mathtt{inverse}\;\mathtt{cross},\\
# \mathtt{values}&=\mathtt{gain}^\top\mathtt{contrasts},\\
# \mathtt{unknown}_j&=\mathtt{before}_j-\mathtt{gain}_j\cdot\mathtt{cross}_j .
# \end{aligned}
# $$
#
# **The size of the errors.** `unknown` is each value's remaining variance, but only up to a `scale`,
# since we made up the sizes of the terms. The contrasts tell us that scale. With `precision` the
# diagonal of `inverse`, a standard identity says by how much each contrast is missed when it is
# predicted from all the others. The division is entry by entry:
#
# $$
# \mathtt{misses}=\frac{\mathtt{inverse}\;\mathtt{contrasts}}{\mathtt{precision}} .
# $$
#
# The process expects a miss to have the variance $1/\mathtt{precision}$. So `scale` is the mean of
# $\mathtt{misses}^2\times\mathtt{precision}$, and a value's variance is
# $\mathtt{scale}\times\mathtt{unknown}$.
#
# **Learning what matters.** The rest is in `pairs.py`. A feature's `importance` is the root of its
# squared value plus its variance, from the last fit. Its `shares` are its part of the total
# importance, after a `floor` is added. The `singles` are in proportion to the squared shares, and the
# `rates` are `order` times the shares, up to 0.6. A process that was shaped on few pairs fits them too
# well, so `caution` enlarges the early errors. `last_chance` shrinks those of the last step, so that
# fewer rows go on to the reference.
#
# **Probabilities.** The logistic function makes features interact even when their log-odds add up.
# So `proxy.py` fits single and pairwise effects to the log-odds, and passes them through that
# function. This proxy costs no calls, so its Shapley values come from a large sample. The process is
# then fitted to what the proxy misses, and the two sets of values are added. Each row keeps that
# result unless its variance is over three times the plain one's. The allowance is there because that
# variance also counts how far the proxy has bent towards each pair. Whenever a proxy is tried, the
# importance is learned from the log-odds too.
# ::::
#
# The sample has many settings. Those that the derivation does not name are:
#
# - `first_pairs`, `last_pairs` and `growth`, which say how many pairs of coalitions each step has;
# - `candidates`: each new pair is the one of so many random pairs that is least like the earlier ones;
# - `refit_pairs`: below this many pairs, a step learns the importance again, up to three more times;
# - `proxy_pairs` and `proxy_ridge`: the size of the proxy's own sample, and a penalty on its effects.
#
# To see what each setting is worth, we change one at a time from its default, and divide the
# results by those of the defaults. So above 1 means that the default does better. The first two
# columns are the calls for a promise of that cosine. The last two are the mean angle to the true
# values, at the first and at the last step.
#
# The first table is for the eight models above, which have 21 to 40 features. The second is for four
# models with 10 to 14. Each figure is a geometric mean over the models and two seeds, on rows that the
# benchmark does not use. They are recorded by `python -m benchmarks --only ablation ablation_narrow`.

# %% tags=["hide-input"]
worth = {}
for width, name in {"Wide": "ablation", "Narrow": "ablation_narrow"}.items():
    lines = record.recorded(f"benchmark_{name}").query("dataset == 'geometric mean'")
    lines[["change", "figure"]] = lines.measure.str.split(": ", expand=True)
    ratios = lines.pivot_table("value", "change", "figure", sort=False)
    worth[width] = ratios.rename(columns=str.capitalize)
    changes = [change.split("=") for change in ratios.index]
    labels = [f"{key}: {getattr(sample, key):g} to {new}" for key, new in changes]
    shown = worth[width].set_axis(labels)
    table(shown.rename_axis(index=f"{width} tables", columns=None), 2)
wide = worth["Wide"]
narrow = worth["Narrow"]
say(
    "Most of the gain comes from expecting interactions at all: without them, a cosine of 0.99 takes "
    f"{wide.at['interaction=0', 'Calls at 0.99']:.1f} times the calls on the wide tables. `caution`, "
    "`candidates`, `order`, `trust` and the proxy each save calls in both tables. `first_pairs`, "
    "`last_pairs` and `growth` only lay out the steps. Like `last_chance`, they trade one threshold or "
    "table against another. `refit_pairs` improves the first step, which is all that `adaptive` gives "
    "a row without `min_similarity`.\n\n"
    "Three settings are worth little. Without `floor`, the wide tables take "
    f"{wide.at['floor=0', 'Calls at 0.99']:.2f} times the calls at 0.99, but the narrow ones end with "
    f"{narrow.at['floor=0', 'Last error']:.2f} times the error. `noise` and `proxy_ridge` keep two "
    "matrices safely invertible, and save a few calls in a hundred at best."
)

# %% [markdown]
# ## Limits
#
# - Calls are not seconds. On these quick models our own arithmetic takes longer than the calls. With
#   compiled trees even the reference is quicker than the steps, so pass `steps=False`.
# - The steps end at a few hundred pairs of coalitions. Where that is too few, many rows pay for the
#   reference, and a peer's larger budget can win by far.
# - A peer's budget may be up to $\sqrt2$ times what it needs, since it comes from a grid.
# - The promise is still an average over rows. The failures gather among rows that look easy.
# - A sampled reference knows only the coalitions that it has seen. A large effect that shows in one
#   coalition in a thousand can escape both its values and its standard errors.
# - `shapiq` has a Gaussian process of its own, `ShaplEIG`, which also chooses each next coalition.
#   We have not measured it.
# - Over a {term}`background`, the promise holds too, but our comparison of calls with the peers does
#   not cover it.
#
# ## Summary
#
# - Stopping when the values settle promises nothing until its limit is calibrated.
# - One score a row, its least doubt at a bad record, makes all the steps one conformal test.
# - A better estimator or a better doubt saves calls. Neither is needed for the promise.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-stopping-each-step
# A colleague gives each step its own limit, calibrated so that at most 5% of all rows are below that
# limit and bad at that step. Is the promise kept?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. Each step may fail a different 5% of the rows, and the failures add up.

# %% tags=["solution"]
u, y = doubts[:200], similarity[:200]
each = [limit(u[:, [k]], y[:, [k]]) for k in range(len(calls))]
_, below = outcome(doubts[200:] < each, everyone[200:])
print(f"{below:.1%} end below {tau}")

# %% [markdown]
# :::{exercise}
# :label: ex-stopping-scale
# Our standard errors are only rough. What changes if every doubt is ten times too small?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Nothing. Every score shrinks tenfold, and so does $\lambda$, so each row stops where it
# did. Only the order of the doubts matters, across rows and across steps.
