# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The Shapley value
#
# Three musicians play in the street and earn more together than they would apart. How should they
# split the money? {cite:t}`shapley1953` gave an answer for any game of this kind. Replace the
# musicians by features and the money by a prediction, and his answer becomes an explanation.
#
# :::{admonition} Objectives
# :class: tip
# In about 30 minutes, you will learn to:
#
# - work out Shapley values by hand, and with a formula;
# - turn a model and a row into a game, and play it;
# - state and test local accuracy, missingness and consistency.
# :::
#
# ## A game by hand
#
# Ana sings, Ben plays the guitar and Cy drums. They know what every line-up earns in an evening,
# in pounds. Nobody pays to hear Cy alone, but he makes any band better.

# %%
players = ["Ana", "Ben", "Cy"]
earnings = {
    (): 0,
    ("Ana",): 30,
    ("Ben",): 12,
    ("Cy",): 0,
    ("Ana", "Ben"): 60,
    ("Ana", "Cy"): 42,
    ("Ben", "Cy"): 18,
    ("Ana", "Ben", "Cy"): 90,
}

# %% [markdown]
# :::{prf:definition} Game
# :label: def-02-game
# A *game* has $d$ players, $N = \{1, \dots, d\}$. Any set of them, $S \subseteq N$, is a
# {term}`coalition`. The game gives each coalition a number $v(S)$, its *worth*. The
# *marginal contribution* of player $j$ to a coalition $S$ without $j$ is how much the worth rises
# when $j$ joins:
#
# $$
# \Delta_j(S) = v(S \cup \{j\}) - v(S).
# $$
# :::
#
# In the band, a coalition is a line-up and its worth is what it earns. Ben alone earns £12, and
# with Cy £18, so Cy's marginal contribution to Ben is £6.
#
# How should the three split their £90?
# An equal split ignores that Ana draws the crowd. A split by solo earnings gives Cy nothing, though
# the others would miss him.
#
# Here is another idea. Let the players arrive one at a time, and pay each their marginal
# contribution to those already there. If Ana comes first she gets £30. Ben then takes the earnings
# from £30 to £60 and gets £30, and Cy gets the last £30.
#
# That depends on who happened to come first. So we try all six orders, and take the average. The
# function `payouts` lists the earnings after each arrival, and pays each player the rise.

# %%
from itertools import permutations

import numpy as np
import pandas as pd


def payouts(order):
    line_ups = [tuple(sorted(order[:count])) for count in range(len(order) + 1)]
    so_far = [earnings[line_up] for line_up in line_ups]
    return {who: so_far[turn + 1] - so_far[turn] for turn, who in enumerate(order)}


paid = {", ".join(order): payouts(order) for order in permutations(players)}
by_order = pd.DataFrame(paid).T

# %% [markdown]
# In the figure, each bar is one order of arrival, and its colours show who gets how much. The
# colours always run Ana, Ben, Cy, whoever arrived first. The last bar is the average of the six.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from cpshap.report.style import COLOURS, say, show, use_book_style

use_book_style()
bars = pd.concat([by_order, by_order.mean().to_frame("Average").T])[players]
heights = np.append(np.arange(len(by_order)), len(by_order) + 0.5)
shades = {"Ana": "reference", "Ben": "approximation", "Cy": "interval"}
fig, ax = plt.subplots()
for player, fill in shades.items():
    left = bars.cumsum(axis=1)[player] - bars[player]
    drawn = ax.barh(heights, bars[player], left=left, color=COLOURS[fill], label=player)
    labels = [f"{v:.0f}" if v else "" for v in bars[player]]
    ax.bar_label(drawn, labels, label_type="center", c="w" if player == "Ana" else "k")
ax.set_yticks(heights, bars.index)
ax.set(xlabel="Payout (£)", ylabel="Order of arrival")
ax.invert_yaxis()
fig.legend(loc="outside upper right", ncols=3)
show(
    "fig-orders",
    caption="Every order hands out the same total, but divides it differently. The average of the "
    "six is the Shapley value.",
    alt="Six stacked bars of equal length, one for each order of three players, and a seventh for "
    "their average.",
)

