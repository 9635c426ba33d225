"""The training loop, in PyTorch. train_mxnet.py is its twin."""

from functools import partial

import torch.nn.functional as F
from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_run import TorchRun

from .augment_torch import augment
from .ridge import with_ridge


def fit(model: nn.Module, data: Data, run: TorchRun) -> Weights:
    train = data.config.train
    batches = BatchLoader(data, partial(augment, symmetries=data.spec.symmetries, shift=data.config.data.shift))
    model, loader = run.prepare(model, batches)  # for the device, the precision and torchrun
    kernels = {"params": [each for each in model.parameters() if each.ndim == 4], "weight_decay": train.weight_decay}
    others = {"params": [each for each in model.parameters() if each.ndim != 4]}
    groups = [kernels, others] if train.weight_decay else [{"params": model.parameters()}]
    optimizer = AdamW(groups, train.lr, weight_decay=0, fused=True)
    schedule = LambdaLR(optimizer, run.warm_up_and_decay(len(loader)))
    # Classes get cross-entropy. For numbers, twice Huber's loss is the square of a small error.
    criterion = run.criterion(lambda outputs, targets: 2 * F.huber_loss(outputs, targets, delta=train.huber_delta))

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        for pairs, targets in loader:
            loss = criterion(model(pairs), targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            epoch.log(loss, len(targets))
        epoch.finish(run.validate(model), since=data.config.first_kept_epoch())  # keeps the best, saves a checkpoint
    return with_ridge(model, data, run)  # the best epoch, mixed with a ridge regression on the flow
