"""Collates turn a list of samples into the batch a model takes, in feedline's loader or in any other."""

from feedline.collate.presets import Detection, Torchvision

__all__ = ["Detection", "Torchvision"]
