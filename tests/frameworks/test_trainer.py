"""Hugging Face's Trainer, given a feedline loader by `get_train_dataloader`."""

import numpy as np
import pytest
import torch
import transformers

import feedline as fl
from feedline import collate as C, transforms as T

DATA = [{"ids": number} for number in range(40)]
LOADERS = {
    "shuffled": lambda: fl.DataLoader(DATA, 4, shuffle=True),
    "buckets": lambda: fl.DataLoader(DATA, batch_sampler=fl.BucketSampler(DATA, 4, by=[1] * 40), seed=3),
    "balanced": lambda: fl.DataLoader(fl.balance(DATA, [0] * 30 + [1] * 10, epoch_size=40), 4, shuffle=True),
    "own sampler": lambda: fl.DataLoader(DATA, 4, sampler=torch.utils.data.DistributedSampler(DATA, 1, 0)),
}


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, ids, image=None):
        self.seen.append([ids.tolist(), None if image is None else image.tolist()])
        return {"loss": self.weight.sum()}


def trained_on(make, folder, checkpoint=None):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return make()

    model = Recorder()
    arguments = transformers.TrainingArguments(folder, num_train_epochs=3, save_steps=13, use_cpu=True)
    Trainer(model, arguments).train(checkpoint)
    return model.seen


@pytest.mark.parametrize("make", LOADERS.values(), ids=LOADERS)
def test_a_checkpoint_within_a_later_epoch_resumes_with_the_very_next_batch(make, tmp_path):
    whole = trained_on(make, tmp_path)
    assert len(whole) == 30 and whole[:10] != whole[10:20]
    assert trained_on(make, tmp_path / "again", str(tmp_path / "checkpoint-13")) == whole[13:]


def test_the_resumed_batches_have_the_same_augmentation(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    data = fl.pack([{"ids": number, "image": image} for number, image in enumerate(pixels)], tmp_path / "data")
    collate = C.Collate(transforms=[T.RandomCrop(2), T.Schedule(T.RandomGrayscale(1), start=1)])

    def make():
        return fl.DataLoader(data, 4, shuffle=True, collate_fn=collate)

    whole = trained_on(make, tmp_path)
    assert trained_on(make, tmp_path / "again", str(tmp_path / "checkpoint-13")) == whole[13:]
