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
# XGBoost. What does it take to get explanations with a guarantee for *that*? One line:
# `cpshap.explain(model, X, background=rows)`.
#
# This chapter runs it on an untidy table and a neural network, where {term}`TreeSHAP` cannot help.
# Then it turns to rows that arrive one by one. You can read it without the earlier chapters. To follow
# along, run `pip install .` in a clone of the project, and paste the unfolded cells into a script.
#
# :::{admonition} Objectives
# :class: tip
# In about 40 minutes, you will learn to:
#
# - explain a batch of rows of a scikit-learn pipeline, within a budget of model calls;
# - fit, calibrate and check a `ConformalExplainer`, for rows that come later;
# - get the right reasons for each refusal by a credit model;
# - say exactly what is promised.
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
# We train the model on some of the rows, whose labels say whether an abalone is young. Another 320
# are the batch that we want to explain.

# %%
from sklearn.model_selection import train_test_split

young = pd.Series(abalone.target)
X_train, X_rest = train_test_split(X, train_size=0.6, random_state=0)
batch = X_rest[-320:]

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
# ## One call
#
# A {term}`Shapley value` says how far one column pushed a row's prediction, compared with some other
# rows. Those are the {term}`background`, and 100 of the model's training rows are a usual choice.

# %%
import cpshap

background = X_train[:100]
result = cpshap.explain(model, batch, background=background)
print(result)

# %% [markdown]
# The true Shapley values would take very many {term}`model calls <model call>`. That is our unit of cost:
# one row that the model predicts. So
# `explain` estimates the values, and makes a promise about the estimates. Read it in the printed lines above
# the table: on average, at most 5% of these rows have a {term}`cosine similarity` to their true values
# below 0.95. A similarity of 1 means that the two give the columns the same shares.
#
# To keep that promise, `explain` *audits* the batch. It draws some rows at random, computes precise
# values for them, and so learns how many calls the other rows need. You need no held-out rows, and it
# does not matter where the batch came from. [Chapter 15](15_one_call.py) has the method. A batch of
# fewer than 74 rows is too small to repay an audit, so all its rows get precise values. The promise is
# then an estimate, and the printed result says so.
#
# *Precise* values are still a sample, but one whose own errors are too small to break the promise. The
# book also calls them {term}`reference values`.
#
# The table has one value for each of *your* columns, however many the pipeline makes from it. Four
# columns stand in front of them:
#
# - `similarity` is the predicted similarity to the true values;
# - `lower` and `upper` are the ends of an interval that holds the real similarity for 95% of rows.
#   `lower` is the promised 0.95, or higher when the audit finds that the other rows are far better than
#   that, as it does here;
# - `recomputed` is true for a row that was given precise values, as the audited rows are. Such a row is
#   sampled only until it can vouch for 0.95, so its `lower` is just that, however good its values are.
#
# The values explain the probability of the second class, here "young". They share out the gap
# between that probability and the {term}`base value`, here the model's mean output over the background.

# %%
gaps = model.predict_proba(batch)[:, 1] - result.base_value
print(f"largest mismatch {abs(result.values.sum(axis=1) - gaps).max():.0e}")

# %% [markdown]
# `result.to_frame()` gives the table under your index, ready to sort or join. `result.plot(row)`
# draws one row, chosen by position. We take the one with the lowest predicted similarity.
#
# The plot also shows `result.errors`, an {term}`error bar` for each value. For 95% of rows, all the
# true values lie within their bars. They are cautious, and a higher `min_similarity` shortens them.
# [Chapter 16](16_error_bars.py) explains them.

# %% tags=["hide-input"]
figure = result.plot(row=result.similarity.argmin())
show(
    "fig-own-explanation",
    caption="The least trusted explanation in the batch. Orange bars push towards "
    "“young” and blue ones away, and the thin black lines are their error bars. A bar is hatched if its "
    "error bar crosses zero. Below them are the predicted similarity (dot) and its interval.",
    alt="A bar chart of eight Shapley values, labelled with the row's cells, above an interval that ends at 1.",
    figure=figure,
)

# %% [markdown]
# Which columns matter most over the whole batch? `result.importance()` gives each column's mean
# absolute value, with a 95% interval for what the true values would give.

# %%
importance = result.importance()
print(importance.round(3))

