"""Training steps that are recorded as CUDA graphs. A small network otherwise spends its time launching kernels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from operator import length_hint
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..config.settings import TrainSettings
from ..console import say, shorten
from .torch_batches import BatchLoader

MOST_GRAPHS = 64  # one for each shape of batch, and for each way through the network's Python
LEAST_STEPS_PER_SHAPE = 1000  # recording a shape takes seconds, and each replay saves a few milliseconds


def wants_replay(train: TrainSettings, loader: Iterable[Any]) -> bool:
    """As train.replay says, or else if the run is long enough to repay the recording."""
    if train.replay is not None:
        return train.replay
    shapes = len(loader.sampler.shapes) if isinstance(loader, BatchLoader) else 2  # full batches, and the last
    return (train.epochs or 1) * length_hint(loader) >= LEAST_STEPS_PER_SHAPE * shapes


class Replayed(nn.Module):
    """Records a network's forward and backward passes once for each shape, and replays them from then on.

    torch.compile checks the Python that it traced before each replay, and records again if anything has changed.
    A network that it cannot record whole is trained in the ordinary way.
    """

    def __init__(self, module: nn.Module) -> None:
        for part in ("_dynamo", "_functorch.config", "_inductor.config"):
            import_module(f"torch.{part}")  # late, since these take as long as torch, and `predict` uses none
        super().__init__()
        self.module = module
        self.is_replaying = True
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
        skips = _graphs_skipped()
        try:
            with _careful_tracing():
                outputs = tree_map_only(Tensor, Tensor.clone, self.compiled(self.module, *inputs, **options))
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
            reason = shorten(str(error).strip().partition("\n")[0], 200)
        else:
            if _graphs_skipped() > skips and self.weights[0].is_cuda:
                self._give_up("it uses the CPU, or waits for the GPU")
            return outputs
        outputs = self.module(*inputs, **options)  # a mistake in the network raises its own error here
        self._give_up(reason)
        return outputs

    def _give_up(self, reason: str) -> None:
        say(f"The network cannot be replayed as one CUDA graph, so it takes ordinary steps. The reason: {reason}")
        self.is_replaying = False


@contextmanager
def _careful_tracing() -> Iterator[None]:
    """By default, torch.compile overlooks a layer that is unfrozen later, and a hook that is added later."""
    shortcuts = {"skip_tensor_guards_with_matching_dict_tags": False, "skip_nnmodule_hook_guards": False}
    with (
        torch._dynamo.config.patch({"recompile_limit": MOST_GRAPHS, **shortcuts}),
        torch._functorch.config.patch(backward_pass_autocast="off"),  # as it is when a loop calls backward()
        torch._inductor.config.patch(deterministic=torch._inductor.config.deterministic),  # tracing overwrites it
    ):
        yield


def _graphs_skipped() -> int:
    """torch raises no error for a graph that it has traced and cannot record."""
    return torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def _call(module: nn.Module, /, *inputs: Any, **options: Any) -> Any:
    """The network is an argument, so that a deep copy of a Replayed runs its own."""
    return module(*inputs, **options)
