"""Rendering on the CPU, into pooled memory."""

import numpy as np

from feedline import _native, memory
from feedline.data.arrays import Array, Indices, offsets_of
from feedline.data.plan import Plan
from feedline.errors import DataError, UsageError
from feedline.pixels.headers import MOST_PIXELS
from feedline.render.contents import contents_of
from feedline.render.scales import choose_shrinks

PIXEL_TYPES = ("uint8", "float32", "float16", "bfloat16")
"""In the order of the native ValueType. NumPy has no bfloat16, so those pixels come as their bits, in int16."""

_CACHE_LINE = 64


class Rendering:
    """One plan on its way to pixels. Making it takes every decision; `run` is the long part, and frees the GIL."""

    def __init__(self, plan: Plan, dtype: str, *, stacked: bool, channels_last: bool = False) -> None:
        if dtype == "uint8" and (plan.normalization is not None or plan.white != 255):
            cause = "normalised pictures" if plan.normalization is not None else "float pictures"
            raise UsageError(f'{cause} cannot be delivered as uint8; use dtype="float32"')
        self._plan, self._stacked, self._channels_last = plan, stacked, channels_last
        self._value_type = PIXEL_TYPES.index(dtype)
        self._dtype = np.dtype("int16" if dtype == "bfloat16" else dtype)
        _check_sizes(plan.sizes, stacked)
        sizes = plan.sizes.prod(axis=1) * (plan.channels * self._dtype.itemsize)
        self._starts = offsets_of(sizes if stacked else sizes + -sizes % _CACHE_LINE)
        self._shrinks = choose_shrinks(plan)

        mean, std = plan.normalization or ((0.0,), (1.0,))
        self._offset = [plan.white * value for value in mean] * (3 // len(mean))
        self._divisor = [plan.white * value for value in std] * (3 // len(std))

    def run(self) -> Array | list[Array]:
        """[B,C,H,W] if stacked, else one [C,H,W] a sample; with `channels_last`, C comes last."""
        plan, sources = self._plan, self._plan.sources
        out = memory.allocate(int(self._starts[-1]))
        try:
            _native.render.render(
                contents_of(sources),
                sources.headers,
                self._shrinks,
                plan.layers,
                plan.sizes,
                out,
                self._starts[:-1],
                self._value_type,
                plan.channels,
                self._channels_last,
                self._offset,
                self._divisor,
            )
        except _native.Fault as fault:
            source, cause = fault.args
            raise DataError(f"{sources.where(source)}: {cause}; replace the picture or leave the sample out") from None
        if self._stacked:
            return out.view(self._dtype).reshape(len(plan), *self._shape(*plan.sizes[0].tolist()))
        return [
            np.ndarray(self._shape(*size), self._dtype, out, start)
            for size, start in zip(plan.sizes.tolist(), self._starts.tolist(), strict=False)
        ]

    def _shape(self, height: int, width: int) -> tuple[int, int, int]:
        channels = self._plan.channels
        return (height, width, channels) if self._channels_last else (channels, height, width)


def _check_sizes(sizes: Indices, stacked: bool) -> None:
    height, width = sizes[sizes.prod(axis=1).argmax()].tolist()
    if height * width > MOST_PIXELS:
        raise UsageError(f"the transforms make a picture of {width}x{height}, over the limit of {MOST_PIXELS:,} pixels")
    if stacked and (sizes != sizes[0]).any():
        raise UsageError("pictures of different sizes cannot be stacked; add T.Letterbox or T.Resize((height, width))")
