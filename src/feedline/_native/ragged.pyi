from typing import Any

import numpy as np
from numpy.typing import NDArray

_Indices = NDArray[np.int64]

def pad(
    values: NDArray[Any], offsets: _Indices, item_size: int, fill: bytes, width: int, left: bool, out: NDArray[Any], /
) -> None: ...
def mark(offsets: _Indices, real: bytes, width: int, left: bool, out: NDArray[Any], /) -> None: ...
def length_range(offsets: _Indices, /) -> tuple[int, int]: ...
def gather(offsets: _Indices, rows: _Indices, /) -> tuple[_Indices, _Indices]: ...
def join_integers(lists: list[Any], /) -> tuple[_Indices, _Indices] | None:
    """Values and offsets; None unless every item is a list of Python integers that fit int64."""
