"""Each task in PyTorch: its loss, and its `decode` for an exported graph."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from . import FittedTask, MultiLabel, Regression

Criterion = Callable[[Tensor, Tensor], Tensor]  # (outputs, targets): the mean loss of a batch


def criterion(task: FittedTask, class_weights: Tensor, for_numbers: Criterion, smoothing: float = 0) -> Criterion:
    if isinstance(task, Regression):
        return for_numbers
    if isinstance(task, MultiLabel):
        return F.binary_cross_entropy_with_logits
    if smoothing:  # given the class weights, torch would smooth each label towards the rare classes
        by_row = torch.nn.CrossEntropyLoss(reduction="none", label_smoothing=smoothing)
        return lambda logits, labels: (by_row(logits, labels) * class_weights[labels]).mean()
    # torch's own mean would divide by the batch's class weights, which differ between processes.
    return lambda logits, labels: F.cross_entropy(logits, labels, class_weights, reduction="none").mean()


def decode(task: FittedTask, outputs: Tensor) -> Tensor:
    """The constants are tensors, since the exporter would round a plain Python number to float32."""
    if isinstance(task, MultiLabel):
        return outputs.sigmoid()
    if isinstance(task, Regression):
        mean, std = (torch.tensor([each], dtype=torch.float64) for each in (task.target_mean, task.target_std))
        numbers = outputs.double() * std + mean
        return numbers if task.outputs > 1 else numbers[:, 0]
    offsets = torch.tensor(task.logit_offsets, dtype=outputs.dtype)
    return ((outputs + offsets) / torch.tensor(task.temperature, dtype=outputs.dtype)).softmax(1)
