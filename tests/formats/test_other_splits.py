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
