"""A finished run's scores on other labelled rows, which are read as training reads its own."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..console import counted, listing, say
from ..data.labels import label_key
from ..data.reading import read_new_rows
from ..data.row_ids import row_ids
from ..data.rows import Rows
from ..data.settings import TASK_NOUNS, TASK_SETTINGS, OnBad, Order, listed_names
from ..errors import require
from ..tasks import FittedTask
from ..tasks.scores import ScoredRows
from .csv_out import write_csv
from .folder import FORMAT, RunFolder, as_json, write_text
from .model import TrainedModel
from .report import write_report
from .results import say_scores, write_scored_rows
from .scoring import Results
from .trained_rows import exactly_known, known_rows

ONLY_TRIVIAL = "A run does not keep its classical baseline, so these rows have only the trivial one."


@dataclass(kw_only=True)
class Evaluation:
    run: RunFolder
    source: Path
    results: Results
    skipped: list[tuple[str, str]]  # each row's name, and why
    trained_on: int | None  # how many of the rows are exactly those that the run learnt from
    knows_copies: bool  # whether the run can tell which rows are new
    has_searched: bool  # for near-copies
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
            "rows": {"test": len(self.results.all), "skipped": len(self.skipped)},
            "trained_on": self.trained_on,
            **self.results.metrics(),
        }

    def doubts(self) -> list[str]:
        """Why these scores may be too good."""
        doubts = []
        rows = counted(len(self.results.all), "row")
        near_copies = len(self.results.all) - len(self.results.new) - (self.trained_on or 0)
        if self.trained_on:
            doubts.append(
                f"The run was trained on {self.trained_on:,} of these {rows}, "
                "so the scores are better than those of new rows would be."
            )
        if not self.knows_copies:
            doubts.append("This run cannot tell copies of the rows that it was trained on, so no row is called new.")
        elif near_copies:
            doubts.append(f"The run was trained on near-copies of {near_copies:,} of these {rows}.")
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
        if not self.results.are_all_new:
            return [ONLY_TRIVIAL]
        if self.has_searched:
            return ["The run was not trained on any of these rows.", ONLY_TRIVIAL]
        return ["No row is an exact copy of a training row. Near-copies were not looked for.", ONLY_TRIVIAL]

    def write(self, folder: Path) -> None:
        write_scored_rows(folder, self.results)
        write_csv(folder / "skipped.csv", ["input", "reason"], self.skipped)
        write_report(folder, self.source.absolute().name, self.metrics(), self.results, self.remarks())
        write_text(folder / "metrics.json", as_json(self.metrics()))

    def describe(self) -> None:
        say(f"\nOn {counted(len(self.results.all), 'row')} of {self.source}:")
        say_scores(self.results)
        say(" ".join(self.remarks()))


def evaluate(run: RunFolder, model: TrainedModel, source: Path, config: Any, overrides: Collection[str]) -> Evaluation:
    """`config` has the run's settings, with the `overrides` that the user typed."""
    typed = {each.partition("=")[0].lstrip("+") for each in overrides}
    task = model.task
    require(
        config.data.task(task.kind) == task.kind,
        f"The model predicts {TASK_NOUNS[task.kind]}, so name the true values with data.{TASK_SETTINGS[task.kind]}.",
    )
    task.require_confidence(config)
    rows = _read_rows(model, source, config, typed)
    if target := run.read("model.json").get("target"):  # a classifier has none, and nor has linreg in format 1
        _require_same_targets(np.ravel(target).tolist(), rows)
    absent_group = config.data.group if rows.examples.groups is None else None
    require(not (absent_group and "data.group" in typed), f"{source} has no column for data.group={absent_group}.")

    truth = task.read_new_truth(rows)
    unknown = truth.unknown or {}
    require(
        not unknown or config.data.on_bad == OnBad.skip or config.min_confidence is not None,
        f"The model has no class for these labels: {listing(dict.fromkeys(unknown.values()))}. "
        f"Its classes: {listing(task.classes)}. Correct the labels, name another column with data.label, leave such "
        "rows out with data.on_bad=skip, or count how many it answers with min_confidence=0.9.",
    )
    strangers = [] if config.min_confidence is None else list(unknown)
    skipped = [(rows.names[row], why) for row, why in sorted(truth.unusable.items())]
    chosen = np.setdiff1d(np.arange(len(rows.given)), list(truth.unusable))
    require(
        len(chosen) or strangers,
        f"{source} has no row with both an input and a label. {listing(map(': '.join, skipped), 3)}",
    )
    is_known = known_rows(run, rows, model.spec, task, truth.values)
    is_trained = exactly_known(run, rows, model.spec, task, truth.values)
    scored = ScoredRows.of(
        rows,
        truth.values,
        chosen,
        ids=row_ids(rows, chosen),
        is_new=np.zeros(len(chosen), bool) if is_known is None else ~is_known[chosen],
        order=chosen if config.data.split == Order.ordered else None,
    )
    outputs = model.predictor.outputs(scored.inputs)
    evaluation = Evaluation(
        run=run,
        source=source,
        results=Results(
            model,
            scored,
            outputs,
            _trivial(run, task, scored.truth),
            unknown_outputs=model.predictor.outputs(rows.inputs[row] for row in strangers),
            min_confidence=config.min_confidence,
            top=config.top,
        ),
        skipped=skipped,
        trained_on=None if is_trained is None else int(is_trained[chosen].sum()),
        knows_copies=is_known is not None,
        has_searched=config.data.near_copies,
        absent_group=absent_group,
    )
    evaluation.results.doubts = evaluation.doubts()
    return evaluation


def _read_rows(model: TrainedModel, source: Path, config: Any, typed: Collection[str]) -> Rows:
    """Unless the user names the targets, they go by their names in the training table, since a position may move."""
    trained = model.spec.columns
    inherited = {
        name: None
        for name in TASK_SETTINGS.values()
        if trained and trained.has_header and trained.targets
        if getattr(config.data, name, None) and f"data.{name}" not in typed
    }
    config = replace(config, data=replace(config.data, **inherited))
    rows = read_new_rows(model.spec, config, model.task.kind, list(model.task.classes), source)
    layout = rows.examples.layout
    setting = f"data.{rows.examples.query.target_setting}"
    require(
        not (inherited and layout and not layout.has_header and layout.targets),
        f"{source} has no header, so give the position of the true values with {setting}.",
    )
    return rows


def _require_same_targets(trained: list[str], rows: Rows) -> None:
    """A position may now hold another column, so other names count only if a setting gives them or there are none."""
    query = rows.examples.query
    layout = rows.examples.layout
    found = np.ravel(rows.target_name).tolist()
    then = list(map(label_key, trained))
    now = list(map(label_key, found))
    chosen = listed_names(query.setting(query.target_setting))
    is_chosen_by_name = bool(chosen) and not any(map(str.isdecimal, chosen))
    is_renamed = is_chosen_by_name and set(now) != set(then)
    has_no_header = layout is not None and not layout.has_header
    require(
        now == then or (len(now) == len(then) and (is_renamed or has_no_header)),
        f"The model predicts {listing(trained)}, and these settings find {listing(found)}. Name the true values' "
        f"columns, in the model's order, with data.{query.target_setting}.",
    )


def _trivial(run: RunFolder, task: FittedTask, truth: np.ndarray) -> tuple[str, Any]:
    """The run's own constant prediction. Format 1 did not keep it, and gets the best one for these rows."""
    kept = run.read("metrics.json")["baselines"]["trivial"].get("prediction")
    if kept is None:
        return "the best constant for these rows", task.trivial(truth)
    return task.trivial_name, task.parse(kept)