# %% tags=["remove-input"]
fair = by_order.mean()
say(
    f"Ana's payout ranges from £{by_order['Ana'].min()} to £{by_order['Ana'].max()}. "
    f"On average she gets £{fair['Ana']:.0f}, Ben £{fair['Ben']:.0f} and Cy £{fair['Cy']:.0f}. "
    "These are their {term}`Shapley values <Shapley value>`."
)

# %% [markdown]
# ## The formula
#
# Many orders repeat the same work. All that matters to player $j$ is the coalition $S$ that came
# earlier, and not the order within it. So we can go through the coalitions, and count how many
# orders lead to each.
#
# Write $|S|$ for the number of players in $S$. They can arrive in $|S|!$ orders. Then comes $j$, and
# the remaining players can follow in $(d - |S| - 1)!$ orders. Multiply the two, and divide by all
# $d!$ orders: that is the chance that $j$ finds exactly $S$ already there. Cy, for example, finds
# both Ana and Ben there in $2! \cdot 0! = 2$ of the 6 orders.
#
# :::{prf:definition} Shapley value
# :label: def-02-shapley
# The Shapley value $\phi_j$ ("phi") of player $j$ is their marginal contribution, averaged over
# all orders of arrival:
#
# $$
# \phi_j = \sum_{S \not\ni j} \tfrac{|S|!\,(d - |S| - 1)!}{d!}\, \Delta_j(S).
# $$ (eq-02-shapley)
#
# The sum runs over all coalitions $S$ without $j$, the empty one included.
# :::
#
# The fraction in {eq}`eq-02-shapley` is the coalition's *weight*. It simplifies to
# $1 / \bigl(d \binom{d-1}{|S|}\bigr)$, and SciPy's `comb` computes the binomial coefficient.
#
# In code, players are numbered from 0, and a coalition is a row of $d$ booleans:
# `[True, False, True]` is Ana and Cy. `all_coalitions(d)` is the array of all $2^d$ such rows. A
# game is a function that takes an array of coalitions, and returns one worth for each row.

# %%
from scipy.special import comb

from cpshap.coalitions import all_coalitions
from cpshap.report.checks import agree


def shapley_value(v, j, d):
    coalitions = all_coalitions(d)
    without = coalitions[~coalitions[:, j]]  # Those that j is not in.
    joined = without | (np.arange(d) == j)  # The same, with j added.
    weights = 1 / (d * comb(d - 1, without.sum(axis=1)))
    return weights @ (v(joined) - v(without))


# %% [markdown]
# We write the band as such a game. The formula should then agree with the average of the six
# orders. Throughout the book, `agree` makes such checks. It prints the largest difference between two
# results, and raises an error if that is above its `tolerance`.


# %%
def band(coalitions):
    return np.array([earnings[tuple(np.array(players)[S])] for S in coalitions])


agree([shapley_value(band, j, 3) for j in range(3)], by_order.mean()[players])

# %% [markdown]
# ## From a model to a game
#
# Now let the players be the features of one row $x$. A coalition's worth should be what the
# {term}`black box` $B$ predicts from those features alone. But a model needs a number in every
# column, so something must stand in for the others. We fix one row for that purpose, the *baseline
# row*. To *mask* a feature is to replace its value by the baseline row's.
#
# :::{prf:definition} Masking game
# :label: def-02-masking
# Fix a {term}`baseline row` $b$. The {term}`masking game` of the model $B$ and the row $x$ is
#
# $$
# v(S) = B(x_S, b_{\bar S}),
# $$ (eq-02-masking)
#
# where the row $(x_S, b_{\bar S})$ takes the features in $S$ from $x$, and all the others from $b$.
# Those others are the *complement* of $S$, written $\bar S$.
# :::
#
# Two coalitions are special. The full one masks nothing, so its worth $v(N) = B(x)$ is the
# prediction. The empty one, written $\emptyset$, masks everything. Its worth $v(\emptyset) = B(b)$
# is called the {term}`base value`. The band earned nothing when nobody played, but a model always
# says something. So the features share out only the gap from the base value to the prediction.
#
# As in the paper, our baseline row is the training mean, which is all zeros after standardising. We
# return to the snail of [Chapter 1](01_why_explain.py): the test row whose probability of being
# young is nearest to 0.8.

