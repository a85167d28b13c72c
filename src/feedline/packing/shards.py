"""Encoded records into shard files, in order."""

import struct
import zlib
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from feedline.data.arrays import Array, Indices, offsets_of
from feedline.data.schema import Schema
from feedline.packing.groups import Groups
from feedline.records.dataset import join_spans
from feedline.records.index import SIZE_COLUMN, SUFFIX, write_index
from feedline.records.manifest import Manifest, ShardEntry

# With more groups than this, the splits overlap in so many ways that shards of their own would help nobody.
_MOST_OPEN_SHARDS = 64
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_GZIP_BLOCK_BYTES = 1 << 20
_MOST_BLOCKS_WAITING = 8


@dataclass(frozen=True, eq=False)
class Encoded:
    """A batch of records."""

    frames: memoryview
    columns: Mapping[str, Array]
    """For the index, the frames' sizes among them."""
    positions: Indices
    """In the source."""


class _GzipFile:
    """One gzip member, whose blocks are deflated apart and so in parallel."""

    def __init__(self, path: Path, pool: Executor) -> None:
        self._file, self._pool = path.open("wb"), pool
        self._file.write(_GZIP_HEADER)
        self._block, self._checksum, self._size = bytearray(), 0, 0
        self._waiting: deque[Future[bytes]] = deque()

    def write(self, data: memoryview) -> None:
        self._checksum, self._size = zlib.crc32(data, self._checksum), self._size + len(data)
        self._block += data
        while len(self._block) >= _GZIP_BLOCK_BYTES:
            self._waiting.append(self._pool.submit(_deflate, self._block[:_GZIP_BLOCK_BYTES], zlib.Z_SYNC_FLUSH))
            del self._block[:_GZIP_BLOCK_BYTES]
            if len(self._waiting) > _MOST_BLOCKS_WAITING:
                self._file.write(self._waiting.popleft().result())

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._file.writelines(block.result() for block in self._waiting)
                self._file.write(_deflate(self._block, zlib.Z_FINISH))
                self._file.write(struct.pack("<II", self._checksum, self._size % (1 << 32)))
            self._waiting.clear()
            self._block.clear()


def _deflate(block: bytearray, flush: int) -> bytes:
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    return deflater.compress(block) + deflater.flush(flush)


class _Shard:
    def __init__(self, path: Path, number: int, family: int, gzip_pool: Executor | None) -> None:
        self.path, self.number, self.family = path, number, family
        self.file = path.open("wb", buffering=1 << 16) if gzip_pool is None else _GzipFile(path, gzip_pool)
        self.size = self.count = self.index_checksum = 0
        self._columns: dict[str, bytearray] = defaultdict(bytearray, {SIZE_COLUMN: bytearray()})

    def add(self, frames: memoryview, columns: Mapping[str, Array], start: int, stop: int) -> None:
        self.file.write(frames)
        self.size, self.count = self.size + len(frames), self.count + stop - start
        for name, values in columns.items():
            self._columns[name] += values[start:stop].tobytes()

    def close(self) -> None:
        self.file.close()
        columns = {name: np.frombuffer(data, np.uint32) for name, data in self._columns.items()}
        whole = {name: values for name, values in columns.items() if len(values) == self.count}
        self.index_checksum = write_index(self.path.with_suffix(SUFFIX), whole)
        self._columns = {}


class ShardWriter:
    """`single` names the one file that takes every record. A shard's size is counted before compression."""

    def __init__(
        self, folder: Path, groups: Groups, shard_size: int, single: str | None, gzip_pool: Executor | None
    ) -> None:
        folder.mkdir()
        self.folder, self._groups, self._single, self._gzip_pool = folder, groups, single, gzip_pool
        self._shard_size = 1 << 62 if single else shard_size
        self._groups_apart = single is None and len(groups.members) <= _MOST_OPEN_SHARDS
        self._shards: list[_Shard] = []
        self._open: dict[int, _Shard] = {}
        self._runs: list[list[int]] = []  # shard, group, count

    def add(self, records: Encoded) -> None:
        ends = offsets_of(records.columns[SIZE_COLUMN])
        groups = self._groups.of(records.positions)
        changes = [0, *(np.flatnonzero(groups[1:] != groups[:-1]) + 1).tolist(), len(groups)]
        for start, end in pairwise(changes):
            while start < end:
                group = int(groups[start])
                shard = self._shard_with_room(group if self._groups_apart else 0, int(ends[start + 1] - ends[start]))
                fitting = int(ends.searchsorted(ends[start] + self._shard_size - shard.size, "right")) - 1
                stop = min(max(fitting, start + 1), end)
                shard.add(records.frames[ends[start] : ends[stop]], records.columns, start, stop)
                if not self._runs or self._runs[-1][:2] != [shard.number, group]:
                    self._runs.append([shard.number, group, 0])
                self._runs[-1][2] += stop - start
                start = stop

    def finish(self, schema: Schema, keys: Mapping[str, str]) -> Manifest:
        if not self._shards:
            self._shard_with_room(0, 0)
        for shard in self._open.values():
            shard.close()
        shards = sorted(self._shards, key=lambda shard: shard.family)
        entries = [self._named(shard, name) for shard, name in zip(shards, self._names(shards), strict=True)]
        numbers, groups, counts = np.array(self._runs, np.int64).reshape(-1, 3).T
        places = np.argsort([shard.number for shard in shards])[numbers]
        order = None if (np.diff(places) >= 0).all() else np.column_stack([places, counts])
        starts, splits = offsets_of(counts)[:-1], {}
        for name in self._groups.splits:
            inside = np.array([name in members for members in self._groups.members])[groups]
            splits[name] = join_spans(starts[inside], counts[inside])
        return Manifest(schema, keys, entries, splits, order, compression="gzip" if self._gzip_pool else None)

    def close(self) -> None:
        for shard in self._open.values():
            shard.file.close()

    def _shard_with_room(self, family: int, size: int) -> _Shard:
        shard = self._open.get(family)
        if shard is None or shard.size + size > self._shard_size:
            if shard is not None:
                shard.close()
            number = len(self._shards)
            shard = self._open[family] = _Shard(self.folder / f".{number}.partial", number, family, self._gzip_pool)
            self._shards.append(shard)
        return shard

    def _names(self, shards: list[_Shard]) -> list[str]:
        if self._single:
            return [self._single]
        stems = self._groups.file_stems() if self._groups_apart else ["data"]
        totals = np.bincount([shard.family for shard in shards]).tolist()
        return [
            f"{stems[family]}-{number:05}-of-{total:05}.tfrecord"
            for family, total in enumerate(totals)
            for number in range(total)
        ]

    def _named(self, shard: _Shard, name: str) -> ShardEntry:
        path = shard.path.rename(self.folder / name)
        shard.path.with_suffix(SUFFIX).rename(path.with_suffix(SUFFIX))
        return ShardEntry(name, shard.count, path.stat().st_size, shard.size, shard.index_checksum)
