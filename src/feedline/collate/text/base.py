"""What the text collates share: from a batch's columns to rows of tokens, and from those to padded arrays."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from feedline.collate.base import StagedCollate
from feedline.collate.cutting import Padding
from feedline.collate.text.fields import BESIDE_TOKENS, token_field, warn_of_unread
from feedline.collate.text.gathering import gather_text
from feedline.collate.text.tokenizing import Tokenizing
from feedline.data.arrays import Array, Indices, offsets_of
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.ragged import Ragged, fill_bytes, length_range, mark_rows, pad_rows
from feedline.data.schema import Schema
from feedline.errors import DataError, UsageError, at_least
from feedline.transforms.base import Transform

IGNORED = -100
"""The label that a loss leaves out."""

Inputs: TypeAlias = dict[str, Any]
_Rendered: TypeAlias = tuple[Inputs, Mapping[str, int]]
_INT64 = np.dtype(np.int64)


@dataclass(slots=True)
class Tokens:
    columns: dict[str, Array]
    """int64, one number a token: "input_ids", and "token_type_ids" and "labels" where the samples have them."""
    offsets: Indices
    truncated: int
    is_truncated: Array | None = None
    """For each sample, where token ids were cut here."""

    def keeping(self, keep: Array) -> "Tokens":
        columns = {name: values[keep] for name, values in self.columns.items()}
        return Tokens(columns, offsets_of(keep)[self.offsets], self.truncated, self.is_truncated)

    def cut_to(self, length: int, *, at_start: bool) -> "Tokens":
        lengths, positions = np.diff(self.offsets), self.positions()
        kept = self.keeping(positions >= np.repeat(lengths - length, lengths) if at_start else positions < length)
        return replace(kept, truncated=int(np.count_nonzero(lengths > length)), is_truncated=lengths > length)

    def positions(self) -> Indices:
        """Each token's position in its sample."""
        return np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], np.diff(self.offsets))


