"""Text as a dataset: CSV, TSV, JSON Lines, plain text and Parquet."""

from feedline.formats.text.dataset import open_text
from feedline.formats.text.files import FORMATS, holds_text

__all__ = ["FORMATS", "holds_text", "open_text"]
