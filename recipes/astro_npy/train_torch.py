"""The training loop, in PyTorch."""

from collections import deque
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.console import warn
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_run import TorchRun

from .augment_torch import augment
from .model_torch import load_pretrained

SETTLING_BATCHES = 8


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
    criterion = run.criterion()  # the task's loss, which any (outputs, targets) function can replace

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        latest = deque[Tensor](maxlen=SETTLING_BATCHES)
        for cutouts, labels in loader:
            model.train(len(labels) > 1)  # one row has no statistics of its own, so BatchNorm uses its running ones
            loss = criterion(model(cutouts), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            epoch.log(loss, len(labels))
            latest.append(cutouts)
        settle_batch_norm(run.alone(model), latest)
        epoch.finish(run.validate(model), by_loss=True)  # keeps the best weights, and saves a checkpoint
    return run.best_weights


@torch.no_grad()
def settle_batch_norm(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Measure BatchNorm's running statistics anew. They lag behind the weights, which makes validation scores swing.

    torch's own update_bn does the same, but waits for the device in every layer.
    """
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)}
    usable = [batch for batch in batches if momenta and len(batch) > 1]
    for count, batch in enumerate(usable, 1):
        for layer in momenta:
            layer.momentum = 1 / count  # which makes a plain mean over these batches
        model.train()(batch)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
