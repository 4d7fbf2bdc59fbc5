# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why explain a prediction?
#
# A model looks at a sea snail and says that it is probably young. Another looks at a loan
# application and says no. In both cases the next question is the same: *why?*
#
# That question has several reasonable answers, and they need not agree. We will explain one
# prediction in four ways, and pick the one that the rest of the book is about. You need Python with
# NumPy, averages and basic probability.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - give three reasons to explain a prediction;
# - build four kinds of explanation, in a few lines each;
# - say which question each one answers, and why they disagree.
# :::
#
# ## Three reasons to ask
#
# **Trust.** A good score on test data does not show that a model is right for the right reasons.
# It may have learned which hospital took an X-ray, and not what the illness looks like. Seeing what
# a prediction rests on helps us decide whether to act on it {cite:p}`ribeiro2016`.
#
# **Ethics.** Someone who is refused a loan should be able to understand the decision, contest it,
# and learn what would change it {cite:p}`wachter2017`. An explanation can also reveal that a model
# leans on a postcode, and through it on ethnicity, though it cannot prove that a model is fair.
#
# **Law.** The European Union's General Data Protection Regulation {cite:p}`gdpr2016` restricts
# decisions that are made by a machine alone and have legal or similarly significant effects
# (Article 22). For such decisions it requires "meaningful information about the logic involved"
# (Articles 13 to 15). Whether that is a right to have one particular decision explained has been
# disputed {cite:p}`goodman2017,wachter2017`. The EU's AI Act {cite:p}`aiact2024` does grant such a
# right, for some decisions that go against a person and rest on a system that it classes as
# high-risk (Article 86). Neither law names a technique, and we do not claim that any method in this
# book satisfies them.
#
# All three reasons assume that the explanation is itself correct. Checking that is the subject of
# this book.
#
# ## The snails and the black box
#
# Our running example has lower stakes. An abalone is an edible sea snail. To learn its age, you cut
# the shell, stain it and count its growth rings under a microscope. It would be easier to predict
# the age from a few measurements.
#
# The Abalone dataset {cite:p}`nash1994` records these for snails from Tasmania. Each snail is a
# *row*, and each recorded property is a *feature*. We predict whether a snail is *young*, which
# here means that it has fewer rings than the average snail. The data and the model come from
# `cpshap`, the Python module that goes with this book.

# %%
import numpy as np
import pandas as pd

from cpshap.experiment import prepare

splits, model = prepare("abalone")

# %% [markdown]
# `prepare` does three things.
#
# 1. It splits the rows at random into *training* rows to learn from, *test* rows to try the model
#    on, and *calibration* rows, which we keep for [Chapter 6](06_conformal.py).
# 2. It turns the sex (female, infant or male) into three yes-or-no columns: `Sex=F`, `Sex=I` and
#    `Sex=M`. Then it *standardises* every column, so that 0 is the training mean and 1 is one
#    standard deviation above it.
# 3. It trains the model.
#
# The model is XGBoost {cite:p}`chen2016`, which adds up the scores of many *decision trees*. A tree
# asks a few yes-or-no questions about a row, such as "is the shell heavier than 30 g?". The answers
# lead to a *leaf*, which holds a score.
#
# We call the model the {term}`black box` $B$, because we will only give it rows and read its
# answers. For a row $x$ with $d$ features it gives $p = B(x)$, the probability that the snail is
# young. To have a prediction that is clear but not certain, we take the test row whose $p$ is
# nearest to 0.8.


# %%
def black_box(rows):
    return model.predict_proba(np.atleast_2d(rows))[:, 1]


names, d = splits.test.columns, splits.test.shape[1]
row = splits.test.iloc[[abs(black_box(splits.test) - 0.8).argmin()]]
x = row.to_numpy()[0]
p = black_box(x)[0]

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.datasets import load
from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
raw = load("abalone").features
sizes = raw.drop(columns="Sex") * 200  # Stored as millimetres and grams over 200.
units = {name: "g" if "weight" in name else "mm" for name in sizes}
snail = pd.DataFrame({"This snail": sizes.loc[row.index[0]]})
snail["Training mean"] = sizes.loc[splits.train.index].mean()
sex = {"F": "a female", "I": "an infant", "M": "a male"}[raw.loc[row.index[0], "Sex"]]
trees = model.get_booster().get_dump()
say(
    f"The black box learned from {len(splits.train):,} snails and classifies "
    f"{model.score(splits.test, splits.y_test):.0%} of the {len(splits.test)} test rows correctly. "
    f"Nothing in it is secret, but nobody can read its {len(trees)} trees and "
    f"{sum(tree.count('leaf') for tree in trees):,} leaves. Our snail is {sex}, with $p = {p:.2f}$. "
    "The table sets its measurements, before standardising, beside those of the average training "
    "snail. *Shucked* weight is the meat, and *viscera* weight is the gut."
)
table(snail.rename(index=lambda name: f"{name} ({units[name]})"), digits=1)

