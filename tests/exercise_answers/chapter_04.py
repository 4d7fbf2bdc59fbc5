"""Answers to the checked exercise of Chapter 4."""

SCALE = "ex-04-scale"
NAMES = {SCALE: {"see_doubling", "see_shift"}}


def lists(doubling, shift):
    return f"see_doubling, see_shift = {doubling}, {shift}"


ONE_ROW_AT_A_TIME = "lambda a, b: a @ b / np.linalg.norm(a) / np.linalg.norm(b)"

RIGHT = [
    (SCALE, lists("[]", "[similarity.cosine]")),
    (SCALE, lists("[]", "['cosine']")),
    (SCALE, lists("()", "'Cosine similarity'")),
    (SCALE, lists("set()", "{cosine}")),
    (SCALE, lists("[]", "cosine")),
    (SCALE, lists("np.array([])", "np.array(['cosine'])")),
    (SCALE, lists("[]", f"[{ONE_ROW_AT_A_TIME}]")),
    (SCALE, lists("{'cosine': False, 'spearman': False}", "{'cosine': True, 'spearman': False}")),
]

WRONG = [
    (SCALE, ("[], [cosine]", "[], []"), "add 1 to both"),
    (SCALE, lists("[cosine]", "[cosine]"), "Does doubling"),
    (SCALE, lists("[]", "[similarity.spearman]"), "add 1 to both"),
    (SCALE, lists("[]", "[cosine, spearman]"), "change their order"),
    (SCALE, lists("[]", "['cosine', 'Spearman correlation']"), "change their order"),
    (
        SCALE,
        "def cosine(a, b): return similarity.spearman(a, b)\n" + lists("[]", "[cosine]"),
        "add 1",
    ),
]

UNREADABLE = [
    (SCALE, lists("None", "[cosine]"), "`see_doubling` should be a list"),
    (SCALE, lists("[]", "[0.97]"), "`see_shift` should be a list"),
    (SCALE, lists("[]", "[np.cos]"), "`see_shift` should be a list"),
    (SCALE, lists("[]", "[similarity.distance]"), "`see_shift` should be a list"),
    (SCALE, lists("[]", "'not cosine'"), "`see_shift` should be a list"),
]
