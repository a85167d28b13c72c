"""From what the user names to record files: globs, `name@10`, folders, and the packs that files belong to."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from feedline._native import records as native
from feedline.data.findings import Findings
from feedline.errors import DataError, MissingFileError, UsageError, did_you_mean, listed
from feedline.records import compression
from feedline.records.manifest import MANIFEST_NAME, MARKER_NAME, Home, Manifest, read_manifest

_RECORD_NAME = re.compile(r".*(\.(tfrecords?|tfrec|records?)(-\d+-of-\d+)?|^[^.]*-\d+-of-\d+)(\.gz|\.gzip|\.z)?", re.I)
_NUMBERED = re.compile(r"(.*)-(\d{3,})-of-(\d{3,})([^/]*)")
_NUMBER = re.compile(r"\d+")
_AT_COUNT = re.compile(r"(.*)@(\d+)(\.[^/]*)?")
# A folder with these in it is a dataset of another kind, even if somebody left records in a subfolder.
_OTHER_DATA = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".xml", ".csv", ".tsv", ".jsonl", ".parquet"}
_DEEPEST = 4
_MOST_FILES_TRIED = 2000


@dataclass
class Found:
    """Files that open together: part or all of a pack, or files without a manifest."""

    files: list[Path] = field(default_factory=list)
    """For a pack, empty means all of it."""
    home: Home | None = None
    manifest: Manifest | None = None


def holds_records(source: Sequence[Path]) -> bool:
    """Whether these files or folders are TFRecords, or a pack, complete or not."""
    return any(_folder_holds_records(path) if path.is_dir() else _belongs_to_records(path) for path in source)


def find_records(sources: Sequence[str], findings: Findings | None = None) -> list[Found]:
    groups: dict[Home | None, Found] = {}
    manifests: dict[Home, Manifest | None] = {}
    found: list[Found] = []
    for path in [path for source in sources for path in _expand(os.fspath(source), findings or Findings())]:
        if (whole := _pack_named_by(path)) is not None:
            found.append(Found([], whole, _manifest_at(whole)))
            continue
        home = None
        for candidate in (Home(path.parent, path.name), Home(path.parent)):
            if candidate not in manifests:
                manifests[candidate] = _manifest_at(candidate)
            if (manifest := manifests[candidate]) and any(shard.file == path.name for shard in manifest.shards):
                home = candidate
                break
        if home not in groups:
            found.append(groups.setdefault(home, Found([], home, manifests[home] if home else None)))
        groups[home].files.append(path)
    return found


def is_record_file(path: Path) -> bool:
    """By content, and by name for a file that is empty or damaged at its start."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(compression.START_BYTES)
    except OSError:
        start = b""
    return native.is_header(start) or compression.wraps_records(start) or bool(_RECORD_NAME.fullmatch(path.name))


def _belongs_to_records(path: Path) -> bool:
    if path.name.endswith((MANIFEST_NAME, MARKER_NAME)) or Home(path.parent, path.name).marker.exists():
        return True
    if not path.exists() and (shards := _counted_names(os.fspath(path))):
        return is_record_file(shards[0])
    return is_record_file(path)


def _folder_holds_records(folder: Path) -> bool:
    own = [folder / name for name in _list(folder)[0] if Path(name).suffix.lower() not in _OTHER_DATA]
    if Home(folder).manifest.exists() or any(map(_belongs_to_records, own[:_MOST_FILES_TRIED])):
        return True
    found = False
    for path in islice(_walk(folder), _MOST_FILES_TRIED):
        if path.suffix.lower() in _OTHER_DATA:
            return False
        found = found or path.is_dir() or _belongs_to_records(path)
    return found


def _list(folder: Path) -> tuple[list[str], list[str]]:
    """The visible files and folders, sorted."""
    try:
        with os.scandir(folder) as entries:
            visible = sorted(
                (entry.name, entry.is_dir()) for entry in entries if not entry.name.startswith((".", "__"))
            )
    except OSError as error:
        raise DataError(f"{folder}: cannot be read ({error.strerror})") from None
    return [name for name, is_dir in visible if not is_dir], [name for name, is_dir in visible if is_dir]


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    """Files, nearest first. A pack's folder is given whole."""
    files, folders = _list(folder)
    if MANIFEST_NAME in files or MARKER_NAME in files:
        yield folder
        return
    yield from (folder / name for name in files)
    if depth < _DEEPEST:
        for name in folders:
            yield from _walk(folder / name, depth + 1)


