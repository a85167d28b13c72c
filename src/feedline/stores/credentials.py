"""The keys, endpoints and certificates that obstore does not find by itself.

It finds GCS's and Azure's, but of AWS's it knows no file, profile or single sign-on, and it drops a URL's password.
"""

import base64
import importlib.util
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from feedline.errors import UsageError

# botocore renews keys at least ten minutes before they end.
_KEYS_KEPT = timedelta(minutes=8)
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def client_options(base: str) -> dict[str, Any]:
    """For obstore's client of that URL."""
    if base.startswith("http") and (user := urlsplit(base).netloc.rpartition("@")[0]):
        pair = unquote_to_bytes(user if ":" in user else f"{user}:")
        return {"default_headers": {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}}
    if base.startswith("s3") and (bundle := os.environ.get("AWS_CA_BUNDLE")):
        try:
            return {"root_certificate": Path(bundle).expanduser().read_bytes()}
        except OSError as error:
            raise UsageError(f"AWS_CA_BUNDLE names {bundle}, which cannot be read ({error.strerror})") from None
    return {}


def s3_options() -> dict[str, Any]:
    """Arguments for obstore's S3Store, beside what it reads from the environment."""
    _check_environment()
    options: dict[str, Any] = {}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3"):
        options["endpoint"] = endpoint
    if importlib.util.find_spec("botocore") is None:
        return options
    import botocore.exceptions  # type: ignore[import-untyped]
    import botocore.session  # type: ignore[import-untyped]

    session = botocore.session.get_session()
    try:
        profile = session.get_scoped_config()
    except botocore.exceptions.ProfileNotFound:
        raise UsageError(f'AWS_PROFILE is "{session.profile}", but the AWS settings have no such profile') from None
    if "endpoint_url" in profile and not {"AWS_ENDPOINT_URL", "AWS_ENDPOINT"} & os.environ.keys():
        options.setdefault("endpoint", profile["endpoint_url"])
    if "region" in profile and not {"AWS_REGION", "AWS_DEFAULT_REGION"} & os.environ.keys():
        options["region"] = profile["region"]
    if os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true"):
        return options
    if (credentials := session.get_credentials()) is None:
        return options | {"skip_signature": True}

    def current_keys() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _KEYS_KEPT,
        }

    return options | {"credential_provider": current_keys}


def _check_environment() -> None:
    """On these, obstore would panic, or the server would only say that access is denied."""
    for name in _ENDPOINTS:
        if (endpoint := os.environ.get(name)) and not endpoint.lower().startswith(("http://", "https://")):
            raise UsageError(f"{name} must start with https:// or http://")
    for name in _KEYS:
        if not os.environ.get(name, "").isprintable():
            raise UsageError(f"{name} holds a line break or another control character; set it without")
