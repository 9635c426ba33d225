"""Classification and regression: targets, scores, prediction columns and baselines. Both have the same methods."""

from ..data.settings import Task
from .classification import Classification
from .regression import Regression

FittedTask = Classification | Regression
TASKS: dict[Task, type[FittedTask]] = {Task.classification: Classification, Task.regression: Regression}
