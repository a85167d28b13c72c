"""Moving a batch's pictures together with all that lies on them. Every geometric transform comes down to this."""

from dataclasses import replace

import numpy as np

from feedline.data import affine
from feedline.data.affine import Floats
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.layers import Resampling
from feedline.data.plan import Plan
from feedline.data.ragged import Ragged, owners
from feedline.transforms.arguments import Colour


def move(
    batch: Batch,
    maps: Floats,
    sizes: Indices | tuple[int, int] | None = None,
    *,
    resampling: Resampling | None = None,
    crops: bool = False,
    fill: Colour | None = None,
) -> Batch:
    """Send sample `i` through `maps[i]` onto a new canvas.

    `sizes` is one height and width for all, which lets the pictures stack; or [B,2]; or None to keep them.
    `resampling` is needed unless whole pixels move. With `crops`, boxes are cut to the canvas, and an object with
    nothing left is dropped. `fill` colours what no picture covers.
    """
    plan: Plan = batch["image"]
    if sizes is None:
        new_sizes = plan.sizes
    else:
        plan = replace(plan, size_is_fixed=isinstance(sizes, tuple))
        new_sizes = np.full((len(batch), 2), sizes, np.int64)
    plan = plan.moved(maps, new_sizes, resampling)
    batch = batch.with_column("image", plan if fill is None else plan.over_fill(fill))
    return _move_objects(batch, maps, new_sizes if crops else None) if "boxes" in batch else batch


def _move_objects(batch: Batch, maps: Floats, crop_sizes: Indices | None) -> Batch:
    offsets = batch["boxes"].offsets
    rows = owners(offsets)
    whole = affine.map_boxes(maps[rows], batch["boxes"].values)
    visible = whole if crop_sizes is None else affine.clip_boxes(whole, affine.canvases(crop_sizes)[rows])
    boxes = visible.astype(np.float32)
    batch = batch.with_column("boxes", Ragged(boxes, offsets))
    if "area" in batch and batch.schema["area"].per_object:
        # An object's area need not be its box's, so it shrinks by the share of the box that is cut away.
        before = affine.box_areas(whole)
        share = np.divide(affine.box_areas(visible), before, out=np.ones(len(rows)), where=before > 0)
        area = batch["area"].values * np.abs(affine.determinants(maps))[rows] * share
        batch = batch.with_column("area", Ragged(area.astype(np.float32), offsets))
    if crop_sizes is None:
        return batch
    keep = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return batch if keep.all() else batch.keep_objects(keep)
