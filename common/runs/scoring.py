"""A model's scores on labelled rows, with their intervals, beside those of the baselines."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..console import counted
from ..data.dataset import Data
from ..data.draws import Subset
from ..data.rows import Rows
from ..data.settings import Order
from ..data.splits import are_enough
from ..recipe import Recipe
from ..tasks.baselines import Baseline
from ..tasks.comparison import Comparison
from ..tasks.scores import Scores, Validation
from ..tasks.verdict import Verdict, judge
from .coverage import Coverage, cover
from .folder import FORMAT
from .isolated import in_child
from .model import TrainedModel
from .trained_rows import learnt_rows

PendingBaseline = Callable[[], tuple[Baseline | None, str]]  # gives the fitted baseline, or why there is none


@dataclass(kw_only=True)
class Results:
    """The scores of all the chosen rows and of the new ones. It needs no training rows, so `evaluate` uses it too."""

    model: TrainedModel
    rows: Rows
    chosen: np.ndarray  # the numbers of the rows that are scored. The next five have an entry for each
    truth: np.ndarray
    outputs: np.ndarray  # the network's
    is_new: np.ndarray  # whether the model is known to have learnt from no copy or near-copy of the row
    ids: Sequence[str]  # as `row_ids` gives them
    order: np.ndarray | None = None  # in time, for rows without dates
    trivial: tuple[str, Any]  # the trivial baseline's name, and the class number or target that it predicts
    learnt: np.ndarray  # the numbers of any rows that the model learnt from
    skipped: dict[int, str]  # and of those that were not used, with why
    remarks: Sequence[str] = ()  # about the rows
    # Only a run sets these.
    fitted: dict[str, Baseline] = field(default_factory=dict)  # the other baselines, by their keys in metrics.json
    errors: dict[str, str] = field(default_factory=dict)  # why a baseline could not be fitted
    folds: Sequence[dict[str, Any]] = ()  # as `cross_validate` gives them
    validation: Validation | None = None  # if it is not that of the best epoch
    # Only `evaluate` sets these.
    doubts: Sequence[str] = ()  # why the scores may be too good
    unknown: np.ndarray = field(default_factory=lambda: np.empty(0))  # the confidence for each row of no known class
    min_confidence: float | None = None
    top: int | None = None

    def __post_init__(self) -> None:
        self.task = self.model.task
        self.noun = self.model.spec.noun()
        self.relations = self.rows.relations.take(self.chosen)
        self.predictions = self.task.predictions(self.outputs)
        name, constant = self.trivial
        trivial = Baseline(name, 0, np.full(self.predictions.shape, constant), np.zeros((len(self.chosen), 2)))
        dates = self.rows.examples.times_of(self.chosen)
        self.all = Comparison(
            task=self.task,
            truth=self.truth,
            model=Baseline(self.noun, 0, self.predictions, self.outputs),
            baselines=self.fitted | {"trivial": trivial},
            groups=self.relations.dependent_groups(),
            times=self.order if dates is None else dates,
        )
        self.are_all_new = bool(self.is_new.all())
        self.new = self.all if self.are_all_new else self.all.take(self.is_new)

    @cached_property
    def verdict(self) -> Verdict:
        """It is taken on the new rows."""
        if not len(self.all):
            return Verdict(None, None, f"There are no test rows, so the {self.noun} was not scored.")
        if not are_enough(self.is_new):
            return Verdict(
                "undecided",
                self.all.headline,
                f"The verdict is undecided, because too few of the test rows are new: {len(self.new):,} of "
                f"{len(self.all):,}. The {self.noun} may only remember the others.",
                is_warning=True,
            )
        verdict = judge(self.new)
        if self.are_all_new:
            return verdict
        return verdict._replace(text=f"{verdict.text} This verdict is on the {counted(len(self.new), 'new row')}.")

    @cached_property
    def coverage(self) -> dict[str, Coverage]:
        """A classifier's, on each `row` and, if that differs, on each `new row`."""
        if not (self.task.has_confidence and len(self.all) + len(self.unknown)):
            return {}
        scored = {"row": self.all} if self.are_all_new else {"row": self.all, "new row": self.new}
        return {noun: cover(each, noun, self.unknown, self.min_confidence, self.top) for noun, each in scored.items()}

    def new_heading(self) -> str:
        """What comes before the scores of the new rows."""
        if not len(self.new):
            return f"0 of them are new: the {self.noun} may have learnt from a copy or near-copy of each."
        return f"On the {counted(len(self.new), 'new row')}, for which no copy was found among the learnt ones:"

    @cached_property
    def fold_summary(self) -> dict[str, Any]:
        """Each score's mean and standard deviation over the folds, and under `new` those of their new rows."""
        new = [fold["new"] for fold in self.folds]
        of_new = {"rows": sum(each["rows"] for each in new), **self._mean_and_std(new)}
        return self._mean_and_std(self.folds) | {"new": of_new}

    def _mean_and_std(self, folds: Sequence[Scores]) -> dict[str, Any]:
        """Each is over the folds in which the score is defined."""
        summary: dict[str, Scores] = {"mean": {}, "std": {}}
        for name in self.all.scores:
            values = [score for fold in folds if (score := fold[name]) is not None]
            summary["mean"][name] = statistics.fmean(values) if values else None
            summary["std"][name] = statistics.stdev(values) if len(values) > 1 else None
        return summary

    def are_folds_all_new(self) -> bool:
        return all(fold["new"]["rows"] == fold["rows"] for fold in self.folds)

    def notices(self) -> list[str]:
        """What to know before trusting the verdict."""
        failures = [
            f"The {key} baseline could not be fitted, so the {self.noun} was not compared with it: {error}. "
            "A lower baseline.max_rows may help."
            for key, error in self.errors.items()
        ]
        return [*self.doubts, *self.task.notices(self.truth, self.predictions), *failures]

    def metrics(self) -> dict[str, Any]:
        """The fields of metrics.json that a run and an evaluation share."""
        scores = self.all.baseline_scores
        trivial = {"name": self.trivial[0], "prediction": self.task.spell(np.array(self.trivial[1:]))[0]}
        baselines: dict[str, Any] = {"trivial": trivial | scores["trivial"], "classical": None}
        baselines |= dict.fromkeys(self.model.recipe.pipeline().more_baselines)
        for key, each in self.fitted.items():
            baselines[key] = {"name": each.name, "rows": each.rows, **scores[key]}
        metrics = {
            "format": FORMAT,
            "recipe": self.model.recipe.name,
            "backend": self.model.config.backend,
            "device": self.model.config.device,
            "test": self.all.scores,
            "test_new": {"rows": len(self.new), **self.new.scores},
            "intervals": self.all.intervals,
            "intervals_new": self.new.intervals,
            "verdict": self.verdict.outcome,
            "verdict_by": self.verdict.metric,
            "baselines": baselines,
            "baselines_new": self.new.baseline_scores,
            "baseline_error": "; ".join(f"{key}: {error}" for key, error in self.errors.items()) or None,
        }
        if whole := self.coverage.get("row"):
            new = self.coverage.get("new row", whole)
            metrics |= {"coverage": whole.table, "coverage_new": new.table}
            if self.top:
                metrics |= {"top_accuracy": whole.top_accuracy, "top_accuracy_new": new.top_accuracy}
        if len(self.unknown):
            metrics["unknown_rows"] = len(self.unknown)
        if self.folds:
            metrics |= {"folds": self.folds, "fold_summary": self.fold_summary}
        return metrics


