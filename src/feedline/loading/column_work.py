"""Loading a feedline dataset into a feedline collate, with no sample ever made."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from feedline import timing
from feedline.collate.base import StagedCollate, Stretches
from feedline.collate.cutting import Cutter
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.cached import is_cached
from feedline.data.column_dataset import ColumnDataset
from feedline.data.ragged import Ragged
from feedline.errors import DataError, UsageError
from feedline.loading.order import Ticket
from feedline.loading.work import Finished, Planned, Work, context_among, context_within

# Handing a task to a thread costs as much as a small batch does, so one task serves several, up to these sizes.
_SAMPLES_PER_TASK = 2048
_PICTURES_PER_TASK = 8
_BYTES_PER_TASK = 1 << 20
# Rendering sweeps the processor's caches, after which Python is several times slower. So pictures are read and planned
# for several tasks in one go, which costs little memory.
_PICTURES_PER_READ = 512
_BYTES_PER_READ = 10 << 20
# A larger batch is shared between threads, so that memory does not grow with their number times the batch's size. A
# smaller share would not be worth the turns of the GIL that a thread needs to join.
_PICTURES_PER_THREAD, _CACHED_PICTURES_PER_THREAD = 32, 128
_BYTES_PER_THREAD = 2 << 20
# Padding or stacking a batch of so few numbers is mostly Python, which another thread would only slow.
_BYTES_RENDERED_IN_PLACE = 256 << 10
_BYTES_OF_A_SHORT_SAMPLE = 1 << 10


class ColumnWork(Work):
    def __init__(self, data: ColumnDataset, collate: StagedCollate[Any, Any]) -> None:
        self._data, self.stages, self._population = data, collate, len(data)
        self._fields = fields = collate._fields(data.schema)
        kinds = [data.schema[name] for name in fields or data.schema]
        has_pictures, has_masks = (any(kind.dtype == dtype for kind in kinds) for dtype in ("image", "mask"))
        self._runs_user_code = collate._runs_user_code
        self.can_share_render = has_pictures and not self._runs_user_code
        most, size = _PICTURES_PER_TASK if has_pictures else _SAMPLES_PER_TASK, max(data._bytes_per_sample or 1, 1)
        self.samples_per_task = self.samples_per_read = min(most, int(_BYTES_PER_TASK / size))
        # Of a size that is not known, so many pictures might be too many.
        if self.can_share_render and data._bytes_per_sample and not data._runs_user_code:
            self.samples_per_read = min(_PICTURES_PER_READ, int(_BYTES_PER_READ / size))
        self.is_mostly_short = (
            size <= _BYTES_OF_A_SHORT_SAMPLE and not self._runs_user_code and all(kind.is_number for kind in kinds)
        )
        if self.can_share_render and collate._renders_on_cpu and not has_masks and data._bytes_per_sample:
            least = _CACHED_PICTURES_PER_THREAD if is_cached(data) else _PICTURES_PER_THREAD
            self.samples_per_thread = max(least, int(_BYTES_PER_THREAD / size))

    def prepare(self, ticket: Ticket) -> Planned:
        return self._plan(ticket, self._read(self._indices(ticket)))

    def read(self, tickets: Sequence[Ticket]) -> Batch:
        return self._read(np.concatenate([self._indices(ticket) for ticket in tickets]))

    def plan(self, tickets: Sequence[Ticket], read: Batch) -> list[Any]:
        stretches = list(pairwise(accumulate((len(ticket.keys) for ticket in tickets), initial=0)))
        if len(tickets) > 1 and all(start < stop for start, stop in stretches):
            with timing.stage("collate"):
                if (together := self._plan_together(tickets, read, stretches)) is not None:
                    return together
        batches = [read] if len(tickets) == 1 else [read.slice(start, stop) for start, stop in stretches]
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

    def _plan_together(self, tickets: Sequence[Ticket], read: Batch, stretches: Stretches) -> list[Any] | None:
        if self.render_is_short(tickets, read):
            cutter = self.stages._cutter(read)
            return None if cutter is None else [partial(_cut, cutter, start, stop) for start, stop in stretches]
        positions = np.concatenate([ticket.positions for ticket in tickets])
        context = context_within(tickets[0]._replace(positions=positions), read)
        # Each batch is then planned alone, where the error may not arise, or arises for the batch that has it.
        with suppress(DataError, UsageError):
            if (batches := self.stages._plan_together(read, context, stretches)) is not None:
                return [partial(_completed, batch) for batch in batches]
        return None

    def _read(self, indices: Indices) -> Batch:
        with timing.stage("read"):
            return self._data._read(indices, self._fields)

    def _indices(self, ticket: Ticket) -> Indices:
        return self._data._checked(ticket.keys) if isinstance(ticket.keys, list) else ticket.keys

    def _plan(self, ticket: Ticket, batch: Batch) -> Planned:
        context = context_among(ticket, batch, self._indices(ticket), self._population, self._read)
        return Planned(self.stages._plan(batch, context), batch)


def _cut(cutter: Cutter, start: int, stop: int) -> Finished:
    return Finished(*cutter.cut(start, stop))


def _completed(batch: Callable[[], Any]) -> Finished:
    return Finished(batch())
