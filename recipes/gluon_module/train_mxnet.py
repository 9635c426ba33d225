"""Training by Module.fit, from a Gluon block and a Dataset, through the bridge."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from trainbook.common.data.dataset import Data
from trainbook.common.data.image.images import shifted
from trainbook.common.training.batches import BatchSampler
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import gluon, mx
from trainbook.common.training.mxnet_run import MxnetRun

from .bridge import DatasetIter, block_to_module, dataset_to_arrays, module_to_block, seed_everything
from .config import Bridge


def fit(net: gluon.HybridBlock, data: Data, run: MxnetRun) -> Weights:
    config = data.config
    rows = len(data.split.train)
    batch_size = min(config.train.batch_size, rows)
    sampler = BatchSampler(np.arange(rows), batch_size)
    shapes = [("data", (batch_size, *data.spec.shape))], [("softmax_label", (batch_size,))]
    criterion, loss = weighted(run.weights_of_classes()) if config.train.balance else (None, mx.metric.CrossEntropy())
    module = block_to_module(net, *shapes, criterion)
    adam = mx.optimizer.Adam()
    schedule = run.warm_up_and_decay(len(sampler))
    adam.lr_scheduler = lambda step: config.train.lr * schedule(step - 1)  # MXNet counts steps from 1
    module.init_optimizer(optimizer=adam)
    arrays = dataset_to_arrays(Examples(data, 0)) if config.bridge == Bridge.arrays else None

    for epoch in run.epochs(module):  # resumes from the checkpoint, if there is one
        seed = np.random.randint(2**31)
        seed_everything(seed)  # for the transforms of a Dataset of the user's
        batches = DatasetIter(
            arrays or Examples(data, epoch.index),
            batch_size,
            seed=seed,
            num_workers=0 if arrays else config.train.workers,
            batch_sampler=[plan.rows.tolist() for plan in sampler],
            channels_last=False,  # data.py has seen to that
        )
        prepared = run.prepare_iterator(batches, len(sampler))
        module.fit(prepared, eval_metric=loss, begin_epoch=epoch.index, num_epoch=epoch.index + 1)
        epoch.log(loss.get()[1], rows)
        module_to_block(module, net)
        seed_everything(0)  # such a Dataset may be random, and every epoch should be judged on the same images
        epoch.finish(run.validate(net))  # keeps the best weights, and saves a checkpoint
    seed_everything(0)  # the same for the test rows
    return run.best_weights


def weighted(class_weights: np.ndarray) -> tuple[Callable[..., mx.sym.Symbol], mx.metric.EvalMetric]:
    """Cross-entropy with class weights, which SoftmaxOutput lacks: as a loss to train on, and as a metric to log."""

    def criterion(logits: mx.sym.Symbol, labels: mx.sym.Symbol) -> mx.sym.Symbol:
        # A symbol cannot hold an array of constants, so each row's weight is a sum over the classes.
        weights = mx.sym.add_n(*((labels == label) * weight for label, weight in enumerate(class_weights.tolist())))
        return -logits.log_softmax().pick(labels) * weights

    def sum_and_count(labels: np.ndarray, logits: np.ndarray) -> tuple[float, int]:
        labels = labels.astype(int)
        return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels] @ class_weights[labels]), len(labels)

    return criterion, mx.metric.CustomMetric(sum_and_count)


class Examples:
    """The training rows as one epoch's map-style Dataset. An image stays in bytes until its batch."""

    def __init__(self, data: Data, epoch: int) -> None:
        self.train = data.train
        self.spec = data.spec
        self.margin = data.config.data.shift
        rng = np.random.default_rng([data.config.seed, epoch, 1])  # drawn here, so that loader workers change nothing
        self.shifts = rng.integers(-self.margin, self.margin + 1, size=(len(self), 2))
        self.flipped = rng.random(len(self)) < (0.5 if data.config.data.flip else 0)

    def __len__(self) -> int:
        return len(self.train)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.int32]:
        image, label = self.train[index]
        image = self.spec.fitted(image)
        image = shifted(image, *self.shifts[index].tolist()) if self.margin else image
        return image[:, :, ::-1] if self.flipped[index] else image, np.int32(label)
