# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Difficulty
#
# [Chapter 6](06_conformal.py) gave every row the same {term}`margin`. But some similarities are easy
# to predict and others are not. Can the easy rows have narrow intervals and the hard rows wide ones,
# without losing the guarantee?
#
# {cite:t}`alkhatib2024` compare four ways to guess which rows are hard: one from earlier work and
# three of their own. With {term}`baseline`, which treats all rows alike, those are the paper's five
# *methods*.
#
# :::{admonition} Objectives
# :class: tip
# In about 35 minutes, you will learn to:
#
# - explain why any difficulty keeps the coverage, and only a good one reduces the width;
# - compute the paper's four difficulties, and judge them against the regressor's real errors;
# - state the paper's whole algorithm.
# :::

# %%
import numpy as np
import pandas as pd

from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.method import Method
from cpshap.report.checks import agree
from cpshap.shapley import reference_values
from cpshap.similarity import cosine

# %% [markdown]
# ## One margin does not fit all
#
# We stack the $n$ {term}`calibration rows` on top of the test rows, so that each formula below can
# be applied to both at once. In every array, `[:n]` is then the calibration rows and `[n:]` is the
# test rows.
#
# `Method` puts the last three chapters' steps together. Its `fit` trains FastSHAP and then the
# {term}`similarity regressor`. Its `case` returns all that is cheap to know about some rows, in a `Case`:
#
# | Part of a `Case` | Holds, for each row |
# |---|---|
# | `inputs` | Its cells |
# | `values` | Its fast values $\hat\phi$ |
# | `probability` | The black box's output $p$ |
# | `predicted` | The regressor's guess $\hat y$ at its similarity |
#
# In the code, `y` is each row's true similarity, and `error` is how far the regressor's guess is off.

# %%
splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
fitted = Method(game).fit(splits.train)

rows = pd.concat([splits.calibration, splits.test])
n = len(splits.calibration)
case = fitted.case(rows)
predicted = case.predicted

true_values = reference_values(game, rows)
y = cosine(case.values, true_values)
error = abs(y - predicted)

# %% [markdown]
# A {term}`difficulty` $\delta$ is a positive number that guesses how large a row's error will be.
# Only its ratios matter: a row with twice the difficulty is expected to have twice the error. It is
# used twice. We divide each calibration row's error by its difficulty to make its
# {term}`score <nonconformity score>` $\alpha_i$, and we multiply by a new row's difficulty to make
# its interval:
#
# $$
# \begin{aligned}
# \alpha_i &= \lvert y_i - \hat y_i \rvert \,/\, \delta_i, \\
# \text{interval} &= \hat y \pm \alpha^* \delta.
# \end{aligned}
# $$ (eq-07-normalised)
#
# As before, $\alpha^*$ is the [conformal quantile](06_conformal.py#the-quantile) of the scores, at a
# {term}`confidence` of 0.95. Suppose that it comes out as 0.1. Then a row of difficulty 1 gets a
# margin of 0.1, and a row of difficulty 3 gets a margin of 0.3.
#
# Here is {eq}`eq-07-normalised` in code. It takes a difficulty for each of `rows`, and returns the
# test rows' intervals, cut to the range of a cosine.


# %%
def intervals_for(difficulty):
    scores = error[:n] / difficulty[:n]
    alpha_star = np.sort(scores)[int(np.ceil((n + 1) * 0.95)) - 1]
    found = pd.DataFrame({"difficulty": difficulty[n:]})
    found["margin"] = alpha_star * found.difficulty
    found["lower"] = (predicted[n:] - found.margin).clip(-1, 1)
    found["upper"] = (predicted[n:] + found.margin).clip(-1, 1)
    return found


# %% [markdown]
# `keep` stores a method's intervals, and checks them against `cpshap`'s for the difficulty of the
# same name. We start with `baseline`, whose difficulty is 1 for every row.

# %%
intervals = {}


def keep(method, difficulty):
    ours = intervals[method] = intervals_for(difficulty)
    fitted.calibrate(splits.calibration, method, true_values=true_values[:n])
    theirs = fitted.explain(splits.test)
    agree([ours.lower, ours.upper], [theirs.lower, theirs.upper])


keep("baseline", np.ones(len(rows)))

# %% [markdown]
# In the figure, each vertical bar is one test row's interval, and the mark on it is that row's true
# similarity. The rows run from the lowest predicted similarity on the left to the highest on the
# right. The bars on the right are shorter only because they are cut off at 1.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
y_test, predicted_test, error_test = y[n:], predicted[n:], error[n:]
MISS = "#CC3311"


def is_covered(method):
    return error_test <= intervals[method].margin.to_numpy()


def evenly_spaced(count):
    ranks = (np.arange(count) + 0.5) / count * len(y_test)
    return np.argsort(predicted_test)[ranks.astype(int)]


def draw_intervals(ax, method, chosen, colour):
    ends, inside = intervals[method].iloc[chosen], is_covered(method)[chosen]
    places, truth = np.arange(len(chosen)), y_test[chosen]
    bars = ax.vlines(places, ends.lower, ends.upper, color=colour, alpha=0.55, lw=5)
    dots = ax.scatter(places[inside], truth[inside], 12, "black", zorder=3)
    crosses = ax.scatter(
        places[~inside], truth[~inside], 45, MISS, marker="X", zorder=3
    )
    ax.set_xticks([])
    return bars, dots, crosses


