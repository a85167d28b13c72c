"""What the native renderer is given for each picture. It decodes plain JPEG and reads caches; Pillow does the rest."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

import numpy as np
import PIL.Image

from feedline import _native, crew, timing
from feedline.data.arrays import Array
from feedline.data.kept import Kept, with_bytes
from feedline.data.pictures import Pictures
from feedline.errors import DataError
from feedline.pixels.cache import Slot


def contents_of(pictures: Pictures, slots: list[Slot | None] | None) -> list[object]:
    """Encoded bytes, or pixels for a picture that the renderer can neither decode nor find in a cache."""
    contents: list[object] = pictures.contents.tolist()
    rows = _native.pixels.rows_to_decode(pictures.headers, slots)
    if slots is not None and Kept in map(type, contents):
        lacking = _native.pixels.rows_not_cached(pictures.headers, slots, or_will_be=False)
        pictures = with_bytes(pictures, {*lacking, *rows})
        # No bytes tell the renderer to rely on the cache.
        contents = [b"" if type(content) is Kept else content for content in pictures.contents.tolist()]
    if rows:
        crew.share_out([partial(_decode, pictures, iter(rows), contents)] * min(1 + crew.idle_threads(), len(rows)))
        for row in rows:
            # The first in the batch, whichever thread met its own first.
            if isinstance(error := contents[row], DataError):
                raise error
    return contents


def _decode(pictures: Pictures, rows: Iterator[int], contents: list[object]) -> None:
    with timing.stage("decode"):
        for row in rows:
            try:
                contents[row] = kept_pixels(pictures, row)
            except DataError as error:
                contents[row] = error
                return


def kept_pixels(pictures: Pictures, row: int) -> Array:
    """[H,W,C] before the orientation, at the size that the picture's cache keeps, if it has one."""
    if pictures.slots is None or pictures.slots[row] is None:
        return pictures.stored_pixels(row)
    cache, number, fingerprint = pictures.slots[row]
    rows, columns = cache.size_for(*pictures.headers[row, :2].tolist())
    pixels: Array = np.empty((rows, columns, 3), np.uint8)
    if cache.file.read(number, fingerprint, pixels):
        return pixels
    pixels = pictures.stored_pixels(row)
    if pixels.shape[:2] != (rows, columns):
        pixels = np.asarray(PIL.Image.fromarray(pixels).resize((columns, rows), PIL.Image.Resampling.BILINEAR))
    cache.file.keep(number, fingerprint, pixels)
    cache.after_filling()
    return pixels


def after_filling(slots: list[Slot | None]) -> None:
    for cache in set(map(attrgetter("cache"), filter(None, slots))):
        cache.after_filling()
