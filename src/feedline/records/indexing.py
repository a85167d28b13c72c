"""Writing indexes ahead of use, for feedline or for other readers."""

import os
from collections.abc import Sequence
from pathlib import Path

from feedline.errors import DataError, DestinationExistsError, UsageError, did_you_mean
from feedline.records import text_index
from feedline.records.cache import cache_folder, replacing
from feedline.records.index import SIZE_COLUMN, SUFFIX, open_index, write_index
from feedline.records.packs import open_pack
from feedline.records.shard import Shard, counted, load_sizes
from feedline.records.sources import find_records

_SUFFIXES = {"feedline": SUFFIX, **text_index.SUFFIXES}


def write_indexes(
    sources: Sequence[str], *, style: str = "feedline", out: str | os.PathLike[str] | None = None
) -> list[Path]:
    """One index for each record file, in the folder `out`.

    Without `out`, feedline's own go to the cache, and those for DALI and PyPI's tfrecord beside their files.
    """
    if style not in _SUFFIXES:
        raise UsageError(f"style is one of {', '.join(_SUFFIXES)}, not {style!r}{did_you_mean(style, _SUFFIXES)}")
    shards = _shards_of(sources)
    if style == "feedline" and out is None:
        return [_index_in_use(shard) for shard in shards]
    root = os.path.commonpath([shard.path.parent for shard in shards]) if shards else ""
    paths = []
    for shard in shards:
        if shard.compressed and style != "feedline":
            raise UsageError(f"{shard.path} is compressed, and a {style} index needs a plain file; pack it first")
        folder = shard.path.parent if out is None else Path(out).expanduser() / shard.path.parent.relative_to(root)
        name = shard.path.name.removesuffix(".tfrecord") if style == "tfrecord" else shard.path.name
        paths.append(folder / (name + _SUFFIXES[style]))
        _check_replaceable(paths[-1])
    for shard, path in zip(shards, paths, strict=True):
        sizes = load_sizes(shard)
        try:
            with replacing(path) as partial:
                if style == "feedline":
                    write_index(partial, {SIZE_COLUMN: sizes})
                else:
                    text_index.write_text_index(partial, sizes)
        except OSError as error:
            raise UsageError(f"{path} cannot be written ({error.strerror}); choose a folder with `out`") from None
    return paths


def _shards_of(sources: Sequence[str]) -> list[Shard]:
    shards: list[Shard] = []
    for found in find_records(sources):
        if found.home is None or found.manifest is None:
            shards += [counted(Shard.at(path)) for path in found.files]
        else:
            chosen = [path.name for path in found.files] or None
            shards += open_pack(found.home.folder, found.manifest, chosen)._table.shards
    return shards


def _index_in_use(shard: Shard) -> Path:
    load_sizes(shard)
    for index in (shard.own_index(), open_index(shard.cached_index_path())):
        if index and index.read(SIZE_COLUMN) is not None:
            return index.path
    raise DataError(f"{shard.path}: its index cannot be written to {cache_folder()}; set FEEDLINE_CACHE to a folder")


def _check_replaceable(path: Path) -> None:
    if path.is_dir() or (path.exists() and path.suffix != SUFFIX and path.read_bytes().strip(b"0123456789 \t\r\n")):
        raise DestinationExistsError(f"{path} is not an index, so it is not replaced; choose a folder with `out`")
