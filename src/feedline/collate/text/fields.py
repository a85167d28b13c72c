"""Choosing the text or the token ids among a sample's fields."""

import re
from collections.abc import Collection, Mapping

from feedline.data.schema import Field, Schema
from feedline.errors import UsageError, listed, warn
from feedline.formats.text.sheet import LABEL_NAMES

TEXT = Field("text")
BESIDE_TOKENS = ("attention_mask", "token_type_ids", "labels", "label", "text_pair")

_NOT_TOKENS = frozenset({*BESIDE_TOKENS, "special_tokens_mask", "position_ids"})
_TOKEN_NAMES = ("input_ids", "token_ids", "tokens", "ids")
_CONTENT_NAMES = ("text", "words", "messages", "conversations", *_TOKEN_NAMES)
_IDENTIFIER = re.compile(r"(^|_)(id|uid|guid|uuid|url|path)$", re.IGNORECASE)
_MEANT_FOR_MODELS = (
    *("position_ids", "global_attention_mask", "decoder_input_ids", "label_ids", "start_positions", "end_positions"),
    *("completion_mask", "assistant_masks", "loss_mask", "bbox", "pixel_values"),
)


def token_field(fields: Mapping[str, Field], has_tokenizer: bool) -> str:
    """The field of token ids; else, with a tokenizer, the field of text."""
    for name in _TOKEN_NAMES:
        if name in fields and _holds_ids(fields[name]):
            return name
    if "input_ids" in fields:
        raise UsageError(
            f'"input_ids" is {fields["input_ids"]}, not integers, one a token; '
            "call the tokenizer on one text, and without return_tensors"
        )
    # Beside a field that is named as the content, other text is a title or an id, and other numbers are tags.
    named = [name for name in fields if str(name).lower() in _CONTENT_NAMES]
    own = named or [name for name in fields if name not in _NOT_TOKENS and not _IDENTIFIER.search(str(name))]
    texts = [name for name in own if fields[name] == TEXT and str(name).lower() not in LABEL_NAMES]
    found = (texts if has_tokenizer else []) + [name for name in own if _holds_ids(fields[name])]
    if len(found) == 1:
        return found[0]
    if found:
        raise UsageError(
            f'any of {listed(found)} could be the text; call it "text", or "input_ids" if it is token ids, '
            f'as fl.open does with columns={{"text": "{found[0]}", ...}}. A second text is "text_pair"'
        )
    if texts:
        raise UsageError(
            f'"{texts[0]}" is raw text, which needs a tokenizer: pass one to the collate, or give "input_ids"'
        )
    if named:
        raise UsageError(f'"{named[0]}" is neither one text nor token ids; tokenise it first, and give "input_ids"')
    raise UsageError(
        f'a sample needs "input_ids", a list of integers, or "text", but has {Schema(fields)}. A Hugging Face '
        "Trainer removes the columns that its model does not name, unless given remove_unused_columns=False"
    )


def warn_of_unread(names: Collection[str]) -> None:
    """A model would learn something else without these fields, and might not say so."""
    if unread := [name for name in _MEANT_FOR_MODELS if name in names]:
        warn(
            f'the text collates leave out {listed(unread)}; to hide tokens from the loss, give "labels" with -100 '
            "there, and to deliver every key, use C.Collate with C.Pad"
        )


def _holds_ids(field: Field) -> bool:
    return len(field.shape) == 1 and field.dtype.startswith(("int", "uint"))
