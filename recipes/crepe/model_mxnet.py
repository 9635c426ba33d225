"""The network, in Gluon. model_torch.py is its twin."""

import numpy as np

from trainbook.common.training.mxnet_backend import autograd, gluon, mx, nd, nn, to_device

from .config import Network
from .data import PADDING, TextSpec
from .fast_mxnet import best_match_by_lookup
from .layers import NGRAM_SCALE, hash_factors
from .paper_mxnet import PaperCNN


def build(spec: TextSpec, outputs: int) -> gluon.Block:
    """Training and prediction both take their network from here."""
    net = PaperCNN(spec, outputs) if spec.name == Network.paper else CharCNN(spec, outputs)
    net.initialize(mx.init.Xavier(factor_type="in", magnitude=1))  # torch's default
    return net


class CharCNN(gluon.Block):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text.

    There are too few filters for rare names and words, so each character n-gram also has weights of its own.
    """

    def __init__(self, spec: TextSpec, outputs: int) -> None:
        super().__init__()
        self.kernel, self.factors, self.buckets = spec.kernel, np.array([[hash_factors(spec)]], np.int64), spec.buckets
        self.embed = nn.Embedding(spec.codes, spec.embedding, weight_initializer=mx.init.Normal(0.05))
        self.conv = nn.Conv1D(spec.filters, spec.kernel, use_bias=False, in_channels=spec.embedding)
        self.norm = nn.LayerNorm(in_channels=spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Dense(outputs, in_units=spec.filters)
        # The n-gram weights, under the name that saved runs have.
        self.votes = nn.Embedding(spec.buckets, outputs, weight_initializer=mx.init.Zero())

    def forward(self, codes: nd.NDArray) -> nd.NDArray:  # (batch, time)
        # Padding is embedded as zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        embeddings = self.embed.weight.data()
        embeddings = embeddings * (nd.arange(len(embeddings), ctx=codes.context) != PADDING).expand_dims(1)
        margin = nd.full((len(codes), self.kernel), PADDING, codes.context, codes.dtype)
        codes = nd.concat(margin, codes, margin)
        features = self.best_match(codes, embeddings).relu()
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        return self.out(self.dropout(self.norm(features).relu())) + self.ngram_logits(codes)

    def best_match(self, codes: nd.NDArray, embeddings: nd.NDArray) -> nd.NDArray:
        """The convolution's maximum over time, as (batch, filters)."""
        if codes.context.device_type != "cpu":
            return self.conv(embeddings.take(codes).transpose((0, 2, 1))).max(axis=2)
        return best_match_by_lookup(codes, embeddings, self.conv)  # the same, and faster to train on a CPU

    def ngram_logits(self, codes: nd.NDArray) -> nd.NDArray:
        """Each n-gram is hashed to a row of weights. An n-gram of padding alone hashes to 0, which is left out."""
        with autograd.pause():
            positions, factors = codes.shape[1] - self.kernel + 1, to_device(self.factors, codes.context)
            windows = nd.stack(*(codes[:, place : place + positions] for place in range(self.kernel)), axis=2)
            buckets = (windows.expand_dims(3) * factors).sum(axis=2).flatten() % self.buckets
            lengths = (codes != PADDING).astype("float32").sum(axis=1, keepdims=True)
        total = (self.votes(buckets) * (buckets != 0).astype("float32").expand_dims(2)).sum(axis=1)
        return NGRAM_SCALE * total / nd.maximum(lengths, 1).sqrt()
