"""The fixtures `proxy` and `bucket`. A session starts one S3 server, when a test first needs it."""

import os
import uuid

import pytest

from feedline.stores import Location
from support.stores import BUCKET, Proxy, client_environment, s3_server


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def proxy(s3_port, monkeypatch, tmp_path_factory):
    """The way to the server for this process and its children, which also get an empty cache."""
    with Proxy(s3_port) as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in client_environment(proxy.endpoint).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield proxy


@pytest.fixture
def bucket(proxy):
    """An empty folder on the server; `str` gives its URL."""
    return Location.parse(f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}")
