"""Grain with simplejpeg and OpenCV, on threads or processes. Each worker makes whole batches."""

from functools import partial

import grain
from absl import flags

from benchmarks.contenders.opencv_batches import CROP, LETTERBOX, RAGGED, Recipe
from benchmarks.corpus import Corpus, Files
from benchmarks.workloads import Batches

# Grain reads absl's flags, which raise until they are parsed.
flags.FLAGS.mark_as_parsed()


def _load(recipe: Recipe, corpus: Corpus, batch_size: int, threads: int, processes: int) -> Batches:
    batches = (
        grain.MapDataset.source(Files(corpus))
        .shuffle(seed=0)
        .repeat()
        .map(lambda sample: recipe.step(*sample))
        .batch(batch_size, batch_fn=recipe.collate)
        .to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads))
    )
    if processes:
        batches = batches.mp_prefetch(grain.MultiprocessingOptions(num_workers=processes, per_worker_buffer_size=2))
    yield from batches


ragged, letterbox, crop = (partial(_load, recipe) for recipe in (RAGGED, LETTERBOX, CROP))
