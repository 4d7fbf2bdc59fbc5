# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Predicting the error
#
# To learn how good a fast explanation is, [Chapter 4](04_how_wrong.py) computed the true one. That
# defeats the purpose. Can we tell that an explanation is poor *without* the true values?
#
# The first idea of {cite:t}`alkhatib2024` is to learn this from examples, like any other prediction.
# Pay for the true values once, on the training rows, and so find out how good each of their fast
# explanations is. Then train another model to predict that quality from things that are cheap to
# know. A model that predicts a number is called a *regressor*.
#
# :::{admonition} Objectives
# :class: tip
# In about 20 minutes, you will learn to:
#
# - build the inputs and the targets of the similarity regressor;
# - fit it by gradient boosting, and judge its predictions;
# - explain why the training error understates the error on new rows.
# :::

# %%
import numpy as np

from cpshap.experiment import prepare
from cpshap.fastshap import train_fastshap
from cpshap.game import masking_game
from cpshap.report.checks import agree
from cpshap.shapley import reference_values
from cpshap.similarity import cosine

# %% [markdown]
# ## A dataset about explanations
#
# For any row $x$, three things are cheap: the row itself, its fast values $\hat\phi$, and the
# {term}`black box`'s output $p$. These are the regressor's *inputs*. One thing is expensive: the
# {term}`cosine similarity` $y$ between $\hat\phi$ and the true, or
# {term}`reference <reference values>`, values $\phi$. This is the *target*, the number to be
# predicted. The {term}`similarity regressor` $A$ turns the inputs into a guess $\hat y$ at the target:
#
# $$
# \hat y = A(x, \hat\phi, p) \approx y = \cos(\hat\phi, \phi).
# $$ (eq-05-regressor)
#
# Three models are now in play, and it pays to keep them apart.
#
# | Model | Answers | Learns from |
# |---|---|---|
# | The black box | Is this snail young? | Snails whose age is known |
# | {term}`FastSHAP` | Why does the black box say so? | The black box's outputs on masked rows |
# | The regressor $A$ | How good is FastSHAP's answer? | Similarities to the reference values |
#
# We train FastSHAP as in [Chapter 4](04_how_wrong.py). The function `examples` then makes the inputs and the target for each of some rows. With $d$ features
# there are $2d + 1$ inputs: the row's $d$ cells, its $d$ fast values, and the output.

# %%
splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
fastshap = train_fastshap(game, splits.train)


def examples(rows):
    fast_values = fastshap.explain(game, rows)
    inputs = np.column_stack([rows, fast_values, game.output(rows)])
    return inputs, cosine(fast_values, reference_values(game, rows))


train_inputs, y_train = examples(splits.train)
test_inputs, y_test = examples(splits.test)

# %% [markdown]
# The regressor will learn from `y_train`. We compute `y_test` only to mark its work: in real use, a
# new row comes without its similarity.
#
# ## Is there anything to learn?
#
# If FastSHAP failed at random, no regressor could help. So we first look for a pattern.
#
# In both panels below, each dot is a training row, and its height is the row's true similarity. Low
# dots are poor explanations. The left panel places the dots by the length of the fast arrow,
# $\lVert\hat\phi\rVert$, which is small when all the fast values are small. The right panel places
# them by the model's output, with a dashed line at the {term}`base value`.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, use_book_style

use_book_style()
d = splits.train.shape[1]
length, output = np.linalg.norm(train_inputs[:, d:-1], axis=1), train_inputs[:, -1]
base_value = game.base_value
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.4), sharey=True)
for ax, clue in zip(axes, (length, output), strict=True):
    ax.scatter(clue, y_train, s=7, alpha=0.35, color=COLOURS["reference"], linewidths=0)
axes[0].set(xlabel="Length of the fast arrow", ylabel="True similarity $y$")
axes[1].set(xlabel="Model's output $p$")
axes[1].axvline(base_value, color="black", linestyle="--", linewidth=1)
show(
    "fig-error-clues",
    caption="Poor explanations gather where the fast arrow is short "
    "(left), and where the output is near the dashed base value (right).",
    alt="Two scatter plots of true similarity. Low similarities occur mostly at small lengths of "
    "the fast values, and at outputs close to the base value.",
)

