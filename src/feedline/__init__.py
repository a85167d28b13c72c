"""Training data of any size, from the files you have to the batch a model wants.

The public interface is the names below, and those that `feedline.collate` and `feedline.transforms` list in `__all__`.
Every other module is private.
"""

from feedline import collate, transforms
from feedline.data.dataset import Dataset
from feedline.data.image import Image
from feedline.data.masks import Mask
from feedline.data.ragged import Ragged
from feedline.errors import DataError, DataWarning, UsageError
from feedline.loading import BucketSampler, DataLoader, balance, mix
from feedline.loading.default_collate import default_collate
from feedline.opening import open
from feedline.packing import pack
from feedline.preview import show
from feedline.records import RecordWriter, read_records
from feedline.scoring import to_coco
from feedline.stores import StoreError

__all__ = [
    "BucketSampler",
    "DataError",
    "DataLoader",
    "DataWarning",
    "Dataset",
    "Image",
    "Mask",
    "Ragged",
    "RecordWriter",
    "StoreError",
    "UsageError",
    "balance",
    "collate",
    "default_collate",
    "mix",
    "open",
    "pack",
    "read_records",
    "show",
    "to_coco",
    "transforms",
]
