"""Collates for pictures, one for each family of models."""

from feedline.collate.presets.detection import Detection, Torchvision

__all__ = ["Detection", "Torchvision"]
