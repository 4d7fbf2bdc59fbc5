"""The game of an image, whose players are the patches of a grid or any other segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from cpshap.coalitions import Items
from cpshap.game.keys import key_of
from cpshap.game.pixels import (
    as_pixels,
    checked_pixels,
    is_pillow_image,
    refuse_channels_first,
    stand_in_for,
)
from cpshap.game.players import MOST_PLAYERS
from cpshap.game.segments import Copies, Segmented, SegmentGame
from cpshap.support.forms import as_array

ForEachImage = ArrayLike | Callable[[np.ndarray], ArrayLike]  # One for all, or made from each.
COLOUR_CHANNELS = (3, 4)
SHORTEST_SIDE_OF_A_PHOTOGRAPH = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Picture(Segmented):
    pixels: np.ndarray  # Shaped (height, width) or (height, width, channels).
    stand_in: np.ndarray  # Shaped like `pixels`.
    owners: np.ndarray  # Each pixel's player, shaped (height, width).
    labels: np.ndarray  # The number by which the user knows each player.

    def mask_into(self, images: np.ndarray, coalitions: np.ndarray) -> None:
        """Fill `images` with a masked copy for each coalition."""
        is_shown = coalitions.take(self.owners, axis=1)
        if self.pixels.ndim == 3:
            is_shown = is_shown[..., None]
        images[:] = self.stand_in
        np.copyto(images, self.pixels, where=is_shown)


class Patches(SegmentGame[Picture]):
    """The game of an image model, with patches as players. Give it to `cpshap.explain`.

    The items are an array shaped (images, height, width) if grey, or (images, height, width,
    channels); or a list of images, which may differ in size. Tensors become arrays, and Pillow's
    images become RGB unless they are grey.

    Args:
        model: A function from a NumPy array of images, with the dtype of yours, to one output for
            each, or to a row of class scores for each.
        grid: How many patches there are down and across. If a side does not divide evenly, the
            patches differ by a pixel. They are numbered from 0, line by line.
        segments: In place of the grid, an array of integers that labels each pixel, or a function
            from an image to such an array, such as superpixels. Each label is a player, in
            ascending order. There may be up to 512.
        stand_in: What a masked pixel shows: a number, a colour, an image, or a function from an
            image to one of those, such as a blur. It is on the scale of the pixels, and is rounded
            if they are integers. The default is 0, which is black.
        megabytes: The most memory for one batch of masked images. A batch has at least one.
    """

    noun = "image"
    grid: tuple[int, int]
    segments: ForEachImage | None
    stand_in: ForEachImage
    megabytes: float

    def __init__(
        self,
        model: object,
        grid: tuple[int, int] = (4, 4),
        *,
        segments: ForEachImage | None = None,
        stand_in: ForEachImage = 0,
        megabytes: float = 16,
    ) -> None:
        super().__init__(model)
        if np.shape(grid) != (2,) or not all(isinstance(n, Integral) and n >= 1 for n in grid):
            raise ValueError(f"`grid` must be two whole numbers, such as (4, 4), not {grid!r}.")
        if not (isinstance(megabytes, Real) and 0 < megabytes < np.inf):
            raise ValueError(f"`megabytes` must be a positive number, not {megabytes!r}.")
        self.grid = (grid[0], grid[1])
        self.segments = segments
        self.stand_in = stand_in
        self.megabytes = megabytes
        fate = f"set to {stand_in:g}" if isinstance(stand_in, Real) else "replaced by `stand_in`"
        self.masking_in_words = f"masked patches {fate}"
        if segments is None:
            self.n_features = grid[0] * grid[1]
            _require_few_enough(self.n_features)

    def listed(self, items: Items) -> list[object]:
        if is_pillow_image(items):
            return [items]
        if isinstance(items, list | tuple):
            return list(items)
        items = as_array(items)
        shape = items.shape
        if len(shape) not in (3, 4) or _looks_like_one_photograph(shape):
            raise ValueError(
                "`Patches` takes several images, shaped (images, height, width) or (images, "
                f"height, width, channels), and these are shaped {shape}. For one image, pass "
                "`[image]`. For narrow grey ones, pass `list(images)`."
            )
        return list(items)

    def cut(self, item: object) -> Picture:
        pixels = checked_pixels(item)
        if self.segments is None or callable(self.segments):  # An array shows which are the sides.
            refuse_channels_first(pixels.shape)
        labels, owners = self._players_of(pixels)
        stand_in = stand_in_for(pixels, as_pixels(_for_image(self.stand_in, pixels)))
        differs = (pixels != stand_in).reshape(*owners.shape, -1).any(axis=2)
        form = f"{pixels.shape} {pixels.dtype}".encode()
        return Picture(
            pixels=pixels,
            stand_in=stand_in,
            owners=owners,
            labels=labels,
            can_matter=np.bincount(owners[differs], minlength=len(labels)) > 0,
            key=key_of(form, pixels.tobytes(), stand_in.tobytes(), owners.tobytes()),
        )

    def most_copies(self, item: Picture) -> int:
        return int(self.megabytes * 1e6 / item.pixels.nbytes)

    def masked_batches(self, copies: Copies[Picture]) -> Iterator[np.ndarray]:
        """Only images of one shape and dtype can share a batch."""
        runs = groupby(copies, lambda copy: (copy[0].pixels.shape, copy[0].pixels.dtype))
        for (shape, dtype), alike in runs:
            for batch in self._in_batches(list(alike)):
                images = np.empty((sum(len(own) for _, own in batch), *shape), dtype)
                start = 0
                for picture, coalitions in batch:
                    picture.mask_into(images[start : start + len(coalitions)], coalitions)
                    start += len(coalitions)
                yield images

    def _players_of(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The players' labels, and each pixel's player."""
        sides = pixels.shape[:2]
        if self.segments is None:
            return np.arange(self.n_features), _grid_owners(sides, self.grid)
        by_pixel = as_array(_for_image(self.segments, pixels))
        if by_pixel.shape != sides or by_pixel.dtype.kind not in "biu":
            raise ValueError(
                f"`segments` must give an integer for each of its {sides} pixels, but gave "
                f"{by_pixel.dtype} values shaped {by_pixel.shape}."
            )
        labels, owners = np.unique(by_pixel, return_inverse=True)
        _require_few_enough(len(labels))
        return labels, owners.reshape(sides).astype(np.int16)


@lru_cache(maxsize=16)
def _grid_owners(sides: tuple[int, int], grid: tuple[int, int]) -> np.ndarray:
    height, width = sides
    n_down, n_across = grid
    if height < n_down or width < n_across:
        raise ValueError(f"its {height} by {width} pixels are too few for a grid of {grid}.")
    line = np.arange(height) * n_down // height
    column = np.arange(width) * n_across // width
    return line[:, None] * n_across + column


def _for_image(option: ForEachImage, pixels: np.ndarray) -> ArrayLike:
    return option(pixels.copy()) if callable(option) else option


def _looks_like_one_photograph(shape: tuple[int, ...]) -> bool:
    is_large = min(shape[:2]) >= SHORTEST_SIDE_OF_A_PHOTOGRAPH
    return len(shape) == 3 and shape[2] in COLOUR_CHANNELS and is_large


def _require_few_enough(n_players: int) -> None:
    if n_players > MOST_PLAYERS:
        raise ValueError(f"{n_players:,} patches are too many. The limit is {MOST_PLAYERS}.")
