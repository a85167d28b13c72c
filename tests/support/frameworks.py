"""A Lightning module that notes what it is given. Processes that a test starts import it."""

import lightning as L
import torch
import torchmetrics

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Recorder(L.LightningModule):
    """Its batches are `(indices, random draws, ...)`. It has buffers, which DDP sends round in `forward`."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.BatchNorm1d(1))
        self.trained, self.validated, self.mean = [], [], torchmetrics.MeanMetric()

    def training_step(self, batch):
        self.trained.append([self.current_epoch, batch[0].tolist(), batch[1].tolist()])
        return self.layer(torch.rand(2, 1)).sum()

    def validation_step(self, batch):
        self.validated += batch[0].tolist()
        self.mean.update(batch[0])
        self.log("mean", self.mean)

    def predict_step(self, batch):
        return batch[0]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(train, validation=None, *, resume=None, saver=None, **options):
    module, saving = Recorder(), {"callbacks": [saver]} if saver else {"enable_checkpointing": False}
    options = {"max_epochs": 3, "num_sanity_val_steps": 0, "limit_val_batches": 1.0 if validation else 0} | options
    L.Trainer(**QUIET, **saving, **options).fit(module, train, validation, ckpt_path=resume)
    return module


def saver(folder, **when):
    return L.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)
