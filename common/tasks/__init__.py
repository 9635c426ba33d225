"""The tasks: classes, numbers and several labels. They have the same methods, for targets, scores and predictions."""

from typing import Any

import numpy as np

from ..data.settings import Task
from .classification import Classification
from .multilabel import MultiLabel
from .regression import Regression

FittedTask = Classification | MultiLabel | Regression
TASKS: dict[Task, type[FittedTask]] = {task.kind: task for task in (Classification, MultiLabel, Regression)}


def task_saved_in(description: dict[str, Any]) -> type[FittedTask]:
    """The task whose fields a model.json holds."""
    if "classes" not in description:
        return Regression
    return MultiLabel if "label_shares" in description else Classification


def task_of_scores(metrics: list[str], cells: np.ndarray) -> tuple[FittedTask, np.ndarray]:
    """A task that gives these metrics, and the values of `cells`. They are (any, rows, targets), the truth first."""
    if Classification.overall in metrics:
        classes, numbers = np.unique(cells, return_inverse=True)
        return Classification(list(classes)), numbers.reshape(cells.shape[:2])
    if MultiLabel.overall in metrics:
        cells = np.char.lstrip(cells[..., 0].astype(str), "'")  # which a spreadsheet needs before some labels
        task = MultiLabel(sorted({label for cell in np.unique(cells) for label in cell.split(";")} - {""}), [])
        return task, np.array([list(map(task.parse, column)) for column in cells])
    values = cells.astype(float)
    spreads = [each or 1.0 for each in values[0].std(axis=0)]
    return Regression(list(range(len(spreads))), target_std=spreads), values if len(spreads) > 1 else values[..., 0]
