"""All that only CUDA has: streams, events and pinned memory. On the device "cpu", a lane does the same without them.

One rule keeps memory safe: a lane's stream is idle whenever nobody is in the lane. So what a lane made can be read from
any stream at once, what it read can be freed, and memory that comes back to it has no work of its own pending. Its
tensors that the user's stream reads are marked with `hand_over`, and torch then reuses them only when that is done.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from feedline.render.gpu.coexistence import beside_captures

# One lane's Python and copies overlap the other's decoding. More do not make the engines faster.
_LANES = 2


class Lane:
    def __init__(self, device: torch.device) -> None:
        self.device, self._lock = device, threading.Lock()
        self._stream: torch.cuda.Stream | None = None
        if device.type == "cuda":
            # The next batch is little work, and should not queue behind a whole training step.
            self._stream = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]

    @property
    def stream_handle(self) -> int:
        return 0 if self._stream is None else int(self._stream.cuda_stream)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Inside, this thread's work for the device goes to the lane's stream. All of it is done afterwards."""
        with self._lock, self.assisting():
            try:
                yield
            finally:
                self.wait()

    @contextmanager
    def assisting(self) -> Iterator[None]:
        """For a thread that takes a share of the work of the one that has entered."""
        if self._stream is None:
            yield
            return
        # A new thread starts on the first GPU, and must not make a context there.
        with torch.cuda.device(self.device), beside_captures(), torch.cuda.stream(self._stream):
            yield

    def wait(self) -> None:
        if self._stream is not None:
            # Unlike waiting for the stream, this sleeps, and leaves the core to the workers.
            done = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            done.record(self._stream)
            done.synchronize()

    def staging(self, size: int) -> torch.Tensor:
        """Host bytes to copy from. torch pools pinned memory, and reuses none before the copy from it is done."""
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=self._stream is not None)

    def upload(self, staged: torch.Tensor) -> torch.Tensor:
        return staged.to(self.device, non_blocking=True, copy=True)

    def allocate(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self.device)


@cache
def lanes_of(device: torch.device) -> tuple[Lane, ...]:
    """Shared by all loaders, since torch pools device memory by stream: new streams would each start a new pool."""
    return tuple(Lane(device) for _ in range(_LANES))


def hand_over(blocks: Iterable[torch.Tensor], device: torch.device) -> None:
    """Call it on the user's thread, with one tensor of each allocation that the user gets a part of."""
    if device.type == "cuda":
        stream = torch.cuda.current_stream(device)
        for block in blocks:
            block.record_stream(stream)
