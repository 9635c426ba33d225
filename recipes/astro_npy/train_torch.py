"""The networks, the training loop and inference, in PyTorch."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision.datasets import DatasetFolder
from torchvision.models import resnet18

from trainbook.common.backends import torch_support as support
from trainbook.common.console import listing, say
from trainbook.common.data.image.images import rotated
from trainbook.common.errors import require
from trainbook.common.tasks.classification import logits_in_batches
from trainbook.common.tasks.scores import class_validation
from trainbook.common.training.checkpoint import Weights, load_arrays
from trainbook.common.training.run import Run, Validation, warm_up_and_decay

from .config import Config, Network
from .cutouts import EXTENSIONS
from .data import Data
from .spec import Spec


def small(spec: Spec) -> nn.Module:
    """A strided convolution, then two at each halved size, down to 4 or less."""

    def convolve(before: int, after: int, kernel: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after), nn.ReLU()]

    layers, channels = convolve(spec.reading.bands, spec.channels, 5, 2), spec.channels
    for _ in range(max(math.ceil(math.log2(max(spec.reading.height, spec.reading.width) / 8)), 1)):
        wider = min(2 * channels, 4 * spec.channels)
        layers += convolve(channels, wider, 3, 2) + convolve(wider, wider, 3, 1)
        channels = wider
    # The maximum, since a source is a small part of its cutout, and a mean would be mostly sky.
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(channels, len(spec.classes)))


def lenet(spec: Spec) -> nn.Module:
    """The tutorial's network. Its first dense layer's width follows from the cutouts' size, and is not 400."""
    features = 16 * math.ceil(spec.reading.height / 4) * math.ceil(spec.reading.width / 4)
    return nn.Sequential(
        *(nn.Conv2d(spec.reading.bands, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
        *(nn.Conv2d(6, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True), nn.Flatten()),
        *(nn.Linear(features, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, len(spec.classes))),
    )


def resnet(spec: Spec) -> nn.Module:
    net = resnet18(num_classes=len(spec.classes))
    net.conv1 = nn.Conv2d(spec.reading.bands, 64, 7, 2, 3, bias=False)
    return net


def pretrained_weights(file: str, spec: Spec) -> Weights:
    """The colour filters are summed and shared among the bands, so equal bands look like a grey photograph."""
    require(Path(file).is_file(), f"model.pretrained names {file}, which is not a file.")
    saved, fresh = load_arrays(Path(file))[0], support.get_weights(resnet(spec))
    if "conv1.weight" in saved:
        grey = saved["conv1.weight"].sum(axis=1, keepdims=True)
        saved["conv1.weight"] = grey.repeat(spec.reading.bands, axis=1) / spec.reading.bands
    kept = [name for name in fresh if not name.startswith("fc.")]
    wrong = [name for name in kept if name not in saved or saved[name].shape != fresh[name].shape]
    require(not wrong, f"{file} does not hold a ResNet-18 with torchvision's names: {listing(wrong, 3)} do not fit.")
    return fresh | {name: saved[name] for name in kept}


NETWORKS = {Network.small: small, Network.lenet: lenet, Network.resnet18: resnet}


def build(spec: Spec, device: str) -> nn.Module:
    return support.channels_last(NETWORKS[Network(spec.name)](spec).to(device))


class CutoutFolder(DatasetFolder):
    """One epoch's view of all the files, whose classes were numbered once and whose pixels are in the cache."""

    def __init__(self, data: Data, config: Config, epoch: int) -> None:
        self.data = data
        super().__init__(data.files.paths[0].parent, self.from_cache, EXTENSIONS)
        rng, count = np.random.default_rng([config.seed, epoch, 1]), len(self)  # drawn here, so workers change nothing
        angles, flipped = rng.uniform(0, 360, count), rng.integers(2, size=count)
        self.angles = angles if data.spec.reading.rotate else np.zeros_like(angles)
        self.flipped = flipped if data.spec.reading.flip else np.zeros_like(flipped)

    def find_classes(self, directory: Any) -> tuple[list[str], dict[str, int]]:
        classes = self.data.split.classes  # by default, each root would number the folders that it happens to have
        return classes, {name: number for number, name in enumerate(classes)}

    def make_dataset(self, *_: Any, **__: Any) -> list[tuple[int, int]]:
        return list(enumerate(self.data.split.labels.tolist()))

    def from_cache(self, row: int) -> Tensor:
        cutout = torch.tensor(self.data.pixels[row]).float()  # NumPy converts float16 ten times slower
        cutout = cutout.flip(2) if self.flipped[row] else cutout
        return torch.from_numpy(rotated(cutout.numpy(), self.angles[row]))  # corners take the background, 0


def fit(run: Run, data: Data) -> None:
    config, split = run.config, data.split
    support.seed(config.seed)
    net = build(data.spec, config.device)
    if config.model.pretrained and not run.checkpoint.history:
        support.set_weights(net, pretrained_weights(config.model.pretrained, data.spec))
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=config.train.weight_decay, fused=True)
    state, shared = support.TorchState(net, optimizer), support.distributed(net, run)
    held = run.validation_rows(split)
    if config.train.batch_size < 2 * run.team.size:
        say(
            "A step with one row in a process leaves BatchNorm's statistics as they are. Use a larger train.batch_size."
        )
    counts = np.bincount(split.labels[split.train])
    weights = (
        torch.tensor(counts.mean() / counts, dtype=torch.float32, device=config.device)
        if config.train.balance
        else None
    )

    for epoch in run.epochs(state):
        loader: DataLoader = DataLoader(
            CutoutFolder(data, config, epoch),
            batch_sampler=run.batches(split.train, epoch),
            **support.loader_options(config),
        )
        loss_sum = torch.zeros((), device=config.device)
        for step, (cutouts, labels) in support.steps(run, loader):
            net.train(len(labels) > 1)  # one row has no statistics of its own, so BatchNorm uses its running ones
            support.set_learning_rate(optimizer, config.train.lr * warm_up_and_decay(step.progress))
            with support.autocast(config):
                loss = F.cross_entropy(shared(cutouts), labels, weights, reduction="sum") * step.counts
            optimizer.zero_grad()
            (loss / step.rows).backward()
            optimizer.step()
            loss_sum += loss.detach()

        cutouts_held = (data.pixels[row] for row in held)
        logits = logits_in_batches(partial(infer, net, data.spec), cutouts_held, len(counts), config.train.batch_size)
        run.end_epoch(state, loss_sum.item(), validate(logits, split.labels[held], data.spec, config.train.balance))


def validate(logits: np.ndarray, truth: np.ndarray, spec: Spec, balanced: bool) -> Validation | None:
    """The score is that of the predictions. The loss, which picks the epoch, is the one that training minimises."""
    as_predicted = class_validation(logits, truth, balanced)
    as_trained = class_validation(logits - spec.logit_offsets(), truth, balanced)
    if as_predicted is None or as_trained is None:
        return None
    return as_predicted._replace(loss=as_trained.loss, by_loss=True)


def infer(net: nn.Module, spec: Spec, cutouts: np.ndarray) -> np.ndarray:
    logits = np.mean([support.infer(net, view.copy()) for view in spec.reading.views(cutouts)], axis=0)
    return logits + spec.logit_offsets()


def load(spec: Spec, weights: Weights, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a batch of cutouts to its logits."""
    net = build(spec, device)
    support.set_weights(net, weights)
    return partial(infer, net, spec)
