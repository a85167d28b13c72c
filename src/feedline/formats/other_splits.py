"""The splits beside one that was opened alone. Its labels may be numbered unlike theirs."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from feedline.data.findings import Findings
from feedline.errors import DataError, DataWarning, UsageError, listed
from feedline.formats import class_folders
from feedline.formats.annotations import Annotations, Format, Request
from feedline.formats.tree import Tree, list_folder, split_in_name, split_in_path

_DEV = re.compile(r"(?<![a-z])dev(?![a-z])")
_MOST_BYTES = 16 << 20
_MOST_FILES = 20_000


def split_in_file_name(name: str) -> str | None:
    return split_in_name(name) or ("dev" if _DEV.search(name.lower()) else None)


def other_splits_of(path: Path) -> list[Path]:
    """As test.csv is to train.csv, valid/Annotations to train/Annotations, and test/test.csv to train/train.csv."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (it also folds "..")
    folders = _namesakes(path.parent.parent, path.parent.name)
    return [other for folder in folders for other in _namesakes(folder, path.name) if other != path]


def _namesakes(folder: Path, name: str) -> list[Path]:
    """What the folder holds under this name, or under one that differs only in its split."""
    if split_in_file_name(name) is None or not (folder.is_dir() and os.access(folder, os.R_OK)):
        return [folder / name] if os.path.lexists(folder / name) else []
    names = (other for part in list_folder(folder) for other in part)
    return [folder / other for other in names if _without_split(other) == _without_split(name)]


def _without_split(name: str) -> str:
    split = split_in_file_name(name)
    return "" if split_in_path(name) else name if split is None else name.lower().replace(split, "\0")


def report_lacking_classes(annotations: Annotations, reader: Format, request: Request) -> None:
    """For formats that list no classes, so that a split's own are all that it knows."""
    own, tree = set((annotations.names or {}).values()), request.tree
    if not own or annotations.has_class_ids or request.classes is not None:
        return
    names = [_classes_in(other, reader) for other in other_splits_of(Path(str(tree)))]
    if lacking := sorted({name for found in names if found & own for name in found} - own):
        message = (
            f"it lacks {listed(lacking)}, so its labels are numbered unlike the other splits'; "
            "open the folder that holds them all with `split`, or pass `classes`"
        )
        request.findings.note("classes of one split", str(tree), "", message)


def _classes_in(source: Path, reader: Format) -> set[str]:
    """Those of as much of it as is quick to read. Its faults are not this split's."""
    tree = Tree([source])
    with suppress(DataError, UsageError, OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        if reader.NAME == class_folders.NAME:
            return set(list_folder(source)[1])
        found, files, size = reader.find(tree), [], 0
        for file in found[:: 1 + len(found) // _MOST_FILES]:
            size += os.path.getsize(file)  # noqa: PTH202 (once for each file)
            if size > _MOST_BYTES:
                break
            files.append(file)
        if files:
            return set((reader.read(files, Request(tree, Findings("skip"))).names or {}).values())
    return set()
