"""Records by position, across shards of which some are in a store."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import numpy as np

from feedline import _native, memory
from feedline.data.arrays import Indices, offsets_of
from feedline.data.blocks import Blocks
from feedline.errors import warn
from feedline.records.copies import readable
from feedline.records.features import FeatureParser
from feedline.records.remote.pieces import Pieces
from feedline.records.shard import Shard
from feedline.records.table import Table
from feedline.stores import in_parallel, read_part

_LARGEST_GAP = 16 << 10
_LARGEST_REQUEST = 4 << 20
_MOST_BYTES_READ_ON = 64 << 20
_CHANGES = -1
"""To the native table, the time of a file that may change between reads."""


def table_of(shards: Sequence[Shard], order: Indices | None = None) -> Table:
    return (RemoteTable if any(shard.remote for shard in shards) else Table)(shards, order)


class RemoteTable(Table):
    """What the cache holds is read as a local file is, in one native call. Only a miss comes back to Python."""

    def __init__(self, shards: Sequence[Shard], order: Indices | None = None) -> None:
        super().__init__(shards, order)
        self._pieces, self._told_of_no_room = Pieces(), False
        self._first_positions, self._run_shards = self.runs()[:, :2].T
        self._last_job: tuple[int, threading.Event] | None = None
        self._next_in_order, self._read_in_order = 0, 0

    @property
    def blocks(self) -> Blocks:
        return Blocks.of_samples(self.size // max(self.count, 1))

    def expect(self, positions: Indices) -> list[Future[None]]:
        if not len(positions) or not self._has_room():
            return []
        job: Future[None] = Future()
        before, self._last_job = self._last_job, (os.getpid(), all_begun := threading.Event())
        turn = before[1] if before and before[0] == os.getpid() else None

        def is_unwanted() -> bool:
            return job.cancelled() or not threading.main_thread().is_alive()

        def run() -> None:
            try:
                # Whatever stops it also stops the read itself, which reports it.
                with suppress(Exception):
                    self._fetch_ahead(positions, is_unwanted, turn, all_begun)
            finally:
                all_begun.set()
                with suppress(InvalidStateError):
                    job.set_result(None)

        self._tell_of_copying()
        threading.Thread(target=run, name="feedline-read-ahead").start()
        return [job]

    def each_shard(self, work: Callable[[Shard], Any]) -> list[Any]:
        return in_parallel(work, self.shards)

    def _parse(self, positions: Indices, parser: FeatureParser) -> list[Any]:
        self._load_all(positions)
        ahead = self._following(positions)
        with suppress(_native.Fault):
            return super()._parse(positions, parser)
        if ahead > len(positions) and self._has_room():
            self._fetch_ahead(np.arange(positions[0], min(positions[0] + ahead, self.count)))
        return parser.native.parse(*self._gather(positions))

    def survey(self, positions: Indices, survey: _native.records.Survey) -> None:
        self._load_all(positions)
        survey.add(*self._gather(positions))

    def _file_of(self, shard: Shard) -> tuple[bytes, int, int]:
        if shard.remote is None or shard.needs_copy:
            return super()._file_of(shard)
        return os.fsencode(self._pieces.path(shard)), shard.size, _CHANGES

    def _load_all(self, positions: Indices, unless: Callable[[], bool] = bool) -> None:
        """The indexes, many at once: the native read would ask for one after another."""
        if len(self._loaded) < len(self.shards):
            numbers = self._run_shards[self._first_positions.searchsorted(positions, "right") - 1]
            if waiting := set(numbers.tolist()) - self._loaded:
                self._tell_of_copying()
                in_parallel(self._load, sorted(waiting), unless=unless)

    def _following(self, positions: Indices) -> int:
        """How many records to fetch on a miss. The longer reads have gone in order, the more."""
        goes_on = len(positions) > 0 and positions[0] == self._next_in_order and (np.diff(positions) == 1).all()
        self._read_in_order = self._read_in_order + len(positions) if goes_on else 0
        self._next_in_order = int(positions[-1]) + 1 if len(positions) else 0
        most_bytes = min(_MOST_BYTES_READ_ON, self._pieces.limit // 4)
        return min(2 * self._read_in_order - len(positions), most_bytes * self.count // max(self.size, 1))

    def _fetch_ahead(
        self,
        positions: Indices,
        unless: Callable[[], bool] = bool,
        turn: threading.Event | None = None,
        all_begun: threading.Event | None = None,
    ) -> None:
        """It waits for its `turn`, so that what is needed first is asked for first."""
        self._load_all(positions, unless)
        spans = merge(self._native.extents(positions, self._load))[0].tolist()

        def fetch(span: list[int]) -> None:
            shard, start, end = self.shards[span[0]], span[1], span[2]
            if span is spans[-1] and all_begun is not None:
                all_begun.set()
            if shard.remote and not shard.needs_copy and not self._pieces.seems_to_have(shard, start, end):
                self._pieces.write(shard, start, read_part(shard.remote, start, end))

        if turn is not None:
            turn.wait()
        in_parallel(fetch, spans, unless=unless)

    def _gather(self, positions: Indices) -> tuple[memoryview, Indices, Indices]:
        """The frames in memory, from the cache where it has them, with each one's start and size there."""
        extents = self._native.extents(positions, self._load)
        spans, span_of = merge(extents)
        places = offsets_of(spans[:, 2] - spans[:, 1])
        buffer = memory.allocate(int(places[-1])).data
        missing = []
        for (number, start, end), place in zip(spans.tolist(), places.tolist(), strict=False):
            if not self._fill_from_disk(self.shards[number], start, room := buffer[place : place + end - start]):
                missing.append((self.shards[number], start, room))
        in_parallel(lambda span: self._fill_from_store(*span), missing)
        self._has_room()
        return buffer, places[span_of] + extents[:, 1] - spans[span_of, 1], extents[:, 2].copy()

    def _fill_from_disk(self, shard: Shard, start: int, room: memoryview) -> bool:
        is_whole = shard.remote is None or shard.needs_copy
        if is_whole:
            (file := readable(shard)).identity()
        filled = 0
        with suppress(OSError), open(str(file.path) if is_whole else self._pieces.path(shard), "rb") as source:  # noqa: PTH123
            source.seek(start)
            filled = source.readinto(room)
        if is_whole:
            room[filled:] = bytes(len(room) - filled)
        return is_whole or (filled == len(room) == _native.files.sound_frames(room, True).sum(dtype=np.int64))

    def _fill_from_store(self, shard: Shard, start: int, room: memoryview) -> None:
        assert shard.remote is not None
        content = read_part(shard.remote, start, start + len(room))
        room[: len(content)], room[len(content) :] = content, bytes(len(room) - len(content))
        self._pieces.write(shard, start, content)

    def _has_room(self) -> bool:
        if self._pieces.fault is not None and self._pieces.limit and not self._told_of_no_room:
            self._told_of_no_room = True
            warn(
                f"{self._pieces.folder} cannot be written ({self._pieces.fault}), so records are neither fetched ahead "
                "nor kept, which is slow; set FEEDLINE_CACHE to a folder with room",
                UserWarning,
            )
        return self._pieces.has_room


def merge(extents: Indices) -> tuple[Indices, Indices]:
    """From [N,3] shard, offset and size: the requests, as [S,3] shard, start and end, and each extent's request."""
    if not len(extents):
        return extents, np.empty(0, np.int64)
    order = np.lexsort((extents[:, 1], extents[:, 0]))
    shards, starts, sizes = extents[order].T
    ends = starts + sizes
    is_first = np.append(True, (shards[1:] != shards[:-1]) | (starts[1:] > ends[:-1] + _LARGEST_GAP))
    parts = (starts - starts[is_first][is_first.cumsum() - 1]) // _LARGEST_REQUEST
    is_first[1:] |= parts[1:] != parts[:-1]
    span_of = np.empty_like(order)
    span_of[order] = is_first.cumsum() - 1
    firsts = np.flatnonzero(is_first)
    return np.column_stack([shards[firsts], starts[firsts], np.maximum.reduceat(ends, firsts)]), span_of
