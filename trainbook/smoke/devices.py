"""Where training really ran, as the framework saw it; and which card and builds those were."""

import platform
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from ..common.config.settings import Backend, Device
from ..common.training.backends import framework

Seen = dict[str, set[str]]


@contextmanager
def watch_devices(backend: Backend) -> Iterator[Seen]:
    """The kinds of device that held the weights and the batches of each forward pass in training."""
    seen: Seen = {"weights": set(), "batches": set()}
    with (_watch_torch if backend == Backend.torch else _watch_mxnet)(seen):
        yield seen


def _watch_torch(seen: Seen) -> Any:
    import torch

    def look(layer: torch.nn.Module, inputs: tuple[Any, ...]) -> None:
        if torch.is_grad_enabled():
            seen["weights"] |= {weight.device.type for weight in layer.parameters(recurse=False)}
            seen["batches"] |= {each.device.type for each in inputs if torch.is_tensor(each)}

    return torch.nn.modules.module.register_module_forward_pre_hook(look)


@contextmanager
def _watch_mxnet(seen: Seen) -> Iterator[None]:
    from ..common.training.mxnet_backend import autograd, gluon, mx, nd

    call_block = gluon.Block.__call__
    call_module = mx.mod.Module.forward

    def note(part: str, arrays: Iterable[Any]) -> None:
        kinds = (array.context.device_type for array in arrays if isinstance(array, nd.NDArray))
        seen[part] |= {"cuda" if kind == "gpu" else kind for kind in kinds}

    def look_at_block(block: gluon.Block, *inputs: Any) -> Any:
        outputs = call_block(block, *inputs)
        if autograd.is_recording():
            note("weights", (array for each in block.collect_params().values() for array in each.list_data()))
            note("batches", inputs)
        return outputs

    def look_at_module(module: mx.mod.Module, batch: mx.io.DataBatch, is_train: bool | None = None) -> None:
        call_module(module, batch, is_train)
        if is_train:  # a Module copies each batch into arrays of its own, which are what it computes on
            note("weights", (array for copies in module._exec_group.param_arrays for array in copies))
            note("batches", (array for parts in module._exec_group.data_arrays for _, array in parts))

    with patch.object(gluon.Block, "__call__", look_at_block), patch.object(mx.mod.Module, "forward", look_at_module):
        yield


def describe_build(backend: Backend, device: Device) -> str:
    import numpy

    if backend == Backend.torch:
        import torch

        cuda = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
        parts = [f"{torch.__version__}, built with {cuda}"]
        if device == Device.cuda:
            parts += [f"cuDNN {torch.backends.cudnn.version()}", f"on {torch.cuda.get_device_name()}"]
    else:
        mx = framework(backend).mx
        features = [name for name in ("CUDA", "CUDNN", "MKLDNN") if mx.runtime.Features().is_enabled(name)]
        parts = [f"{mx.__version__}, built with {', '.join(features) or 'no CUDA'}"]
    parts += [f"NumPy {numpy.__version__}", f"Python {platform.python_version()}"]
    return "; ".join([*parts, _cards() if device == Device.cuda else f"{platform.machine()} CPU"])


def _cards() -> str:
    if not shutil.which("nvidia-smi"):
        return "driver unknown, since there is no nvidia-smi"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return "; ".join(dict.fromkeys(line.replace(", ", ", driver ") for line in lines))