# %% tags=["hide-input"]
figure, axes = plt.subplots(figsize=(6.4, 3.4))
reach = abs(importance[["lower", "upper"]].T - importance["mean"])
axes.barh(importance.index, importance["mean"], xerr=reach, color=COLOURS["interval"])
axes.invert_yaxis()
axes.set_xlabel("Mean absolute Shapley value")
show(
    "fig-own-importance",
    caption="Each column's importance over the batch. The thin black lines are the intervals.",
    alt="A bar chart of the eight columns, longest first, each with a short interval at its end.",
    figure=figure,
)

# %% [markdown]
# A plain mean of `abs(result.values)` could be off, because the estimates may overrate one column in every
# row. The audited rows show by how much, and that corrects the whole batch's mean, an idea called
# *prediction-powered inference* {cite:p}`angelopoulos2023prediction`. Each interval is for one column by
# itself. With no audit there is no correction, and the table's heading calls the interval an estimate.
#
# `to_shap` hands the values to the `shap` library, whose plots then work as usual:
# `shap.plots.beeswarm(result.to_shap())`.
#
# ## A stricter promise, and a budget
#
# `min_similarity` sets the threshold, and `confidence` the share of rows that must reach it. By default
# the promise holds on average over the audit's draw. With `assurance=0.9` it holds for this very batch
# in at least nine draws out of ten.
#
# With eight columns we can afford the exact values of 50 rows, from `shapley_values`, and check.

# %%
from cpshap.similarity import cosine

strict = cpshap.explain(
    model, batch, background=background, min_similarity=0.999, assurance=0.9
)
true_values = cpshap.shapley_values(model, batch[:50], background=background)
for name, found in {"default": result, "strict": strict}.items():
    worst = cosine(found.values[:50], true_values).min()
    bar = found.errors.mean()
    print(
        f"{name:8} worst {worst:.4f}  mean bar {bar:.3f}  calls {found.total_calls:,}"
    )

# %% [markdown]
# This model is easy to imitate, so the default's values are far better than the 0.95 that it promised. The extra calls mostly
# buy the *knowledge* of that: a stricter promise, and shorter error bars.
#
# If your model is slow or paid by the call, three more things matter.
#
# - **`max_calls`** is never exceeded. If it is too few for the promise, you get a warning as soon as
#   that is known. You still get values. The rows that fell short are marked in `result.unsettled`, and
#   their `lower` says what can still be claimed.
# - **`batch_size`** is the most rows that the model is sent at once. The default is 4,096.
# - **`cache="calls.cache"`** keeps the model's outputs in that file as they arrive. If the model raises
#   an error, or Python is stopped, repeat the call. It checks that the model is the same, and then pays
#   only for what is missing.
#
# [Chapter 19](19_cost.py) says what to expect the bill to be.
#
# ## Several columns as one player
#
# So far each column has been a {term}`player`: it gets a value of its own. To find that value,
# the column is sometimes kept and sometimes *masked*, which means replaced by a background row's cell.
# Doing so for each column by itself does not suit columns that belong together. Five of ours are about weight, and masking
# them apart asks the model about a "small" abalone with a heavy shell. One-hot columns are a worse
# case: masked apart, they describe an abalone that is both male and female, or neither.
#
# `players=` names columns to keep or mask together. The named players come first in the result, and
# every other column stays a player of its own.

# %%
weights = ["Whole weight", "Shucked weight", "Shell weight", "Grade", "Meaty"]
players = {"Weight": weights}
grouped = cpshap.shapley_values(
    model, batch[:50], background=background, players=players
)
print(grouped.shape)

# %% [markdown]
# The four players are Weight, Length, Height and Sex. `cpshap.explain` takes the same option, and so does the `ConformalExplainer` of the next section.
#
# Could we not just add up the five columns' values? That answers another question. Take a model that
# says 1 only if three columns are all kept. As three players they get a third each, so two of them
# add up to two thirds. But if those two are one player, the game has two equal players, and each gets a
# half. Here is the same comparison on our model, with exact values on both sides.

# %%
summed = pd.DataFrame(true_values, columns=X.columns)[weights].sum(axis=1)
gap = abs(grouped[:, 0] - summed)
print(f"The weight's value is {abs(grouped[:, 0]).mean():.3f} in size, on average.")
print(f"The sum is off by {gap.mean():.3f} on average, and by {gap.max():.3f} at most.")