# %%
from cpshap.experiment import prepare

splits, model = prepare("abalone")
names, d = splits.test.columns, splits.test.shape[1]
row = splits.test.iloc[[abs(model.predict_proba(splits.test)[:, 1] - 0.8).argmin()]]
x, b = row.to_numpy()[0], np.zeros(d)

# %% [markdown]
# `masking` returns the game of {eq}`eq-02-masking`. For each coalition, `np.where` builds the mixed
# row, and the model gives its probability of being young.


# %%
def masking(x, b):
    return lambda S: model.predict_proba(np.where(S, x, b))[:, 1].astype(float)


def shapley_values(v):
    return np.array([shapley_value(v, j, d) for j in range(d)])


v = masking(x, b)
phi = shapley_values(v)

# %% [markdown]
# The function that paid the band has now explained a model. `cpshap` gets the same values.

# %%
from cpshap.game import masking_game
from cpshap.shapley import exact_values

game = masking_game(model, splits.train, baseline=0.0)
agree(phi, exact_values(game, row)[0])

# %% [markdown]
# The next figure is a *waterfall*. Read it from the top. The first bar starts at the base value, and
# each later bar starts where the one above it ended. A bar's length is that feature's Shapley value.

# %% tags=["hide-input"]
RAISES, LOWERS = "#D55E00", "#0072B2"
base, p = game.base_value, game.output(row)[0]
order = np.argsort(-abs(phi))
ends = base + phi[order].cumsum()
fig, ax = plt.subplots(figsize=(6.4, 4.2))
fills = np.where(phi[order] > 0, RAISES, LOWERS)
bars = ax.barh(names[order], phi[order], left=ends - phi[order], color=fills)
for bar, value in zip(bars, phi[order], strict=True):
    corner = bar.get_bbox().xmax + 0.015, bar.get_center()[1]
    ax.text(*corner, f"{value:+z.3f}", va="center", size=10, backgroundcolor="w")
for level, text in ((base, "base value"), (p, "prediction")):
    ax.axvline(level, color=COLOURS["neutral"], linewidth=1, linestyle="--", zorder=1)
    ax.text(level, 1.02, text, transform=ax.get_xaxis_transform(), ha="center")
ax.set(xlabel="Probability of being young", xlim=(0, ends.max() + 0.2))
ax.invert_yaxis()
show(
    "fig-waterfall",
    caption="The snail's Shapley values, largest first, laid end to end from the base value to the "
    "prediction. Orange bars raise the probability and blue bars lower it.",
    alt="A waterfall chart of ten bars that leads from the base value to the prediction.",
)

# %% tags=["remove-input"]
first = order[0]
say(
    f"The largest value belongs to {names[first]}. Unmasking it "
    f"{'raises' if phi[first] > 0 else 'lowers'} the probability by {abs(phi[first]):.2f}, on "
    "average over all orders.\n\n"
    f"Notice the base value, {base:.2f}. It is the prediction for the average row, which is not the "
    f"average prediction: that is {game.output(splits.train).mean():.2f} on the training rows."
)

# %% [markdown]
# ## Play the game
#
# The next figure lets you play this snail's game, in two ways.
#
# 1. **Build a coalition.** Tick a feature to give it the snail's own value, and clear it to mask it.
#    The top bar is the worth of the ticked features. Under it is each feature's marginal contribution
#    to the other ticked features, which is how far the worth moves when you tick that feature.
# 2. **Add random orders.** In each order, all the features arrive one at a time, whichever are
#    ticked. They are paid their marginal contributions, as the musicians were. Each gold bar is one
#    feature's average payout over the orders so far, and the black mark is its exact Shapley value.
#    The column *Turn* says when the feature arrived in the latest order.

