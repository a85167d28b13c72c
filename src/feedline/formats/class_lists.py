"""Class names, from the `classes` argument or from the files that tools keep them in."""

import json
import operator
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.data.schema import Classes
from feedline.errors import DataError, UsageError
from feedline.formats.text_files import Texts

_LABEL_MAP_TOKEN = re.compile(r"""#.*|([{}])|(\w+)\s*:\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|(-?\d+))""")
_ID_THEN_NAME = re.compile(r"(?P<id>\d+)\s*[\s,;:=]\s*(?P<name>\S.*)")
_NAME_THEN_ID = re.compile(r"(?P<name>.*?\S)\s*[\t,;:=]\s*(?P<id>\d+)")


@dataclass(frozen=True)
class ClassList:
    names: tuple[str, ...]
    ids: tuple[int, ...] | None = None
    """None for a plain list, which fixes the order alone."""

    def by_id(self) -> dict[int, str]:
        return dict(zip(self.ids or range(len(self.names)), self.names, strict=True))

    def for_source(self, source: Mapping[int, str] | None) -> Classes:
        """A plain list keeps the ids of a source that has ids of its own, so that exports still match that source."""
        if self.ids is not None:
            return Classes(self.names, self.ids)
        if source is None or sorted(source) == list(range(len(source))):
            return Classes.numbered(self.names)
        ids = {name: number for number, name in source.items()}
        unused = iter(range(max(source) + 1, max(source) + 1 + len(self.names)))
        return Classes(self.names, tuple(ids[name] if name in ids else next(unused) for name in self.names))


def parse_classes(given: Any, texts: Texts | None = None) -> ClassList:
    if isinstance(given, str | os.PathLike):
        if not Path(given).is_file():
            raise UsageError(f'`classes` is a list, a mapping of names to ids or a file; "{given}" is not a file')
        return read_classes(Path(given), texts)
    try:
        return class_list_of(given)
    except (TypeError, ValueError) as error:
        raise UsageError(f"`classes` is a list, a mapping of names to ids or a file: {error}") from None


def read_classes(path: Path, texts: Texts | None = None) -> ClassList:
    """One name a line, JSON, YAML with `names`, or a label map of the Object Detection API."""
    text = (texts or Texts()).read(path)
    try:
        return class_list_of(_parse(text, path.suffix.lower()))
    except (TypeError, ValueError, KeyError) as error:
        raise DataError(f"{path}: not a list of classes ({error})") from None


def class_list_of(given: Any) -> ClassList:
    if isinstance(given, set | frozenset) or not isinstance(given, Iterable) or isinstance(given, str):
        raise TypeError(f"a {type(given).__name__} has no order of names")
    ids = None
    if isinstance(given, Mapping):
        by_id = all(isinstance(name, str) and str(number).isdigit() for number, name in given.items())
        pairs = sorted((int(key), value) if by_id else (operator.index(value), key) for key, value in given.items())
        ids, given = tuple(number for number, _ in pairs), [name for _, name in pairs]
    names = tuple(given)
    if not names:
        raise ValueError("it names no class")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{name!r} is not a name")
    for what, values in (("name", names), ("id", ids or ())):
        for value, count in Counter[str | int](values).most_common(1):
            if count > 1:
                raise ValueError(f'the {what} "{value}" is there {count} times')
    return ClassList(tuple(map(str, names)), ids)


def parse_yaml(text: str) -> Any:
    """Every scalar stays text, so that classes called `no` or `007` keep their names."""
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError("not valid YAML: " + " ".join(str(error).split())) from None


def _parse(text: str, suffix: str) -> Any:
    if re.search(r"^\s*item\s*:?\s*\{", text, re.MULTILINE):
        return _parse_label_map(text)
    if suffix in (".yaml", ".yml"):
        content = parse_yaml(text)
        content = content.get("names", content) if isinstance(content, dict) else content
        if isinstance(content, dict) and not all(key.isdigit() for key in content):
            return {name: int(number) for name, number in content.items()}
        return content
    if suffix == ".json" or text.lstrip().startswith(("[", "{")):
        content = json.loads(text)
        if isinstance(content, dict) and isinstance(content.get("categories"), list):
            return {category["id"]: category["name"] for category in content["categories"]}
        return content
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("# ")]
    if text.startswith("# label:color"):
        return [line.partition(":")[0] for line in lines]
    if len(lines) == 1 and re.search(r"[,;]", lines[0]) and not _NAME_THEN_ID.fullmatch(lines[0]):
        return [name for part in re.split(r"[,;]", lines[0]) if (name := part.strip(" \t\"'"))]
    for pattern in (_ID_THEN_NAME, _NAME_THEN_ID):
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        numbered = {int(match["id"]): match["name"] for match in matches}
        # "30 km/h" and "1 cent" are names, so numbers are ids only when they count from the start, with few gaps.
        is_marked = all(re.search(r"[\t,;:=]", line) for line in lines)
        if len(numbered) == len(lines) > 1 and min(numbered) <= 1 and (is_marked or max(numbered) < 1.5 * len(lines)):
            return numbered
    return lines


def _parse_label_map(text: str) -> dict[int, str]:
    items: list[dict[str, str]] = []
    depth = 0
    for brace, key, *values in _LABEL_MAP_TOKEN.findall(text):
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if brace == "{" and depth == 1:
            items.append({})
        elif key and depth == 1:
            items[-1][key] = re.sub(r"""\\(["'\\])""", r"\1", "".join(values))
    # Where `name` is a machine's id, such as /m/01g317, the readable one is `display_name`.
    return {
        int(item["id"]): item["display_name" if item.get("name", "/")[:1] == "/" and "display_name" in item else "name"]
        for item in items
    }
