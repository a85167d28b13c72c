"""The parts of a URL, and which of them are secret."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from feedline.errors import UsageError, listed

KINDS = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az", "abfs": "az", "abfss": "az", "http": "http", "https": "http"}

_URL = re.compile(r"([a-z][a-z0-9+]+)://(?:([^/?#]*)@)?([^/?#]*)(.*)", re.I | re.S)
_SIGNING = re.compile(
    r"(x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id|(access_)?token"
    r"|s(ig|e|t|p|pr|v|r|rt|s|ip|k[a-z]+))=",
    re.I,
)


class Parts(NamedTuple):
    root: str
    key: str
    user: str
    query: str


def is_url(source: object) -> bool:
    return _URL.match(str(source)) is not None


def split_url(url: str) -> Parts:
    match = _URL.fullmatch(url)
    if match is None or not match[3]:
        raise UsageError(f"{shown(url)} is not a URL such as s3://bucket/folder")
    scheme, user, host, rest = match[1].lower().replace("gcs", "gs"), match[2] or "", match[3], match[4]
    if scheme not in KINDS:
        raise UsageError(f"{shown(url)}: {scheme}:// is unknown; feedline has {listed(f'{s}://' for s in KINDS)}")
    if KINDS[scheme] == "http":
        path, _, query = rest.partition("#")[0].partition("?")
        return Parts(f"{scheme}://{host}", unquote(path), user, query)
    if shown(url) != url:
        raise UsageError(f"{shown(url)}: credentials go in the environment, not in the URL")
    return Parts(f"{scheme}://{user}@{host}" if user else f"{scheme}://{host}", rest, "", "")


def shown(source: object) -> str:
    """A path as it is; a URL without its password and its query, which may be a signature."""
    text = str(source)
    if (match := _URL.fullmatch(text)) is None:
        return text
    scheme, user, host, rest = match.groups()
    is_web = scheme.lower().startswith("http")
    if user and scheme.lower().startswith("abfs") and ":" not in user:
        host = f"{user}@{host}"  # a container and its account
    elif "@" in rest and not re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", host):
        host, rest = "", rest.partition("@")[2]  # a secret key may hold a slash
    # Elsewhere than on the web, a question mark is a glob's.
    query = r"[?#].*" if is_web else r"\?[\w-]+=.*"
    return f"{scheme}://{host}{re.sub(query, '', rest, flags=re.S)}"


def without_signature(query: str) -> str:
    """What is left may still choose the file, as `id=7` does."""
    return "&".join(part for part in query.split("&") if not _SIGNING.match(part))
