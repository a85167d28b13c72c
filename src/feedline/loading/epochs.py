"""Which epoch the next pass is."""

from feedline.loading.arguments import at_least


class Epochs:
    def __init__(self) -> None:
        self.next = 0

    def choose(self, epoch: int) -> None:
        self.next = at_least(0, "epoch", epoch)

    def begin(self) -> int:
        self.next += 1
        return self.next - 1
