"""The DataLoader."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from feedline.cores import usable_cores
from feedline.data.context import draw_seed
from feedline.data.dataset import Dataset
from feedline.data.randomness import hash_key
from feedline.errors import UsageError, listed, warn
from feedline.loading.arguments import at_least, check_choice, check_sampling, check_workers, is_stream
from feedline.loading.buckets import BucketOrder, BucketSampler
from feedline.loading.default_collate import default_collate, default_convert, has_torch
from feedline.loading.epochs import Epochs
from feedline.loading.order import Batched, ComputedOrder, Order, SampledOrder
from feedline.loading.passes import Course, Ledger, Pass
from feedline.loading.tally import Tally
from feedline.loading.work import own_collate
from feedline.loading.workers import is_built_in, starter, workers_iterate

if TYPE_CHECKING:
    from feedline.loading.processes import Processes

_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers")


class DataLoader:
    """Batches of any dataset. Each is a function of data, settings, seed, epoch and position alone.

    The arguments up to `in_order` are those of `torch.utils.data.DataLoader`, and mean the same.

    Args:
        num_workers: None is one thread a core when all the work is feedline's, and otherwise 0.
        collate_fn: None is `C.Collate()` for a feedline dataset, and torch's `default_collate` for any other.
        seed: fixes the order and every random draw. None draws it from `generator`, or from torch's own.
        worker_type: None is "thread" when all the work is feedline's, and "process" when your code runs.
        on_error: "skip" leaves out samples that fail to load, warns, and lists them in `stats()`.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        worker_type: Literal["thread", "process"] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        self._streamed, self._shuffle = is_stream(dataset), bool(shuffle)
        check_sampling(self._streamed, batch_size, self._shuffle, sampler, batch_sampler, drop_last)
        check_choice("worker_type", worker_type, (None, "thread", "process"))
        check_choice("on_error", on_error, ("raise", "skip"))
        if self._streamed and on_error == "skip":
            raise UsageError(
                'an iterator cannot go on after an error, so on_error="skip" needs a dataset with an index'
            )
        if isinstance(sampler, BucketSampler):
            raise UsageError("a BucketSampler gives whole batches; pass it as batch_sampler, with no batch_size")
        if isinstance(batch_sampler, BucketSampler) and len(batch_sampler._buckets) != len(dataset):
            sizes = f"{len(batch_sampler._buckets)} samples, and this dataset has {len(dataset)}"
            raise UsageError(f"the BucketSampler was made for {sizes}; make it from the same dataset")

        self.dataset, self._sampler, self._batch_sampler = dataset, sampler, batch_sampler
        is_sized = batch_size is not None and batch_sampler is None
        self.batch_size = at_least(1, "batch_size", batch_size) if is_sized else None
        self.drop_last, self.in_order, self.on_error = drop_last, in_order, on_error
        self.collate_fn = _default_collate(dataset, batch_size) if collate_fn is None else collate_fn
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self.timeout, self.persistent_workers, self.generator = timeout, persistent_workers, generator

        built_in = is_built_in(dataset, self.collate_fn) and worker_init_fn is None and multiprocessing_context is None
        self.worker_type = worker_type or ("thread" if built_in or not has_torch() else "process")
        if num_workers is None:
            num_workers = usable_cores() if built_in or worker_type else 0
        self.num_workers = at_least(0, "num_workers", num_workers)
        check_workers(self, prefetch_factor)
        self.prefetch_factor = 2 if self.num_workers else None
        if prefetch_factor is not None:
            self.prefetch_factor = at_least(1, "prefetch_factor", prefetch_factor)

        self.seed = draw_seed(generator) if seed is None else operator.index(seed)
        self._epochs = batch_sampler._epochs if isinstance(batch_sampler, BucketSampler) else Epochs()
        self._tally = Tally()
        self._idle_processes: dict[int, list[Processes]] = {}
        if (shuffle or isinstance(batch_sampler, BucketSampler)) and isinstance(dataset, Dataset):
            _warn_of_mixed_splits(dataset)

    def __len__(self) -> int:
        """Batches in a pass. For an iterable dataset it is an estimate, as in torch."""
        return len(self._order())

    def __iter__(self) -> Iterator[Any]:
        """Each pass is the next epoch."""
        return Pass(self._begin, self.__len__)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "_tally"):
            raise UsageError(f"{name} cannot be set once the loader is made; make another loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle_processes": {}}

    def __class_getitem__(cls, sample_type: Any) -> type["DataLoader"]:
        """Annotations such as `DataLoader[Tensor]` carry over from torch."""
        return cls

    @property
    def sampler(self) -> Any:
        """The one that was given, or else the indices of the next pass."""
        return _OwnSampler(self) if self._sampler is None else self._sampler

    @property
    def batch_sampler(self) -> Any:
        if self.batch_size is None:
            return self._batch_sampler
        return Batched(self.sampler, self.batch_size, self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch, also for a sampler or an iterable dataset that has `set_epoch`."""
        self._epochs.choose(epoch)
        inner = getattr(self._batch_sampler, "sampler", None)
        for follower in (self._sampler, self._batch_sampler, inner, self.dataset if self._streamed else None):
            if (set_epoch := getattr(follower, "set_epoch", None)) is not None:
                set_epoch(epoch)

    def stats(self) -> dict[str, Any]:
        """The latest pass so far: its speed, the share of its time spent waiting, padding, and skipped samples."""
        return self._tally.summary()

    def _order(self) -> Order:
        if isinstance(self._batch_sampler, BucketSampler):
            return BucketOrder(self._batch_sampler)
        if self._batch_sampler is not None:
            return SampledOrder(self._batch_sampler)
        if self._streamed or self._sampler is not None:
            items = self.dataset if self._sampler is None else self._sampler
            return SampledOrder(Batched(items, self.batch_size or 1, self.drop_last))
        return ComputedOrder(len(self.dataset), self.batch_size or 1, self._shuffle, self.drop_last)

    def _begin(self) -> Course:
        epoch, has_tickets = self._epochs.begin(), not workers_iterate(self)
        self._tally = Tally()
        tickets = self._order().tickets(self.seed, epoch) if has_tickets else iter(())
        return Course(Ledger(tickets), starter(self, hash_key(self.seed, epoch, "workers")), has_tickets, self._tally)


@dataclass(frozen=True)
class _OwnSampler:
    """Where training loops and Lightning look for `set_epoch`."""

    loader: DataLoader

    def __len__(self) -> int:
        return len(self.loader.dataset)

    def __iter__(self) -> Iterator[int]:
        loader = self.loader
        order = ComputedOrder(len(self), 1024, loader._shuffle, drop_last=False)
        return (index for ticket in order.tickets(loader.seed, loader._epochs.next) for index in ticket.key_list())

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)


def _default_collate(dataset: Any, batch_size: int | None) -> Callable[[Any], Any]:
    if batch_size is None:
        return default_convert
    return own_collate() if isinstance(dataset, Dataset) else default_collate


def _warn_of_mixed_splits(dataset: Dataset) -> None:
    if dataset._split_unchosen:
        warn(
            f"this loader shuffles the splits {listed(dataset.splits)} together, so a model would train on its "
            'evaluation data; open the dataset with split="train", or with split="all" if that is meant'
        )
