"""Datasets laid end to end, as `+` gives them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from feedline.crew import Task
from feedline.data.arrays import Indices, offsets_of
from feedline.data.batch import Batch, concatenate
from feedline.data.blocks import Blocks, common_blocks
from feedline.data.dataset import Dataset, Rows, to_indices
from feedline.data.schema import Schema
from feedline.data.views import View
from feedline.errors import UsageError, listed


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

    @property
    def _blocks(self) -> Blocks | None:
        return common_blocks(part._blocks for part in self._parts)

    def _expect(self, indices: Indices, pass_bytes: float | None = None) -> list[Task[Any]]:
        return [
            task
            for part, (start, end) in zip(self._parts, pairwise(self._starts), strict=True)
            for task in part._expect(indices[(start <= indices) & (indices < end)] - start, pass_bytes)
        ]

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


def sources_of(data: Dataset) -> Iterator[Dataset]:
    """It, and all that it is made of."""
    yield data
    for part in data._parts if isinstance(data, Joined) else [data._parent] if isinstance(data, View) else []:
        yield from sources_of(part)
