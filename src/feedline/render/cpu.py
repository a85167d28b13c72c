"""Rendering on the CPU, into pooled memory."""

import numpy as np

from feedline import _native, memory
from feedline.data.arrays import Array, offsets_of
from feedline.data.plan import Plan
from feedline.errors import DataError, UsageError
from feedline.pixels.decoding import HAS_NATIVE_JPEG
from feedline.pixels.headers import MOST_PIXELS, Encoding
from feedline.render.scales import choose_shrinks

PIXEL_TYPES = ("uint8", "float32")
"""In the order of the native ValueType."""

_CACHE_LINE = 64


class Rendering:
    """One plan on its way to pixels. Making it takes every decision; `run` is the long part, and frees the GIL."""

    def __init__(self, plan: Plan, dtype: str, *, stacked: bool) -> None:
        if dtype == "uint8" and (plan.normalization is not None or plan.white != 255):
            cause = "normalised pictures" if plan.normalization is not None else "float pictures"
            raise UsageError(f'{cause} cannot be delivered as uint8; use dtype="float32"')
        self._plan, self._dtype, self._stacked = plan, np.dtype(dtype), stacked
        self._shapes = [(plan.channels, height, width) for height, width in plan.sizes.tolist()]
        self._check_shapes()
        self._sizes = [channels * height * width * self._dtype.itemsize for channels, height, width in self._shapes]
        self._starts = offsets_of(self._sizes if stacked else [size + -size % _CACHE_LINE for size in self._sizes])
        self._shrinks = choose_shrinks(plan)

        mean, std = plan.normalization or ((0.0,), (1.0,))
        self._offset = [plan.white * value for value in mean] * (3 // len(mean))
        self._divisor = [plan.white * value for value in std] * (3 // len(std))

    def run(self) -> Array | list[Array]:
        """[B,C,H,W] if stacked, else one [C,H,W] a sample."""
        plan, sources = self._plan, self._plan.sources
        contents = sources.contents.tolist()
        for row, encoding in enumerate(sources.headers[:, 3].tolist()):
            if encoding == Encoding.OTHER or (encoding == Encoding.PLAIN_JPEG and not HAS_NATIVE_JPEG):
                contents[row] = sources.stored_pixels(row)
        out = memory.allocate(int(self._starts[-1]))
        try:
            _native.render.render(
                contents,
                sources.headers,
                self._shrinks,
                plan.layers,
                plan.sizes,
                out,
                self._starts[:-1],
                PIXEL_TYPES.index(self._dtype.name),
                plan.channels,
                self._offset,
                self._divisor,
            )
        except _native.Fault as fault:
            source, cause = fault.args
            raise DataError(f"{sources.where(source)}: {cause}; replace the picture or leave the sample out") from None
        if self._stacked:
            return out.view(self._dtype).reshape(len(plan), *self._shapes[0])
        return [
            np.ndarray(shape, self._dtype, out, start)
            for shape, start in zip(self._shapes, self._starts.tolist(), strict=False)
        ]

    def _check_shapes(self) -> None:
        for _, height, width in set(self._shapes):
            if height * width > MOST_PIXELS:
                raise UsageError(f"the transforms make a picture of {width}x{height}, over {MOST_PIXELS:,} pixels")
        assert not self._stacked or len(set(self._shapes)) == 1
