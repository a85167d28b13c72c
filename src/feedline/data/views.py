"""Views with the same samples as another dataset, under other field names or classes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.crew import Task
from feedline.data.arrays import Array, Indices
from feedline.data.batch import Batch
from feedline.data.blocks import Blocks, Shuffle
from feedline.data.column_dataset import ColumnDataset, Traced
from feedline.data.ragged import Ragged, owners
from feedline.data.repeats import cannot_split, has_copies, is_asked_by_torch_random_split
from feedline.data.schema import Classes, Schema, select_fields
from feedline.data.splits import Rows, Splits
from feedline.errors import DataError, UsageError, did_you_mean, listed

LABEL_FIELDS = ("labels", "label")


class View(ColumnDataset):
    """Another dataset, with everything as it is there. A subclass overrides what it changes."""

    def __init__(self, parent: ColumnDataset) -> None:
        self._parent = parent
        self._runs_user_code = parent._runs_user_code
        self._is_weighted = parent._is_weighted
        self._findings = parent._findings

    @property
    def schema(self) -> Schema:
        return self._parent.schema

    def __len__(self) -> int:
        if is_asked_by_torch_random_split():
            check_has_no_copies(self)
        return len(self._parent)

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        return self._parent._read(self._in_parent(indices), fields)

    def _where(self, index: int) -> str:
        return self._parent._where(index)

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        return self._parent._split_rows

    @property
    def _unchosen_in_parts(self) -> Splits:
        return self._parent._unchosen_rows

    def _trace(self, indices: Indices) -> Iterator[Traced]:
        return self._parent._trace(self._in_parent(indices))

    @property
    def _may_repeat(self) -> bool:
        return self._parent._may_repeat

    @property
    def _bytes_per_sample(self) -> float | None:
        return self._parent._bytes_per_sample

    def _lengths(self, field: str) -> Indices | None:
        return self._from_parent(self._parent._lengths(field))

    def _picture_sizes(self, field: str) -> Indices | None:
        return self._from_parent(self._parent._picture_sizes(field))

    @property
    def _blocks(self) -> Blocks | None:
        return self._parent._blocks

    def _shuffled(self, key: int, global_batch_size: int) -> Shuffle:
        return self._parent._shuffled(key, global_batch_size)

    @property
    def _shuffle_name(self) -> str | None:
        return self._parent._shuffle_name

    def _expect(self, indices: Indices, pass_bytes: float | None = None) -> list[Task[Any]]:
        return self._parent._expect(self._in_parent(indices), pass_bytes)

    def _in_parent(self, indices: Indices) -> Indices:
        return indices

    def _from_parent(self, per_sample: Indices | None) -> Indices | None:
        """What the parent knows of each of its samples, for this view's samples."""
        return per_sample


def check_has_no_copies(data: ColumnDataset) -> None:
    if has_copies(data):
        raise cannot_split("torch's random_split")


class Renamed(View):
    """Only the fields that `sources` names: it maps each new name to the parent's."""

    def __init__(self, parent: ColumnDataset, sources: Mapping[str, str]) -> None:
        super().__init__(parent)
        select_fields(parent.schema, sources.values())
        self._sources = dict(sources)
        self._schema = replace(parent.schema, fields={name: parent.schema[old] for name, old in sources.items()})

    @property
    def schema(self) -> Schema:
        return self._schema

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        schema = select_fields(self._schema, fields)
        batch = self._parent._read(indices, [self._sources[name] for name in schema])
        columns, taken = {}, set()
        for name in schema:
            source = self._sources[name]
            # A second name gets a copy, or masking "labels" in place would change "input_ids" too.
            columns[name] = (batch.select([source]).take(np.arange(len(batch))) if source in taken else batch)[source]
            taken.add(source)
        return Batch(schema, columns, len(batch), batch.where)

    def _picture_sizes(self, field: str) -> Indices | None:
        return self._parent._picture_sizes(self._sources[field])

    def _lengths(self, field: str) -> Indices | None:
        return self._parent._lengths(self._sources[field])


class Relabelled(View):
    """Labels that index `classes`: matched by name, or by id where the parent names no classes.

    A label with no match is an error. With `drop_objects`, an object with such a label is left out instead.
    """

    def __init__(self, parent: ColumnDataset, classes: Classes, *, drop_objects: bool = False) -> None:
        super().__init__(parent)
        self._classes, self._drop_objects = classes, drop_objects
        self._label_fields = [name for name in LABEL_FIELDS if name in parent.schema]
        if not self._label_fields and "segmentation" not in parent.schema:
            raise UsageError(
                f'`classes` needs a field called "label" or "labels", and the fields are {listed(parent.schema, 20)}; '
                'say which one holds the classes, as in columns={"label": ...}'
            )
        fields = {name: replace(parent.schema[name], dtype="int64") for name in self._label_fields}
        self._schema = replace(parent.schema, fields={**parent.schema.fields, **fields}, classes=classes)
        self._labels: dict[object, int] = {name: label for label, name in enumerate(classes.names)}
        if (stored := parent.schema.classes) is None:
            self._labels |= {number: label for label, number in enumerate(classes.ids)}
        else:
            self._labels |= {old: self._labels[name] for old, name in enumerate(stored.names) if name in self._labels}

    @property
    def schema(self) -> Schema:
        return self._schema

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        schema = select_fields(self._schema, fields)
        drops = self._drop_objects and any(field.per_object for field in schema.values())
        batch = self._parent._read(indices, [*schema, "labels"] if drops and "labels" not in schema else fields)
        for name in self._label_fields:
            if name not in batch:
                continue
            if not (drops and name == "labels"):
                for row, cause in self.unmatched(batch, name)[:1]:
                    raise DataError(f"{batch.where(row)}: {cause}")
            column = batch[name]
            labels = self._translate(column.values if isinstance(column, Ragged) else column)
            batch = batch.with_column(name, Ragged(labels, column.offsets) if isinstance(column, Ragged) else labels)
        if drops:
            batch = batch.keep_objects(batch["labels"].values >= 0)
        return Batch(schema, {name: batch[name] for name in schema}, len(batch), batch.where)

    def _lengths(self, field: str) -> Indices | None:
        return None if self._drop_objects else self._parent._lengths(field)

    def unmatched(self, stored: Batch, name: str) -> list[tuple[int, str]]:
        """The row and the cause for each of the parent's labels that has no class here."""
        column = stored[name]
        values = column.values if isinstance(column, Ragged) else column
        lacking = np.argwhere(self._translate(values) < 0)
        if not len(lacking):
            return []
        rows = owners(column.offsets) if isinstance(column, Ragged) else np.arange(len(stored))
        return [(int(rows[at[0]]), self._why_unmatched(values[tuple(at)])) for at in lacking]

    def _translate(self, values: Array) -> Indices:
        distinct, positions = np.unique(values, return_inverse=True)
        labels = np.array([self._labels.get(value, -1) for value in distinct.tolist()], np.int64)
        return labels[positions].reshape(values.shape)

    def _why_unmatched(self, value: str | int) -> str:
        names = self._parent.classes
        if not isinstance(value, str) and not (names and 0 <= value < len(names)):
            return f"label {value} is not among the ids of `classes` ({listed(self._classes.ids)}); map names to ids"
        return not_in_class_list(value if isinstance(value, str) else (names or [])[value], self._classes.names)


def not_in_class_list(name: str, known: Sequence[str]) -> str:
    return f'class "{name}" is not in the class list{did_you_mean(name, known)}'
