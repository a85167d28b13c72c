"""Text for models that fill in hidden tokens."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.collate.text.base import IGNORED, Inputs, TokenCollate, Tokens
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.ragged import length_range, owners
from feedline.errors import UsageError
from feedline.transforms.base import Transform

_SHARE_MASKED = 0.8
_SHARE_REPLACED = 0.1


class MaskedLM(TokenCollate):
    """`input_ids`, `attention_mask` and `labels`, which hold the chosen tokens and -100 elsewhere.

    Each token that is not special is chosen with `probability`. Of those, 80% become the mask token, 10% a random
    token, and 10% stay. The other arguments are those of `C.Text`.
    """

    _beside = ("attention_mask", "token_type_ids", "text_pair")

    def __init__(
        self,
        tokenizer: Any,
        pad_id: int | None = None,
        max_length: int | None = None,
        multiple_of: int = 1,
        *,
        probability: float = 0.15,
        transforms: Iterable[Transform] = (),
        dtype: Any = "float32",
        to: str = "torch",
    ) -> None:
        if getattr(tokenizer, "mask_token_id", None) is None:
            raise UsageError("C.MaskedLM needs a tokenizer with a mask token; for models such as GPT-2, use C.CausalLM")
        if not 0 < probability <= 1:
            raise UsageError(f"probability is over 0 and at most 1, not {probability!r}")
        super().__init__(tokenizer, pad_id, max_length, multiple_of, transforms, dtype, to)
        self._probability, self._mask_id, self._vocabulary = probability, tokenizer.mask_token_id, len(tokenizer)
        self._special_ids = np.array(tokenizer.all_special_ids, np.int64)

    @property
    def _is_random(self) -> bool:
        return True

    def _inputs(self, tokens: Tokens, batch: Batch, context: Context) -> Inputs:
        ids = tokens.columns["input_ids"]
        # One draw a token settles whether it is chosen, what becomes of it, and which token replaces it.
        table = context.within("masking").uniform(length_range(tokens.offsets)[1])
        draws = table[owners(tokens.offsets), tokens.positions()] / self._probability
        draws[np.isin(ids, self._special_ids)] = 1
        hidden = np.where(draws < _SHARE_MASKED, self._mask_id, ids)
        replaced = (draws >= _SHARE_MASKED) & (draws < _SHARE_MASKED + _SHARE_REPLACED)
        shares = (draws[replaced] - _SHARE_MASKED) / _SHARE_REPLACED
        hidden[replaced] = np.minimum(shares * self._vocabulary, self._vocabulary - 1)
        columns = {**tokens.columns, "input_ids": hidden, "labels": np.where(draws < 1, ids, IGNORED)}
        return self._padded(replace(tokens, columns=columns))
