"""Predicting one number for each row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import norm

from ..config.settings import Settings
from ..data.rows import Rows
from ..data.splits import Split
from ..errors import require
from .resampling import Blocks, Interval, error_interval, is_beyond_chance
from .scores import Scores, Validation
from .truth import Truth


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
    output_name = "prediction"
    trivial_name = "the training mean"

    @staticmethod
    def read_truth(rows: Rows) -> Truth:
        return Truth(values=rows.targets, strata=None, unusable=dict(rows.unusable))

    @classmethod
    def fit(cls, rows: Rows, truth: Truth, train_rows: np.ndarray, config: Settings) -> Self:
        """The task for these training rows."""
        return cls.of(str(rows.target_name), truth.values[train_rows])

    def describe(self, rows: Rows, truth: np.ndarray, split: Split) -> list[str]:
        return []

    @classmethod
    def of(cls, target: str, trained: np.ndarray) -> Self:
        require(
            np.ptp(trained),
            f"The target is {trained[0]:g} in every training row, so there is nothing to learn about {target}.",
        )
        return cls(target, float(trained.mean()), root_mean_square(trained - trained.mean()))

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

    def tally(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> np.ndarray:
        """The sums that the scores are made of, for each block. Their unit keeps the squares from overflowing."""
        unit = np.ptp(truth) or abs(truth[0]) or 1
        errors, centred = (predictions - truth) / unit, (truth - truth.mean()) / unit
        terms = np.ones(len(truth)), errors**2, np.abs(errors), centred, centred**2
        return np.column_stack([blocks.sums(each) for each in terms])

    def tallied_scores(self, tally: np.ndarray) -> dict[str, np.ndarray]:
        """In the tally's unit. `unexplained` is 1 - R²."""
        rows, squared, absolute, centred, centred_squared = tally.T
        squared = np.abs(squared)  # a difference of sums may round to below 0
        with np.errstate(all="ignore"):
            spread = centred_squared - centred**2 / rows
            unexplained = np.where(spread > 1e-12, squared / spread, np.nan)
            return {"rmse": np.sqrt(squared / rows), "mae": absolute / rows, "unexplained": unexplained}

    def intervals(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> dict[str, Interval]:
        scores, tally = self.scores(truth, predictions), self.tally(truth, predictions, blocks)
        whole, left_out = self.tallied_scores(tally.sum(axis=0)), self.tallied_scores(tally.sum(axis=0) - tally)

        def interval(name: str, error: float | None) -> Interval:
            with np.errstate(all="ignore"):
                return None if error is None else error_interval(error, left_out[name] / whole[name], blocks)

        unexplained = interval("unexplained", None if scores["r2"] is None else 1 - scores["r2"])
        return {
            "rmse": interval("rmse", scores["rmse"]),
            "mae": interval("mae", scores["mae"]),
            "r2": (1 - unexplained[1], 1 - unexplained[0]) if unexplained else None,
        }

    def headline(self, truth: np.ndarray) -> str:
        """The score that the verdict compares."""
        return "rmse"

    def are_equal(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
        """Whether two models' predictions differ only by rounding."""
        rounding = 1e-6 * root_mean_square(first - truth) + 1e-7 * np.ptp(truth) + 1e-14 * np.abs(truth).max()
        return bool(root_mean_square(first - second) <= rounding)

    def beats_chance(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> bool:
        """Whether the predictions beat every constant, and rise with the truth, as in Spearman's correlation."""
        r2 = self.scores(truth, predictions)["r2"] or 0
        return r2 > 0 and is_beyond_chance(_centred_ranks(truth) * _centred_ranks(predictions), blocks)

    def notices(self, truth: np.ndarray, predictions: np.ndarray) -> list[str]:
        return []


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    """From -0.5 to 0.5. Equal values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places] / len(values) - 0.5
