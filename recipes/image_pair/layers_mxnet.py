"""The layers that both networks use, in MXNet."""

from trainbook.common.training.mxnet_backend import mx

from .data import EPSILON


def normalise(x: mx.sym.Symbol, name: str) -> mx.sym.Symbol:
    return mx.sym.BatchNorm(x, eps=EPSILON, fix_gamma=False, name=name)  # by default, a symbol's scale never trains


def convolve(x: mx.sym.Symbol, name: str, channels: int, kernel: int, stride: int) -> mx.sym.Symbol:
    window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
    x = mx.sym.Convolution(x, num_filter=channels, no_bias=True, name=f"{name}.conv", **window)
    return normalise(x, f"{name}.norm")
