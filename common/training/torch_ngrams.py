"""NgramModel.scores in PyTorch."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.text.ngram_model import NgramModel


class NgramScores(nn.Module):
    """The base of a layer that holds a fitted n-gram model."""

    def __init__(self, model: NgramModel) -> None:
        super().__init__()
        self.row_of = self.constant(model.row_of)
        self.idf = self.constant(model.idf)
        self.weight = self.constant(model.weight)
        self.bias = self.constant(model.bias)

    def scores(self, ngrams: list[Tensor]) -> Tensor:
        """(batch, outputs), from a (batch, n-grams) tensor of buckets for each kind of n-gram."""
        scores: Tensor = self.bias
        for buckets in map(self.sort, ngrams):
            is_first = buckets != F.pad(buckets[:, :-1], (1, 0), value=-1)
            rows = torch.where(is_first, self.row_of[buckets].long(), 0)
            scores = scores + self._weighted_sum(rows, F.normalize(self.idf[rows]))
        return scores

    def _weighted_sum(self, rows: Tensor, features: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return (features[:, None] @ F.embedding(rows, self.weight))[:, 0]
        return F.embedding_bag(rows, self.weight, per_sample_weights=features, mode="sum")  # the same, in less memory

    @staticmethod
    def constant(array: np.ndarray) -> Tensor:
        """A buffer that moves with the network, and is not in its state dict, since the spec saves it."""
        return nn.Buffer(torch.as_tensor(array), persistent=False)

    @staticmethod
    def sort(rows: Tensor) -> Tensor:
        return rows.sort(dim=1).values
