"""A finished run's scores on other labelled rows, which are read as training reads its own."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..console import counted, listing, say
from ..data.labels import label_key
from ..data.reading import read_new_rows
from ..data.row_ids import row_ids
from ..data.rows import Rows
from ..data.settings import TASK_NOUNS, TASK_SETTINGS, OnBad, Order, listed_names
from ..errors import require
from ..tasks import FittedTask
from .folder import RunFolder
from .model import TrainedModel
from .report import write_results
from .results import say_scores
from .scoring import Results
from .trained_rows import known_rows

ALL_NEW = "The run was not trained on any of these rows."
NO_EXACT_COPY = "No row is an exact copy of a training row. Near-copies were not looked for."
ONLY_TRIVIAL = "A run does not keep its classical baseline, so these rows have only the trivial one."


class Evaluation(NamedTuple):
    source: Path
    results: Results
    metrics: dict[str, Any]

    def write(self, folder: Path) -> None:
        write_results(folder, self.source.absolute().name, self.results, self.metrics)

    def describe(self) -> None:
        say(f"\nOn {counted(len(self.results.all), 'row')} of {self.source}:")
        say_scores(self.results)
        say(" ".join(self.results.remarks))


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
    require(
        not truth.unknown or config.data.on_bad == OnBad.skip or config.min_confidence is not None,
        f"The model has no class for these labels: {listing(dict.fromkeys(truth.unknown.values()))}. "
        f"Its classes: {listing(task.classes)}. Correct the labels, name another column with data.label, leave such "
        "rows out with data.on_bad=skip, or count how many it answers with min_confidence=0.9.",
    )
    strangers = [] if config.min_confidence is None else list(truth.unknown)
    chosen = np.setdiff1d(np.arange(len(rows.given)), list(truth.unusable))
    problems = (f"{rows.names[row]}: {why}" for row, why in sorted(truth.unusable.items()))
    require(len(chosen) or strangers, f"{source} has no row with both an input and a label. {listing(problems, 3)}")

    is_trained, is_known = known_rows(run, rows, model.spec, task, truth.values)
    trained_on, known = (None if each is None else int(each[chosen].sum()) for each in (is_trained, is_known))
    is_new = np.zeros(len(chosen), bool) if is_known is None else ~is_known[chosen]
    all_new = ALL_NEW if config.data.near_copies else NO_EXACT_COPY
    results = Results(
        model=model,
        rows=rows,
        chosen=chosen,
        truth=truth.values[chosen],
        outputs=model.outputs(rows, chosen),
        is_new=is_new,
        ids=row_ids(rows, chosen),
        order=chosen if config.data.split == Order.ordered else None,
        trivial=_trivial(run, task, truth.values[chosen]),
        learnt=chosen[:0],
        skipped=truth.unusable,
        remarks=[all_new, ONLY_TRIVIAL] if is_new.all() else [ONLY_TRIVIAL],
        doubts=list(_doubts(len(chosen), trained_on, known, absent_group, truth.unusable)),
        unknown=task.decode(model.outputs(rows, strangers)).max(axis=1) if strangers else np.empty(0),
        min_confidence=config.min_confidence,
        top=config.top,
    )
    metrics = results.metrics() | {
        "run": str(run.path.absolute()),
        "data": str(source.absolute()),
        "rows": {"test": len(chosen), "skipped": len(truth.unusable)},
        "trained_on": trained_on,
    }
    return Evaluation(source, results, metrics)


def _doubts(
    rows: int, trained_on: int | None, known: int | None, absent_group: str | None, skipped: dict[int, str]
) -> Iterator[str]:
    """Why the scores may be too good. The run learnt from `known` of the rows, or from near-copies of them."""
    these = f"of these {counted(rows, 'row')}"
    if trained_on:
        yield (
            f"The run was trained on {trained_on:,} {these}, so the scores are better than those of new rows would be."
        )
    if known is None:
        yield "This run cannot tell copies of the rows that it was trained on, so no row is called new."
    elif near_copies := known - (trained_on or 0):
        yield f"The run was trained on near-copies of {near_copies:,} {these}."
    if absent_group:
        yield (
            f"These rows have no column for the run's data.group={absent_group}. If some of them belong together, the "
            "intervals are too narrow."
        )
    if reasons := Counter(why.partition(":")[0] for why in skipped.values()).most_common():
        yield f"Not scored: {'; '.join(f'{count:,} x {why}' for why, count in reasons)}."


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
