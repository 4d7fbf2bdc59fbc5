"""The promise of `cpshap.explain` over repeated audits, against every coalition."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import cpshap
from benchmarks.measuring import Figure
from cpshap import datasets
from cpshap.experiment import one_thread
from cpshap.game import masking_game
from cpshap.reference import exact_values
from cpshap.similarity import cosine

FEATURES = 14
BACKGROUND_ROWS = 20
ROWS = 500
AUDITS = 25
THRESHOLD = 0.99
ASSURANCE = 0.9
MAY_FAIL = 0.05


def audits() -> Iterator[Figure]:
    """Shares of 500 rows below a cosine of 0.99, in 25 runs that differ in their seed."""
    splits = datasets.split(datasets.load("heloc"), 0)
    train = splits.train.iloc[:, :FEATURES]
    model = XGBClassifier(n_jobs=1).fit(train, splits.y_train)
    background = train[:BACKGROUND_ROWS]
    game = masking_game(model, train, background=background)

    rows = splits.test.iloc[:ROWS, :FEATURES]
    # Rows with an output near the base value have short values, and are the hard ones.
    by_difficulty = rows.iloc[np.argsort(-abs(game.output(rows) - game.base_value))]
    noise = np.random.default_rng(0).normal(scale=3, size=(ROWS // 2, FEATURES))
    two_sources = pd.concat([rows[: ROWS // 2], pd.DataFrame(noise, columns=rows.columns)])
    cases = {
        "sorted": (by_difficulty, None),
        "two sources": (two_sources, None),
        "with assurance": (by_difficulty, ASSURANCE),
    }
    for case, (batch, assurance) in cases.items():
        true_values = exact_values(game, batch)
        true_means = pd.Series(abs(true_values).mean(axis=0), batch.columns)
        shares = []
        means_outside = []
        for seed in range(AUDITS):
            with one_thread():
                result = cpshap.explain(
                    model.get_booster().inplace_predict,
                    batch,
                    background=background,
                    min_similarity=THRESHOLD,
                    assurance=assurance,
                    random_state=seed,
                    progress=False,
                )
            shares.append(np.mean(cosine(result.values, true_values) < THRESHOLD))
            means = result.importance().loc[batch.columns]
            means_outside.append(~true_means.between(means["lower"], means["upper"]))
        target = "" if assurance is None else f"<= {1 - assurance:.2f}"
        yield Figure(case, "audits", AUDITS)
        yield Figure(case, "audited rows", result.audited.sum())
        yield Figure(case, "mean share below", np.mean(shares), f"<= {MAY_FAIL}")
        yield Figure(case, "importances outside", np.mean(means_outside), f"<= {MAY_FAIL}")
        yield Figure(case, "largest share below", np.max(shares))
        yield Figure(case, "share of audits over 5%", np.mean(np.array(shares) > MAY_FAIL), target)
