"""A folder that appears whole or not at all, whenever its writer is killed."""

import errno
import fcntl
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from feedline.errors import DestinationExistsError, UsageError
from feedline.formats.exported import SCRATCH_SUFFIX, UNFINISHED

_MARK = ".feedline-export"
_EARLIER = "earlier"


@contextmanager
def staged(dest: str | os.PathLike[str], *, overwrite: bool, source: str) -> Iterator[Path]:
    """A hidden folder that becomes `dest` if all goes well. `source` is the path of a file that is being read."""
    if "://" in os.fspath(dest):
        raise UsageError(f"{dest}: an export is written to a local folder")
    target = Path(dest).expanduser().resolve()
    # Its name follows from the destination's, so that the next export finds what a killed one left.
    scratch = target.parent / f".{target.name[:40]}-{zlib.crc32(os.fsencode(target.name)):08x}{SCRATCH_SUFFIX}"
    if not scratch.exists():
        _check_free(target, dest, overwrite, source)
    with _locked(scratch, dest):
        try:
            _tidy(scratch, target)
            _check_free(target, dest, overwrite, source)
            (new := scratch / UNFINISHED).mkdir()
            yield new
            (new / _MARK).write_text(
                "Written by `feedline export`, which replaces this folder when told to overwrite.\n"
            )
            _check_free(target, dest, overwrite, source)
            if target.exists():
                target.rename(scratch / _EARLIER)
            new.rename(target)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            cause = f"{error.strerror}; the export is undone, so make room and run it again"
            raise OSError(error.errno, cause, os.fspath(dest)) from None
        finally:
            _tidy(scratch, target)
            with suppress(OSError):
                scratch.rmdir()


def _tidy(scratch: Path, target: Path) -> None:
    """Puts an earlier export back if the new one never took its place, and removes the rest."""
    earlier, new = scratch / _EARLIER, scratch / UNFINISHED
    if earlier.exists() and new.exists() and not target.exists():
        earlier.rename(target)
    # In this order, a kill never leaves a half-removed export looking as if it should be put back.
    for folder in (new, earlier):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(scratch: Path, dest: object) -> Iterator[None]:
    try:
        scratch.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise DestinationExistsError(f"{dest}: a file is in the way of this folder; export elsewhere") from None
    descriptor = os.open(scratch, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the folder between our opening and our locking it.
            is_ours = os.path.samestat(os.fstat(descriptor), scratch.stat())
        except OSError as error:
            # Some network file systems have no locks.
            is_ours = not isinstance(error, BlockingIOError | FileNotFoundError)
        if not is_ours:
            raise DestinationExistsError(f"{dest}: another process is exporting to it; wait for that to end")
        yield
    finally:
        os.close(descriptor)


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
