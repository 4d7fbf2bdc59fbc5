# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Tighter intervals
#
# An interval that runs from "poor" to "perfect" keeps its promise, and tells you nothing. How much
# narrower can we make the intervals without losing {term}`coverage`, and what does it cost?
#
# {cite:t}`alkhatib2024` leave that question to future work. So the methods, results and mistakes of this
# chapter and the later ones are ours, and none of them is a claim of the paper.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - learn a row's {term}`difficulty` from data, in place of a formula;
# - test an explanation with a few model calls, and then correct it with the same calls;
# - say what each step gains, and when TreeSHAP does as well.
# :::
#
# ## Three places to improve
#
# Before calibration, [the paper's method](one_page.py) has two parts. The *explainer* gives a row its
# fast values. The other part predicts how similar those are to the true values, and gives the row a difficulty. We call
# that part the {term}`judge`. The paper's judge is the {term}`similarity regressor`, with one of the
# difficulty functions of [Chapter 7](07_difficulty.py).
#
# {prf:ref}`thm-coverage` holds for any explainer and any judge, so long as both are fixed before they
# meet the {term}`calibration rows`. So we are free to change them, and we reduce the {term}`width` in
# three steps:
#
# 1. Make better use of what the judge already sees.
# 2. Give the judge new evidence, from a few calls to the model.
# 3. Use the same calls to improve the explanation itself.
#
# We build each step on Abalone. The training, calibration and test rows go into one table, `rows`, so
# that each formula can be applied to all of them at once. `train`, `held` and `test` are the positions
# of the three parts in that table.

# %%
import numpy as np
import pandas as pd

from cpshap.conformal import Calibration, Forecast
from cpshap.experiment import fit_explainer, prepare
from cpshap.similarity import cosine

splits, model = prepare("abalone")
rows = pd.concat([splits.train, splits.calibration, splits.test])
train, held, test = np.split(range(len(rows)), [len(splits.train), -len(splits.test)])

# %% [markdown]
# We start from the paper's {term}`baseline`. The array `fast` holds {term}`FastSHAP`'s values, and `y`
# is their true similarity to the {term}`reference values`.

# %%
explainer = fit_explainer(splits, model)
result = explainer.explain(rows)
fast = result.values
true_values = explainer.reference(rows)
y = cosine(fast, true_values)

# %% [markdown]
# A judge gives a `Forecast`: a prediction and a difficulty for each row. The function `intervals`
# calibrates a forecast on the calibration rows, at 95% confidence. It returns the test rows' intervals,
# and prints their mean width and coverage. The first width, `baseline`'s, is the one to beat.


# %%
def intervals(forecast, y):
    calibration = Calibration(forecast.take(held), y[held])
    lower, upper = calibration.interval(forecast.take(test), 0.95)
    covered = (lower <= y[test]) & (y[test] <= upper)
    print(f"width {np.mean(upper - lower):.3f}, coverage {covered.mean():.1%}")
    return lower, upper


baseline = intervals(explainer.forecast(rows), y)

