"""The network, as an MXNet symbol. model_torch.py is its twin."""

import math

from trainbook.common.training.mxnet_backend import SILENT, mx

from .data import EPSILON, SHARPNESS, PairSpec


def build(spec: PairSpec, outputs: int) -> mx.mod.Module:
    """A Module that predicts. Training adds a loss to its symbol."""
    module = mx.mod.Module(network(spec, outputs), label_names=None, context=mx.current_context(), logger=SILENT)
    module.bind([("data", (1, 6, spec.height, spec.width))], for_training=False)
    module.init_params(mx.init.Xavier(factor_type="in", magnitude=1))  # torch's default
    return module


def network(spec: PairSpec, outputs: int) -> mx.sym.Symbol:
    """One encoder sees each image. The head sees both results, and how well they match at small shifts."""
    images = mx.sym.var("data").reshape((-1, 3, 0, 0))  # from (batch, 6, height, width); 0 keeps a size
    x = convolve(images, "first", spec.features, 5, 2).relu()
    both = convolve(x, "second", spec.features, 3, 2).reshape((-1, 2 * spec.features, 0, 0))
    # Features of unit length, so that a match is a cosine, whatever the contrast.
    left, right = (mx.sym.L2Normalization(half, eps=EPSILON, mode="channel") for half in both.split(num_outputs=2))
    cosines = correlate(left, right, spec)  # (batch, shifts, height / 4, width / 4)
    # Which shift wins says how the place moved, and that carries over to things that look different.
    winners = (SHARPNESS * cosines).softmax(axis=1)
    x = normalise(mx.sym.concat(winners, cosines.mean(axis=1, keepdims=True), both.relu()), "mix")
    for index, (_, channels, stride) in enumerate(spec.head_layers()):
        x = convolve(x, f"head.{index}", channels, 3, stride).relu()
    return mx.sym.FullyConnected(x.mean(axis=(2, 3)), num_hidden=outputs, name="out")  # (batch, outputs)


def normalise(x: mx.sym.Symbol, name: str) -> mx.sym.Symbol:
    return mx.sym.BatchNorm(x, eps=EPSILON, fix_gamma=False, name=name)  # by default, a symbol's scale never trains


def convolve(x: mx.sym.Symbol, name: str, channels: int, kernel: int, stride: int) -> mx.sym.Symbol:
    window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
    x = mx.sym.Convolution(x, num_filter=channels, no_bias=True, name=f"{name}.conv", **window)
    return normalise(x, f"{name}.norm")


def correlate(left: mx.sym.Symbol, right: mx.sym.Symbol, spec: PairSpec) -> mx.sym.Symbol:
    """What mx.sym.Correlation sums, in operators whose gradients are faster. They work best with the batch last."""
    height, width, shifts = math.ceil(spec.height / 4), math.ceil(spec.width / 4), range(2 * spec.reach + 1)
    right = right.pad(mode="constant", pad_width=(0,) * 4 + (spec.reach,) * 4)
    left, right = left.transpose((1, 2, 3, 0)), right.transpose((1, 2, 3, 0))
    rows = [right.slice_axis(1, y, y + height) for y in shifts]
    ones = mx.sym.ones((1, spec.features))  # a product with these is a sum over the features
    matches = [mx.sym.dot(ones, left * row.slice_axis(2, x, x + width)) for row in rows for x in shifts]
    return mx.sym.concat(*matches, dim=0).transpose((3, 0, 1, 2))
