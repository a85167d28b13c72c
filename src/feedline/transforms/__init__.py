"""Transforms edit the plan of a batch's pictures and move their objects along. Give them to a collate."""

from feedline.transforms.cropping import CenterCrop, RandomResizedCrop
from feedline.transforms.flipping import RandomHorizontalFlip
from feedline.transforms.normalizing import Normalize
from feedline.transforms.resizing import Letterbox, Resize

__all__ = ["CenterCrop", "Letterbox", "Normalize", "RandomHorizontalFlip", "RandomResizedCrop", "Resize"]
