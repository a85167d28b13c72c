"""For loaders that work on threads: each workload's step for one sample, and its function of a list of those."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import opencv_steps as steps


class Recipe(NamedTuple):
    step: Callable[..., Any]
    collate: Callable[[list[Any]], Any]


def _listed(samples: list[Any]) -> Any:
    return [steps.scaled(image) for image, _ in samples], [target for _, target in samples]


def _stacked(samples: list[Any]) -> Any:
    return np.stack([image for image, _ in samples]), [target for _, target in samples]


def _normalized(samples: list[Any]) -> Any:
    images = np.empty((len(samples), *samples[0][0].shape), np.float32)
    for (image, _), slot in zip(samples, images, strict=True):
        steps.normalized(image, out=slot)
    return images, None


RAGGED = Recipe(steps.ragged, _listed)
LETTERBOX = Recipe(steps.letterbox, _stacked)
CROP = Recipe(steps.crop, _normalized)
