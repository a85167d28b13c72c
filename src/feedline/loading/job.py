"""Computing one batch under the loader's rules for randomness and for errors."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline import timing
from feedline.data.randomness import hash_key
from feedline.data.seeding import seeded
from feedline.errors import DataError, UsageError
from feedline.loading.order import Ticket
from feedline.loading.work import Finished, Planned, Work
from feedline.stores import StoreError

_NO_FAULT_OF_A_SAMPLE = (UsageError, MemoryError, StoreError)


class Outcome(NamedTuple):
    """What became of a ticket. An error is a value until its batch's turn comes."""

    step: int
    size: int = 0
    batch: Any = None
    counts: Mapping[str, int] = {}
    skipped: Sequence[str] = ()
    """For each sample that was left out, why."""
    error: Exception | None = None

    @property
    def has_batch(self) -> bool:
        return self.size > 0 or not self.skipped


@dataclass(frozen=True)
class Job:
    work: Work
    seeds_globals: bool
    """Whether the work may draw from global generators, and has them to itself."""
    skips: bool

    def outcome(self, ticket: Ticket) -> Outcome:
        """The whole of the work, on this thread."""
        try:
            return self._compute(ticket)
        except Exception as error:
            return self.after_failure(ticket, error)

    def prepare(self, ticket: Ticket) -> Planned | Finished:
        with self._seeding(ticket), timing.stage("collate"):
            return self.work.prepare(ticket)

    def finish(self, step: int, size: int, rendered: Any) -> Outcome:
        return Outcome(step, size, *self.work.finish(rendered))

    def after_failure(self, ticket: Ticket, error: Exception) -> Outcome:
        if self.skips and not isinstance(error, _NO_FAULT_OF_A_SAMPLE):
            try:
                return self._without_bad_samples(ticket)
            except Exception as lasting:
                error = lasting
        return Outcome(ticket.step, error=error)

    def _seeding(self, ticket: Ticket) -> AbstractContextManager[None]:
        if not self.seeds_globals:
            return nullcontext()
        return seeded(hash_key(ticket.seed, ticket.epoch, "globals", *ticket.positions[:1].tolist()))

    def _compute(self, ticket: Ticket) -> Outcome:
        return self.finish(ticket.step, len(ticket.keys), self.work.render(self.prepare(ticket)))

    def _without_bad_samples(self, ticket: Ticket) -> Outcome:
        faults = [self._fault(ticket.only([row])) for row in range(len(ticket.keys))]
        skipped = [fault for fault in faults if fault is not None]
        good = ticket.only([row for row, fault in enumerate(faults) if fault is None])
        if skipped and not good.keys:
            return Outcome(ticket.step, skipped=skipped)
        try:
            outcome = self._compute(good)
        except Exception:
            # A sample that was mixed in may be the bad one. It is counted in its own batch.
            outcome = self._compute(good._replace(partners=()))
        return outcome._replace(skipped=skipped)

    def _fault(self, ticket: Ticket) -> str | None:
        try:
            with self._seeding(ticket):
                self.work.try_alone(ticket)
        except _NO_FAULT_OF_A_SAMPLE:
            raise
        except Exception as error:
            kind = "" if isinstance(error, DataError) else f"{type(error).__name__}: "
            return f"sample {ticket.keys[0]!r:.80}: {kind}{error}"
        return None
