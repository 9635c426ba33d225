"""What a PyTorch loop calls. `prepare` sees to the device, the precision and the processes, and `epochs` resumes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader

from ..config.settings import Precision
from ..tasks.in_torch import Criterion, criterion
from . import torch_backend
from .backends import can_replay
from .batches import in_order_of_length
from .inference import MOST_ROWS
from .run import Epoch, Run
from .torch_batches import KeptRows, StreamedRows, encoded_rows, ignore_ctrl_c, in_few_shapes, to_device
from .torch_determinism import repeatable
from .torch_precision import MixedPrecision
from .torch_replay import Replayed, wants_replay
from .torch_state import TorchState


class TorchRun(Run):
    seed = staticmethod(torch_backend.seed)
    repeatable = staticmethod(repeatable)

    def class_weights(self) -> Tensor:
        return torch.as_tensor(self.weights_of_classes(), device=self.config.device)

    def criterion(self, for_numbers: Criterion = nn.functional.mse_loss, smoothing: float = 0) -> Criterion:
        """The task's loss: cross-entropy with class weights and `smoothing`, binary cross-entropy, or `for_numbers`."""
        return criterion(self.data.task, self.class_weights(), for_numbers, smoothing)

    def prepare(self, model: nn.Module, loader: Iterable[Any]) -> tuple[nn.Module, "PreparedLoader"]:
        """The model and the loader to train with. The loader may be any DataLoader or iterable of batches."""
        if unwrap(model) is model:  # a loop may pass it again, with another loader
            model = self._wrapped(model.to(self.config.device), loader)
        if isinstance(loader, DataLoader):
            loader.worker_init_fn = loader.worker_init_fn or ignore_ctrl_c
            # A checkpoint cannot hold the random state of workers that outlive an epoch. BatchLoader's draw nothing.
            vars(loader)["persistent_workers"] = False
        return model, PreparedLoader(loader, self)

    def epochs(
        self, model: nn.Module, optimizer: torch.optim.Optimizer | None = None, schedule: LRScheduler | None = None
    ) -> Iterator[Epoch]:
        """The epochs still to do. On resuming, it first restores these three from the checkpoint."""
        for epoch in self.remaining_epochs(TorchState(unwrap(model), optimizer, schedule)):
            model.train()
            yield epoch

    def alone(self, model: nn.Module) -> nn.Module:
        """The network in the precision of training, for a forward pass in which no other process takes part."""
        return self._with_precision(unwrap(model))

    def validation_outputs(self, model: nn.Module) -> np.ndarray:
        """In the precision of training. They stay on the device, so that there is one wait, at the end."""
        inputs, batches = self._validation_batches
        spec = self.data.spec
        rows = self.data.split.validation
        network = self.alone(model)
        parts = []
        with torch_backend.evaluating(network):
            for batch, *others in inputs.batches([rows[places] for places in batches]):
                views = spec.views(in_few_shapes(batch, self.data))
                parts.append(torch.stack([network(view.contiguous(), *others) for view in views]).mean(0))
        return spec.decode(torch.cat(parts).cpu().numpy()[np.argsort(np.concatenate(batches))])

    @cached_property
    def _validation_batches(self) -> tuple[KeptRows | StreamedRows, list[np.ndarray]]:
        """The encoded rows, and each batch's places among them."""
        inputs = self.data.rows.inputs
        rows = self.data.split.validation
        lengths = np.array([len(inputs[row]) for row in rows] if isinstance(inputs[rows[0]], str) else [0] * len(rows))
        return encoded_rows(self.data, rows), in_order_of_length(lengths, min(self.config.train.batch_size, MOST_ROWS))

    def _wrapped(self, model: nn.Module, loader: Iterable[Any]) -> nn.Module:
        if can_replay(self.config.device, self.processes.world_size) and wants_replay(self.config.train, loader):
            model = Replayed(model)
            self.advice = "If this loop works on a CPU, try train.replay=false."
        model = self._with_precision(model)
        if self.processes.world_size > 1:
            model = DistributedDataParallel(model)
            model.register_comm_hook(self, _weighted_average)
        return model

    def _with_precision(self, model: nn.Module) -> nn.Module:
        return MixedPrecision(model, self.config.device) if self.config.precision == Precision.bf16 else model


class PreparedLoader:
    """A loader whose batches arrive as tensors on the device. Under torchrun, each process keeps its part of each."""

    def __init__(self, loader: Iterable[Any], run: TorchRun) -> None:
        self.loader = loader
        self.run = run

    def __len__(self) -> int:
        return len(self.loader)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        run = self.run
        rank = self.run.processes.rank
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
            yield _map_arrays(lambda tensor: to_device(tensor, run.config.device), batch)

    def _own_part(self, rows: Tensor) -> Tensor:
        """Unlike DistributedSampler, this repeats no row, so the parts may differ in size and need weights."""
        processes = self.run.processes
        part = rows[processes.rank :: processes.world_size]
        self.run.batch_weight = len(part) * processes.world_size / len(rows)
        return part if len(part) else rows[:1]  # every process must take every step; this row has no weight


def unwrap(model: nn.Module) -> nn.Module:
    """The recipe's own network, from what `prepare` returned."""
    return unwrap(model.module) if isinstance(model, DistributedDataParallel | MixedPrecision | Replayed) else model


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