# %% tags=["hide-input"]
import altair as alt

from cpshap.report.interactive import Button, show_interactive

# A coalition's place in `worths` is the sum of its members' bits.
worths, bits = v(all_coalitions(d)), 2 ** np.arange(d)
n_runs, most = 3, 1000  # "Start again" moves on to the next run of orders.
rng = np.random.default_rng(0)
# `turns` is when each feature arrives, and `earlier` the coalition that it then finds.
turns = rng.permuted(np.tile(np.arange(d), (n_runs, most, 1)), axis=-1)
earlier = (turns[..., None, :] < turns[..., None]) @ bits
added = worths[earlier + bits] - worths[earlier]  # Shaped (runs, orders, features).
averages = added.cumsum(axis=1) / np.arange(1, most + 1)[:, None]
gaps = abs(averages - phi).max(axis=-1)

boxes = [
    alt.param(f"on{j}", value=False, bind=alt.binding_checkbox(name=name))
    for j, name in enumerate(names)
]
place = " + ".join(f"on{j} * {bit}" for j, bit in enumerate(bits))
state = [
    alt.param("orders", value=0),
    alt.param("run", value=0),
    alt.param("worths", value=worths.round(5).tolist()),
    alt.param("gaps", value=gaps.round(5).tolist()),
    alt.param("ticked", expr=" + ".join(f"on{j} * 1" for j in range(d))),
    alt.param("place", expr=place),
    alt.param("worth", expr="worths[place]"),
    alt.param(
        "so_far", expr="format(orders, ',') + (orders == 1 ? ' order' : ' orders')"
    ),
]

scale = alt.X("worth:Q", scale=alt.Scale(domain=[0, 1]), title=None).axis(
    values=[0, 0.5, 1]
)
levels = pd.DataFrame({"worth": [base, p], "label": ["base value", "prediction"]})
marks = alt.Chart(levels).encode(x=scale)
heading = f"'Worth with ' + ticked + ' of {d} ticked: ' + format(worth, '.3f')"
coalition_view = alt.layer(
    alt.Chart(levels.head(1))
    .transform_calculate(worth="worth")
    .mark_bar(size=16, color=COLOURS["neutral"])
    .encode(x=scale),
    marks.mark_rule(strokeDash=[3, 2]),
    marks.mark_text(y=-8, fontSize=12).encode(text="label:N"),
).properties(height=30, title=alt.Title(alt.expr(heading)))

features = pd.DataFrame({"feature": names, "bit": bits, "exact": phi})
features["averages"] = np.moveaxis(averages, -1, 0).round(5).tolist()
features["turns"] = np.moveaxis(turns + 1, -1, 0).tolist()
lines = alt.Chart(features).encode(
    y=alt.Y("feature:N", scale=alt.Scale(domain=list(names[order])), title=None)
)


def along(field, title, possible):
    reach = alt.Scale(domain=[possible.min() - 0.02, possible.max() + 0.02], nice=False)
    return alt.X(f"{field}:Q", scale=reach, stack=None, title=title).axis(tickCount=4)


def column(chart, field, digits, shift):
    """A column of numbers and its header, `shift` pixels to the right of the bars."""
    look = {"align": "right", "dx": shift, "fontSize": 12}
    cells = chart.mark_text(**look).encode(text=alt.Text(f"{field}:Q", format=digits))
    header = alt.Chart(levels.head(1)).mark_text(y=-8, text=field.title(), **look)
    return (cells + header).encode(x=alt.value("width"))


