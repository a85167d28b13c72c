"""The splits beside those that were read. They may number their labels otherwise, or have been missed."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from feedline.data.findings import Findings
from feedline.errors import DataError, DataWarning, UsageError, listed
from feedline.formats import class_folders
from feedline.formats.annotations import Annotations, Format, Request
from feedline.formats.tree import Tree, by_folder, list_folder, split_in_name, split_in_path

_DEV = re.compile(r"(?<![a-z])dev(?![a-z])")
_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]{16})?")
_FILE_A_SPLIT = ("coco", "csv", "cvat")
_MOST_BYTES = 16 << 20
_MOST_FILES = 20_000


def split_in_file_name(name: str) -> str | None:
    return split_in_name(name) or ("dev" if _DEV.search(name.lower()) else None)


def other_splits_of(paths: Iterable[Path]) -> list[Path]:
    """As test.csv is to train.csv, valid/Annotations to train/Annotations, and test/test.csv to train/train.csv."""
    own = {Path(os.path.abspath(path)) for path in paths}  # noqa: PTH100 (it also folds "..")
    found: set[Path] = set()
    for parent, files in by_folder(map(str, own)).items():
        folder, names = Path(parent or "/"), {Path(file).name for file in files}
        found.update(other for place in _namesakes(folder.parent, {folder.name}) for other in _namesakes(place, names))
    return sorted(found - own)


def _namesakes(folder: Path, names: set[str]) -> list[Path]:
    """What the folder holds under these names, or under ones that differ only in their split."""
    if not (any(map(split_in_file_name, names)) and folder.is_dir() and os.access(folder, os.R_OK)):
        return [folder / name for name in names if os.path.lexists(folder / name)]
    patterns = set(map(_without_split, names))
    return [folder / name for part in list_folder(folder) for name in part if _without_split(name) in patterns]


def _without_split(name: str) -> str:
    split = split_in_file_name(name)
    return "" if split_in_path(name) else name if split is None else _SHARD.sub("", name.lower().replace(split, "\0"))


def report_unread_splits(files: Sequence[str], reader: Format, request: Request) -> None:
    """A split's file that is empty, cut short or without its header is not even recognised."""
    tree = request.tree
    if not (tree.is_folders and reader.NAME.startswith(_FILE_A_SPLIT)):
        return
    for other in other_splits_of(map(Path, files)):
        split = tree.split_of(str(other.parent)) or split_in_file_name(other.name)
        if str(other) in tree.files(other.suffix.lower()) and request.wants(split):
            message = "it is named like the other splits' files, but is not read, since it is not in their format"
            request.findings.note("unread split", other, "", message)


def report_other_numbering(annotations: Annotations, reader: Format, request: Request) -> None:
    """Some formats list no classes, so that a split's own are all that it knows. Others list them split by split."""
    own, tree = _labels_by_name(annotations), request.tree
    if not own or request.classes is not None:
        return
    if annotations.has_class_ids and not reader.NAME.startswith(_FILE_A_SPLIT):
        return
    lists = [_classes_in(other, reader) for other in other_splits_of([Path(str(tree))])]
    lists = [names for names in lists if not own.keys().isdisjoint(names)]
    if annotations.has_class_ids:
        moved = {name for names in lists for name, label in names.items() if own.get(name, label) != label}
        cause = moved and f"it has {listed(sorted(moved))} elsewhere in its list of classes"
    else:
        lacking = {name for names in lists for name in names} - own.keys()
        cause = lacking and f"it lacks {listed(sorted(lacking))}"
    if cause:
        message = (
            f"{cause}, so its labels are numbered unlike the other splits'; "
            "open the folder that holds them all with `split`, or pass `classes`"
        )
        request.findings.note("classes of one split", str(tree), "", message)


def _labels_by_name(annotations: Annotations) -> dict[str, int]:
    return {name: label for label, (_, name) in enumerate(sorted((annotations.names or {}).items()))}


def _classes_in(source: Path, reader: Format) -> dict[str, int]:
    """Those of as much of it as is quick to read. Its faults are not this split's."""
    tree = Tree([source])
    with suppress(DataError, UsageError, OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        if reader.NAME == class_folders.NAME:
            return {name: label for label, name in enumerate(list_folder(source)[1])}
        found, files, size = reader.find(tree), [], 0
        for file in found[:: 1 + len(found) // _MOST_FILES]:
            size += os.path.getsize(file)  # noqa: PTH202 (once for each file)
            if size > _MOST_BYTES:
                break
            files.append(file)
        if files:
            # Asked for a split that is not there, a reader gives the classes and does the least work.
            return _labels_by_name(reader.read(files, Request(tree, Findings("skip"), split="none")))
    return {}
