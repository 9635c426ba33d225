"""Classical models for a network to beat. Each is fitted to the training rows, and predicts the test rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data.dataset import Data
from . import Classification, MultiLabel

MARGIN = 4  # the logit that stands for a margin of 1, so that thresholds have a network's scale


class Baseline(NamedTuple):
    name: str
    rows: int  # that it was fitted to
    predictions: np.ndarray  # for the test rows, in the form of the truth
    outputs: np.ndarray | None = None  # for those rows, a score for each class, if it has any
    advice: str = ""  # what to do next, if it beats the model

    def take(self, rows: np.ndarray) -> "Baseline":
        outputs = None if self.outputs is None else self.outputs[rows]
        return self._replace(predictions=self.predictions[rows], outputs=outputs)


def baseline_rows(data: Data, with_validation: bool = False) -> np.ndarray:
    """At most baseline.max_rows training rows, and one more for each class that these would miss."""
    rows = data.split.train
    # With fewer rows than the model it would lose unfairly, but thresholds need rows that it has not learnt.
    if with_validation and not isinstance(data.task, MultiLabel):
        rows = np.append(rows, data.split.all_validation)
    rows = np.random.default_rng(data.config.seed).permutation(rows)
    return first_of(data, rows, data.config.baseline.max_rows)


def first_of(data: Data, rows: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of these rows, and the first of each class, sorted."""
    of_classes = data.task.as_numbers(data.truth[rows]).argmax(axis=0) if data.task.classes else []
    return np.union1d(rows[:count], rows[of_classes])


def fitted_baseline(
    name: str, rows: int, data: Data, outputs_of: Callable[[np.ndarray], np.ndarray], estimator: str = ""
) -> Baseline:
    """`outputs_of` gives (rows, outputs) for any rows, on the scale of the task's `as_numbers`.

    `estimator` is the scikit-learn class to suggest if the baseline wins.
    """
    task = data.task
    advice = estimator and f"Next, train on more rows or for longer, or use scikit-learn's {estimator} instead."
    outputs = outputs_of(data.split.test)
    if isinstance(task, Classification):
        return Baseline(name, rows, outputs.argmax(axis=1), outputs, advice)
    if isinstance(task, MultiLabel):
        outputs = MARGIN * outputs
        if len(validation := data.split.validation):
            task = task.calibrated(MARGIN * outputs_of(validation), data.truth[validation])
    return Baseline(name, rows, task.predictions(outputs), advice=advice)
