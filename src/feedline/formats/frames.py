"""Which frame annotations were drawn in: the upright picture, or its pixels as they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from feedline.data.arrays import Array, Indices
from feedline.data.schema import Keypoints
from feedline.formats.annotations import Entry, Request
from feedline.pixels.headers import Headers
from feedline.pixels.orientation import upright_sizes, upright_to_stored

EXIF_CHOICES = ("auto", "upright", "stored")


@dataclass(frozen=True)
class Frames:
    entries: Sequence[Entry]
    headers: Headers
    on_stored: NDArray[np.bool_]
    """[N]: whether an entry was drawn on stored pixels that are not upright, and so must be turned."""

    def __getitem__(self, keep: NDArray[np.bool_]) -> "Frames":
        return Frames(list(compress(self.entries, keep.tolist())), self.headers[keep], self.on_stored[keep])

    @property
    def drawn_sizes(self) -> Indices:
        """[N,2]: the height and width of what the labeller saw."""
        return upright_sizes(self.headers[:, :2], np.where(self.on_stored, 1, self.headers[:, 2]))

    @property
    def for_masks(self) -> NDArray[np.int32]:
        """[N,3]: the upright height and width, and the orientation to apply."""
        sizes = upright_sizes(self.headers[:, :2], self.headers[:, 2])
        return np.column_stack([sizes, np.where(self.on_stored, self.headers[:, 2], 1)]).astype(np.int32)

    def maps_to_upright(self, *, normalized: bool) -> NDArray[np.float64]:
        """[N,2,3]: from the coordinates that a file states to pixels of the upright picture."""
        turned = self.headers[self.on_stored]
        maps = np.tile(np.eye(3), (len(self.headers), 1, 1))
        maps[self.on_stored] = np.rint(np.linalg.inv(upright_to_stored(turned[:, :2], turned[:, 2])))
        if normalized:
            maps[:, :, :2] *= self.drawn_sizes[:, None, ::-1]
        return maps[:, :2]


def choose_frames(entries: Sequence[Entry], headers: Headers, drawn: Array, request: Request) -> Frames:
    """Reports sizes that are wrong, and frames that are assumed. `drawn` says which entries have any coordinates."""
    stored, orientations = headers[:, :2], headers[:, 2]
    upright = upright_sizes(stored, orientations)
    declared = np.array([entry.size or (-1, -1) for entry in entries], np.int64).reshape(-1, 2)
    fits_stored, fits_upright = (declared == stored).all(axis=1), (declared == upright).all(axis=1)
    for row in np.flatnonzero(~fits_stored & ~fits_upright).tolist():
        if (size := (entry := entries[row]).size) is not None:
            message = (
                f"it declares {size[1]}x{size[0]} but its picture is {upright[row, 1]}x{upright[row, 0]}; "
                "the picture's size is used, and coordinates are kept as written"
            )
            request.findings.note("wrong size", entry.file, entry.place, message)
    turned = orientations > 1
    if request.exif != "auto":
        return Frames(entries, headers, turned & (request.exif == "stored"))
    shows_stored, shows_upright = fits_stored & ~fits_upright, fits_upright & ~fits_stored
    # One tool usually made all of a dataset, so the pictures that show its habit speak for those that cannot.
    on_stored = shows_stored | (turned & ~shows_upright & (shows_stored.any() and not shows_upright.any()))
    for row in np.flatnonzero(turned & ~shows_upright & drawn).tolist():
        if shows_stored[row]:
            reading = "the declared size shows that it was labelled as stored, so the labels are turned with it"
        elif on_stored[row]:
            reading = "it is taken to be labelled as stored, as other pictures here were, so the labels are turned"
        else:
            reading = "it is taken to be labelled upright"
        other = "upright" if on_stored[row] else "stored"
        message = f'its picture has EXIF orientation {orientations[row]}; {reading} (if not, pass exif="{other}")'
        request.findings.note("EXIF orientation", entries[row].file, entries[row].place, message)
    return Frames(entries, headers, on_stored)


def map_points(points: Array, maps: Array) -> Array:
    """`points` is [M,K,2] and `maps` [M,2,3]."""
    return np.asarray(points @ maps[:, :, :2].transpose(0, 2, 1) + maps[:, None, :, 2])


def map_boxes(boxes: Array, maps: Array) -> Array:
    """Corners stay in their order, so a box that was inverted still is."""
    corners = map_points(boxes.reshape(-1, 2, 2), maps)
    mirrored = maps[:, :, :2].sum(axis=2) < 0
    return np.where(mirrored[:, None], corners[:, ::-1], corners).reshape(-1, 4)


def map_keypoints(keypoints: Array, maps: Array, skeleton: Keypoints | None) -> Array:
    """`keypoints` is [M,K,3]. Unlabelled points stay at 0, 0; a mirror image has its left and right exchanged."""
    points = np.where(keypoints[..., 2:] > 0, map_points(keypoints[..., :2], maps), 0)
    moved = np.concatenate([points, keypoints[..., 2:]], axis=2)
    if skeleton and skeleton.flip and len(skeleton.flip) == moved.shape[1]:
        mirrored = np.linalg.det(maps[:, :, :2]) < 0
        moved[mirrored] = moved[mirrored][:, skeleton.flip]
    return moved
