"""Predicting one number, or several, for each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..config.settings import Settings
from ..console import say
from ..data.rows import Rows
from ..data.settings import Task
from ..data.splits import Split
from ..data.targets import FEW_VALUES
from ..errors import require
from .base import BaseTask
from .resampling import Blocks, Interval, Metric, error_interval, rise_together
from .scores import Validation
from .truth import Truth

SIMILAR_UNITS = 5  # --init keeps the earlier scaling if a target's mean and spread are within this many of its spread
SUSPECT_ERROR = 4  # in median errors. Fewer than one in a hundred normal errors is larger


@dataclass(frozen=True)
class Regression(BaseTask):
    """The network learns (target - target_mean) / target_std, so that one learning rate suits any units.

    With several targets its fields are lists, and the truth and the
    predictions have a column for each. Each then has its own scores, such as `r2:angle`. `nrmse` is the RMSE over all
    of them, each in units of its standard deviation in training.
    """

    target: Any = "target"
    target_mean: Any = 0.0
    target_std: Any = 1.0

    kind = Task.regression
    classes = ()
    output_name = "prediction"
    trivial_name = "the training mean"

    @staticmethod
    def read_truth(rows: Rows) -> Truth:
        return Truth(values=rows.targets, strata=None, unusable=dict(rows.unusable))

    read_new_truth = read_truth

    @classmethod
    def fit(cls, rows: Rows, truth: Truth, train_rows: np.ndarray, config: Settings) -> Self:
        """The task for these training rows."""
        trained = truth.values[train_rows]
        for name, (column,) in zip(np.ravel(rows.target_name), _by_target(trained), strict=True):
            require(
                np.ptp(column),
                f"The target is {column[0]:g} in every training row, so there is nothing to learn about {name}.",
            )
        mean = trained.mean(axis=0)
        std = np.apply_along_axis(root_mean_square, 0, trained - mean)
        return cls(rows.target_name, mean.tolist(), std.tolist())

    def unscaled(self) -> Self:
        return type(self)(self.target)

    def continued_from(self, earlier: Any) -> Self:
        if max(self.outputs, earlier.outputs) > 1:
            require(
                self.target == earlier.target,
                "With several targets, --init needs the earlier run's, in the same order.",
            )
            return earlier
        has_like_spread = 1 / SIMILAR_UNITS < self.target_std / earlier.target_std < SIMILAR_UNITS
        if has_like_spread and abs(self.target_mean - earlier.target_mean) < SIMILAR_UNITS * earlier.target_std:
            return replace(earlier, target=self.target)
        say("The target has another range than in the earlier run, so it is standardised afresh.")
        return self

    def describe(self, rows: Rows, truth: np.ndarray, split: Split) -> list[str]:
        """Lines to print before training: the targets' ranges, and whether their numbers may stand for classes."""
        ranges = (f"from {each.min():.6g} to {each.max():.6g}" for (each,) in _by_target(truth[split.train]))
        lines = [f"Training targets run {', '.join(ranges)}."]
        values = np.unique(truth[split.used])
        if self.outputs == 1 and len(values) <= min(FEW_VALUES, len(split.used) / 2) and not (values % 1).any():
            lines.append(
                f"The target has only {len(values)} whole values. If they are classes, use data.label instead."
            )
        return lines

    @property
    def names(self) -> list[str]:
        return np.ravel(self.target).tolist()

    @property
    def outputs(self) -> int:
        return len(self.names)

    def encode(self, truth: np.ndarray) -> np.ndarray:
        """(rows, targets), like the network's output. Against (rows,), a loss would silently broadcast."""
        with np.errstate(over="ignore"):  # of a target that is not standardised, and whose loop reads `truth` instead
            return ((truth - self.target_mean) / self.target_std).astype(np.float32).reshape(-1, self.outputs)

    as_numbers = encode

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """In the targets' units, and in the truth's shape."""
        values = outputs.astype(np.float64) * self.target_std + self.target_mean
        return values if self.outputs > 1 else values[:, 0]

    predictions = decode

    def trivial(self, training_truth: np.ndarray) -> Any:
        return training_truth.mean(axis=0).tolist()

    def spell(self, truth: np.ndarray) -> list[Any]:
        return truth.tolist()

    def parse(self, spelled: Any) -> Any:
        """The inverse of `spell`, for one row."""
        return spelled

    def named(self, kind: str, values: np.ndarray) -> dict[str, Any]:
        """The column with this name, or one for each of several targets, such as `truth:angle`."""
        return self._by_name([{kind: column} for (column,) in _by_target(values)])

    def columns(self, outputs: np.ndarray) -> dict[str, Any]:
        """What `predict` gives for these rows."""
        return self.named("prediction", self.decode(outputs))

    def errors(self, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """The size of each row's error. For several targets, it is the root mean square of the standardised errors."""
        if self.outputs == 1:
            return np.abs(predictions - truth)
        return np.sqrt(np.square((predictions - truth) / self.target_std).mean(axis=1))

    def doubts(self, truth: np.ndarray, predictions: np.ndarray, decoded: np.ndarray) -> np.ndarray:
        errors = self.errors(truth, predictions)
        rounding = 1e-6 * self.errors(truth, truth.mean(axis=0)).mean()  # so that an exact fit has no suspects
        return errors / (SUSPECT_ERROR * max(np.median(errors), rounding) or np.inf)

    def constant_outputs(self, truth: np.ndarray) -> np.ndarray:
        """What suits these rows without a look at their inputs: their mean."""
        return self.encode(truth).mean(axis=0)

    def log_loss(self, outputs: np.ndarray, truth: np.ndarray) -> float:
        """The negative log-likelihood of all these rows, up to a constant, if each target's errors are normal."""
        variances = np.square(outputs - self.encode(truth)).mean(axis=0)
        return len(truth) / 2 * np.log(variances + 1e-12).sum()

    def validate(self, outputs: np.ndarray, truth: np.ndarray) -> Validation:
        """The loss is in the units of training."""
        error = root_mean_square(self.errors(truth, self.decode(outputs)))
        standardised = error if self.outputs > 1 else error / self.target_std
        return Validation(self.headline(), error, standardised * standardised)

    def headline(self, *_: object) -> str:
        """The score that the verdict compares."""
        return "nrmse" if self.outputs > 1 else "rmse"

    def metrics(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks, *_: object) -> dict[str, Metric]:
        by_target = self._by_name([_metrics(own, found, blocks) for own, found in _by_target(truth, predictions)])
        if self.outputs == 1:
            return by_target
        return {"nrmse": _metrics(np.zeros(len(truth)), self.errors(truth, predictions), blocks)["rmse"]} | by_target

    def are_equal(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
        """Whether two models' predictions differ only by rounding."""
        for own, one, other in _by_target(truth, first, second):
            rounding = 1e-6 * root_mean_square(one - own) + 1e-7 * np.ptp(own) + 1e-14 * np.abs(own).max()
            if not root_mean_square(one - other) <= rounding:
                return False
        return True

    def beats_chance(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> bool:
        """Whether some target's predictions beat every constant, and rise with the truth, as in Spearman's rho."""
        return any(
            (_metrics(own, predicted, blocks)["r2"].score or 0) > 0 and rise_together(own, predicted, blocks)
            for own, predicted in _by_target(truth, predictions)
        )

    def notices(self, truth: np.ndarray, predictions: np.ndarray) -> list[str]:
        """The verdict on several targets together could hide one that was not learnt."""
        return [
            f"For {name.removeprefix('r2:')}, the predictions are no better than a constant."
            for name, score in self.scores(truth, predictions).items()
            if name.startswith("r2:") and score is not None and score <= 0
        ]

    def _by_name(self, results: list[dict[str, Any]]) -> dict[str, Any]:
        """The results of each target, in one dict."""
        if self.outputs == 1:
            return results[0]
        named = zip(self.names, results, strict=True)
        return {f"{key}:{name}": value for name, result in named for key, value in result.items()}


def root_mean_square(values: np.ndarray) -> float:
    """Without squaring the values themselves, which may overflow or vanish."""
    from scipy.linalg import norm

    return float(norm(values.astype(np.float64), check_finite=False) / np.sqrt(len(values)))


def _by_target(*arrays: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each target, its column of each array."""
    return zip(*(np.atleast_2d(array.T) for array in arrays), strict=True)


def _metrics(truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> dict[str, Metric]:
    """Those of one target. A difference of sums may round to below 0, hence the `abs`."""
    shifted = truth - truth[:1]
    unit = np.abs(shifted if shifted.any() else truth).max(initial=0) or 1  # which keeps the squares from overflowing
    errors = (predictions - truth) / unit
    rows = blocks.sums()
    squared = blocks.sums(errors**2)
    for_r2 = squared, rows, blocks.sums(shifted / unit), blocks.sums((shifted / unit) ** 2)
    return {
        "rmse": Metric((squared, rows), lambda total, count: unit * np.sqrt(abs(total) / count), error_interval),
        "mae": Metric((blocks.sums(abs(errors)), rows), lambda total, count: unit * total / count, error_interval),
        "r2": Metric(for_r2, _r2, _r2_interval),
    }


def _r2(squared_errors: np.ndarray, rows: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """R² compares with the mean of these same rows, so it is undefined if they are all equal."""
    spread = squares - total**2 / rows
    return np.where(spread > 1e-12, 1 - abs(squared_errors) / spread, np.nan)


def _r2_interval(score: float, left_out: np.ndarray, blocks: Blocks) -> Interval:
    unexplained = error_interval(1 - score, 1 - left_out, blocks)
    return unexplained and (1 - unexplained[1], 1 - unexplained[0])