fig, ax = plt.subplots(figsize=(6.4, 3.2))
draw_intervals(ax, "baseline", evenly_spaced(60), COLOURS["baseline"])
ax.set(xlabel="60 test rows, in order of predicted similarity", ylabel="Similarity")
show(
    "fig-constant-margin",
    caption="The `baseline` intervals. A dot is a true similarity inside its interval, and a red "
    "cross is one outside. The margin is far larger than most rows on the right need.",
    alt="Sixty vertical intervals with the same margin, cut off at 1. The true similarities scatter "
    "widely on the left, and sit close to 1 on the right.",
)

# %% tags=["remove-input"]
quarter = pd.qcut(predicted_test, 4, labels=False)
by_quarter = pd.Series(is_covered("baseline")).groupby(quarter).mean()
say(
    "Sort the test rows by their predicted similarity, and cut them into four equal groups. "
    f"The intervals cover {by_quarter[3]:.1%} of the highest group, but only "
    f"{by_quarter[0]:.1%} of the lowest. One margin is too generous for the easy rows and too "
    "tight for the hard ones."
)

# %% [markdown]
# A difficulty must obey two rules. Its formula must be fixed before calibration, and then
# {prf:ref}`thm-coverage` holds whatever the formula is: the proof never asks how a score is made.
# And it must not need the true values, because a new row has none. It may look at the row, its fast
# values, the model's output, the predicted similarity, and anything learned from the training rows.
#
# Within those rules we are free to guess. A good guess moves {term}`width` from the many easy rows
# to the few hard ones. A bad guess calls some hard rows easy. Their large errors are then divided by
# small difficulties, so their scores become huge, and $\alpha^*$ grows for everyone.
#
# ## Nearest neighbours
#
# A regressor should be least reliable where it has seen few examples. The *k-nearest-neighbours*
# difficulty {cite:p}`papadopoulos2011`, `knn` for short, finds the $k$ training rows that are nearest
# to a row, and adds up the straight-line distances to them. We divide that sum by its median over the
# training rows. The result, $\lambda$, is about 1 for a typical row and larger for a remote one:
#
# $$
# \begin{aligned}
# \lambda &= \frac{\text{summed distance}}{\text{its training median}}, \\
# \delta &= \gamma + \lambda.
# \end{aligned}
# $$ (eq-07-knn)
#
# This is the paper's Eq. 8. The constant $\gamma$ is a damper: the larger it is, the more alike all
# the intervals are. The paper gives no settings, and we take $k = 25$ and $\gamma = 1$.

# %%
from sklearn.neighbors import NearestNeighbors

index = NearestNeighbors(n_neighbors=25).fit(splits.train)
distances, _ = index.kneighbors(rows)
# Without an argument: the training rows, each leaving itself out.
train_distances, _ = index.kneighbors()

remoteness = distances.sum(axis=1) / np.median(train_distances.sum(axis=1))
keep("knn", 1 + remoteness)

# %% [markdown]
# The paper's review of earlier work lists five more versions of this difficulty, and
# [Chapter 10](10_open_choices.py#which-knn) tries them all.
#
# ## Probability of the explanation
#
# The paper's own three difficulties look at the fast explanation $\hat\phi$, and need no search
# through the training rows.
#
# The first, `exp_prob` (the paper's Eq. 18), reads the explanation as if it were a prediction. Add
# up its values, and turn the sum into a number between 0 and 1 with the logistic function,
# $\sigma(z) = 1/(1 + e^{-z})$. A sum of zero gives one half, and the row is taken to be hard. (The
# idea suits values that explain log-odds, where zero favours neither class.) The further the result is from one half, the lower the difficulty:
#
# $$
# \delta = \tfrac12 - \Big\lvert \sigma\big(\textstyle\sum_j \hat\phi_j\big) - \tfrac12 \Big\rvert.
# $$ (eq-07-exp-prob)
#
# An error cannot be divided by zero, so we add 0.01 to this difficulty and to the next two, as the
# conformal library `crepes` does to its own. In SciPy, the logistic function is `expit`.

# %%
from scipy.special import expit

explained = expit(case.values.sum(axis=1))
keep("exp_prob", 0.5 - abs(explained - 0.5) + 0.01)

# %% [markdown]
# Why should that help? By {term}`local accuracy`, a row's values add up to the model's output $p$
# minus the {term}`base value` $v(\emptyset)$. So this difficulty depends on $p$ alone, and is largest
# where $p$ equals the base value. That is where [Chapter 5](05_predicting_error.py) found the least
# reliable explanations.
#
# But the difficulty varies little. Our values explain a probability, so their sum lies between $-1$
# and 1, where $\sigma$ stays between 0.27 and 0.73. Values that explain the {term}`log-odds` could
# have any sum. The paper does not say which it explains. We follow the authors' earlier code, and
# [Chapter 10](10_open_choices.py) tries log-odds.
#
# ## Probability difference
#
# The second, `prob_diff` (Eq. 19), is a test of agreement. It reads the same probability from the
# explanation. If that is far from the model's own probability $p$, something may be wrong with the
# explanation:
#
# $$
# \delta = \Big\lvert \sigma\big(\textstyle\sum_j \hat\phi_j\big) - p \Big\rvert.
# $$ (eq-07-prob-diff)

