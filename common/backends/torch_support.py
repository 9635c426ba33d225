"""PyTorch's devices, precision and seeds, and its state as plain arrays."""

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from ..run.checkpoint import Arrays, check_fit
from ..run.settings import Device, Precision, Settings
from ..run.training import Run, Step

torch.set_float32_matmul_precision("highest")  # some CUDA images turn TF32 on for every product


def why_no_gpu() -> str:
    try:
        (torch.ones(1, device="cuda") + 1).item()  # a card may be visible, and too old for this build's kernels
    except (AssertionError, RuntimeError) as error:
        return f"torch cannot drive a GPU ({str(error).splitlines()[0].partition('. ')[0]})"
    return ""


def has_bf16(device: str) -> bool:
    """In hardware. Emulated, it is slower than fp32."""
    if device == Device.cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def seed(value: int) -> None:
    torch.manual_seed(value)


def channels_last(net: nn.Module) -> nn.Module:
    """The layout for which convolution, BatchNorm and pooling have their fastest kernels."""
    return net.to(memory_format=torch.channels_last)


def distributed(net: nn.Module, run: Run) -> nn.Module:
    """Under torchrun, a wrapper whose backward pass averages the gradients of all processes."""
    return nn.parallel.DistributedDataParallel(net) if run.team.size > 1 else net


def loader_options(config: Settings) -> dict[str, Any]:
    """Pinned memory lets a batch be copied to the GPU while the step before it still runs."""
    is_pinned = config.device == Device.cuda
    return {"num_workers": config.train.workers, "worker_init_fn": _ignore_ctrl_c, "pin_memory": is_pinned}


def steps(run: Run, loader: DataLoader) -> Iterator[tuple[Step, list[Tensor]]]:
    """`run.steps`, with each batch on its way to the device."""
    for step, batch in run.steps(loader):
        yield step, [tensor.to(run.config.device, non_blocking=True) for tensor in batch]


def _ignore_ctrl_c(_worker: int) -> None:
    """For a loader's workers. The training process stops them; if Ctrl-C does, it waits five seconds for each."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def autocast(config: Settings) -> AbstractContextManager[object]:
    return torch.autocast(str(config.device), torch.bfloat16, enabled=config.precision == Precision.bf16)


def infer(net: nn.Module, batch: np.ndarray) -> np.ndarray:
    """No dropout, no gradients, and true fp32: by default a GPU rounds a convolution's inputs to ten bits."""
    was_training = net.training
    net.eval()
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        outputs = net(torch.as_tensor(batch, device=next(net.parameters()).device))
    net.train(was_training)
    return outputs.cpu().numpy()


def get_weights(net: nn.Module) -> Arrays:
    return {name: _to_array(tensor) for name, tensor in _tensors(net).items()}


def set_weights(net: nn.Module, weights: Arrays) -> None:
    check_fit(weights, {name: tuple(tensor.shape) for name, tensor in _tensors(net).items()})
    net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate


@dataclass
class TorchState:
    """All that a checkpoint must hold, for `Run.epochs`."""

    net: nn.Module
    optimizer: torch.optim.Optimizer

    def seed(self, value: int) -> None:
        seed(value)

    def weights(self) -> Arrays:
        return get_weights(self.net)

    def optimizer_arrays(self) -> Arrays:
        state = self.optimizer.state_dict()["state"]
        return {f"{index}.{name}": _to_array(value) for index in state for name, value in state[index].items()}

    def restore(self, weights: Arrays, optimizer_arrays: Arrays) -> None:
        set_weights(self.net, weights)
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, array in optimizer_arrays.items():
            index, name = key.split(".", 1)
            state.setdefault(int(index), {})[name] = torch.tensor(array)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        # A fused optimiser walks a weight and its state side by side in memory, so their layouts must agree.
        for weight, arrays in self.optimizer.state.items():
            arrays |= {name: torch.empty_like(weight).copy_(each) for name, each in arrays.items() if each.ndim > 1}


def _tensors(net: nn.Module) -> dict[str, torch.Tensor]:
    """Less BatchNorm's count of steps, which has no effect, and no twin in MXNet."""
    return {name: tensor for name, tensor in net.state_dict().items() if not name.endswith("num_batches_tracked")}


def _to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()  # a copy, or the best weights would go on training
