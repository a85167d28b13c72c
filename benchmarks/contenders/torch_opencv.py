"""torch's DataLoader with simplejpeg and OpenCV.

Without `floats_in_workers` the consumer makes the floats, so a quarter of the bytes cross between processes.
"""

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.contenders import opencv_steps as steps
from benchmarks.contenders.torch_loading import PreparedFiles, Source, listed, load, stacked
from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches


def ragged(
    corpus: Corpus, batch_size: int, workers: int, floats_in_workers: bool, source: Source = PreparedFiles
) -> Batches:
    if floats_in_workers:
        return load(corpus, batch_size, _then(steps.ragged, steps.scaled), listed, workers, source)
    return (
        ([torch.from_numpy(steps.scaled(image.numpy())) for image in images], targets)
        for images, targets in load(corpus, batch_size, steps.ragged, listed, workers, source)
    )


def letterbox(
    corpus: Corpus, batch_size: int, workers: int, floats_in_workers: bool, source: Source = PreparedFiles
) -> Batches:
    return load(corpus, batch_size, steps.letterbox, stacked, workers, source)


def crop(
    corpus: Corpus, batch_size: int, workers: int, floats_in_workers: bool, source: Source = PreparedFiles
) -> Batches:
    if floats_in_workers:
        return load(corpus, batch_size, _then(steps.crop, steps.normalized), stacked, workers, source)
    return (
        (torch.from_numpy(steps.normalized(images.numpy())), targets)
        for images, targets in load(corpus, batch_size, steps.crop, stacked, workers, source)
    )


def _then(step: Callable[..., Any], to_floats: Callable[[Any], Any]) -> Callable[..., Any]:
    def prepare(*sample: Any) -> Any:
        image, target = step(*sample)
        return to_floats(image), target

    return prepare
