"""A model's scores on labelled rows, with their intervals, beside those of the baselines."""

import statistics
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..config.settings import Device
from ..console import counted
from ..data.dataset import Data
from ..data.draws import Subset
from ..data.settings import Order
from ..data.splits import are_enough
from ..recipe import Recipe
from ..tasks.baselines import Baseline
from ..tasks.comparison import Comparison
from ..tasks.scores import ScoredRows, Scores, Validation
from ..tasks.verdict import Verdict
from .coverage import Coverage, coverage_metrics
from .isolated import in_child
from .model import TrainedModel
from .trained_rows import learnt_rows

PendingBaseline = Callable[[], tuple[Baseline | None, str]]  # gives the fitted baseline, or why there is none


@dataclass
class Results:
    """The scores of all the rows and of the new ones. It needs no training rows, so `evaluate` uses it too."""

    model: TrainedModel
    rows: ScoredRows
    outputs: np.ndarray  # the network's, for these rows
    trivial: tuple[str, Any]  # the trivial baseline's name, and the class number or target that it predicts
    fitted: dict[str, Baseline] = field(default_factory=dict)  # the other baselines, by their keys in metrics.json
    errors: dict[str, str] = field(default_factory=dict)  # why a baseline could not be fitted
    folds: list[dict[str, Any]] = field(default_factory=list)  # as `cross_validate` gives them, with data.folds
    validation: Validation | None = None  # if it is not that of the best epoch
    doubts: list[str] = field(default_factory=list)  # about the rows
    # Only `evaluate` sets these. The outputs are for the rows whose class the model lacks.
    unknown_outputs: np.ndarray | None = None
    min_confidence: float | None = None
    top: int | None = None

    def __post_init__(self) -> None:
        self.task = self.model.task
        self.noun = self.model.spec.noun()
        predictions = self.task.predictions(self.outputs)
        name, constant = self.trivial
        trivial = Baseline(name, 0, np.full(predictions.shape, constant), np.zeros_like(self.outputs))
        self.all = Comparison(
            task=self.task,
            truth=self.rows.truth,
            predictions=predictions,
            baselines=self.fitted | {"trivial": trivial},
            groups=self.rows.groups,
            times=self.rows.times,
            outputs=self.outputs,
        )
        self.are_all_new = bool(self.rows.is_new.all())
        self.new = self.all if self.are_all_new else self.all.take(self.rows.is_new)

    @cached_property
    def verdict(self) -> Verdict:
        """It is taken on the new rows."""
        if not len(self.all):
            return Verdict(None, None, f"There are no test rows, so the {self.noun} was not scored.")
        if not are_enough(self.rows.is_new):
            return Verdict(
                "undecided",
                self.task.headline(self.rows.truth),
                f"The verdict is undecided, because too few of the test rows are new: {len(self.new):,} of "
                f"{len(self.all):,}. The {self.noun} may only remember the others.",
                is_warning=True,
            )
        verdict = self.new.verdict(self.noun)
        if self.are_all_new:
            return verdict
        return verdict._replace(text=f"{verdict.text} This verdict is on the {counted(len(self.new), 'new row')}.")

    @cached_property
    def coverage(self) -> dict[str, Coverage]:
        """A classifier's, on each `row` and, if that differs, on each `new row`."""
        if not self.task.has_confidence:
            return {}
        probabilities = self.task.decode(self.outputs)
        unknown = self.task.decode(self.outputs[:0] if self.unknown_outputs is None else self.unknown_outputs)
        whole = Coverage(self.all, probabilities, unknown.max(axis=1), self.min_confidence, self.top)
        if self.are_all_new:
            return {"row": whole} if len(self.all) or len(unknown) else {}
        return {"row": whole, "new row": whole._replace(scored=self.new, probabilities=probabilities[self.rows.is_new])}

    def new_heading(self) -> str:
        """What comes before the scores of the new rows."""
        if not len(self.new):
            return f"0 of them are new: the {self.noun} may have learnt from a copy or near-copy of each."
        return f"On the {counted(len(self.new), 'new row')}, for which no copy was found among the learnt ones:"

    def fold_summary(self) -> dict[str, Any]:
        """Each score's mean and standard deviation over the folds, and under `new` those of their new rows."""
        new = [fold["new"] for fold in self.folds if "new" in fold]  # a fold that 0.2.0 finished cannot tell
        of_new = {"rows": sum(each["rows"] for each in new), **_mean_and_std(self.all.scores, new)}
        return _mean_and_std(self.all.scores, self.folds) | {"new": of_new}

    def are_folds_all_new(self) -> bool:
        return all("new" in fold and fold["new"]["rows"] == fold["rows"] for fold in self.folds)

    def notices(self) -> list[str]:
        """What to know before trusting the verdict."""
        failures = [
            f"The {key} baseline could not be fitted, so the {self.noun} was not compared with it: {error}. "
            "A lower baseline.max_rows may help."
            for key, error in self.errors.items()
        ]
        return self.doubts + self.task.notices(self.all.truth, self.all.predictions) + failures

    def metrics(self) -> dict[str, Any]:
        """The fields of metrics.json that come from scoring."""
        scores = self.all.baseline_scores
        trivial = {"name": self.trivial[0], "prediction": self.task.spell(np.array(self.trivial[1:]))[0]}
        baselines: dict[str, Any] = {"trivial": trivial | scores["trivial"], "classical": None}
        baselines |= dict.fromkeys(self.model.recipe.pipeline().more_baselines)
        for key, each in self.fitted.items():
            baselines[key] = {"name": each.name, "rows": each.rows, **scores[key]}
        return {
            "test": self.all.scores,
            "test_new": {"rows": len(self.new), **self.new.scores},
            "intervals": self.all.intervals,
            "intervals_new": self.new.intervals,
            "verdict": self.verdict.outcome,
            "verdict_by": self.verdict.metric,
            "baselines": baselines,
            "baselines_new": self.new.baseline_scores,
            "baseline_error": "; ".join(f"{key}: {error}" for key, error in self.errors.items()) or None,
            **coverage_metrics(self.coverage),
            **({"folds": self.folds, "fold_summary": self.fold_summary()} if self.folds else {}),
        }


