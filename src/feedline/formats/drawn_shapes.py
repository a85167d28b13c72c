"""The shapes that labelling tools draw, as boxes and masks."""

from collections.abc import Sequence

import numpy as np

from feedline.data import run_lengths
from feedline.data.arrays import Array
from feedline.data.masks import FARTHEST_POINT, Mask, fill_polygons
from feedline.formats.parsing import Malformed
from feedline.pixels.headers import MOST_PIXELS

# A multiple of four, so that an upright ellipse touches its box.
_ELLIPSE_POINTS = 64


def checked_points(points: object, fewest: int) -> Array:
    """[P,2] float64."""
    try:
        array = np.array(points, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 2 or not (np.abs(array) <= FARTHEST_POINT).all():
        raise Malformed("its points are not pairs of coordinates")
    if len(array) < fewest:
        raise Malformed(f"it has {len(array)} points and needs {fewest}")
    return array


def box_around(points: Array) -> list[float]:
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def box_around_pixels(pixels: Array) -> list[float]:
    columns, rows = np.flatnonzero(pixels.any(axis=0)), np.flatnonzero(pixels.any(axis=1))
    return [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1] if len(rows) else [0, 0, 0, 0]


def rectangle(box: Sequence[float]) -> Array:
    left, top, right, bottom = box
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float64)


def ellipse(centre: Sequence[float] | Array, radii: Sequence[float]) -> Array:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    return np.asarray(np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii + centre)


def rotated(points: Array, degrees: float) -> Array:
    """Clockwise on screen, about their centre."""
    if not degrees:
        return points
    cos, sin, centre = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), points.mean(axis=0)
    return np.asarray((points - centre) @ [[cos, sin], [-sin, cos]] + centre)


def painted(
    patches: Sequence[tuple[Array, int, int]], polygons: Sequence[Array], size: tuple[int, int] | None
) -> tuple[list[float], Mask]:
    """The box and the mask of polygons and patches together. A patch is pixels, with their left and top."""
    if size is None or min(size) <= 0 or size[0] * size[1] > MOST_PIXELS:
        raise Malformed("a painted mask needs the picture's size, which the file does not declare")
    pixels = fill_polygons(polygons, *size)
    for patch, left, top in patches:
        patch = patch[max(-top, 0) :, max(-left, 0) :]
        window = pixels[max(top, 0) :, max(left, 0) :][: patch.shape[0], : patch.shape[1]]
        window |= patch[: window.shape[0], : window.shape[1]] != 0
    return box_around_pixels(pixels), Mask.from_runs(run_lengths.runs_of(pixels), *size)
