"""Where a batch stands in its run: all that a transform may depend on besides the samples."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.data.affine import Floats
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.randomness import hash_key, uniform
from feedline.data.replacing import replace


@dataclass(frozen=True, eq=False)
class Context:
    seed: int
    epoch: int
    positions: Indices
    """[B] each sample's position in the epoch."""
    indices: Indices
    """[B] each sample's index among those that `read` offers."""
    population: int
    read: Callable[[Indices], Batch]
    """More samples to mix in, by an index below `population`. A transform gets them after the steps before it."""
    stream: tuple[int | str, ...] = ()
    knows_epoch: bool = True
    """False in another loader, which tells a collate nothing but the samples."""

    def within(self, name: int | str) -> "Context":
        """For one step of the work, whose draws are independent of every other step's."""
        return replace(self, stream=(*self.stream, name))

    def take(self, rows: Indices) -> "Context":
        """For those rows of the batch, which keep their draws."""
        return replace(self, positions=self.positions[rows], indices=self.indices[rows])

    def uniform(self, count: int = 1) -> Floats:
        """[B,count] in [0, 1). The same context gives the same numbers again: use `within` for others."""
        return uniform(hash_key(self.seed, self.epoch, *self.stream), self.positions, count)


def draw_seed(generator: Any = None) -> int:
    """From a torch generator, else from torch's own, which follows its workers' seeds, else from NumPy's."""
    torch = sys.modules.get("torch")
    if torch is None:
        return int(np.random.randint(1 << 62, dtype=np.int64))
    device = "cpu" if generator is None else generator.device
    return int(torch.randint(1 << 62, (), generator=generator, device=device))
