"""Training steps that are recorded as CUDA graphs. A small network otherwise spends its time launching kernels."""

from typing import Any

import torch
import torch._dynamo
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..console import say, shorten

MOST_GRAPHS = 64  # one for each shape of batch, and for each way through the network's Python


class Replayed(nn.Module):
    """Records a network's forward and backward passes once for each shape, and replays them from then on.

    torch.compile checks the Python that it traced before each replay, and records again if anything has changed.
    A network that it cannot record whole is trained in the ordinary way.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.is_replaying = module, True
        self.weights = list(module.parameters())
        torch.compiler.reset()  # an earlier run's graphs would hold memory, and count towards the limit
        # Without dynamic=False, the second shape of batch crashes.
        self.compiled = torch.compile(_call, backend="cudagraphs", dynamic=False, fullgraph=True)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if not (self.is_replaying and torch.is_grad_enabled()):
            return self.module(*inputs, **options)
        # A replay overwrites the last one's gradients and outputs, which a loop may still want. So those are copied.
        for weight in self.weights:
            if weight.grad is not None:
                weight.grad = weight.grad.clone()
        try:
            with torch._dynamo.config.patch(recompile_limit=MOST_GRAPHS):
                return tree_map_only(Tensor, Tensor.clone, self.compiled(self.module, *inputs, **options))
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
            reason = shorten(str(error).strip().partition("\n")[0], 200)
        outputs = self.module(*inputs, **options)  # a mistake in the network raises its own error here
        say(f"The network cannot be replayed as one CUDA graph, so it takes ordinary steps. torch says: {reason}")
        self.is_replaying = False
        return outputs


def _call(module: nn.Module, /, *inputs: Any, **options: Any) -> Any:
    """The network is an argument, so that a deep copy of a Replayed runs its own."""
    return module(*inputs, **options)