def start_baselines(recipe: Recipe, data: Data, cleanup: ExitStack) -> dict[str, PendingBaseline]:
    """Begin to fit the baselines, each in a process of its own."""
    if not (data.config.baseline.classical and len(data.split.test)):
        return {}
    pipeline = recipe.pipeline()
    fits = {"classical": pipeline.baseline, **pipeline.more_baselines}
    return {key: cleanup.enter_context(in_child(partial(fit, data))) for key, fit in fits.items()}


def score(model: TrainedModel, data: Data, baselines: dict[str, PendingBaseline], ids: list[str]) -> Results:
    """Score a run's test rows, which have these IDs, beside its baselines."""
    split = data.split
    learnt = learnt_rows(data)
    outputs = model.outputs(data.rows, split.test)  # while the baselines are still being fitted
    fitted = {}
    errors = {}
    for key, wait in baselines.items():
        baseline, error = wait()
        if baseline and np.isfinite(baseline.predictions).all():
            fitted[key] = baseline
        else:
            errors[key] = error or "its predictions are not finite"
    skipped = "; ".join(f"{count:,} × {reason}" for reason, count in split.skipped_by_reason())
    return Results(
        model=model,
        rows=data.rows,
        chosen=split.test,
        truth=data.truth[split.test],
        outputs=outputs,
        is_new=split.is_new(split.test, learnt),
        ids=ids,
        order=_test_order(data),
        trivial=(data.task.trivial_name, data.task.trivial(data.truth[split.train])),
        learnt=learnt,
        skipped=split.skipped,
        remarks=[f"Skipped (see skipped.csv): {skipped}.", *split.remarks()] if skipped else split.remarks(),
        fitted=fitted,
        errors=errors,
    )


def _test_order(data: Data) -> np.ndarray | None:
    """The test rows' order in time, as far as the split or the settings give one."""
    split = data.split
    if split.times is not None and Subset.test not in data.rows.given:
        return split.times[split.test]
    return split.test if data.config.data.split == Order.ordered else None
