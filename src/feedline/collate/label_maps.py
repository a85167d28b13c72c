"""Keeping a label map's foreground apart from 255, which stands for no label wherever no picture lies."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from feedline.data.arrays import Array, object_array
from feedline.data.batch import Batch
from feedline.data.masks import Mask
from feedline.data.ragged import Ragged
from feedline.data.regions import parts_of
from feedline.errors import DataError, UsageError
from feedline.render.masks import render_label_maps

NO_LABEL = 255

# Black, white, and the even steps between them in which masks of three to five classes are drawn.
_GREY_LEVELS = frozenset({0, 63, 64, 85, 127, 128, 170, 191, 192, 255})
_LOWEST_GREY = 63


def table_of(relabel: Any) -> Array:
    """uint8 [256]: the label that each stored value stands for."""
    numbers: list[Any] = [*relabel, *relabel.values()] if isinstance(relabel, Mapping) else [None]
    if not all(hasattr(number, "__index__") and 0 <= number <= NO_LABEL for number in numbers):
        raise UsageError(f"relabel maps stored values to labels, both from 0 to 255, as in {{255: 1}}, not {relabel!r}")
    table = np.arange(NO_LABEL + 1, dtype=np.uint8)
    table[list(relabel)] = list(relabel.values())
    return table


def with_labels(batch: Batch, table: Array | None) -> Batch:
    """With its label maps sent through `table`. Without one, a mask of grey levels is refused.

    Each map is judged as it was stored, so the outcome depends neither on its batch nor on what the transforms drew.
    """

    def labels(values: Array, row: int, is_mixed_in: bool) -> Array:
        if table is not None:
            return np.asarray(table[values])
        if _is_grey_mask(values):
            way_out = "pass relabel={255: 1} if it is class 1, or relabel={255: 255} if it is no label"
            raise _refusal(batch, row, is_mixed_in, "segmentation", way_out)
        return values

    return _with_maps(batch, "segmentation", labels)


def render_apart(batch: Batch, name: str = "segmentation") -> list[Array]:
    """uint8 [H,W] for each sample of a planned batch. A mask of grey levels is refused if it gets any padding."""
    grey: dict[int, bool] = {}

    def noted(values: Array, row: int, is_mixed_in: bool) -> Array:
        if _is_grey_mask(values):
            grey.setdefault(row, is_mixed_in)
        return values

    batch = _with_maps(batch, name, noted)
    rendered = render_label_maps(batch, NO_LABEL, name)
    on_black = render_label_maps(batch, 0, name) if grey else []
    for row, is_mixed_in in grey.items():
        if not np.array_equal(rendered[row], on_black[row]):
            way_out = "store class numbers, such as 0 and 1, or use C.Segmentation with relabel="
            raise _refusal(batch, row, is_mixed_in, name, way_out)
    return rendered


def _with_maps(batch: Batch, name: str, change: Callable[[Array, int, bool], Array]) -> Batch:
    """The changed maps stay decoded, so that rendering does not decode them again."""
    if parts_of(name) not in batch:
        maps = [Mask(change(np.asarray(mask), row, False)) for row, mask in enumerate(batch[name])]
        return batch.with_column(name, object_array(maps))
    parts: Ragged = batch[parts_of(name)]
    changed = [
        None if mask is None else Mask(change(np.asarray(mask), row, part > 0))
        for row, masks in enumerate(parts)
        for part, mask in enumerate(masks)
    ]
    return batch.with_column(parts_of(name), Ragged(object_array(changed), parts.offsets))


def _refusal(batch: Batch, row: int, is_mixed_in: bool, name: str, way_out: str) -> DataError:
    mixed_in = " or a sample mixed into it" if is_mixed_in else ""
    return DataError(
        f'{batch.where(row)}{mixed_in}, field "{name}": its 255 looks like the white of a foreground, but in a label '
        f"map 255 is no label, and fills all padding; {way_out}"
    )


def _is_grey_mask(values: Array) -> bool:
    if values.max() < NO_LABEL:
        return False
    # A white shape that was smoothed, or saved as JPEG, has a rim that is nearly white.
    if (values == NO_LABEL - 1).any():
        return True
    # 0 wraps round. Class numbers are mostly low, which spares most maps the count.
    has_low_class = (values - np.uint8(1)).min() < _LOWEST_GREY - 1
    return not has_low_class and _GREY_LEVELS.issuperset(np.flatnonzero(np.bincount(values.ravel())).tolist())
