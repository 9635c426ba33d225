"""The training loop, in PyTorch. The first epoch fits the head on frozen features, and the others tune the network."""

import numpy as np
import torch
from torch import Tensor
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from trainbook.common.console import say
from trainbook.common.data.dataset import Data
from trainbook.common.training.checkpoint import Weights
from trainbook.common.training.linear_probe import fit_linear_probe
from trainbook.common.training.torch_augment import random_jitter, random_mirror
from trainbook.common.training.torch_batches import BatchLoader, to_device
from trainbook.common.training.torch_run import TorchRun

from .model_torch import Classifier, freeze_slow_weights, load_pretrained

FEW_ROWS = 200  # on fewer validation rows, accuracy is mostly luck, so their loss chooses the epoch


def fit(network: Classifier, data: Data, run: TorchRun) -> Weights:
    config = data.config
    train = config.train
    if not (run.checkpoint.history or run.first_weights):  # resume and --init bring their own weights
        load_pretrained(network, data)
    size = early_size = network.size
    if config.model.pretrained and not config.model.tune_all:
        freeze_slow_weights(network.backbone)
        if not data.spec.backbone.has_fixed_size:  # smaller images are quicker, and a small set overfits them less
            early_size = tuple(min(side, max(side // 64 * 32, 160)) for side in size)

    def augment(images: Tensor, rng: np.random.Generator) -> Tensor:
        if config.data.flip:
            images = random_mirror(images, rng)
        return random_jitter(images, rng) if config.data.jitter else images

    model, loader = run.prepare(network, BatchLoader(data, augment))  # for the device, the precision and torchrun
    optimizer = AdamW(model.parameters(), train.lr, weight_decay=train.weight_decay, fused=True)
    tuning_epochs = max(train.epochs - 1, 1)  # the first epoch has no steps
    schedule = LambdaLR(optimizer, run.warm_up_and_decay(len(loader) * tuning_epochs / train.epochs))
    # The task's loss. A head that already fits the rows would leave little gradient without label smoothing.
    criterion = run.criterion(smoothing=0.1)

    for epoch in run.epochs(model, optimizer, schedule):  # resumes from the checkpoint, if there is one
        model.eval()  # BatchNorm keeps its pretrained statistics, on which the head was fitted
        if epoch.index == 0:
            logits = fit_head(network, data, run)
            epoch.log(criterion(logits, to_device(data.targets[data.split.train], config.device)), len(logits))
        elif epoch.index == 1 and run.processes.gather(head_is_enough(data, run))[0]:
            say("Stopping, since the head is too good for so few rows to show a gain. train.enough=0 tunes anyway.")
            break
        else:
            network.size = early_size if epoch.index <= 0.8 * tuning_epochs else size
            for images, labels in loader:
                loss = criterion(model(images), labels)
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                epoch.log(loss, len(labels))
            network.size = size
        # This keeps the best epoch, so the tuned weights are kept only if they beat the frozen ones.
        epoch.finish(run.validate(model), by_loss=len(data.split.validation) < FEW_ROWS)
    return run.best_weights


def head_is_enough(data: Data, run: TorchRun) -> bool:
    """Whether its loss on a few validation rows is low, and far below a constant's, which rare classes make low too."""
    truth = data.truth[data.split.validation]
    if not (0 < len(truth) < FEW_ROWS and run.processes.is_main):
        return False
    constant = data.task.validate(np.tile(data.task.constant_outputs(truth), (len(truth), 1)), truth)
    return run.checkpoint.history[0]["validation_loss"] < min(data.config.train.enough, constant.loss / 3)


@torch.no_grad()
def fit_head(network: Classifier, data: Data, run: TorchRun) -> Tensor:
    """Fit the head to the frozen features, and return its outputs for the training rows."""
    split = data.split
    features, val_features = run.frozen_features(lambda rows: compute_features(network, data, run, rows))
    head = fit_linear_probe(data.task, features, data.truth[split.train], val_features, data.truth[split.validation])
    weight, bias = run.processes.gather(head)[0]  # every process must start from the very same one
    network.head.load_state_dict({"weight": torch.as_tensor(weight), "bias": torch.as_tensor(bias)})
    return network.head(to_device(features, data.config.device))


def compute_features(network: Classifier, data: Data, run: TorchRun, rows: np.ndarray) -> np.ndarray:
    device = data.config.device
    batch_size = data.config.train.batch_size
    own_rows = np.array_split(rows, run.processes.world_size)[run.processes.rank]
    starts = range(0, len(own_rows), batch_size)
    parts = []
    for start in run.track(starts, len(starts)):
        images = data.spec.encode([data.rows.inputs[row] for row in own_rows[start : start + batch_size]])
        with torch.autocast(device, torch.bfloat16, enabled=data.config.precision == "bf16"):
            # A copy, since a ViT's features are a view that would keep all of its tokens in memory.
            parts.append(network.features(to_device(images, device)).to(torch.float32, copy=True))
    own_features = [part.cpu().numpy() for part in parts]  # only now, so that a GPU works while images are encoded
    return np.concatenate([part for theirs in run.processes.gather(own_features) for part in theirs])
