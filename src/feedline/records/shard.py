"""One record file, and where its records' sizes come from."""

import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from feedline import _native, storage
from feedline.errors import DataError, MissingFileError
from feedline.records import compression
from feedline.records.cache import cache_folder, cache_path, replacing
from feedline.records.index import SIZE_COLUMN, SUFFIX, Index, Sizes, open_index, write_index
from feedline.records.text_index import read_index_beside

SKIP_HINT = 'copy the file again, or pass on_error="skip" to read the other records'


@dataclass(frozen=True)
class Shard:
    path: Path
    size: int
    modified_ns: int
    compressed: bool
    count: int = 0
    inflated_size: int | None = None
    index_checksum: int | None = None
    """That of a pack's own index, which lies beside the shard."""
    salvaged: bool = False
    """Whether its records were found by checking every one. A damaged stretch then counts as a record."""
    damage: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def at(cls, path: Path, compressed: bool | None = None) -> Self:
        try:
            status = path.stat()
        except FileNotFoundError:
            raise MissingFileError(f"{path}: no such file") from None
        if compressed is None:
            compressed = compression.is_compressed(storage.read_bytes(path, compression.START_BYTES))
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, compressed)

    def identity(self) -> tuple[object, ...]:
        """Changes with the content. The ends are part of it because a clock ticks slower than a file is rewritten."""
        try:
            with self.path.open("rb") as file:
                status, start = os.fstat(file.fileno()), file.read(64)
                end = os.pread(file.fileno(), 64, max(self.size - 64, 0))
        except OSError as error:
            raise DataError(f"{self.path}: cannot be read ({error.strerror})") from None
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
            raise DataError(f"{self.path}: the file has changed since the dataset was opened; open the dataset again")
        return os.fspath(self.path.resolve()), self.size, self.modified_ns, start, end

    def own_index(self) -> Index | None:
        if self.index_checksum is None:
            return None
        index = open_index(self.path.with_suffix(SUFFIX))
        return index if index and (index.checksum, index.count) == (self.index_checksum, self.count) else None

    def cached_index_path(self) -> Path:
        return cache_path((self.identity(), self.salvaged), SUFFIX)

    def inflated_path(self) -> Path:
        return cache_path(self.identity(), ".tfrecord")


def counted(shard: Shard) -> Shard:
    """Builds the index, unless the cache has it."""
    index = open_index(shard.cached_index_path())
    return replace(shard, count=index.count if index else len(_find_sizes(shard)), inflated_size=readable(shard).size)


def salvaged(shard: Shard, expected: int | None = None) -> Shard:
    """Checks every record. With `expected`, lost records are counted as damaged so that the others keep their place."""
    shard = replace(shard, salvaged=True, count=expected or 0)
    sizes, damage = _salvage(shard)
    return replace(shard, count=len(sizes), inflated_size=int(sizes.sum()), damage=damage)


def load_sizes(shard: Shard) -> Sizes:
    for find in (shard.own_index, lambda: open_index(shard.cached_index_path())):
        if (index := find()) and index.count == shard.count and (sizes := index.read(SIZE_COLUMN)) is not None:
            return sizes
    sizes = _salvage(shard)[0] if shard.salvaged else _find_sizes(shard)
    if len(sizes) != shard.count:
        raise DataError(f"{shard.path}: it has {len(sizes)} records, not {shard.count}; it has been replaced")
    return sizes


def readable(shard: Shard) -> Shard:
    """The file that holds the frames: the shard itself, or its inflated copy."""
    return _inflated(shard)[0] if shard.compressed else shard


def _inflated(shard: Shard) -> tuple[Shard, str | None]:
    """Also gives the cause, if a salvaged shard could not be inflated to its end."""
    copy, fault = shard.inflated_path(), None
    try:
        if not copy.exists():
            with replacing(copy) as partial:
                if (fault := _inflate_into(shard, partial)) is not None:
                    raise zlib.error(fault)
    except zlib.error:
        if not shard.salvaged:
            raise DataError(f"{shard.path}: {fault}; {SKIP_HINT}") from None
        with replacing(copy := copy.with_suffix(".salvaged")) as partial:
            _inflate_into(shard, partial)
    except OSError as error:
        raise DataError(
            f"{shard.path}: cannot be inflated into {cache_folder()} ({error.strerror}); "
            "set FEEDLINE_CACHE to a folder with room"
        ) from None
    return Shard.at(copy, False), fault


def _inflate_into(shard: Shard, copy: Path) -> str | None:
    fault = None
    with copy.open("wb") as file:
        try:
            file.writelines(compression.inflate(shard.path))
        except zlib.error as error:
            fault = f"the compressed stream is damaged ({error})"
    # Two processes may each make the copy. With one time on both, neither sees the other's as a change.
    os.utime(copy, ns=(shard.modified_ns, shard.modified_ns))
    return fault


def scan(shard: Shard, thorough: bool) -> tuple[Sizes, dict[int, str]]:
    """The frames' sizes, and the cause for each damaged one."""
    file, fault = _inflated(shard) if shard.compressed else (shard, None)
    try:
        sizes, damage = _native.records.scan(os.fsencode(file.path), thorough)
    except _native.Fault as error:
        raise DataError(f"{shard.path}: {error.args[1]}") from None
    if fault is not None:
        if len(sizes) - 1 not in damage:
            sizes = np.append(sizes, np.uint32(0))
        damage[len(sizes) - 1] = f"{fault}, so all from here on is lost"
    return sizes, damage


def scan_sound(shard: Shard) -> Sizes:
    sizes, damage = scan(shard, thorough=False)
    if damage:
        # Bytes lost from a payload show only at the next header: a thorough scan blames the right record.
        sizes, damage = scan(shard, thorough=True)
    for record, cause in damage.items():
        if record == 0 and len(sizes) == 1 and "length" in cause:
            raise DataError(f"{shard.path}: it is not a TFRecord file, or is damaged from its start ({cause})")
        raise DataError(f"{shard.path}, record {record} at byte {sizes[:record].sum()}: {cause}; {SKIP_HINT}")
    return sizes


def _find_sizes(shard: Shard) -> Sizes:
    sizes = None if shard.compressed else read_index_beside(shard.path, shard.size)
    return _remember(shard, scan_sound(shard) if sizes is None else sizes)


def _salvage(shard: Shard) -> tuple[Sizes, dict[int, str]]:
    sizes, damage = scan(shard, thorough=True)
    if (lost := shard.count - len(sizes)) > 0:
        # The longest damaged stretch is where they were; with none, the file was cut between two records.
        at = max(damage, key=lambda record: sizes[record], default=len(sizes) - 1) + 1
        cause = damage.get(at - 1, "the file ends before this record")
        damage = {record + lost * (record >= at): text for record, text in damage.items()}
        damage = dict(sorted((damage | dict.fromkeys(range(at, at + lost), cause)).items()))
        sizes = np.insert(sizes, at, np.zeros(lost, np.uint32))
    return _remember(shard, sizes), damage


def _remember(shard: Shard, sizes: Sizes) -> Sizes:
    # Without a cache to write to, the file is scanned again next time.
    with suppress(OSError), replacing(shard.cached_index_path()) as partial:
        write_index(partial, {SIZE_COLUMN: sizes})
    return sizes
