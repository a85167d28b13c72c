"""Finding the text or the token ids, and the labels, among a sample's fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.collate.numbers import NUMBER, Place, holds_numbers, to_numbers
from feedline.data.arrays import object_array
from feedline.data.batch import Batch
from feedline.data.pictures import Where
from feedline.data.ragged import Ragged
from feedline.data.schema import Field, Schema
from feedline.errors import DataError, UsageError, listed
from feedline.formats.text.sheet import LABEL_NAMES

TEXT = Field("text")
BESIDE_TOKENS = ("attention_mask", "token_type_ids", "labels", "label", "text_pair")

_NOT_TOKENS = frozenset({*BESIDE_TOKENS, "special_tokens_mask", "position_ids"})
_TOKEN_NAMES = ("input_ids", "token_ids", "tokens", "ids")
_TOKENS = Field("int64", (None,))


def token_field(fields: Mapping[str, Field], has_tokenizer: bool) -> str:
    """The field of token ids; else, with a tokenizer, the field of text."""
    for name in _TOKEN_NAMES:
        if name in fields and _holds_ids(fields[name]):
            return name
    own = {name: field for name, field in fields.items() if name not in _NOT_TOKENS}
    texts = [name for name, field in own.items() if field == TEXT and name.lower() not in LABEL_NAMES]
    found = [name for name, field in own.items() if _holds_ids(field)]
    if has_tokenizer and texts:
        found = [name for name in texts if name.lower() == "text"] or texts + found
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(
            f'any of {listed(found)} could be the text; call it "text", or "input_ids" if it is token ids, '
            f'as fl.open does with columns={{"text": "{found[0]}", ...}}. A second text is "text_pair"'
        )
    if texts:
        raise UsageError(f'"{texts[0]}" is raw text, which needs a tokenizer: pass one to the collate')
    raise UsageError(
        f'a sample needs "input_ids", a list of integers, or "text", but has {Schema(fields)}. A Hugging Face '
        "Trainer removes the columns that its model does not name, unless given remove_unused_columns=False"
    )


def _holds_ids(field: Field) -> bool:
    return len(field.shape) == 1 and field.dtype.startswith(("int", "uint"))


def gather_text(samples: Sequence[Any], has_tokenizer: bool, beside: Sequence[str]) -> Batch:
    """From dicts, from (text or ids, label) pairs, or from texts or ids alone."""

    def where(row: int) -> str:
        return getattr(samples[row], "origin", None) or f"sample {row} of the batch"

    values = _by_key(samples, where)
    fields = {name: _field_of(column) for name, column in values.items()}
    main = token_field(fields, has_tokenizer)
    columns = {}
    for name in (main, *(name for name in beside if name in values)):
        place = Place(f'field "{name}"', where)
        if fields[name] != TEXT:
            columns[name] = _numbers(values[name], place)
            continue
        for row, text in enumerate(values[name]):
            if not isinstance(text, str):
                raise place.error(row, f"{text!r:.60} is not text, as other samples have")
        columns[name] = object_array(values[name])
    return Batch(Schema({name: fields[name] for name in columns}), columns, len(samples), where)


def _by_key(samples: Sequence[Any], where: Where) -> dict[str, list[Any]]:
    first = samples[0]
    if isinstance(first, Mapping):
        for row, sample in enumerate(samples):
            if not isinstance(sample, Mapping):
                raise DataError(f"{where(row)} is a {type(sample).__name__}, but {where(0)} is a dict")
            if sample.keys() != first.keys():
                key = next(key for key in (*first, *sample) if (key in first) != (key in sample))
                lacking, having = (row, 0) if key in first else (0, row)
                raise DataError(f'{where(lacking)} has no "{key}", which {where(having)} has')
        return {name: [sample[name] for sample in samples] for name in first}
    parts = [samples]
    if isinstance(first, tuple | list) and first and not isinstance(first[0], NUMBER):
        if any(not isinstance(sample, tuple | list) or len(sample) != 2 for sample in samples):
            raise UsageError('a sample is a text, token ids, a pair of either and a label, or a dict with "text"')
        parts = list(zip(*samples, strict=True))
    name = "text" if any(isinstance(value, str) for value in parts[0]) else "input_ids"
    return {key: list(part) for key, part in zip((name, "label"), parts, strict=False)}


def _field_of(values: Sequence[Any]) -> Field:
    """Roughly, by the first value that tells: enough to choose among fields."""
    telling = (value for value in values if value is not None and not (isinstance(value, list | tuple) and not value))
    value = next(telling, values[0])
    if isinstance(value, str):
        return TEXT
    if not holds_numbers(value):
        return Field("object")
    if isinstance(value, list | tuple):
        return _TOKENS if not value or isinstance(value[0], int | np.integer) else Field("float64", (None,))
    dtype = str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")
    return Field({"int": "int64", "float": "float64"}.get(dtype, dtype), (None,) * getattr(value, "ndim", 0))


def _numbers(values: list[Any], place: Place) -> Any:
    numbers = to_numbers(values, place)
    if isinstance(numbers, list) or not isinstance(getattr(numbers, "values", numbers), np.ndarray):
        raise place.error(0, "text collates take numbers or lists of numbers, on the CPU")
    if isinstance(numbers, Ragged) and numbers.values.ndim > 1:
        raise place.error(
            0, f"it has shape {list(numbers[0].shape)}, not one number a token; drop the other dimensions"
        )
    return numbers
