"""The table of a sweep's jobs, ranked by their validation scores."""

from pathlib import Path
from typing import Any

from .common.console import say, say_table
from .common.runs.csv_out import write_csv
from .common.tasks.scores import higher_is_better

Scores = dict[str, float] | None  # a finished job's validation loss and metric; None without validation rows


def report(sweep: Path, settings: dict[int, str], folders: dict[int, Path], scores: dict[int, Scores]) -> None:
    """Print the table, and save it as sweep.csv. The keys are the jobs' numbers."""
    header, rows = ["rank", "job", "settings", "validation", "score"], ranked(settings, scores)
    write_csv(sweep / "sweep.csv", header, rows)
    say()
    say_table([header, *([*row[:-1], "" if row[-1] is None else f"{row[-1]:.6g}"] for row in rows)])
    for _, number, _, metric, _ in (row for row in rows if row[0] == 1):
        say(f"Best by validation {metric}: {folders[number]}")
    if any(scores.values()):
        say("Choose by this table, and not by the jobs' test scores.")
    elif scores:
        say("No job has validation rows, so none is ranked: choosing by test scores would spoil them.")
    say(f"Table: {sweep / 'sweep.csv'}")


def main_score(scores: dict[str, float]) -> tuple[str, float]:
    return next((metric, score) for metric, score in scores.items() if metric != "loss")


def ranked(settings: dict[int, str], scores: dict[int, Scores]) -> list[list[Any]]:
    """Jobs that are scored by different metrics are ranked apart."""
    scored = []
    for number, found in scores.items():
        if found:
            metric, score = main_score(found)
            scored.append((metric, -higher_is_better(metric, score), found["loss"], number, score))
    rows: list[list[Any]] = []
    for metric, _, _, number, score in sorted(scored):
        rows.append([1 + sum(row[3] == metric for row in rows), number, settings[number], metric, score])
    unranked = (number for number in sorted(settings) if not scores.get(number))
    return rows + [["", n, settings[n], "none" if n in scores else "failed", None] for n in unranked]
