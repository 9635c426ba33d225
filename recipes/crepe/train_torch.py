"""The networks, the training loop and inference, in PyTorch. train_mxnet.py is its twin."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from common.backends import torch_support as support
from common.run.checkpoint import Arrays
from common.run.metrics import class_validation
from common.run.training import Run, warm_up_and_decay

from .alphabet import FIRST_CHARACTER, PADDING
from .config import Network
from .dataset import Data, Examples, collate
from .spec import PAPER_CONVOLUTIONS, PAPER_HIDDEN, Spec


class Compact(nn.Module):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.margin = spec.kernel - 1
        self.embed = nn.Embedding(spec.codes, spec.embedding)
        self.conv = nn.Conv1d(spec.embedding, spec.filters, spec.kernel, bias=False)
        self.norm = nn.LayerNorm(spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Linear(spec.filters, len(spec.classes))
        nn.init.normal_(self.embed.weight, std=0.05)

    def forward(self, codes: Tensor) -> Tensor:  # (batch, time)
        codes = F.pad(codes, (self.margin, self.margin), value=PADDING)
        # Padding is masked to zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        x = self.embed(codes) * (codes != PADDING)[:, :, None]  # (batch, time, embedding)
        features = self.best_match(x).relu()
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        return self.out(self.dropout(self.norm(features).relu()))

    def best_match(self, x: Tensor) -> Tensor:
        """The convolution's maximum over time, as (batch, filters).

        Only the winning window has a gradient. So find it without autograd, and score just that window with it.
        """
        windows = x.unfold(1, self.margin + 1, 1).flatten(2)  # (batch, positions, embedding * kernel)
        filters = self.conv.weight.flatten(1)  # (filters, embedding * kernel)
        with torch.no_grad():
            scores = (windows @ filters.T).transpose(1, 2)[:, :, None]  # (batch, filters, 1, positions)
            best = F.adaptive_max_pool2d(scores, 1, return_indices=True)[1].flatten(1)  # argmax, but vectorised
        best = best + windows.shape[1] * torch.arange(len(x), device=x.device)[:, None]
        winners = F.embedding(best.T, windows.flatten(0, 1))  # (filters, batch, embedding * kernel)
        return (winners @ filters[:, :, None])[:, :, 0].T


class Paper(nn.Module):
    """The small network of Zhang, Zhao and LeCun (2015)."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.codes = spec.codes
        self.layers = nn.Sequential()
        channels = len(spec.characters)
        for width, pool in PAPER_CONVOLUTIONS:
            self.layers.extend(
                [nn.Conv1d(channels, spec.filters, width), *[nn.MaxPool1d(pool)] * (pool > 1), nn.ReLU()]
            )
            channels = spec.filters
        self.layers.append(nn.Flatten())
        for features in (spec.paper_features, PAPER_HIDDEN):
            self.layers.extend([nn.Linear(features, PAPER_HIDDEN), nn.ReLU(), nn.Dropout(spec.dropout)])
        self.out = nn.Linear(PAPER_HIDDEN, len(spec.classes))
        for layer in self.layers:
            if isinstance(layer, nn.Conv1d | nn.Linear):
                nn.init.normal_(layer.weight, std=spec.paper_init)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def forward(self, codes: Tensor) -> Tensor:  # (batch, length)
        # Padding and unknown characters are all zeros, as in the paper.
        characters = torch.arange(FIRST_CHARACTER, self.codes, device=codes.device)
        one_hot = (codes[:, None, :] == characters[:, None]).float()  # (batch, characters, length)
        return self.out(self.layers(one_hot))


class TextDataset(Examples, Dataset):
    pass


def collate_tensors(examples: list[tuple[np.ndarray, int]], length: int | None) -> list[Tensor]:
    return [torch.from_numpy(array) for array in collate(examples, length)]


def build(spec: Spec, device: str) -> nn.Module:
    return (Paper(spec) if spec.name == Network.paper else Compact(spec)).to(device)


def fit(run: Run, data: Data) -> None:
    config, split = run.config, data.split
    support.seed(config.seed)
    net = build(data.spec, config.device)
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=config.train.weight_decay)
    state, shared = support.TorchState(net, optimizer), support.distributed(net, run)
    held = run.validation_rows(split)

    for epoch in run.epochs(state):
        loader = DataLoader(
            TextDataset(data, config, epoch),
            batch_sampler=run.batches(split.train, epoch, data.codes.lengths),
            collate_fn=partial(collate_tensors, length=data.spec.fixed_length),
            **support.loader_options(config),
        )
        loss_sum = torch.zeros((), device=config.device)
        for step, (codes, labels) in support.steps(run, loader):
            support.set_learning_rate(optimizer, config.train.lr * warm_up_and_decay(step.progress))
            with support.autocast(config):
                loss = F.cross_entropy(shared(codes), labels, reduction="sum") * step.counts
            optimizer.zero_grad()
            (loss / step.rows).backward()
            optimizer.step()
            loss_sum += loss.detach()

        logits = data.logits(partial(support.infer, net), held, config.train.batch_size)
        run.end_epoch(state, loss_sum.item(), class_validation(logits, split.labels[held]))


def load(spec: Spec, weights: Arrays, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a batch of codes to its logits."""
    net = build(spec, device)
    support.set_weights(net, weights)
    return partial(support.infer, net)
