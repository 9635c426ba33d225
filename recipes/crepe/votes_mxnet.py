"""For model.buckets, which every run of format 1 has: n-gram weights that are trained along with the convolution."""

import numpy as np

from trainbook.common.training.mxnet_backend import autograd, mx, nd, nn, to_device

from .data import PADDING, TextSpec
from .layers import NGRAM_SCALE, hash_factors


class Votes(nn.Embedding):
    """Each n-gram is hashed to a row of weights. An n-gram of padding alone hashes to 0, which is left out."""

    def __init__(self, spec: TextSpec, outputs: int) -> None:
        super().__init__(spec.buckets, outputs, weight_initializer=mx.init.Zero())
        self.kernel, self.factors, self.buckets = spec.kernel, np.array([[hash_factors(spec)]], np.int64), spec.buckets

    def forward(self, codes: nd.NDArray) -> nd.NDArray:
        with autograd.pause():
            positions, factors = codes.shape[1] - self.kernel + 1, to_device(self.factors, codes.context)
            windows = nd.stack(*(codes[:, place : place + positions] for place in range(self.kernel)), axis=2)
            buckets = (windows.expand_dims(3) * factors).sum(axis=2).flatten() % self.buckets
            lengths = (codes != PADDING).astype("float32").sum(axis=1, keepdims=True)
        total = (super().forward(buckets) * (buckets != 0).astype("float32").expand_dims(2)).sum(axis=1)
        return NGRAM_SCALE * total / nd.maximum(lengths, 1).sqrt()