# %% [markdown]
# ## Four ways to answer
#
# ### A surrogate: which way does the model lean here?
#
# A hilly landscape looks flat if you stand close enough. So near one row, we may be able to imitate
# the black box with a linear model and read that instead. Such an imitation is a
# {term}`surrogate model`. The best-known way to fit one is called LIME {cite:p}`ribeiro2016`.
#
# Our version makes many copies $z$ of the row, each with a little random noise added, and asks the
# black box about them. It then fits a linear model $\hat B$, with an intercept $\beta_0$ and one
# slope $\beta_j$ for each feature $j$:
#
# $$
# \hat B(z) = \beta_0 + \sum_j \beta_j\,(z_j - x_j).
# $$ (eq-01-surrogate)
#
# The fit is by *least squares*: it chooses the intercept and slopes that make the squared errors
# $(B(z) - \hat B(z))^2$, summed over the copies, as small as possible. LIME also gives nearer copies
# more weight; here the size of the noise alone decides what is near. We leave the sex as it is, since
# a snail cannot be slightly more male.
#
# The 0 in `default_rng(0)` is a *seed*, the starting point of the random number generator. The same
# seed gives the same random numbers on every run, and another seed gives a fresh draw.

# %%
measured = ~names.str.startswith("Sex")  # True for all but the sex columns.


def surrogate(x, noise=0.3):
    steps = np.random.default_rng(0).normal(0, noise, (2000, d)) * measured
    inputs = np.column_stack([np.ones(len(steps)), steps])
    fitted = np.linalg.lstsq(inputs, black_box(x + steps), rcond=None)[0]
    return fitted[1:]  # The slopes, without the intercept.


slopes = surrogate(x)

# %% [markdown]
# A positive slope says that, on the whole, nearby snails with more of that measurement look younger
# to the model.
#
# ### Feature selection: which few features are enough?
#
# Perhaps most of the features are not needed for this prediction. To test a few, we keep them and
# *mask* the others, replacing each by its training mean, zero. The best choice is the one that
# leaves the prediction closest to $p$.
#
# {cite:t}`chen2018` train a second model to choose features for each row. With so few columns, we can
# simply try every set of three. Each set is a row of booleans, so multiplying `x` by it keeps three
# features and sets the rest to zero.

# %%
from itertools import combinations

triples = np.array([np.isin(range(d), kept) for kept in combinations(range(d), 3)])


def select(x):
    return triples[abs(black_box(x * triples) - black_box(x)).argmin()]


selected = select(x)

# %% [markdown]
# ### An adversarial example: what would change the answer?
#
# A small, well-aimed change to the input can flip a model's answer. The changed row is an
# *adversarial example* {cite:p}`goodfellow2015`. When it is offered as an explanation ("with a
# heavier shell, this snail would have been called old") it is called a *counterfactual*
# {cite:p}`wachter2017`.
#
# A *direction* moves each measurement up, down or not at all, and we list every such direction. We
# take longer and longer steps along all of them, until one takes the probability below one half.
# There the model's answer flips from young to old.

# %%
from itertools import product

options = [(0, -1, 1) if free else (0,) for free in measured]
moves = np.array(list(product(*options))[1:])  # The first moves nothing.
directions = moves / np.linalg.norm(moves, axis=1, keepdims=True)
for length in np.arange(0.01, 3, 0.01):
    outputs = black_box(x + length * directions)
    if outputs.min() < 0.5:
        break
change = length * directions[outputs.argmin()]

# %% [markdown]
# ### Shapley values: how much did each feature contribute?
#
# Start with every feature masked, and reveal the snail's features one at a time. Each one moves the
# prediction up or down, and after the last we have arrived at $p$. Credit each feature with the
# move that it caused.
#
# The credit depends on the order. Its average over all orders is the feature's {term}`Shapley value`.
# [Chapter 2](02_shapley_value.py) builds that average by hand, so here we ask `cpshap` for it.
# `masking_game` says that a masked feature becomes zero, and `exact_values` takes the average.

# %%
from cpshap.game import masking_game
from cpshap.shapley import exact_values

