"""Refusing boxes that would train a model on nonsense."""

import numpy as np

from feedline.data.batch import Batch
from feedline.errors import DataError, warn


def check_corners(batch: Batch) -> None:
    """Before any transform, which would turn an inverted box into a plausible one."""
    boxes = batch["boxes"].values
    valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    if not valid.all():
        first = int(valid.argmin())
        cause = "is not made of finite numbers"
        if np.isfinite(boxes[first]).all():
            cause = (
                "ends before it starts. Boxes are x1, y1, x2, y2; if these are x, y, width, height, "
                'convert them, or open the data with box_format="xywh"'
            )
        raise DataError(f"{_describe(batch, first)} {cause}")


def without_empty_boxes(batch: Batch) -> Batch:
    """For models that fail on a box with no width or height, which real datasets hold a few of."""
    boxes = batch["boxes"].values
    keep = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    if keep.all():
        return batch
    for index in np.flatnonzero(~keep).tolist():
        warn(f"{_describe(batch, index)} has no area, so the object is left out")
    return batch.keep_objects(keep)


def _describe(batch: Batch, index: int) -> str:
    boxes = batch["boxes"]
    row = int(boxes.offsets.searchsorted(index, "right")) - 1
    numbers = ", ".join(f"{number:g}" for number in boxes.values[index])
    return f"{batch.where(row)}, object {index - boxes.offsets[row] + 1}: the box {numbers}"
