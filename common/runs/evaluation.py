"""A finished run's scores on other labelled rows.

The inputs are read as `predict` reads them and the labels as training does. The two are matched by each row's name.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..console import counted, listing, only_warnings, say
from ..data.copies import join
from ..data.dataset import Labelled, Lazy
from ..data.labels import NO_LABEL, label_key
from ..data.settings import OnBad, listed_names
from ..errors import UserError, require
from ..tasks import Classification, FittedTask
from ..tasks.classification import as_labels
from ..tasks.details import worst_rows
from ..tasks.regression import as_numbers, rows_without_target
from ..tasks.scores import ScoredRows
from .csv_out import write_csv
from .folder import FORMAT, RunFolder, as_json, write_text
from .model import TrainedModel
from .report import write_report
from .results import say_scores, write_scored_rows
from .scoring import Results
from .trained_rows import UNKNOWN, count_trained, digest

UNNAMED_COLUMN = re.compile(r"column \d+\b")  # as `Table.label` calls a column of a table without a header
ONLY_TRIVIAL = "A run does not keep its classical baseline, so these rows have only the trivial one."


@dataclass
class Evaluation:
    run: RunFolder
    source: Path
    results: Results
    skipped: list[tuple[str, str]]  # each row's name, and why
    trained_on: int | None
    absent_group: str | None  # the run's data.group, if these rows have no such column

    def metrics(self) -> dict[str, Any]:
        config = self.results.model.config
        return {
            "format": FORMAT,
            "recipe": self.run.recipe,
            "backend": str(config.backend),
            "device": str(config.device),
            "run": str(self.run.path.absolute()),
            "data": str(self.source.absolute()),
            "rows": {"test": len(self.results.outputs), "skipped": len(self.skipped)},
            "trained_on": self.trained_on,
            **self.results.metrics(),
        }

    def doubts(self) -> list[str]:
        """Why these scores may be too good."""
        doubts = []
        if self.trained_on:
            doubts.append(
                f"The run was trained on {self.trained_on:,} of these {counted(len(self.results.outputs), 'row')}, "
                "so the scores are better than those of new rows would be."
            )
        if self.absent_group:
            doubts.append(
                f"These rows have no column for the run's data.group={self.absent_group}. If some of them belong "
                "together, the intervals are too narrow."
            )
        if self.skipped:
            reasons = Counter(why.partition(":")[0] for _, why in self.skipped).most_common()
            doubts.append(f"Not scored: {'; '.join(f'{count:,} x {why}' for why, count in reasons)}.")
        return doubts

    def remarks(self) -> list[str]:
        known = {
            None: ["This run cannot tell which rows it was trained on."],
            0: ["The run was not trained on any of these rows."],
        }
        return [*known.get(self.trained_on, []), ONLY_TRIVIAL]

    def write(self, folder: Path) -> None:
        write_scored_rows(folder, self.results)
        write_csv(folder / "skipped.csv", ["input", "reason"], self.skipped)
        write_report(folder, self.source.absolute().name, self.metrics(), self.results, self.remarks())
        write_text(folder / "metrics.json", as_json(self.metrics()))

    def describe(self) -> None:
        say(f"\nOn {counted(len(self.results.outputs), 'row')} of {self.source}:")
        say_scores(self.results)
        say(" ".join(self.remarks()))


def evaluate(
    run: RunFolder, model: TrainedModel, source: Path, for_inputs: Settings, for_labels: Settings
) -> Evaluation:
    pipeline, task, absent_group = model.recipe.pipeline(), model.task, None
    try:
        labelled = _read_labels(model, source, for_labels)
    except UserError as error:
        # New rows may lack the run's group column. They must have one that this command names.
        if "data.group" not in str(error) or not _group(for_labels) or _group(for_inputs):
            raise
        absent_group = _group(for_labels)
        for_labels = replace(for_labels, data=replace(for_labels.data, group=None))  # type: ignore[call-arg]
        labelled = _read_labels(model, source, for_labels)
    if target := run.read("model.json").get("target"):  # a classifier has none, and nor has linreg in format 1
        _require_same_targets(np.ravel(target).tolist(), np.ravel(labelled.target_name).tolist(), for_labels)
    truth, unusable = _truth(task, labelled, for_labels)
    row_named = {name: row for row, name in enumerate(labelled.names)}
    require(len(row_named) == len(truth), f"Rows of {source} share a name, so they cannot be matched with labels.")

    rows, outputs, digests, skipped = list[int](), list[np.ndarray](), list[int](), list[tuple[str, str]]()
    worst = Worst(task)
    with only_warnings():  # the source has been described once
        inputs = pipeline.read_inputs(source, model.spec, task, for_inputs)
        for chunk in model.predictor.chunks(inputs, lambda each: each.value):
            values, start = [], len(rows)
            for name, value in chunk:
                row = row_named.get(name)
                if row is None or row in unusable or value is None:
                    skipped.append((name, "no label" if row is None else unusable.get(row, "unusable input")))
                else:
                    rows.append(row)
                    values.append(value)
                    digests.append(digest(model.spec, task, value, truth[row]))
            outputs.append(model.predictor.outputs(values))
            worst.add(start, values, truth[rows[start:]], outputs[-1])
    require(rows, f"{source} has no row with both an input and a label. {listing(map(': '.join, skipped), 3)}")

    same = np.arange(len(rows)) if UNKNOWN in digests else np.array(digests)
    groups = join(same, *(grouping[rows] for grouping in labelled.groupings))
    scored = ScoredRows(
        [labelled.names[row] for row in rows], Lazy(worst.inputs.__getitem__, len(rows)), truth[rows], groups
    )
    results = Results(model, scored, np.concatenate(outputs), _trivial(run, task, scored.truth))
    evaluation = Evaluation(run, source, results, skipped, count_trained(run, np.array(digests)), absent_group)
    results.doubts = evaluation.doubts()
    return evaluation


class Worst:
    """The inputs that the report will show. No others are kept, so memory does not grow with their number."""

    def __init__(self, task: FittedTask) -> None:
        self.task, self.inputs = task, dict[int, Any]()  # by place among the scored rows
        self.outputs: np.ndarray = np.empty((0, task.outputs), np.float32)
        self.truth: np.ndarray = task.predictions(self.outputs)  # empty, and of the truth's shape and type

    def add(self, start: int, inputs: list[Any], truth: np.ndarray, outputs: np.ndarray) -> None:
        candidates = [*self.inputs.items(), *enumerate(inputs, start)]
        truth, outputs = np.concatenate([self.truth, truth]), np.concatenate([self.outputs, outputs])
        kept = np.sort(worst_rows(self.task, truth, outputs))
        self.inputs, self.truth, self.outputs = dict(candidates[place] for place in kept), truth[kept], outputs[kept]


def _read_labels(model: TrainedModel, source: Path, config: Settings) -> Labelled:
    pipeline = model.recipe.pipeline()
    if pipeline.read_labels:
        return pipeline.read_labels(source, model.spec, config)
    return Labelled.of(pipeline.read(config, source, None))


def _group(config: Settings) -> str | None:
    return getattr(config.data, "group", None)  # only the recipes that read tables have it


def _truth(task: FittedTask, labelled: Labelled, config: Settings) -> tuple[np.ndarray, dict[int, str]]:
    """Each row's class number in the model, or its target; and why some rows cannot be scored."""
    if not isinstance(task, Classification):
        truth = as_numbers(labelled, config)
        return truth, dict.fromkeys(rows_without_target(truth), "no target") | labelled.unusable

    names, own_numbers = as_labels(labelled).numbered()
    numbers = task.numbers_of(names, getattr(config.data, "exact_labels", False))
    unknown = [name for name, number in zip(names, numbers, strict=True) if number == NO_LABEL]
    require(
        not unknown or config.data.on_bad == OnBad.skip,
        f"The model has no class for these labels: {listing(unknown)}. Its classes: {listing(task.classes)}. "
        "Correct the labels, name another column with data.label, or leave such rows out with data.on_bad=skip.",
    )
    truth = np.array([*numbers, NO_LABEL])[own_numbers]
    unusable = {
        row: "no label" if own_numbers[row] == NO_LABEL else f"unknown class: {names[own_numbers[row]]}"
        for row in np.flatnonzero(truth == NO_LABEL).tolist()
    }
    return truth, unusable | labelled.unusable


def _require_same_targets(trained: list[str], found: list[str], config: Settings) -> None:
    """A position may now hold another column, so other names count only if a setting gives them or there are none."""
    setting = "target" if hasattr(config.data, "target") else "label"
    chosen = listed_names(getattr(config.data, setting, None))
    then, now = list(map(label_key, trained)), list(map(label_key, found))
    is_chosen_by_name = bool(chosen) and not any(map(str.isdecimal, chosen))
    is_renamed = is_chosen_by_name and set(now) != set(then)
    has_no_header = all(map(UNNAMED_COLUMN.match, found))
    require(
        now == then or (len(now) == len(then) and (is_renamed or has_no_header)),
        f"The model predicts {listing(trained)}, and these settings find {listing(found)}. Name the true values' "
        f"columns, in the model's order, with data.{setting}.",
    )


def _trivial(run: RunFolder, task: FittedTask, truth: np.ndarray) -> tuple[str, Any]:
    """The run's own constant prediction. Format 1 did not keep it, and gets the best one for these rows."""
    kept = run.read("metrics.json")["baselines"]["trivial"].get("prediction")
    if kept is None:
        return "the best constant for these rows", task.trivial(truth)
    return task.trivial_name, task.classes.index(kept) if isinstance(task, Classification) else kept
