"""Runs in a process of its own: `python tensorflow_side.py FOLDER` does what FOLDER/job.pickle asks."""

import pickle
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

FOUR_KEYS = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/name": tf.io.FixedLenFeature([], tf.string),
    "image/bbox": tf.io.VarLenFeature(tf.float32),
    "image/label": tf.io.VarLenFeature(tf.int64),
}
DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}


def feature(values):
    if isinstance(values, tuple):
        return feature([tf.io.serialize_tensor(tf.constant(*values)).numpy()])
    if isinstance(values, list):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
    if values.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def write(path, records, compression=""):
    """A value is a list of bytes, an array, or the arguments of a tensor to serialize."""
    with tf.io.TFRecordWriter(path, compression) as writer:
        for record in records:
            features = tf.train.Features(feature={key: feature(values) for key, values in record.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())


def read_four_keys(paths, compression=""):
    parsed = (tf.io.parse_single_example(record, FOUR_KEYS) for record in tf.data.TFRecordDataset(paths, compression))
    return [{key: getattr(value, "values", value).numpy() for key, value in record.items()} for record in parsed]


def parse(paths, compression=""):
    """For every key, by TensorFlow's own parser: the values end to end, and the row lengths at each depth."""
    records = list(tf.data.TFRecordDataset(paths, compression).as_numpy_iterator())
    context, sequences = {}, {}
    for example in map(tf.train.SequenceExample.FromString, records):
        lists = example.feature_lists.feature_list
        steps = [(key, step) for key in lists for step in lists[key].feature]
        for described, features in ((context, example.context.feature.items()), (sequences, steps)):
            for key, value in features:
                if (kind := value.WhichOneof("kind")) and key not in described:
                    described[key] = tf.io.RaggedFeature(DTYPES[kind])
    if sequences:
        found, in_steps, _ = tf.io.parse_sequence_example(records, context, sequences)
    else:
        found, in_steps = tf.io.parse_example(records, context), {}
    return {
        key: (ragged.flat_values.numpy(), [np.asarray(lengths) for lengths in ragged.nested_row_lengths()])
        for key, ragged in (found | in_steps).items()
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    job = pickle.loads((folder / "job.pickle").read_bytes())
    results = {name: globals()[function](*arguments) for name, (function, *arguments) in job.items()}
    (folder / "results.pickle").write_bytes(pickle.dumps(results))
