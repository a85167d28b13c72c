"""Telling what a source is, and opening it."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from feedline.data.dataset import Dataset, choose_split
from feedline.data.findings import Findings
from feedline.data.views import Renamed
from feedline.errors import DataError, MissingFileError, UsageError, listed
from feedline.formats import voc
from feedline.formats.annotations import Format, Request
from feedline.formats.assembly import assemble
from feedline.formats.class_lists import parse_classes
from feedline.formats.tree import Tree, match_split
from feedline.opening.options import Options, check_choice

FORMATS: tuple[Format, ...] = (voc,)


def open_source(source: object, options: Options, findings: Findings) -> Dataset:
    sources = _as_strings(source)
    if options.format is not None:
        check_choice("format", options.format, [reader.NAME for reader in FORMATS])
    data = _open_annotations(Tree(_existing_paths(sources)), options, findings)
    if (columns := options.columns) is not None:
        data = Renamed(data, columns if isinstance(columns, Mapping) else {name: name for name in columns})
    if (split := options.chosen_split) is not None:
        data = choose_split(data, match_split(split, data._split_rows), listed(sources, 2))
    data._split_unchosen = options.split is None and len(data._split_rows) > 1
    data._findings = tuple(findings.found)
    return data


def _as_strings(source: object) -> list[str]:
    parts: Sequence[Any] = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not parts or not all(isinstance(part, str | os.PathLike) and os.fspath(part) for part in parts):
        raise UsageError(f"a source is a path, a glob or a URL, or a list of them, not {source!r:.60}")
    return [os.path.expanduser(part) for part in parts]  # noqa: PTH111 (a Path would mangle a URL)


def _existing_paths(sources: Sequence[str]) -> list[Path]:
    paths: list[Path] = []
    for source in sources:
        matches = [source] if Path(source).exists() else sorted(glob.glob(source, recursive=True))  # noqa: PTH207
        if not matches:
            raise MissingFileError(f"{source}: no such file or folder")
        paths += map(Path, matches)
    return paths


def _open_annotations(tree: Tree, options: Options, findings: Findings) -> Dataset:
    for reader in FORMATS:
        if files := reader.find(tree):
            classes = None if options.classes is None else parse_classes(options.classes)
            images = None if options.images is None else Tree(_existing_paths(_as_strings(options.images)))
            request = Request(tree, findings, options.chosen_split, classes, images, options.box_format, options.exif)
            return assemble(reader.read(files, request), request)
    raise DataError(f"{tree}: no dataset in a known format is there")
