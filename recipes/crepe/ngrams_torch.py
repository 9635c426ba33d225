"""NgramModel's scores in PyTorch, so that they run on the network's device, and go into its ONNX graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .ngrams import MARGIN, NgramModel, ngram_buckets


class AddNgrams(nn.Module):
    def __init__(self, model: NgramModel) -> None:
        super().__init__()
        # Not in the state dict, since the spec saves them.
        arrays = model.kinds, model.row_of, model.idf, model.weight, model.bias, model.cnn_weight
        self.kinds, self.row_of, self.idf, self.weight, self.bias, self.cnn_weight = (
            nn.Buffer(torch.as_tensor(array), persistent=False) for array in arrays
        )

    def forward(self, logits: Tensor, codes: Tensor) -> Tensor:
        codes, logits = F.pad(codes, (MARGIN, MARGIN)), self.cnn_weight * logits + self.bias
        for buckets in ngram_buckets(codes, self.kinds[codes], torch, sort):
            buckets = sort(buckets)
            is_new = buckets != F.pad(buckets[:, :-1], (1, 0), value=-1)
            rows = torch.where(is_new, self.row_of[buckets].long(), 0)
            logits = logits + self.weighted_sum(rows, F.normalize(self.idf[rows]))
        return logits

    def weighted_sum(self, rows: Tensor, features: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return (features[:, None] @ F.embedding(rows, self.weight))[:, 0]
        return F.embedding_bag(rows, self.weight, per_sample_weights=features, mode="sum")  # the same, in less memory


def sort(rows: Tensor) -> Tensor:
    return rows.sort(dim=1).values
