"""The three stages of every collate."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from feedline.data.arrays import Array, import_torch
from feedline.data.batch import Batch
from feedline.data.context import Context, draw_seed
from feedline.data.plan import Plan
from feedline.data.schema import Schema
from feedline.errors import UsageError
from feedline.render.cpu import PIXEL_TYPES
from feedline.transforms.base import Transform, apply_all, checked_transforms

Planned = TypeVar("Planned")
Rendered = TypeVar("Rendered")


class StagedCollate(ABC, Generic[Planned, Rendered]):
    """A function of a list of samples, for any loader. Ours reads columns and drives the stages itself.

    `_plan` and `_finish` are short and need the GIL, so they run on the thread that iterates. `_render` is long and
    frees the GIL, so it runs on a worker. No stage changes the collate, or depends on anything but its arguments.
    """

    def __init__(self, transforms: Iterable[Transform], dtype: Any, to: str) -> None:
        self._transforms = checked_transforms(transforms)
        self._dtype = _pixel_type(dtype)
        if to not in ("torch", "numpy"):
            raise UsageError(f'to is "torch" or "numpy", not {to!r}')
        self._to = to
        if to == "torch":
            import_torch()

    def __call__(self, samples: Sequence[Any]) -> Any:
        if len(samples) == 0:
            raise UsageError("there are no samples to collate")
        batch = self._gather(samples)
        rows = np.arange(len(batch))
        context = Context(draw_seed() if self._transforms else 0, 0, rows, rows, len(batch), batch.take)
        return self._finish(self._render(self._plan(batch, context)))

    @abstractmethod
    def _gather(self, samples: Sequence[Any]) -> Batch:
        """Samples as columns."""

    def _fields(self, schema: Schema) -> list[str] | None:
        """The fields worth reading from a dataset; None is all."""
        return None

    @abstractmethod
    def _plan(self, batch: Batch, context: Context) -> Planned: ...

    @abstractmethod
    def _render(self, planned: Planned) -> Rendered: ...

    @abstractmethod
    def _finish(self, rendered: Rendered) -> Any: ...

    @property
    def _runs_user_code(self) -> bool:
        return any(transform._runs_user_code for transform in self._transforms)

    @property
    def _plan_is_short(self) -> bool:
        return not self._runs_user_code and not any(transform._reads_more for transform in self._transforms)

    def _transformed(self, batch: Batch, context: Context) -> Batch:
        """With `image` as a Plan that the transforms have edited."""
        return apply_all(self._transforms, batch.with_column("image", Plan.of(batch["image"])), context)

    def _deliver(self, array: Array) -> Any:
        """In the user's framework, without a copy."""
        return import_torch().from_numpy(array) if self._to == "torch" else array


def _pixel_type(dtype: Any) -> str:
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if name not in PIXEL_TYPES:
        raise UsageError(f"dtype is one of {', '.join(PIXEL_TYPES)}, not {dtype!r}")
    return name
