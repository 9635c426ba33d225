"""A model's scores on labelled rows, with their intervals, beside those of the baselines."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..config.settings import Device
from ..data.dataset import Data
from ..recipe import Recipe
from ..tasks.baselines import Baseline
from ..tasks.resampling import Blocks, Interval
from ..tasks.scores import ScoredRows, Scores, Validation
from ..tasks.verdict import Verdict, judge
from .isolated import in_child
from .model import TrainedModel

PendingBaseline = Callable[[], tuple[Baseline | None, str]]  # gives the fitted baseline, or why there is none


@dataclass
class Results:
    """Nothing here needs the training rows, so it serves for new labelled rows too."""

    model: TrainedModel
    rows: ScoredRows
    outputs: np.ndarray  # the network's, for these rows
    trivial: tuple[str, Any]  # the trivial baseline's name, and the class number or target that it predicts
    fitted: dict[str, Baseline] = field(default_factory=dict)  # the other baselines, by their keys in metrics.json
    errors: dict[str, str] = field(default_factory=dict)  # why a baseline could not be fitted
    folds: list[Scores] = field(default_factory=list)  # each fold's test scores, with data.folds
    validation: Validation | None = None  # if it is not that of the best epoch
    doubts: list[str] = field(default_factory=list)  # about the rows

    def __post_init__(self) -> None:
        self.task = self.model.task
        self.predictions = self.task.predictions(self.outputs)
        self.test = self.task.scores(self.rows.truth, self.predictions)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(np.arange(len(self.predictions)) if self.rows.groups is None else self.rows.groups)

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        if not len(self.predictions):
            return dict.fromkeys(self.test)
        return self.task.intervals(self.rows.truth, self.predictions, self.blocks)

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        name, constant = self.trivial
        return self.fitted | {"trivial": Baseline(name, 0, np.full(self.predictions.shape, constant))}

    @cached_property
    def verdict(self) -> Verdict:
        if not len(self.predictions):
            return Verdict(None, None, "There are no test rows, so the network was not scored.")
        return judge(self.task, self.rows.truth, self.predictions, self.baselines, self.blocks)

    def baseline_scores(self, key: str) -> Scores:
        return self.task.scores(self.rows.truth, self.baselines[key].predictions)

    def compared(self) -> dict[str, Scores]:
        """The scores of each baseline, by the name to show."""
        return {f"{key}: {each.name}": self.baseline_scores(key) for key, each in self.baselines.items()}

    def fold_summary(self) -> dict[str, Scores]:
        """Each score's mean and standard deviation, over the folds in which it is defined."""
        summary: dict[str, Scores] = {"mean": {}, "std": {}}
        for name in self.test:
            values = [score for fold in self.folds if (score := fold[name]) is not None]
            summary["mean"][name] = statistics.fmean(values) if values else None
            summary["std"][name] = statistics.stdev(values) if len(values) > 1 else None
        return summary

    def notices(self) -> list[str]:
        """What to know before trusting the verdict."""
        failures = [
            f"The {key} baseline could not be fitted, so the network was not compared with it: {error}. "
            "A lower baseline.max_rows may help."
            for key, error in self.errors.items()
        ]
        return self.doubts + self.task.notices(self.rows.truth, self.predictions) + failures

    def metrics(self) -> dict[str, Any]:
        """The fields of metrics.json that come from scoring."""
        trivial = {"name": self.trivial[0], "prediction": self.task.spell(np.array(self.trivial[1:]))[0]}
        baselines: dict[str, Any] = {"trivial": trivial | self.baseline_scores("trivial"), "classical": None}
        baselines |= dict.fromkeys(self.model.recipe.pipeline().more_baselines)
        for key, each in self.fitted.items():
            baselines[key] = {"name": each.name, "rows": each.rows, **self.baseline_scores(key)}
        return {
            "test": self.test,
            "intervals": self.intervals,
            "verdict": self.verdict.outcome,
            "verdict_by": self.verdict.metric,
            "baselines": baselines,
            "baseline_error": "; ".join(f"{key}: {error}" for key, error in self.errors.items()) or None,
            **({"folds": self.folds, "fold_summary": self.fold_summary()} if self.folds else {}),
        }


def start_baselines(recipe: Recipe, data: Data, cleanup: ExitStack) -> dict[str, PendingBaseline]:
    """Beside a GPU, the idle CPU fits them while the network trains. Otherwise each is fitted when it is asked for."""
    if not (data.config.baseline.classical and len(data.split.test)):
        return {}
    pipeline = recipe.pipeline()
    fits = {"classical": pipeline.baseline, **pipeline.more_baselines}
    if data.config.device == Device.cpu:
        return {key: partial(_fit_now, partial(fit, data)) for key, fit in fits.items()}
    return {key: cleanup.enter_context(in_child(partial(fit, data))) for key, fit in fits.items()}


def _fit_now(fit: Callable[[], Baseline]) -> tuple[Baseline | None, str]:
    with in_child(fit) as wait:
        return wait()


def score(model: TrainedModel, data: Data, baselines: dict[str, PendingBaseline]) -> Results:
    """Score a run's test rows, beside its baselines."""
    rows, trivial = (
        ScoredRows.of(data.rows, data.truth, data.split.test),
        data.task.trivial(data.truth[data.split.train]),
    )
    results = Results(model, rows, model.predictor.outputs(rows.inputs), (data.task.trivial_name, trivial))
    for key, wait in baselines.items():
        baseline, error = wait()
        if baseline and np.isfinite(baseline.predictions).all():
            results.fitted[key] = baseline
        else:
            results.errors[key] = error or "its predictions are not finite"
    return results
