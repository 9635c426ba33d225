"""MXNet's devices and seeds, inference, and weights as plain arrays. Import MXNet from here, since it needs repairs."""

import os
import warnings
from collections.abc import Callable

import numpy as np

from .checkpoint import Weights, require_same_shapes

os.environ.setdefault("MXNET_SUBGRAPH_VERBOSE", "0")
os.environ.setdefault("MXNET_CUDA_ALLOW_TENSOR_CORE", "0")  # scores are true fp32
vars(np).setdefault("bool", bool)  # MXNet reads this alias, which NumPy 1.24 removed
with warnings.catch_warnings(action="ignore"):
    import mxnet as mx
    from mxnet import autograd, gluon, nd  # noqa: F401 (for the recipes)
    from mxnet.gluon import nn  # noqa: F401

# Saved weights have torch's names, whichever backend wrote them.
TORCH_NAMES = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_var": "running_var"}


def why_no_gpu() -> str:
    """Empty if MXNet can drive one."""
    if not mx.runtime.Features().is_enabled("CUDA"):
        return "this MXNet is built without CUDA"
    try:
        (nd.ones(1, ctx=mx.gpu()) + 1).wait_to_read()
    except mx.MXNetError as error:
        return f"MXNet cannot drive a GPU ({str(error).strip().splitlines()[-1]})"
    return ""


def context(device: str) -> mx.Context:
    return mx.gpu() if device == "cuda" else mx.cpu()


def seed(value: int) -> None:
    nd.waitall()
    mx.random.seed(value)


def on_device(build: Callable[[], gluon.Block], device: str) -> gluon.Block:
    with context(device):  # the default for `initialize`
        return build()


def infer(net: gluon.Block, batch: np.ndarray) -> np.ndarray:
    """Outside autograd.record(), there is no dropout."""
    ctx = next(iter(net.collect_params().values())).list_ctx()[0]
    return net(to_device(batch, ctx)).asnumpy()


def to_device(array: np.ndarray, ctx: mx.Context) -> nd.NDArray:
    return nd.array(array, ctx, array.dtype)  # without the dtype, it would silently be float32


def named_parameters(net: gluon.Block) -> dict[str, gluon.Parameter]:
    """By attribute path, as in torch, and not by Gluon's prefixes, which count the blocks made so far."""
    paths = ((name.rpartition("."), parameter) for name, parameter in net._collect_params_with_prefix().items())
    return {block + dot + TORCH_NAMES.get(name, name): parameter for (block, dot, name), parameter in paths}


def get_weights(net: gluon.Block) -> Weights:
    return {name: parameter.data().asnumpy() for name, parameter in named_parameters(net).items()}


def set_weights(net: gluon.Block, weights: Weights) -> None:
    parameters = named_parameters(net)
    require_same_shapes(weights, {name: parameter.shape for name, parameter in parameters.items()})
    for name, parameter in parameters.items():
        parameter.set_data(to_device(weights[name], mx.cpu()))
