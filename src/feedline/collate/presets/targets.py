"""One image's annotations, as a detector takes them."""

from typing import Any

from feedline.data.plan import Normalization
from feedline.data.schema import Schema


class Target(dict[str, Any]):
    """A dict that also knows what `fl.show` needs to name its labels and to undo the picture's normalisation."""

    __slots__ = ("label_offset", "normalization", "schema")
    schema: Schema
    label_offset: int
    normalization: Normalization | None
