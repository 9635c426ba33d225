"""The networks, in PyTorch. Each takes (batch, bands, height, width), and gives (batch, outputs)."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.models import resnet18

from trainbook.common.data.dataset import Data
from trainbook.common.errors import require
from trainbook.common.training.checkpoint import load_arrays

from .config import Network
from .data import CutoutSpec


def build(spec: CutoutSpec, outputs: int) -> nn.Module:
    """The network that model.name chose. Training, prediction and export all take it from here."""
    model = NETWORKS[Network(spec.name)](spec, outputs)
    return model.to(memory_format=torch.channels_last)  # the layout with the fastest kernels


def small(spec: CutoutSpec, outputs: int) -> nn.Module:
    """A strided convolution, then two at each halved size, down to 4 or less."""

    def convolve(before: int, after: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
        return [nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after), nn.ReLU()]

    channels = spec.channels
    layers = convolve(spec.reading.bands, channels, kernel=5, stride=2)
    for _ in range(max(math.ceil(math.log2(max(spec.reading.height, spec.reading.width) / 8)), 1)):
        wider = min(2 * channels, 4 * spec.channels)
        layers += convolve(channels, wider, stride=2) + convolve(wider, wider)
        channels = wider
    # The maximum, since a source is a small part of its cutout, and a mean would be mostly sky.
    return nn.Sequential(*layers, GlobalMax(), nn.Flatten(), nn.Linear(channels, outputs))


def lenet(spec: CutoutSpec, outputs: int) -> nn.Module:
    """The tutorial's network. Its first dense layer's width follows from the cutouts' size, and is not 400."""
    features = 16 * math.ceil(spec.reading.height / 4) * math.ceil(spec.reading.width / 4)
    return nn.Sequential(
        *(nn.Conv2d(spec.reading.bands, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
        *(nn.Conv2d(6, 16, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True), nn.Flatten()),
        *(nn.Linear(features, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, outputs)),
    )


def resnet(spec: CutoutSpec, outputs: int) -> nn.Module:
    net = resnet18(num_classes=outputs)
    net.conv1 = nn.Conv2d(spec.reading.bands, 64, kernel_size=7, stride=2, padding=3, bias=False)
    net.avgpool = GlobalMean()
    return net


class GlobalMax(nn.Module):
    """Each channel's maximum. Unlike adaptive pooling, this and GlobalMean are deterministic on a GPU, and export."""

    def forward(self, x: Tensor) -> Tensor:
        return x.amax((2, 3), keepdim=True)


class GlobalMean(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3), keepdim=True)


NETWORKS = {Network.small: small, Network.lenet: lenet, Network.resnet18: resnet}


def load_pretrained(model: nn.Module, data: Data) -> None:
    """Give all layers but the last the weights in model.pretrained, if it is set."""
    file = data.config.model.pretrained
    bands = data.spec.reading.bands
    if file is None:
        return
    require(Path(file).is_file(), f"model.pretrained names {file}, which is not a file.")
    saved = load_arrays(Path(file))[0]
    if "conv1.weight" in saved:  # the colour filters are summed, so that equal bands look like a grey photograph
        saved["conv1.weight"] = saved["conv1.weight"].sum(axis=1, keepdims=True).repeat(bands, axis=1) / bands
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    kept = [name for name in shapes if not name.startswith("fc.") and not name.endswith("num_batches_tracked")]
    for name in kept:
        fits = name in saved and saved[name].shape == shapes[name]
        require(fits, f"{file} does not hold a ResNet-18 with torchvision's names: {name} does not fit.")
    model.load_state_dict({name: torch.tensor(saved[name]) for name in kept}, strict=False)
