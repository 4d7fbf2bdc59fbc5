# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Images
#
# Which part of a picture made the model decide? {cite:t}`alkhatib2024` name images as future work.
# Nothing in our method needs a table, once we have said who the players are. This chapter explains
# handwritten digits and a photograph. Then it looks at H-Shap {cite:p}`teneggi2022`, a much faster
# method that is exact under one assumption, and asks how far to trust it where that assumption fails.
#
# :::{admonition} Objectives
# :class: tip
# In about 40 minutes, you will learn to:
#
# - explain an image classifier, with patches as players;
# - write H-Shap, and state the assumption that makes it exact;
# - put the paper's interval on H-Shap's explanations.
# :::
#
# ## Patches as players
#
# An image has far too many pixels for each to be a player, and a single pixel means little. So we cut
# the image into a grid of *patches*. A {term}`coalition` keeps its patches and blanks the others, and
# its worth is the model's output on what is left.
#
# Our first images are scikit-learn's handwritten digits {cite:p}`alpaydin1998`, which have 8 × 8 pixels.
# We train a small network to tell odd digits from even ones.

# %%
import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from sklearn.utils import shuffle

digits = load_digits()
images, labels = shuffle(digits.images / 16, digits.target % 2, random_state=0)
network = MLPClassifier([32], learning_rate_init=0.01, random_state=0)
network.fit(images[:1000].reshape(-1, 64), labels[:1000])
new_images = images[1000:1600]
print(f"accuracy {network.score(new_images.reshape(-1, 64), labels[1000:1600]):.1%}")

# %% [markdown]
# `Patches` makes the game from any function that takes an array of images, and `cpshap.explain` takes
# that game in place of a model. With a grid of 4 × 4, each of the 16 players is 2 × 2 pixels.

# %%
import cpshap


def is_odd(images):
    return network.predict_proba(images.reshape(-1, 64))[:, 1]


game = cpshap.game.Patches(is_odd, grid=(4, 4))
result = cpshap.explain(game, new_images)
print(result[:3])

# %% [markdown]
# The promise is the one that a table gets, from the same {term}`audit` ([Chapter 15](15_one_call.py)).
# A table also gets a {term}`surrogate <surrogate model>`, which saves calls. Images get none. Each image takes the steps
# of the growing sample instead ([Chapter 14](14_when_to_stop.py)), which is the method `"adaptive"`.
# `result.plot(row)` lays the values over the image.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
show(
    "fig-digit-explained",
    caption="A digit and its explanation. Blue patches speak for “odd” and orange ones for “even”. "
    "A patch is hatched if its {term}`error bar` crosses zero, as it does for a blank patch, whose true value is 0. The numbers tie the patches to the "
    "bars below.",
    alt="A handwritten digit beside a heat map of 16 patches, above a bar chart of the largest "
    "values with error bars.",
    figure=result.plot(row=result.audited.argmin(), max_features=6),
)

# %% [markdown]
# Sixteen players have 65,536 coalitions, which this small network can still afford for a few images.
# So we can check the promise against exact values.

# %%
from cpshap.reference import exact_values
from cpshap.similarity import cosine

exact = exact_values(game, new_images[:10])
similarity = cosine(result.values[:10], exact)
print(f"{np.sum(similarity < 0.95)} of 10 are below 0.95")
print(f"{result.total_calls / len(result):.0f} calls an image, with the audit")

# %% [markdown]
# The grid and the blank are choices, and each choice makes another game.
#
# | To | Pass to `Patches` |
# |---|---|
# | Use other players, such as superpixels (regions of similar colour) | `segments=`, an integer label for each pixel, or a function from an image to such labels |
# | Show something else in a masked patch | `stand_in=`, a number, a colour, an image, or a function such as a blur |
# | Send the model fewer images at once | `megabytes=`, which is 16 by default |
#
# Images may be grey or in colour, and their sides need not divide evenly. If the model returns a score
# for each of many classes, give `explain` a `target_class`, or `target_class="predicted"`.
# `result.to_shap()` suits `shap.plots.image`.
#
# ## A photograph
#
# The same lines work on a real network. The figure is from a **recorded** run on ResNet-18
# {cite:p}`wightman2021`, with scikit-learn's two sample photographs cut to 224 × 224 pixels. It
# explains the probability of the class that the network predicts.
#
# Beside ours is `shap`'s usual choice for images, the `PartitionExplainer`. It halves the image again
# and again, so we can add up its values within each of our patches. The {term}`reference <reference values>` is
# a far larger sample, with another seed.

