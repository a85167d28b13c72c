"""What a power loss would leave, if the disk kept only what was synced."""

import os
import stat
from pathlib import Path


class SyncedState:
    """Watches `os.fsync` from now on. Nothing under `root`, an empty folder, counts as kept before it is synced."""

    def __init__(self, root, monkeypatch):
        self._root, self._kept, self.after_each_sync = root, {}, []
        real = os.fsync

        def fsync(descriptor):
            real(descriptor)
            self._keep(descriptor)
            self.after_each_sync.append(self.files())

        monkeypatch.setattr(os, "fsync", fsync)

    def _keep(self, descriptor):
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self._kept[status.st_ino] = {entry.name: entry.inode() for entry in os.scandir(descriptor)}
        else:
            self._kept[status.st_ino] = os.pread(descriptor, status.st_size, 0)

    def files(self):
        """The content of each visible file, by its path below the root. One that was never synced is empty."""
        return dict(self._below(self._root.stat().st_ino, Path()))

    def _below(self, inode, path):
        kept = self._kept.get(inode, b"")
        if isinstance(kept, bytes):
            yield str(path), kept
            return
        for name, child in kept.items():
            if not name.startswith("."):
                yield from self._below(child, path / name)


def visible_files(root):
    paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return {str(path): (root / path).read_bytes() for path in paths if "/." not in f"/{path}"}