# %% [markdown]
# ## Step 1: learn the difficulty
#
# This step makes two changes to the judge. It predicts an angle in place of a cosine, and it learns the
# difficulty from data.
#
# **Predict the angle.** The {term}`cosine similarity` $y$ is awkward to predict. Good explanations crowd
# just below 1 and poor ones trail far behind, so the errors are lopsided. The angle between the fast and
# the true values, $\theta=\arccos y$, spreads the crowd out. Cosines of 0.999, 0.99 and 0.9 are angles
# of about 3°, 8° and 26°.
#
# So the judge predicts the angle, and we call its prediction $\hat\theta$. A calibration row's
# {term}`score <nonconformity score>` $\alpha_i$ is its error in the angle, divided by its difficulty
# $\delta_i$. Calibration finds $\alpha^*$ as usual, and a new row's angle gets the interval
# $\hat\theta \pm \alpha^*\delta$. Taking the cosine of both ends turns that into an interval for $y$:
#
# $$
# \begin{gathered}
# \alpha_i = |\theta_i-\hat\theta_i| \,/\, \delta_i, \\
# \cos(\hat\theta+\alpha^*\delta) \le y \le \cos(\hat\theta-\alpha^*\delta).
# \end{gathered}
# $$ (eq-13-angle)
#
# We first cut both ends to the possible angles, from 0 to $\pi$ (180°). In that range a larger angle
# always has a smaller cosine, so the larger angle gives the *lower* end. For the same reason, this
# interval holds $y$ exactly when the angle's interval holds $\theta$, and the guarantee carries over.
#
# **Learn the difficulty.** A difficulty should say how wrong $\hat\theta$ is likely to be. That is
# itself something to predict. So we train a second regressor, whose target is the size of the first
# one's error {cite:p}`lei2018`.
#
# Both regressors see the same `evidence` about a row: its features, the model's output, and its fast
# values, which we split into a direction and a length.

# %%
length = np.linalg.norm(fast, axis=1, keepdims=True)
direction = fast / length
evidence = np.column_stack([rows, direction, length, result.output])
angle = np.arccos(y[train])

# %% [markdown]
# The second regressor must learn from honest errors. As [Chapter 5](05_predicting_error.py) showed, a
# regressor's errors on its own training rows are too small. So we use *cross-validation*: cut the
# training rows into three parts, and predict each part with a regressor fitted on the other two.

# %%
from sklearn.model_selection import cross_val_predict
from xgboost import XGBRegressor

settings = dict(max_depth=3, learning_rate=0.1, n_jobs=1)
angle_regressor = XGBRegressor(**settings).fit(evidence[train], angle)
unseen = cross_val_predict(angle_regressor, evidence[train], angle, cv=3)

error_regressor = XGBRegressor(**settings, objective="reg:gamma")
error_regressor = error_regressor.fit(evidence[train], abs(angle - unseen))

# %% [markdown]
# The setting `reg:gamma` makes the second regressor's predictions positive, as a difficulty must be.
# The two regressors are our new judge. `angular=True` says that its forecast is of an angle, so that the
# intervals follow {eq}`eq-13-angle`.

# %%
forecast = Forecast(
    centre=angle_regressor.predict(evidence),
    difficulty=error_regressor.predict(evidence),
    angular=True,
)
by_hand = intervals(forecast, y)

# %% [markdown]
# The intervals are narrower than `baseline`'s, for the very same explanations. `cpshap` has this judge,
# with tuned settings, as the class `LearnedJudge`. The method that uses it is called `learned`. From
# here on we use that class, through a function that trains it on any evidence.

# %%
from cpshap.explainer.judges import LearnedJudge


def judged(evidence, y):
    judge = LearnedJudge.train(evidence[train], y[train])
    return intervals(judge(evidence), y)


learned = judged(evidence, y)

# %% [markdown]
# The figure shows where the width went. Each thin blue bar is one test row's interval, and each dot is
# a true similarity. In each panel, the rows are sorted by the middle of their interval.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
fig, axes = plt.subplots(1, 2, sharey=True)
panels = {"baseline": baseline, "learned": learned}
for ax, name in zip(axes, panels, strict=True):
    lower, upper = panels[name]
    order = np.argsort(lower + upper)
    ax.vlines(range(len(test)), lower[order], upper[order], COLOURS["interval"], lw=0.4)
    ax.plot(y[test][order], ".", color="black", markersize=2)
    ax.set(title=name, xlabel="Test rows, by interval")
axes[0].set(ylabel="Cosine similarity", ylim=(0, 1.02))
show(
    "fig-learned-intervals",
    caption="Two judges' intervals for the same explanations. `learned` gives wide intervals to the "
    "doubtful rows on its left, and very narrow ones to the good rows on its right. Cosines below "
    "0 are not shown.",
    alt="Two panels of intervals. On the left the band is about equally thick throughout. On the "
    "right it starts thick and tapers to a sliver.",
)

