"""Which stored numbers a plain list of classes names, in records that name none themselves."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from feedline.data.column_dataset import ColumnDataset
from feedline.data.joined import sources_of
from feedline.data.ragged import Ragged
from feedline.formats.class_lists import ClassList
from feedline.records.conventions.keys import FIRST_IDS
from feedline.records.dataset import RecordDataset
from feedline.records.other_splits import other_files, tables_of
from feedline.records.passes import read_through
from feedline.records.readers import Reader
from feedline.records.survey import positions_to_survey, remembered
from feedline.records.table import Table


def with_stored_ids(classes: ClassList, data: ColumnDataset, fields: Sequence[str]) -> ClassList:
    """The whole source decides, so that every split and shard of it gets the same labels."""
    parts = [part for part in sources_of(data) if isinstance(part, RecordDataset)]
    names = [name for name in fields if name in data.schema and data.schema[name].is_number]
    if classes.states_ids or not names:
        return classes
    usual = FIRST_IDS.get(parts[0]._readers[names[0]].features[0].key or "", 0)
    found: set[int] = set()
    for table, readers in _tables(parts, names):
        found.update(_numbers_in(table, readers, len(classes.names), everywhere=usual != 0))
        if 0 in found or len(classes.names) in found:
            break
    return classes.for_numbers(found, usual, parts[0]._table.shards[0].path)


def _tables(parts: Sequence[RecordDataset], names: Sequence[str]) -> Iterator[tuple[Table, Mapping[str, Reader]]]:
    readers = [{name: part._readers[name] for name in names} for part in parts]
    yield from zip((part._table for part in parts), readers, strict=True)
    for part, own in zip(parts, readers, strict=True):
        yield from ((table, own) for table in tables_of(other_files(part._table)))


def _numbers_in(table: Table, readers: Mapping[str, Reader], count: int, everywhere: bool) -> list[int]:
    """Up to the first 0 or `count`: each rules out one way of counting."""

    def look() -> list[int]:
        found: set[int] = set()
        positions = np.arange(table.count) if everywhere else positions_to_survey(table)
        for _, batch in read_through(table, readers, positions):
            for column in batch.columns.values():
                found.update(np.unique(column.values if isinstance(column, Ragged) else column).tolist())
            if 0 in found or count in found:
                break
        return list(found)

    return list(remembered(table, ("class ids", count, everywhere, list(readers.values())), look))