game = masking_game(model, splits.train, baseline=0.0)
shapley = exact_values(game, row)[0]

# %% [markdown]
# ## Side by side
#
# The figure has one panel for each method, and one line in each panel for each feature. Orange bars
# point right and are positive; blue bars point left and are negative.
# The units differ from panel to panel. Feature selection has dots in place of bars.

# %% tags=["hide-input"]
fig, axes = plt.subplots(
    2, 2, figsize=(6.4, 6.8), sharey=True, gridspec_kw={"hspace": 0.08}
)
panels = [
    ("Surrogate", slopes, "Slope of $p$"),
    ("Feature selection", selected.astype(float), "Kept or masked"),
    ("Adversarial example", change, "Change (std. dev.)"),
    ("Shapley values", shapley, "Contribution to $p$"),
]
for ax, (title, values, label) in zip(axes.flat, panels, strict=True):
    if title == "Feature selection":
        ax.scatter(values, names, color=COLOURS["reference"])
        ax.set(xlim=(-0.5, 1.5), xticks=[0, 1], xticklabels=["masked", "kept"])
    else:
        fills = np.where(values > 0, "#D55E00", "#0072B2")
        ax.barh(names, values, color=fills)
        ax.axvline(0, color=COLOURS["neutral"], linewidth=1)
        ax.set_xlim(np.array([-1.15, 1.15]) * abs(values).max())
    ax.set(title=title, xlabel=label)
    ax.grid(axis="y")
axes[0, 0].invert_yaxis()
show(
    "fig-four-explanations",
    caption="Four explanations of one prediction. Each panel has its own scale and answers its own "
    "question. The two on the left hold the sex fixed.",
    alt="Four panels over the same ten features: the surrogate's slopes, the three selected "
    "features, the change that flips the prediction, and the Shapley values.",
)


# %% tags=["remove-input"]
steepest, largest = abs(slopes).argmax(), abs(shapley).argmax()
kept = names[selected]
say(
    f"- The **surrogate**'s bars say how fast $p$ rises as a measurement grows, per standard "
    f"deviation. It is steepest along {names[steepest]}: more of it makes the snail look "
    f"{'younger' if slopes[steepest] > 0 else 'older'}.\n"
    f"- **Feature selection** keeps {', '.join(kept[:-1])} and {kept[-1]}. With the rest masked, they "
    f"give {black_box(x * selected)[0]:.2f}.\n"
    f"- The **adversarial example**'s bars are changes to the measurements, and not to $p$. "
    f"It moves {np.count_nonzero(change)} of them, none by more than "
    f"{abs(change).max():.2f} standard deviations. The probability falls to {outputs.min():.2f}.\n"
    f"- The **Shapley values** lead from {game.base_value:.2f}, the output with everything masked, "
    f"to {p:.2f}. The largest is that of {names[largest]}, {shapley[largest]:+.2f}."
)

# %% [markdown]
# ## Why they disagree
#
# A slope describes what would happen if the snail *changed*. A Shapley value describes what follows
# from the snail's being *as it is*, and not average. Suppose that heavier shells look older, and
# that a snail's shell is light. Then the slope is negative, and the Shapley value is positive. Both
# are right.
#
# Feature selection asks only what is enough. Where two features carry the same information, it may
# keep one and drop the other, whereas Shapley values divide the credit.

# %% tags=["remove-input"]
say(
    "The adversarial example has to lower $p$, so you might expect each of its bars to point the "
    f"opposite way to the surrogate's. Yet {(change * slopes > 0).sum()} of its bars point the same way. "
    "A tree's score jumps wherever the answer to one of its questions changes, and here a few such "
    "jumps make a narrow dip: go twice as far in the same direction, and the probability is back at "
    f"{black_box(x + 2 * change)[0]:.2f}. The surrogate averages over a wide neighbourhood and hardly "
    "notices the dip. The search stops at the first flip, so a dip is just what it finds.\n\n"
    "So before you ask whether an explanation is right, ask which question it answers."
)