def _mean_and_std(metrics: Iterable[str], folds: list[Scores]) -> dict[str, Any]:
    """Each is over the folds in which the score is defined."""
    summary: dict[str, Scores] = {"mean": {}, "std": {}}
    for name in metrics:
        values = [score for fold in folds if (score := fold.get(name)) is not None]
        summary["mean"][name] = statistics.fmean(values) if values else None
        summary["std"][name] = statistics.stdev(values) if len(values) > 1 else None
    return summary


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


def score(model: TrainedModel, data: Data, baselines: dict[str, PendingBaseline], ids: list[str]) -> Results:
    """Score a run's test rows, which have these IDs, beside its baselines."""
    split = data.split
    learnt = learnt_rows(data)
    rows = ScoredRows.of(
        data.rows,
        data.truth,
        split.test,
        ids=ids,
        is_new=split.is_new(split.test, learnt),
        learnt=learnt,
        order=_test_order(data),
    )
    outputs = model.predictor.outputs(rows.inputs)
    fitted = {}
    errors = {}
    for key, wait in baselines.items():
        baseline, error = wait()
        if baseline and np.isfinite(baseline.predictions).all():
            fitted[key] = baseline
        else:
            errors[key] = error or "its predictions are not finite"
    trivial = data.task.trivial_name, data.task.trivial(data.truth[split.train])
    return Results(model, rows, outputs, trivial, fitted=fitted, errors=errors)


def _test_order(data: Data) -> np.ndarray | None:
    """The test rows' order in time, as far as the split or the settings give one."""
    split = data.split
    if split.times is not None and Subset.test not in data.rows.given:
        return split.times[split.test]
    return split.test if data.config.data.split == Order.ordered else None