# %% tags=["hide-input"]
from matplotlib.colors import LinearSegmentedColormap
from sklearn.datasets import load_sample_image

from cpshap.experiment import record

recorded = record.recorded("photographs")
panels = {
    "reference": "Reference",
    "cpshap at 0.95": "cpshap",
    "PartitionExplainer at 500": "PartitionExplainer",
}
flower = recorded[recorded.photograph == "flower.jpg"]
whole = load_sample_image("flower.jpg")
left = (whole.shape[1] - len(whole)) // 2
square = whole[:, left : left + len(whole)]
heat = LinearSegmentedColormap.from_list(
    "heat", [COLOURS["best"], "white", COLOURS["reference"]]
)
largest = flower[flower.method.isin(panels)].value.abs().max()

fig, axes = plt.subplots(2, 2, figsize=(6.4, 6.6))
axes[0, 0].imshow(square)
axes[0, 0].set_title(f"“{flower.label.iloc[0]}”, {flower.output.iloc[0]:.0%}")
for ax, (method, title) in zip(axes.flat[1:], panels.items(), strict=True):
    lines = flower[flower.method == method]
    patches = lines.value.to_numpy().reshape(4, 4)
    ax.imshow(square.mean(axis=2), cmap="gray", extent=(0, 4, 4, 0))
    ax.imshow(
        patches, heat, vmin=-largest, vmax=largest, alpha=0.8, extent=(0, 4, 4, 0)
    )
    ax.set_title(f"{title}\n{lines.calls.iloc[0]:,} calls")
for ax in axes.flat:
    ax.axis("off")
show(
    "fig-photograph",
    caption="ResNet-18's prediction for a flower, and three recorded explanations of it on one scale. "
    "The prediction is wrong, and the values say which patches misled the network. "
    "Blue patches raise the probability, and orange ones lower it. Both explainers have their default "
    "settings. The photograph is by danielbuechele, as credited in scikit-learn, under CC BY 2.0; we "
    "have cropped it.",
    alt="A photograph of an orange flower, and three heat maps of 4 by 4 patches over it.",
)

# %% [markdown]
# The table has both photographs. For each method, it gives the model calls and the
# {term}`cosine similarity` to the reference. `shap`'s KernelExplainer plays exactly our game, and is
# given as many calls as we took.

# %% tags=["hide-input"]
runs = recorded.groupby(["method", "photograph"], sort=False)[
    ["calls", "cosine"]
].first()
runs = runs.unstack().drop("reference")
names = {
    "cpshap at 0.95": "cpshap, default",
    "KernelExplainer as at 0.95": "KernelExplainer, same calls",
    "cpshap at 0.99": "cpshap for 0.99",
    "KernelExplainer as at 0.99": "KernelExplainer, calls for 0.99",
    "PartitionExplainer at 100": "PartitionExplainer, 100",
    "PartitionExplainer at 500": "PartitionExplainer, default",
    "PartitionExplainer at 2000": "PartitionExplainer, 2,000",
}
columns = {
    "Flower: calls": runs.calls["flower.jpg"],
    "Flower: cosine": runs.cosine["flower.jpg"],
    "Temple: calls": runs.calls["china.jpg"],
    "Temple: cosine": runs.cosine["china.jpg"],
}
compared = pd.DataFrame(columns).loc[list(names)].rename(index=names).rename_axis(None)
table(compared, {"Flower: calls": 0, "Temple: calls": 0})

# %% [markdown]
# The PartitionExplainer is the cheapest, and on the temple it is good enough with a hundred calls. But it
# soon stops improving, because it estimates something slightly different: it only tries
# coalitions that respect its halving of the image. KernelExplainer does about as well as we do for the
# same calls. What it lacks is a way to know how many calls are enough. One photograph cannot have an audit,
# so we sample it until its own standard errors vouch for the threshold, and that is cautious.
#
# ## H-Shap
#
# An image has structure that a table lacks: if a whole region does not matter, we need not look inside
# it. H-Shap, short for hierarchical Shap, uses that. It plays many small games in place of one large one.
#
# 1. Cut the region into four quadrants, and blank everything outside it.
# 2. Compute the quadrants' exact Shapley values. Four players have only 16 coalitions.
# 3. Keep the quadrants that push the same way as the whole image does, and discard the others. Repeat
#    inside each kept quadrant, down to single patches.
#
# The first function plays one small game. A region is a square, given by its top row, its left column
# and its side, all in pixels. A game with `segments` of our own does not know its number of players in
# advance, so `of_size` tells it.

