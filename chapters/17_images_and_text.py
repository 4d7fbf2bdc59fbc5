# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Images, text and other games
#
# Which part of a picture made the model decide? In "the soup was not bad", which word makes the review
# a good one? {cite:t}`alkhatib2024` name images and text as future work. Nothing in our method needs a
# table, once we have said who the {term}`players <player>` are.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - explain an image classifier with patches as players, and a text classifier with words;
# - say where another method is cheaper than ours;
# - write a game of your own, for players that are neither columns, patches nor words.
# :::
#
# ## Images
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
for_digits = cpshap.explain(game, new_images)
print(for_digits[:3])

# %% [markdown]
# [The promise](12_own_model.py#what-is-promised) is the one that a table gets, from the same {term}`audit`.
# Each image is sampled in steps, until the {term}`stopping rule` says that it has had enough. The result's
# `plot` lays the values over the image.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
show(
    "fig-digit-explained",
    caption="A digit and its explanation. Orange patches raise the probability of “odd”, and blue "
    "ones lower it. A patch is hatched if its {term}`error bar` crosses zero, so that its sign is not "
    "certain. The numbers tie the patches to the bars below.",
    alt="A handwritten digit beside a heat map of 16 patches, above a bar chart of the largest "
    "values with error bars.",
    figure=for_digits.plot(row=for_digits.audited.argmin(), max_features=6),
)

# %% [markdown]
# Sixteen players have 65,536 coalitions, which this small network can still afford for a few images.
# So we can check the promise against exact values.

# %%
from cpshap.reference import exact_values
from cpshap.similarity import cosine

exact = exact_values(game, new_images[:10])
similarity = cosine(for_digits.values[:10], exact)
print(f"{np.sum(similarity < 0.95)} of 10 are below 0.95")
print(f"{for_digits.total_calls / len(for_digits):.0f} calls an image, with the audit")

# %% [markdown]
# The grid and the blank are choices, and each choice makes another game.
#
# | To | Pass to `Patches` |
# |---|---|
# | Use other players, such as superpixels (regions of similar colour) | `segments=`, an integer label for each pixel, or a function from an image to such labels |
# | Show something else in a masked patch | `stand_in=`, a number, a colour, an image, or a function such as a blur |
#
# Images may be grey or in colour. If the model returns a score for each of many classes, give `explain` a
# `target_class`, or `target_class="predicted"`.
#
# ### A photograph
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
    "heat", [COLOURS["knn"], "white", COLOURS["best"]]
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
    "Orange patches raise the probability, and blue ones lower it. Both explainers have their default "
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
# The PartitionExplainer is cheaper than we are, and on the temple it is good enough with a hundred calls. But it
# soon stops improving, because it estimates something slightly different: it only tries
# coalitions that respect its halving of the image. KernelExplainer does about as well as we do for the
# same calls. What it lacks is a way to know how many calls are enough. One photograph cannot have an audit,
# so we sample it until its own standard errors vouch for the threshold, and that is cautious.
#
# ### H-Shap
#
# *H-Shap*, short for hierarchical Shap {cite:p}`teneggi2022`, is a fast method for images that the paper
# mentions. It cuts the image into four quadrants and computes their exact Shapley values, which takes only
# 16 coalitions. It discards the quadrants that do not matter, and repeats inside the others, down to single
# patches. The patches that are left share the credit equally.
#
# H-Shap is exact under the *multiple-instance assumption*: the model says 1 if it sees at least one
# important patch, and 0 if it sees none. Think of a model that looks for an infected cell on a microscope
# slide. An unimportant patch then has a Shapley value of zero, and the important ones are interchangeable,
# so equal shares are right.
#
# In a handwritten digit, strokes matter in combination and by different amounts, so there H-Shap is one more
# approximation of unknown quality. [Chapter 18](18_open_parts.py#intervals-for-each-explainer)
# puts the paper's interval on such explainers, with a table as its example.
#
# ## Text
#
# We start with a toy model that you can read, which gives the probability that a review is a good one.
# It adds up the adjectives, and the word just before an adjective may strengthen or reverse it. Like any text model for `cpshap`, it takes
# a list of strings and returns a number for each.

# %%
from itertools import pairwise

from scipy.special import expit

ADJECTIVES = {"superb": 4, "good": 2, "fine": 1, "dull": -1, "bad": -2, "awful": -4}
MODIFIERS = {"very": 1.5, "quite": 0.8, "not": -0.7}


def score(text):
    pairs = pairwise(["", *text.split()])
    return sum(MODIFIERS.get(one, 1) * ADJECTIVES.get(two, 0) for one, two in pairs)


def toy_model(texts):
    return expit([score(text) for text in texts])


# %% [markdown]
# The players are a sentence's words. A coalition keeps its words, in order, and deletes the
# others. `Words` is that game.

