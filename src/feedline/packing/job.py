"""Read and encode on threads, and write in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from feedline import _native, memory
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.dataset import Dataset
from feedline.data.samples import to_samples
from feedline.data.schema import Schema
from feedline.errors import DataError
from feedline.packing.groups import Groups, group_by_splits
from feedline.packing.settling import Settler, exact_batch
from feedline.packing.shards import Encoded, ShardWriter
from feedline.packing.sources import Dicts, Task, dataset_tasks
from feedline.records import layout as default_layout
from feedline.records.conventions import object_detection
from feedline.records.dataset import RecordDataset
from feedline.records.index import SIZE_COLUMN
from feedline.records.manifest import Manifest
from feedline.records.packs import open_pack


@dataclass
class Job:
    pool: ThreadPoolExecutor
    threads: int
    shard_size: int
    single_file: str | None
    layout: str
    compression: str | None
    skips: bool
    advance: Callable[[int], None] = field(default=lambda _: None)
    left_out: dict[int, str] = field(default_factory=dict)
    label_count: int = 0

    def leave_out(self, position: int, error: DataError) -> None:
        if not self.skips:
            raise error
        self.left_out[position] = str(error)

    def pack_dataset(self, data: Dataset, groups: Groups, staging: Path) -> tuple[Path, Manifest]:
        keys = default_layout.choose_keys(data.schema)
        with self._writer(staging / "shards", groups) as writer:
            for _, records in self._encode_all(dataset_tasks(data)):
                writer.add(records)
            return writer.folder, writer.finish(data.schema, keys)

    def pack_dicts(self, dicts: Dicts, groups: Groups, staging: Path) -> tuple[Path, Manifest]:
        settler = Settler()
        with self._writer(staging / "draft", groups) as writer:
            for batch, records in self._encode_all(dicts.tasks()):
                settler.add(batch)
                writer.add(records)
            schema = settler.schema(dicts.known)
            manifest = writer.finish(schema, default_layout.choose_keys(schema))
        if settler.is_stored_as(schema):
            return writer.folder, manifest
        # Later samples widened a type. TensorFlow needs one type for a key, so the records are written again.
        draft = open_pack(writer.folder, manifest)
        self.advance = lambda _: None
        with self._writer(staging / "shards", group_by_splits(draft._split_rows, len(draft))) as final:
            for _, records in self._encode_all(_widening_tasks(writer.folder, manifest, settler.parts)):
                final.add(records)
            return final.folder, final.finish(schema, manifest.keys)

    def _writer(self, folder: Path, groups: Groups) -> closing[ShardWriter]:
        gzip_pool = self.pool if self.compression else None
        return closing(ShardWriter(folder, groups, self.shard_size, self.single_file, gzip_pool))

    def _encode_all(self, tasks: Iterator[Task]) -> Iterator[tuple[Batch, Encoded]]:
        """In order, with a bounded number under way."""
        waiting: deque[tuple[int, Future[list[tuple[Batch, Encoded]]]]] = deque()
        while True:
            while len(waiting) <= 2 * self.threads and (task := next(tasks, None)) is not None:
                rows = np.arange(len(task.positions))
                waiting.append((len(rows), self.pool.submit(self._encode_what_reads, task, rows)))
            if not waiting:
                return
            count, result = waiting.popleft()
            for batch, records in result.result():
                if self.layout == "tf-od":
                    self.label_count = max(self.label_count, int(batch["labels"].values.max(initial=-1)) + 1)
                yield batch, records
            self.advance(count)

    def _encode_what_reads(self, task: Task, rows: Indices) -> list[tuple[Batch, Encoded]]:
        try:
            batch = task.read(rows)
            return [(batch, self._encode(batch, task.positions[rows]))]
        except DataError as error:
            if len(rows) == 1 or not self.skips:
                self.leave_out(int(task.positions[rows[0]]), error)
                return []
        return [part for half in np.array_split(rows, 2) for part in self._encode_what_reads(task, half)]

    def _encode(self, batch: Batch, positions: Indices) -> Encoded:
        stored = default_layout.store(batch, default_layout.choose_keys(batch.schema))
        if self.layout == "tf-od":
            object_detection.check_schema(batch.schema)
            by_key = {column.key: column for column in stored}
            extra = object_detection.store_extra(batch, positions, by_key["image/encoded"].values)
            stored += [column for column in extra if column.key not in by_key]
        try:
            frames, sizes = _native.records.encode(stored, len(batch), memory.allocate)
        except _native.Fault as fault:
            raise DataError(f"{batch.where(fault.args[0])}: {fault.args[1]}") from None
        measures = {name: values.astype(np.uint32) for name, values in default_layout.measure(batch).items()}
        return Encoded(frames, {SIZE_COLUMN: sizes, **measures}, positions)


def _widening_tasks(folder: Path, manifest: Manifest, parts: list[tuple[Schema, int]]) -> Iterator[Task]:
    def widened(task: Task, start: int) -> Task:
        def read(rows: Indices) -> Batch:
            batch = task.read(rows)
            # An empty list was written with some shape and type, and fits any.
            samples: list[dict[str, Any]] = [
                {name: [] if _is_empty(value) else value for name, value in s.items()} for s in to_samples(batch)
            ]
            return exact_batch(samples, manifest.schema, batch.where)

        return Task(task.positions + start, read)

    start, table = 0, open_pack(folder, manifest)._table
    for schema, count in parts:
        keys = default_layout.choose_keys(schema)
        readers = {name: default_layout.reader_of(field, keys[name]) for name, field in schema.items()}
        part = RecordDataset(table, readers, schema)[start : start + count]
        yield from (widened(task, start) for task in dataset_tasks(part))
        start += count


def _is_empty(value: object) -> bool:
    return isinstance(value, np.ndarray) and not any(value.shape)
