"""Grain with simplejpeg and OpenCV, on threads or processes. Each worker makes whole batches."""

from collections.abc import Callable
from typing import Any

import grain
import numpy as np
from absl import flags

from benchmarks.contenders import opencv_steps as steps
from benchmarks.corpus import Corpus, Files
from benchmarks.workloads import Batches

# Grain reads absl's flags, which raise until they are parsed.
flags.FLAGS.mark_as_parsed()


def ragged(corpus: Corpus, batch_size: int, **workers: int) -> Batches:
    def collate(samples: list[Any]) -> Any:
        return [steps.scaled(image) for image, _ in samples], [target for _, target in samples]

    return _load(corpus, batch_size, steps.ragged, collate, **workers)


def letterbox(corpus: Corpus, batch_size: int, **workers: int) -> Batches:
    def collate(samples: list[Any]) -> Any:
        return np.stack([image for image, _ in samples]), [target for _, target in samples]

    return _load(corpus, batch_size, steps.letterbox, collate, **workers)


def crop(corpus: Corpus, batch_size: int, **workers: int) -> Batches:
    def collate(samples: list[Any]) -> Any:
        images = np.empty((len(samples), *samples[0][0].shape), np.float32)
        for (image, _), slot in zip(samples, images, strict=True):
            steps.normalized(image, out=slot)
        return images, None

    return _load(corpus, batch_size, steps.crop, collate, **workers)


def _load(
    corpus: Corpus, batch_size: int, step: Callable[..., Any], collate: Callable[..., Any], threads: int, processes: int
) -> Batches:
    batches = (
        grain.MapDataset.source(Files(corpus))
        .shuffle(seed=0)
        .repeat()
        .map(lambda sample: step(*sample))
        .batch(batch_size, batch_fn=collate)
        .to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads))
    )
    if processes:
        batches = batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=processes, per_worker_buffer_size=2))
    yield from batches
