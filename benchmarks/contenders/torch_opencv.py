"""torch's DataLoader with simplejpeg and OpenCV.

Without `floats_in_workers` the consumer makes the floats, so a quarter of the bytes cross between processes.
"""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.contenders import opencv_steps as steps
from benchmarks.contenders.torch_loading import listed, load, stacked
from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches


def ragged(corpus: Corpus, batch_size: int, workers: int, floats_in_workers: bool) -> Batches:
    if floats_in_workers:
        return load(corpus, batch_size, _then(steps.ragged, steps.scaled), listed, workers)
    return (
        ([torch.from_numpy(steps.scaled(image.numpy())) for image in images], targets)
        for images, targets in load(corpus, batch_size, steps.ragged, listed, workers)
    )


def letterbox(corpus: Corpus, batch_size: int, workers: int, floats_in_workers: bool) -> Batches:
    return load(corpus, batch_size, steps.letterbox, stacked, workers)


def crop(corpus: Corpus, batch_size: int, workers: int, floats_in_workers: bool) -> Batches:
    if floats_in_workers:
        return load(corpus, batch_size, _then(steps.crop, steps.normalized), stacked, workers)
    return (
        (torch.from_numpy(steps.normalized(images.numpy())), targets)
        for images, targets in load(corpus, batch_size, steps.crop, stacked, workers)
    )


def _then(step: Callable[..., Any], to_floats: Callable[[Any], Any]) -> Callable[..., Any]:
    def prepare(*sample: Any) -> Any:
        image, target = step(*sample)
        return to_floats(image), target

    return prepare
