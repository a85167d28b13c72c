"""Affine maps of the plane, many at once, as [N,3,3] matrices that act on (x, y, 1).

Coordinates are continuous: pixel (0, 0) is the square from (0, 0) to (1, 1).
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.data.arrays import Array

Floats: TypeAlias = NDArray[np.float64]


def scaling(count: int, x: ArrayLike = 1, y: ArrayLike = 1, shift_x: ArrayLike = 0, shift_y: ArrayLike = 0) -> Floats:
    """Scale, then shift."""
    maps = np.zeros((count, 3, 3))
    maps[:, 0, 0], maps[:, 1, 1], maps[:, 2, 2] = x, y, 1
    maps[:, 0, 2], maps[:, 1, 2] = shift_x, shift_y
    return maps


def determinants(maps: Floats) -> Floats:
    return maps[:, 0, 0] * maps[:, 1, 1] - maps[:, 0, 1] * maps[:, 1, 0]


def inverted(maps: Floats) -> Floats:
    """In closed form, which keeps zeros exact: the renderer's fast paths depend on them."""
    inverses = np.zeros_like(maps)
    inverses[:, 0, 0], inverses[:, 0, 1] = maps[:, 1, 1], -maps[:, 0, 1]
    inverses[:, 1, 0], inverses[:, 1, 1] = -maps[:, 1, 0], maps[:, 0, 0]
    inverses /= determinants(maps)[:, None, None]
    inverses[:, :2, 2:] = -inverses[:, :2, :2] @ maps[:, :2, 2:]
    inverses[:, 2, 2] = 1
    return inverses


def keeps_rectangles(maps: Floats) -> bool:
    return not (maps[:, 0, :2] * maps[:, 0, 1::-1]).any() and not (maps[:, 1, :2] * maps[:, 1, 1::-1]).any()


def moves_whole_pixels(maps: Floats) -> bool:
    """Whether all are shifts by whole pixels, mirrors or quarter turns."""
    # Whole numbers in an invertible matrix: each row has at least one, so the sum shows whether there is any more.
    return bool((maps == np.rint(maps)).all() and np.abs(maps[:, :2, :2]).sum() == 2 * len(maps))


def map_boxes(maps: Floats, boxes: Array) -> Floats:
    """The smallest boxes [N,4] around each box's image under its own map."""
    # terms[n, i, corner, j] is what coordinate j of that corner adds to coordinate i.
    terms = maps[:, :2, None, :2] * boxes.reshape(-1, 1, 2, 2)
    lows, highs = np.minimum(terms[:, :, 0], terms[:, :, 1]), np.maximum(terms[:, :, 0], terms[:, :, 1])
    mapped = np.empty((len(boxes), 4))
    mapped[:, :2] = lows[..., 0] + lows[..., 1] + maps[:, :2, 2]
    mapped[:, 2:] = highs[..., 0] + highs[..., 1] + maps[:, :2, 2]
    return mapped


def map_points(maps: Floats, points: Array) -> Floats:
    """`points` is [N,K,2] for maps [N,3,3], or [K,2] for one map."""
    return np.asarray(points @ maps[..., :2, :2].swapaxes(-1, -2) + maps[..., None, :2, 2])


def canvases(sizes: Array) -> Floats:
    """The boxes that fill pictures of these heights and widths."""
    boxes = np.zeros((len(sizes), 4))
    boxes[:, 2:] = sizes[:, ::-1]
    return boxes


def clip_boxes(boxes: Array, bounds: Array) -> Floats:
    """The part of each box within its bounds. A box wholly outside ends with no area."""
    corners = np.minimum(np.maximum(boxes.reshape(-1, 2, 2), bounds[:, None, :2]), bounds[:, None, 2:])
    return np.asarray(corners, np.float64).reshape(-1, 4)


def box_areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def around(holes: Floats, sizes: Array) -> Floats:
    """[4,N,4] the boxes above, below, left and right of each hole, which together with it tile its canvas."""
    pieces = np.tile(canvases(sizes), (4, 1, 1))
    pieces[0, :, 3], pieces[1, :, 1] = holes[:, 1], holes[:, 3]
    pieces[2:, :, 1::2] = holes[:, 1::2]
    pieces[2, :, 2], pieces[3, :, 0] = holes[:, 0], holes[:, 2]
    return pieces


def sides(boxes: Floats) -> Floats:
    """Each box as four half-planes [N,4,3]: a point is inside where every `side @ (x, y, 1)` is at least 0."""
    planes = np.zeros((len(boxes), 4, 3))
    planes[:, :, :2] = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    planes[:, :, 2] = boxes * [-1, -1, 1, 1]
    return planes
