"""What a student might type into each step of the lab. None of it is the lab's own answer."""

_FUNCTIONS = [
    """from itertools import combinations
from math import factorial
def shapley_values(v, d):
    def value(j):
        rest = set(range(d)) - {j}
        subsets = [set(S) for size in range(d) for S in combinations(rest, size)]
        weights = [factorial(len(S)) * factorial(d - len(S) - 1) for S in subsets]
        return sum(w * (v(S | {j}) - v(S)) for w, S in zip(weights, subsets)) / factorial(d)
    return [value(j) for j in range(d)]""",
    """def cosine(fast, true):
    return [a @ b / (a @ a * (b @ b)) ** 0.5 for a, b in zip(fast, true)]""",
    """def predict(train_clues, train_y, new_clues):
    centre = train_clues.mean(axis=0)
    train_clues -= centre
    slopes = np.linalg.solve(train_clues.T @ train_clues, train_clues.T @ train_y)
    return ((new_clues - centre) @ slopes + train_y.mean())[:, None]""",
    """import math
def conformal_quantile(scores, confidence):
    scores.sort()
    return [*scores, math.inf][math.ceil((len(scores) + 1) * confidence) - 1]""",
    """def interval(predicted, margin):
    return np.clip([predicted - margin, predicted + margin], -1, 1)
def coverage(lower, upper, y):
    return 1 - ((y < lower) | (y > upper)).mean()""",
    """def difficulty(rows, predicted):
    return list(np.exp(-rows.clues[:, 0] / 2))""",
    """def method(train, calibration, new):
    y = lab.cosine(train.fast, train.true)
    scores = abs(lab.predict(train.clues, y, calibration.clues)
                 - lab.cosine(calibration.fast, calibration.true))
    reach = lab.conformal_quantile(scores, .95)
    return lab.interval(lab.predict(train.clues, y, new.clues), reach)""",
]
NAMES = "shapley_values cosine predict conformal_quantile interval,coverage difficulty method"
RIGHT = [
    answer + "".join(f"\nlab.check({name!r})" for name in names.split(","))
    for answer, names in zip(_FUNCTIONS, NAMES.split(), strict=True)
]

# The step, a part of its right answer, what a student wrote in its place, and a part of the hint.
WRONG = [
    (1, "for size in range(d)", "for size in range(1, d)", "empty coalition"),
    (1, "for size in range(d)", "for size in range(d - 1)", "all d - 1 others"),
    (1, "/ factorial(d)", "/ factorial(d - 1)", "factor d"),
    (1, "w * (v(S | {j}) - v(S))", "factorial(d) * (v(S | {j}) - v(S))", "Divide each"),
    (2, " / (a @ a * (b @ b)) ** 0.5", "", "both lengths"),
    (2, "zip(fast, true)", "zip(fast.T, true.T)", "should give [0.96, -0.894, 0.707]"),
    (2, "return", "result =", "make it return"),
    (2, "a @ b /", "a @ c /", "line 2"),
    (2, "zip(fast, true)", "[(fast[i], true[i]) for i in range(3)]", "IndexError"),
    (3, "(new_clues - centre)", "train_clues", "`new_clues`"),
    (4, "len(scores) + 1", "len(scores)", "n + 1"),
    (4, "math.ceil", "math.floor", "Round up"),
    (4, "scores.sort()", "pass", "Sort"),
    (4, "math.inf", "scores[-1]", "should give inf. Yours gives 9"),
    (4, "[*scores, math.inf]", "scores", "should give inf"),
    (4, "confidence) - 1]", "confidence)]", "index r - 1"),
    (4, "math.ceil(", "1 + int(", "0.5) should give 5"),
    (4, "scores.sort()", "scores = np.unique(scores)", "should give 3"),
    (5, "-1, 1)", "-9, 9)", "Cut both ends"),
    (5, "(y < lower) | (y > upper)", "(y <= lower) | (y >= upper)", "on an end"),
    (5, "(y < lower) | (y > upper)", "(y < 0) | (y > 1)", "should give 0.6"),
    (5, "(y < lower) | (y > upper)", "(y < lower[0]) | (y > upper[0])", "should give 0.6"),
    (6, "np.exp(-rows.clues[:, 0] / 2)", "1 - predicted", "positive"),
    (6, "rows.clues[:, 0]", "rows.clues[:, 0] / rows.output.mean()", "fewer rows"),
    (6, "rows.clues[:, 0]", "rows.true[:, 0]", "'true'"),
    (6, "np.exp(-rows.clues[:, 0] / 2)", "abs(y_test - predicted_test) + 0.01", "each row"),
    (7, "calibration.", "train.", "Score the calibration rows"),
    (7, "lab.conformal_quantile(scores, .95)", "margin", "only the three arguments"),
]


def wrong(step, old, new):
    assert old in RIGHT[step - 1]
    return RIGHT[step - 1].replace(old, new)
