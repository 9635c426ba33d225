"""The training loop, in PyTorch. The first epoch fits the head on frozen features, and the others tune everything."""

import numpy as np
import torch
from torch import Tensor
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.config.settings import Precision
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.linear_probe import fit_linear_probe
from trainbook.common.training.torch_augment import random_mirror
from trainbook.common.training.torch_batches import BatchLoader, to_device
from trainbook.common.training.torch_run import TorchRun

from .model_torch import Classifier, load_pretrained

FEW_ROWS = 200  # on fewer validation rows, accuracy is mostly luck, so their loss chooses the epoch
GENTLE_STEPS = 30  # Adam's first steps move every weight by the whole rate, so even a short run warms up this long


def fit(network: Classifier, data: Data, run: TorchRun) -> Weights:
    train = data.config.train
    if not (run.checkpoint.history or run.first_weights):  # resume and --init bring their own weights
        load_pretrained(network, data)
    batches = BatchLoader(data, random_mirror if data.spec.flip else None)
    model, loader = run.prepare(network, batches)  # for the device, the precision and torchrun
    optimizer = AdamW(model.parameters(), train.lr, weight_decay=train.weight_decay, fused=True)
    share = run.warm_up_and_decay(len(loader))
    stretch = train.epochs / max(train.epochs - 1, 1)  # the first epoch has no steps
    schedule = LambdaLR(optimizer, lambda step: share(int(step * stretch)) * min((step + 1) / GENTLE_STEPS, 1))
    criterion = run.criterion()  # the task's loss, which any (outputs, targets) function can replace

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        model.eval()  # BatchNorm keeps its pretrained statistics, on which the head was fitted
        if epoch.index == 0:
            logits = fit_head(network, data, run)
            epoch.log(criterion(logits, torch.as_tensor(data.targets[data.split.train]).to(logits.device)), len(logits))
        else:
            for images, labels in loader:
                loss = criterion(model(images), labels)
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                epoch.log(loss, len(labels))
        # This keeps the best epoch, so the tuned weights are kept only if they beat the frozen ones.
        epoch.finish(run.validate(model), by_loss=len(data.split.validation) < FEW_ROWS)
    return run.best_weights


@torch.no_grad()
def fit_head(network: Classifier, data: Data, run: TorchRun) -> Tensor:
    """Fit the head to the frozen features, and return its outputs for the training rows."""
    split = data.split
    features, val_features = run.frozen_features(lambda rows: compute_features(network, data, run, rows))
    head = fit_linear_probe(data.task, features, data.truth[split.train], val_features, data.truth[split.validation])
    weight, bias = run.processes.gather(head)[0]  # every process must start from the very same one
    network.head.load_state_dict({"weight": torch.as_tensor(weight), "bias": torch.as_tensor(bias)})
    return network.head(torch.as_tensor(features, device=data.config.device))


def compute_features(network: Classifier, data: Data, run: TorchRun, rows: np.ndarray) -> np.ndarray:
    device = data.config.device
    batch_size = data.config.train.batch_size
    own_rows = np.array_split(rows, run.processes.world_size)[run.processes.rank]
    starts = range(0, len(own_rows), batch_size)
    parts = []
    for start in run.track(starts, len(starts)):
        images = data.spec.encode([data.rows.inputs[row] for row in own_rows[start : start + batch_size]])
        with torch.autocast(device, torch.bfloat16, enabled=data.config.precision == Precision.bf16):
            # A copy, since a ViT's features are a view that would keep all of its tokens in memory.
            parts.append(network.features(to_device(images, device)).to(torch.float32, copy=True))
    own_features = [part.cpu().numpy() for part in parts]  # only now, so that a GPU works while images are encoded
    return np.concatenate([part for theirs in run.processes.gather(own_features) for part in theirs])
