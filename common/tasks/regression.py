"""Predicting one number for each row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import norm

from ..config.settings import Settings
from ..data.dataset import Rows
from ..data.labels import Labels
from ..data.splits import Split, split_groups
from ..data.table.targets import labels_as_numbers
from ..errors import require
from .scores import Scores, Validation


def root_mean_square(values: np.ndarray) -> float:
    """Without squaring the values themselves, which may overflow or vanish."""
    return float(norm(values.astype(np.float64), check_finite=False) / np.sqrt(len(values)))


@dataclass(frozen=True)
class Regression:
    """The network learns (target - target_mean) / target_std, so that one learning rate suits any units.

    Its fields are saved in model.json, beside the spec's.
    """

    target: str = "target"
    target_mean: float = 0.0
    target_std: float = 1.0

    outputs = 1
    headline = "rmse"
    output_name = "prediction"
    trivial_name = "the training mean"

    @staticmethod
    def split(rows: Rows, config: Settings) -> Split:
        unusable = dict.fromkeys(np.flatnonzero(np.isnan(_numbers(rows, config))).tolist(), "no target") | rows.unusable
        groupings = [each for each in (rows.keys, rows.copies) if each is not None]
        return split_groups(groupings, rows.given, unusable, config.data, config.seed, rows.arrangement)

    @classmethod
    def fit(cls, rows: Rows, split: Split, config: Settings) -> tuple[Self, np.ndarray]:
        """The task for these training rows, and every row's target."""
        truth = _numbers(rows, config)
        trained = truth[split.train]
        require(np.ptp(trained), f"The target is {trained[0]:g} in every training row, so there is nothing to learn.")
        return cls(rows.target_name, float(trained.mean()), root_mean_square(trained - trained.mean())), truth

    def encode(self, truth: np.ndarray) -> np.ndarray:
        """(rows, 1), like the network's output. Against (rows,), a loss would silently broadcast."""
        with np.errstate(over="ignore"):  # of a target that is not standardised, and whose loop reads `truth` instead
            return ((truth - self.target_mean) / self.target_std).astype(np.float32)[:, None]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """(rows,) in the target's units."""
        return outputs[:, 0].astype(np.float64) * self.target_std + self.target_mean

    predictions = decode

    def trivial(self, training_truth: np.ndarray) -> float:
        return float(training_truth.mean())

    def spell(self, truth: np.ndarray) -> list[Any]:
        return truth.tolist()

    def columns(self, outputs: np.ndarray) -> dict[str, Any]:
        """What `predict` gives for these rows."""
        return {"prediction": self.decode(outputs)}

    def validate(self, outputs: np.ndarray, truth: np.ndarray) -> Validation:
        """The loss is in the units of training."""
        rmse = root_mean_square(self.decode(outputs) - truth)
        return Validation("rmse", rmse, (rmse / self.target_std) * (rmse / self.target_std))

    def scores(self, truth: np.ndarray, predictions: np.ndarray) -> Scores:
        """R² compares with the mean of these same rows, so it is undefined if they are all equal."""
        if not len(truth):
            return {"rmse": None, "mae": None, "r2": None}
        rmse = root_mean_square(predictions - truth)
        r2 = 1 - (rmse / root_mean_square(truth - truth.mean())) ** 2 if np.ptp(truth) else None
        return {"rmse": rmse, "mae": float(np.abs(predictions - truth).mean()), "r2": r2}


def _numbers(rows: Rows, config: Settings) -> np.ndarray:
    if isinstance(rows.targets, Labels):
        return labels_as_numbers(rows.targets, rows.target_name, rows.names, config.data)
    return rows.targets
