"""The networks, the training loop and inference, in Gluon. train_torch.py is its twin."""

from collections.abc import Callable
from functools import partial

import numpy as np

from common.backends import mxnet_support as support
from common.backends.mxnet_support import autograd, gluon, mx, nd, nn
from common.run.checkpoint import Arrays
from common.run.metrics import class_validation
from common.run.training import Run, warm_up_and_decay

from .alphabet import FIRST_CHARACTER, PADDING
from .config import Network
from .dataset import Data, Examples, collate
from .spec import PAPER_HIDDEN, PAPER_LAYERS, VOTE_SCALE, Spec


class Compact(gluon.Block):
    """Each filter looks for one run of characters, and reports its best match anywhere in the text.

    There are too few filters for rare names and words, so every run also votes for the classes, through a hash.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.kernel, self.factors, self.buckets = spec.kernel, np.array([[spec.hash_factors]], np.int64), spec.buckets
        self.embed = nn.Embedding(spec.codes, spec.embedding, weight_initializer=mx.init.Normal(0.05))
        self.conv = nn.Conv1D(spec.filters, spec.kernel, use_bias=False, in_channels=spec.embedding)
        self.norm = nn.LayerNorm(in_channels=spec.filters)
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Dense(len(spec.classes), in_units=spec.filters)
        self.votes = nn.Embedding(spec.buckets, len(spec.classes), weight_initializer=mx.init.Zero())

    def forward(self, codes: nd.NDArray) -> nd.NDArray:  # (batch, time)
        # Padding is masked to zero and the convolution has no bias, so a window of padding scores 0. The first
        # ReLU gives that anyway, which is why the other texts in a batch cannot change this one's result.
        vectors = self.embed.weight.data()
        vectors = vectors * (nd.arange(len(vectors), ctx=codes.context) != PADDING).expand_dims(1)
        margin = nd.full((len(codes), self.kernel), PADDING, codes.context, codes.dtype)
        codes = nd.concat(margin, codes, margin)
        features = self.best_match(codes, vectors).relu()
        # Every filter matches something. The second ReLU silences the weak matches, which are noise.
        return self.out(self.dropout(self.norm(features).relu())) + self.vote(codes)

    def vote(self, codes: nd.NDArray) -> nd.NDArray:
        """(batch, classes). A run of padding alone hashes to 0, which has no vote."""
        with autograd.pause():
            positions, factors = codes.shape[1] - self.kernel + 1, support.to_device(self.factors, codes.context)
            windows = nd.stack(*(codes[:, place : place + positions] for place in range(self.kernel)), axis=2)
            buckets = (windows.expand_dims(3) * factors).sum(axis=2).flatten() % self.buckets
            lengths = (codes != PADDING).astype("float32").sum(axis=1, keepdims=True)
        total = (self.votes(buckets) * (buckets != 0).astype("float32").expand_dims(2)).sum(axis=1)
        return VOTE_SCALE * total / nd.maximum(lengths, 1).sqrt()

    def best_match(self, codes: nd.NDArray, vectors: nd.NDArray) -> nd.NDArray:
        """The convolution's maximum over time, as (batch, filters).

        Only the winning window has a gradient. So find it without autograd, and score just that window with it.
        """
        weight, arange = self.conv.weight.data(), partial(nd.arange, ctx=codes.context, dtype="int32")
        (batch, time), (filters, embedding, kernel) = codes.shape, weight.shape
        with autograd.pause():
            start = support.last_argmax(self.conv(vectors.take(codes).transpose((0, 2, 1))))  # (batch, filters)
            places = start.expand_dims(1) + arange(batch * time).reshape(batch, time, 1)[:, :kernel]
            entries = codes.astype("int32").reshape(-1).take(places) * (kernel * filters)  # (batch, kernel, filters)
            entries = entries + arange(kernel * filters).reshape(1, kernel, filters)
        # What each character adds to each filter at each place in its window.
        table = nd.dot(vectors, weight.transpose((1, 2, 0)).reshape(embedding, -1))  # (codes, kernel * filters)
        return table.reshape(-1).take(entries).sum(axis=1)


class Paper(gluon.Block):
    """The small network of Zhang, Zhao and LeCun (2015)."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec, self.convs, self.dense = spec, nn.Sequential(), nn.Sequential()
        channels, normal = [len(spec.characters), *[spec.filters] * 5], mx.init.Normal(spec.paper_init)
        for before, (width, _) in zip(channels, PAPER_LAYERS, strict=True):
            self.convs.add(nn.Conv1D(spec.filters, width, in_channels=before, weight_initializer=normal))
        for before in (spec.paper_features, PAPER_HIDDEN):
            self.dense.add(nn.Dense(PAPER_HIDDEN, in_units=before, weight_initializer=normal))
        self.dropout = nn.Dropout(spec.dropout)
        self.out = nn.Dense(len(spec.classes), in_units=PAPER_HIDDEN)

    def forward(self, codes: nd.NDArray) -> nd.NDArray:  # (batch, time), up to the full length
        # Every layer is constant over the padding. So carry one position of it, and repeat that where more is needed.
        lengths = self.spec.paper_lengths(codes.shape[1])
        if missing := lengths[0] - codes.shape[1]:
            codes = nd.concat(codes, nd.full((len(codes), missing), PADDING, codes.context, codes.dtype))
        # Padding and unknown characters fall below 0, so they are all zeros, as in the paper.
        x = nd.one_hot(codes - FIRST_CHARACTER, len(self.spec.characters))
        x = x.transpose((0, 2, 1)).expand_dims(2)  # (batch, channels, 1, time): images have the fastest kernels
        for conv, (_, pool), length in zip(self.convs, PAPER_LAYERS, lengths[1:], strict=True):
            weight = conv.weight.data().expand_dims(2)
            x = nd.Convolution(x, weight, conv.bias.data(), kernel=weight.shape[2:], num_filter=len(weight))
            x = nd.Activation(nd.Pooling(x, kernel=(1, pool), stride=(1, pool)) if pool > 1 else x, act_type="relu")
            if missing := length - x.shape[3]:
                x = nd.concat(x, x.slice_axis(axis=3, begin=-1, end=None).repeat(missing, axis=3), dim=3)
        for dense in self.dense:
            x = self.dropout(dense(x).relu())
        return self.out(x)


