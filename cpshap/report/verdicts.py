"""The claims, each with a rule that says whether one seed's results bear it out."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from cpshap.experiment import record
from cpshap.report import paper, statistics
from cpshap.report.statistics import LEVEL, TooFewDatasets

AGREEMENT = 0.7  # The least rank correlation with the talk's accuracy table.
INACCURATE = 0.5
# The level of one check of coverage. Correct code passes all of 1,000 checks 19 times in 20.
TAIL = LEVEL / 1000
THRESHOLD = 0.9  # The similarity at which an explanation is accepted or rejected.
UNDECIDED = "cannot be decided here"


def evidence(recompute: bool = True) -> pd.DataFrame:
    """The paper's five methods on the record's seeds: a row for each dataset, seed and method.

    With `recompute`, this build's own runs replace the recorded ones. `decided`, recorded for one
    seed, is the share of test rows whose interval lies wholly on one side of `THRESHOLD`.
    """
    key = ["dataset", "seed", "method"]
    read = record.table if recompute else record.recorded
    rows = pd.concat([read("results"), read("seeds")]).drop_duplicates(key)
    # A seed counts if it has all these datasets.
    needed = paper.like_table1(record.recorded("results")).index
    rows = rows[rows.method.isin(paper.table1().columns)]
    rows = rows.groupby("seed").filter(lambda run: needed.isin(run.dataset).all())
    decisions = record.recorded("decisions").query(f"threshold == {THRESHOLD}")
    decided = decisions[key].assign(decided=decisions.accepted + decisions.rejected)
    return rows.merge(decided, how="left")


def _can_be_inaccurate(results: pd.DataFrame) -> bool:
    published = paper.accuracy()
    ours = results[results.method == "baseline"].set_index("dataset").spearman
    ours = ours.reindex(published.index)
    return statistics.rank_correlation(ours, published) >= AGREEMENT and ours.min() < INACCURATE


def _cover(results: pd.DataFrame) -> bool:
    """No test split is below its bound, and no check over resplits, where there is one, fails."""
    widths = statistics.checked(paper.like_table1(results), purpose="This", needed=1)
    rows = results[results.dataset.isin(widths.index)]
    lowest = statistics.coverage_quantile(TAIL, rows.n_calibration, rows.n_test)
    return (rows.coverage >= lowest - 1e-6).all() and not rows.coverage_holds.eq(False).any()


def _takes_place(method: str, place: int) -> Callable[[pd.DataFrame], bool]:
    """The rule that `method` has this place in the ranking, and shares it with no other method."""

    def rule(results: pd.DataFrame) -> bool:
        ranks = statistics.mean_ranks(statistics.checked(paper.like_table1(results), "A ranking"))
        return ranks.rank(method="min")[method] == ranks.rank(method="max")[method] == place

    return rule


def _differ(results: pd.DataFrame) -> bool:
    return statistics.friedman(paper.like_table1(results)).p_value < LEVEL


def _beats_two(results: pd.DataFrame) -> bool:
    beaten = {"prob_diff", "sim_to_null"}
    widths = paper.like_table1(results)
    p_values = statistics.nemenyi(widths)["exp_prob"]
    ranks = statistics.mean_ranks(widths)
    separated = set(p_values.index[p_values < LEVEL])
    return separated == beaten and all(ranks["exp_prob"] < ranks[other] for other in beaten)


def _decide(results: pd.DataFrame) -> bool:
    shares = results[results.method == "exp_prob"].decided.dropna()
    if shares.empty:
        raise TooFewDatasets("No decisions are recorded for this dataset.")
    return shares.mean() > 0.5


class Claim(NamedTuple):
    statement: str
    rule: Callable[[pd.DataFrame], bool]
    source: str = "paper"
    unit: str = "seed"  # The rule is applied to each of these.


CLAIMS = {
    1: Claim("Fast approximations are not always accurate", _can_be_inaccurate, source="talk"),
    2: Claim("The intervals cover at the chosen confidence", _cover),
    3: Claim("exp_prob ranks first", _takes_place("exp_prob", 1)),
    4: Claim("baseline ranks second", _takes_place("baseline", 2)),
    5: Claim("The five methods differ", _differ),
    6: Claim("exp_prob beats prob_diff and sim_to_null, but not baseline or knn", _beats_two),
    7: Claim("The intervals are tight enough to accept or reject", _decide, unit="dataset"),
}


def holds(claim: int, results: pd.DataFrame) -> pd.Series:
    """Whether a claim holds, for each seed or dataset that has enough evidence to tell."""
    of_paper_methods = results[results.method.isin(paper.table1().columns)]
    outcomes = {}
    for unit, rows in of_paper_methods.groupby(CLAIMS[claim].unit):
        try:
            outcomes[unit] = bool(CLAIMS[claim].rule(rows))
        except TooFewDatasets:
            continue
    return pd.Series(outcomes, dtype=bool)


def verdict(claim: int, results: pd.DataFrame) -> str:
    """A claim is reproduced if it always holds, and partly reproduced if it sometimes holds.

    A claim about ranks is also tried on the paper's own table, cut down to the datasets that every
    seed has. If the claim fails even there, those datasets cannot decide it.
    """
    outcomes = holds(claim, results)
    is_about_ranks = claim in (3, 4, 5, 6)
    if is_about_ranks and len(outcomes):
        n_seeds = results[results.seed.isin(outcomes.index)].groupby("dataset").seed.nunique()
        in_every_seed = list(n_seeds.index[n_seeds == len(outcomes)])
        published = paper.table1().filter(in_every_seed, axis=0)
        rows = published.stack().rename_axis(["dataset", "method"]).reset_index(name="mean_width")
        if not holds(claim, rows.assign(seed=0)).any():
            return UNDECIDED
    if outcomes.all():
        return "reproduced" if len(outcomes) else UNDECIDED
    return "partly reproduced" if outcomes.any() else "not reproduced"


def verdict_table(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each claim: who makes it, how often it holds in `results`, and the verdict."""
    rows = []
    for number, claim in CLAIMS.items():
        outcomes = holds(number, results)
        count = f"{outcomes.sum()} of {len(outcomes)} {claim.unit}s"
        rows.append((claim.statement, claim.source, count, verdict(number, results)))
    columns = ["claim", "source", "holds_for", "verdict"]
    return pd.DataFrame(rows, index=list(CLAIMS), columns=columns)
