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
from .spec import PAPER_HIDDEN, PAPER_LAYERS, VOTE_SCALE, Spec


class Compact(nn.Module):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text.

    There are too few filters for rare names and words, so every run also votes for the classes, through a hash.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.margin = spec.kernel - 1
        self.embed = nn.Embedding(spec.codes, spec.embedding)
        self.conv = nn.Conv1d(spec.embedding, spec.filters, spec.kernel, bias=False)
        self.norm = nn.LayerNorm(spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Linear(spec.filters, len(spec.classes))
        self.votes = nn.Embedding(spec.buckets, len(spec.classes))
        self.factors = nn.Buffer(torch.tensor(spec.hash_factors), persistent=False)
        nn.init.normal_(self.embed.weight, std=0.05)
        nn.init.zeros_(self.votes.weight)

    def forward(self, codes: Tensor) -> Tensor:  # (batch, time)
        # Padding is masked to zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        vectors = self.embed.weight * (torch.arange(len(self.embed.weight), device=codes.device) != PADDING)[:, None]
        codes = F.pad(codes, (self.margin, self.margin), value=PADDING)
        features = self.best_match(codes, vectors).relu()
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        return self.out(self.dropout(self.norm(features).relu())) + self.vote(codes)

    def vote(self, codes: Tensor) -> Tensor:
        """(batch, classes). A run of padding alone hashes to 0, which has no vote."""
        windows = codes.unfold(1, self.margin + 1, 1)[..., None]  # (batch, positions, kernel, 1)
        buckets = (windows * self.factors).sum(2).flatten(1) % len(self.votes.weight)
        total = (self.votes(buckets) * (buckets != 0)[..., None]).sum(1)
        return VOTE_SCALE * total / (codes != PADDING).sum(1, keepdim=True).clamp(min=1).sqrt()

    def best_match(self, codes: Tensor, vectors: Tensor) -> Tensor:
        """The convolution's maximum over time, as (batch, filters).

        There are few characters, so the convolution is a sum of look-ups, of what each adds at each place in a window.
        And only the winning window has a gradient. So find it without autograd, and score just that window with it.
        """
        filters, _, kernel = self.conv.weight.shape
        table = (vectors @ self.conv.weight.permute(1, 2, 0).flatten(1)).view(-1, filters)  # (codes * kernel, filters)
        windows = codes.unfold(1, kernel, 1) * kernel + torch.arange(kernel, device=codes.device)  # rows of the table
        with torch.no_grad():
            scores = F.embedding_bag(windows.flatten(0, 1), table.detach(), mode="sum")
            scores = scores.view(len(codes), 1, -1, filters).permute(0, 3, 1, 2)  # (batch, filters, 1, positions)
            best = F.adaptive_max_pool2d(scores, 1, return_indices=True)[1]  # argmax, but vectorised
        winners = windows.transpose(1, 2).gather(2, best.view(-1, 1, filters).expand(-1, kernel, -1))
        return table.float().gather(0, winners.flatten(0, 1)).view(-1, kernel, filters).sum(1)


class Paper(nn.Module):
    """The small network of Zhang, Zhao and LeCun (2015)."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        channels = [len(spec.characters), *[spec.filters] * 5]
        self.convs = nn.ModuleList(
            nn.Conv1d(before, spec.filters, width) for before, (width, _) in zip(channels, PAPER_LAYERS, strict=True)
        )
        self.dense = nn.ModuleList(nn.Linear(before, PAPER_HIDDEN) for before in (spec.paper_features, PAPER_HIDDEN))
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Linear(PAPER_HIDDEN, len(spec.classes))
        for name, parameter in [*self.convs.named_parameters(), *self.dense.named_parameters()]:
            nn.init.normal_(parameter, std=spec.paper_init if name.endswith("weight") else 0)

    def forward(self, codes: Tensor) -> Tensor:  # (batch, time), up to the full length
        # Every layer is constant over the padding. So carry one position of it, and repeat that where more is needed.
        lengths = self.spec.paper_lengths(codes.shape[1])
        codes = F.pad(codes, (0, lengths[0] - codes.shape[1]), value=PADDING)
        # Padding and unknown characters are all zeros, as in the paper.
        characters = torch.arange(FIRST_CHARACTER, self.spec.codes, device=codes.device)
        x = (codes[:, :, None] == characters).float()  # (batch, time, channels)
        for conv, (_, pool), length in zip(self.convs, PAPER_LAYERS, lengths[1:], strict=True):
            # As an image of one row with its channels last, for which the kernels are fastest.
            x = F.conv2d(x[:, None].permute(0, 3, 1, 2), conv.weight[:, :, None], conv.bias)  # type: ignore
            x = (F.max_pool2d(x, (1, pool)) if pool > 1 else x).relu().permute(0, 2, 3, 1).flatten(1, 2)
            if length > x.shape[1]:
                x = torch.cat([x, x[:, -1:].expand(-1, length - x.shape[1], -1)], 1)
        x = x.transpose(1, 2).flatten(1)
        for dense in self.dense:
            x = self.dropout(dense(x).relu())
        return self.out(x)


class TextDataset(Examples, Dataset):
    pass


def collate_tensors(examples: list[tuple[np.ndarray, int]], length: int) -> list[Tensor]:
    return [torch.from_numpy(array) for array in collate(examples, length)]


def build(spec: Spec, device: str) -> nn.Module:
    return (Paper(spec) if spec.name == Network.paper else Compact(spec)).to(device)


def fit(run: Run, data: Data) -> None:
    config, split = run.config, data.split
    support.seed(config.seed)
    net = build(data.spec, config.device)
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=config.train.weight_decay, fused=True)
    state, shared = support.TorchState(net, optimizer), support.distributed(net, run)
    held = run.validation_rows(split)

    for epoch in run.epochs(state):
        loader = DataLoader(
            TextDataset(data, config, epoch),
            batch_sampler=run.batches(split.train, epoch, data.codes.lengths),
            collate_fn=partial(collate_tensors, length=data.spec.length),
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
