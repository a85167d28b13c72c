"""Some of a dataset's samples: a slice, a list or a split."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.crew import Task
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.blocks import Shuffle
from feedline.data.dataset import Dataset, Rows, to_indices
from feedline.data.samples import Sample
from feedline.data.views import View
from feedline.errors import UsageError, did_you_mean, listed


class Subset(View):
    """`split` names the one split that the rows are; otherwise they keep the splits that they had."""

    def __init__(self, parent: Dataset, rows: Rows, split: str | None = None) -> None:
        super().__init__(parent)
        self._rows, self._split = rows, split
        self._split_unchosen = False

    def __len__(self) -> int:
        return len(self._rows)

    def _in_parent(self, indices: Indices) -> Indices:
        rows = self._rows
        return rows.start + indices * rows.step if isinstance(rows, range) else rows[indices]

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        return self._parent._read(self._in_parent(indices), fields)

    def _samples(self, indices: Indices) -> list[Sample]:
        return self._parent._samples(self._in_parent(indices))

    def _where(self, index: int) -> str:
        return self._parent._where(int(self._rows[index]))

    def _shuffled(self, key: int, global_batch_size: int) -> Shuffle:
        return (View if self._is_whole else Dataset)._shuffled(self, key, global_batch_size)

    @property
    def _shuffle_name(self) -> str | None:
        if self._is_whole:
            return self._parent._shuffle_name
        return None if self._blocks is None else str(self._blocks)

    @property
    def _is_whole(self) -> bool:
        """An order of the parent's own fits only all of its samples."""
        return isinstance(self._rows, range) and self._rows == range(len(self._parent))

    def _expect(self, indices: Indices, pass_bytes: float | None = None) -> list[Task[Any]]:
        return self._parent._expect(self._in_parent(indices), pass_bytes)

    def _from_parent(self, per_sample: Indices | None) -> Indices | None:
        return None if per_sample is None else per_sample[to_indices(self._rows)]

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        if self._split is not None:
            return {self._split: range(len(self))}
        found = {
            name: np.flatnonzero(np.isin(to_indices(self._rows), to_indices(rows)))
            for name, rows in self._parent._split_rows.items()
        }
        return {name: rows for name, rows in found.items() if len(rows)}


def choose_split(data: Dataset, split: str, source: str) -> Dataset:
    splits = data._split_rows
    if split not in splits:
        known = f"its splits are {listed(splits)}" if splits else "it has no splits, so leave `split` out"
        raise UsageError(f'{source} has no split "{split}"{did_you_mean(split, splits)}; {known}')
    return Subset(data, splits[split], split)
