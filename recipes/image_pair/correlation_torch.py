"""model.name=correlation, in PyTorch: a network that matches the two images itself, without optical flow."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .correlation import SHARPNESS, head_layers
from .data import EPSILON, PairSpec
from .layers_torch import Convolve


class CorrelationNetwork(nn.Module):
    """One encoder sees each image. The head sees both results, and how well they match at small shifts."""

    def __init__(self, spec: PairSpec, outputs: int) -> None:
        super().__init__()
        layers = head_layers(spec)
        self.reach = spec.reach
        self.first = Convolve(3, spec.features, kernel=5, stride=2)
        self.second = Convolve(spec.features, spec.features, kernel=3, stride=2)
        self.mix = nn.BatchNorm2d(layers[0][0], EPSILON)
        self.head = nn.ModuleList(Convolve(before, after, 3, stride) for before, after, stride in layers)
        self.out = nn.Linear(layers[-1][1], outputs)

    def forward(self, pairs: Tensor) -> Tensor:  # (batch, 6, height, width)
        x = self.second(self.first(pairs.reshape(-1, 3, *pairs.shape[2:])).relu())
        both = x.contiguous().view(-1, 2 * x.shape[1], *x.shape[2:])
        # Features of unit length, so that a match is a cosine, whatever the contrast.
        left, right = (half * (half.square().sum(1, keepdim=True) + EPSILON).rsqrt() for half in both.chunk(2, dim=1))
        right = F.pad(right, [self.reach] * 4)
        height, width = left.shape[2:]
        shifts = range(2 * self.reach + 1)
        matches = [(left * right[:, :, y : y + height, x : x + width]).sum(1) for y in shifts for x in shifts]
        cosines = torch.stack(matches, 1)  # (batch, shifts, height / 4, width / 4)
        # Which shift wins says how the place moved, and that carries over to things that look different.
        x = self.mix(torch.cat([(SHARPNESS * cosines).softmax(1), cosines.mean(1, keepdim=True), both.relu()], 1))
        x = x.contiguous(memory_format=torch.channels_last)
        for layer in self.head:
            x = layer(x).relu()
        return self.out(x.mean((2, 3)))  # (batch, outputs)
