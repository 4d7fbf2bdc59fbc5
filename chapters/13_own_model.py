# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Use it on your own model
#
# Your table is probably not a tidy matrix of standardised numbers, and your model may not be
# XGBoost. What does it take to get fast explanations with a guarantee for *that*?
#
# Three calls. This chapter runs them on an untidy table and a neural network, where
# {term}`TreeSHAP` cannot help. You can read it without the earlier chapters. To follow along, run
# `pip install .` in a clone of the project, and paste the unfolded cells into a script.
#
# :::{admonition} Objectives
# :class: tip
# - Fit, calibrate and use a `ConformalExplainer` on a scikit-learn pipeline.
# - Choose what the values are compared with, and see how far that moves them.
# - Get the right reasons for each refusal by a credit model.
# - Say exactly what is promised.
#
# Time needed: about 35 minutes.
# :::

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.experiment import record
from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()

# %% [markdown]
# ## An untidy table
#
# In your own work this step is `pd.read_csv`. We start from the Abalone measurements
# {cite:p}`nash1994`, in millimetres and grams, and make them untidy on purpose. Sex becomes text,
# and length a whole number. We derive a category and a boolean from the weights. Then we blank one
# cell in twenty at random: the original has no gaps.

# %%
import numpy as np
import pandas as pd

from cpshap.datasets import load

abalone = load("abalone")
measured = ["Length", "Height", "Whole weight", "Shucked weight", "Shell weight"]
X = (200 * abalone.features[measured]).round(1)
X["Length"] = X["Length"].round().astype("Int64")
words = {"F": "female", "I": "infant", "M": "male"}
X["Sex"] = abalone.features["Sex"].map(words).astype(str)
grades = ["small", "medium", "large"]
X["Grade"] = pd.cut(X["Whole weight"], [0, 100, 200, np.inf], labels=grades)
X["Meaty"] = (X["Shucked weight"] > 0.45 * X["Whole weight"]).astype("boolean")
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)

# %% tags=["hide-input"]
first_rows = X.head(3).astype(object).T.add_prefix("Row ")
table(first_rows.assign(Type=X.dtypes.astype(str), Missing=X.isna().sum()), digits=1)

# %% [markdown]
# The table shows the first three rows on their side, with a dash for a missing cell.
#
# We need three sets of rows. The training rows teach the model and the explainer. The
# {term}`calibration rows` must be new to both. The test rows stand for the ones that you will want
# to explain. Only the model needs labels, which here say whether an abalone is young.

# %%
from sklearn.model_selection import train_test_split

young = pd.Series(abalone.target)
X_train, X_rest = train_test_split(X, train_size=0.6, random_state=0)
X_calibration, X_test = X_rest[:300], X_rest[300:500]

# %% [markdown]
# The model is an ordinary scikit-learn `Pipeline` {cite:p}`pedregosa2011`. It fills the gaps, scales
# the numbers, turns each category into columns of zeros and ones, and ends in a neural network.

# %%
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

preprocess = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["Sex", "Grade"]),
    remainder=make_pipeline(SimpleImputer(), StandardScaler()),
)
settings = dict(learning_rate_init=0.01, early_stopping=True, random_state=0)
network = MLPClassifier((16, 16), **settings)
model = make_pipeline(preprocess, network).fit(X_train, young[X_train.index])
print(f"accuracy {model.score(X_rest, young[X_rest.index]):.1%}")

# %% [markdown]
# ## Fit, calibrate, explain

# %%
from cpshap import ConformalExplainer

fit_rows = X_train[:600]
explainer = ConformalExplainer(model, confidence=0.95)
explainer.fit(fit_rows)
explainer.calibrate(X_calibration)
result = explainer.explain(X_test)

# %% [markdown]
# - `fit` chooses 100 of its rows as the {term}`background`: the rows that every explained row is
#   [compared with](#compared-with-what). It then computes the slow {term}`reference values` of the
#   training rows. From those it trains a fast explainer, and a {term}`judge` that predicts how close
#   each fast explanation is to the reference.
# - `calibrate` measures the judge's errors on new rows, as in [Chapter 6](06_conformal.py).
# - `explain` gives fast {term}`Shapley values <Shapley value>`, each row with an interval for its
#   {term}`cosine similarity` to the reference. A similarity of 1 means the same direction.
#
# The default method is `"best"`, the improved one of [Chapter 14](14_tighter.py). For the paper's,
# pass `method="baseline"` or another name from [Chapter 7](07_difficulty.py). For a slow model, pass
# `method="adaptive"`, which needs no training. The [API reference](../book/api.md) lists every option.
#
# A result prints as a table. There is one value for each of *your* columns, however many the
# pipeline makes from it. In front of them are the predicted similarity and the ends of its
# interval. The flag `recomputed` is true if the row was given its reference values instead of fast
# ones.

