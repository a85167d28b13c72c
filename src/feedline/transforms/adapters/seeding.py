"""Lending the global random generators to one sample at a time."""

import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_lock = threading.RLock()


def _replace_lock() -> None:
    # The thread that held it does not exist in a forked child.
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_replace_lock)


@contextmanager
def borrowed_generators() -> Iterator[None]:
    """One thread at a time may seed them, and they return to the state they had."""
    torch = sys.modules.get("torch")
    with _lock:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        torch_state = torch and torch.get_rng_state()
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            if torch:
                torch.set_rng_state(torch_state)


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed([seed >> 32, seed & 0xFFFFFFFF])
    if torch := sys.modules.get("torch"):
        # Not torch.manual_seed, which would also reseed the GPU that the model is using.
        torch.default_generator.manual_seed(seed)
