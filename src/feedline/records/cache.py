"""The folder for what can be rebuilt: indexes, inflated copies and surveys. It is never in the user's data."""

import hashlib
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("FEEDLINE_CACHE"):
        return Path(chosen).expanduser().absolute()
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(default), "feedline")  # noqa: PTH111


def cache_path(identity: object, suffix: str) -> Path:
    """`identity` has a repr that changes whenever the entry would."""
    return cache_folder() / "records" / (hashlib.sha256(ascii(identity).encode()).hexdigest()[:32] + suffix)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
