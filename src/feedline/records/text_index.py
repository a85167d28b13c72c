"""Indexes beside files without a manifest. DALI's and PyPI tfrecord's have a line of `offset size` a record."""

import io
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from feedline._native import records as native
from feedline.records.index import SIZE_COLUMN, SUFFIX, Sizes, open_index

SUFFIXES = {"dali": ".idx", "tfrecord": ".tfindex"}
_FRAMING_BYTES = 16
_RECORDS_TRIED = 16


def read_index_beside(shard: Path, shard_size: int) -> Sizes | None:
    """From an index beside the shard, if there is one that fits it."""
    own = open_index(shard.with_name(shard.name + SUFFIX))
    if own and (sizes := own.read(SIZE_COLUMN)) is not None and _matches(sizes, shard, shard_size):
        return sizes
    for suffix in (*SUFFIXES.values(), ".index"):
        for name in dict.fromkeys((shard.name + suffix, shard.stem + suffix)):
            with suppress(OSError, ValueError):
                sizes = parse_text_index(shard.with_name(name).read_bytes())
                if _matches(sizes, shard, shard_size):
                    return sizes
    return None


def parse_text_index(text: bytes) -> Sizes:
    """Raises ValueError unless the records lie end to end from byte 0."""
    if not text.strip():
        raise ValueError("an empty index")
    offsets, sizes = np.loadtxt(io.BytesIO(text), np.int64, ndmin=2).T
    if (offsets != sizes.cumsum() - sizes).any() or sizes.min() < _FRAMING_BYTES or sizes.max() >= 1 << 32:
        raise ValueError("not the index of a whole file")
    return np.asarray(sizes, np.uint32)


def write_text_index(path: Path, sizes: Sizes) -> None:
    offsets = sizes.cumsum(dtype=np.int64) - sizes
    with path.open("w") as file:
        file.writelines(f"{offset} {size}\n" for offset, size in zip(offsets, sizes, strict=True))


def _matches(sizes: Sizes, shard: Path, shard_size: int) -> bool:
    if not len(sizes) or sizes.sum() != shard_size:
        return False
    ends = sizes.cumsum(dtype=np.int64)
    with shard.open("rb") as file:
        for record in np.linspace(0, len(sizes) - 1, _RECORDS_TRIED).astype(int).tolist():
            size = int(sizes[record])
            header = os.pread(file.fileno(), 12, int(ends[record]) - size)
            if not native.is_header(header) or int.from_bytes(header[:8], "little") != size - _FRAMING_BYTES:
                return False
    return True
