"""From annotations as stated to a dataset: the steps that are the same for every format."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from feedline.data.arrays import Array, Indices, offsets_of
from feedline.data.batch import Column
from feedline.data.dataset import Dataset
from feedline.data.ragged import Ragged
from feedline.data.schema import DETECTION_FIELDS, IMAGE, Classes, Field, Schema
from feedline.data.views import not_in_class_list
from feedline.errors import DataError
from feedline.formats import frames
from feedline.formats.annotations import Annotations, Request
from feedline.formats.dataset import AnnotatedPictures
from feedline.formats.picture_files import PictureFiles, inspect_pictures
from feedline.formats.picture_search import find_pictures
from feedline.formats.tree import match_split

Place: TypeAlias = Callable[[int], tuple[str, str]]


def assemble(annotations: Annotations, request: Request) -> Dataset:
    """The samples of the wanted split alone, since only their pictures need to be there."""
    rows, pictures = _with_pictures(annotations, _wanted_rows(annotations, request.split), request)
    entries = [annotations.entries[row] for row in rows.tolist()]
    positions = np.full(len(annotations.entries), -1)
    positions[rows] = np.arange(len(rows))
    classes = _classes_of(annotations, request)
    fields = {"image": IMAGE, "name": Field("text"), "image_id": Field("int64")}
    columns: dict[str, Column] = {
        "name": pictures.names,
        "image_id": np.array([entry.image_id for entry in entries], np.int64),
    }
    if (objects := annotations.objects) is not None:
        owners = positions[objects.owners]
        order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]

        def place(item: int) -> tuple[str, str]:
            entry = entries[owners[order[item]]]
            return entry.file, ", ".join(filter(None, (entry.place, f"{objects.unit} {objects.numbers[order[item]]}")))

        labels = _labels(objects.columns["labels"][order], annotations, classes, place, request)
        order, labels = order[labels >= 0], labels[labels >= 0]
        counts = np.bincount(owners[order], minlength=len(rows))
        values = {name: column[order] for name, column in objects.columns.items()} | {"labels": labels}
        on_stored = frames.drawn_on_stored(entries, pictures.headers, request, drawn=counts > 0)
        values["boxes"] = _corners(values["boxes"], request.box_format or annotations.box_format)
        maps = frames.maps_to_upright(pictures.headers, on_stored, normalized=annotations.normalized)
        moved = np.flatnonzero(on_stored[owners[order]] | annotations.normalized)
        values["boxes"][moved] = frames.map_boxes(values["boxes"][moved], maps[owners[order[moved]]])
        values["boxes"] = values["boxes"].astype(np.float32)
        offsets = offsets_of(counts)
        for name, column in values.items():
            fields[name], columns[name] = DETECTION_FIELDS[name], Ragged(column, offsets)
    splits = {name: _kept(members, positions) for name, members in annotations.splits.items()}
    return AnnotatedPictures(Schema(fields, classes), columns, pictures, splits)


def _wanted_rows(annotations: Annotations, split: str | None) -> Indices:
    if split is None:
        return np.arange(len(annotations.entries))
    return np.unique(np.array(annotations.splits.get(match_split(split, annotations.splits), []), np.int64))


def _kept(members: Sequence[int], positions: Indices) -> Indices:
    rows = np.unique(positions[np.array(members, np.int64)])
    return np.asarray(rows[rows >= 0])


def _with_pictures(annotations: Annotations, rows: Indices, request: Request) -> tuple[Indices, PictureFiles]:
    paths = find_pictures([annotations.entries[row] for row in rows.tolist()], request)
    pictures = inspect_pictures([path for path in paths if path is not None], request.findings)
    readable = pictures.headers[:, 0] > 0
    return rows[np.array([path is not None for path in paths], bool)][readable], pictures[readable]


def _classes_of(annotations: Annotations, request: Request) -> Classes | None:
    names = annotations.names
    if request.classes is not None:
        return request.classes.for_source(names if annotations.has_class_ids else None)
    if names is None:
        return None
    if annotations.has_class_ids:
        return Classes(tuple(names[number] for number in sorted(names)), tuple(sorted(names)))
    return Classes.numbered(sorted(set(names.values())))


def _labels(
    stored: Indices, annotations: Annotations, classes: Classes | None, place: Place, request: Request
) -> Indices:
    """Indexes into the classes; -1 for what was left out."""
    if classes is None:
        return stored
    names = annotations.names
    if names is None or (annotations.has_class_ids and request.classes is None):
        known = {number: label for label, number in enumerate(classes.ids)}
    else:
        by_name = {name: label for label, name in enumerate(classes.names)}
        known = {number: by_name[name] for number, name in names.items() if name in by_name}
    distinct, positions = np.unique(stored, return_inverse=True)
    labels = np.array([known.get(number, -1) for number in distinct.tolist()], np.int64)[positions]
    causes: dict[int, str] = {}
    for item in np.flatnonzero(labels < 0).tolist():
        number = int(stored[item])
        if number not in causes:
            name = names.get(number) if names else None
            causes[number] = (
                f"class id {number} has no name" if name is None else not_in_class_list(name, classes.names)
            )
        request.findings.fault("unknown class", *place(item), causes[number], loses="the object")
    return np.asarray(labels)


def _corners(boxes: Array, box_format: str) -> Array:
    first, second = boxes[:, :2], boxes[:, 2:]
    match box_format:
        case "xywh":
            return np.hstack([first, first + second])
        case "cxcywh":
            return np.hstack([first - second / 2, first + second / 2])
        case "yxyx":
            return boxes[:, [1, 0, 3, 2]]
        case "xyxy":
            return boxes
    raise DataError(f'box_format is "xyxy", "xywh", "cxcywh" or "yxyx", not {box_format!r}')
