"""The training loop, in PyTorch. The first epoch fits the head on frozen features, and the others tune the encoder."""

from dataclasses import replace

import numpy as np
from torch.nn.utils import clip_grad_norm_
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.torch_batches import BatchLoader
from trainbook.common.training.torch_run import TorchRun

from .model_torch import TextClassifier
from .probe_torch import fit_first_head, fit_linear_models

FEW_ROWS = 200  # on fewer validation rows, a score is mostly luck, so their loss chooses the epoch


def fit(network: TextClassifier, data: Data, run: TorchRun) -> Weights:
    train = data.config.train
    spec = replace(data.spec, ngram_share=0)  # so that a batch holds only what the encoder reads
    lengths = np.minimum(spec.widths(data.rows.inputs), spec.window)
    batches = BatchLoader(replace(data, spec=spec), lengths=lengths)  # like lengths share a batch, so little is padding
    model, loader = run.prepare(network, batches)  # for the device, the precision and torchrun
    optimizer = AdamW(model.parameters(), train.lr, fused=True)
    tuning_epochs = max(train.epochs - 1, 1)  # the first epoch has no steps
    schedule = LambdaLR(optimizer, run.warm_up_and_decay(len(loader) * tuning_epochs / train.epochs))
    criterion = run.criterion()  # the task's loss: cross-entropy, squared error or binary cross-entropy

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        if epoch.index == 0:
            epoch.log(fit_first_head(network, data, run), len(data.split.train))
        else:
            for tokens, targets in loader:
                loss = criterion(model(tokens), targets)
                loss.backward()
                clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                epoch.log(loss, len(targets))
        # This keeps the best epoch, so the tuned weights are kept only if they beat the frozen ones.
        epoch.finish(run.validate(model), by_loss=len(data.split.validation) < FEW_ROWS)

    return run.best_weights | fit_linear_models(network, data, run) if run.processes.is_main else {}
