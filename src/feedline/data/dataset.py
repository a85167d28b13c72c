"""The Dataset, and the views that its operators make."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, SupportsIndex, TypeAlias, overload

import numpy as np

from feedline.data.arrays import Indices, as_array, offsets_of
from feedline.data.batch import Batch, concatenate
from feedline.data.findings import Finding
from feedline.data.inference import infer_schema
from feedline.data.randomness import Permutation, hash_key
from feedline.data.samples import Sample, from_samples, make_sample, to_samples
from feedline.data.schema import Schema, select_fields
from feedline.errors import DataError, UsageError, did_you_mean, listed

Rows: TypeAlias = Indices | range
"""Positions in a dataset. A range costs no memory, and pickles small."""

_SAMPLES_PER_READ = 32


def to_indices(rows: Rows) -> Indices:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


class Dataset(ABC):
    """Samples by position. `fl.open` and `fl.pack` give one; it is also a valid torch Dataset.

    A source implements `schema`, `__len__`, `_read` and `_where`. They may be called from several threads at once.
    """

    _runs_user_code = False
    _split_unchosen = False
    """Whether it came from `fl.open` with no `split`, and so may hold evaluation data that nobody asked for."""
    _findings: Sequence[Finding] = ()
    """What was left out, repaired or assumed while it was opened."""

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """Each key's type."""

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
    def _bytes_per_sample(self) -> float | None:
        """About how much a read of one sample takes in, if that is known."""
        return None

    def _lengths(self, field: str) -> Indices | None:
        """[N] the first length of a field in every sample, if that is known without reading them."""
        return None

    def _picture_sizes(self, field: str) -> Indices | None:
        """[N,2] every picture's upright height and width, if that is known without reading them."""
        return None

    def _samples(self, indices: Indices) -> list[Sample]:
        return to_samples(self._read(indices))

    @property
    def splits(self) -> dict[str, int]:
        """Each split's name and number of samples. Splits may overlap."""
        return {name: len(rows) for name, rows in self._split_rows.items()}

    @property
    def classes(self) -> list[str] | None:
        """The names that labels index, or None where the source names no classes."""
        return None if self.schema.classes is None else list(self.schema.classes.names)

    @property
    def class_ids(self) -> list[int] | None:
        """For each label, the source's id."""
        return None if self.schema.classes is None else list(self.schema.classes.ids)

    @overload
    def __getitem__(self, key: slice | Sequence[int] | Indices) -> "Dataset": ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: SupportsIndex) -> Sample: ...
    def __getitem__(self, key: Any) -> "Sample | Dataset":
        if isinstance(key, slice):
            return Subset(self, range(len(self))[key])
        if isinstance(key, str):
            hint = f'; for a split, pass split="{key}" to fl.open' if key in self._split_rows else ""
            raise TypeError(f"a dataset is indexed by position, not by name{hint}")
        if np.ndim(key) == 0:
            return self._samples(self._checked([operator.index(key)]))[0]
        if (flags := as_array(key)).dtype == bool:
            if flags.shape != (len(self),):
                raise IndexError(f"{flags.size} flags cannot choose among {len(self)} samples")
            return Subset(self, np.flatnonzero(flags))
        return Subset(self, self._checked(key))

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """torch's DataLoader calls this to read a batch at once."""
        return self._samples(self._checked(indices))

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

    def __add__(self, other: "Dataset") -> "Dataset":
        return Joined((self, other)) if isinstance(other, Dataset) else NotImplemented

    def __repr__(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"Dataset({len(self)} samples{classes}, {self.schema})"

    def take(self, n: int) -> "Dataset":
        """The first `n` samples, or all if there are fewer."""
        if n < 0:
            raise UsageError(f"take needs a count of 0 or more, not {n}")
        return self[:n]

    def map(self, fn: Callable[[Sample], Mapping[str, Any]]) -> "Dataset":
        """Samples that pass through `fn`, from dict to dict, as they are read. The classes are kept."""
        return Mapped(self, fn)

    def random_split(self, *fractions: float, seed: int = 0) -> list["Dataset"]:
        """Disjoint datasets that together hold every sample, each in this one's order."""
        if not fractions or min(fractions) < 0 or abs(sum(fractions) - 1) > 1e-6:
            raise UsageError(f"random_split needs fractions that add up to 1, as in (0.8, 0.2), not {fractions}")
        order = Permutation(len(self), hash_key(seed, "random_split"))[np.arange(len(self))]
        ends = [0, *np.rint(np.cumsum(fractions[:-1]) * len(self)).astype(int).tolist(), len(self)]
        return [Subset(self, np.sort(order[start:end])) for start, end in pairwise(ends)]

    def cache(
        self,
        limit: int | str | None = None,
        *,
        max_side: int | None = None,
        directory: str | os.PathLike[str] | None = None,
    ) -> "Dataset":
        """The same samples, whose pictures a collate decodes only once. Random transforms still differ each epoch.

        The pixels live in memory, or in a file in `directory` that other processes and later runs share. `limit`, as
        in "8GB", caps them; by default at half of what is free. `max_side` keeps larger pictures at that resolution;
        their sizes and boxes stay as they are.
        """
        from feedline.data.cached import Cached

        return Cached(self, limit, max_side, directory)

    def _checked(self, keys: Any) -> Indices:
        indices, size = as_array(keys), len(self)
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise TypeError(f"a dataset is indexed by whole numbers, not {keys!r:.60}")
        if (outside := (indices < -size) | (indices >= size)).any():
            raise IndexError(f"index {indices[outside][0]} is out of range for a dataset of {size} samples")
        indices = indices.astype(np.int64)
        return np.where(indices < 0, indices + size, indices)


class View(Dataset):
    """Another dataset, with everything as it is there. A subclass overrides what it changes."""

    def __init__(self, parent: Dataset) -> None:
        self._parent = parent
        self._runs_user_code = parent._runs_user_code
        self._split_unchosen = parent._split_unchosen
        self._findings = parent._findings

    @property
    def schema(self) -> Schema:
        return self._parent.schema

    def __len__(self) -> int:
        return len(self._parent)

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        return self._parent._read(indices, fields)

    def _where(self, index: int) -> str:
        return self._parent._where(index)

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        return self._parent._split_rows

    @property
    def _bytes_per_sample(self) -> float | None:
        return self._parent._bytes_per_sample

    def _lengths(self, field: str) -> Indices | None:
        return self._from_parent(self._parent._lengths(field))

    def _picture_sizes(self, field: str) -> Indices | None:
        return self._from_parent(self._parent._picture_sizes(field))

    def _from_parent(self, per_sample: Indices | None) -> Indices | None:
        """What the parent knows of each of its samples, for this view's samples."""
        return per_sample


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


class Joined(Dataset):
    def __init__(self, parts: Sequence[Dataset]) -> None:
        self._parts: list[Dataset] = [
            piece for part in parts for piece in (part._parts if isinstance(part, Joined) else [part])
        ]
        self._starts = offsets_of([len(part) for part in self._parts])
        self._runs_user_code = any(part._runs_user_code for part in self._parts)
        for part in self._parts[1:]:
            _check_joinable(self.schema, part.schema)

    @property
    def schema(self) -> Schema:
        return self._parts[0].schema

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        owners = self._starts.searchsorted(indices, "right") - 1
        batches = [
            self._parts[part]._read(indices[owners == part] - self._starts[part], fields)
            for part in np.unique(owners).tolist() or [0]
        ]
        return concatenate(batches).take(owners.argsort(kind="stable").argsort())

    def _where(self, index: int) -> str:
        part = int(self._starts.searchsorted(index, "right")) - 1
        return self._parts[part]._where(index - int(self._starts[part]))

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        pieces: dict[str, list[Indices]] = {}
        for part, start in zip(self._parts, self._starts, strict=False):
            for name, rows in part._split_rows.items():
                pieces.setdefault(name, []).append(to_indices(rows) + start)
        return {name: np.concatenate(rows) for name, rows in pieces.items()}

    @property
    def _bytes_per_sample(self) -> float | None:
        sizes = [part._bytes_per_sample for part in self._parts]
        return None if None in sizes else max(size or 0 for size in sizes)

    def _lengths(self, field: str) -> Indices | None:
        return _joined_if_known([part._lengths(field) for part in self._parts])

    def _picture_sizes(self, field: str) -> Indices | None:
        return _joined_if_known([part._picture_sizes(field) for part in self._parts])


def _joined_if_known(parts: Sequence[Indices | None]) -> Indices | None:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


def _check_joinable(first: Schema, second: Schema) -> None:
    if first.classes != second.classes:
        one, other = (listed(schema.classes.names) if schema.classes else "none" for schema in (first, second))
        difference = "in their ids" if one == other else f"{one} against {other}"
        raise UsageError(
            f"datasets whose classes differ cannot be joined ({difference}); open both with the same `classes`, "
            "as a mapping from name to id"
        )
    for name in sorted({*first, *second}):
        if first.get(name) != second.get(name):
            raise UsageError(
                f'datasets whose fields differ cannot be joined: "{name}" is {first.get(name, "absent")} in one and '
                f"{second.get(name, 'absent')} in the other; choose the shared fields with `columns`"
            )


class Mapped(View):
    _SAMPLES_INFERRED_FROM = 16

    def __init__(self, parent: Dataset, fn: Callable[[Sample], Mapping[str, Any]]) -> None:
        super().__init__(parent)
        self._fn = fn
        self._runs_user_code = True

    @cached_property
    def schema(self) -> Schema:
        spread = np.linspace(0, len(self) - 1, min(len(self), self._SAMPLES_INFERRED_FROM)).astype(np.int64)
        return infer_schema([self._apply(sample) for sample in self._parent._samples(spread)], self._parent.schema)

    def _from_parent(self, per_sample: Indices | None) -> None:
        return None

    def _apply(self, sample: Sample) -> Mapping[str, Any]:
        try:
            result = self._fn(sample)
        except Exception as error:
            error.add_note(f"while mapping {sample.origin}")
            raise
        if not isinstance(result, Mapping):
            raise UsageError(f"the function given to map must return a dict, not {type(result).__name__}")
        return result

    def _samples(self, indices: Indices) -> list[Sample]:
        schema = self.schema
        return [make_sample(self._apply(sample), schema, sample.origin) for sample in self._parent._samples(indices)]

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        samples = self._samples(indices)
        for sample in samples:
            for name in sample.keys() - self.schema.keys():
                raise DataError(f'{sample.origin}: map gave it "{name}", which other samples lack')
        origins = [sample.origin for sample in samples]
        return from_samples(samples, select_fields(self.schema, fields), origins.__getitem__)
