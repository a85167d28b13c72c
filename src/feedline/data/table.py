"""A dataset whose columns are all in memory."""

from collections.abc import Mapping, Sequence

from feedline.data.arrays import Indices
from feedline.data.batch import Batch, Column
from feedline.data.column_dataset import ColumnDataset
from feedline.data.ragged import Ragged
from feedline.data.schema import Schema, select_fields
from feedline.data.splits import Rows


class Table(ColumnDataset):
    """A subclass gives `_where`, and reads any field of the schema that has no column here."""

    def __init__(self, schema: Schema, columns: Mapping[str, Column], size: int, splits: Mapping[str, Rows]) -> None:
        self._schema, self._columns, self._size, self._splits = schema, columns, size, splits

    @property
    def schema(self) -> Schema:
        return self._schema

    def __len__(self) -> int:
        return self._size

    @property
    def _split_rows(self) -> Mapping[str, Rows]:
        return self._splits

    def _read(self, indices: Indices, fields: Sequence[str] | None = None) -> Batch:
        schema = select_fields(self._schema, fields)
        held = {name: self._columns[name] for name in schema if name in self._columns}
        return Batch(schema, held, self._size, self._where).take(indices)

    def _lengths(self, field: str) -> Indices | None:
        column = self._columns.get(field)
        return column.lengths if isinstance(column, Ragged) else None