# %%
game = cpshap.game.Words(toy_model)
result = cpshap.explain(game, ["the soup was not bad", "very dull"])
for row in range(len(result)):
    print(result.players(row), result.values[row].round(2))

# %% [markdown]
# Sentences may differ in length, so `result.values[row]` has one value for each word of that row. In the
# first sentence "not" gets the credit. It means nothing by itself, but it turns "bad" around.
#
# Such short sentences get exact values. But each further word doubles their cost, so longer ones need
# estimates. We make up 300 reviews with two to four clauses, of three words each. One audit serves all
# their lengths, and `result.plot` colours the words.

# %%
rng = np.random.default_rng(0)
choices = [["soup", "fish", "wine", "music"], list(MODIFIERS), list(ADJECTIVES)]


def review(n_clauses):
    return " ".join(rng.choice(words) for words in choices * n_clauses)


reviews = [review(n_clauses) for n_clauses in rng.integers(2, 5, size=300)]
result = cpshap.explain(game, reviews)

# %% tags=["hide-input"]
n_words = np.array([len(values) for values in result.values])
show(
    "fig-review-explained",
    caption="A made-up review and its explanation. Orange words raise the probability of a good review, "
    "and blue words lower it. A word has a dotted frame if its {term}`error bar` crosses zero. A word "
    "that occurs twice is labelled with its position, counted from 0.",
    alt="A sentence of twelve words on coloured backgrounds, above a bar chart of the largest values "
    "with error bars.",
    figure=result.plot(row=np.argmax(n_words * ~result.recomputed), max_features=6),
)

# %% [markdown]
# `Words` has options like those of `Patches`.
#
# | To | Do |
# |---|---|
# | Use other players, such as lines | `Words(model, segments=str.splitlines)`, or any function from a text to its pieces |
# | Use pieces that you have already, such as the passages of a prompt | Give a list of strings in place of each text |
# | Replace a masked word, and not delete it | `Words(model, stand_in="[MASK]")` |
#
# ### A real model
#
# DistilBERT {cite:p}`sanh2019`, fine-tuned on the SST-2 film reviews, is a small language model that
# does the same job. The lines below explain it. They need `pip install transformers` and a download, so
# the book does not run them. `top_k=None` makes the pipeline return a score for every label.
#
# ```python
# from transformers import pipeline
#
# import cpshap
#
# name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# distilbert = pipeline(model=name, top_k=None, batch_size=64)
# result = cpshap.explain(
#     cpshap.game.Words(distilbert), ["The soup was not bad"], target_class="POSITIVE"
# )
# ```
#
# The rest of our results on text are from a **recorded** run of that model. A popular shortcut, *leave one out*,
# scores each word by how far the output falls without it. For $d$ words, that takes $d + 1$ calls in place
# of $2^d$. Here it is beside the exact values, for two sentences of our own.

# %% tags=["hide-input"]
examples = record.recorded("text_examples").groupby("example")
fig, axes = plt.subplots(1, 2, figsize=(6.4, 4.2))
for ax, (_, example) in zip(axes, examples, strict=True):
    places = np.arange(len(example))
    ax.barh(places - 0.2, example.exact, 0.4, color=COLOURS["reference"])
    ax.barh(places + 0.2, example.leave_one_out, 0.4, color=COLOURS["approximation"])
    ax.set_yticks(places, example.word)
    ax.invert_yaxis()
    ax.axvline(0, color=COLOURS["neutral"], linewidth=0.8)
    alike = cosine(example.leave_one_out.to_numpy(), example.exact.to_numpy())
    ax.set(title=f"Cosine {alike:.2f}", xlabel="Value")
fig.legend(
    ax.containers, ["Exact", "Leave one out"], loc="outside upper center", ncols=2
)
largest = example.leave_one_out.abs().max()
show(
    "fig-leave-one-out-examples",
    caption="DistilBERT's recorded values for two sentences, read from the top down. On the right, "
    f"leaving out any one word moves the output by at most {largest:.5f}, so those bars are too short to "
    "see. Their cosine compares only their proportions.",
    alt="Two bar charts with a pair of bars for each word. On the right only the exact values show.",
)

# %% tags=["remove-input"]
sentences = record.recorded("text_sentences")
say(
    "On the right, “superb” occurs twice, so the model stays sure whichever one word is removed. The run "
    f"also has {len(sentences)} review sentences of {{cite:t}}`kotzias2015`, with only "
    f"{sentences.words.min()} to {sentences.words.max()} words, so that we could afford their exact "
    "values. Leaving one word out reaches a cosine of 0.95 on "
    f"{(sentences.leave_one_out >= 0.95).mean():.0%} of them."
)

# %% [markdown]
# ### What the promise costs