# %%
keep("prob_diff", abs(explained - case.probability) + 0.01)

# %% [markdown]
# The idea would suit an explainer whose sum can be wrong. But {term}`FastSHAP`'s sum is always
# $p - v(\emptyset)$, however badly it is shared among the features. So this difficulty also depends
# on $p$ alone. At one value of $p$, the number $\sigma(p - v(\emptyset))$ happens to equal $p$, and
# the difference is zero. The rows near that value are no easier than others, but they get tiny
# difficulties, and so huge scores. {cite:t}`bostrom2020` describe this hazard.
#
# ## Similarity to null
#
# The third, `sim_to_null` (Eq. 20), asks the explainer about the {term}`baseline row`, which for us
# is a row of zeros. Call its fast values the *null explanation*, $\phi_\text{null}$. A row is taken
# to be easy if its explanation points along the null explanation or straight against it, and hard if
# it is at right angles:
#
# $$
# \delta = 1 - \big\lvert \cos(\phi_\text{null}, \hat\phi) \big\rvert.
# $$ (eq-07-sim-to-null)

# %%
null_values = fitted.fastshap.explain(game, 0 * rows.head(1))
alignment = abs(cosine(null_values, case.values))
keep("sim_to_null", 1 - alignment + 0.01)

# %% [markdown]
# We follow the paper's equation. Its prose suggests the opposite difficulty, and
# [Chapter 10](10_open_choices.py#which-way-round-is-similarity-to-null) runs both.
#
# There is a reason to doubt both readings. The *true* values of the baseline row are all zero, since
# masking it changes nothing. So $\phi_\text{null}$ is purely the network's error at that row. Train
# with another {term}`seed`, and $\phi_\text{null}$ may point in quite another direction, which changes
# every row's difficulty.
#
# ## Side by side
#
# The table sums up each method on the test rows, by the mean width of its intervals and their
# {term}`coverage`.

# %% tags=["hide-input"]
widths = pd.Series({name: np.mean(f.upper - f.lower) for name, f in intervals.items()})
coverages = [is_covered(method).mean() for method in intervals]
table(widths.to_frame("Width").assign(Coverage=coverages))

# %% tags=["remove-input"]
gain = 1 - widths / widths.baseline
winners = [f"`{name}` (by {gain[name]:.0%})" for name in gain.index[gain > 0.02]]
if len(winners) == 1:
    outcome = f"Only {winners[0]} is clearly narrower than `baseline`."
else:
    outcome = f"Clearly narrower than `baseline`: {', '.join(winners) or 'none'}."
say(
    f"Every method's coverage is between {min(coverages):.1%} and {max(coverages):.1%}, so the "
    f"difficulty hardly moves it. The widths do differ. **{outcome}**"
)

# %% [markdown]
# To see why, the next figure gives each difficulty a panel, with a dot for every test row. Across is
# the row's difficulty, and up is its real error, on a logarithmic scale. (The `knn` panel is
# logarithmic across too, to fit in a few very remote rows.)
#
# - **The black curve** is the margin $\alpha^* \delta$ that a row *gets*. A red cross above it is a
#   miss.
# - **The grey bands** hold the quarter of the rows that the method calls easiest, on the left, and
#   the quarter that it calls hardest, on the right.
# - **The dashed line** in a band is the margin that its rows *need*: 95% of their errors lie below it.

# %% tags=["hide-input"]
plain_width = intervals["baseline"].upper - intervals["baseline"].lower
needed, extra_width = {}, {}
fig, axes = plt.subplots(2, 2, figsize=(6.4, 5.6), sharey=True)
for ax, method in zip(axes.flat, list(intervals)[1:], strict=True):
    found, missed = intervals[method], ~is_covered(method)
    ax.scatter(found.difficulty, error_test, 8, COLOURS[method], alpha=0.5, lw=0)
    ax.scatter(found.difficulty[missed], error_test[missed], 18, MISS, marker="X", lw=0)
    ax.plot(np.sort(found.difficulty), np.sort(found.margin), color="black", lw=1.5)
    ax.set(title=method, yscale="log", ylim=(1e-4, 2))
    ax.yaxis.set_major_formatter("{x:g}")
    quarters = pd.qcut(found.difficulty, 4, labels=False)
    for side, band in {"left": quarters == 0, "right": quarters == 3}.items():
        needed[method, side] = np.quantile(error_test[band], 0.95)
        extra_width[method, side] = (found.upper - found.lower - plain_width)[
            band
        ].mean()
        edges = found.difficulty[band].min(), found.difficulty[band].max()
        ax.axvspan(*edges, color="#E3E3E3", lw=0, zorder=0)
        ax.hlines(needed[method, side], *edges, color="black", linestyle=(0, (2, 1)))
axes[0, 0].set_xscale("log", base=2)
axes[0, 0].xaxis.set_major_formatter("{x:g}")
fig.supxlabel(r"Difficulty $\delta$")
fig.supylabel(r"Real error $|y - \hat y|$")
show(
    "fig-difficulties",
    caption="Real error against difficulty, for each test row. A good difficulty has its left dashed "
    "line far below its right one, and a curve that stays close to both.",
    alt="Four scatter plots of error against difficulty, each a broad cloud under a rising curve. "
    "Grey bands mark the easiest and the hardest quarter of the rows, and a dashed line in each band "
    "marks the margin that those rows need.",
)


