"""Writing one TFRecord file, a record at a time."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image

from feedline import _native, limits, memory
from feedline.data.arrays import as_array
from feedline.data.image import Image
from feedline.data.pictures import Where
from feedline.data.samples import from_samples
from feedline.data.schema import Field, Schema
from feedline.errors import DataError, UsageError, did_you_mean
from feedline.records.features import Kind, Stored, is_utf8
from feedline.records.index import Sizes
from feedline.records.inference import parse_overrides
from feedline.records.pil_images import as_picture
from feedline.records.record_file import RecordFile
from feedline.stores import place_of

_LARGEST_INT64 = np.iinfo(np.int64).max
_KIND_NAMES = {Kind.BYTES: "text or bytes", Kind.FLOAT: "floats", Kind.INT64: "whole numbers"}


class RecordWriter:
    """Writes dicts as tf.train.Example and bytes as they are.

    The file appears, or replaces an earlier one, when the writer is closed, and is then on the disk. An exception in
    its `with` block leaves things as they were. A path that ends in `.gz` is compressed.

    A value is a number, text, bytes, a picture, or a list, array or tensor of them. It is stored flat, as int64,
    float32 or bytes. A key keeps the type of its first value, or that of `schema`, as in `{"score": "float32[?]"}`.
    """

    def __init__(self, path: str | os.PathLike[str], *, schema: Mapping[str, Field | str] | None = None) -> None:
        if not isinstance(place := place_of(path), Path):
            raise UsageError(f"{place}: a RecordWriter writes a local file; fl.pack writes to an object store")
        self._path, self._fields = place, parse_overrides(schema)
        self._kinds = {key: _kind_of(key, field) for key, field in self._fields.items()}
        self._count = 0
        self._file = RecordFile(place)

    def write(self, record: Mapping[str, Any] | bytes) -> None:
        """A record that is refused leaves the file as it was."""
        if not self._file.is_open:
            raise UsageError(f"{self._path}: the writer is closed")
        if isinstance(record, bytes | bytearray | memoryview):
            frame = _native.records.frame(bytes(record))
            _check_size(len(frame), f"{self._path}, record {self._count}")
            self._file.write([frame])
        elif isinstance(record, Mapping):
            self._file.write(self._encode(record))
        else:
            raise UsageError(f"a record is a dict or bytes, not {type(record).__name__}")
        self._count += 1

    def close(self) -> None:
        """Puts the file in place, with the records written so far."""
        self._file.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._file.discard()

    def _encode(self, record: Mapping[str, Any]) -> list[memoryview]:
        place = f"{self._path}, record {self._count}"
        for key in self._fields.keys() - record.keys():
            raise DataError(f'{place}: it lacks "{key}", which the schema names{did_you_mean(key, map(str, record))}')
        columns = []
        for key, value in record.items():
            if not isinstance(key, str) or not is_utf8(key):
                raise UsageError(f"{place}: a key is text, not {key!r}")
            if isinstance(value, np.ndarray) and np.ma.is_masked(value):
                raise DataError(f'{place}, key "{key}": a masked array would lose its mask; give `array.filled(...)`')
            if key in self._fields:
                from_samples([{key: value}], Schema({key: self._fields[key]}), lambda _: place)
            try:
                value = _fitted(value, self._fields[key]) if key in self._fields else value
                kind, values = _flatten(value, self._kinds.get(key, Kind.NONE))
            except (ValueError, TypeError) as error:
                raise DataError(f'{place}, key "{key}": {error}') from None
            # Readers take an absent feature for an empty one, which an empty list of unknown type cannot say.
            if kind != Kind.NONE:
                columns.append(Stored(key, kind, values, np.array([0, len(values)])))
        pieces, _ = encode_records(columns, 1, lambda _: place)
        self._kinds.update((column.key, column.kind) for column in columns)
        return pieces


def encode_records(columns: Sequence[Stored], count: int, where: Where) -> tuple[list[memoryview], Sizes]:
    """Framed Examples, as pieces to write one after another, and their sizes. Refuses what reading would refuse."""
    try:
        pieces, sizes = _native.records.encode(columns, count, memory.allocate)
    except _native.Fault as fault:
        raise DataError(f"{where(fault.args[0])}: {fault.args[1]}") from None
    if sizes.max(initial=0) > limits.RECORD_SIZE.value:
        _check_size(int(sizes.max()), where(int(sizes.argmax())))
    return pieces, sizes


def _check_size(size: int, place: str) -> None:
    limits.RECORD_SIZE.check(size, f"{place}: its record has {size:,} bytes")


def _kind_of(key: str, field: Field) -> Kind:
    if field.is_number:
        return Kind.FLOAT if field.dtype.startswith("float") else Kind.INT64
    if field.dtype not in ("text", "bytes", "image"):
        raise UsageError(f'"{key}" cannot be written as {field}')
    return Kind.BYTES


def _fitted(value: Any, field: Field) -> Any:
    if field.dtype == "image":
        return [_picture_of(item) for item in (value if field.shape else [value])]
    return as_array(value).astype(field.dtype) if field.is_number else value


def _flatten(value: Any, known: Kind) -> tuple[Kind, Any]:
    kind, values = _values_of(value)
    if not len(values) and (known != Kind.NONE or kind == Kind.NONE):
        return known, [] if known == Kind.BYTES else np.empty(0, np.float32 if known == Kind.FLOAT else np.int64)
    if (kind, known) == (Kind.INT64, Kind.FLOAT):
        return known, values.astype(np.float32)
    if known not in (Kind.NONE, kind):
        hint = '; give the writer a schema that says "float32"' if (kind, known) == (Kind.FLOAT, Kind.INT64) else ""
        raise ValueError(f"it holds {_KIND_NAMES[kind]}, but earlier records hold {_KIND_NAMES[known]}{hint}")
    return kind, values


def _values_of(value: Any) -> tuple[Kind, Any]:
    items, seen = [value], set[int]()
    while items and all(isinstance(item, list | tuple) or _holds_objects(item) for item in items):
        if not seen.isdisjoint(level := set(map(id, items))):
            raise ValueError("a list in it holds itself, or its lists differ in depth")
        seen |= level
        items = [inner for item in items for inner in (item.ravel().tolist() if _holds_objects(item) else item)]
    if not items:
        return Kind.NONE, []
    strings = [_string_of(item) for item in items]
    if None not in strings:
        return Kind.BYTES, strings
    numbers = as_array(value).ravel() if not any(strings) else np.array([None])
    # NumPy makes floats of a list in which some whole number passes int64.
    if numbers.dtype.kind == "f" and not all(isinstance(item, int) for item in items):
        with np.errstate(over="ignore"):
            narrowed = numbers.astype(np.float32)
        if (np.isinf(narrowed) != np.isinf(numbers)).any():
            raise ValueError("a number is too large for float32")
        return Kind.FLOAT, narrowed
    if numbers.dtype.kind not in "biu" or (numbers.dtype == np.uint64 and (numbers > _LARGEST_INT64).any()):
        raise ValueError(f"{value!r:.60} is not int64s, floats, text, bytes or pictures")
    return Kind.INT64, numbers.astype(np.int64)


def _picture_of(item: Any) -> Image:
    return as_picture(item) if isinstance(item, PIL.Image.Image) else Image(item)


def _holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "OUS"


def _string_of(item: Any) -> str | bytes | None:
    if isinstance(item, Image | PIL.Image.Image):
        return _picture_of(item).encoded
    if isinstance(item, bytearray | memoryview):
        return bytes(item)
    return item if isinstance(item, str | bytes) else None
