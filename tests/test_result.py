"""A result prints, converts and plots, whatever the user called their columns."""

import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from oracles import mixed_table

from cpshap import ConformalExplainer, explain
from cpshap.game import Patches

NAMES = ["<b>city</b>", r"$\frac$ plan", "lower", "cost in $", "age", "spend"]


@pytest.fixture(scope="module")
def result(short_training):
    rows = mixed_table(160)[0].set_axis(NAMES, axis=1).rename(index="id{}".format)
    rows[NAMES[0]] = "$_^ " + rows[NAMES[0]] + " $"

    def model(some):
        return (
            some.age * some.lower + some.spend.fillna(0) + 99 * some[NAMES[1]].cat.codes.astype(int)
        )

    explainer = ConformalExplainer(model, progress=False).fit(rows[:100]).calibrate(rows[100:130])
    yield explainer.explain(rows[130:])
    plt.close("all")


def test_the_frame_keeps_the_users_names_and_index(result):
    frame = result.to_frame()
    assert list(frame) == [*NAMES, "similarity", "lower_", "upper", "recomputed"]
    assert frame.index[0] == "id130"
    np.testing.assert_array_equal(frame[NAMES], result.values)
    np.testing.assert_array_equal(frame["lower_"], result.lower)


def test_names_stay_text_in_a_notebook(result):
    page = result._repr_html_()
    assert "&lt;b&gt;city" in page and "<b>" not in page
    assert "30 rows" in repr(result) and "The 95% intervals" in " ".join(repr(result).split())


def test_an_interval_near_one_is_not_printed_as_one(result):
    near = replace(result, lower=np.full(30, 0.99987))
    assert "0.99987" in repr(near) and "0.99987" in near.plot().axes[1].get_title()


def test_the_plot_shows_the_values_and_the_interval(result):
    figure = result.plot(3)
    figure.savefig(io.BytesIO())  # Drawing is what would choke on the dollar signs.
    bars, band = figure.axes
    assert sorted(bar.get_width() for bar in bars.patches) == sorted(result.values[3])
    assert any(label.get_text().startswith(NAMES[1]) for label in bars.get_yticklabels())
    assert list(band.lines[0].get_xdata()) == [result.lower[3], result.upper[3]]


@pytest.mark.parametrize("plot", ["waterfall", "bar", "beeswarm"])
def test_shaps_plots_accept_it(result, plot):
    explanation = result.to_shap()
    np.testing.assert_allclose(
        explanation.values.sum(1) + explanation.base_values, result.output, atol=1e-9
    )
    plt.figure()
    getattr(shap.plots, plot)(explanation[0] if plot == "waterfall" else explanation, show=False)
    plt.savefig(io.BytesIO())
    labels = [label.get_text() for axes in plt.gcf().axes for label in axes.get_yticklabels()]
    assert any("spend" in label for label in labels)


def test_the_plot_draws_the_error_bars_and_hatches_uncertain_signs(result):
    values = result.values[3]
    errors = np.full(result.values.shape, np.median(abs(values)))
    bars, _ = replace(result, errors=errors).plot(3).axes
    for bar, (left, right) in zip(bars.patches, bars.collections[0].get_segments(), strict=True):
        assert right[0] - left[0] == pytest.approx(2 * errors[0, 0])
        assert bool(bar.get_hatch()) == (left[0] < 0 < right[0])
    unknown, _ = replace(result, errors=np.inf * errors).plot(3).axes
    assert "unknown" in unknown.get_xlabel() and all(bar.get_hatch() for bar in unknown.patches)


def test_the_plot_is_warm_where_the_output_rises_and_says_what_it_leaves_out(result):
    bars, _ = replace(result, errors=0 * result.errors).plot(3, max_features=2).axes
    for bar in bars.patches:
        red, _, blue, _ = bar.get_facecolor()
        assert (red > blue) == (bar.get_width() > 0)
    gap = result.output[3] - result.base_value - sum(bar.get_width() for bar in bars.patches)
    assert f"{result.values.shape[1] - 2} more, adding up to {gap:+.3g}" in bars.get_title()


def test_an_exact_zero_has_no_sign_and_is_not_hatched():
    found = explain(lambda rows: rows[:, 0], np.ones((1, 2)), baseline=0.0, progress=False)
    assert found.certain_signs().tolist() == [[True, False]]
    assert not any(bar.get_hatch() for bar in found.plot(0).axes[0].patches)


def test_indexing_takes_rows_by_position(result):
    mask = result.output > np.median(result.output)
    as_series = result.data.age > 50
    for which in (3, -1, slice(5, 9), [7, 2], mask, as_series, np.zeros(30, bool)):
        positions = np.atleast_1d(np.arange(30)[which])
        some = result[which]
        assert some.to_frame().equals(result.to_frame().iloc[positions])
        assert some.data.equals(result.data.iloc[positions])
        np.testing.assert_array_equal(some.errors, result.errors[positions])
        assert f"of {len(positions)} of 30 rows" in " ".join(repr(some).split())
    assert len(list(result)) == 30
    with pytest.raises(TypeError, match="positions of rows"):
        result["age"]
    with pytest.raises(ValueError, match="another order"):
        result[as_series[::-1]]


def test_a_lone_rows_predicted_class_is_printed():
    def scores(rows):
        return np.reshape(rows, (len(rows), -1))[:, :3]

    options = {"target_class": "predicted", "progress": False}
    row = np.array([[1.0, 2.0, 9.0, 0.0]])
    for found in (
        explain(scores, row, baseline=0.0, **options),
        explain(Patches(scores, grid=(2, 2)), row.reshape(1, 2, 2), **options),
    ):
        heading, line = repr(found).splitlines()[-2:]
        assert heading.split()[4] == "class" and line.split()[5] == "2"


def test_numeric_categories_keep_their_numbers_and_gaps_in_shap():
    rows = pd.DataFrame({"price": np.arange(4.0), "term": pd.Categorical([12, 60, None, 36])})
    result = explain(lambda some: some.price, rows, background=rows, progress=False)
    np.testing.assert_array_equal(result.to_shap().data[:, 1], [12, 60, np.nan, 36])