# %% tags=["remove-input"]
def needs(method):
    left, right = needed[method, "left"], needed[method, "right"]
    return f"{left:.2f} on the left and {right:.2f} on the right"


def spends(method, side):
    extra = extra_width[method, side]
    return f"{abs(extra):.2f} {'wider' if extra > 0 else 'narrower'}"


say(
    "- **`exp_prob` finds easy rows, and pays little for the hard ones.** Its bands need "
    f"{needs('exp_prob')}. Compared with `baseline`'s for the same rows, its intervals are on average "
    f"{spends('exp_prob', 'left')} on the left, and {spends('exp_prob', 'right')} on the right.\n"
    f"- **`knn` finds easy rows too, but spends what it saves.** Its bands need {needs('knn')}. "
    f"Its intervals are {spends('knn', 'left')} on the left. But its curve climbs far above what most "
    f"remote rows need, so they are {spends('knn', 'right')} on the right.\n"
    "- **`prob_diff` and `sim_to_null` hardly tell easy rows from hard ones.** The bands of "
    f"`prob_diff` need {needs('prob_diff')}, and those of `sim_to_null` need {needs('sim_to_null')}. "
    "A curve that is high enough on the left is then too high on the right. There the intervals of "
    f"`prob_diff` are {spends('prob_diff', 'right')} than `baseline`'s, and those of `sim_to_null` "
    f"are {spends('sim_to_null', 'right')}.\n\n"
    "This is one split of one dataset. [Chapter 8](08_results.py) runs the paper's full comparison."
)

# %% [markdown]
# ## Algorithm 1
#
# The paper's Algorithm 1 trains the similarity regressor $A$ and finds $\alpha^*$. Here it is in our
# notation, with the steps that the paper's text puts before and after it. *Fidelity* is the paper's
# word for how closely the fast values match the true ones, which we measure by the similarity.
#
# :::{admonition} Fidelity assessment with conformal prediction
# :class: note
# **Given** a black box, a fast explainer, a similarity, a difficulty and a confidence $c$:
#
# 1. **Prepare.** For each training and calibration row $x$, compute the output $p$, the fast values
#    $\hat\phi$, the reference values $\phi$, and their similarity $y$.
# 2. **Train.** On the training rows, fit $A$ so that $A(x, \hat\phi, p) \approx y$.
# 3. **Score.** For each calibration row $i$, set $\hat y_i = A(x_i, \hat\phi_i, p_i)$ and
#    $\alpha_i = \lvert y_i - \hat y_i \rvert / \delta_i$.
# 4. **Calibrate.** Let $\alpha^*$ be the $\lceil (n+1)c \rceil$-th smallest $\alpha_i$.
# 5. **Explain.** For a new row, return $\hat\phi$ and $\hat y \pm \alpha^* \delta$.
# :::
#
# In `cpshap`, `Method.fit` does steps 1 and 2, `calibrate` steps 1 and 3, and `explain` steps 4 and 5. They
# stand in one short file, `cpshap/method.py`, which you can now read from top to bottom.

# %%
fitted.calibrate(splits.calibration, difficulty="exp_prob")
explanation = fitted.explain(splits.test, confidence=0.95)
lower, upper = explanation.lower, explanation.upper
agree(lower, intervals["exp_prob"].lower)

# %% [markdown]
# The paper writes step 2 as a gradient step, as in training a neural network. But its experiment uses
# the boosted trees of [Chapter 5](05_predicting_error.py), and so do we.
#
# FastSHAP and the cosine are only examples. The algorithm allows any similarity, and any fast
# explainer whose values add up, with a base value, to the prediction.
#
# ## Which explanation is wrong?
#
# Do the intervals help a person to spot a poor explanation? Try it yourself. Call a fast explanation
# *wrong* if its true similarity is below 0.9, and *good* otherwise. Each round of the game shows one
# wrong and one good explanation, named X and Y. Both are drawn at random from the test rows, and a
# coin decides which is X. The draw never looks at the intervals.
#
# For five rounds you see only the fast values. For five more, with new pairs, you also see the
# intervals of `exp_prob`, which the paper ranks first. The natural way to use them is to pick the
# explanation whose interval reaches lower.

# %% tags=["hide-input"]
import altair as alt

from cpshap.report.interactive import Button, show_interactive

ROUNDS, GAMES = 10, 5
HALF = ROUNDS // 2
fast_test, true_test = case.values[n:], true_values[n:]
wrong_rows, good_rows = np.flatnonzero(y_test < 0.9), np.flatnonzero(y_test >= 0.9)
rng = np.random.default_rng(0)
wrong = rng.choice(wrong_rows, ROUNDS * GAMES, replace=False)
good = rng.choice(good_rows, ROUNDS * GAMES, replace=False)
x_is_wrong = rng.random(ROUNDS * GAMES) < 0.5