# %% tags=["remove-input"]
text_runs = record.recorded("text_runs")
OURS = ["cpshap", "cpshap, no audit"]
unaudited = text_runs[text_runs.method == "cpshap, no audit"]
say(
    "The table gives the model calls for each of those reviews, and the share of them that end below the "
    f"cosine that we ask for. Our lines are means over {unaudited.groupby('threshold').size().min()} "
    "seeds, with the audit's calls counted. The lines marked *no audit* use only "
    f"{unaudited.sentences.max()} of the sentences, which are too few to repay an audit, so each must "
    "vouch for itself. The peer is the "
    f"cheapest of {text_runs.method.nunique() - len(OURS)} estimators in `shapiq` "
    "{cite:p}`muschalik2024`, given the least budget at which 95% of the sentences pass. Finding that "
    "budget took the exact values, and the peer is not charged for them."
)

lines = {}
comparisons = []
for threshold, at_threshold in text_runs.groupby("threshold"):
    found = at_threshold.groupby("method").mean()
    peer = found.drop(OURS).calls.idxmin()
    lines[f"{threshold}: ours"] = found.loc["cpshap"]
    lines[f"{threshold}: ours, no audit"] = found.loc["cpshap, no audit"]
    lines[f"{threshold}: peer, {peer}"] = found.loc[peer]
    ratio = found.calls["cpshap"] / found.calls[peer]
    winner = "the peer is cheaper" if ratio > 1 else "we are cheaper than the peer"
    if abs(ratio - 1) < 0.05:
        winner = "the peer is about level with us"
    comparisons.append(
        f"At {threshold}, {winner}: with the audit, we take {ratio:.2f} times its calls."
    )
costs = pd.DataFrame(lines).T
shown = pd.DataFrame({"Calls": costs.calls, "Below (%)": 100 * costs.below})
shown.loc["Exact values"] = [sentences.exact_calls.mean(), 0]
table(shown, {"Calls": 0, "Below (%)": 1})
say(
    f"{' '.join(comparisons)} What we add is that nobody has to know the right budget. In each of our "
    f"lines, at least {costs.covered.min():.1%} of the sentences have all their exact values within the "
    "error bars."
)

# %% [markdown]
# ## Any other game
#
# `Words` and `Patches` are small classes, and you can write another. An *item* is one thing to explain,
# such as a row or a text. A `Game` has two methods. `count_features` gives the number of players of each
# item, and `__call__` gives the worths of items and coalitions.
#
# As an example, a shop gives 20% off any basket above 50. Which goods earned the discount? An item is a basket's
# list of prices, and a coalition is worth the discount on its own goods.


# %%
from cpshap.coalitions import Game


class Discount(Game):
    def count_features(self, baskets):
        return np.array([len(prices) for prices in baskets])

    def __call__(self, baskets, coalitions):
        totals = (np.array(baskets)[:, None] * coalitions).sum(axis=2)
        return 0.2 * totals * (totals > 50)


shares = cpshap.explain(Discount(), [[40, 8, 8], [30, 15, 10, 5]])
for values in shares.values:
    print(values.round(2))

# %% [markdown]
# `coalitions` has `True` for each player that is kept. It is shaped (coalitions, players), or (items,
# coalitions, players) when each item has its own, and NumPy's broadcasting handles both. The game is called
# on items of one size at a time, and returns a worth for each item and coalition. In the first basket all
# three goods are needed to pass 50, so they share equally, whatever their prices.
#
# ## Limits
#
# - Every guarantee here is about one way of masking. A network has seldom seen black squares, or sentences
#   with words deleted, so part of each value is its reaction to the masking.
# - Two photographs are too few to rank methods, and we have not compared methods on long texts.
# - Images and texts get no {term}`surrogate <surrogate model>`, so a large batch saves fewer calls than it
#   does for a table.
#
# ## Summary
#
# - `Patches` and `Words` turn a model of images or texts into a game, and you can write a `Game` of your
#   own. `cpshap.explain` gives each the same promise and error bars as a table.
# - A peer can be cheaper here, but it does not tell you how many calls are enough.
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
against_the_mean = cpshap.game.Patches(is_odd, stand_in=images.mean(axis=0))
other = cpshap.explain(against_the_mean, new_images[:50])
print(f"mean cosine {cosine(other.values, for_digits.values[:50]).mean():.2f}")

# %% [markdown]
# :::{exercise}
# :label: ex-17-deleted-words
# In "not very good", our toy model's "not" does nothing, since it does not stand just before an
# adjective. Does it get a value of zero? Try deleting masked words, and then replacing them.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Not when words are deleted. The coalition without "very" reads "not good", in which "not"
# matters a great deal. With a stand-in, it reads "not _ good", and "not" never does anything.

# %% tags=["solution"]
for stand_in in ("", "_"):
    words = cpshap.game.Words(toy_model, stand_in=stand_in)
    print(repr(stand_in), cpshap.explain(words, ["not very good"]).values[0].round(2))
