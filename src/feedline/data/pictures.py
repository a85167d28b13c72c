"""A column of pictures, still as their source holds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from feedline.data.arrays import Array, Indices, object_array
from feedline.data.image import Image
from feedline.errors import DataError
from feedline.pixels.decoding import decode_stored, looks_whole
from feedline.pixels.headers import Encoding, Headers, read_headers
from feedline.pixels.orientation import upright_sizes

Where: TypeAlias = Callable[[int], str]
"""Names a row for an error message: its file and its place there. It may be slow."""


def where_among(where: Where, rows: Indices | range) -> Where:
    return lambda row: where(int(rows[row]))


def where_of_value(where: Where, offsets: Indices) -> Where:
    """Names each value of a Ragged by the row that holds it."""
    return lambda position: where(int(offsets.searchsorted(position, "right")) - 1)


def where_joined(wheres: Sequence[Where], lengths: Sequence[int]) -> Where:
    def where(row: int) -> str:
        part = 0
        while row >= lengths[part]:
            row, part = row - lengths[part], part + 1
        return wheres[part](row)

    return where


@dataclass(frozen=True, eq=False)
class Pictures:
    contents: Array
    """[N] objects: encoded bytes or a view of them, or pixels [H,W,C]."""
    headers: Headers
    where: Where
    slots: Array | None = None
    """[N] objects, for a cached dataset: each picture's Slot in its cache, or None."""

    @classmethod
    def from_encoded(cls, encoded: Sequence[bytes | memoryview], where: Where) -> Self:
        return cls(object_array(encoded), read_headers(encoded, where), where)

    @classmethod
    def from_images(cls, images: Sequence[Image], where: Where) -> Self:
        def where_with_file(row: int) -> str:
            place, file = where(row), images[row]._origin
            return place if file == "picture" or file in place else f"{place} ({file})"

        contents = object_array([image._load() for image in images])
        headers = np.empty((len(images), 4), np.int32)
        is_encoded = np.array([isinstance(content, bytes) for content in contents], bool)
        encoded_rows = np.flatnonzero(is_encoded)
        headers[encoded_rows] = read_headers(
            contents[encoded_rows].tolist(), where_among(where_with_file, encoded_rows)
        )
        for row in np.flatnonzero(~is_encoded).tolist():
            headers[row] = images[row]._read_header()
        slots = [image._slot for image in images]
        return cls(contents, headers, where_with_file, object_array(slots) if any(slots) else None)

    @classmethod
    def concatenate(cls, parts: Sequence["Pictures"]) -> Self:
        return cls(
            np.concatenate([part.contents for part in parts]),
            np.concatenate([part.headers for part in parts]),
            where_joined([part.where for part in parts], [len(part) for part in parts]),
            np.concatenate([part._all_slots() for part in parts])
            if any(part.slots is not None for part in parts)
            else None,
        )

    def __len__(self) -> int:
        return len(self.contents)

    def __getitem__(self, rows: Indices | slice) -> "Pictures":
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        slots = None if self.slots is None else self.slots[rows]
        return Pictures(self.contents[rows], self.headers[rows], where_among(self.where, chosen), slots)

    @property
    def sizes(self) -> Indices:
        """[N,2] upright heights and widths."""
        return upright_sizes(self.headers[:, :2], self.headers[:, 2])

    def stored_pixels(self, row: int) -> Array:
        """[H,W,C], before the orientation."""
        if self.headers[row, 3] == Encoding.PIXELS:
            return np.asarray(self.contents[row])
        try:
            return decode_stored(self.contents[row], self.headers[row])
        except DataError as error:
            raise DataError(f"{self.where(row)}: {error}") from None

    def check_whole(self) -> None:
        """Raise for a picture that is cut short. Only those that do not end as they should are decoded."""
        for row, content in enumerate(self.contents):
            if not isinstance(content, np.ndarray) and not looks_whole(content):
                self.stored_pixels(row)

    def to_images(self, origins: Sequence[str]) -> list[Image]:
        """Each image copies its bytes, so that keeping one does not keep a whole batch's buffer."""
        images = [Image(content) for content in self.contents]
        for image, header, origin, slot in zip(images, self.headers, origins, self._all_slots(), strict=True):
            image._header, image._origin, image._slot = header, origin, slot
        return images

    def _all_slots(self) -> Array:
        return np.full(len(self), None) if self.slots is None else self.slots
