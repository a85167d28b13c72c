"""A file or folder in a store, with as much of a Path's manner as a store allows."""

import os
import random
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self, TypeAlias
from urllib.parse import quote, unquote

from feedline.errors import MissingFileError, UsageError, listed
from feedline.stores import backend, relay
from feedline.stores.failures import ConflictError, DeniedError, Failure, NoRangesError, StoreError, error_for

_KINDS = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az", "abfs": "az", "abfss": "az", "http": "http", "https": "http"}
_URL = re.compile(r"([a-z][a-z0-9+]+)://(?:([^/]*)@)?([^/?#]*)(.*)", re.I | re.S)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_jitter = random.SystemRandom()


class Entry(NamedTuple):
    """A file as it was at one moment."""

    location: "Location"
    size: int
    tag: str | None
    generation: str | None
    modified_ns: int

    @property
    def version(self) -> str:
        """Changes with the content."""
        return self.tag.removeprefix("W/").strip('"') if self.tag else str(self.modified_ns)


@dataclass(frozen=True, order=True, repr=False)
class Location:
    """Its text, and every error that it raises, leave the secrets out."""

    root: str
    """The scheme, and the bucket or host."""
    key: str = ""
    user: str = field(default="", compare=False)
    query: str = ""

    @classmethod
    def parse(cls, url: str) -> Self:
        match = _URL.fullmatch(url)
        if match is None or not match[3]:
            raise UsageError(f"{shown(url)} is not a URL such as s3://bucket/folder")
        scheme, user, host, rest = match[1].lower().replace("gcs", "gs"), match[2] or "", match[3], match[4]
        if scheme not in _KINDS:
            raise UsageError(f"{shown(url)}: {scheme}:// is unknown; feedline has {listed(f'{s}://' for s in _KINDS)}")
        query = ""
        if _KINDS[scheme] == "http":
            path, _, query = rest.partition("#")[0].partition("?")
            rest = unquote(path)
        elif scheme.startswith("abfs") and user and ":" not in user:
            user, host = "", f"{user}@{host}"
        elif user or shown(url) != url:
            raise UsageError(f"{shown(url)}: credentials go in the environment, not in the URL")
        return cls(f"{scheme}://{host}", "", user, query) / rest

    def __str__(self) -> str:
        return f"{self.root}/{self.key}" if self.key else self.root

    __repr__ = __str__

    def __truediv__(self, name: str | PurePosixPath) -> Self:
        parts: list[str] = []
        for part in f"{self.key}/{name}".split("/"):
            parts = parts[:-1] if part == ".." else [*parts, part] if part not in ("", ".") else parts
        return replace(self, key="/".join(parts))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def parent(self) -> Self:
        return self / ".."

    @property
    def can_list(self) -> bool:
        return self._kind != "http"

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        return self.with_name(self.stem + suffix)

    def stat(self) -> Entry:
        if self.can_list:
            return self._entry(self._request("head"))
        try:
            return self.read_range(0, 1)[1]
        except NoRangesError:
            return self._entry(self._request("peek"))

    def is_file(self) -> bool:
        # A server that may not list, or a URL that is signed for another file, answers 403 for what is absent.
        with suppress(MissingFileError, *([] if self.can_list else [DeniedError])):
            return bool(self.key and self.stat())
        return False

    def is_dir(self) -> bool:
        return self.can_list and any(self.list())

    def exists(self) -> bool:
        """Whether it is a file: a store has no folders but the starts of keys."""
        return self.is_file()

    def list(self) -> "tuple[Entries, Names]":
        """A folder's own files and its folders' names, sorted, from however many pages."""
        files, folders = self._request("list")
        return self._entries(files), sorted(folder.rstrip("/").rpartition("/")[2] for folder in folders)

    def walk(self) -> "Entries":
        """Every file at any depth below, sorted."""
        return self._entries(self._request("walk"))

    def read(self) -> tuple[bytes, Entry]:
        content, meta = self._request("get", None)
        return bytes(content), self._entry(meta)

    def read_bytes(self) -> bytes:
        return self.read()[0]

    def read_range(self, start: int, end: int) -> tuple[memoryview, Entry]:
        """Fewer bytes where the file ends first."""
        if (result := self._request("get", (start, end))) is None:
            return memoryview(b""), self._entry(self._request("peek"))
        return memoryview(result[0]), self._entry(result[1])

    def download(self, path: Path) -> Entry:
        return self._entry(self._request("download", path.absolute()))

    def write_bytes(self, content: bytes, *, if_absent: bool = False, if_still: Entry | None = None) -> Entry:
        """Whole or not at all. A condition that does not hold raises ConflictError."""
        mode: object = "create" if if_absent else "overwrite"
        if if_still is not None:
            state = {"e_tag": if_still.tag, "version": if_still.generation}
            mode = {name: value for name, value in state.items() if value is not None}
        try:
            tag, generation = self._request("put", content, mode)
        except ConflictError:
            # The other writer may have been an earlier try of ours, whose answer was lost.
            with suppress(MissingFileError):
                if (found := self.read())[0] == content:
                    return found[1]
            raise
        return Entry(self, len(content), tag, generation, time.time_ns())

    def upload(self, path: Path) -> None:
        """Whole or not at all; a large file goes in parts, several at once."""
        self._request("upload", path.absolute())

    def copy_to(self, target: "Location") -> None:
        """Within the bucket, by the server."""
        assert target.root == self.root
        self._request("copy", target.key)

    def delete(self) -> None:
        with suppress(MissingFileError):
            self._request("delete")

    @property
    def _kind(self) -> str:
        return _KINDS[self.root.partition("://")[0]]

    def _entry(self, meta: backend.Meta) -> Entry:
        return Entry(self, *meta[1:])

    def _entries(self, found: "tuple[backend.Meta, ...]") -> "Entries":
        # Consoles mark a folder with an empty object of its name.
        return [replace(self, key=meta.key)._entry(meta) for meta in sorted(found) if meta.key != self.key]

    def _request(self, operation: str, *arguments: Any) -> Any:
        """None for a range that starts past the end."""
        base, key = self.root.replace("://", f"://{self.user}@") if self.user else self.root, self.key
        if self.query:
            base, key = f"{base}/{quote(key)}?{self.query}", ""
        if not self.can_list and operation not in ("get", "peek", "download"):
            raise StoreError(f"{self}: over HTTP, files can be read but neither listed nor written")
        tries, most = 0, 1 + backend.retries()
        while True:
            result = (backend if backend.is_usable() else relay).perform(base, operation, (key, *arguments))
            tries += 1
            if not isinstance(result, Failure):
                return result
            if result.status == 416:
                return None
            if not result.may_pass or tries >= most or not threading.main_thread().is_alive():
                raise error_for(result, str(self), self._kind, tries)
            time.sleep(min(_FIRST_PAUSE * 2 ** min(tries - 1, 16), _LONGEST_PAUSE) * _jitter.uniform(0.5, 1))


