"""The `tfrecord` package in torch's DataLoader, with pad_sequence."""

import torch

from benchmarks.contenders.text.torch_rows import load
from benchmarks.contenders.tfrecord_opencv import shuffled
from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches


def text(corpus: Corpus, batch_size: int, workers: int) -> Batches:
    features = {"input_ids": "int", "label": "int"}
    rows = shuffled(corpus, features, lambda record: (torch.from_numpy(record["input_ids"]), record["label"].item()))
    return load(rows, batch_size, workers)
