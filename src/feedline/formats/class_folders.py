"""Pictures in a folder for each class, perhaps within a folder for each split; or pictures with no classes at all."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from feedline.formats.annotations import Annotations, Entry, Request
from feedline.formats.tree import PICTURE_FOLDER, PICTURE_SUFFIXES, Tree, by_folder, split_in_path

NAME = "folders"

_Folders: TypeAlias = Mapping[str, "_Folders"]
"""Subfolders that have pictures somewhere below."""


def find(tree: Tree) -> list[str]:
    return tree.files(*PICTURE_SUFFIXES)


def class_names(tree: Tree) -> list[str]:
    return sorted({label for _, label in _roles(tree).values() if label is not None})


def read(files: list[str], request: Request) -> Annotations:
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
    if not codes:
        return Annotations(entries, splits=splits)
    return Annotations(entries, names=dict(enumerate(codes)), splits=splits, labels=np.array(labels, np.int64))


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
