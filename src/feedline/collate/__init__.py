"""Collates turn a list of samples into the batch a model takes, in feedline's loader or in any other."""

from feedline.collate.general import Collate
from feedline.collate.presets import Classification, Detection, Detr, Segmentation, Torchvision, Yolo
from feedline.collate.rules import Concat, List, Pad, Padded, Stack
from feedline.collate.text import CausalLM, MaskedLM, Text

__all__ = [
    "CausalLM",
    "Classification",
    "Collate",
    "Concat",
    "Detection",
    "Detr",
    "List",
    "MaskedLM",
    "Pad",
    "Padded",
    "Segmentation",
    "Stack",
    "Text",
    "Torchvision",
    "Yolo",
]
