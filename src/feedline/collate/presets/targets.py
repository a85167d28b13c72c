"""The containers of a batch. Their attributes tell `fl.show` how to name labels and undo normalisation."""

from typing import Any, NamedTuple, TypeVar

from feedline.data.batch import Batch
from feedline.data.plan import Normalization
from feedline.data.schema import Schema


class Target(dict[str, Any]):
    __slots__ = ("label_offset", "normalization", "schema")
    schema: Schema
    label_offset: int
    normalization: Normalization | None


class _Pair(NamedTuple):
    images: Any
    targets: Any


class Pair(_Pair):
    """A named tuple, which torch and JAX both know how to walk, with room for the attributes of a Target."""


Container = TypeVar("Container", Target, Pair)


def described(container: Container, batch: Batch, label_offset: int = 0) -> Container:
    known: Any = container
    known.schema, known.label_offset, known.normalization = batch.schema, label_offset, batch["image"].normalization
    return container
