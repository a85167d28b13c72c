"""An epoch's order, as index arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feedline.data.arrays import Indices
from feedline.data.randomness import Permutation, hash_key

_POSITIONS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Ticket:
    """All that one batch depends on besides the data and the settings."""

    seed: int
    epoch: int
    positions: Indices
    indices: Indices


@dataclass(frozen=True)
class Order:
    size: int
    batch_size: int
    shuffle: bool
    drop_last: bool

    def __len__(self) -> int:
        return self.size // self.batch_size if self.drop_last else -(-self.size // self.batch_size)

    def tickets(self, seed: int, epoch: int) -> Iterator[Ticket]:
        permutation = Permutation(self.size, hash_key(seed, epoch, "order")) if self.shuffle else None
        end = min(len(self) * self.batch_size, self.size)
        stretch = self.batch_size * max(_POSITIONS_AT_ONCE // self.batch_size, 1)
        for first in range(0, end, stretch):
            positions = np.arange(first, min(first + stretch, end))
            indices = positions if permutation is None else permutation[positions]
            for start in range(0, len(positions), self.batch_size):
                rows = slice(start, start + self.batch_size)
                yield Ticket(seed, epoch, positions[rows], indices[rows])
