"""Record files wrapped in gzip or zlib, which are recognised by content."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from feedline import limits
from feedline._native import records as native

_PIECE_BYTES = 1 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
START_BYTES = 4096


def wraps_records(start: bytes) -> bool:
    """Whether a file that starts so is a compressed record file, perhaps an empty one."""
    while True:
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            inflated = inflater.decompress(start, 12)
        except zlib.error:
            return False
        if inflated or not inflater.eof:
            return native.is_header(inflated)
        if not (start := inflater.unused_data):
            return True


def is_compressed(start: bytes) -> bool:
    return not native.is_header(start) and (start.startswith(b"\x1f\x8b\x08") or wraps_records(start))


def inflate(path: Path, name: object) -> Iterator[bytes]:
    """Every member's content, in pieces. Raises zlib.error once all that precedes some damage has been given."""
    inflater, pending, begun = zlib.decompressobj(_GZIP_OR_ZLIB), b"", False
    given = 0
    with path.open("rb") as file:
        while pending or (pending := file.read(_PIECE_BYTES // 16)):
            # Tape archivers and some uploaders pad a file with zeros.
            if not begun and not (pending := pending.lstrip(b"\0")):
                continue
            begun = True
            yield (piece := inflater.decompress(pending, _PIECE_BYTES))
            limits.check_inflation(given := given + len(piece), file.tell(), name)
            pending = inflater.unconsumed_tail
            if inflater.eof:
                inflater, pending, begun = zlib.decompressobj(_GZIP_OR_ZLIB), inflater.unused_data, False
    if begun:
        yield inflater.flush()
        if not inflater.eof:
            raise zlib.error("the file is cut short")
