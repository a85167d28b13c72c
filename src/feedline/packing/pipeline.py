"""Read and encode on threads, write in order, commit."""

import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from feedline import _native, memory
from feedline.cores import usable_cores
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.dataset import Dataset
from feedline.data.samples import from_samples, to_samples
from feedline.data.schema import Schema
from feedline.errors import DataError, UsageError, did_you_mean, listed, warn
from feedline.packing.destination import claim, home_of
from feedline.packing.groups import Groups, group_by_splits
from feedline.packing.settling import Settler
from feedline.packing.shards import Encoded, ShardWriter
from feedline.packing.sources import Dicts, Task, dataset_tasks
from feedline.records import layout as default_layout
from feedline.records.conventions import label_maps, object_detection
from feedline.records.dataset import RecordDataset
from feedline.records.index import SIZE_COLUMN
from feedline.records.manifest import Manifest
from feedline.records.packs import open_pack

_LAYOUTS = ("feedline", "tf-od")
_MOST_THREADS = 16
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def pack(
    data: Dataset | Iterable[Mapping[str, Any]],
    dest: str | os.PathLike[str],
    *,
    shard_size: int | str = "256MB",
    layout: str = "feedline",
    compression: str | None = None,
    overwrite: bool = False,
    on_error: str = "raise",
) -> Dataset:
    """Write a dataset, or any iterable of dicts, as TFRecord shards, and give the packed dataset.

    `dest` is a folder, or one file if it ends in `.tfrecord`. `layout="tf-od"` adds the keys and the label map of the
    TensorFlow Object Detection API, and `compression` may be "gzip". `overwrite` replaces an earlier pack, and no other
    file. `on_error="skip"` leaves out the samples that cannot be read, and names them in a warning.
    """
    home = home_of(dest)
    compression = "gzip" if (home.file or "").endswith(".gz") else compression and str(compression).lower()
    _check_choice("layout", layout, _LAYOUTS)
    _check_choice("compression", compression, (None, "gzip"))
    _check_choice("on_error", on_error, ("raise", "skip"))
    size, threads = _parse_size(shard_size), thread_count()
    with ThreadPoolExecutor(threads, "feedline-pack") as pool:
        job = _Job(pool, threads, size, home.file, layout, compression, on_error == "skip")
        source = data if isinstance(data, Dataset) and not data._runs_user_code else Dicts(data, job.leave_out)
        groups = group_by_splits(data._split_rows, len(data)) if isinstance(data, Dataset) else group_by_splits({}, 0)
        with (
            claim(home, overwrite) as destination,
            _progress(len(data) if isinstance(data, Sized) else None) as advance,
        ):
            job.advance = advance
            if isinstance(source, Dataset):
                folder, manifest = job.pack_dataset(source, groups, destination.staging)
            else:
                folder, manifest = job.pack_dicts(source, groups, destination.staging)
            if job.left_out and not any(shard.records for shard in manifest.shards):
                raise DataError(f"no sample could be packed: {listed(job.left_out.values(), 3)}")
            if layout == "tf-od":
                manifest = _with_label_map(manifest, folder / home.beside(label_maps.FILE_NAME).name, job.label_count)
            destination.commit(folder, manifest)
    if job.left_out:
        causes = "".join(f"\n  {cause}" for _, cause in sorted(job.left_out.items()))
        warn(f"{home.path}: left out {len(job.left_out)} sample{'s' * (len(job.left_out) > 1)}:{causes}")
    packed = open_pack(home.folder, manifest)
    packed._split_unchosen = isinstance(data, Dataset) and data._split_unchosen
    return packed


def thread_count() -> int:
    return min(usable_cores(), _MOST_THREADS)


def _with_label_map(manifest: Manifest, path: Path, label_count: int) -> Manifest:
    schema = manifest.schema
    classes = object_detection.numbered_from_one(schema.classes, label_count)
    label_maps.write_label_map(path, classes.names, classes.ids, schema.keypoints.names if schema.keypoints else ())
    return replace(manifest, layout="tf-od", extra_files=[path.name])


@dataclass
class _Job:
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
            samples = [
                {name: [] if _is_empty(value) else value for name, value in s.items()} for s in to_samples(batch)
            ]
            return from_samples(samples, manifest.schema, batch.where)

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


@contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], None]]:
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Packing", total=total)
        yield lambda count: bar.advance(task, count)


def _check_choice(name: str, value: str | None, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        near = did_you_mean(str(value), filter(None, choices))
        raise UsageError(f"{name} is {' or '.join(map(repr, choices))}, not {value!r}{near}")


def _parse_size(size: int | str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?)?b?", str(size).strip().lower())
    if match is None or (count := int(float(match[1]) * _UNITS[match[2] or ""])) < 1:
        raise UsageError(f'shard_size is a number of bytes or a size such as "256MB", not {size!r}')
    return count
