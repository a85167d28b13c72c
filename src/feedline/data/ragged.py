"""Rows of differing length, held as two arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from feedline.data.arrays import Array, Indices, offsets_of


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. The offsets start at 0 and end at `len(values)`."""

    values: Any
    offsets: Any

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Any:
        row = range(len(self))[row]
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    @property
    def lengths(self) -> Any:
        return self.offsets[1:] - self.offsets[:-1]

    def to_list(self) -> list[Any]:
        """One view of `values` a row."""
        values = self.values
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]


def ragged_of(rows: Sequence[Array]) -> Ragged:
    """`rows` holds at least one array."""
    return Ragged(np.concatenate(rows), offsets_of([len(row) for row in rows]))


def owners(offsets: Indices) -> Indices:
    """For each value, the row it belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])


def gather(offsets: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """The positions of those rows' values, and the offsets that they have once gathered."""
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    gathered = offsets_of(lengths)
    return np.arange(gathered[-1]) + np.repeat(starts - gathered[:-1], lengths), gathered
