"""Telling datasets, samples and batches apart, and making a Scene of each picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import PIL.Image

from feedline.data.arrays import Array, is_tensor
from feedline.data.dataset import Dataset
from feedline.data.image import Image
from feedline.data.masks import Mask
from feedline.errors import UsageError, listed
from feedline.preview.scene import Scene, numbers_of, pixels_of

ClassNames = Sequence[str] | Mapping[str, int] | None

_PICTURE_KEYS = ("image", "images", "img", "pixel_values")
_LABEL_MAP_KEYS = ("segmentation", "mask")


def scenes_of(data: Any, count: int, classes: ClassNames) -> Iterator[Scene]:
    if isinstance(classes, str):
        raise UsageError("`classes` is a list of names, or a mapping from name to label")
    for picture, target, source in islice(_entries(data, count), count):
        yield _scene(picture, target, source, classes)


def _entries(data: Any, count: int) -> Iterable[tuple[Any, Mapping[str, Any], Any]]:
    """Each picture, its fields, and the object whose attributes say what the fields mean."""
    if isinstance(data, Dataset):
        return map(_sample_entry, data.take(count))
    if isinstance(data, Mapping):
        pictures = data[_picture_key(data)]
        is_batch = _is_stack(pictures) and not isinstance(pictures[0], Image)
        return _keyed_batch_entries(data) if is_batch else [_sample_entry(data)]
    if isinstance(data, tuple | list) and len(data) == 2:
        if _is_stack(data[0]) and not (isinstance(data, list) and isinstance(data[0], tuple)):
            return _paired_batch_entries(*data)
        if _is_picture(data[0]) and not _is_picture(data[1]):
            return [_sample_entry(data)]
    if _is_picture(data):
        return [_sample_entry(data)]
    if hasattr(data, "__len__") and hasattr(data, "__getitem__") and not isinstance(data, str | bytes):
        return (_sample_entry(data[index]) for index in range(len(data)))
    hint = "open the files with fl.open first" if not hasattr(data, "batch_size") else "pass next(iter(loader))"
    raise UsageError(f"show takes a dataset, samples or a batch, not {type(data).__name__}; {hint}")


def _dimensions(value: Any) -> int:
    return int(value.ndim) if isinstance(value, np.ndarray) or is_tensor(value) else 0


def _is_picture(value: Any) -> bool:
    return isinstance(value, Image | PIL.Image.Image) or _dimensions(value) == 3


def _is_stack(value: Any) -> bool:
    return _dimensions(value) == 4 or (isinstance(value, tuple | list) and bool(value) and all(map(_is_picture, value)))


def _picture_key(fields: Mapping[str, Any]) -> str:
    for key in _PICTURE_KEYS:
        if key in fields and (_is_picture(fields[key]) or _is_stack(fields[key]) or _dimensions(fields[key]) == 2):
            return key
    for key, value in fields.items():
        if isinstance(value[0] if isinstance(value, list) and value else value, Image | PIL.Image.Image):
            return key
    raise UsageError(f"there is no picture to show among the fields {listed(fields, 20)}")


def _sample_entry(sample: Any) -> tuple[Any, Mapping[str, Any], Any]:
    if isinstance(sample, Mapping):
        picture = sample[_picture_key(sample)]
        # Of a sequence of frames, the first stands for all.
        return picture[0] if _is_stack(picture) else picture, sample, sample
    if _is_picture(sample):
        return sample, {}, None
    if isinstance(sample, tuple | list) and len(sample) >= 2 and _is_picture(sample[0]):
        return sample[0], _fields_of(sample[1]), sample[1]
    raise UsageError(f"a sample to show is a dict, a picture or (picture, target), not {sample!r:.60}")


def _fields_of(target: Any) -> Mapping[str, Any]:
    if isinstance(target, Mapping):
        return target
    if _dimensions(target) == 2 or isinstance(target, Mask | PIL.Image.Image):
        return {_LABEL_MAP_KEYS[0]: target}
    return {"label": target} if _dimensions(target) == 1 or np.ndim(target) == 0 else {}


def _paired_batch_entries(pictures: Any, targets: Any) -> Iterator[tuple[Any, Mapping[str, Any], Any]]:
    if isinstance(targets, Mapping):
        yield from _keyed_batch_entries({**targets, "image": pictures})
        return
    if not hasattr(targets, "__len__") or len(targets) != len(pictures):
        raise UsageError(f"a batch of {len(pictures)} pictures needs as many targets, not {targets!r:.60}")
    for picture, target in zip(pictures, targets, strict=True):
        yield picture, _fields_of(target), target


def _keyed_batch_entries(batch: Mapping[str, Any]) -> Iterator[tuple[Any, Mapping[str, Any], Any]]:
    pictures = batch[_picture_key(batch)]
    for row, picture in enumerate(pictures):
        if "batch_idx" in batch:  # Ultralytics: the objects of all pictures in one table
            chosen = numbers_of(batch["batch_idx"]).reshape(-1) == row
            labels, boxes = numbers_of(batch["cls"])[chosen], numbers_of(batch["bboxes"])[chosen]
            yield picture, {"class_labels": labels, "boxes": boxes}, batch
        elif len(batch.get("labels", ())) and isinstance(target := batch["labels"][row], Mapping):  # DETR
            yield picture, target, target if hasattr(target, "schema") else batch
        else:
            columns = {key: column for key, column in batch.items() if hasattr(column, "__len__")}
            yield picture, {key: column[row] for key, column in columns.items() if len(column) == len(pictures)}, batch


def _scene(picture: Any, fields: Mapping[str, Any], source: Any, classes: ClassNames) -> Scene:
    pixels = pixels_of(picture, getattr(source, "normalization", None))
    names = _names(classes, source)
    boxes = _boxes(fields, pixels)
    labels = fields.get("labels", fields.get("class_labels"))
    if labels is not None and len(boxes):
        labels, names = _numbered(labels, names, getattr(source, "label_offset", 0) or 0)
        if len(labels) != len(boxes):
            raise UsageError(f"a sample with {len(boxes)} boxes has {len(labels)} labels")
    maps = [numbers_of(fields[key]) for key in _LABEL_MAP_KEYS if fields.get(key) is not None]
    return Scene(
        pixels,
        _caption(fields, names, pixels),
        boxes,
        labels if len(boxes) else None,
        names,
        _notes(fields),
        fields.get("masks", ()),
        _keypoints(fields),
        next((values for values in maps if values.shape == pixels.shape[:2]), None),
    )


def _names(classes: ClassNames, source: Any) -> dict[int, str]:
    if isinstance(classes, Mapping):
        return {label: name for name, label in classes.items()}
    if classes is None:
        known = getattr(getattr(source, "schema", None), "classes", None)
        classes = () if known is None else known.names
    return dict(enumerate(classes))


def _numbered(labels: Any, names: dict[int, str], offset: int) -> tuple[Array, dict[int, str]]:
    """The dataset's own labels, so that a class has one colour before and after collation."""
    values = numbers_of(labels).reshape(-1)
    if values.dtype.kind in "biuf":
        return values.astype(np.int64) - offset, names
    numbers = {name: label for label, name in names.items()}
    for text in map(str, values):
        numbers.setdefault(text, sum(text.encode(errors="replace")) * 31 + len(text))
    return np.array([numbers[str(text)] for text in values]), {label: name for name, label in numbers.items()}


