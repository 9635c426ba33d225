"""What the two backends' forms of model.name=correlation share."""

import math

from .data import PairSpec

SHARPNESS = 10.0  # multiplies cosines before their softmax


def head_layers(spec: PairSpec) -> list[tuple[int, int, int]]:
    """Each convolution after the comparison, as (channels in, channels out, stride), down to 4x4 or less."""
    layers = [((2 * spec.reach + 1) ** 2 + 1 + 2 * spec.features, 2 * spec.features, 1)]
    side = math.ceil(max(spec.height, spec.width) / 4)
    wide = 4 * spec.features
    while side > 4:
        layers += [(layers[-1][1], wide, 2), (wide, wide, 1)]
        side = math.ceil(side / 2)
    return layers
