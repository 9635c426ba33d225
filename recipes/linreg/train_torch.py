"""The model, the training loop and inference, in PyTorch. train_mxnet.py is its twin."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

from trainbook.common.backends import torch_support as support
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run

from .whitening import Whitened


def build(terms: int, intercept: bool, device: str) -> nn.Linear:
    net = nn.Linear(terms, 1, bias=intercept, dtype=torch.float64, device=device)
    for parameter in net.parameters():
        nn.init.zeros_(parameter)  # one minimum, so no symmetry to break
    return net


def fit(run: Run, data: Whitened) -> None:
    config = run.config
    net = build(data.x.shape[1], data.intercept, config.device)
    optimizer = torch.optim.SGD(net.parameters())
    state = support.TorchState(net, optimizer)

    for epoch in run.epochs(state):
        batches = run.batches(np.arange(len(data)), epoch)
        loader: DataLoader = DataLoader(
            data,  # type: ignore[arg-type]
            batch_size=None,
            sampler=batches,
            **support.loader_options(config),
        )
        loss_sum = torch.zeros((), dtype=torch.float64, device=config.device)
        for step, (x, y) in support.steps(run, loader):
            # Minibatches disagree, so their rate falls to zero for the weights to settle.
            support.set_learning_rate(optimizer, config.train.lr * (1 - step.progress if len(batches) > 1 else 1))
            loss = F.mse_loss(net(x), y, reduction="sum") / 2
            optimizer.zero_grad()
            (loss / len(data)).backward()  # all rows, not the batch's: a pass adds up to one step, and cannot overshoot
            optimizer.step()
            loss_sum += loss.detach()
        run.end_epoch(state, loss_sum.item(), None)


def load(weights: Weights, terms: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a batch of terms to its predictions."""
    net = build(terms, True, device)
    support.set_weights(net, weights)
    return lambda batch: support.infer(net, batch)[:, 0]
