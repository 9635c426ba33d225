"""The network, the training loop and inference, in PyTorch. train_mxnet.py is its twin."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from trainbook.common.backends import torch_support as support
from trainbook.common.tasks.scores import value_validation
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.run import Run, warm_up_and_decay

from .augment import Augment
from .data import Data, Forward, standardise
from .spec import EPSILON, SHARPNESS, Spec


class Convolve(nn.Module):
    def __init__(self, channels_in: int, channels: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels_in, channels, kernel, stride, padding=kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(channels, EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class Network(nn.Module):
    """One encoder sees each image. The head sees both results, and how well they match at small shifts."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        layers, self.reach = spec.head_layers(), spec.reach
        self.first = Convolve(3, spec.features, 5, 2)
        self.second = Convolve(spec.features, spec.features, 3, 2)
        self.mix = nn.BatchNorm2d(layers[0][0], EPSILON)
        self.head = nn.ModuleList(Convolve(before, after, 3, stride) for before, after, stride in layers)
        self.out = nn.Linear(layers[-1][1], 1)

    def forward(self, pairs: Tensor) -> Tensor:  # (batch, 6, height, width)
        x = self.second(self.first(pairs.reshape(-1, 3, *pairs.shape[2:])).relu())
        both = x.contiguous().view(-1, 2 * x.shape[1], *x.shape[2:])
        # Features of unit length, so that a match is a cosine, whatever the contrast.
        left, right = (half * (half.square().sum(1, keepdim=True) + EPSILON).rsqrt() for half in both.chunk(2, dim=1))
        right, (height, width), shifts = F.pad(right, [self.reach] * 4), left.shape[2:], range(2 * self.reach + 1)
        matches = [(left * right[:, :, y : y + height, x : x + width]).sum(1) for y in shifts for x in shifts]
        cosines = torch.stack(matches, 1)  # (batch, shifts, height / 4, width / 4)
        # Which shift wins says how the place moved, and that carries over to things that look different.
        x = self.mix(torch.cat([(SHARPNESS * cosines).softmax(1), cosines.mean(1, keepdim=True), both.relu()], 1))
        x = x.contiguous(memory_format=torch.channels_last)
        for layer in self.head:
            x = layer(x).relu()
        return self.out(x.mean((2, 3)))  # (batch, 1)


class PairDataset(Dataset):
    def __init__(self, data: Data, augment: Augment) -> None:
        self.store, self.pairs, self.labels, self.spec = data.store, data.pairs, data.labels(), data.spec
        self.augment = augment

    def __getitem__(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        pair = np.concatenate(self.store.pixels[self.pairs[row]])
        # A label of (1,), so that a batch is (batch, 1) like the output. Against (batch,), the loss would broadcast.
        return standardise(self.augment(pair, row), self.spec), self.labels[row : row + 1]


def build(spec: Spec, device: str) -> nn.Module:
    return support.channels_last(Network(spec).to(device))


def fit(run: Run, data: Data) -> None:
    config, split = run.config, data.split
    support.seed(config.seed)
    net = build(data.spec, config.device)
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    state, shared = support.TorchState(net, optimizer), support.distributed(net, run)
    held = run.validation_rows(split)

    for epoch in run.epochs(state):
        loader = DataLoader(
            PairDataset(data, Augment(config, epoch, len(data.pairs))),
            batch_sampler=run.batches(split.train, epoch),
            **support.loader_options(config),
        )
        loss_sum = torch.zeros((), device=config.device)
        for step, (pairs, labels) in support.steps(run, loader):
            support.set_learning_rate(optimizer, config.train.lr * warm_up_and_decay(step.progress))
            with support.autocast(config):
                loss = F.mse_loss(shared(pairs).float(), labels, reduction="sum") * step.counts
            optimizer.zero_grad()
            (loss / step.rows).backward()
            optimizer.step()
            loss_sum += loss.detach()

        guess = data.predict(partial(support.infer, net), held, config.train.batch_size)
        validation = value_validation(guess, data.targets[held], data.spec.target_std)
        run.end_epoch(state, loss_sum.item(), validation)


def load(spec: Spec, weights: Weights, device: str) -> Forward:
    """A function from a batch of standardised pairs to its (batch, 1) outputs."""
    net = build(spec, device)
    support.set_weights(net, weights)
    return partial(support.infer, net)
