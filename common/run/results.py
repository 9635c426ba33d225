"""The end of a run: the files that every run writes, and the lines that it prints last."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..catalog import GENERATED, recipe_module, sample_name
from ..console import command_line, say
from ..data.splits import Split
from .checkpoint import Arrays, save_arrays
from .compose import changed_settings
from .csv_out import write_csv
from .folder import FORMAT, as_json, write_text
from .report import write_report
from .training import CHECKPOINT, Run, merit, shown


@dataclass
class Results:
    test: dict[str, float | None]
    trivial: dict[str, Any]
    classical: dict[str, Any] | None
    headline: str  # the score that the verdict compares
    template: str  # the report's page, in the recipe's folder or in common/run/pages
    details: dict[str, Any]  # what that page shows
    classical_verdict: str = ""  # for a network that is meant to equal the classical baseline, not to beat it
    closing_lines: list[str] = field(default_factory=list)

    def compared(self) -> dict[str, dict[str, Any]]:
        baselines = {
            f"{kind}: {scores['name']}": scores for kind in ("classical", "trivial") if (scores := getattr(self, kind))
        }
        return {"network": self.test} | baselines

    def verdict(self) -> str:
        own = self.test[self.headline]
        if own is None:
            return "There are no test rows, so the network was not scored."
        own = merit(self.headline, own)
        if own <= merit(self.headline, self.trivial[self.headline]):
            return "The network is no better than the trivial baseline. Do not rely on it."
        if self.classical_verdict:
            return self.classical_verdict
        if self.classical and own <= merit(self.headline, self.classical[self.headline]):
            return "The network is no better than the classical baseline on this data."
        return f"The network beats {'both baselines' if self.classical else 'the trivial baseline'}."


def example_files(run: Run, split: Split, name_of: Callable[[int], str]) -> Path:
    """An input for the suggested predict command. A sample is deleted after the run, so a few of its files are kept."""
    if not run.is_sample:
        return run.test_data or run.data
    rows = split.test if len(split.test) else split.train
    for name in map(name_of, rows[:: len(rows) // 5 + 1]):
        (run.folder / "examples" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run.data / name, run.folder / "examples" / name)
    return run.folder / "examples"


def finish(
    run: Run, split: Split, name_of: Callable[[int], str], results: Results, weights: Arrays, example: Path
) -> None:
    """`name_of` says where a row came from, and `example` is an input for the suggested predict command."""
    history = run.checkpoint.history
    seconds = sum(entry["seconds"] for entry in history)
    best = [entry for entry in history if entry["best"]][-1]
    validation = {name.removeprefix("validation_"): best[name] for name in best if name.startswith("validation_")}
    metrics = {
        "format": FORMAT,
        "recipe": run.recipe,
        "backend": run.config.backend,
        "device": run.config.device,
        "rows": split.counts(),
        "validation": validation or None,
        "test": results.test,
        "baselines": {"trivial": results.trivial, "classical": results.classical},
        "best_epoch": best["epoch"],
        "samples_per_s": len(split.train) * len(history) / seconds,
        "train_seconds": seconds,
        "data_wait_share": sum(entry["data_wait_seconds"] for entry in history) / seconds,
    }
    save_arrays(run.folder / "model.safetensors", weights)
    columns = [name for name in history[0] if name != "best"]
    write_csv(run.folder / "history.csv", columns, ([entry[name] for name in columns] for entry in history))
    skipped = ((name_of(row), split.skipped[row]) for row in sorted(split.skipped))
    write_csv(run.folder / "skipped.csv", ["input", "reason"], skipped)
    write_report(run, split, metrics, results)
    write_text(run.folder / "metrics.json", as_json(metrics))  # last: this file says that the run is finished
    for checkpoint in run.folder.glob(f"*{CHECKPOINT}"):
        checkpoint.unlink()

    kind = "generated test rows" if run.is_sample and sample_name(run.recipe) == GENERATED else "test rows"
    say(f"\nOn {len(split.test):,} {kind}, with the weights of epoch {metrics['best_epoch']}:")
    for name, scores in results.compared().items() if len(split.test) else []:
        say("  " + "  ".join(f"{metric} {shown(metric, scores[metric])}" for metric in results.test) + f"  {name}")
    say("\n".join([results.verdict(), *results.closing_lines]))
    say(f"Run folder: {run.folder}\nReport:     {run.folder / 'report.html'}")
    reading = [*recipe_module(run.recipe, "config").READING_SETTINGS, "data.on_bad"]
    settings = changed_settings(run.config, reading) if run.folder not in example.parents else []  # the user's own file
    say(f"Predict:    {command_line('predict', *settings, RUN=run.folder, DATA=example)}")
