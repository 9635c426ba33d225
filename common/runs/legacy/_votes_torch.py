"""The table of votes.py, in PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Votes(nn.Embedding):
    """Each n-gram is hashed to a row of weights. Padding is code 0, so it hashes to row 0, which is left out."""

    def __init__(self, buckets: int, outputs: int, factors: list[list[int]]) -> None:
        super().__init__(buckets, outputs)
        self.factors = nn.Buffer(torch.tensor(factors), persistent=False)
        nn.init.zeros_(self.weight)

    def forward(self, codes: Tensor) -> Tensor:
        kernel = len(self.factors)
        windows = F.pad(codes, (kernel - 1, kernel - 1)).unfold(1, kernel, 1)[..., None]
        buckets = (windows * self.factors).sum(2).flatten(1) % self.num_embeddings
        total = (super().forward(buckets) * (buckets != 0).float()[..., None]).sum(1)
        return total / (codes != 0).sum(1, keepdim=True).clamp(min=1).sqrt()


def attach(network: nn.Module, buckets: int, outputs: int, factors: list[list[int]], scale: float) -> None:
    network.votes = Votes(buckets, outputs, factors)
    network.register_forward_hook(lambda module, inputs, logits: logits + scale * module.votes(*inputs))
