"""Collates turn a list of samples into the batch a model takes, in feedline's loader or in any other."""

from feedline.collate.general import Collate
from feedline.collate.presets import Detection, Torchvision
from feedline.collate.rules import Concat, List, Pad, Padded, Stack
from feedline.collate.text import CausalLM, MaskedLM, Text

__all__ = [
    "CausalLM",
    "Collate",
    "Concat",
    "Detection",
    "List",
    "MaskedLM",
    "Pad",
    "Padded",
    "Stack",
    "Text",
    "Torchvision",
]
