"""The `tfrecord` package in torch's DataLoader, with simplejpeg and OpenCV. It checks no checksums."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tfrecord.torch.dataset import MultiTFRecordDataset

from benchmarks.contenders import torch_opencv
from benchmarks.corpus import Corpus

_SHUFFLE_BUFFER = 256


def shuffled(corpus: Corpus, features: Mapping[str, str], transform: Callable[[Any], Any]) -> Any:
    shares = dict.fromkeys(corpus.tfrecords, 1.0)
    return MultiTFRecordDataset("{}", "{}.index", shares, dict(features), _SHUFFLE_BUFFER, transform)


def _from_records(corpus: Corpus, prepare: Callable[..., Any]) -> Any:
    def unpacked(record: Mapping[str, Any]) -> Any:
        return prepare(record["image"], record["boxes"].reshape(-1, 4), record["labels"])

    return shuffled(corpus, {"image": "byte", "boxes": "float", "labels": "int"}, unpacked)


ragged = partial(torch_opencv.ragged, source=_from_records)
letterbox = partial(torch_opencv.letterbox, source=_from_records)
crop = partial(torch_opencv.crop, source=_from_records)
