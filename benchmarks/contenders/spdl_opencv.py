"""SPDL with simplejpeg and OpenCV. Each thread makes whole batches, which spares its event loop many hand-overs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from spdl.pipeline import PipelineBuilder

from benchmarks.contenders.opencv_batches import CROP, LETTERBOX, RAGGED, Recipe
from benchmarks.corpus import Corpus, Files
from benchmarks.workloads import Batches


def _load(recipe: Recipe, corpus: Corpus, batch_size: int, threads: int) -> Batches:
    files = Files(corpus)

    def make_batch(indices: list[int]) -> Any:
        return recipe.collate([recipe.step(*files[index]) for index in indices])

    pipeline = (
        PipelineBuilder()
        .add_source(_shuffled(len(files), batch_size))
        .pipe(make_batch, concurrency=threads)
        .add_sink(threads)
        .build(num_threads=threads, max_failures=0)
    )
    with pipeline.auto_stop():
        yield from pipeline.get_iterator()


def _shuffled(size: int, batch_size: int) -> Iterator[list[int]]:
    generator = np.random.default_rng(0)
    while True:
        yield from generator.permutation(size)[: size - size % batch_size].reshape(-1, batch_size).tolist()


ragged, letterbox, crop = (partial(_load, recipe) for recipe in (RAGGED, LETTERBOX, CROP))