# %%
print(explainer.explain(X_test.head(3)))

# %% [markdown]
# The values explain the probability of the second class, here "young". They share out the gap
# between that probability and the {term}`base value`, which is the model's mean output over the
# background.

# %%
gaps = model.predict_proba(X_test)[:, 1] - result.base_value
print(f"largest mismatch {abs(result.values.sum(axis=1) - gaps).max():.0e}")

# %% [markdown]
# `result.to_frame()` gives the table under your index, ready to sort or join. `result.plot(row)`
# draws one row, chosen by position. We take the least trusted.

# %% tags=["hide-input"]
figure = result.plot(row=result.lower.argmin())
show(
    "fig-own-explanation",
    caption="The least trusted explanation among the test rows. Bars to the right push towards "
    "“young”. Below them are the predicted similarity (dot) and its interval.",
    alt="A bar chart of eight Shapley values, labelled with the row's cells, above an interval near 1.",
    figure=figure,
)

# %% [markdown]
# `to_shap` hands the values to the `shap` library, whose plots then work as usual. The next figure
# is `shap.plots.beeswarm(result.to_shap())`.

# %% tags=["hide-input"]
import shap

shap.plots.beeswarm(result.to_shap(), plot_size=(6.4, 3.8), show=False)
show(
    "fig-own-beeswarm",
    caption="Each dot is one row's value for one column, red where the cell is high and blue where it is low. Missing cells "
    "are grey, and a category's colour is its code.",
    alt="A beeswarm plot with one band of dots for each of the eight columns, widest at the top.",
)

# %% [markdown]
# ## Checking it
#
# `evaluate` pays for the reference values of some held-out rows and counts how often the intervals
# hold. Do this once before you rely on them, and again whenever the data may have changed.

# %%
report = explainer.evaluate(X_test)
print(report.round(4))

# %% tags=["remove-input"]
from scipy.stats import betabinom

from cpshap.conformal import conformal_rank

n, rank = len(X_calibration), conformal_rank(len(X_calibration), 0.95)
low, high = np.array(betabinom(len(X_test), rank, n + 1 - rank).interval(0.95)) / len(
    X_test
)
reading = (
    "Ours is inside that range, so it gives no cause for doubt."
    if low <= report["coverage"] <= high
    else "Ours is one of the others. Too high a figure costs only a little width; for one too "
    "low, check that both sets of rows come from the same source."
)
say(
    "The {term}`coverage` is the share of the test rows whose true similarity lies in its interval. "
    f"With so few rows, [chance alone](06_conformal.py#one-split-is-one-draw) puts it between "
    f"{low:.1%} and {high:.1%} in 19 splits out of 20. {reading} A small, smooth network on eight "
    "columns is an easy case, so measure your own."
)

# %% [markdown]
# ## Ask for a minimum similarity
#
# Often you want good explanations and no intervals to read. With `min_similarity`, the explainer
# keeps the fast values where it can. A doubtful row gets more model calls, step by step, and at
# worst the reference. One call is one row predicted.

# %%
from cpshap.similarity import cosine

delivered = explainer.explain(X_test, min_similarity=0.998)
true_values = explainer.reference(X_test)
for name, found in {"fast": result, "delivered": delivered}.items():
    below = np.mean(cosine(found.values, true_values) < 0.998)
    print(f"{name:9}  {below:5.1%} below, {found.calls.mean():5,.0f} calls a row")

# %% [markdown]
# The promise is that on average at most 5% of the delivered rows are below the threshold. So a
# row's `lower` is now at least the threshold, unless the result marks the row as `unsettled`.
# [Chapter 15](15_trust_or_recompute.py) and [Chapter 16](16_enough_calls.py) prove it.
#
# ## Compared with what?
#
# A model cannot leave a feature out, so something must stand in for it. The paper takes one
# {term}`baseline row`, the mean. Users of `shap` take a {term}`background` of $B$ rows. Each
# background row $b$ in turn fills in the features outside the {term}`coalition` $S$, and the
# model's outputs are averaged:
#
# $$
# v(S) = \frac{1}{B} \sum_{b} f(x_S, b_{\bar S}).
# $$ (eq-13-background)
#
# This $v$ is the *game* that Shapley values share out. Each choice of stand-ins makes a different
# game with its own true values, and the intervals are about the game that you chose. One row can
# mislead: a feature that equals the baseline's gets exactly zero, however much the model leans on
# it. The whole table would be the natural background, but every coalition costs one model call for
# each background row.
#
# So the default is 100 of the rows given to `fit`. A random 100 can easily miss the few rows that
# the model scores highly, so `fit` chooses them. It lets each row (of up to 4,000) fill in the same
# 256 partly hidden rows, and notes the model's outputs. Then it swaps rows in and out of the
# background, until those outputs have nearly the same averages over the 100 as over all the rows.
# {cite:t}`baniecki2025` also choose a background instead of sampling it, by matching the table's
# distribution.
#
# The chosen rows are in `explainer.background_`. Their mean output, the base value, should be
# close to that of all the rows.

