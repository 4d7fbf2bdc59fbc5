SHIFT = "ex-12-shift"
# Each answer calibrates an explainer of its own. One baseline row makes that quick.
BLANKED = """
loaded = ConformalExplainer(model, method="kernel", baseline="mean", progress=False)
loaded.fit(fit_rows[:60]).calibrate(X_calibration[:20])
lost = np.random.default_rng(5).random((200, X.shape[1])) < 0.5
faulty = X_rest[500:700].mask(lost)
"""
REPAIRED = BLANKED + "report = loaded.calibrate(faulty[:20]).evaluate(faulty[100:])\n"

RIGHT = [
    (SHIFT, REPAIRED + "after = report.to_dict()"),
    (SHIFT, REPAIRED + "after = round(100 * report.coverage)"),
    (SHIFT, REPAIRED + "after = report.coverage"),
]
WRONG = [
    (SHIFT, BLANKED + "after = 0.95", "same fault"),
    (SHIFT, BLANKED + "loaded.calibrate(faulty[130:]); after = 0.95", "other rows"),
    (SHIFT, BLANKED + "loaded.calibrate(faulty[:20]); after = 0.123", "Evaluate the last"),
    (SHIFT, "faulty = X_rest[500:700]; after = 0.95", "about half"),
]
UNREADABLE = [
    (SHIFT, "faulty = 0.5; after = 0.95", "200 rows"),
    (SHIFT, BLANKED + "loaded.calibrate(faulty[:20]); after = 'it holds'", "one number"),
]
