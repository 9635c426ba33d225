"""Classical models for a network to beat. Each is fitted to the training rows, and predicts the test rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Data
from .classification import Classification

ROWS_AT_ONCE = 10_000


class Baseline(NamedTuple):
    name: str
    rows: int  # that it was fitted to
    predictions: np.ndarray  # for the test rows: class numbers, or targets in the user's units


def baseline_rows(data: Data) -> np.ndarray:
    """At most baseline.max_rows training rows, and one more for each class that these would miss."""
    rows = np.random.default_rng(data.config.seed).permutation(data.split.train)
    chosen = rows[: data.config.baseline.max_rows]
    if isinstance(data.task, Classification):
        return np.union1d(chosen, rows[np.unique(data.truth[rows], return_index=True)[1]])
    return np.sort(chosen)


def fit_and_predict(name: str, model: Any, data: Data, features: Callable[[Any], Any]) -> Baseline:
    """`model` is a scikit-learn estimator, and `features` makes one of its samples from one of the recipe's inputs."""

    def samples(rows: np.ndarray) -> list[Any]:
        return [features(data.rows.inputs[row]) for row in rows]

    rows, test = baseline_rows(data), data.split.test
    model.fit(samples(rows), data.truth[rows])
    chunks = np.array_split(test, len(test) // ROWS_AT_ONCE + 1)
    return Baseline(name, len(rows), np.concatenate([model.predict(samples(chunk)) for chunk in chunks]))


def pixel_baseline(data: Data) -> Baseline:
    from .image_baseline import image_baseline  # here, since it needs OpenCV

    return image_baseline(data)
