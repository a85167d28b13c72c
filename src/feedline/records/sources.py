"""From what the user names to record files: globs, `name@10`, folders, and the packs that files belong to."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path

from feedline import storage
from feedline._native import records as native
from feedline.data.findings import Findings
from feedline.errors import DataError, MissingFileError, UsageError, did_you_mean, listed, warn
from feedline.records import compression
from feedline.records.manifest import MANIFEST_NAME, MARKER_NAME, Home, Manifest, read_manifest, whole_copy
from feedline.records.places import RECORD_NAME, is_folder, look_ahead, matches_of, names_in, places_of
from feedline.records.shard import each_place
from feedline.stores import Location, Place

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

    files: list[Place] = field(default_factory=list)
    """For a pack, empty means all of it."""
    home: Home | None = None
    manifest: Manifest | None = None


def holds_records(source: Sequence[Place]) -> bool:
    """Whether these files or folders are TFRecords, or a pack, complete or not."""
    return any(_folder_holds_records(path) if is_folder(path) else _belongs_to_records(path) for path in source)


def find_records(sources: Sequence[str | Place], findings: Findings | None = None) -> list[Found]:
    groups: dict[Home | None, Found] = {}
    manifests: dict[Home, Manifest | None] = {}
    found: list[Found] = []
    shard_names: dict[Home, set[str]] = {}
    for path in [path for place in places_of(sources) for path in _expand(place, findings or Findings())]:
        if (copy := _copy_in_place_of(path)) is not None:
            found.append(Found([], copy, _manifest_at(copy)))
            continue
        if (whole := _pack_named_by(path)) is not None:
            found.append(Found([], whole, _manifest_at(whole)))
            continue
        home = None
        for candidate in (Home(path.parent, path.name), Home(path.parent)):
            if candidate not in manifests:
                manifests[candidate] = manifest = _manifest_at(candidate)
                shard_names[candidate] = {shard.file for shard in manifest.shards} if manifest else set()
            if path.name in shard_names[candidate]:
                home = candidate
                break
        if home not in groups:
            found.append(groups.setdefault(home, Found([], home, manifests[home] if home else None)))
        groups[home].files.append(path)
    return found


def is_record_file(path: Place) -> bool:
    """By content, and by name for a file that is empty or damaged at its start."""
    start = b""
    with suppress(DataError, PermissionError):
        if not path.is_file():
            return False
        if RECORD_NAME.fullmatch(path.name):
            return True
        start = storage.read_bytes(path, compression.START_BYTES)
    return native.is_header(start) or compression.wraps_records(start)


def _belongs_to_records(path: Place) -> bool:
    if path.name.endswith((MANIFEST_NAME, MARKER_NAME)) or Home(path.parent, path.name).marker.exists():
        return True
    if not path.exists() and (shards := _counted_names(path)):
        return is_record_file(shards[0])
    return is_record_file(path)


def _folder_holds_records(folder: Place) -> bool:
    own = [folder / name for name in names_in(folder)[0] if Path(name).suffix.lower() not in _OTHER_DATA]
    if Home(folder).manifest.exists() or any(map(_belongs_to_records, own[:_MOST_FILES_TRIED])):
        return True
    found = False
    for path in islice(_walk(folder), _MOST_FILES_TRIED):
        if path.suffix.lower() in _OTHER_DATA:
            return False
        found = found or path.is_dir() or _belongs_to_records(path)
    return found


def _walk(folder: Place, depth: int = 0) -> Iterator[Place]:
    """Files, nearest first. A pack's folder is given whole."""
    files, folders = names_in(folder)
    if MANIFEST_NAME in files or MARKER_NAME in files:
        yield folder
        return
    yield from (folder / name for name in files)
    if depth < _DEEPEST:
        for name in folders:
            yield from _walk(folder / name, depth + 1)


def _records_in(folder: Place, depth: int = 0) -> list[Place]:
    """The folder's own record files or, if it has none, its subfolders'."""
    files, folders = names_in(folder)
    if MANIFEST_NAME in files or MARKER_NAME in files:
        return [folder]
    paths = [folder / name for name in files if Path(name).suffix.lower() not in _OTHER_DATA]
    if records := _records_among(paths):
        return records
    return [path for name in folders if depth < _DEEPEST for path in _records_in(folder / name, depth + 1)]


