"""Training by Module.fit, from a custom DataIter. train_torch.py is its twin."""

from collections.abc import Iterator

import numpy as np

from trainbook.common.console import say
from trainbook.common.data.dataset import Data
from trainbook.common.training.batches import BatchSampler
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import SILENT, context, get_weights, mx, set_weights
from trainbook.common.training.mxnet_run import MxnetRun

from .augment_mxnet import augment
from .iterator import PairIter
from .ridge import with_ridge

LABEL = "Pa_label"


def fit(net: mx.mod.Module, data: Data, run: MxnetRun) -> Weights:
    config = data.config
    rows = data.split.train
    if config.train.workers:
        say("train.workers governs torch alone. The iterator reads decoded images, and needs none.")
    sampler = BatchSampler(rows, config.train.batch_size)
    iterator = pair_iterator(data)
    errors = (net.symbol - mx.sym.var(LABEL)).abs()
    capped = mx.sym.minimum(errors, config.train.huber_delta)
    huber = (capped * (2 * errors - capped)).mean(axis=1, keepdims=True)  # for a small error, its square
    # A mean over the batch's own rows. Module would divide by the full batch size, however short the batch.
    objective = mx.sym.MakeLoss(huber, normalization="batch")
    module = mx.mod.Module(objective, label_names=[LABEL], context=context(config.device), logger=SILENT)
    module.bind(iterator.provide_data, iterator.provide_label)
    set_weights(module, get_weights(net))
    adam = AdamW(config.train.weight_decay)
    schedule = run.warm_up_and_decay(len(sampler))
    loss = mx.metric.Loss()
    adam.lr_scheduler = lambda step: config.train.lr * schedule(step - 1)  # MXNet counts steps from 1
    module.init_optimizer(kvstore=None, optimizer=adam)
    batches = run.prepare_iterator(iterator, len(sampler))

    for epoch in run.epochs(module):  # resumes from the checkpoint, if there is one
        iterator.follow(augmented_batches(iterator, sampler, data))
        module.fit(batches, eval_metric=loss, begin_epoch=epoch.index, num_epoch=epoch.index + 1)
        epoch.log(loss.get()[1], len(rows))
        set_weights(net, get_weights(module))
        epoch.finish(run.validate(net), since=config.first_kept_epoch())  # keeps the best, saves a checkpoint
    set_weights(net, get_weights(module))  # a resumed run may have had no epoch left
    return with_ridge(net, data, run)  # the best epoch, mixed with a ridge regression on the flow


class AdamW(mx.optimizer.Adam):
    """Adam that decays the convolutions' kernels. Its own `wd` is added to the gradient, which is another method."""

    def __init__(self, decay: float) -> None:
        super().__init__(rescale_grad=1)
        self.decay = decay

    def update(self, index: int, weight: mx.nd.NDArray, grad: mx.nd.NDArray, state: tuple[mx.nd.NDArray, ...]) -> None:
        decay = self.decay * weight if weight.ndim == 4 else 0
        super().update(index, weight, grad, state)
        weight -= self.learning_rate * decay


def pair_iterator(data: Data) -> PairIter:
    """A PairIter over the cached planes. An image's motion depends on its pair, so here no two rows share an image."""
    planes = data.rows.inputs.pixels
    mean, std = data.spec.mean_and_std()
    return PairIter(
        planes.reshape(2 * len(planes), -1, *planes.shape[2:]),
        np.arange(2 * len(planes)).reshape(-1, 2),
        data.targets,
        batch_size=min(data.config.train.batch_size, len(data.split.train)),
        mean=mean,
        std=std,
        label_name=LABEL,
        channels_last=False,  # the store has its channels first
        check_range=False,  # the mean and std were measured on it
    )


def augmented_batches(iterator: PairIter, sampler: BatchSampler, data: Data) -> Iterator[list[int]]:
    """An epoch's batches of rows. Before each, the iterator's augmentation is seeded as the torch loader's is."""
    rng: np.random.Generator
    iterator.augment = lambda pair, _row: augment(pair, rng, data.spec.symmetries, data.config.data.shift)
    for plan in sampler:
        rng = np.random.default_rng(plan.seed)
        yield plan.rows.tolist()