def _records_in(folder: Path, depth: int = 0) -> list[Path]:
    """The folder's own record files or, if it has none, its subfolders'."""
    files, folders = _list(folder)
    if MANIFEST_NAME in files or MARKER_NAME in files:
        return [folder]
    paths = [folder / name for name in files if Path(name).suffix.lower() not in _OTHER_DATA]
    if records := _records_among(paths):
        return records
    return [path for name in folders if depth < _DEEPEST for path in _records_in(folder / name, depth + 1)]


def _records_among(paths: Sequence[Path]) -> list[Path]:
    """A file that is numbered like the record files counts, so that damage at its start is reported."""
    sure = {path for path in paths if path.name.endswith(MARKER_NAME) or is_record_file(path)}
    families = {_NUMBER.sub("0", path.name) for path in sure}
    return [path for path in paths if path in sure or _NUMBER.sub("0", path.name) in families]


def _note_gaps(paths: Sequence[Path], findings: Findings) -> None:
    families: dict[tuple[str, str, str], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.fullmatch(os.fspath(path)):
            families.setdefault((match[1], match[3], match[4]), set()).add(int(match[2]))
    for (start, total, end), numbers in families.items():
        if len(numbers) < int(total):
            message = f"only {len(numbers)} of the {int(total)} are there; if that is meant, open them by a pattern"
            findings.note("missing shards", f"{start}-*-of-{total}{end}", "", message)


def _counted_names(source: str) -> list[Path]:
    if (match := _AT_COUNT.fullmatch(source)) is None or int(match[2]) > 1_000_000:
        return []
    count = int(match[2])
    width = max(5, len(str(count)))
    return [Path(f"{match[1]}-{number:0{width}}-of-{count:0{width}}{match[3] or ''}") for number in range(count)]


def _expand(source: str, findings: Findings) -> list[Path]:
    if "://" in source:
        raise UsageError(f"{source}: records are read from local files; download them first")
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if path.is_dir():
        paths = _records_in(path)
        _note_gaps(paths, findings)
    elif path.exists() or Home(path.parent, path.name).marker.exists():
        return [path]
    elif paths := _counted_names(os.fspath(path)):
        if missing := [shard for shard in paths if not shard.exists()]:
            raise MissingFileError(
                f"{source}: {len(missing)} of its {len(paths)} files are missing: {listed(missing, 3)}"
            )
    elif matches := [Path(name) for name in sorted(glob.glob(os.fspath(path), recursive=True))]:  # noqa: PTH207
        files = set(_records_among([match for match in matches if not match.is_dir()]))
        for match in matches:
            paths += _records_in(match) if match.is_dir() else [match] * (match in files)
        # A recursive pattern names a pack's folder and its shards.
        packs = {path for path in paths if path.is_dir()}
        paths = [path for path in dict.fromkeys(paths) if path.parent not in packs]
    else:
        _manifest_at(Home(path.parent))
        near = did_you_mean(path.name, _list(path.parent)[0]) if path.parent.is_dir() else ""
        raise MissingFileError(f"{source}: {'nothing matches' if glob.has_magic(source) else 'no such file'}{near}")
    if not paths:
        raise DataError(f"{source}: there is no TFRecord file here")
    return paths


def _pack_named_by(path: Path) -> Home | None:
    for name in (MANIFEST_NAME, MARKER_NAME):
        if path.name == name or path.name.endswith(f".{name}"):
            return Home(path.parent, path.name.removesuffix(name)[:-1] or None)
    return Home(path) if path.is_dir() else None


def _manifest_at(home: Home) -> Manifest | None:
    if home.marker.exists():
        raise DataError(
            f"{home.path}: the pack is incomplete, because it is still being written or its writer was stopped; "
            "run the same pack again"
        )
    return read_manifest(home.manifest) if home.manifest.exists() else None
