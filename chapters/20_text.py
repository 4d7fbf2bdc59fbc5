# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Text, and any other game
#
# In "the soup was not bad", which word makes the review a good one? Words act together, so sharing
# out the credit takes many model calls, and each call to a language model is slow.
# {cite:t}`alkhatib2024` name text as future work, in their Section 6. We try the method on a toy model
# that you can read, and then look at a recorded run on a real one, DistilBERT.
#
# :::{admonition} Objectives
# :class: tip
# In about 25 minutes, you will learn to:
#
# - explain a text classifier, with words as players;
# - say how wrong it is to leave out one word at a time;
# - write a game of your own, for players that are neither columns, patches nor words.
# :::
#
# ## A game of words
#
# Our toy model gives the probability that a review is a good one. It adds up the adjectives, and the
# word just before an adjective may strengthen or reverse it. Like any text model for `cpshap`, it takes
# a list of strings and returns a number for each.

# %%
from itertools import pairwise

import numpy as np
from scipy.special import expit

ADJECTIVES = {"superb": 4, "good": 2, "fine": 1, "dull": -1, "bad": -2, "awful": -4}
MODIFIERS = {"very": 1.5, "quite": 0.8, "not": -0.7}


def score(text):
    pairs = pairwise(["", *text.split()])
    return sum(MODIFIERS.get(one, 1) * ADJECTIVES.get(two, 0) for one, two in pairs)


def toy_model(texts):
    return expit([score(text) for text in texts])


# %% [markdown]
# The players are a sentence's words. A {term}`coalition` keeps its words, in order, and deletes the
# others. Its worth is the model's output for what remains. `Words` is that game, and `cpshap.explain`
# takes it in place of a model.

# %%
import cpshap

game = cpshap.game.Words(toy_model)
result = cpshap.explain(game, ["the soup was not bad", "very dull"])
for row in range(len(result)):
    print(result.players(row), result.values[row].round(2))

# %% [markdown]
# Sentences may differ in length, so `result.values[row]` has one value for each word of that row. In the
# first sentence "not" gets the credit. It means nothing by itself, but it turns "bad" around.
#
# ## Many sentences
#
# Such short sentences get exact values. But each further word doubles their cost, so longer ones need
# estimates. We make up 300 reviews with two to four clauses, of three words each.

# %%
rng = np.random.default_rng(0)
choices = [["soup", "fish", "wine", "music"], list(MODIFIERS), list(ADJECTIVES)]


def review(n_clauses):
    return " ".join(rng.choice(words) for words in choices * n_clauses)


reviews = [review(n_clauses) for n_clauses in rng.integers(2, 5, size=300)]
result = cpshap.explain(game, reviews)
print(result[:3])

# %% [markdown]
# As for a table, an {term}`audit` learns how many calls the sentences need
# ([Chapter 17](17_one_call.py)), and each sentence takes steps until it has had enough
# ([Chapter 16](16_enough_calls.py)). One {term}`stopping rule` serves all lengths, since its proof lets
# each row have steps of its own. `result.plot(row)` colours the words.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

from cpshap.experiment import record
from cpshap.report.style import COLOURS, say, show, table, use_book_style

use_book_style()
n_words = np.array([len(values) for values in result.values])
show(
    "fig-review-explained",
    caption="A made-up review and its explanation. Blue words raise the probability of a good review, "
    "and orange words lower it. A word has a dotted frame if its {term}`error bar` crosses zero. A word "
    "that occurs twice is labelled with its position, counted from 0.",
    alt="A sentence of twelve words on coloured backgrounds, above a bar chart of the largest values "
    "with error bars.",
    figure=result.plot(row=np.argmax(n_words * ~result.recomputed), max_features=6),
)

# %% [markdown]
# To check the promise, we get the exact values of the first 100 reviews. Only exact values have a
# similarity of 1, so we ask for that.

# %%
from cpshap.similarity import cosine

exact = cpshap.explain(game, reviews[:100], min_similarity=1)
similarity = np.array(list(map(cosine, result.values, exact.values)))
print(f"{np.mean(similarity < 0.95):.0%} are below 0.95")
print(f"calls a sentence, with the audit: {result.total_calls / len(result):.0f}")
print(f"calls a sentence, not audited:    {result.calls[~result.audited].mean():.0f}")
print(f"calls a sentence, if exact:       {exact.total_calls / len(exact):.0f}")

# %% [markdown]
# Most of our calls go to the audit, so a larger batch would be cheaper for each sentence.
#
# Splitting at spaces and deleting are choices, and each choice makes another game.
#
# | To | Do |
# |---|---|
# | Use other players, such as lines | `Words(model, segments=str.splitlines)`, or any function from a text to its pieces |
# | Use pieces that you have already, such as the passages of a prompt | Give a list of strings in place of each text |
# | Replace a masked word, and not delete it | `Words(model, stand_in="[MASK]")` |
#
# A text may have up to 512 players. An empty text has none, and gets no values. `result.to_shap()` suits
# `shap.plots.text`.
#
# ## A real model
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
# The rest of this section is from a **recorded** run of that model.

# %% tags=["hide-input"]
sentences = record.recorded("text_sentences")
milliseconds = 1000 * sentences.seconds.sum() / sentences.exact_calls.sum()
say(
    f"The run has {len(sentences)} review sentences of {{cite:t}}`kotzias2015`, with "
    f"{sentences.words.min()} to {sentences.words.max()} words, and a median of {sentences.words.median():.0f}. We asked the model about every coalition "
    "of each, so all comparisons are with exact values. That is why the sentences are short. A call took "
    f"{milliseconds:.1f} ms on one core of an {sentences.hardware[0]}."
)

