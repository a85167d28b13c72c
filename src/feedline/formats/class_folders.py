"""Pictures in a folder for each class, perhaps within a folder for each split; or pictures with no classes at all."""

import os
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from feedline.errors import listed
from feedline.formats.annotations import Annotations, Entry, Request
from feedline.formats.tree import PICTURE_FOLDER, PICTURE_SUFFIXES, Tree, by_folder, list_folder, split_in_path

NAME = "folders"

_UNREAD_PICTURES = (".heic", ".heif", ".jxl", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".psd", ".svg")
_Folders: TypeAlias = Mapping[str, "_Folders"]
"""Subfolders that have pictures somewhere below."""


def find(tree: Tree) -> list[str]:
    return tree.files(*PICTURE_SUFFIXES)


def class_names(tree: Tree) -> list[str]:
    return sorted({label for _, label in _roles(tree).values() if label is not None})


def read(files: list[str], request: Request) -> Annotations:
    for file in request.tree.files(*_UNREAD_PICTURES):
        request.findings.note(
            "unread picture", file, "", "pictures of this type are not read; convert it to JPEG or PNG"
        )
    roles = _roles(request.tree)
    codes = {name: code for code, name in enumerate(class_names(request.tree))}
    entries: list[Entry] = []
    labels: list[int] = []
    splits: dict[str, list[int]] = {}
    for folder, pictures in by_folder(files).items():
        split, label = roles[folder]
        if label is None and codes:
            if request.wants(split):
                message = f"{len(pictures)} pictures lie in no class's folder and are left out"
                request.findings.note("unannotated picture", folder, "", message)
            continue
        if split is not None:
            splits.setdefault(split, []).extend(range(len(entries), len(entries) + len(pictures)))
        entries += [Entry(picture, picture, image_id) for image_id, picture in enumerate(pictures, len(entries))]
        labels += [codes.get(label or "", 0)] * len(pictures)
    _report_odd_classes(roles, list(codes), request)
    if not codes:
        return Annotations(entries, splits=splits)
    return Annotations(entries, names=dict(enumerate(codes)), splits=splits, labels=np.array(labels, np.int64))


def _report_odd_classes(roles: Mapping[str, tuple[str | None, str | None]], names: list[str], request: Request) -> None:
    by_split: dict[str | None, set[str]] = {}
    for split, label in roles.values():
        by_split.setdefault(split, set()).update(filter(None, [label]))
    for split, own in by_split.items():
        others = set().union(*(labels for name, labels in by_split.items() if name != split))
        if split and len(own) == 1 < len(others) and own.isdisjoint(others):
            message = f'its only folder, "{min(own)}", is taken for a class, though no other split has it'
            request.findings.note("doubtful class", request.tree.root, split, message)
    root = request.tree.root
    if names and request.classes is None and split_in_path(root.name) and os.access(root.parent, os.R_OK):
        beside = [list_folder(root.parent / name)[1] for name in list_folder(root.parent)[1] if split_in_path(name)]
        if lacking := sorted({name for found in beside if set(found) & set(names) for name in found} - set(names)):
            message = (
                f"it lacks {listed(lacking)}, so its labels are numbered unlike the other splits'; "
                f'open {root.parent} with split="{split_in_path(root.name)}"'
            )
            request.findings.note("classes of one split", root, "", message)


def _roles(tree: Tree) -> dict[str, tuple[str | None, str | None]]:
    """The split and the class of each folder, where it has them."""
    root = str(tree.root)
    nested: dict[str, _Folders] = {}
    for folder in by_folder(find(tree)):
        level = nested
        for name in filter(None, folder.removeprefix(root).split("/")):
            level = level.setdefault(name, {})  # type: ignore[assignment]
    return {folder: (split, label) for folder, split, label in _descend(root.rstrip("/"), nested, None)}


def _descend(path: str, folders: _Folders, split: str | None) -> Iterator[tuple[str, str | None, str | None]]:
    yield path, split, None
    if split is None and _are_splits(folders):
        for name, inner in folders.items():
            yield from _descend(f"{path}/{name}", inner, split_in_path(name) or name)
        return
    for name, inner in folders.items():
        if len(folders) == 1 and (inner or PICTURE_FOLDER.fullmatch(name) or path.endswith(f"/{name}")):
            # A lone folder is a wrapper, as archives make them.
            yield from _descend(f"{path}/{name}", inner, split)
        else:
            for folder in _all_below(f"{path}/{name}", inner):
                yield folder, split or split_in_path(folder.removeprefix(f"{path}/{name}")), name


def _are_splits(folders: _Folders) -> bool:
    """A class may be called "train", but its neighbours are then not named for splits."""
    named = [name for name in folders if split_in_path(name)]
    return len(named) == len(folders) or (2 * len(named) >= len(folders) and any(folders[name] for name in named))


def _all_below(path: str, folders: _Folders) -> Iterator[str]:
    yield path
    for name, inner in folders.items():
        yield from _all_below(f"{path}/{name}", inner)
