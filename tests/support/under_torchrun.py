"""What each of torchrun's two ranks does for tests/frameworks/test_torchrun.py. It writes down what it saw."""

import json
import os
from pathlib import Path
from unittest import mock

import lightning as L
import torch
import torch.distributed as dist
from accelerate import Accelerator

import feedline as fl
from support.framework_examples import run_example
from support.frameworks import QUIET, Recorder, fit, saver
from support.loading import Computed, draws

DATA = Computed(101, draws)
EARLY = fl.DataLoader(range(101), 4, shuffle=True)
"""It is made before the process group."""


def example_twice(heading):
    """The second run finds the first one's last checkpoint, and so repeats only the end."""
    runs = []
    for _ in range(2):
        # One process group serves the whole job.
        start = mock.Mock() if dist.is_initialized() else dist.init_process_group
        with mock.patch.multiple(dist, init_process_group=start, destroy_process_group=mock.Mock()):
            names = run_example("Frameworks", heading)
        weights = [value.item() for value in names["model"].parameters()]
        runs.append({"weights": weights, "last_steps": names["loader"].stats()["batches"]})
        if "scheduler" in names:
            runs[-1]["rate"] = names["scheduler"].get_last_lr()[0]
        dist.barrier()
    return runs


def lightning():
    def loaders():
        return fl.DataLoader(DATA, 12, shuffle=True), fl.DataLoader(DATA, 10, shard=True)

    whole = fit(*loaders(), devices=2, max_epochs=2, saver=saver("steps", every_n_train_steps=1))
    resumed = {step: fit(*loaders(), devices=2, max_epochs=2, resume=f"steps/step={step}.ckpt") for step in (3, 5)}
    predicted = L.Trainer(**QUIET, devices=2).predict(Recorder(), loaders()[1])
    return {
        "trained": whole.trained,
        "validated": whole.validated,
        "mean": whole.trainer.callback_metrics["mean"].item(),
        "resumed": {step: module.trained for step, module in resumed.items()},
        "predicted": torch.cat(predicted).tolist(),
    }


def accelerate():
    accelerator, given = Accelerator(), fl.DataLoader(range(101), 4, shuffle=True)
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
    loader, optimizer, scheduler = accelerator.prepare(given, optimizer, schedule)
    optimizer.step()
    scheduler.step()
    return {
        "is_untouched": loader is given,
        "scheduler_steps": schedule.last_epoch,
        "epochs": [[accelerator.gather_for_metrics(batch).tolist() for batch in loader] for _ in range(2)],
    }


if __name__ == "__main__":
    seen = {"length_before_the_group": len(EARLY), "torchrun and DDP": example_twice("torchrun and DDP")}
    seen["early"] = [batch.tolist() for batch in EARLY]
    seen["lightning"] = lightning()
    seen["Lightning"] = run_example("Frameworks", "Lightning")["trainer"].global_step
    seen["accelerate"] = accelerate()
    seen["Accelerate"] = example_twice("Accelerate")
    Path(f"rank-{os.environ['RANK']}.json").write_text(json.dumps(seen))
    dist.destroy_process_group()
