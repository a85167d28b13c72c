"""Telling a dataset which samples an order will ask for, so that they are fetched ahead of the workers."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from feedline import timing
from feedline.crew import Task, wait_for_any
from feedline.data.blocks import Blocks
from feedline.data.column_dataset import ColumnDataset
from feedline.loading.order import Order, Ticket

_WINDOWS_AHEAD = 2
_MOST_TICKETS_IN_WINDOW = 1 << 15


@dataclass(frozen=True)
class AnnouncedOrder:
    """Another order, whose tickets are held back until their samples are on this host.

    Workers, which may be other processes, then never fetch what is already on its way. A fetch that fails is no
    error here: the worker reads those samples itself, and reports what stops it at the batch's turn.
    """

    order: Order
    data: ColumnDataset
    blocks: Blocks
    ranks: int
    is_read_here: bool
    """Whether the workers are in this process, so that the samples need not pass through a disk."""

    def __len__(self) -> int:
        return len(self.order)

    def tickets(self, seed: int, epoch: int, first_step: int = 0) -> Iterator[Ticket]:
        failures: list[Exception] = []
        windows = self._windows(self.order.tickets(seed, epoch, first_step), failures)
        announced = ((window, self._announce(window)) for window in windows)
        coming: deque[tuple[list[Ticket], list[Task[Any]]]] = deque()
        try:
            coming.extend(islice(announced, _WINDOWS_AHEAD))
            while coming:
                with timing.stage("read"):
                    for fetch in coming[0][1]:
                        wait_for_any([fetch])
                window, fetches = coming.popleft()
                coming.extend(islice(announced, 1))
                yield from (ticket._replace(fetches=fetches) for ticket in window) if self.is_read_here else window
        finally:
            for _, fetches in coming:
                for fetch in fetches:
                    fetch.cancel()
        if failures:
            raise failures[0]

    def _windows(self, tickets: Iterator[Ticket], failures: list[Exception]) -> Iterator[list[Ticket]]:
        """Cut where the block shuffle's windows end. A sampler's error waits for the batches before it."""
        window: list[Ticket] = []
        steps = 0
        try:
            for ticket in tickets:
                window.append(ticket)
                steps = steps or self.blocks.steps_in_window(max(len(ticket.keys), 1) * self.ranks)
                if (ticket.step + 1) % steps == 0 or len(window) == _MOST_TICKETS_IN_WINDOW:
                    yield window
                    window = []
        except Exception as error:
            failures.append(error)
        if window:
            yield window

    def _announce(self, window: list[Ticket]) -> list[Task[Any]]:
        data = self.data
        pass_bytes = len(data) * (data._bytes_per_sample or 0) if self.is_read_here else None
        # A sampler's key that is no index is reported by the read of its batch.
        with suppress(IndexError, TypeError, ValueError):
            return data._expect(data._checked(np.concatenate([ticket.keys for ticket in window])), pass_bytes)
        return []
