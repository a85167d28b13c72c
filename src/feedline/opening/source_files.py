"""The files that a dataset is read from, so that nothing is written over them."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from feedline.data.column_dataset import ColumnDataset
from feedline.data.joined import Joined
from feedline.data.views import View
from feedline.formats.dataset import AnnotatedPictures
from feedline.records import matches_of
from feedline.records.conventions.picture_files import PictureFiles
from feedline.records.dataset import RecordDataset
from feedline.stores import is_url, place_of


def files_of(data: ColumnDataset) -> Iterator[str]:
    """Its record files, its pictures, and the files that state its objects."""
    waiting = [data]
    while waiting:
        data = waiting.pop()
        if isinstance(data, View):
            waiting.append(data._parent)
        elif isinstance(data, Joined):
            waiting += data._parts
        elif isinstance(data, RecordDataset):
            yield from (str(shard.path) for shard in data._table.shards)
            if isinstance(pictures := data._readers.get("image"), PictureFiles):
                yield from filter(None, pictures.paths)
        elif isinstance(data, AnnotatedPictures):
            yield from map(data._pictures.path, range(len(data)))
            if data._origins is not None:
                yield from dict.fromkeys(data._origins.files)


def local_matches(named: Iterable[str | Path]) -> list[str]:
    """The files and folders that these paths and globs stand for. A store's URL stands for none."""
    return [str(path) for place in map(place_of, named) if isinstance(place, Path) for path in matches_of(place)]


def resolved(paths: Iterable[str]) -> Iterator[str]:
    """Each path with its folder's links resolved, and after a link also where it leads. URLs stay as they are."""
    real_folder = cache(os.path.realpath)
    for path in paths:
        if is_url(path):
            yield path
            continue
        folder, name = os.path.split(path)
        yield os.path.normpath(f"{real_folder(folder).rstrip('/')}/{name}")
        if os.path.islink(path):  # noqa: PTH114 (there may be millions)
            yield os.path.realpath(path)
