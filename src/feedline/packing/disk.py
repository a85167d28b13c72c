"""A local or mounted file system, as a pack's Volume."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from feedline.errors import DestinationExistsError
from feedline.packing.outputs import FileOutput
from feedline.records.manifest import Home


class Disk:
    @contextmanager
    def locked(self, home: Home, lock: Path) -> Iterator[None]:
        created = [folder for folder in lock.parents if not folder.exists()]
        try:
            try:
                lock.parent.mkdir(parents=True, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise DestinationExistsError(
                    f"{home.folder}: a file is in the way of this folder; pack elsewhere"
                ) from None
            with _flocked(home, lock):
                yield
        except BaseException:
            with suppress(OSError):
                for folder in created:
                    folder.rmdir()
            raise

    def names(self, folder: Path) -> list[str]:
        return sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []

    def read(self, path: Path) -> bytes | None:
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return None

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True)

    def create(self, path: Path) -> FileOutput:
        return FileOutput(path.open("wb", buffering=0), path)

    @contextmanager
    def writing(self, path: Path, *, durable: bool = True) -> Iterator[Path]:
        # One name serves, because there is one writer; and the next takes over what a killed one left.
        partial = path.with_name(f".{path.name}.partial")
        try:
            yield partial
            self.make_durable([partial] * durable)
            partial.replace(path)
        except OSError as error:
            error.filename = error.filename or os.fspath(path)
            raise
        finally:
            partial.unlink(missing_ok=True)
        self.make_durable([path.parent] * durable)

    def make_durable(self, paths: Sequence[Path]) -> None:
        for path in paths:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
                if hasattr(fcntl, "F_FULLFSYNC"):
                    # macOS's fsync stops at the drive's cache.
                    with suppress(OSError):
                        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                    error.filename = os.fspath(path)
                    raise
            finally:
                os.close(descriptor)

    def install(self, sources: Mapping[Path, Path], *, keep: bool) -> None:
        for path, source in sources.items():
            if not keep:
                source.replace(path)
                continue
            path.unlink(missing_ok=True)
            try:
                path.hardlink_to(source)
            except OSError:
                shutil.copyfile(source, path)  # FAT and many mounted buckets have no links
                self.make_durable([path])

    def remove(self, paths: Sequence[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)

    def remove_folder(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _flocked(home: Home, path: Path) -> Iterator[None]:
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file between our opening and our locking it.
            is_ours = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        except OSError:
            is_ours = True  # some network file systems have no locks
        if not is_ours:
            raise DestinationExistsError(f"{home.path}: another process is packing into it; wait for that to end")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
