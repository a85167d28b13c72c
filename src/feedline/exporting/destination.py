"""A folder that appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feedline.errors import DestinationExistsError, UsageError

_MARK = ".feedline-export"


@contextmanager
def staged(dest: str | os.PathLike[str], *, overwrite: bool, source: str) -> Iterator[Path]:
    """A hidden folder that becomes `dest` if all goes well. `source` is the path of a file that is being read."""
    if "://" in os.fspath(dest):
        raise UsageError(f"{dest}: an export is written to a local folder")
    target = Path(dest).expanduser().resolve()
    _check_free(target, dest, overwrite, source)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".feedline-partial-", dir=target.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        (new / _MARK).write_text("Written by `feedline export`, which replaces this folder when told to overwrite.\n")
        _check_free(target, dest, overwrite, source)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and new.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def _check_free(target: Path, dest: object, overwrite: bool, source: str) -> None:
    if not target.exists():
        return
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise UsageError(f"{dest} is in use as the current folder or a mount point; name a new folder inside it")
    if target.is_dir() and not any(target.iterdir()):
        return
    if not (target / _MARK).is_file():
        raise DestinationExistsError(f"{dest} exists and is not an earlier export, so it is never replaced")
    if not overwrite:
        raise DestinationExistsError(f"{dest} holds an earlier export; pass overwrite=True to replace it")
    if Path(os.path.realpath(source)).is_relative_to(target):
        raise UsageError(f"{dest} holds the data that is being exported; choose another folder")