joining = lines.transform_calculate(
    adds="worths[place | datum.bit] - worths[place & ~datum.bit]"
)
places = np.arange(2**d)[:, None]
contributions = worths[places | bits] - worths[places & ~bits]
joining_view = alt.layer(
    joining.mark_bar(size=12).encode(
        x=along("adds", None, contributions),
        color=alt.condition("datum.adds > 0", alt.value(RAISES), alt.value(LOWERS)),
    ),
    column(joining, "adds", "+.3f", 50),
).properties(height=180, title="Marginal contribution to the others ticked")

paying = lines.transform_filter("orders > 0").transform_calculate(
    average="datum.averages[run][orders - 1]", turn="datum.turns[run][orders - 1]"
)
orders_view = alt.layer(
    paying.mark_bar(size=12, color=COLOURS["approximation"]).encode(
        x=along("average", "Payout", averages)
    ),
    lines.mark_tick(color="black", thickness=2, size=16, opacity=1).encode(x="exact:Q"),
    column(paying, "average", "+.3f", 50),
    column(paying, "turn", "d", 82),
).properties(height=180, title=alt.Title(alt.expr("'Average payout over ' + so_far")))

steps = {"Add one order": 1, "Add ten": 10, "Add 100": 100}
buttons = [
    Button(label, {"orders": f"min(orders + {step}, {most})"}, f"orders < {most}")
    for label, step in steps.items()
]
afresh = {"orders": "0", "run": f"(run + 1) % {n_runs}"}
buttons.append(Button("Start again", afresh | {f"on{j}": "false" for j in range(d)}))
show_interactive(
    "fig-play-the-game",
    (coalition_view & joining_view & orders_view).add_params(*boxes, *state),
    buttons=buttons,
    readout="'The coalition is worth ' + format(worth, '.3f') + '. ' + (orders == 0 ? "
    "'No orders yet.' : 'After ' + so_far + "
    "', the largest gap between an average and its Shapley value is ' + "
    "format(gaps[run][orders - 1], '.3f') + '.')",
    caption="The snail's game. Top: the worth of one coalition. Middle: what each feature adds to "
    "the other ticked features (orange raises the worth, and blue lowers it). Bottom: the Shapley "
    "values (black marks), which the average payouts approach as you add orders.",
    alt="Ten checkboxes set a bar that shows a coalition's worth, and ten bars that show each "
    "feature's marginal contribution. Buttons add random orders, and ten bars of average payouts "
    "approach marks at the exact Shapley values.",
)

# %% tags=["remove-input"]
alone = worths[bits[first]] - worths[0]
last = worths[-1] - worths[-1 - bits[first]]
idle = " or ".join(names[(contributions == 0).all(axis=0)])
idle_note = (
    f" Ticking {idle} never changes the worth. A tree only asks whether a number is above some "
    "cut-off, and in such a column the snail's number and the baseline row's lie on the same side of "
    "every cut-off."
)
say(
    f"You will find that a feature has no single effect. Tick {names[first]} alone, and it adds "
    f"{alone:.2f} to the base value. Tick it after all the others, and it adds {last:.2f}."
    f"{idle_note if idle else ''}\n\n"
    f"So one order is a poor guide. After the first, the largest gap between a gold bar and its mark "
    f"is {gaps[0, 0]:.2f}. After 100 orders it is {gaps[0, 99]:.2f}, and "
    f"after {most:,} it is {gaps[0, -1]:.2f}. *Start again* clears the ticks and gives you different "
    "orders, whose averages head for the same marks."
)

# %% [markdown]
# ## Three properties
#
# Why this average, and not some other rule? {cite:t}`lundberg2017` ask three things of an
# explanation that gives each feature a number. We state each for the masking game, and test it.
#
# ### Local accuracy
#
# :::{prf:definition} Local accuracy
# :label: def-02-local-accuracy
# An explanation has {term}`local accuracy` if the base value and the features' values add up to
# the prediction:
#
# $$
# v(\emptyset) + \sum_{j \in N} \phi_j = B(x).
# $$ (eq-02-local-accuracy)
# :::
#
# In any one order, the marginal contributions are the steps of a walk from $v(\emptyset)$ to
# $v(N)$. So they add up to the gap between the two. That holds for every order, and so for the
# average too. This is why the waterfall ends at the prediction.

