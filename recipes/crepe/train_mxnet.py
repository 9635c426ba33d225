"""The training loop, in Gluon. train_torch.py is its twin."""

from functools import partial
from operator import itemgetter

from trainbook.common.data.dataset import Data
from trainbook.common.training.batches import Batches
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import autograd, gluon
from trainbook.common.training.mxnet_run import MxnetRun

from .crops_mxnet import crop
from .second_step import fit_ngram_model


def fit(net: gluon.Block, data: Data, run: MxnetRun) -> Weights:
    train = data.config.train
    length = data.spec.length
    batches = Batches(data, partial(crop, share=train.crop, length=length), data.rows.store.lengths.clip(max=length))
    loader = run.prepare(  # for the device
        gluon.data.DataLoader(batches, 1, sampler=batches.sampler, batchify_fn=itemgetter(0), num_workers=train.workers)
    )
    trainer = gluon.Trainer(net.collect_params(), "adam")
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    schedule = run.warm_up_and_decay(len(loader))
    class_weights = run.class_weights()  # all 1, unless train.balance is set

    for epoch in run.epochs(net, trainer):  # resumes from the checkpoint, if there is one
        for step, (codes, labels) in enumerate(loader, epoch.index * len(loader)):
            trainer.set_learning_rate(train.lr * schedule(step))
            with autograd.record():
                loss = (cross_entropy(net(codes), labels) * class_weights.take(labels)).mean()
            loss.backward()
            decay_weights(net, trainer.learning_rate * train.weight_decay)
            trainer.step(1)  # the loss is already a mean
            epoch.log(loss.asscalar(), len(labels))  # this waits, or MXNet would queue the whole epoch in memory
        epoch.finish(run.validate(net))  # keeps the best weights, and saves a checkpoint

    # The second step fits a linear model of n-grams, and mixes it with the network of the best epoch.
    return run.best_weights | fit_ngram_model(net, data, run)


def decay_weights(net: gluon.Block, share: float) -> None:
    """Before an Adam step, this makes it AdamW, which MXNet lacks. MXNet's own `wd` is an L2 penalty instead."""
    for parameter in net.collect_params().values():
        if share and parameter.grad_req != "null":
            weight = parameter.data()
            weight *= 1 - share
