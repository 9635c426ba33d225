"""The training loops in PyTorch, for numbers and for classes. train_mxnet.py is the twin of the first."""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_run import TorchRun

from .likelihood import Likelihood
from .whitening import WhitenedBatches


def fit(model: nn.Module, data: Data, run: TorchRun) -> Weights:
    if data.task.classes:
        return fit_logistic(model, data, run)
    batches = WhitenedBatches(data)
    model, loader = run.prepare(  # for the device
        model, DataLoader(batches, sampler=batches.sampler, batch_size=None, num_workers=data.config.train.workers)
    )

    for epoch in run.epochs(model):  # resumes from the checkpoint, if there is one
        for step, (x, y, row_weights) in enumerate(loader, epoch.index * len(loader)):
            loss = (row_weights * (model(x) - y) ** 2).mean() / 2
            loss.backward()
            descend(model, batches.learning_rate(step))
            epoch.log(loss, len(y))
        epoch.finish()  # saves a checkpoint
    return batches.map_back(run.best_weights)  # for the terms and the target as they were before whitening


def fit_logistic(model: nn.Module, data: Data, run: TorchRun) -> Weights:
    """Cross-entropy's bowl changes shape as the weights move, so each step whitens the gradient anew."""
    likelihood = Likelihood(data)
    model, loader = run.prepare(model, [(likelihood.x[:, 1:], likelihood.y, likelihood.row_weights)])  # one batch

    for epoch in run.epochs(model):
        if likelihood.has_settled([past["loss"] for past in run.checkpoint.history]):
            break
        for x, y, row_weights in loader:
            loss = (row_weights * cross_entropy(model(x), y, reduction="none")).mean()
            loss.backward()
            whiten_gradient(model, likelihood)
            descend(model, likelihood.rate)
            epoch.log(loss, len(y))
        epoch.finish()
    return data.spec.whitening.map_back(run.best_weights)


def descend(model: nn.Module, rate: float) -> None:
    """One step of gradient descent. torch.optim.SGD does the same, but loading it would be a quarter of a small run."""
    for weight in model.parameters():
        if weight.grad is not None:
            weight.data -= rate * weight.grad
    model.zero_grad()


def whiten_gradient(layer: Any, likelihood: Likelihood) -> None:
    """Replace the gradient of a dense layer by `likelihood.whitened` of it."""
    bias_gradient = layer.bias.grad if layer.bias.requires_grad else torch.zeros_like(layer.bias)
    gradient = torch.column_stack([bias_gradient, layer.weight.grad])
    weights = torch.column_stack([layer.bias, layer.weight])
    white = torch.as_tensor(likelihood.whitened(gradient.numpy(force=True), weights.numpy(force=True)))
    bias_gradient.copy_(white[:, 0])
    layer.weight.grad.copy_(white[:, 1:])
