"""`fl.pack`: any dataset into TFRecord shards."""

from feedline.packing.pipeline import pack

__all__ = ["pack"]
