"""One request, tried again with growing pauses while its failure may pass."""

import random
import time
from typing import Any

from feedline.stores import backend, relay
from feedline.stores.failures import Failure, error_for
from feedline.stores.parallel import stop_if_abandoned

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
# Not the global generator, whose draws belong to the user's seed.
_jitter = random.SystemRandom()


def request(base: str, operation: str, arguments: tuple[Any, ...], *, name: str, kind: str) -> Any:
    """`name` is the URL as messages show it. Gives None for a range that starts past the end."""
    tries, most = 0, 1 + backend.retries()
    while True:
        stop_if_abandoned()
        result = (backend if backend.is_usable() else relay).perform(base, operation, arguments)
        tries += 1
        if not isinstance(result, Failure):
            return result
        if result.status == 416:
            return None
        if not result.may_pass or tries >= most:
            raise error_for(result, name, kind, tries)
        pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 16), _LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
        for _ in range(naps := int(pause / _FIRST_PAUSE) + 1):
            stop_if_abandoned()
            time.sleep(pause / naps)
