"""The Dataset over record files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from feedline import _native
from feedline.crew import Task
from feedline.data.arrays import Indices, offsets_of
from feedline.data.batch import Batch
from feedline.data.blocks import Blocks
from feedline.data.column_dataset import ColumnDataset
from feedline.data.repeats import is_asked_by_torch_random_split
from feedline.data.samples import check_object_counts
from feedline.data.schema import Field, Schema, select_fields
from feedline.data.splits import Rows
from feedline.data.views import check_has_no_copies
from feedline.errors import DataError
from feedline.records.features import Feature, FeatureParser, Kind, Parsed
from feedline.records.inference import infer_field, named_facts
from feedline.records.readers import Plain, Reader
from feedline.records.survey import survey_at
from feedline.records.table import Table, narrowest

Spans: TypeAlias = Indices
"""[R,2]: ascending stretches of positions, each a start and a count."""

_DTYPES = {Kind.BYTES: "bytes", Kind.FLOAT: "float32", Kind.INT64: "int64"}


class RecordDataset(ColumnDataset):
    def __init__(
        self,
        table: Table,
        readers: Mapping[str, Reader],
        about: Schema,
        splits: Mapping[str, Spans] | None = None,
        known_keys: Sequence[tuple[str, bool]] | None = None,
    ) -> None:
        """`about` gives the classes and whatever else a schema says beside its fields.

        Where the fields come from a sample of the records, `known_keys` has the keys that it met, each with whether it
        is a sequence's. A value under any other key is an error, since it would be lost.
        """
        self._known_keys = known_keys
        self._table, self._readers, self._splits = table, dict(readers), dict(splits or {})
        self._schema = replace(about, fields={name: reader.field for name, reader in readers.items()})
        self._parsers: dict[tuple[str, ...] | None, tuple[Schema, FeatureParser]] = {}

    def __getstate__(self) -> dict[str, Any]:
        splits = {name: narrowest(spans) for name, spans in self._splits.items()}
        return {**self.__dict__, "_parsers": {}, "_splits": splits}

    @property
    def schema(self) -> Schema:
        return self._schema

    def __len__(self) -> int:
        if is_asked_by_torch_random_split():
            check_has_no_copies(self)
        return self._table.count

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        schema, parser = self._parser_for(None if fields is None else tuple(fields))
        positions = np.frombuffer(np.asarray(indices, np.int64).tobytes(), np.int64)
        try:
            features = self._table.read(positions, parser)
        except _native.records.Misfit as misfit:
            row, request, kind, count, bad_value = misfit.args
            if request == len(parser.features):
                raise DataError(self._explain_new_key(int(positions[row]))) from None
            cause = self._explain(schema, parser.features[request], Kind(kind), count, bad_value)
            raise DataError(f"{self._where(int(positions[row]))}, {cause}") from None
        parsed = Parsed(
            features,
            positions,
            lambda row: self._where(int(positions[row])),
            lambda row: self._where_with_name(int(positions[row])),
        )
        batch = Batch(schema, {name: self._readers[name].read(parsed) for name in schema}, len(positions), parsed.where)
        check_object_counts(batch)
        return batch

    def _where(self, index: int) -> str:
        return self._table.where(index)

    def _where_with_name(self, index: int) -> str:
        if self._schema.get("name") == Field("text"):
            with suppress(DataError):
                return f"{self._where(index)} ({self._read(np.array([index]), ['name'])['name'][0]})"
        return self._where(index)

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        return {name: _rows_of(spans) for name, spans in self._splits.items()}

    @property
    def _bytes_per_sample(self) -> float | None:
        return self._table.size / len(self) if len(self) else None

    @property
    def _blocks(self) -> Blocks | None:
        return self._table.blocks

    def _expect(self, indices: Indices, pass_bytes: float | None = None) -> list[Task[Any]]:
        return self._table.expect(indices, pass_bytes)

    def _lengths(self, field: str) -> Indices | None:
        return self._index_column(f"length:{field}")

    def _picture_sizes(self, field: str) -> Indices | None:
        heights, widths = self._index_column(f"height:{field}"), self._index_column(f"width:{field}")
        return None if heights is None or widths is None else np.column_stack([heights, widths])

    def _index_column(self, name: str) -> Indices | None:
        parts = self._table.each_shard(lambda shard: (index := shard.own_index()) and index.read(name))
        if any(part is None for part in parts):
            return None
        return self._table.in_order(np.concatenate(parts, dtype=np.int64)) if parts else None

    def _parser_for(self, fields: tuple[str, ...] | None) -> tuple[Schema, FeatureParser]:
        if fields not in self._parsers:
            schema = select_fields(self._schema, fields)
            features = [feature for name in schema for feature in self._readers[name].features]
            parser = FeatureParser(features)
            # One field of several is read to learn of it, as a sampler reads lengths, and not to make samples.
            if self._known_keys is not None and (len(schema) > 1 or len(self._schema) == 1):
                parser.native.allow_only(self._allowed_keys())
            self._parsers[fields] = schema, parser
        return self._parsers[fields]

    def _allowed_keys(self) -> list[tuple[str, bool]]:
        read = [feature for reader in self._readers.values() for feature in reader.features]
        return [*(self._known_keys or ()), *((feature.key or "", feature.is_sequence) for feature in read)]

    def _explain_new_key(self, position: int) -> str:
        allowed = self._allowed_keys()
        for name, found in named_facts(survey_at(self._table, np.array([position]))).items():
            if found.has_values and (found.key, found.is_sequence) not in allowed:
                name = f"{name}/steps" if (name, False) in allowed else name
                field = infer_field(replace(found, least=found.least * found.is_sequence), raw=False)
                return (
                    f'{self._where(position)}, feature "{found.key}": the records that the fields were inferred from '
                    f'lack it; pass schema={{"{name}": "{field}"}} to read it, or `columns` to leave it out'
                )
        return f"{self._where(position)}: the record is not a tf.train.Example, as the others are"

    def _explain(self, schema: Schema, feature: Feature, kind: Kind, count: int, bad_value: bool) -> str:
        name = next(name for name in schema if feature in self._readers[name].features)
        field = schema[name]
        if bad_value:
            found = "bytes that are not UTF-8" if kind == Kind.BYTES else "a number out of range"
            fitting = replace(field, dtype=_DTYPES[kind])
        elif kind != feature.kind:
            found, fitting = f"{kind.name.lower()} values", None
        else:
            found = f"{count or 'no'} value{'s' * (count != 1)}"
            fitting = Field(field.dtype, (None,))
        if fitting is None:
            way_out = "a key must keep one type, so leave it out with `columns`, or open those files apart"
        elif isinstance(self._readers[name], Plain) or name == feature.key:
            way_out = f'pass schema={{"{name}": "{fitting}"}}'
        else:
            way_out = f'pass format="raw" and schema={{"{feature.key}": "{_DTYPES[kind]}[?]"}}'
        return f'feature "{feature.key}": it holds {found}, which does not fit {field}; {way_out}'


def _rows_of(spans: Spans) -> Rows:
    starts, counts = spans.astype(np.int64).T
    if len(spans) <= 1:
        return range(int(starts.sum()), int(spans.sum()))
    offsets = offsets_of(counts)
    return np.asarray(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts))


def join_spans(starts: Indices, counts: Indices) -> Spans:
    """Ascending stretches, with those that touch made one."""
    starts, ends = starts[counts > 0], (starts + counts)[counts > 0]
    firsts, lasts = np.setdiff1d(starts, ends), np.setdiff1d(ends, starts)
    return np.column_stack([firsts, lasts - firsts])
