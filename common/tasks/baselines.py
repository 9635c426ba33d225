"""Classical models for a network to beat. Each is fitted to the training rows, and predicts the test rows."""

from typing import NamedTuple

import numpy as np

from ..data.dataset import Data


class Baseline(NamedTuple):
    name: str
    rows: int  # that it was fitted to
    predictions: np.ndarray  # for the test rows: class numbers, or targets in the user's units


def baseline_rows(data: Data) -> np.ndarray:
    """At most baseline.max_rows training rows, and one more for each class that these would miss."""
    rows = data.split.train
    if data.spec.has_learnt_validation_rows():  # or the model would win by having more rows
        rows = np.append(rows, data.split.all_validation)
    rows = np.random.default_rng(data.config.seed).permutation(rows)
    return first_of(data, rows, data.config.baseline.max_rows)


def first_of(data: Data, rows: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of these rows, and the first of each class, sorted."""
    of_classes = np.unique(data.truth[rows], return_index=True)[1] if data.task.classes else []
    return np.union1d(rows[:count], rows[of_classes])
