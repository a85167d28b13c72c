"""One loop over a loader."""

import atexit
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

from feedline import timing
from feedline.errors import DataError
from feedline.loading.epochs import Epochs, Progress
from feedline.loading.job import Outcome
from feedline.loading.order import Ticket
from feedline.loading.tally import Tally
from feedline.loading.threads import Outcomes

_MOST_STAND_INS = 100

_inherited: list[Outcomes] = []
"""A forked child must never end the workers that it finds: they are its parent's."""
_open_passes: "weakref.WeakSet[Pass]" = weakref.WeakSet()


class _Ledger:
    """Hands out tickets, and remembers those whose batches have not been delivered."""

    def __init__(self, tickets: Iterator[Ticket]) -> None:
        self._tickets = tickets
        self.pending: dict[int, Ticket] = {}
        self.next_step = 0
        self._is_users = False
        """Whether the tickets come from a sampler or an iterable dataset, which shows in the first of them."""
        self.error: Exception | None = None
        """Why the tickets ended early. It waits until the batches before it have arrived."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Ticket:
        try:
            if self._is_users:
                with timing.stage("user"):
                    ticket = next(self._tickets)
            else:
                ticket = next(self._tickets)
        except StopIteration:
            raise
        except Exception as error:
            self.error = error
            raise StopIteration from None
        except BaseException:
            self.error = RuntimeError("the sampler was interrupted, so this pass cannot go on; start another")
            raise
        self.pending[ticket.step], self.next_step = ticket, ticket.step + 1
        self._is_users = isinstance(ticket.keys, list)
        return ticket


class Course(NamedTuple):
    """What the loader settles when a pass begins."""

    tickets_from: Callable[[int], Iterator[Ticket]] | None
    """The tickets from a step on. None where the workers iterate the dataset, and so cannot start again."""
    start_workers: Callable[[Iterator[Ticket]], Outcomes]
    steps: int | None
    """How many it has, where other ranks depend on that."""
    fills_gaps: bool
    epochs: Epochs
    progress: Progress
    tally: Tally


class Pass:
    """The loader's iterator. An error ends its workers, but as in torch, the next call goes on with the next batch.

    It begins at the first `next`, not at `iter`, since Lightning sets the epoch between the two.
    """

    def __init__(self, begin: Callable[[], Course], length: Callable[[], int]) -> None:
        self._begin, self._length = begin, length
        self._course: Course | None = None
        self._ledger = _Ledger(iter(()))
        self._outcomes: Outcomes | None = None
        self._stand_ins: dict[int, int] = {}
        self._owner, self._began, self._has_ended = os.getpid(), 0.0, False

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return self._length()

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        asked = perf_counter()
        if self._course is None:
            self._course, self._began = self._begin(), asked
            if self._course.tickets_from is not None:
                self._ledger = _Ledger(self._course.tickets_from(self._course.progress.step))
            _open_passes.add(self)
        tally = self._course.tally
        outer_account = timing.work_for(tally.account)
        try:
            return self._next_batch(self._course)
        except BaseException:
            self._stop_workers()
            if self._course.tickets_from is None:
                self._ledger.error = RuntimeError("an iterable dataset's workers cannot go on; start another pass")
            raise
        finally:
            timing.work_for(outer_account)
            now = perf_counter()
            tally.waiting_seconds += now - asked
            tally.seconds = now - self._began
            tally.first_batch_seconds = tally.first_batch_seconds or tally.seconds

    def __del__(self) -> None:
        if self._course is not None:
            self._course.epochs.leave(self._course.progress)
        self._stop_workers()

    def _next_batch(self, course: Course) -> Any:
        tally = course.tally
        while (outcome := next(self._running(course), None)) is not None:
            if outcome.skipped and self._skip(course, outcome):
                continue
            self._settle(course, outcome.step)
            if outcome.error is not None:
                raise _raisable(outcome)
            if outcome.has_batch:
                tally.batches += 1
                tally.samples += outcome.size
                for name, count in outcome.counts.items():
                    tally.counts[name] = tally.counts.get(name, 0) + int(count)
                return outcome.batch
        self._has_ended = True
        if self._ledger.error is not None:
            raise self._ledger.error
        course.epochs.end(course.progress)
        tally.end_pass()
        raise StopIteration

    def _running(self, course: Course) -> Iterator[Outcome]:
        if self._outcomes is None or self._owner != os.getpid():
            if course.tickets_from is None and self._ledger.error is not None:
                return iter(())
            self._stop_workers()
            self._owner = os.getpid()
            if course.tickets_from is None:
                # Such workers choose their own samples, so their one ticket only tells the epoch.
                self._outcomes = course.start_workers(iter([Ticket(0, course.progress.epoch, 0, np.arange(0), [])]))
                deque(islice(self._outcomes, course.progress.step), maxlen=0)
            else:
                self._outcomes = course.start_workers(chain(list(self._ledger.pending.values()), self._ledger))
        return self._outcomes

    def _settle(self, course: Course, step: int) -> None:
        progress, ledger = course.progress, self._ledger
        if course.tickets_from is None:
            course.epochs.deliver(progress, progress.step + 1)
        else:
            del ledger.pending[step]
            course.epochs.deliver(progress, next(iter(ledger.pending), ledger.next_step))

    def _skip(self, course: Course, outcome: Outcome) -> bool:
        """Counts the skipped samples. True if none is left and a later batch will stand in, to keep ranks in step."""
        step, tried = outcome.step, self._stand_ins.get(outcome.step, 0)
        if not tried:
            course.tally.add_skipped(outcome.skipped)
        if outcome.has_batch or not (course.fills_gaps and course.steps and course.tickets_from):
            return False
        if tried + 1 >= min(course.steps, _MOST_STAND_INS):
            raise DataError(f"no sample of this rank's next {tried + 1} batches can be loaded: {outcome.skipped[0]}")
        self._stand_ins[step] = tried + 1
        self._ledger.pending[step] = next(course.tickets_from((step + tried + 1) % course.steps))._replace(step=step)
        self._stop_workers()
        return True

    def _stop_workers(self) -> None:
        outcomes, self._outcomes = self._outcomes, None
        if outcomes is not None and self._owner != os.getpid():
            _inherited.append(outcomes)
        elif outcomes is not None:
            outcomes.close()


@atexit.register
def _stop_open_passes() -> None:
    """While the modules that it takes still exist."""
    for each in list(_open_passes):
        # A daemon thread may be inside it.
        with suppress(ValueError):
            each._stop_workers()


def _raisable(outcome: Outcome) -> BaseException:
    assert outcome.error is not None
    if not isinstance(outcome.error, StopIteration):
        return outcome.error
    # The loop would take it for the end of the epoch.
    error = RuntimeError(f"the dataset or the collate raised StopIteration in batch {outcome.step}")
    error.__cause__ = outcome.error
    return error
