"""The network, in PyTorch. model_mxnet.py is its twin."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .config import Network
from .correlation_torch import CorrelationNetwork
from .data import PairSpec
from .layers_torch import Convolve
from .motion import PLANES
from .ridge import FEATURES, unfitted_ridge


def build(spec: PairSpec, outputs: int) -> nn.Module:
    """Training, prediction and export all take their network from here."""
    net = (FlowNetwork if spec.name == Network.flow else CorrelationNetwork)(spec, outputs)
    return net.to(memory_format=torch.channels_last)  # this layout has the fastest kernels


class FlowNetwork(nn.Module):
    """One branch reads the motion in each direction, another reads the two images, and a small head joins them."""

    def __init__(self, spec: PairSpec, outputs: int) -> None:
        super().__init__()
        n = spec.features
        self.motion = nn.ModuleList(
            [Convolve(6, n, 3, 2), Convolve(n, n, 3, 2), Convolve(n, 2 * n, 3, 2), Convolve(2 * n, 2 * n, 3, 1)]
        )
        self.trust = nn.Conv2d(2 * n, 1, 1, bias=False)
        self.appearance = nn.ModuleList([Convolve(6, n // 2, 3, 2), Convolve(n // 2, n, 3, spec.last_stride())])
        self.hidden = nn.Linear(5 * n, 4 * n)
        self.out = nn.Linear(4 * n, outputs)
        self.ridge = Ridge(spec, outputs) if spec.has_ridge else None

    def forward(self, pairs: Tensor) -> Tensor:  # (batch, 14, height, width)
        planes = pairs.reshape(-1, PLANES, *pairs.shape[2:])  # each image and its motion become a row

        x = with_coordinates(planes[:, 3:])
        for layer in self.motion:
            x = layer(x).relu()
        # A weighted mean over the places, since the flow means little where there is no texture or no match.
        motion = (x.flatten(2) * self.trust(x).flatten(2).softmax(2)).sum(2)

        x = planes[:, :3].reshape(-1, 6, *pairs.shape[2:])
        for layer in self.appearance:
            x = layer(x).relu()

        x = torch.cat([motion.reshape(-1, 2 * motion.shape[1]), x.mean((2, 3))], 1)
        x = self.out(self.hidden(x).relu())  # (batch, outputs)
        return x + self.ridge(planes[:, 3:5]) if self.ridge else x


class Ridge(nn.Module):
    """The regression on the flow that ridge.py fits after the loop."""

    def __init__(self, spec: PairSpec, outputs: int) -> None:
        super().__init__()
        for name, array in unfitted_ridge(spec, outputs).items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self: Any, flow: Tensor) -> Tensor:  # (2 * batch, 2, height, width)
        cells = (self.down @ flow @ self.across.T).flatten(2)
        features = ((cells @ self.contrasts).reshape(-1, FEATURES) * self.scales).tanh()
        return (features @ self.slopes + self.intercept).clamp(self.low, self.high)


def with_coordinates(x: Tensor) -> Tensor:
    """Two more planes, from -2 to 2. A zoom or a turn is a flow that depends on the place."""
    down, across = ((torch.arange(side, device=x.device) + 0.5) * 4 / side - 2 for side in x.shape[2:])
    return torch.cat([x, across.expand_as(x[:, :1]), down[:, None].expand_as(x[:, :1])], 1)


def for_onnx(network: nn.Module, spec: PairSpec, inputs: list[np.ndarray]) -> tuple[nn.Module, np.ndarray]:
    """The network to export, which standardises its input itself, and its batch for these inputs."""
    return nn.Sequential(Standardise(*spec.mean_and_std()), network), np.array(inputs)


class Standardise(nn.Module):
    def __init__(self, mean: np.ndarray, std: np.ndarray) -> None:
        super().__init__()
        self.mean = torch.tensor(mean)
        self.std = torch.tensor(std)

    def forward(self, planes: Tensor) -> Tensor:
        return (planes - self.mean) / self.std
