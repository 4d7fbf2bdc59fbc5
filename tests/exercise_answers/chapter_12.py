"""Answers to the checked exercise of Chapter 12."""

SHIFT = "ex-12-shift"
NAMES = {SHIFT: {"repaired"}}

FAULT = """
weighed = ["Whole weight", "Shucked weight", "Shell weight"]
def scaled(rows, factor=10):
    return rows.assign(**{name: factor * rows[name] for name in weighed})
faulty = scaled(X_rest[500:700])
"""
BY_GROUP = """
loaded.calibrate(pd.concat([X_calibration, faulty[:100]]), ["old"] * 150 + ["new"] * 100)
def repaired(rows):
    return loaded.evaluate(rows, groups=["new"] * len(rows))
"""
WITH_A_THRESHOLD = FAULT + "loaded.calibrate(faulty[:100], min_similarity=0.998)\n"

RIGHT = [
    (SHIFT, FAULT + "repaired = loaded.calibrate(scaled(X_rest[700:800]))"),
    (SHIFT, FAULT + "repaired = loaded.calibrate(faulty[:19])"),
    # These are the rows that the check starts from.
    (SHIFT, FAULT + "repaired = loaded.calibrate(scaled(X_rest[1000:1120]))"),
    (SHIFT, WITH_A_THRESHOLD + "repaired = loaded"),
    (SHIFT, WITH_A_THRESHOLD + "repaired = lambda r: loaded.evaluate(r, min_similarity=0.998)"),
    (SHIFT, FAULT + BY_GROUP),
    (SHIFT, FAULT + "repaired = lambda rows: loaded.evaluate(scaled(rows, 0.1))"),
    (SHIFT, FAULT + "repaired = loaded.fit(scaled(fit_rows)).calibrate(faulty[:100])"),
]

WRONG = [
    (SHIFT, "repaired = loaded", "still broken"),
    (SHIFT, "repaired = loaded.calibrate(X_rest[500:600])", "still broken"),
    (SHIFT, "loaded.confidence = 0.1\nrepaired = loaded", "Keep the confidence"),
]

UNREADABLE = [
    (SHIFT, "repaired = 0.95", "a calibrated explainer"),
    (SHIFT, "repaired = ConformalExplainer(model)", "Call `fit`"),
    (SHIFT, "repaired = loaded.evaluate(X_test)", "a calibrated explainer"),
    (SHIFT, "repaired = lambda rows: 0.95", "what `evaluate` says"),
    (SHIFT, "repaired = lambda rows: loaded.evaluate(X_test)", "what `evaluate` says"),
]
