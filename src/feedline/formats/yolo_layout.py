"""Where a YOLO dataset's files are: its description, its splits, and the label file of each picture."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from feedline.data.schema import Keypoints
from feedline.errors import DataError
from feedline.formats.annotations import Request
from feedline.formats.class_lists import parse_yaml, read_classes
from feedline.formats.text_files import read_start, read_text
from feedline.formats.tree import PICTURE_SUFFIXES, Tree, child, list_folder, name_key, picture_stem, split_in_path

DESCRIPTION_SUFFIXES = (".yaml", ".yml", ".data")
CLASS_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels", "darknet.labels", "labels.txt")

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_CLASSES_KEY = re.compile(r"""(^|[{,])\s*["']?(names|nc)["']?\s*[:=]""", re.MULTILINE)
_SPLIT_KEY = re.compile(rf"""(^|[{{,])\s*["']?({"|".join(_SPLIT_KEYS)})["']?\s*[:=]""", re.MULTILINE)


@dataclass(frozen=True)
class Description:
    """What data.yaml or obj.data says."""

    file: Path
    names: Mapping[int, str] | None = None
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each split's folders or list files, as stated."""
    base: str = ""
    keypoints: Keypoints | None = None
    values_per_keypoint: int = 3


def is_description(file: str | Path) -> bool:
    text = read_start(file, 64 << 10).replace("\r", "\n")
    return bool(_CLASSES_KEY.search(text) and _SPLIT_KEY.search(text))


def read_description(file: Path) -> Description:
    text = read_text(file)
    try:
        if file.suffix.lower() != ".data":
            return _from_yaml(file, parse_yaml(text))
    except (ValueError, TypeError, AttributeError) as error:
        raise DataError(f"{file}: not a YOLO description ({error})") from None
    settings = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in text.splitlines())}
    names = locate(settings.get("names", ""), file.parent)
    if names is None or not names.is_file():
        names = child(file.parent, *CLASS_FILES)
    splits = {key: [settings[key]] for key in _SPLIT_KEYS if settings.get(key)}
    return Description(file, read_classes(names).by_id() if names else None, splits)


def _from_yaml(file: Path, content: Any) -> Description:
    stated = {key: value for key, value in content.items() if value not in ("", "null", "~", "None", [])}
    names = stated.get("names")
    if isinstance(names, str):
        names = read_classes(locate(names, file.parent) or file.parent / names).by_id()
    elif names is not None:
        names = dict(enumerate(names)) if isinstance(names, list) else names
        names = {int(number): name.strip() for number, name in names.items()}
    if names and int(stated.get("nc", len(names))) != len(names):
        raise ValueError(f"nc is {stated['nc']} but there are {len(names)} names")
    splits = {
        key: [stated[key]] if isinstance(stated[key], str) else stated[key] for key in _SPLIT_KEYS if key in stated
    }
    if not all(isinstance(path, str) for path in (stated.get("path", ""), *chain(*splits.values()))):
        raise ValueError("a split is a path, or a list of paths")
    if "kpt_shape" not in stated:
        return Description(file, names, splits, stated.get("path", ""))
    count, values = map(int, stated["kpt_shape"])
    given = next(iter(stated.get("kpt_names", {}).values()), ())
    keypoints = Keypoints.named(given if len(given) == count else map(str, range(count)))
    if "flip_idx" in stated:
        keypoints = Keypoints(keypoints.names, tuple(map(int, stated["flip_idx"])))
    if values not in (2, 3) or sorted(keypoints.flip or range(count)) != list(range(count)):
        raise ValueError("kpt_shape is [K, 2] or [K, 3], and flip_idx lists each of the K points once")
    return Description(file, names, splits, stated.get("path", ""), keypoints, values)


def describe_folder(folder: Path) -> Description:
    """For label files that were opened without their description, which may lie a level or two above them."""
    for place in (folder, *folder.parents):
        names = list_folder(place)[0] if os.access(place, os.R_OK) else []
        for name in names:
            if name.lower().endswith(DESCRIPTION_SUFFIXES) and is_description(place / name):
                return read_description(place / name)
        if file := child(place, *CLASS_FILES, *(name for name in names if name.lower().endswith(".names"))):
            return Description(file, read_classes(file).by_id())
        if not (split_in_path(place.name) or re.fullmatch(r"labels?|images?|obj|annotations?", place.name.lower())):
            break
    return Description(folder)


