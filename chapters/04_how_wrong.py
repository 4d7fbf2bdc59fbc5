# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How wrong is the approximation?
#
# {term}`FastSHAP`'s values always add up to the right total, because its last step makes them, and
# they always make a tidy bar chart. But are they the Shapley values? In this chapter we pay for the
# true values too, and compare.
#
# :::{admonition} Objectives
# :class: tip
# In about 20 minutes, you will learn to:
#
# - score a whole explanation with one number, by cosine similarity or Spearman correlation;
# - say what each of the two cannot see;
# - see how much FastSHAP's quality varies between rows.
# :::
#
# ## Two explanations of every row
#
# We continue with Abalone and its {term}`black box`, which gives the probability that a snail is
# young. `game` is its {term}`masking game`, and `train_fastshap` trains the FastSHAP of `cpshap` on the
# training rows.
#
# Each test row then gets two explanations. FastSHAP gives the *fast values* $\hat\phi$.
# `reference_values` gives the slow {term}`reference values` $\phi$, which we treat as the truth.
# Abalone has few enough features to try every {term}`coalition`, so here they are the exact Shapley
# values, and we call them the *true values*. Each array has one row for each snail, and one column
# for each feature.

# %%
import numpy as np

from cpshap.experiment import prepare
from cpshap.fastshap import train_fastshap
from cpshap.game import masking_game
from cpshap.report.checks import agree
from cpshap.shapley import reference_values

splits, model = prepare("abalone")
game = masking_game(model, splits.train, baseline=0.0)
fastshap = train_fastshap(game, splits.train)

fast_values = fastshap.explain(game, splits.test)
true_values = reference_values(game, splits.test)

# %% [markdown]
# ## Cosine similarity
#
# We could report each feature's error separately. But people read an explanation as a whole:
# which features matter most, and which way do they push? An error of 0.05 is harmless beside a
# value of 0.6, and ruinous when no value exceeds 0.03. This is why {cite:t}`alkhatib2024` score
# the whole explanation with one number.
#
# Think of an explanation as an arrow, with one coordinate for each feature. Two arrows that point
# the same way tell the same story. So we measure the angle $\theta$ between them.
#
# With only two features we can draw this. In each panel below, the tip of an arrow is one
# explanation: read the first feature's value across, and the second feature's value up.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.1), sharey=True)
truth = np.array([0.4, 0.15])
for ax, guess in zip(axes, np.array([[0.33, 0.22], [0.1, 0.45]]), strict=True):
    for tip, name, colour in (
        (truth, "true", "reference"),
        (guess, "fast", "approximation"),
    ):
        style = {"arrowstyle": "-|>", "color": COLOURS[colour], "lw": 2.5, "shrinkA": 0}
        ax.annotate("", tip, (0, 0), arrowprops=style)
        ax.text(*(tip + 0.01), name)
    arc = np.linspace(np.arctan2(*truth[::-1]), np.arctan2(*guess[::-1]))
    curve, theta = np.array([np.cos(arc), np.sin(arc)]), np.ptp(arc)
    ax.plot(*0.18 * curve, color="black", linewidth=1)
    ax.text(*0.22 * curve[:, 25], "θ", ha="center", va="center")
    ax.set(xlim=(0, 0.52), ylim=(0, 0.52), aspect="equal", xlabel="Value of feature 1")
    ax.set_title(f"θ = {np.degrees(theta):.0f}°, cosine {np.cos(theta):.2f}")
axes[0].set_ylabel("Value of feature 2")
show(
    "fig-two-arrows",
    caption="Made-up explanations with two features. In both panels, the fast values have the "
    "same sum as the true ones. On the left, they also agree that feature 1 matters most, and the "
    "angle is small. On the right, they put feature 2 first, and the angle is large.",
    alt="Two panels, each with a true and a fast arrow from the origin. The angle between them is "
    "small on the left and large on the right.",
)