# %% [markdown]
# Both patterns have a reason. FastSHAP is trained to make its errors small, and not to make its
# angles small. An error that barely turns a long arrow can swing a short one right round, which
# explains the left panel.
#
# For the right panel, recall that a row's values add up to the output minus the base value. If the
# output is far from the base value, some of the values must be large, so the arrow is long. Short
# arrows can occur only near the dashed line.
#
# We found these rules by eye. A regressor can find such rules for itself, on any dataset.
#
# ## Gradient boosting
#
# The paper's regressor is *gradient boosting* {cite:p}`friedman2001`, which adds up many small
# *regression trees*. Such a tree asks a few yes-or-no questions about the inputs, such as "is the
# output above 0.4?". It answers with the mean target of the training rows that gave the same replies.
#
# One small tree is crude, so boosting improves its prediction in rounds:
#
# 1. Start with a prediction $A_0$ that is the same for every row: the mean of the targets $y$.
# 2. In round $\ell$, work out the error $y - A_{\ell-1}$ that is left on each training row.
# 3. Fit a tree $T_\ell$ to predict those errors.
# 4. Add a fraction $\eta$ of that tree to the prediction, and go back to step 2:
#
# $$
# A_{\ell} = A_{\ell-1} + \eta \, T_\ell.
# $$ (eq-05-boosting)
#
# The fraction $\eta$ is the *learning rate*. A small one keeps any single tree from having too much
# say. The paper uses 600 trees and gives no other settings, so we take scikit-learn's defaults
# {cite:p}`pedregosa2011`: trees three questions deep, and $\eta = 0.1$.
#
# `cpshap` uses XGBoost's *histogram* trees {cite:p}`chen2016`. To choose a cut-off such as 0.4, they
# sort each input into bins and try only the edges of the bins, which is quicker than trying every
# number. The paper names no library, and [Chapter 10](10_open_choices.py) measures the effect of this
# choice.
#
# By default, XGBoost shrinks each tree's answers towards zero.
# `reg_lambda=0` switches that off, which leaves the plain recipe above.

# %%
from xgboost import XGBRegressor

settings = dict(n_estimators=600, max_depth=3, learning_rate=0.1, reg_lambda=0)
regressor = XGBRegressor(**settings, n_jobs=1).fit(train_inputs, y_train)

fitted = regressor.predict(train_inputs)
predicted = regressor.predict(test_inputs)

# %% [markdown]
# `train_regressor` in `cpshap` fits the same trees, and `predict` runs them. The next chapters use these
# two.

# %%
from cpshap.regressor import predict, train_regressor

agree(predicted, predict(train_regressor(train_inputs, y_train), test_inputs))

# %% [markdown]
# ## How well does it predict?
#
# In the figure below, each dot is a row, with its predicted similarity across and its true
# similarity up. A perfect prediction lies on the diagonal line. A dot below the line is an
# explanation that is worse than predicted, which is the more dangerous mistake.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.5), sharex=True, sharey=True)
panels = [
    ("Training rows", fitted, y_train, "neutral"),
    ("Test rows", predicted, y_test, "reference"),
]
for ax, (name, guess, truth, colour) in zip(axes, panels, strict=True):
    ax.axline((0, 0), (1, 1), color="black", linewidth=1)
    ax.scatter(guess, truth, s=10, alpha=0.55, color=COLOURS[colour], linewidths=0)
    ax.set(title=name, xlabel=r"Predicted similarity $\hat y$")
axes[0].set_ylabel("True similarity $y$")
show(
    "fig-predicted-similarity",
    caption="The regressor looks nearly perfect on the rows "
    "that it was trained on. On new rows it follows the trend, with much more scatter.",
    alt="Two scatter plots of true against predicted similarity. Training rows hug the diagonal; "
    "test rows spread around it, most widely at low similarity.",
)

# %% [markdown]
# To put numbers on that, take the size of each row's error, $\lvert y - \hat y \rvert$. For
# comparison, we also find the errors of a guess that ignores the row, and always answers with the
# median similarity of the training rows.