def success_of(clue):
    """How often the wrong one of a pair has the lower `clue`. A tie counts as half."""
    gaps = np.subtract.outer(clue[good_rows], clue[wrong_rows])
    return np.mean(gaps > 0) + np.mean(gaps == 0) / 2


wins = lower[wrong] < lower[good]
shows_intervals = np.arange(ROUNDS * GAMES) % ROUNDS >= HALF
dealt_score = f"{wins[shows_intervals].sum()} of the {shows_intervals.sum()} rounds"

sides = {"X": np.where(x_is_wrong, wrong, good), "Y": np.where(x_is_wrong, good, wrong)}
dealt = pd.DataFrame(
    {"turn": turn, "side": side, "row": row, "truth": y_test[row]}
    | {"lower": lower[row], "upper": upper[row]}
    for side, drawn in sides.items()
    for turn, row in enumerate(drawn)
)
dealt_bars = pd.DataFrame(
    {"turn": one.turn, "side": one.side, "kind": kind, "feature": name, "value": value}
    for one in dealt.itertuples()
    for kind, values in {"Fast": fast_test, "True": true_test}.items()
    for name, value in zip(rows.columns, values[one.row].round(4), strict=True)
)
pairs = list(zip(sides["X"], sides["Y"], strict=True))

# The state of the game, what each round says, and what follows from those.
state = {"turn": 0, "pick": "", "scoreWithout": 0, "scoreWith": 0}
script = {
    "culprits": ["X" if is_wrong else "Y" for is_wrong in x_is_wrong],
    "hints": [
        f"X's interval is {lower[a]:.3f} to {upper[a]:.3f}, "
        f"and Y's is {lower[b]:.3f} to {upper[b]:.3f}."
        for a, b in pairs
    ],
    "truths": [
        f"X's similarity is {y_test[a]:.3f}, and Y's is {y_test[b]:.3f}."
        for a, b in pairs
    ],
}
derived = {
    "stage": f"turn % {ROUNDS} + 1",
    "hasHelp": f"stage > {HALF}",
    "picked": "pick != ''",
    "played": "stage - (picked ? 0 : 1)",
    "culprit": "culprits[turn]",
}
params = [alt.param(name, value=value) for name, value in (state | script).items()]
params += [alt.param(name, expr=expr) for name, expr in derived.items()]


def choose(side):
    point = f"(culprit == '{side}' ? 1 : 0)"
    sets = {
        "pick": f"'{side}'",
        "scoreWithout": f"scoreWithout + (hasHelp ? 0 : {point})",
        "scoreWith": f"scoreWith + (hasHelp ? {point} : 0)",
    }
    return Button(f"{side} is wrong", sets, "!picked")


onward = {
    "turn": f"(turn + 1) % {len(pairs)}",
    "pick": "''",
    "scoreWithout": f"stage == {ROUNDS} ? 0 : scoreWithout",
    "scoreWith": f"stage == {ROUNDS} ? 0 : scoreWith",
}
readout = f"""'Round ' + stage + ' of {ROUNDS}. ' + (
    picked
    ? (pick == culprit ? 'Yes, ' : 'No, ') + culprit + ' is wrong. ' + truths[turn]
    : hasHelp
    ? hints[turn] + ' Which is wrong?'
    : 'One of these two fast explanations has a similarity below 0.9. Which is wrong?'
) + ' Score: ' + scoreWithout + ' of ' + min(played, {HALF}) + ' without intervals, '
+ scoreWith + ' of ' + max(played - {HALF}, 0) + ' with.'
+ (played == {ROUNDS} ? ' Next starts a new game.' : '')"""

fast_or_true = alt.Scale(
    domain=["Fast", "True"], range=[COLOURS["approximation"], COLOURS["reference"]]
)


def panel(side, has_labels):
    names = alt.Axis(labels=has_labels, ticks=False, domain=False, minExtent=0)
    ticks = alt.Axis(tickCount=3, format="~f", labelFlush=True)
    title = alt.Title(f"Explanation {side}", frame="group")
    return (
        alt.Chart(dealt_bars, height=220, title=title)
        .transform_filter(f"datum.turn == turn && datum.side == '{side}'")
        .transform_filter("picked || datum.kind == 'Fast'")
        .mark_bar()
        .encode(
            x=alt.X("value:Q", title="Shapley value", axis=ticks),
            y=alt.Y("feature:N", title=None, sort=list(rows.columns), axis=names),
            yOffset=alt.YOffset("kind:N", scale=alt.Scale(domain=["Fast", "True"])),
            color=alt.Color("kind:N", title=None, scale=fast_or_true),
        )
    )