# %%
from cpshap.game import Patches


def play(model, image, top, left, side):
    half = side // 2
    quadrants = [(top + y, left + x, half) for y in (0, half) for x in (0, half)]
    inside = np.zeros_like(image)
    segments = np.zeros(image.shape, int)
    for number, (y, x, _) in enumerate(quadrants):
        inside[y : y + half, x : x + half] = image[y : y + half, x : x + half]
        segments[y : y + half, x : x + half] = number
    small_game = Patches(model, segments=segments).of_size(4)
    return zip(quadrants, exact_values(small_game, [inside])[0], strict=True)


# %% [markdown]
# The second function walks down the hierarchy. The whole image's push is the *total*: the prediction less
# the {term}`base value`. So we keep the quadrants whose value has the total's sign. The
# walk ends with a set $K$ of kept patches, which share that total equally:
#
# $$
# \hat\phi_j = \begin{cases}
# \frac{v(N) - v(\emptyset)}{|K|} & \text{if } j \in K, \\
# 0 & \text{otherwise.}
# \end{cases}
# $$ (eq-17-hshap)


# %%
def h_shap(model, image, patch_side):
    output, base_value = model(np.array([image, 0 * image]))
    total = output - base_value
    regions = [(0, 0, len(image))]
    calls = 0
    while regions and regions[0][2] > patch_side:
        calls += 16 * len(regions)
        played = [pair for region in regions for pair in play(model, image, *region)]
        regions = [region for region, value in played if value * np.sign(total) > 1e-9]
    values = np.zeros((len(image) // patch_side,) * 2)
    for top, left, _ in regions:
        values[top // patch_side, left // patch_side] = total / len(regions)
    return values.ravel(), calls


# %% [markdown]
# To see it at its best, we generate images in which each pixel is a code for a shape: blank, ring, bar or
# cross. Each pixel is a patch by itself. The {term}`black box` says 1 if it sees a cross anywhere, and 0 if not. Think of a
# model that looks for an infected cell on a microscope slide.

# %%
BLANK, RING, BAR, CROSS = range(4)
rng = np.random.default_rng(0)


def generate(side, crosses):
    image = rng.choice([BLANK, RING, BAR], side * side)
    image[rng.choice(side * side, crosses, replace=False)] = CROSS
    return image.reshape(side, side)


def sees_a_cross(images):
    return 1.0 * (images == CROSS).any(axis=(1, 2))


# %% tags=["hide-input"]
drawings = ["... ... ...", "### #.# ###", "... ### ...", ".#. ### .#."]
shapes = np.array([[list(line) for line in one.split()] for one in drawings]) == "#"
scene = generate(8, crosses=2)
framed = np.pad(shapes, [(0, 0), (1, 1), (1, 1)])
picture = np.block([[framed[shape] for shape in line] for line in scene])
regions = [(0, 0, 8)]
fig, axes = plt.subplots(2, 2, figsize=(6.4, 6.6))
for level, ax in enumerate(axes.flat):
    ax.imshow(picture, cmap="gray_r", vmax=1.3, extent=(0, 8, 8, 0))
    ax.set(title=f"After round {level}" if level else "The image", xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
    if level:
        played = [pair for one in regions for pair in play(sees_a_cross, scene, *one)]
        regions = [region for region, value in played if value > 1e-9]
        fill = (COLOURS["approximation"], 0.35)
        for top, left, side in regions:
            ax.add_patch(
                plt.Rectangle((left, top), side, side, fc=fill, ec=COLOURS["best"])
            )
_, scene_calls = h_shap(sees_a_cross, scene, patch_side=1)
show(
    "fig-h-shap",
    caption="H-Shap closes in on the two crosses of a generated image. It uses "
    f"{scene_calls} model calls, where Shapley's formula needs $2^{{64}}$.",
    alt="A grid of small rings, bars and two crosses, shown four times. The highlighted squares "
    "shrink in each round until they cover only the crosses.",
)

# %% [markdown]
# ### When it is exact
#
# :::{prf:definition} The multiple-instance assumption
# :label: def-19-assumption
# Some patches are *important*. A coalition is worth 1 if it holds at least one important patch, and
# 0 if it holds none.
# :::
#
# Under this assumption, an unimportant patch never changes a worth, so its Shapley value is zero.
# The important patches are interchangeable, so they share the total equally.
#
# The same reasoning holds in each small game: a quadrant's value is positive exactly when it holds
# an important patch. So $K$ is the set of important patches, and {eq}`eq-17-hshap` gives the Shapley
# values. Let us check that on 4 × 4 images with up to five crosses.

# %%
from cpshap.report.checks import agree

scenes = [generate(4, crosses) for crosses in range(6)]
found = [h_shap(sees_a_cross, scene, patch_side=1)[0] for scene in scenes]
agree(found, exact_values(Patches(sees_a_cross, grid=(4, 4)), scenes))

# %% [markdown]
# Each important patch costs at most one small game a round, and four times as many patches add only
# one round.

# %%
for side in (4, 8, 16, 32):
    _, calls = h_shap(sees_a_cross, generate(side, crosses=1), patch_side=1)
    print(f"{side * side:4} patches, one cross: {calls} calls")

# %% [markdown]
# ### When it is not
#
# Most models do not work like that. In a handwritten digit no single stroke decides: strokes matter
# in combination, by different amounts, and some count against the answer. We run H-Shap on the new
# digits, and compare it with {term}`reference values` for the same 16 patches.

# %%
from cpshap.reference import Reference

reference = Reference(game)(new_images)
runs = [h_shap(is_odd, image, patch_side=2) for image in new_images]
fast = np.array([values for values, _ in runs])
y = cosine(fast, reference)

# %% tags=["hide-input"]
ranked = np.argsort(y)
chosen = {"Best": ranked[-1], "Median": ranked[len(ranked) // 2], "Worst": ranked[0]}
fig, axes = plt.subplots(3, 3, figsize=(6.4, 6.2))
for (label, i), (first, *others) in zip(chosen.items(), axes, strict=True):
    first.imshow(new_images[i], cmap="gray")
    first.set_ylabel(f"{label}: cosine {y[i]:.2f}")
    explanations = {"Reference": reference[i], "H-Shap": fast[i]}
    largest = np.abs([*explanations.values()]).max()
    for ax, (title, values) in zip(others, explanations.items(), strict=True):
        ax.imshow(values.reshape(4, 4), heat, vmin=-largest, vmax=largest)
        ax.set_title(title)
for ax in axes.flat:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
show(
    "fig-digits",
    caption="The digits with H-Shap's best, median and worst explanation. Blue patches speak for “odd” "
    "and orange ones for “even”; each row has its own scale. H-Shap gives all its patches the same value.",
    alt="Three handwritten digits, each beside two heat maps: the reference values and H-Shap's.",
)
say(
    f"H-Shap makes {np.mean([calls for _, calls in runs]):.0f} calls an image on average. Its cosine "
    f"averages {y.mean():.2f}, and runs from {y.min():.2f} to {y.max():.2f}."
)

# %% [markdown]
# This is no fault in H-Shap, which we have taken outside its assumption. But a user sees only the
# right-hand column, and cannot tell a good explanation from a poor one.
#
# ### An interval for H-Shap
#
# That is the paper's problem, and the paper's idea applies here too. A {term}`judge` predicts the similarity
# $y$ from the image, the fast values and the model's output. We train the learned judge of
# [Chapter 13](13_tighter.py) on 300 of the digits, calibrate it on 150, and test it on the rest.

# %%
from cpshap.conformal import Calibration
from cpshap.explainer.judges import LearnedJudge

train, held, test = np.split(np.arange(len(y)), [300, 450])
features = np.column_stack([new_images.reshape(-1, 64), fast, is_odd(new_images)])
judge = LearnedJudge.train(features[train], y[train])
calibration = Calibration(judge(features[held]), y[held])
lower, upper = calibration.interval(judge(features[test]), 0.95)
is_covered = (lower <= y[test]) & (y[test] <= upper)
print(f"coverage {is_covered.mean():.1%}, width {np.mean(upper - lower):.2f}")

# %% tags=["hide-input"]
from cpshap.coverage import Trial, check_coverage

place = np.argsort(np.argsort(lower + upper))
fig, ax = plt.subplots()
ax.vlines(
    place, lower, upper, COLOURS["interval"], alpha=0.4, lw=1, label="95% interval"
)
ax.scatter(
    place[is_covered], y[test][is_covered], 9, COLOURS["reference"], label="Covered"
)
ax.scatter(
    place[~is_covered],
    y[test][~is_covered],
    30,
    COLOURS["best"],
    marker="x",
    label="Missed",
)
ax.set(xlabel="Test images, by interval", ylabel="Cosine similarity")
fig.legend(loc="outside upper center", ncols=3)
show(
    "fig-digits-intervals",
    caption="H-Shap's true similarity on each test image, and the interval that was given without "
    "knowing it.",
    alt="A band that rises from left to right, with most points inside it and a few crosses outside.",
)
resplit = check_coverage(Trial(calibration, judge(features[test]), y[test]), 0.95)
say(
    f"With only {len(test)} test images, one split's {{term}}`coverage` strays by a few points. Over "
    f"{{term}}`resplits <resplit>` it averages {resplit.mean:.1%}, where theory expects "
    f"{resplit.expected:.1%}.\n\n"
    f"The interval's lower end is at least 0.5 for {np.mean(lower >= 0.5):.0%} of the images, and never "
    f"above {lower.max():.2f}. An interval does not improve an explanation. It tells you how "
    "far to rely on it."
)

# %% [markdown]
# ## Limits
#
# - Every guarantee here is about these patches against a blank. A network has seldom seen images with
#   black squares in them, so part of each value is its reaction to the squares.
# - Two photographs show that the method runs on a real network. They are too few to rank methods.
# - H-Shap's interval needs new images that are {term}`exchangeable <exchangeability>` with the
#   calibration images. Our shuffle mixes the same writers into every part, so it promises nothing about
#   a new writer.
# - This is the plainest H-Shap. Its authors' software can also discard quadrants with small values,
#   weight the patches and average over shifted grids.
#
# ## Summary
#
# - `Patches` turns an image model into a game, and `cpshap.explain` gives it the same promise and
#   error bars as a table.
# - H-Shap plays four-player games from coarse to fine, and skips regions that do not matter. It is exact
#   when any one important patch decides the output.
# - Elsewhere it is an approximation, and the paper's method tells how good a one.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-17-stand-in
# Explain the first 50 new digits again, but fill each masked patch from the mean of all the images. How
# similar are the values to those against a blank? Which are the true ones?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Both are estimates of true values, of two different games. Against a blank, only ink can
# matter. Against the mean image, missing ink matters too. No interval or error bar covers that gap.

# %% tags=["solution"]
against_the_mean = Patches(is_odd, stand_in=images.mean(axis=0))
other = cpshap.explain(against_the_mean, new_images[:50])
print(f"mean cosine {cosine(other.values, result.values[:50]).mean():.2f}")

# %% [markdown]
# :::{exercise}
# :label: ex-17-two-crosses
# Change the black box, so that it says 1 only if it sees at least *two* crosses. Put one cross in
# each of two opposite corners. What are the exact values, and what does H-Shap return?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** By symmetry each cross gets one half, but H-Shap finds neither. It keeps both quadrants
# in the first round. Then it blanks everything outside a quadrant, and one cross alone is worth nothing.


# %% tags=["solution"]
def sees_two_crosses(images):
    return 1.0 * ((images == CROSS).sum(axis=(1, 2)) >= 2)


corners = np.diag([CROSS, BLANK, BLANK, CROSS])
print("exact ", exact_values(Patches(sees_two_crosses), [corners])[0, [0, 15]].round(3))
print("H-Shap", h_shap(sees_two_crosses, corners, patch_side=1)[0][[0, 15]])

# %% [markdown]
# :::{exercise}
# :label: ex-17-weights
# Equal shares throw away the sizes that the small games found. Suppose that each kept patch got the
# product of its own value and its quadrant's instead. Is the method still exact on the crosses?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. With one cross in one quadrant and two in another, it gives $1/2$, $1/4$ and
# $1/4$, where the Shapley values are $1/3$ each.
