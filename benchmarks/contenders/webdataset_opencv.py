"""WebDataset's tar shards in torch's DataLoader, with simplejpeg and OpenCV."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import webdataset

from benchmarks.contenders import torch_opencv
from benchmarks.corpus import Corpus

_SHUFFLE_BUFFER = 256


def _from_tars(corpus: Corpus, prepare: Callable[..., Any]) -> Any:
    def unpacked(sample: dict[str, bytes]) -> Any:
        objects = np.frombuffer(sample["objects"], np.float32).reshape(-1, 5)
        return prepare(sample["jpg"], objects[:, :4].copy(), objects[:, 4].astype(np.int64))

    return webdataset.WebDataset(corpus.tars, resampled=True, shardshuffle=False).shuffle(_SHUFFLE_BUFFER).map(unpacked)


ragged = partial(torch_opencv.ragged, source=_from_tars)
letterbox = partial(torch_opencv.letterbox, source=_from_tars)
crop = partial(torch_opencv.crop, source=_from_tars)