# %% [markdown]
# The group's value would equal the sum if the weights did not interact with the other columns. Here they
# do, and a joint effect is split equally among the players in it. As separate columns the weights take several of
# those shares, and as one player they take one.
#
# ## Rows that arrive one by one
#
# An audit needs the whole batch at hand. A service that explains each customer as they come must
# prepare in advance instead, with a `ConformalExplainer`. It takes three steps, each with rows of its
# own.
#
# 1. `fit` learns to give fast values, from rows like those to come. The model's training rows will do.
# 2. `calibrate` compares the fast values with slow {term}`reference values`, as in
#    [Chapter 6](06_conformal.py). Its {term}`calibration rows` must be new to the model and to `fit`.
# 3. `explain` gives any later row its fast values, with an interval for their similarity.

# %%
from cpshap import ConformalExplainer

fit_rows = X_train[:600]
X_calibration = X_rest[:150]
X_test = X_rest[150:250]
explainer = ConformalExplainer(model, confidence=0.95)
explainer.fit(fit_rows)
explainer.calibrate(X_calibration)
print(explainer.explain(X_test.head(3)))

# %% [markdown]
# The printed lines name the method that the default, `method="auto"`, chose. Their count of model
# calls includes 128 that check whether the model has changed. For a model that `cpshap` can only call,
# the method is `"surrogate"`, which trains a small model to imitate yours ([Chapter 15](15_one_call.py)). For a
# tree model such as XGBoost, whose splits it can read directly, the method is `"best"`, from
# [Chapter 13](13_tighter.py). For the method of {cite:t}`alkhatib2024`, which this book
# reproduces, pass `method="baseline"` or another name from
# [Chapter 7](07_difficulty.py). The [API reference](../book/api.md) lists every option.
#
# Here too you may ask for a `min_similarity`. The explainer then keeps the fast values where it can,
# and gives a doubtful row more model calls, step by step. [Chapter 14](14_when_to_stop.py)
# proves that on average at most 5% of rows end below the threshold.
#
# Our fast values are good already, so we ask for a strict 0.9995. By default, the reference values
# of `calibrate` are only precise enough for thresholds up to about 0.99, so we calibrate again.

# %%
explainer.calibrate(X_calibration, min_similarity=0.9995)
delivered = explainer.explain(X_test, min_similarity=0.9995)
spread = np.percentile(delivered.calls, [0, 50, 100]).astype(int)
print("Least, median and most calls:", spread)

# %% [markdown]
# ### Checking it
#
# This promise rests on an assumption: that later rows come from the same source as the calibration
# rows. `evaluate` tests that. It pays for the reference values of some recent rows, and counts how often
# the promise held. Run it before you rely on the explainer, and again whenever the data may have
# changed.

# %%
report = explainer.evaluate(X_test, min_similarity=0.9995)
print(report[["share_below", "mean_calls", "p_value", "holds"]].round(3))

# %% tags=["remove-input"]
reading = (
    "Our p-value is above 1%, so `holds` is 1: there is no sign that the promise is broken."
    if report["holds"]
    else "Our p-value is that low, so `holds` is 0. Both sets of rows came from one source, so this is a false alarm."
)
say(
    f"Of the {len(X_test)} rows, {report['share_below']:.1%} are below the threshold. Up to 5% is allowed, "
    "and one sample can exceed that [by chance](06_conformal.py#one-split-is-one-draw). "
    "`p_value` is the chance of so many failures, or more, if the rows are like the calibration "
    f"rows. The verdict is against the promise if that chance is 1% or less. {reading}"
)

# %% [markdown]
# If the verdict goes against you, call `calibrate` on those same rows, with `min_similarity=0.9995` as here.
# An explainer that was made with `cache=` then finds the calls that `evaluate` paid for. Without `min_similarity`, `evaluate` checks the intervals, and its `coverage` is the
# share of rows whose interval holds the true similarity.
#
# ## Compared with what?
#
# A model cannot leave a feature out, so something must stand in for it. The paper takes one
# {term}`baseline row`, the mean. Users of `shap` take a {term}`background` of $m$ rows. Each
# background row $b$ in turn fills in the features outside the {term}`coalition` $S$, and the
# outputs of the model $B$ are averaged:
#
# $$
# v(S) = \frac{1}{m} \sum_{b} B(x_S, b_{\bar S}).
# $$ (eq-12-background)
#
# This $v$ is the *game* that Shapley values share out. Each choice of stand-ins makes a different
# game with its own true values, and the intervals are about the game that you chose. A single baseline
# row can mislead: a feature that equals the baseline's gets exactly zero, however much the model leans on
# it. The whole table would be the natural background, but every coalition costs one model call for
# each background row.
#
# We gave `cpshap.explain` 100 training rows, which the split had shuffled. A random 100 can miss the few
# rows that the model scores highly. So a `ConformalExplainer` that is given no `background=` *chooses* 100
# of the rows of `fit`, such that their average outputs on masked rows match those of all the rows.
# ({cite:t}`baniecki2025` also choose a background, by matching the table's distribution.) They are in
# `explainer.background_`. For the paper's game, pass `baseline="mean"` in place of a background.

