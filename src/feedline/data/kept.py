"""Pictures whose bytes were not read, because a cache has their pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from feedline.data.column_dataset import ColumnDataset
from feedline.data.pictures import Pictures


@dataclass(frozen=True, eq=False, slots=True)
class Kept:
    """Stands in Pictures for a picture's bytes, and says where to read them after all."""

    key: int
    """In a device cache."""
    data: ColumnDataset
    field: str
    index: int


def with_bytes(pictures: Pictures, among: Iterable[int] | None = None) -> Pictures:
    """For what needs those rows' pictures themselves; None is all rows."""
    rows = [row for row in (range(len(pictures)) if among is None else among) if type(pictures.contents[row]) is Kept]
    if not rows:
        return pictures
    contents, headers = pictures.contents.copy(), pictures.headers.copy()
    for row in rows:
        kept = contents[row]
        read = kept.data._read(np.array([kept.index]), [kept.field])[kept.field]
        contents[row], headers[row] = read.contents[0], read.headers[0]
    return replace(pictures, contents=contents, headers=headers)
