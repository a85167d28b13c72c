"""A dataset whose pictures are decoded once."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import PIL

from feedline import _native
from feedline.data.arrays import Indices, object_array
from feedline.data.batch import Batch
from feedline.data.dataset import Dataset, View
from feedline.data.pictures import Pictures
from feedline.data.randomness import hash_key
from feedline.data.schema import IMAGE
from feedline.errors import UsageError
from feedline.pixels.cache import PixelCache, Slot
from feedline.pixels.decoding import jpeg_decoder_name
from feedline.pixels.headers import Encoding
from feedline.sizes import available_memory, parse_byte_size

_LAYOUT_VERSION = 1


class Cached(View):
    """It only marks each picture with its Slot. The renderer fills the cache, so reading samples decodes nothing."""

    def __init__(
        self, parent: Dataset, limit: int | str | None, max_side: int | None, directory: str | os.PathLike[str] | None
    ) -> None:
        super().__init__(parent)
        self._fields = [name for name, field in parent.schema.items() if field == IMAGE]
        if not self._fields:
            raise UsageError(f"cache keeps decoded pictures, and this dataset has none: {parent.schema}")
        if max_side is not None and not (isinstance(max_side, int) and max_side > 0):
            raise UsageError(f"max_side is a whole number of pixels, not {max_side!r}")
        slots = len(parent) * len(self._fields)
        path = None if directory is None else Path(directory).absolute() / self._file_name(slots, max_side)
        most = _default_limit(path) if limit is None else parse_byte_size(limit, "limit")
        self._cache = PixelCache(slots, most, max_side, path).open()

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        batch = self._parent._read(indices, fields)
        for position, name in enumerate(self._fields):
            if name in batch:
                batch = batch.with_column(name, self._marked(batch[name], indices + position * len(self)))
        return batch

    def _marked(self, pictures: Pictures, numbers: Indices) -> Pictures:
        encoded = [encoding != Encoding.PIXELS for encoding in pictures.headers[:, 3].tolist()]
        contents = [content if flag else b"" for content, flag in zip(pictures.contents, encoded, strict=True)]
        marks = zip(numbers.tolist(), _native.pixels.fingerprints(contents), encoded, strict=True)
        slots = [Slot(self._cache, number, fingerprint) if flag else None for number, fingerprint, flag in marks]
        return replace(pictures, slots=object_array(slots))

    def _file_name(self, slots: int, max_side: int | None) -> str:
        """Datasets that share a name by chance are still right, since each picture is checked by its content."""
        ends = [Path(self._where(index)).name for index in (0, len(self) // 2, len(self) - 1)] if len(self) else []
        key = hash_key(_LAYOUT_VERSION, jpeg_decoder_name(), PIL.__version__, slots, max_side or 0, *ends)
        return f"feedline-pixels-{key:016x}"


def _default_limit(path: Path | None) -> int:
    if path is None:
        # Each of a host's ranks makes a cache of its own.
        return available_memory() // 2 // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    existing = next(folder for folder in path.parents if folder.exists())
    return (shutil.disk_usage(existing).free + (path.stat().st_size if path.exists() else 0)) // 2
