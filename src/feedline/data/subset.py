"""Some of a dataset's samples: a slice, a list or a split."""

import numpy as np

from feedline.data.arrays import Indices
from feedline.data.blocks import Shuffle
from feedline.data.column_dataset import ColumnDataset
from feedline.data.repeats import is_asked_by_torch_random_split
from feedline.data.samples import Sample
from feedline.data.splits import Rows, Splits, splits_among, to_indices
from feedline.data.views import View, check_has_no_copies
from feedline.errors import UsageError, did_you_mean, listed


class Subset(View):
    """`split` names the one split that the rows are; otherwise they keep the splits that they had."""

    def __init__(self, parent: ColumnDataset, rows: Rows, split: str | None = None) -> None:
        super().__init__(parent)
        self._rows, self._split = rows, split

    def __len__(self) -> int:
        if is_asked_by_torch_random_split():
            check_has_no_copies(self)
        return len(self._rows)

    def _in_parent(self, indices: Indices) -> Indices:
        rows = self._rows
        return rows.start + indices * rows.step if isinstance(rows, range) else rows[indices]

    def _samples(self, indices: Indices) -> list[Sample]:
        return self._parent._samples(self._in_parent(indices))

    def _where(self, index: int) -> str:
        return self._parent._where(int(self._rows[index]))

    def _shuffled(self, key: int, global_batch_size: int) -> Shuffle:
        return (View if self._is_whole else ColumnDataset)._shuffled(self, key, global_batch_size)

    @property
    def _shuffle_name(self) -> str | None:
        if self._is_whole:
            return self._parent._shuffle_name
        return None if self._blocks is None else str(self._blocks)

    @property
    def _is_whole(self) -> bool:
        """An order of the parent's own fits only all of its samples."""
        return isinstance(self._rows, range) and self._rows == range(len(self._parent))

    def _from_parent(self, per_sample: Indices | None) -> Indices | None:
        return None if per_sample is None else per_sample[to_indices(self._rows)]

    @property
    def _split_rows(self) -> Splits:
        if self._split is not None:
            return {self._split: range(len(self))}
        return splits_among(self._parent._split_rows, self._rows)

    @property
    def _unchosen_in_parts(self) -> Splits:
        return splits_among(self._parent._unchosen_rows, self._rows)

    @property
    def _may_repeat(self) -> bool:
        return self._parent._may_repeat or not (isinstance(self._rows, range) or (np.diff(self._rows) > 0).all())


class NewSplit(Subset):
    """A part from `random_split`. Its samples leave their old splits, or a validation part would still be "train"."""

    @property
    def _split_rows(self) -> Splits:
        return {}

    @property
    def _unchosen_in_parts(self) -> Splits:
        return {}


def choose_split(data: ColumnDataset, split: str, source: str) -> ColumnDataset:
    splits = data._split_rows
    if split not in splits:
        known = f"its splits are {listed(splits)}" if splits else "it has no splits, so leave `split` out"
        raise UsageError(f'{source} has no split "{split}"{did_you_mean(split, splits)}; {known}')
    return Subset(data, splits[split], split)
