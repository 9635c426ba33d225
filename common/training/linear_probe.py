"""A linear head on a frozen network's features: logistic regression for classes or labels, and ridge for numbers."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import LBFGS

from ..tasks import FittedTask
from ..tasks.in_torch import criterion

Head = tuple[np.ndarray, np.ndarray]  # the weight, (outputs, features), and the bias, (outputs,)

PENALTIES = np.logspace(0, -4, 9)  # per feature, strongest first
DEFAULT_PENALTY = 0.03  # when there are no validation rows to choose on
SQUARED_ERROR_SCALE = 0.05  # it curves more sharply than cross-entropy, and so needs stronger penalties


def fit_linear_probe(
    task: FittedTask, features: np.ndarray, truth: np.ndarray, val_features: np.ndarray, val_truth: np.ndarray
) -> Head:
    """The head with the lowest validation loss, as nn.Linear holds it. `truth` is as in `Data.truth`."""
    return choose_linear_probe(task, features, truth, val_features, val_truth)[0]


def choose_linear_probe(
    task: FittedTask, features: np.ndarray, truth: np.ndarray, val_features: np.ndarray, val_truth: np.ndarray
) -> tuple[Head, float]:
    """That head and its penalty, with which `linear_probes` can fit more rows."""
    penalties = PENALTIES if len(val_truth) else [DEFAULT_PENALTY]
    heads = []
    losses = []
    for weight, bias in linear_probes(task, features, truth, penalties):
        heads.append((weight, bias))
        losses.append(task.validate(val_features @ weight.T + bias, val_truth).loss if len(val_truth) else 0.0)
        if losses[-1] > min(losses):  # weaker penalties would be worse still, and slower to fit
            break
    return heads[np.argmin(losses)], penalties[np.argmin(losses)]


def linear_probes(
    task: FittedTask, features: np.ndarray, truth: np.ndarray, penalties: Iterable[float]
) -> Iterator[Head]:
    """A head for each penalty on the squares of the weights."""
    mean = features.mean(axis=0)
    variance = features.var(axis=0)
    # The floor keeps a nearly constant feature from getting a huge weight, which fine-tuning would then upset.
    scale = np.sqrt(variance + 0.01 * variance.mean() + 1e-12)
    inputs = torch.tensor((features - mean) / scale, dtype=torch.float32)
    targets = torch.tensor(task.encode(truth))
    weight = torch.zeros(task.outputs, len(mean), requires_grad=True)
    bias = torch.tensor(task.constant_outputs(truth), dtype=torch.float32, requires_grad=True)
    mean_loss = criterion(
        task, torch.tensor(task.class_weights).float(), lambda *pair: SQUARED_ERROR_SCALE * F.mse_loss(*pair)
    )

    @torch.enable_grad()
    def penalised_loss() -> Tensor:
        weight.grad = bias.grad = None
        loss = mean_loss(F.linear(inputs, weight, bias), targets) * targets[0].numel()  # summed over a row's targets
        loss = loss + penalty * len(mean) / len(inputs) * weight.square().sum() / 2
        loss.backward()
        return loss

    for penalty in penalties:  # noqa: B007 (penalised_loss reads it)
        tolerance = 1e-4 * penalised_loss().item()  # each fit starts from the last one
        optimizer = LBFGS(
            [weight, bias], max_iter=200, tolerance_grad=tolerance, history_size=10, line_search_fn="strong_wolfe"
        )
        optimizer.step(penalised_loss)
        unscaled = weight.detach().numpy() / scale  # so that the head takes the features as the network gives them
        yield unscaled, bias.detach().numpy() - unscaled @ mean
