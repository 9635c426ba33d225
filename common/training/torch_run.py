"""What a PyTorch loop calls. `prepare` sees to the device, the precision and the processes, and `epochs` resumes."""

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader

from ..config.settings import Device, Precision
from . import torch_backend
from .run import Epoch, Run
from .torch_precision import MixedPrecision
from .torch_state import TorchState


class TorchRun(Run):
    seed = staticmethod(torch_backend.seed)

    @staticmethod
    def infer(model: nn.Module, batch: np.ndarray) -> np.ndarray:
        return torch_backend.infer(unwrap(model), batch)

    def class_weights(self) -> Tensor:
        return torch.as_tensor(self.weights_of_classes(), device=self.config.device)

    def prepare(self, model: nn.Module, loader: Iterable[Any]) -> tuple[nn.Module, "PreparedLoader"]:
        """The model and the loader to train with. The loader may be any DataLoader or iterable of batches."""
        model = model.to(self.config.device)
        if self.config.precision == Precision.bf16:
            model = MixedPrecision(model, self.config.device)
        if self.processes.world_size > 1:
            model = DistributedDataParallel(model)
            model.register_comm_hook(self, _weighted_average)
        if isinstance(loader, DataLoader):
            loader.pin_memory = self.config.device == Device.cuda  # so that a copy overlaps the step before it
            loader.worker_init_fn = loader.worker_init_fn or _ignore_ctrl_c
        return model, PreparedLoader(loader, self)

    def epochs(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, schedule: LRScheduler | None = None
    ) -> Iterator[Epoch]:
        """The epochs still to do. On resuming, it first restores these three from the checkpoint."""
        for epoch in self.remaining_epochs(TorchState(unwrap(model), optimizer, schedule)):
            model.train()
            yield epoch


class PreparedLoader:
    """A loader whose batches arrive as tensors on the device. Under torchrun, each process keeps its part of each."""

    def __init__(self, loader: Iterable[Any], run: TorchRun) -> None:
        self.loader, self.run = loader, run

    def __len__(self) -> int:
        return len(self.loader)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        run, rank = self.run, self.run.processes.rank
        try:
            total = len(self.loader) if isinstance(self.loader, Sized) else None
        except TypeError:  # a DataLoader over an IterableDataset
            total = None
        for step, batch in enumerate(run.track(self.loader, total, may_stop=True)):
            if rank and not step:  # every process has shuffled alike, and now needs dropout of its own
                run.seed((torch.initial_seed() + rank) % 2**31)
            batch = _map_arrays(torch.as_tensor, batch)
            if run.processes.world_size > 1:
                batch = _map_arrays(self._own_part, batch)
            yield _map_arrays(lambda tensor: tensor.to(run.config.device, non_blocking=True), batch)

    def _own_part(self, rows: Tensor) -> Tensor:
        """Unlike DistributedSampler, this repeats no row, so the parts may differ in size and need weights."""
        processes = self.run.processes
        part = rows[processes.rank :: processes.world_size]
        self.run.batch_weight = len(part) * processes.world_size / len(rows)
        return part if len(part) else rows[:1]  # every process must take every step; this row has no weight


def unwrap(model: nn.Module) -> nn.Module:
    """The recipe's own network, from what `prepare` returned."""
    return unwrap(model.module) if isinstance(model, DistributedDataParallel | MixedPrecision) else model


def _weighted_average(run: TorchRun, bucket: torch.distributed.GradBucket) -> torch.futures.Future[Tensor]:
    """Each process has the gradient of a mean over its own rows. Weighted, their average is that of the whole batch."""
    bucket.buffer().mul_(run.batch_weight)
    return allreduce_hook(torch.distributed.group.WORLD, bucket)  # type: ignore[arg-type]


def _map_arrays(function: Callable[[Any], Tensor], batch: Any) -> Any:
    if isinstance(batch, Tensor | np.ndarray):
        return function(batch)
    if isinstance(batch, Mapping):
        return {name: _map_arrays(function, part) for name, part in batch.items()}
    return [_map_arrays(function, part) for part in batch] if isinstance(batch, list | tuple) else batch


def _ignore_ctrl_c(_worker: int) -> None:
    """For a loader's workers. The training process stops them; if Ctrl-C does, it waits five seconds for each."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
