"""Images, against brute force."""

import io
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
import torch
from oracles import Recorder, shapley_of
from PIL import Image

import cpshap
from cpshap.game import Patches
from cpshap.similarity import cosine

RNG = np.random.default_rng(0)


def network(images):
    cells = images.reshape(len(images), -1) / (255 if images.dtype == np.uint8 else 1)
    weights = np.random.default_rng(0).normal(size=(cells.shape[1], 3))
    return np.tanh(cells @ weights / np.sqrt(cells.shape[1]) * 3).prod(axis=1)


def true_values(image, labels, stand_in=0):
    def worth(kept):
        masked = np.zeros_like(image) + np.asarray(stand_in, image.dtype)
        for label in np.unique(labels)[list(kept)]:
            masked[labels == label] = image[labels == label]
        return network(masked[None])[0]

    return shapley_of(worth, len(np.unique(labels)))


def grid_labels(heights, widths):
    numbers = np.arange(len(heights) * len(widths)).reshape(len(heights), -1)
    return numbers.repeat(heights, axis=0).repeat(widths, axis=1)


def explain(game, images, **options):
    return cpshap.explain(game, images, progress=False, **options)


GREY = RNG.random((3, 7, 10))
COLOUR = RNG.integers(256, size=(3, 7, 10, 3), dtype=np.uint8)
UNEVEN = grid_labels([4, 3], [4, 3, 3])


@pytest.mark.parametrize(
    ("images", "stand_in"),
    [(GREY, 0), (GREY, GREY[0] / 2), (COLOUR, 0), (COLOUR, (10, 200, 30))],
    ids=["grey", "grey, an image", "colour", "colour, a colour"],
)
def test_uneven_patches_get_their_exact_values(images, stand_in):
    result = explain(Patches(network, grid=(2, 3), stand_in=stand_in), images)
    expected = [true_values(image, UNEVEN, stand_in) for image in images]
    np.testing.assert_allclose(result.values, expected, atol=1e-12)
    np.testing.assert_allclose(result.output, network(images))


@pytest.mark.parametrize("form", [list, torch.stack])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_with_gradients_are_explained_as_arrays(form, dtype):
    images = (8 * GREY).round() / 8  # Which any precision holds.
    tensors = form([torch.tensor(image, dtype=dtype, requires_grad=True) for image in images])
    stand_in = torch.tensor(0.5, dtype=dtype, requires_grad=True)
    result = explain(Patches(network, grid=(2, 3), stand_in=stand_in), tensors)
    expected = [true_values(image, UNEVEN, 0.5) for image in images]
    np.testing.assert_allclose(result.values, expected, atol=1e-12)


@pytest.mark.parametrize("mode", ["P", "RGBA", "CMYK", "RGB"])
def test_pillows_images_give_their_colours(mode):
    colours = COLOUR[0] // 128 * 255  # Few enough for any palette.
    image = Image.fromarray(colours).convert(mode)
    stand_in = Image.new("RGB", image.size, (255, 0, 0)).convert(mode)
    result = explain(Patches(network, grid=(2, 3), stand_in=stand_in), image)
    np.testing.assert_allclose(result.values[0], true_values(colours, UNEVEN, (255, 0, 0)))