# %% [markdown]
# There is another well-known way to learn a width for each row, called *conformalised quantile
# regression* {cite:p}`romano2019`. It predicts a low and a high quantile of the target, and calibration
# then stretches or shrinks the band between them. Our method `cqr` does that for the angle, and we
# include it in the comparison below.
#
# ## Step 2: probe the model
#
# So far the judge has never checked an explanation against the {term}`black box`. Yet an explanation
# makes predictions about the model, and those are cheap to test.
#
# Take a {term}`coalition` $S$ and its complement $\bar S$, the features outside it. One model call gives
# the worth $v(S)$, and a second gives $v(\bar S)$. We call their difference the *contrast*. The true
# {term}`Shapley values <Shapley value>` $\phi_j$ predict the contrast: add the values inside $S$, and
# subtract those outside.
#
# $$
# v(S)-v(\bar S) \approx \sum_{j\in S}\phi_j-\sum_{j\in\bar S}\phi_j .
# $$ (eq-13-contrast)
#
# Why? If each feature adds a fixed amount to the output, that amount is its Shapley value, and the two
# sides are equal. Now let two features also have a joint effect, which appears only when both are
# present. Their Shapley values take half of it each.
#
# - If both features are in $S$, then $v(S)$ has the whole effect, and the first sum has both halves.
#   The same goes for $\bar S$ and the second sum.
# - If one is in $S$ and the other in $\bar S$, then neither worth has the effect, and the two halves
#   cancel.
#
# Either way, the two sides stay equal. Only joint effects of three or more features make them differ.
#
# A {term}`probe` is a small set of such *pairs*, each a coalition with its complement. We draw 16 pairs
# from the {term}`Shapley kernel`, and use the same ones for every row. That costs 32 model calls a row.
# We add one more pair, all the features against none. Its worths are the output and the
# {term}`base value`, which we know already.

# %%
from cpshap.coalitions import draw
from cpshap.game import masking_game

game = masking_game(model, splits.train, baseline=0.0)
d = rows.shape[1]
drawn = draw(d, 16, np.random.default_rng(0))
coalitions = np.vstack([drawn, np.ones(d, bool)])
contrasts = game(rows, coalitions) - game(rows, ~coalitions)  # rows by pairs

# %% [markdown]
# Next we ask what contrasts the fast values predict. `signs` has $+1$ for each feature inside a
# coalition and $-1$ for each outside, so a matrix product gives the right-hand side of
# {eq}`eq-13-contrast`.
#
# A row's *agreement* is the cosine between its predicted and its measured contrasts. A low agreement is
# a sign of a poor explanation, so we add it to the judge's evidence.

# %%
signs = np.where(coalitions, 1.0, -1.0)  # pairs by features
predicted = fast @ signs.T
agreement = cosine(predicted, contrasts)
probed = judged(np.column_stack([evidence, agreement]), y)

# %% [markdown]
# One more number has narrowed the intervals again. The method `probe` in `cpshap` works in this way, with
# a few more measures of how well the contrasts are predicted. Its explanations are still FastSHAP's.
#
# ## Step 3: improve the explanation
#
# If the probe shows that an explanation is wrong, why deliver it unchanged? Each pair gives one equation
# like {eq}`eq-13-contrast`, which the true values nearly satisfy. So we add a *correction* to the fast
# values, to make them fit those equations as well as possible, by least squares. If several corrections
# fit equally well, `lstsq` returns the smallest.
#
# The fast values already have the right sum, which is {term}`local accuracy`, so the correction must add
# up to zero. We get that by subtracting each pair's mean sign from its signs.

# %%
centred = signs - signs.mean(axis=1, keepdims=True)
unexplained = contrasts - predicted
correction = np.linalg.lstsq(centred, unexplained.T, rcond=1e-6)[0].T
better = fast + correction

