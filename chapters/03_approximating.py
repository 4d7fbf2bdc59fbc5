# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Approximating Shapley values
#
# Exact {term}`Shapley values <Shapley value>` need the model's output on $2^d$
# {term}`coalitions <coalition>`. With 40 features and a million outputs a second, one row would
# take nearly two weeks. What can we do instead, and what does each shortcut give up?
#
# We can sample coalitions (*KernelSHAP*), look inside the model (*TreeSHAP*), or train a second model
# to guess (*FastSHAP*). Abalone has few enough features for exact values, so we can check all three.
#
# :::{admonition} Objectives
# :class: tip
# In about 30 minutes, you will learn to:
#
# - compute Shapley values by least squares, from all coalitions or a sample;
# - tell when TreeSHAP is exact, and when it answers another question;
# - train FastSHAP without a single Shapley value.
# :::
#
# We keep the model and the {term}`masking game` of [Chapter 2](02_shapley_value.py), and compute the
# exact values `phi` of the first hundred test rows.

# %%
import numpy as np

from cpshap.experiment import prepare
from cpshap.game import masking_game
from cpshap.report.checks import agree
from cpshap.shapley import exact_values

splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
rows, d = splits.test.head(100), game.n_features
phi = exact_values(game, rows)

# %% [markdown]
# ## Shapley values as a least-squares fit
#
# Call a coalition's worth above the {term}`base value` its *gain*:
#
# $$
# g(S) = v(S) - v(\emptyset).
# $$
#
# An explanation can be read as a small model of the game. It predicts that a coalition gains the sum
# of its members' values, and for that reason it is called *additive*. In Chapter 2's band, Ana's £49
# and Ben's £28 predict that the two earn £77. They earn £60, so the error is £17.
#
# Usually no values fit every coalition. So we do what linear regression does. We give any candidate
# values $\hat\phi$ a *loss*, the weighted sum of their squared errors, and look for the values with
# the least loss. (A hat marks an estimate.)
#
# $$
# L(\hat\phi) = \sum_{S} w(S) \Bigl(g(S) - \sum_{j \in S} \hat\phi_j\Bigr)^2 .
# $$ (eq-03-loss)
#
# The sum runs over every coalition but the empty and the full one. The empty one gains nothing, so
# it never has an error. For the full one we allow no error: the values must add up to $g(N)$, which
# is {term}`local accuracy`.
#
# With the right weights $w(S)$, the best fit is exactly the Shapley values {cite:p}`lundberg2017`.
# Those weights are called the {term}`Shapley kernel`:
#
# $$
# w(S) \propto \frac{1}{\binom{d}{|S|}\,|S|\,(d - |S|)} .
# $$ (eq-03-kernel)
#
# The sign $\propto$ means "is proportional to", and we scale the weights to sum to 1. The binomial
# coefficient counts the coalitions of the same size as $S$. Both it and $|S|\,(d - |S|)$ are largest
# for middling sizes, so the kernel favours very small and very large coalitions. Those show what a
# feature does alone, and what is lost without it.

# %%
from scipy.special import comb

from cpshap.coalitions import all_coalitions

coalitions = all_coalitions(d)[1:-1]  # Neither the empty one nor the full one.
size = coalitions.sum(axis=1)
w = 1 / (comb(d, size) * size * (d - size))
w /= w.sum()
gains = game(rows, coalitions) - game.base_value  # Shaped (rows, coalitions).
totals = game.output(rows) - game.base_value  # The full coalition's gains.

# %% [markdown]
# Finding the least loss is an ordinary regression. Each coalition is one example. Its inputs are $d$
# zeros and ones that say who is in it, its target is its gain, and the fitted slopes are the values.
# For local accuracy we add the full coalition, with so large a weight that the fit must pass through
# it. Each of our rows gets its own fit, and scikit-learn does them all in one call.

# %%
from sklearn.linear_model import LinearRegression


def fit(S, gains, weights):
    inputs, targets = np.vstack([S, np.ones(d)]), np.vstack([gains.T, totals])
    line = LinearRegression(fit_intercept=False)
    return line.fit(inputs, targets, np.append(weights, 1e6)).coef_


