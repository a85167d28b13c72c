from itertools import product

import lightning as L
import pytest
import torch
from lightning.pytorch.plugins import HalfPrecision

import feedline as fl
from feedline import collate as C, transforms as T
from support.frameworks import QUIET, Recorder, fit, saver
from support.loading import Computed, draws, plain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning:lightning")
DATA = Computed(6, draws)

LOADERS = {
    "shuffled": lambda: fl.DataLoader(DATA, 2, shuffle=True, seed=1),
    "buckets": lambda: fl.DataLoader(DATA, batch_sampler=fl.BucketSampler(DATA, 2, by=[1] * 6), seed=1),
    "own sampler": lambda: fl.DataLoader(DATA, 2, sampler=torch.utils.data.DistributedSampler(DATA, 1, 0), seed=1),
    "sampler with no epoch": lambda: fl.DataLoader(DATA, 2, sampler=range(6), seed=1),
    "mixed": lambda: fl.DataLoader(fl.mix([DATA, DATA], [3, 1], epoch_size=6), 2, shuffle=True, seed=1),
}
MOMENTS = {
    "after a step": ({"every_n_train_steps": 1}, {}, [2, 3, 4]),
    "at an epoch's end": ({"save_on_train_epoch_end": True}, {}, [3]),
    "after validation": ({"save_on_train_epoch_end": False}, {"val_check_interval": 1}, [3, 4]),
    "in shortened epochs": ({"every_n_train_steps": 1}, {"limit_train_batches": 2}, [2, 3]),
}


@pytest.mark.parametrize(
    ("kind", "moment"), sorted({*product(LOADERS, ["after a step"]), *product(["shuffled", "own sampler"], MOMENTS)})
)
def test_a_checkpoint_resumes_with_the_very_next_batch(kind, moment, tmp_path):
    make, (when, options, steps), validation = LOADERS[kind], MOMENTS[moment], fl.DataLoader(DATA, 6)
    whole = fit(make(), validation, saver=saver(tmp_path, **when), **options).trained
    for step in steps:
        assert fit(make(), validation, resume=tmp_path / f"step={step}.ckpt", **options).trained == whole[step:]


@pytest.mark.parametrize("make", LOADERS.values(), ids=LOADERS)
def test_the_trainer_sees_what_a_plain_loop_sees(make):
    loader, validation = make(), fl.DataLoader(DATA, 4)
    expected = [
        [epoch, batch[0].tolist(), batch[1].tolist()]
        for epoch in range(3)
        for batch in loader.set_epoch(epoch) or loader
    ]
    module = fit(make(), validation, num_sanity_val_steps=1)
    assert module.trained == expected and module.validated == [0, 1, 2, 3] + [*range(6)] * 3


def test_loaders_that_are_made_again_for_each_epoch_still_move_on():
    class Data(L.LightningDataModule):
        def train_dataloader(self):
            return LOADERS["shuffled"]()

    assert fit(Data(), reload_dataloaders_every_n_epochs=1).trained == fit(LOADERS["shuffled"]()).trained


class Echo(Recorder):
    def predict_step(self, batch):
        return batch


def through_lightning(loader, **options):
    return L.Trainer(**QUIET, **options).predict(Echo(), loader)


def test_ragged_and_padded_are_moved_and_cast():
    rows = [{"ragged": torch.ones(n), "padded": torch.ones(n), "name": "x"} for n in (1, 300)]
    loader = fl.DataLoader(rows, 2, collate_fn=C.Collate({"ragged": C.Concat(), "padded": C.Pad(mask=True)}))
    (batch,) = through_lightning(loader, precision="bf16-true")
    assert batch["ragged"].values.dtype == batch["padded"].values.dtype == torch.bfloat16
    assert batch["ragged"].offsets.tolist() == [0, 1, 301] and batch["padded"].mask.dtype == torch.bool
    moved = L.fabric.utilities.move_data_to_device(batch, "meta")
    assert all(tensor.is_meta for tensor in (moved["ragged"].values, moved["ragged"].offsets, *moved["padded"]))
    assert moved["name"] == ["x", "x"]


@pytest.mark.parametrize("preset", [C.Torchvision, C.Yolo, lambda **options: C.Detr(normalize=False, **options)])
def test_a_presets_batch_arrives_unchanged(voc_root, preset):
    data = fl.open(voc_root, split="val").take(2)
    loader = fl.DataLoader(data, 2, collate_fn=preset(transforms=[T.Letterbox(64)]))
    assert plain(through_lightning(loader)) == plain(list(loader))


def test_the_way_back_survives_a_move_and_a_cast(voc_root):
    data, collate = fl.open(voc_root, split="val").take(2), C.Detection(transforms=[T.Letterbox(64)])
    ((_, targets),) = through_lightning(fl.DataLoader(data, 2, collate_fn=collate))
    predictions = [{"boxes": own["boxes"], "labels": own["labels"], "scores": own["labels"] * 0.0} for own in targets]
    assert collate.restore(predictions, targets)[0]["boxes"].numpy() == pytest.approx(data[0]["boxes"], abs=0.01)
    cast = HalfPrecision("bf16-true").convert_input(targets)
    assert collate.restore(predictions, cast)[0]["boxes"].numpy() == pytest.approx(data[0]["boxes"], abs=0.01)
