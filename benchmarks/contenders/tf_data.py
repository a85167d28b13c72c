"""tf.data on TFRecords. It resizes without antialiasing, since TensorFlow's antialiased resize is far slower."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import tensorflow as tf

from benchmarks.corpus import Corpus, Files
from benchmarks.workloads import CROP_AREA, CROP_ASPECT, CROP_SIDE, LETTERBOX_FILL, LETTERBOX_SIDE, MEAN, STD, Batches

_SHUFFLE_BUFFER = 1024
_FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "boxes": tf.io.FixedLenSequenceFeature([4], tf.float32, allow_missing=True),
    "labels": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
}

tf.config.set_visible_devices([], "GPU")


def ragged(corpus: Corpus, batch_size: int, calls: int | str) -> Batches:
    def prepare(example: Any) -> Any:
        image, boxes = _flip(tf.io.decode_jpeg(example["image"], channels=3), example["boxes"])
        return tf.image.convert_image_dtype(_planar(image), tf.float32), {"boxes": boxes, "labels": example["labels"]}

    # Grouping samples in Python spares the copy that `ragged_batch` makes.
    samples = _samples(corpus, prepare, calls).prefetch(2 * batch_size).as_numpy_iterator()
    while True:
        images, targets = zip(*islice(samples, batch_size), strict=True)
        yield images, targets


def letterbox(corpus: Corpus, batch_size: int, calls: int | str) -> Batches:
    most_boxes = Files(corpus).most_boxes

    def prepare(example: Any) -> Any:
        image = tf.io.decode_jpeg(example["image"], channels=3)
        size = tf.cast(tf.shape(image)[:2], tf.float32)
        scale = LETTERBOX_SIDE / tf.reduce_max(size)
        fitted = tf.cast(tf.round(size * scale), tf.int32)
        image, boxes = _flip(tf.cast(tf.image.resize(image, fitted), tf.uint8), example["boxes"] * scale)
        before = (LETTERBOX_SIDE - fitted) // 2
        padding = tf.concat([[[0, 0]], tf.stack([before, LETTERBOX_SIDE - fitted - before], axis=1)], axis=0)
        image = tf.pad(_planar(image), padding, constant_values=LETTERBOX_FILL)
        boxes += tf.cast(tf.tile(before[::-1], [2]), tf.float32)
        # Equal shapes let tf.data fuse the map with the batching.
        spare = most_boxes - len(boxes)
        return image, tf.pad(boxes, [[0, spare], [0, 0]]), tf.pad(example["labels"], [[0, spare]]), len(boxes)

    for images, *padded in _samples(corpus, prepare, calls).batch(batch_size).prefetch(2).as_numpy_iterator():
        yield images, [{"boxes": boxes[:n], "labels": labels[:n]} for boxes, labels, n in zip(*padded, strict=True)]


def crop(corpus: Corpus, batch_size: int, calls: int | str) -> Batches:
    mean, std = (255 * tf.constant(values)[:, None, None] for values in (MEAN, STD))

    def prepare(example: Any) -> Any:
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(example["image"]),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=CROP_ASPECT,
            area_range=CROP_AREA,
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(example["image"], tf.concat([start[:2], size[:2]], axis=0), channels=3)
        image = tf.image.random_flip_left_right(tf.image.resize(image, [CROP_SIDE, CROP_SIDE]))
        return (_planar(image) - mean) * (1 / std)

    for images in _samples(corpus, prepare, calls).batch(batch_size).prefetch(2).as_numpy_iterator():
        yield images, None


def _samples(corpus: Corpus, prepare: Callable[[Any], Any], calls: int | str) -> Any:
    options = tf.data.Options()
    options.deterministic = False
    # Samples already run side by side, so splitting one operation over threads only adds hand-overs.
    options.threading.max_intra_op_parallelism = 1
    shards = tf.data.Dataset.from_tensor_slices(corpus.tfrecords).shuffle(len(corpus.tfrecords)).repeat()
    return (
        shards.interleave(tf.data.TFRecordDataset, cycle_length=4)
        .shuffle(_SHUFFLE_BUFFER)
        .map(
            lambda record: prepare(tf.io.parse_single_example(record, _FEATURES)),
            num_parallel_calls=tf.data.AUTOTUNE if calls == "autotune" else calls,
        )
        .with_options(options)
    )


def _flip(image: Any, boxes: Any) -> Any:
    if tf.random.uniform([]) < 0.5:
        width = tf.cast(tf.shape(image)[1], tf.float32)
        image = tf.reverse(image, [1])
        boxes = tf.gather(boxes, [2, 1, 0, 3], axis=1) * [-1, 1, -1, 1] + width * [1, 0, 1, 0]
    return image, boxes


def _planar(image: Any) -> Any:
    return tf.transpose(image, [2, 0, 1])