y_better = cosine(better, true_values)
print(f"mean cosine {y[test].mean():.3f} before the correction")
print(f"mean cosine {y_better[test].mean():.3f} after it")

# %% [markdown]
# These are new explanations with new similarities, so they need a new judge and a new calibration. This
# judge also sees the corrected values, and their agreement with the probe.

# %%
new_agreement = cosine(better @ signs.T, contrasts)
corrected = judged(np.column_stack([evidence, better, new_agreement]), y_better)

# %% [markdown]
# Each of the three steps has narrowed the intervals, and the coverage has stayed near 95%. `cpshap` has
# two methods that use the probe to make the explanation, as this last step does.
#
# **`kernel` uses the probe alone.** It starts from an equal share for every feature, in place of
# FastSHAP's values, and makes the same correction. That is just {term}`KernelSHAP` on a tiny sample. It
# is a fair rival to any method that spends these model calls, because it shows what the calls give with
# no trained explainer.
#
# **{term}`best` learns how far to trust the probe.** So small a sample is noisy, and a full correction
# can spoil a good guess. `best` therefore trains a network, which makes a first guess from the row, the
# model's output and the probe. The network also says how much it doubts each feature's value, and the
# doubtful values are corrected most. The result keeps local accuracy and {term}`missingness`.
#
# This network learns from the training rows' reference values, an idea from FF-SHAP
# {cite:p}`alkhatib2023ffshap`. Those values cost nothing extra, since the judge needs them anyway. We
# hide a quarter of the training rows from the network, and train the judge on that quarter. The judge
# then sees the errors that the network makes on new rows.
#
# ## What each step gains
#
# We now compare the methods of `cpshap` on all the datasets, beside the paper's `baseline` and
# {term}`exp_prob`. What this build did not compute comes from the {term}`recorded run`.
#
# `learned`, `cqr` and `probe` only put a new judge on FastSHAP's explanations. `kernel` and `best` **change
# the explanations**, so their widths cannot be compared like for like with the paper's Table 1. As
# [Chapter 11](11_what_the_table_hides.py) advises, we read each width together with the mean cosine.
#
# The figure shows each method's *width ratio*: its width on a dataset, divided by `baseline`'s. Further
# left is narrower, and the scale is logarithmic.

# %% tags=["hide-input"]
from cpshap.experiment import record
from cpshap.report import paper, statistics

methods = ["baseline", "exp_prob", "learned", "cqr", "probe", "kernel", "best"]
runs = record.table("results")
widths = paper.like_table1(runs, methods)
ratios = widths.div(widths.baseline, axis=0)
fig, ax = plt.subplots(figsize=(6.4, 4.2))
for place, name in enumerate(methods):
    heights = place + np.linspace(-0.16, 0.16, len(ratios))
    ax.scatter(ratios[name], heights, 18, COLOURS[name], alpha=0.6, lw=0)
    ax.vlines(ratios[name].median(), place - 0.3, place + 0.3, color="black")
ax.axhspan(4.5, 6.5, color="#F2F2F2", zorder=0)
ax.set(xscale="log", xlabel="Width over baseline's", ylim=(6.5, -0.5))
ax.set_yticks(range(len(methods)), methods)
ax.xaxis.set_major_locator(plt.LogLocator(subs=[1, 3]))
ax.xaxis.set_major_formatter("{x:g}")
ax.minorticks_off()
show(
    "fig-steps",
    caption=f"Each method's width over `baseline`'s. Each dot is one of {len(ratios)} datasets, "
    "averaged over seeds, and each black bar is their median. Only the two shaded methods change "
    "the explanations.",
    alt="A dot plot with a line for each of seven methods. Widths fall from baseline to best, except for cqr's.",
)

