"""Real TensorFlow on the other side."""

import numpy as np
import pytest

import feedline as fl
from support.records import ask_tensorflow, assert_same, opened


@pytest.fixture(scope="module")
def voc(voc_root):
    return fl.open(voc_root)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tensorflow")


def four_keys(sample):
    return {
        "image/encoded": [sample["image"].encoded],
        "image/name": [sample["name"].encode()],
        "image/bbox": sample["boxes"].ravel(),
        "image/label": sample["labels"],
    }


@pytest.fixture(scope="module")
def answers(voc, folder):
    fl.pack(voc, folder / "voc", shard_size="3MB")
    job = {
        "voc": ("read_four_keys", sorted(map(str, folder.glob("voc/*.tfrecord")))),
        "theirs": ("write", str(folder / "theirs"), [four_keys(sample) for sample in voc]),
    }
    return ask_tensorflow(folder, job)


def test_tensorflow_reads_our_shards_by_the_four_keys(voc, answers):
    theirs = {record["image/name"].decode(): record for record in answers["voc"]}
    assert len(theirs) == len(answers["voc"]) == 101
    for sample in voc:
        record = theirs[sample["name"]]
        assert record["image/encoded"] == sample["image"].encoded
        assert_same([record["image/bbox"].reshape(-1, 4), record["image/label"]], [sample["boxes"], sample["labels"]])


@pytest.mark.usefixtures("answers")
def test_we_read_its_file_with_the_four_keys_and_no_manifest(voc, folder):
    data = opened(folder / "theirs")
    assert (list(data.schema), data.classes) == (["image", "name", "image_id", "boxes", "labels"], None)
    for position, (found, sample) in enumerate(zip(data, voc, strict=True)):
        assert_same(found, {name: position if name == "image_id" else sample[name] for name in data.schema})
    assert np.concatenate([sample["boxes"] for sample in data])[:, 0].sum() == 44050
