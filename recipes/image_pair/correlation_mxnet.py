"""model.name=correlation, as an MXNet symbol. correlation_torch.py is its twin."""

import math

from trainbook.common.training.mxnet_backend import mx

from .correlation import SHARPNESS, head_layers
from .data import EPSILON, PairSpec
from .layers_mxnet import convolve, normalise


def correlation_network(spec: PairSpec, outputs: int) -> mx.sym.Symbol:
    """One encoder sees each image. The head sees both results, and how well they match at small shifts."""
    images = mx.sym.var("data").reshape((-1, 3, 0, 0))  # from (batch, 6, height, width); 0 keeps a size
    x = convolve(images, "first", spec.features, kernel=5, stride=2).relu()
    both = convolve(x, "second", spec.features, kernel=3, stride=2).reshape((-1, 2 * spec.features, 0, 0))
    # Features of unit length, so that a match is a cosine, whatever the contrast.
    left, right = (mx.sym.L2Normalization(half, eps=EPSILON, mode="channel") for half in both.split(num_outputs=2))
    cosines = correlate(left, right, spec)  # (batch, shifts, height / 4, width / 4)
    # Which shift wins says how the place moved, and that carries over to things that look different.
    winners = (SHARPNESS * cosines).softmax(axis=1)
    x = normalise(mx.sym.concat(winners, cosines.mean(axis=1, keepdims=True), both.relu()), "mix")
    for index, (_, channels, stride) in enumerate(head_layers(spec)):
        x = convolve(x, f"head.{index}", channels, kernel=3, stride=stride).relu()
    return mx.sym.FullyConnected(x.mean(axis=(2, 3)), num_hidden=outputs, name="out")  # (batch, outputs)


def correlate(left: mx.sym.Symbol, right: mx.sym.Symbol, spec: PairSpec) -> mx.sym.Symbol:
    """What mx.sym.Correlation sums, in operators whose gradients are faster. They work best with the batch last."""
    height = math.ceil(spec.height / 4)
    width = math.ceil(spec.width / 4)
    shifts = range(2 * spec.reach + 1)
    right = right.pad(mode="constant", pad_width=(0,) * 4 + (spec.reach,) * 4)
    left = left.transpose((1, 2, 3, 0))
    right = right.transpose((1, 2, 3, 0))
    rows = [right.slice_axis(1, y, y + height) for y in shifts]
    ones = mx.sym.ones((1, spec.features))  # a product with these is a sum over the features
    matches = [mx.sym.dot(ones, left * row.slice_axis(2, x, x + width)) for row in rows for x in shifts]
    return mx.sym.concat(*matches, dim=0).transpose((3, 0, 1, 2))
