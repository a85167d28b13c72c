"""The splits of files without a manifest, from their names and folders."""

import os
import re
from pathlib import Path

import numpy as np

from feedline.data.arrays import offsets_of
from feedline.records.dataset import Spans, join_spans
from feedline.records.table import Table

_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|training|train|validation|valid|val|testing|test|eval|dev)(?![a-z])")
_TFDS_NAME = re.compile(r"\w+-(.+)\.tfrecord-\d+-of-\d+")


def find_splits(table: Table) -> dict[str, Spans]:
    paths = [shard.path for shard in table.shards]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    names = np.array([_split_of(path, root) for path in paths], object)
    counts = np.array([shard.count for shard in table.shards], np.int64)
    starts = offsets_of(counts)[:-1]
    return {name: join_spans(starts[names == name], counts[names == name]) for name in dict.fromkeys(names) if name}


def _split_of(path: Path, root: Path) -> str | None:
    if match := _TFDS_NAME.fullmatch(path.name):
        return match[1]
    # Folders come first: a file in `valid/` may well be called `train-signs.tfrecord`.
    for part in path.relative_to(root).parts:
        if len(words := set(_SPLIT_WORD.findall(part.lower()))) == 1:
            return str(words.pop())
    folder = root.name.lower().removeprefix("split-")
    return folder if _SPLIT_WORD.fullmatch(folder) else None
