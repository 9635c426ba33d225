"""The training loop, in PyTorch. train_mxnet.py is its twin."""

from functools import partial

from torch import nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_run import TorchRun

from .crops_torch import crop
from .second_step import fit_ngram_model


def fit(network: nn.Module, data: Data, run: TorchRun) -> Weights:
    train = data.config.train
    length = data.spec.length
    batches = BatchLoader(data, partial(crop, share=train.crop), data.rows.store.lengths.clip(max=length))
    model, loader = run.prepare(network, batches)  # for the device, the precision and torchrun
    optimizer = AdamW(model.parameters(), train.lr, weight_decay=train.weight_decay, fused=True)
    schedule = LambdaLR(optimizer, run.warm_up_and_decay(len(loader)))
    criterion = run.criterion()  # the task's loss: cross-entropy, squared error or binary cross-entropy

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        for codes, targets in loader:
            loss = criterion(model(codes), targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            epoch.log(loss, len(targets))
        epoch.finish(run.validate(model))  # keeps the best weights, and saves a checkpoint

    # The second step fits a linear model of n-grams, and mixes it with the network of the best epoch.
    return run.best_weights | fit_ngram_model(network, data, run)
