"""`fl.pack`: check the call, claim the destination, write the shards and commit them."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from feedline.cores import usable_cores
from feedline.data.dataset import Dataset
from feedline.errors import DataError, UsageError, did_you_mean, listed, warn
from feedline.packing.destination import claim, home_of
from feedline.packing.groups import group_by_splits
from feedline.packing.job import Job
from feedline.packing.sources import Dicts
from feedline.records.conventions import label_maps, object_detection
from feedline.records.manifest import Manifest
from feedline.records.packs import open_pack
from feedline.sizes import parse_byte_size

_LAYOUTS = ("feedline", "tf-od")
_MOST_THREADS = 16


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
    size, threads = parse_byte_size(shard_size, "shard_size"), thread_count()
    if size == 0:
        raise UsageError("shard_size cannot be 0")
    with ThreadPoolExecutor(threads, "feedline-pack") as pool:
        job = Job(pool, threads, size, home.file, layout, compression, on_error == "skip")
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
