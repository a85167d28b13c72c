"""Padded text with labels: for classifying, tagging and translating."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.collate.cutting import Cutter, is_plain
from feedline.collate.text.base import IGNORED, Inputs, TokenCollate, Tokens, as_rows
from feedline.data.arrays import Array
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.ragged import Ragged
from feedline.errors import DataError, UsageError
from feedline.transforms.base import Transform


class Text(TokenCollate):
    """`input_ids` and `attention_mask`, int64 [B,T], with `labels` and `token_type_ids` where there are any.

    Args:
        tokenizer: A Hugging Face tokenizer. Raw text needs one; it also tells the padding's id and side.
        pad_id: The padding's id. None is the tokenizer's, or 0 without one.
        max_length: Longer samples are cut to this. None cuts nothing.
        multiple_of: Rounds T up.
    """

    def __init__(
        self,
        tokenizer: Any = None,
        pad_id: int | None = None,
        max_length: int | None = None,
        multiple_of: int = 1,
        *,
        transforms: Iterable[Transform] = (),
        dtype: Any = "float32",
        to: str = "torch",
    ) -> None:
        super().__init__(tokenizer, pad_id, max_length, multiple_of, transforms, dtype, to)

    def _is_per_token(self, name: str, columns: Mapping[str, Any], ids: Ragged) -> bool:
        if not super()._is_per_token(name, columns, ids):
            return False
        return name != "labels" or _are_tags(as_rows(columns[name]), ids, columns.get("attention_mask"))

    def _inputs(self, tokens: Tokens, batch: Batch, context: Context) -> Inputs:
        inputs = self._padded(tokens)
        name = "labels" if "labels" in batch.columns else "label"
        if "labels" not in inputs and name in batch.columns:
            inputs["labels"] = _labels(batch, name)
        return inputs

    def _cutter(self, batch: Batch) -> Cutter | None:
        tokens = self._tokens(batch)
        fields, name = self._paddings(tokens), "labels" if "labels" in batch.columns else "label"
        if "labels" not in fields and name in batch.columns:
            # Several labels a sample may be one a token in some batch, though not in all.
            if not is_plain(batch[name]) or (name == "labels" and batch[name].ndim > 1):
                return None
            fields["labels"] = _labels(batch, name)
        return Cutter(fields, self._deliver, tokens.is_truncated)


def _are_tags(labels: Ragged, ids: Ragged, mask: Any) -> bool:
    """A translation may be as long as its source too, once both are padded, but it goes on under the padding."""
    if labels.values.dtype.kind not in "iu" or labels.offsets.tobytes() != ids.offsets.tobytes():
        return False
    if mask is None or (real := as_rows(mask).values).shape != labels.values.shape:
        return True
    hidden = labels.values[real == 0]
    return bool((hidden == hidden[:1]).all())


def _labels(batch: Batch, name: str) -> Array:
    """Classes as int64, scores as float32, and a target sequence padded with what a loss ignores."""
    column = batch.columns[name]
    is_ragged = isinstance(column, Ragged)
    values = column.values if is_ragged else column
    if values.dtype.kind not in "biuf":
        raise UsageError(
            f'{batch.where(0)}: "{name}" is {column[0]!r:.40}, and a model takes numbers; fl.open turns class names '
            "into labels, and for other data map each name to its number"
        )
    values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64, copy=False)
    if not is_ragged:
        return values  # type: ignore[no-any-return]
    rows = Ragged(values, column.offsets)
    if name == "labels" and values.dtype.kind == "i":
        return np.asarray(rows.to_padded(IGNORED))
    for row in np.flatnonzero(rows.lengths != rows.lengths[0])[:1].tolist():
        raise DataError(
            f'{batch.where(row)}: "{name}" has {rows.lengths[row]} numbers, but {rows.lengths[0]} in {batch.where(0)}; '
            'tags or a translation are padded if they are integers under the key "labels"'
        )
    return np.asarray(values).reshape(len(rows), -1)