class TokenCollate(StagedCollate[tuple[Batch, Context], _Rendered]):
    _beside: ClassVar[tuple[str, ...]] = BESIDE_TOKENS
    """The fields that it reads besides the tokens."""

    def __init__(
        self,
        tokenizer: Any,
        pad_id: int | None,
        max_length: int | None,
        multiple_of: int,
        transforms: Iterable[Transform],
        dtype: Any,
        to: str,
    ) -> None:
        super().__init__(transforms, dtype, to)
        if self._transforms:
            raise UsageError("transforms act on pictures; change text with data.map(...)")
        self._max_length = None if max_length is None else at_least(1, "max_length", max_length)
        self._multiple_of = at_least(1, "multiple_of", multiple_of)
        if self._max_length is not None and self._max_length % self._multiple_of:
            raise UsageError(f"max_length={max_length} is not a multiple of multiple_of={multiple_of}")
        self._tokenizing = None if tokenizer is None else Tokenizing(tokenizer, self._max_length)
        self._left = getattr(tokenizer, "padding_side", "right") == "left"
        self._cuts_start = getattr(tokenizer, "truncation_side", "right") == "left"
        if pad_id is None and (pad_id := getattr(tokenizer, "pad_token_id", 0)) is None:
            raise UsageError("this tokenizer has no padding token; pass one, as in pad_id=tokenizer.eos_token_id")
        self._fills = {"input_ids": at_least(0, "pad_id", pad_id), "token_type_ids": 0, "labels": IGNORED}

    @abstractmethod
    def _inputs(self, tokens: Tokens, batch: Batch, context: Context) -> Inputs: ...

    def _gather(self, samples: Sequence[Any]) -> Batch:
        return gather_text(samples, self._tokenizing is not None, self._beside)

    def _fields(self, schema: Schema) -> list[str]:
        warn_of_unread(schema)
        return [token_field(schema, self._tokenizing is not None), *(name for name in self._beside if name in schema)]

    def _plan(self, batch: Batch, context: Context) -> tuple[Batch, Context]:
        return batch, context

    def _render(self, planned: tuple[Batch, Context]) -> _Rendered:
        batch, context = planned
        tokens = self._tokens(batch)
        real = len(tokens.columns["input_ids"])
        inputs = self._inputs(tokens, batch, context)
        padding = inputs["input_ids"].size - real
        return inputs, {"real_values": real, "padded_values": padding, "truncated_samples": tokens.truncated}

    def _finish(self, rendered: _Rendered) -> Inputs:
        deliver = self._deliver
        return {name: deliver(value) if type(value) is np.ndarray else value for name, value in rendered[0].items()}

    def _counts(self, rendered: _Rendered) -> Mapping[str, int]:
        return rendered[1]

    def _tokens(self, batch: Batch) -> Tokens:
        columns = batch.columns
        main = token_field(batch.schema.fields, self._tokenizing is not None)
        if batch.schema.fields[main].dtype == "text":
            assert self._tokenizing is not None
            pairs = columns["text_pair"].tolist() if "text_pair" in columns else None
            encoded, truncated = self._tokenizing(columns[main].tolist(), pairs)
            kept = {name: rows.values for name, rows in encoded.items() if name in (*self._beside, "input_ids")}
            return Tokens(kept, encoded["input_ids"].offsets, truncated)

        ids = as_rows(columns[main])
        tokens = Tokens({"input_ids": _integers(ids.values, main, batch)}, ids.offsets, 0)
        for name in ("token_type_ids", "attention_mask", "labels"):
            if name in columns and name in self._beside and self._is_per_token(name, columns, ids):
                tokens.columns[name] = _integers(_matched(as_rows(columns[name]), ids, name, batch), name, batch)
        # Samples that were padded beforehand lose that padding.
        if (mask := tokens.columns.pop("attention_mask", None)) is not None and not mask.all():
            tokens = tokens.keeping(mask != 0)
        if self._max_length is not None and length_range(tokens.offsets)[1] > self._max_length:
            tokens = tokens.cut_to(self._max_length, at_start=self._cuts_start)
        return tokens

    def _is_per_token(self, name: str, columns: Mapping[str, Any], ids: Ragged) -> bool:
        return isinstance(columns[name], Ragged) or columns[name].ndim == 2

    def _padded(self, tokens: Tokens) -> Inputs:
        offsets, left = tokens.offsets, self._left
        # A model cannot run on no tokens at all.
        width = max(length_range(offsets)[1], 1)
        width += -width % self._multiple_of
        inputs = {
            name: pad_rows(Ragged(values, offsets), width, self._fills[name], left)
            for name, values in tokens.columns.items()
        }
        inputs["attention_mask"] = mark_rows(offsets, width, _INT64, left)
        return inputs

    def _paddings(self, tokens: Tokens) -> dict[str, Padding | Array]:
        """What `_padded` does, for a Cutter."""
        mask = Padding(tokens.offsets, multiple_of=self._multiple_of, left=self._left, least_width=1)
        paddings = {}
        for name, values in tokens.columns.items():
            fill = fill_bytes(self._fills[name], _INT64)
            paddings[name] = replace(
                mask, values=np.ascontiguousarray(values), fill=fill, is_counted=name == "input_ids"
            )
        return {**paddings, "attention_mask": mask}


def as_rows(column: Any) -> Ragged:
    """A dataset whose samples all have one length holds them as [B,T]."""
    if isinstance(column, Ragged):
        return column
    return Ragged(column.reshape(-1), np.arange(len(column) + 1) * column.shape[1])


def _integers(values: Array, name: str, batch: Batch) -> Array:
    if values.dtype.kind not in "biu" and values.size:
        raise DataError(f'"{name}" holds {values.dtype}, not integers, in the batch that starts with {batch.where(0)}')
    return values.astype(_INT64, copy=False)


def _matched(rows: Ragged, ids: Ragged, name: str, batch: Batch) -> Any:
    if rows.offsets.tobytes() != ids.offsets.tobytes():
        row = int(np.argmax(rows.lengths != ids.lengths))
        raise DataError(
            f'{batch.where(row)}: it has {ids.lengths[row]} tokens, but "{name}" has {rows.lengths[row]} entries'
        )
    return rows.values
