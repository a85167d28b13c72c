"""Files that parse, but would train a model on something other than what was meant."""

import json

import pytest

import feedline as fl
from support.annotated import all_boxes, voc_object, write, write_picture, write_voc

ROW = "0 0.5 0.5 0.2 0.2\n"


def write_coco(root, boxes, **more):
    write_picture(root / "a.jpg")
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box, **more} for box in boxes],
    }
    return write(root / "coco.json", json.dumps(content))


def write_table(root, text):
    for stem in "abc":
        write_picture(root / f"{stem}.jpg")
    return write(root / "labels.csv", text)


def test_one_stray_box_does_not_hide_that_the_rest_are_corners(tmp_path):
    file = write_coco(tmp_path, [[30, 20, 50, 30]] * 30 + [[30, 20, 70, 30]])
    with pytest.warns(fl.DataWarning, match='and 1 as xyxy: pass box_format="xyxy"'):
        fl.open(file)
    assert all_boxes(fl.open(file, box_format="xyxy"))[0].tolist() == [30, 20, 50, 30]


def test_nor_that_they_are_widths_and_heights(tmp_path):
    rows = "a.jpg,cat,30,20,7,9\n" * 30 + "a.jpg,cat,30,20,70,9\n"
    with pytest.raises(fl.DataError, match='pass box_format="xywh"'):
        fl.open(write_table(tmp_path, "filename,class,xmin,ymin,xmax,ymax\n" + rows))


def test_boxes_that_were_drawn_on_larger_pictures_are_reported(tmp_path):
    file = write_coco(tmp_path, [[300, 200, 50, 30]] * 10)
    with pytest.warns(fl.DataWarning, match="were the pictures resized"):
        fl.open(file)
    assert len(fl.open(file, box_format="xywh")) == 1


@pytest.mark.parametrize("others", ["", "<attribute><name>age</name><value>old</value></attribute>"])
@pytest.mark.parametrize("degrees", [0.0, 30.5, -90])
def test_a_rotation_that_cvat_left_among_the_attributes_is_reported(tmp_path, degrees, others, recwarn):
    attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    write_voc(tmp_path / "voc", objects=voc_object(inside=f"<attributes>{others}{attribute}</attributes>"))
    write_coco(tmp_path / "coco", [[1, 2, 29, 18]], attributes={"rotation": degrees})
    for name in ("voc", "coco"):
        assert all_boxes(fl.open(tmp_path / name)).tolist() == [[1, 2, 30, 20]]
    assert [f"rotation of {degrees:g}" in str(warning.message) for warning in recwarn] == [True, True] * bool(degrees)


def test_a_dialect_whose_objects_are_all_missed_is_reported(tmp_path):
    for number in range(10):
        write_voc(tmp_path, str(number), voc_object().replace("object>", "item>"))
    with pytest.warns(fl.DataWarning, match="none of its 10 pictures has an object"):
        fl.open(tmp_path)


def test_a_column_called_name_is_the_class_only_for_want_of_another(tmp_path):
    data = fl.open(write_table(tmp_path, "image_id,name,class_id,x,y,w,h\na,a.jpg,7,1,1,5,5\nb,b.jpg,7,1,1,5,5\n"))
    assert data.classes is None and [sample["labels"].tolist() for sample in data] == [[7], [7]]
    assert fl.open(write_table(tmp_path, "image_id,name,x,y,w,h\na,cat,1,1,5,5\n")).classes == ["cat"]


def test_a_quote_that_is_not_closed_swallows_no_rows(tmp_path):
    with pytest.raises(fl.DataError, match="is a quote not closed"):
        fl.open(write_table(tmp_path, 'filename,label\na.jpg,cat\nb.jpg,"dog\nc.jpg,cat\n'))


def test_whole_numbers_stay_labels_however_a_spreadsheet_writes_them(tmp_path):
    data = fl.open(write_table(tmp_path, "filename;label\na.jpg;0,0\nb.jpg;10,00\nc.jpg;2\n"))
    assert data.classes is None and [sample["label"] for sample in data] == [0, 10, 2]


@pytest.mark.parametrize("odd", ["-1", "0.53", "NaN", "#N/A"])
def test_a_label_that_turns_the_numbers_into_names_is_reported(tmp_path, odd):
    file = write_table(tmp_path, f"filename,label\na.jpg,0\nb.jpg,5\nc.jpg,{odd}\n")
    with pytest.warns(fl.DataWarning, match=odd):
        fl.open(file)
    assert [sample["label"] for sample in fl.open(file, classes=["0", "5", odd])] == [0, 1, 2]


def test_so_is_an_empty_cells_mark_among_the_classes_of_text(tmp_path):
    file = write(tmp_path / "a.csv", "text,label\ngood film,pos\nbad film,neg\nsome film,#N/A\n")
    with pytest.warns(fl.DataWarning, match='"#N/A" is read as a class'):
        fl.open(file)


def write_yolo(root, settings, folder="."):
    write_picture(root / folder / "images" / "a.jpg")
    write(root / folder / "labels" / "a.txt", ROW)
    return write(root / "data.yaml", settings + "names: [cat, dog]\n")


def test_a_list_of_classes_that_contradicts_the_description_is_reported(tmp_path):
    file = write_yolo(tmp_path, "train: images\n")
    write(tmp_path / "labels" / "classes.txt", "cat\n")
    assert fl.open(file).classes == ["cat", "dog"]
    write(tmp_path / "labels" / "classes.txt", "dog\ncat\n")
    with pytest.warns(fl.DataWarning, match='"dog" is class 0 here and 1 in'):
        fl.open(file)


def test_a_folder_whose_labels_are_not_found_is_reported(tmp_path):
    file = write_yolo(tmp_path, "train: [day/images, night/images, backgrounds]\n", "day")
    write_picture(tmp_path / "night" / "images" / "b.jpg")
    write(tmp_path / "night" / "lables" / "b.txt", ROW)
    write_picture(tmp_path / "backgrounds" / "c.jpg")
    with pytest.warns(fl.DataWarning, match=r"folder \(1\):\s+\S+night/images: no picture has a label file"):
        assert len(fl.open(file)) == 3


def test_stale_paths_that_lead_two_splits_to_one_folder_are_reported(tmp_path):
    assert fl.open(write_yolo(tmp_path, "train: images\nval: ./images/\n")).splits == {"train": 1, "val": 1}
    with pytest.warns(fl.DataWarning, match='val: it has the very pictures of "train"'):
        fl.open(write_yolo(tmp_path, "train: /old/day/images\nval: /old/night/images\n"))


@pytest.mark.parametrize("slip", ["Cat", "cat.", "c at", "cat\u200b"])
def test_a_class_that_is_spelled_in_two_ways_is_reported(tmp_path, slip):
    write_voc(tmp_path, objects="".join(map(voc_object, ["cat", slip, "a", "A"])))
    with pytest.warns(fl.DataWarning, match=r"spelled alike \(1\)"):
        classes = fl.open(tmp_path).classes
    assert fl.open(tmp_path, classes=classes).classes == sorted(["cat", slip, "a", "A"])
