"""The training loop, in Gluon. train_torch.py is its twin."""

from operator import itemgetter

from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.mxnet_backend import autograd, gluon
from trainbook.common.training.mxnet_run import MxnetRun

from .whitening import WhitenedBatches


def fit(net: gluon.Block, data: Data, run: MxnetRun) -> Weights:
    batches = WhitenedBatches(data)
    workers = data.config.train.workers
    loader = run.prepare(  # for the device
        gluon.data.DataLoader(batches, 1, sampler=batches.sampler, batchify_fn=itemgetter(0), num_workers=workers)
    )
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    half_squared_error = gluon.loss.L2Loss()  # made once here, and called in the loop

    for epoch in run.epochs(net, trainer):  # resumes from the checkpoint, if there is one
        for step, (x, y, row_weights) in enumerate(loader, epoch.index * len(loader)):
            trainer.set_learning_rate(batches.learning_rate(step))
            with autograd.record():
                loss = half_squared_error(net(x), y, row_weights).mean()
            loss.backward()
            trainer.step(1)  # the loss is already a mean
            epoch.log(loss.asscalar(), len(y))
        epoch.finish()  # saves a checkpoint
    return batches.map_back(run.best_weights)  # for the terms and the target as they were before whitening
