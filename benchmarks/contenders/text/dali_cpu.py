"""DALI on the CPU. Its outputs are handed on without a copy."""

import numpy as np
from nvidia.dali import Pipeline, fn, tfrecord

from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches


def text(corpus: Corpus, batch_size: int, threads: int, dynamic: bool) -> Batches:
    pipeline = Pipeline(batch_size, threads, device_id=None, exec_dynamic=dynamic)
    with pipeline:
        example = fn.readers.tfrecord(
            path=corpus.tfrecords,
            index_path=[f"{shard}.index" for shard in corpus.tfrecords],
            features={
                "input_ids": tfrecord.VarLenFeature(tfrecord.int64, 0),
                "label": tfrecord.FixedLenFeature((), tfrecord.int64, 0),
            },
            random_shuffle=True,
        )
        pipeline.set_outputs(fn.pad(example["input_ids"]), example["label"])
    while True:
        ids, labels = pipeline.run()
        yield np.asarray(ids.as_tensor()), labels.as_array()