# %% [markdown]
# The {term}`cosine similarity` $y$ is the cosine of that angle. It is 1 when the arrows point the
# same way, 0 when they are at right angles, and $-1$ when they point in opposite directions.
#
# We cannot draw arrows with $d$ features, but we can still compute the cosine. Multiply the two
# explanations feature by feature and add up, which gives their *dot product*. Then divide by the
# lengths of the two arrows:
#
# $$
# y = \cos\theta = \frac{\sum_{j=1}^{d} \hat\phi_j \, \phi_j}{\lVert\hat\phi\rVert \, \lVert\phi\rVert}.
# $$ (eq-04-cosine)
#
# The length $\lVert\phi\rVert$ is the square root of the sum of the squared values, as in
# Pythagoras' theorem. From here on, a row's *similarity* means this number $y$. Here is
# {eq}`eq-04-cosine` for all rows at once, checked against `cpshap`.

# %%
from cpshap import similarity


def cosine(a, b):
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return (a * b).sum(axis=1) / lengths


y = cosine(fast_values, true_values)
agree(y, similarity.cosine(fast_values, true_values))

# %% [markdown]
# A cosine of 0.9 sounds like "90% right", but it is much worse than that. The cosine hardly moves
# from 1 while the angle is small, so it flatters.
#
# To see how much, stretch or shrink the fast arrow until its tip is as near as it can get to the
# true arrow's tip. The gap between the tips is an error that no change of scale can remove. It is
# the side opposite $\theta$ in a right-angled triangle, so its length is $\sin\theta$ times the true
# arrow's. Each line of the table gives a cosine, its angle, and that gap as a share of the true
# arrow's length.

# %% tags=["hide-input"]
angles = np.arccos([0.999, 0.99, 0.95, 0.9, 0.7, 0.5])
translation = {
    "Cosine": np.cos(angles),
    "Angle": [f"{angle:.0f}°" for angle in np.degrees(angles)],
    "Error left": [f"{share:.0%}" for share in np.sin(angles)],
}
table(pd.DataFrame(translation))

# %% [markdown]
# ## A good row and a bad row
#
# What do such numbers look like in a real explanation? Sort the test rows from the lowest similarity
# to the highest. We take a good row from 90% of the way along that list, and a bad row from 1% of
# the way along.

# %%
order = np.argsort(y)
good, bad = order[int(0.90 * len(y))], order[int(0.01 * len(y))]

# %% [markdown]
# In the figure, each feature has two bars: its fast value, and its true value under that. A bar to
# the right says that the feature raises the probability of "young". In a perfect explanation, the two
# bars of every pair would be equal. Where no bar shows, the value is about zero.

# %% tags=["hide-input"]
places = np.arange(fast_values.shape[1])
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.8), sharey=True)
for ax, row, name in zip(axes, (good, bad), ("Good", "Bad"), strict=True):
    ax.barh(places - 0.2, fast_values[row], 0.4, color=COLOURS["approximation"])
    ax.barh(places + 0.2, true_values[row], 0.4, color=COLOURS["reference"])
    ax.axvline(0, color="#555555", linewidth=1)
    ax.locator_params(axis="x", nbins=4)
    ax.set(title=f"{name}: cosine {y[row]:.3f}", xlabel="Shapley value")
axes[0].set_yticks(places, splits.test.columns)
axes[0].invert_yaxis()
labels = ["FastSHAP", "True values"]
fig.legend(ax.containers, labels, loc="outside upper center", ncols=2)
show(
    "fig-good-and-bad",
    caption="The pairs of bars nearly match in the good row, and do not in the bad row. A user sees "
    "only FastSHAP's bars, which look plausible in both. Each panel has its own scale.",
    alt="Two bar charts of fast and true Shapley values for ten features. The pairs of bars nearly "
    "match for the good row, and differ widely for the bad row.",
)

