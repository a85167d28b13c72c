"""One loop over a loader."""

import atexit
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple, Self

from feedline.loading.job import Outcome
from feedline.loading.order import Ticket
from feedline.loading.tally import Tally
from feedline.loading.threads import Outcomes

_inherited: list[Outcomes] = []
"""A forked child must never end the workers that it finds: they are its parent's."""
_open_passes: "weakref.WeakSet[Pass]" = weakref.WeakSet()


class Ledger:
    """Hands out tickets, and remembers those whose batches have not been delivered."""

    def __init__(self, tickets: Iterator[Ticket]) -> None:
        self._tickets = tickets
        self.pending: dict[int, Ticket] = {}
        self.error: Exception | None = None
        """The sampler's, which waits until the batches before it have arrived."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Ticket:
        try:
            ticket = next(self._tickets)
        except StopIteration:
            raise
        except Exception as error:
            self.error = error
            raise StopIteration from None
        except BaseException:
            self.error = RuntimeError("the sampler was interrupted, so this pass cannot go on; start another")
            raise
        self.pending[ticket.step] = ticket
        return ticket


class Course(NamedTuple):
    """What the loader settles when a pass begins."""

    ledger: Ledger
    start_workers: Callable[[Iterator[Ticket]], Outcomes]
    can_restart: bool
    tally: Tally


class Pass:
    """The loader's iterator. An error ends its workers, but as in torch, the next call goes on with the next batch.

    It begins at the first `next`, not at `iter`, since Lightning sets the epoch between the two.
    """

    def __init__(self, begin: Callable[[], Course], length: Callable[[], int]) -> None:
        self._begin, self._length = begin, length
        self._course: Course | None = None
        self._outcomes: Outcomes | None = None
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
            _open_passes.add(self)
        tally = self._course.tally
        try:
            return self._next_batch(self._course)
        except BaseException:
            if self._course.can_restart:
                self._stop_workers()
            raise
        finally:
            now = perf_counter()
            tally.waiting_seconds += now - asked
            tally.seconds = now - self._began

    def __del__(self) -> None:
        self._stop_workers()

    def _next_batch(self, course: Course) -> Any:
        ledger, tally = course.ledger, course.tally
        if self._outcomes is None or self._owner != os.getpid():
            self._stop_workers()
            self._owner = os.getpid()
            self._outcomes = course.start_workers(chain(list(ledger.pending.values()), ledger))
        for outcome in self._outcomes:
            ledger.pending.pop(outcome.step, None)
            if outcome.error is not None:
                raise _raisable(outcome)
            tally.samples += outcome.size
            if outcome.skipped:
                tally.add_skipped(outcome.skipped)
            if outcome.has_batch:
                tally.batches += 1
                for name, count in outcome.counts.items():
                    tally.counts[name] = tally.counts.get(name, 0) + int(count)
                return outcome.batch
        self._has_ended = True
        if ledger.error is not None:
            raise ledger.error
        tally.end_pass()
        raise StopIteration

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
