"""Mirroring."""

from dataclasses import dataclass

from feedline.data import affine
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.transforms.arguments import probability
from feedline.transforms.base import Transform
from feedline.transforms.moving import move


@dataclass(frozen=True)
class RandomHorizontalFlip(Transform):
    """Mirror left and right, with probability `p` for each sample."""

    p: float = 0.5

    def __post_init__(self) -> None:
        probability(self.p)

    def apply(self, batch: Batch, context: Context) -> Batch:
        flips = context.uniform()[:, 0] < self.p
        widths = batch["image"].sizes[:, 1]
        return move(batch, affine.scaling(len(batch), x=1 - 2 * flips, shift_x=widths * flips))
