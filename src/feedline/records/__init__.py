"""TFRecord files: reading anybody's, and the parts that a pack is made of."""

from feedline.records.class_ids import with_stored_ids
from feedline.records.indexing import write_indexes
from feedline.records.opening import open_records
from feedline.records.places import matches_of, places_of
from feedline.records.reader import read_records
from feedline.records.recognition import holds_records
from feedline.records.sources import not_found
from feedline.records.writer import RecordWriter

__all__ = [
    "RecordWriter",
    "holds_records",
    "matches_of",
    "not_found",
    "open_records",
    "places_of",
    "read_records",
    "with_stored_ids",
    "write_indexes",
]
