"""Transforms that keep a part of the picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.data import affine
from feedline.data.affine import Floats
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.transforms.arguments import Size, height_and_width, positive_range, resampling_of
from feedline.transforms.base import Transform
from feedline.transforms.moving import move


@dataclass(frozen=True)
class CenterCrop(Transform):
    """The middle (height, width) of the picture, padded with black where the picture is smaller."""

    size: Size

    def __post_init__(self) -> None:
        height_and_width(self.size)

    def apply(self, batch: Batch, context: Context) -> Batch:
        size = height_and_width(self.size)
        excess: Indices = batch["image"].sizes - size
        shift_y, shift_x = np.where(excess >= 0, -np.rint(excess / 2), -excess // 2).T
        maps = affine.scaling(len(batch), shift_x=shift_x, shift_y=shift_y)
        return move(batch, maps, size, crops=True, fill=0 if excess.min() < 0 else None)


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """A random part, with `scale` of the picture's area and a width over height within `ratio`, resized to `size`."""

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    _ATTEMPTS = 10

    def __post_init__(self) -> None:
        height_and_width(self.size)
        positive_range("scale", self.scale)
        positive_range("ratio", self.ratio)
        resampling_of(self.interpolation)

    def apply(self, batch: Batch, context: Context) -> Batch:
        corners, parts = self._choose_parts(batch["image"].sizes, context.uniform(2 * self._ATTEMPTS + 2))
        crop = affine.scaling(len(batch), shift_x=-corners[:, 1], shift_y=-corners[:, 0])
        size = height_and_width(self.size)
        resize = affine.scaling(len(batch), size[1] / parts[:, 1], size[0] / parts[:, 0])
        resampling = resampling_of(self.interpolation, self.antialias)
        return move(move(batch, crop, parts, crops=True), resize, size, resampling=resampling)

    def _choose_parts(self, sizes: Indices, draws: Floats) -> tuple[Floats, Indices]:
        """Each part's top and left, and its height and width: the first attempt that fits, else the middle."""
        (least_area, most_area), (least_ratio, most_ratio) = self.scale, positive_range("ratio", self.ratio)
        area_draws, ratio_draws, place_draws = np.split(draws, [self._ATTEMPTS, 2 * self._ATTEMPTS], axis=1)
        heights, widths = sizes[:, :1], sizes[:, 1:]
        areas = heights * widths * (least_area + area_draws * (most_area - least_area))
        ratios = least_ratio * np.exp(ratio_draws * math.log(most_ratio / least_ratio))
        attempts = np.rint(np.sqrt(np.stack([areas / ratios, areas * ratios], axis=2)))
        fits = np.asarray(((attempts > 0) & (attempts <= sizes[:, None])).all(axis=2))
        found = fits.any(axis=1, keepdims=True)

        middle = np.clip(np.rint(np.hstack([widths / least_ratio, heights * most_ratio])), 1, sizes)
        parts = np.where(found, attempts[np.arange(len(sizes)), fits.argmax(axis=1)], middle).astype(np.int64)
        return np.where(found, np.floor(place_draws * (sizes - parts + 1)), (sizes - parts) // 2), parts
