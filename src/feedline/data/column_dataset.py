"""The datasets that feedline opens, packs and derives."""

import operator
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex, overload

import numpy as np

from feedline.crew import Task
from feedline.data.arrays import Indices, as_array
from feedline.data.batch import Batch
from feedline.data.blocks import Blocks, Shuffle
from feedline.data.context import Placed
from feedline.data.dataset import Dataset, first_rows, random_parts
from feedline.data.findings import Finding
from feedline.data.randomness import Permutation
from feedline.data.repeats import cannot_split, check_is_no_split, first_copies, hides_copies
from feedline.data.samples import Sample, for_any_loader, to_samples
from feedline.data.schema import Schema
from feedline.data.splits import Rows, Splits, held_out
from feedline.errors import DataError

_SAMPLES_PER_READ = 32


class Traced(NamedTuple):
    """Of some samples that were asked for, those at `places` are the `rows` of `source`."""

    source: "ColumnDataset"
    rows: Indices
    places: Indices


class ColumnDataset(Dataset):
    """Samples that have a schema, and are read as columns."""

    # A source implements `schema`, `__len__`, `_read` and `_where`. They may be called from several threads at once.

    _runs_user_code = False
    _split_unchosen = False
    """Whether it came from `fl.open` with no `split`, and so may hold evaluation data that nobody asked for."""
    _is_weighted = False
    """Whether `fl.mix` or `fl.balance` had a part in it, so that it repeats samples."""
    _packed_with_copies = False
    _findings: Sequence[Finding] = ()
    """What was left out, repaired or assumed while it was opened."""

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        """Those samples as columns that the caller owns. The indices are in range; `fields` None is all fields."""

    @abstractmethod
    def _where(self, index: int) -> str:
        """A sample's file and place, without reading it."""

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        """Each split's positions, ascending."""
        return {}

    @property
    def _unchosen_rows(self) -> Splits:
        """The held-out splits that it holds only because `fl.open` was given no `split`."""
        return held_out(self._split_rows, len(self)) if self._split_unchosen else self._unchosen_in_parts

    @property
    def _unchosen_in_parts(self) -> Splits:
        return {}

    def _trace(self, indices: Indices) -> Iterator[Traced]:
        """Those samples in the datasets that were opened or packed."""
        yield Traced(self, indices, np.arange(len(indices)))

    @property
    def _may_repeat(self) -> bool:
        """False if no two samples have one traced."""
        return False

    @property
    def _bytes_per_sample(self) -> float | None:
        """About how much a read of one sample takes in, if that is known."""
        return None

    def _lengths(self, field: str) -> Indices | None:
        """[N] the first length of a field in every sample, if that is known without reading them."""
        return None

    def _picture_sizes(self, field: str) -> Indices | None:
        """[N,2] every picture's upright height and width, if that is known without reading them."""
        return None

    @property
    def _blocks(self) -> Blocks | None:
        """Set where reads are slow unless they are large and announced with `_expect`, as an object store's are."""
        return None

    def _shuffled(self, key: int, global_batch_size: int) -> Shuffle:
        """The order of the epoch that `key` stands for. It takes constant memory, and is the same on every rank."""
        if (blocks := self._blocks) is None:
            return Permutation(len(self), key)
        return blocks.shuffled(len(self), key, global_batch_size)

    @property
    def _shuffle_name(self) -> str | None:
        """For a loader's state: it differs wherever `_shuffled` would. None is the plain permutation."""
        return None if self._blocks is None else str(self._blocks)

    def _expect(self, indices: Indices, pass_bytes: float | None = None) -> list[Task[Any]]:
        """Start to fetch samples that this host will read soon. Only a dataset with `_blocks` is told.

        `pass_bytes` is the size of all the samples that a pass draws from. Whoever gives it reads them in this process,
        and keeps the tasks until then, so they may be fetched into memory that lasts no longer.
        """
        return []

    def _samples(self, indices: Indices) -> list[Sample]:
        return to_samples(self._read(indices))

    @property
    def splits(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in self._split_rows.items()}

    @property
    def classes(self) -> list[str] | None:
        return None if self.schema.classes is None else list(self.schema.classes.names)

    @property
    def class_ids(self) -> list[int] | None:
        return None if self.schema.classes is None else list(self.schema.classes.ids)

    @overload
    def __getitem__(self, key: slice | Sequence[int] | Indices) -> "ColumnDataset": ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: SupportsIndex) -> Sample: ...
    def __getitem__(self, key: Any) -> "Sample | ColumnDataset":
        if isinstance(key, slice):
            return self._subset(range(len(self))[key])
        if isinstance(key, str):
            hint = f'; for a split, pass split="{key}" to fl.open' if key in self._split_rows else ""
            raise TypeError(f"a dataset is indexed by position, not by name{hint}")
        if np.ndim(key) == 0:
            return self._samples(self._checked([operator.index(key)]))[0]
        if (flags := as_array(key)).dtype == bool:
            if flags.shape != (len(self),):
                raise IndexError(f"{flags.size} flags cannot choose among {len(self)} samples")
            return self._subset(np.flatnonzero(flags))
        return self._subset(self._checked(key))

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """torch's DataLoader calls this to read a batch at once."""
        samples = for_any_loader(self._samples(self._checked(indices)))
        return Placed(samples, indices.place) if isinstance(indices, Placed) else samples

    def __iter__(self) -> Iterator[Sample]:
        for start in range(0, len(self), _SAMPLES_PER_READ):
            indices = np.arange(start, min(start + _SAMPLES_PER_READ, len(self)))
            try:
                samples = self._samples(indices)
            except DataError:
                # One at a time, so that the samples before the bad one still arrive.
                yield from (self[index] for index in indices.tolist())
            else:
                yield from samples

    @overload
    def __add__(self, other: "ColumnDataset") -> "ColumnDataset": ...
    @overload
    def __add__(self, other: Any) -> Any: ...
    def __add__(self, other: Any) -> Any:
        from feedline.data.joined import Joined

        if isinstance(other, ColumnDataset):
            return Joined((self, other), distinct_ids=True)
        return super().__add__(other) if isinstance(other, Dataset) else NotImplemented

    def __repr__(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"Dataset({len(self)} samples{classes}, {self.schema})"

    def take(self, n: int) -> "ColumnDataset":
        return self._subset(first_rows(n, len(self)))

    def map(self, fn: Callable[[Sample], Mapping[str, Any]]) -> "ColumnDataset":
        from feedline.data.mapped import Mapped

        return Mapped(self, fn)

    def random_split(self, *fractions: float, seed: int = 0) -> list["ColumnDataset"]:
        from feedline.data.subset import NewSplit

        if hides_copies(self):
            raise cannot_split("random_split")
        if (firsts := first_copies(self)) is None:
            return [NewSplit(self, rows) for rows in random_parts(len(self), fractions, seed)]
        distinct = np.unique(firsts)
        parts = random_parts(len(distinct), fractions, seed)
        return [NewSplit(self, np.flatnonzero(np.isin(firsts, distinct[part]))) for part in parts]

    def cache(
        self,
        limit: int | str | None = None,
        *,
        max_side: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        device: Any = None,
    ) -> "ColumnDataset":
        from feedline.data.cached import Cached

        return Cached(self, limit, max_side, directory, device)

    def _subset(self, rows: Rows) -> "ColumnDataset":
        from feedline.data.subset import Subset

        if self._is_weighted:
            check_is_no_split(rows, len(self), "indexing")
        return Subset(self, rows)

    def _checked(self, keys: Any) -> Indices:
        indices, size = as_array(keys), len(self)
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise TypeError(f"a dataset is indexed by whole numbers, not {keys!r:.60}")
        if (outside := (indices < -size) | (indices >= size)).any():
            raise IndexError(f"index {indices[outside][0]} is out of range for a dataset of {size} samples")
        indices = indices.astype(np.int64)
        return np.where(indices < 0, indices + size, indices)
