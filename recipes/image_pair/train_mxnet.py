"""The network as a symbol, its training by Module.fit, and inference. train_torch.py is its twin."""

import math
from functools import partial

import numpy as np

from trainbook.common.backends import mxnet_support as support
from trainbook.common.console import say
from trainbook.common.tasks.scores import value_validation
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import mx
from trainbook.common.training.run import Run

from .augment import Augment
from .data import Data, Forward
from .iterator import PairIter
from .spec import EPSILON, SHARPNESS, Spec

LABEL = "Pa_label"


def normalise(x: mx.sym.Symbol, name: str) -> mx.sym.Symbol:
    return mx.sym.BatchNorm(x, eps=EPSILON, fix_gamma=False, name=name)  # by default, a symbol's scale never trains


def convolve(x: mx.sym.Symbol, name: str, channels: int, kernel: int, stride: int) -> mx.sym.Symbol:
    window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
    x = mx.sym.Convolution(x, num_filter=channels, no_bias=True, name=f"{name}.conv", **window)
    return normalise(x, f"{name}.norm")


def correlate(left: mx.sym.Symbol, right: mx.sym.Symbol, spec: Spec) -> mx.sym.Symbol:
    """What mx.sym.Correlation sums, in operators whose gradients are faster. They work best with the batch last."""
    height, width, shifts = math.ceil(spec.height / 4), math.ceil(spec.width / 4), range(2 * spec.reach + 1)
    right = right.pad(mode="constant", pad_width=(0,) * 4 + (spec.reach,) * 4)
    left, right = left.transpose((1, 2, 3, 0)), right.transpose((1, 2, 3, 0))
    rows = [right.slice_axis(1, y, y + height) for y in shifts]
    ones = mx.sym.ones((1, spec.features))  # a product with these is a sum over the features
    matches = [mx.sym.dot(ones, left * row.slice_axis(2, x, x + width)) for row in rows for x in shifts]
    return mx.sym.concat(*matches, dim=0).transpose((3, 0, 1, 2))


def network(spec: Spec) -> mx.sym.Symbol:
    """One encoder sees each image. The head sees both results, and how well they match at small shifts."""
    images = mx.sym.var("data").reshape((-1, 3, 0, 0))  # from (batch, 6, height, width); 0 keeps a size
    x = convolve(images, "first", spec.features, 5, 2).relu()
    both = convolve(x, "second", spec.features, 3, 2).reshape((-1, 2 * spec.features, 0, 0))
    # Features of unit length, so that a match is a cosine, whatever the contrast.
    left, right = (mx.sym.L2Normalization(half, eps=EPSILON, mode="channel") for half in both.split(num_outputs=2))
    cosines = correlate(left, right, spec)  # (batch, shifts, height / 4, width / 4)
    # Which shift wins says how the place moved, and that carries over to things that look different.
    winners = (SHARPNESS * cosines).softmax(axis=1)
    x = normalise(mx.sym.concat(winners, cosines.mean(axis=1, keepdims=True), both.relu()), "mix")
    for index, (_, channels, stride) in enumerate(spec.head_layers()):
        x = convolve(x, f"head.{index}", channels, 3, stride).relu()
    return mx.sym.FullyConnected(x.mean(axis=(2, 3)), num_hidden=1, name="out")  # (batch, 1)


def fit(run: Run, data: Data) -> None:
    config, split, spec = run.config, data.split, data.spec
    if config.train.workers:
        say("train.workers governs torch alone. The iterator reads decoded images, and needs none.")
    white = np.iinfo(data.store.dtype).max
    mean, std = spec.pixel_mean * white, spec.pixel_std * white
    batch_size = min(config.train.batch_size, len(split.train))
    # The store has its channels first, and the mean and std were measured on it, so neither needs checking.
    iterator = PairIter(
        data.store.pixels,
        data.pairs,
        data.labels(),
        batch_size,
        mean=mean,
        std=std,
        label_name=LABEL,
        channels_last=False,
        check_range=False,
    )

    # A mean over the batch's own rows. Module would divide by the full batch size, however short the batch.
    loss = mx.sym.MakeLoss((network(spec) - mx.sym.var(LABEL)).square(), normalization="batch")
    adam = mx.optimizer.Adam(rescale_grad=1)
    adam.lr_scheduler = run.rate_by_step(len(split.train))
    module = mx.mod.Module(loss, label_names=[LABEL], context=support.context(config.device), logger=support.SILENT)
    module.bind(iterator.provide_data, iterator.provide_label)
    support.seed(config.seed)
    module.init_params(mx.init.Xavier(factor_type="in", magnitude=1))  # torch's default
    module.init_optimizer(kvstore=None, optimizer=adam)
    state, losses = support.ModuleState(module), mx.metric.Loss()

    for epoch in run.epochs(state):
        iterator.augment = Augment(config, epoch, len(data.pairs))
        iterator.follow(run.batches(split.train, epoch))
        iterator.batches = support.module_batches(run, iterator.batches)
        module.fit(iterator, eval_metric=losses, begin_epoch=epoch, num_epoch=epoch + 1)  # forward, backward, step

        guess = data.predict(load(spec, state.weights(), config.device), split.validation, config.train.batch_size)
        validation = value_validation(guess, data.targets[split.validation], spec.target_std)
        run.end_epoch(state, float(losses.sum_metric), validation)


def infer(module: mx.mod.Module, pairs: np.ndarray) -> np.ndarray:
    module.forward(mx.io.DataBatch([support.to_device(pairs, mx.cpu())]), is_train=False)
    return module.get_outputs()[0].asnumpy()


def load(spec: Spec, weights: Weights, device: str) -> Forward:
    """A function from a batch of standardised pairs to its (batch, 1) outputs."""
    module = mx.mod.Module(network(spec), label_names=None, context=support.context(device), logger=support.SILENT)
    module.bind([("data", (1, 6, spec.height, spec.width))], for_training=False)
    support.set_module_weights(module, weights)
    return partial(infer, module)
