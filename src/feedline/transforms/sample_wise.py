"""Which transforms give a sample the same bytes in any batch, so that several batches can be planned as one."""

from collections.abc import Iterable

from feedline.transforms.base import Transform
from feedline.transforms.colouring import ColorJitter, Grayscale, RandomGrayscale
from feedline.transforms.cropping import CenterCrop, RandomCrop, RandomResizedCrop
from feedline.transforms.erasing import RandomErasing
from feedline.transforms.flipping import RandomHorizontalFlip, RandomVerticalFlip
from feedline.transforms.normalizing import Normalize
from feedline.transforms.resizing import Letterbox, Resize, ScaleJitter

_ALWAYS = (
    CenterCrop,
    ColorJitter,
    Grayscale,
    Letterbox,
    Normalize,
    RandomGrayscale,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    Resize,
)


def are_sample_wise(transforms: Iterable[Transform]) -> bool:
    """They also leave output `i` with source `i` and fills alone, which `Plan.stretch` relies on."""
    return all(map(_is_sample_wise, transforms))


def _is_sample_wise(step: Transform) -> bool:
    # By exact type, since a subclass may do anything.
    if type(step) is RandomErasing:
        return not isinstance(step.value, str)
    if type(step) is RandomCrop:
        return step.p == 1 and step.padding_mode == "constant"
    if type(step) is RandomResizedCrop or type(step) is ScaleJitter:
        return step.p == 1
    return type(step) in _ALWAYS