floor = np.floor(10 * min(dealt.lower.min(), dealt.truth.min())) / 10
along = {
    "title": "Similarity to the true values",
    "scale": alt.Scale(domain=[floor, 1], nice=False),
    "axis": alt.Axis(tickCount=5),
}
strip = (
    alt.Chart(dealt.round(4), height=56)
    .transform_filter("datum.turn == turn")
    .encode(y=alt.Y("side:N", title=None, scale=alt.Scale(domain=["X", "Y"])))
)
spans = (
    strip.transform_filter("hasHelp")
    .mark_bar(height=14, color=COLOURS["interval"])
    .encode(x=alt.X("lower:Q", **along), x2="upper:Q")
)
dots = (
    strip.transform_filter("picked")
    .mark_circle(size=90, opacity=1, color="black")
    .encode(x=alt.X("truth:Q", **along))
)
strip_title = alt.Title(
    alt.ExprRef(f"hasHelp ? '95% intervals' : 'Intervals come in round {HALF + 1}'")
)
footnote = alt.Title(
    [
        "Picking the interval that reaches lower wins",
        f"{dealt_score} dealt with intervals,",
        f"and {success_of(lower):.0%} of all {len(wrong_rows) * len(good_rows):,} possible pairs.",
    ],
    orient="bottom",
    fontWeight="normal",
    offset=12,
)
panels = alt.hconcat(panel("X", True), panel("Y", False), spacing=16)
to_play = panels & (spans + dots).properties(title=strip_title)
show_interactive(
    "fig-which-is-wrong",
    to_play.properties(title=footnote).add_params(*params),
    buttons=[choose("X"), choose("Y"), Button("Next", onward, "picked")],
    readout=readout,
    caption="Which explanation is wrong? Each bar chart has its own scale. After you "
    "pick, the true values join the fast ones, and black dots mark the true "
    f"similarities. There are {GAMES} games, and then they repeat.",
    alt="A game. Two bar charts show fast explanations, and buttons pick the wrong "
    "one. The true values then appear. Later rounds also show each one's interval.",
)

# %% tags=["remove-input"]
inside = is_covered("exp_prob")
first, second = np.triu_indices(len(y_test), 1)
any_pair = np.mean((lower[first] < lower[second]) == (y_test[first] < y_test[second]))
by_length = success_of(np.linalg.norm(fast_test, axis=1))
say(
    f"Picking the interval that reaches lower wins {dealt_score} that show intervals. A score over so few "
    f"rounds is partly luck: in the other {np.sum(~shows_intervals)}, it would have won "
    f"{wins[~shows_intervals].sum()}. The test rows hold {len(wrong_rows)} wrong and "
    f"{len(good_rows)} good explanations, and over all their pairs the rule wins "
    f"**{success_of(lower):.0%}** of the time, where guessing wins 50%. Between any two test rows, "
    f"which are often both good, it finds the worse one {any_pair:.0%} of the time.\n\n"
    "Simpler clues do about as well in the game. Picking the lower predicted similarity wins "
    f"{success_of(predicted_test):.0%} of all its pairs, and picking the explanation with the smaller "
    f"values wins {by_length:.0%}. What the interval adds is *how* poor one explanation could be, "
    "with a rate of misses that is known on average.\n\n"
    "The intervals have two weaknesses. **Very poor explanations are missed more often than others:** "
    f"{np.sum(y_test < 0.5)} test rows have a similarity below 0.5, and the intervals cover only "
    f"{np.sum(inside & (y_test < 0.5))} of them. And good explanations are seldom shown to be good: "
    f"{np.mean(y_test >= 0.9):.0%} of the rows have a similarity of at least 0.9, but only "
    f"{np.mean(lower >= 0.9):.1%} have an interval that lies wholly above 0.9. "
    "[Chapter 14](14_when_to_stop.py) gets a sharper decision from the same calibration."
)

# %% [markdown]
# The folded cell below draws the picture on the book's front page, from these same intervals.

# %% tags=["hide-cell"]
inside = is_covered("exp_prob")
covered_rows = pd.Series(y_test)[inside]
pair = {"A": covered_rows.idxmax(), "B": covered_rows.idxmin()}
shown = np.union1d(evenly_spaced(48), list(pair.values()))
shown = shown[np.argsort(-intervals["exp_prob"].lower.to_numpy()[shown])]
fig = plt.figure(figsize=(6.4, 7.2))
top, bottom = fig.subfigures(2, height_ratios=[1, 1.05], hspace=0.03)
heading = {"x": 0.01, "ha": "left", "fontweight": "bold", "fontsize": 13}

top.suptitle("The problem: fast Shapley values can be right or wrong", **heading)
axes = top.subplots(1, 2, sharey=True)
both = abs(np.vstack([v[list(pair.values())] for v in (fast_test, true_test)]))
weight = (both / both.sum(axis=1, keepdims=True)).sum(axis=0)
features = np.argsort(-weight)[:6]
places = np.arange(len(features))
for ax, (name, row) in zip(axes, pair.items(), strict=True):
    ax.barh(
        places - 0.19, fast_test[row, features], 0.38, color=COLOURS["approximation"]
    )
    ax.barh(places + 0.19, true_test[row, features], 0.38, color=COLOURS["reference"])
    ax.axvline(0, color="#555555", linewidth=1)
    ax.locator_params(axis="x", nbins=4)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_title(f"Row {name}: similarity {y_test[row]:.2f}")
    ax.set_xlabel("Effect on the prediction")
axes[0].set_yticks(places, rows.columns[features])
axes[0].invert_yaxis()
kinds = ["Fast values: what you see", "True values: slow to get"]
top.legend(ax.containers, kinds, loc="outside lower center", ncols=2)

bottom.suptitle("The answer: an interval for how right each one is", **heading)
ax = bottom.subplots()
marks = draw_intervals(ax, "exp_prob", shown, COLOURS["interval"])
for name, row in pair.items():
    place, ends = list(shown).index(row), intervals["exp_prob"].iloc[row]
    ax.vlines(place, ends.lower, ends.upper, color=COLOURS["approximation"], lw=5)
    ax.text(place, ends.lower - 0.03, name, ha="center", va="top", fontweight="bold")
