"""Stops a job at each of its calls that change the disk, in turn."""

import errno
import itertools
import os
import signal
import sys
import warnings
from pathlib import Path

_CHANGES = {"mkdir", "rmdir", "unlink", "replace", "rename", "link", "open", "write", "writev", "fsync"}


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupt():
    raise KeyboardInterrupt


def _changes_the_disk(function):
    owner = getattr(function, "__self__", None)
    module = getattr(owner, "__name__", type(owner).__module__)
    return function.__name__ in _CHANGES and module in ("posix", "io", "_io")


def strikes(fault, call, job):
    """Runs `job` with `fault` before that call. False if the job had fewer calls."""
    numbers = itertools.count()

    def watch(_, event, function):
        if event == "c_call" and _changes_the_disk(function) and next(numbers) == call:
            fault()

    def run():
        with warnings.catch_warnings(action="ignore"):
            sys.setprofile(watch)
            try:
                job()
            except (OSError, KeyboardInterrupt, ValueError):
                if next(numbers) <= call:
                    raise
            finally:
                sys.setprofile(None)

    if fault is not kill:
        run()
        return next(numbers) > call
    if (child := os.fork()) == 0:
        try:
            run()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL)
    return status != 0


def files_in(folder: Path):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
