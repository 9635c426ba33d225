"""The network, in PyTorch. model_mxnet.py is its twin."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import Network
from .data import PADDING, TextSpec
from .fast_torch import best_match_by_lookup
from .layers import NGRAM_SCALE, hash_factors
from .paper_torch import PaperCNN


def build(spec: TextSpec, outputs: int) -> nn.Module:
    """Training, prediction and export all take their network from here."""
    return PaperCNN(spec, outputs) if spec.name == Network.paper else CharCNN(spec, outputs)


class CharCNN(nn.Module):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text.

    There are too few filters for rare names and words, so each character n-gram also has weights of its own.
    """

    def __init__(self, spec: TextSpec, outputs: int) -> None:
        super().__init__()
        self.kernel = spec.kernel
        self.embed = nn.Embedding(spec.codes, spec.embedding)
        self.conv = nn.Conv1d(spec.embedding, spec.filters, spec.kernel, bias=False)
        self.norm = nn.LayerNorm(spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Linear(spec.filters, outputs)
        self.votes = nn.Embedding(spec.buckets, outputs)  # the n-gram weights, under the name that saved runs have
        self.factors = nn.Buffer(torch.tensor(hash_factors(spec)), persistent=False)
        nn.init.normal_(self.embed.weight, std=0.05)
        nn.init.zeros_(self.votes.weight)

    def forward(self, codes: Tensor) -> Tensor:  # (batch, time) -> (batch, outputs)
        # Padding is embedded as zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        codes = F.pad(codes, (self.kernel - 1, self.kernel - 1), value=PADDING)
        embeddings = self.embed.weight.index_fill(0, codes.new_tensor([PADDING]), 0)
        features = self.best_match(codes, embeddings).relu()
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        return self.out(self.dropout(self.norm(features).relu())) + self.ngram_logits(codes)

    def best_match(self, codes: Tensor, embeddings: Tensor) -> Tensor:
        """The convolution's maximum over time, as (batch, filters)."""
        if not codes.is_cpu or torch.compiler.is_exporting():
            return self.conv(F.embedding(codes, embeddings).transpose(1, 2)).amax(dim=2)
        return best_match_by_lookup(codes, embeddings, self.conv)  # the same, several times faster on a CPU

    def ngram_logits(self, codes: Tensor) -> Tensor:
        """Each n-gram is hashed to a row of weights. An n-gram of padding alone hashes to 0, which is left out."""
        windows = codes.unfold(1, self.kernel, 1)[..., None]  # (batch, positions, kernel, 1)
        buckets = (windows * self.factors).sum(2).flatten(1) % self.votes.num_embeddings
        total = (self.votes(buckets) * (buckets != 0).float()[..., None]).sum(1)
        return NGRAM_SCALE * total / (codes != PADDING).sum(1, keepdim=True).clamp(min=1).sqrt()
