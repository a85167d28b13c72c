import json
from itertools import islice

import pytest
import torch

import feedline as fl
from feedline import collate as C, transforms as T
from support.loading import Computed, Rows, Stream, draws, indices, many_workers, plain

pytestmark = many_workers
PAD = C.Collate(C.Pad())


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


@pytest.fixture(params=["pictures", "own dataset", "buckets", "own sampler", "stream", "stream in workers"])
def make(request, voc_root):
    """Each loader has 5 batches."""

    def make(workers):
        if request.param == "pictures":
            collate = C.Detection(transforms=[T.RandomResizedCrop(32)])
            return fl.DataLoader(fl.open(voc_root).take(9), 2, True, collate_fn=collate, num_workers=workers)
        if request.param == "own dataset":
            return fl.DataLoader(Computed(9, draws), 2, True, num_workers=workers)
        if request.param == "buckets":
            return fl.DataLoader(
                Rows(9), batch_sampler=fl.BucketSampler(Rows(9), 2), collate_fn=PAD, num_workers=workers
            )
        if request.param == "own sampler":
            sampler = torch.utils.data.DistributedSampler(range(18), num_replicas=2, rank=1)
            return fl.DataLoader(Computed(18, draws), 2, sampler=sampler, num_workers=workers)
        return fl.DataLoader(Stream(range(9)), 2, num_workers=2 * (request.param == "stream in workers"))

    return make


@pytest.mark.parametrize("taken", [0, 2, 5, 6])
def test_a_state_resumes_with_the_same_bytes_at_another_worker_count(make, taken):
    loader, resumed = make(workers=2), make(workers=0)
    loader.set_epoch(3)
    batches = iter(loader)
    list(islice(batches, taken))
    resumed.load_state_dict(state := saved(loader))
    assert saved(resumed) == state and (state["epoch"], state["step"]) == ((3, taken) if taken < 6 else (4, 0))
    expected = [list(batches), list(loader)] if taken < 6 else [list(loader), list(loader)]
    assert plain([list(resumed), list(resumed)]) == plain(expected)


def test_nothing_before_the_place_is_read():
    read = []
    loader, resumed = (fl.DataLoader(data, 4, True, collate_fn=PAD) for data in (Rows(40), Rows(40, read.extend)))
    list(islice(loader, 7))
    resumed.load_state_dict(saved(loader))
    read.clear()
    assert [index for batch in indices(resumed) for index in batch] == read and len(read) == 12


@pytest.mark.parametrize(("epoch", "batches"), [(0, 3), (1, 5)])
def test_setting_the_resumed_epoch_keeps_the_place(epoch, batches):
    loader, resumed = (fl.DataLoader(range(10), 2, shuffle=True) for _ in range(2))
    list(islice(loader, 2))
    resumed.load_state_dict(saved(loader))
    waiting = iter(resumed)
    resumed.sampler.set_epoch(epoch)
    assert len(list(waiting)) == batches


def test_a_peek_on_one_of_several_ranks_keeps_the_place():
    loader, resumed = (fl.DataLoader(range(20), 2, shuffle=True, rank=rank, world_size=2) for rank in range(2))
    list(islice(loader, 2))
    resumed.load_state_dict(saved(loader))
    next(iter(resumed))
    assert [len(list(resumed)), len(list(resumed))] == [3, 5]


def test_one_ranks_state_resumes_on_three_with_the_same_augmentation(voc_root):
    def make(batch_size, **options):
        collate = C.Detection(transforms=[T.RandomResizedCrop(32)])
        return fl.DataLoader(fl.open(voc_root).take(12), batch_size, True, collate_fn=collate, **options)

    whole, parts = make(6), [make(2, rank=rank, world_size=3) for rank in range(3)]
    batches = iter(whole)
    next(batches)
    for part in parts:
        part.load_state_dict(saved(whole))
    images, _ = next(batches)
    assert plain([[own for own, _ in part] for part in parts]) == plain([[images[rank::3]] for rank in range(3)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dataset": Rows(21)}, "samples is 20 there and 21 here"),
        ({"dataset": Rows(40)[20:]}, "other data"),
        ({"dataset": Rows(40)[20:].map(dict)}, "other data"),
        ({"batch_size": 8}, "global_batch_size is 4 there and 8 here"),
        ({"rank": 0, "world_size": 2}, "global_batch_size is 4 there and 8 here"),
        ({"shuffle": False}, "shuffle is True there and False here"),
        ({"drop_last": True}, "drop_last"),
        ({"seed": 2}, "seed is 1 there and 2 here"),
    ],
)
def test_another_loaders_state_is_refused(change, message):
    options = {"dataset": Rows(20), "batch_size": 4, "shuffle": True, "seed": 1}
    with pytest.raises(fl.UsageError, match=message):
        fl.DataLoader(**options | change).load_state_dict(saved(fl.DataLoader(**options)))


def test_data_that_was_packed_since_is_the_same_data(voc_root, tmp_path):
    data = fl.open(voc_root, split="val")
    loader, resumed = (fl.DataLoader(each, 10, shuffle=True) for each in (data, fl.pack(data, tmp_path / "val")))
    next(iter(loader))
    resumed.load_state_dict(saved(loader))
    assert len(list(resumed)) == 4


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 2}, "version 2"), ({"step": -1}, "damaged"), ({"seed": "1"}, "damaged")]
)
def test_a_damaged_state_is_refused(change, message):
    loader = fl.DataLoader([1])
    with pytest.raises(fl.UsageError, match=message):
        loader.load_state_dict(saved(loader) | change)
    with pytest.raises(fl.UsageError, match="not the state_dict"):
        loader.load_state_dict({"weight": 1})
