"""The model, the training loop and inference, in Gluon. train_torch.py is its twin."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from trainbook.common.backends import mxnet_support as support
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import autograd, gluon, mx, nn
from trainbook.common.training.run import Run

from .whitening import Whitened


def build(terms: int, intercept: bool, device: str) -> nn.Dense:
    net = nn.Dense(1, in_units=terms, use_bias=intercept, dtype="float64")
    net.initialize(mx.init.Zero(), support.context(device))  # one minimum, so no symmetry to break
    return net


def fit(run: Run, data: Whitened) -> None:
    config, ctx = run.config, support.context(run.config.device)
    net = build(data.x.shape[1], data.intercept, config.device)
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    half_squared_error = gluon.loss.L2Loss()  # made once here, and called in the loop
    state = support.GluonState(net, trainer)

    for epoch in run.epochs(state):
        batches = run.batches(np.arange(len(data)), epoch)
        loader = gluon.data.DataLoader(
            data, batch_size=1, sampler=batches, batchify_fn=itemgetter(0), num_workers=config.train.workers
        )
        loss_sum = 0.0
        for step, batch in run.steps(loader):
            x, y = (support.to_device(array, ctx) for array in batch)
            # Minibatches disagree, so their rate falls to zero for the weights to settle.
            trainer.set_learning_rate(config.train.lr * (1 - step.progress if len(batches) > 1 else 1))
            with autograd.record():
                loss = half_squared_error(net(x), y).sum()
            loss.backward()
            trainer.step(len(data))  # all rows, not the batch's: a pass adds up to one step, and cannot overshoot
            loss_sum += float(loss.asscalar())
        run.end_epoch(state, loss_sum, None)


def load(weights: Weights, terms: int, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a batch of terms to its predictions."""
    net = build(terms, True, device)
    support.set_weights(net, weights)
    return lambda batch: net(support.to_device(batch, support.context(device))).asnumpy()[:, 0]
