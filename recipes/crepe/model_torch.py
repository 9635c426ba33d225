"""The network, in PyTorch. model_mxnet.py is its twin."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import Network
from .data import PADDING, CharacterSpec
from .fast_torch import best_match_by_lookup
from .ngrams_torch import AddNgrams
from .paper_torch import PaperCNN


def build(spec: CharacterSpec, outputs: int) -> nn.Module:
    """Training, prediction and export all take their network from here."""
    return PaperCNN(spec, outputs) if spec.name == Network.paper else CharCNN(spec, outputs)


class CharCNN(nn.Module):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text.

    There are too few filters for rare names and words, so second_step.py adds a linear model of n-grams.
    """

    def __init__(self, spec: CharacterSpec, outputs: int) -> None:
        super().__init__()
        self.kernel = spec.kernel
        self.embed = nn.Embedding(spec.codes, spec.embedding)
        self.conv = nn.Conv1d(spec.embedding, spec.filters, spec.kernel, bias=False)
        self.norm = nn.LayerNorm(spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Linear(spec.filters, outputs)
        self.ngrams = AddNgrams(spec.ngram_model) if spec.ngram_model else None
        nn.init.normal_(self.embed.weight, std=0.05)

    def forward(self, codes: Tensor) -> Tensor:  # (batch, time) -> (batch, outputs)
        # Padding is embedded as zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        codes = F.pad(codes, (self.kernel - 1, self.kernel - 1), value=PADDING)
        embeddings = F.pad(self.embed.weight[1:], (0, 0, 1, 0))  # PADDING is code 0
        # Each filter's maximum over time, as (batch, filters).
        if codes.is_cpu and not torch.compiler.is_exporting():
            matches = best_match_by_lookup(codes, embeddings, self.conv)  # the same as below, and several times faster
        else:
            matches = self.conv(F.embedding(codes, embeddings).transpose(1, 2)).amax(dim=2)
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        logits = self.out(self.dropout(self.norm(matches.relu()).relu()))
        return self.ngrams(logits, codes) if self.ngrams else logits