# %%
for name, rows in {"background": explainer.background_, "all": fit_rows}.items():
    mean_output = model.predict_proba(rows)[:, 1].mean()
    print(f"{name:10} {len(rows)} rows, mean output {mean_output:.3f}")

# %% [markdown]
# To choose for yourself, pass `background=rows`, or `baseline="mean"` for the paper's game. How far
# does the choice move the values? `shapley_values` computes the reference with no training. It has
# no `fit` to take a background from, so you must give it one. We take the values over all 600 rows
# as the truth, and measure three cheaper choices against them. Exact values over 600 rows would be
# slow, so `reference_coalitions=64` estimates them from 64 coalitions for each background row.

# %%
from cpshap import shapley_values

some = X_test[:40]
over_all = shapley_values(model, some, background=fit_rows, reference_coalitions=64)
at_random = fit_rows.sample(100, random_state=0)
paper = ConformalExplainer(model, method="adaptive", baseline="mean").fit(fit_rows)
choices = {
    "The mean row": paper.reference(some),
    "100 rows at random": shapley_values(model, some, background=at_random),
    "The default": true_values[:40],
}

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6.4, 2.6))
jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(some))
for height, values in enumerate(choices.values()):
    ax.plot(
        1 - cosine(values, over_all),
        height + jitter,
        "o",
        color=COLOURS["reference"],
        alpha=0.5,
    )
ax.set_yticks(range(len(choices)), choices)
ax.invert_yaxis()
ax.set(xscale="log", xlabel="1 − cosine to the values over all 600 rows")
show(
    "fig-own-backgrounds",
    caption="Each dot is one test row's true values under one choice of stand-ins. Further left is "
    "closer to its values over the whole table, on a logarithmic scale. No interval covers this "
    "gap, because it comes from the choice of game.",
    alt="Three bands of dots. Those for the mean row lie furthest to the right.",
)

# %% tags=["remove-input"]
means = [cosine(values, over_all).mean() for values in choices.values()]
recorded = record.recorded("benchmark_stand_ins")
recorded = recorded.pivot_table("value", "dataset", "measure")
by_dataset = recorded.drop(["mean", "lowest"])
say(
    f"From top to bottom, the mean cosines here are {means[0]:.3f}, {means[1]:.3f} and "
    f"{means[2]:.3f}. Abalone is an easy case, since both classes are common. The next table is "
    f"**recorded** by `make benchmark`, with XGBoost on {len(by_dataset)} datasets, among them three "
    "whose second class is rare. It gives the mean cosine to the values over all the training rows: "
    "first averaged over the datasets, and then on the dataset where that choice does worst. Each "
    "choice of 100 rows was made with five seeds."
)
labels = {
    "the mean row": "The mean row",
    "100 rows at random": "100 rows at random",
    "the default": "The default",
}
summary = recorded.loc[["mean", "lowest"], list(labels)].rename(columns=labels).T
table(
    summary.set_axis(["Average", "Worst dataset"], axis=1).rename_axis(None), digits=3
)
hardest = by_dataset["the default"].idxmin()
fast = record.recorded("benchmark_default")
say(
    f"The default does worst on `{hardest}`, where its poorest seed reaches "
    f"{by_dataset['the default, worst seed'][hardest]:.3f}. If a class is rarer than one row in a "
    "hundred, no 100 rows can hold their fair share of it, and a larger `background=` is worth its "
    "calls.\n\n"
    "The table compares reference values. The default's *fast* values are one more step away, and "
    f"that step is what the intervals are about. On {fast.dataset.nunique() - 1} of those datasets, "
    "with XGBoost, a forest and a network, their recorded mean cosine to their own reference is "
    f"{fast.set_index('dataset').value['mean']:.3f}."
)

