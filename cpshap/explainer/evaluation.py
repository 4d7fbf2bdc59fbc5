"""The report of `evaluate`: how the promise fared on held-out rows, and whether it still holds."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy.stats import betabinom, binom

from cpshap.conformal import conformal_rank
from cpshap.engine import Limits
from cpshap.explainer.groups import Members
from cpshap.explainer.result import Result
from cpshap.similarity import Measure, cosine
from cpshap.stopping import reaches

FALSE_ALARMS = 0.01  # The most that a promise which holds is called broken.
ALL_ROWS = "all rows"


def report_on(
    result: Result,
    reference: np.ndarray,
    measure: Measure,
    members: Members,
    limits: Mapping[Hashable, Limits],
) -> pd.Series | pd.DataFrame:
    """One line for all the rows, after one for each group if there are groups."""
    is_the_truth = result.recomputed & (result.similarity == 1)  # Exact, or a trusted sample.
    similarity = np.where(is_the_truth, 1, measure(result.values, reference))
    is_outside = ~reaches(similarity, result.lower) | (similarity > result.upper)
    by_row = pd.DataFrame(
        {
            "coverage": ~is_outside,
            "mean_width": result.upper - result.lower,
            "mean_similarity": similarity,
            "mean_cosine": cosine(result.values, reference),
        }
    )
    if result.min_similarity is not None:
        by_row["share_below"] = ~reaches(similarity, result.min_similarity)
        by_row["mean_calls"] = result.calls

    lines = []
    for label, rows in members.items():
        n_calibrated = _rows_behind_the_promise(limits[label], result.min_similarity)
        chance = chance_of_so_many(is_outside[rows], n_calibrated, result.confidence)
        # Each group is one more chance of a false alarm, which Bonferroni's factor makes up for.
        p_value = min(chance * len(members), 1)
        lines.append({**by_row.iloc[rows].mean(), "rows": len(rows), "p_value": p_value})
    overall = min(line["p_value"] for line in lines)
    lines.append({**by_row.mean(), "rows": len(by_row), "p_value": overall})
    report = pd.DataFrame(lines, index=pd.Index([*members, ALL_ROWS], tupleize_cols=False))
    report["holds"] = report["p_value"] > FALSE_ALARMS
    return report.iloc[-1].astype(float).rename(None) if None in members else report


def chance_of_so_many(has_failed: np.ndarray, n_calibrated: int | None, confidence: float) -> float:
    """The chance of at least so many failures, if the rows are like the calibration rows.

    The calibration rows were a draw too, so the count is Beta-binomial and not binomial.
    """
    fewer = has_failed.sum() - 1
    if n_calibrated is None:
        return float(binom.sf(fewer, len(has_failed), 1 - confidence))
    rank = conformal_rank(n_calibrated, confidence)
    return float(betabinom.sf(fewer, len(has_failed), n_calibrated + 1 - rank, rank))


def _rows_behind_the_promise(limits: Limits, threshold: float | None) -> int | None:
    """None if a loaded file does not say."""
    is_by_the_rule = threshold is not None and limits.rule is not None
    evidence = limits.evidence
    return len(evidence.trace.doubts if is_by_the_rule else evidence.lowest_similarity) or None
