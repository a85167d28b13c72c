"""Ultralytics, kept from the network."""

import importlib
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import matplotlib
import numpy as np
import PIL.Image
import torch

_REPORTING = ("sync", "clearml", "comet", "dvc", "mlflow", "raytune", "tensorboard", "wandb")


@contextmanager
def offline_ultralytics(folder):
    """With settings of its own in `folder`. What it changes in the process is put back afterwards."""
    environment = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(folder)}
    threads, deterministic = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    with (
        mock.patch.dict(os.environ, environment),
        np.printoptions(),
        mock.patch.object(PIL.Image, "open", PIL.Image.open),
        mock.patch.object(torch, "save", torch.save),
    ):
        package = importlib.import_module("ultralytics")
        assert not package.utils.ONLINE
        package.settings.update(dict.fromkeys(_REPORTING, False))
        # Even offline, it downloads a font that is not in its folder.
        for name in ("Arial.ttf", "Arial.Unicode.ttf"):
            font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
            shutil.copy(font, package.utils.USER_CONFIG_DIR / name)
        for part in ("cfg", "nn.tasks", "utils.ops"):
            importlib.import_module(f"ultralytics.{part}")
        try:
            yield package
        finally:
            torch.set_num_threads(threads)
            torch.use_deterministic_algorithms(deterministic)