# %% tags=["remove-input"]
wrong_way = np.sum(fast_values[bad] * true_values[bad] < 0)
leader = abs(fast_values[bad]).argmax()
say(
    f"In the bad row, FastSHAP gives the wrong sign to {wrong_way} of the {len(places)} features: it "
    "says that they push the prediction one way, when they push it the other. It also says "
    f"that *{splits.test.columns[leader]}* matters most, with a value of "
    f"{fast_values[bad, leader]:.3f}. That feature's true value is {true_values[bad, leader]:z.3f}."
)

# %% [markdown]
# How common are such rows? The histogram below counts the test rows at each similarity. Its vertical
# axis is logarithmic: the steps from 1 to 10 and from 10 to 100 are equally tall. That makes single
# rows visible, and it also makes the short bars look larger than they are.

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6.4, 3.2))
ax.hist(
    y, np.linspace(min(y.min(), 0), 1, 56), color=COLOURS["approximation"], log=True
)
ax.yaxis.set_major_formatter("{x:g}")
ax.set(xlabel="Cosine similarity to the true values", ylabel="Test rows (log scale)")
show(
    "fig-cosine-histogram",
    caption="Most explanations are close to the truth, at the right. A few are far from it, in the "
    "long tail to the left.",
    alt="A histogram of cosine similarity with a tall peak near 1 and a long, thin tail to the left.",
)

# %% tags=["remove-input"]
say(
    f"Half of the {len(y)} test rows have a cosine above {np.median(y):.2f}. "
    f"But {np.mean(y < 0.9):.0%} are below 0.9, "
    f"{np.sum(y < 0.5)} rows are below 0.5, and the worst has a cosine of {y.min():.2f}. A mean of "
    f"{y.mean():.2f} is no comfort to the person who gets one of those."
)

# %% [markdown]
# ## Spearman correlation
#
# Sometimes only the order of the features matters. The {term}`Spearman correlation` compares two
# orders, in three steps.
#
# 1. Replace each value by its *rank*, which is its place in the order: 1 for the lowest value and
#    $d$ for the highest. Signs count, so the values $(0.3, -0.5, 0.1)$ have the ranks $(3, 1, 2)$.
# 2. Subtract the average of the ranks 1 to $d$, which is $(d+1)/2$. Our example becomes
#    $(1, -1, 0)$. Call these centred ranks $R(\phi)$.
# 3. Take the cosine between the centred ranks of the two explanations.
#
# $$
# \begin{aligned}
# R(\phi)_j &= \operatorname{rank}(\phi_j) - \tfrac{d+1}{2}, \\
# \text{Spearman} &= \cos\bigl(R(\hat\phi), R(\phi)\bigr).
# \end{aligned}
# $$ (eq-04-spearman)
#
# Here $\cos$ of two arrows is the cosine of the angle between them, as in {eq}`eq-04-cosine`. The
# result is the ordinary correlation of the two lists of ranks. It is 1 for the same order, $-1$ for
# the reverse order, and 0 on average for an order picked at random.

# %%
from scipy.stats import rankdata


def spearman(a, b):
    middle = (a.shape[1] + 1) / 2
    return cosine(rankdata(a, axis=1) - middle, rankdata(b, axis=1) - middle)


by_rank = spearman(fast_values, true_values)
agree(by_rank, similarity.spearman(fast_values, true_values))

# %% [markdown]
# The two measures notice different faults. The cosine is dominated by the largest values. Ranks
# give every feature an equal say, so shuffling a few negligible values costs as much as shuffling
# the largest ones. Here is a made-up case, in which only the negligible values are out of order.

# %%
truth = np.array([[0.5, 0.004, 0.003, 0.002, 0.001]])
guess = np.array([[0.5, 0.001, 0.002, 0.003, 0.004]])
print(f"cosine   {cosine(guess, truth)[0]:.4f}")
print(f"Spearman {spearman(guess, truth)[0]:.4f}")

