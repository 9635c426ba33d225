"""A PyTorch model, optimiser and schedule as a checkpoint holds them: in arrays and plain values, with no pickle."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

from .checkpoint import Checkpoint, Weights
from .torch_backend import get_weights, set_weights, to_array


@dataclass
class TorchState:
    model: nn.Module
    optimizer: torch.optim.Optimizer | None  # None if the loop steps by itself
    schedule: LRScheduler | None

    def weights(self) -> Weights:
        return get_weights(self.model)

    def set_weights(self, weights: Weights) -> None:
        set_weights(self.model, weights)

    def checkpoint(self) -> Checkpoint:
        saved = self.optimizer.state_dict() if self.optimizer else {"state": {}, "param_groups": []}
        arrays = {
            f"{index}.{name}": to_array(torch.as_tensor(value))
            for index, values in saved["state"].items()
            for name, value in values.items()
            if value is not None
        }
        rates = {"groups": saved["param_groups"], "schedule": self.schedule and self.schedule.state_dict()}
        return Checkpoint(self.weights(), arrays, rates=_plain(rates))

    def restore(self, checkpoint: Checkpoint) -> None:
        set_weights(self.model, checkpoint.weights)
        if not self.optimizer:
            return
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, array in checkpoint.optimizer.items():
            index, name = key.split(".", 1)
            state.setdefault(int(index), {})[name] = torch.tensor(array)
        groups = checkpoint.rates.get("groups", self.optimizer.state_dict()["param_groups"])
        self.optimizer.load_state_dict({"state": state, "param_groups": groups})
        # A fused optimiser walks a weight and its state side by side in memory, so their layouts must agree.
        for weight, arrays in self.optimizer.state.items():
            arrays |= {name: torch.empty_like(weight).copy_(each) for name, each in arrays.items() if each.ndim > 1}

        if self.schedule and checkpoint.rates:
            self.schedule.load_state_dict(checkpoint.rates["schedule"])
        elif self.schedule:  # format 1 did not save the schedule, and Adam has counted the steps
            with warnings.catch_warnings(action="ignore"):
                for _ in range(int(checkpoint.optimizer.get("0.step", 0))):
                    self.schedule.step()


def _plain(value: Any) -> Any:
    """The same in dicts, lists and Python's own numbers. Functions are left out, since the loop makes them again."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items() if not callable(each)}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, torch.Tensor | np.generic) else value
