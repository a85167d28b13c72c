"""One try at one request, through obstore, which does the protocols and the signing outside the GIL."""

import math
import os
import sys
import threading
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from feedline.errors import UsageError
from feedline.stores.credentials import client_options, s3_options
from feedline.stores.failures import failure_of

_SETTINGS = ("AWS_", "GOOGLE_", "AZURE_", "FEEDLINE_STORE_")
_PART_BYTES, _MOST_PARTS, _PARTS_AT_ONCE = 8 << 20, 10_000, 8

_connecting = threading.Lock()
_has_begun = _is_forked = False


class Meta(NamedTuple):
    key: str
    size: int
    tag: str | None
    generation: str | None
    modified_ns: int


def is_usable() -> bool:
    """obstore's threads start once and do not survive a fork, so in a child it would wait for ever."""
    return not _is_forked


def _note_fork() -> None:
    global _is_forked
    _is_forked = _has_begun or "obstore" in sys.modules


os.register_at_fork(after_in_child=_note_fork)


def perform(base: str, operation: str, arguments: tuple[Any, ...]) -> Any:
    """The operation's result, or a Failure. `base` is the bucket's URL, with any secrets."""
    global _has_begun
    _has_begun = True
    settings = tuple((name, os.environ.get(name)) for name in os.environ if name.startswith(_SETTINGS))
    try:
        with _connecting:
            store = _connect(base, operation == "upload", settings)
        return _OPERATIONS[operation](store, *arguments)
    except UsageError:
        raise
    except BaseException as error:
        # Rust's panics are no Exception, and their class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        return failure_of(error)


def setting(name: str, default: float) -> float:
    text = os.environ.get(f"FEEDLINE_STORE_{name}")
    try:
        value = float(text) if text else default
    except ValueError:
        value = -1
    if not 0 <= value < math.inf:
        raise UsageError(f"FEEDLINE_STORE_{name} is a number of 0 or more, not {text!r}")
    return value


def retries() -> int:
    return int(setting("RETRIES", 8))


@lru_cache(maxsize=64)
def _connect(base: str, uploads: bool, settings: object) -> Any:
    """`settings` is only part of the key: a changed environment gets a new client."""
    from obstore import store as stores

    seconds, never = setting("TIMEOUT", 30), timedelta(days=7)
    patience = timedelta(seconds=seconds * (10 if uploads else 1)) or never
    options: dict[str, Any] = {
        "client_options": {"allow_http": True, "timeout": never, "connect_timeout": patience, "read_timeout": patience},
        # Our own retries can be interrupted, but only obstore's can repeat one part of an upload.
        "retry_config": {"max_retries": retries() if uploads else 0, "retry_timeout": never},
    }
    options["client_options"] |= client_options(base)
    scheme = base.partition("://")[0]
    if scheme in ("http", "https"):
        return stores.HTTPStore.from_url(base, **options)
    if scheme in ("s3", "s3a"):
        return stores.S3Store.from_url(base, **options, **s3_options())
    return (stores.GCSStore if scheme == "gs" else stores.AzureStore).from_url(base, **options)


def _meta(found: Mapping[str, Any]) -> Meta:
    modified_ns = int(found["last_modified"].timestamp()) * 10**9
    return Meta(found["path"], found["size"], found["e_tag"], found["version"], modified_ns)


def _get(store: Any, key: str, span: tuple[int, int] | None) -> tuple[memoryview, Meta]:
    result = store.get(key, options={} if span is None else {"range": span})
    meta = _meta(result.meta)
    return memoryview(result.bytes()), meta


def _peek(store: Any, key: str, least: int) -> tuple[bytes, Meta]:
    """The start of the answer to a plain GET."""
    result = store.get(key)
    meta = _meta(result.meta)
    return bytes(next(iter(result.stream(least)), b"")), meta


def _download(store: Any, key: str, path: Path) -> Meta:
    result = store.get(key)
    meta = _meta(result.meta)
    with path.open("wb") as file:
        file.writelines(result.stream(1 << 20))
    return meta


def _list(store: Any, key: str) -> tuple[list[Meta], list[str]]:
    found = store.list_with_delimiter(key or None)
    return list(map(_meta, found["objects"])), list(found["common_prefixes"])


def _put(store: Any, key: str, content: bytes, mode: object) -> tuple[str | None, str | None]:
    result = store.put(key, content, mode=mode, use_multipart=False)
    return result["e_tag"], result["version"]


def _upload(store: Any, key: str, path: Path) -> None:
    part = max(_PART_BYTES, -(-path.stat().st_size // _MOST_PARTS))
    store.put(key, path, chunk_size=part, max_concurrency=_PARTS_AT_ONCE)


_OPERATIONS: dict[str, Any] = {
    "get": _get,
    "head": lambda store, key: _meta(store.head(key)),
    "peek": _peek,
    "download": _download,
    "list": _list,
    "walk": lambda store, key: [_meta(found) for page in store.list(key or None, chunk_size=1000) for found in page],
    "put": _put,
    "upload": _upload,
    "copy": lambda store, key, target: store.copy(key, target),
    "delete": lambda store, key: store.delete(key),
}
