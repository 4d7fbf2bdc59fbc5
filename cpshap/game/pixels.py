"""Reading an image, and what stands in for its masked pixels, as arrays."""

from typing import Any

import numpy as np

from cpshap.support.forms import as_array

MOST_COLOUR_CHANNELS = 4
# Pillow's modes in which a pixel is one brightness. In "P" it is a place in a palette.
GREY_MODES = ("1", "L", "I", "F")


def is_pillow_image(image: object) -> bool:
    return hasattr(image, "getbands")


def as_pixels(image: Any) -> np.ndarray:
    """A copy, so that the user's later edits cannot reach the result."""
    if is_pillow_image(image) and image.mode.partition(";")[0] not in GREY_MODES:
        image = image.convert("RGB")
    return as_array(image).copy()


def checked_pixels(image: object) -> np.ndarray:
    pixels = as_pixels(image)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf":
        raise ValueError(
            "it must be numbers shaped (height, width) or (height, width, channels), not "
            f"{pixels.dtype} values shaped {pixels.shape}."
        )
    return pixels


def refuse_channels_first(shape: tuple[int, ...]) -> None:
    """With more channels than a colour has, the shape must make it plain that they come last."""
    if len(shape) == 2 or shape[2] <= MOST_COLOUR_CHANNELS:
        return
    height, width, channels = shape
    is_square = height == width != channels
    # The channels are the fewest, and the two sides are nearer to each other than to them.
    has_few_channels = max(height, width) / min(height, width) < min(height, width) / channels
    if not (is_square or has_few_channels):
        raise ValueError(
            f"it is shaped {shape}, and seems to have its channels first. Pass "
            "`np.moveaxis(images, 1, -1)`, and move them back inside the model's function. If "
            "they do come last, say so with `segments=`, an array shaped (height, width)."
        )


def stand_in_for(pixels: np.ndarray, stand_in: np.ndarray) -> np.ndarray:
    """The stand-in with the image's shape and dtype, so that masking changes neither."""
    fitting_shapes = ((), pixels.shape[2:], pixels.shape)
    if stand_in.shape not in fitting_shapes or stand_in.dtype.kind not in "biuf":
        raise ValueError(
            f"`stand_in` must be a number, a colour, or an image shaped {pixels.shape}, but it is "
            f"{stand_in.dtype} values shaped {stand_in.shape}."
        )
    if pixels.dtype.kind == "f":
        return np.broadcast_to(stand_in.astype(pixels.dtype), pixels.shape)
    rounded = np.rint(stand_in)
    # A blur may overshoot 1 a little.
    is_within_one = stand_in.dtype.kind == "f" and stand_in.any() and abs(rounded).max() <= 1
    if is_within_one and (pixels.max() > 1 or (rounded != stand_in).any()):
        raise ValueError(
            f"`stand_in` seems to be on a scale from 0 to 1, which its {pixels.dtype} pixels "
            "cannot hold. Give whole numbers on their own scale, or pass images of floats."
        )
    with np.errstate(invalid="ignore"):
        cast = rounded.astype(pixels.dtype)
    if not np.array_equal(cast, rounded):
        raise ValueError(f"`stand_in` has values that its {pixels.dtype} pixels cannot hold.")
    return np.broadcast_to(cast, pixels.shape)