# %% [markdown]
# The cosine calls this explanation almost perfect, and the Spearman correlation calls it no better
# than chance. Neither is wrong: choose the one that matches how your explanations are read. The
# paper uses the cosine, and so do we unless we say otherwise.
#
# Quality varies between datasets as well as between rows. The paper's authors measured that by the
# Spearman correlation, and [Chapter 9](09_verdicts.py#accuracy) sets their numbers beside ours.
#
# ## Limits
#
# - **Neither measure sees scale.** Values that are all twice too large score 1 on both. Local
#   accuracy would catch the doubling when the values have a large sum, but not when positive and
#   negative values cancel. [Chapter 18](18_open_parts.py) adds a measure that sees scale.
# - **Short arrows are judged harshly.** When all the true values are tiny, a tiny error swings the
#   direction. Whether that matters depends on whether anyone reads those explanations.
# - **A right explanation is not a right model.** A cosine of 1 says that we match, up to scale, the
#   Shapley values of this model and this {term}`baseline row`. It does not say that the model is right.
#
# ## Summary
#
# - Cosine similarity compares the directions of two explanations. Spearman correlation compares
#   the order of their features.
# - FastSHAP's quality varies widely from row to row, and a poor explanation's chart looks as
#   plausible as a good one's.
# - Measuring that quality takes the true values. [Chapter 5](05_predicting_error.py) predicts it
#   without them.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask="Every fast value of a row is exactly half of its true value. What is their cosine?",
        right="1",
        because="The two arrows point the same way. The cosine does not see their lengths.",
        wrong={
            "0.5": "That is the ratio of the lengths, which the cosine divides out.",
            "0.25": "The products in the cosine are halved, but so is one of the lengths that "
            "they are divided by.",
        },
    ),
    Question(
        ask="A fast explanation has a cosine of 0.9 with the true one. What does that mean?",
        right=f"The two arrows are about {np.degrees(np.arccos(0.9)):.0f}° apart.",
        because="The cosine measures an angle, and 0.9 is a wide one. However you stretch the fast "
        "arrow, the gap between the two tips is at least "
        f"{np.sin(np.arccos(0.9)):.0%} of the true arrow's length.",
        wrong={
            "Each fast value is within 10% of its true value.": "The cosine is one number for "
            "the whole explanation. A small value can be far off and hardly change it.",
            "Nine features in ten have the right value.": "The cosine counts nothing. It can be "
            "0.9 when every single value is wrong.",
            "It is right with a probability of 90%.": "A cosine is not a probability, and can even "
            "be negative. It is computed from the fast and the true values, with no chance involved.",
        },
    ),
    Question(
        ask="FastSHAP gets one large value right, and shuffles the order of nine tiny ones. "
        "Which measure falls far below 1?",
        right="Only the Spearman correlation.",
        because="Ranks ignore sizes, so the nine tiny values have most of the say.",
        wrong={
            "Only the cosine.": "The large value sets the arrow's direction. The tiny ones "
            "hardly turn it.",
            "Both, since nine values in ten are wrong.": "The cosine weighs each feature by its "
            "size, so tiny errors count for little however many they are.",
            "Neither, since the errors are tiny.": "A tiny error can change a rank as much as a "
            "large one can.",
        },
    ),
    Question(
        ask=f"The mean cosine over our test rows is {y.mean():.2f}. A new snail gets a fast "
        "explanation. What can you say about it?",
        right="It is probably good, but it could be very poor.",
        because=f"Most rows are good, yet our worst test row has a cosine of {y.min():.2f}.",
        wrong={
            f"Its cosine is sure to be close to {y.mean():.2f}.": "A mean hides the poor rows: "
            f"{np.sum(y < 0.5)} of our test rows are below 0.5.",
            "It is good if its bar chart looks sensible.": "The bad row's fast values look "
            "sensible too. Only the true values showed that they were wrong.",
            f"The model's prediction for it has a {y.mean():.0%} chance of being right.": "The "
            "cosine compares two explanations of the model. It never looks at the snail's real age.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-04-scale
# Without running anything, say which of the measures `cosine` and `spearman` can change when every
# fast value is (a) doubled, (b) increased by 0.1. Define a list `see_doubling` of the measures that
# change in (a), and a list `see_shift` of those that change in (b). Each list holds both functions,
# one of them, or none: `[]`.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Doubling changes neither the arrow's direction nor the order of its values, so
# neither measure notices. Adding a constant keeps the order but turns the arrow, so only the cosine
# notices. The cell confirms this on the mean of each measure over the test rows.

# %% tags=["solution"]
see_doubling, see_shift = [], [cosine]

for measure in (cosine, spearman):
    before = measure(fast_values, true_values).mean()
    doubled = measure(2 * fast_values, true_values).mean()
    shifted = measure(fast_values + 0.1, true_values).mean()
    print(f"{measure.__name__:8} {before:.3f}", end=", ")
    print(f"doubled {doubled:.3f}, shifted {shifted:.3f}")


# %% tags=["check", "hide-input"]
def check_measures():
    import numpy as np

    from cpshap import similarity
    from cpshap.report.checks import Unreadable, check, numbers, result_of

    def name_of(measure, where):
        """Which measure this is: a text by what it says, a function by what it computes."""
        if isinstance(measure, str):
            name = (
                measure.lower().removesuffix(" similarity").removesuffix(" correlation")
            )
            if name in ("cosine", "spearman"):
                return name
        elif callable(measure):
            a, b = np.random.default_rng(0).normal(size=(2, 20, 10))
            try:
                found = numbers(measure(a, b), where, len(a))
            except Exception:  # It may take one row at a time.
                found = [
                    result_of(measure, where, *pair) for pair in zip(a, b, strict=True)
                ]
            for known in (similarity.cosine, similarity.spearman):
                if np.allclose(numbers(found, where, len(a)), known(a, b), atol=1e-5):
                    return known.__name__
        raise Unreadable

    def names_in(answer, where):
        listed = [answer] if callable(answer) or isinstance(answer, str) else answer
        try:
            if isinstance(listed, dict):
                listed = [measure for measure in listed if listed[measure]]
            return {name_of(measure, where) for measure in listed}
        except (Unreadable, TypeError):
            form = "should be a list of none, one or both of `cosine` and `spearman`."
            raise Unreadable(f"`{where}` {form}") from None

    check(
        {
            "Does doubling turn the arrow, or reorder its values?": lambda: (
                not names_in(see_doubling, "see_doubling")
            ),
            "Draw the arrow (1, 0), then add 1 to both values. Does it turn?": lambda: (
                "cosine" in names_in(see_shift, "see_shift")
            ),
            "Can adding the same number to every value change their order?": lambda: (
                "spearman" not in names_in(see_shift, "see_shift")
            ),
        },
        confirmed="Neither measure sees doubling, and only the cosine sees a shift.",
    )


check_measures()

# %% [markdown]
# :::{exercise}
# :label: ex-04-lazy
# A lazy explainer takes a row's output minus the base value, and shares that total equally among
# the features. It has local accuracy, and knows nothing about which features matter. What is its
# mean cosine over the test rows?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Well above zero, because the true values tend to share the sign of their total. Judge
# an explainer against this score, which takes no skill, and not against zero.

# %% tags=["solution"]
lazy = np.ones_like(fast_values) * fast_values.mean(axis=1, keepdims=True)
print(f"lazy     {similarity.cosine(lazy, true_values).mean():.2f}")
print(f"FastSHAP {y.mean():.2f}")

# %% [markdown]
# :::{exercise}
# :label: ex-04-leader
# Call the feature whose value is largest in size the *leader*. Does a cosine of 0.95 or more ensure
# that FastSHAP names the right leader? Count how often it does not.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. If the two largest values are close, they can swap places and hardly turn the
# arrow.

# %% tags=["solution"]
wrong = abs(fast_values).argmax(axis=1) != abs(true_values).argmax(axis=1)
share = wrong[y >= 0.95].mean()
print(f"The leader is wrong in {share:.0%} of such rows")
