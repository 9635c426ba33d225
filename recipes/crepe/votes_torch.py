"""For model.buckets, which every run of format 1 has: n-gram weights that are trained along with the convolution."""

import torch
from torch import Tensor, nn

from .data import PADDING, TextSpec
from .layers import NGRAM_SCALE, hash_factors


class Votes(nn.Embedding):
    """Each n-gram is hashed to a row of weights. An n-gram of padding alone hashes to 0, which is left out."""

    def __init__(self, spec: TextSpec, outputs: int) -> None:
        super().__init__(spec.buckets, outputs)
        self.factors = nn.Buffer(torch.tensor(hash_factors(spec)), persistent=False)
        nn.init.zeros_(self.weight)

    def forward(self, codes: Tensor) -> Tensor:
        windows = codes.unfold(1, len(self.factors), 1)[..., None]  # (batch, positions, kernel, 1)
        buckets = (windows * self.factors).sum(2).flatten(1) % self.num_embeddings
        total = (super().forward(buckets) * (buckets != 0).float()[..., None]).sum(1)
        return NGRAM_SCALE * total / (codes != PADDING).sum(1, keepdim=True).clamp(min=1).sqrt()