# %% tags=["remove-input"]
recorded = record.recorded("benchmark_stand_ins")
recorded = recorded.pivot_table("value", "dataset", "measure")
say(
    "How far does the choice move the values? The table gives their mean cosine to the values over all "
    f"the training rows. It is **recorded** by `make benchmark`, with XGBoost on {len(recorded) - 2} "
    "datasets, among them three whose second class is rare, and five seeds for each choice of 100 rows."
)
labels = {
    "the mean row": "The mean row",
    "100 rows at random": "100 rows at random",
    "the default": "100 chosen by fit",
}
summary = recorded.loc[["mean", "lowest"], list(labels)].rename(columns=labels).T
table(
    summary.set_axis(["Average", "Worst dataset"], axis=1).rename_axis(None), digits=3
)

# %% [markdown]
# No interval covers this gap, because it comes from the choice of game. If a class is rarer than one row in a
# hundred, no 100 rows can hold their fair share of it, and a larger `background=` is worth its calls.
#
# ## Reasons for a refusal
#
# A lender tells each declined applicant the four main reasons. These are the four largest values
# that *raise* the risk. Our promise need not be about the cosine: `similarity=` picks another measure.
# `"positive4"` scores 1 when the four largest positive values name the right
# features, in any order, so we will ask for `min_similarity=1`. If your model's output is the chance of approval, use
# `"negative4"`. The same call serves a single applicant.
#
# This is cheap for trees that `cpshap` can read. For a black box it can take
# [hundreds of thousands of calls a row](19_cost.py#what-will-my-job-cost). Set `max_calls` to what you can
# afford, and expect more `unsettled` rows the lower it is.
#
# We make up a lender with 14 columns, and take the applicants whom it declines.

# %%
from xgboost import XGBClassifier

rng = np.random.default_rng(0)
people = pd.DataFrame(rng.normal(size=(3200, 14))).add_prefix("item")
risk = people @ np.linspace(1, 0.2, 14) + people.item0 * people.item1 - 2
lender = XGBClassifier(n_estimators=50, max_depth=3)
lender.fit(people[:2000], rng.logistic(size=2000) < risk[:2000])
declined = people[2000:][lender.predict(people[2000:]) == 1]

# %% [markdown]
# The background is a sample of all the applicants. The declined ones would be a poor choice, since
# they would be compared only with each other. We keep the letters that are not `unsettled`, and print the
# first one's reasons. An applicant may have fewer than four positive values.

# %%
letters = cpshap.explain(
    lender, declined, background=people[:100], similarity="positive4", min_similarity=1
)
ready = letters[~letters.unsettled]
first = ready.to_frame()[people.columns].iloc[0]
print(first[first > 0].nlargest(4).round(3))

# %% [markdown]
# This model's trees can be read directly, which makes precise values quick. So `explain` makes no
# audit, and samples each row until its errors are too small to change the set of reasons. To check the
# letters, we compute the exact values from all 16,384 coalitions.

# %%
from cpshap.game import masking_game
from cpshap.reference import exact_values
from cpshap.similarity import same_reasons

game = masking_game(lender, people, background=people[:100])
exact = exact_values(game, declined)
is_wrong = same_reasons(letters.values, exact, k=4) < 1
print(f"{is_wrong.sum()} of {len(declined)} letters have a wrong set of reasons")

# %% tags=["remove-input"]
by_size = np.take_along_axis(exact, np.argsort(-abs(exact))[:, :4], axis=1)
say(
    f"Ranking by size, as the similarity `top4` does, would have given {(by_size < 0).any(axis=1).mean():.0%} of these "
    "applicants a point in their favour as a reason.\n\n"
    "Where the fourth and fifth reasons nearly tie, a sample cannot tell them apart. That is why "
    f"{letters.exact.sum()} of the rows were given exact values. With more columns those are out "
    "of reach, and a tie that cannot be settled is marked in `letters.unsettled`."
)

