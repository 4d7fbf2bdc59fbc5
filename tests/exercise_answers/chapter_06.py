"""Answers to the checked exercises of Chapter 6."""

FEWEST, PLUS_ONE, USELESS = "ex-06-fewest", "ex-06-plus-one", "ex-06-useless"
NAMES = {
    FEWEST: {"fewest"},
    PLUS_ONE: {"conformal", "plain"},
    USELESS: {"random_coverage", "random_width"},
}

IN_A_LOOP = """
shuffler, found = np.random.default_rng(7), []
for _ in range(2000):
    deal = shuffler.permutation(pool)
    bounds = deal[:19].max(), np.percentile(deal[:19], 95)
    found.append([np.mean(deal[19:] <= bound) for bound in bounds])
conformal, plain = np.mean(found, axis=0)
"""
WITH_CREPES = """
guesser = np.random.default_rng(7)
useless = ConformalRegressor().fit(y_calibration - guesser.uniform(size=n))
low, high = useless.predict_int(guesser.uniform(size=n_test), y_min=-1, y_max=1).T
random_coverage = np.mean((low <= y_test) & (y_test <= high))
random_width = np.mean(high - low)
"""
BY_SEARCH = """
fewest = []
for c in (0.95, 0.99):
    scores = []
    while np.isinf(conformal_quantile(scores, c)):
        scores.append(0.1)
    fewest.append(len(scores))
scores = scores[:10]
"""

RIGHT = [
    (FEWEST, BY_SEARCH),
    # The lowest and the highest that the solution gave with 100,000 seeds, and the same rounded.
    (USELESS, "random_coverage, random_width = 0.8947, 1.347"),
    (USELESS, "random_coverage, random_width = 0.9868, 1.464"),
    (USELESS, "random_coverage, random_width = 0.89, 1.3"),
    (USELESS, "random_coverage, random_width = 0.99, 1.5"),
    (FEWEST, "fewest = (19, 99)"),
    (FEWEST, "fewest = np.array([19.0, 99.0])"),
    (FEWEST, "fewest = [c / (1 - c) for c in (0.95, 0.99)]"),
    (FEWEST, "fewest = {0.99: 99, 0.95: 19}"),
    (FEWEST, "import pandas as pd\nfewest = pd.Series({'95%': 19, '99%': 99})"),
    (FEWEST, "fewest = {99: 99, 95: 19}"),
    (FEWEST, "fewest = {'99%': 99, '95%': 19}"),
    (PLUS_ONE, IN_A_LOOP),
    (PLUS_ONE, IN_A_LOOP + "conformal, plain = 100 * conformal, 100 * plain"),
    (PLUS_ONE, IN_A_LOOP + "conformal, plain = f'{conformal:.1%}', f'{plain:.1%}'"),
    (PLUS_ONE, IN_A_LOOP + "conformal, plain = round(conformal, 2), [round(plain, 2)]"),
    (USELESS, WITH_CREPES),
    (USELESS, WITH_CREPES + "random_coverage *= 100"),
    (USELESS, WITH_CREPES + "random_coverage *= 100\nrandom_width *= 100"),
    (USELESS, WITH_CREPES + "random_coverage = f'{random_coverage:.0%}'"),
    (USELESS, WITH_CREPES + "random_width = np.round([random_width], 1)"),
]

WRONG = [
    (FEWEST, ("[19, 99]", "[20, 100]"), "first n"),
    (FEWEST, "fewest = [18, 98]", "first n"),
    (FEWEST, "fewest = [99, 19]", "95% first"),
    (PLUS_ONE, ("[19]", "[n]"), "just 19 rows"),
    (PLUS_ONE, "conformal = plain = 0.95", "just 19 rows"),
    (PLUS_ONE, IN_A_LOOP + "conformal, plain = plain, conformal", "For `conformal`"),
    (PLUS_ONE, ("new <= bound", "new > bound"), "are covered"),
    (USELESS, ("0.95", "0.999"), "at 95%"),
    (USELESS, ("<= margin", "<= alpha_star"), "new quantile"),
    (USELESS, ("(guess + margin).clip(-1, 1)", "(guess + margin)"), "Cut both ends"),
    (USELESS, ("clip(-1, 1)", "clip(0, 1)"), "Cut both ends"),
    (USELESS, "random_coverage, random_width = 1, 2", "new quantile"),
    (USELESS, "random_coverage, random_width = 0.95, np.mean(upper - lower)", "random guesses"),
]

UNREADABLE = [
    (FEWEST, "fewest = 19", "`fewest` should be 2 numbers"),
    (FEWEST, "fewest = '19 and 99'", "`fewest` should be 2 numbers"),
    (PLUS_ONE, IN_A_LOOP + "conformal = found", "`conformal` should be one number"),
    (PLUS_ONE, IN_A_LOOP + "plain = None", "`plain` should be one number"),
    (USELESS, WITH_CREPES + "random_width = high - low", "`random_width` should be one number"),
    (USELESS, "random_coverage = random_width = 'wide'", "`random_coverage` should be one number"),
]
