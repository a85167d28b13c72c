"""YOLO files, as Ultralytics reads them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.data.arrays import Array, Indices
from feedline.data.findings import Findings
from feedline.data.schema import Schema
from feedline.errors import UsageError
from feedline.exporting.coco import keypoint_names
from feedline.exporting.items import Categories, Item
from feedline.exporting.outlines import single_outline
from feedline.formats.drawn_shapes import rectangle
from feedline.formats.tree import usual_split_name

_MOST_CLASSES = 1 << 20
_DECIMALS = 9
# In pixels: how far a polygon's extent may be from its box before that is reported.
_BOX_TOLERANCE = 1.01
_SETTINGS = ("path", "names", "nc", "kpt_shape", "kpt_names", "flip_idx", "download", "channels")


class YoloWriter:
    """data.yaml, images/SPLIT/ and labels/SPLIT/. Rows hold keypoints if there are any, else masks, else boxes."""

    def __init__(
        self, root: Path, schema: Schema, fields: Sequence[str], categories: Categories, findings: Findings
    ) -> None:
        if categories and not 0 <= min(categories) <= max(categories) < _MOST_CLASSES:
            raise UsageError(f"YOLO counts classes from 0, not {min(categories)} to {max(categories)}; pass `classes`")
        self.fields: tuple[str, ...] = tuple(name for name in ("keypoints", "masks") if name in fields)[:1]
        self._root, self._schema, self._categories, self._findings = root, schema, categories, findings
        self._splits: list[str] = []

    def picture_folder(self, split: str | None) -> Path:
        self._splits.append(split or "train")
        (self._root / "labels" / self._splits[-1]).mkdir(parents=True, exist_ok=True)
        return self._root / "images" / self._splits[-1]

    def add(self, item: Item, split: str | None) -> None:
        lines = []
        for row, label in enumerate(item.labels):
            texts = (np.format_float_positional(value, _DECIMALS, trim="-") for value in self._numbers(item, row))
            lines.append(f"{label} {' '.join(texts)}\n")
        (self._root / "labels" / (split or "train") / f"{item.name.rpartition('.')[0]}.txt").write_text("".join(lines))

    def finish(self, splits: Mapping[str, Indices]) -> None:
        import yaml

        settings: dict[str, Any] = {}
        for split in self._splits:
            key = usual_split_name(split)
            key = "train" if key == "trainval" and "train" not in map(usual_split_name, self._splits) else key
            settings[f"{split}_" if key in (*settings, *_SETTINGS) else key] = f"images/{split}"
        if self.fields == ("keypoints",):
            settings["kpt_shape"] = [len(keypoint_names(self._schema)), self._schema["keypoints"].shape[2]]
            if self._schema.keypoints is not None and self._schema.keypoints.flip is not None:
                settings["flip_idx"] = list(self._schema.keypoints.flip)
        labels = range(max(self._categories, default=-1) + 1)
        settings["names"] = {label: self._categories.get(label, (label, str(label)))[1] for label in labels}
        (self._root / "data.yaml").write_text(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), "utf-8")

    def _numbers(self, item: Item, row: int) -> Array:
        size = np.array([item.width, item.height])
        corners = item.boxes[row].astype(np.float64).reshape(2, 2)
        if self.fields == ("masks",):
            numbers = self._outline(item, row, corners) / size
        else:
            numbers = np.array([corners.mean(axis=0), corners[1] - corners[0]]) / size
        if numbers.min() < -0.01 or numbers.max() > 1.01:
            message = "it is written as it is, and Ultralytics discards pictures that have such an object"
            self._findings.note("object beyond its picture", item.origin, f"object {row + 1}", message)
        if self.fields != ("keypoints",):
            return np.asarray(numbers.ravel())
        points = item.others["keypoints"][row].astype(np.float64)
        points[:, :2] /= size
        return np.concatenate([numbers.ravel(), points.ravel()])

    def _outline(self, item: Item, row: int, corners: Array) -> Array:
        outline, place = single_outline(item.others["masks"][row]), f"object {row + 1}"
        if outline is None:
            self._findings.note("empty mask", item.origin, place, "its box is written as its outline")
            return rectangle(corners.ravel().tolist())
        if (shift := np.abs([outline.min(axis=0), outline.max(axis=0)] - corners).max()) > _BOX_TOLERANCE:
            message = (
                f'a row with an outline has no box, and this one moves by {shift:.1f} pixels; task="detect" keeps it'
            )
            self._findings.note("box taken from the mask", item.origin, place, message)
        return outline.astype(np.float64)
