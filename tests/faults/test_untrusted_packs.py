"""A manifest or an index may say anything."""

import json

import pytest
from fuzz.packs import Indexes, Manifests
from hypothesis import given, settings, strategies as st

import feedline as fl


@pytest.fixture(scope="module", params=[Indexes, Manifests])
def target(request, tmp_path_factory):
    """The fuzzer's targets, whose `check` holds the promise."""
    target = request.param(tmp_path_factory.mktemp("target"))
    return target, list(target.seeds())


@settings(max_examples=250)
@given(edits=st.binary(min_size=3, max_size=10))
def test_any_edit_of_the_values_reads_rightly_or_is_refused(target, edits):
    target[0].check(edits)


@settings(max_examples=100)
@given(data=st.data())
def test_any_damage_to_the_bytes_reads_rightly_or_is_refused(target, data):
    seed = data.draw(st.sampled_from(target[1]))
    start = data.draw(st.integers(1, len(seed)))
    target[0].check(seed[:start] + data.draw(st.binary(max_size=4)) + seed[start + data.draw(st.integers(0, 4)) :])


@pytest.mark.parametrize("key", ["shards", "extra_files"])
@pytest.mark.parametrize("path", ["../theirs.tfrecord", "{folder}/theirs.tfrecord", "inner/../../theirs.tfrecord"])
def test_a_manifest_cannot_have_a_file_outside_its_folder_read_or_removed(tmp_path, key, path):
    pack, theirs = tmp_path / "pack", tmp_path / "theirs.tfrecord"
    fl.pack([{"number": 1}], pack)
    (pack / "inner").mkdir()
    manifest = json.loads((pack / "feedline.json").read_text())
    content = (pack / manifest["shards"][0]["file"]).read_bytes()
    theirs.write_bytes(content)
    path = path.format(folder=tmp_path)
    manifest[key] = [manifest["shards"][0] | {"file": path}] if key == "shards" else [path]
    (pack / "feedline.json").write_text(json.dumps(manifest))

    with pytest.raises(fl.DataError, match="not a file in its folder"):
        fl.open(pack)
    with pytest.raises((fl.DataError, fl.UsageError)):
        fl.pack([{"number": 2}], pack, overwrite=True)
    assert theirs.read_bytes() == content


def test_replacing_a_pack_does_not_write_through_its_links(tmp_path):
    pack = tmp_path / "pack"
    fl.pack([{"number": 1}], pack)
    theirs = {}
    for file in list(pack.iterdir()):
        moved = file.rename(tmp_path / file.name)
        file.symlink_to(moved)
        theirs[moved] = moved.read_bytes()
    assert fl.pack([{"number": 2}], pack, overwrite=True)[0]["number"] == 2
    assert {path: path.read_bytes() for path in theirs} == theirs


@pytest.mark.parametrize("name", ["\ud800", "x" * 300, "a\0"], ids=ascii)
def test_a_name_that_no_file_can_have_is_refused(tmp_path, name):
    fl.pack([{"number": 1}], tmp_path)
    manifest = json.loads((tmp_path / "feedline.json").read_text())
    manifest["shards"][0]["file"] = name
    (tmp_path / "feedline.json").write_text(json.dumps(manifest))
    with pytest.raises(fl.DataError, match="not a file in its folder"):
        fl.open(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        {"classes": []},
        {"keypoints": 0},
        {"fields": [{"name": "number", "type": "object", "key": "number"}]},
        {"fields": [{"name": "number", "type": "int64[99999999999,99999999999]", "key": "number"}]},
        {"fields": [{"name": "number", "type": "int64", "key": "\ud800"}]},
    ],
)
def test_a_schema_that_no_pack_can_have_is_refused(tmp_path, change):
    fl.pack([{"number": 1}], tmp_path)
    (tmp_path / "feedline.json").write_text(json.dumps(json.loads((tmp_path / "feedline.json").read_text()) | change))
    with pytest.raises(fl.DataError, match=r"feedline\.json"):
        fl.open(tmp_path)
