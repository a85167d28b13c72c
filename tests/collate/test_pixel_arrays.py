import numpy as np
import pytest
import torch

import feedline as fl
from feedline import collate as C, transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
FORMS = {"grey": PIXELS[..., 0], "one channel": PIXELS[..., :1], "planar": torch.from_numpy(PIXELS).permute(2, 0, 1)}


@pytest.mark.parametrize("image", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("kind", [C.Classification, C.Collate])
@pytest.mark.parametrize("steps", [[T.RandomHorizontalFlip(1)], [T.RandomHorizontalFlip(1), T.MixUp(num_classes=2)]])
def test_packed_pixels_load_as_they_did_before_packing(image, kind, steps, tmp_path):
    samples = [{"image": image, "label": 1}, {"image": image[:, :5] if image.ndim == 2 else image, "label": 0}]
    own, packed = (
        list(fl.DataLoader(data, collate_fn=kind(transforms=steps), seed=0))
        for data in (samples, fl.pack(samples, tmp_path))
    )
    torch.testing.assert_close(packed, own)
