"""Where a loader stands: the next pass's epoch, and how far the latest has come."""

from dataclasses import dataclass

from feedline.errors import at_least


@dataclass(slots=True)
class Progress:
    epoch: int
    step: int
    """The first batch that has not been delivered."""
    is_counted: bool = False
    has_ended: bool = False


class Epochs:
    def __init__(self) -> None:
        self.next, self.first_step = 0, 0
        self.latest: Progress | None = None

    def choose(self, epoch: int) -> None:
        """Choosing the epoch that is being resumed keeps the place in it, as training loops do that on every start."""
        epoch = at_least(0, "epoch", epoch)
        self.resume(epoch, self.first_step if epoch == self.next else 0)

    def resume(self, epoch: int, step: int) -> None:
        self.next, self.first_step, self.latest = epoch, step, None

    def begin(self, *, counts: bool) -> Progress:
        """Unless the pass `counts` from its start, the next one repeats its epoch until `count` is called."""
        self.latest = Progress(self.next, self.first_step)
        if counts:
            self.count(self.latest)
        return self.latest

    def count(self, progress: Progress) -> None:
        if not progress.is_counted and progress.epoch == self.next:
            self.next, self.first_step = self.next + 1, 0
        progress.is_counted = True

    def position(self) -> tuple[int, int]:
        """The epoch and step to resume at."""
        if self.latest is None or self.latest.has_ended:
            return self.next, self.first_step
        return self.latest.epoch, self.latest.step
