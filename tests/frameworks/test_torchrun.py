"""DDP, Lightning and Accelerate on two ranks. One job serves every test, since starting it is the cost."""

import json
import os
import socket
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

EVERY_SAMPLE = list(range(101))


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        "PYTHONPATH": os.pathsep.join(paths),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "ACCELERATE_USE_CPU": "true",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
    }
    launch = f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    command = [sys.executable, "-m", *launch.split(), "-m", "support.under_torchrun"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as job:
        try:
            _, errors = job.communicate(timeout=400)
        finally:
            # Unlike a kill, this lets torchrun end its ranks.
            job.terminate()
    assert job.returncode == 0, errors[-6000:]
    return [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(2)]


def is_every_sample_and_one_more(batches):
    seen = list(chain(*batches))
    return sorted(set(seen)) == EVERY_SAMPLE and len(seen) == 102


def test_a_loader_made_before_the_process_group_takes_its_part(ranks):
    assert [rank["length_before_the_group"] for rank in ranks] == [13, 13]
    assert is_every_sample_and_one_more(chain(*(rank["early"] for rank in ranks)))


@pytest.mark.parametrize(("example", "steps_left"), [("torchrun and DDP", 3), ("Accelerate", 9)])
def test_the_manuals_loops_resume_in_mid_epoch_to_the_same_weights(ranks, example, steps_left):
    whole, resumed = ranks[0][example]
    assert (whole["last_steps"], resumed["last_steps"]) == (13, steps_left)
    assert whole["weights"] == resumed["weights"] == ranks[1][example][1]["weights"]


def test_the_manuals_schedules_run_their_length(ranks):
    assert ranks[0]["Lightning"] == 39
    assert [run["rate"] for run in ranks[0]["Accelerate"]] == [0, 0]


def test_lightning_trains_on_every_sample_in_each_epoch(ranks):
    steps = [step for rank in ranks for step in rank["lightning"]["trained"]]
    epochs = [[indices for own, indices, _ in steps if own == epoch] for epoch in range(2)]
    assert all(map(is_every_sample_and_one_more, epochs)) and epochs[0] != epochs[1]


def test_lightning_validates_and_predicts_each_sample_once_in_unequal_steps(ranks):
    first, second = (rank["lightning"] for rank in ranks)
    assert sorted(first["validated"] + second["validated"]) == sorted(EVERY_SAMPLE * 2)
    assert sorted(first["predicted"] + second["predicted"]) == EVERY_SAMPLE
    assert first["mean"] == second["mean"] == pytest.approx(50)


@pytest.mark.parametrize("step", [3, 5])
def test_lightning_resumes_every_rank_from_the_first_ranks_checkpoint(ranks, step):
    for rank in ranks:
        assert rank["lightning"]["resumed"][str(step)] == rank["lightning"]["trained"][step:]


def test_accelerate_gathers_every_sample_and_does_not_shard_again(ranks):
    seen = ranks[1]["accelerate"]
    assert seen["is_untouched"] and all(map(is_every_sample_and_one_more, seen["epochs"]))
    assert seen["epochs"][0] != seen["epochs"][1]


def test_a_prepared_scheduler_steps_once_for_each_process_as_the_manual_warns(ranks):
    assert ranks[0]["accelerate"]["scheduler_steps"] == 2