def locate(stated: str, folder: Path, base: str = "") -> Path | None:
    """A path from a description or a list. One written elsewhere is retried with fewer and fewer of its folders."""
    stated, base = stated.strip().replace("\\", "/"), base.replace("\\", "/")
    parts = [part for part in stated.split("/") if part not in ("", ".", "..")]
    # Roboflow writes ../train for a folder beside the description, where another dataset's may well be.
    candidates = [folder.joinpath(*parts)] if stated.startswith("../") and not base and parts else []
    candidates += [folder / base / stated] if stated else []
    # A bare "images" is too common a name to stand for a longer path.
    tails = [parts[start:] for start in range(len(parts))]
    candidates += [folder.joinpath(*tail) for tail in tails if tail != ["images"] or not split_in_path(stated)]
    return next(filter(None, (_in_any_case(Path(os.path.normpath(path))) for path in candidates)), None)


def _in_any_case(path: Path) -> Path | None:
    if os.path.lexists(path):
        return path
    parent = _in_any_case(path.parent)
    return parent and child(parent, path.name)


def pictures_of_split(name: str, description: Description, request: Request) -> tuple[list[str], list[str]]:
    """Its pictures, of which those from a list may not be there, and the folders that it takes whole."""
    pictures, folders = [], []
    home = description.file.parent
    for stated in description.splits[name]:
        path = locate(stated, home, description.base)
        if path is None and (labels := locate(label_folders(stated.replace("\\", "/"))[0], home, description.base)):
            folders += list(Tree([labels]).folders)
        elif path is None:
            if request.wants(name):
                report = request.findings.note if request.split is None else _fault_of_split(request)
                report("missing split", description.file, name, f'"{stated}" is not there')
        elif path.is_dir():
            tree = Tree([path])
            pictures += tree.files(*PICTURE_SUFFIXES)
            folders += list(tree.folders)
        else:
            pictures += listed_pictures(path, home)
    return pictures, folders


def _fault_of_split(request: Request) -> Any:
    return lambda *finding: request.findings.fault(*finding, loses="it")


def listed_pictures(file: Path, home: Path) -> Iterator[str]:
    @cache
    def folder_of(stated: str) -> Path:
        found = (locate(stated, place) for place in (file.parent, home))
        return next(filter(None, found), file.parent / stated)

    for line in read_text(file).splitlines():
        if (line := line.strip().strip('"').replace("\\", "/")) and not line.startswith("#"):
            folder, _, name = line.rpartition("/")
            yield f"{folder_of(folder)}/{name}"


def label_folders(folder: str) -> list[str]:
    """Where the labels of a folder's pictures may be: its last "images" becomes "labels", or they lie beside them."""
    parts = folder.split("/")
    levels = [level for level, part in enumerate(parts) if part.lower() in ("images", "jpegimages")]
    swapped = [
        "/".join([*parts[: levels[-1]], name, *parts[levels[-1] + 1 :]]) for name in ("labels", "Labels") if levels
    ]
    return [*swapped, folder]


class LabelFiles:
    """Finds label files by their pictures' paths, listing each folder once."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, str]] = {}

    def in_folder(self, folder: str) -> dict[str, str]:
        """The label files for a folder of pictures, by their stems in lower case."""
        if folder not in self._folders:
            found = self._folders[folder] = {}
            for place in reversed(label_folders(folder)):
                for name in list_folder(place)[0] if Path(place).is_dir() else ():
                    if is_label_name(name):
                        found[name_key(picture_stem(name[:-4]))] = f"{place}/{name}"
        return self._folders[folder]

    def of_picture(self, picture: str) -> str | None:
        return self.in_folder(picture.rpartition("/")[0]).get(name_key(picture_stem(picture)))


def is_label_name(name: str) -> bool:
    name = name.lower()
    is_list = name[:-4] in (*_SPLIT_KEYS, "trainval")
    return name.endswith(".txt") and not (is_list or name in CLASS_FILES or name.startswith(("readme", "licen")))
