"""Training in bfloat16, with a guard against the convolutions that it gets wrong on a CPU."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

CONVOLUTIONS = {getattr(torch, f"{kind}{axes}d") for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)}


class MixedPrecision(nn.Module):
    """Runs a network under autocast, and returns float32, so that the loss is computed in full precision."""

    def __init__(self, module: nn.Module, device: str) -> None:
        super().__init__()
        self.module = module
        self.device_type = str(device)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        guard = NarrowConvolutionsInFp32() if self.device_type == "cpu" else nullcontext()
        # A CUDA graph cannot hold autocast's cache of rounded weights.
        with torch.autocast(self.device_type, torch.bfloat16, cache_enabled=self.device_type == "cpu"), guard:
            outputs = self.module(*inputs, **options)
        return outputs.float() if isinstance(outputs, Tensor) else outputs


class NarrowConvolutionsInFp32(TorchFunctionMode):
    """On a CPU, a strided bf16 convolution whose output is one pixel wide gives garbage gradients, without an error.

    This sees every call, whatever the network, and runs those that may be so narrow in float32.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in CONVOLUTIONS:
            named = dict(zip(("input", "weight", "bias", "stride"), args, strict=False)) | kwargs
            kernel = named["weight"].shape[2:]
            stride = named.get("stride", 1)
            stride = max(stride) if isinstance(stride, tuple | list) else stride
            if stride > 1 and min(named["input"].shape[-len(kernel) :]) < max(kernel) + stride:
                with torch.autocast("cpu", enabled=False):
                    return function(*map(_in_fp32, args), **{name: _in_fp32(each) for name, each in kwargs.items()})
        return function(*args, **kwargs)


def _in_fp32(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) else value