key = [
    "95% interval, made without the true values",
    f"True similarity, inside: {inside.mean():.1%} of {len(y_test)} rows",
    "True similarity, outside",
]
ax.legend(marks, key, loc="lower left", handlelength=1.2)
ax.set_xlabel(f"{len(shown)} of those rows, from most to least trusted")
ax.set_xlim(-1, len(shown))
ax.set(ylabel="Similarity to the true values", ylim=(ax.get_ylim()[0] - 0.08, 1.03))
show(
    "fig-problem-and-answer",
    caption="The front page's picture. A is the best explanation and B the worst, among the test "
    "rows that their intervals cover. The other rows were taken at equal steps of predicted "
    "similarity, covered or not.",
    alt="Top, bar charts of fast and true Shapley values, which agree for row A and disagree for "
    "row B. Bottom, about fifty intervals, nearly all of which hold the true similarity. Row A's is high, "
    "and row B's is low.",
    figure=fig,
)

# %% [markdown]
# ## Related work
#
# One way to doubt an explanation is to compute it many times and see how much it varies.
# {cite:t}`schulz2022` do this for {term}`surrogate models <surrogate model>`.
# They fit many, each to a fresh random resample of the data (a
# *bootstrap*), and ask whether the fits put the features in the same order. {cite:t}`covert2021`
# estimate the variance of Shapley values that come from sampled coalitions. But a trained FastSHAP
# gives the same answer every time, right or wrong, so it has no such spread to measure.
#
# The other way is to calibrate on rows that were kept out of training. The authors had already done
# so for explanations in the form of if-then rules {cite:p}`alkhatib2022`, and for each feature's value
# separately {cite:p}`alkhatib2023`, which [Chapter 16](16_error_bars.py) tries. New in this paper is
# one guarantee for the whole explanation.
#
# ## Limits
#
# - **A difficulty is a guess.** The theorem protects the coverage from a bad guess, and nothing
#   protects the width. [Chapter 13](13_tighter.py) learns the difficulty from the errors instead.
# - **The intervals are symmetric, and the errors are not.** A similarity predicted to be near 1
#   can be far lower, but hardly higher.
# - **The constants matter.** The 0.01, $\gamma$ and $k$ are our choices, and they change the
#   widths. If we chose them, or the method, by looking at the calibration scores, the difficulty
#   would no longer be fixed before calibration, and the theorem would not apply.
#
# ## Summary
#
# - Dividing each error by a difficulty gives each row its own margin, with the same guarantee.
# - A difficulty narrows the intervals only if it rises and falls with the real errors. One that
#   varies for other reasons is worse than none.
# - The paper's algorithm pays for reference values on the training and calibration rows, and never
#   for a new row.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask="You give every row a random positive difficulty, and calibrate again. "
        "What should you expect?",
        right="About the same coverage, and wider intervals.",
        because="Calibration sets the coverage, whatever the difficulty. Some hard rows "
        "get small difficulties by chance, which raises α* for every row.",
        wrong={
            "Lower coverage, since the difficulties are wrong.": "The theorem never asks "
            "whether a difficulty is any good. α* grows until 95% of the scores fit.",
            "No change, since the random numbers average out.": "α* depends on the "
            "largest scores, not on their average, and small difficulties make large scores.",
        },
    ),
    Question(
        ask="Which of these cannot be part of a difficulty?",
        right="The row's true similarity.",
        because="It needs the slow true values, which a new row does not have. If it had "
        "them, it would need no interval.",
        wrong={
            "The row's predicted similarity.": "The regressor makes it without the row's "
            "true values, so it is known for every new row.",
            "The true similarities of the nearest training rows.": "Those were paid for "
            "once, in training. Looking them up needs no true values for the new row.",
            "The model's output for the row.": "That costs one model call. `prob_diff` "
            "uses it.",
        },
    ),
    Question(
        ask="A row has a low difficulty, and so a narrow interval. Whatever the method, what does that say?",
        right="Its similarity is thought to be easy to predict.",
        because="A difficulty guesses the size of the regressor's error. Where the "
        "interval lies says how good the explanation is.",
        wrong={
            "Its fast explanation is close to the true values.": "An interval can be "
            "narrow and low. It then says firmly that the explanation is poor.",
            "Its interval is more likely to cover than a wide one.": "The 95% is an "
            "average over all rows. With `prob_diff`, the narrowest intervals miss most.",
            "The model is sure of the row's class.": "A difficulty is about the "
            "regressor's error. It need have nothing to do with the model's certainty.",
        },
    ),
    Question(
        ask=f"On our test rows, `prob_diff` has a mean width of {widths.prob_diff:.2f} and "
        f"`baseline` has {widths.baseline:.2f}. Why is `prob_diff` wider?",
        right="It calls some rows very easy that are not.",
        because="Their errors are divided by tiny difficulties. The huge scores raise α*, "
        "which multiplies every row's margin.",
        wrong={
            "Its difficulties are larger numbers than `baseline`'s.": "They are smaller, "
            "and size does not matter: double every difficulty, and α* is halved.",
            "It makes the fast explanations worse.": "All five methods have the same "
            "explanations and the same predictions. Only the margins differ.",
            "It is more cautious, and covers many more rows.": "Both are calibrated for "
            "95%. The extra width buys no extra coverage.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-07-scale
# What happens to the intervals if every difficulty is multiplied by 100? And if 100 is added to
# every difficulty?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Multiplying changes nothing. Every score is divided by 100, and so is $\alpha^*$, which
# leaves each margin $\alpha^* \delta$ as it was. Adding 100 makes the difficulties nearly equal: 0.3
# and 0.5 become 100.3 and 100.5. That brings back the `baseline` intervals, or very nearly.

# %% [markdown]
# :::{exercise}
# :label: ex-07-own
# Design a difficulty that gives narrower intervals than `baseline`. This chapter's first figure has a
# clue. Write it as a function, `my_difficulty(case)`, which takes a `Case` for any number of rows. It may
# read `case.inputs`, `case.values`, `case.probability` and `case.predicted`.
#
# Return a positive number for each row, in a list, an array or a Series. A row's number must not
# depend on which other rows are passed with it. The function may use what was learned beforehand
# from the training rows, but not `y`, `error`, `true_values` or `reference_values`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Errors are large where the predicted similarity is low, so try $1 - \hat y$. A
# prediction can be above 1, so we cut the result off at zero and add a little. We got this idea by
# looking at the test rows, which flatters its width on them. A fair trial would need fresh rows.
# The same function fits `Method.calibrate`, as here, and `compare` in
# [Chapter 18](18_open_parts.py#your-own-difficulty-on-your-own-tables), which can give it that trial.


# %% tags=["solution"]
def my_difficulty(case):
    return (1 - case.predicted).clip(0) + 0.05


mine = fitted.calibrate(splits.calibration, my_difficulty).explain(splits.test)
print(f"The mean width is {np.mean(mine.upper - mine.lower):.3f}.")
print(f"The coverage is {np.mean((mine.lower <= y[n:]) & (y[n:] <= mine.upper)):.1%}.")


# %% tags=["check", "hide-input"]
def check_my_difficulty():
    from dataclasses import replace

    import numpy as np
    import pandas as pd
    from scipy.stats import rankdata

    from cpshap.experiment import prepare
    from cpshap.game import masking_game
    from cpshap.method import Method
    from cpshap.report.checks import Unreadable, check, numbers, result_of
    from cpshap.shapley import reference_values
    from cpshap.similarity import cosine

    splits, model = prepare("abalone")
    game = masking_game(model, splits.train, baseline=0.0)
    fitted = Method(game).fit(splits.train)
    rows = pd.concat([splits.calibration, splits.test])
    ours = fitted.case(rows)
    y = cosine(ours.values, reference_values(game, rows))
    error = abs(y - ours.predicted)

    def yours(case):
        call = "my_difficulty(case)"
        return numbers(result_of(my_difficulty, call, case), call, len(case.values))

    def for_every_row():
        return yours(fitted.case(rows.copy()))

    def is_positive():
        found = for_every_row()
        return np.isfinite(found) & (found > 0)

    def is_same(found, expected):
        return np.isclose(found, expected, rtol=1e-4, atol=0)

    def is_no_copy_of_the_truth():
        """Nothing that a difficulty may see puts the rows nearly in the truth's own order.

        A model that was fitted to these rows' errors does.
        """
        found = for_every_row()
        if np.ptp(found) == 0:
            return True
        orders = rankdata([found, error, y], axis=1)
        return np.all(abs(np.corrcoef(orders)[0, 1:]) < [0.75, 0.95])

    def looks_no_row_up():
        """A table of these rows' errors no longer finds a row whose cell has moved a hair."""
        case = fitted.case(rows.copy())
        nudge = 1e-12 * (rows.columns == "Whole weight")
        found = yours(replace(case, inputs=case.inputs + nudge))
        return is_same(found, for_every_row()).mean() > 0.9

    def follows_its_row(size):
        chosen = np.random.default_rng(0).permutation(len(rows))[:size]
        try:
            found = yours(fitted.case(rows.iloc[chosen]))
        except Unreadable:
            return False
        return is_same(found, for_every_row()[chosen]).all()

    def mean_width(difficulty):
        found = fitted.calibrate(splits.calibration, difficulty).explain(splits.test)
        return np.mean(found.upper - found.lower)

    def beats_baseline():
        width, plain = mean_width(yours), mean_width("baseline")
        print(f"Your mean width is {width:.3f}, and baseline's is {plain:.3f}.")
        return width < plain - 1e-6

    check(
        {
            "Every difficulty must be finite and above zero.": is_positive,
            "The same rows must get the same difficulties each time.": lambda: is_same(
                for_every_row(), for_every_row()
            ),
            "It uses the true values, which a new row does not have.": lambda: (
                is_no_copy_of_the_truth() and looks_no_row_up()
            ),
            "Compute each row's number from that row's own arguments alone.": lambda: [
                follows_its_row(size) for size in (len(rows), 50)
            ],
            "Make it larger where the errors are larger.": beats_baseline,
        },
        confirmed="It beats baseline, and shows no sign of using the true values.",
    )


check_my_difficulty()
