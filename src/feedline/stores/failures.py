"""Why a request failed, in words of our own. A client's or server's text may hold keys, tokens or a signed URL."""

import re
from http import HTTPStatus
from typing import NamedTuple

from feedline.errors import MissingFileError, UsageError

_STATUS = re.compile(r"status(?: code)?:? (\d{3})\b")
_SERVER_CODE = re.compile(r"<Code>([A-Za-z]{1,40})</Code>")
_STATUS_OF_TYPE = {
    "FileNotFoundError": 404,
    "NotFoundError": 404,
    "PermissionDeniedError": 403,
    "UnauthenticatedError": 401,
    "AlreadyExistsError": 412,
    "PreconditionError": 412,
}
_CAUSES = {
    "non-partial response": "no ranges",
    "redirect without": "other region",
    "too many redirects": "too many redirects",
    "token request": "no credentials",
    "credential": "no credentials",
    "certificate": "bad certificate",
    "timed out": "no answer in time",
    "timedout": "no answer in time",
    "connection refused": "the connection was refused",
    "dns error": "the host's name is unknown",
    "content-length header missing": "no length",
    "http error": "the connection was cut",
    "error sending request": "the connection was cut",
}
_PASSING_CAUSES = {"no answer in time", "the connection was refused", "the connection was cut"}
_CREDENTIALS = {
    "s3": "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; AWS_SKIP_SIGNATURE=true reads without",
    "gs": "check GOOGLE_APPLICATION_CREDENTIALS; GOOGLE_SKIP_SIGNATURE=true reads a public bucket",
    "az": "check AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN",
    "http": "check the URL's user and password, or whether its signature has expired",
}


class StoreError(OSError):
    """A store cannot be reached, or refuses. That is no fault of any sample, so it is no DataError."""


class DeniedError(StoreError):
    """The credentials do not allow it."""


class ConflictError(StoreError):
    """A conditional write found another state than it was told to expect."""


class NoRangesError(StoreError):
    """The server gives a file only whole."""


class UnsupportedError(StoreError):
    """The store lacks the feature."""


class Failure(NamedTuple):
    status: int = 0
    """HTTP's, or 0 where no answer came."""
    cause: str = ""

    @property
    def may_pass(self) -> bool:
        if self.status:
            return self.status in (408, 429, 500, 502, 503, 504) or self.cause in ("RequestTimeout", "SlowDown")
        return self.cause in _PASSING_CAUSES


def failure_of(error: BaseException) -> Failure:
    # A URL is the user's text, and must not be taken for a cause.
    text = re.sub(r"\w+://\S+", "", str(error))
    stated, code = _STATUS.search(text), _SERVER_CODE.search(text)
    if status := int(stated[1]) if stated else _STATUS_OF_TYPE.get(type(error).__name__, 0):
        return Failure(status, code[1] if code else "")
    if type(error).__name__ == "NotSupportedError" and "range" in text.lower():
        return Failure(cause="no ranges")
    if isinstance(error, ImportError):
        return Failure(cause="no client")
    if isinstance(error, OSError) and error.strerror:
        return Failure(cause=error.strerror)
    lowered = text.lower()
    unknown = f"the client raised {type(error).__name__}"
    return Failure(cause=next((cause for words, cause in _CAUSES.items() if words in lowered), unknown))


def error_for(failure: Failure, url: str, kind: str, tries: int) -> Exception:
    """`kind` is "s3", "gs", "az" or "http"."""
    status, cause = failure
    if status:
        phrase = next((known.phrase for known in HTTPStatus if known == status), "")
        cause = f"the server answered {status} {cause or phrase}".rstrip()
    if status == 404:
        return MissingFileError(f"{url}: no such {'bucket' if 'NoSuchBucket' in cause else 'file'}")
    # Some web servers answer a signature that has expired, or is another file's, with 400.
    if status in (401, 403) or (status, kind) == (400, "http") or cause == "no credentials":
        return DeniedError(f"{url}: access is denied ({cause}); {_CREDENTIALS[kind]}")
    if status in (409, 412):
        return ConflictError(f"{url}: another writer was first ({cause})")
    if status == 301 or cause == "other region":
        return StoreError(f"{url}: the bucket is in another region; set AWS_REGION to that one")
    if status == 501:
        return UnsupportedError(f"{url}: the store cannot do this ({cause})")
    if cause == "bad certificate":
        variable = "AWS_CA_BUNDLE" if kind == "s3" else "SSL_CERT_FILE"
        return StoreError(
            f"{url}: the server's certificate has expired, is another host's or has an unknown issuer; to trust a "
            f"private issuer, set {variable} to its PEM file"
        )
    if cause == "no ranges":
        return NoRangesError(f"{url}: the server does not answer range requests")
    if cause == "no length":
        return StoreError(f"{url}: the server does not say how long the file is; download it, and open the copy")
    if cause == "no client":
        extra = {"gs": "gcs", "az": "azure"}.get(kind, kind)
        return UsageError(f'{url}: reading and writing URLs needs an extra; run `pip install "feedline[{extra}]"`')
    if failure.may_pass:
        return StoreError(
            f"{url}: {cause}, in {tries} {'try' if tries == 1 else 'tries'}; check the network and the endpoint, or "
            "raise FEEDLINE_STORE_RETRIES or FEEDLINE_STORE_TIMEOUT"
        )
    return StoreError(f"{url}: the request failed ({cause}); check the URL and the store's settings")
