"""Object stores and web servers: S3, GCS, Azure and HTTP."""

from feedline.stores.failures import ConflictError, DeniedError, StoreError, UnsupportedError
from feedline.stores.location import Entry, Location
from feedline.stores.parallel import in_parallel
from feedline.stores.places import Place, place_of
from feedline.stores.reading import download, parts_of, read_part
from feedline.stores.urls import is_url, shown

__all__ = [
    "ConflictError",
    "DeniedError",
    "Entry",
    "Location",
    "Place",
    "StoreError",
    "UnsupportedError",
    "download",
    "in_parallel",
    "is_url",
    "parts_of",
    "place_of",
    "read_part",
    "shown",
]
