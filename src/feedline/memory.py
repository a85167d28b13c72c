"""A pool of large buffers. The first write to fresh memory is about twenty times slower than a later one."""

import mmap
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_SMALLEST_POOLED = 128 << 10
_HUGE_PAGE = 2 << 20
_MOST_IDLE_BYTES = 1 << 30
_LONGEST_IDLE_SECONDS = 30.0


class _Block:
    def __init__(self, size: int) -> None:
        # Private, so that a forked child never writes into its parent's batches.
        mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        if size >= _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
            with suppress(OSError):
                mapping.madvise(mmap.MADV_HUGEPAGE)
        self.memory = np.frombuffer(mapping, np.uint8)
        self.address = self.memory.ctypes.data
        self.size = size
        self.idle_since = 0.0


class _Lease:
    """The base of a lent array. Every view and tensor keeps it alive, so the block returns after the last of them."""

    def __init__(self, pool: "Pool", block: _Block, size: int) -> None:
        self._pool, self._block = pool, block
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (block.address, False), "version": 3}

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit, this module's globals may already be gone.
        if not is_finalizing():
            self._pool.give_back(self._block)


class Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Block] = []
        self._idle_bytes = 0
        self._returned: deque[_Block] = deque()

    def allocate(self, size: int) -> NDArray[np.uint8]:
        """`size` bytes with any content, which are reused only when nothing refers to them."""
        if size < _SMALLEST_POOLED:
            return np.empty(size, np.uint8)
        with self._lock:
            self._sort_returned()
            # The latest to come back is the likeliest to be in the processor's cache.
            block = next((block for block in reversed(self._idle) if size <= block.size <= 3 * size), None)
            if block is not None:
                self._idle.remove(block)
                self._idle_bytes -= block.size
        # Room to spare lets one block serve batches of differing size; pages never written cost nothing.
        return np.asarray(_Lease(self, block or _Block(size + size // 2), size))

    def give_back(self, block: _Block) -> None:
        # The garbage collector can call this inside `allocate`, so it must not wait for the lock.
        self._returned.append(block)
        if self._lock.acquire(blocking=False):
            try:
                self._sort_returned()
            finally:
                self._lock.release()

    def _sort_returned(self) -> None:
        now = time.monotonic()
        while self._returned:
            block = self._returned.popleft()
            block.idle_since = now
            self._idle.append(block)
            self._idle_bytes += block.size
        while self._idle and (
            self._idle_bytes > _MOST_IDLE_BYTES or now - self._idle[0].idle_since > _LONGEST_IDLE_SECONDS
        ):
            self._idle_bytes -= self._idle.pop(0).size


_pool = Pool()
os.register_at_fork(after_in_child=_pool.reset)
allocate = _pool.allocate
