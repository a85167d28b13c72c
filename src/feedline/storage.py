"""Reading whole files."""

from collections.abc import Sequence

from feedline import _native, memory
from feedline.errors import DataError, MissingFileError
from feedline.stores import Location, Place


def read_bytes(path: Place, limit: int = -1) -> bytes:
    """The file's content, or its first `limit` bytes."""
    if isinstance(path, Location):
        return path.read_bytes(limit)
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except FileNotFoundError:
        raise MissingFileError(f"{path}: no such file") from None
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror})") from None


def read_files(paths: Sequence[str], sizes: Sequence[int]) -> list[memoryview]:
    """Files of known size, read in one native call into one pooled buffer."""
    try:
        return _native.files.read_whole(paths, sizes, memory.allocate(sum(sizes)).data)
    except _native.Fault as fault:
        item, cause = fault.args
        raise DataError(f"{paths[item]}: {cause}") from None
