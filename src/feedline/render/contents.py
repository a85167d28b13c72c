"""What the native renderer is given for each picture: a JPEG, pixels, or their place in a cache."""

import numpy as np
import PIL.Image

from feedline.data.arrays import Array
from feedline.data.pictures import Pictures
from feedline.pixels.cache import Slot
from feedline.pixels.decoding import HAS_NATIVE_JPEG
from feedline.pixels.headers import Encoding


def contents_of(pictures: Pictures) -> list[object]:
    """Decodes what the native renderer cannot, and what a cache lacks and has room for."""
    contents: list[object] = pictures.contents.tolist()
    slots = [None] * len(contents) if pictures.slots is None else pictures.slots.tolist()
    for row, (slot, (height, width, _, encoding)) in enumerate(zip(slots, pictures.headers.tolist(), strict=True)):
        is_ready = encoding == Encoding.PIXELS or (encoding == Encoding.PLAIN_JPEG and HAS_NATIVE_JPEG)
        if slot is not None:
            if (place := slot.cache.find(slot)) is not None:
                contents[row] = place
                continue
            size = slot.cache.size_for(height, width)
            if size != (height, width) or slot.cache.has_room(size):
                contents[row] = _decoded_and_kept(pictures, row, slot, size)
                continue
        if not is_ready:
            contents[row] = pictures.stored_pixels(row)
    return contents


def _decoded_and_kept(pictures: Pictures, row: int, slot: Slot, size: tuple[int, int]) -> object:
    pixels: Array = pictures.stored_pixels(row)
    if pixels.shape[:2] != size:
        pixels = np.asarray(PIL.Image.fromarray(pixels).resize(size[::-1], PIL.Image.Resampling.BILINEAR))
    return slot.cache.keep(slot, pixels) or pixels
