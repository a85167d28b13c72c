"""feedline on the workloads of `benchmarks.augment`."""

from benchmarks.augment_workloads import MOSAIC_SIDE
from benchmarks.contenders.ours import _load
from benchmarks.corpus import Corpus
from benchmarks.workloads import CROP_SIDE, MEAN, STD, Batches
from feedline import collate as C, transforms as T


def mosaic(corpus: Corpus, batch_size: int) -> Batches:
    # Ultralytics' defaults: its shift lets the pictures meet anywhere on the canvas.
    transforms = [
        T.Mosaic(MOSAIC_SIDE, scale=(0.5, 1.5), center=(0, 1), min_visibility=0.1),
        T.ColorJitter(brightness=0.4, saturation=0.7, hue=0.015),
        T.RandomHorizontalFlip(),
    ]
    for batch in _load(corpus, batch_size, C.Yolo(transforms=transforms)):
        yield batch["img"], batch


def augmented_crop(corpus: Corpus, batch_size: int, more: bool) -> Batches:
    crop, normalize = T.RandomResizedCrop(CROP_SIDE), T.Normalize(MEAN, STD)
    augmented = [crop, T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4, 0.1), normalize, T.RandomErasing()]
    return _load(corpus, batch_size, C.Detection(stack=True, transforms=augmented if more else [crop, normalize]))
