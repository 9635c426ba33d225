"""The network, as an MXNet symbol. model_torch.py is its twin."""

from trainbook.common.training.mxnet_backend import SILENT, mx

from .config import Network
from .correlation_mxnet import correlation_network
from .data import PairSpec
from .layers_mxnet import convolve
from .motion import PLANES
from .ridge import FEATURES, unfitted_ridge


def build(spec: PairSpec, outputs: int) -> mx.mod.Module:
    """A Module that predicts. Training adds a loss to its symbol."""
    symbol = (flow_network if spec.name == Network.flow else correlation_network)(spec, outputs)
    module = mx.mod.Module(symbol, label_names=None, context=mx.current_context(), logger=SILENT)
    module.bind([("data", (1, *spec.input_shape()))], for_training=False)
    module.init_params(mx.init.Xavier(factor_type="in", magnitude=1))  # torch's default
    return module


def flow_network(spec: PairSpec, outputs: int) -> mx.sym.Symbol:
    """One branch reads the motion in each direction, another reads the two images, and a small head joins them."""
    n = spec.features
    planes = mx.sym.var("data").reshape((-1, PLANES, 0, 0))  # each image and its motion become a row; 0 keeps a size

    x = with_coordinates(planes.slice_axis(1, 3, None), *spec.input_shape()[1:])
    for index, (channels, stride) in enumerate([(n, 2), (n, 2), (2 * n, 2), (2 * n, 1)]):
        x = convolve(x, f"motion.{index}", channels, kernel=3, stride=stride).relu()
    # A weighted mean over the places, since the flow means little where there is no texture or no match.
    trust = mx.sym.Convolution(x, num_filter=1, kernel=(1, 1), no_bias=True, name="trust")
    motion = mx.sym.broadcast_mul(x.reshape((0, 0, -1)), trust.reshape((0, 0, -1)).softmax(axis=2)).sum(axis=2)

    x = planes.slice_axis(1, 0, 3).reshape((-1, 6, 0, 0))
    for index, (channels, stride) in enumerate([(n // 2, 2), (n, spec.last_stride())]):
        x = convolve(x, f"appearance.{index}", channels, kernel=3, stride=stride).relu()

    x = mx.sym.concat(motion.reshape((-1, 4 * n)), x.mean(axis=(2, 3)))
    x = mx.sym.FullyConnected(x, num_hidden=4 * n, name="hidden").relu()
    x = mx.sym.FullyConnected(x, num_hidden=outputs, name="out")  # (batch, outputs)
    return x + ridge(planes.slice_axis(1, 3, 5), spec, outputs) if spec.has_ridge else x


def ridge(flow: mx.sym.Symbol, spec: PairSpec, outputs: int) -> mx.sym.Symbol:
    """The regression on the flow that ridge.py fits after the loop."""
    down, across, contrasts, scales, slopes, intercept, low, high = (
        mx.sym.var(f"ridge.{name}", shape=array.shape, init=mx.init.Constant(array))
        for name, array in unfitted_ridge(spec, outputs).items()
    )
    cells = mx.sym.dot(mx.sym.dot(flow, across.transpose()).swapaxes(2, 3), down.transpose()).swapaxes(2, 3)
    features = mx.sym.dot(cells.reshape((0, 0, -1)), contrasts).reshape((-1, FEATURES))
    x = mx.sym.broadcast_add(mx.sym.dot(mx.sym.broadcast_mul(features, scales).tanh(), slopes), intercept)
    return mx.sym.BlockGrad(mx.sym.broadcast_minimum(mx.sym.broadcast_maximum(x, low), high))


def with_coordinates(x: mx.sym.Symbol, height: int, width: int) -> mx.sym.Symbol:
    """Two more planes, from -2 to 2. A zoom or a turn is a flow that depends on the place."""
    across = ((mx.sym.arange(width) + 0.5) * 4 / width - 2).reshape((1, 1, 1, width))
    down = ((mx.sym.arange(height) + 0.5) * 4 / height - 2).reshape((1, 1, height, 1))
    return mx.sym.concat(x, *(mx.sym.broadcast_like(each, x.slice_axis(1, 0, 1)) for each in (across, down)))
