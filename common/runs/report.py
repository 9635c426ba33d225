"""report.html: one page with nothing to fetch. The user's text goes only into HTML, where it is escaped."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..config.compose import to_yaml
from ..recipe import Recipe
from ..tasks import details
from ..tasks.plots import learning_curves
from ..tasks.scores import format_score
from .folder import write_text
from .scoring import Results


@dataclass
class Explanation:
    """What a recipe adds about its saved model."""

    lines: list[str] = field(default_factory=list)  # to print at the end of the run
    values: dict[str, Any] = field(default_factory=dict)  # for the recipe's report.html, which extends its task's page


def write_report(
    folder: Path,
    recipe: Recipe,
    data_name: str,
    metrics: dict[str, Any],
    results: Results,
    history: list[dict[str, Any]],
    explanation: Explanation,
) -> None:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader([recipe.folder, Path(__file__).parent / "pages"])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = pages.select_template(["report.html", f"{recipe.task}.html"]).render(
        data_name=data_name,
        metrics=metrics,
        results=results,
        split=results.data.split,
        format_score=format_score,
        curves=learning_curves(history, metrics["best_epoch"]),
        settings=to_yaml(results.data.config),
        **details.for_report(results.data, results.outputs),
        **explanation.values,
    )
    write_text(folder / "report.html", page)
