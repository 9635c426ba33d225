"""The table of votes.py, in Gluon."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...training.mxnet_backend import gluon, mx, nd, nn, to_device


class Votes(nn.Embedding):
    """Each n-gram is hashed to a row of weights. Padding is code 0, so it hashes to row 0, which is left out."""

    def __init__(self, buckets: int, outputs: int, factors: list[list[int]]) -> None:
        super().__init__(buckets, outputs, weight_initializer=mx.init.Zero())
        self.factors = np.array(factors)

    def forward(self, codes: nd.NDArray) -> nd.NDArray:
        kernel = len(self.factors)
        padded = np.pad(codes.asnumpy(), ((0, 0), (kernel, kernel)))
        hashes = sliding_window_view(padded, kernel, 1) @ self.factors % self.weight.shape[0]
        buckets = to_device(hashes, codes.context).flatten()
        total = (super().forward(buckets) * (buckets != 0).astype("float32").expand_dims(2)).sum(axis=1)
        return total / nd.maximum((codes != 0).astype("float32").sum(axis=1, keepdims=True), 1).sqrt()


def attach(network: gluon.Block, buckets: int, outputs: int, factors: list[list[int]], scale: float) -> None:
    network.votes = Votes(buckets, outputs, factors)
    network.votes.initialize()
    forward = network.forward
    network.forward = lambda codes: forward(codes) + scale * network.votes(codes)
