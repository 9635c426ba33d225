"""The end of a run: the files that every run writes, and the lines that it prints last."""

from pathlib import Path
from typing import Any

from ..config.compose import changed_settings
from ..console import say
from ..data.dataset import Data
from ..data.splits import ClassSplit
from ..suggestions import command_line
from ..tasks.scores import format_score
from ..training.checkpoint import save_arrays
from .csv_out import prediction_rows, write_csv
from .folder import CHECKPOINT, FORMAT, RunFolder, as_json, write_text
from .job import Job
from .model import TrainedModel
from .report import Explanation, write_report
from .scoring import Results

EXAMPLES = 5
History = list[dict[str, Any]]


def finish(job: Job, results: Results, history: History, model: TrainedModel, saved: Data) -> None:
    """`model` is the one to save, and `saved` its data. They are not those that were scored if the recipe refits."""
    folder, recipe = job.folder, job.recipe
    assert folder
    save_arrays(folder / "model.safetensors", model.weights | model.spec.arrays())
    RunFolder(folder).record_checksums("model.safetensors")
    model.save_probe(folder)
    if save := recipe.backends[saved.config.backend]().save:
        save(model.network, folder)
    _write_tables(folder, results, history)
    explain = recipe.pipeline().explain
    explanation = explain(saved, model.weights, folder) if explain else Explanation()
    predict_command = _predict_command(job, folder, results.data)

    metrics = _metrics(job, results, history)
    write_report(folder, recipe, job.sample or job.data.absolute().name, metrics, results, history, explanation)
    write_text(folder / "metrics.json", as_json(metrics))  # last: this file says that the run is finished
    for checkpoint in folder.glob(f"*{CHECKPOINT}"):
        checkpoint.unlink()

    tested, kind = metrics["rows"]["test"], "generated test rows" if "generated" in job.sample else "test rows"
    say(f"\nOn {tested:,} {kind}, with the weights of epoch {metrics['best_epoch']}:")
    for name, scores in results.compared().items() if tested else []:
        say(
            "  "
            + "  ".join(f"{metric} {format_score(metric, scores[metric])}" for metric in results.test)
            + f"  {name}"
        )
    say("\n".join([results.verdict(), *results.notices(), *explanation.lines]))
    say(f"Run folder: {folder}\nReport:     {folder / 'report.html'}\nPredict:    {predict_command}")


def _metrics(job: Job, results: Results, history: History) -> dict[str, Any]:
    data, seconds = results.data, sum(entry["seconds"] for entry in history)
    best = [entry for entry in history if entry["best"]][-1]
    validation = {name.removeprefix("validation_"): best[name] for name in best if name.startswith("validation_")}
    return {
        "format": FORMAT,
        "recipe": job.recipe.name,
        "backend": data.config.backend,
        "device": data.config.device,
        "rows": data.split.counts(),
        "copies": data.split.copies,
        "validation": validation or None,
        "test": results.test,
        "baselines": {"trivial": results.trivial, "classical": results.classical},
        "baseline_error": results.classical_error or None,
        "best_epoch": best["epoch"],
        "samples_per_s": len(data.split.train) * sum(entry.get("epoch_share", 1) for entry in history) / seconds,
        "train_seconds": seconds,
        "data_wait_share": sum(entry["data_wait_seconds"] for entry in history) / seconds,
    }


def _write_tables(folder: Path, results: Results, history: History) -> None:
    data = results.data
    split, task, names = data.split, data.task, data.rows.names
    columns = {"input": [names[row] for row in split.test], "truth": task.spell(data.truth[split.test])}
    columns |= task.columns(results.outputs)
    write_csv(folder / "predictions.csv", list(columns), prediction_rows(columns))
    header = [name for name in history[0] if name != "best"]
    write_csv(folder / "history.csv", header, ([entry[name] for name in header] for entry in history))
    write_csv(
        folder / "skipped.csv", ["input", "reason"], ((names[row], why) for row, why in sorted(split.skipped.items()))
    )
    if isinstance(split, ClassSplit):
        inputs, labels = data.rows.inputs, data.rows.targets
        conflicts = (
            (names[row], labels[row], inputs[row] if isinstance(inputs[row], str) else "") for row in split.conflicts
        )
        write_csv(folder / "conflicts.csv", ["input", "label", "text"], conflicts)


def _predict_command(job: Job, folder: Path, data: Data) -> str:
    """On the user's own file if it suits. The sample is deleted after the run, so a few of its rows are kept."""
    if not data.rows.write_examples or (data.rows.example and not job.sample):
        settings = changed_settings(data.config, [*job.recipe.predict_settings, "data.on_bad"])
        return command_line("predict", *settings, RUN=folder, DATA=data.rows.example)
    rows = data.split.test if len(data.split.test) else data.split.train
    return command_line(
        "predict", RUN=folder, DATA=data.rows.write_examples(folder, rows[:: len(rows) // EXAMPLES + 1])
    )