class TextDataset(Examples, gluon.data.Dataset):
    pass


def build(spec: Spec, device: str) -> gluon.Block:
    net = Paper(spec) if spec.name == Network.paper else Compact(spec)
    net.initialize(mx.init.Xavier(factor_type="in", magnitude=1), support.context(device))  # torch's default
    return net


def fit(run: Run, data: Data) -> None:
    config, split, ctx = run.config, data.split, support.context(run.config.device)
    support.seed(config.seed)
    net = build(data.spec, config.device)
    trainer = gluon.Trainer(net.collect_params(), "adam")
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    state = support.GluonState(net, trainer)

    for epoch in run.epochs(state):
        loader = gluon.data.DataLoader(
            TextDataset(data, config, epoch),
            batch_sampler=run.batches(split.train, epoch, data.codes.lengths),
            batchify_fn=partial(collate, length=data.spec.length),
            num_workers=config.train.workers,
        )
        loss_sum = 0.0
        for step, batch in run.steps(loader):
            codes, labels = (support.to_device(array, ctx) for array in batch)
            trainer.set_learning_rate(config.train.lr * warm_up_and_decay(step.progress))
            with autograd.record():
                loss = cross_entropy(net(codes), labels).sum()
            loss.backward()
            support.decay_weights(net, trainer.learning_rate * config.train.weight_decay)
            trainer.step(step.rows)
            loss_sum += float(loss.asscalar())  # waits; otherwise MXNet would queue the whole epoch in memory

        logits = data.logits(partial(infer, net, ctx), split.validation, config.train.batch_size)
        run.end_epoch(state, loss_sum, class_validation(logits, split.labels[split.validation]))


def infer(net: gluon.Block, ctx: mx.Context, codes: np.ndarray) -> np.ndarray:
    return net(support.to_device(codes, ctx)).asnumpy()  # outside autograd.record(), dropout is off


def load(spec: Spec, weights: Arrays, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a batch of codes to its logits."""
    net = build(spec, device)
    support.set_weights(net, weights)
    return partial(infer, net, support.context(device))
