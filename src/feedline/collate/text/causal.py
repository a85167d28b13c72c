"""Text for models that predict the next token."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.collate.cutting import Cutter
from feedline.collate.text.base import IGNORED, Inputs, TokenCollate, Tokens
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.ragged import Ragged, pad_rows
from feedline.errors import DataError, UsageError, at_least
from feedline.transforms.base import Transform


class CausalLM(TokenCollate):
    """`input_ids`, `attention_mask` and `labels`: the ids, or a sample's own labels, unshifted and -100 on padding.

    The arguments are those of `C.Text`. `pack=True` joins the samples into one row, and a number into rows of that
    length. A packed batch has no `attention_mask`: restarting `position_ids` and cumulative lengths keep samples apart.
    """

    _beside = ("attention_mask", "labels")

    def __init__(
        self,
        tokenizer: Any = None,
        pad_id: int | None = None,
        max_length: int | None = None,
        multiple_of: int = 1,
        pack: bool | int | None = None,
        *,
        transforms: Iterable[Transform] = (),
        dtype: Any = "float32",
        to: str = "torch",
    ) -> None:
        if pad_id is None and getattr(tokenizer, "pad_token_id", None) is None:
            # Padding is masked by position, so any id serves.
            pad_id = getattr(tokenizer, "eos_token_id", None) or 0
        super().__init__(tokenizer, pad_id, max_length, multiple_of, transforms, dtype, to)
        self._packs = pack is not None and pack is not False
        self._row_length = at_least(2, "pack", pack) if self._packs and pack is not True else None
        if self._row_length is not None and self._row_length % self._multiple_of:
            raise UsageError(f"pack={pack} is not a multiple of multiple_of={multiple_of}")

    def _inputs(self, tokens: Tokens, batch: Batch, context: Context) -> Inputs:
        tokens = self._labelled(tokens, batch)
        return self._packed(tokens, batch) if self._packs else self._padded(tokens)

    def _cutter(self, batch: Batch) -> Cutter | None:
        if self._packs:
            return None
        tokens = self._labelled(self._tokens(batch), batch)
        return Cutter(self._paddings(tokens), self._deliver, tokens.is_truncated)

    def _labelled(self, tokens: Tokens, batch: Batch) -> Tokens:
        ids, offsets = tokens.columns["input_ids"], tokens.offsets
        if "labels" not in tokens.columns and isinstance(batch.columns.get("labels"), Ragged):
            raise UsageError('"labels" holds one entry a token, so the sample needs "input_ids", not raw text')
        labels = tokens.columns.get("labels", ids)
        if self._packs or self._left:
            # A sample's first token would be predicted from padding, or from another sample.
            labels = labels.copy()
            labels[offsets[:-1][offsets[:-1] < offsets[1:]]] = IGNORED
        return replace(tokens, columns={"input_ids": ids, "labels": labels})

    def _packed(self, tokens: Tokens, batch: Batch) -> Inputs:
        total, lengths = int(tokens.offsets[-1]), np.diff(tokens.offsets)
        width = self._row_length or max(total, 1) + -max(total, 1) % self._multiple_of
        if lengths.max() > width:
            row = int(lengths.argmax())
            raise DataError(
                f"{batch.where(row)}: its {lengths[row]} tokens do not fit a row of {width}; "
                f"raise `pack`, or cut it with max_length={width}"
            )
        row_offsets = _row_offsets(tokens.offsets, width)
        inputs: Inputs = {
            name: pad_rows(Ragged(values, row_offsets), width, self._fills[name])
            for name, values in tokens.columns.items()
        }
        # Where each sample starts once rows are padded. The padding at a row's end counts as one more sample.
        rows = row_offsets[:-1].searchsorted(tokens.offsets, "right") - 1
        starts = tokens.offsets - row_offsets[rows] + rows * width
        ends = np.diff(row_offsets) + np.arange(len(row_offsets) - 1) * width
        bounds = np.unique(np.concatenate([starts, ends, [inputs["input_ids"].size]]))
        inputs["position_ids"] = Tokens({}, bounds, 0).positions().reshape(-1, width)
        longest = int(np.diff(bounds).max())
        for side in "qk":
            inputs[f"cu_seq_lens_{side}"], inputs[f"max_length_{side}"] = bounds.astype(np.int32), longest
        # With a cache, which most models make unless told not to, attention runs across the samples of a row.
        inputs["use_cache"] = False
        return inputs


def _row_offsets(offsets: Indices, width: int) -> Indices:
    """Each row takes whole samples, in order, while they fit."""
    starts = [0]
    while len(starts) == 1 or starts[-1] < offsets[-1]:
        starts.append(int(offsets[offsets.searchsorted(starts[-1] + width, "right") - 1]))
    return np.array(starts, np.int64)
