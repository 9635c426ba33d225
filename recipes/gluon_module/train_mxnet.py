"""The networks as Gluon blocks, their training by Module.fit through the bridge, and inference."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

from trainbook.common.backends import mxnet_support as support
from trainbook.common.errors import UserError
from trainbook.common.tasks.classification import logits_in_batches
from trainbook.common.tasks.scores import class_validation
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import gluon, mx, nd, nn
from trainbook.common.training.run import Run

from .bridge import DatasetIter, block_to_module, dataset_to_arrays, module_to_block, seed_everything
from .config import SMALL, Route
from .data import Data, Examples
from .spec import Spec
from .zoo import zoo_classifier


def small_cnn(spec: Spec) -> gluon.HybridBlock:
    """Two convolutions at each size, halving it until it is 8 or less."""
    net = nn.HybridSequential()
    stages = max(math.ceil(math.log2(max(spec.shape[1:]) / 8)) + 1, 2)
    for stage in range(stages):
        if stage:
            net.add(nn.MaxPool2D(2, ceil_mode=True))
        for _ in range(2):
            convolution = nn.Conv2D(spec.width * min(2**stage, 4), 3, padding=1, use_bias=False)
            net.add(convolution, nn.BatchNorm(), nn.Activation("relu"))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(len(spec.classes)))
    return net


class Network(gluon.HybridBlock):
    """The scaling is inside, so that the exported symbol takes plain pixels."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.mean, self.std = spec.mean, spec.std
        self.body = small_cnn(spec) if spec.name == SMALL else zoo_classifier(spec.name, len(spec.classes))

    def hybrid_forward(self, F: ModuleType, images: nd.NDArray) -> nd.NDArray:  # (batch, channels, height, width)
        return self.body((images - self.mean) / self.std).flatten()  # (batch, classes)


def build(spec: Spec, device: str) -> gluon.HybridBlock:
    with mx.name.NameManager():  # Gluon names a block by counting those made so far, and saved names must not vary
        net = Network(spec)
    net.initialize(mx.init.Xavier(magnitude=2), support.context(device))
    net.hybridize()
    try:
        fits = infer(net, np.zeros((1, *spec.shape), np.float32)).shape == (1, len(spec.classes))
    except (mx.MXNetError, ValueError):
        fits = False
    if not fits:
        raise UserError(
            f"{spec.name} does not take images of {spec.shape[1]}x{spec.shape[2]}. ImageNet networks are made for "
            "data.size=224 or 299, and those named cifar_ for 32."
        )
    return net


def fit(run: Run, data: Data) -> None:
    config, split = run.config, data.split
    support.seed(config.seed)
    net = build(data.spec, config.device)
    batch_size = min(config.train.batch_size, len(split.train))
    shapes = [("data", (batch_size, *data.spec.shape))], [("softmax_label", (batch_size,))]
    module = block_to_module(net, *shapes, context=support.context(config.device))
    adam = mx.optimizer.Adam()
    adam.lr_scheduler = run.rate_by_step(len(split.train))
    module.init_optimizer(optimizer=adam)
    state, losses = support.ModuleState(module), mx.metric.CrossEntropy()
    arrays = dataset_to_arrays(Examples(data, split.train, config, 0)) if config.bridge == Route.arrays else None

    for epoch in run.epochs(state):
        epoch_seed = int(np.random.default_rng([config.seed, epoch, 2]).integers(2**31))
        seed_everything(epoch_seed)  # for the transforms of a Dataset of the user's
        batches = DatasetIter(
            arrays or Examples(data, split.train, config, epoch),
            batch_size,
            seed=epoch_seed,
            num_workers=0 if arrays else config.train.workers,
            batch_sampler=run.batches(np.arange(len(split.train)), epoch),
            channels_last=False,  # dataset.py has seen to that
        )
        batches.batches = support.module_batches(run, batches.batches)
        module.fit(batches, eval_metric=losses, begin_epoch=epoch, num_epoch=epoch + 1)  # forward, backward, step

        module_to_block(module, net)
        logits = logits_of(partial(infer, net), data, split.validation, batch_size)
        run.end_epoch(state, float(losses.sum_metric), class_validation(logits, split.labels[split.validation]))


def logits_of(forward: Callable[[np.ndarray], np.ndarray], data: Data, rows: np.ndarray, batch_size: int) -> np.ndarray:
    seed_everything(0)  # a Dataset of the user's may be random, and every epoch should be judged on the same images
    return logits_in_batches(forward, map(data.image, rows), len(data.spec.classes), batch_size)


def infer(net: gluon.HybridBlock, images: np.ndarray) -> np.ndarray:
    context = next(iter(net.collect_params().values())).list_ctx()[0]
    return net(nd.array(images, context, "float32")).asnumpy()


def load(spec: Spec, weights: Weights, device: str) -> gluon.HybridBlock:
    net = build(spec, device)
    module = block_to_module(net, [("data", (1, *spec.shape))], [("softmax_label", (1,))])
    support.set_module_weights(module, weights)
    module_to_block(module, net)
    return net


def export(net: gluon.HybridBlock, folder: Path) -> None:
    """model-symbol.json and model-0000.params, which MXNet opens without this project."""
    net.export(str(folder / "model"))
    nd.waitall()
