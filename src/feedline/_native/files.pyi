from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def sound_frames(memory: memoryview, thorough: bool, /) -> NDArray[np.uint32]:
    """The sizes of the whole frames at its start whose headers, and if `thorough` payloads, pass their checksums."""

def read_whole(paths: Sequence[str], sizes: Sequence[int], memory: memoryview, /) -> list[memoryview]: ...