# %% [markdown]
# ## Reasons for a refusal
#
# A lender tells each declined applicant the four main reasons. These are the four largest values
# that *raise* the risk. `similarity="top4"` ranks by size, and would list a point in the
# applicant's favour. `"positive4"` scores 1 when the four largest positive values name the right
# features, so we will ask for `min_similarity=1`.
# We make up a lender with 14 columns.

# %%
from xgboost import XGBClassifier

rng = np.random.default_rng(0)
people = pd.DataFrame(rng.normal(size=(4400, 14))).add_prefix("item")
risk = people @ np.linspace(1, 0.2, 14) + people.item0 * people.item1 - 2
lender = XGBClassifier(n_estimators=50, max_depth=3)
lender.fit(people[:2000], rng.logistic(size=2000) < risk[:2000])
decision = np.where(lender.predict(people), "declined", "accepted")

# %% [markdown]
# The guarantee is an average over rows, and a rare group can fall short of it. With `groups`, it
# holds within each. Here the group is the model's own decision.

# %%
reasons = ConformalExplainer(lender, similarity="positive4").fit(people[:600])
reasons.calibrate(people[2000:3200], groups=decision[2000:3200])
declined = people[3200:][decision[3200:] == "declined"]
labels = ["declined"] * len(declined)
letters = reasons.explain(declined, min_similarity=1, groups=labels)
print(letters.to_frame()[people.columns].iloc[0].nlargest(4).round(3))

# %% tags=["remove-input"]
from cpshap.reference import exact_values
from cpshap.similarity import same_reasons

exact = exact_values(reasons.game_, declined)
fast = reasons.explain(declined, groups=labels)
wrong = {
    name: np.mean(same_reasons(values, exact, 4) < 1)
    for name, values in {
        "fast": fast.values,
        "delivered": letters.values,
        "settled": reasons.reference(declined),
    }.items()
}
by_size = np.take_along_axis(exact, np.argsort(-abs(exact))[:, :4], axis=1)
say(
    f"We checked the {len(declined)} declined applicants against every coalition. `top4` would give "
    f"{(by_size < 0).any(axis=1).mean():.0%} of them a favourable item as a reason. The fast values "
    f"have the wrong set for {wrong['fast']:.0%}, and the delivered ones for "
    f"{wrong['delivered']:.1%}. The promise of 5% is an average, so one split can land a few points "
    "to either side.\n\n"
    "Above 12 columns the reference is itself a sample. Where the fourth and fifth reasons nearly "
    f"tie it can be wrong too: unrefined, it names a wrong set for {wrong['settled']:.1%}. So "
    f"`explain` refines the sample until its errors are too small to change the set. It recomputed {letters.recomputed.mean():.0%} "
    f"of the rows, and {letters.exact.mean():.0%} of the rows needed exact values. With more columns, "
    "those are out of reach, and a tie that cannot be settled is marked in `letters.unsettled`."
)

# %% [markdown]
# ## Saving and loading
#
# `save` writes one file, without pickle and without your model. The background is made of real
# rows, which may be people's, so the file leaves your table out too: it holds no cell of it. You give
# `load` the model and the rows of `fit` again, and it refuses either if it has changed.

# %%
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:
    explainer.save(f"{folder}/abalone.npz")
    loaded = ConformalExplainer.load(f"{folder}/abalone.npz", model, rows=fit_rows)
print("same intervals:", np.array_equal(loaded.explain(X_test).lower, result.lower))

