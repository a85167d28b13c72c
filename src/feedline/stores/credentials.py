"""S3's keys, region and endpoint, from wherever the AWS command line would find them.

obstore finds those of GCS and Azure by itself, but of AWS's it knows no file, profile or single sign-on.
"""

import importlib.util
import os
from datetime import UTC, datetime, timedelta
from typing import Any

# botocore renews keys at least ten minutes before they end.
_KEYS_KEPT = timedelta(minutes=8)


def s3_options() -> dict[str, Any]:
    """Arguments for obstore's S3Store, beside what it reads from the environment."""
    options: dict[str, Any] = {}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3"):
        options["endpoint"] = endpoint
    if importlib.util.find_spec("botocore") is None:
        return options
    import botocore.session  # type: ignore[import-untyped]

    session = botocore.session.get_session()
    profile = session.get_scoped_config()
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
