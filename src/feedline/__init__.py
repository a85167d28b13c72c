"""Training data of any size, from the files you have to the batch a model wants."""

import importlib
from typing import TYPE_CHECKING, Any

from feedline.data.dataset import Dataset
from feedline.data.image import Image
from feedline.data.ragged import Ragged
from feedline.errors import DataError, DataWarning, UsageError

if TYPE_CHECKING:
    pass

_HOMES = {
    "open": "opening",
    "pack": "packing",
    "show": "preview",
    "RecordWriter": "records",
    "read_records": "records",
    "DataLoader": "loading",
}

__all__ = ["DataError", "DataWarning", "Dataset", "Image", "Ragged", "UsageError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'feedline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"feedline.{_HOMES[name]}"), name)