# %% [markdown]
# Keep those rows in a format that loses nothing, such as Parquet. If it is safe to store them,
# `save(path, with_rows=True)` writes one that needs no `rows=`. Guard it as you would the table
# itself. A pickle of the explainer holds the rows too.
#
# ## Other kinds of model
#
# The three calls stay the same, with pandas, Polars, Arrow, NumPy or torch rows.
#
# | Your model | What to pass | What is explained |
# |---|---|---|
# | A classifier with two classes | The model | The second class's probability |
# | A classifier with more | Also `target_class=`, a class or `"predicted"` | That class's probability |
# | A regressor | The model | Its prediction |
# | Anything else, such as a torch network | A function from rows to numbers | Its output |
#
# A function receives rows in the form that you gave to `fit`. Each of the three steps also gives the
# model your untouched rows, and compares its outputs with the ones being explained. If they differ, say because
# a column's type has changed, you get an error that names the cause.
#
# Training pays only when you will
# explain more rows than you fitted on: [Chapter 12](12_cost.py) compares the alternatives. To keep
# an explainer that you already use, see [Chapter 21](21_open_parts.py).
#
# ## What is promised
#
# :::{admonition} The guarantee
# :class: important
# If a new row is exchangeable with the calibration rows, then with probability at least
# `confidence` its interval holds the similarity between its fast values and its reference values,
# for this model and this background.
# :::
#
# That is the coverage theorem ({prf:ref}`thm-coverage`), and every part of it matters.
#
# - **Exchangeable.** New rows must come from the same source as the calibration rows, with nothing
#   to set them apart. Drift breaks {term}`exchangeability`, and nothing warns you of it.
# - **With probability.** It is an average over new rows and over calibration sets. It is no
#   promise about one row, or about a group that you did not name.
# - **Similarity.** It is about the explanation as a whole, not about any one feature's value. The
#   cosine ignores scale; [Chapter 17](17_similarities.py) has other measures.
# - **Reference values.** Beyond 12 features they are a sample. `explain` allows for its error, so
#   that the guarantee is about the true values. That allowance is
#   [checked, and not proved](16_enough_calls.py#when-the-reference-is-a-sample).
# - **This model and this background.** Change either, and you must fit and calibrate again. The
#   values describe the model, not causes in the world.
#
# ## Limits
#
# - A table may have at most 512 columns, and must be dense.
# - The model's output for a row must depend on that row's cells alone. Turn off dropout, and move
#   anything that it reads from the index into a column.
# - It must accept masked rows, which mix cells that may never occur together, such as a "small"
#   grade with a large weight. A missing cell is not a masked one: it reaches the model as missing.
# - A confidence of 95% needs at least 19 calibration rows, and several hundred for steady coverage.
# - `calibrate` refuses rows that were given to `fit`, but a small overlap goes unnoticed. It cannot
#   know which other rows your model was trained on.
#
# ## Summary
#
# - `fit`, `calibrate` and `explain` work on your own columns and types, through any pipeline.
# - `evaluate` checks the intervals, and `min_similarity` turns them into a decision.
# - The background decides what the true values are. The promise is about those.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-13-reuse
# Rows are scarce, and a colleague suggests calibrating on the training rows. What would go wrong?
# Try it.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The explainer and the judge do better on rows that they were trained on, so the
# intervals would be too narrow. The explainer recognises the rows and refuses.

# %% tags=["solution"]
try:
    explainer.calibrate(X_train[:300])
except ValueError as refusal:
    print(str(refusal).replace(". ", ".\n"))

# %% [markdown]
# :::{exercise}
# :label: ex-13-shift
# A faulty instrument starts to lose half of all cells. Blank that share of `X_rest[500:700]` at
# random, and call the DataFrame `faulty`. Does the coverage of `loaded` survive on its last 100 rows? Repair
# `loaded` without calling `fit`. Store what `evaluate` then returns for those rows, or just its
# coverage, in `after`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Nothing is promised, because the new rows are not exchangeable with the calibration
# rows. Calibrating on other rows with the same fault restores the guarantee.

# %% tags=["solution"]
lost = np.random.default_rng(1).random((200, X.shape[1])) < 1 / 2
faulty = X_rest[500:700].mask(lost)
before = loaded.evaluate(faulty[100:])
after = loaded.calibrate(faulty[:100]).evaluate(faulty[100:])
print(pd.DataFrame({"before": before, "after": after}).round(4))

# %% tags=["check", "hide-input"]
from cpshap.report.checks import Unreadable, check, equals, shares


def faulty_rows():
    if np.shape(faulty) != (200, X.shape[1]):
        raise Unreadable(
            "`faulty` should be a table of 200 rows, with the columns of `X`."
        )
    return pd.DataFrame(faulty, columns=X.columns)


def reported():
    has_coverage = hasattr(after, "keys") and "coverage" in after.keys()
    return shares(after["coverage"] if has_coverage else after, "after")


def share_among_calibration_rows(rows):
    centres = loaded.forecast(rows).centre
    return np.isin(centres, loaded.calibration_.forecast.centre).mean()


check(
    {
        "Blank about half of the cells.": lambda: (
            0.4 < faulty_rows().isna().mean(axis=None) < 0.65
        ),
        "Calibrate `loaded` on rows with the same fault.": lambda: (
            share_among_calibration_rows(faulty_rows()) > 0.09
        ),
        "Calibrate on other rows than those that you evaluate.": lambda: (
            share_among_calibration_rows(faulty_rows()[100:]) < 0.5
        ),
        "Evaluate the last 100 rows after calibrating.": lambda: equals(
            reported(), loaded.evaluate(faulty_rows()[100:])["coverage"]
        ),
    },
    confirmed="The calibration rows share the fault, so the guarantee holds again.",
)
