"""The files that a run and an evaluation both write. The report has nothing to fetch, and escapes the user's text."""

from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..data.relations import NO_LINK
from ..tasks.scores import format_interval, format_score, metric_name
from .csv_out import write_columns, write_csv
from .details import mistakes, task_details
from .folder import as_json, write_text
from .scoring import Results

EXPLAINING_SHARE = 0.05  # of the training time: how long explaining the mistakes may take
EXPLAINING_SECONDS = 10.0  # and the most that it may


def write_results(folder: Path, data_name: str, results: Results, metrics: dict, of_run: dict | None = None) -> None:
    """`of_run` has the values that only the report of a run shows."""
    _write_predictions(folder / "predictions.csv", results)
    skipped = ((results.rows.names[row], why) for row, why in sorted(results.skipped.items()))
    write_csv(folder / "skipped.csv", ["input", "reason"], skipped)

    values = {"data_name": data_name, "metrics": metrics, "results": results, "is_run": bool(of_run), "suspects": None}
    names = [f"{results.task.kind}.html"]
    seconds = EXPLAINING_SECONDS
    if of_run:
        names.insert(0, "report.html")
        seconds = min(seconds, EXPLAINING_SHARE * metrics["train_seconds"])
    if len(results.all):
        values |= task_details(results) | mistakes(results, seconds)
    page = pages(results.model.recipe.folder).select_template(names)
    write_text(folder / "report.html", page.render(values | (of_run or {})))
    write_text(folder / "metrics.json", as_json(metrics))  # last: this file says that a run is finished


def _write_predictions(path: Path, results: Results) -> None:
    names = results.rows.names
    times = results.all.times
    copies = results.rows.relations.copy_among(results.chosen, results.learnt)

    def columns_at(places: np.ndarray) -> dict[str, Any]:
        return {
            "input": [names[row] for row in results.chosen[places]],
            **results.task.named("truth", results.truth[places]),
            **results.task.columns(results.outputs[places]),
            "row_id": [results.ids[place] for place in places],
            "group": results.all.groups[places],
            "time_order": [""] * len(places) if times is None else times[places],
            "new": np.where(results.is_new[places], "true", "false"),
            "copy_of": ["" if row == NO_LINK else names[row] for row in copies[places]],
        }

    write_columns(path, np.arange(len(copies)), columns_at)


def pages(*folders: Path) -> Environment:
    """The templates in these folders, and then the shared ones."""
    loader = FileSystemLoader([*folders, Path(__file__).parent / "pages"])
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    found.globals.update(format_score=format_score, format_interval=format_interval, metric_name=metric_name)
    return found
