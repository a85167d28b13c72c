"""Record files as a Dataset."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from feedline.data.dataset import Dataset, Joined, Subset
from feedline.data.schema import Field, Schema
from feedline.errors import DataError, UsageError, listed, warn
from feedline.records.conventions import Choices, interpret
from feedline.records.dataset import RecordDataset
from feedline.records.features import Feature, FeatureParser
from feedline.records.inference import Overrides, check_overrides, named_facts, parse_overrides, reader_for
from feedline.records.packs import open_pack
from feedline.records.shard import Shard, counted, salvaged
from feedline.records.sources import Found, find_records
from feedline.records.splits import find_splits
from feedline.records.survey import in_reads, survey
from feedline.records.table import Table, tell_of_inflating

_INDEXING_THREADS = 8


def open_records(
    sources: Sequence[str],
    *,
    raw: bool = False,
    schema: Mapping[str, Field | str] | None = None,
    images: str | os.PathLike[str] | None = None,
    box_format: str | None = None,
    exif: str = "auto",
    on_error: str = "raise",
) -> Dataset:
    """`sources` are files, folders, globs or `name@10`. With `raw`, the fields are the features under their keys."""
    if on_error not in ("raise", "skip"):
        raise UsageError(f'on_error is "raise" or "skip", not {on_error!r}')
    choices = Choices(parse_overrides(schema), None if images is None else Path(images), box_format, exif)
    parts = [_without_damage(_open(found, raw, choices, on_error == "skip")) for found in find_records(sources)]
    if not parts:
        raise UsageError("there is nothing to open: the list of sources is empty")
    return parts[0] if len(parts) == 1 else Joined(parts)


def read_records(
    path: str | os.PathLike[str], *, raw: bool = False, schema: Mapping[str, Field | str] | None = None
) -> Iterator[Any]:
    """One TFRecord file's records, in order: dicts of features or, with `raw` or if they are no Examples, bytes.

    A feature that always has one value is that value; others are arrays, or lists of bytes. `schema` overrides types,
    as in `{"name": "text", "box": "float32[?,4]"}`. Damage raises once the records before it have been given.
    """
    overrides = parse_overrides(schema)
    shard = Shard.at(Path(path))
    return _records_of(Table([salvaged(shard)]), raw, overrides)


def _records_of(table: Table, raw: bool, overrides: Overrides) -> Iterator[Any]:
    shard = table.shards[0]
    sound = min(shard.damage, default=shard.count)
    if raw or ((found := survey(table)).payloads is not None and not overrides):
        parser = FeatureParser([payload := Feature(None, "bytes", single=True)])
        for positions in in_reads(table, np.arange(sound)):
            yield from table.read(positions, parser)[payload].flat
    else:
        facts = named_facts(found)
        check_overrides(overrides, facts if sound else overrides)
        readers = {name: reader_for(name, facts[name], overrides.get(name), raw=True) for name in facts}
        yield from map(dict, RecordDataset(table, readers, Schema({}))[:sound])
    if shard.damage:
        raise DataError(f"{table.where(sound)}: {shard.damage[sound]}")


def _open(found: Found, raw: bool, choices: Choices, skip: bool) -> RecordDataset:
    if found.home is None or found.manifest is None:
        table = _table_of(found.files, skip)
        splits = find_splits(table)
    else:
        pack = open_pack(found.home.folder, found.manifest, [path.name for path in found.files] or None, skip)
        if not raw:
            return _overridden(pack, found.manifest.keys, choices.overrides)
        table, splits = pack._table, pack._splits
    facts = named_facts(survey(table))
    if raw:
        check_overrides(choices.overrides, facts)
        readers = {name: reader_for(name, facts[name], choices.overrides.get(name), raw) for name in facts}
        return RecordDataset(table, readers, Schema({}), splits)
    return RecordDataset(table, *interpret(table, facts, choices), splits)


def _table_of(paths: Sequence[Path], skip: bool) -> Table:
    shards = [Shard.at(path) for path in paths]
    tell_of_inflating(shards)
    with ThreadPoolExecutor(_INDEXING_THREADS) as pool:
        return Table(list(pool.map(salvaged if skip else counted, shards)))


def _overridden(pack: RecordDataset, keys: Mapping[str, str], overrides: Overrides) -> RecordDataset:
    check_overrides(overrides, pack.schema)
    changed = {name: field for name, field in overrides.items() if field != pack.schema[name]}
    if not changed:
        return pack
    facts, readers = named_facts(survey(pack._table)), dict(pack._readers)
    for name, field in changed.items():
        readers[name] = reader_for(name, facts[keys[name]], field)
    return RecordDataset(pack._table, readers, pack.schema, pack._splits)


def _without_damage(data: RecordDataset) -> Dataset:
    table = data._table
    if not any(shard.damage for shard in table.shards):
        return data
    sound = table.sound_positions()
    lost = np.setdiff1d(np.arange(len(data)), sound, assume_unique=True).tolist()
    places = [f"{table.where(position)} ({table.damage_at(position)})" for position in lost]
    warn(f"left out {len(lost)} damaged record{'s' * (len(lost) > 1)}: {listed(places, 50)}")
    return Subset(data, sound)
