"""PyTorch's devices and seeds, inference, and weights as plain arrays. mxnet_backend.py has the same functions."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..config.settings import Device
from .backends import torch_defaults
from .checkpoint import Weights, require_same_shapes

CUDA_13_NEEDS = "This build is for CUDA 13, which needs driver 580 or later, and a card from Turing on."


def why_no_gpu(device: str) -> str:
    """Empty if torch can drive it. The cause, such as an old driver or card, may be in a warning and not the error."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            (torch.ones(1, device=device) + 1).item()  # a card may be visible, and too old for this build's kernels
        except (AssertionError, RuntimeError) as error:
            reasons = (" ".join(str(each).split()) for each in (*(warning.message for warning in caught), error))
            needs = f" {CUDA_13_NEEDS}" if device == Device.cuda and str(torch.version.cuda).startswith("13.") else ""
            return f"torch {torch.__version__} cannot drive a GPU ({' '.join(dict.fromkeys(reasons))}{needs})"
    return ""


def has_bf16(device: str) -> bool:
    """Whether the device has it in hardware. Emulated, it is slower than fp32."""
    if device == Device.cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == Device.cpu and torch.cpu._is_avx512_bf16_supported()


def seed(value: int) -> None:
    torch.manual_seed(value)


def keeping_random_state() -> AbstractContextManager[None]:
    """For building a network, whose first weights would otherwise be drawn from a caller's generator."""
    return torch.random.fork_rng([])


def on_device(build: Callable[[], nn.Module], device: str) -> nn.Module:
    return build().to(device)


def infer(model: nn.Module, *inputs: np.ndarray) -> np.ndarray:
    device = next(model.parameters()).device
    with torch_defaults(), evaluating(model), _true_fp32():
        return model(*(torch.as_tensor(each, device=device) for each in inputs)).cpu().numpy()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Without dropout or gradients. Afterwards each layer is in its own mode again, since a loop may freeze some."""
    modes = {layer: layer.training for layer in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, was_training in modes.items():
            layer.training = was_training


@contextmanager
def _true_fp32() -> Iterator[None]:
    """By default a GPU rounds a convolution's inputs to ten bits, and some CUDA images do so for every product."""
    backends: Any = torch.backends
    kinds = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    kinds += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    rounding = [(kind, kind.fp32_precision) for kind in kinds if kind.fp32_precision in ("tf32", "bf16")]
    for kind, _ in rounding:
        kind.fp32_precision = "ieee"
    try:
        yield
    finally:
        for kind, before in rounding:
            kind.fp32_precision = "none"  # it may have been inherited from a broader setting
            if kind.fp32_precision != before:
                kind.fp32_precision = before


def get_weights(model: nn.Module) -> Weights:
    return {name: to_array(tensor) for name, tensor in _tensors(model).items()}


def set_weights(model: nn.Module, weights: Weights) -> None:
    require_same_shapes(weights, {name: tuple(tensor.shape) for name, tensor in _tensors(model).items()})
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", copy=True).contiguous().numpy()  # a copy, or the best weights would go on training


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    """The state dict, less BatchNorm's count of steps, which has no effect and no twin in MXNet."""
    return {name: tensor for name, tensor in model.state_dict().items() if not name.endswith("num_batches_tracked")}
