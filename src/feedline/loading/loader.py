"""The DataLoader."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from feedline.collate.base import StagedCollate
from feedline.cores import usable_cores
from feedline.data.context import draw_seed
from feedline.data.dataset import Dataset
from feedline.errors import UsageError, listed, warn
from feedline.loading.order import Order
from feedline.loading.threads import prefetched
from feedline.loading.work import ColumnWork, SampleWork, Work, compute


class DataLoader:
    """Batches of a dataset. Each is a function of data, settings, seed, epoch and position alone."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        *,
        num_workers: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        drop_last: bool = False,
        timeout: float = 0,
        generator: Any = None,
        prefetch_factor: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.dataset, self.collate_fn = dataset, collate_fn or list
        self.batch_size, self.drop_last, self.timeout = _at_least(1, "batch_size", batch_size), drop_last, timeout
        self.prefetch_factor = _at_least(1, "prefetch_factor", 2 if prefetch_factor is None else prefetch_factor)
        self.seed = draw_seed(generator) if seed is None else operator.index(seed)
        self._shuffle, self._epoch = bool(shuffle), 0

        self._work: Work
        if isinstance(dataset, Dataset) and isinstance(collate_fn, StagedCollate):
            self._work = ColumnWork(dataset, collate_fn)
            built_in = not (dataset._runs_user_code or collate_fn._runs_user_code)
        else:
            self._work, built_in = SampleWork(dataset, self.collate_fn), False
        default_workers = usable_cores() if built_in else 0
        self.num_workers = default_workers if num_workers is None else _at_least(0, "num_workers", num_workers)

        if shuffle and isinstance(dataset, Dataset) and dataset._split_unchosen:
            warn(
                f"this loader shuffles the splits {listed(dataset.splits)} together, so a model would train on its "
                'evaluation data; open the dataset with split="train", or with split="all" if that is meant'
            )

    def __len__(self) -> int:
        return len(self._order())

    def __iter__(self) -> Iterator[Any]:
        """Each pass is the next epoch."""
        tickets = self._order().tickets(self.seed, self._epoch)
        self._epoch += 1
        if self.num_workers == 0:
            return (compute(self._work, ticket) for ticket in tickets)
        return prefetched(self._work, tickets, self.num_workers, self.prefetch_factor, self.timeout)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch."""
        self._epoch = _at_least(0, "epoch", epoch)

    def _order(self) -> Order:
        return Order(len(self.dataset), self.batch_size, self._shuffle, self.drop_last)


def _at_least(least: int, name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name} is a whole number, {least} or more, not {value!r}")
    return operator.index(value)
