"""What a transform is, and how a list of them is applied."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.errors import UsageError


class Transform(ABC):
    """An edit of a whole batch whose `image` column is a Plan. It touches no pixels."""

    _runs_user_code: ClassVar[bool] = False
    _reads_more: ClassVar[bool] = False
    """Whether it calls `context.read`, which may wait for a disk."""

    @abstractmethod
    def apply(self, batch: Batch, context: Context) -> Batch: ...


def checked_transforms(transforms: Iterable[Transform] | Transform) -> tuple[Transform, ...]:
    steps = tuple(transforms) if isinstance(transforms, Iterable) else (transforms,)
    for step in steps:
        if isinstance(step, type) and issubclass(step, Transform):
            raise UsageError(f"transforms holds the class {step.__name__}; make one, as in T.{step.__name__}(...)")
        if not isinstance(step, Transform):
            raise UsageError(f"transforms holds {step!r}, which is not one of feedline.transforms")
    return steps


def apply_all(transforms: Iterable[Transform], batch: Batch, context: Context) -> Batch:
    for step, transform in enumerate(transforms):
        batch = transform.apply(batch, context.within(step))
    return batch
