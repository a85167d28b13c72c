"""What a batch's pictures will look like, as numbers. Transforms edit it, and the renderer turns it into pixels."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline.data import affine
from feedline.data.affine import Floats
from feedline.data.arrays import Indices
from feedline.data.layers import Layers, Resampling, stack
from feedline.data.pictures import Pictures
from feedline.errors import DataError
from feedline.pixels.headers import Encoding
from feedline.pixels.orientation import upright_to_stored

Normalization: TypeAlias = tuple[tuple[float, ...], tuple[float, ...]]
"""Mean and standard deviation of each channel, where white is 1."""


@dataclass(frozen=True, eq=False)
class Plan:
    sources: Pictures
    layers: Layers
    sizes: Indices
    """[B,2] each output's height and width."""
    from_original: Floats
    """[B,3,3] from each sample's own upright picture to its output."""
    original_sizes: Indices
    channels: int
    white: float
    """255 for uint8 sources; 1 for float ones, which are never rescaled."""
    normalization: Normalization | None = None
    size_is_fixed: bool = False
    """Whether the transforms give all outputs one size, as opposed to the sizes agreeing by chance."""

    @classmethod
    def of(cls, pictures: Pictures) -> Self:
        """Every picture, upright and otherwise as it is."""
        sizes, stored_sizes, orientations = pictures.sizes, pictures.headers[:, :2], pictures.headers[:, 2]
        layers = Layers.covering(sizes, np.arange(len(pictures)))
        if orientations.max(initial=1) > 1:
            to_source = upright_to_stored(stored_sizes, orientations)
            layers = replace(layers, to_source=to_source, window=affine.canvases(stored_sizes))
        return cls(pictures, layers, sizes, affine.scaling(len(pictures)), sizes, *_channels_and_white(pictures))

    def __len__(self) -> int:
        return len(self.sizes)

    def moved(self, maps: Floats, sizes: Indices, resampling: Resampling | None = None) -> "Plan":
        """After output `i` went through `maps[i]` onto a canvas of `sizes[i]`. What falls outside is gone for good.

        `resampling` is None for maps that move whole pixels.
        """
        layers, output = self.layers, self.layers.output
        if resampling is not None:
            layers = layers.resampled(resampling)
        layers = layers.moved(maps[output], affine.inverted(maps)[output], affine.canvases(sizes)[output])
        return replace(self, layers=layers, sizes=sizes, from_original=maps @ self.from_original)

    def over_fill(self, colour: ArrayLike) -> "Plan":
        """With a colour, from 0 to 255, wherever nothing is painted."""
        fill = Layers.filling(self.sizes, np.asarray(colour, np.float64) * (self.white / 255))
        return replace(self, layers=stack([fill, self.layers]))


def _channels_and_white(pictures: Pictures) -> tuple[int, float]:
    encodings = pictures.headers[:, 3].tolist()
    if Encoding.PIXELS not in encodings:
        return 3, 255.0
    given = [content if isinstance(content, np.ndarray) else None for content in pictures.contents]
    floats = [pixels is not None and pixels.dtype.kind == "f" for pixels in given]
    if any(floats) and not all(floats):
        raise DataError(
            f"{pictures.where(floats.index(True))} is a float picture but {pictures.where(floats.index(False))} is "
            "uint8; give all pictures one type"
        )
    return max(3 if pixels is None else pixels.shape[2] for pixels in given), 1.0 if floats[0] else 255.0
