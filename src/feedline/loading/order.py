"""Which samples make each batch of an epoch."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from feedline.data.arrays import Indices
from feedline.data.randomness import Permutation, hash_key

_POSITIONS_AT_ONCE = 4096


class Ticket(NamedTuple):
    """All that one batch depends on besides the data and the settings."""

    seed: int
    epoch: int
    step: int
    """How many batches come before it in the pass."""
    positions: Indices
    keys: Indices | list[Any]
    """An array of indices that are in range, or a list of whatever a sampler gave."""
    mixes_within: bool = False
    """Whether transforms that mix samples must find their partners in this batch."""

    def key_list(self) -> list[Any]:
        return self.keys if isinstance(self.keys, list) else list(self.keys.tolist())

    def only(self, rows: list[int]) -> "Ticket":
        keys = self.key_list()
        return self._replace(positions=self.positions[rows], keys=[keys[row] for row in rows])


class Order(Protocol):
    def __len__(self) -> int:
        """Batches in a pass; a TypeError where that is not known."""

    def tickets(self, seed: int, epoch: int, first_step: int = 0) -> Iterator[Ticket]: ...


@dataclass(frozen=True)
class ComputedOrder:
    """Index arithmetic: any part of any epoch takes constant time and memory."""

    size: int
    batch_size: int
    shuffle: bool
    drop_last: bool

    def __len__(self) -> int:
        return count_batches(self.size, self.batch_size, self.drop_last)

    def tickets(self, seed: int, epoch: int, first_step: int = 0) -> Iterator[Ticket]:
        permutation = Permutation(self.size, hash_key(seed, epoch, "order")) if self.shuffle else None
        end = min(len(self) * self.batch_size, self.size)
        stretch = self.batch_size * max(_POSITIONS_AT_ONCE // self.batch_size, 1)
        for first in range(first_step * self.batch_size, end, stretch):
            positions = np.arange(first, min(first + stretch, end))
            indices = positions if permutation is None else permutation[positions]
            for step, start in enumerate(range(0, len(positions), self.batch_size), first // self.batch_size):
                rows = slice(start, start + self.batch_size)
                yield Ticket(seed, epoch, step, positions[rows], indices[rows])


@dataclass(frozen=True)
class SampledOrder:
    """The order of somebody else's batch sampler."""

    batches: Any

    def __len__(self) -> int:
        return len(self.batches)

    def tickets(self, seed: int, epoch: int, first_step: int = 0) -> Iterator[Ticket]:
        end = 0
        for step, batch in enumerate(self.batches):
            keys = list(batch)
            start, end = end, end + len(keys)
            if step >= first_step:
                yield Ticket(seed, epoch, step, np.arange(start, end), keys)


@dataclass(frozen=True)
class Batched:
    """A batch sampler over any iterable, with the attributes of torch's."""

    sampler: Iterable[Any]
    batch_size: int
    drop_last: bool

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[list[Any]]:
        # Some iterators start again whenever `iter` is called on them, and islice calls it.
        items = (item for item in self.sampler)
        while len(batch := list(islice(items, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch


def count_batches(size: int, batch_size: int, drop_last: bool) -> int:
    return size // batch_size if drop_last else -(-size // batch_size)
