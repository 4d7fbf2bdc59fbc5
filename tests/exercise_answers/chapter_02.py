"""Answers to the exercises of Chapter 2."""

NAMES = {"ex-02-gloves": {"by_hand", "gloves"}, "ex-02-baseline": {"against_young"}}

BY_HAND = "[2 / 3, 1 / 6, 1 / 6]"
GAME = "1.0 * (coalitions[:, 0] & coalitions[:, 1:].any(axis=1))"
VALUES = "shapley_values(masking(x, splits.train[splits.y_train == 1].mean()))"


def gloves(by_hand=BY_HAND, game=GAME):
    return f"by_hand = {by_hand}\ndef gloves(coalitions):\n    return {game}"


RIGHT = [
    *(
        ("ex-02-gloves", answer)
        for answer in (
            gloves(game="[int(a and (b or c)) for a, b, c in coalitions]"),
            gloves(game="[bool(S[0] and S.sum() > 1) for S in coalitions]"),
            gloves(game="coalitions[:, 0] & (coalitions[:, 1] | coalitions[:, 2])"),
            gloves(game="pd.Series(np.minimum(coalitions[:, 0], coalitions[:, 1:].sum(axis=1)))"),
            gloves("[0.67, 0.17, 0.17]"),
            gloves("(0.66, 0.17, 0.17)"),
            gloves("np.array([4, 1, 1]) / 6"),
            gloves("{2: 1 / 6, 1: 1 / 6, 0: 2 / 3}"),
            gloves("[66.7, 16.7, 16.7]"),
            gloves("['66.7%', '16.7%', '16.7%']"),
            "from fractions import Fraction as F\n" + gloves("[F(2, 3), F(1, 6), F(1, 6)]"),
        )
    ),
    *(
        ("ex-02-baseline", f"against_young = {answer}")
        for answer in (
            f"pd.Series({VALUES}, names).sort_values()",
            f"pd.Series({VALUES}).sort_values(key=abs)",
            f"pd.DataFrame({{'value': {VALUES}}}, names).sort_values('value')",
            f"{VALUES}.round(3)",
            f"{VALUES}.round(2).tolist()",
            f"dict(zip(names, {VALUES}))",
            "exact_values(masking_game(model, splits.train,"
            " splits.train[splits.y_train == 1].mean()), row)",
        )
    ),
    (
        "ex-02-baseline",
        "young = splits.train[splits.y_train == 1].mean()\n"
        "game = masking_game(model, splits.train, baseline=young)\n"
        "against_young = exact_values(game, row)[0]",
    ),
]

WRONG = [
    ("ex-02-gloves", (BY_HAND, "[1 / 2, 1 / 4, 1 / 4]"), "six orders"),
    ("ex-02-gloves", gloves("[1 / 3, 1 / 3, 1 / 3]"), "six orders"),
    ("ex-02-gloves", gloves("[4, 1, 1]"), "add up"),
    ("ex-02-gloves", (".any(axis=1)", ".all(axis=1)"), "at least one other"),
    ("ex-02-gloves", gloves(game="coalitions.sum(axis=1) >= 2"), "at least one other"),
    # The worths in the usual order, whatever is asked.
    ("ex-02-gloves", gloves(game="[0, 0, 0, 1, 0, 1, 0, 1]"), "at least one other"),
    # A wrong game, with its own Shapley values.
    ("ex-02-gloves", gloves("[1, 0, 0]", "coalitions[:, 0]"), "six orders"),
    ("ex-02-baseline", ("masking(x, young)", "masking(young, b)"), "Keep `x`"),
    ("ex-02-baseline", ("y_train == 1", "y_train == 0"), "Keep `x`"),
    ("ex-02-baseline", "against_young = np.zeros(d)", "Keep `x`"),
    ("ex-02-baseline", "against_young = phi", "all the training snails"),
    ("ex-02-baseline", f"against_young = sorted({VALUES})", "order of `names`"),
]

UNREADABLE = [
    ("ex-02-gloves", gloves("2 / 3"), "3 numbers"),
    ("ex-02-gloves", gloves("'2/3, 1/6, 1/6'"), "3 numbers"),
    ("ex-02-gloves", f"by_hand = {BY_HAND}\ngloves = [0, 0, 0, 1, 0, 1, 0, 1]", "a function"),
    ("ex-02-gloves", gloves(game="coalitions[0] and coalitions[1:].any()"), "for each row"),
    ("ex-02-gloves", gloves(game="None"), "for each row"),
    ("ex-02-baseline", "against_young = 'Shucked weight'", "10 numbers"),
    ("ex-02-baseline", f"against_young = {VALUES}.max()", "10 numbers"),
]
