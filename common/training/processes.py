"""The processes of a run: one, or those that torchrun started. Only the main one scores, prints and writes."""

import gc
import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..config.settings import Device, Settings
from ..errors import require

TIMEOUT = timedelta(hours=6)  # for a process that still reads its data, or scores and writes the run


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    world_size: int = 1

    @classmethod
    def from_environment(cls) -> "Processes":
        if "TORCHELASTIC_RUN_ID" not in os.environ:  # RANK alone may be left over from a scheduler
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def select_gpu(self, config: Settings) -> None:
        """Call before anything touches a GPU. It also settles `auto`, so that no process alone takes the CPU."""
        if self.world_size == 1 or config.device not in (Device.auto, Device.cuda):
            return
        import torch

        if gpus := torch.cuda.device_count():
            local = int(os.environ["LOCAL_WORLD_SIZE"])
            require(local <= gpus, f"This node has {local} processes and {gpus} GPUs. Lower --nproc-per-node.")
            with suppress(RuntimeError):  # an old driver lists its GPUs too. Choosing the backend then gives the reason
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            config.device = Device.cuda

    @contextmanager
    def process_group(self, device: str) -> Iterator[None]:
        if self.world_size == 1:
            yield
            return
        # The group's threads end only once nothing holds the group, and one that outlives Python aborts the process.
        # An optimiser would import this module later, and its default arguments would hold the group for good.
        import torch.distributed.nn

        torch.distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=TIMEOUT)
        yield
        torch.distributed.barrier()
        gc.collect()  # DistributedDataParallel holds the group too
        torch.distributed.destroy_process_group()

    def all_equal(self, value: Hashable) -> bool:
        """Whether every process has this same value. All of them must call this."""
        return len(set(self.gather(value))) == 1

    def gather(self, value: Any) -> list[Any]:
        """Every process's value. All of them must call this."""
        values = [value] * self.world_size
        if self.world_size > 1:
            import torch

            torch.distributed.all_gather_object(values, value)
        return values
