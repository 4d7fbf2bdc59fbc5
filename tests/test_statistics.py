"""The statistics must give the figures that follow from the paper's own Table 1."""

import numpy as np
import pandas as pd
import pytest

from cpshap.datasets.catalogue import CATALOGUE
from cpshap.difficulty import PAPER_METHODS
from cpshap.explainer.methods import METHODS
from cpshap.report import paper, statistics

TESTS = [statistics.friedman, statistics.nemenyi, statistics.critical_difference]


@pytest.fixture
def published():
    return paper.table1()


def test_the_published_figures_use_our_names(published):
    assert list(published.index) == [name for name in CATALOGUE if CATALOGUE[name].in_table1]
    assert tuple(published.columns) == PAPER_METHODS
    assert len(paper.accuracy()) == 10 and set(paper.accuracy().index) <= set(CATALOGUE)


def test_mean_ranks_are_the_papers(published):
    assert statistics.mean_ranks(published).tolist() == pytest.approx(
        [2.325, 2.35, 4.55, 1.925, 3.85]
    )


def test_friedman_on_the_papers_table(published):
    statistic, p_value = statistics.friedman(published)
    assert statistic == pytest.approx(41.79, abs=0.005)
    assert p_value == pytest.approx(1.8e-8, abs=0.05e-8)


def test_friedman_finds_nothing_when_all_methods_tie(published):
    assert statistics.friedman(published * 0 + 1) == (0, 1)


def test_nemenyi_on_the_papers_table(published):
    assert statistics.critical_difference(published) == pytest.approx(1.364, abs=0.0005)
    p_values = statistics.nemenyi(published)["exp_prob"]
    assert set(p_values.index[p_values < 0.05]) == {"prob_diff", "sim_to_null"}


@pytest.mark.parametrize("level", [0.01, 0.05, 0.1])
def test_the_critical_difference_separates_the_pairs_that_nemenyi_does(level):
    widths = pd.DataFrame(np.random.default_rng(0).normal(np.arange(8) / 2, size=(19, 8)))
    ranks = statistics.mean_ranks(widths).to_numpy()
    apart = abs(ranks[:, None] - ranks) > statistics.critical_difference(widths, level)
    assert apart.any() and np.array_equal(apart, statistics.nemenyi(widths) < level)


def test_the_quantiles_of_coverage_match_simulated_splits():
    scores = np.random.default_rng(0).random((20_000, 99 + 40))
    coverage = (scores[:, 99:] <= np.sort(scores[:, :99])[:, [94]]).mean(axis=1)
    for level in (0.02, 0.1, 0.5):
        found = statistics.coverage_quantile(level, [99, 1000, 99], [40, 40, 40])
        assert found[0] == found[2] == np.quantile(coverage, level, method="inverted_cdf")


def test_width_ratios_are_the_papers_on_the_recorded_datasets(published):
    ratios = statistics.width_ratios(published.drop("numerai28_6"))
    assert ratios.tolist() == pytest.approx([1, 0.92, 1.54, 0.97, 1.16], abs=0.01)


def test_width_ratios_match_datasets_by_name(published):
    ours = 2 * published.drop("numerai28_6").iloc[::-1]
    assert statistics.width_ratios(ours, published.baseline)["baseline"] == pytest.approx(2)


@pytest.mark.parametrize("width", [0, -1, np.inf])
def test_width_ratios_refuse_what_has_no_logarithm(published, width):
    published.loc["churn", "knn"] = width
    with pytest.raises(ValueError, match="positive and finite"):
        statistics.width_ratios(published)


def test_rank_correlation_uses_the_shared_datasets(published):
    ours = published.baseline.iloc[:2:-1] ** 3
    assert statistics.rank_correlation(ours, published.baseline) == pytest.approx(1)
    with pytest.raises(statistics.TooFewDatasets):
        statistics.rank_correlation(ours[:2], published.baseline)


def test_a_table_of_widths_averages_seeds_and_only_table_1_leaves_any_out():
    rows = pd.DataFrame(
        {"dataset": dataset, "seed": seed, "method": method, "mean_width": 1.0 + seed}
        for dataset in ["higgs", "heloc", "jm1"]
        for seed in (0, 1)
        for method in METHODS
    )
    everything = statistics.width_table(rows)
    assert list(everything.index) == ["higgs", "heloc", "jm1"] and tuple(everything) == METHODS
    widths = paper.like_table1(rows)
    assert list(widths.index) == ["jm1", "heloc"] and tuple(widths.columns) == PAPER_METHODS
    assert (widths == 1.5).all(axis=None)
    assert list(statistics.width_table(rows, ["best", "knn"])) == ["best", "knn"]


@pytest.mark.parametrize("test", TESTS)
def test_too_few_datasets_is_an_error_that_says_how_many(published, test):
    with pytest.raises(statistics.TooFewDatasets, match="at least 5 datasets.* has 2"):
        test(published[:2])


@pytest.mark.parametrize("test", [*TESTS, statistics.mean_ranks])
def test_a_missing_width_is_an_error_that_names_the_dataset(published, test):
    published.loc["churn", "knn"] = np.nan
    with pytest.raises(ValueError, match="churn"):
        test(published)


def test_friedman_needs_three_methods(published):
    with pytest.raises(ValueError, match="at least 3 methods"):
        statistics.friedman(published[["baseline", "knn"]])
