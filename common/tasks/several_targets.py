"""Predicting several numbers for each row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..config.settings import Settings
from ..data.rows import Rows
from ..data.splits import Split
from .regression import Regression, root_mean_square
from .resampling import Blocks, Interval
from .scores import Scores, Validation
from .truth import Truth


@dataclass(frozen=True)
class SeveralTargets:
    """A Regression for each column of the truth. Its fields are saved in model.json, as lists.

    Each target has its own scores, such as `r2:angle`. `nrmse` is the RMSE over all of them, each in units of its
    standard deviation in training. It chooses the epoch and decides the verdict.
    """

    target: list[str]
    target_mean: list[float]
    target_std: list[float]

    output_name = Regression.output_name
    trivial_name = Regression.trivial_name

    read_truth = staticmethod(Regression.read_truth)

    @classmethod
    def fit(cls, rows: Rows, truth: Truth, train_rows: np.ndarray, config: Settings) -> Self:
        parts = [Regression.of(*each) for each in zip(rows.target_name, truth.values[train_rows].T, strict=True)]
        return cls(list(rows.target_name), [part.target_mean for part in parts], [part.target_std for part in parts])

    def describe(self, rows: Rows, truth: np.ndarray, split: Split) -> list[str]:
        return []

    @property
    def outputs(self) -> int:
        return len(self.target)

    def encode(self, truth: np.ndarray) -> np.ndarray:
        return ((truth - self.target_mean) / self.target_std).astype(np.float32)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """(rows, targets), each in its own units."""
        return outputs.astype(np.float64) * self.target_std + self.target_mean

    predictions = decode

    def trivial(self, training_truth: np.ndarray) -> list[float]:
        return training_truth.mean(axis=0).tolist()

    def spell(self, truth: np.ndarray) -> list[Any]:
        return truth.tolist()

    def named(self, kind: str, values: np.ndarray) -> dict[str, Any]:
        """A column for each target, such as `truth:angle`."""
        return {f"{kind}:{name}": column for name, column in zip(self.target, values.T, strict=True)}

    def columns(self, outputs: np.ndarray) -> dict[str, Any]:
        return self.named("prediction", self.decode(outputs))

    def errors(self, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """For each row, the root mean square of its standardised errors."""
        return np.sqrt(np.square((predictions - truth) / self.target_std).mean(axis=1))

    def validate(self, outputs: np.ndarray, truth: np.ndarray) -> Validation:
        nrmse = root_mean_square(self.errors(truth, self.decode(outputs)))
        return Validation("nrmse", nrmse, nrmse * nrmse)

    def scores(self, truth: np.ndarray, predictions: np.ndarray) -> Scores:
        nrmse = root_mean_square(self.errors(truth, predictions)) if len(truth) else None
        return {"nrmse": nrmse} | self._by_name([ONE.scores(*each) for each in _by_target(truth, predictions)])

    def intervals(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> dict[str, Interval]:
        overall = ONE.intervals(np.zeros(len(truth)), self.errors(truth, predictions), blocks)["rmse"]
        return {"nrmse": overall} | self._by_name(
            [ONE.intervals(own, found, blocks) for own, found in _by_target(truth, predictions)]
        )

    def tally(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> np.ndarray:
        return np.column_stack([blocks.sums(np.ones(len(truth))), blocks.sums(self.errors(truth, predictions) ** 2)])

    def tallied_scores(self, tally: np.ndarray) -> dict[str, np.ndarray]:
        rows, squared = tally.T
        return {"nrmse": np.sqrt(np.abs(squared) / rows)}  # a difference of sums may round to below 0

    def headline(self, truth: np.ndarray) -> str:
        return "nrmse"

    def are_equal(self, truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
        return all(ONE.are_equal(*each) for each in _by_target(truth, first, second))

    def beats_chance(self, truth: np.ndarray, predictions: np.ndarray, blocks: Blocks) -> bool:
        return any(ONE.beats_chance(own, found, blocks) for own, found in _by_target(truth, predictions))

    def notices(self, truth: np.ndarray, predictions: np.ndarray) -> list[str]:
        """The verdict is on all targets together, and could hide one that was not learnt."""
        return [
            f"For {name}, the network is no better than a constant."
            for name, each in zip(self.target, _by_target(truth, predictions), strict=True)
            if (r2 := ONE.scores(*each)["r2"]) is not None and r2 <= 0
        ]

    def _by_name(self, results: list[dict[str, Any]]) -> dict[str, Any]:
        named = zip(self.target, results, strict=True)
        return {f"{metric}:{name}": value for name, result in named for metric, value in result.items()}


ONE = Regression()  # scores do not depend on its fields


def _by_target(*arrays: np.ndarray) -> list[Any]:
    return list(zip(*(array.T for array in arrays), strict=True))
