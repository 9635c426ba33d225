"""Classification and regression: targets, splits, scores, prediction columns and baselines."""

from ..recipe import Task
from .classification import Classification
from .regression import Regression

FittedTask = Classification | Regression
TASKS: dict[Task, type[FittedTask]] = {Task.classification: Classification, Task.regression: Regression}
