"""Putting a pack in place, so that whenever its writer is killed it is complete or visibly incomplete."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from feedline.errors import DataError, DestinationExistsError, UsageError, listed
from feedline.records.manifest import Home, Manifest, is_plain_name, read_manifest, write_manifest


def home_of(dest: str | os.PathLike[str]) -> Home:
    if "://" in os.fspath(dest):
        raise UsageError(f"{dest}: a pack is written to a local folder; upload it from there")
    path = Path(dest).expanduser().absolute()
    is_file = path.name.endswith((".tfrecord", ".tfrecord.gz")) and not path.is_dir()
    return Home(path.parent, path.name) if is_file else Home(path)


@dataclass(frozen=True)
class Destination:
    home: Home
    staging: Path
    old_files: Sequence[str]
    """Those of an earlier pack here, which may be removed."""

    def commit(self, folder: Path, manifest: Manifest) -> None:
        """Moves the manifest's files in from `folder`."""
        home = self.home
        write_manifest(folder / home.manifest.name, manifest)
        for name in manifest.files:
            if name not in self.old_files and os.path.lexists(home.folder / name):
                raise DestinationExistsError(
                    f"{home.folder / name} belongs to no pack, so it is not replaced; move it, or pack elsewhere"
                )
        # The marker lists every file that may be left, so that the next pack can clear up after a kill.
        listing = self.staging / home.marker.name
        listing.write_text(json.dumps([*self.old_files, *manifest.files]))
        listing.replace(home.marker)
        for name in {*self.old_files} - {*manifest.files}:
            (home.folder / name).unlink(missing_ok=True)
        for name in [*manifest.files, home.manifest.name]:
            (folder / name).replace(home.folder / name)
        home.marker.unlink()


@contextmanager
def claim(home: Home, overwrite: bool) -> Iterator[Destination]:
    """An earlier pack stays whole and readable until the new one is committed."""
    created = [folder for folder in (home.folder, *home.folder.parents) if not folder.exists()]
    try:
        home.folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise DestinationExistsError(f"{home.folder}: a file is in the way of this folder; pack elsewhere") from None
    staging = _hidden(home, "staging")
    try:
        with _locked(home):
            old_files = _files_to_replace(home, overwrite)
            is_fresh = not old_files and not home.manifest.exists()
            try:
                if is_fresh:
                    home.marker.write_text("[]")
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                yield Destination(home, staging, old_files)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                if is_fresh and not _listed_in_marker(home):
                    home.marker.unlink(missing_ok=True)
    except BaseException:
        with suppress(OSError):
            for folder in created:
                folder.rmdir()
        raise


def _hidden(home: Home, name: str) -> Path:
    return home.folder / f".{home.beside(f'feedline.{name}').name}"


@contextmanager
def _locked(home: Home) -> Iterator[None]:
    path = _hidden(home, "lock")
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


def _files_to_replace(home: Home, overwrite: bool) -> list[str]:
    if home.marker.exists():
        return _listed_in_marker(home)
    if home.file:
        present = [path.name for path in (home.path, home.manifest) if os.path.lexists(path)]
    else:
        present = sorted(path.name for path in home.folder.iterdir() if not path.name.startswith("."))
    if present and not overwrite:
        held = "a pack" if home.manifest.exists() else "data" if home.file else listed(present, 3)
        raise DestinationExistsError(
            f"{home.path} already holds {held}; pack elsewhere, or pass overwrite=True, which replaces "
            "an earlier pack and keeps all other files"
        )
    own = [home.file] if home.file and home.file in present else []
    try:
        return [*own, *read_manifest(home.manifest).files] if home.manifest.exists() else own
    except DataError as error:
        raise DestinationExistsError(
            f"cannot tell which files to replace, so delete the old pack first: {error}"
        ) from None


def _listed_in_marker(home: Home) -> list[str]:
    try:
        return [name for name in json.loads(home.marker.read_bytes()) if is_plain_name(name)]
    except (OSError, ValueError, TypeError):
        return []
