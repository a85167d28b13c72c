"""Batches of samples that are alike in size."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.data.arrays import Array, Indices
from feedline.data.randomness import Permutation, hash_key, hash_words
from feedline.errors import UsageError
from feedline.loading.arguments import at_least, is_stream
from feedline.loading.epochs import Epochs
from feedline.loading.order import Ticket
from feedline.loading.ranks import Share
from feedline.loading.sizes import sizes_by

_BUCKET_RATIO = 1.02
"""Sizes this close count as equal, so that a sample meets other companions in every epoch."""


class BucketSampler:
    """A batch sampler, for any loader, whose batches hold samples of like size. Each pass is the next epoch.

    A batch has at most `batch_size` samples, and at most `max_tokens` once padded; give either or both. `by` is
    "length", "aspect_ratio", the name of a field whose length counts, a function of a sample, or a number for each.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        by: Any = "length",
        seed: int = 0,
    ) -> None:
        if batch_size is None and max_tokens is None:
            raise UsageError("BucketSampler needs batch_size, max_tokens or both")
        if is_stream(data):
            raise UsageError("BucketSampler needs a dataset with a length and an index; fl.pack makes one of a stream")
        most_samples = len(data) + 1 if batch_size is None else at_least(1, "batch_size", batch_size)
        budget = None if max_tokens is None else at_least(1, "max_tokens", max_tokens)
        sizes = sizes_by(data, by, needs_tokens=budget is not None)
        if budget is not None and sizes.max(initial=0) > budget:
            raise UsageError(
                f"sample {sizes.argmax()} has {sizes.max()} tokens, more than max_tokens={budget}; raise it, or if the "
                "collate truncates, give the truncated lengths with `by`"
            )
        self._seed, self._epochs = operator.index(seed), Epochs()
        self._buckets = np.floor(np.log(np.maximum(sizes, 1e-9, dtype=float)) / np.log(_BUCKET_RATIO)).astype(np.int16)
        self._starts = _batch_starts(sizes, self._buckets, most_samples, budget)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[list[int]]:
        # As a generator it takes an epoch only once it is read: torch's loader calls `iter` twice for one pass.
        for ticket in BucketOrder(self, Share()).tickets(self._seed, self._epochs.begin(counts=True).epoch):
            yield ticket.key_list()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch."""
        self._epochs.choose(epoch)


@dataclass(frozen=True)
class BucketOrder:
    """The ranks deal out the batches, and the epoch wraps round until each has as many."""

    sampler: BucketSampler
    share: Share

    def __len__(self) -> int:
        return -(-len(self.sampler) // self.share.ranks)

    def tickets(self, seed: int, epoch: int, first_step: int = 0) -> Iterator[Ticket]:
        buckets, starts, own_seed = self.sampler._buckets, self.sampler._starts.tolist(), self.sampler._seed
        shuffled = hash_words(hash_key(own_seed, epoch, "buckets"), np.arange(len(buckets), dtype=np.uint64)).argsort()
        indices = shuffled[buckets[shuffled].argsort(kind="stable")]
        turns = (np.arange(first_step, len(self)) * self.share.ranks + self.share.rank) % len(self.sampler)
        batches = Permutation(len(self.sampler), hash_key(own_seed, epoch, "batches"))[turns]
        for step, batch in enumerate(batches.tolist(), first_step):
            start, end = starts[batch : batch + 2]
            yield Ticket(seed, epoch, step, np.arange(start, end), indices[start:end])


def _batch_starts(sizes: Array, buckets: Array, most_samples: int, budget: int | None) -> Indices:
    """Where batches start among the samples sorted by bucket. It holds for any order within the buckets."""
    if budget is None:
        return np.append(np.arange(0, len(sizes), most_samples), len(sizes))
    _, members, counts = np.unique(buckets, return_inverse=True, return_counts=True)
    longest = np.zeros(len(counts))
    np.maximum.at(longest, members, sizes)
    starts, first = [0], 0
    for length, count in zip(longest.tolist(), counts.tolist(), strict=True):
        fitting = min(int(budget // length), most_samples) if length else most_samples
        if first - starts[-1] >= fitting:
            starts.append(first)
        first += count
        starts += range(starts[-1] + fitting, first, fitting)
    return np.array([*starts, first] if first else starts)
