"""The check passes a right loader, made here from Pillow, and fails each way of getting it wrong."""

import io
import random

import numpy as np
import PIL.Image
import pytest
from benchmarks.checks import WrongBatchError
from benchmarks.workloads import MEAN, STD, WORKLOADS

from benchmarks import card

BATCH_SIZE = 4
CARD = PIL.Image.open(io.BytesIO(card.encoded())).convert("RGB")


def sample(workload, fault, draw):
    window, size, shift = np.array([0, 0, 1200, 900]), (1200, 900), 0
    if workload == "letterbox":
        size, shift = ((512, 512), 0) if fault == "stretched" else ((512, 384), 64)
    if workload == "crop":
        side = 600 if fault == "one crop size" else draw.randint(300, 900)
        left, top = draw.randint(0, 1200 - side), draw.randint(0, 900 - side)
        window, size = np.array([left, top, left + side, top + side]), (224, 224)
    resampling = PIL.Image.Resampling.NEAREST if fault == "aliased" else PIL.Image.Resampling.BILINEAR
    pixels = np.pad(CARD.resize(size, resampling, tuple(window)), [(shift, shift), (0, 0), (0, 0)])
    corners = ((card.BOXES.reshape(-1, 2, 2) - window[:2]) * size / (window[2:] - window[:2])).clip(0, size)
    boxes = (corners + np.array([0, 0 if fault == "boxes not shifted" else shift])).reshape(-1, 4).astype(np.float32)
    if fault != "no flip" and draw.random() < 0.5:
        pixels = pixels[:, ::-1]
        if fault != "boxes not flipped":
            boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]
    image = np.ascontiguousarray(pixels[..., :: -1 if fault == "BGR" else 1].transpose(2, 0, 1))
    if workload != "letterbox":
        image = image / np.float32(1 if fault == "not scaled" else 255)
    if workload == "crop" and fault != "not normalised":
        image = (image - np.float32(MEAN)[:, None, None]) / np.float32(STD)[:, None, None]
    if fault == "float64":
        image = image.astype(np.float64)
    if fault == "only a view":
        image = np.asfortranarray(image)
    kept = slice(1 if fault == "box dropped" else 0, None)
    return image, {"boxes": boxes[kept], "labels": np.arange(3)[:: -1 if fault == "labels mixed" else 1][kept]}


def check(workload, fault=None):
    def batches():
        draw = random.Random(0)
        while True:
            images, targets = zip(*(sample(workload, fault, draw) for _ in range(BATCH_SIZE)), strict=True)
            stacks = (workload == "ragged") == (fault == "wrong container")
            yield np.stack(images) if stacks else images, None if fault == "no targets" else targets

    return WORKLOADS[workload].check(batches(), batches(), BATCH_SIZE)


@pytest.mark.parametrize("workload", ["ragged", "letterbox", "crop"])
def test_a_right_loader_passes_as_antialiased(workload):
    assert check(workload) is True


@pytest.mark.parametrize("workload", ["letterbox", "crop"])
def test_resizing_without_antialiasing_is_noticed(workload):
    assert check(workload, "aliased") is False


def test_crops_may_come_without_boxes():
    assert check("crop", "no targets") is True


@pytest.mark.parametrize(
    ("workload", "fault", "message"),
    [
        ("ragged", "wrong container", "not a list"),
        ("ragged", "float64", "float64, not float32"),
        ("ragged", "not scaled", "not 0 to 255"),
        ("ragged", "only a view", "view"),
        ("ragged", "boxes not flipped", "did not follow"),
        ("ragged", "no targets", "one target for each"),
        ("letterbox", "wrong container", "shape"),
        ("letterbox", "BGR", "colours"),
        ("letterbox", "stretched", "stretched"),
        ("letterbox", "no flip", "flip"),
        ("letterbox", "boxes not shifted", "did not follow"),
        ("letterbox", "labels mixed", "did not follow"),
        ("letterbox", "box dropped", "in view"),
        ("crop", "not normalised", "colours"),
        ("crop", "one crop size", "small to large"),
        ("crop", "boxes not flipped", "did not follow"),
    ],
)
def test_a_wrong_loader_fails(workload, fault, message):
    with pytest.raises(WrongBatchError, match=message):
        check(workload, fault)
