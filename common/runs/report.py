"""report.html: one page with nothing to fetch. The user's text goes only into HTML, where it is escaped."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..config.compose import to_yaml
from ..data.dataset import Data
from ..recipe import Explanation
from ..tasks.details import Details, training_examples
from ..tasks.plots import learning_curves
from ..tasks.scores import format_interval, format_score, metric_name
from .coverage import describe_coverage
from .folder import write_text
from .scoring import Results

if TYPE_CHECKING:
    from jinja2 import Environment

EXPLAINING_SHARE = 0.05  # of the training time: how long explaining the mistakes may take
EXPLAINING_SECONDS = 10.0  # and the most that it may


class Training(NamedTuple):
    """What only the report of a run has."""

    data: Data
    history: list[dict[str, Any]]
    explanation: Explanation
    suspects: dict[str, Any] | None  # with data.folds


def write_report(
    folder: Path,
    data_name: str,
    metrics: dict[str, Any],
    results: Results,
    remarks: list[str],
    training: Training | None = None,
) -> None:
    """`remarks` are about the rows. Without `training`, only `rows` is needed of the metrics."""
    model = results.model
    seconds = EXPLAINING_SECONDS
    names = [f"{model.task.kind}.html"]
    values = {"data_name": data_name, "metrics": metrics, "results": results, "remarks_on_rows": remarks}
    if training:
        names.insert(0, "report.html")
        seconds = min(seconds, EXPLAINING_SHARE * metrics["train_seconds"])
        values["curves"] = learning_curves(training.history, metrics["best_epoch"])
        values |= {"settings": to_yaml(training.data.config), "examples": training_examples(training.data)}
        values |= training.explanation.values | {"suspects": training.suspects}
    if len(results.outputs):
        details = Details(
            spec=model.spec,
            task=model.task,
            rows=results.rows,
            outputs=results.outputs,
            network=model.predictor.outputs,
            seconds=seconds,
        )
        values = details.for_report() | values

    page = pages(model.recipe.folder).select_template(names).render(values, is_run=bool(training))
    write_text(folder / "report.html", page)


def pages(*folders: Path) -> "Environment":
    """The templates in these folders, and then the shared ones."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader([*folders, Path(__file__).parent / "pages"])
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    found.globals.update(format_score=format_score, format_interval=format_interval, metric_name=metric_name)
    found.globals.update(describe_coverage=describe_coverage, suspects=None)
    return found
