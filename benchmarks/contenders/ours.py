"""feedline, on its packed shards, with no setting tuned."""

from typing import Any

import feedline as fl
from benchmarks.corpus import Corpus
from benchmarks.workloads import CROP_SIDE, LETTERBOX_SIDE, MEAN, STD, Batches
from feedline import collate as C, transforms as T


def ragged(corpus: Corpus, batch_size: int) -> Batches:
    return _load(corpus, batch_size, C.Detection(transforms=[T.RandomHorizontalFlip()]))


def letterbox(corpus: Corpus, batch_size: int) -> Batches:
    transforms = [T.RandomHorizontalFlip(), T.Letterbox(LETTERBOX_SIDE)]
    return _load(corpus, batch_size, C.Detection(stack=True, dtype="uint8", transforms=transforms))


def crop(corpus: Corpus, batch_size: int) -> Batches:
    transforms = [T.RandomResizedCrop(CROP_SIDE), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    return _load(corpus, batch_size, C.Detection(stack=True, transforms=transforms))


def _load(corpus: Corpus, batch_size: int, collate: Any) -> Batches:
    loader = fl.DataLoader(fl.open(corpus.packed), batch_size, shuffle=True, collate_fn=collate)
    while True:
        yield from loader
