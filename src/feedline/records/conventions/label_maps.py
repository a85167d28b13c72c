"""The Object Detection API's label map, and TF-Slim's labels.txt."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from feedline import storage
from feedline.data.schema import Classes
from feedline.errors import DataError

FILE_NAME = "label_map.pbtxt"

_TOKEN = re.compile(r"""#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[{}<>]|[\w.+-]+""")
_HAS_ITEMS = re.compile(r"(?:^|\n)\s*item\s*:?\s*[{<]")
_NUMBERED_LINE = re.compile(r"^(\d+):(.+?)\s*$", re.MULTILINE)
_USUAL_FOLDERS = ("", "training", "annotations", "config", "data")
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class LabelMap:
    path: Path
    classes: Classes
    labels: dict[str, int]
    """By name and by display name."""
    keypoint_names: tuple[str, ...] = ()


def maps_beside(shards: Sequence[Path]) -> list[LabelMap]:
    """The distinct ones. Where a map is named for its records, as Roboflow's are, only those count."""
    folders = dict.fromkeys(shard.parent for shard in shards)
    paths = [path for folder in folders for path in (*sorted(folder.glob("*.pbtxt")), folder / "labels.txt")]
    own = {shard.with_name(f"{start}{FILE_NAME}") for shard in shards for start in (f"{shard.stem}_", f"{shard.name}.")}
    return _distinct([path for path in paths if path in own] or paths)


def maps_nearby(shard: Path) -> list[LabelMap]:
    """Those of the project that the records lie in. They may well be about other records."""
    root, found = shard.parent.parent, []
    for name in _USUAL_FOLDERS:
        with suppress(OSError, DataError):
            found += _distinct(sorted((root / name).glob("*.pbtxt")))
    return found


def _distinct(paths: Sequence[Path]) -> list[LabelMap]:
    visible = [path for path in paths if not path.name.startswith(".") and path.is_file()]
    return list({found.classes: found for found in map(read_label_map, visible[::-1]) if found}.values())[::-1]


def read_label_map(path: Path) -> LabelMap | None:
    """None for a file of another kind: a graph or a pipeline may also end in .pbtxt."""
    text = _decode(storage.read_bytes(path, _MOST_BYTES))
    if path.suffix == ".txt":
        items = [{"id": [number], "name": [name]} for number, name in _NUMBERED_LINE.findall(text)]
    else:
        items = _items(text) if _HAS_ITEMS.search(text) else []
    if not items:
        return None
    try:
        by_id = {int(item["id"][0]): item for item in items}
        names = {number: _name_of(item) for number, item in sorted(by_id.items())}
    except (KeyError, ValueError):
        raise DataError(f"{path}: every item of a label map needs a whole `id` and a `name`") from None
    if len(by_id) < len(items):
        raise DataError(f"{path}: two items of the label map have the same id")
    if path.suffix != ".txt" and names.get(0) == "background":
        del names[0]
    labels = {
        name: label
        for label, number in enumerate(names)
        for name in (*by_id[number].get("display_name", ()), *by_id[number].get("name", ()))
    }
    skeletons = {tuple(item["keypoints.label"]) for item in items if "keypoints.label" in item}
    keypoint_names = skeletons.pop() if len(skeletons) == 1 else ()
    return LabelMap(path, Classes(tuple(names.values()), tuple(names)), labels, keypoint_names)


def write_label_map(path: Path, names: Sequence[str], ids: Sequence[int], keypoint_names: Sequence[str]) -> None:
    points = "".join(f"  keypoints {{ id: {i} label: {_quoted(name)} }}\n" for i, name in enumerate(keypoint_names))
    items = [
        f"item {{\n  id: {id_}\n  name: {_quoted(name)}\n{points}}}\n" for name, id_ in zip(names, ids, strict=True)
    ]
    path.write_text("".join(items), "utf-8", "backslashreplace")


def _quoted(name: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda special: f"\\{ord(special[0]):03o}", name) + '"'


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes

        return str(from_bytes(content).best() or content.decode("cp1252", "replace"))


def _name_of(item: dict[str, list[str]]) -> str:
    # Open Images and COCO put a machine's id, such as /m/01g317, in `name`.
    is_readable = "name" in item and not item["name"][0].startswith("/m/")
    return item["name" if is_readable or "display_name" not in item else "display_name"][0]


def _items(text: str) -> list[dict[str, list[str]]]:
    """Each item's values by their path within it, as in "name" or "keypoints.label"."""
    items: list[dict[str, list[str]]] = []
    path: list[str] = []
    key = ""
    for token in _TOKEN.findall(text):
        if token[0] == "#":
            continue
        if token in "{<":
            items += [{}] if not path else []
            path, key = [*path, key], ""
        elif token in "}>":
            path, key = path[:-1], ""
        elif not key:
            key = token
        else:
            if path:
                items[-1].setdefault(".".join([*path[1:], key]), []).append(_unquoted(token))
            key = ""
    return items


def _unquoted(token: str) -> str:
    if token[0] not in "\"'":
        return token
    # Protobuf writes what is not ASCII as octal escapes of its UTF-8 bytes.
    escape = re.compile(rb"\\(?:([0-3]?[0-7]{1,2})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)

    def unescaped(match: re.Match[bytes]) -> bytes:
        if match[3]:
            return {b"n": b"\n", b"t": b"\t", b"r": b"\r"}.get(match[3], match[3])
        return bytes([int(match[1], 8) if match[1] else int(match[2], 16)])

    return escape.sub(unescaped, token[1:-1].encode()).decode(errors="replace")
