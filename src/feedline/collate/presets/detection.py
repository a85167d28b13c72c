"""Collates that give (images, targets)."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feedline.collate.base import StagedCollate
from feedline.collate.presets.boxes import check_corners, without_empty_boxes
from feedline.collate.presets.gathering import gather_detection
from feedline.collate.presets.targets import Target
from feedline.data import affine
from feedline.data.arrays import Array
from feedline.data.batch import Batch, Column
from feedline.data.context import Context
from feedline.data.ragged import Ragged
from feedline.data.schema import BOXES, DETECTION_FIELDS, IMAGE, Schema
from feedline.errors import DataError, UsageError, did_you_mean, listed
from feedline.render.cpu import Rendering
from feedline.transforms.base import Transform
from feedline.transforms.normalizing import Normalize

_Planned = tuple[Batch, Rendering]
_Rendered = tuple[Batch, Array | list[Array]]


class Detection(StagedCollate[_Planned, _Rendered]):
    """`(images, targets)`: a list of [C,H,W] pictures, or with `stack` one [B,C,H,W], and one dict a picture.

    A target has `boxes` float32 [N,4], `labels` int64 [N], `image_id` int64 [1], `area` float32 [N], `iscrowd`
    int64 [N], and the sample's other numbers.
    """

    def __init__(
        self, stack: bool = False, *, transforms: Iterable[Transform] = (), dtype: Any = "float32", to: str = "torch"
    ) -> None:
        super().__init__(transforms, dtype, to)
        if not isinstance(stack, bool):
            raise UsageError(f"stack is True or False, not {stack!r}; give transforms as transforms=[...]")
        self._stack = stack

    def _gather(self, samples: Sequence[Any]) -> Batch:
        batch = gather_detection(samples)
        return batch.select(self._fields(batch.schema))

    def _fields(self, schema: Schema) -> list[str]:
        for name, wanted in (("image", IMAGE), ("boxes", BOXES)):
            if schema.get(name) != wanted:
                found = f"it is {schema[name]}" if name in schema else f"the fields are {listed(schema, 20)}"
                hint = "" if name in schema else did_you_mean(name, schema)
                raise UsageError(f'{type(self).__name__} needs the field "{name}" as {wanted}, but {found}{hint}')
        # Text is left out, so that every value of a target can move to a device.
        return [name for name, field in schema.items() if name == "image" or field.is_number]

    def _plan(self, batch: Batch, context: Context) -> _Planned:
        check_corners(batch)
        batch = _with_standard_fields(self._transformed(batch, context))
        if self._stack:
            _check_one_size(batch)
        return batch, Rendering(batch["image"], self._dtype, stacked=self._stack)

    def _render(self, planned: _Planned) -> _Rendered:
        batch, rendering = planned
        return batch, rendering.run()

    def _finish(self, rendered: _Rendered) -> tuple[Any, list[Target]]:
        batch, pixels = rendered
        images = [self._deliver(image) for image in pixels] if isinstance(pixels, list) else self._deliver(pixels)
        columns = {name: self._per_sample(name, column) for name, column in batch.columns.items() if name != "image"}
        targets = [Target(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        shared = batch.schema, self._offset_for(batch.schema), batch["image"].normalization
        for target in targets:
            target.schema, target.label_offset, target.normalization = shared
        return images, targets

    def _per_sample(self, name: str, column: Column) -> list[Any]:
        if isinstance(column, Ragged):
            rows = column.to_list()
        elif name == "image_id":
            rows = list(column.reshape(len(column), -1))
        else:
            rows = [column[row] if column.dtype == object else column[row, ...] for row in range(len(column))]
        return [self._deliver(row) for row in rows]

    def _offset_for(self, schema: Schema) -> int:
        return 0


class Torchvision(Detection):
    """What torchvision's detectors take. Their label 0 is the background, so build them with one class more.

    `label_offset` is added to every label. None adds 1 for a dataset with `.classes`, whose labels count from 0; other
    data must say 1, or 0 if its labels already leave 0 free. `image_id` is an int.
    """

    def __init__(
        self,
        label_offset: int | None = None,
        *,
        transforms: Iterable[Transform] = (),
        dtype: Any = "float32",
        to: str = "torch",
    ) -> None:
        super().__init__(transforms=transforms, dtype=dtype, to=to)
        if label_offset not in (None, 0, 1):
            raise UsageError(f"label_offset is 0, 1 or None, not {label_offset!r}")
        if any(isinstance(transform, Normalize) for transform in self._transforms):
            raise UsageError("torchvision's detectors normalise their input themselves; leave T.Normalize out")
        self._label_offset = label_offset

    def _plan(self, batch: Batch, context: Context) -> _Planned:
        if batch.schema.get("labels") != DETECTION_FIELDS["labels"]:
            raise UsageError(f'Torchvision needs the field "labels", one integer a box, but has {batch.schema}')
        offset = self._offset_for(batch.schema)
        check_corners(batch)
        batch, rendering = super()._plan(without_empty_boxes(batch), context)
        labels: Ragged = batch["labels"]
        shifted = labels.values + offset
        if shifted.min(initial=1) < 1:
            first = int(shifted.argmin())
            raise DataError(
                f"{batch.where(int(labels.offsets.searchsorted(first, 'right')) - 1)}: label {labels.values[first]} "
                f"with label_offset={offset} is no class to torchvision, whose 0 is the background; "
                "if the labels count from 0, pass label_offset=1"
            )
        return batch.with_column("labels", Ragged(shifted, labels.offsets)), rendering

    def _per_sample(self, name: str, column: Column) -> list[Any]:
        if name == "image_id":
            return [int(value.item()) for value in column]
        return super()._per_sample(name, column)

    def _offset_for(self, schema: Schema) -> int:
        if self._label_offset is None and schema.classes is None:
            raise UsageError(
                "torchvision's detectors take label 0 as the background, and this data names no classes; pass "
                "label_offset=1 if its labels count from 0, or label_offset=0 if they count from 1"
            )
        return 1 if self._label_offset is None else self._label_offset


def _with_standard_fields(batch: Batch) -> Batch:
    boxes: Ragged = batch["boxes"]
    if "area" not in batch:
        batch = batch.with_column(
            "area", Ragged(affine.box_areas(boxes.values), boxes.offsets), DETECTION_FIELDS["area"]
        )
    if "iscrowd" not in batch:
        no_crowds = Ragged(np.zeros(len(boxes.values), np.int64), boxes.offsets)
        batch = batch.with_column("iscrowd", no_crowds, DETECTION_FIELDS["iscrowd"])
    return batch


def _check_one_size(batch: Batch) -> None:
    sizes = batch["image"].sizes
    differs = (sizes != sizes[0]).any(axis=1)
    if differs.any():
        other = int(differs.argmax())
        raise UsageError(
            f"stack=True needs pictures of one size, but {batch.where(0)} is {sizes[0, 1]}x{sizes[0, 0]} and "
            f"{batch.where(other)} is {sizes[other, 1]}x{sizes[other, 0]}; add T.Letterbox or T.Resize((height, width))"
        )
