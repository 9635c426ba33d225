"""The table of votes.py, in Gluon."""

import numpy as np

from ...training.mxnet_backend import autograd, gluon, mx, nd, nn, to_device


class Votes(nn.Embedding):
    """Each n-gram is hashed to a row of weights. Padding is code 0, so it hashes to row 0, which is left out."""

    def __init__(self, buckets: int, outputs: int, factors: list[list[int]]) -> None:
        super().__init__(buckets, outputs, weight_initializer=mx.init.Zero())
        self.kernel = len(factors)
        self.factors = np.array([[factors]], np.int64)
        self.buckets = buckets

    def forward(self, codes: nd.NDArray) -> nd.NDArray:
        with autograd.pause():
            margin = nd.zeros((len(codes), self.kernel), codes.context, codes.dtype)
            codes = nd.concat(margin, codes, margin)
            positions = codes.shape[1] - self.kernel + 1
            windows = nd.stack(*(codes[:, place : place + positions] for place in range(self.kernel)), axis=2)
            hashes = (windows.expand_dims(3) * to_device(self.factors, codes.context)).sum(axis=2)
            buckets = hashes.flatten() % self.buckets
            lengths = (codes != 0).astype("float32").sum(axis=1, keepdims=True)
        total = (super().forward(buckets) * (buckets != 0).astype("float32").expand_dims(2)).sum(axis=1)
        return total / nd.maximum(lengths, 1).sqrt()


def attach(network: gluon.Block, buckets: int, outputs: int, factors: list[list[int]], scale: float) -> None:
    network.votes = Votes(buckets, outputs, factors)
    network.votes.initialize()
    forward = network.forward
    network.forward = lambda codes: forward(codes) + scale * network.votes(codes)
