"""Training data of any size, from the files you have to the batch a model wants."""

from feedline.data.dataset import Dataset
from feedline.data.image import Image
from feedline.data.ragged import Ragged
from feedline.errors import DataError, DataWarning, UsageError

__all__ = ["DataError", "DataWarning", "Dataset", "Image", "Ragged", "UsageError"]
