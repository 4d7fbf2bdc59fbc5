"""Answers to the exercises of Chapter 7."""

OWN = "ex-07-own"
NAMES = {OWN: {"my_difficulty"}}
UNPACK = "rows = pd.DataFrame(case.inputs, columns=splits.test.columns)\n"
UNPACK += " values, predicted = case.values, case.predicted"


def returning(expression, before=""):
    return f"{before}\ndef my_difficulty(case):\n {UNPACK}\n return {expression}"


BOOK = "(1 - predicted).clip(0) + 0.05"
# How far apart the true similarities of a row's nearest training rows are.
NEIGHBOURS = """
y_train = cosine(fitted.case(splits.train).values, reference_values(game, splits.train))
def spread(rows):
    return y_train[index.kneighbors(rows)[1]].std(axis=1)
"""
# Finds a row among the chapter's rows, so that the truth follows it through any shuffle.
PLACE = "known = pd.MultiIndex.from_frame(rows)\n"
PLACE += "def place(rows): return known.get_indexer(pd.MultiIndex.from_frame(rows))"

FOREST = """
from sklearn.ensemble import RandomForestRegressor
forest = RandomForestRegressor(20, min_samples_leaf=2, random_state=0)
"""
ON_TEST_ROWS = FOREST + "forest.fit(case.values, error)"
ON_TRAINING_ROWS = NEIGHBOURS + FOREST + "forest.fit(fitted.case(splits.train).values, 1 - y_train)"

RIGHT = [
    (OWN, returning(BOOK) + "\nintervals = intervals_for(my_difficulty(case))"),
    (OWN, returning(BOOK) + "\nresult = fitted.calibrate(splits.calibration, my_difficulty)"),
    (OWN, returning(BOOK, "error = 0.1")),
    # The function needs a `y` of its own, which is about the training rows.
    (OWN, returning("spread(rows) + 0.05", NEIGHBOURS.replace("y_train", "y"))),
    (OWN, returning("forest.predict(values) + 0.05", ON_TRAINING_ROWS)),
    (OWN, returning(f"list({BOOK})")),
    (OWN, returning("[max(1 - guess, 0) + 0.05 for guess in predicted]")),
    (OWN, returning(f"pd.Series({BOOK})")),
    (OWN, returning(f"np.round(100 * ({BOOK}), 1)")),
    (OWN, returning("np.where(predicted < 0.9, 3, 1)")),
    (OWN, returning("1 / (np.linalg.norm(values, axis=1) + 0.1)")),
    (OWN, returning("spread(rows) + 0.05", NEIGHBOURS)),
    (OWN, "my_difficulty = lambda seen: 1.1 - seen.predicted.clip(-1, 1)"),
]

WRONG = [
    (OWN, returning("forest.predict(values) + 0.01", ON_TEST_ROWS), "true values"),
    (OWN, returning("predicted.clip(0) + 0.05"), "larger where the errors are"),
    (OWN, returning("np.ones(len(rows))"), "larger where the errors are"),
    (OWN, returning("(1 - predicted).clip(0)"), "above zero"),
    (OWN, returning("np.full(len(rows), np.nan)"), "finite"),
    (OWN, returning("np.random.default_rng().random(len(rows)) + 1"), "each time"),
    (OWN, returning("1 - y + 0.05"), "true values"),
    (OWN, returning("error**2 + 0.01"), "true values"),
    (OWN, returning("error + 0.05"), "true values"),
    (OWN, returning("error[: len(rows)] + 0.05"), "true values"),
    (OWN, returning("1.05 - cosine(values, true_values)"), "true values"),
    (OWN, returning("1.05 - cosine(values, reference_values(game, rows))"), "true values"),
    (OWN, returning(f"{BOOK} + 0.1 * np.nan_to_num(error[place(rows)])", PLACE), "true values"),
    (OWN, returning("kept[place(rows)]", f"{PLACE}\nkept = 1 - y + 0.05"), "true values"),
    (OWN, returning("kept", f"kept = {BOOK} + 0.1 * error"), "own arguments alone"),
    (OWN, returning("predicted.max() - predicted + 0.05"), "own arguments alone"),
]

UNREADABLE = [
    (OWN, "my_difficulty = 1 - y + 0.05", "should be a function"),
    (OWN, "my_difficulty = error**2 + 0.01", "should be a function"),
    (OWN, f"my_difficulty = list({BOOK})", "should be a function"),
    (OWN, "def my_difficulty(values, predicted): return 1.1 - predicted", "my_difficulty(case)"),
    (OWN, returning("None"), "in a list, an array or a Series"),
    (OWN, returning("abs(values)"), "in a list, an array or a Series"),
]