# %% [markdown]
# A promise about a whole batch may still fail a small part of it, such as the applicants of one
# region. Pass `groups=`, one label a row, and it holds within each group.
#
# ## Saving and loading
#
# A `ConformalExplainer` is worth keeping. `save` writes one file, without pickle and without your model. The background is made of real
# rows, which may be people's, so the file leaves your table out too: it holds no cell of it. You give
# `load` the model and the rows of `fit` again, and it refuses either if it has changed.

# %%
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:
    explainer.save(f"{folder}/abalone.npz")
    loaded = ConformalExplainer.load(f"{folder}/abalone.npz", model, rows=fit_rows)
again = loaded.explain(X_test[:20], min_similarity=0.9995)
print("same values:", np.allclose(again.values, delivered.values[:20]))

# %% [markdown]
# Keep those rows in a format that loses nothing, such as Parquet. If it is safe to store them,
# `save(path, with_rows=True)` writes a file that includes the rows. Guard it as you would the table
# itself. A pickle of the explainer holds the rows too.
#
# ## Other kinds of model
#
# Your code stays the same, with pandas, Polars, Arrow, NumPy or torch rows.
#
# | Your model | What to pass | What is explained |
# |---|---|---|
# | A classifier with two classes | The model | The second class's probability, or its `decision_function` if it has none |
# | A classifier with more | Also `target_class=`, a class or `"predicted"` | That class's probability |
# | A regressor | The model | Its prediction |
# | Anything else, such as a torch network | A function from rows to numbers | Its output |
#
# `cpshap` reads the trees of XGBoost, LightGBM and scikit-learn on numeric columns, and then needs almost no calls.
# Inside a pipeline, the same trees are a black box.
#
# A function receives rows in the form in which you gave them. `cpshap` also gives the model your
# untouched rows, and compares its outputs with the ones being explained. If they differ, say because
# a column's type has changed, you get an error that names the cause.
#
# For images and texts, see [Chapter 17](17_images_and_text.py). To keep an
# explainer that you already use, see [Chapter 18](18_open_parts.py).
#
# ## What is promised
#
# :::{admonition} The two guarantees
# :class: important
# **`cpshap.explain`.** On average over the audit's draw, at most a share `1 - confidence` of the
# batch has a similarity to the true values below `min_similarity`.
#
# **`ConformalExplainer`.** If a new row is exchangeable with the calibration rows, then with
# probability at least `confidence` its interval holds that similarity. With a `min_similarity` that you chose
# before looking at the results, the interval runs from that threshold to 1.
# :::
#
# These are {prf:ref}`thm-audit`, {prf:ref}`thm-coverage` and {prf:ref}`thm-stopping`, and every part of them matters.
#
# - **Exchangeable.** New rows must come from the same source as the calibration rows, with nothing
#   to set them apart. A [shift](20_when_it_fails.py) breaks {term}`exchangeability`, and only `evaluate` will tell you. An audit
#   needs no such assumption, but its promise ends with its batch.
# - **A share, or a probability.** Both are averages over rows. Neither is a promise about one row, or
#   about a group that you did not name.
# - **Similarity.** It is about the explanation as a whole. For single values, read the error bars,
#   which hold for the same share of rows. The cosine ignores scale; [Chapter 18](18_open_parts.py) has other measures.
# - **True values.** The values that we compare with are mostly a precise sample, and we allow for its
#   error. That allowance is [checked, and not proved](14_when_to_stop.py#when-the-reference-is-a-sample).
#   With no audit, for a small batch or a booster's probability, the promise rests on that alone, and is
#   an estimate. A sum of trees, such as a forest or a boosted regressor, gets exact values.
# - **This model and this background.** Change either, and you must start again. The values describe
#   the model, not causes in the world.
#
# ## Limits
#
# - A table may have at most 512 players, and must be dense.
# - The model's output for a row must depend on that row's cells alone. Turn off dropout, and move
#   anything that it reads from the index into a column.
# - It must accept masked rows, which mix cells that may never occur together, such as a "small"
#   grade with a large weight, unless `players=` keeps them together. A missing cell is not a masked one: it reaches the model as missing.
# - A confidence of 95% needs at least 19 calibration rows, and several hundred for steady coverage.
# - `calibrate` refuses rows that were given to `fit`, but a small overlap goes unnoticed. It cannot
#   know which other rows your model was trained on.
#
# ## Summary
#
# - `cpshap.explain` takes a batch in your own columns and types, through any pipeline, and audits it.
# - For rows that come later, `fit` and `calibrate` a `ConformalExplainer`, and check it with `evaluate`.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-12-reuse
# Rows are scarce, and a colleague suggests calibrating on the training rows. What would go wrong?
# Try it.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The explainer does better on rows that it was trained on, so the
# intervals would be too narrow. The explainer recognises rows that `fit` was given, and refuses.

