"""Pictures that records name but do not hold, as in CVAT's export."""

import os
import unicodedata
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from feedline import storage
from feedline.data.arrays import Array, Indices, object_array
from feedline.data.batch import Column
from feedline.data.pictures import Pictures
from feedline.data.schema import IMAGE
from feedline.errors import DataError, MissingFileError, listed
from feedline.pixels.headers import Headers, read_file_header
from feedline.records.conventions.draft import Draft
from feedline.records.features import Parsed
from feedline.records.passes import read_through

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")


@dataclass(frozen=True, eq=False)
class PictureFiles:
    """Each array has an entry for every record."""

    paths: Array
    byte_counts: Indices
    headers: Headers
    field = IMAGE
    features = ()

    def read(self, parsed: Parsed) -> Column:
        rows = parsed.positions
        paths = self.paths[rows].tolist()
        if "" in paths:
            raise DataError(f"{parsed.where(paths.index(''))}: its picture could not be found when it was opened")
        contents = storage.read_files(paths, self.byte_counts[rows].tolist())
        return Pictures(object_array(contents), self.headers[rows], lambda row: f"{parsed.where(row)} ({paths[row]})")


def find_picture_files(draft: Draft) -> PictureFiles | None:
    """In `images`, or else in a folder of that name beside the records. None if there is neither."""
    folder = draft.choices.images or draft.table.shards[0].path.with_name("images")
    if not folder.is_dir() or "name" not in draft.readers:
        if draft.choices.images is None:
            return None
        if not folder.is_dir():
            raise MissingFileError(f"{folder}: no such folder")
        raise DataError(f'{draft.table.shards[0].path}: the records have no "image/filename" to find pictures by')
    count, by_stem = draft.table.count, _pictures_by_stem(folder)
    files = PictureFiles(np.full(count, "", object), np.zeros(count, np.int64), np.ones((count, 4), np.int32))
    for positions, batch in read_through(draft.table, {"name": draft.readers["name"]}, np.arange(count)):
        for position, name in zip(positions.tolist(), batch["name"], strict=True):
            parts = _folded(name).replace("\\", "/").split("/")
            matches = _best_matches(parts, by_stem.get(_stem(parts[-1]), []))
            if len(matches) == 1:
                _inspect(matches[0], position, files, draft)
                continue
            cause = f"could be any of {listed(matches)}" if matches else f"is not under {folder}"
            kind = "ambiguous picture" if matches else "missing picture"
            draft.fault(kind, position, f'its picture "{name}" {cause}; pass the right folder as `images`')
            draft.left_out.add(position)
    return files


def _inspect(path: Path, position: int, files: PictureFiles, draft: Draft) -> None:
    try:
        files.headers[position] = read_file_header(path)
    except DataError as error:
        draft.fault("unreadable picture", position, str(error))
        draft.left_out.add(position)
    else:
        files.paths[position], files.byte_counts[position] = os.fspath(path.absolute()), path.stat().st_size


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(_SUFFIXES) else name


def _pictures_by_stem(root: Path) -> dict[str, list[Path]]:
    by_stem: dict[str, list[Path]] = {}
    for folder, folders, names in os.walk(root):
        # A segmentation folder holds files named like the pictures, which must not stand in for a missing one.
        folders[:] = sorted(
            name for name in folders if not name.lower().startswith((".", "__", "segmentation", "mask"))
        )
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                by_stem.setdefault(_stem(_folded(name)), []).append(Path(folder, name))
    return by_stem


def _best_matches(parts: list[str], paths: list[Path]) -> list[Path]:
    """Those whose end agrees longest with the stated path."""
    pairs = (zip(parts[::-1], _folded(str(path)).split("/")[::-1], strict=False) for path in paths)
    agreement = [len(list(takewhile(lambda pair: pair[0] == pair[1], ends))) for ends in pairs]
    return [path for path, length in zip(paths, agreement, strict=True) if length == max(agreement)]
