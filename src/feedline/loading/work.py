"""The function from a ticket to a batch, cut into the stages that workers run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from feedline import timing
from feedline.collate import Collate
from feedline.collate.base import StagedCollate
from feedline.collate.cutting import Cutter
from feedline.data.arrays import Indices, as_array
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.dataset import Dataset
from feedline.data.image import Image
from feedline.data.ragged import Ragged
from feedline.errors import UsageError, listed
from feedline.loading.default_collate import MismatchError, default_collate, default_convert, has_torch
from feedline.loading.order import Ticket

# Handing a task to a thread costs as much as a small batch does, so one task serves several, up to these sizes.
_SAMPLES_PER_TASK = 2048
_PICTURES_PER_TASK = 8
_BYTES_PER_TASK = 1 << 20
# Rendering sweeps the processor's caches, after which Python is several times slower. So pictures are read and planned
# for several tasks in one go, which costs little memory.
_PICTURES_PER_READ = 64
_BYTES_PER_READ = 10 << 20
# Padding or stacking a batch of so few numbers is mostly Python, which another thread would only slow.
_BYTES_RENDERED_IN_PLACE = 256 << 10


class Planned(NamedTuple):
    """A batch that only feedline's own code has yet to work on."""

    plan: Any
    columns: Batch | None = None
    """What it was planned from."""


class Finished(NamedTuple):
    """A batch from a collate that has no stages, or that skipped them."""

    batch: Any
    counts: Mapping[str, int] = {}


class Work(ABC):
    """`read` and `render` run on threads; `plan` and `finish` are short, and run on the thread that iterates."""

    samples_per_task = samples_per_read = 1
    can_share_render = False
    """Whether nearly all of `render` is work that `cores.share_out` spreads over threads."""
    stages: StagedCollate[Any, Any]

    @abstractmethod
    def prepare(self, ticket: Ticket) -> Planned | Finished:
        """`read` and `plan` for one ticket, which between them run all of the user's code."""

    def read(self, tickets: Sequence[Ticket]) -> Any:
        return None

    def plan(self, tickets: Sequence[Ticket], read: Any) -> list[Any]:
        """For each ticket what `prepare` gives, or a function that gives it, where that is not short."""
        return [partial(self.prepare, ticket) for ticket in tickets]

    def render_is_short(self, tickets: Sequence[Ticket], read: Any) -> bool:
        return False

    def render(self, item: Any) -> Any:
        with timing.stage("collate"):
            prepared = item() if callable(item) else item
            return prepared if isinstance(prepared, Finished) else self.stages._render(prepared.plan)

    def finish(self, rendered: Any) -> tuple[Any, Mapping[str, int]]:
        """The batch, and what it adds to the statistics."""
        if isinstance(rendered, Finished):
            return rendered
        with timing.stage("collate"):
            return self.stages._finish(rendered), self.stages._counts(rendered)

    def try_alone(self, ticket: Ticket) -> None:
        """Raise if the ticket's one sample cannot be loaded."""
        self.finish(self.render(self.prepare(ticket._replace(mixes_within=True))))


def work_for(data: Any, collate: Callable[[Any], Any], *, batched: bool, streamed: bool) -> Work:
    if batched and isinstance(data, Dataset) and isinstance(collate, StagedCollate):
        return ColumnWork(data, collate)
    return SampleWork(None if streamed else data, collate, batched)


def own_collate() -> StagedCollate[Any, Any]:
    return Collate(to="torch" if has_torch() else "numpy")


class ColumnWork(Work):
    """A feedline dataset into a feedline collate, with no sample ever made."""

    def __init__(self, data: Dataset, collate: StagedCollate[Any, Any]) -> None:
        self._data, self.stages, self._population = data, collate, len(data)
        self._fields = fields = collate._fields(data.schema)
        has_pictures = any(data.schema[name].dtype == "image" for name in fields or data.schema)
        self._runs_user_code = collate._runs_user_code
        self.can_share_render = has_pictures and not self._runs_user_code
        most, size = _PICTURES_PER_TASK if has_pictures else _SAMPLES_PER_TASK, max(data._bytes_per_sample or 1, 1)
        self.samples_per_task = self.samples_per_read = min(most, int(_BYTES_PER_TASK / size))
        # Of a size that is not known, so many pictures might be too many.
        if self.can_share_render and data._bytes_per_sample and not data._runs_user_code:
            self.samples_per_read = min(_PICTURES_PER_READ, int(_BYTES_PER_READ / size))

    def prepare(self, ticket: Ticket) -> Planned:
        return self._plan(ticket, self._read(self._indices(ticket)))

    def read(self, tickets: Sequence[Ticket]) -> Batch:
        return self._read(np.concatenate([self._indices(ticket) for ticket in tickets]))

    def plan(self, tickets: Sequence[Ticket], read: Batch) -> list[Any]:
        ends = list(accumulate((len(ticket.keys) for ticket in tickets), initial=0))
        if (cutter := self._cutter(tickets, read)) is not None:
            return [partial(_cut, cutter, start, stop) for start, stop in pairwise(ends)]
        batches = [read] if len(tickets) == 1 else [read.slice(start, stop) for start, stop in pairwise(ends)]
        if self._plan_is_short(tickets):
            with timing.stage("collate"):
                return list(map(self._plan, tickets, batches))
        return [partial(self._plan, ticket, batch) for ticket, batch in zip(tickets, batches, strict=True)]

    def render_is_short(self, tickets: Sequence[Ticket], read: Batch) -> bool:
        arrays = [column.values if isinstance(column, Ragged) else column for column in read.columns.values()]
        if not self._plan_is_short(tickets) or not all(
            isinstance(array, np.ndarray) and array.dtype != object for array in arrays
        ):
            return False
        return bool(sum(array.nbytes for array in arrays) <= _BYTES_RENDERED_IN_PLACE * len(tickets))

    def _plan_is_short(self, tickets: Sequence[Ticket]) -> bool:
        steps = self.stages._transforms
        return not self._runs_user_code and not any(
            step._may_read_for(len(each.keys)) for step in steps for each in tickets
        )

    def _cutter(self, tickets: Sequence[Ticket], read: Batch) -> Cutter | None:
        if len(tickets) == 1 or not self.render_is_short(tickets, read) or not all(len(each.keys) for each in tickets):
            return None
        with timing.stage("collate"):
            return self.stages._cutter(read)

    def _read(self, indices: Indices) -> Batch:
        with timing.stage("read"):
            return self._data._read(indices, self._fields)

    def _indices(self, ticket: Ticket) -> Indices:
        return self._data._checked(ticket.keys) if isinstance(ticket.keys, list) else ticket.keys

    def _plan(self, ticket: Ticket, batch: Batch) -> Planned:
        if ticket.mixes_within:
            context = _within(ticket, batch)
        else:
            indices = self._indices(ticket)
            context = Context(ticket.seed, ticket.epoch, ticket.positions, indices, self._population, self._read)
        return Planned(self.stages._plan(batch, context), batch)


