"""Where the transforms put a picture, as numbers that travel in its target and so survive a move to a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.data import affine
from feedline.data.affine import Floats
from feedline.data.arrays import Array, Indices, as_array, is_tensor
from feedline.data.batch import Batch
from feedline.data.plan import Plan
from feedline.errors import UsageError

GEOMETRY = "geometry"

# The map's two rows; three heights and widths; and then each keypoint's mirror partner.
_MAP, _SIZES = 6, 12


def geometry_of(batch: Batch, keypoint_flip: Sequence[int] | None, unpadded: Indices | None = None) -> Array:
    """float32 [B, 12 + K], since not every device has float64. A mixed sample's map is all zeros."""
    plan: Plan = batch["image"]
    points = batch.schema.keypoints
    partners = keypoint_flip or (points and points.flip) or ()
    numbers = np.empty((len(plan), _SIZES + len(partners)), np.float32)
    numbers[:, :_MAP] = plan.from_original[:, :2].reshape(-1, _MAP)
    numbers[plan.mixed, :_MAP] = 0
    numbers[:, 6:8], numbers[:, 8:10] = plan.original_sizes, plan.sizes
    numbers[:, 10:_SIZES], numbers[:, _SIZES:] = plan.sizes if unpadded is None else unpadded, partners
    return numbers


def is_geometry(value: Any) -> bool:
    """Whether it has the form of one sample's. With no transforms, a user's target may have that key for itself."""
    return getattr(value, "ndim", 0) == 1 and len(value) >= _SIZES


@dataclass(frozen=True, eq=False)
class Geometry:
    from_original: Floats
    """[1,3,3]."""
    original_size: Indices
    canvas_size: Indices
    unpadded_size: Indices
    partners: Indices

    @classmethod
    def read(cls, numbers: Any, row: int) -> Self:
        if (numbers.element_size() if is_tensor(numbers) else np.asarray(numbers).itemsize) < 4:
            raise UsageError(f'target {row}: its "{GEOMETRY}" was cast to {numbers.dtype}, and needs to stay float32')
        values = as_array(numbers).astype(np.float64)
        if not values[:_MAP].any():
            raise UsageError(
                f"target {row} has no one original to go back to: several pictures were mixed into it, or your own "
                "code moved its pixels; predict with a collate whose transforms only resize, crop, pad and flip"
            )
        whole = values[_MAP:].astype(np.int64)
        return cls(np.append(values[:_MAP], [0, 0, 1]).reshape(1, 3, 3), whole[:2], whole[2:4], whole[4:6], whole[6:])

    @property
    def to_original(self) -> Floats:
        return affine.inverted(self.from_original)

    @property
    def area_scale(self) -> float:
        """Negative if the picture was mirrored."""
        return float(affine.determinants(self.from_original)[0])