# %% [markdown]
# ### Leave one word out
#
# A popular shortcut scores each word by how far the output falls without it:
#
# $$
# \hat\phi_j = v(N) - v(N \setminus \{j\}).
# $$ (eq-20-leave-one-out)
#
# For $d$ words, that takes $d + 1$ calls in place of $2^d$. Here it is beside the exact values, for two
# sentences of our own.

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

# %% tags=["hide-input"]
shortcut = sentences.leave_one_out
fig, ax = plt.subplots(figsize=(6.4, 3))
ax.hist(shortcut, np.linspace(-1, 1, 41), color=COLOURS["approximation"])
ax.set(xlabel="Cosine similarity to the exact values", ylabel="Sentences")
show(
    "fig-leave-one-out",
    caption=f"Over the recorded reviews, leaving one word out has a mean cosine of {shortcut.mean():.2f}. "
    f"It reaches 0.95 on {(shortcut >= 0.95).mean():.0%} of the sentences, and is below zero on "
    f"{(shortcut < 0).mean():.0%}.",
    alt="A histogram that leans towards 1, with a long tail that reaches below zero.",
)

# %% [markdown]
# ### What the promise costs
#
# The table gives the model calls for each sentence, and the share of sentences that end below the
# threshold. Our lines are means over 20 seeds, with the audit's calls counted. The lines marked *no audit*
# use only 70 of the sentences, which are too few to repay an audit. The peer is the cheapest of three estimators in
# `shapiq` {cite:p}`muschalik2024`, given the least budget at which 95% of the sentences pass. Finding that
# budget took the exact values, and the peer is not charged for them.

# %% tags=["hide-input"]
runs = record.recorded("text_runs").groupby(["threshold", "method"]).mean()
lines = {}
for threshold in (0.95, 0.99):
    found = runs.loc[threshold]
    peers = found.drop(["cpshap", "cpshap, no audit"])
    lines[f"{threshold}: ours"] = found.loc["cpshap"]
    lines[f"{threshold}: ours, no audit"] = found.loc["cpshap, no audit"]
    lines[f"{threshold}: peer, {peers.calls.idxmin()}"] = peers.loc[
        peers.calls.idxmin()
    ]
costs = pd.DataFrame(lines).T
shown = pd.DataFrame({"Calls": costs.calls, "Below (%)": 100 * costs.below})
shown.loc["Exact values"] = [sentences.exact_calls.mean(), 0]
table(shown, {"Calls": 0, "Below (%)": 1})
ratios = {
    threshold: runs.calls[threshold, "cpshap"]
    / runs.calls[threshold].drop(["cpshap", "cpshap, no audit"]).min()
    for threshold in (0.95, 0.99)
}
covered = runs.covered.dropna()
say(
    f"With the audit we take {ratios[0.95]:.2f} times the peer's calls at 0.95, and {ratios[0.99]:.2f} "
    "times at 0.99. So on sentences this short, a peer that is told its ideal budget is cheaper at 0.95, "
    "and about level at 0.99. What we add is that nobody has to know that budget. Without an audit each sentence "
    "must vouch for itself, which costs more and leaves fewer below the threshold. In each of our four "
    f"lines, at least {covered.min():.1%} of the sentences have all their exact values within the error bars."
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
# - Deleting words makes sentences that nobody would write. Masking them, or letting a language
#   model fill the gaps, gives another game and other values.
# - The recorded sentences are short, so that we could check them. We have not measured the cost on long
#   texts.
# - There is no {term}`surrogate <surrogate model>` for texts, so a large batch saves less than it does for a
#   table.
#
# ## Summary
#
# - `Words` turns a text model into a game, for sentences of any lengths. The promise and the error bars are
#   those of a table.
# - Leaving one word out is cheap, and often far from the Shapley values.
# - Any function from coalitions to worths can be a `Game`, and `cpshap.explain` takes it.
#
# ## Exercises
#
# :::{exercise}
# :label: ex-20-leave-one-out
# Why are all the leave-one-out values of the second recorded sentence near zero? Suppose that they were
# too small, but in the right proportions. Would the cosine notice?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** "Superb" occurs twice, and the model stays sure whichever one word is removed. The exact
# values also count short fragments, in which even "food" or "long" moves the output. The cosine sees only
# proportions, so it would miss an error that shrinks all values alike.
# [Chapter 21](21_open_parts.py#other-similarities) has a measure that sees it.

# %% [markdown]
# :::{exercise}
# :label: ex-20-stand-in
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

# %% [markdown]
# :::{exercise}
# :label: ex-20-groups
# Split the first 100 toy reviews by their length. Which cost most? Is each length promised 95%?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** The cell compares them, without the audited reviews. The promise is an average over all
# sentences. For one within each length, pass the lengths as `groups=`.

# %% tags=["solution"]
lengths = np.array([len(values) for values in exact.values])
for length in np.unique(lengths):
    group = (lengths == length) & ~result.audited[:100]
    calls = result.calls[:100][group].mean()
    below = np.sum(similarity[group] < 0.95)
    print(f"{length:2} words: {calls:.0f} calls, {below} of {group.sum()} below")
