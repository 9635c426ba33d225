"""Classification and regression: targets, scores, prediction columns and baselines."""

from ..data.settings import Task
from .classification import Classification
from .regression import Regression
from .several_targets import SeveralTargets

FittedTask = Classification | Regression | SeveralTargets
TASKS: dict[Task, type[Classification | Regression]] = {
    Task.classification: Classification,
    Task.regression: Regression,
}


def task_class(task: Task, target: object) -> type[FittedTask]:
    """`target` is the target's name, or a list of several."""
    return SeveralTargets if isinstance(target, list) else TASKS[task]
