"""The end of a run: the files that every run writes, and the lines that it prints last."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..config.compose import changed_settings, to_yaml
from ..console import counted, say, say_table, warn
from ..data.dataset import Data
from ..data.relations import NO_LINK
from ..paths import DATAFRAME_FILE, PACKAGE
from ..recipe import Explanation
from ..suggestions import command_line, repeat_with
from ..tasks.comparison import Comparison
from ..tasks.plots import learning_curves
from ..tasks.scores import Scores, format_interval, format_score
from .csv_out import write_csv
from .details import training_examples
from .folder import CHECKPOINT
from .job import Job
from .model import TrainedModel
from .report import write_results
from .scoring import Results
from .suspects import has_signs_of_wrong_labels, write_fold_tables
from .trained_rows import save_digests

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
    _write_tables(folder, scored, results, history)
    explain = recipe.pipeline().explain
    explanation = explain(saved, model.weights) if explain else Explanation()
    for name, table in explanation.tables.items():
        write_csv(folder / name, table[0]._fields, table)
    predict_command = _predict_command(job, folder, scored)

    metrics = _metrics(results, scored, history)
    suspects = write_fold_tables(folder, scored, len(results.folds)) if results.folds else None
    of_run = {
        "curves": learning_curves(history, metrics["best_epoch"]),
        "settings": to_yaml(scored.config),
        "examples": training_examples(scored),
        **explanation.values,  # a recipe's own, which may replace those
        "suspects": suspects,
    }
    write_results(folder, job.sample or job.data.absolute().name, results, metrics, of_run)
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
    _say_comparison(results.all)
    if not results.are_all_new:
        say(results.new_heading())
        _say_comparison(results.new)
    if results.folds:
        summaries = {f"In {len(results.folds)} folds:": results.fold_summary}
        if not results.are_folds_all_new():
            new = results.fold_summary["new"]
            summaries[f"On their {counted(new['rows'], 'new row')}:"] = new
        for heading, summary in summaries.items():
            say(heading)
            mean = f"{results.noun}, mean of {len(results.folds)} folds"
            _say_tables({mean: summary["mean"], "standard deviation between folds": summary["std"]}, results.all)
    (warn if results.verdict.is_warning else say)(results.verdict.text)
    for notice in results.notices():
        warn(notice)
    for coverage in results.coverage.values():
        if coverage.text:
            say(coverage.text)


def _say_comparison(scored: Comparison) -> None:
    if len(scored):
        baselines = {f"{key}: {each.name}": scored.baseline_scores[key] for key, each in scored.baselines.items()}
        _say_tables({scored.model.name: scored.scores} | baselines, scored, with_intervals=True)
        if dependence := scored.blocks.describe():
            say(f"  {dependence}")


def _say_tables(lines: dict[str, Scores], like: Comparison, with_intervals: bool = False) -> None:
    """A table for each target, with the digits that the intervals of `like` support."""
    for _, group in groupby(like.intervals.items(), key=lambda item: item[0].partition(":")[2]):
        metrics = dict(group)
        table = [
            ["", *(f"{each} {format_score(each, scores[each], metrics[each])}" for each in metrics), name]
            for name, scores in lines.items()
        ]
        if with_intervals:
            table.insert(1, ["", *map(format_interval, metrics, metrics.values()), "its 95% interval"])
        say_table(table)


def _metrics(results: Results, data: Data, history: History) -> dict[str, Any]:
    seconds = sum(entry["seconds"] for entry in history)
    best = [entry for entry in history if entry["best"]][-1]
    validation = {name.removeprefix("validation_"): best[name] for name in best if name.startswith("validation_")}
    if final := results.validation:
        validation = {"loss": final.loss, final.metric: final.score}
    return results.metrics() | {
        "rows": data.split.counts(),
        "copies": len(data.split.copied_rows()),
        "validation": validation or None,
        "best_epoch": best["epoch"],
        "samples_per_s": len(data.split.train) * sum(entry.get("epoch_share", 1) for entry in history) / seconds,
        "train_seconds": seconds,
        "data_wait_share": sum(entry["data_wait_seconds"] for entry in history) / seconds,
    }


def _write_tables(folder: Path, data: Data, results: Results, history: History) -> None:
    rows = data.rows
    header = [name for name in history[0] if name != "best"]
    write_csv(folder / "history.csv", header, ([entry[name] for name in header] for entry in history))
    write_csv(folder / "copies.csv", ["input", "set", "copy_of", "its_set"], _copies(data, results.learnt))
    if (conflicting := data.task.conflicts(rows, data.truth)) is not None:
        conflicts = (
            (rows.names[row], rows.targets[row], rows.inputs[row] if isinstance(rows.inputs[row], str) else "")
            for row in conflicting
        )
        write_csv(folder / "conflicts.csv", ["input", "label", "text"], conflicts)


def _copies(data: Data, learnt: np.ndarray) -> Iterator[tuple[str, str, str, str]]:
    """Each row that has a copy or near-copy, beside one. That is a row that the model learnt from, if there is any."""
    split = data.split
    names = data.rows.names
    sets = np.full(len(names), "validation")
    sets[split.train] = "train"
    sets[split.test] = "test"
    copied = split.copied_rows()
    matches = split.relations.copy_among(copied, learnt)
    matches = np.where(matches == NO_LINK, split.relations.copy_among(copied, copied), matches)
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
