"""The function from a ticket to a batch, cut into the stages that workers run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline import timing
from feedline.collate.base import StagedCollate
from feedline.data.arrays import Indices
from feedline.data.batch import Batch
from feedline.data.context import Context
from feedline.data.splits import to_indices
from feedline.loading.order import Ticket
from feedline.loading.samplers import positions_among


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
    """Whether nearly all of `render` is work that `crew.share_out` spreads over threads."""
    is_mostly_short = False
    """Whether batches are likely to be rendered on the thread that iterates, which then needs a core."""
    samples_per_thread: int | None = None
    """Where a batch of several times as many is always rendered by several threads."""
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
        self.finish(self.render(self.prepare(ticket._replace(partners=()))))


def context_within(ticket: Ticket, batch: Batch) -> Context:
    """For a batch whose transforms find their partners in the batch itself."""
    # `__getitems__` may give more or fewer samples than it was asked for.
    positions = ticket.positions if len(ticket.positions) == len(batch) else np.resize(ticket.positions, len(batch))
    return Context(ticket.seed, ticket.epoch, positions, np.arange(len(batch)), len(batch), batch.take)


def context_among(
    ticket: Ticket, batch: Batch, indices: Indices, size: int, read: Callable[[Indices], Batch]
) -> Context:
    """For a batch of those `indices` of a dataset of that size, whose transforms may `read` the ticket's partners."""
    if ticket.partners is None:
        return Context(ticket.seed, ticket.epoch, ticket.positions, indices, size, read)
    if not ticket.partners or (partners := positions_among(ticket.partners, size)) is None:
        return context_within(ticket, batch)
    offered = np.union1d(indices, to_indices(partners))
    own = offered.searchsorted(indices)
    return Context(ticket.seed, ticket.epoch, ticket.positions, own, len(offered), lambda rows: read(offered[rows]))
