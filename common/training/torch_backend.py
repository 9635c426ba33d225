"""PyTorch's devices and seeds, inference, and weights as plain arrays. mxnet_backend.py has the same functions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ..config.settings import Device
from .checkpoint import Weights, require_same_shapes


def why_no_gpu() -> str:
    """Empty if torch can drive one."""
    try:
        (torch.ones(1, device="cuda") + 1).item()  # a card may be visible, and too old for this build's kernels
    except (AssertionError, RuntimeError) as error:
        return f"torch cannot drive a GPU ({str(error).splitlines()[0].partition('. ')[0]})"
    return ""


def has_bf16(device: str) -> bool:
    """Whether the device has it in hardware. Emulated, it is slower than fp32."""
    if device == Device.cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def seed(value: int) -> None:
    torch.manual_seed(value)


def on_device(build: Callable[[], nn.Module], device: str) -> nn.Module:
    return build().to(device)


def infer(model: nn.Module, batch: np.ndarray) -> np.ndarray:
    """Without dropout or gradients."""
    was_training = model.training
    model.eval()
    with torch.no_grad(), _true_fp32():
        outputs = model(torch.as_tensor(batch, device=next(model.parameters()).device))
    model.train(was_training)
    return outputs.cpu().numpy()


@contextmanager
def _true_fp32() -> Iterator[None]:
    """By default a GPU rounds a convolution's inputs to ten bits, and some CUDA images do so for every product."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


def get_weights(model: nn.Module) -> Weights:
    return {name: to_array(tensor) for name, tensor in _tensors(model).items()}


def set_weights(model: nn.Module, weights: Weights) -> None:
    require_same_shapes(weights, {name: tuple(tensor.shape) for name, tensor in _tensors(model).items()})
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()  # a copy, or the best weights would go on training


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    """The state dict, less BatchNorm's count of steps, which has no effect and no twin in MXNet."""
    return {name: tensor for name, tensor in model.state_dict().items() if not name.endswith("num_batches_tracked")}