# %%
agree(game.base_value + phi.sum(), model.predict_proba(row)[0, 1])

# %% [markdown]
# ### Missingness
#
# :::{prf:definition} Missingness
# :label: def-02-missingness
# Call a feature *absent* if the row already has the baseline row's value for it, $x_j = b_j$. An
# explanation has {term}`missingness` if every absent feature gets $\phi_j = 0$.
# :::
#
# Masking such a feature changes no row, so all its marginal contributions are zero. To see it, we
# take the snail's most important feature, the one whose Shapley value is furthest from zero. We set
# that measurement to the baseline row's, and compute the Shapley values again.

# %%
top = abs(phi).argmax()
altered = x.copy()
altered[top] = b[top]
without_top = shapley_values(masking(altered, b))
print(f"{names[top]}: {phi[top]:.3f} before, {without_top[top]:.3f} now")

# %% [markdown]
# The same argument gives zero to any feature that never changes the model's output. Despite the
# name, missingness is not about empty cells in your data. A model may well use the fact that a cell
# is empty, and that feature then gets credit like any other.
#
# ### Consistency
#
# :::{prf:definition} Consistency
# :label: def-02-consistency
# Take two games $v$ and $v'$, such as those of two models for one row. Suppose that feature $j$
# contributes at least as much in the second game as in the first,
#
# $$
# \Delta'_j(S) \ge \Delta_j(S),
# $$
#
# for every $S$ without $j$. An explanation has {term}`consistency` if $j$'s value is then at least
# as large in the second game too: $\phi'_j \ge \phi_j$.
# :::
#
# So if a changed model gains more from a feature in every coalition, the feature's credit must not
# fall. Shapley values obey, because {eq}`eq-02-shapley` adds up the marginal contributions with
# positive weights.
#
# Let us change the game, so that a coalition gets a bonus of 0.1 if it holds both Length and
# Height. Each of the two now contributes more to some coalitions, and less to none. The cell prints
# every Shapley value that changes.

# %%
pair = names.isin(["Length", "Height"])
with_bonus = shapley_values(lambda S: v(S) + 0.1 * S[:, pair].all(axis=1))
for name, rise in zip(names, with_bonus - phi, strict=True):
    if abs(rise) > 1e-9:
        print(f"{name}: {rise:+.3f}")

# %% [markdown]
# Both values rise, as consistency demands, and nothing else moves. The two features also split the
# bonus equally, since each is as necessary to it as the other. That is a fourth property,
# *symmetry*: two players who add the same to every coalition that holds neither of them get the same
# value.
#
# The Shapley value is the only rule that has all four properties, a result that
# {cite:t}`lundberg2017` adapt from game theory.
#
# ## Limits
#
# - **The values are unique only once the game is chosen.** Another baseline row gives other values.
#   We could also take many real rows, let each in turn be the {term}`stand-in` for the masked
#   features, and average the model's outputs. Such a set of rows is a {term}`background`, and
#   `cpshap` uses one unless you pass `baseline=`. {cite:t}`sundararajan2020` compare these games.
# - **Masked rows can be impossible.** Our baseline snail is about a third female, a third infant
#   and a third male. The values describe the model on such rows, and not causes in the world.
# - **Interactions are shared out, and so hidden.** Features *interact* when what one adds depends on
#   whether another is present, as with our bonus. The values cannot tell that joint bonus from two
#   separate ones of half the size.
# - **The formula needs all $2^d$ coalitions**, for each row. That is about a thousand for ten
#   features, and about a million million for 40. [Chapter 3](03_approximating.py) looks for
#   shortcuts.
#
# ## Summary
#
# - A player's Shapley value is their marginal contribution, averaged over all orders of arrival.
# - The masking game makes features the players, with a baseline row standing in for masked ones.
# - The values add up to the prediction less the base value, give absent features nothing, and never
#   fall when a feature contributes more.
#
# ## Quiz
#
# Choose an answer to see whether it is right, and why.

