"""Records by position, across shards."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _native, memory
from feedline.data.arrays import Indices, offsets_of
from feedline.errors import DataError, warn
from feedline.records.cache import cache_folder
from feedline.records.features import Feature, FeatureParser, Values
from feedline.records.shard import SKIP_HINT, Shard, load_sizes, readable


class Table:
    """`order` is [R,2]: runs of (shard, count), each going on where that shard's last run ended. None is file order."""

    def __init__(self, shards: Sequence[Shard], order: Indices | None = None) -> None:
        self.shards, self._order = tuple(shards), order
        counts = [shard.count for shard in shards]
        self.count = sum(counts)
        self._native = _native.records.ShardTable(counts, self.runs()[:, :3].copy())
        self._loaded: set[int] = set()
        self._locks: dict[tuple[int, int], threading.Lock] = {}
        self._told_of_inflating = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.shards, self._order)

    def runs(self) -> Indices:
        """[R,4]: first position, shard, first record, count."""
        return runs_of([shard.count for shard in self.shards], self._order)

    def where(self, position: int) -> str:
        shard, record, offset = self._native.locate(position)
        if offset < 0 and not self.shards[shard].compressed:
            try:
                self._load(shard)
            except DataError:
                return f"{self.shards[shard].path}, record {record}"
            offset = self._native.locate(position)[2]
        return f"{self.shards[shard].path}, record {record}" + (f" at byte {offset}" if offset >= 0 else "")

    def read(self, positions: Indices, parser: FeatureParser) -> dict[Feature, Values]:
        """Raises the native Misfit for a record that does not hold what is asked for."""
        try:
            return parser.finish(self._native.read(positions, parser.native, self._load, memory.allocate))
        except _native.Fault as fault:
            row, cause = fault.args
            hint = f"; {SKIP_HINT}" if "checksum" in cause or "file ends" in cause else ""
            raise DataError(f"{self.where(int(positions[row]))}: {cause}{hint}") from None

    def survey(self, positions: Indices, survey: _native.records.Survey) -> None:
        """Damaged records are passed over: reading them is what reports them."""
        try:
            self._native.survey(positions, survey, self._load)
        except _native.Fault:
            if len(positions) > 1:
                for half in np.array_split(positions, 2):
                    self.survey(half, survey)

    def damage_at(self, position: int) -> str:
        shard, record, _ = self._native.locate(position)
        return self.shards[shard].damage[record]

    def sound_positions(self) -> Indices:
        sound = np.ones(self.count, bool)
        starts = offsets_of([shard.count for shard in self.shards])
        for shard, start in zip(self.shards, starts, strict=False):
            sound[start + np.array(list(shard.damage), np.int64)] = False
        return np.flatnonzero(self.in_order(sound))

    def in_order(self, stored: Any) -> Any:
        """An array with an entry for each record of each shard, by position."""
        if self._order is None:
            return stored
        positions, shards, records, counts = self.runs().T
        firsts = offsets_of([shard.count for shard in self.shards])[shards] + records
        return stored[np.arange(self.count) + np.repeat(firsts - positions, counts)]

    def _load(self, number: int) -> None:
        # By process, because a fork may copy a lock that another thread holds.
        with self._locks.setdefault((os.getpid(), number), threading.Lock()):
            if number in self._loaded:
                return
            shard = self.shards[number]
            if not self._told_of_inflating and not shard.salvaged:
                self._told_of_inflating = shard.compressed and tell_of_inflating(self.shards)
            sizes, file = load_sizes(shard), readable(shard)
            self._native.load(number, os.fsencode(file.path), file.size, file.modified_ns, sizes)
            self._loaded.add(number)


def runs_of(counts: Sequence[int], order: Indices | None) -> Indices:
    if order is None:
        order = np.column_stack([np.arange(len(counts)), np.array(counts, np.int64)])
    shards, lengths = order[order[:, 1] > 0].astype(np.int64).T
    by_shard = shards.argsort(kind="stable")
    records = np.empty_like(shards)
    records[by_shard] = offsets_of(lengths[by_shard])[:-1] - offsets_of(list(counts))[shards[by_shard]]
    return np.column_stack([offsets_of(lengths)[:-1], shards, records, lengths])


def tell_of_inflating(shards: Sequence[Shard]) -> bool:
    """Whether there was anything to tell."""
    waiting = [shard for shard in shards if shard.compressed and not shard.inflated_path().exists()]
    if waiting:
        others = f" and {len(waiting) - 1} more files" if len(waiting) > 1 else ""
        warn(
            f"{waiting[0].path}{others} ({sum(shard.size for shard in waiting) / 1e6:,.1f} MB): compressed records "
            f"cannot be read out of order, so they are inflated once into {cache_folder()}; FEEDLINE_CACHE moves it",
            UserWarning,
        )
    return bool(waiting)
