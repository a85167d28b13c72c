"""Decoded pixels, kept in one file that several processes may share. The file lives in memory or on a disk.

This finds or makes the file. `native/pixels/cache_file.h` says what is in it; the renderer reads and fills it there.
"""

import errno
import fcntl
import os
import struct
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from feedline import _native
from feedline.errors import UsageError, warn

_HEADER = struct.Struct("<16sq")  # a random token that tells this file from others; where the pixels end
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class Slot(NamedTuple):
    """Where one picture is or would be kept, and the fingerprint of its encoded bytes."""

    cache: "PixelCache"
    number: int
    fingerprint: int


class PixelCache:
    def __init__(self, slots: int, limit: int, max_side: int | None, path: Path | None) -> None:
        """Without a `path`, the file lives in memory until the last process that uses it lets go."""
        self._settings = slots, limit, max_side, path
        self._has_warned = False

    def open(self, shared: Path | None = None, token: bytes = b"") -> "PixelCache":
        """`shared` is where another process holds this cache open."""
        slots, limit, max_side, path = self._settings
        try:
            self._descriptor = _reopened(shared, token) or (_memory_file() if path is None else _disk_file(path))
            self.file = _native.pixels.CacheFile(
                self._descriptor, slots, min(limit, 1 << 62), min(max_side or 0, 1 << 30)
            )
        except OSError as error:
            way_out = "" if path is None else "; give a directory that can be written to, or none"
            raise UsageError(f"{path or 'memory'}: cannot hold a cache ({error.strerror}){way_out}") from None
        _open_caches[self.file.token] = self
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._settings, Path(f"/proc/{os.getpid()}/fd/{self._descriptor}"), self.file.token)

    def slots(self, numbers: Iterable[int], contents: Iterable[Any]) -> list[Slot]:
        """For encoded pictures."""
        fields = zip(repeat(self), numbers, _native.pixels.fingerprints(contents))
        # Slot's own constructor would run Python for each picture.
        return list(map(tuple.__new__, repeat(Slot), fields))

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns that a picture is kept at."""
        return self.file.size_for(height, width)

    def warn_of_trouble(self) -> None:
        if not self._has_warned and (trouble := self.file.trouble):
            self._has_warned = True
            place = self._settings[3] or "memory"
            warn(f"{place}: the cache takes no more pictures ({trouble}); those it lacks are decoded", UserWarning)


_open_caches: weakref.WeakValueDictionary[bytes, PixelCache] = weakref.WeakValueDictionary()


def _unpickled(settings: tuple[int, int, int | None, Path | None], shared: Path, token: bytes) -> PixelCache:
    return _open_caches.get(token) or PixelCache(*settings).open(shared, token)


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
        descriptor = os.memfd_create("feedline-pixels", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _disk_file(path: Path) -> int:
    """A file that cannot be written to still serves what it holds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if _was_cut(path):
            # Whoever has it open keeps the old file, and learns of the cut there.
            path.unlink(missing_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        if error.errno not in _READ_ONLY or not path.is_file():
            raise
        return os.open(path, os.O_RDONLY)


def _was_cut(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        header = file.read(_HEADER.size)
        return bool(header) and (len(header) < _HEADER.size or _HEADER.unpack(header)[1] > path.stat().st_size)
    return False
