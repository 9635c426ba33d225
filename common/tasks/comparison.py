"""A model beside its baselines on one set of rows: the scores, their intervals and the verdict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from . import FittedTask
from .baselines import Baseline
from .resampling import Blocks, Interval
from .scores import Scores
from .verdict import Verdict, judge


@dataclass
class Comparison:
    """Each array has an entry for every row."""

    task: FittedTask
    truth: np.ndarray
    predictions: np.ndarray
    baselines: dict[str, Baseline]  # by their keys in metrics.json, with one called `trivial`
    groups: np.ndarray  # equal where rows are not independent
    times: np.ndarray | None = None  # their order in time, if they have one
    outputs: np.ndarray | None = None  # the network's

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            truth=self.truth[rows],
            predictions=self.predictions[rows],
            baselines={key: each.take(rows) for key, each in self.baselines.items()},
            groups=self.groups[rows],
            times=None if self.times is None else self.times[rows],
            outputs=None if self.outputs is None else self.outputs[rows],
        )

    @cached_property
    def scores(self) -> Scores:
        return self._scores_of(self.predictions, self.outputs)

    def _scores_of(self, predictions: np.ndarray, outputs: np.ndarray | None) -> Scores:
        return self.task.scores(self.truth, predictions) | self.task.ranking(self.truth, outputs)

    @cached_property
    def baseline_scores(self) -> dict[str, Scores]:
        return {key: self._scores_of(each.predictions, each.outputs) for key, each in self.baselines.items()}

    @cached_property
    def blocks(self) -> Blocks:
        if self.times is None:
            return Blocks(self.groups)
        models = [self.predictions, *(each.predictions for each in self.baselines.values())]
        errors = np.column_stack([self.task.errors(self.truth, each) for each in models])
        return Blocks(self.groups, self.times, losses=np.square(errors / (errors.max() or 1)))

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        if not len(self):
            return dict.fromkeys(self.scores)
        intervals = self.task.intervals(self.truth, self.predictions, self.blocks)
        return intervals | self.task.ranking_intervals(self.truth, self.outputs, self.blocks)

    def verdict(self, noun: str) -> Verdict:
        """`noun` is what to call the model."""
        return judge(self.task, self.truth, self.predictions, self.baselines, self.blocks, noun)
