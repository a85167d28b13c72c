"""Which samples make each batch, and computing batches before they are asked for."""

from feedline.loading.loader import DataLoader

__all__ = ["DataLoader"]
