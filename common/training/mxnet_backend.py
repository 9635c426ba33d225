"""MXNet's devices and seeds, inference, and weights as plain arrays. Import MXNet from here, since it needs repairs."""

import logging
import os
import re
import signal
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

import numpy as np

from .checkpoint import Weights, require_same_shapes

os.environ.setdefault("MXNET_SUBGRAPH_VERBOSE", "0")
vars(np).setdefault("bool", bool)  # MXNet reads this alias, which NumPy 1.24 removed
with warnings.catch_warnings(action="ignore"):
    import mxnet as mx
    from mxnet import autograd, gluon, nd  # noqa: F401 (for the recipes)
    from mxnet.gluon import nn  # noqa: F401

# Gluon ends its forked loader workers with SIGTERM. One that inherits a Python handler may miss it, and hang the run.
os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))

# Saved weights have torch's names, whichever backend wrote them.
TORCH_NAMES = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_var": "running_var"}

# A logger for a Module, which would install a root log handler, and complain of being set up before `fit`.
SILENT = logging.Logger("silent", logging.CRITICAL)
warnings.filterwarnings("ignore", "Parameters already initialized|Optimizer created manually")

Network: TypeAlias = gluon.Block | mx.mod.Module  # a Module is bound, on one device


class ModuleBlock(gluon.HybridBlock):
    """A block that is trained as a Module. Its weights are saved under the Module's names, so either loads them."""


def why_no_gpu(device: str) -> str:
    """Empty if MXNet can drive it."""
    if device != "cuda":
        return f"MXNet does not support device={device}"
    if not mx.runtime.Features().is_enabled("CUDA"):
        return "this MXNet is built without CUDA"
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # before its first use of the GPU, so that scores are true fp32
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


def keeping_random_state() -> AbstractContextManager[None]:
    return nullcontext()  # MXNet cannot save its generator


def on_device(build: Callable[[], Network], device: str) -> Network:
    with context(device):  # the default for `initialize`
        return build()


def infer(net: Network, batch: np.ndarray) -> np.ndarray:
    """Outside autograd.record(), there is no dropout."""
    if isinstance(net, mx.mod.Module):
        net.forward(mx.io.DataBatch([to_device(batch, mx.cpu())]), is_train=False)
        return net.get_outputs()[0].asnumpy()
    ctx = next(iter(net.collect_params().values())).list_ctx()[0]
    return net(to_device(batch, ctx)).asnumpy()


def to_device(array: np.ndarray, ctx: mx.Context) -> nd.NDArray:
    return nd.array(array, ctx, array.dtype)  # without the dtype, it would silently be float32


def named_parameters(net: gluon.Block) -> dict[str, gluon.Parameter]:
    """By attribute path, as in torch, and not by Gluon's prefixes, which count the blocks made so far."""
    if isinstance(net, ModuleBlock):
        parameters = net.collect_params()
        used = net(mx.sym.var("data")).list_inputs()
        return {_saved_name(name): parameters[name] for name in used if name in parameters}
    paths = ((name.rpartition("."), parameter) for name, parameter in net._collect_params_with_prefix().items())
    return {block + dot + TORCH_NAMES.get(name, name): parameter for (block, dot, name), parameter in paths}


def get_weights(net: Network) -> Weights:
    if isinstance(net, mx.mod.Module):
        trained, auxiliary = net.get_params()  # the auxiliary arrays are BatchNorm's statistics
        return {_saved_name(name): array.asnumpy() for name, array in (trained | auxiliary).items()}
    return {name: parameter.data().asnumpy() for name, parameter in named_parameters(net).items()}


def set_weights(net: Network, weights: Weights) -> None:
    if isinstance(net, mx.mod.Module):
        _set_module_weights(net, weights)
        return
    parameters = named_parameters(net)
    require_same_shapes(weights, {name: parameter.shape for name, parameter in parameters.items()})
    for name, parameter in parameters.items():
        parameter.set_data(to_device(weights[name], mx.cpu()))


def _set_module_weights(module: mx.mod.Module, weights: Weights) -> None:
    if not module.for_training:  # it fuses its layers at the first batch, and would go on using some of the old weights
        module.bind(module.data_shapes, for_training=False, force_rebind=True)
    shapes = {name: array.shape for name, array in (module._arg_params | module._aux_params).items()}
    require_same_shapes(weights, {_saved_name(name): shape for name, shape in shapes.items()})
    arrays = {name: to_device(weights[_saved_name(name)], mx.cpu()) for name in shapes}
    module.set_params(arrays, arrays, allow_extra=True)  # it takes the trained and the auxiliary ones by name


def _saved_name(name: str) -> str:
    """From a symbol's name for an array, such as `norm_gamma`, to torch's, `norm.weight`."""
    ending = r"_(weight|bias|gamma|beta|moving_mean|moving_var)$"
    return re.sub(ending, lambda match: "." + TORCH_NAMES.get(match[1], match[1]), name)
