"""Other batches for repeated looks at an epoch that they do not use up."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from feedline.loading.epochs import Progress
from feedline.loading.order import Order, Ticket


@dataclass(frozen=True)
class OrderAfterLooks:
    """A later batch comes first, and then all the others, so a pass that turns out to be no look misses nothing.

    A loop of `next(iter(loader))` thus walks through the epoch, and on into the following ones.
    """

    order: Order
    progress: Progress
    ahead: int

    def __len__(self) -> int:
        return len(self.order)

    def tickets(self, seed: int, epoch: int, first_step: int = 0) -> Iterator[Ticket]:
        tickets = self.order.tickets(seed, epoch, first_step)
        if head := list(islice(tickets, self.ahead + 1)):
            later, step = divmod(first_step + self.ahead, first_step + len(head))
            # Past the epoch's end, a later epoch's batch stands in for one that the looks have shown.
            shown = head.pop()
            first = next(self.order.tickets(seed, epoch + later, step), shown) if later else shown
            if not self.progress.batches:
                self.progress.after_first = first.epoch, first.step + 1
            yield from (ticket._replace(step=step) for step, ticket in enumerate([first, *head], first_step))
        yield from tickets
