import numpy as np
import pytest
import torch

import feedline as fl
from feedline import collate as C, transforms as T
from support.detection_data import picture, same, target

MOVES = [T.Resize((60, 100)), T.RandomHorizontalFlip(p=1), T.Letterbox(128)]


def test_predictions_map_back_through_scale_and_padding():
    collate = C.Detection(transforms=[T.Letterbox(640)])
    _, targets = collate([(np.zeros((1080, 1920, 3), np.uint8), target(image_id=9))])
    targets = [{key: value.to("cpu") for key, value in each.items()} for each in targets]
    found = {"boxes": torch.tensor([[100.0, 240, 200, 340], [-5, 0, 700, 640]], requires_grad=True)}
    (restored,) = collate.restore([found], targets)
    assert restored["image_id"] == 9
    torch.testing.assert_close(restored["boxes"], torch.tensor([[300.0, 300, 600, 600], [0, 0, 1920, 1080]]))


@pytest.mark.parametrize("to", ["torch", "numpy"])
@pytest.mark.parametrize("count", [0, 2])
def test_targets_come_back_as_they_went(to, count):
    masks = torch.zeros(count, 24, 32, dtype=torch.bool)
    masks[:, 4:20, :12] = True
    given = target(count, masks=masks, area=torch.full((count,), 50.0))
    collate = C.Detection(transforms=MOVES, to=to)
    _, targets = collate([(picture(), given)])
    (restored,) = collate.restore(targets, targets)
    assert all(isinstance(value, np.ndarray) == (to == "numpy") for value in restored.values())
    torch.testing.assert_close({name: torch.as_tensor(value) for name, value in restored.items()}, given)


def test_keypoints_swap_back_in_the_order_that_the_flip_was_given():
    points = torch.tensor([[[3.0, 5], [9, 7], [6, 2]]])
    collate = C.Torchvision(0, transforms=[T.RandomHorizontalFlip(p=1, keypoint_flip=[1, 0, 2])])
    _, targets = collate([(picture(), target(1, keypoints=points))])
    assert targets[0]["keypoints"].tolist() == [[[23, 7, 2], [29, 5, 2], [26, 2, 2]]]
    assert same(collate.restore(targets, targets)[0]["keypoints"][..., :2], points)
    assert collate([(picture(), target(0, keypoints=[]))])[1][0]["keypoints"].shape == (0, 0, 3)

    collate = C.Detection(transforms=MOVES)
    with pytest.raises(fl.UsageError, match="keypoint_flip"):
        collate.restore([{"keypoints": points}], collate([(picture(), target())])[1])


def test_probabilities_at_a_lower_resolution_become_masks():
    collate = C.Detection(transforms=[T.RandomHorizontalFlip(p=1)])
    _, targets = collate([(picture(), target())])
    likely = torch.full((1, 1, 6, 8), 0.1, dtype=torch.bfloat16)
    likely[..., :2] = 0.9
    (restored,) = collate.restore([{"masks": likely}], targets)
    assert same(restored["masks"], (torch.arange(32) >= 24).expand(1, 24, 32))
    with pytest.raises(fl.UsageError, match="apply a sigmoid"):
        collate.restore([{"masks": likely * 9}], targets)


def test_predictions_are_left_unchanged():
    collate = C.Torchvision(1, transforms=MOVES)
    found = target()
    collate.restore([found], collate([(picture(), target())])[1])
    assert same(found, target())


def test_wrong_calls_are_refused():
    collate = C.Detection(transforms=MOVES)
    _, targets = collate([(picture(), target())])
    halved = [{"geometry": targets[0]["geometry"].half()}]
    for predictions, given, cause in [
        ([target()] * 2, targets, "1 pictures needs a list of as many predictions, not 2"),
        ([target()], [target()], 'target 0 has no "geometry"'),
        ([target()], halved, "needs to stay float32"),
        ([torch.ones(2, 6)], targets, 'should be a dict with "boxes"'),
        ([{"boxes": torch.ones(2, 6)}], targets, r"\[N,4\], not \[2, 6\]"),
    ]:
        with pytest.raises(fl.UsageError, match=cause):
            collate.restore(predictions, given)