@pytest.mark.parametrize(
    ("shape", "options"),
    [((8, 8, 13), {}), ((20, 30, 6), {}), ((4, 6, 13), {"segments": grid_labels([2, 2], [3, 3])})],
)
def test_many_bands_may_come_last(shape, options):
    image = RNG.random(shape)
    labels = grid_labels([shape[0] // 2] * 2, [shape[1] // 2] * 2)
    result = explain(Patches(network, grid=(2, 2), **options), [image])
    np.testing.assert_allclose(result.values[0], true_values(image, labels), atol=1e-12)


def test_own_segments_may_differ_between_images_of_any_size():
    def by_brightness(image):
        return 10 * (image * image.shape[0]).astype(int)

    images = [GREY[0], GREY[1, :4], GREY[2, :4, :5]]
    result = explain(Patches(network, segments=by_brightness, stand_in=np.mean), images)
    for row, image in enumerate(images):
        expected = true_values(image, by_brightness(image), image.mean())
        np.testing.assert_allclose(result.values[row], expected, atol=1e-12)
        assert result.players(row) == list(np.unique(by_brightness(image)))


def test_an_audited_batch_keeps_its_promise_and_its_bars():
    images = RNG.random((240, 3, 4))
    model = Recorder(network)
    result = explain(Patches(model, grid=(3, 3)), images)
    truths = np.array(
        [true_values(image, grid_labels([1] * 3, [2, 1, 1])) for image in images[:90]]
    )
    judged = result[:90]
    assert result.audited.any() and result.total_calls == sum(model.sizes) < 240 * 2**9 / 2
    assert np.mean(cosine(judged.values, truths) < 0.95) <= 0.1
    assert np.mean((abs(judged.values - truths) <= judged.errors + 1e-12).all(axis=1)) >= 0.9


def test_masked_images_are_built_within_the_stated_memory():
    image = RNG.integers(256, size=(400, 400, 3), dtype=np.uint8)
    model = Recorder(lambda images: images[:, ::50, ::50].mean(axis=(1, 2, 3)))
    tracemalloc.start()
    explain(Patches(model, grid=(2, 4), megabytes=2), [image])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(model.sizes) == 2_000_000 // image.nbytes
    assert peak < 0.1 * sum(model.sizes) * image.nbytes


@pytest.mark.parametrize("images", [GREY, COLOUR], ids=["grey", "colour"])
def test_the_heat_map_and_shaps_plot_show_each_patchs_value(images):
    result = explain(Patches(network, grid=(2, 3)), images)
    figure = result.plot(1)
    figure.savefig(io.BytesIO())
    heat = figure.axes[0].child_axes[1].images[1].get_array()
    np.testing.assert_array_equal(heat, result.values[1][UNEVEN])
    explanation = result.to_shap()
    by_patch = np.bincount(UNEVEN.ravel(), explanation.values[1].sum(axis=-1).ravel())
    np.testing.assert_allclose(by_patch, result.values[1])
    for some in (explanation, explanation[0]):
        shap.plots.image(some, show=False)
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "images", "message"),
    [
        ({}, np.zeros((32, 32, 3)), r"For one image, pass `\[image\]`"),
        ({}, np.zeros((32, 32)), r"For one image, pass `\[image\]`"),
        ({"grid": (2, 2)}, np.zeros((2, 3, 32, 32)), "channels first"),
        ({"grid": (8, 2)}, GREY, "7 by 10 pixels are too few"),
        ({"grid": (23, 23)}, GREY, "529 patches are too many"),
        ({"grid": 4}, GREY, "two whole numbers"),
        ({"segments": UNEVEN.T}, GREY, r"shaped \(10, 7\)"),
        ({"grid": (2, 2)}, np.zeros((2, 13, 32, 32)), "channels first"),
        ({"grid": (2, 2)}, np.zeros((2, 200, 8, 8)), "channels first"),
        ({"grid": (2, 2)}, np.zeros((2, 6, 16, 400)), "channels first"),
        ({"stand_in": 0.5}, COLOUR, "scale from 0 to 1"),
        ({"stand_in": (0.48, 0.45, 0.4)}, COLOUR, "scale from 0 to 1"),
        ({"stand_in": (1.0, 1.0, 1.0)}, COLOUR, "scale from 0 to 1"),
        ({"stand_in": lambda image: image / 255}, COLOUR, "scale from 0 to 1"),
        ({"stand_in": lambda image: 1.2 * image / 255}, COLOUR, "scale from 0 to 1"),
        ({"stand_in": -1}, COLOUR, "uint8 pixels cannot hold"),
        ({"stand_in": (1, 2)}, COLOUR, "a number, a colour, or an image"),
    ],
)
def test_bad_input_is_refused_before_any_call(options, images, message):
    with pytest.raises(ValueError, match=message):
        explain(Patches(pytest.fail, **options), images)
