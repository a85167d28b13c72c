"""Decoded pixels, kept in one file that several processes may share. The file lives in memory or on a disk.

The file is a header, a table with one entry for each picture, and RGB pixels in the order that they came. Nothing is
ever evicted or moved. An entry counts only if it holds the fingerprint of the encoded picture and its checksum fits the
pixels, so a changed source, a killed writer and a power cut all just make a miss. It is read with pread and not mapped,
because a mapped file that is cut kills the process.
"""

import fcntl
import os
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline.errors import UsageError, warn

_HEADER = struct.Struct("<16sQ")  # a random token that tells this file from others; where the pixels end
_ENTRY = struct.Struct("<QQQII")  # the source's fingerprint, the pixels' checksum, offset, rows, columns

# A file lock keeps other processes out, but not this one's threads.
_thread_lock = threading.Lock()
os.register_at_fork(
    before=_thread_lock.acquire, after_in_parent=_thread_lock.release, after_in_child=_thread_lock.release
)


class Slot(NamedTuple):
    """Where one picture is or would be kept, and the fingerprint of its encoded bytes."""

    cache: "PixelCache"
    number: int
    fingerprint: int


Place = tuple[int, int, int, int]
"""A file descriptor, an offset, and the rows and columns of the RGB pixels there."""


class PixelCache:
    def __init__(self, slots: int, limit: int, max_side: int | None, path: Path | None) -> None:
        """Without a `path`, the file lives in memory until the last process that uses it lets go."""
        self._settings = slots, limit, max_side, path
        self._max_side, self._pixels_start = max_side, _HEADER.size + slots * _ENTRY.size
        self._ceiling = self._pixels_start + limit
        self._known: dict[int, tuple[int, Place]] = {}
        self._file = -1

    def open(self, shared: Path | None = None, token: bytes = b"") -> "PixelCache":
        """`shared` is where another process holds this cache open."""
        path = self._settings[3]
        try:
            self._file = _reopened(shared, token) or (_memory_file() if path is None else _disk_file(path))
            weakref.finalize(self, os.close, self._file).atexit = False
            with self._locked():
                if os.fstat(self._file).st_size == 0:
                    os.pwrite(self._file, _HEADER.pack(os.urandom(16), self._pixels_start), 0)
                    os.ftruncate(self._file, self._pixels_start)
                self._token, self._end = self._read_header()
        except OSError as error:
            raise UsageError(f"{path or 'memory'}: cannot hold a cache ({error.strerror})") from None
        _open_caches[self._token] = self
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._settings, Path(f"/proc/{os.getpid()}/fd/{self._file}"), self._token)

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns that a picture is kept at."""
        if self._max_side is None or max(height, width) <= self._max_side:
            return height, width
        scale = self._max_side / max(height, width)
        return max(round(height * scale), 1), max(round(width * scale), 1)

    def has_room(self, size: tuple[int, int]) -> bool:
        return self._end + 3 * size[0] * size[1] <= self._ceiling

    def find(self, slot: Slot) -> Place | None:
        known = self._known.get(slot.number)
        if known is not None and known[0] == slot.fingerprint:
            return known[1]
        entry = os.pread(self._file, _ENTRY.size, _HEADER.size + slot.number * _ENTRY.size).ljust(_ENTRY.size, b"\0")
        fingerprint, checksum, offset, rows, columns = _ENTRY.unpack(entry)
        size = 3 * rows * columns
        if fingerprint != slot.fingerprint or not 0 < size <= os.fstat(self._file).st_size - offset:
            return None
        if _checksum(os.pread(self._file, size, offset), fingerprint, rows) != checksum:
            return None
        return self._remember(slot, offset, rows, columns)

    def keep(self, slot: Slot, pixels: NDArray[np.uint8]) -> Place | None:
        """None where there is no room. `pixels` is [H,W,3]."""
        (rows, columns, _), data = pixels.shape, pixels.reshape(-1).data
        try:
            offset = self._reserve(len(data)) if self.has_room((rows, columns)) else None
            if offset is None:
                return None
            entry = _ENTRY.pack(slot.fingerprint, _checksum(data, slot.fingerprint, rows), offset, rows, columns)
            _write(self._file, data, offset)
            _write(self._file, memoryview(entry), _HEADER.size + slot.number * _ENTRY.size)
        except OSError as error:
            self._ceiling = 0
            warn(f"{self._settings[3] or 'memory'}: the cache takes no more pictures ({error.strerror})", UserWarning)
            return None
        return self._remember(slot, offset, rows, columns)

    def _remember(self, slot: Slot, offset: int, rows: int, columns: int) -> Place:
        place = self._file, offset, rows, columns
        self._known[slot.number] = slot.fingerprint, place
        return place

    def _reserve(self, size: int) -> int | None:
        with self._locked():
            token, offset = self._read_header()
            # Growing a file that was cut would put zeros where other processes expect pixels.
            if token != self._token or os.fstat(self._file).st_size < offset:
                raise OSError(0, "its file was cut")
            self._end = offset
            if offset + size > self._ceiling:
                return None
            self._end += size
            os.ftruncate(self._file, self._end)
            os.pwrite(self._file, _HEADER.pack(token, self._end), 0)
            return offset

    def _read_header(self) -> tuple[bytes, int]:
        token, end = _HEADER.unpack(os.pread(self._file, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))
        return token, end

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with _thread_lock:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)


_open_caches: weakref.WeakValueDictionary[bytes, PixelCache] = weakref.WeakValueDictionary()


def _unpickled(settings: tuple[int, int, int | None, Path | None], shared: Path, token: bytes) -> PixelCache:
    return _open_caches.get(token) or PixelCache(*settings).open(shared, token)


def _checksum(pixels: bytes | memoryview, fingerprint: int, rows: int) -> int:
    return _native.pixels.fingerprints([pixels])[0] ^ fingerprint ^ rows


def _write(file: int, data: memoryview, offset: int) -> None:
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written


def _reopened(shared: Path | None, token: bytes) -> int | None:
    with suppress(OSError):
        # The process may be gone, and its number another's.
        if shared is not None and "feedline-pixels" in str(shared.readlink()):
            file = os.open(shared, os.O_RDWR)
            if os.pread(file, len(token), 0) == token:
                return file
            os.close(file)
    return None


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("feedline-pixels")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _disk_file(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError), path.open("rb") as file:
        header = file.read(_HEADER.size)
        if header and (len(header) < _HEADER.size or _HEADER.unpack(header)[1] > path.stat().st_size):
            # It was cut. Whoever has it open keeps the old file, and learns of the cut there.
            path.unlink()
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