def _records_among(paths: Sequence[Place]) -> list[Place]:
    """A file that is numbered like the record files counts, so that damage at its start is reported."""
    verdicts = each_place(lambda path: path.name.endswith(MARKER_NAME) or is_record_file(path), paths)
    sure = set(compress(paths, verdicts))
    families = {_NUMBER.sub("0", path.name) for path in sure}
    return [path for path in paths if path in sure or _NUMBER.sub("0", path.name) in families]


def _note_gaps(paths: Sequence[Place], findings: Findings) -> None:
    families: dict[tuple[str, str, str], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.fullmatch(str(path)):
            families.setdefault((match[1], match[3], match[4]), set()).add(int(match[2]))
    for (start, total, end), numbers in families.items():
        if len(numbers) < int(total):
            message = f"only {len(numbers)} of the {int(total)} are there; if that is meant, open them by a pattern"
            findings.note("missing shards", f"{start}-*-of-{total}{end}", "", message)


def _counted_names(path: Place) -> list[Place]:
    if (match := _AT_COUNT.fullmatch(path.name)) is None or int(match[2]) > 1_000_000:
        return []
    count, folder = int(match[2]), path.parent
    width = max(5, len(str(count)))
    return [folder / f"{match[1]}-{number:0{width}}-of-{count:0{width}}{match[3] or ''}" for number in range(count)]


def not_found(path: Place) -> MissingFileError:
    """Raises a better error where there is one: a store that refuses looks empty until it is asked outright."""
    _manifest_at(Home(path.parent))
    is_pattern = glob.has_magic(str(path))
    if isinstance(path, Location):
        if is_pattern and not path.can_list:
            raise UsageError(f"{path}: a web server cannot be listed; name the files in a list, or as in train@10")
        with suppress(MissingFileError):
            (path.parent.list if is_pattern else path.stat)()
    near = did_you_mean(path.name, names_in(path.parent)[0]) if path.parent.is_dir() else ""
    return MissingFileError(f"{path}: {'nothing matches' if is_pattern else 'no such file'}{near}")


def _expand(source: Place, findings: Findings) -> list[Place]:
    if is_folder(source):
        paths = _records_in(source)
        _note_gaps(paths, findings)
    elif source.exists() or Home(source.parent, source.name).marker.exists():
        return [source]
    elif paths := _counted_names(source):
        look_ahead(paths)
        if missing := [shard for shard in paths if not shard.exists()]:
            raise MissingFileError(
                f"{source}: {len(missing)} of its {len(paths)} files are missing: {listed(missing, 3)}"
            )
    elif matches := matches_of(source):
        files = set(_records_among([match for match in matches if not match.is_dir()]))
        for match in matches:
            paths += _records_in(match) if match.is_dir() else [match] * (match in files)
        # A recursive pattern names a pack's folder and its shards.
        packs = {path for path in paths if path.is_dir()}
        paths = [path for path in dict.fromkeys(paths) if path.parent not in packs]
    else:
        raise not_found(source)
    if not paths:
        raise DataError(f"{source}: there is no TFRecord file here")
    return paths


def _pack_named_by(path: Place) -> Home | None:
    for name in (MANIFEST_NAME, MARKER_NAME):
        if path.name == name or path.name.endswith(f".{name}"):
            return Home(path.parent, path.name.removesuffix(name)[:-1] or None)
    return Home(path) if is_folder(path) else None


def _copy_in_place_of(path: Place) -> Home | None:
    home = _pack_named_by(path) or Home(path.parent, path.name)
    if home.marker.exists() and (copy := whole_copy(home)) is not None:
        warn(
            f"{home.path}: its writer is moving a new pack in, or was stopped while it did; feedline reads the whole "
            f"copy in {copy.folder}, but other programs may find a mix of old and new files; run the same pack again",
            UserWarning,
        )
        return copy
    return None


def _manifest_at(home: Home) -> Manifest | None:
    if home.marker.exists():
        raise DataError(
            f"{home.path}: the pack is incomplete, because it is still being written or its writer was stopped; "
            "run the same pack again"
        )
    return read_manifest(home.manifest) if home.manifest.exists() else None
