"""model.json: all that is needed, beside the weights, to build the network and to feed it."""

import math
from dataclasses import dataclass

EPSILON = 1e-5  # in BatchNorm, and under the root of a feature's length
SHARPNESS = 10.0  # multiplies cosines before their softmax


@dataclass(frozen=True)
class Spec:
    name: str
    height: int
    width: int
    features: int
    reach: int
    pixel_mean: float  # of the training images, where white is 1
    pixel_std: float
    target: str
    target_mean: float
    target_std: float
    symmetries: list[str]
    columns: list[str]  # the names of the path columns, in order; empty if the list had no header
    bits: int | None = None  # training's data.bits, which predict uses unless it is given another
    peaks: list[int] | None = None  # the training files' depth, as in bit_depths.py; None: predict does not check it

    def head_layers(self) -> list[tuple[int, int, int]]:
        """Each convolution after the comparison, as (channels in, channels out, stride), down to 4x4 or less."""
        layers = [((2 * self.reach + 1) ** 2 + 1 + 2 * self.features, 2 * self.features, 1)]
        side, wide = math.ceil(max(self.height, self.width) / 4), 4 * self.features
        while side > 4:
            layers += [(layers[-1][1], wide, 2), (wide, wide, 1)]
            side = math.ceil(side / 2)
        return layers
