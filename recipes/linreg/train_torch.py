"""The training loop, in PyTorch. train_mxnet.py is its twin."""

from torch import nn
from torch.optim import SGD
from torch.utils.data import DataLoader

from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_run import TorchRun

from .whitening import WhitenedBatches


def fit(model: nn.Module, data: Data, run: TorchRun) -> Weights:
    batches = WhitenedBatches(data)
    model, loader = run.prepare(  # for the device
        model, DataLoader(batches, sampler=batches.sampler, batch_size=None, num_workers=data.config.train.workers)
    )
    optimizer = SGD(model.parameters())

    for epoch in run.epochs(model, optimizer):  # resumes from the checkpoint, if there is one
        for step, (x, y, row_weights) in enumerate(loader, epoch.index * len(loader)):
            optimizer.param_groups[0]["lr"] = batches.learning_rate(step)
            loss = (row_weights * (model(x) - y) ** 2).mean() / 2
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            epoch.log(loss, len(y))
        epoch.finish()  # saves a checkpoint
    return batches.map_back(run.best_weights)  # for the terms and the target as they were before whitening
