"""The training loop, in PyTorch."""

from functools import partial

import torch.nn.functional as F
from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.console import warn
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_run import TorchRun

from .augment_torch import augment
from .model_torch import load_pretrained


def fit(model: nn.Module, data: Data, run: TorchRun) -> Weights:
    train = data.config.train
    if not run.checkpoint.history:  # a resumed run has its own weights
        load_pretrained(model, data)
    if train.batch_size < 2 * run.processes.world_size:
        warn("A step with one row in a process does not update BatchNorm's statistics. Use a larger train.batch_size.")
    batches = BatchLoader(data, partial(augment, flip=data.spec.reading.flip, rotate=data.spec.reading.rotate))
    model, loader = run.prepare(model, batches)  # for the device, the precision and torchrun
    optimizer = AdamW(model.parameters(), train.lr, weight_decay=train.weight_decay, fused=True)
    schedule = LambdaLR(optimizer, run.warm_up_and_decay(len(loader)))
    class_weights = run.class_weights()

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        for cutouts, labels in loader:
            model.train(len(labels) > 1)  # one row has no statistics of its own, so BatchNorm uses its running ones
            # torch's own mean would divide by the batch's class weights, which differ between processes.
            loss = F.cross_entropy(model(cutouts), labels, class_weights, reduction="none").mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            epoch.log(loss, len(labels))
        epoch.finish(run.validate(model), by_loss=True)  # keeps the best weights, and saves a checkpoint
    return run.best_weights