# %% tags=["solution"]
try:
    explainer.calibrate(X_train[:300])
except ValueError as refusal:
    print(str(refusal).replace(". ", ".\n"))

# %% [markdown]
# :::{exercise}
# :label: ex-12-shift
# A new scale drops the decimal point, so from now on `Whole weight`, `Shucked weight` and `Shell weight`
# all arrive ten times too large. Give `X_rest[500:700]` that fault. What does `loaded.evaluate` say of
# the last 100 of those rows?
#
# Then make the 95% promise hold again for faulty rows, and call the explainer `repaired`. If your repair
# needs more than a plain `repaired.evaluate(rows)`, make `repaired` a function that takes faulty rows
# and returns what `evaluate` says of them.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The guarantee breaks: in the column `before`, the coverage is far below 0.95 and `holds`
# is 0. The faulty rows are not exchangeable with the calibration rows. Their fast values are worse than
# the explainer expects, so its intervals are too narrow.
#
# Calibrating on other rows with the same fault restores the guarantee, with wider intervals. But it does
# not mend the model's predictions, which are still made from wrong weights. Once you know the cause, it is better to
# divide the weights by ten before the model sees them.

# %% tags=["solution"]
faulty = X_rest[500:700].copy()
faulty[["Whole weight", "Shucked weight", "Shell weight"]] *= 10
before = loaded.evaluate(faulty[100:])
repaired = loaded.calibrate(faulty[:100])
after = repaired.evaluate(faulty[100:])
print(pd.DataFrame({"before": before, "after": after}).round(4))


# %% tags=["check", "hide-input"]
def check_repair():
    import numpy as np
    import pandas as pd
    from sklearn.model_selection import train_test_split

    from cpshap.datasets import load
    from cpshap.report.checks import Unreadable, check, result_of

    # The chapter's table, and then 120 rows of it that the model has not seen.
    abalone = load("abalone")
    weighed = ["Whole weight", "Shucked weight", "Shell weight"]
    X = (200 * abalone.features[["Length", "Height", *weighed]]).round(1)
    X["Length"] = X["Length"].round().astype("Int64")
    words = {"F": "female", "I": "infant", "M": "male"}
    X["Sex"] = abalone.features["Sex"].map(words).astype(str)
    grades = ["small", "medium", "large"]
    X["Grade"] = pd.cut(X["Whole weight"], [0, 100, 200, np.inf], labels=grades)
    X["Meaty"] = (X["Shucked weight"] > 0.45 * X["Whole weight"]).astype("boolean")
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    rows = train_test_split(X, train_size=0.6, random_state=0)[1][1000:1120].copy()
    rows[weighed] *= 10
    rows["Height"] += 1e-6  # `evaluate` would refuse rows that the repair has used.

    def keeps_its_promise():
        evaluate = getattr(repaired, "evaluate", repaired)
        form = (
            "`repaired` should be a calibrated explainer, or a function that takes faulty rows "
            "and returns what `evaluate` says of them."
        )
        try:
            report = result_of(evaluate, "repaired", rows)
        except Unreadable as error:
            raise Unreadable(
                f"{form} {error}" if callable(evaluate) else form
            ) from None
        if isinstance(report, pd.DataFrame):  # Its last line is for all the groups.
            report = report.iloc[-1]
        if not hasattr(report, "keys") or report.get("rows") != len(rows):
            raise Unreadable(form)
        print(
            f"On {len(rows)} new faulty rows, the coverage is {report['coverage']:.1%}."
        )
        # `holds` itself would refuse one right repair in a hundred.
        return report["p_value"] > 1e-5

    check(
        {
            "Keep the confidence at 95%.": lambda: (
                getattr(repaired, "confidence", 0.95) >= 0.95
            ),
            "The promise is still broken. Are the calibration rows like the new ones?": (
                keeps_its_promise
            ),
        },
        confirmed="The promise holds again, within the luck of the sample.",
    )


check_repair()
