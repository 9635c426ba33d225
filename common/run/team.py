"""The processes of a run: one, or those that torchrun started. The first of them alone scores, prints and writes."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from ..errors import require
from .settings import Device, Settings

PATIENCE = timedelta(hours=6)  # for a process that still reads its data, or scores and writes the run


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def from_environment(cls) -> "Team":
        if "TORCHELASTIC_RUN_ID" not in os.environ:  # RANK alone may be left over from a scheduler
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @contextmanager
    def one_voice(self) -> Iterator[None]:
        if self.leads:
            yield
        else:
            with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
                yield

    def take_card(self, config: Settings) -> None:
        """Before anything touches a GPU. It also settles `auto`, so that no process falls back to the CPU alone."""
        if self.size == 1 or config.device == Device.cpu:
            return
        import torch

        if cards := torch.cuda.device_count():
            processes = int(os.environ["LOCAL_WORLD_SIZE"])
            require(
                processes <= cards, f"This node has {processes} processes and {cards} GPUs. Lower --nproc-per-node."
            )
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
            config.device = Device.cuda

    @contextmanager
    def joined(self, device: str) -> Iterator[None]:
        if self.size == 1:
            yield
            return
        import torch

        torch.distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=PATIENCE)
        yield
        # A process that exits straight after its last step can abort, and torchrun would then stop the one that writes.
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()

    def agrees(self, value: Hashable) -> bool:
        """Whether every process has this same value. All of them must call this."""
        return len(set(self.gather(value))) == 1

    def gather(self, value: Any) -> list[Any]:
        """Every process's value. All of them must call this."""
        values = [value] * self.size
        if self.size > 1:
            import torch

            torch.distributed.all_gather_object(values, value)
        return values