# %%
train_errors, test_errors = abs(y_train - fitted), abs(y_test - predicted)
constant_errors = abs(y_test - np.median(y_train))

# %% tags=["remove-input"]
flagged = np.argsort(predicted)[: len(y_test) // 10]
caught = np.isin(flagged, np.argsort(y_test)[: len(flagged)]).sum()
say(
    f"On the test rows the regressor is off by {test_errors.mean():.3f} on average. Always guessing "
    f"the median would be off by {constant_errors.mean():.3f}.\n\n"
    f"The regressor is also useful for finding poor explanations. Take the {len(flagged)} test rows "
    f"with the lowest predictions, a tenth of them all. Of these, {caught} are among the "
    f"{len(flagged)} whose explanations really are the worst. Picking rows at random would find "
    f"about {len(flagged) ** 2 / len(y_test):.0f}.\n\n"
    f"On its own training rows, though, the regressor is off by only {train_errors.mean():.3f}. Its "
    f"errors on new rows are {test_errors.mean() / train_errors.mean():.1f} times as large."
)

# %% [markdown]
# ## Why the training error understates
#
# Each tree is fitted to the errors that remain on the training rows. The early trees find patterns
# that hold for all rows. The later ones mostly correct the quirks of particular training rows,
# which does little for a new row. This is called *overfitting*.
#
# There is a second reason to distrust the training rows. The black box and FastSHAP were trained on
# them too. FastSHAP may explain those rows better than new ones, so even their similarities $y$ need
# not be typical.
#
# Errors that look too small matter as soon as we want an error bar: a range, $\hat y$ plus or minus
# some *margin*, that should hold the true similarity for 95% of rows. The obvious recipe is to choose
# the margin so that 95% of the training errors are no larger. That number is their 95% *quantile*. We
# then count how many of the test errors stay within it.

# %%
margin = np.quantile(train_errors, 0.95)
held = np.mean(test_errors <= margin)

# %% tags=["remove-input"]
say(
    f"The margin is {margin:.3f}. It promises 95%, and holds the true similarity for "
    f"**{held:.0%}** of the test rows. "
    f"So it misses {1 - held:.0%} of them, where it should miss 5%."
)

# %% [markdown]
# We set out to replace an explanation of unknown quality, and so far we have a quality estimate of
# unknown quality. Training a fourth model to judge the third would only move the problem along.
# The way out is to measure the errors on rows that *no* model has seen, and the split has kept a
# fifth of the rows aside for exactly this. They are the {term}`calibration rows` of
# [Chapter 6](06_conformal.py).
#
# ## Limits
#
# - **The targets are expensive.** Training FastSHAP took no reference values, but training the
#   regressor takes them for every training row. [Chapter 19](19_cost.py) works out how many
#   explanations it takes to repay that cost.
# - **The regressor judges the explanation, and does not repair it.** A poor explanation stays poor.
# - **It is least accurate where it matters most,** among the rare and varied poor explanations.
# - **It belongs to one black box and one explainer.** Retrain either, and the targets change.
#
# ## Summary
#
# - The similarity regressor predicts $y$ from the row, its fast values and the model's output. It
#   needs reference values only while it is trained.
# - FastSHAP's failures have patterns, so the prediction beats a constant guess.
# - Training errors understate the errors on new rows. An error bar made from them holds the truth far
#   less often than it promises.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask="What does the similarity regressor predict for a row?",
        right="How close its fast values are to the true ones.",
        because="Its target is one number for the whole explanation: the cosine similarity.",
        wrong={
            "Its true Shapley values, one for each feature.": "That is what FastSHAP tries to "
            "do. The regressor only judges FastSHAP's attempt.",
            "Whether the black box has classified it correctly.": "The regressor never sees a "
            "snail's age. A wrong prediction can have a perfect explanation.",
            "The error in each of its fast values.": "It predicts one number a row, which does "
            "not say which features are off.",
        },
    ),
    Question(
        ask="For which rows does the regressor need the slow reference values?",
        right="For the rows that it is trained on.",
        because="They give its targets. Its inputs for a new row are all cheap.",
        wrong={
            "For every row whose similarity it predicts.": "With a row's reference values we "
            "could compute its similarity, and would have no need to predict it.",
            "For none, just like FastSHAP.": "FastSHAP learns from the black box's outputs "
            "alone. The regressor learns from similarities, and those take the true values.",
        },
    ),
    Question(
        ask=f"A margin that holds 95% of the training errors held only {held:.0%} of the test "
        "errors. Why?",
        right="The trees were fitted to those very training rows.",
        because="That makes the training errors smaller than a new row's, so a margin made from "
        "them is too small.",
        wrong={
            "The test rows happened to be unlucky.": f"With {len(y_test)} test rows, luck moves "
            "the share by a point or two. Other new rows would fall short as well.",
            "The regressor needs more trees.": "More trees would fit the training rows still more "
            "closely. The margin would shrink, and hold even fewer of the test errors.",
            "The test rows come from another kind of snail.": "One table was split at random. "
            "The only difference is that the models have seen the training rows.",
        },
    ),
    Question(
        ask="Why are poor explanations common where the output is near the base value?",
        right="The arrow can be short there, and is easily turned.",
        because="The values add up to nearly zero, so they can all be small. A small error then "
        "makes a large angle.",
        wrong={
            "The black box is often wrong about those snails.": "The similarity does not depend "
            "on whether the black box is right, only on how well it is explained.",
            "FastSHAP's values no longer have the right sum there.": "They have the right sum on "
            "every row, because FastSHAP's last step forces it.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-05-range
# A cosine cannot exceed 1. Can the regressor's prediction? Think about {eq}`eq-05-boosting`, then
# count the test rows where it does.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** It can. One tree answers with a mean of targets, but a sum of trees fitted to
# errors has no such bound. Cutting the prediction off at 1 can only bring it nearer the truth.

# %% tags=["solution"]
print(f"{np.sum(predicted > 1)} predictions are above 1")
print(f"The largest is {predicted.max():.3f}")

# %% [markdown]
# :::{exercise}
# :label: ex-05-inputs
# Which inputs carry the information? Refit the regressor on the row alone, on the fast values
# alone and on the output alone, and compare the errors on the test rows.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The row does: alone, it is about as good as all three together. That is because the
# fast values and the output are both computed from the row, so they tell the regressor nothing new. The
# fast values alone do worse. The output alone is no better than the constant guess, because most
# similarities are high at every output. The output does show where they scatter most, and
# [Chapter 7](07_difficulty.py) uses that.

# %% tags=["solution"]
d = splits.train.shape[1]
parts = {"row": slice(d), "fast values": slice(d, -1), "output": [-1]}
print("Mean size of the errors on the test rows")
print(f"{'constant':12} {constant_errors.mean():.3f}")
print(f"{'all three':12} {test_errors.mean():.3f}")
for name, part in parts.items():
    refit = XGBRegressor(**settings, n_jobs=1)
    refit.fit(train_inputs[:, part], y_train)
    errors = abs(y_test - refit.predict(test_inputs[:, part]))
    print(f"{name:12} {errors.mean():.3f}")

# %% [markdown]
# :::{exercise}
# :label: ex-05-folds
# Cut the training rows into three parts, and predict each part with a regressor fitted on the other
# two. This is called *cross-validation*, and scikit-learn's `cross_val_predict` does it. Take the
# 95% margin from those errors. What share of the test rows does it hold?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Much nearer to 95%, because no row is predicted by a regressor that saw it. It is
# still not a guarantee: the errors come from other regressors than the one that we use, and from
# rows that the black box and FastSHAP have seen.

# %% tags=["solution"]
from sklearn.model_selection import cross_val_predict

out_of_fold = cross_val_predict(regressor, train_inputs, y_train, cv=3)
fairer = np.quantile(abs(y_train - out_of_fold), 0.95)
print(f"The margin is {fairer:.3f}")
print(f"It holds {np.mean(test_errors <= fairer):.1%} of the test rows")
