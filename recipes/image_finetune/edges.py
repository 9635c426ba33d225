"""The size at which a network sees all of an image. Patches and unpadded strides drop whatever they do not divide."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

from trainbook.common.console import say

from .backbone import Backbone

LARGEST_STRIDE = 64  # of a whole network, so that one of this many sides in a row fits it


def uncropped_size(size: list[int], backbone: Backbone) -> list[int]:
    """The height and width, each rounded up until the network drops no edge."""
    rounded = [_uncropped_side(side, backbone) for side in size]
    if rounded != size:
        say(f"{backbone.architecture} cannot use all of {size[0]}x{size[1]}, so it gets {rounded[0]}x{rounded[1]}.")
    return rounded


def _uncropped_side(side: int, backbone: Backbone) -> int:
    """If no side suits the network, this one stays, and building the network reports any error."""
    for larger in range(side, side + LARGEST_STRIDE):
        try:
            with torch.device("meta"), torch.no_grad():  # shapes alone, without memory or arithmetic
                network = backbone.create([larger, larger]).eval()
                for layer in network.modules():
                    if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d):
                        layer.register_forward_hook(_require_last_column)
                network(torch.zeros(1, 3, larger, larger))
        except (AssertionError, RuntimeError):
            continue
        return larger
    return side


def _require_last_column(layer: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    kernel, stride, padding = (_pair(value)[1] for value in (layer.kernel_size, layer.stride, layer.padding))
    # A kernel that is narrower than its stride is a shortcut, beside a branch that sees every column.
    if 1 < stride <= kernel:
        span = _pair(getattr(layer, "dilation", 1))[1] * (kernel - 1) + 1
        if (output.shape[-1] - 1) * stride + span - padding < inputs[0].shape[-1]:
            raise RuntimeError("The layer's last window ends before its input does.")