# %% [markdown]
# The table adds what the widths do not show.
#
# - *Mean ratio* is the geometric mean of the width ratios, which a few unusual datasets can sway.
#   *Median ratio* is the black bar of the figure, and the better guide to a typical dataset.
# - *Worst tenth* is the coverage among the tenth of the test rows that the method explains worst. It is
#   the median over the datasets, in one seed of the recorded run.
# - *Coverage* is the mean coverage of all the test rows.
# - *Cosine* is the mean cosine between the method's explanations and the reference values.

# %% tags=["hide-input"]
worst_tenth = record.recorded("worst_tenth").groupby("method").coverage.median()
in_table = runs[runs.dataset.isin(widths.index)]
means = in_table.groupby("method")[["coverage", "mean_cosine"]].mean()
median_ratio = ratios.median()
gains = {
    "Mean ratio": statistics.width_ratios(widths),
    "Median ratio": median_ratio,
    "Worst tenth": worst_tenth,
    "Coverage": means.coverage,
    "Cosine": means.mean_cosine,
}
digits = {"Mean ratio": 2, "Median ratio": 2, "Cosine": 2}
table(pd.DataFrame(gains).loc[methods], digits)

# %% tags=["remove-input"]
say(
    "**A better judge narrows the intervals around the same explanations**, as `learned` and `probe` "
    f"show. `cqr`, with a median ratio of {median_ratio.cqr:.2f}, gains nothing on a typical dataset.\n\n"
    "**`kernel` is narrower, but not better.** Its mean cosine is "
    f"{means.mean_cosine.kernel:.2f}, against FastSHAP's {means.mean_cosine.baseline:.2f}. Its judge only "
    "knows more precisely how far from the truth its explanations are.\n\n"
    "**`best` is both narrower and better.** The two go together, because a cosine that stays near 1 has "
    "little room to vary.\n\n"
    f"**No method protects its worst rows.** In its worst tenth `best` covers {worst_tenth.best:.1%}, and "
    f"`baseline` {worst_tenth.baseline:.1%}. The misses still gather on the rows that you would most want to "
    "be warned about."
)

# %% [markdown]
# ## On trees, try TreeSHAP first
#
# All these black boxes are made of trees, so there is a rival that needs no training and no probe. It is
# the *rescaled* {term}`TreeSHAP` of [Chapter 3](03_approximating.py), which reads exact values for the
# log-odds off the trees, and scales them to the total that the probability's values must have.

# %% tags=["remove-input"]
explainers = record.recorded("explainers").pivot_table(
    ["mean_cosine", "below_0.9", "seconds_a_row"], "dataset", "explainer"
)
cosines = explainers["mean_cosine"]
poor = explainers["below_0.9"].mean()
seconds = explainers["seconds_a_row"]
n_ahead = (cosines.tree_shap > cosines.best).sum()
fit_seconds = record.recorded("timings").groupby("method").added_fit_seconds.median()
say(
    "**Rescaled TreeSHAP is nearly as good as `best`.** In one seed of the recorded run, its mean cosine "
    f"is {cosines.tree_shap.mean():.3f}, against {cosines.best.mean():.3f} for `best`, and it is ahead on "
    f"{n_ahead} of the {len(cosines)} datasets. On the median dataset it takes "
    f"{(seconds.tree_shap / seconds.best).median():.1f} times as long for a row as `best` does with its "
    "interval. And `best` must first be trained. That needs the training rows' reference values, and then "
    f"took a median of {fit_seconds.best:.0f} seconds.\n\n"
    "TreeSHAP gives no interval, but [Chapter 18](18_open_parts.py) shows how to put one around any "
    "explainer's values. So the main reason to prefer `best` on trees is that it leaves fewer poor "
    f"explanations: {poor.best:.1%} of its rows have a cosine below 0.9, against {poor.tree_shap:.1%} of "
    "TreeSHAP's."
)

