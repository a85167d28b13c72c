import pytest

import feedline as fl
from support.annotated import write, write_picture


def labelled(data):
    return sorted((sample["name"], data.classes[sample["label"]]) for sample in data)


def test_folders_and_their_table_agree(shared):
    folders, table = fl.open(shared / "image_folders" / "images"), fl.open(shared / "image_folders" / "data.csv")
    assert folders.splits == table.splits == {"test": 2, "train": 2, "validation": 2}
    assert labelled(folders) == labelled(table) and all(name.startswith(label) for name, label in labelled(table))
    assert len(fl.open(shared / "image_folders" / "images", split="val")) == 2


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        (["car/car.jpg", "train/train.jpg"], {}),
        (["archive/car/images/car.JPG", "archive/train/images/train.png", "archive/van/images/van.jpg"], {}),
        (["train/car/car.jpg", "train/train/train.jpg", "val/car/car.jpg"], {"train": 2, "val": 1}),
        (["seg_train/seg_train/car/car.jpg", "seg_test/seg_test/van/van.jpg"], {"train": 1, "test": 1}),
        (["car/train/car.jpg", "van/test/van.jpg"], {"train": 1, "test": 1}),
    ],
)
def test_layouts(tmp_path, paths, splits):
    for path in paths:
        write_picture(tmp_path / path)
    for clutter in (".ipynb_checkpoints/x.jpg", "__MACOSX/car/x.jpg", "car/._car.jpg", "car/Thumbs.db"):
        write(tmp_path / clutter, "junk")
    data = fl.open(tmp_path)
    assert len(data) == len(paths) and data.splits == splits
    assert all(name[:-4] == label for name, label in labelled(data))


def test_a_folder_of_pictures_has_no_labels(shared):
    data = fl.open(shared / "odd_images" / "exif")
    assert (list(data.schema), data.classes) == (["image", "name", "image_id"], None)
    assert data._picture_sizes("image").tolist() == [[1800, 1200]] * 8


@pytest.mark.parametrize("other", ["masks/a.png", "notes.json", "kitti/a.txt"])
def test_annotations_that_are_not_understood_are_not_ignored(tmp_path, other):
    write_picture(tmp_path / "images" / "a.jpg")
    write_picture(tmp_path / other) if other.endswith("png") else write(tmp_path / other, "{}")
    with pytest.raises(fl.DataError, match='format="folders"'):
        fl.open(tmp_path)


def test_a_file_that_is_no_picture_is_named_or_skipped(tmp_path):
    write_picture(tmp_path / "car" / "car.jpg")
    write(tmp_path / "van" / "van.jpg", "<html>")
    with pytest.raises(fl.DataError, match=r"van\.jpg: not a picture"):
        fl.open(tmp_path)
    with pytest.warns(fl.DataWarning, match=r"van\.jpg"):
        assert labelled(fl.open(tmp_path, on_error="skip")) == [("car.jpg", "car")]