# %% [markdown]
# ## Why this book follows Shapley values
#
# Once we have said what masking means, Shapley values have no settings left to tune: no noise size,
# no number of features to keep. They add up to the gap between the prediction and the output with
# everything masked. And they are the only way of sharing out that gap that meets a short list of
# natural demands ([Chapter 2](02_shapley_value.py)).
#
# The price is time. Exact values need the model's output for every set of features, and each new
# feature doubles the number of sets. So in practice they are approximated
# ([Chapter 3](03_approximating.py)), and a fast approximation can be wrong without any sign of it
# ([Chapter 4](04_how_wrong.py)).
#
# Since there is one right answer, though, we can measure how wrong an approximation is.
# That takes the slow exact values, which we had hoped to avoid. {cite:t}`alkhatib2024`, which we
# call *the paper*, do without them for new rows. They give each fast explanation a range for how
# close it is to the exact one, and guarantee how often such ranges are right. This book teaches
# their method, reproduces their experiment and builds on it.
#
# ## Limits
#
# - All four methods explain the *model*. None of them shows what makes a snail old.
# - All four ask the model about rows that it never met, such as a snail whose parts outweigh the
#   whole. Its answers there may be arbitrary.
# - Ours are the plainest versions of each idea. Our adversarial search, for one, finds a small change
#   and not necessarily the smallest. {cite:t}`molnar2022` surveys the field.
#
# ## Summary
#
# - We explain predictions to decide whether to trust them, to treat people fairly, and sometimes
#   because the law asks for information about a decision.
# - A surrogate gives the slopes near a row, and feature selection a few features that are enough. An
#   adversarial example gives a change that flips the answer, and Shapley values give each feature a
#   share of the prediction.
# - Shapley values are well defined but slow, so we approximate them, and need to know how well.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask="A model scores well on its test rows. What can an explanation add?",
        right="It can show that a prediction rests on something that should not matter.",
        because="A model that has learned which hospital took an X-ray can score well, as long as "
        "the test rows come from the same hospitals.",
        wrong={
            "Little, since a good score shows that the model learned the right thing.": "The "
            "test rows can share a shortcut with the training rows, and the score then rewards it.",
            "It can confirm that the model treats people fairly.": "It can reveal one unfair influence, but "
            "finding none does not show that there is none.",
        },
    ),
    Question(
        ask="For some snail, shell weight has a negative slope and a positive Shapley value. What "
        "is the likeliest reason?",
        right="The shell is lighter than average.",
        because="Heavier shells look older, so the slope is negative. This shell is light, so "
        "revealing it makes the snail look younger.",
        wrong={
            "One of the two has a sign error.": "They answer different questions: what a change "
            "would do, and what follows from the snail's being as it is.",
            "The shell is heavier than average.": "Revealing a heavy shell would make the snail "
            "look older, so the Shapley value would be negative too.",
        },
    ),
    Question(
        ask="Feature selection masks a feature, and the prediction stays the same. What follows?",
        right="The kept features are enough to give this prediction.",
        because="That is all that the method asks. It says nothing more about the masked features.",
        wrong={
            "The model makes no use of that feature.": "It may use the feature on other rows, or when "
            "other features are masked.",
            "The feature's Shapley value for this row is zero.": "A Shapley value averages "
            "over every order of revealing. Our snail's largest value among the masked features "
            f"is {abs(shapley[~selected]).max():.2f}.",
        },
    ),
    Question(
        ask=f"A change of at most {abs(change).max():.2f} standard deviations to each measurement "
        "flips our snail from young to old. What have we learned?",
        right="The model's answer jumps close to this row.",
        because="Like the other three explanations, an adversarial example describes the model.",
        wrong={
            "A real snail with those measurements would be old.": "We asked only the model, and "
            "counted nobody's rings.",
            "A larger change in the same direction would make it look older still.": "Trees move "
            "in steps, up as well as down. At twice the change, the probability of being young "
            f"is {black_box(x + 2 * change)[0]:.2f}.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-01-question
# Which of the four explanations suits each request? (a) "What must I change to get the loan?"
# (b) "How much of my score is due to my income?" (c) "Which three fields should the clerk check?"
# :::

# %% [markdown] tags=["solution"]
# **Solution.** (a) A counterfactual, limited to changes that the person can make. (b) A Shapley
# value, once we agree on what the income is compared with. (c) Feature selection.

# %% [markdown]
# :::{exercise}
# :label: ex-01-noise
# The surrogate has a setting, the size of the noise. Fit it with 0.03, 0.3 and 3. How much do the
# slopes depend on that choice?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** A great deal: even their signs change. Trees are flat between sudden steps. Very
# little noise sees only the nearest steps, and a lot averages over snails quite unlike ours. No size
# is the correct one. Each column below holds the slopes for one size of noise.

# %% tags=["solution"]
fits = {f"Noise {noise}": surrogate(x, noise) for noise in (0.03, 0.3, 3)}
print(pd.DataFrame(fits, names)[measured].round(2))