# %% tags=["remove-input"]
from cpshap.report.quiz import Question, quiz

quiz(
    Question(
        ask=f"Cy earns nothing alone. Why is his Shapley value £{fair['Cy']:.0f}?",
        right="He raises the earnings of the line-ups that he joins.",
        because="His value averages what he adds over all six orders. He adds nothing only in "
        "the two orders in which he comes first.",
        wrong={
            "The rule guarantees every player some share of the total.": "A player who adds "
            "nothing to any coalition gets exactly zero.",
            "That is what the full band would lose if he left.": "The band would lose "
            f"£{earnings['Ana', 'Ben', 'Cy'] - earnings['Ana', 'Ben']}. That is his payout only "
            "in the orders in which he comes last.",
        },
    ),
    Question(
        ask=f"The snail's prediction is {p:.2f}, and the base value is {base:.2f}. What do its "
        "Shapley values add up to?",
        right=f"{p - base:.2f}, the prediction less the base value",
        because="In every order, the payouts are the steps from the worth of the empty coalition "
        "to the worth of the full one. This is local accuracy.",
        wrong={
            f"{p:.2f}, since they share out the whole prediction": "The model already says "
            f"{base:.2f} with every feature masked, and no feature gets credit for that.",
            "1, since they are shares": "They are in the units of the model's output, and some "
            "of them are negative.",
        },
    ),
    Question(
        ask=f"{names[first]} has the Shapley value {phi[first]:+.2f}. What does that tell you?",
        right="Unmasking it moves the model's output by that much, on average over orders.",
        because="The value describes one model, on one row, against one baseline row.",
        wrong={
            "It is the main cause of this snail's being young, among those measured.": "We "
            "asked only the model, partly about rows that no snail could have. That shows "
            "nothing about causes in the world.",
            "Masking it alone would change the prediction by that much.": "That is its marginal "
            f"contribution when it comes last, which is {last:+.2f}.",
            "More of it would make the snail look younger.": "That would be a slope. A Shapley "
            "value compares the snail as it is with the baseline row.",
        },
    ),
    Question(
        ask="Two people compute exact Shapley values for the same model output and the same row, "
        "and get different numbers. Can both be right?",
        right="Yes, if they used different baseline rows.",
        because="The values are unique for a given game, and another baseline row makes another "
        "game.",
        wrong={
            "No, since only one rule has the four properties.": "The rule is unique, but they "
            "may have applied it to different games.",
            "Yes, if they listed the features in different orders.": "Exact values average over "
            "every order, so the order of the columns makes no difference.",
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :label: ex-02-gloves
# Player 0 owns a left glove, and players 1 and 2 a right glove each. A coalition is worth 1 if it can
# make a pair, and 0 if not. Work out the Shapley values of players 0, 1 and 2 on paper, and put the
# three numbers in a list `by_hand`. Two decimals will do.
#
# Then write the game as a function `gloves`. Like `band`, it takes an array with one coalition in
# each row, and returns one worth for each row.
# :::

# %% [markdown] tags=["solution"]
# **Solution.** They are $2/3$, $1/6$ and $1/6$. The left glove completes the pair unless it arrives
# first, so in four of the six orders. By symmetry, the right gloves share the rest.

# %% tags=["solution"]
by_hand = [2 / 3, 1 / 6, 1 / 6]


def gloves(coalitions):
    return 1.0 * (coalitions[:, 0] & coalitions[:, 1:].any(axis=1))


print("By hand:   ", np.round(by_hand, 3))
by_formula = [shapley_value(gloves, j, 3) for j in range(3)]
print("By formula:", np.round(by_formula, 3))


# %% tags=["check", "hide-input"]
def check_gloves():
    import numpy as np

    from cpshap.coalitions import all_coalitions
    from cpshap.report.checks import Unreadable, check, numbers, result_of, shares

    def hand_values():
        return shares(by_hand, "by_hand", 3)

    def plays_gloves(coalitions):
        try:
            worths = result_of(gloves, "gloves", coalitions.copy())
            found = numbers(worths, "gloves(...)", 8)
        except Unreadable as error:
            raise Unreadable(
                "`gloves` should be a function that takes an array with one coalition in each "
                f"row, and returns one number for each row. We gave it 8 rows: {error}"
            ) from None
        pairs = [left and (one or two) for left, one, two in coalitions]
        return np.allclose(found, pairs)

    check(
        {
            "The values in `by_hand` should add up to the full coalition's worth.": lambda: (
                abs(hand_values().sum() - 1) < 0.03
            ),
            "Look at `by_hand`: in each of the six orders, who completes the pair?": lambda: (
                abs(hand_values() - np.array([4, 1, 1]) / 6) < 0.01
            ),
            "Look at `gloves`: a pair needs player 0 and at least one other.": lambda: [
                plays_gloves(all_coalitions(3)[::step]) for step in (1, -1)
            ],
        },
        confirmed="Your game's 8 worths and your 3 Shapley values are correct.",
    )


check_gloves()

# %% [markdown]
# :::{exercise}
# :label: ex-02-rivals
# Two cheaper rules suggest themselves. (a) Give each player what the full coalition loses without
# them, $v(N) - v(N \setminus \{j\})$. (b) Use just one fixed order of arrival. Which property does
# each one break?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** Rule (a) breaks local accuracy: it promises the band more than the band earns, as the
# cell shows. Rule (b) keeps local accuracy, missingness and consistency, but breaks symmetry. It
# would give our whole bonus to whichever of Length and Height comes later.

# %% tags=["solution"]
total = earnings[tuple(players)]
all_but_one = ~np.eye(3, dtype=bool)  # Row j is the band without player j.
promised = total - band(all_but_one)
print(f"Promised £{promised.sum()}, earned £{total}")

# %% [markdown]
# :::{exercise}
# :label: ex-02-baseline
# Explain the same snail against another baseline row, the mean of the young training snails
# (those with `splits.y_train == 1`). Call the Shapley values `against_young`: one number for each
# feature, in the order of `names` or in a Series or dictionary labelled with them. Does the most
# important feature stay the same?
# :::

# %% [markdown] tags=["solution"]
# **Solution.** No. The question is now "why this prediction, and not a typical young snail's?".
# Much of what set our snail apart from the average, it shares with the young.

# %% tags=["solution"]
young = splits.train[splits.y_train == 1].mean()
against_young = shapley_values(masking(x, young))
for label, values in {"all": phi, "the young": against_young}.items():
    leader, total = names[abs(values).argmax()], values.sum()
    print(f"Against {label}: {leader} leads; the total is {total:+.2f}")


# %% tags=["check", "hide-input"]
def check_against_young():
    import numpy as np

    from cpshap.experiment import prepare
    from cpshap.game import masking_game
    from cpshap.report.checks import check, equals, numbers
    from cpshap.shapley import exact_values

    splits, model = prepare("abalone")
    names = splits.test.columns
    row = splits.test.iloc[[abs(model.predict_proba(splits.test)[:, 1] - 0.8).argmin()]]

    def values_against(baseline):
        return exact_values(masking_game(model, splits.train, baseline), row)[0]

    def your_values():
        return numbers(against_young, "against_young", len(names), labels=names)

    expected = values_against(splits.train[splits.y_train == 1].mean())
    check(
        {
            "These values are still against the mean of all the training snails.": lambda: (
                not equals(your_values(), values_against(0.0))
            ),
            "Keep `x`, and give `masking` the young training rows' mean as `b`.": lambda: (
                equals(np.sort(your_values()), np.sort(expected))
            ),
            "The numbers are right. Put them in the order of `names`.": lambda: equals(
                your_values(), expected
            ),
        },
        confirmed=f"Against the young snails, {names[abs(expected).argmax()]} matters most.",
    )


check_against_young()
