"""tf.data, parsing a whole batch in one operation."""

from typing import Any

import tensorflow as tf

from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches

_SHUFFLE_BUFFER = 10_000
_FEATURES = {
    "input_ids": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "label": tf.io.FixedLenFeature([], tf.int64),
}

tf.config.set_visible_devices([], "GPU")


def text(corpus: Corpus, batch_size: int, calls: int | str) -> Batches:
    def parse(records: Any) -> Any:
        examples = tf.io.parse_example(records, _FEATURES)
        return examples["input_ids"], examples["label"]

    options = tf.data.Options()
    options.deterministic = False
    options.threading.max_intra_op_parallelism = 1
    shards = tf.data.Dataset.from_tensor_slices(corpus.tfrecords).shuffle(len(corpus.tfrecords)).repeat()
    batches = (
        tf.data.TFRecordDataset(shards, buffer_size=1 << 20)
        .shuffle(_SHUFFLE_BUFFER)
        .batch(batch_size)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE if calls == "autotune" else calls)
        .prefetch(16)
        .with_options(options)
    )
    yield from batches.as_numpy_iterator()
