"""The n-gram model in PyTorch, so that it runs on the network's device, and goes into its ONNX graph."""

import torch
import torch.nn.functional as F
from torch import Tensor

from trainbook.common.training.torch_ngrams import NgramScores

from .ngrams import MARGIN, MixedNgrams, ngram_buckets


class AddNgrams(NgramScores):
    def __init__(self, model: MixedNgrams) -> None:
        super().__init__(model)
        self.kinds = self.constant(model.kinds)
        self.cnn_weight = self.constant(model.cnn_weight)

    def forward(self, logits: Tensor, codes: Tensor) -> Tensor:
        codes = F.pad(codes, (MARGIN, MARGIN))
        return self.cnn_weight * logits + self.scores(ngram_buckets(codes, self.kinds[codes], torch, self.sort))
