"""torch's DataLoader and pad_sequence, on tensors that are already in memory."""

from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset

import feedline as fl
from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches


def text(corpus: Corpus, batch_size: int, workers: int) -> Batches:
    rows = [(torch.from_numpy(sample["input_ids"]), sample["label"]) for sample in fl.open(corpus.folder)]
    return load(rows, batch_size, workers)


def load(rows: Any, batch_size: int, workers: int) -> Batches:
    torch.set_num_threads(1)
    loader = DataLoader(
        rows,
        batch_size,
        shuffle=not isinstance(rows, IterableDataset),
        collate_fn=_padded,
        num_workers=workers,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )
    while True:
        yield from loader


def _padded(samples: list[Any]) -> tuple[Any, Any]:
    ids, labels = zip(*samples, strict=True)
    return pad_sequence(list(ids), batch_first=True), torch.tensor(labels)
