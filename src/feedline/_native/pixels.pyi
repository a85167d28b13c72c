from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

JPEG_LIBRARY_VERSION: str | None

def read_headers(pictures: Iterable[bytes | memoryview], /) -> NDArray[np.int32]:
    """[N,4]: stored height, stored width, EXIF orientation and encoding."""

def decode_jpeg(encoded: bytes | memoryview, out: NDArray[np.uint8]) -> None: ...
def fingerprints(contents: Iterable[bytes | memoryview], /) -> list[int]: ...
