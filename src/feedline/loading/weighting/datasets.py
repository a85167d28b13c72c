"""A dataset that holds each sample of another as many times as its weight asks.

Indexing therefore gives the right shares in any loader. A shuffled feedline loader also asks it for each epoch's order,
which spreads the repeats evenly and takes turns at the fractions of a repeat.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from feedline.data.affine import Floats
from feedline.data.arrays import Indices, as_array
from feedline.data.blocks import Shuffle
from feedline.data.column_dataset import ColumnDataset
from feedline.data.repeats import cannot_split, check_is_no_split, is_asked_by_torch_random_split
from feedline.data.samples import Sample
from feedline.data.splits import Rows, Splits
from feedline.data.views import View
from feedline.errors import UsageError, at_least
from feedline.loading.arguments import is_stream
from feedline.loading.sizes import read_samples, samples_of
from feedline.loading.weighting.schedule import Schedule


class Layout(Protocol):
    """Where the copies of the source's samples lie."""

    @property
    def schedule(self) -> Schedule:
        """Its length is the number of copies."""

    @property
    def name(self) -> str:
        """For a loader's state: it differs wherever the order would."""

    def rows(self, indices: Indices) -> Indices:
        """Those copies' positions in the source."""

    def order(self, schedule: Schedule, seed: int, epoch: int, global_batch_size: int) -> Callable[[Indices], Indices]:
        """A function from positions in the epoch to copies."""


@dataclass(frozen=True)
class _Lookup:
    indices_at: Callable[[Indices], Indices]

    def __getitem__(self, positions: Indices) -> Indices:
        return self.indices_at(positions)


class Weighted:
    """For a source that is not a feedline dataset; `WeightedDataset` builds on it."""

    def __init__(self, source: Any, layout: Layout, epoch_size: int | None) -> None:
        self._source, self._layout, self._is_weighted = source, layout, True
        self._epoch_size = len(self) if epoch_size is None else at_least(1, "epoch_size", epoch_size)
        self._schedule = layout.schedule if self._epoch_size == len(self) else layout.schedule.resized(self._epoch_size)

    def __len__(self) -> int:
        if is_asked_by_torch_random_split():
            raise cannot_split("torch's random_split")
        return self._layout.schedule.length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            check_is_no_split(rows := range(len(self))[index], len(self), "indexing")
            return self.__getitems__(rows)
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Sequence[int]) -> Any:
        checked = np.array([range(len(self))[index] for index in indices], np.int64)
        return read_samples(self._source, self._layout.rows(checked).tolist())

    def __iter__(self) -> Iterator[Any]:
        return samples_of(self)

    def _epoch_order(self, seed: int, epoch: int, global_batch_size: int) -> Shuffle:
        """`_epoch_size` indices. Unlike a key, the epoch's number lets it go on where the one before stopped."""
        return _Lookup(self._layout.order(self._schedule, seed, epoch, global_batch_size))

    def _shuffled(self, key: int, global_batch_size: int) -> Shuffle:
        return _Lookup(self._layout.order(self._layout.schedule, key, 0, global_batch_size))

    @property
    def _shuffle_name(self) -> str:
        return f"{self._layout.name}, in epochs of {self._epoch_size}"


class WeightedDataset(Weighted, View):
    __getitem__ = ColumnDataset.__getitem__
    __getitems__ = ColumnDataset.__getitems__
    __iter__ = ColumnDataset.__iter__

    def __init__(self, source: ColumnDataset, layout: Layout, epoch_size: int | None) -> None:
        View.__init__(self, source)
        Weighted.__init__(self, source, layout, epoch_size)

    def _in_parent(self, indices: Indices) -> Indices:
        return self._layout.rows(indices)

    def _samples(self, indices: Indices) -> list[Sample]:
        return self._parent._samples(self._layout.rows(indices))

    def _where(self, index: int) -> str:
        return self._parent._where(int(self._layout.rows(np.array([index]))[0]))

    def _from_parent(self, per_sample: Indices | None) -> Indices | None:
        return None if per_sample is None else per_sample[self._layout.rows(np.arange(len(self)))]

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        return {}

    @property
    def _unchosen_in_parts(self) -> Splits:
        """Their copies lie all over it."""
        return dict.fromkeys(self._parent._unchosen_rows, range(len(self)))

    @property
    def splits(self) -> dict[str, int]:
        return self._parent.splits

    def map(self, fn: Callable[[Sample], Mapping[str, Any]]) -> ColumnDataset:
        return WeightedDataset(self._parent.map(fn), self._layout, self._epoch_size)

    def cache(self, *args: Any, **kwargs: Any) -> ColumnDataset:
        """Under the weights, so that a picture is kept once however often it comes."""
        return WeightedDataset(self._parent.cache(*args, **kwargs), self._layout, self._epoch_size)


def weighted(source: Any, layout: Layout, epoch_size: int | None) -> Any:
    return (WeightedDataset if isinstance(source, ColumnDataset) else Weighted)(source, layout, epoch_size)


def check_indexed(data: Any, verb: str) -> None:
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise UsageError(f"{verb} takes datasets, not paths; open it first, with fl.open({str(data)!r:.80})")
    if is_stream(data) or not hasattr(data, "__len__"):
        raise UsageError(f"{verb} needs a dataset with a length and an index; fl.pack makes one of a stream")


def checked_weights(weights: Any, count: int, each: str) -> Floats:
    numbers = as_array(weights)
    if numbers.shape != (count,) or numbers.dtype.kind not in "biuf":
        raise UsageError(f"weights is a list of one number for each of the {count} {each}s, not {weights!r:.60}")
    for place in np.flatnonzero(~(np.isfinite(numbers) & (numbers >= 0)))[:1]:
        raise UsageError(f"a weight is a finite number, 0 or more, and that of {each} {place} is {numbers[place]}")
    if not numbers.any():
        raise UsageError(f"every weight is 0, so there is nothing to draw; give some {each} a weight")
    return numbers.astype(np.float64) / float(numbers.max())
