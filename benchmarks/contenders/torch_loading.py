"""torch's DataLoader around a function of one sample."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from benchmarks.corpus import Corpus, Files
from benchmarks.workloads import Batches


class _Prepared(Dataset[Any]):
    def __init__(self, files: Files, prepare: Callable[..., Any]) -> None:
        self._files, self._prepare = files, prepare

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Any:
        return self._prepare(*self._files[index])


def listed(samples: list[Any]) -> tuple[Any, Any]:
    return [torch.as_tensor(image) for image, _ in samples], [target for _, target in samples]


def stacked(samples: list[Any]) -> tuple[Any, Any]:
    images, targets = zip(*samples, strict=True)
    # In a worker, default_collate stacks straight into shared memory.
    return default_collate(list(images)), None if targets[0] is None else targets


def load(
    corpus: Corpus, batch_size: int, prepare: Callable[..., Any], collate: Callable[..., Any], workers: int
) -> Batches:
    """`prepare` turns encoded bytes, boxes and labels into an image and its target."""
    # The workers have the cores, and the consumer's idle OpenMP threads would spin on them.
    torch.set_num_threads(1)
    loader = DataLoader(
        _Prepared(Files(corpus), prepare),
        batch_size,
        shuffle=True,
        collate_fn=collate,
        num_workers=workers,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    while True:
        yield from loader