Entries: TypeAlias = list[Entry]
Names: TypeAlias = list[str]
Place: TypeAlias = Path | Location


def is_url(source: object) -> bool:
    return isinstance(source, Location) or (isinstance(source, str) and _URL.match(source) is not None)


def place_of(source: str | os.PathLike[str] | Location) -> Place:
    if isinstance(source, Location):
        return source
    if not is_url(text := os.fspath(source)):
        return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    return Path(unquote(text[7:].removeprefix("localhost"))) if text.startswith("file://") else Location.parse(text)


def shown(source: object) -> str:
    """A path as it is; a URL without its password and its query, which may be a signature."""
    text = str(source)
    if (match := _URL.fullmatch(text)) is None:
        return text
    scheme, user, host, rest = match.groups()
    if user and scheme.lower().startswith("abfs") and ":" not in user:
        host = f"{user}@{host}"
    elif ":" in host and "@" in rest and _KINDS.get(scheme.lower()) != "http":
        host, rest = "", rest.partition("@")[2]  # a secret key may hold a slash
    # Elsewhere than on the web, a question mark is a glob's.
    query = r"[?#].*" if scheme.lower().startswith("http") else r"\?[\w-]+=.*"
    return f"{scheme}://{host}{re.sub(query, '', rest, flags=re.S)}"
