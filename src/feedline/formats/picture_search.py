"""Finding the picture that an annotation means, though paths go stale and names change."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from feedline.errors import listed
from feedline.formats.annotations import Entry, Request
from feedline.formats.tree import (
    PICTURE_SUFFIXES,
    Tree,
    list_folder,
    picture_stem,
    split_in_name,
    split_in_path,
    usual_split_name,
)

_ANNOTATION_FOLDER = re.compile(r".*(annot|label|xml|json).*|anns?|data|gt|csvs?|meta(data)?", re.IGNORECASE)
_PICTURE_FOLDER = re.compile(r"(jpe?g|png)?_?(images?|imgs?|pictures?|photos?)|jpe?gs?", re.IGNORECASE)
# These hold files named like the pictures, which must never stand in for a missing one.
_DERIVED_FOLDER = re.compile(r"segmentation(class|object).*|(.*_)?masks?|.*visuali[sz]ation.*|thumb(nail)?s", re.I)


def find_pictures(entries: Sequence[Entry], request: Request) -> list[str | None]:
    """Each entry's picture, or None for one that was left out."""
    search = _Search(request)
    found = [search.find(entry) for entry in entries]
    claims: dict[str, int] = {}
    for row, path in enumerate(found):
        if path is not None and (first := claims.setdefault(path, row)) != row:
            # Only one annotation can be right: the one that lies nearest or names the picture best.
            winner, loser = sorted((first, row), key=lambda rival: _fit(entries[rival], path), reverse=True)
            claims[path], found[loser] = winner, None
            rival = ", ".join(filter(None, (entries[winner].file, entries[winner].place)))
            message = f"it has no picture of its own: {path} is already annotated by {rival}"
            request.findings.fault("missing picture", entries[loser].file, entries[loser].place, message)
    return found


class _Search:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._indexes: dict[Path, dict[str, list[str]]] = {}
        self._scopes: dict[str, list[Path]] = {}
        self._trees = {tree.root: tree for tree in (request.tree, request.images) if tree and _is_one_folder(tree)}
        self._split_of = cache(self._split_of_folder)

    def find(self, entry: Entry) -> str | None:
        stated = entry.picture.replace("\\", "/")
        if stated == entry.file:
            return stated
        if "/" in stated and not entry.named_alike and (path := self._as_stated(entry, stated)):
            return path
        names = [entry.file.rpartition(".")[0], stated] if entry.named_alike else [stated]
        for name in filter(None, names):
            if matches := self._matches(entry, _key(name)):
                return self._choose(entry, stated, matches)
        if stated and (path := self._as_stated(entry, stated)):
            return path
        name = stated or picture_stem(names[0])
        looked = listed(self._scopes_of(entry.file.rpartition("/")[0]))
        message = f'its picture "{name}" is not under {looked}; if the pictures are elsewhere, pass `images`'
        self._request.findings.fault("missing picture", entry.file, entry.place, message)
        return None

    def _as_stated(self, entry: Entry, stated: str) -> str | None:
        images = self._request.images
        folder = entry.file.rpartition("/")[0]
        if images and stated.startswith("/"):
            return None
        for base in images.sources if images else (folder, self._request.tree.root):
            path = os.path.normpath(stated if stated.startswith("/") else f"{base}/{stated}")
            if os.path.isfile(path):  # noqa: PTH113 (once for each picture)
                return path
        return None

    def _matches(self, entry: Entry, key: str) -> list[str]:
        folder, _, name = entry.file.rpartition("/")
        for scope in self._scopes_of(folder):
            if matches := self._index(scope).get(key):
                # Splits often number their pictures alike, so another split's folder is no place to look.
                if split := self._split_of(folder):
                    matches = [path for path in matches if self._split_of(path.rpartition("/")[0]) in (None, split)]
                elif len(matches) > 1 and not entry.named_alike and (split := split_in_name(name)):
                    split = usual_split_name(split)
                    matches = [path for path in matches if self._split_of(path.rpartition("/")[0]) == split] or matches
                if matches:
                    return matches
        return []

    def _split_of_folder(self, folder: str) -> str | None:
        split = split_in_path("/".join(folder.split("/")[-2:]))
        return split and usual_split_name(split)

    def _choose(self, entry: Entry, stated: str, matches: list[str]) -> str | None:
        findings = self._request.findings
        if len(matches) > 1:
            best = max(_fit(entry, path) for path in matches)
            matches = [path for path in matches if _fit(entry, path) == best]
        if len(matches) > 1 and len({os.path.realpath(path) for path in matches}) > 1:
            message = f"its picture could be any of {listed(matches)}; pass `images` to say which folder"
            findings.fault("ambiguous picture", entry.file, entry.place, message)
            return None
        wanted, name = stated.rpartition("/")[2], matches[0].rpartition("/")[2]
        if wanted and wanted != name and wanted != picture_stem(name):
            findings.note("renamed picture", entry.file, entry.place, f'it names "{wanted}"; {matches[0]} is used')
        return matches[0]

    def _scopes_of(self, folder: str) -> list[Path]:
        if folder not in self._scopes:
            images = self._request.images
            self._scopes[folder] = images.sources if images else list(dict.fromkeys(self._surroundings(Path(folder))))
        return self._scopes[folder]

    def _surroundings(self, folder: Path) -> Iterator[Path]:
        """Where the pictures of a folder's annotations may be, nearest first. Never an arbitrary parent."""
        sources = self._request.tree.sources
        start = next((source for source in sources if folder.is_relative_to(source)), folder)
        yield start
        if self._split_of(start.name) and _ANNOTATION_FOLDER.fullmatch(start.parent.name):
            start = start.parent
        if os.access(start.parent, os.R_OK):
            for name in list_folder(start.parent)[1]:
                if _PICTURE_FOLDER.fullmatch(name) or (
                    _ANNOTATION_FOLDER.fullmatch(start.name) and split_in_path(name)
                ):
                    yield start.parent / name

    def _index(self, scope: Path) -> dict[str, list[str]]:
        if scope not in self._indexes:
            index = self._indexes[scope] = {}
            for folder, names in (self._trees.get(scope) or Tree([scope])).folders.items():
                if not any(map(_DERIVED_FOLDER.fullmatch, Path(folder).relative_to(scope).parts)):
                    for name in names:
                        if name.lower().endswith(PICTURE_SUFFIXES):
                            index.setdefault(_key(name), []).append(f"{folder}/{name}")
        return self._indexes[scope]


def _is_one_folder(tree: Tree) -> bool:
    return tree.sources == [tree.root]


def _key(path: str) -> str:
    # macOS stores accents and Hangul decomposed.
    return unicodedata.normalize("NFC", picture_stem(path)).casefold()


def _fit(entry: Entry, path: str) -> tuple[int, ...]:
    """How well a picture matches an entry; greater is better."""
    *folders, name = path.split("/")
    *stated_folders, stated_name = entry.picture.replace("\\", "/").split("/")
    own_folders = entry.file.split("/")[:-1]
    return (
        entry.named_alike and _key(name) == _key(entry.file.rpartition(".")[0]),
        0 if entry.named_alike else _shared(reversed(folders), reversed(stated_folders)),
        folders == own_folders and name == stated_name,
        _shared(folders, own_folders),
        _shared(reversed(folders), reversed(own_folders)),
        name == stated_name,
        picture_stem(name) == picture_stem(stated_name),
        folders == own_folders,
        bool(_PICTURE_FOLDER.fullmatch(folders[-1])),
    )


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0].lower() == pair[1].lower(), zip(first, second, strict=False))))
