"""Whether steps that are replayed as CUDA graphs compute what ordinary steps do."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from ..common.data.dataset import Data
from ..common.training.torch_replay import Replayed

STEPS, ROWS = 5, 8  # torch warms up in the first step and records in the second, so the last three are replays


def replay_difference(network: nn.Module, data: Data) -> float | None:
    """The largest relative difference in outputs or gradients, or None if the network cannot be replayed.

    Each step has new rows, new weights and new dropout, so a graph that held on to old ones would be noticed.
    """
    rows, device = data.train, data.config.device
    inputs, _ = data.collate([rows[place] for place in np.random.default_rng(0).choice(len(rows), STEPS * ROWS)])
    replayed, differences = Replayed(deepcopy(network)), []
    for step, batch in enumerate(torch.as_tensor(inputs, device=device).chunk(STEPS)):
        replayed.module.load_state_dict(network.state_dict())
        for found, expected in zip(_step(replayed, batch, step), _step(network, batch, step), strict=True):
            differences.append(torch.dist(found, expected) / expected.norm())
        with torch.no_grad():
            for weight in network.parameters():
                weight += 0.02 * torch.randn_like(weight)
    return float(torch.stack(differences).max()) if replayed.is_replaying else None


def _step(network: nn.Module, batch: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """The outputs, and all the gradients in one vector."""
    torch.manual_seed(seed)
    outputs = network.train()(batch.clone())
    (outputs - 1).square().mean().backward()
    gradients = torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.grad is not None])
    network.zero_grad()
    return outputs.detach(), gradients
