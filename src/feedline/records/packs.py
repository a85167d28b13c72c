"""Opening a pack, or some of its shards, by its manifest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from feedline.data.arrays import Indices, offsets_of
from feedline.errors import DataError, MissingFileError
from feedline.records.dataset import RecordDataset, Spans, join_spans
from feedline.records.layout import reader_of
from feedline.records.manifest import Manifest, ShardEntry
from feedline.records.shard import SKIP_HINT, Shard, salvaged
from feedline.records.table import Table, runs_of


def open_pack(
    folder: Path, manifest: Manifest, chosen: Sequence[str] | None = None, skip: bool = False
) -> RecordDataset:
    """The whole pack comes in the order it was written in; `chosen` shards come one after another."""
    entries, splits, order = list(manifest.shards), manifest.splits, manifest.order
    if chosen is not None:
        numbers = {entry.file: number for number, entry in enumerate(entries)}
        runs = runs_of([entry.records for entry in entries], order)
        runs = np.concatenate([runs[runs[:, 1] == numbers[name]] for name in chosen])
        splits = {name: kept for name, spans in splits.items() if len(kept := _among(spans, runs[:, 0], runs[:, 3]))}
        entries, order = [entries[numbers[name]] for name in chosen], None
    shards = [_shard_of(folder, entry, manifest.compression is not None, skip) for entry in entries]
    readers = {name: reader_of(field, manifest.keys[name]) for name, field in manifest.schema.items()}
    return RecordDataset(Table(shards, order), readers, manifest.schema, splits)


def _shard_of(folder: Path, entry: ShardEntry, compressed: bool, skip: bool) -> Shard:
    path = folder / entry.file
    try:
        shard = replace(
            Shard.at(path, compressed),
            count=entry.records,
            inflated_size=entry.inflated_bytes,
            index_checksum=entry.index_checksum,
        )
    except MissingFileError:
        raise MissingFileError(
            f"{path}: this shard of the pack is missing; copy it again, or open the others by a pattern"
        ) from None
    if skip:
        checked = salvaged(replace(shard, index_checksum=None), entry.records)
        if checked.count != entry.records:
            raise DataError(f"{path}: it has more records than the manifest says; delete the manifest to read them")
        return checked if checked.damage else shard
    if shard.size < entry.bytes:
        raise DataError(
            f"{path}: it is cut short, at {shard.size} of {entry.bytes} bytes; {SKIP_HINT} (if it was replaced on "
            "purpose, delete the manifest)"
        )
    if shard.size > entry.bytes:
        raise DataError(
            f"{path}: it has {shard.size} bytes, and the manifest says {entry.bytes}; if it was replaced on purpose, "
            "delete the manifest"
        )
    return shard


def _among(spans: Spans, starts: Indices, counts: Indices) -> Spans:
    """Where the spans' positions are, once only those runs are kept and laid end to end."""
    if not len(spans) or not len(starts):
        return spans[:0]
    cuts = np.unique(np.concatenate([spans[:, 0], spans.sum(axis=1), starts, starts + counts]))
    pieces, lengths = cuts[:-1], np.diff(cuts)
    by_start = starts.argsort()
    run = by_start[starts[by_start].searchsorted(pieces, "right") - 1]
    span = spans[spans[:, 0].searchsorted(pieces, "right") - 1]
    inside = (starts[run] <= pieces) & (pieces < starts[run] + counts[run])
    inside &= (span[:, 0] <= pieces) & (pieces < span.sum(axis=1))
    return join_spans((offsets_of(counts)[run] + pieces - starts[run])[inside], lengths[inside])
