from collections.abc import Iterable, Sequence, Sized

import numpy as np
from numpy.typing import NDArray

def render(
    contents: Iterable[object],
    headers: NDArray[np.int32],
    shrinks: NDArray[np.int64],
    layers: Sized,
    sizes: NDArray[np.int64],
    memory: NDArray[np.uint8],
    starts: NDArray[np.int64],
    value_type: int,
    channels: int,
    channels_last: bool,
    offset: Sequence[float],
    divisor: Sequence[float],
    /,
) -> None:
    """Write output `i` at byte `starts[i]`.

    A content is a JPEG's bytes, pixels [H,W,C], or (descriptor, offset, rows, columns) of RGB pixels in a file.
    """
