"""Classical models for a network to beat. Each is fitted to the training rows, and predicts the test rows."""

from typing import NamedTuple

import numpy as np

from ..data.dataset import Data
from .classification import Classification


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
    chosen = rows[: data.config.baseline.max_rows]
    if isinstance(data.task, Classification):
        return np.union1d(chosen, rows[np.unique(data.truth[rows], return_index=True)[1]])
    return np.sort(chosen)