# %% [markdown]
# ## Limits
#
# - We tuned the new methods, and did no such tuning for the paper's. The settings are the same for every
#   dataset. We chose them on eight of the datasets, using rows set aside from seed 0's training rows.
#   Other seeds split the rows differently, so some of those rows are test rows there. The new methods'
#   widths may therefore be slightly optimistic.
# - Every black box here is XGBoost, on tabular data, with one {term}`baseline row`. A probe tells less
#   about a model in which many features interact at once.
# - `probe`, `kernel` and `best` must call the model on masked rows whenever they explain a row. If you
#   cannot make those calls, use `learned`.
#
# ## Summary
#
# - `learned` predicts the angle, and learns the difficulty from its own errors. It needs no extra model
#   call.
# - `probe` spends a few model calls to test each explanation, and `best` uses the same calls to correct
#   it. On average `best` gives the best explanations and the narrowest intervals.
# - Narrower intervals do not protect the worst rows.
# - On trees, rescaled TreeSHAP comes close to `best` with no training.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-13-angle
# The interval for the angle reaches equally far to each side of $\hat\theta$. The interval for $y$ in
# {eq}`eq-13-angle` need not be centred on the predicted similarity, $\cos\hat\theta$. Can it reach
# further above that prediction than below it?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Only if the predicted similarity is negative. A positive one means that $\hat\theta$ is
# less than a right angle. The cosine curve is flat at an angle of 0, and steepest at a right angle. So a
# step from $\hat\theta$ towards larger angles lowers the cosine by more than the same step towards 0
# raises it, and the interval reaches further down than up. Beyond a right angle, the reverse is true.

# %% [markdown]
# :::{exercise}
# :label: ex-13-pairs
# Check {eq}`eq-13-contrast` on two toy models: one that multiplies two of Abalone's features, and one
# that multiplies three. Use `exact_values` from `cpshap.reference` for their Shapley values. How large is
# the gap between the two sides?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** With two features the gap is only rounding error. With three it is real, so even perfect
# values need not fit the probe. That is why we let a judge *learn* what an agreement says about the
# similarity, and do not take the agreement at face value.

# %% tags=["solution"]
from cpshap.reference import exact_values


def product_of_last(count):
    return lambda x: x.iloc[:, -count:].prod(axis=1)


some = splits.test[:50]
for count in (2, 3):
    toy = masking_game(product_of_last(count), rows, baseline=0.0)
    left_side = toy(some, coalitions) - toy(some, ~coalitions)
    right_side = exact_values(toy, some) @ signs.T
    print(f"{count} features: largest gap {abs(left_side - right_side).max():.6f}")

# %% [markdown]
# :::{exercise}
# :label: ex-13-calls
# Correct FastSHAP's values as in step 3, but with only the first 2, 4, 8 or 16 pairs. Then do the same
# from another start, which gives every feature an equal share of the same total. Compare the mean
# cosines on the test rows. When does starting from FastSHAP stop helping?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** It stops helping once the equations fix every value. That takes as many independent
# equations as there are features, counting the one for the values' sum. With fewer, many sets of values
# fit equally well, and we get the set that is nearest to the start.
#
# Notice also that more pairs are not always better. The equations hold only roughly, so fitting a few of
# them exactly can spoil a good start.

# %% tags=["solution"]
equal_shares = np.ones_like(fast) * fast.mean(axis=1, keepdims=True)


def cosine_after(start, n_pairs):
    unexplained = (contrasts - start @ signs.T)[:, :n_pairs]
    correction = np.linalg.lstsq(centred[:n_pairs], unexplained.T, rcond=1e-6)[0].T
    return cosine(start + correction, true_values)[test].mean()


print(f"Abalone has {d} features.")
for n_pairs in (2, 4, 8, 16):
    print(
        f"{n_pairs:2} pairs: from FastSHAP {cosine_after(fast, n_pairs):.3f}, "
        f"from equal shares {cosine_after(equal_shares, n_pairs):.3f}"
    )
