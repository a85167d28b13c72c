"""The function from a ticket to a batch, cut into the stages that threads run."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from feedline.collate.base import StagedCollate
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.dataset import Dataset
from feedline.loading.order import Ticket

# Handing a task to a thread costs as much as a small batch does, so one task serves several, up to these sizes.
_SAMPLES_PER_TASK = 2048
_PICTURES_PER_TASK = 8
_BYTES_PER_TASK = 1 << 20


class Work(Protocol):
    """`read` and `render` run on workers; `plan` and `finish` are short, and run on the thread that iterates."""

    samples_per_task: int

    def read(self, tickets: Sequence[Ticket]) -> Any: ...

    def plan(self, tickets: Sequence[Ticket], read: Any) -> list[Any]:
        """One item a ticket."""

    def render(self, planned: Any) -> Any: ...

    def finish(self, rendered: Any) -> Any: ...


def compute(work: Work, ticket: Ticket) -> Any:
    """One batch, on this thread."""
    (planned,) = work.plan([ticket], work.read([ticket]))
    return work.finish(work.render(planned))


class ColumnWork:
    """A feedline dataset into a feedline collate, with no sample ever made."""

    def __init__(self, data: Dataset, collate: StagedCollate[Any, Any]) -> None:
        self._collate, self._population = collate, len(data)
        fields = collate._fields(data.schema)
        self._read = partial(data._read, fields=fields)
        has_pictures = any(data.schema[name].dtype == "image" for name in fields or data.schema)
        most = _PICTURES_PER_TASK if has_pictures else _SAMPLES_PER_TASK
        self.samples_per_task = min(most, int(_BYTES_PER_TASK / max(data._bytes_per_sample or 1, 1)))

    def read(self, tickets: Sequence[Ticket]) -> Batch:
        return self._read(tickets[0].indices if len(tickets) == 1 else np.concatenate([t.indices for t in tickets]))

    def plan(self, tickets: Sequence[Ticket], read: Batch) -> list[Any]:
        ends = accumulate((len(ticket.indices) for ticket in tickets), initial=0)
        batches = [read] if len(tickets) == 1 else [read.slice(start, stop) for start, stop in pairwise(ends)]
        steps = [
            partial(self._collate._plan, batch, self._context(ticket))
            for batch, ticket in zip(batches, tickets, strict=True)
        ]
        return [step() for step in steps] if self._collate._plan_is_short else steps

    def render(self, planned: Any) -> Any:
        return self._collate._render(planned if self._collate._plan_is_short else planned())

    def finish(self, rendered: Any) -> Any:
        return self._collate._finish(rendered)

    def _context(self, ticket: Ticket) -> Context:
        return Context(ticket.seed, ticket.epoch, ticket.positions, ticket.indices, self._population, self._read)


class SampleWork:
    """Any dataset into any function of a list of samples."""

    samples_per_task = 1

    def __init__(self, data: Any, collate: Callable[[list[Any]], Any]) -> None:
        self._data, self._collate = data, collate

    def read(self, tickets: Sequence[Ticket]) -> None:
        return None

    def plan(self, tickets: Sequence[Ticket], read: None) -> list[Any]:
        return list(tickets)

    def render(self, planned: Ticket) -> Any:
        indices = planned.indices.tolist()
        read_all = getattr(self._data, "__getitems__", None)
        samples = read_all(indices) if read_all else [self._data[index] for index in indices]
        collate = self._collate
        if not isinstance(collate, StagedCollate):
            return collate(samples)
        batch = collate._gather(samples)
        context = Context(planned.seed, planned.epoch, planned.positions, np.arange(len(batch)), len(batch), batch.take)
        return collate._finish(collate._render(collate._plan(batch, context)))

    def finish(self, rendered: Any) -> Any:
        return rendered
