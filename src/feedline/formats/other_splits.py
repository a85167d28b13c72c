"""The splits beside one that was opened alone. Its labels may be numbered unlike theirs."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from feedline.data.findings import Findings
from feedline.errors import DataError, DataWarning, UsageError, listed
from feedline.formats.annotations import Annotations, Format, Request
from feedline.formats.tree import Tree, list_folder, split_in_name, split_in_path

_DEV = re.compile(r"(?<![a-z])dev(?![a-z])")
_MOST_BYTES = 16 << 20
_MOST_FILES = 20_000


def split_in_file_name(name: str) -> str | None:
    return split_in_name(name) or ("dev" if _DEV.search(name.lower()) else None)


def files_beside(file: Path) -> list[Path]:
    """Those whose names differ only in their split, as test.csv does from train.csv."""

    def without_split(name: str) -> str | None:
        split = split_in_file_name(name)
        return None if split is None else name.lower().replace(split, "\0")

    pattern = without_split(file.name)
    beside = sorted(file.parent.glob("*")) if pattern is not None else []
    return [other for other in beside if other.name != file.name and without_split(other.name) == pattern]


def report_lacking_classes(annotations: Annotations, reader: Format, request: Request) -> None:
    """For formats that list no classes, so that a split's own are all that it knows."""
    own, tree = set((annotations.names or {}).values()), request.tree
    if not own or annotations.has_class_ids or request.classes is not None or len(tree.sources) > 1:
        return
    if reader.NAME not in ("voc", "labelme", "csv"):
        return
    names = [_classes_in(other, reader) for other in _others(tree.sources[0])]
    if lacking := sorted({name for found in names if found & own for name in found} - own):
        message = (
            f"it lacks {listed(lacking)}, so its labels are numbered unlike the other splits'; "
            "open the folder that holds them all with `split`, or pass `classes`"
        )
        request.findings.note("classes of one split", tree.sources[0], "", message)


def _others(source: Path) -> list[Path]:
    """As valid/ is to train/, and valid/Annotations/ to train/Annotations/."""
    if source.is_file() and (files := files_beside(source)):
        return files
    for folder in (source, source.parent):
        if split_in_path(folder.name) and os.access(folder.parent, os.R_OK):
            names = [name for name in list_folder(folder.parent)[1] if name != folder.name and split_in_path(name)]
            return list(filter(Path.exists, (folder.parent / name / source.relative_to(folder) for name in names)))
    return []


def _classes_in(source: Path, reader: Format) -> set[str]:
    """Those of as much of it as is quick to read. Its faults are not this split's."""
    tree = Tree([source])
    with suppress(DataError, UsageError, OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        found, files, size = reader.find(tree), [], 0
        for file in found[:: 1 + len(found) // _MOST_FILES]:
            size += os.path.getsize(file)  # noqa: PTH202 (once for each file)
            if size > _MOST_BYTES:
                break
            files.append(file)
        if files:
            return set((reader.read(files, Request(tree, Findings("skip"))).names or {}).values())
    return set()