class SampleWork(Work):
    """Any dataset into any function of a list of samples. With no dataset, a ticket's keys are the samples."""

    def __init__(self, data: Any, collate: Callable[[Any], Any], batched: bool) -> None:
        self._data, self._collate, self._batched = data, collate, batched
        if isinstance(data, Dataset):
            # A mapped dataset finds its schema by running the user's function, which must not use up a batch's seed.
            _ = data.schema

    @cached_property
    def stages(self) -> StagedCollate[Any, Any]:  # type: ignore[override]
        return self._collate if isinstance(self._collate, StagedCollate) else own_collate()

    def prepare(self, ticket: Ticket) -> Planned | Finished:
        keys = ticket.key_list()
        samples = self._fetch(keys)
        if not self._batched:
            return self._collated(samples[0])
        if self._collate is default_collate:
            try:
                return Finished(default_collate(samples, ticket.positions.tolist() if self._data is None else keys))
            except MismatchError:
                # torch's collate does not know fl.Image, so such samples get ours.
                if not _holds_picture(samples[0]):
                    raise
        try:
            if self._collate is not default_collate and not isinstance(self._collate, StagedCollate):
                return self._collated(samples)
            if len(samples) == 0:
                raise UsageError("there are no samples to collate")
            batch = self.stages._gather(samples)
            return Planned(self.stages._plan(batch, self._context(ticket, samples, batch)), batch)
        except Exception as error:
            if self._data is not None:
                error.add_note(f"the batch holds the dataset's samples {listed(keys, 64)}")
            raise

    def try_alone(self, ticket: Ticket) -> None:
        # A function of the user's need not take a batch of one, so its errors say nothing about a sample.
        if self._collate is default_collate or isinstance(self._collate, StagedCollate):
            super().try_alone(ticket)
        else:
            self._fetch(ticket.key_list())

    def _collated(self, samples: Any) -> Finished:
        with timing.stage("collate" if self._collate is default_convert else "user"):
            return Finished(self._collate(samples))

    def _fetch(self, keys: list[Any]) -> Any:
        if self._data is None:
            return keys
        with timing.stage("read" if isinstance(self._data, Dataset) else "user"):
            return self._samples(keys)

    def _samples(self, keys: list[Any]) -> Any:
        data = self._data
        if self._batched and (read_all := getattr(data, "__getitems__", None)):
            return read_all(keys)
        samples = []
        try:
            for key in keys:
                samples.append(data[key])
        except Exception as error:
            error.add_note(f"while reading sample {keys[len(samples)]!r:.80} of {type(data).__name__}")
            raise
        return samples

    def _context(self, ticket: Ticket, samples: Sequence[Any], batch: Batch) -> Context:
        indices = None if ticket.mixes_within or not self.stages._transforms else self._indices(ticket)
        if indices is None:
            return _within(ticket, batch)

        def read(others: Indices) -> Batch:
            if len(others) == 0:
                return batch.take(others)
            partners = self._fetch(others.tolist())
            gathered = self.stages._gather(partners)
            if gathered.schema == batch.schema:
                return gathered
            # Types are inferred from values, and a few samples can mislead, as those without any object do.
            return self.stages._gather([*partners, *samples]).slice(0, len(others))

        return Context(ticket.seed, ticket.epoch, ticket.positions, indices, len(self._data), read)

    def _indices(self, ticket: Ticket) -> Indices | None:
        """None where the keys are not positions in the dataset, so that no other key can be guessed."""
        if not isinstance(ticket.keys, list):
            return ticket.keys
        if not isinstance(self._data, Sized) or isinstance(self._data, Mapping):
            return None
        if not all(hasattr(key, "__index__") and np.ndim(key) == 0 for key in ticket.keys):
            return None
        indices, size = as_array(ticket.keys).astype(np.int64), len(self._data)
        return indices % size if ((indices >= -size) & (indices < size)).all() else None


def _cut(cutter: Cutter, start: int, stop: int) -> Finished:
    return Finished(*cutter.cut(start, stop))


def _within(ticket: Ticket, batch: Batch) -> Context:
    # `__getitems__` may give more or fewer samples than it was asked for.
    positions = ticket.positions if len(ticket.positions) == len(batch) else np.resize(ticket.positions, len(batch))
    return Context(ticket.seed, ticket.epoch, positions, np.arange(len(batch)), len(batch), batch.take)


def _holds_picture(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_picture, value.values()))
    if isinstance(value, tuple | list):
        return any(map(_holds_picture, value))
    return isinstance(value, Image)