agree(fit(coalitions, gains, w), phi)

# %% [markdown]
# ## KernelSHAP: sample the coalitions
#
# So far we have saved nothing. But a regression does not need every example. {term}`KernelSHAP`
# {cite:p}`lundberg2017` draws $m$ coalitions with probabilities $w(S)$, calls the model only on
# those, and fits them with equal weights.
#
# The weights can be equal because the drawing has done their work: a coalition with twice the weight
# turns up twice as often. The draws are independent, so a coalition can turn up many times, or never.
# We call this the *original form* of KernelSHAP.
#
# With {term}`paired sampling`, only half of the coalitions are drawn. The other half are their
# complements, which hold exactly the features that were left out. Every feature is then present
# exactly half of the time, which removes some of the luck of the draw.
#
# Below, `sample` returns positions in the list `coalitions`. To save time, `original` looks up their
# gains, which we already have, instead of calling the model again.

# %%
rng = np.random.default_rng(0)


def sample(m, paired):
    drawn = rng.choice(len(coalitions), m // 2 if paired else m, p=w)
    # Read backwards, the list of coalitions lists their complements.
    complements = len(coalitions) - 1 - drawn
    return np.append(drawn, complements) if paired else drawn


def original(drawn):
    equal = np.full(len(drawn), 1 / len(drawn))
    return fit(coalitions[drawn], gains[:, drawn], equal)


# %% [markdown]
# ### The unbiased form
#
# An estimate is *unbiased* if its average over many independent samples is the true value. The
# original form is not quite: its average is slightly off, by an amount called its *bias*, which
# shrinks as the sample grows. The paper names a second form, due to {cite:t}`covert2021`, that has no
# bias. The rest of the book does not need its algebra or its code, so both are folded.
#
# :::{admonition} How the unbiased form works, and why it varies more
# :class: note dropdown
# The regression needs only two summaries of its examples. The *Gram matrix* $G$ says how often two
# features $j$ and $j'$ are in a coalition together. The vector $h$ adds up the weighted gains of the
# coalitions that hold feature $j$:
#
# $$
# \begin{aligned}
# G_{jj'} &= \sum_{S \ni j,\, j'} w(S), \\
# h_j &= \sum_{S \ni j} w(S)\, g(S).
# \end{aligned}
# $$
#
# Setting the derivatives of the loss to zero gives $d$ linear equations, $G \hat\phi = h$. Local
# accuracy is one more equation. To make room for it, we add the same unknown number $\mu$ (a
# *Lagrange multiplier*) to each of the others, and throw $\mu$ away after solving:
#
# $$
# \begin{aligned}
# (G \hat\phi)_j + \mu &= h_j \quad \text{for each } j, \\
# \textstyle\sum_j \hat\phi_j &= g(N).
# \end{aligned}
# $$
#
# The original form, in effect, estimates both $G$ and $h$ by averages over its sample. Yet $G$ does
# not depend on the model, so we can compute it exactly. The *unbiased form* does that, and estimates
# only $h$. The sampled $h$ is right on average, and the solution is a linear function of $h$, so the
# solution is right on average too.
#
# Exactness has a price. Suppose that one feature happens to be drawn unusually often. That inflates
# its entry in the sampled $h$, and its entries in the sampled $G$ too. In the original form the two
# distortions largely cancel. The unbiased form has only the first, and nothing to cancel it.
# :::

# %% tags=["hide-cell"]
G = (coalitions.T * w) @ coalitions
system = np.block([[G, np.ones((d, 1))], [np.ones(d), 0]])


def unbiased(drawn):
    h = gains[:, drawn] @ coalitions[drawn] / len(drawn)
    return np.linalg.solve(system, np.vstack([h.T, totals]))[:d].T


# %% [markdown]
# ### How fast the error falls
#
# We now have four versions of KernelSHAP: original or unbiased, paired or not. To score an estimate,
# we take each feature's difference from its exact value, square it, and add up over the features.
# That is the estimate's *squared error*.
# The figure has one line for each version. Both axes are logarithmic, so equal steps along an axis
# multiply by equal factors.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()


def squared_error(estimate):
    return ((estimate - phi) ** 2).sum(axis=1).mean()


budgets = 2 ** np.arange(6, 12)
errors = pd.DataFrame(index=budgets)
fig, ax = plt.subplots(figsize=(6.4, 4.2))
for form, colour in {unbiased: "neutral", original: "reference"}.items():
    for paired in (False, True):
        name = form.__name__.title() + ", paired" * paired
        errors[name] = [
            np.mean([squared_error(form(sample(m, paired))) for _ in range(20)])
            for m in budgets
        ]
        dashes = "o-" if paired else "s--"
        ax.loglog(errors[name], dashes, color=COLOURS[colour], label=name)
ax.set_xticks(budgets, [f"{m:,}" for m in budgets])
ax.set_xticks([], minor=True)
ax.set(xlabel="Coalitions sampled, $m$", ylabel="Mean squared error")
ax.grid()
fig.legend(loc="outside upper center", ncols=2, handlelength=3)
show(
    "fig-convergence",
    caption=f"KernelSHAP's squared error, averaged over {len(rows)} test rows and 20 samples. In all "
    "four versions, twice the coalitions give about half the squared error. A lower line needs fewer "
    "model calls for the same accuracy.",
    alt="Four roughly parallel lines that fall on logarithmic axes. The original form with pairing "
    "is the lowest, and the unbiased form without pairing the highest.",
)

# %% tags=["remove-input"]
over_best = errors.iloc[-1] / errors["Original, paired"].iloc[-1]
assert over_best.idxmin() == "Original, paired" and over_best.idxmax() == "Unbiased"
distinct = (1 - (1 - w) ** budgets[-1]).sum()  # The expected number, without pairing.
say(
    f"The original form with pairing does best. At {budgets[-1]:,} coalitions, its squared error is "
    f"multiplied by {over_best['Original']:.1f} if we drop the pairing, and by "
    f"{over_best['Unbiased, paired']:.1f} if we keep the pairing and switch to the unbiased form. "
    "So unbiased does not mean accurate. The "
    "unbiased form is right on average, but it varies much more from one sample to the next.\n\n"
    f"No line reaches zero, although the game has only {2**d:,} coalitions. That is because the "
    f"draws repeat: {budgets[-1]:,} independent draws hold only about {distinct:.0f} different "
    "coalitions. With so few features it would be better to list them all. Sampling pays when there "
    "are too many to list. A coalition is then drawn without any list: first its size, by the kernel's "
    "total weight for each size, and then that many features at random."
)

# %% [markdown]
# ### The reference values
#
# To judge a fast explanation we need slow values that we can treat as the truth. We call them the
# {term}`reference values`, and write $\phi$ for them, as for the exact values. In `cpshap`, the function
# `reference_values` computes them as follows. (The *length* of a list of values is its length as a vector:
# the square root of the sum of their squares.)

# %% tags=["remove-input"]
from cpshap.reference import Precision

precision = Precision()
say(
    f"- With up to {precision.max_exact_features} features, it uses the exact formula.\n"
    "- With more, it uses the **original form with paired sampling**. Unlike our `sample`, it "
    "avoids repeats: where the coalitions of one size are few enough, it deals them out like cards, "
    "each at most once, and weights them to match the kernel.\n"
    f"- It starts with at least {precision.first_coalitions:,} coalitions and keeps doubling them. It "
    "stops for a row once the values have *settled*, which means that the length of their last change "
    f"is at most {precision.tolerance:.0%} of their own length. It stops at "
    f"{precision.max_coalitions:,} coalitions in any case."
)

# %% [markdown]
# That is [probably the paper's reference too](09_verdicts.py#every-deviation-from-the-paper).
#
# ## TreeSHAP: look inside the model
#
# A decision tree asks only a few questions on the way to a leaf, so huge numbers of coalitions end
# in the same leaf. {term}`TreeSHAP` {cite:p}`lundberg2020` counts them instead of visiting them,
# which gives one tree's exact values quickly. If a model's output is a sum of trees, every marginal
# contribution is a sum over the trees too. So its Shapley values are the sums of the trees' values.
#
# XGBoost's trees do add up, but not to the probability $p$. Their sum $u$ can be any number, and the
# *logistic function* $\sigma$ then squeezes it between 0 and 1:
#
# $$
# p = \sigma(u) = \frac{1}{1 + e^{-u}} .
# $$
#
# Solving for the sum gives $u = \log(p / (1 - p))$, which is called the {term}`log-odds`. It is 0
# when $p$ is one half, and positive when $p$ is higher. So TreeSHAP is exact for another game than
# ours, in which a coalition is worth the model's log-odds.
#
# Let us check that with the TreeSHAP of the `shap` package. The two settings in `ours` make it mask
# as we do, by putting in the values of our {term}`baseline row` of zeros.

# %%
import shap

ours = {"data": np.zeros((1, d)), "feature_perturbation": "interventional"}
tree_values = shap.TreeExplainer(model, **ours).shap_values(rows)
log_odds_game = masking_game(model, splits.train, baseline=0.0, log_odds=True)
agree(tree_values, exact_values(log_odds_game, rows), tolerance=1e-4)

# %% [markdown]
# **If your model is a sum of trees and log-odds suit you, use TreeSHAP.** It is exact and fast, and
# leaves no error to estimate.
#
# ### Why probabilities are different
#
# The logistic function is steep in the middle and flat at both ends. A step in log-odds moves the
# probability a lot when it is near one half, and hardly at all when it is near 0 or 1. So what one
# tree adds to the probability depends on what the other trees have added, and the trees can no longer
# be treated one at a time. {ref}`ex-03-logistic` works through a small case.
#
# `shap` does offer `model_output="probability"`. With one baseline row, this multiplies all of a
# row's log-odds values by one factor, so that they add up to the gap in probability. We call the
# result *rescaled* TreeSHAP. The cell confirms that this is all that the option does.

# %%
for_probability = shap.TreeExplainer(model, model_output="probability", **ours)
rescaled = for_probability.shap_values(rows)
factor = totals / tree_values.sum(axis=1)
agree(rescaled, tree_values * factor[:, None], tolerance=1e-4)

# %% tags=["remove-input"]
miss = np.linalg.norm(rescaled - phi, axis=1) / np.linalg.norm(phi, axis=1)
say(
    "The rescaled values have the right total, but they do not share it out correctly. Measure a "
    "row's *miss* as the length of the difference between its rescaled and exact values, divided by "
    f"the length of the exact values. The median miss is {np.median(miss):.0%}, and the worst is "
    f"{miss.max():.0%}. So rescaled TreeSHAP cannot be our reference for a probability. As a fast "
    "approximation it does well, and [Chapter 13](13_tighter.py) compares it with others."
)

# %% [markdown]
# ## FastSHAP: learn to guess
#
# KernelSHAP starts from nothing for each row, though similar rows have similar values.
# {term}`FastSHAP` {cite:p}`jethani2022` trains a *neural network* to map a row straight to its
# values. A neural network is a flexible function with many adjustable numbers, its *parameters*.
# After training, an explanation costs one evaluation of the network and one call of the black box.
#
# The clever part is that training needs no Shapley values. The loss in {eq}`eq-03-loss` needs only
# the gains of coalitions, which the black box supplies, and the Shapley values are what makes that
# loss smallest. So a network that learns to make the loss small, on average over the training rows,
# is learning to give Shapley values.
#
# The network gives one raw output $f_j$ for each feature, and these need not add up to the full
# coalition's gain $g(N)$. To get local accuracy, we share the shortfall equally among the features:
#
# $$
# \hat\phi_j = f_j + \frac{g(N) - \sum_{j'} f_{j'}}{d} .
# $$ (eq-03-normalise)
#
# We build the network with the library `torch`, as a chain of layers. A `Linear` layer takes weighted
# sums of its inputs. A `ReLU` layer replaces negative numbers by zero, which lets the chain bend.

# %%
import torch
from torch.nn import Linear, ReLU, Sequential

torch.manual_seed(0)
layers = Linear(d, 64), ReLU(), Linear(64, 64), ReLU(), Linear(64, d)
network = Sequential(*layers).double()


def guess(rows):
    raw = network(torch.tensor(rows.to_numpy()))
    total = torch.tensor(game.output(rows) - game.base_value)
    shortfall = total - raw.sum(dim=1)
    return raw + shortfall[:, None] / d


# %% [markdown]
# The parameters start at random, and training repeats one move, called a *gradient step*. It draws a
# few training rows and a few paired coalitions, and measures the loss on them. `backward` finds the
# *gradient*, which is the slope of that loss along each parameter. An *optimiser*, here one called Adam,
# then nudges every parameter in the direction that lowers the loss. `lr` sets the size of the nudges.

# %%
optimiser = torch.optim.Adam(network.parameters(), lr=0.003)
for _ in range(400):
    batch = splits.train.sample(64, random_state=rng)
    S = rng.choice(coalitions, 16, p=w)
    S = np.vstack([S, ~S])
    target = torch.tensor(game(batch, S) - game.base_value)
    predicted = guess(batch) @ torch.tensor(S.T).double()
    optimiser.zero_grad()  # Forget the last step's gradient.
    ((predicted - target) ** 2).mean().backward()
    optimiser.step()

# %% [markdown]
# How well did it learn? The table scores three explanations, on average over our hundred test rows.
# *Loss* is {eq}`eq-03-loss`: how badly the values predict the coalitions' gains. *Squared error* is
# how far they are from the exact values, as for KernelSHAP above. *Equal shares* gives every feature
# the same value, as a network that always said zero would.

# %% tags=["hide-input"]
contenders = {
    "Equal shares": np.tile(totals[:, None] / d, d),
    "Our FastSHAP": guess(rows).detach().numpy(),
    "Exact values": phi,
}
scores = {
    name: [((gains - one @ coalitions.T) ** 2 @ w).mean(), squared_error(one)]
    for name, one in contenders.items()
}
table(pd.DataFrame(scores, index=["Loss", "Squared error"]).T, digits=4)
say(
    "Training has removed "
    f"{1 - scores['Our FastSHAP'][1] / scores['Equal shares'][1]:.0%} of the squared error of equal "
    f"shares. Paired KernelSHAP in its original form had {errors['Original, paired'].iloc[0]:.4f} "
    f"with {budgets[0]} coalitions, but that takes {budgets[0]} more model calls for every row.\n\n"
    "Even the exact values have some loss. Features interact, so no additive explanation fits every "
    "coalition. The loss alone therefore does not tell us how far we are from the exact values."
)

# %% [markdown]
# The FastSHAP in `cpshap.fastshap` has the same loss and a larger network. Its job is to reproduce the paper,
# so it keeps the settings of the authors' earlier code {cite:p}`alkhatib2023ffshap`. We have not tuned
# it, and on Abalone a small network like this one can beat it.
#
# ## Limits
#
# - FastSHAP must be trained again for each model and baseline row. It has local accuracy, but
#   nothing makes it obey the other properties of Chapter 2, such as {term}`missingness` and
#   {term}`consistency`.
# - Above all, FastSHAP gives no sign of which rows it gets wrong.
#   [Chapter 4](04_how_wrong.py) measures how wrong they can be.
#
# ## Summary
#
# - Shapley values are the best additive fit to the game, under the Shapley kernel.
# - KernelSHAP fits a sample of coalitions. Run until it settles, it is our reference.
# - TreeSHAP is exact for XGBoost's log-odds, but not for its probability.
# - FastSHAP minimises the same loss with one network for all rows. It is the fast explainer whose
#   quality the paper sets out to estimate.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask=f"Abalone's game has {2**d:,} coalitions. Why does KernelSHAP still have an error after "
        f"{budgets[-1]:,} independent draws?",
        right="Some coalitions are drawn many times, and others never.",
        because=f"The draws hold only about {distinct:.0f} different coalitions, and not in exactly "
        "the kernel's proportions.",
        wrong={
            "A least-squares fit can only ever approximate the Shapley values.": "On all the "
            "coalitions, with the kernel's weights, the fit gives exactly the Shapley values.",
            "The black box makes mistakes on some snails.": "Shapley values explain the model's "
            "output, whether or not that output is right.",
        },
    ),
    Question(
        ask="You can afford one sample of coalitions. Which form of KernelSHAP is likely to come "
        "closer to the exact values?",
        right="The original form",
        because="Its small bias matters less than the unbiased form's much larger scatter from "
        "sample to sample.",
        wrong={
            "The unbiased form": "Unbiased means right on average over many samples. But for "
            f"the largest paired samples here, its squared error was typically {over_best['Unbiased, paired']:.0f} times as large.",
            "Neither, since both approach the same values": "They do as the sample grows, but at "
            "every size in the figure the original form is closer.",
        },
    ),
    Question(
        ask="You want the Shapley values of an XGBoost classifier's probability. Does TreeSHAP give "
        "them?",
        right="No. It is exact for the log-odds, and only approximate for the probability.",
        because="The trees add up to the log-odds. The logistic function then makes each tree's "
        "effect depend on the others.",
        wrong={
            "Yes. TreeSHAP is exact for any output of any model that is made of trees.": "It needs "
            "an output that is a sum of trees, and the probability is not.",
            "No. It samples coalitions, so it is only approximate for any output.": "It samples "
            "nothing. It reads the trees, and is exact for what they add up to.",
            "Yes, once its values are rescaled to the right total.": "The right total does not make "
            f"the right shares. The rescaled values missed by {np.median(miss):.0%} in the median row.",
        },
    ),
    Question(
        ask="What does FastSHAP learn from?",
        right="The black box's outputs on masked rows",
        because="They give the coalitions' gains, and the values that fit those gains best are the "
        "Shapley values.",
        wrong={
            "Exact Shapley values of the training rows": "It never sees one. That is why it can be "
            "trained where exact values are too slow.",
            "The true labels of the training rows": "The labels trained the black box. FastSHAP "
            "explains what the black box says, right or wrong.",
        },
    ),
    Question(
        ask="A FastSHAP explanation adds up exactly to the prediction less the base value. What does "
        "that say about its quality?",
        right="Nothing",
        because="The shortfall is shared out at the end, so even an untrained network's values add up.",
        wrong={
            "Its values are the Shapley values": "Equal shares add up too. Local accuracy is only "
            "one of the properties that single out the Shapley values.",
            "The network has learned this row well": "The values add up for every row, however well "
            "or badly the network guesses.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-03-logistic
# A model's log-odds are 0 at the baseline row. One feature adds 6 to them and another adds 2, so the
# Shapley values of the log-odds are in the ratio 3 to 1. What is the ratio of the Shapley values of
# the probability? The logistic function is `scipy.special.expit`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Under 2 to 1. The four coalitions are worth $\sigma(0)$, $\sigma(6)$, $\sigma(2)$ and
# $\sigma(8)$, and each feature's value is its average payout over the two orders. Whichever feature
# comes first takes the probability most of the way to 1, and leaves little for the other. So the
# smaller feature gets more than the quarter that rescaling would give it.

# %% tags=["solution"]
from scipy.special import expit

large = (expit(6) - expit(0) + expit(8) - expit(2)) / 2
small = (expit(2) - expit(0) + expit(8) - expit(6)) / 2
print(f"{large:.3f} and {small:.3f}, a ratio of {large / small:.2f}")

# %% [markdown]
# :::{exercise}
# :label: ex-03-missingness
# Show that our small FastSHAP lacks missingness. Set every row's shell weight to the baseline row's,
# which is 0. Missingness says that this feature's value must then be zero. Is it?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The exact values are zero. The network's are not, since nothing in it forces them to
# be, and {eq}`eq-03-normalise` gives every feature a part of the shortfall.

# %% tags=["solution"]
absent = rows.assign(**{"Shell weight": 0.0})
j = rows.columns.get_loc("Shell weight")
exact, fast = exact_values(game, absent), guess(absent).detach().numpy()
print(f"Largest exact value: {abs(exact[:, j]).max():.3f}")
print(f"Largest fast value:  {abs(fast[:, j]).max():.3f}")
