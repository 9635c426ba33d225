"""A model beside its baselines on one set of rows: the scores, their intervals and the paired tests."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..data.copies import in_batches
from . import FittedTask
from .baselines import Baseline
from .probabilities import margins
from .resampling import Blocks, Interval, Metric, differ_beyond_chance, rise_together
from .scores import Scores, higher_is_better

ROWS_AT_ONCE = 1000  # decoding all of them at once would take several times their memory
EQUAL_AREAS = 0.001  # models with the same predictions are equal if their ROC AUC differs by less


@dataclass
class Comparison:
    """Each array has an entry for every row."""

    task: FittedTask
    truth: np.ndarray
    model: Baseline  # the one that is judged, in the same form as the others
    baselines: dict[str, Baseline]  # by their keys in metrics.json, with one called `trivial`
    groups: np.ndarray  # equal where rows are not independent
    times: np.ndarray | None = None  # their order in time, if they have one

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            truth=self.truth[rows],
            model=self.model.take(rows),
            baselines={key: each.take(rows) for key, each in self.baselines.items()},
            groups=self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )

    @cached_property
    def decoded(self) -> np.ndarray:
        """The model's probabilities, or its numbers."""
        assert self.model.outputs is not None
        return np.concatenate([self.task.decode(part) for part in in_batches(self.model.outputs, ROWS_AT_ONCE)])

    @cached_property
    def scores(self) -> Scores:
        return self.task.scores(self.truth, self.model.predictions, self.model.outputs)

    @cached_property
    def baseline_scores(self) -> dict[str, Scores]:
        return {
            key: self.task.scores(self.truth, each.predictions, each.outputs) for key, each in self.baselines.items()
        }

    @cached_property
    def blocks(self) -> Blocks:
        if self.times is None or not len(self):
            return Blocks(self.groups)
        models = self.model, *self.baselines.values()
        errors = np.column_stack([self.task.errors(self.truth, each.predictions) for each in models])
        return Blocks(self.groups, self.times, losses=np.square(errors / (errors.max() or 1)))

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        return {name: metric.interval(self.blocks) for name, metric in self._metrics(self.model).items()}

    @cached_property
    def headline(self) -> str:
        """The score by which the models are judged."""
        have_outputs = all(each.outputs is not None for each in (self.model, *self.baselines.values()))
        return self.task.headline(self.truth, have_outputs)

    def difference(self, key: str) -> float:
        """The model's headline score, less this baseline's."""
        return (self.scores[self.headline] or 0) - (self.baseline_scores[key][self.headline] or 0)

    def outcome(self, key: str) -> str:
        """Whether the model is "better" than this baseline, "worse" or "equal", or that is "undecided"."""
        other = self.baselines[key]
        ranks_otherwise = self.headline == "roc_auc" and abs(self.difference(key)) > EQUAL_AREAS
        if not ranks_otherwise and self.task.are_equal(self.truth, self.model.predictions, other.predictions):
            return "equal"
        if not differ_beyond_chance(*(self._metrics(each)[self.headline] for each in (self.model, other))):
            return "undecided"
        return "better" if higher_is_better(self.headline, self.difference(key)) > 0 else "worse"

    def beats_chance(self) -> bool:
        if self.headline == "roc_auc" and self.model.outputs is not None:
            return rise_together(self.truth, margins(self.model.outputs), self.blocks)
        return self.task.beats_chance(self.truth, self.model.predictions, self.blocks)

    def _metrics(self, model: Baseline) -> dict[str, Metric]:
        return self.task.metrics(self.truth, model.predictions, self.blocks, model.outputs)
