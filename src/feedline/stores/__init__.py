"""Object stores and web servers: S3, GCS, Azure and HTTP."""

from feedline.stores.failures import ConflictError, DeniedError, NoRangesError, StoreError
from feedline.stores.location import Entry, Location, Place, is_url, place_of, shown

__all__ = [
    "ConflictError",
    "DeniedError",
    "Entry",
    "Location",
    "NoRangesError",
    "Place",
    "StoreError",
    "is_url",
    "place_of",
    "shown",
]
