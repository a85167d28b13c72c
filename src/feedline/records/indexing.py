"""Writing indexes ahead of use, for feedline or for other readers."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from feedline import storage
from feedline.errors import DataError, DestinationExistsError, UsageError, check_choice
from feedline.records import text_index
from feedline.records.cache import cache_folder, replacing
from feedline.records.index import SIZE_COLUMN, SUFFIX, Sizes, open_index, write_index
from feedline.records.packs import open_pack
from feedline.records.scanning import SCANS_AT_ONCE, find_sizes, load_sizes, remember
from feedline.records.shard import Shard, each_place
from feedline.records.sources import find_records
from feedline.records.splits import below_common_folder
from feedline.stores import Location, Place, StoreError, in_parallel, place_of

Each: TypeAlias = Callable[[Callable[[Shard], Sizes], Sequence[Shard]], Iterable[Sizes]]

_SUFFIXES = {"feedline": SUFFIX, **text_index.SUFFIXES}


def write_indexes(
    sources: Sequence[str],
    *,
    style: str = "feedline",
    out: str | os.PathLike[str] | None = None,
    each: Each | None = None,
) -> list[Place]:
    """One index for each record file, in the folder `out`. `each` is a `map` that runs the scans, as on a cluster.

    Without `out`, feedline's own go to the cache, and those for DALI and PyPI's tfrecord beside their files.
    """
    check_choice("style", style, _SUFFIXES)
    shards = _shards_of(sources)
    paths = None if style == "feedline" and out is None else _destinations(shards, style, out)
    found = each(_sizes_of, shards) if each else in_parallel(_sizes_of, shards, SCANS_AT_ONCE)
    if paths is None:
        return [_index_in_use(shard, sizes) for shard, sizes in zip(shards, found, strict=True)]
    for path, sizes in zip(paths, found, strict=True):
        try:
            _write(path, sizes, style)
        except OSError as error:
            cause = error if isinstance(error, StoreError) else f"{path} cannot be written ({error.strerror})"
            raise UsageError(f"{cause}; choose a folder with `out`") from None
    return paths


def _shards_of(sources: Sequence[str]) -> list[Shard]:
    shards: list[Shard] = []
    for found in find_records(sources):
        if found.home is None or found.manifest is None:
            shards += each_place(Shard.at, found.files)
        else:
            chosen = [path.name for path in found.files] or None
            shards += open_pack(found.home.folder, found.manifest, chosen)._table.shards
    return shards


def _sizes_of(shard: Shard) -> Sizes:
    return find_sizes(shard) if shard.index_checksum is None else load_sizes(shard)


def _destinations(shards: Sequence[Shard], style: str, out: str | os.PathLike[str] | None) -> list[Place]:
    paths = []
    for shard, parts in zip(shards, below_common_folder([shard.path for shard in shards])[1], strict=True):
        if shard.compressed and style != "feedline":
            raise UsageError(f"{shard.path} is compressed, and a {style} index needs a plain file; pack it first")
        folder = shard.path.parent if out is None else place_of(out) / "/".join(parts[:-1])
        name = shard.path.name.removesuffix(".tfrecord") if style == "tfrecord" else shard.path.name
        paths.append(folder / (name + _SUFFIXES[style]))
    each_place(_check_replaceable, paths)
    return paths


def _write(path: Place, sizes: Sizes, style: str) -> None:
    if isinstance(path, Location):
        with tempfile.TemporaryDirectory() as folder:
            _write(local := Path(folder, "index"), sizes, style)
            return path.upload(local)
    with replacing(path) as partial:
        if style == "feedline":
            write_index(partial, {SIZE_COLUMN: sizes})
        else:
            text_index.write_text_index(partial, sizes)
    return None


def _index_in_use(shard: Shard, sizes: Sizes) -> Place:
    if (own := shard.own_index()) and own.read(SIZE_COLUMN) is not None:
        return shard.path.with_suffix(SUFFIX)
    remember(shard, sizes)
    if open_index(path := shard.cached_index_path()):
        return path
    raise DataError(f"{shard.path}: its index cannot be written to {cache_folder()}; set FEEDLINE_CACHE to a folder")


def _check_replaceable(path: Place) -> None:
    holds_other = path.suffix != SUFFIX and path.is_file() and storage.read_bytes(path).strip(b"0123456789 \t\r\n")
    if holds_other or path.is_dir():
        raise DestinationExistsError(f"{path} is not an index, so it is not replaced; choose a folder with `out`")
