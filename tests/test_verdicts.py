"""The paper's own figures must reproduce its claims, and a planted fault must overturn each."""

import numpy as np
import pandas as pd
import pytest

from cpshap.experiment import record
from cpshap.report import paper, statistics, verdicts

TABLE = paper.table1()


def results(seed=0, widths=TABLE, accuracy=None):
    """One seed's results, by default with the published figures."""
    accuracy = paper.accuracy() if accuracy is None else accuracy
    rows = widths.reset_index().melt("dataset", var_name="method", value_name="mean_width")
    higgs = pd.DataFrame([{"dataset": "higgs", "method": "baseline", "mean_width": 0.5}])
    rows = pd.concat([rows, higgs], ignore_index=True).assign(n_calibration=1000, n_test=1000)
    rows = rows.assign(coverage=0.95, coverage_holds=True, decided=0.6)
    return rows.assign(seed=seed, spearman=rows.dataset.map(accuracy))


def planted(**changes):
    return lambda seed: results(seed, **changes)


def scaled(**factors):
    return planted(widths=TABLE.assign(**{name: TABLE[name] * by for name, by in factors.items()}))


def one_cell(column, value, dataset="churn", method="knn"):
    def plant(seed):
        rows = results(seed)
        rows.loc[(rows.dataset == dataset) & (rows.method == method), column] = value
        return rows

    return plant


def seeds(make=results):
    return pd.concat([make(seed) for seed in range(3)])


TAKING_TURNS = TABLE * 0 + np.array([np.roll(np.arange(1.0, 6), shift) for shift in range(20)])
FAULTS = {
    "always accurate": (1, planted(accuracy=0.5 + paper.accuracy() / 2)),
    "lowest is exactly a half": (1, planted(accuracy=paper.accuracy().clip(lower=0.5))),
    "inaccurate elsewhere": (1, planted(accuracy=1 - paper.accuracy())),
    "one check over resplits fails": (2, one_cell("coverage_holds", False)),
    "one test split covers 90%": (2, one_cell("coverage", 0.9)),
    "knn first": (3, scaled(knn=0.5)),
    "joint first": (3, planted(widths=TABLE.assign(exp_prob=TABLE.baseline))),
    "baseline first": (4, scaled(baseline=0.5)),
    "knn second": (4, scaled(exp_prob=0.1, knn=0.5)),
    "no difference": (5, planted(widths=TAKING_TURNS)),
    "beats none": (6, planted(widths=TAKING_TURNS)),
    "beats one": (6, planted(widths=TABLE.assign(sim_to_null=TABLE.exp_prob))),
    "beats knn too": (6, scaled(knn=10)),
    "loses to the two": (6, scaled(prob_diff=0.01, sim_to_null=0.01)),
}


def test_the_published_figures_reproduce_every_claim():
    table = verdicts.verdict_table(seeds())
    assert (table.verdict == "reproduced").all()
    assert table.holds_for.tolist() == ["3 of 3 seeds"] * 6 + ["20 of 20 datasets"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("faulty", "expected"), [(1, "partly reproduced"), (3, "not reproduced")])
def test_a_planted_fault_changes_the_verdict(fault, faulty, expected):
    claim, broken = FAULTS[fault]
    rows = seeds(lambda seed: (broken if seed < faulty else results)(seed))
    assert verdicts.holds(claim, rows).tolist() == [seed >= faulty for seed in range(3)]
    assert verdicts.verdict(claim, rows) == expected


@pytest.mark.parametrize("whole_seeds", [0, 1])
def test_a_claim_that_the_paper_fails_on_our_datasets_cannot_be_decided(whole_seeds):
    fewer = TABLE.drop("numerai28_6")
    table = verdicts.verdict_table(seeds(lambda s: results(s, TABLE if s < whole_seeds else fewer)))
    assert table.verdict[4] == "cannot be decided here"
    assert (table.verdict.drop(4) == "reproduced").all()


def test_the_practical_claim_is_judged_by_dataset():
    rows = seeds(one_cell("decided", 0.5, method="exp_prob"))
    assert verdicts.holds(7, rows).loc[lambda held: ~held].index.tolist() == ["churn"]
    assert verdicts.verdict(7, rows) == "partly reproduced"


def test_only_the_papers_methods_and_datasets_count():
    ours = results().query("method == 'baseline'")
    ours = ours.assign(method="best", mean_width=0.001, coverage=0.0, spearman=1.0, decided=0.0)
    rows = pd.concat([one_cell("coverage", 0.0, "higgs", "baseline")(0), ours])
    assert (verdicts.verdict_table(rows).verdict == "reproduced").all()


def test_a_low_accuracy_outside_the_talks_datasets_does_not_count():
    accuracy = pd.concat([0.5 + paper.accuracy() / 2, pd.Series({"sick": 0.1})])
    assert not verdicts.holds(1, results(accuracy=accuracy)).any()


def test_two_datasets_decide_only_coverage_and_the_practical_claim():
    table = verdicts.verdict_table(results(widths=TABLE.loc[["abalone", "waveform_5000"]]))
    assert (table.verdict[[2, 7]] == "reproduced").all()
    assert (table.verdict.drop([2, 7]) == "cannot be decided here").all()


def test_a_seed_with_too_few_datasets_is_left_out():
    rows = pd.concat([results(0), results(7, widths=TABLE[:2])])
    assert verdicts.holds(5, rows).to_dict() == {0: True}


def test_a_builds_own_run_replaces_the_recorded_one_and_adds_no_seed(monkeypatch):
    run = record.recorded("results").query("dataset == 'abalone' and seed == 0")
    fresh = pd.concat([run.assign(seed=seed) for seed in (0, 10)])
    fresh = fresh.assign(mean_width=9.0, origin="computed")
    monkeypatch.setattr(record, "_computed", lambda: {"results": fresh})
    rows, recorded = verdicts.evidence(), verdicts.evidence(recompute=False)
    assert len(rows) == len(recorded) and 10 not in set(rows.seed)
    assert rows.query("dataset == 'abalone' and seed == 0").mean_width.tolist() == [9] * 5


def test_the_front_pages_account_is_the_records():
    rows = verdicts.evidence(recompute=False)
    size = statistics.width_ratios(paper.like_table1(rows), TABLE.baseline).baseline
    assert 0.9 < size < 1.1 and verdicts.verdict(2, rows) == "reproduced"
    by_seed = [statistics.mean_ranks(paper.like_table1(run)) for _, run in rows.groupby("seed")]
    assert {frozenset(ranks.nsmallest(3).index) for ranks in by_seed} == {
        frozenset(statistics.mean_ranks(TABLE).nsmallest(3).index)
    }
    assert len({ranks.idxmin() for ranks in by_seed}) > 1
    assert (~verdicts.holds(7, rows)).mean() > 1 / 3
