"""Well-known sets of keys, which become samples with `image`, `boxes` and `labels`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from feedline.data.schema import BOXES, DETECTION_FIELDS, IMAGE, Field, Schema
from feedline.records.inference import Overrides, check_overrides, reader_for
from feedline.records.readers import Position, Reader
from feedline.records.survey import Facts
from feedline.records.table import Table


@dataclass(frozen=True)
class Choices:
    overrides: Overrides
    images: Path | None
    box_format: str | None
    exif: str


def interpret(table: Table, facts: Mapping[str, Facts], choices: Choices) -> tuple[dict[str, Reader], Schema]:
    check_overrides(choices.overrides, facts)
    rest = dict(facts)
    readers: dict[str, Reader] = {}
    if "image/encoded" in rest and "image/bbox" in rest:
        known = {"image": ("image/encoded", IMAGE), "name": ("image/name", Field("text"))}
        known |= {"boxes": ("image/bbox", BOXES), "labels": ("image/label", DETECTION_FIELDS["labels"])}
        for name, (key, field) in known.items():
            if name == "boxes" and "image_id" not in rest:
                readers["image_id"] = Position()
            if key in rest:
                readers[name] = reader_for(name, rest.pop(key), field)
    return readers | {name: reader_for(name, rest[name], choices.overrides.get(name)) for name in rest}, Schema({})
