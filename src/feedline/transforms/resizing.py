"""Transforms that scale the whole picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.data import affine
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.errors import UsageError
from feedline.transforms.arguments import Colour, Size, height_and_width, lengths_of, per_channel, resampling_of
from feedline.transforms.base import Transform
from feedline.transforms.moving import move


@dataclass(frozen=True)
class Resize(Transform):
    """To (height, width); or, given one number, the shorter side to it, with the longer side at most `max_size`."""

    size: Size | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        resampling_of(self.interpolation)
        lengths = () if self.size is None else lengths_of(self.size)
        if self.max_size is None and not lengths:
            raise UsageError("Resize needs a size, a max_size or both")
        if self.max_size is not None and (len(lengths) == 2 or self.max_size < max(lengths, default=1)):
            raise UsageError("max_size goes with a size of one number, the shorter side, and is at least as large")

    def apply(self, batch: Batch, context: Context) -> Batch:
        before: Indices = batch["image"].sizes
        lengths = () if self.size is None else lengths_of(self.size)
        after = (lengths[0], lengths[1]) if len(lengths) == 2 else self._keeping_aspect(before, *lengths)
        scale_y, scale_x = (after / before).T
        resampling = resampling_of(self.interpolation, self.antialias)
        return move(batch, affine.scaling(len(batch), scale_x, scale_y), after, resampling=resampling)

    def _keeping_aspect(self, sizes: Indices, shorter_side: int | None = None) -> Indices:
        # Rounded down at each step, as torchvision does, so that the sizes are the same as its.
        if shorter_side is not None:
            sizes = shorter_side * sizes // sizes.min(axis=1, keepdims=True)
        if self.max_size is not None:
            longer = sizes.max(axis=1, keepdims=True)
            sizes = np.where((longer > self.max_size) | (shorter_side is None), self.max_size * sizes // longer, sizes)
        return np.maximum(sizes, 1)


@dataclass(frozen=True)
class Letterbox(Transform):
    """Scale to fit (height, width), keeping the aspect ratio, and centre on `fill` (0 to 255)."""

    size: Size
    fill: Colour = 114
    interpolation: Any = "bilinear"

    def __post_init__(self) -> None:
        height_and_width(self.size)
        per_channel("fill", self.fill)
        resampling_of(self.interpolation)

    def apply(self, batch: Batch, context: Context) -> Batch:
        before: Indices = batch["image"].sizes
        canvas = height_and_width(self.size)
        fitted = np.maximum(np.rint(before * (canvas / before).min(axis=1, keepdims=True)), 1)
        (scale_y, scale_x), (top, left) = (fitted / before).T, ((canvas - fitted) // 2).T
        maps = affine.scaling(len(batch), scale_x, scale_y, left, top)
        return move(batch, maps, canvas, resampling=resampling_of(self.interpolation), fill=self.fill)
