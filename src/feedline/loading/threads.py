"""Computing batches ahead, on threads.

A thread that wants the GIL back from a busy training loop waits 5 ms for it, and NumPy lets it go in many small calls.
So workers make only the long native calls, and the short Python stages run on the thread that iterates.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from feedline.loading.order import Ticket
from feedline.loading.work import Work, compute

_THREAD_NAME = "feedline"
_Task = tuple[list[Ticket], Future[Any]]


def prefetched(work: Work, tickets: Iterator[Ticket], workers: int, per_worker: int, timeout: float) -> Iterator[Any]:
    """The batches in order. Closing the iterator, or an error in it, ends its threads."""
    pipeline = _Pipeline(work, _grouped(tickets, work.samples_per_task), workers, workers * per_worker)
    try:
        while (task := pipeline.take(timeout)) is not None:
            group, future = task
            error = future.exception()
            if error is None:
                rendered = deque(future.result())
                del task, future
                while rendered:
                    yield work.finish(rendered.popleft())
            elif len(group) == 1:
                raise error
            else:
                # One at a time, so that the batches before the bad one still arrive.
                yield from (compute(work, ticket) for ticket in group)
    finally:
        pipeline.close()


def _grouped(tickets: Iterator[Ticket], samples_per_task: int) -> Iterator[list[Ticket]]:
    group, samples = [], 0
    for ticket in tickets:
        group.append(ticket)
        samples += len(ticket.indices)
        if samples + len(ticket.indices) > samples_per_task:
            yield group
            group, samples = [], 0
    if group:
        yield group


class _Pipeline:
    def __init__(self, work: Work, groups: Iterator[list[Ticket]], workers: int, depth: int) -> None:
        self._work, self._groups, self._depth = work, groups, depth
        # Reads have threads of their own: they mostly wait, and must not queue behind renders.
        self._readers = ThreadPoolExecutor(workers, f"{_THREAD_NAME}-read")
        self._renderers = ThreadPoolExecutor(workers, f"{_THREAD_NAME}-render")
        self._reading: deque[_Task] = deque()
        self._rendering: deque[_Task] = deque()

    def take(self, timeout: float) -> _Task | None:
        """The next task, once it is done; None at the end."""
        deadline = time.monotonic() + timeout
        self._advance()
        while not (self._rendering and self._rendering[0][1].done()):
            awaited = [self._rendering[0][1]] if self._rendering else []
            if self._can_plan_next():
                awaited.append(self._reading[0][1])
            if not awaited:
                return None
            if not wait(awaited, deadline - time.monotonic() if timeout else None, FIRST_COMPLETED).done:
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            self._advance()
        task = self._rendering.popleft()
        self._advance()
        return task

    def close(self) -> None:
        # The garbage collector may get here on one of our own threads, which cannot wait for itself.
        can_wait = not threading.current_thread().name.startswith(_THREAD_NAME)
        for pool in (self._readers, self._renderers):
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in (self._readers, self._renderers):
            pool.shutdown(wait=can_wait)
        self._reading.clear()
        self._rendering.clear()

    def _can_plan_next(self) -> bool:
        return bool(self._reading) and len(self._rendering) < self._depth

    def _advance(self) -> None:
        while self._can_plan_next() and self._reading[0][1].done():
            group, read = self._reading.popleft()
            self._rendering.append((group, self._start_render(group, read)))
        # One read more than can render, so that a freed place is filled without waiting for the disk.
        while len(self._reading) + len(self._rendering) <= self._depth and (group := next(self._groups, [])):
            self._reading.append((group, self._readers.submit(self._work.read, group)))

    def _start_render(self, group: list[Ticket], read: Future[Any]) -> Future[Any]:
        try:
            planned = self._work.plan(group, read.result())
        except Exception as error:
            # It is raised when its batch's turn comes.
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed
        render = self._work.render
        return self._renderers.submit(lambda: [render(item) for item in planned])
