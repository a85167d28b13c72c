import numpy as np
import PIL.Image
import pytest
import torch

import feedline as fl
from feedline import collate as C, transforms as T
from support.detection_data import picture, same
from support.listed_data import ListedData


@pytest.fixture(scope="module")
def pairs(voc_root):
    return [
        (
            fl.Image(voc_root / "JPEGImages" / f"{name}.jpg"),
            PIL.Image.open(voc_root / "SegmentationClass" / f"{name}.png"),
        )
        for name in ("2007_000032", "2007_000129")
    ]


def test_maps_are_padded_with_the_ignored_label(pairs):
    images, maps = C.Segmentation()(pairs)
    assert (images.shape, maps.shape, maps.dtype) == ((2, 3, 500, 500), (2, 500, 500), torch.int64)
    for image, found, (photo, stored) in zip(images, maps, pairs, strict=True):
        expected = np.full((500, 500), 255)
        expected[: stored.height, : stored.width] = stored
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_allclose(image[:, : photo.height, : photo.width].permute(1, 2, 0) * 255, photo, atol=1e-3)
    assert torch.nn.functional.cross_entropy(torch.zeros(2, 21, 500, 500), maps, ignore_index=255).isfinite()


def test_maps_follow_the_transforms_without_blending(pairs):
    data = ListedData([{"image": photo, "segmentation": stored} for photo, stored in pairs])
    collate = C.Segmentation(transforms=[T.Resize((101, 123)), T.RandomHorizontalFlip(p=1)], to="numpy")
    (batch,) = fl.DataLoader(data, 2, collate_fn=collate)
    assert same(batch, collate(pairs))
    for found, (_, stored) in zip(batch[1], pairs, strict=True):
        expected = np.asarray(stored.resize((123, 101), PIL.Image.Resampling.NEAREST))[:, ::-1]
        assert (found == expected).mean() > 0.995 and set(found.flat) == set(expected.flat)


def test_a_map_of_another_size_is_refused():
    with pytest.raises(fl.DataError, match="the mask is 8x8 but the picture is 32x24"):
        C.Segmentation()([{"image": picture(), "mask": torch.zeros(8, 8, dtype=torch.int64)}])