def _boxes(fields: Mapping[str, Any], pixels: Array) -> Array:
    given = fields.get("boxes", ())
    boxes = numbers_of(given).astype(np.float64)
    if boxes.size and boxes.shape[1:] != (4,):
        raise UsageError(f"boxes to show have the shape [N,4], not {list(boxes.shape)}")
    start, extent = np.hsplit(boxes.reshape(-1, 4), 2)
    form = getattr(getattr(given, "format", None), "name", "XYXY")  # torchvision's BoundingBoxes state theirs
    if "class_labels" in fields:  # DETR and YOLO: shares of the picture
        form, start, extent = "CXCYWH", start * pixels.shape[1::-1], extent * pixels.shape[1::-1]
    if form == "CXCYWH":
        start = start - extent / 2
    return np.hstack([start, extent if form == "XYXY" else start + extent])


def _keypoints(fields: Mapping[str, Any]) -> Array | None:
    points = numbers_of(fields.get("keypoints", ()))
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        return None
    return points if points.shape[2] == 3 else np.dstack([points, np.full(points.shape[:2], 2)])


def _notes(fields: Mapping[str, Any]) -> dict[int, str]:
    if "scores" in fields:
        return {row: f"{score:.2f}" for row, score in enumerate(numbers_of(fields["scores"]).tolist())}
    return dict.fromkeys(np.flatnonzero(numbers_of(fields.get("iscrowd", ()))).tolist(), "(crowd)")


def _caption(fields: Mapping[str, Any], names: Mapping[int, str], pixels: Array) -> str:
    parts = []
    if (label := fields.get("label")) is not None:
        parts.append(_describe_label(numbers_of(label), names))
    if isinstance(fields.get("name"), str):
        parts.append(fields["name"])
    elif "image_id" in fields:
        parts.append(f"id {listed(numbers_of(fields['image_id']).reshape(-1))}")
    parts.append(f"{pixels.shape[1]}x{pixels.shape[0]}")
    parts.extend(fields["captions"][:1] if isinstance(fields.get("captions"), list) else ())
    return "  ".join(map(str, parts))


def _describe_label(label: Array, names: Mapping[int, str]) -> str:
    if label.ndim == 1 and label.dtype.kind == "f" and len(label) > 1:  # a share for each class
        largest = [index for index in np.argsort(-label)[:2].tolist() if label[index] > 0]
        return " + ".join(f"{names.get(index, index)} {label[index]:.2f}" for index in largest)
    return listed(names.get(value, value) for value in label.reshape(-1).tolist())
