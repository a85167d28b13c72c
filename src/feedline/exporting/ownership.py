"""Which entries of a folder an export wrote. All others are the user's."""

import json
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from feedline.errors import DestinationExistsError
from feedline.formats.exported import CLASSES_FILE, IMAGE_IDS_FILE, key_of

MARK = ".feedline-export"
_ABOUT = "Written by `feedline export`, which replaces these when told to overwrite."
_UNLISTED_START = "Written by"
_COCO_START = '{"info":{},"licenses":[],'
_PICTURE_WISE = ("images", "labels", "JPEGImages", "Annotations", "SegmentationObject", "SegmentationClass")


def names_below(root: Path) -> list[str]:
    """Of its files and folders, at any depth. Links are not followed."""
    return sorted(
        f"{folder}/{name}"[len(f"{root}/") :] for folder, folders, files in os.walk(root) for name in (*folders, *files)
    )


def write_mark(root: Path) -> None:
    (root / MARK).write_text(json.dumps({"about": _ABOUT, "entries": names_below(root)}, indent=0) + "\n")


def own_entries(root: Path) -> set[str]:
    try:
        text = (root / MARK).read_text()
        return {MARK, *(_entries_by_layout(root) if text.startswith(_UNLISTED_START) else json.loads(text)["entries"])}
    except (ValueError, KeyError, TypeError, RecursionError, FileNotFoundError) as error:
        raise DestinationExistsError(
            f"{root}: cannot tell which files the earlier export wrote ({error}); delete it, or export elsewhere"
        ) from None


def foreign_entries(root: Path, own: set[str], below: str = "") -> Iterator[str]:
    """The topmost that are not `own`. An export writes no links, so a link is the user's whatever its name."""
    for entry in list(os.scandir(root / below)):
        if (name := below + entry.name) not in own or entry.is_symlink():
            yield name
        elif entry.is_dir():
            yield from foreign_entries(root, own, f"{name}/")


def _entries_by_layout(root: Path) -> set[str]:
    """For a mark that lists nothing: the files that the export's own annotations account for."""
    files: list[str] = []
    if (root / IMAGE_IDS_FILE).exists():
        keys, names = {*json.loads((root / IMAGE_IDS_FILE).read_bytes())}, names_below(root)
        files += [CLASSES_FILE, IMAGE_IDS_FILE, *["data.yaml"] * ("labels" in names)]
        files += [name for name in names if name.partition("/")[0] in _PICTURE_WISE and key_of(name) in keys]
        files += [name for name in names if name.startswith(("ImageSets/Main/", "ImageSets/Segmentation/"))]
    for path in root.glob("annotations/instances*.json"):
        pictures = f"images/{path.stem.removeprefix('instances').removeprefix('_')}".rstrip("/")
        if (root / pictures).is_dir() and (text := path.read_text(errors="replace")).startswith(_COCO_START):
            files += [f"annotations/{path.name}", *(f"{pictures}/{i['file_name']}" for i in json.loads(text)["images"])]
    return {*files, *(str(folder) for name in files for folder in PurePosixPath(name).parents)}
