"""Text and annotation files in a store. They are read whole anyway, so they are read from a copy in the cache."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from feedline.errors import DataError, UsageError, warn
from feedline.formats.tree import PICTURE_SUFFIXES
from feedline.opening.options import Options
from feedline.records import matches_of, not_found
from feedline.records.cache import cache_folder, cache_name, exclusive, replacing
from feedline.stores import Entry, Location, Place, StoreError, download, in_parallel, is_url, place_of, shown

_DOWNLOADS_AT_ONCE = 8
_LEAST_BYTES_TOLD_OF = 256 << 20
_WAY_OUT = 'download the dataset and open the copy; fl.pack(copy, "s3://...") then gives shards that are read in place'


def with_local_files(options: Options) -> Options:
    if is_url(options.images):
        raise UsageError(f"images={shown(options.images)}: picture files are read from a local folder; {_WAY_OUT}")
    if isinstance(options.classes, str) and is_url(options.classes):
        return replace(options, classes=local_copies([place_of(options.classes)])[0])
    return options


def local_copies(sources: Sequence[Place]) -> list[Path]:
    """A local path stays as it is. A copy keeps its name and its folder's, which may name a split."""
    paths: list[Path] = []
    for source in sources:
        paths += [source] if isinstance(source, Path) else _copies_of(source)
    return paths


def _copies_of(source: Location) -> list[Path]:
    matches = [match for match in matches_of(source) if isinstance(match, Location)]
    if not matches:
        raise not_found(source)
    entries = [entry for match in matches for entry in _files_at(match)]
    if picture := next((entry for entry in entries if entry.location.key.lower().endswith(PICTURE_SUFFIXES)), None):
        raise UsageError(f"{source} holds picture files, such as {picture.location}, and no records; {_WAY_OUT}")
    root = cache_folder() / "copies" / cache_name([entry.identity() for entry in entries])
    waiting = {path: entry for entry in entries if not (path := _within(root, entry.location)).exists()}
    if (size := sum(entry.size for entry in waiting.values())) >= _LEAST_BYTES_TOLD_OF:
        warn(
            f"{source}: its {size / 1e6:,.0f} MB are downloaded once into {root}; FEEDLINE_CACHE moves it", UserWarning
        )
    in_parallel(lambda path: _fetch(waiting[path], path), waiting, _DOWNLOADS_AT_ONCE)
    return [_within(root, match) for match in matches]


def _files_at(place: Location) -> list[Entry]:
    if not place.is_dir():
        return [place.stat()]
    return [entry for entry in place.walk() if "/." not in entry.location.key[len(place.key) :]]


def _within(root: Path, place: Location) -> Path:
    return root.joinpath(*(name for name in place.key.split("/") if name not in ("", os.curdir, os.pardir)))


def _fetch(entry: Entry, path: Path) -> None:
    try:
        with exclusive(path) as scratch:
            if not path.exists():
                with replacing(path, scratch) as partial:
                    download(entry, partial)
    except (StoreError, DataError):
        raise
    except OSError as error:
        raise DataError(
            f"{entry.location}: cannot be copied into {cache_folder()} ({error.strerror}); "
            "set FEEDLINE_CACHE to a folder with room"
        ) from None
