"""The end of a run: the files that every run writes, and the lines that it prints last."""

from itertools import groupby
from pathlib import Path
from typing import Any

from ..config.compose import changed_settings
from ..console import say, say_table
from ..data.dataset import Data
from ..data.splits import Split
from ..paths import DATAFRAME_FILE, PACKAGE
from ..suggestions import command_line
from ..tasks import Classification, SeveralTargets
from ..tasks.scores import Scores, format_interval, format_score
from .csv_out import prediction_rows, write_csv
from .folder import CHECKPOINT, FORMAT, as_json, write_text
from .job import Job
from .model import TrainedModel
from .report import Explanation, Training, write_report
from .scoring import Results
from .trained_rows import save_digests

EXAMPLES = 5
History = list[dict[str, Any]]


def finish(job: Job, results: Results, history: History, scored: Data, model: TrainedModel, saved: Data) -> None:
    """`model` is the one to save, and `saved` its data. They are not those that were scored if the recipe refits."""
    folder, recipe = job.folder, job.recipe
    assert folder
    model.save(folder)
    save_digests(folder, saved, job.earlier.folder if job.earlier else None)
    if save := recipe.backends[saved.config.backend]().save:
        save(model.network, model.task, folder)
    write_scored_rows(folder, results)
    _write_tables(folder, scored, history)
    explain = recipe.pipeline().explain
    explanation = explain(saved, model.weights, folder) if explain else Explanation()
    predict_command = _predict_command(job, folder, scored)

    metrics = _metrics(job, results, scored, history)
    training = Training(scored, history, explanation)
    write_report(folder, job.sample or job.data.absolute().name, metrics, results, _remarks(scored.split), training)
    write_text(folder / "metrics.json", as_json(metrics))  # last: this file says that the run is finished
    for checkpoint in folder.glob(f"*{CHECKPOINT}"):
        checkpoint.unlink()

    tested, kind = metrics["rows"]["test"], "generated test rows" if "generated" in job.sample else "test rows"
    say(f"\nOn {tested:,} {kind}, with the weights of epoch {metrics['best_epoch']}:")
    say_scores(results)
    for line in explanation.lines:
        say(line)
    say(f"Run folder: {folder}\nReport:     {folder / 'report.html'}\nPredict:    {predict_command}")


def say_scores(results: Results) -> None:
    for _, metrics in groupby(results.test, key=lambda metric: metric.partition(":")[2]):  # a table for each target
        _say_metrics(results, list(metrics))
    say("\n".join([results.verdict.text, *results.notices()]))


def _say_metrics(results: Results, metrics: list[str]) -> None:
    def line(scores: Scores, name: str) -> list[str]:
        return ["", *(f"{metric} {format_score(metric, scores[metric])}" for metric in metrics), name]

    table = []
    if len(results.outputs):
        intervals = [format_interval(metric, results.intervals[metric]) for metric in metrics]
        table += [line(results.test, "network"), ["", *intervals, "its 95% interval"]]
        table += [line(scores, name) for name, scores in results.compared().items()]
    if results.folds:
        summary = results.fold_summary()
        table += [line(summary["mean"], f"network, mean of {len(results.folds)} folds")]
        table += [line(summary["std"], "standard deviation between folds")]
    say_table(table)


def write_scored_rows(folder: Path, results: Results) -> None:
    task, truth = results.task, results.rows.truth
    columns: dict[str, Any] = {"input": results.rows.names}
    columns |= task.named("truth", truth) if isinstance(task, SeveralTargets) else {"truth": task.spell(truth)}
    columns |= task.columns(results.outputs)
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
    split, names = data.split, data.rows.names
    header = [name for name in history[0] if name != "best"]
    write_csv(folder / "history.csv", header, ([entry[name] for name in header] for entry in history))
    write_csv(
        folder / "skipped.csv", ["input", "reason"], ((names[row], why) for row, why in sorted(split.skipped.items()))
    )
    if isinstance(data.task, Classification):
        inputs, labels = data.rows.inputs, data.rows.targets
        conflicts = (
            (names[row], labels[row], inputs[row] if isinstance(inputs[row], str) else "")
            for row in data.task.conflicts(data.rows, data.truth)
        )
        write_csv(folder / "conflicts.csv", ["input", "label", "text"], conflicts)


def _predict_command(job: Job, folder: Path, data: Data) -> str:
    """On the user's own file if it suits. The sample is deleted after the run, so a few of its rows are kept."""
    if job.data.name == DATAFRAME_FILE:
        return f"{PACKAGE}.load({str(folder)!r}).predict(new_rows)"
    rows = data.split.test if len(data.split.test) else data.split.train
    example = data.spec.example(data.rows, rows[:: len(rows) // EXAMPLES + 1], folder, bool(job.sample))
    is_written_by_run = example.is_relative_to(folder)
    settings = [] if is_written_by_run else changed_settings(data.config, [*job.recipe.predict_settings, "data.on_bad"])
    return command_line("predict", *settings, RUN=folder, DATA=example)
