"""Whether steps that are replayed as CUDA graphs compute what ordinary steps do."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from ..common.config.settings import Precision
from ..common.data.dataset import Data
from ..common.training.torch_precision import MixedPrecision
from ..common.training.torch_replay import Replayed

STEPS = 5
ROWS = 8


def replay_difference(network: nn.Module, data: Data) -> float | None:
    """The largest relative difference in outputs, gradients or statistics, or None if the network cannot be replayed.

    Each step has new rows, new weights and new dropout, so a graph that held on to old ones would be noticed.
    """
    rows = data.train
    device = data.config.device
    *inputs, _ = data.collate([rows[place] for place in np.random.default_rng(0).choice(len(rows), STEPS * ROWS)])
    replayed = Replayed(deepcopy(network))
    differences = []
    networks: list[nn.Module] = [replayed, network]
    if data.config.precision == Precision.bf16:
        networks = [MixedPrecision(each, device) for each in networks]
    batches = zip(*(torch.as_tensor(each, device=device).chunk(STEPS) for each in inputs), strict=True)
    for step, batch in enumerate(batches):
        replayed.module.load_state_dict(network.state_dict())
        for found, expected in zip(*(_step(each, batch, step) for each in networks), strict=True):
            differences.append(torch.dist(found, expected) / expected.norm())
        with torch.no_grad():
            for weight in network.parameters():
                weight.add_(torch.randn_like(weight), alpha=0.02)
    return float(torch.stack(differences).max()) if replayed.is_replaying else None


def _step(network: nn.Module, batch: tuple[Tensor, ...], seed: int) -> list[Tensor]:
    """The outputs, all the gradients in one vector, and likewise BatchNorm's statistics if there are any."""
    torch.manual_seed(seed)
    outputs = network.train()(*map(Tensor.clone, batch))
    (outputs - 1).square().mean().backward()
    gradients = torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])
    network.zero_grad()
    statistics = [buffer.flatten() for name, buffer in network.named_buffers() if "running_" in name]
    return [outputs.detach(), gradients, *([torch.cat(statistics)] if statistics else [])]
