import json

import pytest

import feedline as fl
from support.annotated import voc_object, voc_xml, write, write_picture

CLASSES = {"train": ["ant", "cat"], "valid": ["cat"]}


@pytest.mark.parametrize("layout", ["{}", "{}/Annotations", "Annotations/{}", "{}_xml", "Annotations/{} labels"])
def test_a_voc_split_that_lacks_a_class_says_so(tmp_path, layout):
    for split, names in CLASSES.items():
        write(tmp_path / layout.format(split) / "a.xml", voc_xml("".join(map(voc_object, names))))
        write_picture(tmp_path / layout.format(split) / "a.jpg")
    with pytest.warns(fl.DataWarning, match="it lacks ant, so its labels are numbered unlike"):
        assert fl.open(tmp_path / layout.format("valid")).classes == ["cat"]
    assert fl.open(tmp_path / layout.format("train")).classes == ["ant", "cat"]
    assert fl.open(tmp_path, split="valid")[0]["labels"].tolist() == [1]
    assert fl.open(tmp_path / layout.format("valid"), classes=["ant", "cat"])[0]["labels"].tolist() == [1]


def test_so_does_a_csv_file_whatever_faults_its_neighbours_have(tmp_path):
    write_picture(tmp_path / "a.jpg")
    for split, names in CLASSES.items():
        rows = "".join(f"a.jpg,{name},1,2,3,4\n" for name in names)
        write(tmp_path / f"{split}_labels.csv", f"filename,class,xmin,ymin,xmax,ymax\n{rows}")
    (tmp_path / "test_labels.csv").write_bytes(bytes(range(256)))
    with pytest.warns(fl.DataWarning, match="it lacks ant"):
        fl.open(tmp_path / "valid_labels.csv")


def test_so_does_a_glob(tmp_path):
    for split, names in CLASSES.items():
        for stem in "ab":
            write(tmp_path / split / f"{stem}.xml", voc_xml("".join(map(voc_object, names))))
            write_picture(tmp_path / split / f"{stem}.jpg")
    with pytest.warns(fl.DataWarning, match="it lacks ant"):
        fl.open(tmp_path / "valid" / "*.xml")


@pytest.mark.parametrize("layout", ["{0}.csv", "{0}/data.csv", "{0}/{0}.csv"])
def test_text_splits_number_their_classes_alike_wherever_they_lie(tmp_path, layout):
    for split, names in CLASSES.items():
        write(tmp_path / layout.format(split), "text,label\n" + "".join(f"some words,{name}\n" for name in names))
    data = fl.open(tmp_path / layout.format("valid"))
    assert (data.classes, data[0]["label"]) == (["ant", "cat"], 1)


def test_and_however_they_are_sharded(tmp_path):
    shards = {"train-00000-of-00002": "bee", "train-00001-of-00002": "ant", "test-00000-of-00001": "cat"}
    for name, label in shards.items():
        write(tmp_path / f"{name}.jsonl", json.dumps({"text": "words", "label": label}))
    assert fl.open(tmp_path / "test-00000-of-00001.jsonl")[0]["label"] == 2


def write_coco(file, names):
    picture = write_picture(file.with_suffix(".jpg"))
    content = {
        "images": [{"id": 1, "file_name": picture.name}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
    }
    return write(file, json.dumps(content))


def test_a_coco_file_that_lists_its_classes_in_another_order_says_so(tmp_path):
    write_coco(tmp_path / "train.json", ["ant", "cat"])
    assert fl.open(write_coco(tmp_path / "val.json", ["ant"])).classes == ["ant"]
    with pytest.warns(fl.DataWarning, match="it has cat elsewhere in its list"):
        fl.open(write_coco(tmp_path / "val.json", ["cat"]))


@pytest.mark.parametrize("content", ["", '{"info": {"year":'])
def test_a_split_that_is_not_recognised_is_not_missed_silently(tmp_path, content):
    write_coco(tmp_path / "train.json", ["ant"])
    write(tmp_path / "val.json", content)
    with pytest.warns(fl.DataWarning, match=r"val\.json: it is named like the other splits'"):
        assert fl.open(tmp_path).splits == {"train": 1}
    assert len(fl.open(tmp_path, split="train")) == 1


def test_nor_is_a_coco_file_beside_the_instances(tmp_path):
    for name in ("instances_train", "stuff_train", "night"):
        write_coco(tmp_path / f"{name}.json", ["ant"])
    with pytest.warns(fl.DataWarning, match=r"\(1\):\s+\S+night\.json: it is not read"):
        fl.open(tmp_path)


def test_records_that_only_name_their_classes_say_that_a_split_has_its_own(tmp_path):
    picture = write_picture(tmp_path / "a.jpg").read_bytes()
    for split, names in CLASSES.items():
        with fl.RecordWriter(tmp_path / f"{split}.tfrecord") as writer:
            for name in names:
                writer.write({"image/encoded": picture, "image/class/text": name})
    with pytest.warns(fl.DataWarning, match=r"train\.tfrecord may give other labels"):
        fl.open(tmp_path / "valid.tfrecord")
    assert fl.open(tmp_path / "*.tfrecord", split="valid")[0]["label"] == 1
