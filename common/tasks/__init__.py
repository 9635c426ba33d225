"""The tasks: classes, numbers and several labels. They have the same methods, for targets, scores and predictions."""

from typing import Any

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
