"""The code still gives the recorded run's results on Abalone."""

import pytest

from cpshap.experiment import record, reproduce

FIGURES = ["mean_width", "coverage", "mean_cosine", "spearman"]


@pytest.fixture(scope="module")
def gaps():
    recorded = record.recorded("results").query("dataset == 'abalone' and seed == 0")
    assert len(recorded) >= 11
    found = reproduce(["abalone"], [0], list(recorded.method), jobs=1, progress=False)
    assert set(found.digest) == set(recorded.digest)
    return abs(found.set_index("method")[FIGURES] - recorded.set_index("method")[FIGURES])


def make_and_system(machine):
    """One make of processor gives the same results with either of its instruction sets."""
    return machine["processor"].partition(" (")[0], machine["system"]


def test_every_figure_is_the_recorded_one_to_four_decimals(gaps):
    recorded_on = record.recorded("provenance").set_index("section").loc["results"]
    if make_and_system(record.machine()) != make_and_system(recorded_on):
        pytest.skip("Another processor's rounding trains other networks, with other widths.")
    assert (gaps <= 1e-4).all(axis=None), gaps


def test_the_fast_values_are_as_good_as_recorded_on_any_processor(gaps):
    assert (gaps.mean_cosine <= 0.002).all() and (gaps.spearman <= 0.005).all(), gaps
    assert (gaps.coverage <= 0.03).all(), gaps
