"""There and back on COCO, scored by pycocotools against the annotation files themselves."""

import json

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import collate as C, transforms as T
from support.detection_data import average_precision, picture, target
from support.listed_data import ListedData, sample

MOVES = [T.Resize((150, 170)), T.RandomHorizontalFlip(), T.Letterbox((128, 192))]


def opened(shared, kind):
    path = shared / "coco2017" / "annotations" / f"{kind}_val2017.json"
    return fl.open(path), json.loads(path.read_text())


@pytest.fixture(scope="module")
def instances(shared):
    return opened(shared, "instances")


def as_predictions(targets):
    return [{**each, "scores": torch.ones(len(each["boxes"]))} for each in targets]


def there_and_back(data, collate):
    predictions = []
    for batch in fl.DataLoader(data, 8, shuffle=True, seed=0, collate_fn=collate):
        if isinstance(collate, C.Yolo):
            centre, extent = (batch["bboxes"] * torch.tensor([192, 128] * 2)).chunk(2, dim=1)
            rows = torch.hstack([centre - extent / 2, centre + extent / 2, torch.ones_like(batch["cls"]), batch["cls"]])
            predictions += collate.restore([rows[batch["batch_idx"] == row] for row in range(len(batch["img"]))], batch)
        else:
            targets = batch["labels"] if isinstance(collate, C.Detr) else batch[1]
            predictions += collate.restore(as_predictions(targets), targets)
    return json.loads(json.dumps(fl.to_coco(data, predictions)))


@pytest.mark.parametrize(
    "collate",
    [
        C.Detection(transforms=MOVES),
        C.Torchvision(transforms=MOVES),
        C.Yolo(transforms=MOVES),
        C.Detr(True, transforms=[T.Resize(100), T.RandomHorizontalFlip()]),
        C.Detr(True, relative_to="picture", transforms=[T.Resize(100), T.RandomVerticalFlip()]),
    ],
)
def test_boxes_score_one(instances, collate):
    data, truth = instances
    results = there_and_back(data, collate)
    assert average_precision(truth, results) == pytest.approx(1)
    assert average_precision(fl.to_coco(data), results) == pytest.approx(1)


def test_masks_score_nearly_one(instances):
    """They are rasterised at another size on the way, which can move an edge by a pixel."""
    data = instances[0].take(8)
    collate = C.Torchvision(masks=True, transforms=[T.Resize(800), T.RandomHorizontalFlip(), T.Letterbox(1024)])
    assert average_precision(fl.to_coco(data), there_and_back(data, collate), "segm") > 0.9
    unmoved = there_and_back(data, C.Torchvision(masks=True))
    assert average_precision(fl.to_coco(data), unmoved, "segm") == pytest.approx(1)


def test_keypoints_score_one_with_left_and_right_swapped_back(shared):
    data, truth = opened(shared, "person_keypoints")
    results = there_and_back(data, C.Torchvision(transforms=MOVES))
    labelled = [result for result in results if any(result["keypoints"])]
    assert average_precision(truth, labelled, "keypoints") == pytest.approx(1)


@pytest.mark.parametrize("with_ids", [False, True])
def test_a_users_own_dataset_is_scored(with_ids):
    own = [(picture(channels=5), target(count, **{"image_id": 70 + count} if with_ids else {})) for count in (0, 2, 3)]
    collate = C.Torchvision(label_offset=1)
    _, targets = collate(own)
    truth, results = fl.to_coco(own), fl.to_coco(own, collate.restore(as_predictions(targets), targets))
    assert [image["id"] for image in truth["images"]] == ([70, 72, 73] if with_ids else [0, 1, 2])
    assert (truth["images"][0]["height"], truth["images"][0]["width"]) == (24, 32)
    assert average_precision(truth, results) == pytest.approx(1)


FOUND = {"image_id": 5, "boxes": np.array([[1, 2, 4, 8]]), "labels": [1], "scores": [0.5]}
GAPPED = ListedData([sample(image_id=5)], names="ab", ids=[3, 17])


def test_results_have_the_sources_ids():
    assert fl.to_coco(GAPPED, [FOUND]) == [{"image_id": 5, "category_id": 17, "score": 0.5, "bbox": [1, 2, 3, 6]}]
    assert fl.to_coco(GAPPED, [FOUND | {"boxes": [], "labels": [], "scores": []}]) == []


@pytest.mark.parametrize(
    "predictions, cause",
    [
        ([[FOUND]], r"predictions \+= "),
        ([FOUND, FOUND], "both for image_id 5"),
        ([{"boxes": FOUND["boxes"]}], 'no "image_id"'),
        ([FOUND | {"image_id": 6}], "image_id 6, which no sample of this data has"),
        ([FOUND | {"labels": [2]}], "label 2, but the data's labels are 0 to 1"),
        ([FOUND | {"scores": [0.5, 0.5]}], "one entry an object"),
        ([FOUND | {"scores": [np.nan]}], "not finite"),
        ([FOUND | {"masks": np.ones((1, 1, 48, 64))}], "masks as a model gives them"),
    ],
)
def test_predictions_that_would_score_wrongly_are_refused(predictions, cause):
    with pytest.raises(ValueError, match=cause):
        fl.to_coco(GAPPED, predictions)
