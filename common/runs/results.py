"""The end of a run: the files that every run writes, and the lines that it prints last."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..config.compose import changed_settings
from ..console import counted, say, say_table, warn
from ..data.dataset import Data
from ..data.relations import NO_LINK
from ..data.splits import Split
from ..paths import DATAFRAME_FILE, PACKAGE
from ..suggestions import command_line, repeat_with
from ..tasks.comparison import Comparison
from ..tasks.scores import Scores, format_interval, format_score
from .coverage import describe_coverage
from .csv_out import prediction_rows, write_csv
from .folder import CHECKPOINT, FORMAT, as_json, write_text
from .folds import held_out_predictions
from .job import Job
from .model import TrainedModel
from .report import Explanation, Training, write_report
from .scoring import Results
from .suspects import has_signs_of_wrong_labels, write_fold_tables
from .trained_rows import learnt_rows, save_digests

EXAMPLES = 5
History = list[dict[str, Any]]


def finish(job: Job, results: Results, history: History, scored: Data, model: TrainedModel, saved: Data) -> None:
    """`model` is the one to save, and `saved` its data. They are not those that were scored if the recipe refits."""
    folder = job.folder
    recipe = job.recipe
    assert folder
    model.save(folder)
    save_digests(folder, saved, job.earlier.folder if job.earlier else None)
    if save := recipe.backends[saved.config.backend]().save:
        save(model.network, model.task, folder)
    write_scored_rows(folder, results)
    _write_tables(folder, scored, history)
    explain = recipe.pipeline().explain
    explanation = explain(saved, model.weights) if explain else Explanation()
    for name, table in explanation.tables.items():
        write_csv(folder / name, table[0]._fields, table)
    predict_command = _predict_command(job, folder, scored)

    metrics = _metrics(job, results, scored, history)
    suspects = None
    if results.folds:
        suspects = write_fold_tables(folder, scored, held_out_predictions(folder, len(results.folds)))
    training = Training(scored, history, explanation, suspects)
    write_report(folder, job.sample or job.data.absolute().name, metrics, results, _remarks(scored.split), training)
    write_text(folder / "metrics.json", as_json(metrics))  # last: this file says that the run is finished
    for checkpoint in folder.glob(f"*{CHECKPOINT}"):
        checkpoint.unlink()

    of_sample = f" of {job.sample}" if job.sample else ""
    say(f"\nOn {len(results.all):,} test rows{of_sample}, with the weights of epoch {metrics['best_epoch']}:")
    say_scores(results)
    for line in explanation.lines:
        say(line)
    if suspects:
        say(f"The folds doubt {suspects['count']:,} of {suspects['tested']:,} labels: see suspect_labels.csv.")
    elif not (job.sample or job.earlier) and has_signs_of_wrong_labels(results):
        command = repeat_with(recipe.name, folder, "data.folds=5")
        say(f"Some glaring mistakes suggest wrong labels. To list the likeliest: {command}")
    say(f"Run folder: {folder}\nReport:     {folder / 'report.html'}\nPredict:    {predict_command}")


def say_scores(results: Results) -> None:
    _say_comparison(results.all, results.noun)
    if not results.are_all_new:
        say(results.new_heading())
        _say_comparison(results.new, results.noun)
    if results.folds:
        summary = results.fold_summary()
        say(f"In {len(results.folds)} folds:")
        _say_folds(summary, results)
        if not results.are_folds_all_new():
            say(f"On their {counted(summary['new']['rows'], 'new row')}:")
            _say_folds(summary["new"], results)
    (warn if results.verdict.is_warning else say)(results.verdict.text)
    for notice in results.notices():
        warn(notice)
    for line in describe_coverage(results.coverage):
        say(line)


def _say_comparison(comparison: Comparison, noun: str) -> None:
    if not len(comparison):
        return
    for metrics in _by_target(comparison.scores):
        intervals = [format_interval(metric, comparison.intervals[metric]) for metric in metrics]
        table = [_line(metrics, comparison.scores, noun, comparison), ["", *intervals, "its 95% interval"]]
        for key, scores in comparison.baseline_scores.items():
            table.append(_line(metrics, scores, f"{key}: {comparison.baselines[key].name}", comparison))
        say_table(table)
    if dependence := comparison.blocks.describe():
        say(f"  {dependence}")


def _say_folds(summary: dict[str, Scores], results: Results) -> None:
    for metrics in _by_target(summary["mean"]):
        mean = _line(metrics, summary["mean"], f"{results.noun}, mean of {len(results.folds)} folds", results.all)
        say_table([mean, _line(metrics, summary["std"], "standard deviation between folds", results.all)])


def _by_target(scores: Scores) -> list[list[str]]:
    """The metrics of each table. With several targets, each has its own."""
    return [list(metrics) for _, metrics in groupby(scores, key=lambda metric: metric.partition(":")[2])]


def _line(metrics: list[str], scores: Scores, name: str, like: Comparison) -> list[str]:
    """With the digits that the intervals of `like` support."""
    return ["", *(f"{each} {format_score(each, scores[each], like.intervals[each])}" for each in metrics), name]


def write_scored_rows(folder: Path, results: Results) -> None:
    rows = results.rows
    columns = {
        "input": rows.names,
        **results.task.named("truth", rows.truth),
        **results.task.columns(results.outputs),
        "row_id": rows.ids,
        "group": rows.groups,
        "time_order": [""] * len(rows.ids) if rows.times is None else rows.times,
        "new": np.where(rows.is_new, "true", "false"),
        "copy_of": rows.copy_of,
    }
    write_csv(folder / "predictions.csv", list(columns), prediction_rows(columns))


def _remarks(split: Split) -> list[str]:
    skipped = "; ".join(f"{count:,} × {reason}" for reason, count in split.skipped_by_reason())
    return [f"Skipped (see skipped.csv): {skipped}.", *split.remarks()] if skipped else split.remarks()


def _metrics(job: Job, results: Results, data: Data, history: History) -> dict[str, Any]:
    seconds = sum(entry["seconds"] for entry in history)
    best = [entry for entry in history if entry["best"]][-1]
    validation = {name.removeprefix("validation_"): best[name] for name in best if name.startswith("validation_")}
    if final := results.validation:
        validation = {"loss": final.loss, final.metric: final.score}
    return {
        "format": FORMAT,
        "recipe": job.recipe.name,
        "backend": data.config.backend,
        "device": data.config.device,
        "rows": data.split.counts(),
        "copies": len(data.split.copied_rows()),
        "validation": validation or None,
        **results.metrics(),
        "best_epoch": best["epoch"],
        "samples_per_s": len(data.split.train) * sum(entry.get("epoch_share", 1) for entry in history) / seconds,
        "train_seconds": seconds,
        "data_wait_share": sum(entry["data_wait_seconds"] for entry in history) / seconds,
    }


def _write_tables(folder: Path, data: Data, history: History) -> None:
    rows = data.rows
    header = [name for name in history[0] if name != "best"]
    write_csv(folder / "history.csv", header, ([entry[name] for name in header] for entry in history))
    skipped = ((rows.names[row], why) for row, why in sorted(data.split.skipped.items()))
    write_csv(folder / "skipped.csv", ["input", "reason"], skipped)
    write_csv(folder / "copies.csv", ["input", "set", "copy_of", "its_set"], _copies(data))
    if (conflicting := data.task.conflicts(rows, data.truth)) is not None:
        conflicts = (
            (rows.names[row], rows.targets[row], rows.inputs[row] if isinstance(rows.inputs[row], str) else "")
            for row in conflicting
        )
        write_csv(folder / "conflicts.csv", ["input", "label", "text"], conflicts)


def _copies(data: Data) -> Iterator[tuple[str, str, str, str]]:
    """Each row that has a copy or near-copy, beside one. That is a row that the model learnt from, if there is any."""
    split = data.split
    names = data.rows.names
    sets = np.full(len(names), "validation")
    sets[split.train] = "train"
    sets[split.test] = "test"
    copied = split.copied_rows()
    learnt = split.relations.copy_among(copied, learnt_rows(data))
    matches = np.where(learnt == NO_LINK, split.relations.copy_among(copied, copied), learnt)
    return ((names[row], sets[row], names[match], sets[match]) for row, match in zip(copied, matches, strict=True))


def _predict_command(job: Job, folder: Path, data: Data) -> str:
    """On the user's own file if it suits. The sample is deleted after the run, so a few of its rows are kept."""
    if job.data.name == DATAFRAME_FILE:
        return f"{PACKAGE}.load({str(folder)!r}).predict(new_rows)"
    rows = data.split.test if len(data.split.test) else data.split.train
    example = data.spec.example(data.rows, rows[:: len(rows) // EXAMPLES + 1], folder, bool(job.sample))
    is_written_by_run = example.is_relative_to(folder)
    settings = [] if is_written_by_run else changed_settings(data.config, [*job.recipe.reading_settings, "data.on_bad"])
    return command_line("predict", *settings, RUN=folder, DATA=example)
